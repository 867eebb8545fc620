//! What must hold for any input. The fuzz target includes this file, so that a replay checks what it checks.

use pq::{Allowed, Cell, CentroidIndex, CentroidScratch, Error, Neighbor, Tree};

const K: usize = 5;

/// A search returns only allowed rows, and the same ones by byte range. Returns whether the blob was accepted.
pub fn centroid_index(blob: &[u8]) -> bool {
    let Ok(index) = CentroidIndex::open(blob) else { return false };
    let summary = index.summary();
    if summary.bytes > blob.len() as u64 {
        assert!(index.verify().is_err());
        return false;
    }
    let (query, bits) = (vec![1.0f32; summary.dimension], vec![0b0100_0101u8; summary.rows.div_ceil(8)]);
    let (mut scratch, mut accepted) = (CentroidScratch::default(), true);
    for allowed in [None, Some(Allowed::new(&bits, summary.rows).unwrap())] {
        let Ok(found) = index.search(&query, K, None, allowed, &mut scratch) else {
            accepted = false;
            continue;
        };
        assert!(found.len() <= K);
        for row in found.iter().map(|neighbor| neighbor.id as usize) {
            assert!(row < summary.rows && allowed.is_none_or(|allowed| allowed.contains(row)));
        }
        assert_eq!(by_range(blob, &query, allowed).unwrap(), found);
    }
    index.verify().is_ok() && accepted
}

fn by_range(blob: &[u8], query: &[f32], allowed: Option<Allowed>) -> Result<Vec<Neighbor>, Error> {
    let index = CentroidIndex::open(&blob[..pq::centroid_head_len(blob)? as usize])?;
    let mut probe = index.probe(query, K, None, allowed)?;
    while !probe.ranges().is_empty() {
        let parts: Vec<_> =
            probe.ranges().iter().map(|range| &blob[range.start as usize..range.end as usize]).collect();
        probe.supply(&parts)?;
    }
    Ok(probe.neighbors().to_vec())
}

/// The input is the length of a root in two bytes, the root, and a blob that stands for each of its cells.
///
/// A search names only allowed rows. Returns whether the input was accepted.
pub fn tree(input: &[u8]) -> bool {
    let parts =
        input.split_first_chunk().and_then(|(len, rest)| rest.split_at_checked(u16::from_le_bytes(*len).into()));
    let Some((root, blob)) = parts else { return false };
    let (Ok(tree), Ok(cell)) = (Tree::from_bytes(root), Cell::open(blob)) else { return false };
    assert_eq!(tree.to_bytes(), root);
    let cells: Vec<_> = (0..tree.cells()).map(|_| Cell::with_blob(blob).unwrap()).collect();
    let rows = cell.rows().min(blob.len());
    let (query, bits) = (vec![1.0f32; tree.dimension()], vec![0b0100_0101u8; rows.div_ceil(8)]);
    [None, Some(Allowed::new(&bits, rows).unwrap())].into_iter().all(|allowed| {
        let Ok(found) = tree.search(&query, rows, K).allowed(allowed).run(&cells[..]) else { return false };
        for row in found.iter().map(|candidate| candidate.row as usize) {
            assert!(row < rows && allowed.is_none_or(|allowed| allowed.contains(row)));
        }
        true
    })
}
