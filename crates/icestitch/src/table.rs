//! The one type through which a table is used. Each method hands over to the function that does the work.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{FieldRef, SchemaRef};
use bytes::Bytes;
use icestitch_catalog::{HostTable, TableName};
use icestitch_derived as derived;
use icestitch_derived::{
    ArtifactInfo, ArtifactKind, ArtifactProperties, BlobBatch, BlobInfo, Calibration, ColumnStatistics, Commit,
    IndexBuild, IndexInfo, IndexOptions, IndexPlan, IndexTask, IndexTaskOutput, NearDuplicates, Queries, Search,
    SearchTask, SearchTaskOutput,
};
use icestitch_history::{Changes, ExpireOptions, Expired, Version, drop_tag, expire, history, tag, tags};
use icestitch_iceberg::{At, Dialect, Family, Handle, Match, Scan, get};
use icestitch_input::Destination;
use icestitch_metadata::{Schema, TableMetadata};
use icestitch_scan::{Column, Columns, Error, Observer, Result};
use icestitch_storage::{Storage, Traffic};

use crate::cluster::{TaskInputs, run_tasks};
use crate::derive::{
    Derive, DerivedColumn, Functions, RefreshPlans, derive, derive_with, derived_columns, drop_recipe, plan_refresh,
    refresh_columns,
};
use crate::destination::{append_destination, merge_destination};
use crate::erase::erase;
use crate::family::{drop_family, families, set_family};
use crate::merge::{MergeOutput, MergePlan, MergeTask, Merged, merge, merge_keys, plan_merge, run_merge_task};
use crate::optimize::{
    OptimizeOutput, OptimizePlan, OptimizeTask, copy_on_write, optimize, plan_optimize, run_optimize_task,
};
use crate::publish::{
    PublishOutput, PublishPlan, PublishTask, compact, detach, plan_publish, private_columns, publish, run_publish_task,
    unpublish, unpublished_columns,
};
use crate::repair::{Repaired, repair};
use crate::rows::{
    EditOutput, EditPlan, EditShape, EditTask, RowChanges, Upserted, append, delete, edit_columns, plan_edit,
    run_edit_task, upsert,
};
use crate::schema::{StitchedColumn, add_columns, drop_columns, rename_column, set_properties, stitched_columns};
use crate::update::{
    BaseFileInfo, BatchFunction, ColumnUpdate, Task, TaskOutput, TaskRunner, Update, base_files, new_column_update,
    run_task, task_runner, update,
};
use crate::upkeep::{
    Status, Verified, refresh, restore, restore_discarding_other_writes, share, start_afresh, status, sync,
    unpublished_by, verify,
};

pub(crate) const DIALECT: &dyn Dialect = cfg_select! {
    feature = "sql" => &icestitch_sql::DataFusion,
    _ => &icestitch_iceberg::NoSql,
};

/// An Iceberg table. A handle from a [`Catalog`](crate::Catalog) always works on the newest version.
///
/// Clones are cheap, and share what they have loaded.
#[derive(Clone)]
pub struct Table(pub(crate) Handle);

impl Table {
    /// Opens a table read-only from a metadata file or from its folder, without a catalog.
    ///
    /// The files of a table that was copied or moved are found beside its metadata. `properties` are storage settings.
    ///
    /// The folder may also hold a Delta Lake or a Hudi table. The handle then follows its newest version, and can build
    /// indexes, statistics and blobs. [`FOLDER_PROPERTY`](crate::FOLDER_PROPERTY) puts their files into another folder.
    pub fn open(location: &str, properties: BTreeMap<String, String>) -> Result<Self> {
        crate::open::open(location, properties).map(Self)
    }

    /// Opens a table through an engine's own catalog client and storage. `name` is only for messages.
    pub fn hosted(name: TableName, host: Arc<dyn HostTable>, storage: Storage) -> Result<Self> {
        Handle::load(&icestitch_catalog::Catalog::hosted(host, storage), name, DIALECT).map(Self)
    }

    /// The same table, with progress and warnings going to `observer`.
    #[must_use]
    pub fn with_observer(&self, observer: Arc<dyn Observer>) -> Self {
        Self(self.0.with_observer(observer))
    }

    /// A read-only handle on the table as it was at a version, a tag or a time.
    pub fn at(&self, at: impl Into<At>) -> Result<Self> {
        self.0.at(at).map(Self)
    }

    /// A read-only handle on the table as one of its metadata files describes it. It asks the catalog nothing more.
    ///
    /// It runs tasks. Those that were planned on the same file share one reading of the manifests.
    pub fn at_metadata(&self, location: &str) -> Result<Self> {
        if let Some(lake) = self.0.lake() {
            return Handle::of_lake(lake.at_address(location)?, DIALECT).map(Self);
        }
        let loaded = self.0.view_in(location)?.table().clone();
        match loaded.metadata.uuid() == self.metadata()?.uuid() {
            true => Ok(Self(self.0.frozen(loaded))),
            false => Err(Error::argument(format!("{location} describes another table"))),
        }
    }

