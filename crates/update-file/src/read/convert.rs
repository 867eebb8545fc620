//! Turns the gathered values of a leaf into an Arrow array.

use std::sync::Arc;

use arrow_array::types::{Decimal128Type, Decimal256Type, TimestampMicrosecondType};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, NullArray, PrimitiveArray,
    StringArray, downcast_primitive,
};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, OffsetBuffer, ScalarBuffer, i256};
use arrow_schema::DataType;
use bytes::Bytes;

use super::gather::{Pick, ValueBuffer, check_fixed_len};
use super::values::Values;
use crate::error::{Error, Result, corrupt};
use crate::schema::{Leaf, Physical, integer, sign_extend};

const UNIX_EPOCH_JULIAN_DAY: i64 = 2_440_588;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// An array of one value, from its plain form in statistics.
pub fn single_value(leaf: &Leaf, value: &[u8]) -> Option<ArrayRef> {
    let data = Bytes::copy_from_slice(leaf.is_valid_bound(value).then_some(value)?);
    let values = match leaf.width {
        0 => Values::Variable { data, spans: vec![(0, value.len() as u32)] },
        _ => Values::Fixed(data),
    };
    let mut buffer = ValueBuffer::new(leaf.width, 1);
    buffer.append(&values, Pick::Range(0..1)).ok()?;
    leaf_array(leaf, buffer, None, false).ok()
}

/// Puts the values at the set bits of `present`. The other slots are NULL if the field is `nullable`, and otherwise
/// lie under a NULL of their parent.
pub fn leaf_array(leaf: &Leaf, values: ValueBuffer, present: Option<NullBuffer>, nullable: bool) -> Result<ArrayRef> {
    let count = values.len();
    let len = present.as_ref().map_or(count, NullBuffer::len);
    if present.as_ref().is_some_and(|present| len - present.null_count() != count) {
        return Err(corrupt("its levels do not match its values"));
    }
    check_fixed_len(len, leaf.width)?;
    let (mut data, mut offsets) = values.finish();
    match &present {
        Some(present) if leaf.width == 0 => offsets = spread_offsets(&offsets, present.inner()),
        Some(present) => data = spread(&data, leaf.width, present.inner()),
        None => (),
    }
    let nulls = present.filter(|_| nullable);
    let value = |index: usize| match leaf.width {
        0 => &data[offsets[index] as usize..offsets[index + 1] as usize],
        width => &data[index * width..][..width],
    };
    let slots = (0..len).map(value);
    macro_rules! same_width {
        ($t:ty) => {
            primitive::<$t>(leaf, data, len, nulls)
        };
    }
    Ok(match (&leaf.data_type, leaf.physical) {
        (DataType::Null, _) => Arc::new(NullArray::new(len)),
        (DataType::Boolean, _) => {
            let bytes = data.as_slice();
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(len, |index| bytes[index] != 0), nulls))
        }
        (DataType::Utf8, _) => Arc::new(
            StringArray::try_new(OffsetBuffer::new(offsets.into()), data, nulls)
                .map_err(|_| corrupt("a string is not UTF-8"))?,
        ),
        (DataType::Binary, _) => {
            Arc::new(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), data, nulls).map_err(corrupt)?)
        }
        (DataType::FixedSizeBinary(_), _) if data.len() > i32::MAX as usize => return Err(Error::OffsetOverflow),
        (&DataType::FixedSizeBinary(width), _) => {
            Arc::new(FixedSizeBinaryArray::try_new(width, data, nulls).map_err(corrupt)?)
        }
        (DataType::Decimal128(..), Physical::Int32) => widened(leaf, &data, nulls, i32::from_le_bytes),
        (DataType::Decimal128(..), Physical::Int64) => widened(leaf, &data, nulls, i64::from_le_bytes),
        (DataType::Decimal128(..), _) => {
            let mut values = Vec::with_capacity(len);
            if leaf.physical == Physical::Fixed && leaf.width <= 16 {
                // All but the last few are one load and a shift.
                let words = data.windows(16).step_by(leaf.width).filter_map(<[u8]>::first_chunk);
                values.extend(words.map(|word| i128::from_be_bytes(*word) >> (128 - 8 * leaf.width)));
            }
            for index in values.len()..len {
                values.push(i128::from_le_bytes(decimal(value(index))?));
            }
            primitive::<Decimal128Type>(leaf, Buffer::from_vec(values), len, nulls)
        }
        (DataType::Decimal256(..), _) => {
            let values = slots.map(|value| decimal(value).map(i256::from_le_bytes)).collect::<Result<Vec<_>>>()?;
            primitive::<Decimal256Type>(leaf, Buffer::from_vec(values), len, nulls)
        }
        (_, Physical::Int96) => {
            primitive::<TimestampMicrosecondType>(leaf, Buffer::from_iter(slots.map(int96_micros)), len, nulls)
        }
        (data_type, _) => {
            let width = data_type.primitive_width().unwrap_or(leaf.width);
            if width < leaf.width {
                data = Buffer::from_iter(slots.flat_map(|value| &value[..width]).copied());
            }
            downcast_primitive! {
                data_type => (same_width),
                _ => return Err(corrupt(format!("a leaf has the type {data_type}"))),
            }
        }
    })
}

