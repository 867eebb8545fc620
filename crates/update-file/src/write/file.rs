//! Lays encoded chunks out in a file, and ends it with the offset index and the footer.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use arrow_schema::Schema;
use offset_index::{Directory, Page};

use super::aids::Aids;
use super::chunk::EncodedChunk;
use super::{LeafMetrics, Summary, WriterOptions};
use crate::error::{Result, corrupt, invalid, unsupported};
use crate::format::chunk::{Chunk, encode_page_locations};
use crate::format::locator::{self, Locator};
use crate::format::thrift::{self, STRUCT};
use crate::format::{ALIGNMENT, MAGIC, entry};
use crate::schema::{Leaf, StoredField};

const CREATED_BY: &str = concat!("icestitch version ", env!("CARGO_PKG_VERSION"));
/// Gathers page headers and small pages into fewer writes. Larger pages pass straight through.
const BUFFER_BYTES: usize = 256 << 10;

/// Checks a schema and the options for it.
pub fn stored_fields(schema: &Schema, options: &mut WriterOptions) -> Result<Vec<StoredField>> {
    if let Some(ends) = &mut options.row_group_ends {
        if !ends.is_sorted() {
            return Err(invalid("the ends of the row groups are out of order"));
        }
        ends.dedup();
        ends.retain(|&end| end > 0);
    }
    let fields: Vec<_> = schema.fields().iter().map(|field| StoredField::new(field)).collect::<Result<_>>()?;
    let mut ids: Vec<i32> = fields.iter().map(|field| field.field_id).collect();
    ids.sort_unstable();
    match ids.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(invalid(format!("two columns have the field id {}", pair[0]))),
        None if fields.is_empty() => Err(invalid("a file needs at least one column")),
        None => Ok(fields),
    }
}

struct WrittenColumn {
    /// By row group, then by leaf.
    chunks: Vec<Chunk>,
    aids: Vec<Aids>,
    /// By leaf.
    pages: Vec<Vec<Page<'static>>>,
}

pub struct FileWriter<W: Write> {
    sink: BufWriter<W>,
    /// The magic bytes wait for the first chunk, since a run may bring them along.
    unwritten: &'static [u8],
    position: u64,
    columns: Vec<WrittenColumn>,
    row_group_ends: Vec<u64>,
}

