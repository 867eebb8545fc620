//! One version of a table. Nothing in it changes, so whatever it loads can be kept.

mod at;
mod authorship;
mod base;
mod column_properties;
mod family;
mod lake;
mod name_mapping;
mod publicity;
mod reader;
mod recipes;
mod settings;
mod shelter;
mod side;
mod widths;
mod writer_options;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

pub use at::{At, DETACHED, detached_tag, side_of, side_tag, tagged_side};
pub use authorship::ForeignCommits;
pub(crate) use authorship::{FOREIGN_VERSION, foreign_version};
use base::Manifest;
pub(crate) use base::had_parent;
pub use base::{Listed, ListedDelete, MainFile, MainSnapshot, read_entries, read_list, read_removals};
pub(crate) use column_properties::{
    ByField, DROPPED_PROPERTIES, all_properties, column_properties, dropped_properties, stray_properties,
};
pub use column_properties::{column_property, field_named, has_stray_properties};
pub(crate) use family::grouped;
pub use family::{
    Families, Family, FamilyMode, Settings, StoredFamily, locations_for, storage_for, writer_options_for,
};
use icestitch_catalog::LoadedTable;
use icestitch_derived::{TableView, stored_offset_index};
use icestitch_lake::LakeView;
use icestitch_metadata::{Field, MAIN_BRANCH, NameMapping, Schema, Snapshot, TableMetadata};
use icestitch_scan::{
    BaseFile, BundleId, Cache, Column, ColumnFile, ColumnSet, Columns, Error, FileKey, FileStore, Ids, Leaf, OnceMap,
    PrivateColumns, RangeReader, ReadContext, Result, Root, SetEntry, name_clash, once, unless_damaged,
};
use icestitch_storage::Storage;
pub(crate) use lake::version_of;
pub(crate) use name_mapping::{mapping_before, replaced_mappings};

pub use publicity::{Publicity, SHARED, is_marked_shared};
pub use reader::ViewReader;
pub use recipes::{Recipe, Recipes, with_inputs};
pub use settings::{DELETES_OLD_METADATA, MERGES_MANIFESTS, flag, unfollowed_properties, whole_number};
pub use side::{
    BRANCH, BRANCH_PROPERTY, Loss, NEVER_MS, Side, SideFile, SideVersions, Trail, bundle_files, copies, summary,
};
pub(crate) use side::{ROOT_NOTE, bundle_paths, may_be_side_manifest, must_do_without_root};
pub use writer_options::writer_options;

use crate::dialect::Dialect;

/// The section of the root that lists the artifacts.
pub(crate) const ARTIFACTS: &str = "artifacts";

pub struct View {
    table: LoadedTable,
    lake: Option<Arc<LakeView>>,
    version: i64,
    /// When it was made, which is before any file of a write that is planned on it.
    pub(crate) loaded_ms: i64,
    publicity: Arc<Publicity>,
    /// Set for a version that a commit is about to make.
    pending: Option<Arc<Pending>>,
    pub(crate) shared: OnceLock<bool>,
    /// The top-level fields that equality deletes compare.
    pub(crate) compared: OnceLock<Ids>,
    /// The snapshot of `main`, which may have expired if the side snapshot anchors it.
    main_id: Option<i64>,
    side: Option<Side>,
    empty_root: Root,
    main: OnceLock<Option<MainSnapshot>>,
    files: OnceLock<Vec<Arc<MainFile>>>,
    /// The same files without their manifest entries.
    pub(crate) bases: OnceLock<Vec<Arc<BaseFile>>>,
    name_mapping: OnceLock<Option<NameMapping>>,
    families: OnceLock<Families>,
    sets: OnceMap<BundleId, ColumnSet>,
    pub(crate) manifests: OnceMap<String, Manifest>,
    pub(crate) cache: Cache,
    pub dialect: &'static dyn Dialect,
}

/// What a commit has changed so far, over the version whose `main` it still has.
pub(crate) struct Pending {
    pub(crate) base: Arc<View>,
    pub(crate) root: Root,
    /// The sets that are not stored yet.
    pub(crate) sets: BTreeMap<BundleId, Arc<ColumnSet>>,
}

