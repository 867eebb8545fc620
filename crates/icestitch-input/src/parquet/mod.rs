//! Reads Parquet files, with the columns of each batch decoded in parallel.

mod guard;
mod pandas;
mod schema;
mod size;

use std::collections::VecDeque;
use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use icestitch_storage::query_pool;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use rayon::prelude::*;

use self::guard::guarded;
use self::pandas::Origin;
use crate::destination::{batch_of, schema_of};
use crate::error::{Error, Result};
use crate::input::{BATCH_BYTES, BATCH_ROWS, Input};
use crate::options::ReadOptions;
use crate::source::{Source, SourceReader};
use crate::storable::{TypeOptions, any_field, storable_field};
use crate::{conform, extension};

/// Less decoding than this is not worth a task of its own.
const MIN_TASK_BYTES: f64 = 1e6;

pub(crate) fn open(source: Source, options: &ReadOptions) -> Result<Input> {
    check_ends(&source)?;
    let (stored, decoded_bytes) = size::load_audited(&source)?;
    if stored.schema().fields().is_empty() {
        return Err(Error::file(source.path(), "the Parquet file has no columns"));
    }
    let mut counts = stored.metadata().row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
    let rows = counts
        .try_fold(0u64, |sum, rows| sum.checked_add(rows?))
        .ok_or_else(|| Error::file(source.path(), "the Parquet file is damaged (a row count is impossible)"))?;

    let mut notes = Vec::new();
    let columns = plan_columns(pandas::columns(stored.schema(), rows, &mut notes), options)?;
    let zoned: Vec<Origin> = columns.iter().filter(|column| column.is_zoned()).map(|column| column.origin).collect();
    let decoding = ArrowReaderOptions::new().with_schema(schema::decoded(&source, &stored, &zoned)?);
    let file = guarded(&source, || ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), decoding))?;

    let given = |decoded| arrange(&columns, &RecordBatch::new_empty(decoded), 0).map(|batch| batch.schema());
    let (schema, provisional) = (given(Arc::clone(file.schema()))?, given(schema::widened(&source, &file)?)?);
    let mut decoder = Decoder { source, file, decoded_bytes, next_group: 0, shards: Vec::new(), rows_left: 0 };
    let (mut ready, mut rows_read) = (VecDeque::new(), 0);
    let next = move || {
        if ready.is_empty()
            && let Some(batch) = decoder.next()?
        {
            size::split_into(batch, &mut ready);
        }
        let Some(decoded) = ready.pop_front() else { return Ok(None) };
        rows_read += decoded.num_rows() as u64;
        arrange(&columns, &decoded, rows_read - decoded.num_rows() as u64).map(Some)
    };
    Ok(Input { schema, provisional, is_text: false, rows, notes, next: Box::new(next) })
}

/// A column of the result.
struct Column {
    name: String,
    origin: Origin,
    /// Its field by the option `types`, and in the table.
    chosen: Option<Field>,
    expected: Option<Field>,
    /// Whether an extension type of unknown meaning is to give its stored values.
    may_be_raw: bool,
}

fn plan_columns(origins: Vec<(String, Origin)>, options: &ReadOptions) -> Result<Vec<Column>> {
    let names: Vec<String> = origins.iter().map(|(name, _)| name.clone()).collect();
    let wanted = options.chosen_fields(&names)?.into_iter().zip(options.expected_fields(&names)?);
    let columns = origins.into_iter().zip(wanted).map(|((name, origin), (chosen, expected))| {
        let may_be_raw = chosen.is_some() || (options.others_as_text && expected.is_none());
        Column { name, origin, chosen, expected, may_be_raw }
    });
    Ok(columns.collect())
}

impl Column {
    /// Whether INT96 values are wanted as instants.
    fn is_zoned(&self) -> bool {
        let wanted = self.chosen.as_ref().or(self.expected.as_ref());
        matches!(wanted.map(Field::data_type), Some(DataType::Timestamp(_, Some(_))))
    }

    fn values(&self, decoded: &RecordBatch, before: u64) -> Result<(Field, ArrayRef)> {
        let stored = self.origin.values(&self.name, decoded, before)?;
        let (field, values) = match extension::decode(&stored.0, &stored.1, &self.name) {
            Err(_) if self.may_be_raw => stored,
            plain => plain?,
        };
        let target = match (&self.chosen, &self.expected) {
            (Some(chosen), _) => chosen.clone(),
            // The null type would be stored as text, which a column of another type then refuses.
            (_, Some(expected)) if any_field(&field, &|inner| inner.data_type().is_null()) => {
                storable_field(expected, TypeOptions { nanoseconds: true })?
            }
            _ => return Ok((field, values)),
        };
        conform(&values, &target).map(|values| (target, values)).map_err(|error| error.offset_rows(before))
    }
}

