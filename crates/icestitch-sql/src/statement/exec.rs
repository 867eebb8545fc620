//! The operator that reads a table. It has one partition, in scan order, because a scan decodes in parallel by itself.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::stream::try_unfold;
use icestitch_iceberg::{Batches, Scan};

use crate::error::unblocked;
use crate::memory::portioned;
use crate::types::admit;

/// Columns that a plan's description lists.
const LISTED: usize = 20;

pub(super) struct ScanExec {
    scan: Scan,
    condition: Option<Expr>,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(super) fn new(scan: Scan, schema: SchemaRef, condition: Option<Expr>, statistics: Statistics) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { scan, condition, statistics: Arc::new(statistics), properties, metrics: ExecutionPlanMetricsSet::new() }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "IcestitchScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (scan, schema, metrics) =
            (self.scan.clone(), self.schema(), BaselineMetrics::new(&self.metrics, partition));
        let batches = try_unfold(None, move |started: Option<Batches>| {
            let (scan, schema, output_rows) = (scan.clone(), Arc::clone(&schema), metrics.output_rows().clone());
            unblocked(move || {
                let mut batches = started.map_or_else(|| scan.batches(), Ok)?;
                let Some(next) = batches.next().transpose()? else { return Ok(None) };
                output_rows.add(next.num_rows());
                Ok(Some((admit(&next, &schema)?, Some(batches))))
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), portioned(batches, &context))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&self.statistics))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        let mut columns: Vec<_> = schema.fields().iter().take(LISTED).map(|field| field.name().clone()).collect();
        columns.extend((schema.fields().len() > LISTED).then(|| format!("{} more", schema.fields().len() - LISTED)));
        let parts = [
            self.scan.table.name().map(|name| format!("table={name}")),
            Some(format!("version={}", self.scan.version())),
            Some(format!("columns=[{}]", columns.join(", "))),
            self.condition.as_ref().map(|condition| format!("filter={}", condition.human_display())),
            self.scan.limit.map(|limit| format!("limit={limit}")),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        match format {
            DisplayFormatType::TreeRender => f.write_str(&parts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), parts.join(", ")),
        }
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
