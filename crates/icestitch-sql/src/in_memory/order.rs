//! Sorts rows by packing their keys and their numbers into single words.
//!
//! Each key takes only the bits that its range needs. Rows that tie in the bits that fit are then sorted in the same
//! way among themselves, where the ranges are narrower.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, downcast_integer_array, downcast_temporal_array};
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use icestitch_scan::{Error, Result};
use rayon::prelude::*;

/// So few rows are sorted by comparing them.
const FEW_ROWS: usize = 24;
/// Text that sheds only a few rows at each step would otherwise take a step for each.
const MOST_STEPS: usize = 12;
const ROWS_PER_TASK: usize = 1 << 15;
/// The bytes of a text that go into its rank.
const TEXT_BYTES: usize = 7;

/// The numbers of the rows in Arrow's order of the keys. Rows that tie keep their order. It runs on the current pool.
pub(crate) fn sorted_rows(keys: &[SortColumn], rows: usize) -> Result<Vec<u32>> {
    let rows = u32::try_from(rows).map_err(Error::internal)?;
    let sorter = Sorter { keys, comparator: LexicographicalComparator::try_new(keys)?, row_bits: bits(rows.into()) };
    let mut words: Vec<u64> = (0..rows).into_par_iter().with_min_len(ROWS_PER_TASK).map(u64::from).collect();
    sorter.sort(&mut words, 0, 0);
    Ok(words.par_iter().with_min_len(ROWS_PER_TASK).map(|word| sorter.row(*word) as u32).collect())
}

fn bits(number: u128) -> u32 {
    u128::BITS - number.leading_zeros()
}

struct Sorter<'a> {
    keys: &'a [SortColumn],
    comparator: LexicographicalComparator,
    /// The low bits of a word, which hold the number of its row.
    row_bits: u32,
}

impl Sorter<'_> {
    fn row(&self, word: u64) -> usize {
        (word & !(u64::MAX << self.row_bits)) as usize
    }

    /// The words are in the order of their rows, and tie in the keys before the `first`.
    fn sort(&self, words: &mut [u64], mut first: usize, steps: usize) {
        let (mut free, start) = (u64::BITS - self.row_bits, first);
        if words.len() > FEW_ROWS && steps < MOST_STEPS {
            if steps > 0 {
                words.iter_mut().for_each(|word| *word = self.row(*word) as u64);
            }
            while first < self.keys.len() && self.pack(words, &self.keys[first], &mut free) {
                first += 1;
            }
        }
        if (first, free) == (start, u64::BITS - self.row_bits) {
            return words.par_sort_by(|a, b| self.comparator.compare(self.row(*a), self.row(*b)));
        }
        if !words.is_sorted() {
            sort_words(words, rayon::current_num_threads());
        }
        if first < self.keys.len() {
            let ties = words.par_chunk_by_mut(|a, b| (a ^ b) >> self.row_bits == 0);
            ties.filter(|tie| tie.len() > 1).for_each(|tie| self.sort(tie, first, steps + 1));
        }
    }

    /// Puts as much of a key into the words as the `free` bits hold. Returns whether that tells all its values apart.
    fn pack(&self, words: &mut [u64], key: &SortColumn, free: &mut u32) -> bool {
        fn of<T: ArrowPrimitiveType>(
            values: &dyn Array,
            rank: impl Fn(T::Native) -> i128 + Sync,
        ) -> impl Fn(usize) -> i128 + Sync {
            let values: &[T::Native] = values.as_primitive::<T>().values();
            move |row| rank(values[row])
        }
        fn ranks<T: Copy + Into<i128> + Sync>(values: &[T]) -> impl Fn(usize) -> i128 + Sync {
            move |row| values[row].into()
        }
        let (values, packing) = (&*key.values, Packing { sorter: self, words, key, free });
        let of_float = |bits: i64| i128::from(bits ^ (bits >> 63 & i64::MAX));
        downcast_integer_array!(
            values => packing.put(ranks(values.values())),
            DataType::Decimal128(..) => packing.put(of::<Decimal128Type>(values, |digits| digits)),
            DataType::Float64 => packing.put(of::<Float64Type>(values, |value| of_float(value.to_bits().cast_signed()))),
            DataType::Float32 => packing.put(of::<Float32Type>(values, |value| of_float(i64::from(value.to_bits()) << 32) >> 32)),
            DataType::Boolean => packing.put(|row| values.as_boolean().value(row).into()),
            DataType::Utf8 => packing.put_text(&key.values),
            _ => downcast_temporal_array!(
                values => packing.put(ranks(values.values())),
                _ => false,
            )
        )
    }
}

struct Packing<'a> {
    sorter: &'a Sorter<'a>,
    words: &'a mut [u64],
    key: &'a SortColumn,
    free: &'a mut u32,
}

