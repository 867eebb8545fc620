//! Runs a plan within the budget: in the fastest way first, and in thriftier ones if memory runs out before the first row.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::ready;
use futures::stream::{BoxStream, iter};
use futures::{StreamExt, TryStreamExt};
use icestitch_storage::PerProcess;

use crate::error::external;
use crate::in_memory::{faster_aggregate, with_faster_sorts};
use crate::memory::{Attempt, Pool, Scratch, SpillingJoin, WIDTH_MARGIN, computed_row_bytes, sort_for_distinct};
use crate::window::physical_plan;

/// A partition needs about this much of the budget to be worth its buffers.
const PARTITION_BYTES: usize = 128 << 20;
/// The budget holds this many of the largest batches for each partition.
const BATCHES_IN_BUDGET: usize = 32;
/// A merge takes memory for as many runs as it can get, which would leave none for the operators after it.
const MERGED_RUNS: usize = 16;
/// How much smaller the batches of each thriftier attempt are.
const SHRINK: usize = 8;
const POLL: Duration = Duration::from_millis(10);
/// Memory that has not changed for this many polls belongs to results that nobody is reading.
const IDLE_POLLS: usize = 50;
const MOST_POLLS: usize = 6000;

type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Manner {
    /// Sorts and windows hold all their rows in memory.
    Roomy,
    Fast,
    /// Sorts take the place of the hash sets and heaps that cannot spill.
    Thrifty,
    /// The same in one partition, and for one query at a time.
    Alone,
}

/// The rows of an optimized plan. No batch is empty.
pub(crate) async fn execute(session: &SessionState, plan: &LogicalPlan) -> Result<Batches> {
    static ALONE: PerProcess<tokio::sync::Mutex<()>> = PerProcess::new();
    let pool = Pool::shared().map_err(external)?;
    let most_partitions = session.config().target_partitions().min((pool.budget / PARTITION_BYTES).max(2));
    let most_batch_bytes = pool.budget / BATCHES_IN_BUDGET / most_partitions;
    let fitting = (most_batch_bytes / WIDTH_MARGIN / computed_row_bytes(plan)?.max(1)).max(1);
    let (mut manner, mut batch_rows, mut turn) = (Manner::Roomy, fitting.min(session.config().batch_size()), None);
    loop {
        let (attempt, mut session) = (Attempt::new(session.config(), batch_rows, most_batch_bytes), session.clone());
        let partitions = if manner == Manner::Alone { 1 } else { most_partitions };
        let config = session.config_mut();
        *config = config.clone().with_target_partitions(partitions).with_batch_size(batch_rows);
        if holds_rows(plan)? {
            config.set_extension(Arc::clone(&attempt));
        }
        let options = config.options_mut();
        for bytes in
            [&mut options.execution.sort_spill_reservation_bytes, &mut options.execution.sort_in_place_threshold_bytes]
        {
            *bytes = most_batch_bytes.min(*bytes);
        }
        // Our scans do not use these filters, and a join that spills has no hash table to make one from.
        options.optimizer.enable_join_dynamic_filter_pushdown = false;

        let started = start(&session, plan, &pool, manner).await;
        match (attempt.settle(), started) {
            (Some(fitting), _) => batch_rows = fitting,
            (None, Err(error)) if is_exhaustion(&error) && manner == Manner::Roomy => manner = Manner::Fast,
            (None, Err(error)) if is_exhaustion(&error) && manner != Manner::Alone => {
                manner = if manner == Manner::Fast { Manner::Thrifty } else { Manner::Alone };
                batch_rows = batch_rows.div_ceil(SHRINK);
                if manner == Manner::Alone {
                    turn.replace(ALONE.get_or_init(Default::default).lock().await);
                }
                wait_for_room(&pool).await;
            }
            (None, started) => {
                let worded = move |error| if is_exhaustion(&error) { external(pool.exceeded()) } else { error };
                return Ok(started.map_err(&worded)?.map_err(worded).boxed());
            }
        }
    }
}

/// Runs the plan up to its first row.
async fn start(session: &SessionState, plan: &LogicalPlan, pool: &Arc<Pool>, manner: Manner) -> Result<Batches> {
    let plan = if manner <= Manner::Fast { plan.clone() } else { sort_for_distinct(plan.clone())? };
    let plan = physical_plan(plan, session, manner == Manner::Roomy).await?;
    let plan = if manner == Manner::Roomy { with_faster_sorts(plan)?.data } else { plan };
    let plan = plan.transform_up(|node| spilling(node, manner)).data()?;
    let disk = DiskManager::builder().with_temp_file_factory(Arc::new(Scratch::default()));
    let runtime = RuntimeEnvBuilder::from_runtime_env(session.runtime_env())
        .with_memory_pool(Arc::clone(pool) as Arc<dyn MemoryPool>)
        .with_disk_manager_builder(disk.with_max_spill_merge_fan_in(MERGED_RUNS));
    let context = TaskContext::from(session).with_runtime(runtime.build_arc()?);
    let mut batches = execute_stream(plan, Arc::new(context))?.try_filter(|batch| ready(batch.num_rows() > 0));
    Ok(match batches.try_next().await? {
        Some(first) => iter([Ok(first)]).chain(batches).boxed(),
        None => iter([]).boxed(),
    })
}

fn spilling(node: Arc<dyn ExecutionPlan>, manner: Manner) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        return Ok(Transformed::yes(Arc::new(SpillingJoin::new(join.builder().build()?))));
    }
    if let Some(aggregate) = faster_aggregate(&node).filter(|_| manner <= Manner::Fast) {
        return Ok(Transformed::yes(aggregate));
    }
    match (node.downcast_ref::<SortExec>(), node.fetch()) {
        (Some(top), Some(rows)) if manner > Manner::Fast => {
            let sort = SortExec::new(top.expr().clone(), Arc::clone(top.input()));
            let sort = sort.with_preserve_partitioning(top.preserve_partitioning());
            Ok(Transformed::yes(Arc::new(LocalLimitExec::new(Arc::new(sort), rows))))
        }
        _ => Ok(Transformed::no(node)),
    }
}

/// Other plans only pass batches along, and are fastest with those that the scan gives.
fn holds_rows(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::{Aggregate, Join, Sort, Window};
    let found = plan.apply_with_subqueries(|node| match node {
        Aggregate(_) | Join(_) | Sort(_) | Window(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(found == TreeNodeRecursion::Stop)
}

fn is_exhaustion(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

/// Waits while the last attempt's tasks wind down, and while other queries that hold much memory are getting on.
async fn wait_for_room(pool: &Pool) {
    let (mut seen, mut idle) = (0, 0);
    for _ in 0..MOST_POLLS {
        let used = pool.reserved();
        (seen, idle) = (used, if used == seen { idle + 1 } else { 0 });
        if used <= pool.budget / 4 || idle == IDLE_POLLS {
            break;
        }
        tokio::time::sleep(POLL).await;
    }
}
