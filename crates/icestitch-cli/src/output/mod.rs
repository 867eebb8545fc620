//! Rows on standard output or in a file, in any format.

mod file;
mod grid;
mod lines;
mod parquet;
mod values;

use std::collections::HashSet;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::{Args, ValueEnum};
pub use file::{is_standard_output, write_whole};
pub use grid::{Grid, Screen, printable};
use icestitch::Observer;
use lines::Guard;
pub use lines::escape_in_json;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::units;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Jsonl,
    Parquet,
}

#[derive(Args, Default)]
pub struct OutputArgs {
    /// How to write the rows [default: table, or by the ending of --output]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the rows to a .parquet, .csv or .jsonl file, which appears only when it is complete
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write CSV with text exactly as it is, even if a spreadsheet would run it as a formula
    #[arg(long)]
    exact_csv: bool,
}

impl OutputArgs {
    pub fn names_a_file(&self) -> bool {
        self.output.as_deref().is_some_and(|path| !is_standard_output(path))
    }

    /// Whether the rows are for a person at a terminal who chose no format, and so wants only the first ones.
    pub fn is_preview(&self, session: &Session) -> bool {
        self.format().is_none() && self.output.is_none() && !session.wants_json() && io::stdout().is_terminal()
    }

    /// Writes the rows as they come. A preview ends after `Screen::ROWS`, unless the user chose how many there are.
    pub fn write<E: Into<Failure>>(
        &self,
        session: &Session,
        schema: &SchemaRef,
        batches: impl IntoIterator<Item = Result<RecordBatch, E>>,
        is_limited: bool,
    ) -> Result {
        let unless_interrupted = |batch: Result<RecordBatch, E>| {
            if session.console().cancelled() { Err(Failure::new("interrupted")) } else { batch.map_err(Into::into) }
        };
        let mut batches = batches.into_iter().map(unless_interrupted);
        if let Some(path) = self.output.as_deref().filter(|path| !is_standard_output(path)) {
            return self.write_file(session, path, schema, batches);
        }
        // A read that fails at once must not leave a header behind.
        let first = batches.next().transpose()?;
        let batches = first.map(Ok).into_iter().chain(batches);
        session.console().clear();
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
        if self.is_preview(session) {
            let screen = Screen::of_terminal((!is_limited).then_some(Screen::ROWS));
            let left_out = grid::write(&mut out, schema, batches, screen)?;
            out.flush()?;
            left_out.into_iter().for_each(|note| session.console().note(note));
            return Ok(());
        }
        let format = self.format().unwrap_or(if session.wants_json() { Format::Jsonl } else { Format::Table });
        if format == Format::Parquet && io::stdout().is_terminal() {
            return Err(Failure::new("Parquet is not text; give --output FILE.parquet"));
        }
        let guard = if io::stdout().is_terminal() { Guard::FormulasAndTerminal } else { Guard::Formulas };
        let changed = write_as(format, self.unless_exact(guard), &mut out, schema, batches)?;
        out.flush()?;
        warn_of_guarded(session, changed);
        Ok(())
    }

    fn format(&self) -> Option<Format> {
        self.format.or(self.exact_csv.then_some(Format::Csv))
    }

    fn unless_exact(&self, guard: Guard) -> Guard {
        if self.exact_csv { Guard::Nothing } else { guard }
    }

    fn write_file(
        &self,
        session: &Session,
        path: &Path,
        schema: &SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result {
        let format = self.file_format(path)?;
        let mut rows = 0;
        let batches = batches.inspect(|batch| {
            rows += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
            session.console().progress("write", rows, None);
        });
        let (guard, mut changed) = (self.unless_exact(Guard::Formulas), 0);
        let size = write_whole(path, |out| write_as(format, guard, out, schema, batches).map(|count| changed = count))?;
        session.console().clear();
        warn_of_guarded(session, changed);
        if session.wants_json() {
            return session.report(&json!({"rows": rows, "bytes_written": size}), "");
        }
        let (rows, size) = (units::counted(rows, "row"), units::bytes(size));
        session.console().note(format_args!("wrote {rows} to {} ({size})", path.display()));
        Ok(())
    }

    fn file_format(&self, path: &Path) -> Result<Format> {
        let by_ending = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "parquet" | "pq" => Some(Format::Parquet),
            "csv" => Some(Format::Csv),
            "jsonl" | "ndjson" => Some(Format::Jsonl),
            _ => None,
        };
        let path = path.display();
        match (self.format(), by_ending) {
            (Some(chosen), Some(implied)) if chosen != implied => {
                Err(Failure::new(format!("--format disagrees with the ending of {path}; leave it out")))
            }
            (Some(format), _) | (None, Some(format)) => Ok(format),
            (None, None) => Err(Failure::new(format!(
                "{path} does not end in .parquet, .csv or .jsonl; rename it, or give --format"
            ))),
        }
    }
}

/// A few rows as a grid, with long values cut.
pub fn preview(rows: &RecordBatch) -> Result<String> {
    let (mut text, screen) = (Vec::new(), Screen { width: Some(usize::MAX), rows: None });
    grid::write(&mut text, &rows.schema(), [Ok(rows.clone())].into_iter(), screen)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn warn_of_guarded(session: &Session, changed: u64) {
    if changed > 0 {
        session.console().warn(&format!(
            "changed {} that a spreadsheet or a terminal would obey, as =1+1 to '=1+1; --exact-csv writes text as it is",
            units::counted(changed, "text field")
        ));
    }
}

/// Returns the number of fields that `guard` changed.
fn write_as(
    format: Format,
    guard: Guard,
    out: &mut (impl Write + Send),
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<u64> {
    // A reader of JSON keeps only one value of a repeated key.
    let mut seen = HashSet::new();
    if matches!(format, Format::Jsonl | Format::Parquet)
        && let Some(repeated) = schema.fields().iter().find(|field| !seen.insert(field.name()))
    {
        let name = repeated.name();
        return Err(Failure::new(format!("JSON and Parquet cannot have two columns named {name:?}"))
            .advise("leave one out, or rename it in SQL with AS"));
    }
    match format {
        Format::Table => grid::write(out, schema, batches, Screen::UNLIMITED).map(|_| 0),
        Format::Csv => lines::write_csv(out, schema, batches, guard),
        Format::Jsonl => lines::write_jsonl(out, schema, batches).map(|()| 0),
        Format::Parquet => parquet::write_parquet(out, schema, batches).map(|()| 0),
    }
}