impl View {
    /// The newest version.
    pub fn current(table: LoadedTable, dialect: &'static dyn Dialect) -> Result<Self> {
        let metadata = Arc::clone(&table.metadata);
        Self::current_with(table, dialect, Side::head(&metadata)?)
    }

    /// The head of `main` under the root of `side`, wherever the branch points.
    pub fn current_with(table: LoadedTable, dialect: &'static dyn Dialect, side: Option<&Snapshot>) -> Result<Self> {
        let main = table.metadata.head(MAIN_BRANCH);
        if main.is_some_and(|main| SideVersions::of(main).is_some()) {
            let way_out = "roll main back to a snapshot of its own";
            return Err(Error::corrupt(&table.metadata_location, format!("main points at a side snapshot; {way_out}")));
        }
        let version = main.into_iter().chain(side).map(|snapshot| snapshot.sequence_number).max().unwrap_or(0);
        let (schema, main_id) = (table.metadata.current_schema()?, main.map(|main| main.id));
        Self::new(table, dialect, version, schema, main_id, side).with_private_columns()
    }

    fn with_private_columns(self) -> Result<Self> {
        Ok(match Publicity::load(&self)? {
            Some(publicity) => Self { publicity: Arc::new(publicity), ..self },
            None => self,
        })
    }

    fn new(
        table: LoadedTable,
        dialect: &'static dyn Dialect,
        version: i64,
        schema: Arc<Schema>,
        main: Option<i64>,
        side: Option<&Snapshot>,
    ) -> Self {
        Self {
            empty_root: Root::empty(table.metadata.uuid().to_owned()),
            table,
            lake: None,
            version,
            loaded_ms: chrono::Utc::now().timestamp_millis(),
            publicity: Arc::new(Publicity::new(schema, PrivateColumns::default())),
            pending: None,
            shared: OnceLock::new(),
            compared: OnceLock::new(),
            main_id: main,
            side: side.map(Side::new),
            main: OnceLock::new(),
            files: OnceLock::new(),
            bases: OnceLock::new(),
            name_mapping: OnceLock::new(),
            families: OnceLock::new(),
            sets: OnceMap::default(),
            manifests: OnceMap::default(),
            cache: Cache::default(),
            dialect,
        }
    }

    /// The same version with nothing loaded, and with its files reached through `storage`.
    pub fn reopened(&self, storage: Storage) -> Self {
        let mut table = self.table.clone();
        table.storage = storage;
        let (published, side) = (Arc::clone(&self.publicity.published), self.side().map(|side| &side.snapshot));
        let view = Self::new(table, self.dialect, self.version, published, self.main_id, side);
        Self { publicity: Arc::clone(&self.publicity), pending: self.pending.clone(), lake: self.lake.clone(), ..view }
    }

    /// The same rows, with the columns and the root that a commit is about to store.
    pub(crate) fn with_pending(&self, publicity: Publicity, pending: Pending) -> Arc<Self> {
        Arc::new(Self {
            publicity: Arc::new(publicity),
            pending: Some(Arc::new(pending)),
            ..self.reopened(self.storage().clone())
        })
    }

