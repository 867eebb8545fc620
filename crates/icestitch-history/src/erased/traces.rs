//! Tells whether a version or a file holds a row that is being erased.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use foldhash::HashSet;
use icestitch_derived::{TableView, has_traces_of_removed_rows};
use icestitch_iceberg::{
    Among, At, Handle, KeySet, MainFile, MainSnapshot, Selector, SideVersions, View, ViewReader, read_keys,
    read_removals,
};
use icestitch_metadata::{Content, Snapshot};
use icestitch_scan::{
    Columns, Error, FileKey, Filter, Progress, ReadContext, Result, Rows, SourceMap, file_name, reserved,
};

use super::holders::other_refs;

pub struct Traces<'a> {
    table: &'a Handle,
    condition: &'a str,
    now: DateTime<Utc>,
    /// The version before the erasure.
    view: Arc<View>,
    /// The base files that were searched, each with the stamps of the condition's columns.
    searched: HashSet<(FileKey, Option<Vec<String>>)>,
    /// The names of those that have a row that passes, live or deleted.
    files: HashSet<String>,
    /// The keys and the row ids of those rows, by which they are found where they had other values.
    identities: Vec<KeySet>,
    has_live_rows: bool,
    /// Whether some version could not be searched.
    has_gaps: bool,
}

/// The version that a snapshot of either branch made.
pub(super) fn version_of(view: &View, snapshot: &Snapshot) -> Result<View> {
    match SideVersions::of(snapshot) {
        Some(_) => View::at(view.table().clone(), view.dialect, &At::Version(snapshot.sequence_number)),
        None => View::of_main_snapshot(view.table().clone(), view.dialect, snapshot),
    }
}

