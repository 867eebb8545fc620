//! Zstandard frames for plain numbers of which only a few bytes vary, as ids, times and amounts do.
//!
//! Such a frame stores the varying bytes of each number as they are, and repeats its other bytes from the number before.
//! Every sequence of a block is then the same, and takes no bits. Any Zstandard decoder reads the frame, and this one
//! reads and writes it about ten times as fast, since it needs no entropy coding.

use super::bytes::word;

/// The magic number, and the flags of a single segment whose size follows in four bytes.
const FRAME_START: [u8; 5] = [0x28, 0xb5, 0x2f, 0xfd, 0xa0];
const RAW_BLOCK: usize = 0;
const COMPRESSED_BLOCK: usize = 2;
/// The low bits of a three-byte header of literals that are stored as they are.
const RAW_LITERALS: usize = 0b1100;
/// Says that the literal length, the offset and the match length are each the same in all sequences.
const CONSTANT_SEQUENCES: u8 = 0x54;
const SHORTEST_MATCH: usize = 3;
const MAX_WIDTH: usize = 16;
const MAX_BLOCK_BYTES: usize = 64 << 10;
/// Fewer numbers are not worth a block. The first block has exactly these, since it spells out the offset in each.
const SHORTEST_RUN: usize = 8;
/// About what it costs to end one run and start the next.
const BREAK_BYTES: usize = 24;
/// The numbers that show how many bytes vary.
const SAMPLED: usize = 512;

/// The shape of the numbers at the end of a page.
#[derive(Clone, Copy, Debug)]
pub struct Numbers {
    pub width: usize,
    pub is_big_endian: bool,
}

impl Numbers {
    pub fn can_narrow(self) -> bool {
        (SHORTEST_MATCH + 1..=MAX_WIDTH).contains(&self.width)
    }

    /// The number of low bytes to store that makes the frame smallest.
    fn varying(self, values: &[u8]) -> usize {
        let (count, mut differing) = (SAMPLED.min(values.len() / self.width), [0; MAX_WIDTH + 1]);
        let number = |at: usize| match word(&values[at * self.width..]) {
            word if self.is_big_endian => word.swap_bytes() >> (128 - 8 * self.width),
            word => word & low_bytes(self.width),
        };
        (1..count)
            .for_each(|at| differing[MAX_WIDTH - (number(at - 1) ^ number(at)).leading_zeros() as usize / 8] += 1);
        let cost = |low: &usize| count * low + BREAK_BYTES * differing[low + 1..].iter().sum::<usize>();
        (1..=self.width - SHORTEST_MATCH).min_by_key(cost).unwrap_or(1)
    }

    /// A frame of `page`, whose numbers begin at `start`.
    pub fn compress(self, page: &[u8], start: usize) -> Vec<u8> {
        let cells = Cells { width: self.width, varying: self.varying(&page[start..]) };
        // A cell is the varying bytes of a number and the steady ones that follow, which may be those of the next.
        let start = if self.is_big_endian { start + cells.width - cells.varying } else { start };
        let mut frame = Frame { bytes: Vec::with_capacity(page.len()), last_header: 0 };
        frame.bytes.extend(FRAME_START.into_iter().chain((page.len() as u32).to_le_bytes()));
        let (mut written, mut at, mut is_first) = (0, start + cells.width, true);
        while at < page.len() {
            let most = if is_first { SHORTEST_RUN } else { MAX_BLOCK_BYTES / MAX_WIDTH };
            let count = cells.run_len(&page[at - cells.width..], most);
            if count < SHORTEST_RUN {
                at += (count + 1) * cells.width;
                continue;
            }
            frame.put_raw(&page[written..at]);
            frame.put_run(cells, &page[at..], count, is_first);
            at += count * cells.width;
            (written, is_first) = (at, false);
        }
        frame.put_raw(&page[written..]);
        if frame.last_header == 0 {
            frame.start_block(RAW_BLOCK, 0);
        }
        frame.bytes[frame.last_header] |= 1;
        frame.bytes
    }
}

#[derive(Clone, Copy)]
struct Cells {
    width: usize,
    varying: usize,
}

fn low_bytes(count: usize) -> u128 {
    u128::MAX >> (128 - 8 * count)
}

impl Cells {
    fn steady(self) -> u128 {
        low_bytes(self.width) & !low_bytes(self.varying)
    }

    /// How many of the cells after the first have its steady bytes, up to `most`.
    fn run_len(self, bytes: &[u8], most: usize) -> usize {
        let (first, steady, most) = (word(bytes), self.steady(), most.min(bytes.len() / self.width - 1));
        match self.width {
            8 => {
                let cells = &bytes.as_chunks().0[1..=most];
                let change = |cell: &[u8; 8]| (u64::from_le_bytes(*cell) ^ first as u64) & steady as u64;
                // Whole blocks are compared first, which vectorizes.
                let is_steady = |block: &&[[u8; 8]; 32]| block.iter().fold(0, |all, cell| all | change(cell)) == 0;
                let whole = cells.as_chunks().0.iter().take_while(is_steady).count() * 32;
                whole + cells[whole..].iter().take_while(|cell| change(cell) == 0).count()
            }
            width => (1..=most).take_while(|cell| (word(&bytes[cell * width..]) ^ first) & steady == 0).count(),
        }
    }

