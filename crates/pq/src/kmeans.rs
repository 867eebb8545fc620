//! Lloyd's k-means.

use rayon::prelude::*;

use crate::sample::choose;
use crate::{Centres, Error, Kernel, Match, Metric};

/// How to cluster. The result depends on the seed, and not on the number of threads.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KMeans {
    /// The centroids to find.
    pub clusters: usize,
    /// The most rounds to run. The default is 10.
    pub rounds: usize,
    /// Training uses a sample of at most this many rows for each cluster. The default is 64.
    pub rows_per_cluster: usize,
    /// Seeds the sample and the first centroids.
    pub seed: u64,
}

impl KMeans {
    /// Returns the default settings.
    pub fn new(clusters: usize, seed: u64) -> Self {
        Self { clusters, rounds: 10, rows_per_cluster: 64, seed }
    }

    /// Returns the centroids as a row-major matrix. Some repeat if there are too few distinct vectors.
    pub fn train(&self, vectors: &[f32], dimension: usize) -> Result<Vec<f32>, Error> {
        let rows = Metric::L2.check_vectors(vectors, dimension)?;
        if rows == 0 || !(1..=1 << 24).contains(&self.clusters) {
            return Err(Error::Argument("k-means needs at least one vector, and from 1 to 16,777,216 clusters"));
        }
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let sample = choose(rows, self.clusters.saturating_mul(self.rows_per_cluster.max(1)), &mut rng);
        let points: Vec<&[f32]> = sample.iter().map(|&row| &vectors[row as usize * dimension..][..dimension]).collect();
        let first = choose(points.len(), self.clusters, &mut rng);
        let mut centroids: Vec<f32> =
            first.iter().cycle().take(self.clusters).flat_map(|&point| points[point as usize]).copied().collect();

        let mut previous = Vec::new();
        for _ in 0..self.rounds {
            let centres = Centres::new(centroids.chunks(dimension));
            let assign = |points: &[&[f32]]| centres.nearest(Kernel::current(), points.iter().copied(), 1);
            let matches: Vec<Match> = points.par_chunks(512).flat_map_iter(assign).collect();
            if matches == previous {
                break;
            }
            move_centroids(&mut centroids, dimension, &points, &matches);
            previous = matches;
        }
        Ok(centroids)
    }
}

/// Moves each centroid to the mean of its points. One with no points goes to a point that is served worst.
fn move_centroids(centroids: &mut [f32], dimension: usize, points: &[&[f32]], matches: &[Match]) {
    let mut members = vec![Vec::new(); centroids.len() / dimension];
    for (&point, found) in points.iter().zip(matches) {
        members[found.centre as usize].push(point);
    }
    if members.iter().any(Vec::is_empty) {
        let mut worst: Vec<usize> = (0..points.len()).collect();
        worst.sort_by(|&a, &b| matches[b].squared_distance.total_cmp(&matches[a].squared_distance));
        for (empty, point) in members.iter_mut().filter(|members| members.is_empty()).zip(worst) {
            empty.push(points[point]);
        }
    }
    centroids.par_chunks_mut(dimension).zip(&members).with_min_len(16).for_each(|(centroid, members)| {
        let mut sums = vec![0.0; dimension];
        for member in members {
            sums.iter_mut().zip(*member).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        if !members.is_empty() {
            centroid.iter_mut().zip(sums).for_each(|(value, sum)| *value = (sum / members.len() as f64) as f32);
        }
    });
}

/// Orders items so that each is followed by the nearest that remains.
pub(crate) fn chain<'a, T>(items: &mut [T], vector: impl Fn(&T) -> &'a [f32]) {
    for placed in 1..items.len() {
        let distance = |item: usize| Metric::L2.distance(vector(&items[placed - 1]), vector(&items[item])).to_bits();
        let nearest = (placed..items.len()).min_by_key(|&item| distance(item)).unwrap_or(placed);
        items.swap(placed, nearest);
    }
}
