//! The steps of a search, whichever way the bytes arrive: rank the lists, scan their codes, measure the best rows.

use std::ops::Range;

use super::format::{damaged, list_lens, vector_checksum};
use super::{Head, List};
use crate::settling::{WATCHED, growth};
use crate::{Allowed, Efforts, Error, Kernel, Metric, Neighbor, Rows, Tables};

/// The measured default suits queries like the data, whose later lists seldom supply more than this share of the best rows.
const LATE_SHARE: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub score: f32,
    pub position: u32,
    pub row: u32,
    /// Its list's place in the order.
    rank: u32,
}

/// The working memory of [`CentroidIndex::search`](super::CentroidIndex::search). Keep one for each thread.
#[derive(Debug, Default)]
pub struct CentroidScratch {
    placed: Vec<f32>,
    residual: Vec<f32>,
    /// List numbers, nearest first.
    pub(super) order: Vec<u32>,
    list_distances: Vec<f32>,
    tables: Tables,
    scores: Vec<f32>,
    pub(super) candidates: Vec<Candidate>,
    pub(super) neighbors: Vec<Neighbor>,
}

pub(super) struct Search<'a> {
    head: &'a Head,
    allowed: Option<Allowed<'a>>,
    /// The share of all rows that are allowed.
    share: f64,
    k: usize,
    effort: usize,
    /// How many rows the first round of lists should hold, allowed or not.
    first_round: usize,
    /// A second round is needed if the first held fewer allowed rows than this.
    fewest: usize,
    /// Whether it goes on until its results have settled.
    settles: bool,

    /// The allowed rows and the lists scanned so far.
    seen: usize,
    scanned: usize,
    /// A row with a higher score cannot be among the best `effort`.
    cutoff: f32,
}

impl<'a> Search<'a> {
    pub(super) fn start(
        head: &'a Head,
        query: &[f32],
        k: usize,
        effort: Option<usize>,
        allowed: Option<Allowed<'a>>,
        scratch: &mut CentroidScratch,
    ) -> Result<Self, Error> {
        let rows = head.header.rows as usize;
        head.space.metric().check_query(query, head.dimension(), 0)?;
        allowed.map_or(Ok(()), |allowed| allowed.check_rows(rows))?;
        let count = allowed.map_or(rows, |allowed| allowed.count());
        let k = k.min(count);
        let default = Efforts(head.header.efforts).at(k).max(k);
        let (settles, effort) = (effort.is_none() && k > 0, effort.unwrap_or(default).max(k));
        // A first round that holds the watched rows of a query like the data spares it a second.
        let scanned = Efforts(head.header.scanned).at(if settles { k.max(WATCHED) } else { k });
        let wanted = (scanned as f64 * effort as f64 / default as f64).max(effort as f64);
        // The k nearest of a share of the rows lie as far out as the k / share nearest of all.
        let share = count.max(1) as f64 / rows.max(1) as f64;
        let first_round = (wanted / share.powf(0.75)).max(2.0 * effort as f64 / share - effort as f64);
        let fewest = if k == 0 { 0 } else { ((first_round * share / 2.0) as usize).max(effort).min(count) };

        head.space.place_query(query, &mut scratch.placed);
        scratch.order.clear();
        scratch.order.extend(0..head.header.lists);
        scratch.list_distances.resize(head.lists.len(), 0.0);
        let CentroidScratch { placed, order, list_distances: distances, .. } = scratch;
        Rows::floats(&head.centroids, head.dimension()).distances(
            Kernel::current(),
            frame(head),
            placed,
            order,
            distances,
        );
        order.sort_unstable_by(|&a, &b| distances[a as usize].total_cmp(&distances[b as usize]).then(a.cmp(&b)));
        scratch.candidates.clear();
        Ok(Self {
            head,
            allowed,
            share,
            k,
            effort,
            first_round: first_round as usize,
            fewest,
            settles,
            seen: 0,
            scanned: 0,
            cutoff: f32::INFINITY,
        })
    }

    /// Returns the part of the order that the next round reads. If a filter shuns the query's surroundings, the second
    /// round takes all the other lists.
    pub(super) fn next_lists(&mut self, scratch: &mut CentroidScratch) -> Option<Range<usize>> {
        if self.scanned == scratch.order.len() {
            return None;
        }
        if self.seen >= self.fewest {
            return self.settles.then(|| self.unsettled(scratch)).flatten();
        }
        if self.scanned > 0 {
            return Some(self.scanned..scratch.order.len());
        }
        let mut rows = 0;
        let enough = scratch.order.iter().position(|&list| {
            rows += self.head.lists[list as usize].entry.rows as usize;
            rows >= self.first_round
        });
        Some(0..enough.map_or(scratch.order.len(), |last| last + 1))
    }

    /// The further lists that a query needs if its best rows still come from the later ones.
    fn unsettled(&mut self, scratch: &mut CentroidScratch) -> Option<Range<usize>> {
        scratch.candidates.sort_unstable_by(by_score);
        let best = &scratch.candidates[..WATCHED.max(self.k).min(scratch.candidates.len())];
        let late = best.iter().filter(|candidate| 2 * candidate.rank as usize >= self.scanned).count();
        let growth = growth(late as f64 / best.len() as f64, LATE_SHARE)?;
        // Such a query is far from all rows, so their estimates err more too.
        (self.effort, self.cutoff) = ((self.effort as f64 * growth.sqrt()) as usize, f32::INFINITY);
        Some(self.scanned..((self.scanned as f64 * growth).ceil() as usize).min(scratch.order.len()))
    }

