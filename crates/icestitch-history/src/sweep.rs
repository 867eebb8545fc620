//! Lists a table's folders, to find the files that nothing refers to.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use icestitch_iceberg::{Locations, MetadataChange, SWEPT_UNTIL, View, is_metadata_file, swept_until};
use icestitch_metadata::{TableMetadata, Update};
use icestitch_scan::{Observer, ReadContext, Result, file_name, inside};
use icestitch_storage::{Entry, ErrorKind, normalize};

use crate::expire::OnDenial;
use crate::reachable::{Files, Reachable};

pub struct Listing {
    entries: Vec<Entry>,
    pub(crate) is_complete: bool,
}

/// The files that nothing refers to.
#[derive(Default)]
pub struct Orphans {
    /// Metadata files that can never be current again.
    pub(crate) superseded: Files,
    /// Files that a running write may be about to commit.
    pub strays: Files,
    newest_stray_ms: i64,
}

impl Orphans {
    fn add_stray(&mut self, entry: &Entry) {
        self.strays.insert(entry.location.clone(), entry.size);
        self.newest_stray_ms = self.newest_stray_ms.max(millis(entry.modified));
    }

    /// The commit that must precede the deletion of the strays, which were listed before `seen` was loaded.
    ///
    /// A write that commits before it makes its files reachable, and one that commits after it fails.
    pub(crate) fn announcement(&self, seen: &TableMetadata, now: &TableMetadata) -> MetadataChange {
        let until = swept_until(now);
        if until != swept_until(seen) && until >= self.newest_stray_ms {
            return MetadataChange::default();
        }
        let until = self.newest_stray_ms.max(until.saturating_add(1)).to_string();
        (Vec::new(), vec![Update::SetProperties { updates: BTreeMap::from([(SWEPT_UNTIL.into(), until)]) }])
    }
}

impl Listing {
    /// The files in the table's own folders. A folder that other tables may share is left out.
    pub fn of(view: &View, on_denial: OnDenial) -> Result<Self> {
        let (home, locations) = (normalize(view.metadata().location()), Locations::of(view.metadata()));
        let (mut entries, mut is_complete) = (Vec::new(), true);
        for folder in [locations.data_folder(), locations.metadata_folder()] {
            if is_complete && inside(&normalize(folder), &home).is_some() {
                match view.storage().list(folder) {
                    // The buckets of S3 Tables have no listing.
                    Err(error) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Other) => {
                        on_denial(error.into())?;
                        is_complete = false;
                    }
                    listed => entries.extend(listed?),
                }
            }
        }
        for family in view.families()?.all.iter().filter(|family| family.settings.location.is_some()) {
            match view.storage().list(&family.folder(view)) {
                Err(error) if error.kind() == ErrorKind::Denied => on_denial(error.into())?,
                listed => entries.extend(listed?),
            }
        }
        Ok(Self { entries, is_complete })
    }

    pub(crate) fn has_any_until(&self, limit_ms: i64) -> bool {
        self.entries.iter().any(|entry| millis(entry.modified) <= limit_ms)
    }

    pub(crate) fn sizes(&self) -> impl Iterator<Item = (&str, u64)> {
        self.entries.iter().map(|entry| (file_name(&entry.location), entry.size))
    }

    /// Superseded metadata files up to `cutoff_ms`, and other files up to `grace_ms` that are not `reachable`.
    pub fn orphans(
        &self,
        view: &View,
        reachable: &Reachable,
        (cutoff_ms, grace_ms): (i64, i64),
        observer: &dyn Observer,
    ) -> Result<Orphans> {
        let unknown =
            self.entries.iter().filter(|entry| !reachable.contains(&entry.location) && is_ours_to_delete(entry));
        let (mut metadata_files, others): (Vec<_>, Vec<_>) =
            unknown.partition(|entry| is_metadata_file(&entry.location));
        // A young one is read only to make sure that the other strays are this table's.
        let has_strays = others.iter().any(|entry| millis(entry.modified) <= grace_ms);
        metadata_files.retain(|entry| has_strays || millis(entry.modified) <= cutoff_ms);
        let headers = view.readers().map(&metadata_files, |entry| {
            let read = view.storage().uncached().read(&entry.location);
            Ok(match read.map(|json| TableMetadata::parse(&json)) {
                Ok(Ok(table)) => Some((table.uuid().to_owned(), table.last_updated_ms())),
                Ok(Err(icestitch_metadata::Error::Corrupt(_))) => None,
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Expired) => None,
                // What cannot be read may be another table's.
                _ => Some((String::new(), 0)),
            })
        })?;
        let mut orphans = Orphans::default();
        let mut shared = None;
        for (entry, header) in metadata_files.into_iter().zip(headers) {
            let is_until = |limit: i64| millis(entry.modified) <= limit;
            match header {
                Some((uuid, _)) if uuid != view.metadata().uuid() => shared = Some(&entry.location),
                // A commit that is still under way is no older than the version that it builds on.
                Some((_, updated_ms)) if updated_ms < view.metadata().last_updated_ms() => {
                    orphans.superseded.extend(is_until(cutoff_ms).then(|| (entry.location.clone(), entry.size)));
                }
                _ if is_until(grace_ms.min(cutoff_ms)) => orphans.add_stray(entry),
                _ => {}
            }
        }
        match shared {
            Some(file) => observer.warn(&format!(
                "files that nothing refers to were left alone, because {file} may belong to another table in the same folder"
            )),
            None => others.iter().filter(|entry| millis(entry.modified) <= grace_ms).for_each(|entry| orphans.add_stray(entry)),
        }
        Ok(orphans)
    }
}

/// Only the kinds of file that Iceberg writers leave behind. A user's notes and Hadoop's markers stay.
fn is_ours_to_delete(entry: &Entry) -> bool {
    let name = file_name(&entry.location);
    match name.starts_with(['.', '_']) {
        true => name.ends_with(".tmp"),
        false => {
            is_metadata_file(name)
                || [".parquet", ".avro", ".orc", ".puffin", ".stats"].iter().any(|kind| name.ends_with(kind))
        }
    }
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| i64::try_from(since.as_millis()).unwrap_or(i64::MAX))
}
