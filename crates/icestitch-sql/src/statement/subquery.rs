//! Subqueries in `UPDATE` and `DELETE`. Each runs once, before the write, and its values take its place in the text.

use std::ops::Range;

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::keywords::Keyword;
use foldhash::HashSet;
use icestitch_scan::{Error, Result};

use super::Context;
use crate::expr::shortened;
use crate::literal::{literals, typed};
use crate::query::Reads;
use crate::text::{Text, keyword};

const MAX_VALUES: usize = 1_000_000;

pub(super) struct Subquery {
    /// All that is replaced: the parentheses, and the words such as `NOT IN` before them.
    pub(super) tokens: Range<usize>,
    query: Range<usize>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Value,
    Exists,
    In,
    NotIn,
    /// After `ANY` or `ALL`, which take a list too.
    List,
}

/// The subquery that starts at this token, if one does.
pub(super) fn subquery_at(text: &Text, start: usize) -> Option<Subquery> {
    let keyword_at = |index: usize| text.tokens.get(index).map(keyword);
    let (kind, open) = match (keyword_at(start)?, keyword_at(start + 1)?) {
        (Keyword::NOT, Keyword::IN) => (Kind::NotIn, start + 2),
        (Keyword::IN, _) => (Kind::In, start + 1),
        (Keyword::EXISTS, _) => (Kind::Exists, start + 1),
        (Keyword::ANY | Keyword::SOME | Keyword::ALL, _) => (Kind::List, start + 1),
        _ => (Kind::Value, start),
    };
    keyword_at(open + 1).filter(|first| matches!(first, Keyword::SELECT | Keyword::WITH))?;
    let close = text.closing(open)?;
    Some(Subquery { tokens: start..close + 1, query: open + 1..close, kind })
}

impl Context<'_> {
    /// The text that stands for a subquery. What it reads is added to `reads`.
    pub(super) fn inlined(&self, text: &Text, subquery: &Subquery, reads: &mut Reads) -> Result<String> {
        let written = shortened(text.source(subquery.query.clone()));
        let invalid = |cause: &str| Error::sql(format!("the subquery `{written}` {cause}"));
        let query = self.query(&text.part(subquery.query.clone())).map_err(|error| match error {
            Error::Input(cause) => invalid(&format!("runs once, without the columns of the row to change: {cause}")),
            error => error,
        })?;
        reads.extend(query.reads()?);
        if subquery.kind == Kind::Exists {
            return Ok(query.batches()?.next().transpose()?.is_some().to_string());
        }
        let schema = query.schema();
        let [field] = &schema.fields()[..] else { return Err(invalid("must give one column")) };
        if field.data_type().is_nested() {
            return Err(invalid("must give plain values, not lists, structs or maps"));
        }
        let (mut values, mut rows) = (HashSet::default(), 0);
        for batch in query.batches()? {
            let batch = batch?;
            rows += batch.num_rows();
            values.extend(literals(batch.column(0))?);
            if subquery.kind == Kind::Value && rows > 1 {
                return Err(invalid("gives more than one row"));
            }
            if values.len() > MAX_VALUES {
                return Err(invalid(&format!("gives more than {MAX_VALUES} values; use `merge` to mark the rows")));
            }
        }
        let list = Vec::from_iter(values).join(", ");
        Ok(match (subquery.kind, rows) {
            (Kind::In, 0) => "IN (NULL) IS NOT NULL".into(),
            (Kind::NotIn, 0) => "IN (NULL) IS NULL".into(),
            (Kind::In, _) => format!("IN ({list})"),
            (Kind::NotIn, _) => format!("NOT IN ({list})"),
            (Kind::List, _) => {
                let none = || typed("[]", &DataType::new_list(field.data_type().clone(), true));
                let list = if rows == 0 { none() } else { format!("[{list}]") };
                format!("{} ({list})", text.source(subquery.tokens.start..subquery.tokens.start + 1))
            }
            (_, 0) => typed("NULL", field.data_type()),
            _ => format!("({list})"),
        })
    }
}
