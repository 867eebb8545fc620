//! Tells a last row that sums up the others from a row of data with the label "Total".

use super::block::Blocks;
use crate::error::Result;
use crate::options::{DecimalMark, ReadOptions};
use crate::text::column::{is_null_word, trim};
use crate::text::number::{self, MARKS};
use crate::text::stream::TextStream;

/// The column in which a row begins with a word such as "Total".
pub(super) fn label_in(row: &[&str]) -> Option<usize> {
    let column = row.iter().position(|field| !field.is_empty())?;
    let words = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"];
    words.contains(&row[column].trim_end_matches(':').to_lowercase().as_str()).then_some(column)
}

/// The sum of one column under one decimal mark.
struct Sum {
    column: usize,
    mark: DecimalMark,
    /// The sum of the rows less the total, or NaN if a value is no number.
    difference: f64,
    /// How far the total's own rounding and that of the additions can move the difference.
    tolerance: f64,
}

/// The first column in which the `last` row has a value that is not the sum of the rows `above` it.
///
/// It reads the file once more, which spares every other file the additions.
pub(super) fn column_without_sum(
    (above, mut stream): (Blocks, TextStream),
    last: &[&str],
    label: usize,
    options: &ReadOptions,
) -> Result<Option<usize>> {
    let is_value = |text: &str| !(text.is_empty() || is_null_word(text) || options.lists_as_null(text));
    let mut filled = (0..last.len()).filter(|&column| column != label && is_value(last[column]));
    let mut sums = Vec::new();
    for mark in MARKS.into_iter().filter(|mark| options.decimal.is_none_or(|given| given == *mark)) {
        sums.extend(filled.clone().filter_map(|column| {
            let total = number::parse(last[column], mark)?;
            let tolerance = if total.scale == 0 { 0.0 } else { 0.5 * 0.1f64.powi(total.scale as i32) };
            Some(Sum { column, mark, difference: -total.plain.parse::<f64>().ok()?, tolerance })
        }));
    }
    while let block = above.read(&mut stream)?
        && !block.lines.is_empty()
    {
        for sum in &mut sums {
            let (column, mark) = (sum.column, sum.mark);
            for text in block.column(column).map(|(raw, _)| trim(raw)).filter(|text| is_value(text)) {
                sum.difference += number::parse(text, mark).and_then(|n| n.plain.parse().ok()).unwrap_or(f64::NAN);
                let has_fraction = sum.difference.fract() != 0.0 || sum.difference.abs() > 9e15;
                sum.tolerance += if has_fraction { 4.0 * f64::EPSILON * sum.difference.abs().max(1.0) } else { 0.0 };
            }
        }
    }
    let adds_up = |column| sums.iter().any(|sum| sum.column == column && sum.difference.abs() <= sum.tolerance);
    Ok(filled.find(|&column| !adds_up(column)))
}
