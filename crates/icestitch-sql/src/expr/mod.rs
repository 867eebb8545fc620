//! SQL expressions over the columns of one row, planned and evaluated by DataFusion.

mod chain;
mod checked;
mod filter;
mod guard;
mod nesting;
mod operands;
mod parse;
mod plan;
mod prune;
mod syntax;
mod times;
mod wording;
mod wrap;

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, SchemaRef};
pub(crate) use checked::widen_sum;
use chrono::{DateTime, Utc};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::DataFusionError;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults as Defaults};
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::prelude::SessionConfig;
pub(crate) use filter::Condition;
pub(crate) use guard::{guard, make_keys};
use icestitch_iceberg::{RowExpression, with_one_nan};
use icestitch_scan::{Column, Columns, Error, Result, batch};
pub(crate) use operands::{align_operands, compared_by, decimal_type, digits};
pub(crate) use parse::{Parsed, parse, quote_keyword_columns, respell};
use plan::Plan;
pub(crate) use syntax::{binary, call, joined, normalize, with_stack_for};
pub(crate) use times::INTERVAL;
pub(crate) use wording::{UNPLANNED_SUBQUERY, plain, without_dump};
pub(crate) use wrap::Wrap;

/// Holds the SQL functions. Registering them takes longer than planning an expression, so it is done once.
static SESSION: LazyLock<SessionState> = LazyLock::new(|| dialect().build());

/// The settings and functions that expressions and queries share.
pub(crate) fn dialect() -> SessionStateBuilder {
    let mut config = SessionConfig::new();
    let options = config.options_mut();
    options.sql_parser.map_string_types_to_utf8view = false;
    // With no zone, `now()` would not fit a `timestamptz` column.
    options.execution.time_zone = "UTC".parse().ok();
    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        // The rest of DataFusion's defaults read and write files. Leaving them out keeps their code out of the library.
        .with_expr_planners([Defaults::default_expr_planners(), vec![Arc::new(times::DatesAndDurations)]].concat())
        .with_scalar_functions(Defaults::default_scalar_functions())
        .with_higher_order_functions(Defaults::default_higher_order_functions())
        .with_aggregate_functions(Defaults::default_aggregate_functions())
        .with_window_functions(Defaults::default_window_functions())
        .with_table_function_list(Defaults::default_table_functions())
        .with_type_planner(Arc::new(times::Microseconds));
    builder
        .scalar_functions()
        .get_or_insert_default()
        .extend([chain::function(), Wrap::AsWritten.function()].map(Arc::new));
    builder
}

#[derive(Clone)]
pub(crate) struct Expression {
    /// How messages name it.
    pub(crate) text: Arc<str>,
    inputs: Vec<Column>,
    plan: Plan,
    reads_clock: bool,
    is_random: bool,
}

impl Expression {
    /// Plans `sql` over the view's columns. `now` is what `now()` gives.
    pub(crate) fn parse(view: &dyn Columns, sql: &str, now: DateTime<Utc>) -> Result<Self> {
        let Parsed { logical, inputs, .. } = parse(sql, |name| view.column(name))?;
        Self::new(sql, logical, inputs, now)
    }

    /// Plans an expression whose columns are `inputs`, named without a qualifier.
    pub(crate) fn new(text: &str, logical: Expr, inputs: Vec<Column>, now: DateTime<Utc>) -> Result<Self> {
        if aggregates(&logical) {
            return Err(Error::sql(format!(
                "`{text}` aggregates over other rows, which only the value of an `update` or a `derive` can do"
            )));
        }
        let schema = Column::schema(&inputs);
        Self::over(text, logical, inputs, schema, now)
    }

    pub(crate) fn over(
        text: &str,
        logical: Expr,
        inputs: Vec<Column>,
        schema: SchemaRef,
        now: DateTime<Utc>,
    ) -> Result<Self> {
        let reads_clock = function_of(&logical, Volatility::Stable).is_some();
        let is_random = function_of(&logical, Volatility::Volatile).is_some();
        let plan = Plan::new(logical, schema, now).map_err(|error| invalid(text, &error))?;
        Ok(Self { text: text.into(), inputs, plan, reads_clock, is_random })
    }
}

pub(crate) fn aggregates(logical: &Expr) -> bool {
    logical.exists(|expr| Ok(matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_)))).unwrap_or(false)
}

/// The name of a function in `logical` that is as volatile as this. A stable one goes by the clock.
pub(crate) fn function_of(logical: &Expr, volatility: Volatility) -> Option<String> {
    let mut name = None;
    let found = logical.exists(|expr| {
        if let Expr::ScalarFunction(call) = expr
            && call.func.signature().volatility == volatility
        {
            name = Some(call.name().to_owned());
        }
        Ok(name.is_some())
    });
    found.ok().and(name)
}

pub(crate) fn invalid(text: &str, error: &DataFusionError) -> Error {
    Error::sql(format!("in `{}`: {}", shortened(text), plain(error)))
}

/// As much of an expression as a message quotes.
pub(crate) fn shortened(text: &str) -> String {
    const MOST_CHARACTERS: usize = 200;
    text.char_indices().nth(MOST_CHARACTERS).map_or_else(|| text.into(), |(end, _)| format!("{} …", &text[..end]))
}

impl RowExpression for Expression {
    fn inputs(&self) -> &[Column] {
        &self.inputs
    }

    fn output(&self) -> &FieldRef {
        &self.plan.output
    }

    fn evaluate(&self, inputs: &[ArrayRef], rows: u64) -> Result<ArrayRef> {
        let inputs = inputs.iter().map(with_one_nan).collect::<Result<_, _>>()?;
        self.plan.evaluate(&batch(&self.plan.schema, inputs, rows)?).map_err(|error| invalid(&self.text, &error))
    }

    fn reads_clock(&self) -> bool {
        self.reads_clock
    }
}
