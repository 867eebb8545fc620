//! Measures every vector of some rows.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::buffer::Buffer;
use arrow::datatypes::ArrowNativeType;
use icestitch_scan::{BaseFile, Column, Error, Result, Rows, Workers, once};
use parking_lot::Mutex;
use pq::{ExactSearch, Metric};

use super::session::{Budget, Lease, Session};
use super::{Found, Queries};
use crate::host::{Host, Layout, View};
use crate::vector::lengths::{indexed_length, prevailing_length};
use crate::vector::lists::{Lists, VectorFile, as_byte, elements_in_each};

/// Vectors that take no more than this are kept from their first scan on, and others from their second.
const KEPT_AT_ONCE_BYTES: u64 = 32 << 20;
/// The products that make it worth waking another thread.
const WORK_PER_UNIT: usize = 1 << 21;
const FEWEST_ROWS_PER_UNIT: usize = 1024;
const QUERIES_AT_ONCE: u64 = 1024;

pub(super) struct ExactScan {
    view: View,
    layout: Layout,
    column: Column,
    /// Each file that has rows to scan, with the address of its first position.
    pub(super) files: Vec<(Arc<BaseFile>, u64, Rows)>,
    pub(super) rows: u64,
    budget: Arc<Budget>,
    has_run: AtomicBool,
    usual_length: OnceLock<usize>,
    /// The vectors, with their length.
    kept: OnceLock<(usize, Vec<Chunk>, Lease)>,
}

/// Vectors that lie one after another in memory.
struct Chunk {
    /// Floats, or packed bits under Hamming distance.
    values: Buffer,
    addresses: Vec<u64>,
}

impl Chunk {
    /// The lists of length `len`, and whether there is one of another length.
    fn of<T: ArrowNativeType>(lists: &Lists<T>, len: usize, all: impl Iterator<Item = u64>) -> (Self, bool) {
        let (mut addresses, mut has_odd) = (Vec::with_capacity(all.size_hint().0), false);
        for (address, list) in all.zip(lists.iter()) {
            match list {
                Some(list) if list.len() == len => addresses.push(address),
                other => has_odd |= other.is_some(),
            }
        }
        (Self { values: lists.matrix(addresses.len(), len).into_inner(), addresses }, has_odd)
    }
}

impl ExactScan {
    /// `rows` has an entry for each of the version's files.
    pub(super) fn new(session: &Session, layout: Layout, column: Column, rows: Vec<Rows>) -> Result<Self> {
        let files = session.view.files()?.iter().zip(session.starts()?.iter()).zip(rows);
        let files =
            files.filter(|(_, rows)| !rows.is_empty()).map(|((file, start), rows)| (Arc::clone(file), *start, rows));
        let files: Vec<_> = files.collect();
        Ok(Self {
            view: Arc::clone(&session.view),
            layout,
            column,
            rows: files.iter().map(|(.., rows)| rows.count()).sum(),
            files,
            budget: Arc::clone(&session.budget),
            has_run: AtomicBool::new(false),
            usual_length: OnceLock::new(),
            kept: OnceLock::new(),
        })
    }

    pub(super) fn run(&self, host: &Arc<dyn Host>, queries: &Queries, metric: Metric, k: usize) -> Result<Found> {
        let dimension = queries.dimension;
        let blank = ExactSearch::new(&queries.values, dimension, metric, k).map_err(Error::internal)?;
        let unit = (WORK_PER_UNIT * elements_in_each(metric) / queries.values.len()).max(FEWEST_ROWS_PER_UNIT);
        let scanner = Scanner { host, metric, dimension, unit, blank, idle: Mutex::default() };
        if let Some((_, chunks, _)) = self.kept.get().filter(|(kept, ..)| *kept == dimension) {
            scanner.scan(chunks)?;
            return Ok(scanner.finish());
        }
        let row_bytes = if metric == Metric::Hamming { dimension / 8 } else { 4 * dimension };
        let bytes = self.rows.saturating_mul(row_bytes as u64 + 8);
        let is_due = self.has_run.swap(true, Ordering::Relaxed) || bytes <= KEPT_AT_ONCE_BYTES;
        let lease = is_due.then(|| self.budget.lease(bytes)).flatten();
        let met_odd = AtomicBool::new(false);
        let chunks = self.view.readers().map(&self.files, |(file, start, rows)| {
            let (source, mut kept) = (VectorFile::open(&self.view, &self.layout, file, &self.column)?, Vec::new());
            for window in source.arrays(rows.clone(), u64::MAX) {
                let (rows, array) = window?;
                let addresses = rows.positions().map(|position| start + position);
                let (chunk, has_odd) = match metric {
                    Metric::Hamming => Chunk::of(&Lists::of_bytes(&array)?, row_bytes, addresses),
                    _ => Chunk::of(&Lists::new(&array)?, dimension, addresses),
                };
                if has_odd && !met_odd.swap(true, Ordering::Relaxed) {
                    self.settle_lengths(host, queries, metric)?;
                }
                scanner.scan(std::slice::from_ref(&chunk))?;
                kept.extend(lease.is_some().then_some(chunk));
            }
            Ok(kept)
        })?;
        if let Some(lease) = lease {
            self.kept.get_or_init(|| (dimension, chunks.into_iter().flatten().collect(), lease));
        }
        Ok(scanner.finish())
    }

