//! Reads the rows of a data file stitched together with its column files.
//!
//! An engine that plans its own scans opens an [`Overlay`] for a version of a table, and gets a [`ReadPlan`] for each
//! [`BaseFile`]. A plan can be sent to another process. It reads through the engine's [`FileStore`], and filters by its
//! [`RowFilter`]. `examples/stitched_rows.rs` reads a whole table this way.
//!
//! ```
//! use std::sync::Arc;
//!
//! use icestitch_scan::schema::{Field, Schema, Type};
//! use icestitch_scan::{BaseFile, ReadPlan};
//!
//! let schema = Arc::new(Schema::new(vec![Field::optional(1, "score", Type::Double)], Vec::new()));
//! let plan = ReadPlan::new(BaseFile::new("s3://lake/users/data/0.parquet", 1, 5000), schema);
//! let sent: ReadPlan = serde_json::from_str(&serde_json::to_string(&plan)?)?;
//! assert_eq!(sent.base.rows(), 5000);
//! # Ok::<(), serde_json::Error>(())
//! ```
#![forbid(unsafe_code)]

mod base;
mod column;
mod columns;
mod context;
mod counted;
mod error;
mod file_names;
mod ids;
mod observer;
mod once;
mod overlay;
mod plan;
mod read;
mod side;
mod workers;

pub use arrow;
pub use base::{BaseFile, DeleteFile, DeleteKind, FileKey};
pub use column::{Column, Leaf, companion_id, companion_of, member_values, reserved};
pub use columns::{Columns, dotted_name, find_member};
pub use context::{FileStore, RangeReader, ReadContext};
pub use counted::counted;
pub use error::{Error, InFile, InputKind, Mistake, Result, unless_damaged};
pub use file_names::{
    COLUMN_FOLDER, FAMILY_PREFIX, PUFFIN_FOLDER, copy_of, family_in, file_name, holds_rows, inside, is_own_file,
    is_puffin, recorded_name,
};
pub use icestitch_schema as schema;
pub use ids::Ids;
pub use observer::{Observer, Progress, Reporter, Silent};
pub use once::{Cache, OnceMap, once};
pub use overlay::{Heads, Overlay};
pub use plan::ReadPlan;
pub use read::{
    BaseFilesOnly, BoundFilter, Compute, FileReader, Filter, OpenFile, Projection, RowFilter, RowStream, Rows,
    SharedSource, Source, SourceMap, Stamp, WINDOW_BYTES, Window, Windows, batch, bitmap, both, delete_columns,
    delete_target, hash_rows, only_chunk, open_parquet, pick, shifted, size_of_rows,
};
pub use side::{
    Anchor, Bounds, BundleId, COPIED_PUFFIN_FILES, ColumnFile, ColumnSet, DERIVED_COLUMNS, Listing, PRIVATE_COLUMNS,
    Positions, PrivateColumn, PrivateColumns, ROOT_BLOB, Root, STRUCT_MEMBERS, SetEntry, Shift, blob, name_clash,
    random_id,
};
pub use workers::{Workers, on_worker_thread};
