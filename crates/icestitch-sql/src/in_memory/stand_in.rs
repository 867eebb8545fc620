//! An operator that runs our code in the place of one of DataFusion's, in a plan that is already optimized.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;
use futures::stream::BoxStream;

pub(super) type Plan = Arc<dyn ExecutionPlan>;
type Run = dyn Fn(SendableRecordBatchStream, Arc<TaskContext>) -> BoxStream<'static, Result<RecordBatch>> + Send + Sync;

#[derive(Clone)]
pub(super) struct StandIn {
    /// It gives the name and the properties, and is never run.
    original: Plan,
    input: Plan,
    run: Arc<Run>,
    metrics: ExecutionPlanMetricsSet,
}

impl StandIn {
    /// `run` makes each partition of the output from the same one of `input`.
    pub(super) fn plan(original: Plan, input: Plan, run: Arc<Run>) -> Plan {
        Arc::new(Self { original, input, run, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl ExecutionPlan for StandIn {
    fn name(&self) -> &str {
        self.original.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = (self.run)(self.input.execute(partition, Arc::clone(&context))?, context);
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl DisplayAs for StandIn {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.original.fmt_as(format, f)
    }
}

impl fmt::Debug for StandIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
