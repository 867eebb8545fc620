//! Computes some window functions that partition and order the rows alike.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{LexicographicalComparator, SortColumn, concat, take, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use futures::TryStreamExt;
use icestitch_scan::{Result, batch};
use rayon::prelude::*;

use super::function::{Function, Recording, evaluate};
use super::keys::{Keys, Numbering};
use super::{ROW_NUMBER, carried};
use crate::in_memory::{Held, sort_columns, sorted_rows};
use crate::memory::{Store, Tape};
use crate::types::with_only;

/// A thread takes whole partitions of about this many rows together, which stay in its cache.
const ROWS_PER_TASK: usize = 1 << 15;

#[derive(Debug)]
pub(super) struct Calls {
    pub(super) partition_by: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) order_by: Vec<PhysicalSortExpr>,
    pub(super) functions: Vec<Arc<Function>>,
}

/// What the functions need of sorted rows.
struct Recorder {
    calls: Arc<Calls>,
    keys: Tape,
    numbering: Numbering,
    recordings: Vec<Recording>,
}

impl Recorder {
    fn new(calls: &Arc<Calls>, store: &Arc<Store>) -> Self {
        let recordings = calls.functions.iter().map(|_| Recording::new(store)).collect();
        Self { calls: Arc::clone(calls), keys: store.tape(), numbering: Numbering::default(), recordings }
    }

    fn record(&mut self, chunk: &RecordBatch) -> Result<()> {
        let Calls { partition_by, order_by, functions } = &*self.calls;
        let measures_values = functions.iter().any(|function| function.frame.measures_values());
        let measured = order_by.first().filter(|_| measures_values).map(|key| key.options);
        let (partition_by, order_by) =
            (evaluate(partition_by, chunk)?, evaluate(order_by.iter().map(|key| &key.expr), chunk)?);
        self.keys.push(self.numbering.number(chunk.num_rows(), partition_by, order_by, measured)?)?;
        functions
            .iter()
            .zip(&mut self.recordings)
            .try_for_each(|(function, recording)| function.record(chunk, recording))
    }

    /// What gives the functions' values for each recorded chunk in turn, with the number of its first row.
    fn finish(self, context: &TaskContext) -> Result<impl FnMut(&RecordBatch, u64) -> Result<Vec<ArrayRef>> + use<>> {
        let (keys, reservation) = (Arc::new(self.keys), MemoryConsumer::new("Window").register(context.memory_pool()));
        let evaluators = self.calls.functions.iter().zip(self.recordings);
        let evaluators =
            evaluators.map(|(function, recording)| function.evaluator(recording, &keys, reservation.new_empty()));
        let mut evaluators = evaluators.collect::<Result<Vec<_>>>()?;
        Ok(move |chunk: &RecordBatch, first| {
            let keys = Keys::new(&keys.chunk_of(first)?.0, first);
            evaluators.iter_mut().map(|evaluator| evaluator(chunk, &keys)).collect()
        })
    }
}

impl Calls {
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Arc<dyn PhysicalExpr>> {
        let arguments =
            self.functions.iter().flat_map(|call| call.recorded.0.iter().chain(&call.own).chain(&call.filter));
        self.partition_by.iter().chain(self.order_by.iter().map(|key| &key.expr)).chain(arguments)
    }

    /// Records all of the input, and returns an iterator that computes the output.
    pub(super) async fn of_sorted(
        self: Arc<Self>,
        mut input: SendableRecordBatchStream,
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let (store, chunk_rows) = (Store::new()?, context.session_config().batch_size());
        let (mut rows, mut recorder) = (store.tape(), Recorder::new(&self, &store));
        while let Some(batch) = input.try_next().await.map_err(carried)? {
            for first in (0..batch.num_rows()).step_by(chunk_rows) {
                let chunk = batch.slice(first, chunk_rows.min(batch.num_rows() - first));
                recorder.record(&chunk)?;
                rows.push(chunk)?;
            }
        }
        let mut values = recorder.finish(&context)?;
        Ok(Arc::new(rows).chunks().map(move |chunk| {
            let (chunk, first) = chunk?;
            batch(&schema, [chunk.columns(), &values(&chunk, first)?].concat(), chunk.num_rows() as u64)
        }))
    }

