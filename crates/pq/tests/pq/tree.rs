//! Trees of codes, against exact search.

use std::cell::Cell as Counter;

use pq::{Allowed, Bins, Cell, CellSource, Error, Metric, Tree};

use crate::invariants;
use crate::model::{bitmap, clustered, nearest, uniform};

const METRICS: [Metric; 3] = [Metric::L2, Metric::Cosine, Metric::Dot];

struct Built {
    tree: Tree,
    cells: Vec<(Cell, Vec<u8>)>,
    vectors: Vec<f32>,
    bytes_read: Counter<usize>,
    rounds: Counter<usize>,
}

impl Built {
    /// The vectors arrive in two halves, as from two tasks.
    fn new(vectors: Vec<f32>, dimension: usize, metric: Metric) -> Self {
        let rows = vectors.len() / dimension;
        let sample: Vec<_> = vectors.chunks(dimension).step_by(rows / Tree::sample_rows(rows)).collect();
        let tree = Tree::train(&sample.concat(), dimension, metric, rows, 0).unwrap();
        let tree = Tree::from_bytes(&tree.to_bytes()).unwrap();
        let [first, second] = <[_; 2]>::from(vectors.split_at(rows / 2 * dimension)).map(|half| {
            let mut bins = Bins::new(&tree);
            bins.add(half).unwrap();
            bins.finish().collect::<Vec<_>>()
        });
        let encode =
            |cell: usize| tree.encode(cell, &[(0, &first[cell]), (rows as u32 / 2, &second[cell])], 0).unwrap();
        let cells = (0..tree.cells()).map(|cell| Cell::with_blob(encode(cell)).unwrap()).collect();
        Self { tree, cells, vectors, bytes_read: Counter::new(0), rounds: Counter::new(0) }
    }

    /// The share of the true neighbours that are among the candidates.
    fn recall(&self, queries: &[f32], k: usize, effort: Option<usize>, keep: impl Fn(usize) -> bool) -> f64 {
        let (rows, mut counts) = (self.vectors.len() / self.tree.dimension(), [0, 0]);
        let bits = bitmap(rows, &keep);
        for query in queries.chunks(self.tree.dimension()) {
            let search =
                self.tree.search(query, rows, k).effort(effort).allowed(Some(Allowed::new(&bits, rows).unwrap()));
            let found: Vec<usize> = search.run(self).unwrap().iter().map(|row| row.row as usize).collect();
            let truth = nearest(self.tree.metric(), &self.vectors, query, k, &keep);
            assert!(found.len() >= truth.len() && found.iter().all(|row| keep(*row)));
            counts[0] += truth.iter().filter(|row| found.contains(&(row.id as usize))).count();
            counts[1] += truth.len();
        }
        counts[0] as f64 / counts[1] as f64
    }
}

impl CellSource for Built {
    type Error = Error;
    type List<'a> = &'a [u8];

    fn heads(&self, cells: &[usize]) -> Result<Vec<&Cell>, Error> {
        self.cells.heads(cells)
    }

    fn lists(&self, lists: &[(usize, usize)]) -> Result<Vec<&[u8]>, Error> {
        let read = self.cells.lists(lists)?;
        self.bytes_read.set(self.bytes_read.get() + read.iter().map(|list| list.len()).sum::<usize>());
        self.rounds.set(self.rounds.get() + 1);
        Ok(read)
    }
}

#[test]
fn default_recall_holds_for_queries_like_and_unlike_the_data() {
    for metric in METRICS {
        let mut vectors = clustered(40_100, 24, 1);
        let like = vectors.split_off(40_000 * 24);
        let built = Built::new(vectors, 24, metric);
        assert!(built.tree.cells() > 1);
        for k in [1, 10, 100] {
            let recalls = [&like, &uniform(100 * 24, 2)].map(|queries| built.recall(queries, k, None, |_| true));
            assert!(recalls[0] >= 0.95 && recalls[1] >= 0.92, "{metric}, {k}: {recalls:?}");
        }
    }
}

#[test]
fn a_search_reads_a_small_share_of_a_small_index() {
    let mut vectors = clustered(40_020, 384, 3);
    let queries = vectors.split_off(40_000 * 384);
    let built = Built::new(vectors, 384, Metric::L2);
    let stored: usize = built.cells.iter().map(|(_, blob)| blob.len()).sum();
    assert!(stored < 40_000 * 384 * 4 / 5, "{stored}");
    assert!(built.recall(&queries, 10, None, |_| true) >= 0.95);
    assert!(built.bytes_read.get() / 20 < stored / 4, "{}", built.bytes_read.get() / 20);
}

