//! What one attempt to commit changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use icestitch_derived::{Commit, Staging};
use icestitch_metadata::{
    MAIN_BRANCH, ManifestFile, Requirement, Schema, Snapshot, Update, read_manifest_list, write_manifest_list,
};
use icestitch_scan::{
    BundleId, ColumnFile, ColumnSet, Columns, Error, Ids, ReadContext, Result, Root, SetEntry, Workers, random_id,
};

use super::following::{forget_publishes, pass_foreign_commits};
use super::main_snapshot::main_ref;
use super::{MainChange, heads, require_families_of};
use crate::clean_up::{ERASURES, require_unswept};
use crate::locations::Locations;
use crate::version::{BRANCH, Families, MainSnapshot, SideFile, View, summary};

pub struct Draft<'a> {
    /// The version that the commit builds on.
    pub view: &'a Arc<View>,
    /// The files of this attempt alone.
    pub staging: Staging,
    pub locations: Locations,
    pub main: Option<MainChange>,
    /// The id that a new snapshot of `main` gets.
    pub main_id: i64,
    /// Every column, private or not, if one changes.
    pub schema: Option<Arc<Schema>>,
    /// The fields that are published or unpublished.
    pub(super) changing_state: Ids,
    /// The schema of `main`, once it is known to change.
    pub(super) published: Option<Arc<Schema>>,
    /// The properties of new columns.
    pub(super) new_properties: BTreeMap<String, String>,
    /// The lists that get a vector which their narrow type does not hold.
    pub(super) widened: Ids,
    pub(super) marks_shared: bool,
    /// By its new id, the id that each renumbered column had.
    pub renumbered: BTreeMap<i32, i32>,
    /// The column sets that this attempt has made, with the files of their blobs.
    pub(super) sets: BTreeMap<BundleId, (String, Arc<ColumnSet>)>,
    /// Changes besides the snapshots and the schema. They are applied last.
    pub updates: Vec<Update>,
    pub(crate) requirements: Vec<Requirement>,
    /// The fields whose values change. Concurrent writers of those fields, and `history`, go by it.
    pub fields: Ids,
    pub rows: u64,
    pub bytes: u64,
    /// Further entries for the summaries of the new snapshots.
    pub summary: BTreeMap<String, String>,
    /// Set by a commit that removes the side branch, so that it gets no new snapshot.
    pub without_side: bool,
    /// Makes the new snapshot of `main` keep no entry of a removed file.
    pub erases: bool,
    /// Makes mirror families copy every base file that they lack, and not just those that the commit adds.
    pub fill_mirrors: bool,
    /// The version whose `main` and root are built on. It is the view, except in a restore.
    pub(super) source: Arc<View>,
    pub(super) operation: &'a str,
    pub(super) side_id: i64,
    pub(super) root: Option<Root>,
    pub(super) bundles: Vec<(BundleId, Vec<SideFile>)>,
    pub(super) anchors: Vec<MainSnapshot>,
    /// Snapshots besides the two heads, whose files the commit refers to.
    pub(super) relied_on: Vec<i64>,
    pub(super) next: Next,
    unwritten: Vec<(String, Bytes)>,
}

/// What the next snapshot of the commit gets.
pub(super) struct Next {
    pub(super) sequence_number: i64,
    row_id: Option<i64>,
    pub(super) schema_id: i32,
    timestamp_ms: i64,
}

/// An attempt whose files are all written.
pub(super) struct Sealed {
    pub(super) staging: Staging,
    pub(super) requirements: Vec<Requirement>,
    pub(super) updates: Vec<Update>,
    /// By which the commit is recognised if its reply is lost.
    pub(super) snapshot_ids: Vec<i64>,
    pub(super) commit: Commit,
}