    /// Scores the lists of a round. `read` gives a list's verified bytes.
    pub(super) fn scan<'b>(
        &mut self,
        round: Range<usize>,
        scratch: &mut CentroidScratch,
        read: impl Fn(usize) -> Result<&'b [u8], Error>,
    ) -> Result<(), Error> {
        let (head, kernel, metric) = (self.head, Kernel::current(), frame(self.head));
        let (mut passed_over, mut judged) = (0, round.start > 0);
        self.scanned = round.end;
        for at in round {
            let number = scratch.order[at] as usize;
            let list = &head.lists[number];
            let (codes, rows) = split_list(head, list, read(number)?);
            let passes = |row: [u8; 4]| self.allowed.is_none_or(|rows| rows.contains(u32::from_le_bytes(row) as usize));
            let passing = rows.iter().filter(|&&row| passes(row)).count();
            self.seen += passing;
            passed_over += rows.len();
            if !judged && passed_over >= self.first_round / 4 {
                judged = true;
                // The filter shuns the query's surroundings. Centroids order far rows poorly, and estimates err more.
                if (self.seen as f64) < passed_over as f64 * self.share / 2.0 {
                    (self.fewest, self.effort, self.cutoff) =
                        (usize::MAX, self.effort.saturating_mul(3), f32::INFINITY);
                }
            }
            if passing == 0 {
                continue;
            }

            // Codes describe a row less its centroid. Under Euclidean distance the query moves likewise, and under the
            // dot product the centroid adds a constant.
            let centroid = &head.centroids[number * head.dimension()..][..head.dimension()];
            let (shift, base) = if metric == Metric::Dot { (0.0, scratch.list_distances[number]) } else { (1.0, 0.0) };
            scratch.residual.clear();
            scratch.residual.extend(scratch.placed.iter().zip(centroid).map(|(q, c)| q - shift * c));
            head.quantizer.prepare(kernel, metric, &scratch.residual, &mut scratch.tables)?;
            scratch.tables.score(kernel, codes, &mut scratch.scores)?;
            for ((position, &row), score) in (list.first..).zip(rows).zip(&scratch.scores) {
                if score + base > self.cutoff || !passes(row) {
                    continue;
                }
                let (row, rank) = (u32::from_le_bytes(row), at as u32);
                scratch.candidates.push(Candidate { score: score + base, position, row, rank });
            }
            let kept = if self.settles { self.effort.saturating_mul(2).max(WATCHED) } else { self.effort };
            self.cutoff = keep_best(&mut scratch.candidates, kept).unwrap_or(self.cutoff);
        }
        Ok(())
    }

    /// Leaves the rows to measure in the scratch, in the order of their vectors.
    pub(super) fn choose_candidates(&self, scratch: &mut CentroidScratch) {
        keep_best(&mut scratch.candidates, self.effort);
        scratch.candidates.sort_unstable_by_key(|candidate| candidate.position);
    }

    /// Finds the candidates' true distances, and keeps the nearest `k`.
    pub(super) fn measure<'b>(
        &self,
        query: &[f32],
        scratch: &mut CentroidScratch,
        read: impl Fn(Range<u64>) -> Result<&'b [u8], Error>,
    ) -> Result<(), Error> {
        let head = self.head;
        scratch.neighbors.clear();
        for candidate in &scratch.candidates {
            let vector = checked_vector(head, candidate.row, read(head.vector_range(candidate.position))?)?;
            let (rows, mut distance) = (Rows::new(vector, head.dimension(), head.element), [0.0]);
            rows.distances(Kernel::current(), head.space.metric(), query, &[0], &mut distance);
            scratch.neighbors.push(Neighbor { id: candidate.row.into(), distance: distance[0] });
        }
        scratch.neighbors.sort_unstable();
        scratch.neighbors.truncate(self.k);
        Ok(())
    }
}

/// The metric that orders vectors once they are placed in the index's space.
fn frame(head: &Head) -> Metric {
    if head.space.metric() == Metric::Dot { Metric::Dot } else { Metric::L2 }
}

pub(super) fn by_score(a: &Candidate, b: &Candidate) -> std::cmp::Ordering {
    a.score.total_cmp(&b.score).then(a.row.cmp(&b.row))
}

/// Drops all but the best `count`, and returns the worst score kept if any was dropped.
fn keep_best(candidates: &mut Vec<Candidate>, count: usize) -> Option<f32> {
    let last = count.checked_sub(1).filter(|_| candidates.len() > count)?;
    let cutoff = candidates.select_nth_unstable_by(last, by_score).1.score;
    candidates.truncate(count);
    Some(cutoff)
}

/// Splits a list into its blocks of codes and its row numbers.
pub(super) fn split_list<'b>(head: &Head, list: &List, bytes: &'b [u8]) -> (&'b [u8], &'b [[u8; 4]]) {
    let rows = list.entry.rows as usize;
    let (codes, rest) = bytes.split_at(list_lens(rows, head.quantizer.code_len()).0);
    (codes, &rest.as_chunks().0[..rows])
}

/// Strips a stored vector of its checksum.
pub(super) fn checked_vector<'b>(head: &Head, row: u32, record: &'b [u8]) -> Result<&'b [u8], Error> {
    match record.split_last_chunk() {
        Some((vector, &sum)) if row < head.header.rows && vector_checksum(row, vector) == u32::from_le_bytes(sum) => {
            Ok(vector)
        }
        _ => Err(damaged(format!("the vector of row {row} fails its checksum"))),
    }
}
