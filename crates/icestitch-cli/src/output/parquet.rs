//! Rows as one Parquet file, whose columns are encoded on every core.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use icestitch::storage::pool;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Type};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use crate::failure::{Failure, Result};

const ROW_GROUP_BYTES: usize = 128 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;
/// Floats with more distinct values than fit in this seldom repeat, and looking each one up is most of the work.
const FLOAT_DICTIONARY_BYTES: usize = 8 << 10;

pub fn write_parquet(
    out: &mut (impl Write + Send),
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result {
    let writer = properties(schema).and_then(|properties| ArrowWriter::try_new(out, schema.clone(), Some(properties)));
    let (mut file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(explain)?;
    let (mut columns, mut rows) = (Vec::new(), 0);
    for batch in batches {
        let batch = batch?;
        if rows == 0 {
            columns = factory.create_column_writers(file.flushed_row_groups().len()).map_err(explain)?;
        }
        encode(schema, &batch, &mut columns).map_err(explain)?;
        rows += batch.num_rows();
        let bytes: usize = columns.iter().map(ArrowColumnWriter::memory_size).sum();
        if rows >= ROW_GROUP_ROWS || bytes > ROW_GROUP_BYTES {
            write_row_group(std::mem::take(&mut columns), &mut file).map_err(explain)?;
            rows = 0;
        }
    }
    if rows > 0 {
        write_row_group(columns, &mut file).map_err(explain)?;
    }
    file.close().map(drop).map_err(explain)
}

fn properties(schema: &SchemaRef) -> ParquetResult<WriterProperties> {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    for column in ArrowSchemaConverter::new().convert(schema)?.columns() {
        if matches!(column.physical_type(), Type::FLOAT | Type::DOUBLE) {
            properties =
                properties.set_column_dictionary_page_size_limit(column.path().clone(), FLOAT_DICTIONARY_BYTES);
        }
    }
    Ok(properties.build())
}

fn encode(schema: &SchemaRef, batch: &RecordBatch, columns: &mut [ArrowColumnWriter]) -> ParquetResult<()> {
    let mut leaves = Vec::new();
    for (field, values) in schema.fields().iter().zip(batch.columns()) {
        leaves.extend(compute_leaves(field, values)?);
    }
    pool().install(|| columns.par_iter_mut().zip(&leaves).try_for_each(|(column, leaf)| column.write(leaf)))
}

fn write_row_group<W: Write + Send>(
    columns: Vec<ArrowColumnWriter>,
    file: &mut SerializedFileWriter<W>,
) -> ParquetResult<()> {
    let chunks: ParquetResult<Vec<_>> =
        pool().install(|| columns.into_par_iter().map(ArrowColumnWriter::close).collect());
    let mut group = file.next_row_group()?;
    chunks?.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
    group.close().map(drop)
}

fn explain(error: ParquetError) -> Failure {
    let cause = match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(error) => return Failure::from(*error),
            Err(cause) => cause.to_string(),
        },
        error => error.to_string(),
    };
    Failure::new(format!("cannot write these rows as Parquet: {cause}"))
}
