//! Parquet's Bloom filters and page indexes, by which other engines skip row groups and pages. Our reads use neither.

use std::ops::Range;

use bytes::Bytes;
use offset_index::Page;
use twox_hash::XxHash64;

use super::chunk::EncodedChunk;
use super::values::Plain;
use crate::error::Result;
use crate::format::chunk::{AidPlaces, decode_page_locations};
use crate::format::thrift;
use crate::read::Reader;

/// Parquet's multipliers, each of which picks a bit in one word of a block.
const SALTS: [u32; 8] =
    [0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31];
const BLOCK_BYTES: usize = 32;
const MOST_FILTER_BYTES: usize = 128 << 20;

/// Those of one chunk. What it lacks is empty.
#[derive(Default)]
pub struct Aids {
    /// With its header.
    pub filter: Bytes,
    /// Parquet's `ColumnIndex`.
    pub page_bounds: Bytes,
    /// The first row and the bytes of each data page, which count from the start of the chunk.
    pub pages: Vec<(u64, Range<u64>)>,
}

impl Aids {
    /// Each of `pages` must be one of Parquet's.
    pub fn of_pages(pages: &[Page]) -> Self {
        Self { pages: pages.iter().map(|page| (page.rows.start, page.bytes.clone())).collect(), ..Self::default() }
    }

    /// Takes in a chunk that follows after so many rows and bytes. Only its pages still mean something.
    pub fn join(&mut self, next: Self, rows: u64, bytes: u64) {
        let mut pages = std::mem::take(self).pages;
        if !pages.is_empty() && !next.pages.is_empty() {
            pages.extend(next.pages.into_iter().map(|(row, at)| (rows + row, bytes + at.start..bytes + at.end)));
            self.pages = pages;
        }
    }

    /// Fetches those of each leaf of some columns, each given with a row group, in one round trip.
    pub fn fetch(file: &Reader, columns: &[(usize, usize)]) -> Result<Vec<Vec<Self>>> {
        let places = columns.iter().map(|(column, row_group)| file.file.aid_places(*column, *row_group));
        let places = places.collect::<Result<Vec<_>>>()?;
        let ranges = places.iter().flatten().flat_map(|(_, places)| {
            let AidPlaces { filter, page_bounds, page_locations } = places.clone();
            [filter, page_bounds, page_locations]
        });
        let fetched = file.file.fetcher.ranges(&ranges.collect::<Vec<_>>())?;
        let mut parts = fetched.as_chunks().0.iter();
        let of_chunk = |((start, _), [filter, page_bounds, locations]): ((u64, AidPlaces), &[Bytes; 3])| {
            let pages = if locations.is_empty() { Vec::new() } else { decode_page_locations(locations)? };
            let pages =
                pages.into_iter().map(|(row, at)| (row, at.start.wrapping_sub(start)..at.end.wrapping_sub(start)));
            // A copy lets go of the source's tail, or of its map.
            let [filter, page_bounds] = [filter, page_bounds].map(|bytes| Bytes::copy_from_slice(bytes));
            Ok(Self { filter, page_bounds, pages: pages.collect() })
        };
        places.into_iter().map(|leaves| leaves.into_iter().zip(&mut parts).map(of_chunk).collect()).collect()
    }

    /// Gives a copy what its source had.
    pub fn hand_to(self, copy: &mut EncodedChunk) {
        match self.pages.is_empty() {
            true => copy.aids.filter = self.filter,
            false => copy.aids = self,
        }
    }
}

/// What a Bloom filter is to be like.
#[derive(Clone, Copy, Debug)]
pub struct FilterSize {
    pub false_positives: f64,
    pub most_bytes: usize,
}

/// Parquet's split block filter, with its header.
pub fn bloom_filter(values: &Plain, size: FilterSize) -> Bytes {
    let mut hashes: Vec<u64> = (0..values.len()).map(|at| XxHash64::oneshot(0, values.value(at))).collect();
    hashes.sort_unstable();
    hashes.dedup();
    let needed = hashes.len() as f64 / -(1.0 - size.false_positives.powf(1.0 / 8.0)).ln();
    let most = 1 << size.most_bytes.clamp(BLOCK_BYTES, MOST_FILTER_BYTES).ilog2();
    let mut blocks = vec![[0u32; 8]; (needed as usize).clamp(BLOCK_BYTES, most).next_power_of_two() / BLOCK_BYTES];
    let count = blocks.len() as u64;
    for hash in hashes {
        for (word, salt) in blocks[(((hash >> 32) * count) >> 32) as usize].iter_mut().zip(SALTS) {
            *word |= 1 << ((hash as u32).wrapping_mul(salt) >> 27);
        }
    }
    let mut filter = Vec::new();
    thrift::encode(&mut filter, |e| {
        e.int(1, (blocks.len() * BLOCK_BYTES) as i32);
        // The algorithm, the hash and the compression each have only one choice.
        (2..=4).for_each(|id| e.structure(id, |e| e.structure(1, |_| ())));
    });
    filter.extend(blocks.iter().flatten().flat_map(|word| word.to_le_bytes()));
    filter.into()
}
