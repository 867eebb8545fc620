//! Buffers batches into row groups, and encodes their columns in parallel.

use std::fmt;
use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, SchemaRef};
use rayon::prelude::*;

use super::chunk::encode_column;
use super::file::{FileWriter, stored_fields};
use super::shred::{Rows, check, check_nullable};
use super::values::byte_array_buffers;
use super::{Summary, WriterOptions};
use crate::error::{Result, invalid};
use crate::schema::StoredField;

/// The rows in a row group whose end the caller leaves to the writer.
const MAX_ROWS: u64 = 1 << 20;
/// A row group gets this much for each leaf, so that the chunks of a wide table outweigh their metadata.
const BYTES_PER_LEAF: u64 = 256 << 10;
/// More when the caller gives the ends, since a row group that is cut in between may have to be encoded again later.
const ALIGNED_BYTES_PER_LEAF: u64 = 16 << 20;
const ROW_GROUP_BYTES: Range<u64> = 64 << 20..256 << 20;
/// Encoding a column takes several times its size, so a file of one large column must not buffer much.
const ALIGNED_ROW_GROUP_BYTES: Range<u64> = 24 << 20..256 << 20;
/// Columns are encoded this many bytes at a time, so that a row group is never held twice.
pub const WINDOW_BYTES: u64 = 8 << 20;
/// So many small batches in a row are joined, since each array has an overhead of its own.
const SMALL_BATCHES: usize = 64;
const SMALL_BATCH_ROWS: usize = 64;

/// Writes a Parquet file with field ids, page checksums and an embedded offset index.
///
/// It keeps the arrays of one row group, and encodes them on the current Rayon pool. After an error from the sink or
/// from encoding, it gives only errors.
pub struct Writer<W: Write> {
    file: FileWriter<W>,
    fields: Vec<StoredField>,
    options: WriterOptions,
    max_bytes: u64,
    /// The current row group, by column.
    buffered: Vec<Vec<Rows>>,
    rows: u64,
    bytes: u64,
    small_batches: usize,
    failed: bool,
}

impl<W: Write> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Writer").field("columns", &self.fields.len()).field("rows", &self.rows_so_far()).finish()
    }
}

impl<W: Write> Writer<W> {
    /// Starts a file. Every field, at any depth, needs its id under the metadata key `PARQUET:field_id`.
    pub fn new(sink: W, schema: SchemaRef, mut options: WriterOptions) -> Result<Self> {
        let fields = stored_fields(&schema, &mut options)?;
        let is_aligned = options.row_group_ends.is_some() || options.row_group_rows.is_some();
        let (per_leaf, limits) = match is_aligned {
            true => (ALIGNED_BYTES_PER_LEAF, ALIGNED_ROW_GROUP_BYTES),
            false => (BYTES_PER_LEAF, ROW_GROUP_BYTES),
        };
        let by_width = fields.iter().map(|field| field.paths.len() as u64).sum::<u64>() * per_leaf;
        Ok(Self {
            file: FileWriter::new(sink, &fields),
            max_bytes: options.row_group_bytes.unwrap_or(by_width.clamp(limits.start, limits.end)),
            buffered: vec![Vec::new(); fields.len()],
            fields,
            options,
            rows: 0,
            bytes: 0,
            small_batches: 0,
            failed: false,
        })
    }

