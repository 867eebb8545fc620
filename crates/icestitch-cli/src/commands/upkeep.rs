//! Commands that keep a table in order.

use std::time::Duration;

use clap::Subcommand;
use icestitch::{ExpireOptions, Functions, Match};
use serde_json::json;

use crate::failure::Result;
use crate::names::{Names, listed};
use crate::publishing::Publishing;
use crate::session::{Session, Source};
use crate::units::{counted, parse_age};

#[derive(Subcommand)]
pub enum Command {
    /// Show what is private, stale or unindexed, and what to run about it
    Status {
        #[command(flatten)]
        source: Source,
    },
    /// Do the syncing, packing, refreshing and expiring that `status` advises, and show what is left
    Maintain {
        /// The table, as namespace.table
        table: String,
        /// Keep versions up to this age, such as 12h [default: 7d]
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        older_than: Option<Duration>,
    },
    /// Show private columns to other engines, by writing them into the data files
    Publish {
        /// The table, as namespace.table
        table: String,
        /// The columns, such as a,b [default: all but exclusive ones]
        #[arg(short, long)]
        columns: Vec<Names>,
    },
    /// Hide columns from other engines, so that changing them writes only them
    Unpublish {
        /// The table, as namespace.table
        table: String,
        /// The columns, such as a,b
        #[arg(short, long, required = true)]
        columns: Vec<Names>,
    },
    /// Bring derived columns, indexes and statistics up to date
    Refresh {
        /// The table, as namespace.table
        table: String,
        #[command(flatten)]
        publishing: Publishing,
    },
    /// Move updated values to where another engine has moved their rows
    Sync {
        /// The table, as namespace.table
        table: String,
        /// How to settle a doubt about whether a row that arrived is one that left
        #[arg(long = "match", value_name = "key|content|none")]
        choice: Option<Match>,
    },
    /// Pack small data files into large ones, and leave out deleted rows
    Optimize {
        /// The table, as namespace.table
        table: String,
        /// Write every row in this order, such as 'day,score desc'
        #[arg(long, value_name = "COLUMNS")]
        sort_by: Vec<Names>,
    },
    /// Merge each data file's column files into one
    Compact {
        /// The table, as namespace.table
        table: String,
    },
    /// Index the footers of wide files that other engines wrote, so that reads of a few columns skip them
    OffsetIndexes {
        /// The table, as namespace.table
        table: String,
    },
    /// Remove old versions, and the files that no version needs
    Expire {
        /// The table, as namespace.table
        table: String,
        /// Keep versions up to this age, such as 12h; the newest and tagged ones always stay [default: 7d]
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        older_than: Option<Duration>,
        /// Keep unlisted files up to this age, since a running write may need them [default: 3d]
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        grace: Option<Duration>,
        /// Show what would be removed, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Read every file of a version, and check its checksums
    Verify {
        #[command(flatten)]
        source: Source,
    },
    /// Save what is left after files of icestitch were lost or damaged, and show what was lost
    Repair {
        /// The table, as namespace.table
        table: String,
        /// Show what would be lost, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Publish every column and remove the side branch, leaving a plain table
    Detach {
        /// The table, as namespace.table
        table: String,
    },
}

impl Command {
    pub fn run(self, session: &Session) -> Result {
        match self {
            Self::Status { source } => {
                let status = source.open(session)?.status()?;
                session.report(&status, &status)
            }
            Self::Maintain { table, older_than } => {
                let expiry = older_than.into_iter().fold(ExpireOptions::default(), ExpireOptions::older_than);
                let status = session.table(&table)?.maintain(&Functions::default(), expiry)?;
                session.report(&status, &status)
            }
            Self::Publish { table, columns } => {
                let commit = session.table(&table)?.publish(Names::join(columns).as_deref())?;
                session.report_commit(format_args!("Published {}", counted(commit.rows, "row")), commit)
            }
            Self::Unpublish { table, columns } => {
                let columns = Names::join(columns).unwrap_or_default();
                let commit = session.table(&table)?.unpublish(&columns)?;
                session.report_commit(format_args!("Unpublished {}", listed(&columns)), commit)
            }
            Self::Refresh { table, publishing } => {
                let table = session.table(&table)?;
                let (before, commit) = (publishing.begin(&table)?, table.refresh(&Functions::default())?);
                let waiting = table
                    .derived_columns()?
                    .into_iter()
                    .filter(|column| column.sql.is_none() && column.stale_files > 0);
                let waiting: Vec<String> = waiting.map(|column| column.name).collect();
                let done = match waiting.is_empty() {
                    true => "Refreshed".to_owned(),
                    false => {
                        format!("Still stale, for lack of a function: {}. The rest is up to date", listed(&waiting))
                    }
                };
                publishing.conclude(session, &table, before, done, commit, json!({}))
            }
            Self::Sync { table, choice } => session.report_commit("In sync", session.table(&table)?.sync(choice)?),
            Self::Optimize { table, sort_by } => {
                let commit = session.table(&table)?.optimize(&Names::join(sort_by).unwrap_or_default())?;
                session.report_commit(format_args!("Packed {}", counted(commit.rows, "row")), commit)
            }
            Self::Compact { table } => session.report_commit("Compacted", session.table(&table)?.compact()?),
            Self::OffsetIndexes { table } => {
                session.report_commit("Indexed the footers", session.table(&table)?.create_offset_indexes()?)
            }
            Self::Expire { table, older_than, grace, dry_run } => {
                let options = older_than.into_iter().fold(ExpireOptions::default(), ExpireOptions::older_than);
                let options = grace.into_iter().fold(options, ExpireOptions::grace).dry_run(dry_run);
                let expired = session.table(&table)?.expire(options)?;
                session.report(&expired, &expired)
            }
            Self::Verify { source } => {
                let verified = source.open(session)?.verify()?;
                session.report(&verified, verified)
            }
            Self::Repair { table, dry_run } => {
                let repaired = session.table(&table)?.repair(dry_run)?;
                session.report(&repaired, &repaired)
            }
            Self::Detach { table } => session.report_commit("Detached", session.table(&table)?.detach()?),
        }
    }
}
