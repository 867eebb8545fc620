//! A few balls that hold all of a shard's vectors. A search skips the shard if every ball is too far to matter.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pq::parts::Rows;
use pq::{KMeans, Kernel, Metric};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

const BALLS: usize = 16;
const SAMPLE_ROWS: usize = 1024;
/// Far more than the rounding error of a distance, relative to the lengths that it is made of.
const SLACK: f32 = 1e-3;

/// Under cosine, they hold the vectors at unit length.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Balls {
    centroids: Floats,
    radii: Floats,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Floats(Vec<f32>);

impl From<Floats> for String {
    fn from(floats: Floats) -> Self {
        BASE64_STANDARD.encode(bytemuck::cast_slice::<f32, u8>(&floats.0))
    }
}

impl TryFrom<String> for Floats {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(bytemuck::pod_collect_to_vec(&BASE64_STANDARD.decode(text)?)))
    }
}

fn length(vector: &[f32]) -> f64 {
    vector.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>().sqrt()
}

fn placed(metric: Metric, vector: &[f32]) -> Cow<'_, [f32]> {
    if metric != Metric::Cosine {
        return vector.into();
    }
    let scale = length(vector).recip();
    vector.iter().map(|value| (f64::from(*value) * scale) as f32).collect()
}

fn distances(centroids: &[f32], metric: Metric, point: &[f32]) -> [f32; BALLS] {
    let (numbers, mut distances) = (std::array::from_fn::<u32, BALLS, _>(|ball| ball as u32), [f32::INFINITY; BALLS]);
    let count = centroids.len() / point.len();
    let centroids = Rows::floats(centroids, point.len());
    centroids.distances(Kernel::current(), metric, point, &numbers[..count], &mut distances[..count]);
    distances
}

impl Balls {
    /// `vectors` are at least one, and the metric accepts them all.
    pub(super) fn fit(vectors: &[f32], dimension: usize, metric: Metric, seed: u64) -> Result<Self, pq::Error> {
        let rows = vectors.len() / dimension;
        let sampled = vectors.chunks(dimension).step_by(rows.div_ceil(SAMPLE_ROWS));
        let sample: Vec<f32> = sampled.flat_map(|vector| placed(metric, vector).into_owned()).collect();
        let count = BALLS.min(rows);
        let centroids = KMeans::new(count, seed).train(&sample, dimension)?;
        let widen = |mut radii: [f32; BALLS], vector: &[f32]| {
            let distances = distances(&centroids, Metric::L2, &placed(metric, vector));
            let nearest = (0..count).min_by(|a, b| distances[*a].total_cmp(&distances[*b])).unwrap_or(0);
            let distance = if distances[nearest].is_nan() { f32::INFINITY } else { distances[nearest] };
            radii[nearest] = radii[nearest].max(distance);
            radii
        };
        let radii = (vectors.par_chunks(dimension).fold(|| [0.0; BALLS], widen))
            .reduce(|| [0.0; BALLS], |a, b| std::array::from_fn(|ball| a[ball].max(b[ball])));
        Ok(Self { centroids: Floats(centroids), radii: Floats(radii[..count].to_vec()) })
    }

    pub(super) fn is_sound(&self, dimension: usize) -> bool {
        (1..=BALLS).contains(&self.radii.0.len())
            && Some(self.centroids.0.len()) == self.radii.0.len().checked_mul(dimension)
    }

    /// A distance that none of the vectors is nearer than.
    pub(crate) fn lower_bound(&self, metric: Metric, query: &[f32]) -> f32 {
        let (point, is_dot) = (placed(metric, query), metric == Metric::Dot);
        let to_centroids = distances(&self.centroids.0, if is_dot { metric } else { Metric::L2 }, &point);
        let scale = if is_dot { length(query) as f32 } else { 1.0 };
        let bound = |(distance, radius): (&f32, &f32)| {
            let gap = distance - SLACK * distance.abs() - (1.0 + SLACK) * scale * radius;
            match metric {
                _ if !gap.is_finite() => f32::NEG_INFINITY,
                Metric::Cosine => gap.max(0.0).powi(2) / 2.0 - SLACK,
                Metric::Hamming => gap.max(0.0).powi(2),
                _ => gap,
            }
        };
        to_centroids.iter().zip(&self.radii.0).map(bound).fold(f32::INFINITY, f32::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_vector_is_nearer_than_the_bound_and_a_far_query_gets_a_useful_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        for metric in [Metric::L2, Metric::Cosine, Metric::Dot, Metric::Hamming] {
            for (rows, dimension) in [(1, 1), (5, 3), (400, 8)] {
                let vectors: Vec<f32> = (0..rows * dimension).map(|_| 5.0 + rng.f32()).collect();
                let balls = Balls::fit(&vectors, dimension, metric, 0).unwrap();
                for _ in 0..50 {
                    let query: Vec<f32> = (0..dimension).map(|_| 20.0 * rng.f32() - 10.0).collect();
                    let bound = balls.lower_bound(metric, &query);
                    assert!(vectors.chunks(dimension).all(|vector| metric.distance(&query, vector) >= bound));
                }
                assert!(balls.lower_bound(metric, &vec![-5.0; dimension]) > 1.0);
            }
        }
    }
}