    /// Appends rows. The batch's columns match the schema's by position.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check(batch)?;
        self.append(batch.columns(), None, batch.num_rows() as u64)
    }

    /// Appends rows that are NULL in every column.
    pub fn write_nulls(&mut self, rows: u64) -> Result<()> {
        if rows > 0 {
            self.check_nullable()?;
        }
        self.append(&[], None, rows)
    }

    /// Appends one row for each bit of `positions`: the batch's rows at the set bits, and NULLs at the others.
    pub fn write_scattered(&mut self, batch: &RecordBatch, positions: &BooleanBuffer) -> Result<()> {
        let set = positions.count_set_bits();
        if set != batch.num_rows() {
            return Err(invalid(format!("{} rows were given for {set} positions", batch.num_rows())));
        }
        if set == positions.len() {
            return self.write(batch);
        }
        self.check(batch)?;
        self.check_nullable()?;
        self.append(batch.columns(), Some(positions), positions.len() as u64)
    }

    /// The rows that have been appended.
    pub fn rows_so_far(&self) -> u64 {
        self.file.rows() + self.rows
    }

    /// The bytes that have been written, and the Arrow size of the rows that are buffered.
    pub fn bytes_so_far(&self) -> u64 {
        self.file.position() + self.bytes
    }

    /// Writes the rest of the file, flushes the sink and hands it back.
    pub fn finish(mut self) -> Result<(W, Summary)> {
        self.check_alive()?;
        self.flush()?;
        self.file.finish(&self.fields, &self.options)
    }

    fn check(&self, batch: &RecordBatch) -> Result<()> {
        if batch.num_columns() != self.fields.len() {
            let (found, expected) = (batch.num_columns(), self.fields.len());
            return Err(invalid(format!("a batch of {found} columns was given for a file of {expected}")));
        }
        self.fields.iter().zip(batch.columns()).try_for_each(|(field, array)| check(&field.schema, array))
    }

    fn check_nullable(&self) -> Result<()> {
        self.fields.iter().try_for_each(|field| check_nullable(&field.schema))
    }

    fn check_alive(&self) -> Result<()> {
        if self.failed { Err(invalid("the writer is used after an error")) } else { Ok(()) }
    }

    /// Buffers `rows` rows, and writes each row group that they fill. No `columns` stand for NULLs.
    fn append(&mut self, columns: &[ArrayRef], positions: Option<&BooleanBuffer>, rows: u64) -> Result<()> {
        self.check_alive()?;
        let file_rows = self.options.row_group_ends.as_ref().map(|ends| ends.last().copied().unwrap_or(0));
        if let Some(file_rows) = file_rows.filter(|&file_rows| rows > file_rows - self.rows_so_far()) {
            return Err(invalid(format!("more rows were written than the {file_rows} that the file must have")));
        }
        let (mut done, mut taken) = (0, 0);
        while done < rows {
            let room = self.rows_to_boundary();
            let mut len = (rows - done).min(room) as usize;
            let (mask, values, bytes) = loop {
                let mask = positions.map(|positions| positions.slice(done as usize, len));
                let values = taken..taken + mask.as_ref().map_or(len, BooleanBuffer::count_set_bits);
                let bytes: u64 = columns.iter().map(|array| arrow_bytes(array, values.clone())).sum();
                let free = self.max_bytes.saturating_sub(self.bytes);
                if bytes <= free || len == 1 {
                    break (mask, values, bytes);
                }
                len = round_rows((len as u128 * u128::from(free) / u128::from(bytes)) as usize);
            };
            let is_full = (len as u64) < rows - done || len as u64 == room || self.bytes + bytes >= self.max_bytes;
            self.buffer(columns, mask, values.clone(), len);
            (self.rows, self.bytes) = (self.rows + len as u64, self.bytes + bytes);
            (done, taken) = (done + len as u64, values.end);
            if is_full {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn rows_to_boundary(&self) -> u64 {
        let row = self.rows_so_far();
        match &self.options.row_group_ends {
            Some(ends) => ends[ends.partition_point(|&end| end <= row)] - row,
            None => self.options.row_group_rows.map_or(MAX_ROWS - self.rows, |rows| rows - row % rows),
        }
    }

    fn buffer(&mut self, columns: &[ArrayRef], mask: Option<BooleanBuffer>, values: Range<usize>, len: usize) {
        for (column, pieces) in self.buffered.iter_mut().enumerate() {
            let array = columns.get(column).filter(|_| !values.is_empty()).map(|array| {
                if array.len() == values.len() { array.clone() } else { array.slice(values.start, values.len()) }
            });
            match (array, &mask, pieces.last_mut()) {
                (None, _, Some(Rows::Nulls(earlier))) => *earlier += len,
                (None, _, _) => pieces.push(Rows::Nulls(len)),
                (Some(array), Some(mask), _) if array.len() < len => pieces.push(Rows::Scattered(array, mask.clone())),
                (Some(array), _, _) => pieces.push(Rows::Values(array)),
            }
        }
        let is_small = !columns.is_empty() && values.len() == len && len < SMALL_BATCH_ROWS;
        self.small_batches = if is_small { self.small_batches + 1 } else { 0 };
        if self.small_batches == SMALL_BATCHES {
            self.small_batches = 0;
            self.buffered.iter_mut().for_each(join_small_batches);
        }
    }

    fn flush(&mut self) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        self.failed = true;
        let per_window = (WINDOW_BYTES * self.fields.len() as u64 / self.bytes.max(1)) as usize;
        let per_window = per_window.max(2 * rayon::current_num_threads());
        let (options, file) = (&self.options, &mut self.file);
        let mut put = |(first, encoded): (usize, Vec<Result<_>>)| {
            (first..).zip(encoded).try_for_each(|(column, chunks)| file.put_column(column, chunks?))
        };
        let mut unwritten = (0, Vec::new());
        let windows = self.fields.chunks(per_window).zip(self.buffered.chunks_mut(per_window));
        for (window, columns) in windows.enumerate() {
            let earlier = std::mem::replace(&mut unwritten, (window * per_window, Vec::new()));
            // The sink may not be sent to another thread, so this one writes while the others encode.
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| {
                    let columns = columns.into_par_iter();
                    let encoded = columns.map(|(field, pieces)| encode_column(field, std::mem::take(pieces), options));
                    unwritten.1 = encoded.collect();
                });
                put(earlier)
            })?;
        }
        put(unwritten)?;
        self.file.end_row_group(self.rows);
        (self.rows, self.bytes, self.small_batches, self.failed) = (0, 0, 0, false);
        Ok(())
    }
}

/// At least one row, and a round number where that costs little.
fn round_rows(rows: usize) -> usize {
    if rows >= 8192 { rows / 1024 * 1024 } else { rows.max(1) }
}

/// Arrays that differ in the names of their children cannot be joined, and stay as they are.
fn join_small_batches(pieces: &mut Vec<Rows>) {
    let start = pieces.len() - SMALL_BATCHES;
    let arrays: Vec<&dyn Array> = pieces[start..].iter().filter_map(Rows::array).collect();
    if let Ok(joined) = arrow_select::concat::concat(&arrays) {
        pieces.truncate(start);
        pieces.push(Rows::Values(joined));
    }
}

/// The size of some rows of an array, whatever else its buffers hold.
pub fn arrow_bytes(array: &dyn Array, rows: Range<usize>) -> u64 {
    let items = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let count = rows.len() as u64;
    match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            4 * count + arrow_bytes(list.values(), items(list.value_offsets()))
        }
        DataType::Map(..) => 4 * count + arrow_bytes(array.as_map().entries(), items(array.as_map().value_offsets())),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|child| arrow_bytes(child, rows.clone())).sum(),
        DataType::FixedSizeBinary(width) => count * u64::from(width.unsigned_abs()),
        DataType::Utf8 | DataType::Binary => {
            4 * count + byte_array_buffers(array).map_or(0, |(offsets, _)| items(offsets).len() as u64)
        }
        other => count * other.primitive_width().unwrap_or(1) as u64,
    }
}
