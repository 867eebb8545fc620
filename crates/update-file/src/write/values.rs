//! The values of one column chunk, in Parquet's plain encoding.

use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_schema::DataType;

use crate::encoding::bytes::{copy_long, word};
use crate::error::{Result, invalid};
use crate::schema::{Leaf, Physical};

/// Values with no NULLs among them. A boolean takes a byte until its page is written.
pub struct Plain {
    /// Empty for byte arrays, which stay where Arrow has them.
    pub bytes: Buffer,
    /// 0 for byte arrays.
    pub width: usize,
    /// The bytes of the encoded values.
    pub size: usize,
    /// The least and the greatest, if they are decimals.
    pub decimal_bounds: Option<(i128, i128)>,
    sources: Vec<Buffer>,
    spans: Vec<Span>,
}

/// Where one byte array is.
#[derive(Clone, Copy)]
struct Span {
    source: u32,
    start: u32,
    len: u32,
}

/// A byte array up to this long is copied as one block, which takes no call and no branch on its length.
const BLOCK: usize = 64;

impl Plain {
    /// Collects the given stretches of arrays. One stretch of numbers is shared and not copied.
    pub fn new(leaf: &Leaf, parts: &[(&dyn Array, Vec<Range<usize>>)]) -> Result<Self> {
        let count: usize = parts.iter().flat_map(|(_, ranges)| ranges).map(Range::len).sum();
        let width = leaf.width;
        if width == 0 {
            return Ok(Self::byte_arrays(parts, count));
        }
        let is_verbatim = !leaf.is_decimal() && leaf.physical != Physical::Boolean;
        if let [(array, ranges)] = parts
            && let ([range], true) = (&ranges[..], is_verbatim)
        {
            let bytes = raw_values(*array, width).slice_with_length(range.start * width, range.len() * width);
            return Ok(Self::fixed(bytes, width));
        }
        if let DataType::Decimal128(precision, _) = leaf.data_type {
            return Self::decimals(leaf, precision, parts, count);
        }
        let mut out = MutableBuffer::new(count * width);
        for (array, ranges) in parts {
            if let Some(values) = array.as_boolean_opt() {
                ranges.iter().cloned().flatten().for_each(|index| out.push(u8::from(values.value(index))));
            } else {
                let values = raw_values(*array, width);
                ranges.iter().for_each(|range| out.extend_from_slice(&values[range.start * width..range.end * width]));
            }
        }
        Ok(Self::fixed(out.into(), width))
    }

    fn fixed(bytes: Buffer, width: usize) -> Self {
        Self { size: bytes.len(), bytes, width, decimal_bounds: None, sources: Vec::new(), spans: Vec::new() }
    }

    fn spanning(sources: Vec<Buffer>, spans: Vec<Span>) -> Self {
        let size = spans.iter().map(|span| 4 + span.len as usize).sum();
        Self { size, sources, spans, ..Self::fixed(Buffer::default(), 0) }
    }

    fn decimals(leaf: &Leaf, precision: u8, parts: &[(&dyn Array, Vec<Range<usize>>)], count: usize) -> Result<Self> {
        let (mut out, mut at) = (vec![0; count * leaf.width + 16], 0);
        let (mut least, mut greatest) = (i128::MAX, i128::MIN);
        for (array, ranges) in parts {
            let values = array.as_primitive::<Decimal128Type>().values();
            for range in ranges {
                for &value in &values[range.clone()] {
                    (least, greatest) = (least.min(value), greatest.max(value));
                    out[at..at + 16].copy_from_slice(&decimal_bytes(leaf, value));
                    at += leaf.width;
                }
            }
        }
        if count > 0 && least.unsigned_abs().max(greatest.unsigned_abs()) >= 10u128.pow(precision.into()) {
            return Err(invalid(format!("a decimal has more than {precision} digits")));
        }
        out.truncate(at);
        let decimal_bounds = (count > 0).then_some((least, greatest));
        Ok(Self { decimal_bounds, ..Self::fixed(Buffer::from_vec(out), leaf.width) })
    }

