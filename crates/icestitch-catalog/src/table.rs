//! One version of a table, with the storage that reaches its files.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use icestitch_metadata::TableMetadata;
use icestitch_storage::{Properties, Storage, normalize};

use crate::address::Address;
use crate::{Result, committed, metadata_file};

/// A table as one metadata file describes it. Clones are cheap.
#[derive(Debug, Clone)]
pub struct LoadedTable {
    /// The metadata.
    pub metadata: Arc<TableMetadata>,
    /// The file that holds the metadata, or empty if it is staged. Two loads are of the same version if this is equal.
    pub metadata_location: String,
    /// Storage for the table's files, with any credentials that the catalog vended, and any move applied.
    pub storage: Storage,
    /// For a table that was opened from its folder, why this may not be the last committed version.
    pub doubt: Option<String>,
    pub(crate) session: Option<Arc<TableSession>>,
}

/// What a REST server said about a table besides its metadata.
pub(crate) struct TableSession {
    pub etag: Option<String>,
    pub token: Option<String>,
}

impl fmt::Debug for TableSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableSession").field("etag", &self.etag).finish_non_exhaustive()
    }
}

impl LoadedTable {
    /// A table that no catalog has said anything about.
    pub fn new(metadata: impl Into<Arc<TableMetadata>>, metadata_location: String, storage: Storage) -> Self {
        Self { metadata: metadata.into(), metadata_location, storage, doubt: None, session: None }
    }

    /// Whether it is from [`Catalog::stage_table`](crate::Catalog::stage_table), and in no catalog or file yet.
    pub fn is_staged(&self) -> bool {
        self.metadata_location.is_empty()
    }

    /// The same table at an [address](Self::address) or in a metadata file, which may be an earlier one.
    pub fn at_address(&self, address: &str) -> Result<Self> {
        let address = Address::parse(address);
        if address.file == self.metadata_location {
            return Ok(self.clone());
        }
        let metadata = Arc::new(address.read(&self.storage, || Ok(self.clone()))?);
        Ok(Self { metadata, metadata_location: address.file.to_owned(), ..self.clone() })
    }

    /// The table as it is now, going by the folder of one of its metadata files, which may itself be gone.
    pub fn newest_beside(storage: &Storage, metadata_location: &str) -> Result<Self> {
        open(storage, metadata_location.rsplit_once('/').map_or(".", |(folder, _)| folder))
    }
}

/// Opens a table without a catalog, from a metadata file, the table's folder or its `metadata` folder.
///
/// In a folder, the last committed metadata file is taken. If the table was copied or moved, its locations are mapped
/// onto the folder where it lies now.
pub fn open_static(metadata_file_or_folder: &str, properties: Properties) -> Result<LoadedTable> {
    open(&Storage::new(properties), metadata_file_or_folder)
}

pub(crate) fn open(storage: &Storage, metadata_file_or_folder: &str) -> Result<LoadedTable> {
    // The location outlives this process's current folder, and perhaps the folders that a `..` passes through.
    let given = match icestitch_storage::local_path(metadata_file_or_folder) {
        Some(path) if path.is_relative() || metadata_file_or_folder.contains("/..") => {
            path.canonicalize().map_or_else(|_| normalize(metadata_file_or_folder), |path| path.display().to_string())
        }
        _ => metadata_file_or_folder.to_owned(),
    };
    if Address::parse(&given).file != given {
        return read(storage, given);
    }
    let found = committed::find(storage, &given)?;
    Ok(LoadedTable { doubt: found.doubt, ..read(storage, found.location)? })
}

pub(crate) fn read(storage: &Storage, metadata_location: String) -> Result<LoadedTable> {
    let address = Address::parse(&metadata_location);
    let metadata = address.read(storage, || LoadedTable::newest_beside(storage, address.file))?;
    let metadata_location = address.file.to_owned();
    let storage = follow_move(storage, &metadata, &metadata_location)?;
    Ok(LoadedTable::new(metadata, metadata_location, storage))
}

/// The table's folder and the file's name, for a file in a `metadata` folder.
fn in_metadata_folder(location: &str) -> Option<(&str, &str)> {
    let (folder, name) = location.rsplit_once('/')?;
    Some((folder.trim_end_matches('/').strip_suffix("/metadata")?, name))
}

/// Maps a table's locations onto the folder of its metadata file, if the whole table was moved there.
fn follow_move(storage: &Storage, metadata: &TableMetadata, metadata_location: &str) -> Result<Storage> {
    let Some((home, _)) = in_metadata_folder(metadata_location) else { return Ok(storage.clone()) };
    let expected = metadata_file::folder(metadata.location(), metadata.properties());
    if normalize(&expected) == normalize(&format!("{home}/metadata")) {
        return Ok(storage.clone());
    }
    let lists = metadata.snapshots().filter_map(|snapshot| {
        let list = snapshot.manifest_list.as_ref().or_else(|| snapshot.manifests.as_ref()?.first())?;
        Some((snapshot.timestamp_ms, in_metadata_folder(list)?))
    });
    // Someone may have copied only the metadata file, and then the table is still where it says.
    let lists_came_along = match lists.clone().max() {
        Some((_, (_, newest))) => storage.exists(&format!("{home}/metadata/{newest}"))?,
        None => metadata.snapshots().len() == 0,
    };
    if !lists_came_along {
        return Ok(storage.clone());
    }
    // A table that has moved before names several folders.
    let earlier: BTreeSet<_> = lists.map(|(_, (folder, _))| folder).collect();
    Ok(earlier
        .into_iter()
        .fold(storage.relocated(metadata.location(), home), |moved, from| moved.relocated(from, home)))
}
