//! The table function `vector_search(table, column, queries, k, option => value, …)`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token};
use icestitch_catalog::TableName;
use icestitch_derived::{Queries, Search};
use icestitch_iceberg::{Handle, Scan, catalog_error};
use icestitch_scan::{Column, Error, Result};

use super::Context;
use crate::error::syntax;
use crate::error::unblocked;
use crate::spelling::fold;
use crate::text::{Text, expect_end, keyword, word};
use crate::types::{admit, without_ids};

const NAME: &str = "vector_search";
const OPTIONS: &str = "k, filter, metric, effort and exact";

/// Each call's table and search, by the end of the function's name in the text.
pub(super) type Calls = BTreeMap<Location, (Scan, Search)>;

impl Context<'_> {
    /// Takes the arguments of each call out of the text, which leaves what looks like the name of a table.
    pub(super) fn take_searches(&self, text: &mut Text) -> Result<Calls> {
        let mut calls = Calls::new();
        let mut index = 0;
        while let Some(name) = text.tokens.get(index) {
            index += 1;
            if word(name).is_some_and(|name| name.eq_ignore_ascii_case(NAME))
                && let Some(close) = text.closing(index)
            {
                calls.insert(name.span.end, self.search(text, &text.split_at_commas(index + 1..close))?);
                text.remove(index..close + 1);
            }
        }
        Ok(calls)
    }

    fn search(&self, text: &Text, arguments: &[Range<usize>]) -> Result<(Scan, Search)> {
        let ([table, column, queries, options @ ..], false) = (arguments, arguments.iter().any(Range::is_empty)) else {
            return Err(invalid(format!("write {NAME}(ml.docs, emb, [0.1, 0.2], k => 10); the options are {OPTIONS}")));
        };
        let table = self.searched_table(&text.part(table.clone()))?;
        let column = column_name(text, column.clone())?;
        let mut search = icestitch_derived::search(&table.host(), column, self.queries(text, queries.clone())?);
        let mut given = BTreeSet::new();
        for (position, option) in options.iter().enumerate() {
            let (name, value) = match &text.tokens[option.clone()] {
                [name, arrow, ..] if arrow.token == Token::RArrow => {
                    (word(name).map(fold), option.start + 2..option.end)
                }
                _ => ((position == 0).then(|| "k".into()), option.clone()),
            };
            if let Some(name) = &name
                && !given.insert(name.clone())
            {
                return Err(invalid(format!("{name} is given twice")));
            }
            search = match name.as_deref() {
                Some("k") => search.k(literal(text, value, "k", "a whole number")?),
                Some("effort") => search.effort(literal(text, value, "effort", "a whole number")?),
                Some("exact") => search.exact(literal(text, value, "exact", "true or false")?),
                Some("metric") => search.metric(literal(text, value, "metric", "'l2', 'cosine', 'dot' or 'hamming'")?),
                Some("filter") if !value.is_empty() => search.filter(match &text.tokens[value.clone()] {
                    [only] if let Token::SingleQuotedString(condition) = &only.token => condition.as_str(),
                    _ => text.source(value),
                }),
                _ => return Err(invalid(format!("`{}` is not one of {OPTIONS}", text.source(option.clone())))),
            };
        }
        Ok((Scan::new(&table)?, search))
    }

    /// A handle that stays at one version, since a search otherwise takes the newest for each run.
    fn searched_table(&self, name: &Text) -> Result<Handle> {
        let table = match &name.tokens[..] {
            [only] if let Token::SingleQuotedString(name) = &only.token => {
                self.table_named(&TableName::parse(name).map_err(catalog_error)?)?
            }
            _ => {
                let mut parser = name.parser();
                let parsed = parser.parse_object_name(false).map_err(syntax)?;
                expect_end(&parser)?;
                self.table(&parsed)?
            }
        };
        match name.tokens.last().and_then(|last| name.versions.get(&last.span.end)) {
            Some(at) => table.at(at.clone()),
            None => Ok(table.frozen(table.loaded()?)),
        }
    }

    /// One vector, a list of them, or a subquery with one in each row.
    fn queries(&self, text: &Text, tokens: Range<usize>) -> Result<Queries> {
        let is_subquery = text.closing(tokens.start) == Some(tokens.end - 1)
            && matches!(keyword(&text.tokens[tokens.start + 1]), Keyword::SELECT | Keyword::WITH);
        let query = match is_subquery {
            true => self.query(&text.part(tokens.start + 1..tokens.end - 1))?,
            false => self.query(&Text::new(&format!("SELECT {} AS vectors", text.source(tokens)))?)?,
        };
        let rows = concat_batches(&query.schema(), &query.collect()?)?;
        let [vectors] = rows.columns() else {
            return Err(invalid("the subquery must give one column of vectors".into()));
        };
        match vectors.data_type() {
            DataType::List(item) if item.data_type().is_nested() && vectors.len() == 1 => {
                Queries::from_arrow(&vectors.as_list::<i32>().value(0))
            }
            _ => Queries::from_arrow(vectors),
        }
    }
}

fn invalid(cause: String) -> Error {
    Error::sql(format!("in {NAME}: {cause}"))
}

/// A name, or those of a struct and its members with dots between them.
fn column_name(text: &Text, tokens: Range<usize>) -> Result<String> {
    let (mut parts, mut start): (Vec<String>, _) = (Vec::new(), tokens.start);
    for end in tokens.clone().filter(|at| text.tokens[*at].token == Token::Period).chain([tokens.end]) {
        parts.push(literal(text, start..end, "the column", "a name")?);
        start = end + 1;
    }
    Ok(parts.join("."))
}

fn literal<T: FromStr>(text: &Text, tokens: Range<usize>, name: &str, kind: &str) -> Result<T> {
    let value = match &text.tokens[tokens] {
        [only] => match &only.token {
            Token::Number(value, _) | Token::SingleQuotedString(value) => value.parse().ok(),
            Token::Word(word) => word.value.parse().or_else(|_| fold(&word.value).parse()).ok(),
            _ => None,
        },
        _ => None,
    };
    value.ok_or_else(|| invalid(format!("{name} must be {kind}")))
}

/// The rows that a search finds. They are few, so it runs when the plan is made, which then knows their number.
pub(super) struct Hits {
    search: Search,
    schema: SchemaRef,
}

impl Hits {
    pub(super) fn new(search: &Search, columns: &[Column]) -> Result<Self> {
        let search = search.clone().select(columns.iter().map(Column::name));
        Ok(Self { schema: without_ids(search.schema()?.fields()), search })
    }
}

#[async_trait]
impl TableProvider for Hits {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let (search, schema) = (self.search.clone(), self.schema());
        let hits = unblocked(move || search.collect()?.iter().map(|hits| admit(hits, &schema)).collect());
        MemTable::try_new(self.schema(), vec![hits.await?])?.scan(session, projection, &[], limit).await
    }
}

impl fmt::Debug for Hits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAME)
    }
}