impl<W: Write> FileWriter<W> {
    pub fn new(sink: W, fields: &[StoredField]) -> Self {
        let column = |field: &StoredField| WrittenColumn {
            chunks: Vec::new(),
            aids: Vec::new(),
            pages: vec![Vec::new(); field.paths.len()],
        };
        let (sink, columns) = (BufWriter::with_capacity(BUFFER_BYTES, sink), fields.iter().map(column).collect());
        let position = MAGIC.len() as u64;
        Self { sink, unwritten: MAGIC, position, columns, row_group_ends: Vec::new() }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The rows in finished row groups.
    pub fn rows(&self) -> u64 {
        self.row_group_ends.last().copied().unwrap_or(0)
    }

    pub fn row_groups(&self) -> usize {
        self.row_group_ends.len()
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.position += bytes.len() as u64;
        self.sink.write_all(std::mem::take(&mut self.unwritten))?;
        Ok(self.sink.write_all(bytes)?)
    }

    /// The footer gives each chunk's offset, so readers never see a gap before one.
    pub fn pad(&mut self, gap: u64) -> Result<()> {
        if gap == 0 { Ok(()) } else { self.put(&[0; ALIGNMENT as usize][..gap as usize]) }
    }

    /// Has `copy` append a range of another Parquet file to the sink.
    pub fn copy(
        &mut self,
        mut range: Range<u64>,
        copy: impl FnOnce(&mut W, Range<u64>) -> io::Result<()>,
    ) -> Result<()> {
        self.position += range.end - range.start;
        match std::mem::take(&mut self.unwritten) {
            magic if range.start == magic.len() as u64 => range.start = 0,
            magic => self.sink.write_all(magic)?,
        }
        self.sink.flush()?;
        Ok(copy(self.sink.get_mut(), range)?)
    }

    /// Lists a chunk that has been written or copied to its `start`.
    pub fn list_chunk(&mut self, column: usize, leaf: usize, encoded: EncodedChunk) {
        let (chunk, aids) = self.list_pages(column, leaf, self.rows(), encoded);
        self.columns[column].chunks.push(chunk);
        self.columns[column].aids.push(aids);
    }

    /// Writes the next column of the current row group.
    pub fn put_column(&mut self, column: usize, chunks: Vec<EncodedChunk>) -> Result<()> {
        for (leaf, mut encoded) in chunks.into_iter().enumerate() {
            self.pad(encoded.phase.map_or(0, |phase| phase.wrapping_sub(self.position) % ALIGNMENT))?;
            self.put_pages(&mut encoded)?;
            self.list_chunk(column, leaf, encoded);
        }
        Ok(())
    }

    /// Adds the rows from `first_row` on to the column that was just written, which has one leaf. A chunk has no gaps,
    /// so their values may lose their alignment.
    pub fn extend_column(
        &mut self,
        column: usize,
        leaf: &Leaf,
        first_row: u64,
        mut encoded: EncodedChunk,
    ) -> Result<()> {
        // Chunks are joined by what their footer says, and a second dictionary would be read as the first.
        if encoded.chunk.dictionary_len > 0 {
            return Err(corrupt("a column chunk has a dictionary that its metadata does not list"));
        }
        self.put_pages(&mut encoded)?;
        let ((next, next_aids), rows) = (self.list_pages(column, 0, first_row, encoded), first_row - self.rows());
        let WrittenColumn { chunks, aids, .. } = &mut self.columns[column];
        if let Some((chunk, aids)) = chunks.last_mut().zip(aids.last_mut()) {
            aids.join(next_aids, rows, chunk.len);
            chunk.join(next, leaf);
        }
        Ok(())
    }

    fn put_pages(&mut self, encoded: &mut EncodedChunk) -> Result<()> {
        encoded.chunk.start = self.position;
        encoded.parts.iter().try_for_each(|part| self.put(part))
    }

    fn list_pages(&mut self, column: usize, leaf: usize, first_row: u64, encoded: EncodedChunk) -> (Chunk, Aids) {
        let start = encoded.chunk.start;
        self.columns[column].pages[leaf].extend(encoded.pages.into_iter().map(|mut page| {
            page.rows = first_row + page.rows.start..first_row + page.rows.end;
            page.bytes = start + page.bytes.start..start + page.bytes.end;
            page
        }));
        (encoded.chunk, encoded.aids)
    }

    /// Writes the Bloom filters and the page indexes, and notes their places in the chunks.
    fn put_aids(&mut self) -> Result<()> {
        let all = || self.columns.iter().flat_map(|column| &column.aids);
        // Engines that skip the pages of one column must find the same rows in every other.
        let has_page_index = all().any(|aids| !aids.page_bounds.is_empty()) && all().all(|aids| !aids.pages.is_empty());
        let mut columns = std::mem::take(&mut self.columns);
        let mut put = |bytes: &[u8]| self.put(bytes).map(|()| self.position - bytes.len() as u64..self.position);
        let mut chunks: Vec<_> =
            columns.iter_mut().flat_map(|column| column.chunks.iter_mut().zip(&column.aids)).collect();
        for (chunk, aids) in chunks.iter_mut().filter(|(_, aids)| !aids.filter.is_empty()) {
            chunk.aids.filter = put(&aids.filter)?;
        }
        for (chunk, aids) in chunks.iter_mut().filter(|_| has_page_index) {
            chunk.aids.page_bounds = put(&aids.page_bounds)?;
        }
        for (chunk, aids) in chunks {
            // Our own reads need them where another writer's chunk was copied unread.
            let is_needed = chunk.page_locations.take().is_some();
            if (has_page_index || is_needed) && !aids.pages.is_empty() {
                let place = put(&encode_page_locations(&aids.pages, chunk.start))?;
                chunk.page_locations = is_needed.then(|| place.clone());
                chunk.aids.page_locations = if has_page_index { place } else { 0..0 };
            }
        }
        self.columns = columns;
        Ok(())
    }

    pub fn end_row_group(&mut self, rows: u64) {
        self.row_group_ends.push(self.rows() + rows);
    }

    pub fn finish(mut self, fields: &[StoredField], options: &WriterOptions) -> Result<(W, Summary)> {
        let expected = options.row_group_ends.as_ref().map(|ends| ends.last().copied().unwrap_or(0));
        if let Some(expected) = expected.filter(|&expected| expected != self.rows()) {
            return Err(invalid(format!("{} rows were written to a file that must have {expected}", self.rows())));
        }
        let mut builder = offset_index::Builder::new(&self.row_group_ends)?;
        let rows = self.rows();
        self.put_aids()?;
        for (field, column) in fields.iter().zip(&mut self.columns) {
            // The index lists all pages of a leaf or none, and those of another writer's unread chunk are unknown.
            let has_holes =
                |pages: &[Page]| pages.iter().map(|page| page.rows.end - page.rows.start).sum::<u64>() < rows;
            column.pages.iter_mut().filter(|pages| has_holes(pages)).for_each(Vec::clear);
            builder.add_column(Some(field.field_id), &entry::encode(&field.elements, &column.chunks), &column.pages)?;
        }
        let index = builder.finish(&[])?;
        let (start, end) = (self.position, self.position + index.len() as u64);
        let footer = self.footer(fields, &Locator { start, directory: end - Directory::stored_len(&index)?, end });
        let footer_len = i32::try_from(footer.len()).map_err(|_| unsupported("a footer of more than 2 GiB"))?;
        [&index[..], &footer, &footer_len.to_le_bytes(), MAGIC].into_iter().try_for_each(|bytes| self.put(bytes))?;
        self.sink.flush()?;
        let leaves = fields.iter().zip(&self.columns).flat_map(|(field, column)| {
            field.schema.leaves.iter().enumerate().map(|(index, leaf)| {
                LeafMetrics::new(leaf, column.chunks.iter().skip(index).step_by(field.paths.len()), options.full_bounds)
            })
        });
        let summary = Summary {
            rows: self.rows(),
            bytes: self.position,
            row_group_offsets: (0..self.row_groups()).map(|row_group| self.row_group_offset(row_group)).collect(),
            leaves: leaves.collect(),
            row_group_ends: self.row_group_ends,
        };
        Ok((self.sink.into_parts().0, summary))
    }

    fn row_group_offset(&self, row_group: usize) -> u64 {
        self.columns[0].chunks[row_group * self.columns[0].pages.len()].start
    }

    fn footer(&self, fields: &[StoredField], place: &Locator) -> Vec<u8> {
        let leaves = fields.iter().map(|field| field.paths.len()).sum();
        let mut footer = Vec::new();
        thrift::encode(&mut footer, |e| {
            e.int(1, 1);
            let schema = e.list(2, STRUCT, 1 + fields.iter().map(|field| field.element_count).sum::<usize>());
            thrift::encode(schema, |e| {
                e.binary(4, b"table");
                e.int(5, fields.len() as i32);
            });
            fields.iter().for_each(|field| schema.extend_from_slice(&field.elements));
            e.count(3, self.rows());
            let row_groups = e.list(4, STRUCT, self.row_groups());
            (0..self.row_groups()).for_each(|row_group| self.put_row_group(fields, leaves, row_group, row_groups));
            thrift::encode(e.list(5, STRUCT, 1), |e| {
                e.binary(1, locator::KEY.as_bytes());
                e.binary(2, place.value().as_bytes());
            });
            e.binary(6, CREATED_BY.as_bytes());
            let orders = e.list(7, STRUCT, leaves);
            (0..leaves).for_each(|_| thrift::encode(orders, |e| e.structure(1, |_| ())));
        });
        locator::seal(&mut footer);
        footer
    }

    fn put_row_group(&self, fields: &[StoredField], leaves: usize, row_group: usize, out: &mut Vec<u8>) {
        thrift::encode(out, |e| {
            let (list, mut len, mut uncompressed_len) = (e.list(1, STRUCT, leaves), 0, 0);
            for (field, column) in fields.iter().zip(&self.columns) {
                let chunks = &column.chunks[row_group * field.paths.len()..];
                for ((leaf, path), chunk) in field.schema.leaves.iter().zip(&field.paths).zip(chunks) {
                    chunk.to_footer(leaf, path, list);
                    len += chunk.len;
                    uncompressed_len += chunk.uncompressed_len;
                }
            }
            let first_row = row_group.checked_sub(1).map_or(0, |before| self.row_group_ends[before]);
            e.count(2, uncompressed_len);
            e.count(3, self.row_group_ends[row_group] - first_row);
            e.count(5, self.row_group_offset(row_group));
            e.count(6, len);
        });
    }
}
