//! Runs queries against a selection: the shards at hand, the remote ones, and the rows that none of them has.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use icestitch_scan::{Error, Result, Workers};
use icestitch_storage::pool;
use pq::{Allowed, CentroidScratch, Neighbor};
use rayon::prelude::*;

use super::any_shard::AnyShard;
use super::measure::{ReadAhead, TreeProbe};
use super::selection::Selection;
use super::session::{OpenIndex, Session};
use super::shard::{Cold, Reader, Warm};
use super::{Depth, Found, Queries, SearchMethod, keep_nearest, merge, warn_of_damage};
use crate::host::Host;
use crate::vector::errors::{graph_error, pq_error};

/// With no more rows allowed than this, measuring them all costs about as much as a walk.
pub(super) const MOST_MEASURED: usize = 256;
/// Fewer queries than this are done before another thread would have woken.
const FEWEST_TO_SHARE: usize = 8;
const QUERIES_PER_UNIT: usize = 32;
/// The cold queries whose requests go out together. It bounds the lists that are in memory.
const COLD_QUERIES_AT_ONCE: usize = 16;

thread_local! {
    static SCRATCH: RefCell<(vamana::Scratch, CentroidScratch)> = RefCell::default();
}

/// A shard that is ready for queries.
pub(super) struct Ready<'a, R> {
    pub(super) number: usize,
    pub(super) reader: &'a R,
    pub(super) allowed: Option<Allowed<'a>>,
    pub(super) count: usize,
}

/// An error, with the shard that it came from and whether that was at hand.
pub(super) struct Failure(pub(super) Error, pub(super) Option<(usize, bool)>);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error, None)
    }
}

impl Selection {
    /// `None` says that a shard was found damaged, so the rows must be divided again.
    pub(super) fn find(
        &self,
        host: &Arc<dyn Host>,
        session: &Session,
        queries: &Queries,
        depth: Depth,
        ahead: ReadAhead,
    ) -> Result<Option<Found>> {
        let total = self.starts[self.starts.len() - 1] as usize;
        let depth = Depth { k: depth.k.min(total), effort: depth.effort.map(|effort| effort.min(total)), ..depth };
        if queries.is_empty() {
            return Ok(Some(Vec::new()));
        }
        queries.check(self.metric, self.column.name(), self.dimension())?;
        let mut found = vec![Vec::new(); queries.len()];
        if depth.k == 0 {
            return Ok(Some(found));
        }
        if let Some(index) = &self.index {
            let in_trees = self.probe_trees(host, session, index, queries, depth, ahead);
            let in_trees = in_trees.map(|more| merge(&mut found, more, depth.k));
            match in_trees.and_then(|()| self.probe(host, index, queries, depth, &mut found)) {
                Ok(()) => {}
                Err(Failure(error @ Error::Corrupt { .. }, Some((shard, was_warm)))) => {
                    if index.shards[shard].condemn(was_warm) {
                        warn_of_damage(host, self.column.name(), &error);
                    }
                    return Ok(None);
                }
                Err(Failure(error, _)) => return Err(error),
            }
        }
        if self.scan.rows > 0 {
            merge(&mut found, self.scan.run(host, queries, self.metric, depth.k)?, depth.k);
        }
        Ok(Some(found))
    }

    fn probe_trees(
        &self,
        host: &Arc<dyn Host>,
        session: &Session,
        index: &OpenIndex,
        queries: &Queries,
        depth: Depth,
        ahead: ReadAhead,
    ) -> Result<Found, Failure> {
        let mut trees = Vec::new();
        for probed in &self.probed {
            if let AnyShard::Tree(reader) = &index.shards[probed.shard] {
                trees.push(Ready {
                    number: probed.shard,
                    reader,
                    allowed: probed.allowed()?,
                    count: probed.mask.count,
                });
            }
        }
        let probe = TreeProbe { host, session, selection: self, index, trees: &trees, depth };
        if trees.is_empty() { Ok(Vec::new()) } else { probe.run(queries, ahead) }
    }

