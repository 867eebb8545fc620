//! What a table format has to tell.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use icestitch_scan::schema::Field;
use icestitch_scan::{BaseFile, Error, Result, open_parquet};
use icestitch_storage::Storage;

use crate::Member;

/// A log that says more is checked against the file, before masks of that many bits are made.
const TRUSTED_ROWS: u64 = 1 << 28;

/// The log of one table. It is only ever read.
pub trait Format: Send + Sync {
    /// What users call the format.
    fn name(&self) -> &'static str;

    /// A folder inside the table's that its own clean-up leaves alone.
    fn spared_folder(&self) -> &'static str;

    /// The newest version. It is `known` itself if nothing has changed since that was the newest.
    fn newest(&self, known: Option<&Arc<dyn Version>>) -> Result<Arc<dyn Version>>;

    /// The version with this number.
    fn at(&self, number: i64) -> Result<Arc<dyn Version>>;

    /// The commits that the log still has, oldest first.
    fn history(&self) -> Result<Vec<Event>>;
}

/// One version of a table.
pub trait Version: Any + Send + Sync {
    /// All but its files.
    fn description(&self) -> &Description;

    /// Its data files, in any order. `fields` has one for each of its columns.
    fn files(&self, fields: &[Field]) -> Result<Vec<BaseFile>>;
}

/// A version, but for its files.
pub struct Description {
    /// Later versions have greater ones.
    pub number: i64,
    /// Tells the table from others.
    pub identity: String,
    /// The table's own settings.
    pub properties: BTreeMap<String, String>,
    /// Its columns.
    pub columns: Vec<Member>,
}

/// One commit.
pub struct Event {
    /// The version that it made.
    pub number: i64,
    /// When.
    pub time: DateTime<Utc>,
    /// What it did, in the format's own word.
    pub operation: String,
}

/// The rows of a Parquet file, of which the log may have `recorded` the number.
pub fn rows_in(storage: &Storage, path: &str, recorded: Option<u64>) -> Result<u64> {
    match recorded
        .filter(|rows| *rows <= TRUSTED_ROWS)
        .map_or_else(|| open_parquet(storage, path).map(|file| file.rows()), Ok)?
    {
        rows if rows > u32::MAX.into() => {
            Err(Error::Unsupported(format!("{path} has {rows} rows, and the limit for a file is {}", u32::MAX)))
        }
        rows => Ok(rows),
    }
}
