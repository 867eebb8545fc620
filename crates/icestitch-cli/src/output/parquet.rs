//! Rows as one Parquet file, whose row groups and columns are encoded on every core.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use icestitch::size_of_rows;
use icestitch::storage::pool;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Type};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use crate::failure::{Failure, Result};

/// The rows that wait in memory, in all row groups together.
const HELD_BYTES: usize = 128 << 20;
const ROW_GROUP_ROWS: usize = 1 << 17;
/// Numbers with more distinct values than fit in these seldom repeat, and looking each one up is most of the work.
const FLOAT_DICTIONARY_BYTES: usize = 8 << 10;
const INTEGER_DICTIONARY_BYTES: usize = 64 << 10;

pub fn write_parquet(
    out: &mut (impl Write + Send),
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result {
    let writer = properties(schema).and_then(|properties| ArrowWriter::try_new(out, schema.clone(), Some(properties)));
    let (mut file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(explain)?;
    let (mut groups, mut bytes) = (Vec::<Vec<RecordBatch>>::new(), 0);
    // Those of the last group. Counting them anew for each of many small batches would take quadratic time.
    let mut rows = 0;
    for batch in batches {
        let batch = batch?;
        bytes += size_of_rows(batch.columns());
        let continues = (1..ROW_GROUP_ROWS).contains(&rows);
        rows = if continues { rows } else { 0 } + batch.num_rows();
        match groups.last_mut().filter(|_| continues) {
            Some(group) => group.push(batch),
            None => groups.extend((rows > 0).then(|| vec![batch])),
        }
        if bytes >= HELD_BYTES || rows >= ROW_GROUP_ROWS && groups.len() >= pool().current_num_threads() {
            write_row_groups(schema, &std::mem::take(&mut groups), &factory, &mut file).map_err(explain)?;
            (rows, bytes) = (0, 0);
        }
    }
    write_row_groups(schema, &groups, &factory, &mut file).map_err(explain)?;
    file.close().map(drop).map_err(explain)
}

fn properties(schema: &SchemaRef) -> ParquetResult<WriterProperties> {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    for column in ArrowSchemaConverter::new().convert(schema)?.columns() {
        let limit = match column.physical_type() {
            Type::FLOAT | Type::DOUBLE => FLOAT_DICTIONARY_BYTES,
            Type::INT32 | Type::INT64 => INTEGER_DICTIONARY_BYTES,
            _ => continue,
        };
        properties = properties.set_column_dictionary_page_size_limit(column.path().clone(), limit);
    }
    Ok(properties.build())
}

fn encode(
    schema: &SchemaRef,
    batches: &[RecordBatch],
    mut columns: Vec<ArrowColumnWriter>,
) -> ParquetResult<Vec<ArrowColumnChunk>> {
    for batch in batches {
        let mut leaves = Vec::new();
        for (field, values) in schema.fields().iter().zip(batch.columns()) {
            leaves.extend(compute_leaves(field, values)?);
        }
        columns.par_iter_mut().zip(&leaves).try_for_each(|(column, leaf)| column.write(leaf))?;
    }
    columns.into_par_iter().map(ArrowColumnWriter::close).collect()
}

/// Several are encoded at once, since one column of text may be most of the work of each.
fn write_row_groups<W: Write + Send>(
    schema: &SchemaRef,
    groups: &[Vec<RecordBatch>],
    factory: &ArrowRowGroupWriterFactory,
    file: &mut SerializedFileWriter<W>,
) -> ParquetResult<()> {
    let first = file.flushed_row_groups().len();
    let encoded = groups
        .par_iter()
        .enumerate()
        .map(|(at, group)| encode(schema, group, factory.create_column_writers(first + at)?));
    for chunks in pool().install(|| encoded.collect::<ParquetResult<Vec<_>>>())? {
        let mut group = file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
    }
    Ok(())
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
