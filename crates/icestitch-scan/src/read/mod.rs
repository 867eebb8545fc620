//! Reading. A [`SourceMap`] picks a [`Source`] for each column of a base file, a [`FileReader`] binds the sources to open
//! files, and the [`Projection`] that results streams aligned windows of rows.

mod binder;
mod bound_filter;
mod deletes;
mod file;
mod filter;
mod hash;
mod partition;
mod patch;
mod pick;
mod projection;
mod rows;
mod source;
mod source_map;
mod stamp;
mod stream;

pub use binder::shifted;
pub use bound_filter::BoundFilter;
pub use deletes::{delete_columns, delete_target};
pub use file::{FileReader, OpenFile, open_parquet};
pub use filter::{Filter, RowFilter, both};
pub use hash::hash_rows;
pub use pick::{Windows, only_chunk, pick, size_of_rows};
pub use projection::{Projection, WINDOW_BYTES};
pub use rows::{Rows, bitmap};
pub use source::{Compute, SharedSource, Source};
pub use source_map::{BaseFilesOnly, SourceMap};
pub use stamp::Stamp;
pub use stream::{RowStream, Window, batch};
