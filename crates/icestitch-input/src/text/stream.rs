//! A text file as a stream of UTF-8, whatever its compression and encoding.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, Encoding};

use crate::error::{Error, Result};
use crate::source::Source;

/// No row may be longer. A quote or bracket that is never closed would otherwise swallow the file.
const MAX_ROW_BYTES: usize = 256 << 20;
const BUFFER_BYTES: usize = 128 << 10;
/// With a stray quote, no line may end an even number of them.
const MOST_LINES_TRIED: usize = 256;

/// The bytes of a file, decompressed if they are gzip or Zstandard.
pub(crate) fn decompressed(source: &Source) -> Result<Box<dyn BufRead + Send>> {
    let stored = source.reader_at(0);
    let bytes: Box<dyn Read + Send> = match source.peek(0, 4)?[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        [0x28, 0xb5, 0x2f, 0xfd] => Box::new(zstd::Decoder::new(stored).map_err(|e| read_error(source.path(), e))?),
        _ => Box::new(stored),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, bytes)))
}

pub(crate) fn read_error(path: &Path, cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(_) => Error::io(path, cause),
        None => Error::file(path, format!("the compressed file is truncated or damaged ({cause}); copy it again")),
    }
}

/// A file whose encoding is known. It can be read any number of times.
#[derive(Clone)]
pub(crate) struct TextFile {
    pub(crate) source: Source,
    pub(crate) encoding: &'static Encoding,
}

impl TextFile {
    pub(crate) fn error_at(&self, line: u64, problem: impl Into<String>) -> Error {
        Error::Line { path: self.source.path().to_owned(), line, problem: problem.into() }
    }

    /// A stream that starts on a line, counted from 1.
    pub(crate) fn stream_at(&self, line: u64) -> Result<TextStream> {
        let mut stream = self.stream()?;
        while stream.line < line {
            match memchr::memchr2(b'\n', b'\r', stream.rest().as_bytes()) {
                Some(end) => stream.consume_line(end),
                None if stream.read_more_lines()? => {}
                None => break,
            }
        }
        Ok(stream)
    }

    /// A stream that has read the start of the file.
    pub(crate) fn stream(&self) -> Result<TextStream> {
        let (bytes, decoder) = (decompressed(&self.source)?, Some(self.encoding.new_decoder_with_bom_removal()));
        let mut stream =
            TextStream { file: self.clone(), bytes, decoder, text: String::new(), start: 0, line: 1, first_line: 1 };
        stream.read_more()?;
        Ok(stream)
    }
}

/// A window on the text, which grows until a whole row is in it.
pub(crate) struct TextStream {
    pub(crate) file: TextFile,
    bytes: Box<dyn BufRead + Send>,
    /// `None` once the file has ended.
    decoder: Option<Decoder>,
    text: String,
    start: usize,
    /// The line on which the rest starts.
    pub(crate) line: u64,
    /// Of a chunk, which keeps all its text: the line on which that starts.
    first_line: u64,
}

impl TextStream {
    /// The text that has been read and not yet consumed.
    pub(crate) fn rest(&self) -> &str {
        &self.text[self.start..]
    }

    pub(crate) fn consume(&mut self, bytes: usize) {
        (self.line, self.start) = (self.line_at(bytes), self.start + bytes);
    }

    /// Consumes one line, whose end starts at `end`.
    pub(crate) fn consume_line(&mut self, end: usize) {
        self.start += end + if self.rest().as_bytes()[end..].starts_with(b"\r\n") { 2 } else { 1 };
        self.line += 1;
    }

