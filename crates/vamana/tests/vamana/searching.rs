use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use vamana::{Allowed, Element, Error, Layout, Metric, Options, Scratch};

use crate::data::{Case, METRICS, bitmap, clusters, sheet, uniform};

/// Checks that the recall comes from walking, and not from an effort so high that the search is a scan.
#[track_caller]
fn assert_walks_well(case: &Case, queries: &[f32], most_effort: usize) {
    let (recall, summary) = (case.recall(queries, 10, None), case.graph.summary());
    assert!(recall >= 0.95 && case.graph.default_effort(10) <= most_effort, "recall {recall}: {summary:?}");
}

#[test]
fn the_default_effort_reaches_its_recall_for_any_k() {
    for metric in METRICS {
        let (case, queries) = (Case::new(sheet(8000, 96, 1), 96, metric), sheet(300, 96, 2));
        assert_eq!(case.graph.summary().code_bytes, 64);
        assert_walks_well(&case, &queries, 60);
        for k in [1, 3, 40, 100, 300] {
            assert!(case.recall(&queries, k, None) >= 0.95, "{metric}, k = {k}");
        }
    }
}

#[test]
fn the_compact_layout_is_smaller_and_as_accurate() {
    let compact = Case::with(sheet(5000, 32, 1), 32, Metric::L2, Options::default().with_layout(Layout::Compact));
    assert_walks_well(&compact, &sheet(200, 32, 2), 60);
    let fast = Case::new(compact.vectors.clone(), 32, Metric::L2);
    assert!(compact.graph.summary().bytes < fast.graph.summary().bytes * 2 / 3);
}

#[test]
fn whole_numbers_are_stored_as_bytes_and_keep_their_distances() {
    let pixels = sheet(3000, 70, 1).iter().map(|value| (value + 128.0).round().clamp(0.0, 255.0)).collect();
    let case = Case::new(pixels, 70, Metric::L2);
    assert_eq!(case.graph.summary().element, Element::U8);
    assert_walks_well(&case, &Vec::from_iter(sheet(200, 70, 2).iter().map(|value| value + 128.0)), 60);
}

#[test]
fn the_units_and_the_origin_of_the_data_do_not_matter() {
    for (scale, offset) in [(1e-25, 0.0), (1e25, 0.0), (1.0, 1e5)] {
        let moved = |rows, seed| Vec::from_iter(sheet(rows, 40, seed).iter().map(|value| value * scale + offset));
        assert_walks_well(&Case::new(moved(3000, 1), 40, Metric::L2), &moved(100, 2), 60);
    }
}

#[test]
fn tight_clusters_do_not_trap_the_walk() {
    for (count, spread) in [(8, 1e-4), (100, 1e-3), (100, 0.1), (600, 1e-3)] {
        let case = Case::new(clusters(12_000, 32, count, spread, 1), 32, Metric::L2);
        assert_walks_well(&case, &clusters(300, 32, count, spread, 2), 200);
    }
}

#[test]
fn queries_unlike_the_data_keep_their_recall() {
    // Each cluster is a sheet of its own, so that a walk within one settles quickly.
    let (rows, dimension, count) = (40_000, 96, 200);
    let on_sheets = |rows: usize, seed: u64| {
        let (mut vectors, axes) = (clusters(rows, dimension, count, 0.05, seed), uniform(count * dimension * 4, 7));
        let places = uniform(4 * rows, !seed);
        let frames = places.chunks(4).zip(axes.chunks(4 * dimension).cycle());
        for (vector, (place, axes)) in vectors.chunks_mut(dimension).zip(frames) {
            for (value, axis) in vector.iter_mut().zip(axes.chunks(4)) {
                *value += 0.4 * axis.iter().zip(place).map(|(a, b)| a * b).sum::<f32>();
            }
        }
        vectors
    };
    let sum =
        |eight: &[f32]| Vec::from_iter((0..dimension).map(|at| eight[at..].iter().step_by(dimension).sum::<f32>()));
    let averaged: Vec<f32> = on_sheets(8 * 150, 2).chunks(8 * dimension).flat_map(sum).collect();
    for metric in [Metric::Cosine, Metric::Dot] {
        let case = Case::new(on_sheets(rows, 1), dimension, metric);
        for (name, queries) in [("averaged", &averaged), ("signed", &uniform(150 * dimension, 3))] {
            for k in [10, 100] {
                let recall = case.recall(queries, k, None);
                assert!(recall >= 0.92, "{metric}, {name}, k = {k}: {recall}");
            }
        }
    }
}

#[test]
fn a_few_long_vectors_do_not_hide_from_the_dot_product() {
    let mut vectors = clusters(12_000, 32, 60, 0.3, 1);
    vectors.chunks_mut(32).step_by(97).flatten().for_each(|value| *value *= 6.0);
    assert_walks_well(&Case::new(vectors, 32, Metric::Dot), &clusters(300, 32, 60, 0.3, 2), 30);
}

#[test]
fn duplicates_share_a_node_and_are_all_returned() {
    let mut vectors = sheet(1500, 20, 1).repeat(3);
    vectors.extend(vectors[..20].repeat(2000));
    let case = Case::new(vectors, 20, Metric::L2);
    assert_eq!((case.graph.summary().rows, case.graph.summary().nodes), (6500, 1500));
    assert_walks_well(&case, &sheet(200, 20, 2), 60);
    let query = &case.vectors[..20];
    let found = case.graph.search(query, 2003, None, None, &mut Scratch::default()).unwrap().to_vec();
    assert_eq!(found, case.truth(query, 2003, None)[0]);
    let bits = bitmap(6500, |row| row >= 3000);
    assert!(case.recall(&case.vectors[..2000], 10, Allowed::new(&bits, 6500).ok()) >= 0.95);
}

