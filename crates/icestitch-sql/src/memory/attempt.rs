//! One run of a query, and the size of its batches.
//!
//! DataFusion sizes batches in rows, and holds several of them for each partition outside any budget. How wide the rows
//! are shows only once they are read, so a query that meets wide ones starts again with smaller batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::prelude::SessionConfig;
use futures::stream::{BoxStream, iter};
use futures::{Stream, StreamExt, TryStreamExt};
use icestitch_scan::size_of_rows;
use parking_lot::Mutex;

/// A new attempt leaves this much room for rows that are wider still, as those of a join are.
pub(crate) const WIDTH_MARGIN: usize = 4;

#[derive(Debug)]
pub(crate) struct Attempt {
    batch_rows: usize,
    most_batch_bytes: usize,
    /// A source gives longer batches than the operators make, unless those had to shrink.
    most_source_rows: usize,
    read_bytes: AtomicUsize,
    phase: Mutex<Phase>,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Running,
    /// The next attempt is to have this many rows in a batch.
    Abandoned(usize),
    /// The caller may have seen rows, so there is no way back.
    Settled,
}

impl Attempt {
    pub(crate) fn new(usual: &SessionConfig, batch_rows: usize, most_batch_bytes: usize) -> Arc<Self> {
        let most_source_rows = if batch_rows < usual.batch_size() { batch_rows } else { usize::MAX };
        let phase = Mutex::new(Phase::Running);
        Arc::new(Self { batch_rows, most_batch_bytes, most_source_rows, read_bytes: 0.into(), phase })
    }

    /// The rows in a batch of the next attempt, if this one was abandoned. After this call it cannot be.
    pub(crate) fn settle(&self) -> Option<usize> {
        match std::mem::replace(&mut *self.phase.lock(), Phase::Settled) {
            Phase::Abandoned(batch_rows) => Some(batch_rows),
            _ => None,
        }
    }

    fn portions(&self, batch: RecordBatch) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let (rows, bytes) = (batch.num_rows(), size_of_rows(batch.columns()));
        let fitting = (self.most_batch_bytes / (bytes / rows.max(1)).max(1)).max(1);
        let read = self.read_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if fitting < self.batch_rows
            && read > self.most_batch_bytes
            && let phase @ Phase::Running = &mut *self.phase.lock()
        {
            *phase = Phase::Abandoned(fitting.div_ceil(WIDTH_MARGIN));
            return exec_err!("the rows are too wide for batches of {}", self.batch_rows);
        }
        let step = fitting.min(self.most_source_rows);
        let fits = rows <= self.most_source_rows && get_record_batch_memory_size(&batch) <= self.most_batch_bytes;
        let step = if fits { rows.max(1) } else { step };
        Ok((0..rows).step_by(step).map(move |first| {
            if fits {
                return Ok(batch.clone());
            }
            // A slice would hold all of the batch's memory.
            let indices = UInt64Array::from_iter_values(first as u64..rows.min(first + step) as u64);
            Ok(take_record_batch(&batch, &indices)?)
        }))
    }
}

/// The batches of a source, in sizes that suit the budget. In another engine's query they stay as they are.
pub(crate) fn portioned(
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    context: &TaskContext,
) -> BoxStream<'static, Result<RecordBatch>> {
    match context.session_config().get_extension::<Attempt>() {
        Some(attempt) => batches.map(move |batch| attempt.portions(batch?).map(iter)).try_flatten().boxed(),
        None => batches.boxed(),
    }
}
