//! Scans.

use icestitch::Epoch;
use pyo3::prelude::*;

use crate::call::{quick, watch};
use crate::numpy::borrow;
use crate::stream::Stream;
use crate::table::Table;

/// Up to this many rows are taken too quickly for Ctrl-C to be worth a thread.
const QUICK_TAKE: usize = 1 << 14;

#[pyclass(frozen, module = "icestitch._native")]
pub struct Scan(icestitch::Scan);

#[pymethods]
impl Scan {
    /// `now` is the time that the filter goes by, in microseconds since 1970.
    #[new]
    #[pyo3(signature = (table, columns, filter, limit, now=None))]
    fn new(
        py: Python<'_>,
        table: &Table,
        columns: Option<Vec<String>>,
        filter: Option<&str>,
        limit: Option<u64>,
        now: Option<i64>,
    ) -> PyResult<Self> {
        let now = now.and_then(chrono::DateTime::from_timestamp_micros).unwrap_or_else(chrono::Utc::now);
        table.quick(py, |table| {
            let scan = columns.into_iter().try_fold(table.scan()?, |scan, columns| scan.select(columns))?;
            let scan = filter.into_iter().try_fold(scan, |scan, filter| scan.filter_at(filter, now))?;
            Ok(Self(limit.into_iter().fold(scan, icestitch::Scan::limit)))
        })
    }

    /// Some columns of those of the first `limit` rows that pass `condition`.
    fn narrowed(
        &self,
        py: Python<'_>,
        columns: Vec<String>,
        condition: Option<&str>,
        limit: Option<u64>,
    ) -> PyResult<Stream> {
        quick(py, |call| {
            let (scan, limit) = (
                self.0.clone().with_observer(call.observer()).select(columns)?,
                self.0.limit.into_iter().chain(limit).min(),
            );
            let (Some(condition), Some(limit)) = (condition, limit) else {
                let batches = limit
                    .into_iter()
                    .fold(condition.into_iter().try_fold(scan, icestitch::Scan::filter)?, icestitch::Scan::limit)
                    .batches()?;
                return Ok(Stream::new(batches.schema(), batches, Some(call)));
            };
            Ok(Stream::new(scan.schema()?, scan.limit(limit).batches_where(condition)?, Some(call)))
        })
    }

    fn version(&self) -> i64 {
        self.0.version()
    }

    fn schema(&self, py: Python<'_>) -> PyResult<Stream> {
        quick(py, |_| self.0.schema().map(Stream::empty))
    }

    /// Gives the vectors in a stream of this scan their narrow types.
    fn at_own_widths<'py>(&self, py: Python<'py>, stream: Bound<'py, Stream>) -> PyResult<Bound<'py, Stream>> {
        let widths = quick(py, |_| self.0.widths())?;
        if widths.is_empty() { Ok(stream) } else { Bound::new(py, stream.get().at_widths(widths)) }
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        let scan = self.0.clone();
        watch(py, move |call| scan.with_observer(call.observer()).count())
    }

    fn stream(&self, py: Python<'_>, large: bool) -> PyResult<Stream> {
        quick(py, |call| {
            let scan = self.0.clone().with_observer(call.observer());
            let batches = if large { scan.large_batches() } else { scan.batches() }?;
            Ok(Stream::new(batches.schema(), batches, Some(call)))
        })
    }

    fn metadata_location(&self) -> String {
        self.0.address()
    }

    /// The number and the rows of each file that it reads.
    fn files(&self, py: Python<'_>) -> PyResult<Vec<(usize, u64)>> {
        let scan = self.0.clone();
        let files = watch(py, move |call| scan.with_observer(call.observer()).files())?;
        Ok(files.into_iter().map(|file| (file.number, file.rows)).collect())
    }

    fn stream_files(&self, py: Python<'_>, files: Vec<usize>) -> PyResult<Stream> {
        quick(py, |call| {
            let batches = self.0.clone().with_observer(call.observer()).batches_in(&files)?;
            Ok(Stream::new(batches.schema(), batches, Some(call)))
        })
    }

    fn epoch(
        &self,
        py: Python<'_>,
        batch_rows: u64,
        seed: Option<u64>,
        shard: (u64, u64),
        buffer_rows: Option<u64>,
        start: u64,
    ) -> PyResult<Stream> {
        let epoch = Epoch::new(batch_rows).shard(shard.0, shard.1).start(start);
        let epoch = buffer_rows.into_iter().fold(seed.into_iter().fold(epoch, Epoch::shuffle), Epoch::buffer_rows);
        let scan = self.0.clone();
        watch(py, move |call| {
            let batches = scan.with_observer(call.observer()).epoch(epoch)?;
            Ok(Stream::new(batches.schema(), batches, Some(call)))
        })
    }

    fn take(&self, py: Python<'_>, numbers: &Bound<'_, PyAny>) -> PyResult<Stream> {
        let (scan, numbers) = (self.0.clone(), borrow::<u64>(numbers)?);
        let batches = match numbers.len() {
            ..=QUICK_TAKE => quick(py, |call| scan.with_observer(call.observer()).take_batches(&numbers)),
            _ => watch(py, move |call| scan.with_observer(call.observer()).take_batches(&numbers)),
        };
        batches.map(Stream::of_all)
    }
}
