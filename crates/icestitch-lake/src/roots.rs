//! Our folder: the files of artifacts, and a numbered list of those for each commit.

use std::collections::BTreeMap;

use icestitch_derived::Entry;
use icestitch_scan::{BundleId, Result, blob, file_name, random_id};
use icestitch_storage::Storage;
use serde::{Deserialize, Serialize};

use crate::columns::FieldIds;

const BLOB_TYPE: &str = "icestitch-lake-root-v1";
const FORMAT_VERSION: u32 = 1;

/// The artifacts after one commit. Freshness goes by file, so any root is right for any version of the table.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Root {
    format_version: u32,
    pub(crate) table: String,
    pub(crate) table_version: i64,
    pub(crate) timestamp_ms: i64,
    /// Roots before this one have expired.
    pub(crate) oldest: u64,
    /// Files that no root listed may have been deleted if they were written by this time.
    pub(crate) swept_until_ms: i64,
    pub(crate) fields: FieldIds,
    pub(crate) artifacts: Vec<Entry>,
    /// The names of the files of each artifact.
    pub(crate) files: BTreeMap<BundleId, Vec<String>>,
}

#[derive(Clone)]
pub(crate) struct Folder {
    pub(crate) location: String,
    /// A root's number may come again in a folder that was emptied, so roots are not cached.
    storage: Storage,
}

impl Folder {
    pub(crate) fn new(location: String, storage: &Storage) -> Self {
        Self { location, storage: storage.uncached() }
    }

    pub(crate) fn root_path(&self, number: u64) -> String {
        format!("{}/roots/{number:020}.stats", self.location)
    }

    /// Where a file of an artifact lies now, wherever the folder was when it was written.
    pub(crate) fn file_path(&self, recorded: &str) -> String {
        format!("{}/files/{}", self.location, file_name(recorded))
    }

    pub(crate) fn new_file(&self) -> String {
        self.file_path(&format!("{:016x}{:016x}.stats", random_id(), random_id()))
    }

    /// The roots, oldest first.
    pub(crate) fn roots(&self) -> Result<Vec<(u64, icestitch_storage::Entry)>> {
        let listed = self.storage.list(&format!("{}/roots", self.location))?.into_iter();
        Ok(listed
            .filter_map(|entry| Some((file_name(&entry.location).strip_suffix(".stats")?.parse().ok()?, entry)))
            .collect())
    }

    /// The number of the newest root, or 0. Roots are deleted oldest first, so one without a successor is the newest.
    pub(crate) fn newest(&self, known: u64) -> Result<u64> {
        if known > 0
            && !self.storage.exists(&self.root_path(known + 1))?
            && self.storage.exists(&self.root_path(known))?
        {
            return Ok(known);
        }
        Ok(self.roots()?.last().map_or(0, |(number, _)| *number))
    }

    pub(crate) fn read(&self, number: u64) -> Result<Root> {
        let path = self.root_path(number);
        match number {
            0 => Ok(Root::default()),
            _ => blob::versioned_json(
                &blob::read(&self.storage, &path, BLOB_TYPE)?,
                FORMAT_VERSION..=FORMAT_VERSION,
                &path,
            ),
        }
    }

    /// Says whether it was the first to take this number.
    pub(crate) fn commit(&self, number: u64, root: Root) -> Result<bool> {
        let root = Root { format_version: FORMAT_VERSION, timestamp_ms: chrono::Utc::now().timestamp_millis(), ..root };
        let (path, bytes) = (self.root_path(number), blob::encode(BLOB_TYPE, &root, (-1, -1))?);
        // The caller keeps its files unless it is sure that no root lists them.
        let unknown = |error: icestitch_storage::Error| match error.kind() {
            icestitch_storage::ErrorKind::Denied => error.into(),
            _ => icestitch_scan::Error::CommitUnknown(format!(
                "the commit may have happened or not, because {error}; `status` shows which"
            )),
        };
        self.storage.write_new(&path, bytes.into()).map_err(unknown)
    }
}