impl<'a> Draft<'a> {
    pub(super) fn new(view: &'a Arc<View>, operation: &'a str) -> Self {
        let table = view.metadata();
        Self {
            view,
            staging: Staging::new(view.storage()),
            locations: Locations::of(table),
            main: None,
            main_id: random_id(),
            schema: None,
            changing_state: Ids::default(),
            published: None,
            new_properties: BTreeMap::new(),
            widened: Ids::default(),
            marks_shared: false,
            renumbered: BTreeMap::new(),
            sets: BTreeMap::new(),
            updates: Vec::new(),
            requirements: Vec::new(),
            fields: Ids::default(),
            rows: 0,
            bytes: 0,
            summary: BTreeMap::new(),
            without_side: false,
            erases: false,
            fill_mirrors: false,
            source: Arc::clone(view),
            operation,
            side_id: random_id(),
            root: None,
            bundles: Vec::new(),
            anchors: Vec::new(),
            relied_on: Vec::new(),
            next: Next {
                sequence_number: table.last_sequence_number() + 1,
                row_id: table.next_row_id(),
                schema_id: table.current_schema_id(),
                // Catalogs refuse a clock that runs backwards, and `at` needs one time to mean one version.
                timestamp_ms: chrono::Utc::now().timestamp_millis().max(table.last_updated_ms()),
            },
            unwritten: Vec::new(),
        }
    }

    /// Fails if the table was made again since `planned`, a column that it had then has become exclusive, or a sweep may
    /// have taken files that were written since then.
    ///
    /// It also fails after an erasure, since what was made from `planned` may hold the erased values.
    pub fn require_table_of(&self, planned: &View) -> Result<()> {
        if planned.metadata().property(ERASURES) != self.view.metadata().property(ERASURES) {
            return Err(Error::Conflict(
                "rows were erased during this write, so nothing was committed; run it again".into(),
            ));
        }
        self.require_table_for_new_rows(planned)
    }

    /// As [`Self::require_table_of`], for files that have nothing from the table's rows.
    pub fn require_table_for_new_rows(&self, planned: &View) -> Result<()> {
        match self.view.metadata().uuid() == planned.metadata().uuid() {
            true => require_unswept(planned, self.view).and_then(|()| require_families_of(self.view, planned)),
            false => Err(Error::Conflict("the table was dropped and created again during the write".into())),
        }
    }

    /// The root to commit. Asking for it makes the commit write a side snapshot.
    pub fn root_mut(&mut self) -> Result<&mut Root> {
        match &mut self.root {
            Some(root) => Ok(root),
            none => Ok(none.insert(self.view.root()?.clone())),
        }
    }

    /// The root as the commit has it so far.
    pub fn root(&self) -> Result<&Root> {
        self.root.as_ref().map_or_else(|| self.view.root(), Ok)
    }

    /// The sequence number that a new snapshot of `main` gets.
    pub fn main_version(&self) -> i64 {
        self.view.metadata().last_sequence_number() + 1
    }

    /// The id and the sequence number of the new side snapshot. Set [`Self::main`] before asking.
    pub(crate) fn side_snapshot(&self) -> (i64, i64) {
        let after_main = self.main.is_some() || self.source.main_id().is_none();
        (self.side_id, self.main_version() + i64::from(after_main))
    }

    /// Queues a small file. All of them are written at once, before the swap.
    pub(crate) fn put(&mut self, path: String, contents: Vec<u8>) -> SideFile {
        let file = SideFile { path: self.staging.add(path), size: contents.len() as u64 };
        self.bytes += file.size;
        self.unwritten.push((file.path.clone(), contents.into()));
        file
    }

    /// Lists `files` in the side snapshot, until their bundle is removed from [`Root::bundles`].
    pub(crate) fn add_bundle(&mut self, files: Vec<SideFile>) -> Result<BundleId> {
        self.root_mut()?;
        let id = BundleId::random();
        self.bundles.push((id.clone(), files));
        Ok(id)
    }

    /// Makes a snapshot of `main` available as an anchor, even if it has expired.
    pub fn anchor(&mut self, snapshot: &MainSnapshot) {
        if !self.anchors.iter().any(|anchor| anchor.id == snapshot.id) {
            self.anchors.push(snapshot.clone());
        }
    }