    /// The rows in their own order, with the functions' values. Only the columns that those read are sorted.
    pub(super) fn of_unsorted(
        self: &Arc<Self>,
        held: &Held,
        schema: &SchemaRef,
        context: &TaskContext,
    ) -> Result<Vec<RecordBatch>> {
        let given = held.batches[0].schema();
        let read: BTreeSet<usize> = self.expressions().flat_map(collect_columns).map(|column| column.index()).collect();
        let read = Vec::from_iter(read);
        let rows = with_only(&given, read.iter().copied().zip(held.columns(&read)?), held.rows)?;
        let keys =
            self.partition_by.iter().cloned().map(PhysicalSortExpr::new_default).chain(self.order_by.iter().cloned());
        let mut keys = sort_columns(&keys.collect::<Vec<_>>(), &rows)?;
        if let Some((place, _)) = given.column_with_name(ROW_NUMBER).filter(|_| !held.is_in_order_of(ROW_NUMBER)) {
            keys.extend(held.columns(&[place])?.into_iter().map(|values| SortColumn { values, options: None }));
        }
        let order = UInt32Array::from(sorted_rows(&keys, held.rows)?);
        let tasks = tasks(&order, &keys[..self.partition_by.len()])?;
        let chunks =
            tasks.par_iter().map(|task| self.of_partitions(&rows, task, context)).collect::<Result<Vec<_>>>()?;
        drop((rows, keys));
        let joined = |function: usize| {
            concat(&chunks.iter().flatten().map(|chunk| &*chunk[function]).collect::<Vec<&dyn Array>>())
        };
        let (values, places) =
            rayon::join(|| (0..self.functions.len()).map(joined).collect::<Result<Vec<_>, _>>(), || inverse(&order));
        let (values, mut start) = (values?, 0);
        let places = held.batches.iter().map(|rows| {
            start += rows.num_rows();
            (rows, places.slice(start - rows.num_rows(), rows.num_rows()))
        });
        let extended = places.collect::<Vec<_>>().into_par_iter().map(|(rows, places)| {
            let values = values.iter().map(|values| take(values, &places, None)).collect::<Result<Vec<_>, _>>()?;
            batch(schema, [rows.columns(), &values].concat(), rows.num_rows() as u64)
        });
        extended.collect()
    }

    /// For each chunk of the rows in `order`, the values of each function.
    fn of_partitions(
        self: &Arc<Self>,
        rows: &RecordBatch,
        order: &UInt32Array,
        context: &TaskContext,
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let (mut recorder, chunk_rows) = (Recorder::new(self, &Store::new()?), context.session_config().batch_size());
        let mut chunks = Vec::new();
        for first in (0..order.len()).step_by(chunk_rows) {
            let chunk = take_record_batch(rows, &order.slice(first, chunk_rows.min(order.len() - first)))?;
            recorder.record(&chunk)?;
            chunks.push((chunk, first as u64));
        }
        let mut values = recorder.finish(context)?;
        chunks.into_iter().map(|(chunk, first)| values(&chunk, first)).collect()
    }
}

/// Cuts sorted rows where partitions end.
fn tasks(order: &UInt32Array, partition_by: &[SortColumn]) -> Result<Vec<UInt32Array>> {
    let (comparator, rows) = (LexicographicalComparator::try_new(partition_by)?, order.values());
    let (mut tasks, mut start) = (Vec::new(), 0);
    while start < rows.len() {
        let least = rows.len().min(start + ROWS_PER_TASK);
        let end = least
            + rows[least..].partition_point(|row| comparator.compare(*row as usize, rows[least - 1] as usize).is_eq());
        tasks.push(order.slice(start, end - start));
        start = end;
    }
    Ok(tasks)
}

/// For each row, its place in `order`.
fn inverse(order: &UInt32Array) -> UInt32Array {
    let mut places = vec![0; order.len()];
    order.values().iter().zip(0..).for_each(|(row, place)| places[*row as usize] = place);
    places.into()
}