    /// Consumes text that holds no line end.
    pub(crate) fn consume_within_line(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Removes whole lines of about so many bytes, with an even number of `quote`. `None` near the end of the file.
    pub(crate) fn cut(&mut self, bytes: usize, quote: Option<u8>) -> Result<Option<Self>> {
        while self.rest().len() < bytes + BUFFER_BYTES && self.read_up_to(bytes + BUFFER_BYTES)? {}
        let Some(text) = self.rest().as_bytes().get(..bytes) else { return Ok(None) };
        let quotes = |text: &[u8]| quote.map_or(0, |quote| memchr::memchr_iter(quote, text).count());
        let (mut end, mut before) = (bytes, quotes(text));
        let is_even = |next: &usize| {
            before -= quotes(&text[*next..std::mem::replace(&mut end, *next)]);
            before % 2 == 0
        };
        let mut ends = memchr::memrchr_iter(b'\n', text).map(|end| end + 1);
        let Some(end) = ends.clone().take(MOST_LINES_TRIED).find(is_even).or(ends.next()) else { return Ok(None) };
        let (file, text, line) = (self.file.clone(), self.rest()[..end].to_owned(), self.line);
        self.consume(end);
        Ok(Some(Self { file, bytes: Box::new(io::empty()), decoder: None, text, start: 0, line, first_line: line }))
    }

    /// Undoes the last cuts.
    pub(crate) fn put_back(&mut self, chunks: Vec<Self>) {
        if let Some(first) = chunks.first() {
            let text = chunks.iter().map(|chunk| &*chunk.text).chain([self.rest()]).collect();
            (self.text, self.start, self.line) = (text, 0, first.first_line);
        }
    }

    fn line_at(&self, at: usize) -> u64 {
        let text = self.rest().as_bytes();
        if memchr::memchr(b'\r', &text[..at]).is_none() {
            return self.line + memchr::memchr_iter(b'\n', &text[..at]).count() as u64;
        }
        let ends = memchr::memchr2_iter(b'\n', b'\r', &text[..at]).filter(|end| !text[*end..].starts_with(b"\r\n"));
        self.line + ends.count() as u64
    }

    /// An error at a position in the rest.
    pub(crate) fn error_at(&self, at: usize, problem: impl Into<String>) -> Error {
        self.file.error_at(self.line_at(at), problem)
    }

    /// At least doubles the rest, so that parsing a long row again and again stays linear. It never stops between a
    /// carriage return and a line feed. Returns false at the end of the file.
    pub(crate) fn read_more(&mut self) -> Result<bool> {
        self.read_up_to(2 * self.rest().len())
    }

    fn read_up_to(&mut self, bytes: usize) -> Result<bool> {
        if self.decoder.is_none() && self.rest().len() <= MAX_ROW_BYTES {
            return Ok(false);
        }
        self.text.drain(..std::mem::take(&mut self.start));
        let before = self.text.len();
        if before > MAX_ROW_BYTES {
            return Err(self.error_at(0, "the row is longer than 256 MB, or a quote or bracket in it never closes"));
        }
        while self.text.len() <= if self.text.ends_with('\r') { MAX_ROW_BYTES } else { MAX_ROW_BYTES.min(bytes) }
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.bytes.fill_buf().map_err(|cause| read_error(self.file.source.path(), cause))?;
            self.text.reserve(BUFFER_BYTES);
            let (outcome, read) = decoder.decode_to_string_without_replacement(bytes, &mut self.text, bytes.is_empty());
            self.decoder.take_if(|_| bytes.is_empty());
            self.bytes.consume(read);
            if let DecoderResult::Malformed(..) = outcome {
                let problem = format!(
                    "the text is not valid {}; save it as UTF-8, or set the option encoding to a name such as \
                     windows-1252, windows-1251 or shift_jis",
                    self.file.encoding.name()
                );
                return Err(self.error_at(self.text.len(), problem));
            }
        }
        Ok(self.text.len() > before)
    }

    /// Like [`Self::read_more`], but gives the last line of the file a line end if it has none.
    pub(crate) fn read_more_lines(&mut self) -> Result<bool> {
        let before = self.rest().len();
        if !self.read_more()? && before > 0 && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        Ok(self.rest().len() > before)
    }
}
