//! The SQL of a recipe.

mod select;
mod windowed;

use std::sync::Arc;

use chrono::DateTime;
use datafusion::common::DFSchema;
use datafusion::common::float_semantics::has_float_leaf;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility};
use icestitch_iceberg::Formula;
use icestitch_scan::{Column, Error, Result};
use windowed::WindowExpression;

use crate::expr::{Expression, INTERVAL, Parsed, aggregates, compared_by, function_of, invalid, parse};

/// The starts of the names of the functions that compare their arguments, or the elements of these.
const COMPARING: [&str; 9] = [
    "greatest",
    "least",
    "array_distinct",
    "array_has",
    "array_max",
    "array_min",
    "array_position",
    "array_re",
    "array_sort",
];

/// Whether it compares floats, decimals or intervals, by an operator or inside a function.
fn compares_fractions(logical: &Expr, inputs: &[Column]) -> Result<bool, DataFusionError> {
    let named = DFSchema::try_from(Column::schema(inputs))?;
    let is_fraction = |operand: &Expr| {
        operand.get_type(&named).is_ok_and(|of| of.is_decimal() || of == INTERVAL || has_float_leaf(&of))
    };
    logical.exists(|expr| {
        Ok(match expr {
            Expr::ScalarFunction(call) if COMPARING.iter().any(|start| call.name().starts_with(start)) => {
                call.args.iter().any(is_fraction)
            }
            _ => compared_by(&mut expr.clone()).into_iter().any(|operand| is_fraction(operand)),
        })
    })
}

/// `resolve` finds the column for each name in the text.
pub(crate) fn parse_formula(sql: &str, resolve: impl FnMut(&str) -> Result<Column>) -> Result<Formula> {
    let Parsed { logical, inputs, compares_several } = parse(sql, resolve)?;
    if let Some(name) = function_of(&logical, Volatility::Volatile).or(function_of(&logical, Volatility::Stable)) {
        return Err(Error::sql(format!(
            "`{sql}` cannot be a recipe, because {name}() gives another value each time; store its values with \
             `update` instead"
        )));
    }
    Ok(match aggregates(&logical) {
        true => Formula::Windowed(Box::new(WindowExpression::new(sql, logical, inputs, DateTime::UNIX_EPOCH)?)),
        false => Formula::Row {
            is_revised: compares_several
                || compares_fractions(&logical, &inputs).map_err(|error| invalid(sql, &error))?,
            expression: Arc::new(Expression::new(sql, logical, inputs, DateTime::UNIX_EPOCH)?),
        },
    })
}

/// The value of a column in an update, which may depend on chance and on the time `now`.
pub(crate) fn parse_assignment(
    sql: &str,
    resolve: impl FnMut(&str) -> Result<Column>,
    now: DateTime<chrono::Utc>,
) -> Result<Formula> {
    let Parsed { logical, inputs, .. } = parse(sql, resolve)?;
    Ok(match aggregates(&logical) {
        true => Formula::Windowed(Box::new(WindowExpression::new(sql, logical, inputs, now)?)),
        false => Formula::Row { expression: Arc::new(Expression::new(sql, logical, inputs, now)?), is_revised: false },
    })
}
