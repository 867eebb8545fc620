//! Each function repairs as much as it can in place, and returns `None` where it had to stop.
//!
//! They follow `spec/`, since a crate's own reader stops at the first checksum that fails.

mod columns;
mod puffin;
mod vectors;

use std::ops::Range;

pub use columns::{column_file, offset_index};
pub use puffin::{deletion_vector, puffin_file};
pub use vectors::{centroid_index, graph, tree};

fn rfind(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).rposition(|window| window == wanted)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk::<4>()?) as usize)
}

/// A stored number of things, each of which takes at least a byte. That bound keeps sums and products from overflowing.
fn count(bytes: &[u8], at: usize) -> Option<usize> {
    word(bytes, at).filter(|&count| count <= bytes.len())
}

fn put(bytes: &mut [u8], at: usize, value: &[u8]) -> Option<()> {
    bytes.get_mut(at..at + value.len())?.copy_from_slice(value);
    Some(())
}

/// Stores the CRC of `covered` at `at`.
fn put_crc(bytes: &mut [u8], at: usize, covered: Range<usize>) -> Option<()> {
    let crc = crc32fast::hash(bytes.get(covered)?);
    put(bytes, at, &crc.to_le_bytes())
}
