//! Reads JSON Lines and JSON arrays in two passes: one to find the types, and one to parse the values.

mod build;
mod rows;
mod shape;
mod tape;

use std::sync::atomic::AtomicBool;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use icestitch_storage::query_pool;
use rayon::prelude::*;

use self::build::{Builder, Values};
use self::rows::Rows;
use self::shape::Members;
use self::tape::Tape;
use crate::error::{Error, Result};
use crate::input::{BATCH_BYTES, BATCH_ROWS, Input};
use crate::options::{DecimalMark, ReadOptions};
use crate::text;
use crate::text::chunks::{Chunks, columns_per_task};
use crate::text::column::{Parsed, Style, blame, is_null_word};
use crate::text::stream::{TextFile, TextStream};
use crate::text::survey::file_style;

const MAX_COLUMNS: usize = 100_000;

pub(crate) fn open(file: TextFile, options: &ReadOptions, mut notes: Vec<String>) -> Result<Input> {
    let nulls = options.nulls.clone().unwrap_or_default();
    let too_many = |line| file.error_at(line, format!("the rows have more than {MAX_COLUMNS} different keys"));
    let (mut columns, mut count, in_array) = (Members::default(), 0, AtomicBool::new(false));
    let see = |stream: &mut TextStream, is_chunk: bool| {
        let (mut seen, mut tape, mut count, mut bytes, mut last) = (Members::default(), Tape::default(), 0u64, 0, 0);
        let mut rows = Rows { stream, in_array: (!is_chunk).then_some(&in_array) };
        while bytes < BATCH_BYTES
            && let Some((row, line)) = rows.read(&mut tape)?
        {
            seen.see(&tape, row, line, &nulls);
            if seen.list.len() > MAX_COLUMNS {
                return Err(too_many(line));
            }
            (count, bytes, last) = (count + 1, bytes + tape.raw(row).len(), line);
            tape.clear();
        }
        Ok((seen, count, last))
    };
    let mut chunks = Chunks::new(file.stream()?, u64::MAX, None);
    while let Some((seen, rows, line)) = chunks.next(columns.list.len(), see)? {
        columns.absorb(seen);
        count += rows;
        if columns.list.len() > MAX_COLUMNS {
            return Err(too_many(line));
        }
    }
    if columns.list.is_empty() {
        return Err(Error::file(file.source.path(), "the file has no JSON object with a key, and so no columns"));
    }

    let mut surveys = Vec::new();
    columns.list.iter().for_each(|(_, shape)| shape.collect_surveys(&mut surveys));
    let style = Style { mark: Some(DecimalMark::Point), ..file_style(&surveys, options, &mut notes) };
    let names: Vec<String> = columns.list.iter().map(|(name, _)| name.clone()).collect();
    let fields = columns.list.iter().zip(text::dictated_fields(&names, options)?).map(|((name, shape), dictated)| {
        let inferred = || Ok(Field::new(name, shape.data_type(name, style, &mut notes)?, true));
        dictated.map_or_else(inferred, Ok).map_err(|(line, problem): (u64, String)| file.error_at(line, problem))
    });
    let fields: Fields = fields.collect::<Result<_>>()?;

    // Absent keys take no room in the text, but do in a batch.
    let mut per_object = 0;
    let per_row: usize = fields.iter().map(|field| null_bytes(field, &mut per_object)).sum();
    // The option is for numbers in strings, which only a given type makes numeric.
    let style = Style { mark: options.decimal.or(style.mark), ..style };
    let chunks = Chunks::new(file.stream()?, u64::MAX, None);
    Ok(text::input(file, fields, count, notes, chunks, move |fields, stream, is_chunk| {
        let mut rows = Rows { stream, in_array: (!is_chunk).then_some(&in_array) };
        let (mut tape, mut objects, mut lines) = (Tape::default(), Vec::new(), Vec::new());
        while lines.len() < BATCH_ROWS
            && tape.bytes() + lines.len() * per_row + tape.inner_objects * per_object < BATCH_BYTES
            && let Some((object, line)) = rows.read(&mut tape)?
        {
            objects.push(Some(object));
            lines.push(line);
        }
        let builder = Builder { tape: &tape, style, nulls: &nulls };
        let build = |(field, values): (&FieldRef, Values)| builder.build(&values, field, field.name());
        Ok(match builder.split(&objects, fields, "") {
            Ok(columns) => {
                let columns = fields.par_iter().zip(columns).with_min_len(columns_per_task(is_chunk));
                (query_pool().install(|| columns.map(build).collect()), lines)
            }
            Err(problem) => (vec![Err(problem)], lines),
        })
    }))
}

/// About the bytes that a NULL of this type takes. Raises `per_item` to the most that an item of a list can take.
fn null_bytes(field: &Field, per_item: &mut usize) -> usize {
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().map(|field| null_bytes(field, per_item)).sum(),
        DataType::List(item) | DataType::Map(item, _) => {
            *per_item = null_bytes(item, per_item).max(*per_item);
            4
        }
        _ => 8,
    }
}

/// Parses the fields of a CSV column, each of which holds a JSON array or object.
pub(crate) fn parse_cells<'a>(field: &Field, style: Style, cells: impl Iterator<Item = Option<&'a str>>) -> Parsed {
    let mut tape = Tape::default();
    let values = cells.enumerate().map(|(row, cell)| {
        let cell = cell.map(str::trim).filter(|cell| !(cell.is_empty() || (style.null_words && is_null_word(cell))));
        let Some(cell) = cell else { return Ok(None) };
        match tape.push(cell) {
            Ok((node, _)) if tape.raw(node).len() == cell.len() => Ok(Some(node)),
            _ => Err((row, blame(field.name(), cell, "is not a JSON array or object, which a nested column needs"))),
        }
    });
    let values = values.collect::<Result<Values, _>>()?;
    let style = Style { mark: Some(DecimalMark::Point), ..style };
    Builder { tape: &tape, style, nulls: &[] }.build(&values, field, field.name())
}