    fn byte_arrays(parts: &[(&dyn Array, Vec<Range<usize>>)], count: usize) -> Self {
        let (mut sources, mut spans) = (Vec::with_capacity(parts.len()), Vec::with_capacity(count));
        for (array, ranges) in parts {
            let Some((offsets, data)) = byte_array_buffers(*array) else { continue };
            let source = sources.len() as u32;
            let span = |ends: &[i32]| Span { source, start: ends[0] as u32, len: (ends[1] - ends[0]) as u32 };
            ranges.iter().for_each(|range| spans.extend(offsets[range.start..=range.end].windows(2).map(span)));
            sources.push(data.clone());
        }
        Self::spanning(sources, spans)
    }

    /// The values at `indices`.
    pub fn pick(&self, indices: &[usize]) -> Self {
        match self.width {
            0 => Self::spanning(self.sources.clone(), indices.iter().map(|index| self.spans[*index]).collect()),
            width => {
                let mut bytes = MutableBuffer::new(indices.len() * width);
                indices.iter().for_each(|index| bytes.extend_from_slice(self.value(*index)));
                Self::fixed(bytes.into(), width)
            }
        }
    }

    pub fn len(&self) -> usize {
        self.bytes.len().checked_div(self.width).unwrap_or(self.spans.len())
    }

    /// Where values of a fixed width lie in the bytes.
    pub fn byte_range(&self, values: Range<usize>) -> Range<usize> {
        values.start * self.width..values.end * self.width
    }

    /// A value with whatever follows it in memory, and its length.
    #[inline]
    fn value_and_rest(&self, index: usize) -> (&[u8], usize) {
        match self.width {
            0 => {
                let Span { source, start, len } = self.spans[index];
                (&self.sources[source as usize][start as usize..], len as usize)
            }
            width => (&self.bytes[index * width..], width),
        }
    }

    /// One value, without a length prefix.
    #[inline]
    pub fn value(&self, index: usize) -> &[u8] {
        let (bytes, len) = self.value_and_rest(index);
        &bytes[..len]
    }

    /// A value of up to 15 bytes and its length, as one number that is quick to compare.
    #[inline]
    pub fn word(&self, index: usize) -> Option<u128> {
        let (bytes, len) = self.value_and_rest(index);
        (len < 16).then(|| word(bytes) & !(u128::MAX << (8 * len)) | (len as u128) << 120)
    }

    /// Appends some of the values.
    pub fn put(&self, range: Range<usize>, out: &mut Vec<u8>) {
        if self.width > 0 {
            return out.extend_from_slice(&self.bytes[self.byte_range(range)]);
        }
        let mut at = out.len();
        out.resize(at + self.spans[range.clone()].iter().map(|span| 4 + span.len as usize).sum::<usize>() + BLOCK, 0);
        for index in range {
            let ((bytes, len), (prefix, rest)) = (self.value_and_rest(index), out[at..].split_at_mut(4));
            prefix.copy_from_slice(&(len as u32).to_le_bytes());
            match (bytes.first_chunk::<BLOCK>(), rest.first_chunk_mut()) {
                (Some(block), Some(out)) if len <= BLOCK => *out = *block,
                _ => copy_long(&bytes[..len], rest),
            }
            at += 4 + len;
        }
        out.truncate(at);
    }

    /// How many values from `start` on fit in `budget` bytes.
    pub fn fitting(&self, start: usize, budget: usize) -> usize {
        let mut used = 0;
        let fits = |span: &&Span| {
            used += 4 + span.len as usize;
            used <= budget
        };
        budget.checked_div(self.width).unwrap_or_else(|| self.spans[start..].iter().take_while(fits).count())
    }
}

/// The plain form of a decimal, and after it bytes that mean nothing.
#[inline]
pub fn decimal_bytes(leaf: &Leaf, value: i128) -> [u8; 16] {
    if leaf.physical == Physical::Fixed { (value << (128 - 8 * leaf.width)).to_be_bytes() } else { value.to_le_bytes() }
}

/// The offsets and bytes of a string or binary array.
pub fn byte_array_buffers(array: &dyn Array) -> Option<(&[i32], &Buffer)> {
    match array.as_string_opt::<i32>() {
        Some(strings) => Some((strings.value_offsets(), strings.values())),
        None => array.as_binary_opt::<i32>().map(|binary| (binary.value_offsets(), binary.values())),
    }
}

fn raw_values(array: &dyn Array, width: usize) -> Buffer {
    let data = array.to_data();
    data.buffers()[0].slice(data.offset() * width)
}
