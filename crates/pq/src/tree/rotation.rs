//! A random rotation, after which every element of a vector is about as large as any other.

use crate::Kernel;
use crate::kernel::rotated;

const ROUNDS: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Rotation {
    /// For each round and element, a sign times what keeps the length through that round.
    factors: Vec<f32>,
}

impl Rotation {
    /// Vectors are padded with zeros to whole registers.
    pub(super) fn width_for(dimension: usize) -> usize {
        dimension.next_multiple_of(32)
    }

    pub(super) fn stored_len(width: usize) -> usize {
        ROUNDS * width / 8
    }

    pub(super) fn random(dimension: usize, seed: u64) -> Self {
        let mut bits = vec![0; Self::stored_len(Self::width_for(dimension))];
        fastrand::Rng::with_seed(seed).fill(&mut bits);
        Self::from_bits(&bits)
    }

    pub(super) fn from_bits(bits: &[u8]) -> Self {
        let size = 0.5f32.powi(passes(8 * bits.len() / ROUNDS) as i32 / 2);
        let factor = |at: usize| if bits[at / 8] >> (at % 8) & 1 == 1 { -size } else { size };
        Self { factors: (0..8 * bits.len()).map(factor).collect() }
    }

    pub(super) fn to_bits(&self) -> Vec<u8> {
        let byte = |eight: &[f32]| eight.iter().rev().fold(0, |byte, factor| byte << 1 | u8::from(*factor < 0.0));
        self.factors.chunks(8).map(byte).collect()
    }

    pub(super) fn width(&self) -> usize {
        self.factors.len() / ROUNDS
    }

    /// Both slices have the rotation's width.
    pub(super) fn apply(&self, values: &mut [f32], spare: &mut [f32]) {
        rotated::rotate(Kernel::current(), &self.factors, passes(self.width()), values, spare);
    }
}

/// About enough for every element to reach every other. An even number scales by a power of two, which rounds nothing.
fn passes(width: usize) -> usize {
    width.ilog2() as usize / 2 * 2
}
