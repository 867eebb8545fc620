//! The operator that adds a column for each of some window functions, which partition and order the rows alike.

use std::fmt;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{
    EquivalenceProperties, LexRequirement, OrderingRequirements, PhysicalSortExpr, PhysicalSortRequirement,
};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{CardinalityEffect, EmissionType, apply_expression_roots};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, LimitBehavior, PhysicalExpr, PlanProperties, StatisticsArgs, WindowLookahead,
};
use futures::stream::{iter, once};
use futures::{StreamExt, TryStreamExt};

use super::calls::Calls;
use super::totals::{are_totals, with_totals};
use super::{ROW_NUMBER, uncarried};
use crate::in_memory::Held;

#[derive(Debug)]
pub(super) struct WindowExec {
    input: Arc<dyn ExecutionPlan>,
    calls: Arc<Calls>,
    /// Whether it sorts the rows itself, and gives them in the order in which they came.
    in_memory: bool,
    /// The order that the input must have.
    order: Option<LexRequirement>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    pub(super) fn new(input: Arc<dyn ExecutionPlan>, calls: Arc<Calls>, in_memory: bool) -> Result<Self> {
        let given = input.schema();
        let fields = given.fields().iter().chain(calls.functions.iter().map(|function| &function.output));
        let schema = Arc::new(Schema::new_with_metadata(fields.cloned().collect::<Vec<_>>(), given.metadata().clone()));
        let partitions = calls.partition_by.iter().map(|key| PhysicalSortRequirement::new(Arc::clone(key), None));
        let ties = col(ROW_NUMBER, &given).ok().map(|row| PhysicalSortExpr::new(row, SortOptions::new(false, false)));
        let order = LexRequirement::new(partitions.chain(calls.order_by.iter().cloned().chain(ties).map(Into::into)));
        let in_memory = in_memory && !(calls.partition_by.is_empty() && calls.order_by.is_empty());
        let mut known = EquivalenceProperties::new(schema);
        if order.is_some() {
            known = known.extend(input.equivalence_properties().clone())?;
        }
        let properties =
            PlanProperties::new(known, input.output_partitioning().clone(), EmissionType::Final, input.boundedness());
        Ok(Self {
            input,
            calls,
            in_memory,
            order,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl ExecutionPlan for WindowExec {
    fn name(&self) -> &str {
        "IcestitchWindow"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.calls.expressions(), visit)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(inputs.swap_remove(0), Arc::clone(&self.calls), self.in_memory)?))
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![match self.calls.partition_by.clone() {
            keys if keys.is_empty() || self.in_memory => Distribution::SinglePartition,
            keys => Distribution::KeyPartitioned(keys),
        }])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.order.clone().filter(|_| !self.in_memory).map(OrderingRequirements::new)]
    }

    /// A later sort must not move below `row_number() OVER ()`, which is to number the rows as they are scanned.
    fn maintains_input_order(&self) -> Vec<bool> {
        vec![self.order.is_some()]
    }

    fn limit_behavior(&self) -> LimitBehavior {
        let looks_back = !self.in_memory && self.calls.functions.iter().all(|function| function.only_looks_back());
        LimitBehavior::Window(looks_back.then_some(WindowLookahead { min_rows: None, frame_end: 0, relative: 0 }))
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics { total_byte_size: Precision::Absent, ..Statistics::clone(&inputs[0]) };
        statistics.column_statistics.resize(self.schema().fields().len(), ColumnStatistics::new_unknown());
        Ok(Arc::new(statistics))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, Arc::clone(&context))?;
        let (calls, schema, metrics) =
            (Arc::clone(&self.calls), self.schema(), BaselineMetrics::new(&self.metrics, partition));
        let batches = match self.in_memory {
            true => {
                let own = Arc::clone(&context);
                let work = move |held| match are_totals(&calls, &held) {
                    true => with_totals(&calls, &held, &schema),
                    false => calls.of_unsorted(&held, &schema, &own),
                };
                once(Held::process(input, context, work)).map_ok(iter).try_flatten().boxed()
            }
            false => {
                once(calls.of_sorted(input, schema, context)).map_ok(iter).try_flatten().map_err(uncarried).boxed()
            }
        };
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl DisplayAs for WindowExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.calls.functions.iter().map(|function| function.output.name().as_str()).collect();
        match format {
            DisplayFormatType::TreeRender => f.write_str(&names.join("\n")),
            _ => write!(f, "{}: {}", self.name(), names.join(", ")),
        }
    }
}
