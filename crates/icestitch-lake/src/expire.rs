//! Deletes the files that only old roots list, or none.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use icestitch_scan::{Result, Workers, file_name};
use icestitch_storage::Entry;

use crate::Lake;
use crate::host::ROOT_LINGERS;

/// What [`Lake::expire`] removed.
#[derive(Default)]
pub struct Removed {
    /// The number of our commits.
    pub roots: u64,
    /// The files.
    pub files: Vec<Entry>,
}

fn millis(time: SystemTime) -> i64 {
    DateTime::<Utc>::from(time).timestamp_millis()
}

impl Lake {
    /// Removes derived data that was replaced over `age` ago, and files older than `grace` that were never committed.
    pub fn expire(&self, age: Duration, grace: Duration, dry_run: bool) -> Result<Removed> {
        let (folder, storage, now) = (&self.table.folder, &self.table.storage, Utc::now().timestamp_millis());
        let before = |age: Duration| now.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        // Listed first, so that a file which is committed meanwhile is known to be in use.
        let (mut listed, mut removed) = (storage.list(&format!("{}/files", folder.location))?, Removed::default());
        listed.retain(|entry| [".stats", ".tmp"].iter().any(|kind| entry.location.ends_with(kind)));
        self.change_root(|view, mut root| {
            let present = folder.roots()?;
            let numbers: Vec<u64> =
                present.iter().map(|(number, _)| *number).filter(|number| *number <= view.root_number).collect();
            let all = Workers::waiting().map(&numbers, |number| folder.read(*number))?;
            let is_replaced = |at: &usize| {
                numbers[*at] < root.oldest || all.get(at + 1).is_some_and(|next| next.timestamp_ms <= before(age))
            };
            let (old, kept) = all.split_at((0..all.len()).take_while(is_replaced).count());
            let [once_used, used] = [old, kept].map(|roots| {
                HashSet::<&str>::from_iter(
                    roots.iter().flat_map(|root| root.files.values().flatten().map(String::as_str)),
                )
            });
            let unused = listed.iter().filter(|entry| !used.contains(file_name(&entry.location)));
            let (replaced, mut strays): (Vec<_>, Vec<_>) =
                unused.partition(|entry| once_used.contains(file_name(&entry.location)));
            strays.retain(|entry| millis(entry.modified) <= before(grace));
            let lingered = present[..old.len()]
                .iter()
                .map(|(_, entry)| entry)
                .take_while(|entry| millis(entry.modified) <= before(ROOT_LINGERS));

            let roots = numbers[..old.len()].iter().filter(|number| **number >= root.oldest).count() as u64;
            removed =
                Removed { roots, files: lingered.chain(replaced).chain(strays.iter().copied()).cloned().collect() };
            root.oldest = numbers.get(old.len()).copied().unwrap_or_default();
            root.swept_until_ms =
                strays.iter().fold(root.swept_until_ms + i64::from(!strays.is_empty()), |until, entry| {
                    until.max(millis(entry.modified))
                });
            Ok((!dry_run && (roots > 0 || !strays.is_empty())).then_some(root))
        })?;
        // In order, since a reader takes a root without a successor for the newest.
        removed.files.iter().filter(|_| !dry_run).try_for_each(|entry| storage.delete(&entry.location))?;
        Ok(removed)
    }
}
