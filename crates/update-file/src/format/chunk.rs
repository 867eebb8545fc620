//! What is known about a column chunk, and its form in a Parquet footer.

use std::ops::Range;

use super::encoding;
use super::page_header::{DATA_PAGE, DICTIONARY_PAGE};
use super::thrift::{self, BINARY, Decoder, Encoder, FALSE, I32, I64, LIST, STRUCT, TRUE};
use crate::error::{Result, corrupt, unsupported};
use crate::schema::{Leaf, Physical};

/// The pages of one leaf in one row group.
#[derive(Debug, Default, Clone)]
pub struct Chunk {
    pub start: u64,
    pub len: u64,
    pub uncompressed_len: u64,
    pub codec: i32,
    /// One bit for each encoding in use.
    pub encodings: u32,
    /// Counts NULLs and empty lists too.
    pub values: u64,
    /// The size of the dictionary page that starts the chunk. Zero if there is none, or if nothing tells.
    pub dictionary_len: u64,
    pub dictionary_checksum: u32,
    /// The number of data pages, if all of them are known to use the dictionary.
    pub dictionary_coded_pages: Option<u64>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
    /// Bounds of the values other than NaN, in the plain form of Parquet's statistics.
    pub min: Option<Vec<u8>>,
    pub max: Option<Vec<u8>>,
    /// Whether both bounds are values of the chunk.
    pub exact_bounds: bool,
    /// The total length of the values of a byte array leaf.
    pub value_bytes: Option<u64>,
    /// Where another writer put Parquet's own offset index.
    pub page_locations: Option<Range<u64>>,
    /// Only a footer has these.
    pub aids: AidPlaces,
}

/// Where a chunk's Bloom filter, `ColumnIndex` and `OffsetIndex` lie. The range of one that it lacks is empty.
#[derive(Debug, Default, Clone)]
pub struct AidPlaces {
    pub filter: Range<u64>,
    pub page_bounds: Range<u64>,
    pub page_locations: Range<u64>,
}

/// Some writers store zeros for what a chunk lacks, and older ones no length for a Bloom filter.
fn place([start, len]: [u64; 2]) -> Range<u64> {
    if start > 0 && len > 0 { start..start.saturating_add(len) } else { 0..0 }
}

fn encode_place(e: &mut Encoder, id: u8, place: &Range<u64>) {
    if !place.is_empty() {
        e.count(id, place.start);
        e.int(id + 1, (place.end - place.start) as i32);
    }
}

