//! Reads manifest lists and manifests.

use std::sync::Arc;

use bytes::Bytes;
use icestitch_metadata::{
    ManifestContent, ManifestEntry, ManifestFile, MetricsFilter, PartitionSpec, Snapshot, read_manifest,
    read_manifest_list,
};
use icestitch_scan::{Error, InFile, Result, Workers, reserved};

use super::row_count::check_row_count;
use super::{Listed, ListedDelete};
use crate::version::{View, summary};

/// How many manifests are fetched before they are parsed.
const ROUND_FILES: usize = 512;
const ROUND_BYTES: u64 = 64 << 20;
const ENCRYPTED: &str = "is encrypted, and icestitch does not support table encryption";

pub fn read_list(view: &View, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
    match &snapshot.manifest_list {
        Some(path) if snapshot.key_id.is_some() => Err(Error::Unsupported(format!("{path} {ENCRYPTED}"))),
        Some(path) => {
            let manifests = read_manifest_list(&view.storage().read(path)?).in_file(path)?;
            match manifests.len() < least_manifests(snapshot) {
                true => Err(Error::corrupt(path, "it lists too few manifests, and may be truncated")),
                false => Ok(manifests),
            }
        }
        None => (snapshot.manifests.iter().flatten())
            .map(|path| ManifestFile::from_header(path, &view.storage().read(path)?, snapshot.id).in_file(path))
            .collect(),
    }
}

/// An Avro file that is cut between two blocks looks whole. Other writers' totals can be off, so they count for less.
fn least_manifests(snapshot: &Snapshot) -> usize {
    let number = |key| snapshot.summary.get(key)?.parse::<usize>().ok();
    number(summary::MANIFESTS).or(number("total-data-files").map(|files| files.min(1))).unwrap_or(0)
}

pub(super) fn spec_of<'a>(view: &'a View, manifest: &ManifestFile) -> Result<&'a PartitionSpec> {
    let missing = || Error::corrupt(&manifest.path, format!("the table lacks its partition spec {}", manifest.spec_id));
    view.metadata().spec(manifest.spec_id).ok_or_else(missing)
}

/// The live entries of a manifest.
pub fn read_entries(view: &View, manifest: &ManifestFile, keep: MetricsFilter) -> Result<Vec<ManifestEntry>> {
    parse_entries(view, manifest, &view.storage().read(&manifest.path)?, keep)
}

/// The entries that say which files a manifest's snapshot removed.
pub fn read_removals(view: &View, manifest: &ManifestFile) -> Result<Vec<ManifestEntry>> {
    let (path, spec) = (&manifest.path, spec_of(view, manifest)?);
    let entries = read_manifest(&view.storage().read(path)?, manifest, spec, MetricsFilter::All).in_file(path)?;
    Ok(entries.into_iter().filter(|entry| !entry.is_live()).collect())
}

fn parse_entries(view: &View, manifest: &ManifestFile, file: &[u8], keep: MetricsFilter) -> Result<Vec<ManifestEntry>> {
    let path = &manifest.path;
    if manifest.key_metadata.is_some() {
        return Err(Error::Unsupported(format!("{path} {ENCRYPTED}")));
    }
    let mut entries = read_manifest(file, manifest, spec_of(view, manifest)?, keep).in_file(path)?;
    entries.retain(ManifestEntry::is_live);
    match entries.iter().find(|entry| entry.file.key_metadata.is_some()) {
        Some(entry) => Err(Error::Unsupported(format!("{} {ENCRYPTED}", entry.file.path))),
        None => Ok(entries),
    }
}

/// The files of one manifest.
#[derive(Default)]
pub(crate) struct Manifest {
    pub(super) data: Vec<Arc<Listed>>,
    pub(super) deletes: Vec<Arc<ListedDelete>>,
}

impl Manifest {
    /// Reads each with the metrics of `fields`, and gives it to `then` with its position.
    pub(super) fn read_each<R: Send>(
        view: &View,
        manifests: &[&ManifestFile],
        fields: &[i32],
        then: impl Fn(usize, Self) -> R + Sync,
    ) -> Result<Vec<R>> {
        let mut results = Vec::with_capacity(manifests.len());
        while results.len() < manifests.len() {
            let (first, mut bytes) = (results.len(), 0_u64);
            let fits = |manifest: &&&ManifestFile| {
                let has_room = bytes < ROUND_BYTES;
                bytes = bytes.saturating_add(manifest.length);
                has_room
            };
            let round = manifests[first..].iter().take(ROUND_FILES).take_while(fits);
            let files = view.storage().read_all(&round.map(|manifest| manifest.path.as_str()).collect::<Vec<_>>())?;
            let parse = |(at, file): &(usize, Bytes)| Ok(then(*at, Self::parse(view, manifests[*at], file, fields)?));
            results.extend(Workers::computing().map(&(first..).zip(files).collect::<Vec<_>>(), parse)?);
        }
        Ok(results)
    }

    fn parse(view: &View, manifest: &ManifestFile, file: &[u8], fields: &[i32]) -> Result<Self> {
        let of_deletes = manifest.content == ManifestContent::Deletes;
        let fields = if of_deletes { &[reserved::DELETE_PATH] } else { fields };
        let path: Arc<str> = manifest.path.as_str().into();
        let entries = parse_entries(view, manifest, file, MetricsFilter::Fields(fields))?;
        if !of_deletes {
            entries.iter().try_for_each(|entry| check_row_count(view, &entry.file))?;
        }
        let listed = entries.into_iter().map(|entry| Arc::new(Listed { entry, manifest: Arc::clone(&path) }));
        Ok(match of_deletes {
            true => {
                let deletes = listed.map(|listed| ListedDelete::new(view.metadata(), listed).map(Arc::new));
                Self { deletes: deletes.collect::<Result<_>>()?, ..Self::default() }
            }
            false => Self { data: listed.collect(), ..Self::default() },
        })
    }

    /// Reads them without metrics, once for each view.
    pub(super) fn cached(view: &View, manifests: &[&ManifestFile]) -> Result<Vec<Arc<Self>>> {
        // One manifest is listed without row ids before an upgrade to format 3, and with them after it.
        let key = |manifest: &ManifestFile| format!("{:?} {}", manifest.first_row_id, manifest.path);
        let mut found: Vec<_> = manifests.iter().map(|manifest| view.manifests.known(&key(manifest))).collect();
        let missing = manifests.iter().zip(&found).filter(|(_, known)| known.is_none());
        let missing: Vec<_> = missing.map(|(manifest, _)| *manifest).collect();
        let read = Self::read_each(view, &missing, &[], |at, read| view.manifests.keep(key(missing[at]), read))?;
        found.iter_mut().filter(|known| known.is_none()).zip(read).for_each(|(slot, read)| *slot = Some(read));
        Ok(found.into_iter().flatten().collect())
    }
}

/// Whether a snapshot was made from another. PyIceberg clears the id of a parent that it expires, and then only
/// the manifests tell: the first snapshot of a line removes no file, and has only those that it added.
pub(crate) fn had_parent(view: &View, snapshot: &Snapshot) -> Result<bool> {
    Ok(snapshot.parent_id.is_some()
        || read_list(view, snapshot)?.iter().any(|manifest| {
            let inherited = [manifest.existing_files, manifest.deleted_files];
            manifest.added_snapshot_id != snapshot.id || inherited.into_iter().flatten().any(|files| files > 0)
        }))
}
