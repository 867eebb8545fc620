//! Loads and copies of short byte strings.

/// The first 16 bytes, with zeros past the end.
#[inline]
pub fn word(bytes: &[u8]) -> u128 {
    match bytes.first_chunk() {
        Some(word) => u128::from_le_bytes(*word),
        None => bytes.iter().rfold(0, |word, byte| word << 8 | u128::from(*byte)),
    }
}

/// For a value that does not fit a block. Inlined, it would be merged with the copy of a block into one call for both.
#[inline(never)]
pub fn copy_long(value: &[u8], out: &mut [u8]) {
    out[..value.len()].copy_from_slice(value);
}
