//! Commands that read a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use clap::{Args, Subcommand};
use icestitch::metadata::Field;
use icestitch::{At, Changes};
use icestitch::{Scan, SqlOutput, Table};
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::keys::Keys;
use crate::names::Names;
use crate::output::{Grid, OutputArgs, Screen};
use crate::publishing::Publishing;
use crate::session::{Session, Source};
use crate::units::counted;
use crate::units::parse_at;

#[derive(Subcommand)]
pub enum Command {
    /// Read rows, with updated columns stitched in
    Scan {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        choice: Choice,
        /// Stop after this many rows
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u64>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Read rows by their numbers in scan order
    Take {
        #[command(flatten)]
        source: Source,
        /// Row numbers, counted from 0; they may repeat and come in any order
        #[arg(required = true, value_delimiter = ',', value_name = "ROW")]
        rows: Vec<u64>,
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Read rows by their keys
    Get {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        keys: Keys,
        /// The columns to read, such as a,b [default: all]
        #[arg(short, long)]
        columns: Vec<Names>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Read the rows that were inserted, updated or deleted since a version
    Changes {
        /// The table, as namespace.table
        table: String,
        /// The version to start after, given by number, tag or time; 0 is the empty table
        #[arg(long, value_name = "VERSION", value_parser = parse_at)]
        since: At,
        /// The version to end at [default: the newest]
        #[arg(long, value_name = "VERSION", value_parser = parse_at)]
        until: Option<At>,
        /// The columns to read beside _change, such as a,b [default: all]
        #[arg(short, long)]
        columns: Vec<Names>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Count rows
    Count {
        #[command(flatten)]
        source: Source,
        /// Count only the rows that pass this SQL condition
        #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
        filter: Option<String>,
    },
    /// Run one SELECT, EXPLAIN, UPDATE, INSERT, DELETE or MERGE
    Sql {
        /// Such as 'SELECT city, avg(age) FROM ml.users GROUP BY city'
        statement: String,
        /// The value of a parameter $NAME, which is always text; CAST gives it another type
        #[arg(long = "param", value_name = "NAME=VALUE", value_parser = crate::names::parse_pair)]
        parameters: Vec<(String, String)>,
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        publishing: Publishing,
    },
    /// List a table's columns and their types
    Schema {
        #[command(flatten)]
        source: Source,
    },
}

#[derive(Args)]
pub struct Choice {
    /// The columns to read, such as a,b [default: all]
    #[arg(short, long)]
    columns: Vec<Names>,
    /// Read only the rows that pass this SQL condition
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
}

impl Choice {
    fn scan(self, table: &Table) -> Result<Scan> {
        let scan = Names::join(self.columns).into_iter().try_fold(table.scan()?, Scan::select)?;
        Ok(self.filter.as_deref().into_iter().try_fold(scan, Scan::filter)?)
    }
}

impl Command {
    pub fn run(self, session: &Session) -> Result {
        match self {
            Self::Scan { source, choice, limit, output } => {
                // One row more than a preview shows tells whether there are others.
                let needed = limit.or(output.is_preview(session).then_some(Screen::ROWS as u64 + 1));
                let batches = needed.into_iter().fold(choice.scan(&source.open(session)?)?, Scan::limit).batches()?;
                output.write(session, &batches.schema(), batches, limit.is_some())
            }
            Self::Take { source, rows, choice, output } => {
                let scan = choice.scan(&source.open(session)?)?;
                output.write(
                    session,
                    &scan.schema()?,
                    scan.take_batches(&rows)?.into_iter().map(Ok::<_, Failure>),
                    true,
                )
            }
            Self::Get { source, keys, columns, output } => {
                let table = source.open(session)?;
                let rows = table.get(&keys.read(session, &table)?, Names::join(columns).as_deref())?;
                output.write(session, &rows[0].schema(), rows.into_iter().map(Ok::<_, Failure>), true)
            }
            Self::Changes { table, since, until, columns, output } => {
                let changes = Names::join(columns)
                    .into_iter()
                    .try_fold(session.table(&table)?.changes(since, until)?, Changes::select)?;
                output.write(session, &changes.schema()?, changes.batches()?, false)
            }
            Self::Count { source, filter } => {
                let rows = source.open(session)?.count(filter.as_deref())?;
                session.report(&json!({"rows": rows}), rows)
            }
            Self::Sql { statement, parameters, output, publishing } => {
                sql(session, &bound(statement, parameters)?, &output, &publishing)
            }
            Self::Schema { source } => schema(session, &source.open(session)?),
        }
    }
}

fn bound(statement: String, parameters: Vec<(String, String)>) -> Result<String> {
    if parameters.is_empty() {
        return Ok(statement);
    }
    let values =
        parameters.into_iter().map(|(name, value)| (name, Arc::new(StringArray::from(vec![value])) as ArrayRef));
    Ok(icestitch::with_parameters(&statement, &RecordBatch::try_from_iter(values).map_err(icestitch::Error::from)?)?)
}

fn sql(session: &Session, statement: &str, output: &OutputArgs, publishing: &Publishing) -> Result {
    if output.names_a_file() && is_write(statement) {
        return Err(Failure::new("UPDATE, INSERT, DELETE and MERGE give no rows for --output")
            .advise("leave it out, and add --json for a report of the commit"));
    }
    let catalog = session.catalog()?;
    let updated = catalog.sql_target(statement)?.map(|table| table.with_observer(session.observer()));
    if publishing.is_asked() && updated.is_none() {
        session
            .console()
            .note("--publish applies only to UPDATE; other engines see an INSERT, a DELETE or a MERGE at once");
    }
    let before = updated.as_ref().map(|table| publishing.begin(table)).transpose()?;
    match (catalog.sql_with_observer(statement, session.observer())?, updated.zip(before)) {
        (SqlOutput::Rows(query), _) => output.write(session, &query.schema(), query.batches()?, false),
        (SqlOutput::Commit(commit), Some((table, before))) => {
            let done = format!("Updated {}", counted(commit.rows, "row"));
            publishing.conclude(session, &table, before, done, commit, json!({}))
        }
        (SqlOutput::Commit(commit), None) => {
            session.report_commit(format_args!("Changed {}", counted(commit.rows, "row")), commit)
        }
    }
}

/// Goes by the first word after any comments, since the answer is needed before the statement runs.
fn is_write(statement: &str) -> bool {
    let text = statement.trim_start_matches('\u{feff}').trim_start();
    for (open, close) in [("--", "\n"), ("/*", "*/")] {
        if let Some(comment) = text.strip_prefix(open) {
            return comment.split_once(close).is_some_and(|(_, rest)| is_write(rest));
        }
    }
    let word = text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    ["update", "insert", "delete", "merge"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}

fn schema(session: &Session, table: &Table) -> Result {
    let (schema, key) = (table.iceberg_schema()?, table.key()?);
    let is_key = |field: &Field| key.contains(&field.name);
    let value = schema.fields().iter().map(|field| {
        let (name, kind) = (&field.name, field.field_type.to_string());
        json!({"id": field.id, "name": name, "type": kind, "required": field.required, "key": is_key(field), "doc": field.doc})
    });
    let rows = schema.fields().iter().map(|field| {
        let rule = if is_key(field) { Some("key") } else { field.required.then_some("required") };
        let notes: Vec<&str> = rule.into_iter().chain(field.doc.as_deref()).collect();
        [field.id.to_string(), field.name.clone(), field.field_type.to_string(), notes.join("; ")]
    });
    session.report(&value.collect::<Vec<_>>(), Grid::new([">id", "column", "type", "notes"], rows))
}
