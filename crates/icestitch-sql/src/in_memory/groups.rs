//! Numbers the distinct keys of rows, in the order in which they first appear.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type};
use arrow::error::ArrowError;
use foldhash::HashMap;

/// Integers from a range of up to this many index a table, which is several times as fast as hashing them.
const WIDEST_RANGE: u64 = 1 << 20;
const RECENT: usize = 1024;
const UNSEEN: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Groups {
    columns: Vec<Numbers>,
    /// Each numbers the pairs of the keys so far and the next.
    pairs: Vec<Numbers>,
}

impl Groups {
    pub(crate) fn can_number(key: &DataType) -> bool {
        use DataType::{Boolean, Date32, Timestamp, Utf8};
        key.is_signed_integer() || matches!(key, Boolean | Date32 | Timestamp(..) | Utf8)
    }

    /// There is at least one key.
    pub(crate) fn number(&mut self, keys: &[ArrayRef]) -> Result<Vec<u32>, ArrowError> {
        self.columns.resize_with(keys.len(), Numbers::default);
        self.pairs.resize_with(keys.len() - 1, Numbers::default);
        let mut groups = self.columns[0].of_column(&keys[0])?;
        for ((key, column), pairs) in keys[1..].iter().zip(&mut self.columns[1..]).zip(&mut self.pairs) {
            for (group, next) in groups.iter_mut().zip(column.of_column(key)?) {
                *group = number(&mut pairs.integers, &mut pairs.count, i64::from(*group) << 32 | i64::from(next));
            }
        }
        Ok(groups)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.columns.iter().chain(&self.pairs).map(Numbers::bytes).sum()
    }
}

#[derive(Default)]
struct Numbers {
    count: u32,
    of_null: Option<u32>,
    /// The first integer of the table, and the table. It is laid out around the first values.
    table: Option<(i64, Vec<u32>)>,
    integers: HashMap<i64, u32>,
    short_texts: HashMap<u128, u32>,
    long_texts: HashMap<Box<[u8]>, u32>,
    long_bytes: usize,
}

fn next(count: &mut u32) -> u32 {
    std::mem::replace(count, *count + 1)
}

#[inline]
fn number<K: Hash + Eq>(known: &mut HashMap<K, u32>, count: &mut u32, key: K) -> u32 {
    known.get(&key).copied().unwrap_or_else(|| *known.entry(key).or_insert(next(count)))
}

impl Numbers {
    fn bytes(&self) -> usize {
        let hashed = self.integers.capacity() + self.short_texts.capacity() + self.long_texts.capacity();
        32 * hashed + self.long_bytes + self.table.as_ref().map_or(0, |(_, table)| 4 * table.len())
    }

    fn of_column(&mut self, values: &ArrayRef) -> Result<Vec<u32>, ArrowError> {
        if let Some(texts) = values.as_string_opt() {
            // Most keys of few groups are codes of a few letters, which a table of the latest ones finds unhashed.
            let (mut recent, ends, bytes) = ([(u64::MAX, 0); RECENT], texts.value_offsets(), texts.value_data());
            return Ok(self.of_rows(values, |numbers, row| {
                let len = (ends[row + 1] - ends[row]) as usize;
                let Some(word) = bytes[ends[row] as usize..].first_chunk().filter(|_| len < 8) else {
                    return numbers.of_text(texts, row);
                };
                let key = u64::from_le_bytes(*word) & ((1 << (8 * len)) - 1) | (len as u64) << 56;
                let slot = &mut recent[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2())) as usize];
                if slot.0 != key {
                    *slot = (key, numbers.of_text(texts, row));
                }
                slot.1
            }));
        }
        let integers = cast(values, &DataType::Int64)?;
        let integers = integers.as_primitive::<Int64Type>();
        let (first, mut table) = self.table.take().unwrap_or_else(|| {
            let (least, greatest) = (min(integers).unwrap_or(0), max(integers).unwrap_or(0));
            let range =
                Some(greatest.abs_diff(least)).filter(|range| *range <= WIDEST_RANGE.min(64 * integers.len() as u64));
            let margin = range.map_or(0, |range| range / 4 + 256);
            (least.wrapping_sub_unsigned(margin), vec![UNSEEN; (range.unwrap_or(0) + 2 * margin) as usize])
        });
        let integers: &[i64] = integers.values();
        let groups =
            self.of_rows(values, |numbers, row| match table.get_mut(integers[row].wrapping_sub(first) as usize) {
                Some(slot) if *slot == UNSEEN => {
                    *slot = next(&mut numbers.count);
                    *slot
                }
                Some(slot) => *slot,
                None => number(&mut numbers.integers, &mut numbers.count, integers[row]),
            });
        self.table = Some((first, table));
        Ok(groups)
    }

    #[inline]
    fn of_rows(&mut self, values: &dyn Array, mut of_row: impl FnMut(&mut Self, usize) -> u32) -> Vec<u32> {
        let (mut groups, nulls) = (vec![0; values.len()], values.nulls());
        for (row, group) in groups.iter_mut().enumerate() {
            *group = match nulls.is_some_and(|nulls| nulls.is_null(row)) {
                true => *self.of_null.get_or_insert_with(|| next(&mut self.count)),
                false => of_row(self, row),
            };
        }
        groups
    }

    #[inline]
    fn of_text(&mut self, texts: &StringArray, row: usize) -> u32 {
        let ends = &texts.value_offsets()[row..row + 2];
        let (rest, len) = (&texts.value_data()[ends[0] as usize..], (ends[1] - ends[0]) as usize);
        if len < 16 {
            let word = match rest.first_chunk() {
                Some(word) => u128::from_le_bytes(*word),
                None => rest.iter().rfold(0, |word, byte| word << 8 | u128::from(*byte)),
            };
            return number(
                &mut self.short_texts,
                &mut self.count,
                word & !(u128::MAX << (8 * len)) | (len as u128) << 120,
            );
        }
        self.long_texts.get(&rest[..len]).copied().unwrap_or_else(|| {
            self.long_bytes += len;
            number(&mut self.long_texts, &mut self.count, rest[..len].into())
        })
    }
}