/// The columns of the result, for decoded rows that come after `before` others.
fn arrange(columns: &[Column], decoded: &RecordBatch, before: u64) -> Result<RecordBatch> {
    let (fields, values): (Vec<_>, _) = columns.iter().map(|c| c.values(decoded, before)).collect::<Result<_>>()?;
    batch_of(&schema_of(fields), values, decoded.num_rows())
}

fn check_ends(source: &Source) -> Result<()> {
    let (head, tail) = (source.peek(0, 4)?, source.peek(source.size().saturating_sub(4), 4)?);
    let problem = match (head.as_slice(), tail.as_slice()) {
        (_, b"PAR1") if source.size() >= 12 => return Ok(()),
        (b"PARE", _) => "the Parquet file is encrypted; decrypt it first",
        (b"PAR1", _) => "the Parquet file is truncated or still being written (it has no footer); copy it again",
        _ => "this is not a Parquet file; if it is text, set the option format to csv, tsv or jsonl",
    };
    Err(Error::file(source.path(), problem))
}

struct Decoder {
    source: Source,
    file: ArrowReaderMetadata,
    decoded_bytes: size::DecodedBytes,
    next_group: usize,
    /// Readers of the same row groups, each for the next few columns.
    shards: Vec<ParquetRecordBatchReader>,
    /// The rows that the shards have yet to return.
    rows_left: u64,
}

impl Decoder {
    /// Starts on the next row group, and on those after it that fit in the same batch.
    fn start_groups(&mut self) -> Result<(), ParquetError> {
        let (leaves, first) = (self.file.parquet_schema(), self.next_group);
        let (mut column_bytes, mut bytes) = (vec![0.0; self.file.schema().fields().len()], 0.0);
        while let Some(chunks) = self.decoded_bytes.get(self.next_group)
            && (self.next_group == first || bytes + chunks.iter().sum::<f64>() <= BATCH_BYTES as f64)
        {
            chunks.iter().zip(0..).for_each(|(chunk, leaf)| column_bytes[leaves.get_column_root_idx(leaf)] += chunk);
            bytes += chunks.iter().sum::<f64>();
            self.rows_left += self.file.metadata().row_group(self.next_group).num_rows() as u64;
            self.next_group += 1;
        }
        // A short last batch would cost as much per column as a full one, so the rows are spread evenly.
        let batches = ((bytes / BATCH_BYTES as f64).ceil() as u64).max(self.rows_left.div_ceil(BATCH_ROWS as u64));
        let batch_rows = self.rows_left.div_ceil(batches.max(1)).max(1) as usize;

        let share = (bytes / (2 * query_pool().current_num_threads()) as f64).max(MIN_TASK_BYTES);
        let (mut start, mut filled) = (0, 0.0);
        self.shards.clear();
        for (column, own) in column_bytes.iter().enumerate() {
            filled += own;
            if column_bytes.get(column + 1).is_none_or(|next| filled + next / 2.0 >= share) {
                let shard = ParquetRecordBatchReaderBuilder::new_with_metadata(self.source.clone(), self.file.clone())
                    .with_row_groups((first..self.next_group).collect())
                    .with_projection(ProjectionMask::roots(leaves, start..=column))
                    .with_batch_size(batch_rows);
                self.shards.push(shard.build()?);
                (start, filled) = (column + 1, 0.0);
            }
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let source = &self.source.clone();
        loop {
            let next = |shard: &mut ParquetRecordBatchReader| guarded(source, || Ok(shard.next().transpose()?));
            let parts: Vec<Option<RecordBatch>> =
                query_pool().install(|| self.shards.par_iter_mut().map(next).collect::<Result<_>>())?;
            let rows = parts.iter().flatten().next().map_or(0, RecordBatch::num_rows);
            let agree = parts.iter().all(|part| part.as_ref().map_or(0, RecordBatch::num_rows) == rows);
            if !agree || rows as u64 > self.rows_left || (rows == 0 && self.rows_left > 0) {
                let problem = "the Parquet file is damaged (its columns and its footer differ in their row counts)";
                return Err(Error::file(source.path(), problem));
            } else if rows > 0 {
                self.rows_left -= rows as u64;
                let columns = parts.into_iter().flatten().flat_map(|part| part.into_parts().1).collect();
                return guarded(source, || Ok(Some(RecordBatch::try_new(Arc::clone(self.file.schema()), columns)?)));
            } else if self.next_group == self.decoded_bytes.len() {
                return Ok(None);
            }
            guarded(source, || self.start_groups())?;
        }
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Source {
    type T = BufReader<SourceReader>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        // Only page headers are read this way.
        Ok(BufReader::with_capacity(1024, self.reader_at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size() {
            return Err(ParquetError::EOF(format!("{length} bytes at offset {start} lie beyond its end")));
        }
        let mut bytes = vec![0; length];
        self.reader_at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
