//! `ORDER BY` over rows that fit in memory.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use futures::stream::{iter, once};
use futures::{StreamExt, TryStreamExt};
use icestitch_scan::batch;
use rayon::prelude::*;

use super::stand_in::{Plan, StandIn};
use super::{Held, sort_columns, sorted_rows};

/// Replaces the sorts that have read all their input before the plan gives a row, so that it can still start again.
pub(crate) fn with_faster_sorts(plan: Plan) -> Result<Transformed<Plan>> {
    let plan = faster_sort(&plan).unwrap_or(plan);
    if plan.children().len() != 1 {
        return Ok(Transformed::yes(plan));
    }
    Ok(Transformed::yes(plan.map_children(with_faster_sorts)?.data))
}

fn faster_sort(plan: &Plan) -> Option<Plan> {
    let merge = plan.downcast_ref::<SortPreservingMergeExec>();
    let sort = merge.map_or(plan, |merge| merge.input()).downcast_ref::<SortExec>()?;
    let is_whole =
        plan.fetch().is_none() && sort.fetch().is_none() && plan.output_partitioning().partition_count() == 1;
    (is_whole && merge.is_none_or(|merge| merge.expr() == sort.expr())).then_some(())?;
    let (keys, input) = (sort.expr().to_vec(), Arc::new(CoalescePartitionsExec::new(Arc::clone(sort.input()))));
    Some(StandIn::plan(
        Arc::clone(plan),
        input,
        Arc::new(move |input, context| {
            let (keys, batch_rows) = (keys.clone(), context.session_config().batch_size());
            once(Held::process(input, context, move |held| sorted(held, &keys, batch_rows)))
                .map_ok(iter)
                .try_flatten()
                .boxed()
        }),
    ))
}

fn sorted(held: Held, keys: &[PhysicalSortExpr], batch_rows: usize) -> icestitch_scan::Result<Vec<RecordBatch>> {
    let schema = held.batches[0].schema();
    let rows = batch(&schema, held.columns(&Vec::from_iter(0..schema.fields().len()))?, held.rows as u64)?;
    drop(held);
    let order = UInt32Array::from(sorted_rows(&sort_columns(keys, &rows)?, rows.num_rows())?);
    let starts = (0..order.len()).into_par_iter().step_by(batch_rows);
    starts
        .map(|start| Ok(take_record_batch(&rows, &order.slice(start, batch_rows.min(order.len() - start)))?))
        .collect()
}
