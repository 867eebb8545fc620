//! Keeps batches within their size: an audit and an estimate before decoding, and a measurement after it.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use bytes::Bytes;
use icestitch_storage::query_pool;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use rayon::prelude::*;
use update_file::{ChunkLayout, audit_chunk, audit_footer};

use super::guard::guarded;
use crate::error::Result;
use crate::input::BATCH_BYTES;
use crate::source::Source;

/// A NULL of a fixed-size type takes as much memory as a value does, and next to none in the file.
const MAX_NULL_BYTES: u64 = 256 << 20;

/// For each row group, about the bytes of each column chunk once it is decoded. Sums of floats cannot overflow.
pub(super) type DecodedBytes = Vec<Vec<f64>>;

/// Reads the footer and checks every size that the file declares, since the decoder takes memory on their word.
pub(super) fn load_audited(source: &Source) -> Result<(ArrowReaderMetadata, DecodedBytes)> {
    let file = guarded(source, || {
        let end = source.size() - 8;
        let len = source.get_bytes(end, 4)?.first_chunk().map_or(0, |len| u32::from_le_bytes(*len));
        audit_footer(&source.get_bytes(end.saturating_sub(len.into()), len as usize)?).map_err(refusal)?;
        ArrowReaderMetadata::load(source, ArrowReaderOptions::new())
    })?;
    let mut null_bytes = Vec::new();
    file.schema().fields().iter().for_each(|field| list_null_bytes(field.data_type(), 1, &mut null_bytes));
    let audit_group = |group: &RowGroupMetaData| {
        let audit = |(leaf, chunk)| {
            let null_bytes = null_bytes.get(leaf).copied().unwrap_or(0);
            guarded(source, || audited_bytes(source, chunk, group.num_rows(), null_bytes))
        };
        group.columns().par_iter().enumerate().map(audit).collect()
    };
    let bytes =
        query_pool().install(|| file.metadata().row_groups().par_iter().map(audit_group).collect::<Result<_>>())?;
    Ok((file, bytes))
}

/// For each leaf, about the bytes of one NULL of the outermost fixed-size type around it.
fn list_null_bytes(data_type: &DataType, copies: u64, leaves: &mut Vec<u64>) {
    use DataType::*;
    let times = |size: &i32| copies.saturating_mul(size.unsigned_abs().into());
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | Map(item, _) => {
            list_null_bytes(item.data_type(), copies, leaves);
        }
        FixedSizeList(item, size) => list_null_bytes(item.data_type(), times(size), leaves),
        Struct(fields) => fields.iter().for_each(|field| list_null_bytes(field.data_type(), copies, leaves)),
        FixedSizeBinary(size) => leaves.push(times(size)),
        other => leaves.push(copies.saturating_mul(other.primitive_width().unwrap_or(1) as u64)),
    }
}

fn audited_bytes(file: &Source, chunk: &ColumnChunkMetaData, rows: i64, null_bytes: u64) -> Result<f64, ParquetError> {
    let (column, (start, len)) = (chunk.column_descr(), chunk.byte_range());
    if null_bytes > MAX_NULL_BYTES {
        let name = column.path().string();
        return Err(ParquetError::NYI(format!("values of a fixed size of {null_bytes} bytes, in column {name:?}")));
    }
    let layout = ChunkLayout {
        bytes: start..start + len,
        codec: chunk.compression_codec() as i32,
        physical_type: column.physical_type() as i32,
        type_length: column.type_length(),
        max_def: column.max_def_level().try_into()?,
        max_rep: column.max_rep_level().try_into()?,
    };
    let found = audit_chunk(file, &layout).map_err(refusal)?;
    let declared = chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size());
    let (width, text) = match chunk.column_type() {
        Type::BOOLEAN => (1, 0),
        Type::INT32 | Type::FLOAT => (4, 0),
        Type::INT64 | Type::DOUBLE | Type::INT96 => (8, 0),
        Type::FIXED_LEN_BYTE_ARRAY => (column.type_length().max(16), 0),
        Type::BYTE_ARRAY => (16, found.bytes.max(declared.try_into().unwrap_or(0))),
    };
    Ok((found.values as f64 * f64::from(width) + text as f64).max(null_bytes as f64 * rows as f64))
}

fn refusal(error: update_file::Error) -> ParquetError {
    match error {
        update_file::Error::Unsupported(feature) => ParquetError::NYI(feature),
        update_file::Error::Corrupt(cause) => ParquetError::General(cause),
        other => ParquetError::General(other.to_string()),
    }
}

impl update_file::Source for Source {
    fn tail(&self, len: u64) -> io::Result<(Bytes, u64)> {
        let len = len.min(self.size());
        Ok((self.get_bytes(self.size() - len, len as usize)?, self.size()))
    }

    fn ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        ranges.iter().map(|range| Ok(self.get_bytes(range.start, (range.end - range.start) as usize)?)).collect()
    }
}

/// Queues a batch, in parts if its values turned out to be larger than the estimate.
pub(super) fn split_into(batch: RecordBatch, queue: &mut VecDeque<RecordBatch>) {
    let rows = batch.num_rows();
    let bytes: usize = batch.columns().iter().map(|column| measure(column, 0, rows)).sum();
    if rows > 1 && bytes > BATCH_BYTES + BATCH_BYTES / 4 {
        split_into(batch.slice(0, rows / 2), queue);
        split_into(batch.slice(rows / 2, rows - rows / 2), queue);
    } else {
        queue.push_back(batch);
    }
}

/// The bytes that the rows from `start` to `end` would take as a copy.
fn measure(array: &dyn Array, start: usize, end: usize) -> usize {
    // The low 32 bits of a view are the value's length.
    let viewed = |views: &[u128]| views[start..end].iter().map(|&view| view as u32 as usize + 4).sum();
    let items = |values, offsets: &[i32]| measure(values, offsets[start] as usize, offsets[end] as usize);
    match array.data_type() {
        DataType::Utf8View => viewed(array.as_string_view().views()),
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::List(_) => items(array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets()),
        DataType::Map(..) => items(array.as_map().entries(), array.as_map().value_offsets()),
        DataType::FixedSizeList(_, size) => {
            measure(array.as_fixed_size_list().values(), start * *size as usize, end * *size as usize)
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|child| measure(child, start, end)).sum(),
        DataType::FixedSizeBinary(size) => (end - start) * *size as usize,
        other => (end - start) * other.primitive_width().unwrap_or(1),
    }
}
