//! Scans: the stitched rows of one version, in a stable order.

mod get;
mod shares;
mod take;
mod training;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use chrono::{DateTime, Utc};
pub use get::get;
use icestitch_derived::TableView;
use icestitch_metadata::Widths;
use icestitch_scan::{
    BoundFilter, Column, Columns, Error, Filter, Observer, Projection, ReadContext, Result, RowStream, Rows, SourceMap,
    WINDOW_BYTES, Workers, batch, both,
};
pub use shares::{ScanFile, ScanPart};
pub use training::{Epoch, EpochBatches, Matrix};

use crate::budget::most_window_bytes;
use crate::handle::Handle;
use crate::layout::Selector;
use crate::pipeline::{Job, Pipeline, Step};
use crate::version::{MainFile, View, ViewReader};

/// Far enough below the 2 GiB that one array of strings can hold, since the sizes are estimates.
const LARGE_WINDOW_BYTES: u64 = 256 << 20;
const WIDE_COLUMNS: usize = 256;

/// A read of some columns and rows of the version that was current when it was made. It can be run many times.
#[derive(Clone)]
pub struct Scan {
    #[doc(hidden)]
    pub table: Handle,
    #[doc(hidden)]
    pub view: Arc<View>,
    columns: Option<Vec<Column>>,
    #[doc(hidden)]
    pub filter: Option<Filter>,
    #[doc(hidden)]
    pub limit: Option<u64>,
}

impl Scan {
    #[doc(hidden)]
    pub fn new(table: &Handle) -> Result<Self> {
        Ok(Self::at_view(table, &table.view()?))
    }

    #[doc(hidden)]
    pub fn at_view(table: &Handle, view: &Arc<View>) -> Self {
        Self { table: table.clone(), view: Arc::clone(view), columns: None, filter: None, limit: None }
    }

    /// The same scan, with warnings going to `observer`, which can also stop it.
    #[must_use]
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { table: self.table.with_observer(observer), ..self }
    }

    /// Reads only these columns, in this order. A name such as `photo.emb` reads a member of a struct as a column of
    /// that name. On format 3 they may include `_row_id` and `_last_updated_sequence_number`.
    pub fn select(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let columns =
            columns.into_iter().map(|name| self.view.column_or_member(name.as_ref())).collect::<Result<_>>()?;
        Ok(self.with_columns(columns))
    }

    #[doc(hidden)]
    pub fn with_columns(self, columns: Vec<Column>) -> Self {
        Self { columns: Some(columns), ..self }
    }

    /// Keeps only the rows that pass a SQL condition, and any given before.
    pub fn filter(self, condition: &str) -> Result<Self> {
        self.filter_at(condition, Utc::now())
    }

    /// As [`Self::filter`], with `now` as the present time, so that the workers of one scan agree on it.
    pub fn filter_at(self, condition: &str, now: DateTime<Utc>) -> Result<Self> {
        let filter = self.view.filter(condition, now)?;
        Ok(self.with_filter(filter))
    }

    /// Keeps only the rows that pass a filter of the caller's own, and any given before. It needs no SQL engine.
    #[must_use]
    pub fn with_filter(mut self, filter: Filter) -> Self {
        self.filter = Some(self.filter.into_iter().fold(filter, |second, first| both(first, second)));
        self
    }

    /// Stops after this many rows.
    #[must_use]
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// The version that is read.
    pub fn version(&self) -> i64 {
        self.view.version()
    }

    /// The schema of the batches.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(Column::schema(&self.columns()?))
    }

    /// What gives the vectors in the batches the narrow types that they were written in.
    pub fn widths(&self) -> Result<Widths> {
        self.view.widths()
    }

    /// The columns that are read, as a [`RowFilter`](icestitch_scan::RowFilter) names its inputs.
    pub fn columns(&self) -> Result<Vec<Column>> {
        self.columns.clone().map_or_else(|| self.view.all_columns(), Ok)
    }

    /// The number of rows. It reads no column but those of the filter.
    pub fn count(&self) -> Result<u64> {
        let selector = self.selector(&[])?;
        let count = |file: &Arc<MainFile>| Ok(selector.rows(&ViewReader::new(&self.view, file))?.count());
        let total: u64 = self.view.readers().map(&selector.files()?, count)?.into_iter().sum();
        Ok(self.limit.map_or(total, |limit| limit.min(total)))
    }

    /// Streams the rows in bounded memory.
    pub fn batches(&self) -> Result<Batches> {
        self.batches_of(WINDOW_BYTES.min(most_window_bytes()))
    }

    /// Streams those of the rows that pass a SQL condition. Unlike a filter, it applies after the limit.
    pub fn batches_where(&self, condition: &str) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let (filter, shown) = (self.view.filter(condition, Utc::now())?, self.columns()?);
        let batches = self.clone().with_columns([&shown, filter.inputs()].concat()).batches()?;
        Ok(batches.map(move |rows| {
            let rows = rows?;
            let passing = filter.passes(&rows.columns()[shown.len()..], rows.num_rows() as u64)?;
            Ok(arrow::compute::filter_record_batch(&rows.project(&Vec::from_iter(0..shown.len()))?, &passing.into())?)
        }))
    }

    /// Streams the rows in few batches of up to about 256 MB, which is faster for a caller who keeps them all.
    pub fn large_batches(&self) -> Result<Batches> {
        self.batches_of(LARGE_WINDOW_BYTES)
    }

    fn batches_of(&self, window_bytes: u64) -> Result<Batches> {
        let columns = self.columns()?;
        let selector = self.selector(&columns)?;
        let files = selector.files()?;
        Ok(self.stream(selector, columns, files.into_iter().map(|file| (file, None)).collect(), window_bytes))
    }

    pub(super) fn selector(&self, columns: &[Column]) -> Result<Selector> {
        Selector::for_read(self.table.reporter(), &self.view, self.filter.clone(), columns)
    }

    pub(super) fn stream(
        &self,
        selector: Selector,
        columns: Vec<Column>,
        files: Vec<(Arc<MainFile>, Option<Range<u64>>)>,
        window_bytes: u64,
    ) -> Batches {
        let remaining = self.limit.unwrap_or(u64::MAX);
        let (schema, window_rows) = (Column::schema(&columns), remaining.max(1));
        let plan = Arc::new(Plan { selector, schema, columns, window_rows, window_bytes });
        // The first row group may be all that a limit needs.
        let leads = |number| number == 0 && self.limit.is_none();
        let jobs = (0..).zip(files).map(|(at, (file, within))| Arc::clone(&plan).open_file(file, within, leads(at)));
        // Many columns keep all cores busy with one window, and each row group that is open stays in memory.
        let is_wide = plan.columns.len() >= WIDE_COLUMNS && window_bytes < LARGE_WINDOW_BYTES && !self.view.is_remote();
        let workers = self.view.readers();
        let pipeline = Pipeline::new(jobs, if is_wide { Workers { width: 0, ..workers } } else { workers });
        Batches { pipeline, schema: Arc::clone(&plan.schema), remaining, observer: Arc::clone(self.table.observer()) }
    }

    /// Reads all the rows into memory.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.large_batches()?.collect()
    }
}

