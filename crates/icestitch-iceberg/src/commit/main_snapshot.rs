//! Writes a new snapshot of `main`.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use icestitch_metadata::{
    Content, DataFile, FileFormat, MAIN_BRANCH, ManifestContent, ManifestEntry, ManifestFile, MetricsFilter, Snapshot,
    SnapshotRef, TableMetadata, Update, write_manifest,
};
use icestitch_scan::{Error, Result};

use super::Draft;
use crate::version::{FOREIGN_VERSION, Listed, MainSnapshot, flag, foreign_version, read_entries, summary};

pub struct MainChange {
    /// Iceberg's name for the change: `append`, `delete`, `overwrite` or `replace`.
    pub kind: &'static str,
    pub added: Vec<DataFile>,
    /// Files of the version that the commit builds on.
    pub removed: Vec<Arc<Listed>>,
}

impl MainChange {
    pub fn append(added: Vec<DataFile>) -> Self {
        Self { kind: "append", added, removed: Vec::new() }
    }
}

/// `main` at `snapshot_id`, with the retention that a user gave it.
pub(super) fn main_ref(table: &TableMetadata, snapshot_id: i64) -> Update {
    let settings = table.refs().get(MAIN_BRANCH).cloned().unwrap_or_else(|| SnapshotRef::branch(snapshot_id));
    Update::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference: SnapshotRef { snapshot_id, ..settings } }
}

impl Draft<'_> {
    /// Adds the snapshot to `updates`, and returns it with the kind of change.
    pub(super) fn write_main(
        &mut self,
        change: &MainChange,
        with_side: bool,
        updates: &mut Vec<Update>,
    ) -> Result<(MainSnapshot, &'static str)> {
        let view = &Arc::clone(&self.source);
        require_no_audit(self.view.metadata(), change)?;
        let mut added: BTreeMap<(bool, i32), Vec<ManifestEntry>> = BTreeMap::new();
        for file in &change.added {
            let group = (file.content != Content::Data, file.spec_id);
            added.entry(group).or_default().push(ManifestEntry::added(file.clone()));
        }
        let (mut manifests, mut kept) = (Vec::new(), Vec::new());
        for ((deletes, spec_id), entries) in added {
            let content = if deletes { ManifestContent::Deletes } else { ManifestContent::Data };
            manifests.push(self.put_main_manifest(spec_id, content, &entries)?);
        }

        let touched: HashSet<&str> = change.removed.iter().map(|listed| &*listed.manifest).collect();
        let removed: HashSet<_> = change.removed.iter().map(|listed| identity(&listed.entry.file)).collect();
        for manifest in view.main()?.iter().flat_map(|main| &main.manifests) {
            // The entry of a removed file keeps its partition, and from other engines its bounds.
            let has_removed = self.erases && manifest.may_have_live_files() && manifest.deleted_files != Some(0);
            if has_removed || touched.contains(manifest.path.as_str()) {
                let entries = read_entries(view, manifest, MetricsFilter::All)?.into_iter().map(|mut entry| {
                    if !removed.contains(&identity(&entry.file)) {
                        return entry.into_existing();
                    }
                    // Bounds must not outlive a file that was removed to erase its values.
                    entry.file.metrics.clear();
                    entry.into_deleted()
                });
                let entries: Vec<_> = entries.filter(|entry| entry.is_live() || !self.erases).collect();
                if !entries.is_empty() {
                    manifests.push(self.put_main_manifest(manifest.spec_id, manifest.content, &entries)?);
                }
            } else if manifest.may_have_live_files() {
                kept.push(self.with_counts(manifest)?);
            }
        }
        manifests.extend(self.merged(kept)?);

        let parent = view.main_id().map(|id| view.metadata().snapshot(id));
        let mut entries = counts(change, parent);
        entries.insert("operation".into(), change.kind.into());
        let foreign = view.main()?.map_or(0, |main| foreign_version(view.metadata(), main.id, main.sequence_number));
        entries.insert(FOREIGN_VERSION.into(), foreign.to_string());
        if with_side {
            entries.insert(summary::SIDE_SNAPSHOT.into(), self.side_id.to_string());
        }
        let snapshot = self.snapshot((self.main_id, view.main_id()), &mut manifests, entries)?;
        let (id, sequence_number, row_ids) = (snapshot.id, snapshot.sequence_number, snapshot.first_row_id.is_some());
        updates.extend([Update::AddSnapshot { snapshot }, main_ref(view.metadata(), id)]);
        Ok((MainSnapshot { id, sequence_number, row_ids, manifests }, change.kind))
    }

    pub(super) fn put_main_manifest(
        &mut self,
        spec_id: i32,
        content: ManifestContent,
        entries: &[ManifestEntry],
    ) -> Result<ManifestFile> {
        let table = self.view.metadata();
        let spec =
            table.spec(spec_id).ok_or_else(|| Error::Conflict(format!("the partition spec {spec_id} was removed")))?;
        // Some readers decode a file's metrics by the schema in the header, so it must have a newly published column.
        let schema =
            self.published.clone().filter(|schema| spec.source_ids().all(|id| schema.field_by_id(id).is_some()));
        let (schema, path) = (schema.map_or_else(|| table.schema_for_spec(spec), Ok)?, self.locations.manifest());
        let (bytes, manifest) =
            write_manifest(table.format_version(), &schema, spec, content, self.main_id, entries, &path)?;
        self.put(path, bytes);
        Ok(manifest)
    }

    /// A manifest of format 1 may lack the counts that later formats require.
    pub(super) fn with_counts(&self, manifest: &ManifestFile) -> Result<ManifestFile> {
        let mut manifest = manifest.clone();
        if !manifest.has_counts() {
            manifest.count(&read_entries(self.view, &manifest, MetricsFilter::None)?);
        }
        Ok(manifest)
    }
}

