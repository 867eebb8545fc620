//! Exact search by scanning.
//!
//! A matrix product gives every distance at the CPU's peak rate, but loses digits when two vectors are close. So it
//! only screens: a pair is dropped when, even allowing for the worst rounding, it cannot beat the query's k-th best.
//! The few pairs that remain are measured directly.

use std::collections::BinaryHeap;

use crate::dense::{STRIP, Screen};
use crate::kernel::bits::differing_bits;
use crate::kernel::distance::{SAFE_SQUARES, squared_norm};
use crate::kernel::products::{Line, WIDTH};
use crate::metric::{count_rows, rejection};
use crate::{Element, Error, Kernel, Metric, Neighbor, Packed, Rows};

/// With fewer queries than this, most of a panel would be padding.
const FEWEST_TO_SCREEN: usize = 6;
/// The packed vectors that stay in the cache while every query meets them.
const BITS_AT_ONCE: usize = 1024;

/// Finds the `k` nearest rows for each of a batch of queries, over any number of slices of vectors.
///
/// It runs on the calling thread. To use several, give each a clone and some of the slices, then
/// [`merge`](Self::merge). The result is the same however the rows are divided, since ties go to the lower id.
#[derive(Clone, Debug)]
pub struct ExactSearch {
    kernel: Kernel,
    metric: Metric,
    dimension: usize,
    k: usize,
    queries: Vec<f32>,
    squared_norms: Vec<f32>,
    /// The queries, at unit length under cosine and the dot product.
    packed: Option<Packed>,
    /// For each query, the screening value above which a row is of no interest.
    limits: Vec<Line>,
    best: Vec<BinaryHeap<Neighbor>>,
}

impl ExactSearch {
    /// Starts a search for a row-major matrix of queries.
    pub fn new(queries: &[f32], dimension: usize, metric: Metric, k: usize) -> Result<Self, Error> {
        let (kernel, count) = (Kernel::current(), count_rows(queries, dimension)?);
        queries.chunks(dimension).enumerate().try_for_each(|(at, query)| metric.check_query(query, dimension, at))?;
        let squared_norms: Vec<f32> = queries.chunks(dimension).map(|query| squared_norm(kernel, query)).collect();
        let packed = (count >= FEWEST_TO_SCREEN).then(|| {
            let (mut scaled, is_euclidean) = (queries.to_vec(), matches!(metric, Metric::L2 | Metric::Hamming));
            for (query, norm) in scaled.chunks_mut(dimension).zip(&squared_norms).filter(|_| !is_euclidean) {
                query.iter_mut().for_each(|value| *value /= norm.sqrt());
            }
            Packed::new(&scaled, dimension)
        });
        let limits = vec![Line([f32::INFINITY; WIDTH]); count.div_ceil(WIDTH)];
        let best = vec![BinaryHeap::new(); count];
        Ok(Self { kernel, metric, dimension, k, queries: queries.to_vec(), squared_norms, packed, limits, best })
    }

