//! Vectors as an index stores them: losslessly, in the narrowest type that holds every element.

use rayon::prelude::*;

use crate::kernel::{ROUNDER, distance};
use crate::{Kernel, Metric};

/// The stored type of a vector's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Element {
    /// A little-endian IEEE 754 single.
    F32,
    /// A whole number from 0 to 255, as in pixels and image descriptors.
    U8,
    /// A whole number from -128 to 127.
    I8,
    /// A little-endian IEEE 754 half.
    F16,
    /// The upper half of a single, which is known as bfloat16.
    Bf16,
    /// 0 or 1. A byte holds eight, lowest bit first.
    Bit,
}

/// The halves below this many steps have no exponent.
const SUBNORMAL_HALVES: u32 = 1 << 10;
const HALF_STEP: f32 = 1.0 / (1 << 24) as f32;
/// The difference between the biases of the two exponents, in its place in a half.
const HALF_REBIAS: u32 = (127 - 15) << 10;

#[inline(always)]
fn low_byte(value: f32) -> u8 {
    (value + ROUNDER).to_bits() as u8
}

/// Right only for a value that a finite half holds. It has no branch, so the compiler vectorizes it.
#[inline(always)]
fn to_half(value: f32) -> u16 {
    let is_subnormal = value.abs() < SUBNORMAL_HALVES as f32 * HALF_STEP;
    let (steps, rebiased) = (value.abs() / HALF_STEP + ROUNDER, (value.to_bits() >> 13).wrapping_sub(HALF_REBIAS));
    ((if is_subnormal { steps.to_bits() } else { rebiased }) & 0x7fff | value.to_bits() >> 16 & 0x8000) as u16
}

#[inline(always)]
fn from_half(half: u16) -> f32 {
    let size = u32::from(half & 0x7fff);
    let bits = if size < SUBNORMAL_HALVES { (size as f32 * HALF_STEP).to_bits() } else { (size + HALF_REBIAS) << 13 };
    f32::from_bits(bits | u32::from(half & 0x8000) << 16)
}

impl Element {
    pub(crate) const ALL: [Self; 6] = [Self::F32, Self::U8, Self::I8, Self::F16, Self::Bf16, Self::Bit];

    /// Returns the narrowest type that holds all the values exactly.
    pub fn narrowest(values: &[f32]) -> Self {
        fn all(values: &[f32], holds: impl Fn(f32) -> bool + Sync) -> bool {
            values.par_chunks(1 << 14).all(|chunk| chunk.iter().fold(true, |all, &value| all & holds(value)))
        }
        match () {
            () if all(values, |value| value == 0.0 || value == 1.0) => Self::Bit,
            () if all(values, |value| f32::from(low_byte(value)) == value) => Self::U8,
            () if all(values, |value| f32::from(low_byte(value) as i8) == value) => Self::I8,
            () if all(values, |value| value.to_bits() as u16 == 0) => Self::Bf16,
            () if all(values, |value| value.abs() <= 65_504.0 && from_half(to_half(value)) == value) => Self::F16,
            () => Self::F32,
        }
    }

    /// Returns the bytes in a vector of so many elements.
    #[inline]
    pub fn bytes(self, dimension: usize) -> usize {
        (dimension * self.bits()).div_ceil(8)
    }

    #[inline(always)]
    pub(crate) const fn bits(self) -> usize {
        [32, 8, 8, 16, 16, 1][self as usize]
    }

    /// Returns `f32`, `u8`, `i8`, `f16`, `bf16` or `bit`.
    pub fn name(self) -> &'static str {
        ["f32", "u8", "i8", "f16", "bf16", "bit"][self as usize]
    }

    /// Returns the number that stands for the type in stored formats.
    pub fn code(self) -> u8 {
        self as u8
    }

    /// The inverse of [`code`](Self::code).
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    /// The version of a graph or of lists with this type and `metric`. Older releases read what needs nothing newer.
    pub fn format_version(self, metric: Metric) -> u32 {
        if matches!(self, Self::F32 | Self::U8) && metric != Metric::Hamming { 1 } else { 2 }
    }

    /// Stores a vector whose elements this type holds.
    ///
    /// # Panics
    ///
    /// If `out` is not exactly the stored length.
    pub fn write(self, vector: &[f32], out: &mut [u8]) {
        assert_eq!(out.len(), self.bytes(vector.len()));
        fn each<const N: usize>(vector: &[f32], out: &mut [u8], stored: impl Fn(f32) -> [u8; N]) {
            out.as_chunks_mut().0.iter_mut().zip(vector).for_each(|(out, value)| *out = stored(*value));
        }
        match self {
            Self::F32 => out.copy_from_slice(bytemuck::cast_slice(vector)),
            Self::U8 | Self::I8 => each(vector, out, |value| [low_byte(value)]),
            Self::F16 => each(vector, out, |value| to_half(value).to_le_bytes()),
            Self::Bf16 => each(vector, out, |value| ((value.to_bits() >> 16) as u16).to_le_bytes()),
            Self::Bit => out.iter_mut().zip(vector.chunks(8)).for_each(|(out, eight)| {
                *out = eight.iter().rfold(0, |byte, bit| byte << 1 | u8::from(*bit != 0.0));
            }),
        }
    }

    /// The element `at` of a stored vector.
    #[inline(always)]
    pub(crate) fn read(self, row: &[u8], at: usize) -> f32 {
        let pair = || u16::from_le_bytes(row.as_chunks().0[at]);
        match self {
            Self::F32 => f32::from_le_bytes(row.as_chunks().0[at]),
            Self::U8 => row[at].into(),
            Self::I8 => (row[at] as i8).into(),
            Self::F16 => from_half(pair()),
            Self::Bf16 => f32::from_bits(u32::from(pair()) << 16),
            Self::Bit => (row[at / 8] >> (at % 8) & 1).into(),
        }
    }
}

/// Stored vectors, one after another, at any alignment.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    bytes: &'a [u8],
    pub(crate) dimension: usize,
    pub(crate) element: Element,
}

impl<'a> Rows<'a> {
    /// Views bytes as vectors.
    #[inline]
    pub fn new(bytes: &'a [u8], dimension: usize, element: Element) -> Self {
        Self { bytes, dimension, element }
    }

    /// Views a row-major matrix.
    #[inline]
    pub fn floats(values: &'a [f32], dimension: usize) -> Self {
        Self::new(bytemuck::cast_slice(values), dimension, Element::F32)
    }

    /// Writes the true distance from `query` to each row of `ids`: NaN where the metric does not accept a vector.
    ///
    /// # Panics
    ///
    /// If the query has the wrong length, an id is out of range, or `out` is not as long as `ids`.
    #[inline]
    pub fn distances(self, kernel: Kernel, metric: Metric, query: &[f32], ids: &[u32], out: &mut [f32]) {
        distance::distances(kernel, metric, query, self, ids, out);
    }

    #[inline(always)]
    pub(crate) fn row(self, id: usize) -> &'a [u8] {
        let len = self.element.bytes(self.dimension);
        &self.bytes[id * len..][..len]
    }
}
