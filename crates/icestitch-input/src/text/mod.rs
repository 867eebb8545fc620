//! What CSV and JSON share: decoding a file into UTF-8, and finding and parsing the types of values in it.

pub(crate) mod chunks;
pub(crate) mod column;
pub(crate) mod encoding;
pub(crate) mod moment;
pub(crate) mod number;
pub(crate) mod stream;
pub(crate) mod survey;
pub(crate) mod words;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};

use self::chunks::Chunks;
use self::column::Parsed;
use self::stream::{TextFile, TextStream};
use crate::destination::{batch_of, schema_of};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::options::ReadOptions;
use crate::storable::{TypeOptions, settled_field, storable_field};

/// Notes about single columns stop at this count, since a file can have thousands.
const MAX_NOTES: usize = 12;

/// Some rows as a column for each field, and the line of each row.
pub(crate) type Columns = (Vec<Parsed>, Vec<u64>);

/// For each column, the field that the options or the table dictate.
pub(crate) fn dictated_fields(names: &[String], options: &ReadOptions) -> Result<Vec<Option<Field>>> {
    let fields = options.chosen_fields(names)?.into_iter().zip(options.expected_fields(names)?);
    let canonical = |field: Field| storable_field(&field, TypeOptions { nanoseconds: true });
    let as_text = |name: &str| options.others_as_text.then(|| Field::new(name, DataType::Utf8, true));
    let fields = fields.zip(names).map(|((chosen, expected), name)| chosen.or(expected).or_else(|| as_text(name)));
    fields.map(|field| field.map(canonical).transpose()).collect()
}

/// The second pass over a file in which the first found these provisional fields and this many rows.
///
/// `parse` reads one of the `blocks`.
pub(crate) fn input(
    file: TextFile,
    fields: Fields,
    rows: u64,
    mut notes: Vec<String>,
    mut blocks: Chunks<Columns>,
    parse: impl Fn(&Fields, &mut TextStream, bool) -> Result<Columns> + Send + Sync + 'static,
) -> Input {
    if notes.len() > MAX_NOTES + 1 {
        let more = notes.drain(MAX_NOTES..).count();
        notes.push(format!("and {more} more notes"));
    }
    let schema = schema_of(fields.iter().map(|field| settled_field(field, &DataType::Utf8)));
    let (target, mut rows_read) = (Arc::clone(&schema), 0);
    let next = move || {
        let (columns, lines) = loop {
            match blocks.next(target.fields().len(), |stream, is_chunk| parse(target.fields(), stream, is_chunk))? {
                Some((_, lines)) if lines.is_empty() => {}
                block => break block.unwrap_or_default(),
            }
        };
        rows_read += lines.len() as u64;
        match columns.iter().filter_map(|column| column.as_ref().err()).min_by_key(|(row, _)| row) {
            _ if lines.is_empty() && rows_read == rows => Ok(None),
            _ if lines.is_empty() => Err(Error::file(
                file.source.path(),
                "the file changed while it was read; try again once it is complete",
            )),
            Some((row, problem)) => Err(file.error_at(lines[*row], problem)),
            None => batch_of(&target, columns.into_iter().flatten().collect(), lines.len()).map(Some),
        }
    };
    Input { schema, provisional: Arc::new(Schema::new(fields)), is_text: true, rows, notes, next: Box::new(next) }
}
