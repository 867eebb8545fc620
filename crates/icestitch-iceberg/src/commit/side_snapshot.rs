//! Writes a new side snapshot: its anchors, its root and its manifest list.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::HashMap;
use icestitch_metadata::{ManifestContent, ManifestFile, Schema, SnapshotRef, TableMetadata, Update, write_manifest};
use icestitch_scan::{
    Anchor, Error, Ids, InputKind, ROOT_BLOB, Result, Root, blob, companion_of, random_id, unless_damaged,
};

use super::members::mark_members;
use super::{Draft, retain_artifacts};
use crate::follow::History;
use crate::version::{BRANCH, BRANCH_PROPERTY, Families, MainSnapshot, NEVER_MS, ROOT_NOTE, SideVersions, summary};

/// The side branch at `snapshot_id`, with the retention that a user gave it.
pub(crate) fn branch_ref(table: &TableMetadata, snapshot_id: i64) -> Update {
    let settings = table.refs().get(BRANCH).cloned().unwrap_or_else(|| SnapshotRef::branch(snapshot_id));
    let kind = icestitch_metadata::RefKind::Branch;
    let reference = SnapshotRef { snapshot_id, kind, max_ref_age_ms: Some(NEVER_MS), ..settings };
    Update::SetSnapshotRef { ref_name: BRANCH.into(), reference }
}

