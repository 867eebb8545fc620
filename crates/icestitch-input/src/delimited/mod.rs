//! Reads CSV and TSV in two passes: one to find the types, and one to parse the values.

mod block;
mod layout;
mod rows;
mod total;

use std::ops::Range;

use arrow::datatypes::{DataType, Field, FieldRef};
use icestitch_storage::query_pool;
use rayon::prelude::*;

use self::block::{Block, Blocks};
use self::layout::Layout;
use crate::error::{Result, quoted};
use crate::input::Input;
use crate::options::{DecimalMark, ReadOptions};
use crate::text::chunks::{Chunks, columns_per_task};
use crate::text::column::{self, Style, trim};
use crate::text::stream::{TextFile, TextStream};
use crate::text::survey::{Survey, file_style};
use crate::{json, match_names, text};

/// What the first pass learns about one field of the rows.
#[derive(Default)]
struct Column {
    name: String,
    named: bool,
    dictated: Option<Field>,
    /// Whether the table, and not the option `types`, makes it text. Its values still show whether a total is a row.
    text_in_table: bool,
    seen: Seen,
}

/// What some of its values show.
#[derive(Default)]
struct Seen {
    survey: Survey,
    filled: bool,
    /// Whether some field has no quotes, and whether one of those has space around it.
    bare: bool,
    padded: bool,
}

impl Column {
    /// Whether its values have a say in how the file writes numbers and dates.
    fn shows_style(&self) -> bool {
        self.dictated.as_ref().is_none_or(|field| field.data_type().is_primitive())
    }

    fn see<'a>(&self, fields: impl Iterator<Item = ((&'a str, bool), &'a u64)>, options: &ReadOptions) -> Seen {
        let (surveyed, mut seen) =
            ((self.shows_style() || self.text_in_table) && !self.seen.survey.is_text(), Seen::default());
        for ((raw, quoted), &line) in fields {
            let text = trim(raw);
            seen.bare |= !quoted;
            seen.padded |= !quoted && text.len() < raw.len();
            seen.filled |= !text.is_empty();
            if surveyed && !text.is_empty() && !seen.survey.is_text() && !options.lists_as_null(text) {
                seen.survey.see_any(text, line, options.nulls.is_none());
            }
        }
        seen
    }

    fn absorb(&mut self, later: Seen) {
        self.seen.survey.absorb(later.survey);
        self.seen.filled |= later.filled;
        self.seen.bare |= later.bare;
        self.seen.padded |= later.padded;
    }
}

/// `preferred` is the delimiter that the format or the extension suggests.
pub(crate) fn open(file: TextFile, preferred: u8, options: &ReadOptions, mut notes: Vec<String>) -> Result<Input> {
    let layout = layout::detect(&file, preferred, options, &mut notes)?;
    let mut columns = name_columns(&file, &layout, options)?;
    let (rows, end) = survey(&file, &layout, &mut columns, options, &mut notes)?;

    let surveys: Vec<_> =
        columns.iter().filter(|column| column.shows_style()).map(|column| &column.seen.survey).collect();
    // Among commas and decimal points, a field such as "1,2" is a list more often than a number.
    let has_points = surveys.iter().any(|survey| survey.proven_mark() == Some(DecimalMark::Point));
    let implied = (layout.delimiter == b',' && has_points).then_some(DecimalMark::Point);
    let options = ReadOptions { decimal: options.decimal.or(implied), ..options.clone() };
    let shared = file_style(&surveys, &options, &mut notes);
    let (mut fields, mut sources, mut trimmed) = (Vec::new(), Vec::new(), None);
    for (position, column) in columns.iter().enumerate().filter(|(_, column)| column.named || column.seen.filled) {
        let mut style = column.seen.survey.style(shared, &options);
        // Between commas, a bare 1.234 is what every program writes for a fraction.
        if layout.delimiter == b',' && !column.seen.survey.ambiguous_comma {
            style.mark.get_or_insert(DecimalMark::Point);
        }
        let inferred =
            || Ok(Field::new(&column.name, column.seen.survey.data_type(&column.name, style, &mut notes)?, true));
        let field = column.dictated.clone().map_or_else(inferred, Ok);
        let field = field.map_err(|(line, problem): (u64, String)| file.error_at(line, problem))?;
        if column.seen.padded && matches!(field.data_type(), DataType::Utf8 | DataType::Null) {
            trimmed.get_or_insert(&column.name);
        }
        fields.push(field);
        sources.push((position, style));
    }
    notes.extend(trimmed.map(|name| format!("removed the space around text without quotes, as in column {name:?}")));

    // A writer that quotes every field has no way but `""` to write NULL.
    let quotes_mark_text = columns.iter().any(|column| column.named && column.seen.bare);
    let (blocks, stream) = Blocks::open(&file, &layout, end)?;
    Ok(text::input(
        file,
        fields.into(),
        rows,
        notes,
        Chunks::new(stream, end, Some(b'"')),
        move |fields, stream, is_chunk| {
            let block = blocks.read(stream)?;
            let parse = |(field, &(position, style)): (&FieldRef, &(usize, Style))| {
                let cells = block.column(position).map(|(raw, quoted)| {
                    let text = if quoted { raw } else { trim(raw) };
                    let is_null =
                        (text.is_empty() && !(quoted && quotes_mark_text)) || options.lists_as_null(trim(text));
                    (!is_null).then_some(text)
                });
                match field.data_type().is_nested() {
                    true => json::parse_cells(field, style, cells),
                    false => column::parse(field.name(), field, style, cells),
                }
            };
            let columns = fields.par_iter().zip(&sources).with_min_len(columns_per_task(is_chunk));
            Ok((query_pool().install(|| columns.map(parse).collect()), block.lines))
        },
    ))
}