    /// Hands on the vectors that have a distance as a user would give them, with their addresses.
    pub(super) fn each_window(
        &self,
        metric: Metric,
        mut take: impl FnMut(Queries, Vec<u64>) -> Result<()>,
    ) -> Result<()> {
        let dimension = match indexed_length(&self.view, self.column.id())?.filter(|length| *length > 0) {
            Some(length) => length,
            None => prevailing_length(&self.view, &self.layout, &self.column, Metric::L2)?.max(1),
        };
        let are_bytes = |vector: &[f32]| vector.iter().all(|number| as_byte(*number as i64).is_some());
        let has_distance = |vector: &&[f32]| {
            vector.len() == dimension && metric.accepts(vector) && (metric != Metric::Hamming || are_bytes(vector))
        };
        for (file, start, rows) in &self.files {
            for window in VectorFile::open(&self.view, &self.layout, file, &self.column)?.read(
                rows.clone(),
                QUERIES_AT_ONCE,
                Metric::L2,
            ) {
                let ((rows, lists), mut values, mut addresses) = (window?, Vec::<f32>::new(), Vec::new());
                for (position, vector) in rows.positions().zip(lists.iter()) {
                    if let Some(vector) = vector.filter(has_distance) {
                        values.extend(vector);
                        addresses.push(start + position);
                    }
                }
                take(Queries::matrix(values, dimension)?, addresses)?;
            }
        }
        Ok(())
    }

    /// A row has another length than the queries. That is an error if it is the queries that are odd.
    fn settle_lengths(&self, host: &Arc<dyn Host>, queries: &Queries, metric: Metric) -> Result<()> {
        let (name, each) = (self.column.name(), elements_in_each(metric));
        let dimension = queries.dimension / each;
        if indexed_length(&self.view, self.column.id())? != Some(dimension) {
            let usual = once(&self.usual_length, || prevailing_length(&self.view, &self.layout, &self.column, metric))?;
            queries.check(metric, name, Some(*usual).filter(|length| *length > 0))?;
        }
        host.warn_once(&format!(
            "the search leaves out the rows of {name:?} whose vectors have other than {dimension} elements; correct or \
             delete them"
        ));
        Ok(())
    }
}

/// Lets any number of threads scan for the same queries.
struct Scanner<'a> {
    host: &'a Arc<dyn Host>,
    metric: Metric,
    dimension: usize,
    /// The rows that one thread takes at a time.
    unit: usize,
    blank: ExactSearch,
    /// A search is taken up again by the next unit, since what it has found lets it drop most rows early.
    idle: Mutex<Vec<ExactSearch>>,
}

impl Scanner<'_> {
    fn scan(&self, chunks: &[Chunk]) -> Result<()> {
        let rows = |chunk: &Chunk| chunk.addresses.len();
        if chunks.iter().map(rows).sum::<usize>() <= self.unit {
            return chunks.iter().try_for_each(|chunk| self.scan_rows(chunk, 0..rows(chunk)));
        }
        let starts =
            chunks.iter().flat_map(|chunk| (0..rows(chunk)).step_by(self.unit).map(move |start| (chunk, start)));
        let scan = |(chunk, start): &(&Chunk, usize)| match self.host.observer().cancelled() {
            true => Err(Error::Cancelled),
            false => self.scan_rows(chunk, *start..rows(chunk).min(start + self.unit)),
        };
        Workers::computing().map(&starts.collect::<Vec<_>>(), scan).map(drop)
    }

    fn scan_rows(&self, chunk: &Chunk, rows: Range<usize>) -> Result<()> {
        let (idle, addresses) = (self.idle.lock().pop(), &chunk.addresses[rows.clone()]);
        let mut search = idle.unwrap_or_else(|| self.blank.clone());
        let scanned = if self.metric == Metric::Hamming {
            let len = self.dimension / 8;
            search.scan_bits(&chunk.values[rows.start * len..rows.end * len], |row| addresses[row])
        } else {
            let values = &chunk.values.typed_data()[rows.start * self.dimension..rows.end * self.dimension];
            let has_distance = |row: usize| self.metric.accepts(&values[row * self.dimension..][..self.dimension]);
            search.scan(values, |row| has_distance(row).then(|| addresses[row]))
        };
        scanned.map_err(Error::argument)?;
        self.idle.lock().push(search);
        Ok(())
    }

    fn finish(self) -> Found {
        let mut searches = self.idle.into_inner();
        let mut all = searches.pop().unwrap_or(self.blank);
        searches.into_iter().for_each(|search| all.merge(search));
        all.finish()
    }
}
