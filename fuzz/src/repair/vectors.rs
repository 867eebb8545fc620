//! The centroid blob and the graph blob. Their headers start alike.

use super::{count, put, put_crc, word};

const HEADER_LEN: usize = 128;

fn seal_head(blob: &mut [u8], head_end: usize, len: usize) -> Option<()> {
    put(blob, 16, &(len as u64).to_le_bytes())?;
    put_crc(blob, 12, 16..head_end)
}

/// The bytes in an element of a vector, and the two bytes of the header that follow that field.
fn coding(blob: &[u8]) -> Option<[usize; 3]> {
    let [element, bits, last] = (*blob.get(37..)?.first_chunk::<3>()?).map(usize::from);
    (bits <= 8).then_some([if element == 0 { 4 } else { 1 }, bits, last])
}

/// Repairs the length, and the checksums of the head, of each list and of each vector.
pub fn centroid_index(blob: &mut [u8]) -> Option<()> {
    let (dimension, lists, [element, bits, width]) = (count(blob, 24)?, count(blob, 32)?, coding(blob)?);
    let code_len = ((dimension + width).checked_sub(1)?.checked_div(width)? * bits).div_ceil(8);
    let directory = HEADER_LEN + 4 * dimension * (1 + (1usize << bits) + lists);
    let head_end = (directory + 8 * lists).next_multiple_of(64);

    let (mut end, mut rows) = (head_end, Vec::new());
    for line in (0..lists).map(|list| directory + 8 * list) {
        let (start, len) = (end, count(blob, line)?);
        let numbers = start + len.next_multiple_of(64) * code_len;
        end = (numbers + 4 * len).next_multiple_of(64);
        put_crc(blob, line + 4, start..end)?;
        for index in 0..len {
            rows.push(word(blob, numbers + 4 * index)? as u32);
        }
    }
    let vector_len = dimension * element;
    seal_head(blob, head_end, end + rows.len() * (vector_len + 4))?;
    for row in rows {
        let crc = crc32fast::hash(blob.get(end..end + vector_len)?) ^ row;
        put(blob, end + vector_len, &crc.to_le_bytes())?;
        end += vector_len + 4;
    }
    Some(())
}

/// Repairs the length, and the checksums of the head and of each block.
pub fn graph(blob: &mut [u8]) -> Option<()> {
    let (dimension, rows, nodes) = (count(blob, 24)?, count(blob, 28)?, count(blob, 32)?);
    let (code_dimension, entries, [element, bits, degree]) = (count(blob, 68)?, count(blob, 72)?, coding(blob)?);
    let record = |elements: usize, bits: usize| ((elements * bits).div_ceil(8) + 4).next_multiple_of(64);
    let head = [4 * dimension, 4 * entries, code_dimension * record(dimension, 8)];
    let head_end = head.into_iter().fold(HEADER_LEN, |end, len| end.next_multiple_of(64) + len);

    let code_len = if bits == 0 { 0 } else { record(code_dimension, bits) };
    let sections = [(4 * degree, nodes), (code_len, nodes), (dimension * element, nodes), (4, nodes), (8, rows)];
    let (mut end, mut checksums) = (head_end, Vec::<u8>::new());
    for (item_len, items) in sections {
        let start = end.next_multiple_of(64);
        end = start + item_len * items;
        if let Some(fitting) = 16_384usize.checked_div(item_len) {
            let blocks = blob.get(start..end)?.chunks(item_len << fitting.max(1).ilog2());
            checksums.extend(blocks.flat_map(|block| crc32fast::hash(block).to_le_bytes()));
        }
    }
    let start = end.next_multiple_of(64);
    seal_head(blob, head_end, start + checksums.len())?;
    put(blob, start, &checksums)
}

/// The input has a root before its cell, and a root has no checksum.
pub fn tree(input: &mut [u8]) -> Option<()> {
    let root_len = usize::from(u16::from_le_bytes(*input.first_chunk()?));
    let blob = input.get_mut(2 + root_len..)?;
    let (width, lists) = (count(blob, 16)?, count(blob, 20)?);
    let directory = 24;
    let head_end = (directory + (12 + 4 * width) * lists).next_multiple_of(64);
    let mut end = head_end;
    for line in (0..lists).map(|list| directory + 12 * list) {
        let (start, rows) = (end, count(blob, line)?);
        end += (rows.next_multiple_of(64) * width / 8 + rows * (16 + width / 2)).next_multiple_of(64);
        put_crc(blob, line + 4, start..end)?;
    }
    put_crc(blob, 12, 16..head_end)
}
