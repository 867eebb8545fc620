//! Rows in the order in which they came, in batches of about one size.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use icestitch_scan::{Error, Result, batch, size_of_rows};

use super::Store;

/// About the size of one run, and of one stretch of a base file.
pub(super) const RUN_BYTES: usize = 32 << 20;

/// Takes in rows for [`Runs`].
pub struct RunsBuilder {
    runs: Runs,
    schema: SchemaRef,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

pub struct Runs {
    /// One batch in each partition.
    store: Store,
    /// For each run, the number of the row after its last.
    ends: Vec<u64>,
    pub bytes: u64,
}

/// A batch in slices that are no larger than a run.
pub fn in_slices(rows: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let step = (RUN_BYTES * rows.num_rows() / size_of_rows(rows.columns()).max(1)).max(1);
    (0..rows.num_rows()).step_by(step).map(move |start| rows.slice(start, step.min(rows.num_rows() - start)))
}

impl RunsBuilder {
    pub fn new(schema: SchemaRef) -> Self {
        Self {
            runs: Runs { store: Store::default(), ends: Vec::new(), bytes: 0 },
            schema,
            waiting: Vec::new(),
            waiting_bytes: 0,
        }
    }

    pub fn push(&mut self, columns: Vec<ArrayRef>, rows: u64) -> Result<()> {
        for rows in in_slices(&batch(&self.schema, columns, rows)?) {
            self.waiting_bytes += size_of_rows(rows.columns());
            self.waiting.push(rows);
            if self.waiting_bytes >= RUN_BYTES / 2 {
                self.close_run()?;
            }
        }
        Ok(())
    }

    fn close_run(&mut self) -> Result<()> {
        let (run, runs) = (concat_batches(&self.schema, &std::mem::take(&mut self.waiting))?, &mut self.runs);
        runs.ends.push(runs.rows() + run.num_rows() as u64);
        runs.bytes += std::mem::take(&mut self.waiting_bytes) as u64;
        runs.store.add(runs.ends.len() - 1, run)
    }

    pub fn finish(mut self) -> Result<Runs> {
        if !self.waiting.is_empty() {
            self.close_run()?;
        }
        Ok(self.runs)
    }
}

impl Runs {
    pub fn rows(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The number of runs.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn rows_in(&self, run: usize) -> u64 {
        self.ends[run] - run.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    /// The run that holds a row, and the row's index in it.
    pub fn locate(&self, row: u64) -> (usize, u64) {
        let run = self.ends.partition_point(|end| *end <= row);
        (run, row - run.checked_sub(1).map_or(0, |before| self.ends[before]))
    }

    pub fn run(&self, number: usize) -> Result<RecordBatch> {
        self.store.read(number)?.pop().ok_or_else(|| Error::internal("a run of rows was lost"))
    }
}
