//! Chooses the encoding and the compression of a chunk's values, by trying them on samples.

use std::ops::Range;

use super::dictionary::Dictionary;
use super::values::Plain;
use crate::encoding::codec::Codec;
use crate::encoding::narrow::Numbers;
use crate::encoding::{delta, hybrid, packing};
use crate::error::Result;
use crate::format::encoding::{DELTA_BINARY_PACKED, PLAIN, RLE_DICTIONARY};
use crate::schema::{Leaf, Physical};

/// Less than this is not worth aligning or compressing.
pub const SMALL_BYTES: usize = 256;
/// The size of each sample.
const TRIAL_BYTES: usize = 2 << 10;
/// What costs time to decode must bring the size below this share.
const WORTHWHILE: f64 = 0.8;

pub enum Coding {
    Plain,
    /// Plain, for booleans: one bit each.
    Bits,
    Dictionary(Dictionary),
    Delta,
}

/// The values of a chunk, with the way in which they will be stored.
pub struct Coded<'a> {
    values: &'a Plain,
    pub coding: Coding,
}

impl<'a> Coded<'a> {
    pub fn choose(leaf: &Leaf, values: &'a Plain, delta_integers: bool) -> Self {
        let coding = match leaf.physical {
            Physical::Boolean => Coding::Bits,
            _ => Dictionary::build(leaf, values).map_or(Coding::Plain, Coding::Dictionary),
        };
        let portable = Self { values, coding };
        if !delta_integers || !matches!(leaf.physical, Physical::Int32 | Physical::Int64) {
            return portable;
        }
        let delta = Self { values, coding: Coding::Delta };
        let size = |coded: &Self| coded.samples().iter().map(|(_, stands_for)| stands_for).sum::<f64>();
        if size(&delta) < size(&portable) * WORTHWHILE { delta } else { portable }
    }

    pub fn encoding(&self) -> i32 {
        match self.coding {
            Coding::Plain | Coding::Bits => PLAIN,
            Coding::Dictionary(_) => RLE_DICTIONARY,
            Coding::Delta => DELTA_BINARY_PACKED,
        }
    }

    pub fn dictionary(&self) -> Option<&Plain> {
        match &self.coding {
            Coding::Dictionary(dictionary) => Some(&dictionary.values),
            _ => None,
        }
    }

    /// How many values from `start` on go in a page of about `bytes`. A page is decoded whole, so a value that takes
    /// less than a byte counts as one.
    pub fn fitting(&self, start: usize, bytes: usize) -> usize {
        match &self.coding {
            Coding::Dictionary(dictionary) => bytes * 8 / dictionary.key_width().max(8) as usize,
            Coding::Delta => bytes / 4,
            Coding::Plain | Coding::Bits => self.values.fitting(start, bytes),
        }
    }

    pub fn encode(&self, range: Range<usize>, out: &mut Vec<u8>) {
        let plain = &self.values.bytes[self.values.byte_range(range.clone())];
        match &self.coding {
            Coding::Plain => self.values.put(range, out),
            Coding::Bits => packing::pack(plain, 1, out),
            Coding::Dictionary(dictionary) => {
                out.push(dictionary.key_width() as u8);
                hybrid::encode(&dictionary.keys[range], dictionary.key_width(), out);
            }
            Coding::Delta if self.values.width == 4 => delta::encode::<4>(plain, out),
            Coding::Delta => delta::encode::<8>(plain, out),
        }
    }

    /// The shape of the values, if a narrow frame takes at most a byte more for each than `codec` does.
    pub fn narrows(&self, leaf: &Leaf, codec: Codec) -> Result<Option<Numbers>> {
        let numbers = Numbers { width: leaf.width, is_big_endian: leaf.physical == Physical::Fixed };
        if !matches!(self.coding, Coding::Plain) || !numbers.can_narrow() || self.values.size < 4 * TRIAL_BYTES {
            return Ok(None);
        }
        let sample = self.samples().swap_remove(0).0;
        let (narrow, plain) = (numbers.compress(&sample, 0).len(), sample.len());
        let pays =
            (narrow as f64) < plain as f64 * WORTHWHILE && narrow <= codec.compress(sample)?.len() + plain / leaf.width;
        Ok(pays.then_some(numbers))
    }

    pub fn shrinks_with(&self, codec: Codec) -> Result<bool> {
        let (mut before, mut after) = (0.0, 0.0);
        for (sample, stands_for) in self.samples() {
            let len = sample.len();
            let ratio = if len < SMALL_BYTES { 1.0 } else { codec.compress(sample)?.len() as f64 / len as f64 };
            before += stands_for;
            after += stands_for * ratio;
        }
        Ok(after < before * WORTHWHILE)
    }

    /// Encoded samples of the values and of the dictionary, each with the size of what it stands for.
    fn samples(&self) -> Vec<(Vec<u8>, f64)> {
        let (count, mut sample, mut sampled) = (self.values.len(), Vec::new(), 0);
        // The ends of a column are often unlike the rest, so each half is sampled in its middle.
        for half in [0..count / 2, count / 2..count].into_iter().filter(|half| !half.is_empty()) {
            let len = self.fitting(half.start, TRIAL_BYTES).clamp(1, half.len());
            let start = half.start + (half.len() - len) / 2;
            self.encode(start..start + len, &mut sample);
            sampled += len;
        }
        let stands_for = (sample.len() * count) as f64 / sampled.max(1) as f64;
        let dictionary = self.dictionary().map(|values| {
            let mut start = Vec::new();
            values.put(0..values.fitting(0, 2 * TRIAL_BYTES).clamp(1, values.len()), &mut start);
            start.truncate(2 * TRIAL_BYTES);
            (start, values.size as f64)
        });
        [(sample, stands_for)].into_iter().chain(dictionary).collect()
    }
}
