//! The rows that differ between two versions, whoever wrote them.
//!
//! `files` pairs the base files that have the same positions, and compares only the columns whose sources differ. `moved` pairs
//! the rows that left a file with those that arrived in another.

mod files;
mod moved;
mod versions;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use files::compare_files;
use icestitch_derived::TableView;
use icestitch_iceberg::{At, Handle, View, ViewReader, read_ahead};
use icestitch_metadata::Type;
use icestitch_scan::{Column, Columns, Error, Ids, Observer, Progress, Result, Window, batch};
use moved::pair_moved_rows;
use versions::{ChangeKind, ChangedRows, Reading, Versions};

const CHANGE: &str = "_change";

/// The net changes from one version to another. It can be read many times.
#[derive(Clone)]
pub struct Changes {
    table: Handle,
    /// Absent before the first version.
    before: Option<Arc<View>>,
    after: Arc<View>,
    columns: Vec<Column>,
}

impl Changes {
    #[doc(hidden)]
    pub fn new(table: &Handle, since: &At, until: Option<&At>) -> Result<Self> {
        let view = |at: &At| View::at(table.loaded()?, table.dialect(), at).map(Arc::new);
        if *since == At::Version(0) && table.loaded()?.metadata.snapshots().any(|old| old.sequence_number == 0) {
            return Err(Error::argument(
                "version 0 is not empty in this table, because format 1 has no version numbers; give a time or a tag, \
                 or use a scan for all rows",
            ));
        }
        let before = (*since != At::Version(0)).then(|| view(since)).transpose()?;
        let after = until.map_or_else(|| table.view(), view)?;
        if let Some(before) = before.as_ref().filter(|before| before.version() > after.version()) {
            let (since, until) = (before.version(), after.version());
            return Err(Error::argument(format!(
                "the changes since version {since} cannot end at the earlier version {until}"
            )));
        }
        Ok(Self { table: table.clone(), columns: after.all_columns()?, before, after })
    }

    /// The same changes, with warnings going to `observer`, which can also stop the read.
    #[must_use]
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { table: self.table.with_observer(observer), ..self }
    }

    /// Gives only these columns. A change of any other still makes a row an update, unless it is an exclusive one.
    pub fn select(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let columns = columns.into_iter().map(|name| self.after.column(name.as_ref())).collect::<Result<_>>()?;
        Ok(Self { columns, ..self })
    }

    /// The version at which the changes end. Give it as the start of the next ones.
    pub fn version(&self) -> i64 {
        self.after.version()
    }

    /// `_change`, which is `insert`, `update` or `delete`, and then the columns.
    pub fn schema(&self) -> Result<SchemaRef> {
        if self.columns.iter().any(|column| column.name() == CHANGE) {
            return Err(Error::argument(format!(
                "the table has a column {CHANGE:?} of its own; choose the columns without it"
            )));
        }
        // A deleted row has no value in a column that came later.
        let columns = self.columns.iter().map(|column| column.arrow().as_ref().clone().with_nullable(true));
        Ok(Arc::new(ArrowSchema::new(
            [ArrowField::new(CHANGE, DataType::Utf8, false)].into_iter().chain(columns).collect::<Vec<_>>(),
        )))
    }

    /// The number of rows that changed.
    pub fn count(&self) -> Result<u64> {
        Ok(self.find()?.1.iter().map(|changed| changed.rows.count()).sum())
    }

    /// Streams the deleted rows with their last values, and then the updated and the inserted ones with their new values.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let (schema, (sides, found), columns) = (self.schema()?, self.find()?, self.columns.clone());
        let (kinds, observer): (Vec<_>, _) =
            (found.iter().map(|changed| changed.kind).collect(), Arc::clone(self.table.observer()));
        let windows = read_ahead(&self.after, found.len(), move |number| {
            let ChangedRows { kind, file, rows } = &found[number];
            let side = if *kind == ChangeKind::Delete { &sides.before } else { &sides.after };
            Ok((ViewReader::new(side.view(), file).bind(&side.sources(file, &columns)?)?, rows.clone()))
        });
        Ok(windows.map(move |window| {
            let (number, Window { rows, columns }) = if observer.cancelled() { Err(Error::Cancelled) } else { window }?;
            let kind: ArrayRef = Arc::new(StringArray::new_repeated(kinds[number].name(), rows.count() as usize));
            batch(&schema, [kind].into_iter().chain(columns).collect(), rows.count())
        }))
    }

    /// Reads all the rows into memory.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.batches()?.collect()
    }

    fn find(&self) -> Result<(Versions, Vec<ChangedRows>)> {
        let chosen: Ids = self.columns.iter().map(Column::id).collect();
        let hidden = self.after.exclusive_fields()?.without(&chosen);
        let mut compared = self.after.all_columns()?;
        compared.retain(|column| !hidden.contains(column.id()) && column.field().field_type != Type::Unknown);
        let read: Vec<Column> = compared.iter().chain(&self.columns).cloned().collect();
        let side = |view| Reading::new(self.table.reporter(), view, &self.after, &read);
        let sides = Versions {
            before: side(self.before.as_ref().unwrap_or(&self.after))?,
            after: side(&self.after)?,
            compared,
        };
        let progress = Progress::start(self.table.observer(), "compare", None);
        let old_files = self.before.as_ref().map_or(Ok(&[][..]), |before| before.files())?;
        let mut found = pair_moved_rows(&sides, compare_files(&sides, old_files, &progress)?, &progress)?;
        found.sort_by(|a, b| (a.kind, &a.file.key).cmp(&(b.kind, &b.file.key)));
        Ok((sides, found))
    }
}
