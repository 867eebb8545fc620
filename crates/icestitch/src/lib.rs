//! Column updates and vector search inside Apache Iceberg tables.
//!
//! An update writes only the columns that it changes, and a read stitches them in. The table stays a standard one that
//! other engines read and write. Every call blocks, and does its work on one pool that `ICESTITCH_THREADS` caps.
//!
//! ```
//! use std::sync::Arc;
//!
//! use icestitch::arrow::array::{Int64Array, RecordBatch, RecordBatchIterator};
//! use icestitch::{Catalog, TableOptions};
//!
//! let folder = tempfile::tempdir()?;
//! let catalog = Catalog::connect(&folder.path().to_string_lossy())?;
//! let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2, 3])) as _)])?;
//! let data = RecordBatchIterator::new([Ok(rows.clone())], rows.schema());
//! let table = catalog.create_table("ml.users", data, TableOptions::default().key(["id"]))?;
//!
//! table.update().set("score", "id * 10").execute()?;
//!
//! let batches = table.scan()?.select(["score"])?.filter("score > 10")?.collect()?;
//! assert_eq!(batches[0]["score"].as_ref(), &Int64Array::from(vec![20, 30]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod catalog;
mod cluster;
mod derive;
mod destination;
mod erase;
mod family;
mod merge;
mod open;
mod optimize;
mod publish;
mod repair;
mod rows;
mod schema;
mod table;
mod update;
mod upkeep;

pub use arrow;
pub use catalog::Catalog;
pub use cluster::{Cluster, Job, TaskInputs, decode_task};
pub use derive::{Derive, DerivedColumn, Functions, RefreshPlans};
pub use icestitch_catalog::{CatalogOptions, Error as CatalogError, HostTable, TableName};
pub use icestitch_derived::{
    ArtifactBuilder, ArtifactInfo, ArtifactKind, ArtifactProperties, ArtifactRules, BlobBatch, BlobInfo, Calibration,
    ColumnStatistics, Commit, IndexBuild, IndexInfo, IndexKind, IndexOptions, IndexPlan, IndexTask, IndexTaskOutput,
    NearDuplicates, Queries, Search, SearchMethod, SearchPlan, SearchReport, SearchStep, SearchTask, SearchTaskOutput,
};
pub use icestitch_history::{Changes, ExpireOptions, Expired, Version};
pub use icestitch_iceberg::{
    At, Batches, Epoch, EpochBatches, Family, FamilyMode, Match, Matrix, Scan, ScanFile, ScanPart, Tolerance,
    format_size, parse_age, parse_size, parse_time,
};
pub use icestitch_input as input;
pub use icestitch_inspect::{Inspection, inspect};
pub use icestitch_lake::FOLDER_PROPERTY;
pub use icestitch_metadata as metadata;
pub use icestitch_scan::{Column, Error, Filter, InputKind, Mistake, Observer, Result, RowFilter, size_of_rows};
pub use icestitch_storage as storage;
pub use merge::{AsOf, MergeOutput, MergePlan, MergeTask, Merged};
pub use open::Description;
pub use optimize::{OptimizeOutput, OptimizePlan, OptimizeTask};
pub use pq::Metric;
pub use publish::{PublishOutput, PublishPlan, PublishTask};
pub use repair::Repaired;
pub use rows::{EditOutput, EditPlan, EditShape, EditTask, EditTerms, Replaced, RowChanges, TableOptions, Upserted};
pub use schema::StitchedColumn;
pub use stitch::Element as MatrixElement;
pub use table::Table;
pub use update::{BaseFileInfo, BatchFunction, ColumnUpdate, Task, TaskOutput, TaskRunner, Update, UpdatePlan};
pub use upkeep::{Finding, Status, Verified};

#[cfg(feature = "sql")]
mod sql;

#[cfg(feature = "sql")]
pub use icestitch_sql::{Query, QueryBatches, SqlOutput, datafusion, with_parameters};

#[cfg(feature = "text")]
pub use icestitch_derived::{TextMatch, TextSearch};
