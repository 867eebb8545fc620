use std::ops::ControlFlow;

use pq::{Allowed, CentroidIndex, CentroidOptions, CentroidScratch, Error, Metric, Neighbor, build_centroid_index};

use crate::model::{METRICS, bitmap, clustered, nearest, uniform};

fn build(vectors: &[f32], dimension: usize, metric: Metric) -> Vec<u8> {
    build_centroid_index(vectors, dimension, metric, &CentroidOptions::default()).unwrap()
}

/// Searches by byte range, and returns the requests of each round too.
fn probe(blob: &[u8], query: &[f32], k: usize, allowed: Option<Allowed>) -> Result<(Vec<Neighbor>, Vec<usize>), Error> {
    let fetch = |start: u64, end: u64| &blob[blob.len().min(start as usize)..blob.len().min(end as usize)];
    let index = CentroidIndex::open(fetch(0, pq::centroid_head_len(fetch(0, pq::CENTROID_HEADER_LEN as u64))?))?;
    let (mut probe, mut rounds) = (index.probe(query, k, None, allowed)?, Vec::new());
    while !probe.ranges().is_empty() {
        let parts: Vec<_> = probe.ranges().iter().map(|range| fetch(range.start, range.end)).collect();
        rounds.push(parts.len());
        probe.supply(&parts)?;
    }
    Ok((probe.neighbors().to_vec(), rounds))
}

#[test]
fn the_default_effort_reaches_its_recall_with_and_without_filters() {
    let (rows, dimension) = (12_000, 24);
    let (vectors, queries) = (clustered(rows, dimension, 1), clustered(60, dimension, 2));
    let filters: [&dyn Fn(usize) -> bool; 4] =
        [&|_| true, &|row| row % 10 == 0, &|row| row % 500 == 0, &|row| vectors[row * dimension] < -20.0];
    for metric in METRICS {
        let blob = build(&vectors, dimension, metric);
        let (index, mut scratch) = (CentroidIndex::open(&blob).unwrap(), CentroidScratch::default());
        for (filter, k) in [(0, 1), (0, 10), (0, 250), (1, 10), (2, 10), (3, 10)] {
            let bits = bitmap(rows, filters[filter]);
            let allowed = (filter > 0).then(|| Allowed::new(&bits, rows).unwrap());
            let (mut hits, mut all_rounds) = (0, 0);
            for query in queries.chunks(dimension) {
                let found = index.search(query, k, None, allowed, &mut scratch).unwrap();
                assert!(found.len() == k && found.is_sorted() && found.iter().all(|n| filters[filter](n.id as usize)));
                let truth = nearest(metric, &vectors, query, k, filters[filter]);
                hits += found.iter().filter(|neighbor| truth.contains(neighbor)).count();

                let (fetched, rounds) = probe(&blob, query, k, allowed).unwrap();
                assert_eq!(fetched, found);
                assert!(rounds.len() <= 6 && rounds.iter().all(|&requests| requests <= 20), "{rounds:?}");
                all_rounds += rounds.len();
            }
            // A query that has not settled takes another round, so only the mean is held to the usual number.
            assert!(all_rounds * 10 <= 60 * if filter == 0 { 25 } else { 35 }, "{metric}, filter {filter}, k = {k}");
            assert!(hits * 100 >= 95 * 60 * k, "{metric}, filter {filter}, k = {k}: {hits}");
        }
    }
}

#[test]
fn tiny_tables_of_odd_dimensions_are_searched_exactly_at_full_effort() {
    for (rows, dimension) in [0, 1, 100].into_iter().flat_map(|rows| [1, 17, 1009].map(|dimension| (rows, dimension))) {
        let (vectors, query) = (uniform(rows * dimension, 1), uniform(dimension, 2));
        for metric in METRICS {
            let index = CentroidIndex::open(build(&vectors, dimension, metric)).unwrap();
            index.verify().unwrap();
            for (k, effort) in [(0, None), (10, Some(usize::MAX)), (usize::MAX, None)] {
                let found = index.search(&query, k, effort, None, &mut CentroidScratch::default()).unwrap().to_vec();
                assert_eq!(found, nearest(metric, &vectors, &query, k, |_| true), "{rows} x {dimension}, {metric}");
            }
        }
    }
}