    fn probe(
        &self,
        host: &Arc<dyn Host>,
        index: &OpenIndex,
        queries: &Queries,
        depth: Depth,
        found: &mut Found,
    ) -> Result<(), Failure> {
        let (mut warm, mut cold) = (Vec::new(), Vec::new());
        for probed in &self.probed {
            let (number, allowed, count) = (probed.shard, probed.allowed()?, probed.mask.count);
            let Some(shard) = index.shards[number].file() else { continue };
            shard.expect_cold(if depth.trial.is_some() { 0 } else { queries.len() });
            let reader = match depth.trial {
                Some((SearchMethod::Lists, _)) => shard.cold().map(Reader::Cold),
                _ => shard.reader(),
            };
            match reader.map_err(|error| Failure(error, Some((number, false))))? {
                Reader::Warm(reader) => {
                    shard.expect_warm(queries.len());
                    warm.push(Ready { number, reader, allowed, count });
                }
                Reader::Cold(reader) => cold.push(Ready { number, reader, allowed, count }),
            }
        }
        let go_on = || if host.observer().cancelled() { Err(Error::Cancelled) } else { Ok(()) };
        let run = |values: &[f32], found: &mut [Vec<Neighbor>]| {
            let mut pairs = values.chunks(queries.dimension).zip(found);
            pairs.try_for_each(|(query, nearest)| self.probe_warm(index, &warm, query, depth, nearest))
        };
        if warm.is_empty() || queries.len() < FEWEST_TO_SHARE {
            run(&queries.values, found)?;
        } else {
            let unit = (queries.len() / (4 * pool().current_num_threads())).clamp(1, QUERIES_PER_UNIT);
            let units = queries.values.par_chunks(unit * queries.dimension).zip(found.par_chunks_mut(unit));
            pool().install(|| {
                units.try_for_each(|(values, found)| run(values, found).and(go_on().map_err(Failure::from)))
            })?;
        }
        if cold.is_empty() {
            return Ok(());
        }
        let batches = queries.values.chunks(COLD_QUERIES_AT_ONCE * queries.dimension);
        for (values, found) in batches.zip(found.chunks_mut(COLD_QUERIES_AT_ONCE)) {
            let batch: Vec<&[f32]> = values.chunks(queries.dimension).collect();
            let results = Workers::waiting().map(&cold, |shard| Ok(probe_cold(index, shard, &batch, depth)))?;
            for (shard, result) in cold.iter().zip(results) {
                let hits = result.map_err(|error| Failure(error, Some((shard.number, false))))?;
                for (nearest, hits) in found.iter_mut().zip(hits) {
                    keep_nearest(nearest, hits.iter().map(|hit| self.in_table(index, shard.number, hit)), depth.k);
                }
            }
            go_on()?;
        }
        Ok(())
    }

    fn probe_warm(
        &self,
        index: &OpenIndex,
        shards: &[Ready<Warm>],
        query: &[f32],
        depth @ Depth { k, .. }: Depth,
        nearest: &mut Vec<Neighbor>,
    ) -> Result<(), Failure> {
        SCRATCH.with_borrow_mut(|(for_graph, for_lists)| {
            for Ready { number, reader, allowed, count } in shards {
                let (balls, path) = (&index.coverage.routing.shards[*number].balls, index.shards[*number].path());
                if nearest.get(k - 1).is_some_and(|last| {
                    balls.as_ref().is_some_and(|balls| balls.lower_bound(self.metric, query) > last.distance)
                }) {
                    continue;
                }
                let effort = depth.fixed_effort(index, Reader::Warm(reader));
                let hits = match reader {
                    Warm::Graph(graph) => {
                        let effort = if *count <= MOST_MEASURED { Some(*count) } else { effort };
                        graph.search(query, k, effort, *allowed, for_graph).map_err(|error| graph_error(path, error))
                    }
                    Warm::Lists(lists) => {
                        lists.search(query, k, effort, *allowed, for_lists).map_err(|error| pq_error(path, error))
                    }
                };
                let hits = hits.map_err(|error| Failure(error, Some((*number, true))))?;
                keep_nearest(nearest, hits.iter().map(|hit| self.in_table(index, *number, hit)), k);
            }
            Ok(())
        })
    }

    #[inline]
    fn in_table(&self, index: &OpenIndex, shard: usize, hit: &Neighbor) -> Neighbor {
        Neighbor { id: self.address(index, shard, hit.id), distance: hit.distance }
    }

    #[inline]
    pub(super) fn address(&self, index: &OpenIndex, shard: usize, row: u64) -> u64 {
        let (file, position) = index.coverage.locate(shard, row);
        self.starts[file] + position
    }
}

/// Each round sends the requests of all the queries at once: first for lists, then for the best candidates' vectors.
fn probe_cold(index: &OpenIndex, shard: &Ready<Cold>, queries: &[&[f32]], depth: Depth) -> Result<Found> {
    let (k, effort) = (depth.k, depth.fixed_effort(index, Reader::Cold(shard.reader)));
    let Cold { head, file, offset } = shard.reader;
    let failed = |error| pq_error(file.location(), error);
    let probes = queries.iter().map(|query| head.probe(query, k, effort, shard.allowed));
    let mut probes = probes.collect::<Result<Vec<_>, _>>().map_err(failed)?;
    loop {
        let wanted = probes.iter().flat_map(|probe| probe.ranges());
        let ranges: Vec<Range<u64>> = wanted.map(|range| offset + range.start..offset + range.end).collect();
        if ranges.is_empty() {
            return Ok(probes.iter().map(|probe| probe.neighbors().to_vec()).collect());
        }
        let mut parts = file.ranges(&ranges)?.into_iter();
        for probe in &mut probes {
            probe.supply(&parts.by_ref().take(probe.ranges().len()).collect::<Vec<_>>()).map_err(failed)?;
        }
    }
}
