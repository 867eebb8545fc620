//! Puts our operator in the place of DataFusion's.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result, internal_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore, Window, WindowFunctionDefinition,
};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use super::calls::Calls;
use super::exec::WindowExec;
use super::fold::Fold;
use super::frame::Frame;
use super::function::{Function, Kind};
use super::limit::limit_windows;
use super::position::{Pick, Ranking};

type Lower<'a> = dyn Fn(&Expr) -> Result<Arc<dyn PhysicalExpr>> + 'a;

/// The operators for an optimized plan. If it `is_roomy`, windows may hold all their rows in memory.
pub(crate) async fn physical_plan(
    plan: LogicalPlan,
    session: &SessionState,
    is_roomy: bool,
) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = plan.transform_up_with_subqueries(limit_windows)?.data;
    // Only where no row can have been given before they run out of memory, so that the query can start again.
    let plan = plan
        .transform_down(|node| match node {
            node if !is_roomy || node.inputs().len() != 1 => Ok(Transformed::new(node, false, TreeNodeRecursion::Stop)),
            LogicalPlan::Window(window) => Ok(OurWindow::node(window, true)),
            node => Ok(Transformed::no(node)),
        })?
        .data;
    let plan = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Window(window) => Ok(OurWindow::node(window, false)),
        node => Ok(Transformed::no(node)),
    });
    let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(WindowPlanner)]);
    planner.create_physical_plan(&plan.data()?, session).await
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct OurWindow(Window, bool);

impl OurWindow {
    fn node(window: Window, in_memory: bool) -> Transformed<LogicalPlan> {
        Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(Self(window, in_memory)) }))
    }
}

impl UserDefinedLogicalNodeCore for OurWindow {
    fn name(&self) -> &str {
        "Window"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.0.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.0.window_expr.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", LogicalPlan::Window(self.0.clone()).display())
    }

    fn with_exprs_and_inputs(&self, window_expr: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(
            Window { input: Arc::new(inputs.swap_remove(0)), window_expr, schema: Arc::clone(&self.0.schema) },
            self.1,
        ))
    }
}

struct WindowPlanner;

#[async_trait]
impl ExtensionPlanner for WindowPlanner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(OurWindow(window, in_memory)) = node.as_any().downcast_ref() else { return Ok(None) };
        let lower = |expr: &Expr| planner.create_physical_expr(expr, window.input.schema(), session, context);
        operators(window, *in_memory, Arc::clone(&inputs[0]), &lower).map(Some)
    }
}

/// One operator for each run of calls that partition and order the rows alike.
fn operators(
    window: &Window,
    in_memory: bool,
    mut plan: Arc<dyn ExecutionPlan>,
    lower: &Lower,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (schema, outputs) = (plan.schema(), &window.schema.fields()[window.input.schema().fields().len()..]);
    let call = |expr: &Expr| match expr.clone().unalias_nested().data {
        Expr::WindowFunction(call) => Ok(call),
        other => internal_err!("{other} is not a window function"),
    };
    let calls = window.window_expr.iter().zip(outputs).map(|(expr, output)| Ok((call(expr)?, output)));
    let calls = calls.collect::<Result<Vec<_>>>()?;
    for alike in calls.chunk_by(|(a, _), (b, _)| {
        a.params.partition_by == b.params.partition_by && a.params.order_by == b.params.order_by
    }) {
        let params = &alike[0].0.params;
        let partition_by = params.partition_by.iter().map(lower).collect::<Result<_>>()?;
        let order_by = params.order_by.iter().map(|key| {
            let options = arrow::compute::SortOptions::new(!key.asc, key.nulls_first);
            Ok(PhysicalSortExpr::new(lower(&key.expr)?, options))
        });
        let order_by = order_by.collect::<Result<Vec<_>>>()?;
        let key = order_by.first().map(|key| Result::<_>::Ok((key.expr.data_type(&schema)?, key.options.descending)));
        let key = key.transpose()?;
        let functions = alike.iter().map(|(call, output)| {
            let frame = Frame::new(&call.params.window_frame, key.clone())?;
            function(call, frame, output, &schema, lower).map(Arc::new)
        });
        let calls = Calls { partition_by, order_by, functions: functions.collect::<Result<_>>()? };
        plan = Arc::new(WindowExec::new(plan, Arc::new(calls), in_memory)?);
    }
    Ok(plan)
}

fn function(
    call: &WindowFunction,
    frame: Frame,
    output: &Field,
    schema: &Arc<Schema>,
    lower: &Lower,
) -> Result<Function> {
    let (name, params) = (call.fun.name(), &call.params);
    let mut arguments = params.args.iter().map(lower).collect::<Result<Vec<_>>>()?;
    let types = arguments.iter().map(|argument| argument.data_type(schema)).collect::<Result<Vec<_>>>()?;
    let ignores_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
    // The last is how many of the arguments are taken from the frame's rows.
    let (kind, frame, skips_nulls, recorded) = match (Ranking::of(name), Pick::of(name), &call.fun) {
        (Some(_), ..) | (_, Some(_), _) if params.distinct => return plan_err!("{name} does not take DISTINCT"),
        (Some(ranking), ..) => (Kind::Ranking(ranking), Frame::PEERS, false, 0),
        (_, Some(pick), _) => {
            let takes_number = pick == Pick::Nth || (pick.is_relative() && types.len() > 1);
            let fits = match &types[..] {
                [_] => !takes_number,
                [_, number, ..] => takes_number && (number.is_integer() || *number == DataType::Null),
                [] => false,
            };
            if !fits {
                return plan_err!("{name} takes a value{}", if takes_number { " and a whole number" } else { "" });
            }
            (Kind::Pick(pick), if pick.is_relative() { Frame::ROW } else { frame }, ignores_nulls, 1)
        }
        (.., WindowFunctionDefinition::AggregateUDF(aggregate)) => {
            let kind = match (name, Fold::of(name, &types, output.data_type()), params.distinct) {
                ("count" | "regr_count", _, false) => Kind::Count,
                ("count" | "regr_count", _, true) => Kind::CountDistinct,
                (_, Some(fold @ Fold::Extreme { .. }), _) | (_, Some(fold), false) => Kind::Fold(fold),
                (.., is_distinct) => {
                    let builder = AggregateExprBuilder::new(Arc::clone(aggregate), arguments.clone());
                    let builder = builder.schema(Arc::clone(schema)).alias(name).with_ignore_nulls(ignores_nulls);
                    Kind::Other { aggregate: Arc::new(builder.build()?), is_distinct }
                }
            };
            let skips_nulls = !matches!(kind, Kind::Other { .. });
            (kind, frame, skips_nulls, arguments.len())
        }
        _ => return plan_err!("{name} cannot be computed over a window"),
    };
    let own = arguments.split_off(recorded);
    let fields: Vec<_> =
        types.into_iter().take(recorded).map(|data_type| Field::new("argument", data_type, true)).collect();
    let may_be_null = output.is_nullable() || !matches!(kind, Kind::Ranking(_) | Kind::Count | Kind::CountDistinct);
    Ok(Function {
        output: Arc::new(output.clone().with_nullable(may_be_null)),
        kind,
        frame,
        recorded: (arguments, Arc::new(Schema::new(fields))),
        own,
        filter: params.filter.as_deref().map(lower).transpose()?,
        skips_nulls,
    })
}