impl Draft<'_> {
    /// `main` is the commit's new snapshot there, with its kind of change.
    pub(super) fn write_side(&mut self, main: Option<(MainSnapshot, &str)>, updates: &mut Vec<Update>) -> Result<()> {
        let (view, table) = (self.view, self.view.metadata());
        let parent = view.side().map(|side| &side.snapshot);
        if parent.is_none() && table.refs().contains_key(BRANCH) {
            let way_out = "rename or drop it to update columns";
            return Err(InputKind::AlreadyExists
                .error(format!("the table has a branch or tag {BRANCH} that icestitch did not make; {way_out}")));
        }
        let mut root = self.root.take().map_or_else(|| view.root().cloned(), Ok)?;
        let version = self.next.sequence_number;
        root.snapshot_id = self.side_id;
        root.previous_version = parent.map(|parent| parent.sequence_number);
        root.first_version = parent.and_then(SideVersions::of).map_or(version, |versions| versions.first);
        root.main = main.as_ref().map(|(main, _)| main.id).or(self.source.main_id());
        self.release_dropped_fields(&mut root)?;
        if main.as_ref().is_none_or(|(_, kind)| matches!(*kind, "append" | "delete")) {
            self.advance_sets(&mut root);
        }
        self.anchors.extend(main.map(|(main, _)| main));

        let mut manifests = self.anchor_manifests(&mut root)?;
        self.spare_files(&mut root)?;
        manifests.extend(self.side_manifests(&mut root)?);
        manifests.push(self.empty_delete_manifest()?);
        let encoded = blob::encode(ROOT_BLOB, &root, (self.side_id, version))?;
        let copy = BASE64_STANDARD.encode(&encoded);
        let root_file = self.put(self.locations.puffin(), encoded);
        // An engine that scans the branch tries to read this row from a Puffin file, and fails instead of answering.
        manifests.push(self.put_side_manifest([(&root_file, 1)], &[(ROOT_NOTE, &copy)])?);

        let mut entries = BTreeMap::from([
            ("operation".to_owned(), "overwrite".to_owned()),
            (summary::ROOT.to_owned(), root_file.path),
            (summary::FIRST_VERSION.to_owned(), root.first_version.to_string()),
        ]);
        entries
            .extend(root.previous_version.map(|previous| (summary::PREVIOUS_VERSION.to_owned(), previous.to_string())));
        let private = self.private_fields();
        entries.extend((!private.is_empty()).then(|| (summary::PRIVATE_FIELDS.to_owned(), private.to_string())));
        // A snapshot with no parent would escape the catalog's check of its sequence number.
        let parent_id = parent.map_or_else(random_id, |parent| parent.id);
        let snapshot = self.snapshot((self.side_id, Some(parent_id)), &mut manifests, entries)?;
        updates.extend([Update::AddSnapshot { snapshot }, branch_ref(table, self.side_id)]);
        if table.property(BRANCH_PROPERTY).is_none() {
            updates.push(Update::SetProperties { updates: BTreeMap::from([(BRANCH_PROPERTY.into(), BRANCH.into())]) });
        }
        Ok(())
    }

    /// Without any delete manifest, DuckDB counts the rows of the branch from its list alone, and so gets past the root.
    fn empty_delete_manifest(&mut self) -> Result<ManifestFile> {
        let (view, table) = (self.view, self.view.metadata());
        let known = view.side().map(|side| unless_damaged(side.empty_manifest(view))).transpose()?.flatten().flatten();
        if let Some(known) = known.filter(|_| self.operation != "repair") {
            return Ok(known.clone());
        }
        let spec = super::side_spec(table).ok_or_else(|| Error::internal("the table has no unpartitioned spec"))?;
        let (schema, path) =
            (Schema::new(Vec::new(), Vec::new()).with_id(table.current_schema_id()), self.locations.manifest());
        let (bytes, manifest) =
            write_manifest(table.format_version(), &schema, spec, ManifestContent::Deletes, self.side_id, &[], &path)?;
        self.put(path, bytes);
        Ok(manifest)
    }

    /// Lets go of the column files and the artifacts of fields that anyone has dropped.
    fn release_dropped_fields(&self, root: &mut Root) -> Result<()> {
        let schema = self.columns();
        let is_dropped = |id: &i32| schema.field_by_id(companion_of(*id).unwrap_or(*id)).is_none();
        let dropped: Ids = root.column_sets.iter().flat_map(|set| set.fields.iter()).filter(is_dropped).collect();
        root.release_fields(&dropped);
        retain_artifacts(root, |entry| entry.narrow(|id| is_dropped(&id)))?;
        mark_members(root, schema)?;
        Families::release(root, |id| is_dropped(&id))
    }

    /// Reconciles the sets for which that takes no work, so that they do not depend on history that may expire.
    fn advance_sets(&self, root: &mut Root) {
        let (Some(head), Some(new_head)) = (self.source.main_id(), root.main) else { return };
        let mut keeps_rows = HashMap::default();
        for set in &mut root.column_sets {
            let from = set.reconciled;
            if *keeps_rows
                .entry(from)
                .or_insert_with(|| History::between(self.view.metadata(), from, head).moves_no_rows())
            {
                set.reconciled = new_head;
            }
        }
    }

    /// Sets the root's anchors, and returns the manifests that they point into.
    fn anchor_manifests(&self, root: &mut Root) -> Result<Vec<ManifestFile>> {
        let older: BTreeSet<i64> =
            root.column_sets.iter().map(|set| set.reconciled).filter(|id| Some(*id) != root.main).collect();
        let mut manifests: Vec<ManifestFile> = Vec::new();
        let mut positions: HashMap<(String, Option<i64>), i32> = HashMap::default();
        root.anchors.clear();
        for id in root.main.into_iter().chain(older) {
            let given = self.anchors.iter().find(|anchor| anchor.id == id);
            let known = if Some(id) == self.source.main_id() { self.source.main()? } else { given };
            let snapshot = known.cloned().map_or_else(|| MainSnapshot::load(&self.source, id), Ok)?;
            let mut listed = Vec::new();
            for manifest in snapshot.manifests.iter().filter(|manifest| manifest.may_have_live_files()) {
                let position =
                    *positions.entry((manifest.path.clone(), manifest.first_row_id)).or_insert(manifests.len() as i32);
                if position as usize == manifests.len() {
                    // Paths are copied as they are spelled, because that is how Java's expiry compares them.
                    manifests.push(self.with_counts(manifest)?);
                }
                listed.push(position);
            }
            let MainSnapshot { sequence_number, row_ids, .. } = snapshot;
            root.anchors.push(Anchor {
                snapshot_id: id,
                sequence_number,
                row_ids,
                manifests: listed.into_iter().collect(),
            });
        }
        Ok(manifests)
    }
}
