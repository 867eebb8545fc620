//! Names a version for other processes, in a way that outlasts its metadata file.
//!
//! A commit deletes old metadata files while workers may still need one. So an address is the file's location, a `#`, and
//! the schema and the heads that it has, by which a later file gives the same version.

use icestitch_metadata::{SnapshotRef, TableMetadata, Update};

use crate::error::{Error, Result};
use crate::table::LoadedTable;

impl LoadedTable {
    /// Text that opens, wherever a metadata file does, at the present heads of `branches`.
    pub fn address(&self, branches: &[&str]) -> String {
        let head = |name: &&str| {
            format!("&{name}={}", self.metadata.head(name).map(|head| head.id.to_string()).unwrap_or_default())
        };
        format!(
            "{}#{}{}",
            self.metadata_location,
            self.metadata.current_schema_id(),
            branches.iter().map(head).collect::<String>()
        )
    }
}

pub(crate) struct Address<'a> {
    pub(crate) file: &'a str,
    /// What takes a later file back to it. A plain location has none.
    rewind: Vec<Update>,
}

impl<'a> Address<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let head = |pair: &str| match pair.split_once('=')? {
            (name, "") => Some(Update::RemoveSnapshotRef { ref_name: name.into() }),
            (name, id) => {
                Some(Update::SetSnapshotRef { ref_name: name.into(), reference: SnapshotRef::branch(id.parse().ok()?) })
            }
        };
        let parsed = text.rsplit_once('#').filter(|(file, _)| crate::metadata_file::is_metadata_file(file)).and_then(
            |(file, rest)| {
                let mut parts = rest.split('&');
                let schema = parts.next()?.parse().ok().map(|schema_id| Update::SetCurrentSchema { schema_id });
                Some(Self { file, rewind: [schema].into_iter().chain(parts.map(head)).collect::<Option<_>>()? })
            },
        );
        parsed.unwrap_or(Self { file: text, rewind: Vec::new() })
    }

    /// It has no later snapshot, and no property that names a branch which had not begun.
    fn rewound(&self, later: &TableMetadata) -> icestitch_metadata::Result<TableMetadata> {
        let (mut updates, mut last) = (self.rewind.clone(), 0);
        for update in &self.rewind {
            match update {
                Update::SetSnapshotRef { reference, .. } => {
                    last = later.snapshot(reference.snapshot_id).map_or(last, |head| head.sequence_number.max(last))
                }
                Update::RemoveSnapshotRef { ref_name } => {
                    let naming = later
                        .properties()
                        .iter()
                        .filter(|(key, value)| key.starts_with(ref_name) && *value == ref_name);
                    updates.push(Update::RemoveProperties { removals: naming.map(|(key, _)| key.clone()).collect() });
                }
                _ => {}
            }
        }
        let snapshot_ids =
            later.snapshots().filter(|snapshot| snapshot.sequence_number > last).map(|snapshot| snapshot.id).collect();
        updates.push(Update::RemoveSnapshots { snapshot_ids });
        later.apply(&updates, None, 0)
    }

    /// The version, from its file or else from what `newest` gives.
    pub(crate) fn read(
        &self,
        storage: &icestitch_storage::Storage,
        newest: impl Fn() -> Result<LoadedTable>,
    ) -> Result<TableMetadata> {
        use icestitch_storage::ErrorKind::{Expired, NotFound};
        match crate::metadata_file::read(storage, self.file) {
            Err(Error::Storage(missing))
                if [NotFound, Expired].contains(&missing.kind()) && !self.rewind.is_empty() =>
            {
                let later = newest().map_err(|_| missing.clone())?.metadata;
                let expired = icestitch_storage::Error::new(Expired, missing.location(), missing.cause());
                self.rewound(&later).map_err(|_| expired.into())
            }
            Err(Error::Storage(missing)) if missing.kind() == NotFound && newest().is_ok() => {
                let cause = "the table no longer has this metadata file, which write.metadata.delete-after-commit.enabled \
                             lets a commit delete; open the table's folder, and find an earlier version by its tag";
                Err(icestitch_storage::Error::new(NotFound, missing.location(), cause).into())
            }
            outcome => outcome,
        }
    }
}
