//! Splits delimited text into rows and fields with `csv_core`.
//!
//! Simple rows need no such help. That reader accepts any text and hides the quotes, so it is fed one field at a time. What it consumed then shows
//! whether the field was quoted, which tells an empty string from NULL, and whether the quotes were sound.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use memchr::{memchr_iter, memchr3};

use crate::error::Result;
use crate::text::column::trim;
use crate::text::stream::TextStream;
use crate::text::words::{matching, word_at};

const QUOTED: u32 = 1 << 31;
const NEVER_CLOSES: &str = "a quote opens a field and never closes it; the file may be truncated, or the field needs \
                            quotes around it and its own quotes doubled";

/// Fields without their quotes, each followed by one byte, so that those of a line are copied together.
#[derive(Default)]
pub(super) struct Cells {
    pub(super) text: String,
    /// Where each field ends in `text`, with [`QUOTED`] set if it had quotes.
    ends: Vec<u32>,
}

impl Cells {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// A field with the space around it, and whether it was quoted.
    #[inline]
    pub(super) fn raw(&self, cell: usize) -> (&str, bool) {
        (&self.text[self.start(cell)..(self.ends[cell] & !QUOTED) as usize], self.ends[cell] & QUOTED != 0)
    }

    pub(super) fn trimmed(&self, cell: usize) -> &str {
        trim(self.raw(cell).0)
    }

    #[inline]
    fn start(&self, cell: usize) -> usize {
        cell.checked_sub(1).map_or(0, |previous| (self.ends[previous] & !QUOTED) as usize + 1)
    }

    /// Whether the fields from this one on are all empty.
    pub(super) fn is_blank_from(&self, cell: usize) -> bool {
        (cell..self.len()).all(|cell| self.raw(cell).0.trim_ascii_start().is_empty())
    }

    /// Drops fields or adds empty ones, so that there are `count`.
    pub(super) fn resize(&mut self, count: usize) {
        while self.len() < count {
            self.push("", false);
        }
        self.ends.truncate(count);
        self.text.truncate(self.start(count));
    }

    fn push(&mut self, field: &str, is_quoted: bool) {
        self.text.push_str(field);
        self.ends.push(self.text.len() as u32 | if is_quoted { QUOTED } else { 0 });
        self.text.push('\n');
    }

    /// Appends the first row of `text` and returns where its line ends, if it is whole and its quotes are only around
    /// whole fields on that line. Otherwise it may have appended some fields.
    fn push_simple_row(&mut self, text: &str, delimiter: u8) -> Option<usize> {
        let (bytes, mut copied, mut field, mut at) = (text.as_bytes(), 0, 0, 0);
        'words: loop {
            let word = word_at(bytes, at)?;
            let mut found =
                [delimiter, b'"', b'\n', b'\r'].iter().fold(0, |found, byte| found | matching(word, *byte, 0xff));
            while found != 0 {
                let end = at + found.trailing_zeros() as usize / 8;
                found &= found - 1;
                if *bytes.get(end)? == b'"' {
                    let close = end + 1 + memchr3(b'"', b'\n', b'\r', &bytes[end + 1..]).filter(|_| end == field)?;
                    let after = bytes
                        .get(close + 1)
                        .filter(|after| [delimiter, b'\n', b'\r'].contains(after) && bytes[close] == b'"')?;
                    self.text.push_str(&text[copied..end]);
                    self.push(&text[end + 1..close], true);
                    if *after != delimiter {
                        return Some(close + 1);
                    }
                    [copied, field, at] = [close + 2; 3];
                    continue 'words;
                }
                self.ends.push((self.text.len() + end - copied) as u32);
                field = end + 1;
                if bytes[end] != delimiter {
                    self.text.push_str(&text[copied..field]);
                    return Some(end);
                }
            }
            at += 8;
        }
    }
}

pub(super) struct Rows<'a> {
    pub(super) stream: &'a mut TextStream,
    delimiter: u8,
    reader: Reader,
    /// The current field without its quotes, and room to spare.
    field: Vec<u8>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(stream: &'a mut TextStream, delimiter: u8) -> Self {
        let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
        // It would drop a byte order mark from the first field that it is given.
        reader.read_record(b"\n", &mut [0], &mut [0]);
        Self { stream, delimiter, reader, field: Vec::new() }
    }

    fn pass_line_end(&mut self, at: usize) {
        self.stream.consume(at + if self.stream.rest()[at..].starts_with("\r\n") { 2 } else { 1 });
    }

    /// Appends the fields of the next row, and returns the line on which it starts. An empty line is one empty field.
    pub(super) fn read_row(&mut self, cells: &mut Cells) -> Result<Option<u64>> {
        if self.stream.rest().is_empty() && !self.stream.read_more()? {
            return Ok(None);
        }
        let (line, mut at) = (self.stream.line, 0);
        let before = cells.len();
        match cells.push_simple_row(self.stream.rest(), self.delimiter) {
            Some(end) => self.stream.consume_line(end),
            None => {
                cells.resize(before);
                while !self.read_field(&mut at, cells)? {}
                self.pass_line_end(at - 1);
            }
        }
        Ok(Some(line))
    }

    /// Appends the field that starts at `at`, and moves past it. Returns whether it is the last of its row.
    fn read_field(&mut self, at: &mut usize, cells: &mut Cells) -> Result<bool> {
        let (start, mut length) = (*at, 0);
        // The reader sees a quote only at the very start of a field.
        let quote = loop {
            match self.stream.rest().as_bytes().get(*at).copied() {
                Some(b' ') if self.delimiter != b' ' => *at += 1,
                Some(first) => break (first == b'"').then_some(*at),
                None if self.stream.read_more_lines()? => {}
                None => break None,
            }
        };
        *at = quote.unwrap_or(start);
        let is_last = loop {
            let text = &self.stream.rest().as_bytes()[*at..];
            self.field.resize(self.field.len().max(length + text.len()), 0);
            let (outcome, read, written, ended) = self.reader.read_record(text, &mut self.field[length..], &mut [0]);
            (*at, length) = (*at + read, length + written);
            if ended == 1 {
                break outcome == ReadRecordResult::Record;
            } else if !self.stream.read_more_lines()? {
                return Err(self.stream.error_at(start, NEVER_CLOSES));
            }
        };
        let written = &self.stream.rest()[start..*at - 1];
        let unquoted = quote.and_then(|_| without_quotes(written, &self.field[..length]));
        // A stray quote that ran over a delimiter or a line end has joined what may be several fields.
        if quote.is_some() && unquoted.is_none() && memchr3(b'\n', b'\r', self.delimiter, written.as_bytes()).is_some()
        {
            return Err(self.stream.error_at(start, NEVER_CLOSES));
        }
        cells.push(unquoted.unwrap_or(written), unquoted.is_some());
        Ok(is_last)
    }
}

/// The value of a quoted field, given what the reader made of it. If text follows the closing quote, as in
/// `"Big" Joe`, the quotes are a part of the value, and the result is `None`.
fn without_quotes<'a>(written: &str, read: &'a [u8]) -> Option<&'a str> {
    let padding = written.len() - written.trim_end_matches(' ').len();
    let (written, value) = (written.trim_matches(' '), &read[..read.len() - padding]);
    let doubled = written.len().checked_sub(value.len() + 2)?;
    str::from_utf8(value).ok().filter(|_| written.ends_with('"') && doubled == memchr_iter(b'"', value).count())
}
