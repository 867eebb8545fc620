//! Scalar indexes: for each group of base files, a column's values in order, each with its row.
//!
//! An index only narrows a read. Its candidates still have to pass the filter, and a file that it does not cover is scanned.
//! `spec/scalar-index.md` defines it.

mod key;
mod kind;
mod narrow;
mod node;
mod run;

pub(crate) use kind::{SCALAR_BLOB, ScalarKind};
pub use narrow::{has_scalar_index, with_indexes};
