//! Searches. Everything but the queries is resolved once for each version of the table, and kept with the handle.

mod any_shard;
mod calibrate;
mod depth;
mod disk_cache;
mod exact;
mod filter_inputs;
mod measure;
mod output;
mod pairs;
mod probe;
mod queries;
mod report;
mod selection;
mod session;
mod shard;
mod sieve;
mod tasks;
mod tree;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
pub(crate) use calibrate::usual_effort;
pub use calibrate::{Calibration, calibrate};
use depth::Depth;
pub(crate) use disk_cache::DiskCache;
use icestitch_scan::{Error, Result, only_chunk};
use measure::{ReadAhead, open_cells};
pub use pairs::{NearDuplicates, near_duplicates};
use pq::{Metric, Neighbor};
pub use queries::Queries;
pub use report::{SearchMethod, SearchReport, SearchStep};
use selection::{Selection, Target};
pub(crate) use session::Searches;
use session::{OpenIndex, Session, session};
pub use tasks::{SearchPlan, SearchTask, SearchTaskOutput, run_search_task};

use super::index::index_on;
use super::{is_vector, no_index, vector_column};
use crate::host::Host;

#[cfg(feature = "text")]
mod addressed;

#[cfg(feature = "text")]
pub(crate) use addressed::Addressed;

const DEFAULT_K: usize = 10;

/// Each query's rows, nearest first. A row's id is its *address*: its position among those of all files, in scan order.
type Found = Vec<Vec<Neighbor>>;

/// A search for the rows nearest to some vectors. Each run uses the table's newest version.
#[derive(Clone)]
#[must_use = "a search does nothing until it is executed"]
pub struct Search {
    host: Arc<dyn Host>,
    queries: Queries,
    target: Target,
    depth: Depth,
    max_distance: Option<f32>,
    columns: Option<Vec<String>>,
}

/// Starts a search of a column of vectors. It is complete with an index, with a stale one and with none.
pub fn search(host: &Arc<dyn Host>, column: impl Into<String>, queries: Queries) -> Search {
    let (target, depth) = (Target::new(column.into()), Depth::new(DEFAULT_K));
    Search { host: host.clone(), queries, target, depth, max_distance: None, columns: None }
}

/// Copies a remote index into the local cache now, as searches otherwise do by themselves after a few queries.
pub fn warm_index(host: &Arc<dyn Host>, column: &str) -> Result<()> {
    let session = session(host)?;
    if !is_vector(&session.view.column_or_member(column)?.field().field_type) {
        return Err(Error::argument(format!("{column:?} holds no vectors, and only a vector index is warmed")));
    }
    let found = vector_column(&session.view, column)?;
    let entry = index_on(&session.view, &found)?.ok_or_else(|| no_index(column))?;
    for shard in &session.index(host, &found, &entry)?.shards {
        if !shard.warm_up()? {
            let way_out = "raise ICESTITCH_DISK_CACHE_MB, or point ICESTITCH_CACHE_DIR at a folder with room";
            return Err(Error::argument(format!("the index on {column:?} does not fit the local cache; {way_out}")));
        }
    }
    session.forget_selections();
    Ok(())
}

impl Search {
    /// How many rows to return for each query, 10 by default. There are fewer only if fewer rows pass the filter.
    pub fn k(mut self, k: usize) -> Self {
        self.depth.k = k;
        self
    }

    /// Leaves out the rows that are farther than this, so that a query may get fewer than `k`.
    pub fn max_distance(mut self, distance: f32) -> Self {
        self.max_distance = Some(distance);
        self
    }