impl Chunk {
    pub fn bytes(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.len)
    }

    pub fn encodings(&self) -> impl Iterator<Item = i32> {
        (0..32).filter(|encoding| self.encodings >> encoding & 1 == 1)
    }

    pub fn has_dictionary(&self) -> bool {
        self.encodings & (1 << encoding::PLAIN_DICTIONARY | 1 << encoding::RLE_DICTIONARY) != 0
    }

    /// Whether the pages of the two could make one chunk, which has one codec and at most one dictionary.
    pub fn can_join(&self, next: &Self) -> bool {
        self.codec == next.codec && !self.has_dictionary() && !next.has_dictionary()
    }

    /// Whether the chunk is known to hold nothing but NULLs and NaNs, which need no bounds.
    pub fn needs_no_bounds(&self) -> bool {
        self.nulls.and_then(|nulls| nulls.checked_add(self.nans.unwrap_or(0))) == Some(self.values)
    }

    /// Takes in a chunk that passes [`Self::can_join`], and whose pages follow this one's.
    pub fn join(&mut self, next: Self, leaf: &Leaf) {
        let sum = |a: Option<u64>, b: Option<u64>| a?.checked_add(b?);
        if self.needs_no_bounds() {
            (self.min, self.max, self.exact_bounds) = (next.min, next.max, next.exact_bounds);
        } else if !next.needs_no_bounds() {
            let order = |a: &Vec<u8>, b: &Vec<u8>| leaf.compare(a, b);
            self.min = self.min.take().zip(next.min).map(|(a, b)| std::cmp::min_by(a, b, order));
            self.max = self.max.take().zip(next.max).map(|(a, b)| std::cmp::max_by(a, b, order));
            self.exact_bounds &= next.exact_bounds;
        }
        self.len += next.len;
        self.uncompressed_len = self.uncompressed_len.saturating_add(next.uncompressed_len);
        self.values = self.values.saturating_add(next.values);
        self.encodings |= next.encodings;
        self.nulls = sum(self.nulls, next.nulls);
        self.nans = sum(self.nans, next.nans);
        self.value_bytes = sum(self.value_bytes, next.value_bytes);
    }

    /// Reads a `ColumnChunk`. `ordered` says that the footer declares the type's own order for the leaf's bounds.
    pub fn from_footer(bytes: &[u8], leaf: &Leaf, ordered: bool) -> Result<Self> {
        let (mut chunk, mut locations, mut bounds) = (None, [0; 2], [0; 2]);
        Decoder::new(bytes).fields(|d, id, kind| {
            match (id, kind) {
                (1, BINARY) => {
                    if !d.binary()?.is_empty() {
                        return Err(unsupported("a column chunk in another file"));
                    }
                }
                (3, STRUCT) => chunk = Some(Self::decode_metadata(d, leaf, ordered)?),
                (4, I64) | (5, I32) => locations[id as usize - 4] = d.count()?,
                (6, I64) | (7, I32) if ordered => bounds[id as usize - 6] = d.long()?.try_into().unwrap_or(0),
                (8, STRUCT) => return Err(unsupported("Parquet encryption")),
                _ => d.skip(kind)?,
            }
            Ok(())
        })?;
        let mut chunk = chunk.ok_or_else(|| corrupt("a column chunk has no metadata"))?;
        (chunk.aids.page_locations, chunk.aids.page_bounds) = (place(locations), place(bounds));
        Ok(Self { page_locations: Some(place(locations)).filter(|place| !place.is_empty()), ..chunk })
    }

    fn decode_metadata(decoder: &mut Decoder, leaf: &Leaf, ordered: bool) -> Result<Self> {
        let (mut chunk, mut dictionary_at, mut filter) = (Self::default(), 0, [0; 2]);
        decoder.fields(|d, id, kind| {
            match (id, kind) {
                (1, I32) => {
                    if d.int()? != leaf.physical as i32 {
                        return Err(corrupt("a column chunk has another type than the schema"));
                    }
                }
                (2, LIST) => {
                    for _ in 0..d.list(I32)? {
                        chunk.encodings |= 1u32.checked_shl(d.int()?.cast_unsigned()).unwrap_or(0);
                    }
                }
                (4, I32) => chunk.codec = d.int()?,
                (5, I64) => chunk.values = d.count()?,
                (6, I64) => chunk.uncompressed_len = d.count()?,
                (7, I64) => chunk.len = d.count()?,
                (9, I64) => chunk.start = d.count()?,
                (11, I64) => dictionary_at = d.count()?,
                (12, STRUCT) => chunk.decode_statistics(d, leaf, ordered)?,
                (14, I64) | (15, I32) => filter[id as usize - 14] = d.long()?.try_into().unwrap_or(0),
                (16, STRUCT) => d.fields(|d, id, kind| match (id, kind) {
                    (1, I64) => d.count().map(|bytes| chunk.value_bytes = Some(bytes)),
                    _ => d.skip(kind),
                })?,
                _ => d.skip(kind)?,
            }
            Ok(())
        })?;
        chunk.aids.filter = place(filter);
        // Some writers store a zero for a page that the chunk lacks.
        if dictionary_at > 0 && (dictionary_at < chunk.start || chunk.start == 0) {
            chunk.dictionary_len = chunk.start.checked_sub(dictionary_at).filter(|&len| len < chunk.len).unwrap_or(0);
            chunk.start = dictionary_at;
        }
        Ok(chunk)
    }

    fn decode_statistics(&mut self, decoder: &mut Decoder, leaf: &Leaf, ordered: bool) -> Result<()> {
        let (mut legacy, mut current, mut exact) = ([None; 2], [None; 2], [false; 2]);
        decoder.fields(|d, id, kind| {
            match (id, kind) {
                (1 | 2, BINARY) => legacy[id as usize - 1] = Some(d.binary()?),
                (3, I64) => self.nulls = d.long()?.try_into().ok(),
                (5 | 6, BINARY) => current[id as usize - 5] = Some(d.binary()?),
                (7 | 8, TRUE | FALSE) => exact[id as usize - 7] = kind == TRUE,
                (9, I64) => self.nans = d.long()?.try_into().ok(),
                _ => d.skip(kind)?,
            }
            Ok(())
        })?;
        // Bounds without a declared order were found by signed comparison, which suits only signed numbers.
        let bounds = match current {
            [None, None] if leaf.is_signed_number() => legacy,
            _ if ordered || leaf.is_signed_number() => current,
            _ => [None; 2],
        };
        if bounds.iter().flatten().all(|bound| leaf.is_valid_bound(bound)) {
            [self.max, self.min] = bounds.map(|bound| bound.map(<[u8]>::to_vec));
            self.exact_bounds = exact == [true; 2];
            leaf.widen_zero_bounds(&mut self.min, &mut self.max);
        }
        Ok(())
    }

    /// Appends a `ColumnChunk`. `path` holds the names from the top-level column down to the leaf.
    pub fn to_footer(&self, leaf: &Leaf, path: &[String], out: &mut Vec<u8>) {
        thrift::encode(out, |e| {
            e.count(2, 0);
            e.structure(3, |e| {
                e.int(1, leaf.physical as i32);
                let list = e.list(2, I32, self.encodings.count_ones() as usize);
                self.encodings().for_each(|encoding| thrift::put_long(list, encoding.into()));
                let list = e.list(3, BINARY, path.len());
                path.iter().for_each(|name| thrift::put_binary(list, name.as_bytes()));
                e.int(4, self.codec);
                e.count(5, self.values);
                e.count(6, self.uncompressed_len);
                e.count(7, self.len);
                e.count(9, self.start + self.dictionary_len);
                e.optional_count(11, (self.dictionary_len > 0).then_some(self.start));
                e.structure(12, |e| self.encode_statistics(e, leaf));
                // Engines filter by a dictionary only if this shows that no page does without it.
                if let Some(pages) = self.dictionary_coded_pages {
                    let list = e.list(13, STRUCT, 2);
                    let dictionary = [DICTIONARY_PAGE, encoding::PLAIN, 1];
                    for stats in [dictionary, [DATA_PAGE, encoding::RLE_DICTIONARY, pages as i32]] {
                        thrift::encode(list, |e| (1..).zip(stats).for_each(|(id, value)| e.int(id, value)));
                    }
                }
                encode_place(e, 14, &self.aids.filter);
            });
            encode_place(e, 4, &self.aids.page_locations);
            encode_place(e, 6, &self.aids.page_bounds);
        });
    }

    fn encode_statistics(&self, e: &mut Encoder, leaf: &Leaf) {
        e.optional_count(3, self.nulls);
        // Readers take bounds to cover every value, and those of some engines sort NaN above all numbers.
        if let (Some(min), Some(max), None | Some(0)) = (&self.min, &self.max, self.nans) {
            e.binary(5, max);
            e.binary(6, min);
            if matches!(leaf.physical, Physical::ByteArray | Physical::Fixed) {
                e.boolean(7, self.exact_bounds);
                e.boolean(8, self.exact_bounds);
            }
        }
        // Without the count a reader must assume that there are NaNs.
        e.optional_count(9, self.nans.filter(|_| leaf.is_float()));
    }
}

