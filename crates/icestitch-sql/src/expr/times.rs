//! Gives times the types in which they keep their meaning.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Field, FieldRef, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast};
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};

use super::Wrap;

pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const NANOS_IN_A_DAY: i128 = 86_400_000_000_000;

/// `TIMESTAMP` has microseconds, as in SQL and Iceberg. DataFusion's nanoseconds reach only from 1677 to 2262.
#[derive(Debug)]
pub(super) struct Microseconds;

impl TypePlanner for Microseconds {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let ast::DataType::Timestamp(None, zone) = written else { return Ok(None) };
        let zone = matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone).then(|| "UTC".into());
        Ok(Some(Arc::new(Field::new("", DataType::Timestamp(TimeUnit::Microsecond, zone), true))))
    }
}

/// DataFusion has no type for a date plus a duration, so the date must be a timestamp before any type is asked for.
#[derive(Debug)]
pub(super) struct DatesAndDurations;

impl ExprPlanner for DatesAndDurations {
    fn plan_binary_op(&self, mut expr: RawBinaryExpr, inputs: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        // Asking for a side's type costs as much as the side is long, and sums can have thousands of terms.
        if matches!(expr.op, ast::BinaryOperator::Plus | ast::BinaryOperator::Minus)
            && let Ok(right @ (DataType::Date32 | DataType::Duration(_))) = expr.right.get_type(inputs)
        {
            let date = match (expr.left.get_type(inputs), right) {
                (Ok(DataType::Date32), DataType::Duration(_)) => &mut expr.left,
                (Ok(DataType::Duration(_)), DataType::Date32) => &mut expr.right,
                _ => return Ok(PlannerResult::Original(expr)),
            };
            *date = cast(std::mem::take(date), DataType::Timestamp(TimeUnit::Microsecond, None));
        }
        Ok(PlannerResult::Original(expr))
    }
}

/// Call it before type coercion. It tells whether it changed anything.
pub(super) fn align_times(expr: &mut Expr, inputs: &DFSchema) -> Result<bool> {
    let has_type = |expr: &Expr, test: fn(&DataType) -> bool| expr.get_type(inputs).is_ok_and(|of| test(&of));
    let is_duration = |expr: &Expr| has_type(expr, |of| matches!(of, DataType::Duration(_)));
    let (operand, wanted) = match expr {
        // A date would drop the hours that are added to it.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) => {
            let has_hours = |part: &Expr| {
                Ok(
                    matches!(part.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(span))) if span.nanoseconds != 0),
                )
            };
            let is_date = |side: &Expr| has_type(side, |of| *of == DataType::Date32);
            let is_span = |side: &Expr| has_type(side, |of| *of == INTERVAL);
            let (date, span) = if is_date(right) { (right, left) } else { (left, right) };
            if !is_date(date) || !is_span(span) || !span.exists(has_hours)? {
                return Ok(false);
            }
            (&mut **date, DataType::Timestamp(TimeUnit::Microsecond, None))
        }
        // Each field of a duration would be its whole length in that unit.
        Expr::ScalarFunction(call) if call.name() == "date_part" && call.args.get(1).is_some_and(is_duration) => {
            let unit = call.args[0].as_literal().and_then(|unit| unit.try_as_str().flatten()).unwrap_or("epoch");
            if unit.eq_ignore_ascii_case("epoch") {
                return Ok(false);
            }
            call.args[1] = Wrap::Key.around(cast(std::mem::take(&mut call.args[1]), INTERVAL));
            return Ok(true);
        }
        // A timestamp that is compared with the clock would be cast to its nanoseconds.
        Expr::ScalarFunction(call) if call.name() == "now" => {
            (expr, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
        }
        _ => return Ok(false),
    };
    *operand = cast(std::mem::take(operand), wanted);
    Ok(true)
}

/// Intervals as days and less than a day, with 30 days to a month. Arrow compares them field by field, by which 25 hours
/// would be less than a day.
pub(super) fn by_length(intervals: &ArrayRef) -> ArrayRef {
    let spans = intervals.as_primitive::<IntervalMonthDayNanoType>();
    Arc::new(spans.unary::<_, IntervalMonthDayNanoType>(|span| {
        let length =
            (30 * i128::from(span.months) + i128::from(span.days)) * NANOS_IN_A_DAY + i128::from(span.nanoseconds);
        let days = (length / NANOS_IN_A_DAY).clamp(i32::MIN.into(), i32::MAX.into());
        IntervalMonthDayNano::new(0, days as i32, (length % NANOS_IN_A_DAY) as i64)
    }))
}