struct Plan {
    selector: Selector,
    columns: Vec<Column>,
    schema: SchemaRef,
    window_rows: u64,
    window_bytes: u64,
}

impl Plan {
    fn open_file(self: Arc<Self>, file: Arc<MainFile>, within: Option<Range<u64>>, leads: bool) -> Job<RecordBatch> {
        Job(Box::new(move || {
            let reader = ViewReader::new(&self.selector.view, &file);
            let (rows, filter) = self.selector.layout.candidates(&reader, self.selector.filter.as_ref())?;
            let inside = |position: u64| position.clamp(rows.range().start, rows.range().end);
            let rows =
                within.map_or(rows.clone(), |part| rows.slice(inside(part.start)..inside(part.end.max(part.start))));
            if rows.is_empty() {
                return Ok(Step { item: None, then: Vec::new() });
            }

            let projection = reader.bind(&self.selector.layout.sources(&file, &self.columns))?;
            let job = |rows| Arc::clone(&self).open_group(Arc::clone(&projection), filter.clone(), rows);
            Step::of_groups(projection.groups(&rows)?.into_iter().map(job), leads)
        }))
    }

    fn open_group(
        self: Arc<Self>,
        columns: Arc<Projection>,
        filter: Option<BoundFilter>,
        rows: Rows,
    ) -> Job<RecordBatch> {
        Job(Box::new(move || {
            let rows = match filter {
                Some(filter) => filter.select(rows)?,
                None => rows,
            };
            let stream = columns.stream(rows).in_windows_of(self.window_bytes);
            self.read_window(stream)
        }))
    }

    fn read_window(self: Arc<Self>, mut stream: RowStream) -> Result<Step<RecordBatch>> {
        let window = stream.next_window(self.window_rows)?;
        let item = window.map(|window| batch(&self.schema, window.columns, window.rows.count())).transpose()?;
        let then = (!stream.is_done()).then(|| Job(Box::new(move || self.read_window(stream))));
        Ok(Step { item, then: then.into_iter().collect() })
    }
}

/// The batches of a running scan. It ends after its first error.
pub struct Batches {
    pipeline: Pipeline<RecordBatch>,
    schema: SchemaRef,
    remaining: u64,
    observer: Arc<dyn Observer>,
}

impl Batches {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The same batches behind Arrow's own interface. [`Error::from`] gets the original of an error back.
    pub fn into_reader(self) -> impl RecordBatchReader + Send + 'static {
        let schema = self.schema();
        arrow::array::RecordBatchIterator::new(self.map(|batch| batch.map_err(ArrowError::from)), schema)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        if self.remaining == 0 {
            return None;
        }
        let next = if self.observer.cancelled() { Err(Error::Cancelled) } else { self.pipeline.next()? };
        let rows = next.as_ref().map_or(u64::MAX, |batch| batch.num_rows() as u64).min(self.remaining);
        self.remaining -= rows;
        Some(next.map(|batch| if rows < batch.num_rows() as u64 { batch.slice(0, rows as usize) } else { batch }))
    }
}
