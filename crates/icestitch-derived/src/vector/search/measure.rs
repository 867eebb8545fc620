//! Runs queries against trees. Their codes name candidates, which are then measured on the table's own vectors.

use std::sync::Arc;

use icestitch_scan::{Error, Result, Workers};
use parking_lot::Mutex;
use pq::{Candidate, CellSource, Neighbor, Tree};

use super::any_shard::AnyShard;
use super::output::Output;
use super::probe::{Failure, Ready};
use super::selection::Selection;
use super::session::{OpenIndex, Session};
use super::tree::OpenTree;
use super::{Depth, Found, Queries, keep_nearest};
use crate::host::Host;
use crate::vector::lists::Lists;

/// The elements of the vectors that one thread holds at a time.
const MEASURED_AT_ONCE: usize = 4 << 20;
const QUERIES_PER_UNIT: usize = 32;
/// A tree with at most one row in so many is small, and its first search gets one part in so many of the effort.
const SMALL_ONE_IN: usize = 16;
const GLANCE_ONE_IN: usize = 3;
/// Before a filter is known, cells are opened as if this share of the rows passed.
const SHARE_OPENED_FOR: f64 = 1.0 / 16.0;

/// Is told of the rows that a search may return, so that their columns arrive together with their vectors.
pub(super) type ReadAhead<'a> = &'a (dyn Fn(&[u64]) -> Result<()> + Sync);

/// A row's address, the query that it may be near, and the shard that said so.
type Pair = (u64, usize, usize);

/// Fetches the heads of the cells that a filtered query will need. A failure shows again when the tree is probed.
///
/// A tree stays closed if so few rows are `expected` to pass that it would not be probed.
pub(super) fn open_cells(index: &OpenIndex, expected: Option<usize>, query: &[f32], depth: Depth) {
    let _ = Workers::waiting().map(&index.shards, |shard| {
        let AnyShard::Tree(tree) = shard else { return Ok(false) };
        if shard.is_passed_over(expected.unwrap_or(tree.rows)) {
            return Ok(false);
        }
        let search = tree.root.search(query, tree.rows, depth.k).effort(depth.tree_effort(index));
        Ok(search.first_cells(SHARE_OPENED_FOR).is_ok_and(|cells| tree.heads(&cells).is_ok()))
    });
}

pub(super) struct TreeProbe<'a> {
    pub(super) host: &'a Arc<dyn Host>,
    pub(super) session: &'a Session,
    pub(super) selection: &'a Selection,
    pub(super) index: &'a OpenIndex,
    pub(super) trees: &'a [Ready<'a, Arc<OpenTree>>],
    pub(super) depth: Depth,
}