#[test]
fn a_filter_gets_k_rows_wherever_they_lie() {
    let built = Built::new(clustered(20_000, 16, 4), 16, Metric::L2);
    let queries = clustered(20, 16, 4);
    let remote: Vec<u64> =
        nearest(Metric::L2, &built.vectors, &[9.0; 16], 500, |_| true).iter().map(|row| row.id).collect();
    let remote = bitmap(20_000, |row| remote.contains(&(row as u64)));
    for effort in [None, Some(32)] {
        assert!(built.recall(&queries, 10, effort, |row| row % 2 == 0) >= 0.93);
        assert!(built.recall(&queries, 10, effort, |row| row % 100 == 0) >= 0.93);
        assert!(built.recall(&queries, 10, effort, |row| remote[row / 8] >> (row % 8) & 1 == 1) >= 0.93);
        assert_eq!(built.recall(&queries, 10, effort, |row| row < 3), 1.0);
    }
}

#[test]
fn a_filter_that_ignores_the_vectors_adds_no_round_to_a_fixed_effort() {
    let mut vectors = uniform(20_050 * 16, 5);
    let queries = vectors.split_off(20_000 * 16);
    let built = Built::new(vectors, 16, Metric::L2);
    let unfiltered = built.recall(&queries, 10, Some(32), |_| true);
    built.rounds.set(0);
    assert!(built.recall(&queries, 10, Some(32), |row| row % 4 == 0) >= unfiltered - 0.03);
    assert!(built.rounds.get() <= 55, "{} rounds for 50 queries", built.rounds.get());
}

#[test]
fn full_effort_names_every_row_of_any_shape_and_scale() {
    for (metric, scale) in METRICS.into_iter().flat_map(|metric| [1e-15, 1.0, 1e15].map(|scale| (metric, scale))) {
        for (rows, dimension) in [(1, 1), (2, 33), (700, 5)] {
            let scaled = |len, seed| Vec::from_iter(uniform(len, seed).into_iter().map(|value| value * scale));
            let (built, queries) =
                (Built::new(scaled(rows * dimension, 5), dimension, metric), scaled(5 * dimension, 6));
            assert_eq!(built.recall(&queries, 10, Some(rows), |_| true), 1.0);
            assert!(built.recall(&queries, 10, None, |_| true) >= 0.9, "{metric} {scale} {rows}");
        }
    }
}

#[test]
fn outliers_and_far_groups_cost_the_other_rows_nothing() {
    for metric in [Metric::L2, Metric::Dot] {
        for (every, shift) in [(4000, 1e4), (4000, -1e30), (100, 1e4), (100, 1e30), (3, 1e3)] {
            let mut vectors = clustered(6020, 32, 11);
            vectors.chunks_mut(32).step_by(every).flatten().for_each(|value| *value += shift);
            let queries = vectors.split_off(6001 * 32);
            let recall = Built::new(vectors, 32, metric).recall(&queries, 10, None, |_| true);
            assert!(recall >= 0.9, "{metric}, {every}, {shift}: {recall}");
        }
    }
}

#[test]
fn equal_vectors_still_give_k_rows() {
    let built = Built::new([1.0, 2.0, 3.0].repeat(30_000), 3, Metric::L2);
    assert!(built.tree.search(&[0.0; 3], 30_000, 50).run(&built).unwrap().len() >= 50);
}

#[test]
fn candidates_of_different_trees_compare() {
    for metric in METRICS {
        let shifted =
            |seed, scale: f32| Vec::from_iter(uniform(500 * 8, seed).iter().map(|value| scale * (value + 0.3)));
        let trees = [Built::new(shifted(7, 1.0), 8, metric), Built::new(shifted(8, -2.5), 8, metric)];
        let all = [&trees[0].vectors[..], &trees[1].vectors].concat();
        for query in uniform(20 * 8, 9).chunks(8) {
            let search = |(number, built): (u64, &Built)| {
                let found = built.tree.search(query, 500, 10).run(built).unwrap();
                found.into_iter().map(move |candidate| (500 * number + u64::from(candidate.row), candidate))
            };
            let mut found: Vec<_> = (0..).zip(&trees).flat_map(search).collect();
            pq::Candidate::keep_likely(&mut found, 10, |(_, candidate)| *candidate);
            let truth = nearest(metric, &all, query, 5, |_| true);
            assert!(found.len() < 20 && truth.iter().all(|row| found.iter().any(|(id, _)| *id == row.id)), "{metric}");
        }
    }
}

/// With `ICESTITCH_GOLDEN=FOLDER`, the inputs are written there as the fuzzer's seeds.
#[test]
fn any_changed_byte_of_a_cell_is_refused() {
    for metric in METRICS {
        let built = Built::new(uniform(20 * 3, 10), 3, metric);
        let root = built.tree.to_bytes();
        let input = [&(root.len() as u16).to_le_bytes()[..], &root, &built.cells[0].1].concat();
        assert!(invariants::tree(&input));
        if let Some(folder) = std::env::var_os("ICESTITCH_GOLDEN") {
            std::fs::write(std::path::Path::new(&folder).join(format!("seed-{metric}")), &input).unwrap();
        }
        for at in 0..input.len() {
            let mut damaged = input.clone();
            damaged[at] ^= 0x40;
            assert!(!invariants::tree(&damaged) || at < 2 + root.len(), "{at}");
        }
    }
}
