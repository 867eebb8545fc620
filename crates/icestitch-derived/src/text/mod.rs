//! Text indexes and keyword search. `spec/text-index.md` defines them.
//!
//! Tantivy holds the words and where they stand. The scores are ours, since its own round the lengths of rows, and skip
//! rows by bounds that hold only for one segment's statistics.

mod corpus;
mod kind;
mod piece;
mod query;
mod rank;
mod search;
mod segment;
mod words;

use arrow::datatypes::DataType;
use icestitch_scan::{Column, Error, Result};
pub(crate) use kind::TextKind;
pub use query::TextMatch;
pub use search::{TextSearch, search_text};

use crate::host::View;

pub(crate) fn text_column(view: &View, name: &str) -> Result<Column> {
    let column = view.column_or_member(name)?;
    match column.arrow().data_type() {
        DataType::Utf8 => Ok(column),
        _ => Err(Error::argument(format!(
            "the column {name:?} has the type {}, so it has no words; name a column of text",
            column.field().field_type
        ))),
    }
}