    /// Copies the varying bytes of `count` cells. `out` has room for a word more.
    fn narrow(self, cells: &[u8], count: usize, out: &mut [u8]) {
        fn longs<const VARYING: usize>(cells: &[u8], count: usize, out: &mut [u8]) {
            let pairs = out.as_chunks_mut::<VARYING>().0.iter_mut().zip(&cells.as_chunks::<8>().0[..count]);
            pairs.for_each(|(out, cell)| out.copy_from_slice(&cell[..VARYING]));
        }
        match self.width {
            8 => [longs::<1>, longs::<2>, longs::<3>, longs::<4>, longs::<5>][self.varying - 1](cells, count, out),
            width => (0..count).for_each(|cell| {
                out[cell * self.varying..][..MAX_WIDTH].copy_from_slice(&word(&cells[cell * width..]).to_le_bytes());
            }),
        }
    }

    /// The reverse of [`Self::narrow`].
    fn widen(self, literals: &[u8], count: usize, steady: u128, out: &mut [u8]) {
        fn longs<const VARYING: usize>(literals: &[u8], count: usize, steady: u64, out: &mut [u8]) {
            for (out, low) in out.as_chunks_mut().0.iter_mut().zip(&literals.as_chunks::<VARYING>().0[..count]) {
                let mut cell = [0; 8];
                cell[..VARYING].copy_from_slice(low);
                *out = (u64::from_le_bytes(cell) | steady).to_le_bytes();
            }
        }
        let (longs, low) = ([longs::<1>, longs::<2>, longs::<3>, longs::<4>, longs::<5>], low_bytes(self.varying));
        match self.width {
            8 => longs[self.varying - 1](literals, count, steady as u64, out),
            width => (0..count).for_each(|cell| {
                let whole = word(&literals[cell * self.varying..]) & low | steady;
                out[cell * width..][..MAX_WIDTH].copy_from_slice(&whole.to_le_bytes());
            }),
        }
    }

    /// The sequences of a block of `count` cells.
    fn sequences(self, count: usize, is_first: bool) -> Vec<u8> {
        let mut bytes = if count < 0x80 { vec![count as u8] } else { vec![0x80 + (count >> 8) as u8, count as u8] };
        // The offset 1 repeats the last one, and the others are stored plus three.
        let offset = if is_first { self.width as u64 + 3 } else { 1 };
        let (code, matched) = (offset.ilog2(), self.width - self.varying - SHORTEST_MATCH);
        bytes.extend([CONSTANT_SEQUENCES, self.varying as u8, code as u8, matched as u8]);
        let bits = (0..SHORTEST_RUN).fold(1, |bits, _| bits << code | (offset - (1 << code)));
        bytes.extend(&bits.to_le_bytes()[..=bits.ilog2() as usize / 8]);
        bytes
    }
}

struct Frame {
    bytes: Vec<u8>,
    last_header: usize,
}

impl Frame {
    fn start_block(&mut self, kind: usize, len: usize) {
        self.last_header = self.bytes.len();
        self.bytes.extend(&(len << 3 | kind << 1).to_le_bytes()[..3]);
    }

    fn put_raw(&mut self, bytes: &[u8]) {
        for block in bytes.chunks(MAX_BLOCK_BYTES) {
            self.start_block(RAW_BLOCK, block.len());
            self.bytes.extend_from_slice(block);
        }
    }

    fn put_run(&mut self, cells: Cells, bytes: &[u8], count: usize, is_first: bool) {
        let (sequences, literals) = (cells.sequences(count, is_first), count * cells.varying);
        self.start_block(COMPRESSED_BLOCK, 3 + literals + sequences.len());
        self.bytes.extend(&(literals << 4 | RAW_LITERALS).to_le_bytes()[..3]);
        let start = self.bytes.len();
        self.bytes.resize(start + literals + MAX_WIDTH, 0);
        cells.narrow(bytes, count, &mut self.bytes[start..]);
        self.bytes.truncate(start + literals);
        self.bytes.extend(sequences);
    }
}

fn three_bytes(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|&[low, middle, high]| u32::from_le_bytes([low, middle, high, 0]) as usize)
}

