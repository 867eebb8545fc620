//! One pass over a scan in batches of a fixed size, shuffled in bounded memory and shared among workers.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use icestitch_scan::{Column, Error, Observer, ReadContext, Result, Rows, SourceMap, batch, only_chunk, pick};

use super::blocks::{Buffers, Random};
use crate::layout::Selector;
use crate::scan::Scan;
use crate::version::{MainFile, ViewReader};

/// A buffer is as large as this many windows of a scan, unless the caller sizes it.
const WINDOWS_PER_BUFFER: u64 = 8;
/// How many files are asked for the size of their rows.
const SAMPLED_FILES: usize = 4;

/// How [`Scan::epoch`] orders and divides the rows.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Epoch {
    batch_rows: u64,
    seed: Option<u64>,
    shard: (u64, u64),
    buffer_rows: Option<u64>,
    start: u64,
}

impl Epoch {
    /// All rows in scan order. Every batch but the last has `batch_rows` of them.
    pub fn new(batch_rows: u64) -> Self {
        Self { batch_rows, seed: None, shard: (0, 1), buffer_rows: None, start: 0 }
    }

    /// Shuffles the rows. The same scan of the same version, with the same settings, gives the same order.
    pub fn shuffle(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Reads only shard `index` of `count`. Shards with the same other settings hold every row exactly once, and differ
    /// in size by one row at most. They have the same number of batches, so a last batch may have one row too many.
    pub fn shard(self, index: u64, count: u64) -> Self {
        Self { shard: (index, count), ..self }
    }

    /// How many rows are held in memory and shuffled together. The default is about 256 MB, or a million rows.
    pub fn buffer_rows(self, rows: u64) -> Self {
        Self { buffer_rows: Some(rows), ..self }
    }

    /// Leaves out so many of the shard's batches, without reading them.
    pub fn start(self, batches: u64) -> Self {
        Self { start: batches, ..self }
    }

    fn check(&self) -> Result<()> {
        let (index, count) = self.shard;
        if index >= count {
            return Err(Error::argument(format!("there is no shard {index} of {count}; shards count from 0")));
        }
        if self.batch_rows == 0 || self.buffer_rows == Some(0) {
            return Err(Error::argument("a batch and a buffer must each hold at least one row"));
        }
        Ok(())
    }
}

/// The batches of an [`Epoch`]. It ends after its first error.
pub struct EpochBatches {
    source: Numbered,
    schema: SchemaRef,
    observer: Arc<dyn Observer>,
    batch_rows: usize,
    random: Option<Random>,
    buffers: Buffers,
    /// The buffer's windows, each with an array for every column.
    windows: Vec<Vec<ArrayRef>>,
    /// The window and the row of each of the buffer's rows that is still to come.
    places: std::vec::IntoIter<(usize, usize)>,
    /// The rows that are yet to be left out, and the batches that are yet to come.
    skipped: u64,
    batches: u64,
}

impl Scan {
    /// One pass over the rows, for training.
    pub fn epoch(&self, epoch: Epoch) -> Result<EpochBatches> {
        epoch.check()?;
        // Each shard numbers the rows by itself, so rows would be missed or repeated.
        if epoch.shard.1 > 1 && self.filter.as_ref().is_some_and(|filter| filter.can_vary()) {
            return Err(Error::argument(
                "shards need the same rows in every worker, and the condition goes by the clock or by chance; write \
                 out the time, or store the random numbers in a column with `update`",
            ));
        }
        let source = Numbered::new(self)?;
        let total = source.ends.last().copied().unwrap_or(0).min(self.limit.unwrap_or(u64::MAX));
        let buffer_rows = epoch.buffer_rows.map_or_else(|| source.buffer_rows(), Ok)?;
        // No batch spans two buffers.
        let buffer_rows = (buffer_rows / epoch.batch_rows).max(1) * epoch.batch_rows;
        let mut buffers = Buffers::new(total, buffer_rows, epoch.shard, epoch.seed);
        // A shard with one more batch would leave its worker waiting for the others for ever.
        let batches = (total / epoch.shard.1).div_ceil(epoch.batch_rows).max(total.min(1));
        buffers.absorbs_last = buffers.left > batches.saturating_mul(epoch.batch_rows);
        Ok(EpochBatches {
            skipped: epoch.start.saturating_mul(epoch.batch_rows),
            batches: batches.saturating_sub(epoch.start),
            schema: Column::schema(&source.columns),
            source,
            observer: Arc::clone(self.table.observer()),
            batch_rows: epoch.batch_rows as usize,
            random: epoch.seed.map(|seed| Random::new(seed, epoch.shard.0 + 1)),
            buffers,
            windows: Vec::new(),
            places: Vec::new().into_iter(),
        })
    }
}

impl EpochBatches {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The number of batches that are yet to come.
    pub fn remaining(&self) -> u64 {
        self.batches
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let Some(later) = self.batches.checked_sub(1) else { return Ok(None) };
        self.batches = later;
        while self.places.len() == 0 {
            self.windows.clear();
            let Some(ranges) = self.buffers.next() else { return Ok(Some(RecordBatch::new_empty(self.schema()))) };
            self.fill(&ranges)?;
        }
        if self.observer.cancelled() {
            return Err(Error::Cancelled);
        }
        let places: Vec<_> = self.places.by_ref().take(if later == 0 { usize::MAX } else { self.batch_rows }).collect();
        let (_, columns) = only_chunk(pick(&self.windows, &places)?)?;
        batch(&self.schema, columns, places.len() as u64).map(Some)
    }

