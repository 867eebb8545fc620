//! What an index stores, and how it is built and kept up to date.

mod balls;
mod coverage;
mod damage;
mod info;
mod options;
mod plan;
mod remap;
mod routing;
mod sharding;
mod source;
mod stages;
mod task;
mod tree;
mod tree_build;

pub(crate) use coverage::{Coverage, Mask};
use icestitch_scan::{Column, Error, InputKind, Result};
pub use info::IndexInfo;
pub(crate) use info::{index_staleness, vector_indexes};
pub use options::{IndexKind, IndexOptions};
pub use plan::{IndexBuild, IndexPlan, plan_index, plan_index_refresh};
pub(crate) use plan::{purge_index, refresh_index_of};
pub(crate) use remap::remap_index;
pub(crate) use routing::{EffortFactors, ShardBlobs};
pub use routing::{IndexedFile, Routing, Run, ShardEntry};
pub use task::{IndexTask, IndexTaskOutput, run_index_task};

pub(crate) use tree::TreeEntry;

use crate::artifact::{ArtifactChange, ArtifactRules, Entry};
use crate::host::View;
use crate::staging::Staging;
use crate::vector::lists::elements_in_each;

/// The kind of artifact, and the type of the routing blob.
pub const INDEX_KIND: &str = "ann-routing-v1";

/// Deletes are masked at each search, so they leave a file covered.
const RULES: ArtifactRules =
    ArtifactRules { rows_per_piece: 0, deleted_rows: true, published_values: false, irreplaceable: false };

/// An index is named by its column's id, which a rename leaves as it is.
fn name_of(column: &Column) -> String {
    column.id().to_string()
}

pub(crate) fn no_index(column: &str) -> Error {
    InputKind::NotFound.error(format!("the column {column:?} has no index; `create_index` makes one"))
}

pub(super) fn index_on(view: &View, column: &Column) -> Result<Option<Entry>> {
    view.artifact(INDEX_KIND, &name_of(column))
}

/// Each index, with its column.
fn all_indexes(view: &View) -> Result<Vec<(Column, Entry)>> {
    let mut indexes = Vec::new();
    for entry in view.artifacts()?.into_iter().filter(|entry| entry.kind == INDEX_KIND) {
        indexes.extend(indexed_column(view, &entry)?.map(|column| (column, entry)));
    }
    Ok(indexes)
}

fn indexed_column(view: &View, entry: &Entry) -> Result<Option<Column>> {
    entry.fields.iter().next().map_or(Ok(None), |id| view.column_by_id(id))
}

/// Takes the shards out of a field's index, because all its vectors are replaced by ones of another `length`.
pub(super) fn empty_index(
    view: &View,
    field_id: i32,
    length: usize,
    staging: &Staging,
    change: &mut ArtifactChange,
) -> Result<()> {
    let Some(entry) = view.artifact(INDEX_KIND, &field_id.to_string())? else { return Ok(()) };
    let metric = IndexOptions::from_properties(&entry.properties)?.metric;
    let mut routing = Routing::empty(metric);
    routing.dimension = length * elements_in_each(metric);
    let (entry, directory) = routing.write(view, &entry, staging)?;
    change.put(&**view, &entry, &directory)
}
