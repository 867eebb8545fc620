//! Expressions with aggregates and window functions. An aggregate with no `OVER` spans the whole table.
//!
//! Only the windows run as a query. Their arguments, and the expression around them, are evaluated as in any update.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use chrono::DateTime;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility, cast, ident};
use icestitch_iceberg::{Axis, Gather, OpenPart, RowExpression, WindowFormula};
use icestitch_input::conform;
use icestitch_scan::{Column, Error, Result, Workers, batch};

use super::select::select_in_order;
use crate::expr::{Expression, aggregates, function_of, invalid};
use crate::memory::{Cursor, Store, Tape};
use crate::window::reach;

pub(crate) struct WindowExpression {
    inputs: Vec<Column>,
    /// What the windows and the outer expression take from each row.
    arguments: Vec<Expression>,
    argument_schema: SchemaRef,
    /// The arguments and the windows, which are the inputs of `outer`.
    selected: Vec<Expr>,
    outer: Expression,
    axes: Vec<Axis>,
}

/// Takes an expression apart. Arguments become the columns `a0`, `a1` and so on, and windows `w0`, `w1`.
#[derive(Default)]
struct Parts {
    arguments: Vec<Expr>,
    windows: Vec<Expr>,
}

impl WindowExpression {
    pub(super) fn new(text: &str, logical: Expr, inputs: Vec<Column>, now: DateTime<chrono::Utc>) -> Result<Self> {
        let failed = |error: DataFusionError| invalid(text, &error);
        let mut parts = Parts::default();
        let outer = logical.unalias_nested().data.transform_down(|expr| parts.take(expr)).data().map_err(failed)?;

        let axes = parts.axes(&inputs);
        let plan = |argument| Expression::new(text, argument, inputs.clone(), now);
        let arguments = parts.arguments.into_iter().map(plan).collect::<Result<Vec<_>>>()?;
        let field = |(number, argument): (usize, &Expression)| {
            Field::new(format!("a{number}"), argument.output().data_type().clone(), true)
        };
        let mut fields: Vec<Field> = arguments.iter().enumerate().map(field).collect();
        let mut selected: Vec<Expr> = fields.iter().map(|field| ident(field.name())).collect();
        let argument_schema = Arc::new(Schema::new(fields.clone()));
        let named = DFSchema::try_from(Arc::clone(&argument_schema)).map_err(failed)?;
        for (number, window) in parts.windows.into_iter().enumerate() {
            let data_type = match window.get_type(&named).map_err(failed)? {
                // Arithmetic on ranks is to give whole numbers, also below zero.
                DataType::UInt64 => DataType::Int64,
                data_type => data_type,
            };
            selected.push(cast(window, data_type.clone()).alias(format!("w{number}")));
            fields.push(Field::new(format!("w{number}"), data_type, true));
        }
        let outer = Expression::over(text, outer, Vec::new(), Arc::new(Schema::new(fields)), now)?;
        Ok(Self { inputs, arguments, argument_schema, selected, outer, axes })
    }

    /// What [`Self::values`] needs of some rows, given their inputs.
    fn arguments(&self, inputs: &[ArrayRef], rows: u64) -> Result<RecordBatch> {
        let arguments = self.arguments.iter().map(|argument| argument.evaluate(inputs, rows));
        batch(&self.argument_schema, arguments.collect::<Result<_>>()?, rows)
    }

    /// Its values in the order of the rows, given the arguments of the whole table.
    fn values(&self, arguments: Tape) -> Result<impl Iterator<Item = Result<ArrayRef>>> {
        let quoted = |error| match error {
            Error::Input(cause) => {
                cause.kind().error(format!("in `{}`: {}", self.outer.text, cause.trim_start_matches("in the SQL: ")))
            }
            error => error,
        };
        let windowed = select_in_order(arguments, &self.argument_schema, &self.selected).map_err(quoted)?;
        Ok(windowed.map(move |rows| {
            let rows = rows.map_err(quoted)?;
            self.outer.evaluate(rows.columns(), rows.num_rows() as u64)
        }))
    }
}

