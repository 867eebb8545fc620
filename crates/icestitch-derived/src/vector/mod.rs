//! Nearest-neighbour search, and the index that makes it fast. `spec/ann-routing.md` defines what is stored.
//!
//! An index is a set of immutable shards and a routing blob, which maps each shard's rows to positions in base files.
//! A search trusts the map only for files whose values are unchanged, and scans every other row exactly.

mod errors;
mod index;
mod lengths;
mod lists;
mod search;

use icestitch_scan::{Column, Error, Result};
use icestitch_schema::Type;
pub use index::{
    INDEX_KIND, IndexBuild, IndexInfo, IndexKind, IndexOptions, IndexPlan, IndexTask, IndexTaskOutput, IndexedFile,
    Routing, Run, ShardEntry, plan_index, plan_index_refresh, run_index_task,
};
pub(crate) use index::{index_staleness, no_index, purge_index, refresh_index_of, remap_index, vector_indexes};
pub use lengths::{Extent, VectorLengths};
pub use search::{
    Calibration, NearDuplicates, Queries, Search, SearchMethod, SearchPlan, SearchReport, SearchStep, SearchTask,
    SearchTaskOutput, calibrate, near_duplicates, run_search_task, search, warm_index,
};
pub(crate) use search::{DiskCache, usual_effort};

use crate::host::View;

#[cfg(feature = "text")]
pub(crate) use search::Addressed;

fn is_vector(field_type: &Type) -> bool {
    matches!(field_type, Type::List(element) if matches!(element.field_type, Type::Float | Type::Double | Type::Int | Type::Long))
}

fn vector_column(view: &View, name: &str) -> Result<Column> {
    let column = view.column_or_member(name)?;
    match &column.field().field_type {
        field_type if is_vector(field_type) => Ok(column),
        other => Err(Error::argument(format!(
            "the column {name:?} has the type {other}, and vectors are lists of numbers, such as list<float>. \
             Other columns take an index of the kind \"btree\" or \"text\""
        ))),
    }
}