/// `None` if a version cannot answer, because it lacks a column or files.
fn unless_in_doubt<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Input(_) | Error::NeedsSync(_) | Error::Corrupt { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl<'a> Traces<'a> {
    pub fn find(table: &'a Handle, view: &Arc<View>, condition: &'a str) -> Result<Self> {
        let row_id = Vec::from_iter(view.column_by_id(reserved::ROW_ID)?.filter(|_| view.has_row_lineage()));
        let identities = [view.key_columns()?, row_id].into_iter().filter(|columns| !columns.is_empty());
        let mut traces = Self {
            table,
            condition,
            now: Utc::now(),
            view: Arc::clone(view),
            searched: HashSet::default(),
            files: HashSet::default(),
            identities: identities.map(|columns| KeySet::new(view, &columns)).collect::<Result<_>>()?,
            has_live_rows: false,
            has_gaps: false,
        };
        for (file, rows) in traces.search(view)? {
            traces.has_live_rows |= !rows.intersection(&ViewReader::new(view, &file).live()?).is_empty();
        }
        // Earlier versions go anyway, so they matter only to tell what stays with a tag, or that nothing has to go.
        let (has_refs, mut earlier) = (!other_refs(view).is_empty(), Vec::from_iter(view.metadata().snapshots()));
        earlier.sort_unstable_by_key(|snapshot| -snapshot.sequence_number);
        for snapshot in earlier {
            if has_refs || traces.files.is_empty() {
                let search = version_of(view, snapshot).and_then(|old| traces.search(&Arc::new(old)));
                traces.has_gaps |= unless_in_doubt(search)?.is_none();
            }
        }
        Ok(traces)
    }

    /// Takes note of the rows that pass in those files of a version that have not been searched with the same values.
    fn search(&mut self, view: &Arc<View>) -> Result<Vec<(Arc<MainFile>, Rows)>> {
        let selector = Selector::new(view, Some(self.filter(view)?), &[])?;
        let inputs: Vec<_> = selector.filter.iter().flat_map(|filter| filter.inputs()).cloned().collect();
        let mut files = view.files()?.to_vec();
        files.retain(|file| {
            let sources = selector.layout.sources(file, &inputs);
            let stamps: Option<Vec<_>> = sources.iter().map(|source| source.stamp(view.location(), file)).collect();
            stamps.is_none() | self.searched.insert((file.key.clone(), stamps))
        });
        let found = self.passing(view, &files)?;
        self.files.extend(found.iter().map(|(file, _)| file_name(file.path()).to_owned()));
        let parts: Vec<Among> = found.iter().map(|(file, rows)| (Arc::clone(file), Some(rows.clone()))).collect();
        for identity in &mut self.identities {
            read_keys(view, identity.columns(), &parts)?.try_for_each(|window| identity.add(&window?.1.columns))?;
        }
        Ok(found)
    }

    pub fn filter(&self, view: &View) -> Result<Filter> {
        view.filter(self.condition, self.now)
    }

    /// Whether it is certain that no version holds a row that passes, or anything that was made from one.
    pub fn are_absent(&self) -> Result<bool> {
        let oldest = self.view.metadata().snapshots().min_by_key(|snapshot| snapshot.sequence_number);
        if !self.files.is_empty() {
            return Ok(false);
        }
        // A version that lacks a column of the condition has no row that passes, unless the column had another name.
        let inputs: Vec<_> =
            self.filter(&self.view)?.inputs().iter().map(|column| column.top_level().field().clone()).collect();
        for snapshot in self.view.metadata().snapshots().filter(|_| self.has_gaps) {
            let is_older = |old: &View| {
                inputs.iter().any(|field| {
                    old.schema().fields().iter().all(|other| other.id < field.id && other.name != field.name)
                })
            };
            let old = unless_in_doubt(version_of(&self.view, snapshot))?.map(Arc::new);
            if !old.map_or(Ok(false), |old| {
                Ok::<_, Error>(is_older(&old) || unless_in_doubt(self.passing(&old, &[]))?.is_some())
            })? {
                return Ok(false);
            }
        }
        let leftovers = |oldest| self.has_leftovers(&Arc::new(version_of(&self.view, oldest)?));
        Ok(oldest.map_or(Ok(Some(false)), |oldest| unless_in_doubt(leftovers(oldest)))? == Some(false))
    }

    /// The positions of `files` that pass, deleted ones too.
    fn passing(&self, view: &Arc<View>, files: &[Arc<MainFile>]) -> Result<Vec<(Arc<MainFile>, Rows)>> {
        let selector = Selector::new(view, Some(self.filter(view)?), &[])?;
        let found = view.readers().map(files, |file| {
            let reader = ViewReader::new(view, file);
            let rows = match selector.layout.passing(&reader.with_deleted_rows(), selector.filter.as_ref()) {
                // A row may have been deleted just because conditions fail on it.
                Err(Error::Input(_)) => selector.rows(&reader),
                rows => rows,
            };
            Ok((Arc::clone(file), rows?))
        })?;
        Ok(found.into_iter().filter(|(_, rows)| !rows.is_empty()).collect())
    }

    /// Whether one of `files` has one of the rows, as `view` reads them.
    pub(super) fn are_in_files(&self, view: &Arc<View>, files: &[Arc<MainFile>]) -> Result<bool> {
        let passes = match self.passing(view, files) {
            // The version lacks a column of the condition, so only rows that were found elsewhere can be told.
            Err(Error::Input(_)) if self.filter(view).is_err() => self.files.is_empty(),
            passing => !passing?.is_empty(),
        };
        if passes || files.iter().any(|file| self.files.contains(file_name(file.path()))) {
            return Ok(true);
        }
        let parts: Vec<Among> = files.iter().map(|file| (Arc::clone(file), Some(Rows::all(0..file.rows())))).collect();
        let progress = Progress::start(self.table.observer(), "match", None);
        for identity in &self.identities {
            let selector = identity.selector(self.table.reporter(), view, &[])?;
            if identity.find_one(&selector, &parts, &progress, |_| true)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether an earlier version may hold one of the rows. In doubt it does.
    pub(super) fn may_be_in(&self, view: Result<View>) -> Result<bool> {
        let examine = |view: Arc<View>| {
            let mut files = view.files()?.to_vec();
            for anchor in view.root()?.anchors.iter().filter(|anchor| Some(anchor.snapshot_id) != view.main_id()) {
                files.extend(MainSnapshot::anchored(&view, anchor)?.files(&view)?);
            }
            let has_key = !self.view.schema().identifier_field_ids().is_empty();
            let is_lost = |file: &Arc<MainFile>| {
                !has_key && file.data().first_row_id.is_none() && !matches!(self.view.find_file(&file.key), Ok(Some(_)))
            };
            let has_lost_track = !self.files.is_empty() && files.iter().any(is_lost);
            Ok(has_lost_track
                || self.are_in_files(&view, &files)?
                || !self.has_live_rows && self.has_leftovers(&view)?)
        };
        Ok(unless_in_doubt(view.map(Arc::new).and_then(examine))?.unwrap_or(true))
    }

    /// Whether a version may have values of rows that were removed before it.
    fn has_leftovers(&self, view: &Arc<View>) -> Result<bool> {
        let Some(main) = view.main()? else { return Ok(false) };
        let searched: HashSet<_> = self.searched.iter().map(|(file, _)| file_name(&file.path)).collect();
        for manifest in main.manifests.iter().filter(|manifest| manifest.deleted_files != Some(0)) {
            // The entry of a removed file keeps its partition, and from other engines its bounds.
            for file in read_removals(view, manifest)?.into_iter().map(|entry| entry.file) {
                let (name, has_values) =
                    (file_name(&file.path), !file.partition.is_empty() || !file.metrics.is_empty());
                let is_unknown = file.content != Content::PositionDeletes && !searched.contains(name);
                if has_values && (is_unknown || self.files.contains(name)) {
                    return Ok(true);
                }
            }
        }
        Ok(main.deletes(view)?.iter().any(|delete| delete.data().content == Content::EqualityDeletes)
            || has_traces_of_removed_rows(&view.hosted())?)
    }
}
