#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("update-file hands Parquet's little-endian values to Arrow as they are");

mod audit;
mod encoding;
mod error;
mod format;
mod read;
mod schema;
mod source;
mod write;

pub use audit::{ChunkLayout, ChunkSize, audit_chunk, audit_footer};
pub use error::{Error, Result};
pub use read::{Column, ColumnDescription, Cursor, Description, Keyed, Reader, Selection, Statistics};
pub use source::Source;
pub use write::{Compression, CopyRange, LeafMetrics, Part, Splicer, Summary, Writer, WriterOptions, can_splice};
