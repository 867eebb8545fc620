//! Vectors of bits, eight to a byte with the lowest bit first.

#![allow(clippy::extra_unused_type_parameters)]

use super::isa::Isa;

/// The bits of each byte as floats.
pub(crate) static UNPACKED: [[f32; 8]; 256] = {
    let (mut table, mut at) = ([[0.0; 8]; 256], 0);
    while at < 8 * 256 {
        table[at / 8][at % 8] = ((at / 8) >> (at % 8) & 1) as f32;
        at += 1;
    }
    table
};

/// Gives each bit an element of its own, which is how [`Metric::Hamming`](crate::Metric::Hamming) takes vectors.
pub fn unpack_bits(bytes: &[u8]) -> Vec<f32> {
    Vec::from_iter(bytes.iter().map(|byte| UNPACKED[usize::from(*byte)])).into_flattened()
}

#[inline(always)]
unsafe fn count_differing<S: Isa>(query: &[u8], rows: &[u8], out: &mut [u32]) {
    let (words, rest) = query.as_chunks::<8>();
    for (row, out) in rows.chunks_exact(query.len()).zip(out) {
        let (others, other_rest) = row.as_chunks::<8>();
        let in_word = |(a, b): (&[u8; 8], &[u8; 8])| (u64::from_ne_bytes(*a) ^ u64::from_ne_bytes(*b)).count_ones();
        *out = words.iter().zip(others).map(in_word).sum::<u32>()
            + rest.iter().zip(other_rest).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>();
    }
}

dispatch! {
    /// For each of `rows`, the bits in which it differs from `query`.
    pub(crate) fn differing_bits = count_differing(query: &[u8], rows: &[u8], out: &mut [u32])
}