/// Reads Parquet's `OffsetIndex`: the first row in the row group, and the bytes, of each data page.
pub fn decode_page_locations(bytes: &[u8]) -> Result<Vec<(u64, Range<u64>)>> {
    let mut pages = Vec::new();
    Decoder::new(bytes).fields(|d, id, kind| {
        if (id, kind) != (1, LIST) {
            return d.skip(kind);
        }
        for _ in 0..d.list(STRUCT)? {
            let mut location = [0; 3];
            d.fields(|d, id, kind| match (id, kind) {
                (1..=3, I32 | I64) => d.count().map(|value| location[id as usize - 1] = value),
                _ => d.skip(kind),
            })?;
            let [offset, len, first_row] = location;
            pages.push((first_row, offset..offset + len));
        }
        Ok(())
    })?;
    Ok(pages)
}

/// Writes Parquet's `OffsetIndex` for pages whose bytes count from `start`.
pub fn encode_page_locations(pages: &[(u64, Range<u64>)], start: u64) -> Vec<u8> {
    let mut out = Vec::new();
    thrift::encode(&mut out, |e| {
        let list = e.list(1, STRUCT, pages.len());
        for (first_row, page) in pages {
            thrift::encode(list, |e| {
                e.count(1, page.start.wrapping_add(start));
                e.int(2, page.end.wrapping_sub(page.start) as i32);
                e.count(3, *first_row);
            });
        }
    });
    out
}
