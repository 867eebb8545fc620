//! How far along one column a window function looks from a row.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition};

use super::offset::{Offset, Usage};

const ANY_DISTANCE: i128 = i128::MAX;

/// How far below and above a row's own value of `key` the values are in the rows that its result depends on.
pub(crate) fn reach(call: &WindowFunction, key: &Expr, data_type: &DataType) -> [i128; 2] {
    let (params, frame) = (&call.params, &call.params.window_frame);
    if params.partition_by.contains(key) {
        return [0, 0];
    }
    let Some(order) = params.order_by.first().filter(|order| order.expr == *key) else { return [ANY_DISTANCE; 2] };
    let distance = |bound: &WindowFrameBound, is_end: bool| match (bound, is_end) {
        (WindowFrameBound::Preceding(distance), false) | (WindowFrameBound::Following(distance), true) => {
            let usage = Usage { key: data_type, descending: !order.asc, is_following: is_end, is_end };
            let text = distance.try_as_str().flatten().filter(|_| frame.units == WindowFrameUnits::Range);
            match text.map(|text| Offset::parse(text, &usage)) {
                Some(Ok(Offset::Exact(distance))) => distance.saturating_abs(),
                _ => ANY_DISTANCE,
            }
        }
        _ => 0,
    };
    // A step that is not a plain number may be negative.
    let steps_ahead =
        params.args.get(1).is_none_or(|step| matches!(step.as_literal(), Some(ScalarValue::Int64(Some(0..)))));
    let is_aggregate = matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_));
    let [before, after] = match call.fun.name() {
        "row_number" | "rank" | "dense_rank" => [ANY_DISTANCE, 0],
        "lag" if steps_ahead => [ANY_DISTANCE, 0],
        "lead" if steps_ahead => [0, ANY_DISTANCE],
        name if is_aggregate || ["first_value", "last_value", "nth_value"].contains(&name) => {
            [distance(&frame.start_bound, false), distance(&frame.end_bound, true)]
        }
        _ => [ANY_DISTANCE; 2],
    };
    if order.asc { [before, after] } else { [after, before] }
}
