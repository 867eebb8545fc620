//! Commands that write, add, rename and drop columns.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::DataType;
use clap::Subcommand;
use icestitch::input::ColumnType;
use icestitch::{AsOf, Merged, Table, Tolerance};
use indicatif::HumanCount;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::input::InputArgs;
use crate::names::{Assignment, Names, listed, quoted};
use crate::output::Grid;
use crate::publishing::Publishing;
use crate::session::{Session, Source};
use crate::units::counted;

#[derive(Subcommand)]
pub enum Command {
    /// Add or replace columns with SQL expressions, writing only those columns
    Update {
        /// The table, as namespace.table
        table: String,
        /// Such as 'y = x * 2'. Expressions see the values from before the update
        #[arg(required = true, value_name = "COLUMN = EXPR")]
        assignments: Vec<Assignment>,
        /// Change only the rows that pass this SQL condition
        #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
        filter: Option<String>,
        /// Let values that are computed from an exclusive family be written outside it
        #[arg(long)]
        declassify: bool,
        #[command(flatten)]
        publishing: Publishing,
    },
    /// Add or replace columns from files, matching rows by key
    Merge {
        /// The table, as namespace.table
        table: String,
        /// The files, or - for standard input; all go into one commit
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The columns to match by, such as id or user,day [default: the table's key]
        #[arg(long, value_name = "COLUMNS")]
        on: Vec<Names>,
        /// Give each row the latest values whose time SEEN in the files is not after its own time AT
        #[arg(long, num_args = 2, value_names = ["AT", "SEEN"])]
        asof: Vec<String>,
        /// Take no values that are older than this, such as 2h
        #[arg(long, value_name = "AGE", requires = "asof")]
        tolerance: Option<Tolerance>,
        #[command(flatten)]
        publishing: Publishing,
        #[command(flatten)]
        input: Box<InputArgs>,
    },
    /// Add a column that keeps its SQL recipe, and so is never stale
    Derive {
        /// The table, as namespace.table
        table: String,
        /// Such as 'z = x + y'
        #[arg(value_name = "COLUMN = EXPR")]
        recipe: Assignment,
        #[command(flatten)]
        publishing: Publishing,
    },
    /// List the derived columns
    Recipes {
        #[command(flatten)]
        source: Source,
    },
    /// Keep a derived column's values, and forget its recipe
    DropRecipe {
        /// The table, as namespace.table
        table: String,
        /// The derived column
        column: String,
    },
    /// Add columns that are NULL in every row
    AddColumns {
        /// The table, as namespace.table
        table: String,
        /// Such as note=string or 'emb=list<float>'
        #[arg(required = true, value_name = "COLUMN=TYPE")]
        columns: Vec<Assignment>,
    },
    /// Rename a column
    #[command(alias = "rename")]
    RenameColumn {
        /// The table, as namespace.table
        table: String,
        /// Its name now
        from: String,
        /// Its new name
        to: String,
    },
    /// Drop columns
    #[command(alias = "drop-column")]
    DropColumns {
        /// The table, as namespace.table
        table: String,
        /// Their names
        #[arg(required = true)]
        columns: Vec<Names>,
    },
}

impl Command {
    pub fn run(self, session: &Session) -> Result {
        match self {
            Self::Update { table, assignments, filter, declassify, publishing } => {
                let table = session.table(&table)?;
                refuse_struct_fields(&table, &assignments)?;
                let (before, columns) = (publishing.begin(&table)?, counted(assignments.len() as u64, "column"));
                let update = table.update().declassify(declassify);
                let update = assignments.into_iter().fold(update, |update, set| update.set(set.column, set.expression));
                let commit = filter.into_iter().fold(update, |update, filter| update.filter(filter)).execute()?;
                let done = format!("Updated {columns} in {}", counted(commit.rows, "row"));
                publishing.conclude(session, &table, before, done, commit, json!({}))
            }
            Self::Merge { table, files, on, asof, tolerance, publishing, input } => {
                let table = session.table(&table)?;
                let (before, files) =
                    (publishing.begin(&table)?, input.open(&files, table.merge_destination()?, session.console())?);
                let Merged { commit, unmatched, .. } = match &asof[..] {
                    [at, seen] => {
                        let as_of = tolerance.into_iter().fold(AsOf::new(at, seen), AsOf::tolerance);
                        table.merge_as_of(files, &Names::join(on).into_iter().fold(as_of, AsOf::on))?
                    }
                    _ => table.merge(files, &Names::join(on).unwrap_or_default())?,
                };
                let done =
                    format!("Merged {} and left out {} unmatched", counted(commit.rows, "row"), HumanCount(unmatched));
                publishing.conclude(session, &table, before, done, commit, json!({"unmatched": unmatched}))
            }
            Self::Derive { table, recipe, publishing } => {
                let table = session.table(&table)?;
                refuse_struct_fields(&table, std::slice::from_ref(&recipe))?;
                let (before, commit) =
                    (publishing.begin(&table)?, table.derive(&recipe.column, &recipe.expression).execute()?);
                let done = format!("Derived {} in {}", recipe.column, counted(commit.rows, "row"));
                publishing.conclude(session, &table, before, done, commit, json!({}))
            }
            Self::Recipes { source } => {
                let columns = source.open(session)?.derived_columns()?;
                let rows = columns.iter().map(|column| {
                    let recipe =
                        column.sql.clone().unwrap_or_else(|| format!("a function of {}", listed(&column.inputs)));
                    [column.name.clone(), HumanCount(column.stale_rows).to_string(), recipe]
                });
                session.report(&columns, Grid::new(["column", ">rows to refresh", "recipe"], rows))
            }
            Self::DropRecipe { table, column } => {
                let commit = session.table(&table)?.drop_recipe(&column)?;
                session.report_commit(format_args!("Made {column} a plain column"), commit)
            }
            Self::AddColumns { table, columns } => {
                let field =
                    |new: &Assignment| Ok(Arc::new(new.expression.parse::<ColumnType>()?.to_field(&new.column)));
                let commit =
                    session.table(&table)?.add_columns(&columns.iter().map(field).collect::<Result<Vec<_>>>()?)?;
                session.report_commit(format_args!("Added {}", counted(columns.len() as u64, "column")), commit)
            }
            Self::RenameColumn { table, from, to } => {
                let commit = session.table(&table)?.rename_column(&from, &to)?;
                session.report_commit(format_args!("Renamed {from} to {to}"), commit)
            }
            Self::DropColumns { table, columns } => {
                let columns = Names::join(columns).unwrap_or_default();
                let commit = session.table(&table)?.drop_columns(&columns)?;
                session.report_commit(format_args!("Dropped {}", counted(columns.len() as u64, "column")), commit)
            }
        }
    }
}

/// `address.city = ...` reads as a change to a struct's field, but would add a column with a dot in its name.
fn refuse_struct_fields(table: &Table, assignments: &[Assignment]) -> Result {
    for Assignment { column, .. } in assignments.iter().filter(|assignment| !assignment.is_quoted) {
        let Some((parent, _)) = column.split_once('.') else { continue };
        let schema = table.schema()?;
        let find = |name: &str| schema.fields().iter().find(|field| field.name().eq_ignore_ascii_case(name));
        if find(column).is_none() && find(parent).is_some_and(|field| matches!(field.data_type(), DataType::Struct(_)))
        {
            return Err(Failure::new(format!("one field of the struct {parent:?} cannot be set alone")).advise(
                format_args!(
                    "set the whole column with named_struct(...), or write {} for a new column of that name",
                    quoted(column)
                ),
            ));
        }
    }
    Ok(())
}
