//! Integer dot products of a quantized query with scalar codes.

use super::ROUNDER;
use super::isa::Isa;
use crate::Bits;
use crate::scalar_quantizer::{ScalarQuery, TRAILER, bias_of, step_of};

/// Scores four records at a time, so that they share the loads of the weights and one reduction across lanes.
///
/// # Safety
///
/// The CPU has `S`.
#[inline(always)]
unsafe fn by_fours<S: Isa, const NIBBLES: bool>(query: &ScalarQuery, records: &[u8], ids: &[u32], out: &mut [f32]) {
    let (weights, len) = (query.weights(), query.record_len);
    assert!(len >= 64 && len.is_multiple_of(64) && ids.len() == out.len());
    assert!(weights.len() >= if NIBBLES { 2 * len } else { len });
    macro_rules! score {
        ($ids:expr) => {{
            let mut starts = [records.as_ptr(); 4];
            for (start, id) in starts.iter_mut().zip($ids) {
                *start = records[id as usize * len..][..len].as_ptr();
            }
            // SAFETY: each start has `len` bytes, a multiple of any register, and the weights were checked above.
            unsafe {
                let mut sums = [S::splat_u64(0); 4];
                let mut at = 0;
                while at < len {
                    let low = S::load_ints(weights.as_ptr().add(at));
                    let high = if NIBBLES { S::load_ints(weights.as_ptr().add(len + at)) } else { low };
                    for (sum, start) in sums.iter_mut().zip(starts) {
                        let bytes = S::load_ints(start.add(at));
                        *sum = match NIBBLES {
                            true => S::dot_nibbles(*sum, S::nibbles(bytes), [low, high]),
                            false => S::dot_bytes(*sum, bytes, low),
                        };
                    }
                    at += S::BYTES;
                }
                let (sums, mut scores) = (S::sum_four(sums), [0.0; 4]);
                for i in 0..4 {
                    let trailer = starts[i].add(len - TRAILER).cast::<u32>().read_unaligned();
                    scores[i] = bias_of(trailer) + step_of(trailer) * (sums[i] as f32 * query.unit + query.offset);
                }
                scores
            }
        }};
    }
    let ((fours, rest), (out_fours, out_rest)) = (ids.as_chunks::<4>(), out.as_chunks_mut::<4>());
    for (&ids, out) in fours.iter().zip(out_fours) {
        *out = score!(ids);
    }
    if let Some(last) = rest.len().checked_sub(1) {
        let scores: [f32; 4] = score!([rest[0], rest[last / 2], rest[last], rest[last]]);
        (out_rest[0], out_rest[last / 2], out_rest[last]) = (scores[0], scores[1], scores[2]);
    }
}

/// # Safety
///
/// The CPU has `S`.
#[inline(always)]
unsafe fn any_records<S: Isa>(query: &ScalarQuery, records: &[u8], ids: &[u32], out: &mut [f32]) {
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        match query.bits {
            Bits::Four => by_fours::<S, true>(query, records, ids, out),
            Bits::Eight => by_fours::<S, false>(query, records, ids, out),
        }
    }
}

// The compiler vectorizes these loops itself, for the features of the function that they are inlined into.
#[allow(clippy::extra_unused_type_parameters)]
#[inline(always)]
unsafe fn largest<S: Isa>(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |most, value| most.max(value.abs().to_bits())))
}

#[allow(clippy::extra_unused_type_parameters)]
#[inline(always)]
unsafe fn rounded<S: Isa>(values: &[f32], factor: f32, out: &mut [u8]) -> i32 {
    let mut sum = 0;
    for (value, out) in values.iter().zip(out) {
        *out = (value * factor + ROUNDER).to_bits() as u8;
        sum += i32::from(*out as i8);
    }
    sum
}

/// # Safety
///
/// The CPU has `S`.
#[inline(always)]
unsafe fn on_grid<S: Isa>(values: &[f32], step: f32, top: u8, levels: &mut [u8]) -> [f32; 2] {
    let (inverse, middle) = (step.recip(), f32::from(top) / 2.0);
    for (value, level) in values.iter().zip(levels.iter_mut()) {
        *level = ((value * inverse + middle).clamp(0.0, top.into()) + ROUNDER).to_bits() as u8;
    }
    let levels = &levels[..values.len()];
    let whole = values.len() / S::LANES * S::LANES;
    // SAFETY: both slices have at least `whole` elements.
    let [mut squares, mut along] = unsafe {
        let (mut squares, mut along) = (S::splat(0.0), S::splat(0.0));
        for at in (0..whole).step_by(S::LANES) {
            let (value, level) = (S::load(values.as_ptr().add(at)), S::load_widened(levels.as_ptr().add(at)));
            let error = S::sub(S::mul_add(level, S::splat(step), S::splat(-middle * step)), value);
            (squares, along) = (S::mul_add(error, error, squares), S::mul_add(error, value, along));
        }
        [S::sum(squares), S::sum(along)]
    };
    for (value, &level) in values[whole..].iter().zip(&levels[whole..]) {
        let error = (f32::from(level) - middle) * step - value;
        (squares, along) = (squares + error * error, along + error * value);
    }
    [squares, along]
}

dispatch! {
    pub(crate) fn score = any_records(query: &ScalarQuery, records: &[u8], ids: &[u32], out: &mut [f32])
}
dispatch! {
    /// Returns the largest magnitude, which is not finite if any value is not.
    pub(crate) fn largest_magnitude = largest(values: &[f32]) -> f32
}
dispatch! {
    /// Rounds `values * factor` to signed bytes, and returns their sum.
    pub(crate) fn round_to_bytes = rounded(values: &[f32], factor: f32, out: &mut [u8]) -> i32
}
dispatch! {
    /// Rounds to levels `0..=top`, centred on zero. Returns the error's squared norm and its product with the values.
    pub(crate) fn round_to_levels = on_grid(values: &[f32], step: f32, top: u8, levels: &mut [u8]) -> [f32; 2]
}
