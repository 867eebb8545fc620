//! Decides whether a dictionary pays, and builds it.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use super::values::Plain;
use crate::encoding::packing::width_for;
use crate::schema::{Leaf, integer};

/// Reading a single row costs the whole dictionary, which is why it is kept small.
const MAX_BYTES: usize = 1 << 20;
const SAMPLE_LEN: usize = 1024;
/// A sample has about four if a dictionary of numbers just fits.
const LEAST_REPEATS: usize = 5;

pub struct Dictionary {
    pub values: Plain,
    pub keys: Vec<u32>,
}

impl Dictionary {
    /// `None` unless the dictionary and the keys together save a quarter of the plain size.
    pub fn build(leaf: &Leaf, values: &Plain) -> Option<Self> {
        if values.len() < 2 {
            return None;
        }
        let (firsts, keys) = match values.width {
            4 => number_keys::<4>(leaf, values),
            8 => number_keys::<8>(leaf, values),
            _ => hashed_keys(values, |index| values.word(index)),
        }?;
        let dictionary = Self { values: values.pick(&firsts), keys };
        let bytes = dictionary.values.size + values.len() * dictionary.key_width() as usize / 8;
        (bytes <= values.size / 4 * 3).then_some(dictionary)
    }

    /// At least one bit, since not every reader takes a width of zero.
    pub fn key_width(&self) -> u32 {
        width_for(self.values.len() as u32 - 1).max(1)
    }
}

/// The index of each distinct value's first use, and the key of every value.
type Keys = (Vec<usize>, Vec<u32>);

fn number_keys<const WIDTH: usize>(leaf: &Leaf, values: &Plain) -> Option<Keys> {
    let numbers = values.bytes.as_chunks::<WIDTH>().0;
    let number = |index: usize| integer(&numbers[index]);
    if leaf.is_signed_number() && !leaf.is_float() {
        let range = numbers.iter().map(|value| integer(value));
        let (min, max) = range.fold((i64::MAX, i64::MIN), |(min, max), value| (min.min(value), max.max(value)));
        // Integers from a narrow range index a table directly, which is several times as fast as hashing them.
        if max.abs_diff(min) < (numbers.len() / 2).min(MAX_BYTES / WIDTH) as u64 {
            let (mut table, mut firsts) = (vec![u32::MAX; max.abs_diff(min) as usize + 1], Vec::new());
            let keys = numbers.iter().enumerate().map(|(index, value)| {
                let key = &mut table[(integer(value) - min) as usize];
                if *key == u32::MAX {
                    *key = firsts.len() as u32;
                    firsts.push(index);
                }
                *key
            });
            let keys = keys.collect();
            return Some((firsts, keys));
        }
    }
    hashed_keys(values, |index| Some(number(index)))
}

/// `short` gives a value as a number, if it fits one.
fn hashed_keys<T: Hash + Eq>(values: &Plain, short: impl Fn(usize) -> Option<T>) -> Option<Keys> {
    if !sample_repeats(values) {
        return None;
    }
    let (mut budget, prefix) = (MAX_BYTES.min(values.size / 4 * 3), if values.width == 0 { 4 } else { 0 });
    let (mut by_number, mut by_bytes) = (HashMap::default(), HashMap::default());
    let (mut firsts, mut keys) = (Vec::new(), Vec::with_capacity(values.len()));
    for index in 0..values.len() {
        let next = firsts.len() as u32;
        let key = match short(index) {
            Some(number) => by_number.get(&number).copied().unwrap_or_else(|| *by_number.entry(number).or_insert(next)),
            None if index > 0 && values.value(index) == values.value(index - 1) => keys[index - 1],
            None => *by_bytes.entry(values.value(index)).or_insert(next),
        };
        if key == next {
            budget = budget.checked_sub(prefix + values.value(index).len())?;
            firsts.push(index);
        }
        keys.push(key);
    }
    Some((firsts, keys))
}

/// A cheap test that spares most columns the hashing. A sample of `s` values from `d` distinct ones has about
/// `s² / 2d` repeats, so one with almost none comes from more values than a dictionary may hold.
fn sample_repeats(values: &Plain) -> bool {
    let stride = values.len() / SAMPLE_LEN;
    if stride < 2 {
        return true;
    }
    // The jitter keeps values that come round at a fixed period from hiding.
    let jitter = |step: usize| {
        let mixed = (step as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) as usize % stride
    };
    let sample: HashSet<_> = (0..SAMPLE_LEN).map(|step| values.value(step * stride + jitter(step))).collect();
    SAMPLE_LEN - sample.len() >= LEAST_REPEATS
}
