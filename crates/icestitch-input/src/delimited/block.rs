//! Reads rows in blocks of one batch's size, each row with exactly the header's fields.

use super::layout::Layout;
use super::rows::{Cells, Rows};
use crate::error::{Result, quoted};
use crate::input::{BATCH_BYTES, BATCH_ROWS};
use crate::text::stream::{TextFile, TextStream};

pub(super) struct Block {
    cells: Cells,
    width: usize,
    /// The line on which each row starts.
    pub(super) lines: Vec<u64>,
    pub(super) blank_rows: u64,
    /// Those after the last row. At the end of the file they are not worth a note, unless they could be rows of NULLs.
    pub(super) empty_lines: u64,
}

impl Block {
    /// Each row's field in a column, and whether it was quoted.
    pub(super) fn column(&self, column: usize) -> impl Iterator<Item = (&str, bool)> + Clone {
        (0..self.lines.len()).map(move |row| self.cells.raw(row * self.width + column))
    }

    /// The fields of the last row, without the space around them.
    pub(super) fn last_row(&self) -> Vec<&str> {
        (self.cells.len().saturating_sub(self.width)..self.cells.len()).map(|cell| self.cells.trimmed(cell)).collect()
    }
}

/// How the rows of one file are read.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    delimiter: u8,
    width: usize,
    /// The fields up to the last one that has a name. A row may lack the others.
    named: usize,
    /// Whether `""` makes a row of one that would be blank. It does not where every field has quotes.
    quotes_mark_row: bool,
    /// The line before which the rows end.
    end: u64,
}

impl Blocks {
    /// With the stream of the rows.
    pub(super) fn open(file: &TextFile, layout: &Layout, end: u64) -> Result<(Self, TextStream)> {
        let (mut stream, mut header) = (file.stream_at(layout.first_line)?, Cells::default());
        if layout.has_header {
            Rows::new(&mut stream, layout.delimiter).read_row(&mut header)?;
        }
        let quotes_mark_row = layout.names.len() == 1 || (0..header.len()).any(|cell| !header.raw(cell).1);
        let named = layout.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok((Self { delimiter: layout.delimiter, width: layout.names.len(), named, quotes_mark_row, end }, stream))
    }

    /// A block with no rows is the end.
    pub(super) fn read(&self, stream: &mut TextStream) -> Result<Block> {
        let (mut rows, mut blank_rows) = (Rows::new(stream, self.delimiter), 0);
        let (mut cells, mut lines, mut empty_lines) = (Cells::default(), Vec::new(), 0);
        while lines.len() < BATCH_ROWS
            && cells.text.len() + 8 * cells.len() < BATCH_BYTES
            && rows.stream.line < self.end
            && let Some(line) = rows.read_row(&mut cells)?
        {
            let first = lines.len() * self.width;
            let is_marked = || self.quotes_mark_row && (first..cells.len()).any(|cell| cells.raw(cell).1);
            if !cells.is_blank_from(first) || is_marked() {
                self.check_width(&cells, first).map_err(|problem| rows.stream.file.error_at(line, problem))?;
                blank_rows += std::mem::take(&mut empty_lines);
                lines.push(line);
            } else if self.width == 1 || cells.len() - first > 1 {
                blank_rows += 1;
            } else {
                empty_lines += 1;
            }
            cells.resize(lines.len() * self.width);
        }
        Ok(Block { cells, width: self.width, lines, blank_rows, empty_lines })
    }

    /// Refuses the row that starts at cell `first`, unless padding or cutting it loses nothing.
    fn check_width(&self, cells: &Cells, first: usize) -> Result<(), String> {
        let (count, width) = (cells.len() - first, self.width);
        let advice = if count < self.named {
            "the file may be truncated, or end in a note that is no part of the table"
        } else if count > width && !cells.is_blank_from(first + width) {
            "put quotes around a field that holds the delimiter, or set the option delimiter or header"
        } else {
            return Ok(());
        };
        let (start, fields) = (quoted(cells.trimmed(first)), if count == 1 { "field" } else { "fields" });
        Err(format!("the row that starts with {start} has {count} {fields}, not {width}; {advice}"))
    }
}