/// Copies only if the values are not aligned for their type.
fn primitive<T: ArrowPrimitiveType>(leaf: &Leaf, data: Buffer, len: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    let aligned = data.as_ptr().cast::<T::Native>().is_aligned();
    let values = ScalarBuffer::new(if aligned { data } else { Buffer::from_slice_ref(data.as_slice()) }, 0, len);
    Arc::new(PrimitiveArray::<T>::new(values, nulls).with_data_type(leaf.data_type.clone()))
}

fn widened<const WIDTH: usize, T: Into<i128>>(
    leaf: &Leaf,
    data: &[u8],
    nulls: Option<NullBuffer>,
    read: impl Fn([u8; WIDTH]) -> T,
) -> ArrayRef {
    let values: Vec<i128> = data.as_chunks().0.iter().map(|value| read(*value).into()).collect();
    primitive::<Decimal128Type>(leaf, Buffer::from_vec(values), data.len() / WIDTH, nulls)
}

/// A slot with no value is empty, and reads as zero.
fn decimal<const N: usize>(value: &[u8]) -> Result<[u8; N]> {
    if value.is_empty() { Ok([0; N]) } else { sign_extend(value).ok_or_else(|| corrupt("a decimal is too large")) }
}

/// Spark's arithmetic wraps for far dates when it writes them, so the same wrapping brings them back.
fn int96_micros(value: &[u8]) -> i64 {
    let (nanos, day) = value.split_at(8);
    (integer(day) - UNIX_EPOCH_JULIAN_DAY).wrapping_mul(MICROS_PER_DAY).wrapping_add(integer(nanos) / 1000)
}

/// Moves values to the set bits of `present`, with zeros between them.
fn spread(values: &[u8], width: usize, present: &BooleanBuffer) -> Buffer {
    fn by_word<const WIDTH: usize>(values: &[u8], present: &BooleanBuffer, out: &mut [u8]) {
        let mut values = values.as_chunks::<WIDTH>().0;
        for (out, mut word) in out.as_chunks_mut().0.chunks_mut(64).zip(present.bit_chunks().iter_padded()) {
            let taken;
            (taken, values) = values.split_at(word.count_ones() as usize);
            if word == u64::MAX {
                out.copy_from_slice(taken);
                continue;
            }
            for value in taken {
                out[word.trailing_zeros() as usize] = *value;
                word &= word - 1;
            }
        }
    }
    let mut buffer = MutableBuffer::from_len_zeroed(present.len() * width);
    let out = buffer.as_slice_mut();
    match width {
        1 => by_word::<1>(values, present, out),
        4 => by_word::<4>(values, present, out),
        8 => by_word::<8>(values, present, out),
        16 => by_word::<16>(values, present, out),
        _ => present.set_indices().zip(values.chunks_exact(width)).for_each(|(slot, value)| {
            out[slot * width..][..width].copy_from_slice(value);
        }),
    }
    buffer.into()
}

fn spread_offsets(offsets: &[i32], present: &BooleanBuffer) -> Vec<i32> {
    let (mut out, mut value) = (vec![0; present.len() + 1], 0);
    for (ends, word) in out[1..].chunks_mut(64).zip(present.bit_chunks().iter_padded()) {
        for (bit, end) in ends.iter_mut().enumerate() {
            value += (word >> bit & 1) as usize;
            *end = offsets[value];
        }
    }
    out
}
