//! A condition on rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use chrono::Utc;
use datafusion::logical_expr::{Expr, cast};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use icestitch_iceberg::{RowExpression, with_one_nan};
use icestitch_metadata::Predicate;
use icestitch_scan::{Column, Error, Filter, Result, RowFilter};

use super::{Expression, invalid, prune};
use crate::types::with_only;

pub(crate) struct Condition(Expression, Predicate);

impl Condition {
    /// From a DataFusion expression whose columns are `inputs`, named without a qualifier.
    pub(crate) fn from_expr(text: &str, logical: Expr, inputs: Vec<Column>) -> Result<Filter> {
        Self::of(Expression::new(text, logical, inputs, Utc::now())?)
    }

    pub(crate) fn of(condition: Expression) -> Result<Filter> {
        match condition.output().data_type() {
            DataType::Boolean => {
                let predicate = prune::predicate(&condition.plan.logical, &condition.inputs);
                Ok(Arc::new(Self(condition, predicate)))
            }
            DataType::Null => {
                Self::from_expr(&condition.text, cast(condition.plan.logical, DataType::Boolean), condition.inputs)
            }
            other => Err(Error::sql(format!(
                "the condition `{}` gives {other} values, not true or false; compare it with something",
                condition.text
            ))),
        }
    }
}

impl RowFilter for Condition {
    fn inputs(&self) -> &[Column] {
        self.0.inputs()
    }

    fn reads_clock(&self) -> bool {
        self.0.reads_clock()
    }

    fn can_vary(&self) -> bool {
        self.0.reads_clock || self.0.is_random
    }

    fn predicate(&self) -> &Predicate {
        &self.1
    }

    fn parts(&self) -> Vec<Filter> {
        if self.0.is_random { Vec::new() } else { split(&self.0).unwrap_or_default() }
    }

    fn passes(&self, inputs: &[ArrayRef], rows: u64) -> Result<BooleanBuffer> {
        true_rows(&self.0.evaluate(inputs, rows)?)
    }
}

fn true_rows(passes: &ArrayRef) -> Result<BooleanBuffer> {
    let passes = passes.as_boolean_opt().ok_or_else(|| Error::internal("a condition gave no booleans"))?;
    Ok(passes.nulls().map_or_else(|| passes.values().clone(), |valid| passes.values() & valid.inner()))
}

/// The operands of an `AND` that read the same inputs, which are at `places` among those of the whole.
struct Part {
    whole: Expression,
    operands: Vec<Arc<dyn PhysicalExpr>>,
    places: Vec<usize>,
    inputs: Vec<Column>,
}

/// With more, going through the file once for each would cost more than it saves.
const MOST_PARTS: usize = 16;

fn split(whole: &Expression) -> Option<Vec<Filter>> {
    let mut parts: Vec<Part> = Vec::new();
    for operand in split_conjunction(&whole.plan.physical) {
        let mut places: Vec<usize> = collect_columns(operand).iter().map(|column| column.index()).collect();
        places.sort_unstable();
        match parts.iter_mut().find(|part| part.places == places) {
            Some(part) => part.operands.push(Arc::clone(operand)),
            None => {
                let inputs = places.iter().map(|place| whole.inputs.get(*place).cloned()).collect::<Option<_>>()?;
                parts.push(Part { whole: whole.clone(), operands: vec![Arc::clone(operand)], places, inputs });
            }
        }
        (parts.len() <= MOST_PARTS).then_some(())?;
    }
    Some(parts.into_iter().map(|part| Arc::new(part) as Filter).collect())
}

impl RowFilter for Part {
    fn inputs(&self) -> &[Column] {
        &self.inputs
    }

    fn passes(&self, inputs: &[ArrayRef], rows: u64) -> Result<BooleanBuffer> {
        let given = inputs.iter().map(with_one_nan).collect::<Result<Vec<_>, _>>()?;
        let batch = with_only(&self.whole.plan.schema, self.places.iter().copied().zip(given), rows as usize)?;
        self.operands.iter().try_fold(BooleanBuffer::new_set(rows as usize), |passed, operand| {
            let passes = operand.evaluate(&batch).and_then(|passes| passes.into_array(batch.num_rows()));
            Ok(&passed & &true_rows(&passes.map_err(|error| invalid(&self.whole.text, &error))?)?)
        })
    }
}