    /// Its name, if it came from a catalog.
    pub fn name(&self) -> Option<&TableName> {
        self.0.name()
    }

    /// The sequence number of its newest snapshot, on `main` or on the side branch.
    pub fn version(&self) -> Result<i64> {
        self.0.version()
    }

    /// The requests made and bytes moved so far, by every handle from the same catalog.
    pub fn traffic(&self) -> Traffic {
        self.0.traffic()
    }

    /// Starts a read of every column and row.
    pub fn scan(&self) -> Result<Scan> {
        Scan::new(&self.0)
    }

    /// The number of live rows, or of those that pass a SQL condition.
    pub fn count(&self, filter: Option<&str>) -> Result<u64> {
        filter.into_iter().try_fold(self.scan()?, Scan::filter)?.count()
    }

    /// The current version as a DataFusion table, with projections, filters and limits pushed down.
    ///
    /// It needs a Tokio runtime, whose threads it never blocks. Its errors are [`Error`](crate::Error)s inside
    /// `DataFusionError::External`.
    ///
    /// ```
    /// # async fn example(table: icestitch::Table) -> Result<(), Box<dyn std::error::Error>> {
    /// let session = icestitch::datafusion::prelude::SessionContext::new();
    /// session.register_table("users", table.provider()?)?;
    /// session.sql("SELECT count(*) FROM users WHERE age > 30").await?.show().await?;
    /// # Ok(())
    /// # }
    /// ```
    #[cfg(feature = "sql")]
    pub fn provider(&self) -> Result<Arc<dyn icestitch_sql::datafusion::catalog::TableProvider>> {
        icestitch_sql::table_provider(&self.0)
    }