/// On such a table, new rows are meant to wait for an audit, and ours would reach `main` at once.
fn require_no_audit(table: &TableMetadata, change: &MainChange) -> Result<()> {
    const UNAUDITED: &str = "icestitch.unaudited-writes";
    let changes_rows = change.kind != "replace" && !(change.added.is_empty() && change.removed.is_empty());
    match changes_rows && flag(table, "write.wap.enabled") == Some(true) && flag(table, UNAUDITED) != Some(true) {
        true => Err(Error::Unsupported(format!(
            "the table has write.wap.enabled=true, and icestitch cannot stage a write for an audit; to write straight to main, set its property {UNAUDITED} to true"
        ))),
        false => Ok(()),
    }
}

fn identity(file: &DataFile) -> (&str, Option<u64>) {
    (&file.path, file.content_offset)
}

/// The summary's standard counts. Engines estimate table sizes from the totals.
///
/// The parent is `Some(None)` if it has expired.
fn counts(change: &MainChange, parent: Option<Option<&Snapshot>>) -> BTreeMap<String, String> {
    type Measure = fn(&DataFile) -> u64;
    fn records(file: &DataFile, content: Content) -> u64 {
        if file.content == content { file.record_count } else { 0 }
    }
    let measures: [(&str, &str, Measure); 6] = [
        ("data-files", "deleted", |file| u64::from(file.content == Content::Data)),
        ("records", "deleted", |file| records(file, Content::Data)),
        ("delete-files", "removed", |file| u64::from(file.content != Content::Data)),
        ("position-deletes", "removed", |file| records(file, Content::PositionDeletes)),
        ("equality-deletes", "removed", |file| records(file, Content::EqualityDeletes)),
        ("files-size", "removed", |file| {
            file.content_size.filter(|_| file.format == FileFormat::Puffin).unwrap_or(file.file_size)
        }),
    ];
    let mut entries = BTreeMap::new();
    for (name, verb, measure) in measures {
        let added: u64 = change.added.iter().map(measure).sum();
        let removed: u64 = change.removed.iter().map(|listed| measure(&listed.entry.file)).sum();
        for (verb, count) in [("added", added), (verb, removed)].into_iter().filter(|(_, count)| *count > 0) {
            entries.insert(format!("{verb}-{name}"), count.to_string());
        }
        let total = format!("total-{name}");
        let before = parent.map_or(Some(0), |parent| parent?.summary.get(&total)?.parse::<u64>().ok());
        if let Some(after) = before.and_then(|before| (before + added).checked_sub(removed)) {
            entries.insert(total, after.to_string());
        }
    }
    entries
}