impl Packing<'_> {
    /// The rows that are not NULL.
    fn rows(&self) -> impl ParallelIterator<Item = usize> {
        let (nulls, sorter) = (self.key.values.nulls(), self.sorter);
        let rows = self.words.par_iter().with_min_len(ROWS_PER_TASK).map(|word| sorter.row(*word));
        rows.filter(move |row| nulls.is_none_or(|nulls| nulls.is_valid(*row)))
    }

    /// `rank` rises with the value.
    fn put(self, rank: impl Fn(usize) -> i128 + Sync) -> bool {
        let (sorter, nulls) = (self.sorter, self.key.values.nulls().filter(|nulls| nulls.null_count() > 0));
        let bounds = self.words.par_chunks(ROWS_PER_TASK).map(|words| {
            let (mut least, mut greatest) = (i128::MAX, i128::MIN);
            for row in
                words.iter().map(|word| sorter.row(*word)).filter(|row| nulls.is_none_or(|nulls| nulls.is_valid(*row)))
            {
                let rank = rank(row);
                (least, greatest) =
                    (if rank < least { rank } else { least }, if rank > greatest { rank } else { greatest });
            }
            (least, greatest)
        });
        let (least, greatest) = bounds.reduce(|| (i128::MAX, i128::MIN), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        if least > greatest {
            return true;
        }
        let SortOptions { descending, nulls_first } = self.key.options.unwrap_or_default();
        let range = greatest.abs_diff(least).saturating_add(nulls.is_some().into());
        let (first, of_null) = if nulls_first { (u128::from(nulls.is_some()), 0) } else { (0, range) };
        let (dropped, origin) = (bits(range).saturating_sub(*self.free), if descending { greatest } else { least });
        if *self.free == 0 || range == 0 {
            return range == 0;
        }
        *self.free -= bits(range) - dropped;
        let (row_mask, shift) = (!(u64::MAX << sorter.row_bits), *self.free + sorter.row_bits);
        self.words.par_chunks_mut(ROWS_PER_TASK).for_each(|words| {
            if nulls.is_none() && range <= u64::MAX.into() {
                // The usual key needs no wide arithmetic.
                let sign = if descending { u64::MAX } else { 1 };
                for word in words {
                    let place =
                        (rank((*word & row_mask) as usize) as u64).wrapping_sub(origin as u64).wrapping_mul(sign);
                    *word |= place >> dropped << shift;
                }
                return;
            }
            for word in words {
                let row = (*word & row_mask) as usize;
                let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
                let place = if is_null { of_null } else { rank(row).abs_diff(origin).saturating_add(first) };
                *word |= ((place >> dropped) as u64) << shift;
            }
        });
        dropped == 0
    }

    /// A text is ranked by its first bytes after those that all share, and then by its length.
    fn put_text(self, texts: &ArrayRef) -> bool {
        let texts = texts.as_string::<i32>();
        let Some(first) = self.rows().find_any(|_| true).map(|row| texts.value(row).as_bytes()) else { return true };
        let measure = |row| {
            let text = texts.value(row).as_bytes();
            (text.iter().zip(first).take_while(|(a, b)| a == b).count(), text.len())
        };
        let (shared, longest) =
            self.rows().map(measure).reduce(|| (usize::MAX, 0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        let used = (longest - shared).min(TEXT_BYTES);
        let is_whole = self.put(|row| {
            let rest = &texts.value(row).as_bytes()[shared..];
            let start = (0..used).fold(0, |start, at| start << 8 | u64::from(rest.get(at).copied().unwrap_or(0)));
            (start << 4 | rest.len().min(TEXT_BYTES + 1) as u64).into()
        });
        is_whole && longest - shared <= TEXT_BYTES
    }
}

/// Halves the words among the threads, and leaves each share to the standard library's sort, which beats Rayon's.
fn sort_words(words: &mut [u64], threads: usize) {
    if threads <= 1 || words.len() < ROWS_PER_TASK {
        return words.sort_unstable();
    }
    let (lower, _, upper) = words.select_nth_unstable(words.len() / 2);
    rayon::join(|| sort_words(lower, threads / 2), || sort_words(upper, threads - threads / 2));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, Float64Array, Int64Array, StringArray};
    use arrow::compute::cast;

    use super::*;

    fn key(rng: &mut fastrand::Rng, rows: usize) -> SortColumn {
        let (kind, nulls, width) = (rng.usize(..8), rng.u32(1..40), rng.u32(..64));
        let (prefix, texts) = ("shared/".repeat(rng.usize(..4)), ["", "a", "a\0", "ab", "é", "abcdefgh"]);
        let options = SortOptions::new(rng.bool(), rng.bool());
        let numbers: Int64Array =
            (0..rows).map(|_| (nulls > 20 || rng.u32(..nulls) > 0).then(|| rng.i64(..) >> width)).collect();
        let special = [-0.0, 0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let float = |number: i64| special.get(number as usize % 16).copied().unwrap_or(number as f64 / 7.0);
        let floats: Float64Array = numbers.iter().map(|number| number.map(float)).collect();
        let text = |number: i64| {
            (0..number.rem_euclid(5)).fold(prefix.clone(), |text, at| text + texts[(number >> at) as usize % 6])
        };
        let values: ArrayRef = match kind {
            0 => Arc::new(numbers),
            1 => Arc::new(floats),
            2 => cast(&floats, &DataType::Float32).unwrap(),
            3 => Arc::new(
                numbers.iter().map(|number| number.map(|n| i128::from(n) << 62 | 1)).collect::<Decimal128Array>(),
            ),
            4 => cast(&cast(&numbers, &DataType::Int32).unwrap(), &DataType::Date32).unwrap(),
            5 => cast(&numbers, &DataType::Binary).unwrap(),
            _ => Arc::new(numbers.iter().map(|number| number.map(text)).collect::<StringArray>()),
        };
        SortColumn { values, options: Some(options) }
    }

    #[test]
    fn the_order_is_that_of_a_stable_sort_by_arrows_comparison() {
        let mut rng = fastrand::Rng::with_seed(3);
        for case in 0..300 {
            let rows = if case == 0 { 70_000 } else { rng.usize(..1500) };
            let keys: Vec<_> = (0..rng.usize(1..4)).map(|_| key(&mut rng, rows)).collect();
            let (comparator, mut expected) =
                (LexicographicalComparator::try_new(&keys).unwrap(), Vec::from_iter(0..rows as u32));
            expected.sort_by(|a, b| comparator.compare(*a as usize, *b as usize));
            assert!(sorted_rows(&keys, rows).unwrap() == expected, "case {case}");
        }
    }
}