fn name_columns(file: &TextFile, layout: &Layout, options: &ReadOptions) -> Result<Vec<Column>> {
    let name =
        |(name, number): (&String, usize)| if name.is_empty() { format!("column_{number}") } else { name.clone() };
    let names: Vec<String> = layout.names.iter().zip(1..).map(name).collect();
    match_names(&names, [""; 0]).map_err(|repeated| file.error_at(layout.first_line, repeated.to_string()))?;
    let (dictated, chosen) = (text::dictated_fields(&names, options)?, options.chosen_fields(&names)?);
    let columns = names.into_iter().zip(dictated).enumerate().map(|(position, (name, dictated))| {
        let is_text = dictated.as_ref().is_some_and(|field| field.data_type() == &DataType::Utf8);
        let (named, text_in_table) = (!layout.names[position].is_empty(), is_text && chosen[position].is_none());
        Column { name, named, dictated, text_in_table, ..Column::default() }
    });
    Ok(columns.collect())
}

/// The first pass. Returns the number of rows, and the line before which they end.
fn survey(
    file: &TextFile,
    layout: &Layout,
    columns: &mut [Column],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Result<(u64, u64)> {
    let see = |columns: &[Column], block: &Block, rows: Range<usize>, is_chunk| -> Vec<Seen> {
        let fields = |position| block.column(position).zip(&block.lines).take(rows.end).skip(rows.start);
        let columns = columns.par_iter().enumerate().with_min_len(columns_per_task(is_chunk));
        query_pool().install(|| columns.map(|(position, column)| column.see(fields(position), options)).collect())
    };
    let absorb = |columns: &mut [Column], seen: Vec<Seen>| {
        columns.iter_mut().zip(seen).for_each(|(column, seen)| column.absorb(seen))
    };
    let see_last = |columns: &mut [Column], block: &Block| {
        absorb(columns, see(columns, block, block.lines.len() - 1..block.lines.len(), true))
    };
    let (blocks, stream) = Blocks::open(file, layout, u64::MAX)?;
    // A last row with a label is left out until it is known not to be the file's total.
    let read = |columns: &[Column], stream: &mut TextStream, is_chunk| {
        let block = blocks.read(stream)?;
        let label = total::label_in(&block.last_row());
        Ok((see(columns, &block, 0..block.lines.len() - usize::from(label.is_some()), is_chunk), label, block))
    };
    let (mut chunks, mut labelled) = (Chunks::new(stream, u64::MAX, Some(b'"')), None);
    let (mut count, mut end, mut blank, mut empty_lines) = (0, u64::MAX, 0, 0);
    while let Some((seen, label, block)) =
        chunks.next(columns.len(), |stream, is_chunk| read(columns, stream, is_chunk))?
    {
        blank += block.blank_rows + if block.lines.is_empty() { 0 } else { std::mem::take(&mut empty_lines) };
        (count, empty_lines) = (count + block.lines.len() as u64, empty_lines + block.empty_lines);
        if !block.lines.is_empty() {
            if let Some((_, earlier)) = std::mem::replace(&mut labelled, label.map(|label| (label, block))) {
                see_last(columns, &earlier);
            }
            absorb(columns, seen);
        }
    }
    if let Some((label, block)) = labelled {
        let (last, line) = (block.last_row(), block.lines[block.lines.len() - 1]);
        if !columns[label].seen.survey.has_only_typed_values() {
            notes.push(format!("kept line {line} as a row, though it is labelled {:?}", last[label]));
            see_last(columns, &block);
        } else if let Some(odd) = total::column_without_sum(Blocks::open(file, layout, line)?, &last, label, options)? {
            let (word, value, name) = (last[label], quoted(last[odd]), &columns[odd].name);
            let problem = format!(
                "the row is labelled {word:?}, but {value} is not the sum of column {name:?}; remove the line, or keep \
             it as a row by setting the option types to {:?}",
                format!("{}=string", columns[label].name)
            );
            return Err(file.error_at(line, problem));
        } else {
            notes.push(format!("skipped line {line}, which is labelled {:?}", last[label]));
            (count, end) = (count - 1, line);
        }
    }
    notes.extend((blank > 0).then(|| format!("skipped {blank} blank row{}", if blank == 1 { "" } else { "s" })));
    Ok((count, end))
}
