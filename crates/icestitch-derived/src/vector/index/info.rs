//! Describes indexes.

use icestitch_scan::{Column, Result, Rows};
use pq::Metric;
use serde::{Serialize, Serializer};

use super::sharding::is_worn;
use super::{Coverage, IndexKind, IndexOptions, Routing, all_indexes, indexed_column, no_index};
use crate::artifact::Entry;
use crate::host::View;

/// An index, as it stands against the table's rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IndexInfo {
    /// Its column.
    pub column: String,
    /// The distance that a vector index serves.
    #[serde(serialize_with = "as_text")]
    pub metric: Metric,
    /// Whether it has graphs, lists alone, or sorted values.
    #[serde(serialize_with = "as_text")]
    pub kind: IndexKind,
    /// The elements in a vector, or zero if it has never seen one.
    pub dimension: usize,
    /// Its shards, or the runs of a scalar index.
    pub shards: usize,
    /// The live rows that it holds.
    pub rows: u64,
    /// The values that it still holds of rows that were deleted or changed.
    pub dead_rows: u64,
    /// The live rows that each search or look-up scans until the next refresh.
    pub unindexed_rows: u64,
    /// The size of its files.
    pub bytes: u64,
    /// The effort with which a search for 10 rows starts in a vector index.
    pub effort: Option<usize>,
}

fn as_text<S: Serializer>(value: &impl std::fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

struct Standing {
    routing: Routing,
    /// The live rows of each shard.
    live: Vec<usize>,
    pending: Vec<Rows>,
}

impl Standing {
    fn new(view: &View, column: &Column, entry: &Entry) -> Result<Self> {
        let coverage = Coverage::new(view, column, Routing::load(view, entry)?)?;
        let rows = coverage.live()?;
        let live = (0..coverage.routing.shards.len()).map(|shard| coverage.mask(shard, &rows).count).collect();
        Ok(Self { live, pending: coverage.pending(&rows)?, routing: coverage.routing })
    }
}

pub(crate) fn vector_indexes(view: &View) -> Result<Vec<IndexInfo>> {
    let describe = |(column, entry): &(Column, Entry)| {
        let IndexOptions { metric, kind, .. } = IndexOptions::from_properties(&entry.properties)?;
        let Standing { routing, live, pending } = Standing::new(view, column, entry)?;
        let rows = live.iter().sum::<usize>() as u64;
        Ok(IndexInfo {
            column: column.name().to_owned(),
            metric,
            kind,
            dimension: routing.dimension,
            shards: live.len(),
            rows,
            dead_rows: routing.shards.iter().map(|shard| shard.rows as u64).sum::<u64>() - rows,
            unindexed_rows: pending.iter().map(Rows::count).sum(),
            bytes: entry.bytes,
            effort: None,
        })
    };
    all_indexes(view)?.iter().map(describe).collect()
}

/// The files with rows that an index lacks, and whether it has a shard that a refresh would build again.
pub(crate) fn index_staleness(view: &View, entry: &Entry) -> Result<(usize, bool)> {
    let column = indexed_column(view, entry)?.ok_or_else(|| no_index(&entry.name))?;
    let Standing { routing, live, pending } = Standing::new(view, &column, entry)?;
    let worn = routing.shards.iter().zip(live).any(|(shard, live)| is_worn(shard.rows, live));
    Ok((pending.iter().filter(|rows| !rows.is_empty()).count(), worn))
}