#[test]
fn multiples_of_one_vector_are_no_trap_under_cosine() {
    let mut vectors = sheet(2000, 20, 1);
    let multiples: Vec<f32> =
        (2..2000).flat_map(|times| vectors[..20].iter().map(move |value| value * times as f32)).collect();
    vectors.extend(multiples);
    assert!(Case::new(vectors, 20, Metric::Cosine).recall(&sheet(200, 20, 2), 10, None) >= 0.95);
}

#[test]
fn filters_keep_the_recall_whether_or_not_they_follow_the_query() {
    let (case, queries) = (Case::new(sheet(20_000, 48, 1), 48, Metric::L2), sheet(100, 48, 2));
    let mut firsts: Vec<f32> = case.vectors.iter().step_by(48).copied().collect();
    firsts.sort_by(f32::total_cmp);
    for one_in in [2, 10, 100, 1000, 7000] {
        let scattered = bitmap(20_000, |row| row % one_in == 0);
        let one_side = bitmap(20_000, |row| case.vectors[row * 48] < firsts[20_000 / one_in]);
        for bits in [scattered, one_side] {
            let recall = case.recall(&queries, 10, Allowed::new(&bits, 20_000).ok());
            assert!(recall >= 0.95, "one in {one_in}: {recall}");
        }
    }
}

#[test]
fn deleting_a_querys_nearest_rows_keeps_the_recall() {
    let (case, queries) = (Case::new(sheet(20_000, 48, 1), 48, Metric::L2), sheet(100, 48, 2));
    for (k, count) in [(10, 5), (10, 15), (10, 500), (100, 10), (100, 60)] {
        let mut sum = 0.0;
        for (query, deleted) in queries.chunks(48).zip(case.truth(&queries, count, None)).take(50) {
            let mut bits = vec![255; 2500];
            deleted.iter().for_each(|row| bits[row.id as usize / 8] ^= 1 << (row.id % 8));
            sum += case.recall(query, k, Allowed::new(&bits, 20_000).ok());
        }
        assert!(sum >= 0.95 * 50.0, "k = {k}, the nearest {count} deleted: {sum}");
    }
}

#[test]
fn odd_dimensions_and_tiny_tables_are_searched_right() {
    for dimension in [1, 17, 1009] {
        for metric in METRICS {
            for rows in [0, 1, 100, 600] {
                let case = Case::new(sheet(rows, dimension, 1), dimension, metric);
                let recall = case.recall(&sheet(50, dimension, 2), 10, None);
                assert!(recall >= if rows <= 100 { 1.0 } else { 0.95 }, "{rows} x {dimension}, {metric}: {recall}");
            }
        }
    }
}

#[test]
fn bad_queries_and_filters_are_refused() {
    let case = Case::new(uniform(30, 1), 3, Metric::Cosine);
    let refusal =
        |query: &[f32], allowed| case.graph.search(query, 1, None, allowed, &mut Scratch::default()).unwrap_err();
    assert_eq!(refusal(&[1.0; 4], None).to_string(), "the query has 4 elements, and the vectors have 3");
    assert_eq!(refusal(&[1.0, f32::NAN, 1.0], None), Error::Input(pq::Error::QueryNotFinite { query: 0 }));
    assert_eq!(refusal(&[0.0; 3], None), Error::Input(pq::Error::ZeroQuery { query: 0 }));
    let wrong_length = Error::Input(pq::Error::FilterLength { found: 8, expected: 10 });
    assert_eq!(refusal(&[1.0; 3], Allowed::new(&[255], 8).ok()), wrong_length);
}

#[test]
fn extreme_queries_still_get_k_rows_with_true_distances() {
    for metric in METRICS {
        let case = Case::new(sheet(2000, 40, 1), 40, metric);
        for scale in [1e-30, 1e-6, 1e6, 1e30] {
            let queries: Vec<f32> = sheet(20, 40, 2).iter().map(|value| value * scale).collect();
            let recall = case.recall(&queries, 10, None);
            assert!(metric == Metric::L2 || recall >= 0.9, "{metric} ignores the query's length, {scale}: {recall}");
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn full_effort_is_exact_and_any_effort_is_complete(
        (rows, dimension, k) in (0..900usize, 1..40usize, 0..50usize),
        (metric, one_in) in (prop::sample::select(&METRICS), 1..20usize),
        (coarse, seed) in (any::<bool>(), any::<u64>()),
    ) {
        let shape = |value: f32| if coarse { value.round() + 2.0 } else { value };
        let case = Case::new(uniform(rows * dimension, seed).into_iter().map(shape).collect(), dimension, metric);
        let (query, bits) = (uniform(dimension, !seed), bitmap(rows, |row| row % one_in == 0));
        let (allowed, mut scratch) = ((one_in > 1).then(|| Allowed::new(&bits, rows).unwrap()), Scratch::default());
        let truth = case.truth(&query, k, allowed).remove(0);
        prop_assert_eq!(case.graph.search(&query, k, Some(usize::MAX), allowed, &mut scratch).unwrap(), &truth);
        prop_assert_eq!(case.graph.search(&query, k, Some(0), allowed, &mut scratch).unwrap().len(), truth.len());
    }
}