/// The `len` bytes of a frame that [`Numbers::compress`] could have written. Any other is left to a whole decoder.
pub fn decompress(frame: &[u8], len: usize) -> Option<Vec<u8>> {
    let (size, mut rest) = frame.strip_prefix(&FRAME_START)?.split_first_chunk()?;
    if u32::from_le_bytes(*size) as usize != len || len / MAX_WIDTH > frame.len() {
        return None;
    }
    let (mut out, mut offset) = (Vec::new(), None);
    loop {
        let header = three_bytes(rest)?;
        let block = rest.get(3..3 + (header >> 3)).filter(|block| block.len() <= MAX_BLOCK_BYTES.min(len))?;
        match header >> 1 & 3 {
            RAW_BLOCK => {
                out.reserve_exact((len + MAX_WIDTH).checked_sub(out.len())?);
                out.extend_from_slice(block);
            }
            COMPRESSED_BLOCK => expand(block, &mut offset, &mut out, len)?,
            _ => return None,
        }
        rest = &rest[3 + block.len()..];
        if header & 1 == 1 {
            return (rest.is_empty() && out.len() == len).then_some(out);
        }
    }
}

fn expand(block: &[u8], offset: &mut Option<usize>, out: &mut Vec<u8>, len: usize) -> Option<()> {
    let header = three_bytes(block).filter(|header| header & 0xf == RAW_LITERALS)?;
    let (literals, sequences) = (&block[3..], block.get(3 + (header >> 4)..)?);
    let (count, varying, matched) = match *sequences {
        [count @ ..0x80, _, varying, _, matched, ..] => (usize::from(count), varying, matched),
        [high, low, _, varying, _, matched, ..] => (usize::from(high & 0x7f) << 8 | usize::from(low), varying, matched),
        _ => return None,
    };
    let (varying, is_first) = (usize::from(varying), offset.is_none());
    let cells = Cells { width: varying + usize::from(matched) + SHORTEST_MATCH, varying };
    let (start, end) = (out.len(), out.len() + count * cells.width);
    let most = if is_first { SHORTEST_RUN } else { MAX_BLOCK_BYTES / MAX_WIDTH };
    let is_ours = varying > 0
        && cells.width <= MAX_WIDTH
        && *offset.get_or_insert(cells.width) == cells.width
        && (SHORTEST_RUN..=most).contains(&count)
        && count * varying == header >> 4
        && end <= len
        && sequences == cells.sequences(count, is_first);
    let before = start.checked_sub(cells.width).filter(|_| is_ours)?;
    let steady = word(&out[before..]) & cells.steady();
    out.resize(end + MAX_WIDTH, 0);
    cells.widen(literals, count, steady, &mut out[start..]);
    out.truncate(end);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Some bytes of levels, and numbers that stay near one another and now and then jump.
    fn page(rng: &mut fastrand::Rng) -> (Numbers, Vec<u8>, usize) {
        let numbers = Numbers { width: rng.usize(4..=16), is_big_endian: rng.bool() };
        let mut page: Vec<u8> = (0..rng.usize(..20)).map(|_| rng.u8(..)).collect();
        let (start, spread, jumps) = (page.len(), low_bytes(rng.usize(1..=numbers.width)), rng.u32(1..2000));
        let mut high = 0;
        for _ in 0..rng.usize(..).checked_rem(1 << rng.u32(..15)).unwrap_or(0) {
            high = if rng.u32(..jumps) == 0 { rng.u128(..) } else { high };
            let mut value = (high ^ rng.u128(..=spread)).to_le_bytes()[..numbers.width].to_vec();
            if numbers.is_big_endian {
                value.reverse();
            }
            page.extend(value);
        }
        (numbers, page, start)
    }

    #[test]
    fn both_decoders_give_the_page_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (numbers, page, start) = page(&mut rng);
            let frame = numbers.compress(&page, start);
            assert_eq!(zstd::decode_all(&frame[..]).unwrap(), page, "{numbers:?}");
            assert_eq!(decompress(&frame, page.len()).unwrap(), page, "{numbers:?}");
        }
    }

    #[test]
    fn a_changed_frame_is_declined_or_means_the_same_to_zstd() {
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(2), 0);
        for _ in 0..3000 {
            let (numbers, page, start) = page(&mut rng);
            let mut frame = numbers.compress(&page[..page.len().min(start + 40 * numbers.width)], start);
            let (len, at) = (zstd::decode_all(&frame[..]).unwrap().len(), rng.usize(..frame.len()));
            frame[at] ^= 1 << rng.u8(..8);
            if let Some(ours) = decompress(&frame, len) {
                assert_eq!(zstd::bulk::decompress(&frame, len).unwrap(), ours);
                accepted += 1;
            }
        }
        assert!(accepted > 1000);
    }

    #[test]
    fn rising_ids_take_little_more_than_a_byte() {
        let page: Vec<u8> = (5_000_000..5_004_096i64).flat_map(i64::to_le_bytes).collect();
        assert!(Numbers { width: 8, is_big_endian: false }.compress(&page, 0).len() < 4096 * 9 / 8);
    }
}
