//! `DELTA_BINARY_PACKED`, for integers and for the lengths of byte arrays.

use super::packing::{unpack, wide_value};
use crate::error::{Error, Result, corrupt};
use crate::format::thrift::{Decoder, put_long, put_varint};
use crate::schema::integer;

const BLOCK_LEN: usize = 512;
/// The Parquet reader of iceberg-rust skips rows only in miniblocks of 32 or 64 values.
const MINIBLOCK_LEN: usize = 64;

/// Encodes plain integers of four or eight bytes. Differences wrap at that size, as readers expect.
pub fn encode<const WIDTH: usize>(plain: &[u8], out: &mut Vec<u8>) {
    let values = plain.as_chunks::<WIDTH>().0;
    let spare_bits = 64 - 8 * WIDTH;
    [BLOCK_LEN, BLOCK_LEN / MINIBLOCK_LEN, values.len()].into_iter().for_each(|len| put_varint(out, len as u64));
    put_long(out, values.first().map_or(0, |first| integer(first)));
    let mut deltas = Vec::with_capacity(BLOCK_LEN);
    for start in (1..values.len()).step_by(BLOCK_LEN) {
        let pairs = values[start - 1..].windows(2).take(BLOCK_LEN);
        deltas.clear();
        deltas.extend(pairs.map(|pair| integer(&pair[1]).wrapping_sub(integer(&pair[0])) << spare_bits >> spare_bits));
        let min = deltas.iter().copied().min().unwrap_or(0);
        deltas.resize(deltas.len().next_multiple_of(MINIBLOCK_LEN), min);
        put_long(out, min);
        let widths = out.len();
        out.extend([0; BLOCK_LEN / MINIBLOCK_LEN]);
        for (index, miniblock) in deltas.chunks(MINIBLOCK_LEN).enumerate() {
            let above_min = miniblock.iter().map(|delta| delta.wrapping_sub(min).cast_unsigned());
            let width = u64::BITS - above_min.clone().fold(0, |bits, delta| bits | delta).leading_zeros();
            out[widths + index] = width as u8;
            pack_words(above_min, width, out);
        }
    }
}

/// Packs a multiple of 64 values, which fill whole words at any width.
fn pack_words(values: impl Iterator<Item = u64>, width: u32, out: &mut Vec<u8>) {
    let (mut word, mut bits) = (0, 0);
    for value in values {
        word |= value << bits;
        bits += width;
        if bits >= 64 {
            out.extend_from_slice(&word.to_le_bytes());
            bits -= 64;
            word = value.unbounded_shr(width - bits);
        }
    }
}

#[cold]
pub fn impossible_header() -> Error {
    corrupt("a delta-encoded page has an impossible header")
}

/// The values in a miniblock, from the first two numbers of a page.
pub fn miniblock_len(block_len: u64, miniblocks: u64) -> Result<usize> {
    match block_len.checked_div(miniblocks) {
        Some(len) if len > 0 && len % 8 == 0 && block_len <= u64::from(u32::MAX) => Ok(len as usize),
        _ => Err(impossible_header()),
    }
}

/// What is needed to decode the next values of a miniblock.
pub struct Miniblock {
    pub previous: i64,
    pub min_delta: i64,
    pub width: u8,
}

impl Miniblock {
    /// Appends the first `len` values of `packed`, at least one. Any bytes after them let it load whole words.
    #[inline]
    pub fn decode(&mut self, packed: &[u8], len: usize, deltas: &mut Vec<u32>, values: &mut Vec<i64>) -> Result<()> {
        let Self { previous: mut sum, min_delta, width } = *self;
        if width > 64 || packed.len() * 8 < len * usize::from(width) {
            return Err(corrupt("a delta-encoded page is cut short"));
        }
        let mut step = move |delta: u64| {
            sum = sum.wrapping_add(min_delta.wrapping_add_unsigned(delta));
            sum
        };
        if width <= 32 {
            deltas.resize(len, 0);
            unpack(packed, width.into(), deltas);
            values.extend(deltas.iter().map(move |&delta| step(delta.into())));
        } else {
            values.extend((0..len).map(move |index| step(wide_value(packed, index, width.into()))));
        }
        self.previous = values[values.len() - 1];
        Ok(())
    }
}

/// Decodes `count` integers and leaves `decoder` after them. For 32-bit columns the low half of each is the value.
pub fn decode(decoder: &mut Decoder, count: usize) -> Result<Vec<i64>> {
    let (block_len, miniblocks, total) = (decoder.varint()?, decoder.varint()?, decoder.varint()?);
    let mut current = Miniblock { previous: decoder.long()?, min_delta: 0, width: 0 };
    let miniblock_len = miniblock_len(block_len, miniblocks)?;
    if total != count as u64 {
        return Err(impossible_header());
    }
    let (mut values, mut deltas) = (Vec::with_capacity(count), Vec::new());
    values.extend((count > 0).then_some(current.previous));
    while values.len() < count {
        current.min_delta = decoder.long()?;
        for &width in decoder.bytes(miniblocks as usize)? {
            let len = miniblock_len.min(count - values.len());
            if len == 0 {
                break;
            }
            current.width = width;
            current.decode(decoder.rest(), len, &mut deltas, &mut values)?;
            decoder.bytes((miniblock_len / 8 * usize::from(width)).min(decoder.remaining()))?;
        }
    }
    Ok(values)
}
