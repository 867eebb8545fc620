//! The frame in which an index does its approximate work.

use crate::kernel::distance::{SAFE_SQUARES, squared_norm};
use crate::sample::choose;
use crate::{Kernel, Metric};

/// Centres vectors and scales them to about unit length, having first normalised them under cosine.
///
/// Quantizers then see the same range whatever the data's units, and cosine becomes Euclidean distance. A *score* is a
/// squared distance in this frame, or under [`Metric::Dot`] twice the negated product. For one query, scores rise
/// with true distances.
#[derive(Clone, Debug, PartialEq)]
pub struct Space {
    metric: Metric,
    scale: f32,
    centre: Vec<f32>,
}

fn norm(vector: &[f32]) -> f64 {
    match squared_norm(Kernel::current(), vector) {
        squares if SAFE_SQUARES.contains(&squares) => f64::from(squares).sqrt(),
        _ => vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt(),
    }
}

impl Space {
    /// Fits a frame to a sample of vectors that passed [`Metric::check_vectors`].
    pub fn fit(vectors: &[f32], dimension: usize, metric: Metric, seed: u64) -> Self {
        let sample = choose(vectors.len() / dimension, 4096, &mut fastrand::Rng::with_seed(seed));
        let points = sample.iter().map(|&row| {
            let vector = &vectors[row as usize * dimension..][..dimension];
            let factor = if metric == Metric::Cosine { norm(vector).recip() } else { 1.0 };
            vector.iter().map(move |&value| f64::from(value) * factor)
        });
        let mut mean = vec![0.0; dimension];
        for point in points.clone() {
            mean.iter_mut().zip(point).for_each(|(mean, value)| *mean += value);
        }
        mean.iter_mut().for_each(|mean| *mean /= sample.len().max(1) as f64);
        let spread: f64 = points.map(|point| point.zip(&mean).map(|(a, b)| (a - b).powi(2)).sum::<f64>()).sum();
        let radius = (spread / sample.len().max(1) as f64).sqrt();
        // A power of two scales without rounding.
        let scale = if radius > 0.0 { (-radius.log2()).round().clamp(-126.0, 126.0).exp2() } else { 1.0 };
        Self { metric, scale: scale as f32, centre: mean.iter().map(|mean| (mean * scale) as f32).collect() }
    }

    /// Restores a frame from its [`scale`](Self::scale) and [`centre`](Self::centre).
    pub fn new(metric: Metric, scale: f32, centre: Vec<f32>) -> Self {
        Self { metric, scale, centre }
    }

    /// Returns the metric.
    #[inline]
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// Returns what vectors are multiplied by.
    pub fn scale(&self) -> f32 {
        self.scale
    }

    /// Returns what is then subtracted.
    #[inline]
    pub fn centre(&self) -> &[f32] {
        &self.centre
    }

    /// Appends a data vector, moved into the frame.
    pub fn place(&self, vector: &[f32], out: &mut Vec<f32>) {
        let length = if self.metric == Metric::Cosine { norm(vector) } else { 1.0 };
        self.append(vector, f64::from(self.scale) / length, 1.0, out);
    }

    /// Replaces `out` with a query, moved into the frame. Returns the factor for [`score`](Self::score).
    pub fn place_query(&self, query: &[f32], out: &mut Vec<f32>) -> f64 {
        out.clear();
        let scale = f64::from(self.scale);
        if self.metric != Metric::Dot {
            self.place(query, out);
            return if self.metric == Metric::Cosine { 2.0 * scale * scale } else { scale * scale };
        }
        // Centring the data shifts all of a query's products alike, but centring the query would reorder them.
        let factor = norm(query).max(1e-60).recip();
        self.append(query, factor, 0.0, out);
        2.0 * scale * factor
    }

    /// Turns a true distance into a score, give or take a constant for each query.
    #[inline]
    pub fn score(&self, distance: f32, factor: f64) -> f64 {
        let distance = f64::from(distance);
        factor * if self.metric == Metric::L2 { distance * distance } else { distance }
    }

    fn append(&self, vector: &[f32], factor: f64, centring: f32, out: &mut Vec<f32>) {
        // The clamp keeps every later sum of squares finite, however wild an outlier is.
        const REACH: f32 = 1e12;
        let factor = factor.min(f32::MAX.into()) as f32;
        let moved = vector.iter().zip(&self.centre).map(|(value, centre)| value * factor - centring * centre);
        out.extend(moved.map(|value| value.clamp(-REACH, REACH)));
    }
}
