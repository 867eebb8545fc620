//! A table as DataFusion sees it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use icestitch_iceberg::{Handle, Scan, View};
use icestitch_scan::{Column, Columns, Filter, Result};

use super::exec::ScanExec;
use super::statistics::{Detail, statistics};
use crate::error::external;
use crate::error::unblocked;
use crate::expr::Condition;
use crate::types::without_ids;

pub(super) struct Provider {
    scan: Scan,
    columns: Vec<Column>,
    schema: SchemaRef,
    detail: Detail,
}

/// The version that a provider reads, if it is a scan of ours.
pub(crate) fn view_of(provider: &dyn TableProvider) -> Option<Arc<View>> {
    provider.downcast_ref::<Provider>().map(|provider| Arc::clone(&provider.scan.view))
}

impl Provider {
    pub(super) fn new(scan: Scan, columns: Vec<Column>, detail: Detail) -> Self {
        Self { scan, schema: without_ids(Column::schema(&columns).fields()), columns, detail }
    }

    fn filter(&self, condition: &Expr) -> Result<Filter> {
        let condition = unnormalize_col(condition.clone());
        let inputs = condition.column_refs().into_iter().map(|column| self.scan.view.column(&column.name));
        let inputs = inputs.collect::<Result<_>>()?;
        Condition::from_expr(&condition.human_display().to_string(), condition.clone(), inputs)
    }

    fn can_filter(&self, condition: &Expr) -> bool {
        let needs_engine = condition.exists(|expr| {
            Ok(matches!(
                expr,
                Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
                    | Expr::OuterReferenceColumn(..)
                    | Expr::ScalarVariable(..)
                    | Expr::Placeholder(_)
            ))
        });
        matches!(needs_engine, Ok(false)) && !condition.is_volatile() && self.filter(condition).is_ok()
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>, DataFusionError> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        Ok(filters.iter().map(|filter| if self.can_filter(filter) { Exact } else { Unsupported }).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let wanted = projection.map_or_else(|| (0..self.columns.len()).collect(), <[usize]>::to_vec);
        let schema = Arc::new(self.schema.project(&wanted)?);
        let mut scan =
            self.scan.clone().with_columns(wanted.iter().map(|index| self.columns[*index].clone()).collect());
        let condition = conjunction(filters.iter().cloned());
        if let Some(condition) = &condition {
            scan = scan.with_filter(self.filter(condition).map_err(external)?);
        }
        if let Some(limit) = limit {
            scan = scan.limit(limit as u64);
        }
        let (estimated, detail) = (scan.clone(), self.detail);
        let statistics = unblocked(move || statistics(&estimated, detail)).await?;
        Ok(Arc::new(ScanExec::new(scan, schema, condition, statistics)))
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("table", &self.scan.table).field("version", &self.scan.version()).finish()
    }
}

/// The current version of a table, for a DataFusion session of the caller's own.
pub fn table_provider(table: &Handle) -> Result<Arc<dyn TableProvider>> {
    let scan = Scan::new(table)?;
    Ok(Arc::new(Provider::new(scan.clone(), scan.columns()?, Detail::Estimates)))
}