impl Parts {
    fn axes(&self, inputs: &[Column]) -> Vec<Axis> {
        let axis = |(number, argument): (usize, &Expr)| {
            let input = inputs
                .iter()
                .position(|input| argument.try_as_col().is_some_and(|column| column.name == input.name()))?;
            let (key, data_type) = (ident(format!("a{number}")), inputs[input].arrow().data_type());
            let reaches = self.windows.iter().map(|window| match window {
                Expr::WindowFunction(call) => reach(call, &key, data_type),
                _ => [i128::MAX; 2],
            });
            let reach = reaches.fold([0, 0], |all, one| [all[0].max(one[0]), all[1].max(one[1])]);
            (reach != [i128::MAX; 2]).then_some(Axis { input, reach })
        };
        self.arguments.iter().enumerate().filter_map(axis).collect()
    }

    fn take(&mut self, expr: Expr) -> Result<Transformed<Expr>, DataFusionError> {
        let column = match expr {
            Expr::Column(_) => self.argument(expr)?.data,
            Expr::WindowFunction(window) => self.window(*window)?,
            Expr::AggregateFunction(AggregateFunction { func, params }) if params.order_by.is_empty() => {
                let mut window = WindowFunction::new(func, params.args);
                (window.params.distinct, window.params.filter) = (params.distinct, params.filter);
                window.params.null_treatment = params.null_treatment;
                self.window(window)?
            }
            Expr::AggregateFunction(_) => return plan_err!("an aggregate takes its order from OVER (ORDER BY ...)"),
            _ => return Ok(Transformed::no(expr)),
        };
        Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
    }

    fn argument(&mut self, expr: Expr) -> Result<Transformed<Expr>, DataFusionError> {
        if aggregates(&expr) {
            return plan_err!("one aggregate is inside another; derive the inner one as a column of its own");
        }
        // What varies is computed once for each row, before the rows are sorted.
        let varies =
            [Volatility::Volatile, Volatility::Stable].into_iter().any(|kind| function_of(&expr, kind).is_some());
        Ok(match varies || expr.any_column_refs() {
            true => Transformed::yes(ident(format!("a{}", number_of(&mut self.arguments, expr)))),
            false => Transformed::no(expr),
        })
    }

    fn window(&mut self, window: WindowFunction) -> Result<Expr, DataFusionError> {
        let window = Expr::from(window).map_children(|child| self.argument(child))?.data;
        Ok(ident(format!("w{}", number_of(&mut self.windows, window))))
    }
}

/// The position of `item`, which is added if it is new.
fn number_of<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl WindowFormula for WindowExpression {
    fn inputs(&self) -> &[Column] {
        &self.inputs
    }

    fn output(&self) -> &FieldRef {
        self.outer.output()
    }

    fn axes(&self) -> &[Axis] {
        &self.axes
    }

    fn evaluate(&self, parts: usize, open: OpenPart, workers: Workers, stored: &FieldRef) -> Result<Gather> {
        let store = Store::new()?;
        let read = workers.map(&Vec::from_iter(0..parts), |part| {
            let mut arguments = store.tape();
            for window in open(*part)? {
                let window = window?;
                arguments.push(self.arguments(&window.columns, window.rows.count())?)?;
            }
            Ok(arguments)
        })?;
        let (mut arguments, mut values) = (store.tape(), Store::new()?.tape());
        read.into_iter().for_each(|part| arguments.append(part));
        for chunk in self.values(arguments)? {
            values.push(RecordBatch::try_from_iter([("value", conform(&chunk?, stored)?)])?)?;
        }
        let (values, data_type) = (Arc::new(values), stored.data_type().clone());
        Ok(Box::new(move |rows| Cursor::on_values(&values).stretch(rows, &data_type)))
    }
}
