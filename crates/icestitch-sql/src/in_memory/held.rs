//! All the rows of an operator's input.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{SortColumn, concat};
use arrow::datatypes::UInt64Type;
use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use futures::TryStreamExt;
use icestitch_scan::size_of_rows;
use icestitch_storage::query_pool;
use rayon::prelude::*;

use crate::error::unblocked;
use crate::window::{carried, uncarried};

/// The rows as they came, joined and as a result, and for each the words of the sort and its numbers in both orders.
const COPIES: usize = 3;
const BYTES_PER_ROW: usize = 24;

pub(crate) struct Held {
    pub(crate) batches: Vec<RecordBatch>,
    pub(crate) rows: usize,
}

impl Held {
    /// Reads all of `input`, and gives what `work` makes of it on all cores.
    ///
    /// It runs out of memory if the rows do not fit the budget, or if a column might not fit one array.
    pub(crate) async fn process(
        mut input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
        work: impl FnOnce(Self) -> icestitch_scan::Result<Vec<RecordBatch>> + Send + 'static,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let reservation = MemoryConsumer::new("Held").register(context.memory_pool());
        let (mut held, mut varying_bytes) = (Self { batches: Vec::new(), rows: 0 }, 0);
        while let Some(batch) = input.try_next().await? {
            let bytes = size_of_rows(batch.columns());
            reservation.try_grow(COPIES * bytes + BYTES_PER_ROW * batch.num_rows())?;
            let widths = batch.columns().iter().filter_map(|column| column.data_type().primitive_width());
            varying_bytes += bytes.saturating_sub(widths.sum::<usize>() * batch.num_rows());
            held.rows += batch.num_rows();
            if varying_bytes.max(held.rows) > i32::MAX as usize {
                return resources_err!("the rows do not fit one array");
            }
            held.batches.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        }
        let results = match held.rows {
            0 => Vec::new(),
            _ => unblocked(|| Ok(query_pool().install(|| work(held)))).await?.map_err(uncarried)?,
        };
        reservation.shrink(reservation.size() - reservation.size() / COPIES);
        let share = reservation.size() / results.len().max(1);
        Ok(results.into_iter().inspect(move |_| reservation.shrink(share)).map(Ok))
    }

    /// Whether the row numbers in the column of this name rise.
    pub(crate) fn is_in_order_of(&self, name: &str) -> bool {
        let numbers = self.batches.iter().map(|batch| batch.column_by_name(name)?.as_primitive_opt::<UInt64Type>());
        numbers
            .collect::<Option<Vec<_>>>()
            .is_some_and(|numbers| numbers.iter().flat_map(|part| part.values()).is_sorted())
    }

    /// The columns at these places, each as one array.
    pub(crate) fn columns(&self, places: &[usize]) -> icestitch_scan::Result<Vec<ArrayRef>> {
        let parts = |place: usize| self.batches.iter().map(|batch| &**batch.column(place)).collect::<Vec<&dyn Array>>();
        places.par_iter().map(|place| Ok(concat(&parts(*place))?)).collect()
    }
}

/// The values of `keys` for `rows`.
pub(crate) fn sort_columns(keys: &[PhysicalSortExpr], rows: &RecordBatch) -> icestitch_scan::Result<Vec<SortColumn>> {
    keys.par_iter().map(|key| key.evaluate_to_sort_column(rows).map_err(carried)).collect()
}