impl TreeProbe<'_> {
    pub(super) fn run(&self, queries: &Queries, ahead: ReadAhead) -> Result<Found, Failure> {
        let (all, is_local) = (Vec::from_iter(queries.iter()), self.session.is_local());
        let alone = Workers { width: 1, ..Workers::computing() };
        let (outer, inner) = if is_local { (Workers::computing(), alone) } else { (alone, Workers::waiting()) };
        let candidates = self.depth.k.max(self.depth.tree_effort(self.index).unwrap_or(0));
        let per_unit = (MEASURED_AT_ONCE / queries.dimension / candidates).min(all.len().div_ceil(outer.width));
        let units: Vec<&[&[f32]]> = all.chunks(per_unit.clamp(1, QUERIES_PER_UNIT)).collect();
        let (name, culprit) = (Some(vec![self.selection.column.name().to_owned()]), Mutex::new(None));
        let blame = |shard: usize, error: Error| {
            *culprit.lock() = Some((shard, error));
            Error::Cancelled
        };
        let found = outer.map(&units, |unit| {
            if self.host.observer().cancelled() {
                return Err(Error::Cancelled);
            }
            let numbered: Vec<_> = unit.iter().enumerate().collect();
            let find = || inner.map(&numbered, |(number, query)| self.candidates(*number, query, &blame));
            let (vectors, pairs) = self.session.overlap(|| self.session.output(self.host, &name), find)?;
            let (pairs, mut found) = (pairs.concat(), vec![Vec::new(); unit.len()]);
            let slices = pairs.chunks(MEASURED_AT_ONCE.div_ceil(queries.dimension));
            let reads_ahead = !is_local && units.len() == 1 && slices.len() == 1;
            for pairs in slices {
                let addresses: Vec<u64> = pairs.iter().map(|pair| pair.0).collect();
                let measure = || self.measure(&vectors, unit, pairs, &addresses, &blame);
                // Rows that the search does not return may fail to read, and that must not fail it.
                let hits = if reads_ahead {
                    vectors.open_files_of(self.session, &addresses)?;
                    self.session.overlap(|| Ok(ahead(&addresses).is_ok()), measure)?.1
                } else {
                    measure()?
                };
                found.iter_mut().zip(hits).for_each(|(nearest, hits)| keep_nearest(nearest, hits, self.depth.k));
            }
            Ok(found)
        });
        for tree in self.trees.iter().filter(|_| self.depth.trial.is_none()) {
            tree.reader.count_queries(all.len());
        }
        match culprit.into_inner() {
            Some((shard, error)) => Err(Failure(error, Some((shard, false)))),
            None => Ok(found?.concat()),
        }
    }

    fn candidates(
        &self,
        number: usize,
        query: &[f32],
        blame: &(impl Fn(usize, Error) -> Error + Sync),
    ) -> Result<Vec<Pair>> {
        let (k, effort) = (self.depth.k, self.depth.tree_effort(self.index));
        let nearest = |wanted: usize| {
            let effort =
                effort.map(|effort| effort.saturating_mul(Tree::default_effort(wanted)) / Tree::default_effort(k));
            let address = |(candidate, shard): (Candidate, usize)| {
                self.selection.address(self.index, shard, candidate.row.into())
            };
            let found = self.nearest(query, wanted, effort, blame)?;
            Ok(Vec::from_iter(found.into_iter().map(|found| (found, address(found)))))
        };
        let mut found = match &self.selection.sieve {
            Some(sieve) => sieve.sift(self.session, k, nearest)?,
            None => nearest(k)?,
        };
        Candidate::keep_likely(&mut found, k, |((candidate, _), _)| *candidate);
        Ok(found.into_iter().map(|((_, shard), address)| (address, number, shard)).collect())
    }

    /// The candidates of all trees, each with its shard.
    ///
    /// A small tree beside a large one gets a glance, and a whole search only if it then has more than its share of them.
    fn nearest(
        &self,
        query: &[f32],
        k: usize,
        effort: Option<usize>,
        blame: &(impl Fn(usize, Error) -> Error + Sync),
    ) -> Result<Vec<(Candidate, usize)>> {
        let total: usize = self.trees.iter().map(|tree| tree.count).sum();
        let is_small =
            |tree: &Ready<_>| tree.count <= total / SMALL_ONE_IN && effort.is_none_or(|effort| effort < tree.count);
        let glance = Some(effort.unwrap_or(Tree::default_effort(k)).div_ceil(GLANCE_ONE_IN));
        let search = |Ready { number, reader: tree, allowed, .. }: &Ready<Arc<OpenTree>>, effort| {
            let search = tree.root.search(query, tree.rows, k).effort(effort).allowed(*allowed);
            let found = search.run(&***tree).map_err(|fault| blame(*number, tree.error(fault)))?;
            Ok(Vec::from_iter(found.into_iter().map(|candidate| (candidate, *number))))
        };
        let workers =
            Workers { width: if self.session.is_local() { 1 } else { self.trees.len() }, ..Workers::waiting() };
        let mut found =
            workers.map(self.trees, |tree| search(tree, if is_small(tree) { glance } else { effort }))?.concat();
        found.sort_by(|a, b| a.0.by_estimate(&b.0));
        let held = |tree: &Ready<_>| found.iter().take(k).filter(|(_, shard)| *shard == tree.number).count();
        // One row more than twice its share is often chance, and a whole search costs further rounds.
        let is_rich = |tree: &Ready<_>| held(tree) >= k.min(2 + 2 * k * tree.count / total.max(1));
        let again = Vec::from_iter(self.trees.iter().filter(|tree| is_small(tree) && is_rich(tree)));
        found.retain(|(_, shard)| again.iter().all(|tree| tree.number != *shard));
        found.extend(workers.map(&again, |tree| search(tree, effort))?.concat());
        Candidate::keep_likely(&mut found, k, |(candidate, _)| *candidate);
        Ok(found)
    }

    fn measure(
        &self,
        vectors: &Output,
        queries: &[&[f32]],
        pairs: &[Pair],
        addresses: &[u64],
        blame: &impl Fn(usize, Error) -> Error,
    ) -> Result<Found> {
        let (metric, mut found) = (self.selection.metric, vec![Vec::new(); queries.len()]);
        for (range, columns) in vectors.values(self.session, addresses)? {
            for (&(id, query, shard), vector) in pairs[range].iter().zip(Lists::under(metric, &columns[0])?.iter()) {
                let vector = vector.filter(|vector| vector.len() == queries[query].len() && metric.accepts(vector));
                let stray = || {
                    blame(shard, Error::corrupt(self.index.shards[shard].path(), "it maps a row that has no vector"))
                };
                found[query]
                    .push(Neighbor { id, distance: metric.distance(queries[query], vector.ok_or_else(stray)?) });
            }
        }
        Ok(found)
    }
}
