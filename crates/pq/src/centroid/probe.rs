//! A search that asks its caller for byte ranges.

use std::ops::Range;

use super::Head;
use super::format::damaged;
use super::scan::{CentroidScratch, Search};
use crate::{Allowed, Error, Neighbor};

/// A gap this short is always read through. That takes an object store well under a millisecond, and a request takes many.
const SHORT_GAP: u64 = 64 << 10;
/// A round is cut down to this many requests by reading through the smallest of the other gaps.
const REQUESTS: usize = 20;
/// A longer gap costs more to read than a request of its own.
const LONGEST_GAP: u64 = 256 << 10;

enum Stage {
    Lists(Range<usize>),
    Vectors,
    Done,
}

/// A search of a [`CentroidIndex`](super::CentroidIndex) that is not at hand.
///
/// Fetch the [`ranges`](Self::ranges), all at once, and [`supply`](Self::supply) them, until there are none. That takes
/// two rounds: lists, then vectors. A query whose results have not settled, or a filter that few of its neighbours
/// pass, can add rounds of lists.
///
/// ```
/// # let vectors: Vec<f32> = (0..4000).map(|value| value as f32).collect();
/// let blob = pq::build_centroid_index(&vectors, 4, pq::Metric::L2, &Default::default())?;
/// let fetch = |range: &std::ops::Range<u64>| &blob[range.start as usize..range.end as usize];
///
/// let index = pq::CentroidIndex::open(fetch(&(0..pq::centroid_head_len(&blob)?)))?;
/// let mut probe = index.probe(&[40.0, 41.0, 42.0, 43.0], 3, None, None)?;
/// while !probe.ranges().is_empty() {
///     let parts: Vec<&[u8]> = probe.ranges().iter().map(fetch).collect();
///     probe.supply(&parts)?;
/// }
/// assert_eq!(probe.neighbors()[0], pq::Neighbor { id: 10, distance: 0.0 });
/// # Ok::<(), pq::Error>(())
/// ```
pub struct Probe<'a> {
    head: &'a Head,
    query: &'a [f32],
    search: Search<'a>,
    scratch: CentroidScratch,
    stage: Stage,
    ranges: Vec<Range<u64>>,
}

impl<'a> Probe<'a> {
    pub(super) fn start(
        head: &'a Head,
        query: &'a [f32],
        k: usize,
        effort: Option<usize>,
        allowed: Option<Allowed<'a>>,
    ) -> Result<Self, Error> {
        let mut scratch = CentroidScratch::default();
        let search = Search::start(head, query, k, effort, allowed, &mut scratch)?;
        let mut probe = Self { head, query, search, scratch, stage: Stage::Done, ranges: Vec::new() };
        probe.plan();
        Ok(probe)
    }

    /// Returns the ranges to fetch next, from the start of the blob, in order and apart. None means that it is done.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    /// Takes the bytes of each range. After an error, the probe is of no further use.
    pub fn supply(&mut self, parts: &[impl AsRef<[u8]>]) -> Result<(), Error> {
        let (head, ranges) = (self.head, std::mem::take(&mut self.ranges));
        if parts.len() != ranges.len() {
            return Err(Error::Argument("a probe must be given one part for each range that it asked for"));
        }
        let read = |wanted: Range<u64>| {
            let part = ranges.partition_point(|range| range.start <= wanted.start).saturating_sub(1);
            let within = (wanted.start - ranges[part].start) as usize..(wanted.end - ranges[part].start) as usize;
            parts[part].as_ref().get(within).ok_or_else(|| damaged(format!("it ends before byte {}", wanted.end)))
        };
        match std::mem::replace(&mut self.stage, Stage::Done) {
            Stage::Lists(round) => {
                self.search.scan(round, &mut self.scratch, |list| {
                    let bytes = read(head.lists[list].bytes.clone())?;
                    head.verify_list(list, bytes).map(|()| bytes)
                })?;
                self.plan();
                Ok(())
            }
            Stage::Vectors => {
                self.search.measure(self.query, &mut self.scratch, read).inspect_err(|_| self.scratch.neighbors.clear())
            }
            Stage::Done => Ok(()),
        }
    }

    /// Returns the rows found, nearest first, once there are no more ranges.
    pub fn neighbors(&self) -> &[Neighbor] {
        &self.scratch.neighbors
    }

    fn plan(&mut self) {
        let wanted = if let Some(round) = self.search.next_lists(&mut self.scratch) {
            self.stage = Stage::Lists(round.clone());
            self.scratch.order[round].iter().map(|&list| self.head.lists[list as usize].bytes.clone()).collect()
        } else {
            self.stage = Stage::Vectors;
            self.search.choose_candidates(&mut self.scratch);
            self.scratch.candidates.iter().map(|candidate| self.head.vector_range(candidate.position)).collect()
        };
        self.ranges = coalesce(wanted);
    }
}

fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    let mut gaps: Vec<u64> = ranges.windows(2).map(|pair| pair[1].start - pair[0].end).collect();
    gaps.sort_unstable_by(|a, b| b.cmp(a));
    let bridged = gaps.get(REQUESTS - 1).map_or(SHORT_GAP, |&gap| gap.clamp(SHORT_GAP, LONGEST_GAP));
    ranges.dedup_by(|next, kept| {
        let joins = next.start - kept.end <= bridged;
        if joins {
            kept.end = next.end;
        }
        joins
    });
    ranges
}
