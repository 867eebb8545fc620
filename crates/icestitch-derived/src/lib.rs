//! Vector indexes, statistics, Bloom filters and blobs that are bound to the versions of a table, in Puffin files.
//!
//! It knows no table format. A [`Host`] lists a version's files, says where new ones go, and commits. Each function here
//! then works on that table: [`create_index`], [`search`], [`analyze`], [`refresh_artifacts`] and the rest. Every answer
//! is complete, since files that have changed since a build are read. `examples/parquet_folder.rs` has a whole host.
#![forbid(unsafe_code)]

mod artifact;
mod commit;
mod host;
mod indexes;
mod offset_indexes;
mod scalar;
mod staging;
mod stats;
mod task;
mod upkeep;
mod vector;

pub use artifact::{
    ArtifactBuilder, ArtifactChange, ArtifactKind, ArtifactProperties, ArtifactRules, Covered, Directory, Entry, Group,
    Part, Span, StoredRules, build_artifact, drop_artifact, overtaken, read_artifact,
};
pub use commit::Commit;
pub use host::{Host, Locator, Prepare, SketchList, TableView};
pub use indexes::{create_index, drop_index, indexes, refresh_index};
pub use offset_indexes::{OFFSET_INDEXES, create_offset_indexes, stored_offset_index};
pub use scalar::{has_scalar_index, with_indexes};
pub use staging::Staging;
pub use stats::{
    BlobBatch, BlobInfo, ColumnStatistics, Figures, USER_BLOB, analyze, blob_batch, blobs, create_bloom_filter,
    delete_blob, distinct_count, drop_bloom_filter, drop_statistics, estimate_rows, files_matching, get_blob,
    get_blob_range, model_figures, planned_rows, put_blob, statistics, unreadable_sketch, usable_statistics,
};
pub use task::{Planned, TaskId, foreign_task, one_for_each};
pub use upkeep::{
    ArtifactInfo, artifacts, carry_artifacts, describe_artifact, has_traces_of_removed_rows, purge_artifacts,
    refresh_artifacts, refresh_pieces, renumber_artifacts,
};
pub use vector::{
    Calibration, Extent, INDEX_KIND, IndexBuild, IndexInfo, IndexKind, IndexOptions, IndexPlan, IndexTask,
    IndexTaskOutput, IndexedFile, NearDuplicates, Queries, Routing, Run, Search, SearchMethod, SearchPlan,
    SearchReport, SearchStep, SearchTask, SearchTaskOutput, ShardEntry, VectorLengths, calibrate, near_duplicates,
    plan_index, plan_index_refresh, run_index_task, run_search_task, search, warm_index,
};

#[cfg(feature = "text")]
mod text;

#[cfg(feature = "text")]
pub use text::{TextMatch, TextSearch, search_text};
