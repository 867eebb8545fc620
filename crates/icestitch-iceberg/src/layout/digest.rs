//! The digest of a row that a companion stores. It must never change, so it owes nothing to Arrow's own formats.
//!
//! Every value becomes one 64-bit word, which a type promotion leaves the same. A row's digest is that of its words.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use icestitch_scan::{Error, Result};
use twox_hash::XxHash3_64;

pub(super) type Word = [u8; 8];

const NULL: Word = 0x6c9e_31d7_a4f0_85b3_u64.to_le_bytes();
const NAN: Word = 0x7ff8_0000_0000_0000_u64.to_le_bytes();
const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// One digest for each row of `columns`, of which there is at least one.
pub(super) fn digests<'a>(seed: u64, columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Int64Array> {
    let columns = columns.into_iter().map(|column| words(column.as_ref())).collect::<Result<Vec<_>>>()?;
    if let [input, value] = &columns[..] {
        // With a known length, the hash is a few instructions.
        let digest =
            |(input, value): (&Word, &Word)| XxHash3_64::oneshot_with_seed(seed, [*input, *value].as_flattened());
        return Ok(Int64Array::from_iter_values(input.iter().zip(value).map(|row| digest(row).cast_signed())));
    }
    let mut row = Vec::with_capacity(columns.len());
    let digest = |index: usize| {
        row.clear();
        row.extend(columns.iter().map(|column| column[index]));
        XxHash3_64::oneshot_with_seed(seed, row.as_flattened()).cast_signed()
    };
    Ok(Int64Array::from_iter_values((0..columns.first().map_or(0, Vec::len)).map(digest)))
}

pub fn words(array: &dyn Array) -> Result<Vec<Word>> {
    let wide = |number: i128| hash(&number.to_le_bytes());
    let rows = 0..array.len();
    let mut words: Vec<Word> = match array.data_type() {
        DataType::Null => vec![NULL; array.len()],
        DataType::Boolean => array.as_boolean().values().iter().map(|set| u64::from(set).to_le_bytes()).collect(),
        DataType::Int32 => each::<Int32Type>(array, |number| i64::from(number).to_le_bytes()),
        DataType::Int64 => each::<Int64Type>(array, i64::to_le_bytes),
        DataType::Float32 => each::<Float32Type>(array, |number| float(number.into())),
        DataType::Float64 => each::<Float64Type>(array, float),
        DataType::Decimal128(..) => each::<Decimal128Type>(array, wide),
        DataType::Time64(TimeUnit::Microsecond) => each::<Time64MicrosecondType>(array, i64::to_le_bytes),
        DataType::Date32 => each::<Date32Type>(array, |days| wide(i128::from(days) * NANOS_PER_DAY)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            each::<TimestampMicrosecondType>(array, |micros| wide(i128::from(micros) * 1000))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            each::<TimestampNanosecondType>(array, |nanos| wide(nanos.into()))
        }
        DataType::Utf8 => array.as_string::<i32>().iter().map(|text| hash(text.unwrap_or("").as_bytes())).collect(),
        DataType::Binary => array.as_binary::<i32>().iter().map(|bytes| hash(bytes.unwrap_or(&[]))).collect(),
        DataType::FixedSizeBinary(_) => rows.map(|row| hash(array.as_fixed_size_binary().value(row))).collect(),
        DataType::List(_) => lists(array.as_list::<i32>().offsets(), array.as_list::<i32>().values().as_ref())?,
        DataType::Map(..) => lists(array.as_map().offsets(), array.as_map().entries())?,
        DataType::Struct(_) => structs(array.as_struct().columns(), array.len())?,
        other => return Err(Error::internal(format!("no column has the type {other}"))),
    };
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| words[row] = NULL);
    }
    Ok(words)
}

#[inline]
fn hash(bytes: &[u8]) -> Word {
    XxHash3_64::oneshot(bytes).to_le_bytes()
}

/// Other engines do not keep the bits of a NaN when they rewrite a file.
fn float(number: f64) -> Word {
    if number.is_nan() { NAN } else { number.to_le_bytes() }
}

fn each<T: ArrowPrimitiveType>(array: &dyn Array, word: impl Fn(T::Native) -> Word) -> Vec<Word> {
    array.as_primitive::<T>().values().iter().map(|value| word(*value)).collect()
}

fn lists(offsets: &OffsetBuffer<i32>, elements: &dyn Array) -> Result<Vec<Word>> {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let elements = words(elements.slice(first, last - first).as_ref())?;
    let list = |ends: &[i32]| hash(elements[ends[0] as usize - first..ends[1] as usize - first].as_flattened());
    Ok(offsets.windows(2).map(list).collect())
}

/// NULL members are left out, so that adding one to the type changes no digest.
fn structs(members: &[ArrayRef], rows: usize) -> Result<Vec<Word>> {
    let members = members.iter().map(|member| words(member.as_ref())).collect::<Result<Vec<_>>>()?;
    let mut pairs: Vec<Word> = Vec::new();
    let word = |row: usize| {
        let present = (0u64..).zip(&members).filter(|(_, member)| member[row] != NULL);
        pairs.clear();
        pairs.extend(present.flat_map(|(position, member)| [position.to_le_bytes(), member[row]]));
        hash(pairs.as_flattened())
    };
    Ok((0..rows).map(word).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Date32Array, Float32Array, Int32Array, ListArray, StringArray};
    use arrow::compute::cast;

    use super::*;

    /// The example of `spec/derived-columns.md`. If this changes, every stored function value reads as stale.
    #[test]
    fn digests_never_change() {
        let identity = icestitch_scan::Stamp::of("recipe").with("0123456789abcdef0123456789abcdef").finish();
        let text: ArrayRef = Arc::new(StringArray::from(vec![Some("cat"), None]));
        let length: ArrayRef = Arc::new(Int32Array::from(vec![Some(3), None]));
        let found = digests(XxHash3_64::oneshot(identity.as_bytes()), [&text, &length]).unwrap();
        assert_eq!(
            (identity.as_str(), &found.values()[..]),
            ("d743160c2414a22926796ffe51f4484c", &[1_423_012_279_735_295_622, 6_838_453_584_333_352_464][..])
        );
    }

    #[test]
    fn promotion_changes_no_digest() {
        let promotions: [(ArrayRef, DataType); 3] = [
            (Arc::new(Int32Array::from(vec![Some(-7), None])), DataType::Int64),
            (Arc::new(Float32Array::from(vec![0.1, f32::NAN, -0.0])), DataType::Float64),
            (Arc::new(Date32Array::from(vec![-3, 20_000])), DataType::Timestamp(TimeUnit::Nanosecond, None)),
        ];
        for (narrow, wide) in promotions {
            assert_eq!(digests(1, [&narrow]).unwrap(), digests(1, [&cast(&narrow, &wide).unwrap()]).unwrap());
        }
    }

    #[test]
    fn different_values_differ_and_slices_do_not() {
        let lists = [None, Some(vec![]), Some(vec![None]), Some(vec![Some(0)]), Some(vec![Some(0), Some(0)])];
        let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists));
        let texts: ArrayRef = Arc::new(StringArray::from(vec![None, Some(""), Some("\0"), Some("a"), Some("b")]));
        for column in [lists, texts] {
            let all = digests(1, [&column]).unwrap();
            assert_eq!(all.values().iter().collect::<std::collections::BTreeSet<_>>().len(), 5);
            assert_eq!(digests(1, [&column.slice(3, 2)]).unwrap(), all.slice(3, 2));
        }
    }
}
