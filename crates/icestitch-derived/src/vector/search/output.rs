//! Reads the columns that a search returns.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, Float32Array, Int32Array, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use icestitch_scan::{
    Column, Error, FileReader, Projection, Result, Rows, Window, Windows, Workers, pick, size_of_rows,
};
use lru::LruCache;
use parking_lot::Mutex;

use super::Found;
use super::session::{Lease, Session};
use crate::host::{Host, Layout, View};
use crate::stats::layout_for_read;

const OWN: [(&str, DataType); 2] = [("_query", DataType::Int32), ("_distance", DataType::Float32)];
const OPEN_FILES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(255);
/// A remote table with no more files than this has their footers fetched while its index is being opened.
const OPENED_AHEAD: usize = 16;
/// Picking out one row takes about as long as reading this many bytes in order.
const BYTES_PER_PICK: u64 = 16 << 10;
/// With more columns, the requests for rows that are not returned cost more than the round trip that is saved.
const MOST_READ_AHEAD: usize = 4;

pub(super) struct Output {
    pub(super) schema: SchemaRef,
    view: View,
    layout: Layout,
    columns: Vec<Column>,
    open: Mutex<LruCache<usize, Arc<Projection>>>,
    /// The rows picked out of files so far, and their bytes.
    picked: (AtomicU64, AtomicU64),
    /// The columns by address, once picking has cost as much as reading them whole. `None` if that failed.
    whole: OnceLock<Option<(Vec<ArrayRef>, Lease)>>,
    /// Only one thread reads them, and the others go on picking.
    is_reading_whole: AtomicBool,
    /// The rows that the latest search was about to choose from, by their sorted addresses.
    ahead: Mutex<Option<(Vec<u64>, Windows)>>,
}

impl Output {
    pub(super) fn new(host: &Arc<dyn Host>, session: &Session, names: Option<&[String]>) -> Result<Self> {
        let columns = session.view.columns_or_members(names)?;
        if let Some(column) = columns.iter().find(|column| OWN.iter().any(|(name, _)| *name == column.name())) {
            let name = column.name();
            return Err(Error::argument(format!(
                "a search makes a column {name:?} itself; rename the table's, or leave it out"
            )));
        }
        Self::of_columns(host, session, columns)
    }

    pub(super) fn of_columns(host: &Arc<dyn Host>, session: &Session, columns: Vec<Column>) -> Result<Self> {
        let view = &session.view;
        let own = OWN.into_iter().map(|(name, data_type)| Arc::new(Field::new(name, data_type, false)));
        let fields: Vec<_> = own.chain(columns.iter().map(|column| Arc::clone(column.arrow()))).collect();
        let output = Self {
            schema: Arc::new(Schema::new(fields)),
            view: Arc::clone(view),
            layout: layout_for_read(host, view, &columns)?,
            columns,
            open: Mutex::new(LruCache::new(OPEN_FILES)),
            picked: Default::default(),
            whole: OnceLock::new(),
            is_reading_whole: AtomicBool::new(false),
            ahead: Mutex::default(),
        };
        if !session.is_local() && !output.columns.is_empty() && view.files()?.len() <= OPENED_AHEAD {
            output.open_ahead((0..view.files()?.len()).collect());
        }
        Ok(output)
    }

    /// A file that no result lies in must not fail the search, so errors wait for a read.
    fn open_ahead(&self, files: Vec<usize>) {
        let _ = self.view.readers().widest().map(&files, |file| Ok(self.projection(*file).is_ok()));
    }

    /// Fetches the footers of the files with these rows, which other columns then find in the cache.
    pub(super) fn open_files_of(&self, session: &Session, addresses: &[u64]) -> Result<()> {
        let starts = session.starts()?;
        let files = addresses.iter().map(|address| file_of(starts, *address));
        self.open_ahead(files.collect::<std::collections::BTreeSet<_>>().into_iter().collect());
        Ok(())
    }

    /// The result in as few batches as can hold it, and at least one.
    pub(super) fn batches(&self, session: &Session, found: &Found) -> Result<Vec<RecordBatch>> {
        let count = found.iter().map(Vec::len).sum();
        if count == 0 {
            return Ok(vec![RecordBatch::new_empty(Arc::clone(&self.schema))]);
        }
        let (mut queries, mut distances) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut addresses = Vec::with_capacity(count);
        for (query, nearest) in (0..).zip(found) {
            queries.extend(std::iter::repeat_n(query, nearest.len()));
            distances.extend(nearest.iter().map(|hit| hit.distance));
            addresses.extend(nearest.iter().map(|hit| hit.id));
        }
        let chunks = self.values(session, &addresses)?;
        let (queries, distances) = (Int32Array::from(queries), Float32Array::from(distances));
        let batch = |(rows, columns): (Range<usize>, Vec<ArrayRef>)| {
            let (start, len) = (rows.start, rows.len());
            let own: [ArrayRef; 2] = [Arc::new(queries.slice(start, len)), Arc::new(distances.slice(start, len))];
            Ok(RecordBatch::try_new(Arc::clone(&self.schema), own.into_iter().chain(columns).collect())?)
        };
        chunks.into_iter().map(batch).collect()
    }

    /// The table's columns.
    pub(super) fn fields(&self) -> Vec<FieldRef> {
        self.columns.iter().map(|column| Arc::clone(column.arrow())).collect()
    }

    /// Their values at one or more addresses.
    pub(super) fn values(&self, session: &Session, addresses: &[u64]) -> Result<Vec<(Range<usize>, Vec<ArrayRef>)>> {
        if self.columns.is_empty() {
            return Ok(vec![(0..addresses.len(), Vec::new())]);
        }
        let Some(whole) = self.whole(session, addresses.len() as u64)? else { return self.pick(session, addresses) };
        pick(std::slice::from_ref(whole), &addresses.iter().map(|address| (0, *address as usize)).collect::<Vec<_>>())
    }

