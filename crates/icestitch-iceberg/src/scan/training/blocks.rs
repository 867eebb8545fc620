//! Decides which rows a shard reads into each of its buffers, by their numbers in scan order.
//!
//! The rows are cut into blocks, and the blocks are shuffled. That sequence of rows is cut into equal shards, and each
//! shard into buffers. Every worker computes the same sequence, so they share the rows without talking.

use std::ops::Range;

/// How many stretches of the table a buffer mixes, at least.
const BLOCKS_PER_BUFFER: u64 = 32;

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64. It is spelled out because a seed must give the same order in every release and on every machine.
pub(super) struct Random(u64);

impl Random {
    /// Each `stream` of a seed is independent of the others.
    pub(super) fn new(seed: u64, stream: u64) -> Self {
        Self(Self(Self(seed).next() ^ stream).next())
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STEP);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Moves on as a shuffle of so many items would.
    pub(super) fn skip_shuffle(&mut self, items: u64) {
        self.0 = self.0.wrapping_add(STEP.wrapping_mul(items.saturating_sub(1)));
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, ((u128::from(self.next()) * (last as u128 + 1)) >> 64) as usize);
        }
    }
}

/// The buffers of one shard. Each is ranges of row numbers, in ascending order.
pub(super) struct Buffers {
    /// The shard's blocks, last first.
    blocks: Vec<Range<u64>>,
    buffer_rows: u64,
    /// The rows that are in no buffer yet.
    pub(super) left: u64,
    /// Whether a single last row joins the buffer before it.
    pub(super) absorbs_last: bool,
}

impl Buffers {
    pub(super) fn new(total: u64, buffer_rows: u64, (shard, shards): (u64, u64), seed: Option<u64>) -> Self {
        let edge = |shard: u64| (u128::from(total) * u128::from(shard) / u128::from(shards)) as u64;
        let own = edge(shard)..edge(shard + 1);
        let (left, absorbs_last) = (own.end - own.start, false);
        let Some(seed) = seed else { return Self { blocks: vec![own], buffer_rows, left, absorbs_last } };

        let block_rows = (buffer_rows.min(total / shards) / BLOCKS_PER_BUFFER).max(1);
        let mut order: Vec<u64> = (0..total.div_ceil(block_rows)).collect();
        Random::new(seed, 0).shuffle(&mut order);
        let (mut blocks, mut before) = (Vec::new(), 0);
        for start in order.into_iter().map(|block| block * block_rows) {
            let after = before + block_rows.min(total - start);
            let (from, to) = (own.start.max(before), own.end.min(after));
            if from < to {
                blocks.push(start + (from - before)..start + (to - before));
            }
            before = after;
        }
        blocks.reverse();
        Self { blocks, buffer_rows, left, absorbs_last }
    }
}

impl Iterator for Buffers {
    type Item = Vec<Range<u64>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut ranges, mut room) = (Vec::new(), self.buffer_rows);
        room += u64::from(self.absorbs_last && self.left == room.saturating_add(1));
        self.left = self.left.saturating_sub(room);
        while room > 0
            && let Some(block) = self.blocks.pop()
        {
            let end = block.end.min(block.start.saturating_add(room));
            room -= end - block.start;
            ranges.extend((block.start < end).then_some(block.start..end));
            self.blocks.extend((end < block.end).then_some(end..block.end));
        }
        ranges.sort_unstable_by_key(|range| range.start);
        (!ranges.is_empty()).then_some(ranges)
    }
}
