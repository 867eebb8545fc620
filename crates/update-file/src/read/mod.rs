//! Reading: `metadata` finds a column, `plan` picks its bytes, `leaf` walks its pages and `assemble` builds arrays.

mod assemble;
mod convert;
mod cursor;
mod describe;
mod gather;
mod leaf;
mod metadata;
mod page;
mod plan;
mod reader;
mod selection;
mod values;
mod windows;

pub use cursor::{Cursor, Keyed};
pub use describe::{ColumnDescription, Description};
pub use metadata::ColumnMeta;
pub use page::{open_dictionary, sections};
pub use reader::{Column, Reader, Statistics};
pub use selection::Selection;
pub use values::Values;
pub use windows::{Decoded, Windows};