    /// Its columns. Each field has its Iceberg id under `PARQUET:field_id`.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.iceberg_schema()?.to_arrow()?)
    }

    /// What gives the vectors in the latest result of this handle the narrow types that they were written in.
    pub fn widths(&self) -> Result<icestitch_metadata::Widths> {
        self.0.last_view()?.widths()
    }

    /// Its columns as Iceberg describes them, private ones included. [`Self::metadata`] has the schema of other engines.
    pub fn iceberg_schema(&self) -> Result<Arc<Schema>> {
        let view = self.0.view()?;
        view.publicity().require_whole().map(|()| Arc::clone(view.schema()))
    }

    /// The names of the columns that identify a row, if it has a key.
    pub fn key(&self) -> Result<Vec<String>> {
        Ok(self.0.view()?.key_names())
    }

    /// Its Iceberg metadata.
    pub fn metadata(&self) -> Result<Arc<TableMetadata>> {
        self.0.require_iceberg("Iceberg's metadata")?;
        Ok(self.0.loaded()?.metadata)
    }

    /// Its format, its place and its settings.
    pub fn describe(&self) -> Result<crate::Description> {
        crate::open::describe(&self.0)
    }

    /// The location of its current metadata file.
    pub fn metadata_location(&self) -> Result<String> {
        Ok(self.0.loaded()?.metadata_location)
    }

    /// Adds private columns that are NULL in every row. A field's metadata `doc` becomes its column's comment.
    pub fn add_columns(&self, columns: &[FieldRef]) -> Result<Commit> {
        add_columns(&self.0, columns)
    }

    /// Renames a column. Its values, updated or not, stay with it, and so do the recipes that read it.
    pub fn rename_column(&self, from: &str, to: &str) -> Result<Commit> {
        rename_column(&self.0, from, to)
    }

    /// Drops columns. `expire` reclaims their column files once no kept version has them.
    ///
    /// The input of a derived column can be dropped only together with it.
    pub fn drop_columns(&self, names: &[impl AsRef<str>]) -> Result<Commit> {
        drop_columns(&self.0, names)
    }

    /// Sets table properties, and removes those whose value is `None`.
    pub fn set_properties(&self, changes: &BTreeMap<String, Option<String>>) -> Result<Commit> {
        set_properties(&self.0, changes)
    }

    /// What [`Files`](icestitch_input::Files) and [`Parts`](icestitch_input::Parts) need for [`Self::append`].
    pub fn append_destination(&self) -> Result<Destination> {
        append_destination(&self.0)
    }

    /// The same for [`Self::merge`] and [`Self::upsert`].
    pub fn merge_destination(&self) -> Result<Destination> {
        merge_destination(&self.0)
    }

    /// Adds rows. Columns are matched by name, and optional ones that `data` lacks get their default or NULL.
    ///
    /// A key that repeats, in `data` or with the table, is an error.
    pub fn append(&self, data: impl RecordBatchReader) -> Result<Commit> {
        append(&self.0, data)
    }

    /// Gives each row the values of the row of `data` that has the same ones in the columns `on`, and adds the other rows of
    /// `data`. With no `on`, the table's key is used.
    ///
    /// It is one commit, which every engine sees at once. Matched rows keep their values of the columns that `data` lacks.
    pub fn upsert(&self, data: impl RecordBatchReader, on: &[impl AsRef<str>]) -> Result<Upserted> {
        upsert(&self.0, data, on)
            .map(|done| Upserted { commit: copy_on_write(&self.0, "write.merge.mode", done.commit), ..done })
    }

    /// The rows that have the values of each row of `keys`, in that order, in as few batches as can hold them.
    ///
    /// The columns of `keys` are named as the table's. A key that no row has is left out. It uses a scalar index if there is one.
    pub fn get(&self, keys: &RecordBatch, columns: Option<&[String]>) -> Result<Vec<RecordBatch>> {
        get(&self.0, keys, columns)
    }

    /// The rows that were inserted, updated or deleted after one version, up to another or the newest, whoever wrote them.
    ///
    /// Version 0 is the empty table. A row is told by its key, or else its row id, or else its position or its values.
    pub fn changes(&self, since: impl Into<At>, until: Option<At>) -> Result<Changes> {
        self.0.require_iceberg("`changes`")?;
        Changes::new(&self.0, &since.into(), until.as_ref())
    }

    /// Starts a change of rows that another engine finds, and that its workers write.
    ///
    /// `analyzed` is the version whose columns the engine knows.
    pub fn plan_edit(&self, shape: EditShape, analyzed: &Self) -> Result<EditPlan> {
        plan_edit(&self.0, shape, analyzed.0.view()?)
    }

    /// The columns of which an edit's updated rows have values, and those of its new rows.
    pub fn edit_columns(&self, task: &EditTask) -> Result<(Vec<Column>, Vec<Column>)> {
        edit_columns(&*self.0.view_in(task.metadata_location())?, task)
    }

    /// Writes the part of an edit with this number. It changes nothing in the table, and leaves no file if it fails.
    pub fn run_edit_task(
        &self,
        task: &EditTask,
        number: usize,
        changes: impl Iterator<Item = Result<RowChanges>>,
    ) -> Result<EditOutput> {
        run_edit_task(&self.0, task, number, changes)
    }

    /// The columns whose values `main` may lack: the private and the derived ones, and any that an earlier release left stale.
    pub fn stitched_columns(&self) -> Result<Vec<StitchedColumn>> {
        stitched_columns(&*self.0.view()?)
    }

    /// Deletes the rows that pass a SQL condition, and every stored copy of them. All earlier versions expire.
    ///
    /// It writes every base file with a deleted row again. If a tag, a branch or a family that denies access may hold a
    /// copy, it fails and says which. A second call finishes what a first one began.
    pub fn erase(&self, condition: &str) -> Result<Commit> {
        erase(&self.0, condition)
    }

    /// Packs small base files into large ones, and leaves out deleted rows. It keeps every value and every index.
    ///
    /// With `sort_by`, whose terms are such as `day` or `score desc`, it writes all rows of each partition in that order.
    pub fn optimize(&self, sort_by: &[impl AsRef<str>]) -> Result<Commit> {
        optimize(&self.0, sort_by)
    }

    /// Divides [`Self::optimize`] into tasks. They need the right to every family.
    pub fn plan_optimize(&self, sort_by: &[impl AsRef<str>]) -> Result<OptimizePlan> {
        plan_optimize(&self.0, sort_by, &Default::default())
    }

    /// Runs a task that another process planned. It changes nothing in the table.
    pub fn run_optimize_task(&self, task: &OptimizeTask) -> Result<OptimizeOutput> {
        run_optimize_task(&self.0, task)
    }

    /// Deletes the rows that pass a SQL condition, which sees updated values. No data file is rewritten, unless the
    /// table has `write.delete.mode=copy-on-write`.
    pub fn delete(&self, condition: &str) -> Result<Commit> {
        delete(&self.0, condition).map(|commit| copy_on_write(&self.0, "write.delete.mode", commit))
    }

    /// The data files of `main`, in scan order.
    pub fn base_files(&self) -> Result<Vec<BaseFileInfo>> {
        base_files(&self.0)
    }

    /// Starts an update from column files that the caller has written.
    ///
    /// A column file is a Parquet file with the fields' Iceberg ids, and one row for each position of its base file.
    /// Reads are fastest if `update_file::Writer` wrote it with the base file's row groups. Once committed, the file
    /// belongs to the table, whose clean-up deletes it when it is superseded.
    pub fn new_column_update(&self) -> ColumnUpdate {
        new_column_update(&self.0)
    }

    /// Starts an update that writes only the columns that it changes.
    ///
    /// A new column is private. A published one is written through to `main` in the same commit if the table is shared,
    /// and becomes private if it is not.
    pub fn update(&self) -> Update {
        update(&self.0)
    }

    /// Prepares to run the tasks of the plan that `task` belongs to, which another process made.
    ///
    /// `function` must be the one that the plan was given, if any. This reads the table's manifests, so a worker
    /// should keep the runner for as long as it gets tasks that the runner [accepts](TaskRunner::accepts).
    pub fn task_runner(&self, task: &Task, function: Option<Arc<dyn BatchFunction>>) -> Result<TaskRunner> {
        task_runner(&self.0, task, function)
    }

    /// Runs some tasks of a [`Job`](crate::Job), and returns their outputs. It changes nothing in the table.
    pub fn run_tasks(&self, tasks: &[String], inputs: &TaskInputs) -> Result<Vec<String>> {
        run_tasks(self, tasks, inputs)
    }

    /// Runs one task that another process planned. For several, [`Self::task_runner`] plans only once.
    pub fn run_task(&self, task: &Task, function: Option<Arc<dyn BatchFunction>>) -> Result<TaskOutput> {
        run_task(&self.0, task, function)
    }

    /// Gives each row the other columns of the row of `data` that has the same values in the columns `on`.
    ///
    /// With no `on`, the table's key is used. Columns that the table lacks are added, and rows without a match keep
    /// their values. A key that repeats in `data` is an error. For a key such as `user.id`, `data` has either a column
    /// of that name or the struct.
    pub fn merge(&self, data: impl RecordBatchReader, on: &[impl AsRef<str>]) -> Result<Merged> {
        merge(&self.0, data, on)
    }

    /// Gives each row the other columns of the latest row of `data` that has its keys and was known at its time.
    pub fn merge_as_of(&self, data: impl RecordBatchReader, as_of: &crate::AsOf) -> Result<Merged> {
        crate::merge::merge_as_of(&self.0, data, as_of)
    }

    /// Plans a [merge](Self::merge) of data with these columns. With no `on`, the table's key is used.
    pub fn plan_merge(&self, data: &arrow::datatypes::Schema, on: &[String]) -> Result<MergePlan> {
        plan_merge(&self.0, data, on)
    }

    /// The live rows of the base file with this number: their positions as `int64`, and then their keys.
    pub fn merge_keys(
        &self,
        task: &MergeTask,
        file: usize,
    ) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + Send + use<>)> {
        merge_keys(&self.0, task, file)
    }

    /// Writes the column file of the base file with this number. It changes nothing in the table.
    ///
    /// `matches` has rising positions from [`Self::merge_keys`], and then the
    /// [columns to write](MergePlan::value_positions).
    pub fn run_merge_task(
        &self,
        task: &MergeTask,
        file: usize,
        matches: impl RecordBatchReader,
    ) -> Result<MergeOutput> {
        run_merge_task(&self.0, task, file, matches)
    }

    /// Starts to compute a column from a SQL expression that the table keeps. It replaces any column of that name.
    ///
    /// The column is never stale. Rows that are new, or whose inputs changed, are evaluated during each read until
    /// [`Self::refresh_columns`] stores them. The expression may use aggregates and window functions, and must be
    /// deterministic.
    pub fn derive(&self, column: impl Into<String>, expression: impl Into<String>) -> Derive {
        derive(&self.0, column, expression)
    }

    /// Starts to compute a column with a function of `inputs`, or else of every column that is neither exclusive
    /// nor derived from it.
    ///
    /// The function returns one column, under any name. Its code is not stored, so rows that are new, or whose inputs
    /// changed, read NULL with a warning until [`Self::refresh_columns`] is given the function again.
    pub fn derive_with(
        &self,
        column: impl Into<String>,
        inputs: Option<Vec<String>>,
        function: impl BatchFunction + 'static,
    ) -> Derive {
        derive_with(&self.0, column, inputs, function)
    }

    /// Makes a derived column a plain one, which `update` and `merge` may write. It keeps the values that a read shows.
    ///
    /// If the recipe can no longer be followed, because another engine dropped an input, it keeps the stored values.
    pub fn drop_recipe(&self, name: &str) -> Result<Commit> {
        drop_recipe(&self.0, name)
    }

    /// Computes the rows of derived columns that are new or whose inputs changed, and no others.
    ///
    /// It commits once for each function, each recipe that aggregates, and each link of the other chains, where there
    /// is work. The result counts the rows of the step that computed most. A column that has rows to compute, and no
    /// function in `functions`, is left as it is with a warning.
    pub fn refresh_columns(&self, functions: &Functions) -> Result<Commit> {
        refresh_columns(&self.0, functions)
    }

    /// The steps of [`Self::refresh_columns`], for callers who run its tasks themselves.
    pub fn plan_refresh(&self, functions: &Functions) -> Result<RefreshPlans> {
        plan_refresh(&self.0, functions)
    }

    /// The derived columns, each after those that it is computed from. This reads none of their inputs.
    pub fn derived_columns(&self) -> Result<Vec<DerivedColumn>> {
        derived_columns(&self.0)
    }

    /// The families, by name.
    pub fn families(&self) -> Result<BTreeMap<String, Family>> {
        families(&self.0)
    }

    /// Defines a family or changes one, and moves its columns' values there. They leave any other family.
    ///
    /// Making columns exclusive takes a second commit, which rewrites the base files without them. If that one fails,
    /// [`Self::sync`] completes it. [`Self::expire`] then removes the old copies. The columns that joined an exclusive
    /// family because they were computed from it stay in it, even if `family` leaves them out.
    pub fn set_family(&self, name: &str, family: Family) -> Result<Commit> {
        set_family(&self.0, name, family)
    }

    /// Makes a family's columns ordinary ones. Exclusive ones stay private until they are published.
    pub fn drop_family(&self, name: &str) -> Result<Commit> {
        drop_family(&self.0, name)
    }

    /// Merges the column files of each base file into one for each family, by copying their column chunks, so that
    /// reads open fewer files. Values that later updates replaced are left behind. `main` does not change.
    ///
    /// An exclusive family whose location denies access is left as it is, with a warning.
    pub fn compact(&self) -> Result<Commit> {
        compact(&self.0)
    }

    /// Publishes every column, then removes the side branch with its snapshots and tags, which leaves a plain table.
    ///
    /// Recipes, indexes and blobs are lost, and versions that needed the branch can no longer be read. `expire`
    /// reclaims their files. It refuses to run on a table with an exclusive family.
    pub fn detach(&self) -> Result<Commit> {
        detach(&self.0)
    }

    /// Shows the named private columns, or all, to every engine, and marks the table as shared. Our reads give what they gave.
    ///
    /// The base files with such values are written again, mostly by copying column chunks. They keep their order,
    /// and come after the other files in a scan. A column of an exclusive family is published only if it is named,
    /// and then leaves its family.
    ///
    /// The other private columns are synced first, but for exclusive ones. If rows of theirs are in doubt, this fails
    /// with [`Error::NeedsSync`]. A column that was published before gets new field ids.
    pub fn publish(&self, columns: Option<&[String]>) -> Result<Commit> {
        publish(&self.0, columns)
    }

    /// Makes columns private, so that a change writes only them. To other engines it is a `DROP COLUMN`.
    ///
    /// It first copies their values into column files, and they become optional.
    pub fn unpublish(&self, columns: &[impl AsRef<str>]) -> Result<Commit> {
        unpublish(&self.0, columns)
    }

    /// Syncs as [`Self::publish`] does, and divides the publish into tasks.
    pub fn plan_publish(&self, columns: Option<&[String]>) -> Result<PublishPlan> {
        plan_publish(&self.0, columns)
    }

    /// Runs a task that another process planned.
    pub fn run_publish_task(&self, task: &PublishTask) -> Result<PublishOutput> {
        run_publish_task(&self.0, task)
    }

    /// The columns that other engines cannot name, in the order of the schema.
    pub fn private_columns(&self) -> Result<Vec<String>> {
        private_columns(&self.0)
    }

    /// The columns that [`Self::publish`] would show to other engines: the private ones outside exclusive families, and any
    /// that an old release left stale.
    pub fn unpublished_columns(&self) -> Result<Vec<String>> {
        unpublished_columns(&self.0)
    }

    /// Says that other engines use the table, so that no column leaves `main` unasked from now on.
    ///
    /// Call it before a write whose columns are to be published at once.
    pub fn share(&self) -> Result<Commit> {
        share(&self.0)
    }

    /// Those of [`Self::unpublished_columns`] that one write changed. It began at the version `since` and gave `commit`.
    ///
    /// They are what to publish when a user asks for that along with a write.
    pub fn unpublished_by(&self, since: i64, commit: Commit) -> Result<Vec<String>> {
        unpublished_by(&self.0, since, commit)
    }

    /// Lists the table's indexes.
    pub fn indexes(&self) -> Result<Vec<IndexInfo>> {
        derived::indexes(&self.0.host())
    }

    /// Builds a vector index on a column of lists of numbers, in place of any that it has.
    ///
    /// With [`IndexKind::Btree`](crate::IndexKind::Btree) it builds a scalar index, which filters and look-ups by key then use.
    pub fn create_index(&self, column: &str, options: IndexOptions) -> Result<IndexBuild> {
        derived::create_index(&self.0.host(), column, options)
    }

    /// Plans [`Self::create_index`], for callers who run its tasks themselves.
    pub fn plan_index(&self, column: &str, options: IndexOptions) -> Result<IndexPlan> {
        derived::plan_index(&self.0.host(), column, options)
    }

    /// Indexes new rows, finds moved ones again, and rebuilds the shards that are damaged or a fifth dead.
    ///
    /// Searches are right without it. It makes them fast again.
    pub fn refresh_index(&self, column: &str) -> Result<IndexBuild> {
        derived::refresh_index(&self.0.host(), column)
    }

    /// Plans [`Self::refresh_index`], for callers who run its tasks themselves.
    pub fn plan_index_refresh(&self, column: &str) -> Result<IndexPlan> {
        derived::plan_index_refresh(&self.0.host(), column)
    }

    /// Drops the index of a column. Earlier versions keep it until they expire.
    pub fn drop_index(&self, column: &str) -> Result<Commit> {
        derived::drop_index(&self.0.host(), column)
    }

    /// Runs a task of an [`IndexPlan`] on this machine's cores. It changes nothing in the table.
    pub fn run_index_task(&self, task: &IndexTask) -> Result<IndexTaskOutput> {
        derived::run_index_task(&self.0.host(), task)
    }

    /// Starts a search of a column of vectors. It is complete with an index, with a stale one and with none.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use icestitch::arrow::array::{Int64Array, ListArray, RecordBatch, RecordBatchIterator};
    /// use icestitch::arrow::datatypes::Float32Type;
    /// use icestitch::{Catalog, IndexOptions, Queries, TableOptions};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let catalog = Catalog::connect(&folder.path().to_string_lossy())?;
    /// let vectors = ListArray::from_iter_primitive::<Float32Type, _, _>((0..500).map(|i| Some([Some(i as f32), Some(0.0)])));
    /// let ids = Int64Array::from_iter_values(0..500);
    /// let rows = RecordBatch::try_from_iter([("id", Arc::new(ids) as _), ("emb", Arc::new(vectors) as _)])?;
    /// let data = RecordBatchIterator::new([Ok(rows.clone())], rows.schema());
    /// let table = catalog.create_table("ml.points", data, TableOptions::default())?;
    /// table.create_index("emb", IndexOptions::default())?;
    ///
    /// let hits = table.search("emb", Queries::one(vec![41.2, 0.0])?).k(2).filter("id % 2 = 0").select(["id"]).execute()?;
    /// assert_eq!(hits["id"].as_ref(), &Int64Array::from(vec![42, 40]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn search(&self, column: impl Into<String>, queries: Queries) -> Search {
        derived::search(&self.0.host(), column, queries)
    }

    /// Starts a search for all pairs of rows whose vectors are at most `max_distance` apart.
    pub fn near_duplicates(&self, column: impl Into<String>, max_distance: f32) -> NearDuplicates {
        derived::near_duplicates(&self.0.host(), column, max_distance)
    }

    /// Makes the default effort of an index the least at which `queries` find the share `recall` of their `k` nearest rows.
    pub fn calibrate(&self, column: &str, queries: &Queries, k: usize, recall: f64) -> Result<Calibration> {
        derived::calibrate(&self.0.host(), column, queries, k, recall)
    }

    /// Starts a search of a column of text, ranked by BM25. It is complete with a text index, with a stale one and with none.
    #[cfg(feature = "text")]
    pub fn search_text(&self, column: impl Into<String>, text: impl Into<String>) -> crate::TextSearch {
        icestitch_derived::search_text(&self.0.host(), column, text)
    }

    /// Copies a remote index into the local cache now, as searches otherwise do by themselves after a few queries.
    ///
    /// An index of an exclusive family is cached only on this request.
    pub fn warm_index(&self, column: &str) -> Result<()> {
        derived::warm_index(&self.0.host(), column)
    }

    /// Runs a task of a [`SearchPlan`]. `queries` are those that the search was given.
    pub fn run_search_task(&self, task: &SearchTask, queries: &Queries) -> Result<SearchTaskOutput> {
        derived::run_search_task(&self.0.host(), task, queries)
    }

    /// Computes distinct counts and distributions for `columns`, or for every column that is not nested.
    ///
    /// Other engines get the counts of published columns as standard theta sketches. Columns that were analyzed before
    /// stay so, and only the files that changed since then are read.
    pub fn analyze(&self, columns: Option<&[String]>) -> Result<Commit> {
        derived::analyze(&self.0.host(), columns)
    }

    /// Drops what [`Self::analyze`] made, so that a refresh no longer pays for it. Sketches that other engines have stay.
    pub fn drop_statistics(&self) -> Result<Commit> {
        derived::drop_statistics(&self.0.host())
    }

    /// Stores bytes under a name, in place of any blob that has it. The blob is part of this version and later ones.
    ///
    /// `columns` are those that it was computed from, so that it can tell when they change.
    pub fn put_blob(
        &self,
        name: &str,
        payload: &[u8],
        columns: &[String],
        properties: ArtifactProperties,
    ) -> Result<Commit> {
        derived::put_blob(&self.0.host(), name, payload, columns, properties)
    }

    /// Deletes a blob. Earlier versions keep it until they expire.
    pub fn delete_blob(&self, name: &str) -> Result<Commit> {
        derived::delete_blob(&self.0.host(), name)
    }

    /// Starts several puts and deletes. Their blobs count as computed from the version that is current now.
    pub fn blob_batch(&self) -> Result<BlobBatch> {
        derived::blob_batch(&self.0.host())
    }

    /// Lists the blobs of this version by name. It reads no payload and no data file.
    pub fn blobs(&self) -> Result<Vec<BlobInfo>> {
        derived::blobs(&self.0.host())
    }

    /// The payload of a blob. It warns if the blob is [stale](BlobInfo::stale).
    pub fn get_blob(&self, name: &str) -> Result<Bytes> {
        derived::get_blob(&self.0.host(), name)
    }

    /// Some bytes of a blob, read without the rest. A range that runs past the end is cut there.
    pub fn get_blob_range(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        derived::get_blob_range(&self.0.host(), name, range)
    }

    /// Builds a Bloom filter of a column for each file, by which `=`, `IN` and `merge` skip files.
    ///
    /// Files that are added or updated later are read as if there were none, until the next refresh.
    pub fn create_bloom_filter(&self, column: &str) -> Result<Commit> {
        derived::create_bloom_filter(&self.0.host(), column)
    }

    /// Drops the Bloom filter of a column.
    pub fn drop_bloom_filter(&self, column: &str) -> Result<Commit> {
        derived::drop_bloom_filter(&self.0.host(), column)
    }

    /// The number of distinct values in a column, without NULL: exact up to 6,400, and within 5% beyond.
    ///
    /// It comes from [`Self::analyze`], or from another engine's sketch of the current snapshot, whose accuracy it then
    /// has. Files that no sketch covers are read.
    pub fn distinct_count(&self, column: &str) -> Result<u64> {
        derived::distinct_count(&self.0.host(), column)
    }

    /// About how many rows pass a SQL condition.
    ///
    /// Comparisons, `IN`, `IS NULL` and `LIKE 'prefix%'` on columns with fresh statistics are judged by their models,
    /// and no data is read. Any other condition is tried on a sample of a million rows.
    pub fn estimate_rows(&self, condition: &str) -> Result<u64> {
        derived::estimate_rows(&self.0.host(), condition)
    }

    /// The statistics of each analyzed column, but for those that have mostly changed since. It opens no data file.
    pub fn statistics(&self) -> Result<Vec<ColumnStatistics>> {
        derived::statistics(&self.0.host())
    }

    /// Builds the artifact of this kind and name for `columns`, or for all, in one commit.
    ///
    /// If it exists with the same properties, its other columns stay, and only the files that changed are read.
    pub fn build_artifact(
        &self,
        kind: &dyn ArtifactKind,
        name: &str,
        columns: Option<&[String]>,
        properties: ArtifactProperties,
    ) -> Result<Commit> {
        derived::build_artifact(&self.0.host(), kind, name, columns, properties)
    }

    /// Drops the artifact of this kind and name. Earlier versions keep it until they expire.
    pub fn drop_artifact(&self, kind: &str, name: &str) -> Result<Commit> {
        derived::drop_artifact(&self.0.host(), kind, name)
    }

    /// The summary of a whole column: the artifact's pieces, merged into one.
    ///
    /// It is never stale. Files that changed since the last refresh are read, and so are all if the artifact is damaged.
    pub fn read_artifact(&self, kind: &dyn ArtifactKind, name: &str, column: &str) -> Result<Vec<u8>> {
        derived::read_artifact(&self.0.host(), kind, name, column)
    }

    /// Stores an offset index for each wide base file that has none of its own, as those of other engines do not.
    ///
    /// A read of a few columns then skips the file's footer. [`Self::refresh`] adds indexes for new files.
    pub fn create_offset_indexes(&self) -> Result<Commit> {
        derived::create_offset_indexes(&self.0.host())
    }

    /// Brings every index and artifact up to date, reading only the files that changed or whose pieces are damaged.
    ///
    /// Code is never stored, so kinds that are not built in are handed in as `kinds`. Artifacts of others stay as they are.
    pub fn refresh_artifacts(&self, kinds: &[&dyn ArtifactKind]) -> Result<Commit> {
        derived::refresh_artifacts(&self.0.host(), kinds)
    }

    /// Lists the table's derived data. It opens no data file.
    pub fn artifacts(&self) -> Result<Vec<ArtifactInfo>> {
        derived::artifacts(&self.0.host())
    }

    /// Removes old versions on both branches, unused schemas and metadata files, and files that nothing refers to.
    ///
    /// The current version stays, as does every tag and branch, whoever made it.
    pub fn expire(&self, options: ExpireOptions) -> Result<Expired> {
        expire(&self.0, options)
    }

    /// Runs the `sync`, `optimize`, `refresh` and `expire` that [`Self::status`] advises, and returns the status after that.
    ///
    /// It leaves to the caller what shows or loses values: `publish`, `unpublish`, `repair` and settling a doubt.
    pub fn maintain(&self, functions: &Functions, expiry: ExpireOptions) -> Result<Status> {
        crate::upkeep::maintain(&self.0, functions, expiry)
    }

    /// The versions that can be read, oldest first. A handle from [`Self::at`] lists those up to its own.
    pub fn history(&self) -> Result<Vec<Version>> {
        history(&self.0)
    }

    /// Brings derived columns up to date, and then indexes and statistics. Only what has changed is computed.
    ///
    /// Code is never stored in the table, so `functions` hands in that of the columns that a function derives.
    pub fn refresh(&self, functions: &Functions) -> Result<Commit> {
        refresh(&self.0, functions)
    }

    /// Goes back to the rows, columns, values and indexes of an earlier version, as a new version. No data is written.
    ///
    /// `main` is rolled back too, so other engines see the rows of that version again. If that would undo commits of
    /// theirs, it fails and names them. The result counts the rows that it removed, brought back or gave other column files.
    pub fn restore(&self, at: impl Into<At>) -> Result<Commit> {
        restore(&self.0, at)
    }

    /// As [`Self::restore`], and it also undoes what other engines have committed since that version.
    pub fn restore_discarding_other_writes(&self, at: impl Into<At>) -> Result<Commit> {
        restore_discarding_other_writes(&self.0, at)
    }

    /// Follows an engine's `REPLACE TABLE`: no private column, recipe, family or index is left, but in earlier versions.
    pub fn start_afresh(&self) -> Result<Commit> {
        start_afresh(&self.0)
    }

    /// Says what is unpublished, stale or unindexed, and what to run about it.
    pub fn status(&self) -> Result<Status> {
        status(&self.0)
    }

    /// Moves updated values to the files that other engines have moved their rows to, and puts a dropped side branch back.
    /// It also takes exclusive values that they wrote out of `main`, and makes the copies that mirror families lack.
    ///
    /// Rows are followed by row id, by key and by identical content. If a doubt remains, `choice` or the table
    /// property `icestitch.sync.match` settles it; without one this fails with [`Error::NeedsSync`].
    pub fn sync(&self, choice: Option<Match>) -> Result<Commit> {
        sync(&self.0, choice)
    }

    /// Names the current version, or the one `at`, and keeps it from expiring. Returns that version.
    ///
    /// Other engines see the tag too, with the columns that were published in it.
    pub fn tag(&self, name: &str, at: Option<At>) -> Result<i64> {
        tag(&self.0, name, at)
    }

    /// Removes a tag, so that its version can expire.
    pub fn drop_tag(&self, name: &str) -> Result<()> {
        drop_tag(&self.0, name)
    }

    /// The tags, those of other engines included, each with its version.
    pub fn tags(&self) -> Result<BTreeMap<String, i64>> {
        tags(&self.0)
    }

    /// Reads every file that the version needs, past any cache, and decodes every value.
    ///
    /// Damage gives [`Error::Corrupt`], which names the first such file and lists the others.
    pub fn verify(&self) -> Result<Verified> {
        verify(&self.0)
    }

    /// Makes the table whole again after files of the side branch were lost or damaged, and says what that cost.
    ///
    /// It reads all of those files, and commits a version without the bad ones. Rows whose private values are gone
    /// read NULL, or as they were last published. Derived columns, indexes and statistics are computed anew. No file is deleted,
    /// so if the missing ones turn up, [`Self::restore`] can go back. The files of `main` are left alone.
    pub fn repair(&self, dry_run: bool) -> Result<Repaired> {
        repair(&self.0, dry_run)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
