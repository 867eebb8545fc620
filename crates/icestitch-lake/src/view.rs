//! One version of the table, under one of our roots.

use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};
use icestitch_derived::{Entry, Locator, TableView, stored_offset_index};
use icestitch_scan::schema::{NameMapping, Schema};
use icestitch_scan::{
    BaseFile, BundleId, Cache, Columns, Error, FileKey, FileStore, Filter, Ids, RangeReader, ReadContext, Result, once,
};
use icestitch_storage::Storage;

use crate::columns::FieldIds;
use crate::host::Table;
use crate::roots::Root;
use crate::{Description, Version};

/// One version of the table with its derived data. Nothing in it changes.
pub struct LakeView {
    pub(crate) table: Arc<Table>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) root_number: u64,
    /// Or why it is damaged.
    root: Result<Root, String>,
    pub(crate) loaded_ms: i64,
    cache: Cache,
}

/// What a commit of ours leaves as it is.
pub(crate) struct Contents {
    pub(crate) version: Arc<dyn Version>,
    pub(crate) ids: FieldIds,
    schema: Arc<Schema>,
    mapping: NameMapping,
    files: OnceLock<Vec<Arc<BaseFile>>>,
}

impl LakeView {
    pub(crate) fn load(
        table: &Arc<Table>,
        version: Arc<dyn Version>,
        root_number: u64,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let root = match table.folder.read(root_number) {
            Err(Error::Corrupt { cause, .. }) => Err(cause),
            root => Ok(root?),
        };
        if table.has_folder_apart
            && root.as_ref().is_ok_and(|root| root_number > 0 && root.table != version.description().identity)
        {
            return Err(Error::argument(format!(
                "{} holds the indexes of another table; give each table a folder of its own",
                table.folder.location
            )));
        }
        let mut ids = root.as_ref().map(|root| root.fields.clone()).unwrap_or_default();
        let same = earlier
            .map(|view| &view.contents)
            .filter(|known| Arc::ptr_eq(&known.version, &version) && known.ids == ids);
        let contents = same.cloned().unwrap_or_else(|| {
            let (schema, mapping) = ids.number(&version.description().columns);
            Arc::new(Contents { version, ids, schema: Arc::new(schema), mapping, files: OnceLock::new() })
        });
        Ok(Self {
            table: Arc::clone(table),
            contents,
            root_number,
            root,
            loaded_ms: Utc::now().timestamp_millis(),
            cache: Cache::default(),
        })
    }

    pub(crate) fn root(&self) -> Result<&Root> {
        let way_out = "Delete it to go back to the indexes and blobs before its commit";
        self.root.as_ref().map_err(|cause| {
            Error::corrupt(&self.table.folder.root_path(self.root_number), format!("{cause}. {way_out}"))
        })
    }

    /// What the table's own log says.
    pub fn description(&self) -> &Description {
        self.contents.version.description()
    }

    /// Text by which [`Lake::at_address`](crate::Lake::at_address) finds this view in another process.
    pub fn address(&self) -> String {
        format!("{}#{}/{}", self.location(), self.version(), self.root_number)
    }

    /// The files of its artifacts.
    pub fn own_files(&self) -> Result<Vec<String>> {
        Ok(self.root()?.files.values().flatten().map(|name| self.table.folder.file_path(name)).collect())
    }
}

impl Columns for LakeView {
    fn schema(&self) -> &Arc<Schema> {
        &self.contents.schema
    }
}

impl ReadContext for LakeView {
    fn store(&self) -> &dyn FileStore {
        &self.table.storage
    }

    fn location(&self) -> &str {
        &self.table.location
    }

    fn name_mapping(&self) -> Result<Option<&NameMapping>> {
        Ok(Some(&self.contents.mapping))
    }

    fn offset_index(self: Arc<Self>, base: &FileKey) -> Option<(RangeReader, String)> {
        stored_offset_index(&(self as _), base)
    }
}

impl TableView for LakeView {
    fn version(&self) -> i64 {
        self.description().number
    }

    fn files(&self) -> Result<&[Arc<BaseFile>]> {
        let load = || {
            let mut files = self.contents.version.files(self.schema().fields())?;
            files.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            Ok(files.into_iter().map(Arc::new).collect())
        };
        once(&self.contents.files, load).map(Vec::as_slice)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        Ok(self.root()?.artifacts.clone())
    }

    fn has_lost_entries(&self) -> Result<bool> {
        Ok(self.root.is_err())
    }

    fn storage(&self) -> &Storage {
        &self.table.storage
    }

    fn place(&self, _: &Ids) -> Result<String> {
        Ok(self.table.folder.new_file())
    }

    fn locator<'a>(&'a self, _: &'a BundleId) -> Locator<'a> {
        Box::new(|recorded| Ok(self.table.folder.file_path(recorded)))
    }

    fn cache(&self) -> &Cache {
        &self.cache
    }

    fn filter(&self, condition: &str, now: DateTime<Utc>) -> Result<Filter> {
        (self.table.conditions)(self, condition, now)
    }
}