    fn fill(&mut self, ranges: &[Range<u64>]) -> Result<()> {
        let count: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        if self.skipped >= count {
            self.skipped -= count;
            self.random.iter_mut().for_each(|random| random.skip_shuffle(count));
            return Ok(());
        }
        let mut order: Vec<u64> = (0..count).collect();
        self.random.iter_mut().for_each(|random| random.shuffle(&mut order));
        let order = &order[std::mem::take(&mut self.skipped) as usize..];
        let (wanted, mut places) = (Rows::of(0..count, order.iter().copied()), vec![(0, 0); count as usize]);
        let mut numbers = wanted.positions();
        for (rows, columns) in self.source.read(ranges, &wanted)? {
            (0..rows)
                .zip(numbers.by_ref())
                .for_each(|(row, number)| places[number as usize] = (self.windows.len(), row));
            self.windows.push(columns);
        }
        self.places = Vec::from_iter(order.iter().map(|number| places[*number as usize])).into_iter();
        Ok(())
    }
}

impl Iterator for EpochBatches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        let next = self.advance();
        if next.is_err() {
            self.batches = 0;
        }
        next.transpose()
    }
}

/// A scan whose rows can be read by their numbers.
struct Numbered {
    selector: Selector,
    columns: Vec<Column>,
    /// The files that have rows of the scan, and those rows.
    files: Vec<(Arc<MainFile>, Rows)>,
    /// The number after each file's last row.
    ends: Vec<u64>,
}

impl Numbered {
    fn new(scan: &Scan) -> Result<Self> {
        let columns = scan.columns()?;
        let selector = Selector::for_read(scan.table.reporter(), &scan.view, scan.filter.clone(), &columns)?;
        let select = |file: &Arc<MainFile>| match scan.table.observer().cancelled() {
            true => Err(Error::Cancelled),
            false => Ok((Arc::clone(file), selector.rows(&ViewReader::new(&scan.view, file))?)),
        };
        let mut files = scan.view.readers().map(&selector.files()?, select)?;
        files.retain(|(_, rows)| !rows.is_empty());
        let mut total = 0;
        let add = |(_, rows): &(_, Rows)| {
            total += rows.count();
            total
        };
        Ok(Self { ends: files.iter().map(add).collect(), selector, columns, files })
    }

    fn buffer_rows(&self) -> Result<u64> {
        let sample: Vec<_> = self.files.iter().step_by(self.files.len().div_ceil(SAMPLED_FILES).max(1)).collect();
        let spans = self.selector.view.readers().map(&sample, |(file, _)| {
            ViewReader::new(&self.selector.view, file).bind(&self.selector.layout.sources(file, &self.columns))?.span(0)
        })?;
        Ok(spans.into_iter().min().unwrap_or(1) * WINDOWS_PER_BUFFER)
    }

    /// The `wanted` ones among the rows with the numbers in `ranges`, which ascend, as windows and their lengths.
    fn read(&self, ranges: &[Range<u64>], wanted: &Rows) -> Result<Vec<(usize, Vec<ArrayRef>)>> {
        let (mut pieces, mut wanted) = (Vec::new(), wanted.clone());
        for Range { mut start, end } in ranges.iter().cloned() {
            while start < end {
                let file = self.ends.partition_point(|file_end| *file_end <= start);
                let (rows, stop) = (&self.files[file].1, end.min(self.ends[file]));
                let first = self.ends[file] - rows.count();
                let piece = rows.slice(rows.end_of_first(start - first)..rows.end_of_first(stop - first));
                let piece = piece.narrow(&wanted.split_front(wanted.range().start + (stop - start)).bits())?;
                pieces.extend((!piece.is_empty()).then_some((file, piece)));
                start = stop;
            }
        }
        let by_file: Vec<_> = pieces.chunk_by(|a, b| a.0 == b.0).collect();
        let windows = self.selector.view.readers().map(&by_file, |pieces| {
            let file = &self.files[pieces[0].0].0;
            let span = pieces[0].1.range().start..pieces[pieces.len() - 1].1.range().end;
            let rows = Rows::join(span, pieces.iter().map(|(_, rows)| rows.clone()));
            let reader = ViewReader::new(&self.selector.view, file);
            let windows = reader.bind(&self.selector.layout.sources(file, &self.columns))?.stream(rows);
            windows.map(|window| window.map(|window| (window.rows.count() as usize, window.columns))).collect()
        })?;
        Ok(windows.into_iter().flat_map(|windows: Vec<_>| windows).collect())
    }
}