    /// Considers only the rows that pass a SQL condition.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.target.filter = Some(condition.into());
        self
    }

    /// Returns these columns after `_query` and `_distance`, and not all.
    pub fn select(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// About how many candidates the probe of each shard follows. The default aims at a recall of 0.95.
    pub fn effort(mut self, effort: usize) -> Self {
        self.depth.effort = Some(effort);
        self
    }

    /// Scans every vector, even if there is an index.
    pub fn exact(mut self, exact: bool) -> Self {
        self.target.exact = exact;
        self
    }

    /// The distance to use. The default is the index's, or else Euclidean, or Hamming for a binary column.
    ///
    /// Any other than the index's means a scan. Under Hamming distance, each number of a query is a byte of its bits.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.target.metric = Some(metric);
        self
    }

    /// The schema of the result.
    pub fn schema(&self) -> Result<SchemaRef> {
        let session = session(&self.host)?;
        vector_column(&session.view, &self.target.column)?;
        Ok(Arc::clone(&session.output(&self.host, &self.columns)?.schema))
    }

    /// Returns `_query`, `_distance` and the chosen columns, ordered by query and then nearest first.
    ///
    /// One batch holds at most 2 GiB of text or bytes in a column. [`Self::collect`] has no such limit.
    pub fn execute(&self) -> Result<RecordBatch> {
        only_chunk(self.collect()?)
    }

    /// The rows of [`Self::execute`] in as few batches as can hold them, and at least one.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        Ok(self.run()?.0)
    }

    fn run(&self) -> Result<(Vec<RecordBatch>, Arc<Selection>)> {
        let session = session(&self.host)?;
        let ahead = |rows: &[u64]| session.output(&self.host, &self.columns)?.read_ahead(&session, rows);
        let find = || session.find_and_read(&self.host, &self.target, &self.queries, self.depth, &ahead);
        let (output, (selection, mut found)) = match session.known_output(&self.columns) {
            Some(output) => (output, find()?),
            None => session.overlap(|| session.output(&self.host, &self.columns), find)?,
        };
        drop_beyond(&mut found, self.max_distance)?;
        Ok((output.batches(&session, &found)?, selection))
    }
}

impl Session {
    fn find(
        &self,
        host: &Arc<dyn Host>,
        target: &Target,
        queries: &Queries,
        depth: Depth,
    ) -> Result<(Arc<Selection>, Found)> {
        self.find_and_read(host, target, queries, depth, &|_| Ok(()))
    }

    /// A shard that turns out to be damaged is set aside, and the search starts again without it. So it does without a spent sieve.
    fn find_and_read(
        &self,
        host: &Arc<dyn Host>,
        target: &Target,
        queries: &Queries,
        depth: Depth,
        ahead: ReadAhead,
    ) -> Result<(Arc<Selection>, Found)> {
        let meanwhile = |metric, index: &OpenIndex, expected| {
            queries
                .under(metric)
                .iter()
                .flat_map(|all| all.iter().next())
                .for_each(|first| open_cells(index, expected, first, depth));
        };
        loop {
            let selection = self.selection(host, target, &meanwhile)?;
            match selection.find(host, self, &*queries.under(selection.metric)?, depth, ahead) {
                Err(Error::Cancelled) if selection.is_spent() => {}
                Ok(None) => self.forget_selections(),
                found => return Ok((selection, found?.unwrap_or_default())),
            }
        }
    }
}

/// Adds what another part of the table has for one query.
fn keep_nearest(nearest: &mut Vec<Neighbor>, more: impl IntoIterator<Item = Neighbor>, k: usize) {
    nearest.extend(more);
    nearest.sort_unstable();
    nearest.truncate(k);
}

fn drop_beyond(found: &mut Found, max_distance: Option<f32>) -> Result<()> {
    let Some(most) = max_distance else { return Ok(()) };
    found.iter_mut().for_each(|nearest| nearest.retain(|hit| hit.distance <= most));
    if most.is_nan() { Err(Error::argument("the greatest distance must be a number, and not NaN")) } else { Ok(()) }
}

fn merge(found: &mut Found, more: Found, k: usize) {
    found.iter_mut().zip(more).for_each(|(nearest, more)| keep_nearest(nearest, more, k));
}

fn warn_of_damage(host: &Arc<dyn Host>, column: &str, error: &Error) {
    let cause = match error {
        Error::Corrupt { file, cause } => format!("{file} is damaged: {cause}"),
        error => error.to_string(),
    };
    host.warn_once(&format!(
        "the search scans rows that the index on {column:?} should serve, because {cause}. The results are right; run \
         `refresh` on this handle, or `create_index`, to make it fast again"
    ));
}
