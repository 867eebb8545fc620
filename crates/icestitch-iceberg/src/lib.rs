//! Versions of an Iceberg table that has column files: how one is read, and how the next is committed.
//!
//! This is a layer of the `icestitch` crate, which programs use. `ARCHITECTURE.md` describes it.
#![forbid(unsafe_code)]
#![expect(missing_docs, reason = "most items are public only for the layers above")]

mod budget;
mod catalog_error;
mod clean_up;
mod commit;
mod dialect;
mod floats;
mod follow;
mod handle;
mod host;
mod keys;
mod layout;
mod locations;
mod pipeline;
mod scan;
mod sizes;
mod spill;
mod sync;
mod times;
mod version;
mod write;

pub use budget::{MEMORY_VARIABLE, budget};
pub use catalog_error::catalog_error;
pub use clean_up::{ERASURES, SWEPT_UNTIL, is_metadata_file, require_unswept, swept_until};
pub use commit::{
    Draft, MainChange, MetadataChange, keep_later_publishes, record_publish, require_families_of, retain_artifacts,
    spared_bundles, update_copies,
};
pub use dialect::{Axis, Dialect, Formula, Gather, NoSql, OpenPart, Resolve, RowExpression, WindowFormula};
pub use floats::{as_keys, with_one_nan};
pub use follow::{Change, History, Match, Moves, State, is_synced, moves_for_read};
pub use handle::Handle;
pub use host::planned_figures;
pub use keys::{
    Among, KeySet, LISTED_KEYS, Repeated, Sorted, Timeline, Tolerance, describe_key, describe_key_in, read_keys,
    skipping,
};
pub use layout::{
    Derivation, Derived, FileSources, Layout, Method, Selector, Whole, recipe_failed, recipe_problems, words,
};
pub use locations::Locations;
pub use pipeline::read_ahead;
pub use scan::{Batches, Epoch, EpochBatches, Matrix, Scan, ScanFile, ScanPart, get};
pub use sizes::{format_size, parse_size};
pub use spill::{Dealt, Hit, Hits, Matches, Runs, RunsBuilder, Spill, Store, in_slices, sort_rows};
pub use sync::{keep_artifacts_fresh, repair_branch, sync_sets, synced_view};
pub use times::{parse_age, parse_time};
pub use version::{
    At, BRANCH, BRANCH_PROPERTY, DELETES_OLD_METADATA, DETACHED, Families, Family, FamilyMode, ForeignCommits, Listed,
    ListedDelete, Loss, MERGES_MANIFESTS, MainFile, MainSnapshot, NEVER_MS, Publicity, Recipe, Recipes, SHARED,
    Settings, Side, SideFile, SideVersions, StoredFamily, Trail, View, ViewReader, bundle_files, column_property,
    copies, detached_tag, field_named, flag, has_stray_properties, is_marked_shared, locations_for, read_entries,
    read_list, read_removals, side_of, side_tag, storage_for, summary, tagged_side, unfollowed_properties,
    whole_number, with_inputs, writer_options, writer_options_for,
};
pub use write::{
    BaseWriter, ColumnFileWriter, FamilyFiles, Kept, ParquetFile, ROWS_PER_FILE, describe_written, file_limits,
    limit_metrics, overlay, replace_deletes, share_property,
};