    fn projection(&self, number: usize) -> Result<Arc<Projection>> {
        if let Some(projection) = self.open.lock().get(&number) {
            return Ok(Arc::clone(projection));
        }
        let file = &self.view.files()?[number];
        let projection = FileReader::new(self.view.clone(), file).bind(&self.layout.sources(file, &self.columns))?;
        self.open.lock().put(number, Arc::clone(&projection));
        Ok(projection)
    }

    /// Fetches rows of which some are about to be asked for.
    pub(super) fn read_ahead(&self, session: &Session, addresses: &[u64]) -> Result<()> {
        let are_light = self.columns.iter().all(|column| !column.arrow().data_type().is_nested());
        if are_light && (1..=MOST_READ_AHEAD).contains(&self.columns.len()) && self.whole.get().is_none() {
            let read = self.read(session, addresses)?;
            *self.ahead.lock() = Some(read);
        }
        Ok(())
    }

    fn pick(&self, session: &Session, addresses: &[u64]) -> Result<Vec<(Range<usize>, Vec<ArrayRef>)>> {
        let has_all = |(held, _): &(Vec<u64>, _)| addresses.iter().all(|address| held.binary_search(address).is_ok());
        let ahead = self.ahead.lock().take().filter(has_all);
        let (sorted, windows) = ahead.map_or_else(|| self.read(session, addresses), Ok)?;
        let picked = windows.pick(addresses.iter().map(|address| sorted.partition_point(|other| other < address)))?;
        self.picked.0.fetch_add(addresses.len() as u64, Ordering::Relaxed);
        self.picked
            .1
            .fetch_add(picked.iter().map(|(_, columns)| size_of_rows(columns) as u64).sum(), Ordering::Relaxed);
        Ok(picked)
    }

    /// The distinct addresses in order, and their rows.
    fn read(&self, session: &Session, addresses: &[u64]) -> Result<(Vec<u64>, Windows)> {
        let (starts, is_local) = (session.starts()?, session.is_local());
        let mut sorted = addresses.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let by_file: Vec<&[u64]> = sorted.chunk_by(|a, b| file_of(starts, *a) == file_of(starts, *b)).collect();
        let parts = self.view.readers().widest().map(&by_file, |addresses| {
            let file = file_of(starts, addresses[0]);
            let positions: Vec<u64> = addresses.iter().map(|address| address - starts[file]).collect();
            let (projection, rows) = (self.projection(file)?, Rows::listed(&positions));
            let read = |rows: &Rows| projection.stream(rows.clone()).collect::<Result<Vec<Window>>>();
            // One stream of a remote file would take a round trip for each row group, so each gets its own.
            if is_local { Ok(vec![read(&rows)?]) } else { Workers::waiting().map(&projection.groups(&rows)?, read) }
        })?;
        Ok((sorted, parts.into_iter().flatten().flatten().collect()))
    }

    /// The whole columns, if they are in memory or are now worth reading for `wanted` more rows.
    fn whole(&self, session: &Session, wanted: u64) -> Result<Option<&Vec<ArrayRef>>> {
        let rows = self.picked.0.load(Ordering::Relaxed);
        if self.whole.get().is_none() && rows > 0 {
            let starts = session.starts()?;
            let bytes = self.picked.1.load(Ordering::Relaxed).div_ceil(rows).saturating_mul(starts[starts.len() - 1]);
            // Each file costs a pick more, however small it is.
            if (rows + wanted).saturating_sub(starts.len() as u64 - 1) * BYTES_PER_PICK >= bytes
                && session.budget.could_hold(bytes)
                && !self.is_reading_whole.swap(true, Ordering::Relaxed)
            {
                // Rows that no search returns, deleted ones too, may fail to read. That must not fail this one.
                let columns = self.read_whole(session, starts).ok().flatten();
                let leased =
                    |columns: Vec<_>| session.budget.lease(size_of_rows(&columns) as u64).map(|lease| (columns, lease));
                self.whole.get_or_init(|| columns.and_then(leased));
            }
        }
        Ok(self.whole.get().and_then(Option::as_ref).map(|(columns, _)| columns))
    }

    /// `None` if they turn out to be larger than the picked rows suggested, and do not fit.
    fn read_whole(&self, session: &Session, starts: &[u64]) -> Result<Option<Vec<ArrayRef>>> {
        let (files, read): (Vec<usize>, _) = ((0..starts.len() - 1).collect(), AtomicU64::new(0));
        let windows = self.view.readers().map(&files, |file| {
            let mut windows = Vec::new();
            for window in self.projection(*file)?.stream(Rows::all(0..starts[file + 1] - starts[*file])) {
                let columns = window?.columns;
                let bytes = size_of_rows(&columns) as u64;
                if !session.budget.could_hold(read.fetch_add(bytes, Ordering::Relaxed) + bytes) {
                    return Ok(None);
                }
                windows.push(columns);
            }
            Ok(Some(windows))
        })?;
        let windows = windows.into_iter().collect::<Option<Vec<_>>>();
        windows.map(|windows| join(&windows.concat(), self.columns.len())).transpose()
    }
}

fn file_of(starts: &[u64], address: u64) -> usize {
    starts.partition_point(|start| *start <= address) - 1
}

/// Makes each column of its arrays in all the parts.
fn join(parts: &[Vec<ArrayRef>], columns: usize) -> Result<Vec<ArrayRef>> {
    (0..columns).map(|column| Ok(concat(&parts.iter().map(|part| &*part[column]).collect::<Vec<_>>())?)).collect()
}
