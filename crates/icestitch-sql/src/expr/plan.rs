//! Takes an expression from DataFusion's logical form to one that computes values.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use chrono::{DateTime, Utc};
use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;

use super::{SESSION, align_operands, guard};

#[derive(Clone)]
pub(super) struct Plan {
    pub(super) schema: SchemaRef,
    /// With its guards, and simplified.
    pub(super) logical: Expr,
    pub(super) output: FieldRef,
    pub(super) physical: Arc<dyn PhysicalExpr>,
}

impl Plan {
    /// `now` is what `now()` gives.
    pub(super) fn new(logical: Expr, schema: SchemaRef, now: DateTime<Utc>) -> Result<Self> {
        let named = Arc::new(DFSchema::try_from(Arc::clone(&schema))?);
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&named))
            .with_config_options(Arc::clone(SESSION.config_options()))
            .with_query_execution_start_time(Some(now));
        let simplifier = ExprSimplifier::new(context.build());
        let logical = simplifier.coerce(logical.transform_up(|expr| align_operands(expr, &named)).data()?, &named)?;
        let output = logical.to_field(&*named)?.1;
        let logical = simplifier.simplify(logical.transform_up(|expr| guard(expr, &named)).data()?)?;
        let physical = SESSION.create_physical_expr(logical.clone(), &named)?;
        Ok(Self { schema, logical, output, physical })
    }

    pub(super) fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        self.physical.evaluate(rows)?.into_array(rows.num_rows())
    }
}
