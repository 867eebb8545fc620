//! Bit packing, least significant bit first. Eight values of `w` bits take exactly `w` bytes.

/// Fills `out` with values of `width` bits, at most 32. Bits past the end of `packed` read as zero.
pub fn unpack(packed: &[u8], width: u32, out: &mut [u32]) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(packed, out),)*
                _ => out.fill(0),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
}

/// With a constant width each value is one unaligned load, a shift and a mask, and no bounds check is left.
fn unpack_groups<const WIDTH: usize>(packed: &[u8], out: &mut [u32]) {
    let group = |bytes: &[u8]| -> [u32; 8] {
        std::array::from_fn(|value| {
            let bit = value * WIDTH;
            let word = bytes[bit / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            (word >> (bit % 8) & ((1 << WIDTH) - 1)) as u32
        })
    };
    // A load reaches up to eight bytes past its group, so the last groups are read from a padded copy.
    let direct = (packed.len().saturating_sub(8) / WIDTH).min(out.len() / 8);
    let (head, tail) = out.split_at_mut(direct * 8);
    for (index, out) in head.as_chunks_mut().0.iter_mut().enumerate() {
        *out = group(&packed[index * WIDTH..][..WIDTH + 8]);
    }
    for (index, out) in (direct..).zip(tail.chunks_mut(8)) {
        let rest = packed.get(index * WIDTH..).unwrap_or_default();
        let (mut padded, len) = ([0; 40], rest.len().min(WIDTH));
        padded[..len].copy_from_slice(&rest[..len]);
        out.copy_from_slice(&group(&padded)[..out.len()]);
    }
}

/// One value of at most 64 bits.
pub fn wide_value(packed: &[u8], index: usize, width: usize) -> u64 {
    let bit = index * width;
    let word = match packed[bit / 8..].first_chunk() {
        Some(word) => u128::from_le_bytes(*word),
        None => packed[bit / 8..].iter().rfold(0, |sum, &byte| sum << 8 | u128::from(byte)),
    };
    (word >> (bit % 8) & ((1 << width) - 1)) as u64
}

/// Appends `values` at `width` bits each, padded with zeros to a multiple of eight values.
pub fn pack<T: Copy + Into<u32>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    let end = out.len() + values.len().div_ceil(8) * width as usize;
    out.reserve(end - out.len() + 4);
    let (mut pending, mut bits) = (0u64, 0);
    for &value in values {
        pending |= u64::from(value.into()) << bits;
        bits += width;
        if bits >= 32 {
            out.extend((pending as u32).to_le_bytes());
            (pending, bits) = (pending >> 32, bits - 32);
        }
    }
    out.extend((pending as u32).to_le_bytes());
    out.resize(end, 0);
}

/// The bits that values up to `max` need.
pub fn width_for(max: u32) -> u32 {
    u32::BITS - max.leading_zeros()
}
