//! Reads the rows of a text file on all cores.
//!
//! The text is cut at line ends, and each chunk is read as if it were a file. A cut may lie inside a row. That chunk
//! then fails, so it and the later ones are put back and read in order, which also finds the true place of any error.

use std::collections::VecDeque;

use icestitch_storage::query_pool;

use super::stream::TextStream;
use crate::error::Result;
use crate::input::BATCH_BYTES;

/// A chunk of this size stays in a core's cache while its columns are gone through.
const CHUNK_BYTES: usize = 512 << 10;
/// Wide rows get larger chunks, or the cost of each array would outweigh that of its values.
const CHUNK_BYTES_PER_COLUMN: usize = 8 << 10;
const CHUNKS_PER_THREAD: usize = 8;

pub(crate) struct Chunks<T> {
    stream: TextStream,
    /// The line before which the rows end.
    end: u64,
    /// A character that comes in pairs within a row.
    quote: Option<u8>,
    ready: VecDeque<T>,
    /// How many blocks to read in order before the next try, and how many after the next failure.
    in_order: (usize, usize),
    has_ended: bool,
}

impl<T: Send> Chunks<T> {
    pub(crate) fn new(stream: TextStream, end: u64, quote: Option<u8>) -> Self {
        Self { stream, end, quote, ready: VecDeque::new(), in_order: (0, 1), has_ended: false }
    }

    /// What `read` makes of the next block of rows, which may have none. It is told whether its stream is only a chunk.
    pub(crate) fn next(
        &mut self,
        columns: usize,
        read: impl Fn(&mut TextStream, bool) -> Result<T> + Sync,
    ) -> Result<Option<T>> {
        if self.ready.is_empty() && self.in_order.0 == 0 {
            self.read_ahead((columns * CHUNK_BYTES_PER_COLUMN).clamp(CHUNK_BYTES, BATCH_BYTES / 8), &read)?;
        }
        if let Some(block) = self.ready.pop_front() {
            return Ok(Some(block));
        }
        if self.has_ended || self.stream.line >= self.end {
            return Ok(None);
        }
        self.in_order.0 = self.in_order.0.saturating_sub(1);
        // The last block is an empty one, so that `read` always gets to see the end of the file.
        self.has_ended = self.stream.rest().is_empty() && !self.stream.read_more()?;
        read(&mut self.stream, false).map(Some)
    }

    fn read_ahead(&mut self, bytes: usize, read: &(impl Fn(&mut TextStream, bool) -> Result<T> + Sync)) -> Result<()> {
        let count = (CHUNKS_PER_THREAD * CHUNK_BYTES / bytes).max(2) * query_pool().current_num_threads();
        let mut slots: Vec<Option<(TextStream, Option<T>)>> = (0..count).map(|_| None).collect();
        query_pool().in_place_scope(|scope| {
            for slot in &mut slots {
                let Some(mut chunk) = self.stream.cut(bytes, self.quote)? else { break };
                scope.spawn(move |_| {
                    let block = read(&mut chunk, true).ok().filter(|_| chunk.rest().is_empty());
                    *slot = Some((chunk, block));
                });
            }
            Result::Ok(())
        })?;
        let mut unread = Vec::new();
        for (chunk, block) in slots.into_iter().flatten() {
            match block.filter(|_| unread.is_empty()) {
                Some(block) => self.ready.push_back(block),
                None => unread.push(chunk),
            }
        }
        self.in_order = if unread.is_empty() { (0, 1) } else { (self.in_order.1, 2 * self.in_order.1) };
        self.stream.put_back(unread);
        Ok(())
    }
}

/// The columns of a chunk stay with the core that has its text. Those of any other block are shared out.
pub(crate) fn columns_per_task(is_chunk: bool) -> usize {
    if is_chunk { usize::MAX / 4 } else { 1 }
}
