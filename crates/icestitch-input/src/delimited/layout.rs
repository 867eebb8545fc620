//! Finds the delimiter and the header from the first rows of a file.

use super::rows::{Cells, Rows};
use crate::error::{Error, Result, quoted};
use crate::options::{Format, Header, ReadOptions};
use crate::text::column::is_null_word;
use crate::text::stream::TextFile;
use crate::text::survey::is_typed;

const SAMPLE_ROWS: usize = 100;
const MAX_DETAIL_ROWS: usize = 8;
/// How many rows below a header are asked whether a column holds numbers or dates.
const TYPED_ROWS: usize = 3;
/// One word above this many numbers is more likely their name than one of them.
const MANY_ROWS: usize = 20;
const SAMPLE_BYTES: usize = 1 << 20;

/// Where a file's table is.
pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// The line of the header, or of the first row if there is none.
    pub(super) first_line: u64,
    pub(super) has_header: bool,
    /// A name for each field. Some may be empty.
    pub(super) names: Vec<String>,
}

/// A row that is not blank.
struct Row {
    line: u64,
    after_blank: bool,
    fields: Vec<String>,
}

impl Row {
    fn field(&self, column: usize) -> &str {
        self.fields.get(column).map_or("", String::as_str)
    }

    fn filled(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().filter(|field| !field.is_empty())
    }

    fn is_all_words(&self) -> bool {
        !self.filled().any(|field| is_typed(field))
    }
}

/// The first rows, as one delimiter splits them.
struct Sample {
    delimiter: u8,
    rows: Vec<Row>,
    /// The error that ended the sample early.
    error: Option<Error>,
    /// The most common count of fields, and the number of rows that have it.
    width: usize,
    votes: usize,
}

impl Sample {
    fn take(file: &TextFile, delimiter: u8, first_line: u64) -> Result<Self> {
        let mut stream = file.stream_at(first_line)?;
        let mut reader = Rows::new(&mut stream, delimiter);
        let (mut rows, mut bytes, mut after_blank, mut error) = (Vec::new(), 0, false, None);
        while rows.len() < SAMPLE_ROWS && (bytes < SAMPLE_BYTES || rows.len() < 8) {
            let mut cells = Cells::default();
            match reader.read_row(&mut cells) {
                Ok(Some(_)) if cells.is_blank_from(0) => after_blank = true,
                Ok(Some(line)) => {
                    let fields = (0..cells.len()).map(|cell| cells.trimmed(cell).to_owned()).collect();
                    rows.push(Row { line, after_blank: std::mem::take(&mut after_blank), fields });
                    bytes += cells.text.len();
                }
                end => {
                    error = end.err();
                    break;
                }
            }
        }
        let votes = |width| rows.iter().filter(|row| row.fields.len() == width).count();
        let widths = rows.iter().map(|row| row.fields.len()).filter(|width| *width > 1);
        let (votes, width) = widths.map(|width| (votes(width), width)).max().unwrap_or((0, 1));
        Ok(Self { delimiter, rows, error, width, votes })
    }

    /// How well the delimiter explains the rows, or `None` if it just occurs in some of them.
    fn rank(&self) -> Option<impl Ord> {
        let splits_first = self.rows.first()?.fields.len() > 1;
        let table = self.rows.iter().skip_while(|row| row.fields.len() == 1);
        let unsplit = table.filter(|row| row.fields.len() == 1).count();
        // Commas also occur in names and numbers, so one that only ties with a semicolon or a tab loses.
        let rare = matches!(self.delimiter, b';' | b'\t');
        let rank = (self.votes.saturating_sub(unsplit), splits_first, rare, self.width);
        (splits_first || self.rows.len() <= 2 * self.votes).then_some(rank)
    }

    /// Whether the row has text in some column in which the rows below it have only numbers, dates and the like.
    fn heads_typed_column(&self, position: usize) -> bool {
        self.typed_columns_under(position, TYPED_ROWS) > 0
    }

    fn typed_columns_under(&self, position: usize, rows: usize) -> usize {
        let is_word = |field: &str| !field.is_empty() && !is_null_word(field) && !is_typed(field);
        let (row, below) = (&self.rows[position], &self.rows[position + 1..]);
        let heads = |column: &usize| {
            let mut values = below.iter().take(rows).map(|row| row.field(*column));
            is_word(row.field(*column)) && values.clone().any(is_typed) && !values.any(is_word)
        };
        (0..row.fields.len()).filter(heads).count()
    }

    /// Chooses between a full row of words and a row above it that could be a header with some names missing.
    ///
    /// Taking the lower one wrongly would lose a row of data, so that needs good evidence.
    fn weigh_against_rows_above(&self, full: usize) -> Option<usize> {
        let names = |position: &usize| self.rows[*position].filled().count();
        let is_rival = |position: &usize| {
            let row = &self.rows[*position];
            let is_wide = row.fields.len() >= self.width && 2 * names(position) > self.width;
            names(position) > 1 && !row.filled().any(|field| field.ends_with(':')) && (is_wide || row.is_all_words())
        };
        let Some(rival) = (0..full).filter(is_rival).max_by_key(names) else { return Some(full) };
        let is_set_apart = self.rows[rival + 1..=full].iter().any(|row| row.after_blank)
            && self.rows.get(full + 1).is_none_or(|row| !row.after_blank);
        if is_set_apart {
            return Some(full);
        }
        let (row, over_several) = (&self.rows[rival], self.typed_columns_under(full, TYPED_ROWS) > 1);
        let (is_short, over_enough_rows) = (row.fields.len() < self.width, self.rows.len() > full + TYPED_ROWS);
        // The name of a group of columns leaves a gap before the next group's.
        let has_gap = row.fields.windows(2).skip(1).any(|pair| pair[0].is_empty() && !pair[1].is_empty());
        if !is_short && 2 * names(&rival) > self.width && row.is_all_words() {
            let over_many_rows = self.rows.len() > full + MANY_ROWS && self.typed_columns_under(full, SAMPLE_ROWS) > 0;
            let is_in_doubt = over_many_rows || (over_enough_rows && (over_several || has_gap || rival > 0));
            (!is_in_doubt).then_some(rival)
        } else {
            let is_no_header = is_short || !row.is_all_words();
            let is_sure =
                (over_several && (has_gap || is_no_header)) || (over_enough_rows && (over_several || is_no_header));
            is_sure.then_some(full)
        }
    }