    /// A table that has no commit yet, with the private columns that its first one is about to store.
    pub fn with_private(&self, private: PrivateColumns) -> Arc<Self> {
        let publicity = Arc::new(Publicity::new(Arc::clone(&self.publicity.published), private));
        Arc::new(Self { publicity, ..self.reopened(self.storage().clone()) })
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    pub fn publicity(&self) -> &Publicity {
        &self.publicity
    }

    /// The columns that `main` has.
    pub fn published_columns(&self) -> Result<Vec<Column>> {
        let published = self.schema().fields().iter().filter(|field| !self.publicity.private.contains(field.id));
        published.map(|field| Column::new(field.clone())).collect()
    }

    /// The same version with the families that a commit is about to store, so that its files go where they belong.
    pub fn with_families(&self, families: Families) -> Arc<Self> {
        Arc::new(Self { families: families.into(), ..self.reopened(self.storage().clone()) })
    }

    /// The version as derived data sees it.
    pub fn hosted(self: &Arc<Self>) -> Arc<dyn TableView> {
        match &self.lake {
            Some(lake) => lake.clone(),
            None => self.clone(),
        }
    }

    pub fn table(&self) -> &LoadedTable {
        &self.table
    }

    /// Names it for other processes. It stays good for as long as the version is kept.
    pub fn address(&self) -> String {
        self.lake.as_ref().map_or_else(|| self.table.address(&[MAIN_BRANCH, BRANCH]), |lake| lake.address())
    }

    pub fn metadata(&self) -> &TableMetadata {
        &self.table.metadata
    }

    pub fn storage(&self) -> &Storage {
        &self.table.storage
    }

    pub fn version(&self) -> i64 {
        self.version
    }

    pub fn side(&self) -> Option<&Side> {
        self.side.as_ref()
    }

    /// The root, which is empty for a table without a side branch.
    pub fn root(&self) -> Result<&Root> {
        match (&self.pending, &self.side) {
            (Some(pending), _) => Ok(&pending.root),
            (None, Some(side)) => side.root(self),
            (None, None) => Ok(&self.empty_root),
        }
    }

    pub fn main_id(&self) -> Option<i64> {
        self.main_id
    }

    pub fn main(&self) -> Result<Option<&MainSnapshot>> {
        if let Some(pending) = &self.pending {
            return pending.base.main();
        }
        once(&self.main, || self.main_id.map(|id| MainSnapshot::load(self, id)).transpose()).map(Option::as_ref)
    }

    /// Every data file of `main`, in scan order.
    pub fn files(&self) -> Result<&[Arc<MainFile>]> {
        if let Some(pending) = &self.pending {
            return pending.base.files();
        }
        let load = || match &self.lake {
            Some(lake) => self.files_of(lake),
            None => self.main()?.map_or(Ok(Vec::new()), |main| main.files(self)),
        };
        once(&self.files, load).map(Vec::as_slice)
    }

    pub fn families(&self) -> Result<&Families> {
        once(&self.families, || Families::of(self.root()?))
    }

    pub fn column_set(&self, entry: &SetEntry) -> Result<Arc<ColumnSet>> {
        if let Some(pending) = &self.pending {
            return pending.sets.get(&entry.bundle).cloned().map_or_else(|| pending.base.column_set(entry), Ok);
        }
        self.sets.get(&entry.bundle, || {
            let paths = bundle_paths(self, &entry.bundle);
            let path = paths.resolve(&entry.path)?;
            ColumnSet::parse(&self.storage().read(&path)?, &path, self.location(), |recorded| paths.resolve(recorded))
        })
    }

    /// Why the table's layout depends on a top-level field, if it does.
    pub fn layout_role(&self, field: &Field) -> Option<&'static str> {
        let table = self.metadata();
        let holds = |id: i32| self.schema().top_level_of(id).is_some_and(|top| top.id == field.id);
        let order = table.sort_order(table.default_sort_order_id()).map_or(&[][..], |order| &order.fields);
        if self.schema().identifier_field_ids().iter().copied().any(holds) {
            Some("it is part of the key")
        } else if table.specs().iter().flat_map(|spec| spec.source_ids()).any(holds) {
            Some("the table is or was partitioned by it")
        } else {
            order.iter().filter_map(|sorted| sorted.source_id).any(holds).then_some("the table is sorted by it")
        }
    }

    /// The fields of the table's key, if it has one.
    pub fn key(&self) -> Result<Vec<Leaf>> {
        self.schema().identifier_field_ids().iter().map(|id| self.leaf(*id)).collect()
    }

    /// `None` if the root reads.
    pub fn loss(&self) -> Result<Option<&Loss>> {
        let Some(side) = self.side() else { return Ok(None) };
        // Every column of every file asks, so a lost root is not looked for again.
        if let Some(known) = side.loss.get().filter(|_| !side.has_root()) {
            return Ok(Some(known));
        }
        match side.root(self) {
            Err(Error::Corrupt { file, cause }) => once(&side.loss, || Loss::of(self, side, file, cause)).map(Some),
            root => root.map(|_| None),
        }
    }

