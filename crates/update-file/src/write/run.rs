//! Neighbouring chunks of one source, which the sink copies as one range so that nobody reads them.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use super::aids::Aids;
use super::copy::copy_column;
use super::file::FileWriter;
use crate::error::Result;
use crate::format::chunk::Chunk;
use crate::format::{ALIGNMENT, MAGIC};
use crate::read::{Column, Reader};

/// Appends a range of the file at a location to a sink. A file that ends before the range does must be an error.
pub type CopyRange<W> = fn(&mut W, &str, Range<u64>) -> io::Result<()>;

/// S3 copies nothing shorter, and short runs are quicker to fetch together than one by one.
const MIN_RUN_BYTES: u64 = 5 << 20;
/// Between two chunks lies our padding, or the copy of a chunk's metadata that some writers put after it.
const MAX_GAP: u64 = 1 << 10;

/// Consecutive columns of one row group. No other column lies between them, so a run holds no overwritten value.
pub struct Run {
    location: String,
    pub file: Reader,
    pub row_group: usize,
    pub columns: Range<usize>,
    /// Where the first of the columns goes in the new schema.
    pub first_target: usize,
    bytes: Range<u64>,
}

fn is_close(end: u64, next_start: u64) -> bool {
    next_start.checked_sub(end).is_some_and(|gap| gap <= MAX_GAP)
}

impl Run {
    /// A run of one column, unless only its pages can tell what the new file must say about it.
    pub fn new(location: &str, file: &Reader, row_group: usize, column: Column, target: usize) -> Result<Option<Self>> {
        let chunks = file.file.column(column.0)?.chunks_of(row_group)?;
        let Some((first, last)) = chunks.first().zip(chunks.last()) else { return Ok(None) };
        let (bytes, columns) = (first.start..last.bytes().end, column.0..column.0 + 1);
        let is_known = bytes.end <= file.file.footer.start
            && chunks.windows(2).all(|pair| is_close(pair[0].bytes().end, pair[1].start))
            && chunks.iter().all(|chunk| chunk.dictionary_len > 0 || !chunk.has_dictionary())
            && !file.file.may_hide_compression()?;
        let (location, file) = (location.to_owned(), file.clone());
        Ok(is_known.then_some(Self { location, file, row_group, columns, first_target: target, bytes }))
    }

    /// Takes in `next` if it continues this run.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let continues = Arc::ptr_eq(&self.file.file, &next.file.file)
            && self.columns.end == next.columns.start
            && is_close(self.bytes.end, next.bytes.start);
        if continues {
            (self.columns.end, self.bytes.end) = (next.columns.end, next.bytes.end);
        }
        continues
    }

    pub fn is_worth_copying(&self) -> bool {
        self.bytes.end - self.bytes.start >= MIN_RUN_BYTES
    }

    pub fn copy_into<W: Write>(&self, out: &mut FileWriter<W>, copy: CopyRange<W>) -> Result<()> {
        let (source, mut leaves) = (&self.file.file, Vec::new());
        let aids =
            Aids::fetch(&self.file, &Vec::from_iter(self.columns.clone().map(|column| (column, self.row_group))))?;
        for ((target, column), aids) in (self.first_target..).zip(self.columns.clone()).zip(aids) {
            let meta = source.column(column)?;
            let chunks = copy_column(meta, self.row_group, &source.row_group_rows(self.row_group), &[], aids);
            let chunks = chunks.map_err(|error| error.in_column(meta.schema.name()))?;
            leaves.extend(chunks.into_iter().enumerate().map(|(leaf, chunk)| (target, leaf, chunk)));
        }
        let is_aligned = leaves.iter().any(|(.., chunk)| chunk.phase.is_some());
        let gap = if is_aligned { self.bytes.start.wrapping_sub(out.position()) % ALIGNMENT } else { 0 };
        // Even one byte that is written between two runs makes S3 take 5 MiB from us, so the source's zeros are used.
        let follows_zeros = leaves.first().is_some_and(|(.., chunk)| chunk.phase.is_some());
        let borrowed = if gap > 0 && follows_zeros && gap <= self.padding_before()? { gap } else { 0 };
        out.pad(gap - borrowed)?;
        let shift = (out.position() + borrowed).wrapping_sub(self.bytes.start);
        out.copy(self.bytes.start - borrowed..self.bytes.end, |sink, range| copy(sink, &self.location, range))?;

        for (target, leaf, mut encoded) in leaves {
            encoded.chunk.start = encoded.chunk.start.wrapping_add(shift);
            out.list_chunk(target, leaf, encoded);
        }
        Ok(())
    }

    /// The bytes between the run and the chunk before it.
    fn padding_before(&self) -> Result<u64> {
        let (column, row_group) = match (self.columns.start, self.row_group) {
            (0, 0) => return Ok(self.bytes.start.saturating_sub(MAGIC.len() as u64)),
            (0, row_group) => (self.file.file.columns() - 1, row_group - 1),
            (column, row_group) => (column - 1, row_group),
        };
        let before = self.file.file.column(column)?.chunks_of(row_group)?.last().map(Chunk::bytes);
        Ok(before.map_or(0, |before| self.bytes.start.saturating_sub(before.end)))
    }
}