    /// Makes `files` the only column files of `fields`. Their base files are those of the snapshot `reconciled`.
    pub fn put_set(&mut self, fields: &Ids, files: &[ColumnFile], reconciled: i64) -> Result<()> {
        self.root_mut()?.release_fields(fields);
        let families = Families::of(self.root_mut()?)?;
        for group in families.split(fields) {
            let within = |file: &ColumnFile| ColumnFile { fields: file.fields.intersection(&group), ..file.clone() };
            let files: Vec<_> = files.iter().filter(|file| file.fields.intersects(&group)).map(within).collect();
            if !files.is_empty() {
                let path = families.locations(self.view, &group)?.puffin();
                let entry = self.add_set(path, group, &files, reconciled)?;
                self.sets.insert(entry.bundle.clone(), (entry.path.clone(), Arc::new(ColumnSet::new(&files))));
                self.root_mut()?.column_sets.push(entry);
            }
        }
        Ok(())
    }

    /// A set of [`Self::root`].
    pub fn column_set(&self, entry: &SetEntry) -> Result<Arc<ColumnSet>> {
        self.sets.get(&entry.bundle).map_or_else(|| self.view.column_set(entry), |(_, set)| Ok(Arc::clone(set)))
    }

    /// Forgets the sets that this attempt made and then replaced.
    fn drop_replaced_sets(&mut self) -> Result<()> {
        let current: BTreeSet<BundleId> = self.root()?.column_sets.iter().map(|set| set.bundle.clone()).collect();
        for (bundle, (path, _)) in self.sets.iter().filter(|(bundle, _)| !current.contains(bundle)) {
            self.bundles.retain(|(other, _)| other != bundle);
            let unwritten = self.unwritten.extract_if(.., |(other, _)| other == path);
            self.bytes -= unwritten.map(|(_, blob)| blob.len() as u64).sum::<u64>().min(self.bytes);
        }
        Ok(())
    }

    /// Writes a set to `path`, and lists it and its files in a new bundle.
    pub fn add_set(&mut self, path: String, fields: Ids, files: &[ColumnFile], reconciled: i64) -> Result<SetEntry> {
        let blob = self.put(path.clone(), ColumnSet::encode(self.view.location(), files, self.side_snapshot())?);
        // Entries that differ in their stamps or dead positions can share a file.
        let mut seen = foldhash::HashSet::default();
        let distinct = files.iter().flat_map(ColumnFile::layers).filter(|file| seen.insert(&file.path));
        let listed = distinct.map(|file| SideFile { path: file.path.clone(), size: file.size });
        let bundle = self.add_bundle(listed.chain([blob]).collect())?;
        Ok(SetEntry { bundle, path, fields, reconciled, unknown: Default::default() })
    }

    /// Makes the commit go back to the rows, the values and the root of an earlier version.
    pub fn restore(&mut self, earlier: &Arc<View>) -> Result<()> {
        self.root = Some(earlier.root()?.clone());
        self.source = Arc::clone(earlier);
        let has_same_columns = earlier.schema().same_as(self.view.schema())
            && earlier.publicity().private == self.view.publicity().private;
        // The earlier root may not know that one of its private columns has been published since.
        if !has_same_columns || !earlier.publicity().private.is_empty() {
            self.schema = Some(Arc::clone(earlier.schema()));
        }
        // A side snapshot lists the files of its `main` too.
        let (side, main) = (earlier.side().map(|side| side.snapshot.id), earlier.main_id());
        self.relied_on.extend(side.into_iter().chain(main.filter(|id| earlier.metadata().snapshot(*id).is_some())));
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.main.is_none()
            && self.root.is_none()
            && self.schema.is_none()
            && self.updates.is_empty()
            && !self.marks_shared
    }

    /// Our commits to `main` move the side branch too, so that its anchors keep up with them.
    pub(super) fn writes_side(&self) -> bool {
        let follows_main = self.main.is_some() && self.view.side().is_some();
        !self.without_side && (self.root.is_some() || self.schema.is_some() || follows_main)
    }

