//! The first stage of `GROUP BY`, with DataFusion's accumulators and our numbering of the groups.
//!
//! The second stage joins whatever this one gives, so it hands its groups on whenever they get many.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use futures::stream::{iter, try_unfold};
use futures::{StreamExt, TryStreamExt};

use super::groups::Groups;
use super::stand_in::{Plan, StandIn};

type FilteredCall = (Arc<AggregateFunctionExpr>, Option<Arc<dyn PhysicalExpr>>);

const MOST_GROUPS: usize = 1 << 20;
/// Well below what one array of text can hold.
const MOST_BYTES: usize = 512 << 20;
/// If nearly all of so many rows are groups of their own, the rest are passed on as they are.
const TRIAL_ROWS: usize = 1 << 19;

struct Aggregates {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    calls: Vec<FilteredCall>,
    schema: SchemaRef,
}

pub(crate) fn faster_aggregate(plan: &Plan) -> Option<Plan> {
    let theirs = plan.downcast_ref::<AggregateExec>()?;
    let (keys, calls, input) = (theirs.group_expr().input_exprs(), theirs.aggr_expr(), theirs.input());
    let is_plain = *theirs.mode() == AggregateMode::Partial
        && theirs.group_expr().is_single()
        && theirs.limit_options().is_none()
        && input.output_ordering().is_none()
        && plan.output_ordering().is_none()
        && !keys.is_empty()
        && keys.iter().all(|key| key.data_type(&input.schema()).is_ok_and(|key| Groups::can_number(&key)))
        && calls.iter().all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
    is_plain.then_some(())?;
    let calls = calls.iter().cloned().zip(theirs.filter_expr().iter().cloned()).collect();
    let aggregates = Arc::new(Aggregates { keys, calls, schema: plan.schema() });
    let run = move |input: SendableRecordBatchStream, context: Arc<TaskContext>| {
        let stage = Stage {
            aggregates: Arc::clone(&aggregates),
            reservation: MemoryConsumer::new("Aggregate").with_can_spill(true).register(context.memory_pool()),
            batch_rows: context.session_config().batch_size(),
            tally: None,
            passes_on: false,
        };
        let steps = try_unfold(Some((input, stage)), |state| async move {
            let Some((mut input, mut stage)) = state else { return Result::<_>::Ok(None) };
            Ok(Some(match input.try_next().await? {
                Some(batch) => (stage.take(&batch)?, Some((input, stage))),
                None => (stage.hand_on()?, None),
            }))
        });
        steps.map_ok(|batches| iter(batches).map(Ok)).try_flatten().boxed()
    };
    Some(StandIn::plan(Arc::clone(plan), Arc::clone(input), Arc::new(run)))
}

struct Stage {
    aggregates: Arc<Aggregates>,
    reservation: MemoryReservation,
    batch_rows: usize,
    tally: Option<Tally>,
    passes_on: bool,
}

#[derive(Default)]
struct Tally {
    groups: Groups,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The keys of the groups that each batch began.
    keys: Vec<Vec<ArrayRef>>,
    key_bytes: usize,
    count: usize,
    rows: usize,
}

/// An expression may fail in the rows that a filter is there to keep from it, so it sees only those that `pass`.
fn evaluate(
    expressions: &[Arc<dyn PhysicalExpr>],
    rows: &RecordBatch,
    pass: Option<&BooleanArray>,
) -> Result<Vec<ArrayRef>> {
    let values =
        |of: &Arc<dyn PhysicalExpr>| pass.map_or_else(|| of.evaluate(rows), |pass| of.evaluate_selection(rows, pass));
    expressions.iter().map(|expression| values(expression)?.into_array(rows.num_rows())).collect()
}

impl Stage {
    fn take(&mut self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let (mut given, rows) = (Vec::new(), batch.num_rows());
        for start in (0..rows).step_by(self.batch_rows) {
            given.extend(self.add(&batch.slice(start, self.batch_rows.min(rows - start)))?);
        }
        Ok(given)
    }

    fn add(&mut self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let Aggregates { keys, calls, schema } = &*self.aggregates;
        let tally = match &mut self.tally {
            Some(tally) => tally,
            none => {
                let accumulators =
                    calls.iter().map(|(call, _)| call.create_groups_accumulator()).collect::<Result<_>>()?;
                none.insert(Tally { accumulators, ..Tally::default() })
            }
        };
        let mut columns = evaluate(keys, rows, None)?;
        let groups = if self.passes_on { Vec::new() } else { tally.number(&columns)? };
        for ((call, filter), accumulator) in calls.iter().zip(&mut tally.accumulators) {
            let passes = evaluate(filter.as_slice(), rows, None)?.pop();
            let passes = passes.as_ref().map(|passes| passes.as_boolean());
            let arguments = evaluate(&call.expressions(), rows, passes)?;
            match self.passes_on {
                true => columns.extend(accumulator.convert_to_state(&arguments, passes)?),
                false => accumulator.update_batch(&arguments, &groups, passes, tally.count)?,
            }
        }
        if self.passes_on {
            return Ok(vec![RecordBatch::try_new(Arc::clone(schema), columns)?]);
        }
        let bytes =
            tally.groups.bytes() + tally.key_bytes + tally.accumulators.iter().map(|state| state.size()).sum::<usize>();
        self.passes_on = tally.rows >= TRIAL_ROWS && tally.count > tally.rows / 5 * 4;
        match self.passes_on
            || tally.count > MOST_GROUPS
            || bytes > MOST_BYTES
            || self.reservation.try_resize(bytes).is_err()
        {
            true => self.hand_on(),
            false => Ok(Vec::new()),
        }
    }

    fn hand_on(&mut self) -> Result<Vec<RecordBatch>> {
        self.reservation.free();
        let Some(mut tally) = self.tally.take().filter(|tally| tally.count > 0) else { return Ok(Vec::new()) };
        let key = |key: usize| concat(&tally.keys.iter().map(|keys| &*keys[key]).collect::<Vec<&dyn Array>>());
        let mut columns = (0..self.aggregates.keys.len()).map(key).collect::<Result<Vec<_>, _>>()?;
        for accumulator in &mut tally.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        let states = RecordBatch::try_new(Arc::clone(&self.aggregates.schema), columns)?;
        let starts = (0..tally.count).step_by(self.batch_rows);
        Ok(starts.map(|start| states.slice(start, self.batch_rows.min(tally.count - start))).collect())
    }
}

impl Tally {
    fn number(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        let groups = self.groups.number(keys)?;
        self.rows += groups.len();
        if groups.iter().copied().fold(0, u32::max) as usize >= self.count {
            let mut is_first = |group: u32| {
                let is_first = group as usize == self.count;
                self.count += usize::from(is_first);
                is_first
            };
            let firsts: Vec<u32> =
                (0..).zip(&groups).filter(|(_, group)| is_first(**group)).map(|(row, _)| row).collect();
            let firsts = UInt32Array::from(firsts);
            let new = keys.iter().map(|key| take(key, &firsts, None)).collect::<Result<Vec<_>, _>>()?;
            self.key_bytes += new.iter().map(|key| key.get_array_memory_size()).sum::<usize>();
            self.keys.push(new);
        }
        Ok(groups.into_iter().map(|group| group as usize).collect())
    }
}