    /// The place of a base file in scan order, if the version has it.
    pub fn file_number(&self, key: &FileKey) -> Result<Option<usize>> {
        Ok(self.files()?.binary_search_by(|file| file.key.cmp(key)).ok())
    }

    pub fn find_file(&self, key: &FileKey) -> Result<Option<&Arc<MainFile>>> {
        self.file_number(key)?.map(|number| self.numbered_file(number)).transpose()
    }

    /// The base file with this place in scan order.
    pub fn numbered_file(&self, number: usize) -> Result<&Arc<MainFile>> {
        let files = self.files()?;
        let missing =
            || Error::argument(format!("there is no file {number} among the {} of this version", files.len()));
        files.get(number).ok_or_else(missing)
    }

    pub(crate) fn name_mapping_json(&self) -> Option<&str> {
        let replaced = replaced_mappings(self.metadata()).filter(|(by, _)| *by > self.version).min();
        replaced.map(|(_, json)| json).or(self.metadata().property(NameMapping::PROPERTY))
    }

    /// The columns or members of the table's key.
    pub fn key_columns(&self) -> Result<Vec<Column>> {
        self.schema().identifier_field_ids().iter().filter_map(|id| self.column_by_id(*id).transpose()).collect()
    }

    pub fn key_names(&self) -> Vec<String> {
        self.schema().identifier_field_ids().iter().filter_map(|id| self.name_of(*id)).collect()
    }
}

impl Columns for View {
    fn schema(&self) -> &Arc<Schema> {
        &self.publicity.schema
    }

    fn refusal_of(&self, name: &str) -> Option<Error> {
        self.publicity.require_whole().err().or_else(|| self.publicity.clashing(name).map(|_| name_clash(name)))
    }

    fn all_columns(&self) -> Result<Vec<Column>> {
        self.publicity.require_whole()?;
        self.schema().fields().iter().map(|field| Column::new(field.clone())).collect()
    }

    fn has_row_lineage(&self) -> bool {
        self.metadata().format_version() >= 3
    }
}

impl ReadContext for View {
    fn store(&self) -> &dyn FileStore {
        self.storage()
    }

    fn location(&self) -> &str {
        self.metadata().location()
    }

    fn name_mapping(&self) -> Result<Option<&NameMapping>> {
        if let Some(lake) = &self.lake {
            return lake.name_mapping();
        }
        once(&self.name_mapping, || Ok(self.name_mapping_json().map(NameMapping::parse).transpose()?))
            .map(Option::as_ref)
    }

    /// The leaf with this id. Old delete files can name one that was dropped, so older schemas are searched too.
    fn leaf(&self, id: i32) -> Result<Leaf> {
        if let Some(leaf) = Leaf::find(self.schema(), id) {
            return leaf;
        }
        for schema_id in self.metadata().schema_ids().rev() {
            if let Some(leaf) = Leaf::find(&*self.metadata().schema(schema_id)?, id) {
                return leaf;
            }
        }
        Err(Error::corrupt(&self.table.metadata_location, format!("no schema has the field {id}")))
    }

    /// The file that repeats a base file's values of this field, if a mirror family has one.
    fn mirror_copy(&self, base: &FileKey, field_id: i32) -> Result<Option<Arc<ColumnFile>>> {
        if self.loss()?.is_some() {
            return Ok(None);
        }
        let Some(copies) = self.families()?.holding(field_id).and_then(|family| family.copies.as_ref()) else {
            return Ok(None);
        };
        // The base file has the same values, so a set that is lost costs only speed.
        Ok(unless_damaged(self.column_set(copies))?.and_then(|set| set.find(base, field_id).cloned()))
    }

    fn offset_index(self: Arc<Self>, base: &FileKey) -> Option<(RangeReader, String)> {
        stored_offset_index(&self.hosted(), base)
    }
}
