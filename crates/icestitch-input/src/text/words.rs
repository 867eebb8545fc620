//! Finds bytes eight at a time, which for short fields beats a call of `memchr`.

const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);

/// The eight bytes at `at`, with zeros past the end. `None` if all are past it.
#[inline]
pub(crate) fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    let rest = bytes.get(at..).filter(|rest| !rest.is_empty())?;
    let padded = || rest.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
    Some(rest.first_chunk().map_or_else(padded, |word| u64::from_le_bytes(*word)))
}

/// The top bit of each byte of `word` that is `byte` in the bits of `mask`.
#[inline]
pub(crate) fn matching(word: u64, byte: u8, mask: u8) -> u64 {
    let differences = (word ^ u64::from_le_bytes([byte; 8])) & u64::from_le_bytes([mask; 8]);
    !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS)
}
