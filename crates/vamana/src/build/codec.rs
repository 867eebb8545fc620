//! Chooses and makes the codes that a walk steers by.
//!
//! A walk's time goes on fetching codes, so the best code is the one with the fewest cache lines that still ranks near
//! neighbours about right. That is found by trying each size on queries whose answers are known.

use pq::parts::{Packed, Progress, Trial, choose};
use pq::{Bits, Kernel, Metric, ScalarQuantizer, ScalarQuery};
use rayon::prelude::*;

use super::Source;
use super::matrix::Matrix;
use super::principal::Principal;
use crate::Error;
use crate::format::projection_quantizer;

pub(super) const MOST_LINES: usize = 16;
const LINES: [usize; 8] = [1, 2, 3, 4, 6, 8, 12, MOST_LINES];
/// In floats.
const WIDEST_REGISTER: usize = 16;

/// A code is judged by how many of a query's nearest `TOP` it ranks first among the nearest `AMONG`.
const TOP: usize = 10;
const AMONG: usize = 32;
const QUERIES: usize = 128;
/// The share that it must get right.
const GOOD_ENOUGH: f32 = 0.86;
/// Long vectors are dear to measure, so a code for one of `LONG_VECTOR` bytes grows by one more size unless it gets this.
const GOOD_FOR_LONG: f32 = 0.92;
const LONG_VECTOR: usize = 2048;
/// The most queries for which it may get half or more wrong, as happens inside clusters that are too tight for it.
const MOST_LOST: usize = 2;

pub(super) struct Codec {
    pub quantizer: ScalarQuantizer,
    /// The axes as they are stored.
    pub projection: Vec<u8>,
    axes: Packed,
    metric: Metric,
}

impl Codec {
    /// Returns `None` if no code that is shorter than the vectors is good enough.
    pub(super) fn choose(
        source: &Source,
        rows: &[u32],
        trials: &[Trial],
        rng: &mut fastrand::Rng,
        progress: &Progress,
    ) -> Result<Option<Self>, Error> {
        let dimension = source.dimension();
        let sample: Vec<u32> = choose(rows.len(), 4096, rng).into_iter().map(|at| rows[at as usize]).collect();
        let mut principal = Principal::new(source.placed(&sample));
        let (mut whole, mut passable, vector_len) = ([false; 2], None, source.element.bytes(dimension));
        for lines in LINES.into_iter().take_while(|lines| 64 * lines <= vector_len) {
            let mut best: Option<(f32, Self)> = None;
            for (size, bits) in [Bits::Eight, Bits::Four].into_iter().enumerate() {
                // Once a size keeps every dimension, more lines or fewer bits cannot do better.
                if whole[0] || whole[size] {
                    continue;
                }
                let kept = ScalarQuantizer::filling(lines, bits).dimension().min(dimension);
                whole[size] = kept == dimension;
                let codec = Self::new(&principal.axes(kept, rng), bits, source.space.metric());
                let (agreement, lost) = codec.judge(source, trials);
                if agreement >= GOOD_ENOUGH && lost <= MOST_LOST && best.as_ref().is_none_or(|best| agreement > best.0)
                {
                    best = Some((agreement, codec));
                }
                progress.advance(0.0)?;
            }
            match best {
                Some((agreement, codec))
                    if vector_len >= LONG_VECTOR && agreement < GOOD_FOR_LONG && passable.is_none() =>
                {
                    passable = Some(codec);
                }
                Some((_, codec)) => return Ok(Some(codec)),
                None if passable.is_some() => break,
                None => {}
            }
        }
        Ok(passable)
    }

    fn new(axes: &Matrix, bits: Bits, metric: Metric) -> Self {
        let (rows, mut levels) = (projection_quantizer(axes.width), Vec::new());
        let mut projection = vec![0; axes.len() * rows.record_len()];
        for (axis, record) in axes.values.chunks(axes.width).zip(projection.chunks_mut(rows.record_len())) {
            rows.encode(axis, record, &mut levels, |_| 0.0);
        }
        let quantizer = ScalarQuantizer::new(axes.len(), bits);
        let mut padded = axes.values.clone();
        padded.resize(axes.len().next_multiple_of(WIDEST_REGISTER) * axes.width, 0.0);
        Self { quantizer, projection, axes: Packed::new(&padded, axes.width), metric }
    }

    /// Returns the length of a projected vector. It is padded with zeros, which spares every distance a scalar tail.
    pub(super) fn width(&self) -> usize {
        self.quantizer.dimension().next_multiple_of(WIDEST_REGISTER)
    }

    /// Projects placed vectors and writes their codes.
    pub(super) fn encode(&self, placed: &Matrix, projected: &mut [f32], codes: &mut [u8]) {
        self.axes.multiply(Kernel::current(), &placed.values, projected);
        let pairs = placed.values.chunks(placed.width).zip(projected.chunks(self.width()));
        let mut levels = Vec::new();
        for ((vector, projected), code) in pairs.zip(codes.chunks_mut(self.quantizer.record_len())) {
            // The query multiplies the code's rounding error. A query that matters is near the vector, so most of that
            // product is known now, and is cancelled here.
            let projected = &projected[..self.quantizer.dimension()];
            self.quantizer.encode(projected, code, &mut levels, |along_error| match self.metric {
                Metric::Dot => 0.0,
                _ => 2.0 * along_error - Metric::Dot.distance(vector, vector),
            });
        }
    }

    /// Returns the share of true neighbours that the codes rank first, and the queries for which that is half or less.
    fn judge(&self, source: &Source, trials: &[Trial]) -> (f32, usize) {
        let (kernel, kept) = (Kernel::current(), self.quantizer.dimension());
        let agreed = trials.par_iter().take(QUERIES).map(|trial| {
            let rows: Vec<u32> = trial.truth.iter().take(AMONG).map(|neighbor| neighbor.id as u32).collect();
            let mut codes = vec![0; rows.len() * self.quantizer.record_len()];
            self.encode(&source.placed(&rows), &mut vec![0.0; rows.len() * self.width()], &mut codes);

            let (mut placed, mut projected, mut query) = (Vec::new(), vec![0.0; kept], ScalarQuery::default());
            source.space.place_query(source.vector(trial.row), &mut placed);
            projection_quantizer(placed.len()).prepare(kernel, &placed, 1.0, &mut query);
            query.score(kernel, &self.projection, &Vec::from_iter(0..kept as u32), &mut projected);
            self.quantizer.prepare(kernel, &projected, -2.0, &mut query);
            let (mut ranks, mut scores) = (Vec::from_iter((0..rows.len() as u32).rev()), vec![0.0; rows.len()]);
            query.score(kernel, &codes, &Vec::from_iter(0..rows.len() as u32), &mut scores);
            // The ranks start reversed, so that a code gets no credit for ties.
            ranks.sort_by(|&a, &b| scores[a as usize].total_cmp(&scores[b as usize]));
            ranks[..TOP]
                .iter()
                .filter(|&&rank| trial.truth[rank as usize].distance <= trial.truth[TOP - 1].distance)
                .count()
        });
        let agreed: Vec<usize> = agreed.collect();
        let lost = agreed.iter().filter(|&&agreed| agreed <= TOP / 2).count();
        (agreed.iter().sum::<usize>() as f32 / (TOP * agreed.len()) as f32, lost)
    }
}
