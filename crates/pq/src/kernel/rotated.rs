//! The arithmetic of rotated codes. The compiler vectorizes these loops for the function that they are inlined into.

#![allow(clippy::extra_unused_type_parameters)]

use super::ROUNDER;
use super::isa::Isa;

/// Sums are kept apart in this many lanes, since the compiler may not reorder additions of floats.
const LANES: usize = 16;

#[inline(always)]
unsafe fn butterflies<S: Isa>(factors: &[f32], passes: usize, values: &mut [f32], spare: &mut [f32]) {
    let (len, half) = (values.len(), values.len() / 2);
    let pass = |from: &[f32], to: &mut [f32]| {
        for ((pair, a), b) in to.as_chunks_mut::<2>().0.iter_mut().zip(&from[..half]).zip(&from[half..]) {
            *pair = [a + b, a - b];
        }
    };
    for factors in factors.chunks_exact(len) {
        values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
        for _ in 0..passes / 2 {
            pass(values, spare);
            pass(spare, values);
        }
    }
}

#[inline(always)]
unsafe fn on_levels<S: Isa>(values: &[f32], inverse_step: f32, levels: &mut [u8]) -> [f32; 2] {
    let (mut along, mut magnitudes) = ([0.0; LANES], [0.0; LANES]);
    for (values, levels) in values.as_chunks::<LANES>().0.iter().zip(levels.as_chunks_mut::<LANES>().0) {
        for lane in 0..LANES {
            let rounded = (values[lane] * inverse_step + 15.5).clamp(0.0, 31.0) + ROUNDER;
            levels[lane] = rounded.to_bits() as u8;
            along[lane] += values[lane] * (rounded - ROUNDER - 15.5);
            magnitudes[lane] += values[lane].abs();
        }
    }
    [along.iter().sum(), magnitudes.iter().sum()]
}

/// # Safety
///
/// The CPU has `S`.
#[inline(always)]
unsafe fn nibble_product<S: Isa>(values: &[f32], code: &[u8]) -> f32 {
    let (low, high) = values.split_at(code.len());
    assert!(high.len() == code.len() && code.len().is_multiple_of(LANES));
    // SAFETY: every register lies within a chunk of `LANES` elements, which is a multiple of any register's.
    unsafe {
        let mut sums = [S::splat(0.0); 2];
        let halves = low.as_chunks::<LANES>().0.iter().zip(high.as_chunks::<LANES>().0);
        for ((low, high), code) in halves.zip(code.as_chunks::<LANES>().0) {
            let nibbles = [code.map(|byte| byte & 15), code.map(|byte| byte >> 4)];
            for at in (0..LANES).step_by(S::LANES) {
                for ((sum, values), nibbles) in sums.iter_mut().zip([low, high]).zip(&nibbles) {
                    *sum =
                        S::mul_add(S::load(values.as_ptr().add(at)), S::load_widened(nibbles.as_ptr().add(at)), *sum);
                }
            }
        }
        S::sum(S::add(sums[0], sums[1]))
    }
}

/// What turns a row's product with its signs into a score that the true one is unlikely to be below.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    /// Whether the row's squared length counts: 1 or 0.
    pub square_weight: f32,
    /// Multiplies the length of the signs' error.
    pub margin: f32,
    pub width: f32,
}

#[inline(always)]
unsafe fn bounded<S: Isa>(bound: Bound, products: &[f32], squares: &[u8], scales: &[u8], out: &mut [f32]) {
    let factors = squares.as_chunks::<4>().0.iter().zip(scales.as_chunks::<4>().0);
    for ((out, product), (square, scale)) in out.iter_mut().zip(products).zip(factors) {
        let (square, scale) = (f32::from_le_bytes(*square), f32::from_le_bytes(*scale));
        let error = (scale * scale * bound.width - square).abs().sqrt();
        *out = bound.square_weight * square + 2.0 * scale * product - bound.margin * error;
    }
}

#[inline(always)]
unsafe fn to_shorts<S: Isa>(values: &[f32], factor: f32, out: &mut [u8]) {
    for (value, out) in values.iter().zip(out.as_chunks_mut::<2>().0) {
        *out = ((value * factor + ROUNDER).to_bits() as u16).to_le_bytes();
    }
}

dispatch! {
    /// For each vector of `factors`: multiplies by it, then makes an even number of `passes` of a Hadamard transform.
    pub(crate) fn rotate = butterflies(factors: &[f32], passes: usize, values: &mut [f32], spare: &mut [f32])
}
dispatch! {
    /// Rounds to 32 levels around zero. Returns the values' products with those levels and with their signs.
    pub(crate) fn round_to_32 = on_levels(values: &[f32], inverse_step: f32, levels: &mut [u8]) -> [f32; 2]
}
dispatch! {
    /// The product of the first half of `values` with the low nibbles, and of the second half with the high ones.
    pub(crate) fn dot_nibbles = nibble_product(values: &[f32], code: &[u8]) -> f32
}
dispatch! {
    /// `products` are negated, as tables give them.
    pub(crate) fn lower_bounds = bounded(bound: Bound, products: &[f32], squares: &[u8], scales: &[u8], out: &mut [f32])
}
dispatch! {
    /// Rounds `values * factor` to signed 16-bit integers.
    pub(crate) fn round_to_shorts = to_shorts(values: &[f32], factor: f32, out: &mut [u8])
}
