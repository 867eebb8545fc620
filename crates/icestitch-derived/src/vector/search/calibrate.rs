//! Sets the default effort of an index by queries like those that it will get.

use std::sync::Arc;

use icestitch_scan::{Error, Progress, Result};
use pq::Neighbor;

use super::selection::Target;
use super::session::{Session, session};
use super::{DEFAULT_K, Depth, Found, Queries, SearchMethod};
use crate::artifact::commit_artifact;
use crate::commit::Commit;
use crate::host::Host;
use crate::staging::Staging;
use crate::vector::index::{EffortFactors, index_on};
use crate::vector::{no_index, vector_column};

const LEAST_FACTOR: f32 = 0.125;
const GROWTH: f32 = 1.25;

/// What [`calibrate`] did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Calibration {
    /// The commit.
    pub commit: Commit,
    /// The share of their true neighbours that the queries now find, by the method that finds fewest.
    pub recall: f64,
}

/// Stores the least effort at which `queries` find the share `recall` of their `k` nearest rows, as the index's default.
///
/// Graphs are measured only if they are all on this machine, and otherwise keep their setting.
pub fn calibrate(host: &Arc<dyn Host>, column: &str, queries: &Queries, k: usize, recall: f64) -> Result<Calibration> {
    if !(recall > 0.0 && recall <= 1.0) || queries.is_empty() || k == 0 {
        return Err(Error::argument(
            "to calibrate, give some queries, a k of at least 1, and a recall above 0 and up to 1",
        ));
    }
    host.writable_view()?;
    let session = session(host)?;
    let (view, found) = (&session.view, vector_column(&session.view, column)?);
    let entry = index_on(view, &found)?.ok_or_else(|| no_index(column))?;
    let index = session.index(host, &found, &entry)?;
    let exact = Target { exact: true, ..Target::new(column.into()) };
    let trials = Trials {
        host,
        session: &session,
        column,
        queries,
        k,
        truth: session.find(host, &exact, queries, Depth::new(k))?.1,
    };
    index.open_shards(None);
    let mut routing = index.coverage.routing.clone();
    let (lists, mut reached) = trials.least_factor(SearchMethod::Lists, recall)?;
    routing.effort_factors.lists = Some(lists);
    routing.effort_factors.tree = index.shards.iter().any(|shard| shard.file().is_none()).then_some(lists);
    if index.shards.iter().all(|shard| shard.file().is_some_and(|shard| shard.has_warm_graph())) {
        let (graph, by_graph) = trials.least_factor(SearchMethod::Graph, recall)?;
        (routing.effort_factors.graph, reached) = (Some(graph), reached.min(by_graph));
    }
    let staging = Staging::new(view.storage());
    let (new, directory) = routing.write(view, &entry, &staging)?;
    let written = (0, directory.parts[0].size);
    let commit = commit_artifact(host, "calibrate", view, Some(Some(&entry)), staging, (&new, &directory), written)?;
    let overtaken = || Error::Conflict(format!("the index on {column:?} changed meanwhile; calibrate it again"));
    Ok(Calibration { commit: commit.ok_or_else(overtaken)?, recall: reached })
}

/// The effort with which a search for 10 rows starts in the shard that needs most. `None` if no shard can be read.
pub(crate) fn usual_effort(host: &Arc<dyn Host>, column: &str) -> Option<usize> {
    let session = session(host).ok()?;
    let found = vector_column(&session.view, column).ok()?;
    let index = session.index(host, &found, &index_on(&session.view, &found).ok()??).ok()?;
    index.open_shards(None);
    index.shards.iter().filter_map(|shard| Depth::new(DEFAULT_K).starting_effort(&index, shard).ok()).max()
}

struct Trials<'a> {
    host: &'a Arc<dyn Host>,
    session: &'a Session,
    column: &'a str,
    queries: &'a Queries,
    k: usize,
    truth: Found,
}

impl Trials<'_> {
    /// With the recall that it gives. It stops where the effort covers every row.
    fn least_factor(&self, method: SearchMethod, wanted: f64) -> Result<(f32, f64)> {
        let rows = self.session.starts()?.last().copied().unwrap_or(0) as f32;
        let (mut factor, progress) = (LEAST_FACTOR, Progress::start(self.host.observer(), "calibrate", None));
        loop {
            let [graph, lists, tree] = [Some(factor); 3];
            let depth = Depth { trial: Some((method, EffortFactors { graph, lists, tree })), ..Depth::new(self.k) };
            let (_, found) = self.session.find(self.host, &Target::new(self.column.into()), self.queries, depth)?;
            let recalls: Vec<f64> = found.iter().zip(&self.truth).map(|(found, truth)| recall(found, truth)).collect();
            let count = recalls.len() as f64;
            let mean = recalls.iter().sum::<f64>() / count;
            // Other queries of the same kind should reach it too, so the sample must clear it by its own error.
            let error = recalls.iter().map(|recall| (recall - mean).powi(2)).sum::<f64>().sqrt() / count;
            if mean - 1.5 * error >= wanted || factor >= rows {
                return Ok((factor, mean));
            }
            progress.advance(count as u64)?;
            factor *= GROWTH;
        }
    }
}

/// A row that ties with the last true one is as good.
fn recall(found: &[Neighbor], truth: &[Neighbor]) -> f64 {
    let Some(last) = truth.last() else { return 1.0 };
    let is_true = |hit: &&Neighbor| hit.distance <= last.distance || truth.iter().any(|other| other.id == hit.id);
    found.iter().filter(is_true).count() as f64 / truth.len() as f64
}