    /// The position of the header among the rows, or `None` if that is in doubt.
    fn find_header(&self) -> Option<usize> {
        let (first, data) = (&self.rows[0], &self.rows[self.rows.len() / 2..]);
        // The first column may lack a name, as the index that pandas writes does.
        let used: Vec<usize> = (1..self.width).filter(|&c| data.iter().any(|row| !row.field(c).is_empty())).collect();
        let complete = |row: &Row| row.fields.len() > 1 && used.iter().all(|&column| !row.field(column).is_empty());
        if self.width == 1 || (complete(first) && first.is_all_words() && first.fields.len() >= self.width) {
            return Some(0);
        }
        // Only the first full row can be the header, since skipping that one might skip data. With two columns, a
        // detail such as "Exported,2026-01-01" is a full row too.
        let is_full = |row: &Row| row.fields.len() >= self.width && complete(row);
        let later = (1..self.rows.len())
            .find(|&position| {
                let row = &self.rows[position];
                is_full(row) && (row.is_all_words() || self.width > 2 || position > MAX_DETAIL_ROWS)
            })
            .filter(|&position| self.rows[position].is_all_words());
        let title_like = first.filled().count() == 1 || first.fields.len() < self.width;
        let convincing = |&position: &usize| match (self.heads_typed_column(position), self.rows[position].after_blank)
        {
            (true, true) => true,
            (true, false) => !complete(first) || first.fields.len() < self.width,
            (false, after_blank) => after_blank && title_like,
        };
        match later.filter(convincing) {
            Some(full) => self.weigh_against_rows_above(full),
            None => (!title_like || complete(first)).then_some(0),
        }
    }

    /// A value that makes the first row look like the rows below it, and so like data.
    fn data_in_header(&self) -> Option<&String> {
        let typed: Vec<&String> = self.rows[0].filled().filter(|field| is_typed(field)).collect();
        let numbers: Option<Vec<i64>> = typed.iter().map(|field| field.parse().ok()).collect();
        // Columns are often named 0, 1, 2 or by year.
        let counts_up = numbers.is_some_and(|numbers| {
            matches!(numbers[..], [0 | 1900..=2100, _, ..])
                && numbers.windows(2).all(|n| n[0].saturating_add(1) == n[1])
        });
        typed.first().copied().filter(|_| !counts_up && !self.heads_typed_column(0))
    }
}

/// `preferred` is the delimiter that the format or the extension suggests.
pub(super) fn detect(file: &TextFile, preferred: u8, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Layout> {
    // A first line such as `sep=;` announces the delimiter to Excel.
    let announced = match file.stream()?.rest().as_bytes() {
        [b's', b'e', b'p', b'=', byte, b'\r' | b'\n', ..] => Some(*byte),
        _ => None,
    };
    let start = match options.header {
        Some(Header::Line(line)) => line,
        _ => 1 + u64::from(announced.is_some()),
    };
    let known = options.delimiter.or((options.format == Some(Format::Tsv)).then_some(b'\t')).or(announced);
    let mut sample = Sample::take(file, known.unwrap_or(preferred), start)?;
    for delimiter in [b',', b'|', b';', b'\t'].into_iter().filter(|&other| known.is_none() && other != preferred) {
        let other = Sample::take(file, delimiter, start)?;
        if other.rank() > sample.rank() {
            sample = other;
        }
    }

    let Some(first) = sample.rows.first() else {
        let problem =
            if start > 1 { format!("there is no text from line {start} on") } else { "the file is empty".into() };
        return Err(sample.error.unwrap_or_else(|| Error::file(file.source.path(), problem)));
    };
    let position = match options.header {
        Some(_) => 0,
        None => sample.find_header().ok_or_else(|| {
            let problem = format!(
                "{} could be a title, or a header with too few names; set the option header to the number of the \
                 header's line, or set the option delimiter",
                quoted(&first.fields.join(&char::from(sample.delimiter).to_string()))
            );
            file.error_at(first.line, problem)
        })?,
    };
    if let (None, 0, Some(value)) = (options.header, position, sample.data_in_header()) {
        let problem = format!(
            "{} looks like a value, not a column name; set the option header to none if the file has no header, or to \
             {} if this is the header",
            quoted(value),
            first.line
        );
        return Err(file.error_at(first.line, problem));
    }

    let header = &sample.rows[position];
    if sample.delimiter != preferred && options.delimiter.is_none() {
        notes.push(format!("fields are separated by {:?}", char::from(sample.delimiter)));
    }
    if position > 0 {
        notes.push(format!("the header is on line {}; skipped the lines above it", header.line));
    }
    let has_header = options.header != Some(Header::None);
    let names = match has_header {
        true => header.fields.iter().map(|name| name.trim_start_matches('\u{feff}').to_owned()).collect(),
        false => (1..=header.fields.len()).map(|number| format!("column_{number}")).collect(),
    };
    Ok(Layout { delimiter: sample.delimiter, first_line: header.line, has_header, names })
}