#[test]
fn a_filter_of_three_rows_gives_those_three() {
    let vectors = clustered(3000, 8, 1);
    let (blob, bits) = (build(&vectors, 8, Metric::L2), bitmap(3000, |row| row % 1000 == 5));
    let (found, _) = probe(&blob, &vectors[..8], 10, Allowed::new(&bits, 3000).ok()).unwrap();
    assert_eq!(found, nearest(Metric::L2, &vectors, &vectors[..8], 10, |row| row % 1000 == 5));
    let short = probe(&blob, &vectors[..8], 10, Allowed::new(&bits, 2999).ok());
    assert_eq!(short, Err(Error::FilterLength { found: 2999, expected: 3000 }));
}

#[test]
fn identical_vectors_are_all_found() {
    let vectors = [3.0, 4.0].repeat(2000);
    let (found, _) = probe(&build(&vectors, 2, Metric::L2), &[0.0, 0.0], 50, None).unwrap();
    assert_eq!(found, nearest(Metric::L2, &vectors, &[0.0, 0.0], 50, |_| true));
}

#[test]
fn the_bytes_do_not_depend_on_the_threads() {
    let vectors = clustered(4000, 12, 1);
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    assert!(on(1).install(|| build(&vectors, 12, Metric::L2)) == on(3).install(|| build(&vectors, 12, Metric::L2)));
}

#[test]
fn a_blob_cut_at_any_length_gives_an_error_or_the_same_answer() {
    let vectors = clustered(60, 3, 1);
    let blob = build(&vectors, 3, Metric::L2);
    let expected = probe(&blob, &vectors[..3], 10, None).unwrap();
    for len in 0..blob.len() {
        let cut = &blob[..len];
        assert!(CentroidIndex::open(cut).and_then(|index| index.verify()).is_err(), "{len} bytes");
        assert!(probe(cut, &vectors[..3], 10, None).ok().is_none_or(|found| found == expected), "{len} bytes");
    }
}

#[test]
fn damage_anywhere_gives_an_error_or_the_same_answer() {
    let vectors = clustered(600, 3, 1);
    let blob = build(&vectors, 3, Metric::L2);
    let expected = probe(&blob, &vectors[..3], 10, None).unwrap();
    for at in (0..256).chain((256..blob.len()).step_by(7)) {
        let mut flipped = blob.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&flipped, &blob[..at]] {
            assert!(CentroidIndex::open(damaged).and_then(|index| index.verify()).is_err(), "byte {at}");
            assert!(probe(damaged, &vectors[..3], 10, None).ok().is_none_or(|found| found == expected), "byte {at}");
        }
    }
}

#[test]
fn nonsense_in_a_head_with_a_valid_checksum_causes_no_panic() {
    let (vectors, mut rng, mut searched) = (clustered(600, 3, 1), fastrand::Rng::with_seed(1), 0);
    let (original, bits) = (build(&vectors, 3, Metric::L2), bitmap(600, |row| row % 7 == 0));
    let head = pq::centroid_head_len(&original).unwrap() as usize;
    for round in 0..3000 {
        let mut blob = original.clone();
        for _ in 0..rng.usize(1..4) {
            let value = [0, 1, 600, 1 << 31, u32::MAX, f32::INFINITY.to_bits(), rng.u32(..)][rng.usize(..7)];
            blob[rng.usize(16..head) / 4 * 4..][..4].copy_from_slice(&value.to_le_bytes());
        }
        let checksum = crc32fast::hash(&blob[16..head]);
        blob[12..16].copy_from_slice(&checksum.to_le_bytes());
        let allowed = Allowed::new(&bits, 600).ok().filter(|_| round % 2 == 0);
        searched += usize::from(probe(&blob, &vectors[..3], 10, allowed).is_ok());
    }
    assert!((500..2900).contains(&searched), "{searched} were searched, and the others refused");
}

#[test]
fn foreign_and_later_blobs_are_told_apart() {
    let mut blob = build(&[1.0], 1, Metric::L2);
    blob[8] = 3;
    assert_eq!(CentroidIndex::open(blob).unwrap_err(), Error::Version(3));
    assert_eq!(CentroidIndex::open(b"someone else's centroids").unwrap_err(), Error::Foreign);
}

#[test]
fn a_build_can_be_cancelled() {
    let stop = |done: f32| if done > 0.4 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let options = CentroidOptions::default().with_progress(&stop);
    assert_eq!(build_centroid_index(&clustered(2000, 4, 1), 4, Metric::L2, &options), Err(Error::Cancelled));
}
