//! Blobs of each version of the format, which every later release must read.

use vamana::{Graph, Metric, Options, Scratch, build};

use crate::data::{Case, bitmap};

#[test]
fn version_1_is_walked_and_scanned() {
    let value = |at: u32| ((at * at).wrapping_mul(2_654_435_761) >> 24) as f32 / 4.0;
    let vectors: Vec<f32> = (0..280 * 16).map(|at| value(at % (270 * 16))).collect();
    let graph = Graph::open(include_bytes!("version-1.graph").to_vec()).unwrap();
    graph.verify().unwrap();
    let summary = graph.summary();
    assert_eq!((summary.rows, summary.nodes, summary.degree, summary.code_bytes), (280, 270, 48, 64));

    let (case, mut scratch, mut hits) =
        (Case { vectors, dimension: 16, metric: Metric::L2, graph }, Scratch::default(), 0);
    for (query, truth) in case.vectors.chunks(16).zip(case.truth(&case.vectors, 10, None)) {
        // A greater effort would scan, and not test the edges.
        let found = case.graph.search(query, 10, Some(16), None, &mut scratch).unwrap();
        hits += found.iter().filter(|hit| truth.contains(hit)).count();
    }
    assert!(hits >= 2660, "{hits} of 2800");
    let bits = bitmap(280, |row| row >= 200);
    assert!(case.recall(&case.vectors, 10, vamana::Allowed::new(&bits, 280).ok()) >= 0.99);
}

#[test]
fn version_2_has_bits_under_hamming_distance() {
    let vectors =
        pq::unpack_bits(&Vec::from_iter((0..300 * 3u32).map(|at| ((at * at).wrapping_mul(2_654_435_761) >> 24) as u8)));
    let graph = Graph::open(include_bytes!("version-2.graph").to_vec()).unwrap();
    graph.verify().unwrap();
    assert_eq!((graph.summary().version, graph.summary().element), (2, vamana::Element::Bit));
    let case = Case { vectors, dimension: 24, metric: Metric::Hamming, graph };
    assert!(case.recall(&case.vectors, 10, None) >= 0.95);
}

#[test]
fn the_example_of_the_specification_has_these_bytes() {
    let blob = build(&[1.0, 2.0, 3.0, 4.0, 1.0, 2.0], 2, Metric::L2, &Options::default()).unwrap();
    let words = |range: std::ops::Range<usize>| bytemuck::pod_collect_to_vec::<u8, u32>(&blob[range]);
    assert_eq!(blob.len(), 396);
    assert_eq!(words(8..40), [1, 0x638777c4, 396, 0, 2, 3, 2, 1 << 8]);
    assert_eq!(blob[192..196], [1, 2, 3, 4]);
    assert_eq!(words(256..264), [0x8000_0000, 1]);
    assert_eq!(words(320..344), [0, 2, 1, 0, 0, 0]);
    assert_eq!(words(384..396), [0xb63cfbcd, 0x6c78089e, 0xc7672d3d]);
}