    /// Uses another kernel than [`Kernel::current`].
    pub fn with_kernel(self, kernel: Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// Scans a row-major matrix. `id` gives the id of the vector at a position in it, or `None` to leave the vector
    /// out, as for a deleted or NULL row. It is called for few rows, in no set order.
    ///
    /// It is an error if the metric does not accept a vector that has an id.
    pub fn scan(&mut self, vectors: &[f32], id: impl Fn(usize) -> Option<u64>) -> Result<(), Error> {
        count_rows(vectors, self.dimension)?;
        if self.k == 0 {
            return Ok(());
        }
        let mut screen = Screen::new();
        for (strip, rows) in vectors.chunks(STRIP * self.dimension).enumerate() {
            let id = |row| id(strip * STRIP + row);
            match self.packed {
                Some(_) => self.screen_strip(rows, &id, &mut screen)?,
                None => self.measure_strip(rows, &id)?,
            }
        }
        Ok(())
    }

    /// [`scan`](Self::scan) under Hamming distance, of vectors whose bits are packed as [`Element::Bit`] says.
    pub fn scan_bits(&mut self, vectors: &[u8], id: impl Fn(usize) -> u64) -> Result<(), Error> {
        let len = Element::Bit.bytes(self.dimension);
        if self.metric != Metric::Hamming || !vectors.len().is_multiple_of(len) {
            return Err(Error::Argument("packed bits need the metric hamming, and a whole number of vectors"));
        }
        let (mut query, mut counts) = (vec![0; len], [0; BITS_AT_ONCE]);
        for (strip, rows) in vectors.chunks(BITS_AT_ONCE * len).enumerate() {
            for number in 0..self.best.len() {
                Element::Bit.write(&self.queries[number * self.dimension..][..self.dimension], &mut query);
                differing_bits(self.kernel, &query, rows, &mut counts);
                let mut worst = self.worst(number) as u32;
                for (row, &count) in counts[..rows.len() / len].iter().enumerate() {
                    if count <= worst {
                        self.keep(number, Neighbor { id: id(strip * BITS_AT_ONCE + row), distance: count as f32 });
                        worst = self.worst(number) as u32;
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes in what a clone of this search found in other rows.
    pub fn merge(&mut self, other: Self) {
        for (query, found) in other.best.into_iter().enumerate().take(self.best.len()) {
            found.into_iter().for_each(|neighbor| self.keep(query, neighbor));
        }
    }

    /// Returns each query's neighbours, nearest first.
    pub fn finish(self) -> Vec<Vec<Neighbor>> {
        self.best.into_iter().map(BinaryHeap::into_sorted_vec).collect()
    }

    fn measure_strip(&mut self, rows: &[f32], id: &impl Fn(usize) -> Option<u64>) -> Result<(), Error> {
        let (dimension, count) = (self.dimension, rows.len() / self.dimension);
        let (positions, mut distances) = (std::array::from_fn::<u32, STRIP, _>(|row| row as u32), [0.0; STRIP]);
        for query in 0..self.best.len() {
            let (vector, distances) = (&self.queries[query * dimension..][..dimension], &mut distances[..count]);
            Rows::floats(rows, dimension).distances(self.kernel, self.metric, vector, &positions[..count], distances);
            for (row, &distance) in distances.iter().enumerate() {
                self.offer(query, distance, rows, row, id)?;
            }
        }
        Ok(())
    }

    fn screen_strip(
        &mut self,
        rows: &[f32],
        id: &impl Fn(usize) -> Option<u64>,
        screen: &mut Screen,
    ) -> Result<(), Error> {
        let (dimension, slack) = (self.dimension, self.slack());
        for (row, terms) in rows.chunks(dimension).zip(&mut screen.terms) {
            let norm = squared_norm(self.kernel, row);
            *terms = match self.metric {
                _ if !SAFE_SQUARES.contains(&norm) => [0.0, f32::NEG_INFINITY],
                Metric::L2 | Metric::Hamming => [-2.0, norm * (1.0 - slack)],
                Metric::Cosine => [-norm.sqrt().recip(), 1.0 - slack],
                Metric::Dot => [-1.0, -slack * norm.sqrt()],
            };
        }
        for panel in 0..self.limits.len() {
            let Some(packed) = &self.packed else { break };
            packed.screen(self.kernel, panel, rows, screen, &self.limits[panel]);
            let real = u32::MAX >> (WIDTH * (panel + 1)).saturating_sub(self.best.len());
            for (row, mask) in screen.masks[..rows.len() / dimension].iter().enumerate() {
                let mut mask = mask & real;
                if mask == 0 || id(row).is_none() {
                    continue;
                }
                while mask != 0 {
                    let query = panel * WIDTH + mask.trailing_zeros() as usize;
                    mask &= mask - 1;
                    let (vector, mut distance) = (&self.queries[query * dimension..][..dimension], [0.0]);
                    Rows::floats(rows, dimension).distances(
                        self.kernel,
                        self.metric,
                        vector,
                        &[row as u32],
                        &mut distance,
                    );
                    self.offer(query, distance[0], rows, row, id)?;
                }
            }
        }
        Ok(())
    }

    /// Bounds the rounding error of the product and of the direct distance together, relative to the norms.
    fn slack(&self) -> f32 {
        (self.dimension + 16) as f32 * 2.0 * f32::EPSILON
    }

    /// The distance beyond which a row is of no interest to a query.
    #[inline]
    fn worst(&self, query: usize) -> f32 {
        let best = &self.best[query];
        best.peek().filter(|_| best.len() == self.k).map_or(f32::INFINITY, |worst| worst.distance)
    }

    #[inline]
    fn offer(
        &mut self,
        query: usize,
        distance: f32,
        rows: &[f32],
        row: usize,
        id: &impl Fn(usize) -> Option<u64>,
    ) -> Result<(), Error> {
        if distance > self.worst(query) {
            return Ok(());
        }
        match id(row) {
            Some(id) if distance.is_nan() => {
                return Err(rejection(&rows[row * self.dimension..][..self.dimension], id));
            }
            Some(id) => self.keep(query, Neighbor { id, distance }),
            None => {}
        }
        Ok(())
    }

    fn keep(&mut self, query: usize, neighbor: Neighbor) {
        let (slack, norm) = (self.slack(), self.squared_norms[query]);
        let best = &mut self.best[query];
        if best.len() < self.k {
            best.push(neighbor);
        } else if let Some(mut worst) = best.peek_mut().filter(|worst| neighbor < **worst) {
            *worst = neighbor;
        }
        if let Some(worst) = best.peek().filter(|_| best.len() == self.k && SAFE_SQUARES.contains(&norm)) {
            self.limits[query / WIDTH].0[query % WIDTH] = match self.metric {
                Metric::L2 => worst.distance * worst.distance - norm * (1.0 - slack),
                Metric::Hamming => worst.distance - norm * (1.0 - slack),
                Metric::Cosine => worst.distance,
                Metric::Dot => worst.distance / norm.sqrt(),
            };
        }
    }
}
