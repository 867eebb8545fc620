//! The mix of runs and bit-packed groups that holds levels and dictionary keys.

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::packing::{pack, unpack, wide_value};
use crate::error::{Result, corrupt};
use crate::format::thrift::{Decoder, put_varint};

enum Run<'a> {
    Repeated(u32),
    Packed(&'a [u8]),
}

/// Calls `visit` with each run that is not empty and its length, until `count` values are covered.
#[inline]
fn for_each_run(bytes: &[u8], width: u32, mut count: usize, mut visit: impl FnMut(Run, usize)) -> Result<()> {
    let cut_short = |_| corrupt("a page has fewer values than its header says");
    if width > 32 {
        return Err(corrupt("a bit width is over 32"));
    }
    let mut decoder = Decoder::new(bytes);
    while count > 0 {
        let header = decoder.varint().map_err(cut_short)?;
        let claimed = usize::try_from(header >> 1).unwrap_or(usize::MAX);
        let (run, len) = if header & 1 == 0 {
            let value = decoder.bytes(width.div_ceil(8) as usize).map_err(cut_short)?;
            (Run::Repeated(value.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte))), claimed.min(count))
        } else {
            // Some writers leave out the padding of the last group.
            let len = claimed.saturating_mul(8).min(count);
            (Run::Packed(decoder.bytes((len * width as usize).div_ceil(8)).map_err(cut_short)?), len)
        };
        if len > 0 {
            visit(run, len);
        }
        count -= len;
    }
    Ok(())
}

pub fn decode_keys(bytes: &[u8], width: u32, count: usize) -> Result<Vec<u32>> {
    if width == 0 {
        return Ok(vec![0; count]);
    }
    let (mut keys, mut at) = (vec![0; count], 0);
    for_each_run(bytes, width, count, |run, len| {
        let out = &mut keys[at..at + len];
        match run {
            Run::Repeated(key) => out.fill(key),
            // The bytes after the run let the unpacking load whole words.
            Run::Packed(packed) => unpack(&bytes[packed.as_ptr().addr() - bytes.as_ptr().addr()..], width, out),
        }
        at += len;
    })?;
    Ok(keys)
}

/// The keys at `places`, which ascend. It skips the others without decoding them.
pub fn pick_keys(bytes: &[u8], width: u32, places: &[u32]) -> Result<Vec<u32>> {
    let Some(last) = places.last().filter(|_| width > 0) else { return Ok(vec![0; places.len()]) };
    let (mut keys, mut start) = (Vec::with_capacity(places.len()), 0);
    for_each_run(bytes, width, *last as usize + 1, |run, len| {
        let within = places[keys.len()..].iter().map(|place| *place as usize - start).take_while(|place| *place < len);
        keys.extend(within.map(|place| match run {
            Run::Repeated(key) => key,
            Run::Packed(packed) => wide_value(packed, place, width as usize) as u32,
        }));
        start += len;
    })?;
    Ok(keys)
}

/// Decodes values of at most eight bits.
pub fn decode_levels(bytes: &[u8], width: u32, count: usize) -> Result<Vec<u8>> {
    let mut levels = Vec::with_capacity(count);
    for_each_run(bytes, width, count, |run, len| match run {
        Run::Repeated(level) => levels.resize(levels.len() + len, level as u8),
        Run::Packed(packed) => {
            let end = levels.len() + len;
            for group in packed.chunks(width as usize) {
                let word = group.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
                levels.extend_from_slice(&std::array::from_fn::<u8, 8, _>(|value| {
                    (word >> (value as u32 * width) & ((1 << width) - 1)) as u8
                }));
            }
            levels.truncate(end);
        }
    })?;
    Ok(levels)
}

/// Decodes levels of one bit. `None` stands for all ones.
pub fn decode_validity(bytes: &[u8], count: usize) -> Result<Option<BooleanBuffer>> {
    let mut valid = None;
    for_each_run(bytes, 1, count, |run, len| {
        if len == count && matches!(run, Run::Repeated(1)) {
            return;
        }
        let valid = valid.get_or_insert_with(|| BooleanBufferBuilder::new(count));
        match run {
            Run::Repeated(level) => valid.append_n(len, level != 0),
            Run::Packed(packed) => valid.append_packed_range(0..len, packed),
        }
    })?;
    Ok(valid.map(|mut valid| valid.finish()))
}

pub fn put_run(value: u32, width: u32, len: usize, out: &mut Vec<u8>) {
    put_varint(out, (len as u64) << 1);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

fn put_groups_header(groups: usize, out: &mut Vec<u8>) {
    put_varint(out, (groups as u64) << 1 | 1);
}

/// The length of the run that starts `values`. Whole blocks are compared first, which vectorizes.
fn run_len<T: Copy + Eq>(values: &[T]) -> usize {
    let is_uniform = |block: &&[T; 8]| block.iter().fold(true, |same, value| same & (*value == values[0]));
    let whole = values.as_chunks().0.iter().take_while(is_uniform).count() * 8;
    if whole == 0 { 0 } else { whole + values[whole..].iter().take_while(|value| **value == values[0]).count() }
}

pub fn encode<T: Copy + Eq + Into<u32>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    // A shorter run saves less than the two headers that it costs, and slows decoding.
    let min_run = (64 / width as usize).max(16);
    let put_packed = |values: &[T], out: &mut Vec<u8>| {
        if !values.is_empty() {
            put_groups_header(values.len().div_ceil(8), out);
            pack(values, width, out);
        }
    };
    let (mut written, mut at) = (0, 0);
    while at < values.len() {
        let len = run_len(&values[at..]);
        if len >= min_run {
            put_packed(&values[written..at], out);
            put_run(values[at].into(), width, len, out);
            at += len;
            written = at;
        } else {
            at += 8;
        }
    }
    put_packed(&values[written..], out);
}

/// Encodes a bitmap as levels of one bit. Its bytes are already bit-packed groups.
pub fn encode_validity(valid: &BooleanBuffer, out: &mut Vec<u8>) {
    match valid.count_set_bits() {
        0 => return put_run(0, 1, valid.len(), out),
        set if set == valid.len() => return put_run(1, 1, valid.len(), out),
        _ => (),
    }
    let buffer = valid.sliced();
    let mut bytes = buffer[..valid.len().div_ceil(8)].to_vec();
    if let (Some(last), spare @ 1..) = (bytes.last_mut(), valid.len() % 8) {
        *last &= (1 << spare) - 1;
    }
    let put_packed = |groups: &[u8], out: &mut Vec<u8>| {
        if !groups.is_empty() {
            put_groups_header(groups.len(), out);
            out.extend_from_slice(groups);
        }
    };
    let (mut written, mut at, whole) = (0, 0, valid.len() / 8);
    while at < whole {
        let len = if matches!(bytes[at], 0 | 0xff) { run_len(&bytes[at..whole]) } else { 0 };
        if len > 0 {
            put_packed(&bytes[written..at], out);
            put_run(u32::from(bytes[at] & 1), 1, len * 8, out);
            written = at + len;
        }
        at += len.max(1);
    }
    put_packed(&bytes[written..], out);
}
