//! The active timeline: which instants are complete, and what they wrote.

use std::collections::{BTreeMap, BTreeSet};

use icestitch_scan::{Error, InFile, Result, file_name};
use icestitch_storage::Storage;
use serde::Deserialize;

/// The actions that write or replace files, once they are complete.
const WRITES: [&str; 3] = ["commit", "deltacommit", "replacecommit"];
/// The oldest tables count in seconds, and Hudi takes those for the end of their second.
const DIGITS_OF_SECONDS: usize = 14;

pub(crate) fn number_of(time: &str) -> Option<i64> {
    let number: i64 = time.parse().ok()?;
    Some(if time.len() == DIGITS_OF_SECONDS { number * 1000 + 999 } else { number })
}

#[derive(Clone, PartialEq)]
pub(crate) struct Instant {
    pub(crate) path: String,
    /// When it completed. Before table version 8, that counts as when it began.
    pub(crate) completed: i64,
    pub(crate) modified: std::time::SystemTime,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Timeline {
    /// The complete writes, by when they began.
    pub(crate) writes: BTreeMap<i64, Instant>,
    /// Those of any action that are not complete, and began before the last write that is.
    pending: BTreeSet<i64>,
    /// Writes before this have been archived, but for those with a savepoint.
    pub(crate) start: i64,
}

impl Timeline {
    pub(crate) fn list(storage: &Storage, folder: &str) -> Result<Self> {
        let (mut timeline, mut saved) = (Self::default(), BTreeSet::new());
        for entry in storage.list_level(folder)? {
            let Some((times, action)) = file_name(&entry.location).split_once('.') else { continue };
            let (began, completed) = times.split_once('_').unwrap_or((times, times));
            let Some((began, completed)) = number_of(began).zip(number_of(completed)) else { continue };
            match action {
                "savepoint" => _ = saved.insert(began),
                _ if WRITES.contains(&action) => drop(
                    timeline
                        .writes
                        .insert(began, Instant { path: entry.location, completed, modified: entry.modified }),
                ),
                _ if action.ends_with("requested") || action.ends_with("inflight") => {
                    _ = timeline.pending.insert(began)
                }
                _ => {}
            }
        }
        let last = timeline.writes.keys().next_back().copied().unwrap_or(0);
        timeline.pending.retain(|began| *began < last && !timeline.writes.contains_key(began));
        let first = timeline.writes.keys().find(|began| !saved.contains(began)).or(timeline.writes.keys().next());
        Ok(Self { start: first.copied().unwrap_or(0), ..timeline })
    }

    /// When the write that began then completed, if it did.
    pub(crate) fn completion(&self, began: i64) -> Option<i64> {
        let is_archived = began < self.start && !self.pending.contains(&began);
        self.writes.get(&began).map(|instant| instant.completed).or(is_archived.then_some(began))
    }
}

/// The metadata of a write.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Write {
    partition_to_write_stats: Option<BTreeMap<String, Vec<Written>>>,
    partition_to_replace_file_ids: Option<BTreeMap<String, Vec<String>>>,
    extra_metadata: Option<BTreeMap<String, Option<String>>>,
    pub(crate) operation_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Written {
    /// Relative to the table.
    pub(crate) path: Option<String>,
    /// The time of the base file that it takes the place of.
    pub(crate) prev_commit: Option<String>,
    pub(crate) num_writes: Option<u64>,
}

impl Write {
    /// It is JSON before table version 8, and Avro from then on.
    pub(crate) fn parse(file: &[u8], path: &str) -> Result<Self> {
        let damaged = |error: serde_json::Error| Error::corrupt(path, error);
        match file {
            [] => Ok(Self::default()),
            [b'O', b'b', b'j', ..] => {
                let record = icestitch_metadata::read_avro(file).in_file(path)?.pop().unwrap_or_default();
                serde_json::from_value(record).map_err(damaged)
            }
            _ => serde_json::from_slice(file).map_err(damaged),
        }
    }

    pub(crate) fn written(&self) -> impl Iterator<Item = &Written> {
        self.partition_to_write_stats.iter().flat_map(BTreeMap::values).flatten()
    }

    /// The partition and the id of each file group that it ends.
    pub(crate) fn replaced(&self) -> impl Iterator<Item = (&str, &str)> {
        let partitions = self.partition_to_replace_file_ids.iter().flatten();
        partitions.flat_map(|(partition, ids)| ids.iter().map(|id| (partition.as_str(), id.as_str())))
    }

    pub(crate) fn extra(&self, key: &str) -> Option<&str> {
        self.extra_metadata.as_ref()?.get(key)?.as_deref().filter(|text| !text.is_empty())
    }
}
