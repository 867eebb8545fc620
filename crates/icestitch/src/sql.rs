//! Statements over the tables of a catalog.

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use icestitch_derived::Commit;
use icestitch_iceberg::{Handle, View};
use icestitch_scan::{Ids, Observer, Result, Silent};
use icestitch_sql::{ClauseRows, Context, Inlined, MergeRows, SqlOutput, Writes};

use crate::catalog::Catalog;
use crate::optimize::copy_on_write;
use crate::rows::{Clauses, append, delete, edit_newest};
use crate::table::Table;
use crate::update::{changed_fields, update};

impl Catalog {
    /// Plans one `SELECT` or `EXPLAIN`, or runs one `UPDATE`, `INSERT`, `DELETE` or `MERGE`.
    ///
    /// `UPDATE` writes column files, and adds the columns that are new. No statement can reach a file outside the tables.
    pub fn sql(&self, statement: &str) -> Result<SqlOutput> {
        self.sql_with_observer(statement, Arc::new(Silent))
    }

    /// Like [`Self::sql`], with progress and warnings going to `observer`, which can also stop the statement.
    pub fn sql_with_observer(&self, statement: &str, observer: Arc<dyn Observer>) -> Result<SqlOutput> {
        Context { catalog: &self.0, writes: &TableWrites, observer }.run(statement)
    }

    /// The table whose columns a statement writes, if it is an `UPDATE`. Nothing is run.
    pub fn sql_target(&self, statement: &str) -> Result<Option<Table>> {
        let context = Context { catalog: &self.0, writes: &TableWrites, observer: Arc::new(Silent) };
        Ok(context.updated_table(statement)?.map(Table))
    }
}

struct TableWrites;

impl Writes for TableWrites {
    fn update(
        &self,
        table: &Handle,
        assignments: Vec<(String, Inlined)>,
        condition: Option<Inlined>,
    ) -> Result<Commit> {
        let mut update = update(table);
        for (column, (value, read)) in assignments {
            update = update.set(&column, value).with_inlined(Some(column), read);
        }
        condition.into_iter().fold(update, |update, (sql, read)| update.filter(sql).with_inlined(None, read)).execute()
    }

    fn delete(&self, table: &Handle, condition: &str) -> Result<Commit> {
        delete(table, condition).map(|commit| copy_on_write(table, "write.delete.mode", commit))
    }

    fn merge(&self, table: &Handle, plan: &dyn Fn(&Arc<View>) -> Result<MergeRows>) -> Result<Commit> {
        let commit = edit_newest(table, |view, spared| merge_into(table, view, spared, &plan(view)?))?;
        Ok(copy_on_write(table, "write.merge.mode", commit))
    }

    fn append(&self, table: &Handle, rows: Box<dyn RecordBatchReader + '_>) -> Result<Commit> {
        append(table, rows)
    }
}

fn merge_into(table: &Handle, view: &Arc<View>, spared: &Ids, rows: &MergeRows) -> Result<Commit> {
    let mut clauses = Clauses::new(view, rows.clauses.clone())?;
    rows.for_each(|ClauseRows { clause, addresses, values, rows }| clauses.add(clause, &addresses, values, rows))?;
    // Any value of any row may have decided a clause.
    let is_current = |now: &Arc<View>| Ok(now.main_id() == view.main_id() && changed_fields(view, now)?.is_empty());
    clauses.edit(spared, |edit| edit.commit(table, "merge", is_current))
}
