//! Plans a `SELECT`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SQLOptions;
use datafusion::sql::parser::Statement as Planned;
use datafusion::sql::sqlparser::ast::{SelectItem, SetExpr, Statement, visit_relations_mut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token};
use icestitch_iceberg::Scan;
use icestitch_scan::{Column, Columns, Error, Result};

use super::clauses::check_clauses;
use super::provider::Provider;
use super::relations::Mentions;
use super::search::Hits;
use super::statistics::Detail;
use super::{Context, refused};
use crate::correlated::{check_subqueries, rename_join_columns};
use crate::error::{from_datafusion, missing_column};
use crate::expr::{UNPLANNED_SUBQUERY, normalize};
use crate::query::Query;
use crate::relation::{Providers, Relation};
use crate::session::{runtime, session, wait};
use crate::spelling::{Words, fold, implies_columns};
use crate::text::Text;
use crate::using::{mark_as_of_joins, spell_out};

/// DataFusion's names have at most a catalog, a schema and a table.
const NAME_PARTS: usize = 3;

/// The table that a query finds rows of for a write.
pub(super) struct Addressed {
    /// Every mention of the table reads this version.
    pub(super) scan: Scan,
    /// The end of the mention that has the column with the addresses of its rows.
    pub(super) place: Location,
    pub(super) column: Column,
}

impl Context<'_> {
    pub(super) fn query(&self, text: &Text) -> Result<Query> {
        self.query_with(text, None)
    }

    pub(super) fn query_with(&self, text: &Text, written_table: Option<&Addressed>) -> Result<Query> {
        use Keyword::{EXPLAIN, NoKeyword, SELECT, VALUES, WITH};
        if !matches!(text.first_keyword(), SELECT | WITH | VALUES | EXPLAIN | NoKeyword) {
            return Err(refused());
        }
        let text = &mut text.clone();
        let searches = self.take_searches(text)?;
        mark_as_of_joins(text)?;
        let written = text.parse()?;
        match &written {
            Statement::Query(_) => {}
            Statement::Explain { statement, .. } if matches!(**statement, Statement::Query(_)) => {}
            _ => return Err(refused()),
        }
        check_clauses(&written)?;
        let (mentions, words) = (Mentions::of(&written), Words::of(text));
        let relations = self.relations(&mentions, text, searches, written_table.map(|table| &table.scan))?;
        let every_column = mentions.every_column || implies_columns(text);
        let detail = if relations.len() > 1 { Detail::Estimates } else { Detail::RowCount };
        let mut providers = BTreeMap::new();
        for Relation { place, scan, search, .. } in &relations {
            let mut columns = if every_column { scan.columns()? } else { words.columns(&scan.view)? };
            columns.extend(written_table.filter(|table| table.place == *place).map(|table| table.column.clone()));
            let provider: Arc<dyn TableProvider> = match search {
                Some(search) => Arc::new(Hits::new(search, &columns)?),
                None => Arc::new(Provider::new(scan.clone(), columns, detail)),
            };
            providers.insert(*place, provider);
        }
        let (mut statement, providers) = (words.respell(text, &relations).parse()?, Providers(providers));
        let ControlFlow::<Infallible>::Continue(()) = visit_relations_mut(&mut statement, |name| {
            name.0.drain(..name.0.len().saturating_sub(NAME_PARTS));
            ControlFlow::Continue(())
        });
        normalize(&mut statement)?;
        spell_out(&mut statement, text, &providers)?;
        let planning = runtime()?.spawn(plan(statement, providers));
        let (session, plan) = wait(&*self.observer, planning)?.map_err(Error::internal)?.map_err(|error| {
            let unknown = missing_column(&error).and_then(|column| unknown_column(column, &relations, text));
            unknown.unwrap_or_else(|| from_datafusion(error))
        })?;
        let schema = result_schema(&plan, &written);
        let views = relations.into_iter().map(|relation| relation.scan.view).collect();
        Ok(Query { plan: Arc::new((session, plan)), schema, observer: Arc::clone(&self.observer), views })
    }
}

async fn plan(statement: Statement, providers: Providers) -> Result<(SessionState, LogicalPlan), DataFusionError> {
    let mut session = session();
    session.register_relation_planner(Arc::new(providers))?;
    let plan = session.statement_to_plan(Planned::Statement(Box::new(statement))).await?;
    SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false).verify_plan(&plan)?;
    check_subqueries(&plan)?;
    let plan = rename_join_columns(plan)?;
    // Every name is resolved by now, so a column goes missing only where a subquery becomes a join.
    let plan = session.optimize(&plan).map_err(|error| match missing_column(&error) {
        Some(_) => DataFusionError::Plan(UNPLANNED_SUBQUERY.into()),
        None => error,
    })?;
    // Dealing batches out to threads loses the order of a scan, which is worth it only for heavier operators.
    let is_heavy = |node: &LogicalPlan| {
        use LogicalPlan::{Aggregate, Join, Sort, Window};
        Ok(matches!(node, Aggregate(_) | Join(_) | Sort(_) | Window(_)))
    };
    session.config_mut().options_mut().optimizer.enable_round_robin_repartition = plan.exists(is_heavy)?;
    Ok((session, plan))
}

/// The table's own error, with its hints, if it is clear which table lacks the column.
fn unknown_column(column: &datafusion::common::Column, relations: &[Relation], text: &Text) -> Option<Error> {
    let qualifier = column.relation.as_ref().map(|relation| fold(relation.table()));
    let mut meant = relations.iter().filter(|one| qualifier.as_ref().is_none_or(|name| *name == fold(&one.qualifier)));
    let view = &meant.next().filter(|_| meant.next().is_none())?.scan.view;
    let error = view.column(&column.name).err()?;
    let is_quoted = |token: &Token| matches!(token, Token::Word(word) if word.quote_style == Some('"') && word.value == column.name);
    Some(match text.tokens.iter().any(|token| is_quoted(&token.token)) {
        true => Error::argument(format!("{error} (text goes in single quotes)")),
        false => error,
    })
}

/// The plan's columns, with aliases spelled as they were written.
fn result_schema(plan: &LogicalPlan, written: &Statement) -> SchemaRef {
    let mut body = if let Statement::Query(query) = written { Some(&*query.body) } else { None };
    while let Some(SetExpr::SetOperation { left, .. }) = body {
        body = Some(left);
    }
    let items = if let Some(SetExpr::Select(select)) = body { &select.projection[..] } else { &[] };
    let fields = plan.schema().fields().iter().enumerate().map(|(index, field)| {
        let name = match items.get(index) {
            Some(SelectItem::ExprWithAlias { alias, .. }) if fold(&alias.value) == fold(field.name()) => &alias.value,
            _ => field.name(),
        };
        // DataFusion's operators do not always agree with its plans on what can be NULL.
        Field::clone(field).with_name(name).with_nullable(true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
