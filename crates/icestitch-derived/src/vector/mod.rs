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
use pq::Metric;
pub use search::{
    Calibration, NearDuplicates, Queries, Search, SearchMethod, SearchPlan, SearchReport, SearchStep, SearchTask,
    SearchTaskOutput, calibrate, near_duplicates, run_search_task, search, warm_index,
};
pub(crate) use search::{DiskCache, usual_effort};

use crate::host::View;

#[cfg(feature = "text")]
pub(crate) use search::Addressed;

fn is_vector(field_type: &Type) -> bool {
    has_bits(field_type)
        || matches!(field_type, Type::List(element) if matches!(element.field_type, Type::Float | Type::Double))
}

fn is_binary(field_type: &Type) -> bool {
    matches!(field_type, Type::Binary | Type::Fixed(_))
}

/// Whether its values can be bytes, which Hamming distance takes for eight bits each.
fn has_bits(field_type: &Type) -> bool {
    is_binary(field_type)
        || matches!(field_type, Type::List(element) if matches!(element.field_type, Type::Int | Type::Long))
}

fn vector_column(view: &View, name: &str) -> Result<Column> {
    let column = view.column_or_member(name)?;
    match &column.field().field_type {
        field_type if is_vector(field_type) => Ok(column),
        other => Err(not_vectors(name, other, "")),
    }
}

fn not_vectors(name: &str, field_type: &Type, or_else: &str) -> Error {
    Error::argument(format!(
        "the column {name:?} has the type {field_type}, and vectors are lists of numbers, such as list<float>{or_else}. \
         Other columns take an index of the kind \"btree\" or \"text\""
    ))
}

/// The metric that is asked for, if it suits the column, or else the usual one for its type.
fn metric_for(column: &Column, asked: Option<Metric>) -> Result<Metric> {
    let (name, field_type) = (column.name(), &column.field().field_type);
    match asked {
        None if is_binary(field_type) => Ok(Metric::Hamming),
        Some(Metric::Hamming) if !has_bits(field_type) => Err(Error::argument(format!(
            "the metric hamming needs bits that are packed into bytes, as binary or a list of uint8, and the column \
             {name:?} has the type {field_type}"
        ))),
        Some(metric) if metric != Metric::Hamming && is_binary(field_type) => {
            Err(not_vectors(name, field_type, ", or bits under the metric hamming"))
        }
        _ => Ok(asked.unwrap_or_default()),
    }
}
