//! The byte layout, which `spec/ann-centroid-index.md` defines.

use std::ops::{Range, RangeInclusive};

use bytemuck::{Pod, Zeroable};

use crate::{BLOCK_ROWS, Bits, Element, Error, MAX_DIMENSION, MAX_ROWS, Metric};

pub(super) const MAGIC: [u8; 8] = *b"ICSTLIST";
const VERSIONS: RangeInclusive<u32> = 1..=2;
/// The head's checksum covers it from this byte on.
pub(super) const CHECKED_FROM: usize = 16;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub magic: [u8; 8],
    pub version: u32,
    pub checksum: u32,
    pub len: u64,
    pub dimension: u32,
    pub rows: u32,
    pub lists: u32,
    pub metric: u8,
    pub element: u8,
    pub bits: u8,
    pub width: u8,
    pub scale: f32,
    pub efforts: [u32; 3],
    pub scanned: [u32; 3],
    pub recalls: [f32; 3],
    pub reserved: [u32; 12],
}

/// One line of the directory of lists.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub rows: u32,
    pub checksum: u32,
}

pub(crate) fn damaged(what: impl Into<String>) -> Error {
    Error::Damaged(what.into())
}

impl Header {
    pub(super) fn read(bytes: &[u8]) -> Result<(Self, Metric, Element, Bits), Error> {
        if !bytes.starts_with(&MAGIC) {
            return Err(Error::Foreign);
        }
        let header = bytes.get(..size_of::<Self>()).ok_or_else(|| damaged("it ends within its header"))?;
        let header: Self = bytemuck::pod_read_unaligned(header);
        if !VERSIONS.contains(&header.version) {
            return Err(Error::Version(header.version));
        }
        let in_range = (1..=MAX_DIMENSION).contains(&(header.dimension as usize))
            && header.rows as usize <= MAX_ROWS
            && header.lists <= header.rows
            && header.width > 0;
        match (Metric::from_code(header.metric), Element::from_code(header.element), Bits::from_count(header.bits)) {
            (Some(metric), Some(element), Some(bits)) if in_range => Ok((header, metric, element, bits)),
            _ => Err(damaged("a field of its header is out of range")),
        }
    }

    /// Returns where the centre, the codebook, the centroids and the directory lie.
    pub(super) fn parts(&self) -> [Range<usize>; 4] {
        let (vector, lists) = (4 * self.dimension as usize, self.lists as usize);
        let mut end = size_of::<Self>();
        [vector, vector << self.bits, vector * lists, size_of::<Entry>() * lists].map(|len| {
            end += len;
            end - len..end
        })
    }

    pub(super) fn head_len(&self) -> usize {
        self.parts()[3].end.next_multiple_of(64)
    }
}

/// Returns the bytes that a list's codes take, and the bytes of the whole list with its row numbers.
pub(super) fn list_lens(rows: usize, code_len: usize) -> (usize, usize) {
    let codes = rows.next_multiple_of(BLOCK_ROWS) * code_len;
    (codes, (codes + 4 * rows).next_multiple_of(64))
}

/// The row number is mixed in, so that a vector read from the wrong place fails too.
pub(super) fn vector_checksum(row: u32, vector: &[u8]) -> u32 {
    crc32fast::hash(vector) ^ row
}
