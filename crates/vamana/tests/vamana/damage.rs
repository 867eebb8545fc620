use vamana::{Allowed, Error, Graph, Metric, Neighbor, Options, Scratch, Summary, build};

use crate::data::{bitmap, sheet};

fn blob(rows: usize) -> Vec<u8> {
    build(&sheet(rows, 20, 1), 20, Metric::L2, &Options::default()).unwrap()
}

/// A walk, and then a scan under a filter, which between them use every part of the blob.
fn answers(blob: &[u8], rows: usize) -> Result<Vec<Neighbor>, Error> {
    let (graph, query, mut scratch) = (Graph::open(blob)?, sheet(1, 20, 2), Scratch::default());
    let walked = graph.search(&query, 10, None, None, &mut scratch)?.to_vec();
    let bits = bitmap(rows, |row| row % 9 == 0);
    Ok([&walked, graph.search(&query, 10, None, Some(Allowed::new(&bits, rows)?), &mut scratch)?].concat())
}

#[test]
fn a_flipped_bit_gives_an_error_or_the_same_answer() {
    let mut blob = blob(1024);
    let (expected, mut unnoticed) = (answers(&blob, 1024).unwrap(), 0);
    for at in (0..400).chain((400..blob.len()).step_by(101)).chain(blob.len() - 64..blob.len()) {
        blob[at] ^= 1 << (at % 8);
        assert!(answers(&blob, 1024).ok().is_none_or(|found| found == expected), "byte {at}");
        unnoticed += usize::from(Graph::open(&blob).and_then(|graph| graph.verify()).is_ok());
        blob[at] ^= 1 << (at % 8);
    }
    assert_eq!(unnoticed, 0, "with 1,024 rows there is no padding between the arrays");
}

/// Gives the head and every block the checksum of what it now holds. It lays the blob out from `original`'s header, by
/// the specification and not by the crate's own code.
fn reseal(blob: &mut [u8], original: &[u8]) {
    let word = |at: usize| u32::from_le_bytes(original[at..at + 4].try_into().unwrap()) as usize;
    let [dimension, rows, nodes, code_dimension, entries] = [24, 28, 32, 68, 72].map(word);
    let [element, bits, degree] = [37, 38, 39].map(|at| usize::from(original[at]));
    let record = |elements: usize, bits: usize| ((elements * bits).div_ceil(8) + 4).next_multiple_of(64);
    let head = [4 * dimension, 4 * entries, code_dimension * record(dimension, 8)];
    let mut end = head.iter().fold(128usize, |end, len| end.next_multiple_of(64) + len);
    let checksum = crc32fast::hash(&blob[16..end]);
    blob[12..16].copy_from_slice(&checksum.to_le_bytes());

    let items = [4 * degree, record(code_dimension, bits), dimension * [4, 1][element], 4, 8];
    let mut checksums = Vec::new();
    for (item, count) in items.into_iter().zip([nodes, nodes, nodes, nodes, rows]) {
        let start = end.next_multiple_of(64);
        end = start + item * count;
        let blocks = blob[start..end].chunks(item << (16_384 / item).ilog2());
        checksums.extend(blocks.flat_map(|block| crc32fast::hash(block).to_le_bytes()));
    }
    blob[end.next_multiple_of(64)..].copy_from_slice(&checksums);
}

#[test]
fn nonsense_under_valid_checksums_causes_no_panic() {
    let (original, mut rng, mut searched) = (blob(1000), fastrand::Rng::with_seed(1), 0);
    let mut blob = original.clone();
    reseal(&mut blob, &original);
    assert!(blob == original, "the specification gives the same checksums");
    for _ in 0..3000 {
        blob.copy_from_slice(&original);
        let area = [16..80, 128..2048, 128..blob.len(), blob.len() - 12_400..blob.len()][rng.usize(..4)].clone();
        let value = [0, 1, 999, 1000, 1 << 31, u32::MAX, f32::INFINITY.to_bits(), rng.u32(..)][rng.usize(..8)];
        for _ in 0..[1, 2, 200][rng.usize(..3)] {
            blob[rng.usize(area.clone()) / 4 * 4..][..4].copy_from_slice(&value.to_le_bytes());
        }
        reseal(&mut blob, &original);
        searched += usize::from(answers(&blob, 1000).is_ok());
    }
    assert!((500..2500).contains(&searched), "{searched} were searched, and the others refused");
}

#[test]
fn a_blob_cut_at_any_length_does_not_open() {
    let blob = blob(300);
    for len in 0..blob.len() {
        // The first eight bytes say whose it is.
        let opened = Graph::open(&blob[..len]);
        assert!(matches!((len, opened), (0..8, Err(Error::Foreign)) | (8.., Err(Error::Damaged(_)))), "{len} bytes");
    }
}

#[test]
fn opening_reads_only_the_head() {
    let mut blob = blob(2000);
    blob[8192..].fill(0xff);
    let graph = Graph::open(blob).unwrap();
    let error = graph.search(&sheet(1, 20, 2), 1, None, None, &mut Scratch::default()).unwrap_err();
    assert!(error.to_string().ends_with("fails its checksum"), "{error}");
}

#[test]
fn the_header_alone_describes_a_graph() {
    let blob = blob(300);
    assert_eq!(Summary::read(&blob[..vamana::HEADER_LEN]).unwrap(), Graph::open(&blob).unwrap().summary());
    assert!(matches!(Summary::read(&blob[..vamana::HEADER_LEN - 1]), Err(Error::Damaged(_))));
}

#[test]
fn foreign_and_later_blobs_are_told_apart() {
    let mut blob = blob(1);
    blob[8] = 3;
    assert_eq!(Graph::open(blob).unwrap_err(), Error::Version(3));
    assert_eq!(Graph::open(b"someone else's graph").unwrap_err(), Error::Foreign);
}

#[test]
fn any_alignment_gives_the_same_answer() {
    let blob = blob(1000);
    for shift in [1, 2, 7] {
        let shifted = [&vec![0; shift], &blob[..]].concat();
        assert_eq!(answers(&shifted[shift..], 1000).unwrap(), answers(&blob, 1000).unwrap());
    }
}
