//! Keeps the root's list of artifacts, and the bundles that hold their files.

use icestitch_derived::{ArtifactChange, Directory, Entry, Extent, VectorLengths};
use icestitch_metadata::{BlobMetadata, Update};
use icestitch_scan::{Ids, Result, Root};

use super::Draft;
use crate::version::{ARTIFACTS, SideFile};

/// Makes `entries` the root's artifacts, and releases the bundles of the others.
fn store(root: &mut Root, entries: &[Entry]) -> Result<()> {
    for old in root.section::<Vec<Entry>>(ARTIFACTS)? {
        if !entries.iter().any(|entry| entry.bundle == old.bundle) {
            root.bundles.remove(&old.bundle);
        }
    }
    root.set_section(ARTIFACTS, &entries)
}

/// Keeps the artifacts for which `keep`, which may change them, is true.
pub fn retain_artifacts(root: &mut Root, keep: impl FnMut(&mut Entry) -> bool) -> Result<()> {
    let mut entries: Vec<Entry> = root.section(ARTIFACTS)?;
    entries.retain_mut(keep);
    store(root, &entries)
}

impl Draft<'_> {
    pub fn change_artifacts(&mut self, change: ArtifactChange) -> Result<()> {
        if change.is_empty() {
            return Ok(());
        }
        (self.rows, self.bytes) = (self.rows + change.rows, self.bytes + change.bytes);
        let mut entries = self.root()?.section(ARTIFACTS)?;
        change.apply(&mut entries, self.side_snapshot(), |bundle, parts, directory| {
            // A directory holds no values, so it stays out of any family's location.
            let file = self.put(self.locations.puffin(), directory);
            let parts = parts.iter().map(|part| SideFile { path: part.path.clone(), size: part.size });
            self.bundles.push((bundle.clone(), parts.chain([file.clone()]).collect()));
            Ok(file.path)
        })?;
        store(self.root_mut()?, &entries)
    }

    pub fn put_artifact(&mut self, entry: &Entry, directory: &Directory) -> Result<()> {
        let mut change = ArtifactChange::default();
        change.put(&**self.view, entry, directory)?;
        self.change_artifacts(change)
    }

    /// Fails if an index does not allow vectors of these lengths. A column that is too narrow for them becomes wide.
    pub fn admit_lengths(&mut self, lengths: &VectorLengths, extent: Extent) -> Result<()> {
        if !lengths.is_empty() {
            self.widened = self.widened.union(&lengths.too_wide_for(&self.view.widths()?));
        }
        self.change_artifacts(lengths.admit(&self.view.hosted(), extent, &self.staging)?)
    }

    /// Takes the blobs of dropped fields off the list, because Spark's planner looks each one up in the current schema.
    pub fn unlist_statistics(&mut self, dropped: &Ids) {
        let goes = |blob: &BlobMetadata| blob.fields.iter().any(|id| dropped.contains(*id));
        for file in self.view.metadata().statistics().iter().filter(|file| file.blob_metadata.iter().any(goes)) {
            let mut statistics = file.clone();
            statistics.blob_metadata.retain(|blob| !goes(blob));
            self.updates.push(Update::SetStatistics { snapshot_id: Some(file.snapshot_id), statistics });
        }
    }
}
