//! The least and greatest values of a chunk, and how long ones are shortened.

use arrow_schema::DataType;

use super::values::{Plain, decimal_bytes};
use crate::format::chunk::Chunk;
use crate::schema::{Leaf, Physical};

/// Longer bounds in the footer are cut. It leaves room for the 16 characters that Iceberg keeps.
const MAX_BOUND_BYTES: usize = 64;

/// Finds the bounds of numbers, NaN left out. Separate lanes and plain comparisons let the loop vectorize.
macro_rules! number_bounds {
    ($type:ty, $values:expr, $highest:expr, $lowest:expr) => {{
        const LANES: usize = 16;
        let (mut min, mut max) = ([$highest; LANES], [$lowest; LANES]);
        let mut visit = |values: &[_]| {
            for ((min, max), value) in min.iter_mut().zip(&mut max).zip(values) {
                let value = <$type>::from_le_bytes(*value);
                *min = if value < *min { value } else { *min };
                *max = if value > *max { value } else { *max };
            }
        };
        let (blocks, rest) = $values.bytes.as_chunks().0.as_chunks::<LANES>();
        blocks.iter().for_each(|block| visit(block));
        visit(rest);
        let (min, max) = (min.into_iter().fold($highest, <$type>::min), max.into_iter().fold($lowest, <$type>::max));
        (min <= max).then(|| (min.to_le_bytes().to_vec(), max.to_le_bytes().to_vec()))
    }};
}

/// Fills in the bounds and the count of NaNs. `distinct` holds each of `values` at least once.
pub fn measure(leaf: &Leaf, values: &Plain, distinct: &Plain, full_bounds: bool, chunk: &mut Chunk) {
    chunk.nans = match leaf.physical {
        Physical::Float => Some(count(&values.bytes, |value| f32::from_le_bytes(value).is_nan())),
        Physical::Double => Some(count(&values.bytes, |value| f64::from_le_bytes(value).is_nan())),
        _ => None,
    };
    let bounds = match leaf.physical {
        _ if leaf.is_decimal() => {
            let plain = |bound| decimal_bytes(leaf, bound)[..leaf.width].to_vec();
            values.decimal_bounds.map(|(least, greatest)| (plain(least), plain(greatest)))
        }
        Physical::Int32 => number_bounds!(i32, distinct, i32::MAX, i32::MIN),
        Physical::Int64 => number_bounds!(i64, distinct, i64::MAX, i64::MIN),
        Physical::Float => number_bounds!(f32, distinct, f32::INFINITY, f32::NEG_INFINITY),
        Physical::Double => number_bounds!(f64, distinct, f64::INFINITY, f64::NEG_INFINITY),
        Physical::Fixed if leaf.width > MAX_BOUND_BYTES && !full_bounds => None,

        Physical::Boolean => number_bounds!(u8, distinct, u8::MAX, u8::MIN),
        _ => byte_bounds(distinct),
    };
    let Some((min, max)) = bounds else { return };
    chunk.exact_bounds = full_bounds || min.len().max(max.len()) <= MAX_BOUND_BYTES;
    (chunk.min, chunk.max) = if chunk.exact_bounds {
        (Some(min), Some(max))
    } else {
        let cut =
            |bound: &[u8]| text(leaf, bound).map_or(MAX_BOUND_BYTES, |text| text.floor_char_boundary(MAX_BOUND_BYTES));
        (Some(min[..cut(&min).min(min.len())].to_vec()), shorten_upper(leaf, &max, cut(&max)))
    };
    leaf.widen_zero_bounds(&mut chunk.min, &mut chunk.max);
}

fn count<const WIDTH: usize>(values: &[u8], test: impl Fn([u8; WIDTH]) -> bool) -> u64 {
    let in_block = |block: &[[u8; WIDTH]]| block.iter().map(|value| u32::from(test(*value))).sum::<u32>();
    values.as_chunks().0.chunks(1 << 16).map(|block| u64::from(in_block(block))).sum()
}

fn byte_bounds(values: &Plain) -> Option<(Vec<u8>, Vec<u8>)> {
    // Most values differ from both bounds in their first bytes, which spares the call that compares them whole.
    let start = |value: &[u8]| value.first_chunk().map(|start| u32::from_be_bytes(*start));
    let less = |a: &[u8], b: &[u8]| match (start(a), start(b)) {
        (Some(first), Some(second)) if first != second => first < second,
        _ => a < b,
    };
    let mut values = (0..values.len()).map(|index| values.value(index));
    let first = values.next()?;
    let (min, max) = values.fold((first, first), |(min, max), value| {
        (if less(value, min) { value } else { min }, if less(max, value) { value } else { max })
    });
    Some((min.to_vec(), max.to_vec()))
}

pub fn text<'a>(leaf: &Leaf, bound: &'a [u8]) -> Option<&'a str> {
    str::from_utf8(bound).ok().filter(|_| leaf.data_type == DataType::Utf8)
}

/// A bound no lower than `bound`, made from its first `len` bytes. `None` if there is no such value.
pub fn shorten_upper(leaf: &Leaf, bound: &[u8], len: usize) -> Option<Vec<u8>> {
    if bound.len() <= len {
        return Some(bound.to_vec());
    }
    if let Some(prefix) = text(leaf, &bound[..len]) {
        // A range of characters steps over the surrogates.
        let (at, next) = prefix.char_indices().rev().find_map(|(at, last)| Some((at, (last..=char::MAX).nth(1)?)))?;
        return Some(format!("{}{next}", &prefix[..at]).into_bytes());
    }
    let at = bound[..len].iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&bound[..at], &[bound[at] + 1]].concat())
}
