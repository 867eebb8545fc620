//! SQL over a catalog's tables. DataFusion plans and runs queries, and writes go through the table's own operations.

mod change;
mod clauses;
mod exec;
mod insert;
mod merge;
mod merge_syntax;
mod merge_text;
mod provider;
mod relations;
mod search;
mod select;
mod statistics;
mod subquery;

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use datafusion::sql::sqlparser::keywords::Keyword;
use icestitch_derived::Commit;
use icestitch_iceberg::{Handle, View};
use icestitch_scan::{Error, Ids, Observer, Result};
pub use merge::{ClauseRows, MergeRows};
pub use provider::table_provider;
pub(crate) use provider::view_of;

use crate::expr::with_stack_for;
use crate::query::Query;
use crate::text::Text;

/// What a SQL statement gives.
#[derive(Debug)]
pub enum SqlOutput {
    /// A query that is planned, and runs when its rows are asked for.
    Rows(Query),
    /// An `UPDATE`, `INSERT`, `DELETE` or `MERGE`, which is committed.
    Commit(Commit),
}

fn refused() -> Error {
    Error::sql(
        "SQL here takes SELECT, EXPLAIN SELECT, UPDATE, INSERT, DELETE and MERGE; use the other calls or commands to create \
         tables and to read or write files",
    )
}

/// SQL text, with the fields of the written table that its subqueries read before their values took their place.
pub type Inlined = (String, Ids);

/// The writes that statements end in.
pub trait Writes {
    fn update(&self, table: &Handle, assignments: Vec<(String, Inlined)>, condition: Option<Inlined>)
    -> Result<Commit>;

    fn delete(&self, table: &Handle, condition: &str) -> Result<Commit>;

    /// `plan` is asked again if another writer changes the table first.
    fn merge(&self, table: &Handle, plan: &dyn Fn(&Arc<View>) -> Result<MergeRows>) -> Result<Commit>;

    fn append(&self, table: &Handle, rows: Box<dyn RecordBatchReader + '_>) -> Result<Commit>;
}

/// What a statement runs against.
pub struct Context<'a> {
    pub catalog: &'a icestitch_catalog::Catalog,
    pub writes: &'a (dyn Writes + Sync),
    pub observer: Arc<dyn Observer>,
}

impl Context<'_> {
    /// Plans a query, or runs a write.
    pub fn run(&self, statement: &str) -> Result<SqlOutput> {
        let text = Text::new(statement)?;
        with_stack_for(&text.tokens, || match text.first_keyword() {
            Keyword::UPDATE => self.update(&text).map(SqlOutput::Commit),
            Keyword::DELETE => self.delete(&text).map(SqlOutput::Commit),
            Keyword::INSERT => self.insert(&text).map(SqlOutput::Commit),
            Keyword::MERGE => self.merge(&text).map(SqlOutput::Commit),
            _ => self.query(&text).map(SqlOutput::Rows),
        })
    }

    /// The table whose columns a statement writes, if it is an `UPDATE`. Nothing is run.
    pub fn updated_table(&self, statement: &str) -> Result<Option<Handle>> {
        let text = Text::new(statement)?;
        let mut parser = text.parser();
        parser.parse_keyword(Keyword::UPDATE).then(|| Ok(self.written_table(&text, &mut parser)?.1)).transpose()
    }
}
