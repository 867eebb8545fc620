//! Blobs of each version of the format, which every later release must read.

use pq::{CentroidIndex, CentroidScratch, Metric, build_centroid_index};

use crate::model::nearest;

#[test]
fn version_1_is_searched() {
    let vectors: Vec<f32> = (0..700 * 5u32).map(|at| ((at * at).wrapping_mul(2_654_435_761) >> 24) as f32).collect();
    let (index, mut scratch) =
        (CentroidIndex::open(include_bytes!("version-1.lists")).unwrap(), CentroidScratch::default());
    index.verify().unwrap();
    let summary = index.summary();
    assert_eq!((summary.rows, summary.lists, summary.code_bytes), (700, 3, 3));
    assert!(index.default_effort(10) <= 30, "a greater effort would not test the codes");

    let mut hits = 0;
    for query in vectors.chunks(5).take(100) {
        let truth = nearest(Metric::L2, &vectors, query, 10, |_| true);
        hits +=
            index.search(query, 10, None, None, &mut scratch).unwrap().iter().filter(|hit| truth.contains(hit)).count();
    }
    assert!(hits >= 950, "{hits}");
}

#[test]
fn version_2_has_halves() {
    let vectors: Vec<f32> =
        (0..300 * 5u32).map(|at| ((at * at).wrapping_mul(2_654_435_761) >> 21) as f32 / 8.0).collect();
    let index = CentroidIndex::open(include_bytes!("version-2.lists")).unwrap();
    index.verify().unwrap();
    assert_eq!((index.summary().version, index.summary().element), (2, pq::Element::F16));
    for query in vectors.chunks(5).take(20) {
        let found = index.search(query, 10, Some(300), None, &mut CentroidScratch::default()).unwrap().to_vec();
        assert_eq!(found, nearest(Metric::L2, &vectors, query, 10, |_| true));
    }
}

#[test]
fn the_example_of_the_specification_has_these_bytes() {
    let blob = build_centroid_index(&[1.0, 2.0, 3.0, 4.0, 1.0, 2.0], 2, Metric::L2, &Default::default()).unwrap();
    let words = |range: std::ops::Range<usize>| bytemuck::pod_collect_to_vec::<u8, u32>(&blob[range]);
    assert_eq!(words(16..36), [466, 0, 2, 3, 1]);
    assert_eq!(blob[36..40], [0, 1, 4, 1]);
    assert_eq!(words(272..276), [3]);
    assert_eq!(blob[320..324], [0x00, 0x11, 0x00, 0x00]);
    assert_eq!(words(384..396), [0, 1, 2]);
    assert_eq!(blob[448..450], [1, 2]);
    assert_eq!(words(450..454), [crc32fast::hash(&[1, 2])]);
    assert_eq!(words(456..460), [crc32fast::hash(&[3, 4]) ^ 1]);
}