    pub(super) fn seal(mut self, keeps_schemas: bool) -> Result<Sealed> {
        let table = self.view.metadata();
        let mut requirements = vec![Requirement::AssertTableUuid { uuid: table.uuid().to_owned() }];
        // Some catalogs refuse even an assertion about a second branch. A commit that starts one takes our sequence number.
        let asserted = if self.writes_side() || self.view.side().is_some() { 2 } else { 1 };
        for (name, snapshot_id) in [MAIN_BRANCH, BRANCH].into_iter().zip(heads(table)).take(asserted) {
            requirements.push(Requirement::AssertRefSnapshotId { ref_name: name.to_owned(), snapshot_id });
        }
        requirements.push(Requirement::AssertCurrentSchemaId { current_schema_id: table.current_schema_id() });
        let mut updates = self.column_updates(keeps_schemas)?;
        requirements.append(&mut self.requirements);
        updates.extend(self.sharing_update()?);
        updates.extend(self.probe_snapshots()?);
        let writes_side = self.writes_side();
        if writes_side && self.source.main_id().is_none() {
            // A `main` with no snapshot could be fast-forwarded to the side branch.
            self.main.get_or_insert_with(|| MainChange::append(Vec::new()));
        }
        let mut snapshot_ids = Vec::new();
        let main = self.main.take().map(|change| self.write_main(&change, writes_side, &mut updates)).transpose()?;
        if main.is_some() {
            snapshot_ids.push(self.main_id);
        } else if let Some(earlier) = self.source.main_id().filter(|id| Some(*id) != self.view.main_id()) {
            updates.push(main_ref(table, earlier));
        }
        if writes_side {
            let source = Arc::clone(&self.source);
            self.drop_replaced_sets()?;
            pass_foreign_commits(&mut self, &source)?;
            forget_publishes(&mut self, &source)?;
            self.write_side(main, &mut updates)?;
            snapshot_ids.push(self.side_id);
        }
        updates.append(&mut self.updates);

        let storage = self.view.storage();
        Workers::waiting().map(&self.unwritten, |(path, contents)| Ok(storage.write(path, contents.clone())?))?;
        let version = if snapshot_ids.is_empty() { self.view.version() } else { self.next.sequence_number - 1 };
        let commit = Commit::new(version, self.rows, self.bytes);
        Ok(Sealed { staging: self.staging, requirements, updates, snapshot_ids, commit })
    }

    /// Writes a manifest list and makes the commit's next snapshot. `manifests` get their numbers and row ids.
    pub(super) fn snapshot(
        &mut self,
        (id, parent_id): (i64, Option<i64>),
        manifests: &mut Vec<ManifestFile>,
        mut entries: BTreeMap<String, String>,
    ) -> Result<Snapshot> {
        let mut snapshot = Snapshot {
            id,
            parent_id,
            sequence_number: self.next.sequence_number,
            timestamp_ms: self.next.timestamp_ms,
            schema_id: Some(self.next.schema_id),
            first_row_id: self.next.row_id,
            ..Snapshot::default()
        };
        let (list, added_rows) = write_manifest_list(self.view.metadata().format_version(), &snapshot, manifests)?;
        *manifests = read_manifest_list(&list)?;
        snapshot.manifest_list = Some(self.put(self.locations.manifest_list(id), list).path);
        snapshot.added_rows = self.next.row_id.map(|_| added_rows);
        self.next.row_id = self.next.row_id.map(|first| first + added_rows);
        self.next.sequence_number += 1;

        entries.extend(self.summary.clone());
        entries.insert(summary::OPERATION.into(), self.operation.into());
        entries.insert(summary::ROWS.into(), self.rows.to_string());
        entries.insert(summary::BYTES.into(), self.bytes.to_string());
        entries.insert(summary::MANIFESTS.into(), manifests.len().to_string());
        if !self.fields.is_empty() {
            entries.insert(summary::FIELDS.into(), self.fields.to_string());
        }
        Ok(Snapshot { summary: entries, ..snapshot })
    }
}
