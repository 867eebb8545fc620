//! Spells out joins with `USING` and `NATURAL`. DataFusion takes their key from whichever side comes first in the
//! alphabet, so an outer join would give NULL for a row that only the other side has.

mod as_of;
mod from;
mod scope;

pub(crate) use as_of::mark_as_of_joins;

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, ObjectName, OrderBy, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    SetExpr, SetQuantifier, Statement, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Span;
use from::renamed;
use icestitch_scan::{Error, Result};
use scope::{Role, Scope, excluded, quoted};

use crate::error::syntax;
use crate::expr::joined;
use crate::relation::{Providers, identifiers};
use crate::spelling::fold;
use crate::text::{Text, keyword};

/// The names of the columns of a query, unless a function hides them.
type Names = Option<Vec<String>>;

/// Also completes the name in `t.*`, which DataFusion takes only with its namespace.
pub(super) fn spell_out(statement: &mut Statement, text: &Text, providers: &Providers) -> Result<()> {
    let has_using = text.tokens.iter().any(|token| matches!(keyword(token), Keyword::USING | Keyword::NATURAL));
    let mut spellings = foldhash::HashMap::default();
    let schemas: Vec<_> = providers.0.values().map(|provider| provider.schema()).collect();
    let mut names = schemas.iter().flat_map(|schema| schema.fields()).map(|field| field.name());
    let has_twins = names.any(|name| *spellings.entry(fold(name)).or_insert(name) != name);
    Binder {
        providers,
        has_using,
        has_twins,
        unnamed: 0,
        common_tables: Vec::new(),
        scopes: Vec::new(),
        matched: Vec::new(),
    }
    .expressions(statement)
}

struct Binder<'a> {
    providers: &'a Providers,
    /// If so, each subquery without an alias gets one, by which its columns can be named.
    has_using: bool,
    /// Whether two columns differ only in letter case, so that a name must be spelled as its own scope has it.
    has_twins: bool,
    unnamed: usize,
    common_tables: Vec<(String, Names)>,
    /// The innermost is last.
    scopes: Vec<Scope>,
    /// The conditions of the inner as-of joins in the `FROM` clauses that are being bound.
    matched: Vec<Expr>,
}

impl Binder<'_> {
    fn within<T>(&mut self, scope: Scope, work: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(scope);
        let result = work(self);
        self.scopes.pop();
        result
    }

    fn columns_of(&self, table: &ObjectName) -> Names {
        let name = identifiers(table).pop()?;
        match self.providers.0.get(&name.span.end) {
            Some(provider) => Some(provider.schema().fields().iter().map(|field| field.name().clone()).collect()),
            None => self.common_tables.iter().rfind(|(defined, _)| *defined == fold(&name.value))?.1.clone(),
        }
    }

    /// The value of the key that an unqualified name means, if it means one.
    fn key(&self, name: &str) -> Option<&Expr> {
        match self.scopes.iter().rev().filter(|_| self.has_using).find_map(|scope| scope.role(name))? {
            Role::Key(value) => Some(value),
            _ => None,
        }
    }

    fn expressions(&mut self, tree: &mut impl VisitMut) -> Result<()> {
        let mut visitor = Expressions { binder: self, members: Vec::new(), bound: None };
        tree.visit(&mut visitor).break_value().map_or(Ok(()), Err)
    }

    fn query(&mut self, query: &mut Query) -> Result<Names> {
        let defined = self.common_tables.len();
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let names = self.query(&mut table.query)?;
            self.common_tables.push((fold(&table.alias.name.value), renamed(&table.alias, names)));
        }
        let names = self.body(&mut query.body, query.order_by.as_mut())?;
        self.expressions(&mut query.pipe_operators)?;
        self.common_tables.truncate(defined);
        Ok(names.filter(|_| query.pipe_operators.is_empty()))
    }

    fn body(&mut self, body: &mut SetExpr, order: Option<&mut OrderBy>) -> Result<Names> {
        use SetQuantifier::{AllByName, ByName, DistinctByName};
        match body {
            SetExpr::Select(select) => self.select(select, order),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, set_quantifier, .. } => {
                let (left, right) = (self.body(left, None)?, self.body(right, None)?);
                if !matches!(set_quantifier, ByName | AllByName | DistinctByName) {
                    return Ok(left);
                }
                let clashes =
                    |name: &&String| left.iter().flatten().any(|ours| ours != *name && fold(ours) == fold(name));
                if let Some(name) = right.iter().flatten().find(clashes) {
                    return Err(Error::sql(format!("in the SQL: the sides of BY NAME spell {name:?} in two ways")));
                }
                let more = |(left, right): (Vec<String>, Vec<String>)| {
                    left.iter().chain(right.iter().filter(|name| !left.contains(name))).cloned().collect()
                };
                Ok(left.zip(right).map(more))
            }
            SetExpr::Values(values) => {
                self.expressions(values)?;
                Ok(values.rows.first().map(|row| (1..=row.len()).map(|number| format!("column{number}")).collect()))
            }
            _ => Ok(None),
        }
    }

    fn select(&mut self, select: &mut Select, order: Option<&mut OrderBy>) -> Result<Names> {
        let (mut from, mut scope) = (std::mem::take(&mut select.from), Scope::default());
        let outer = self.matched.len();
        for tables in &mut from {
            let joined = self.joins(tables, &scope)?;
            scope.0.extend(joined.0);
        }
        let (names, matched) = (output_names(&select.projection, &scope), self.matched.split_off(outer));
        self.within(scope.clone(), |binder| {
            binder.keep_names(&mut select.projection);
            binder.expressions(select)?;
            // In `ORDER BY`, the names of the result come first.
            let result = Scope(vec![scope::Relation::new(Vec::new(), names.clone())]);
            order.map_or(Ok(()), |order| binder.within(result, |binder| binder.expressions(order)))
        })?;
        for item in std::mem::take(&mut select.projection) {
            if let SelectItem::Wildcard(options) = &item {
                scope.check_options(options)?;
            }
            match item {
                SelectItem::Wildcard(options) if scope.has_keys() => {
                    select.projection.extend(scope.wildcards(&options))
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    let whole = scope.relation(&name).map_or(name, |relation| relation.qualifier.clone().into());
                    let whole = SelectItemQualifiedWildcardKind::ObjectName(whole);
                    select.projection.push(SelectItem::QualifiedWildcard(whole, options));
                }
                item => select.projection.push(item),
            }
        }
        select.from = from;
        if !matched.is_empty() {
            let conditions =
                matched.into_iter().chain(select.selection.take()).map(|condition| Expr::Nested(Box::new(condition)));
            select.selection = Some(joined(conditions.collect::<Vec<_>>(), &BinaryOperator::And));
        }
        Ok(names.filter(|_| !scope.0.iter().any(|relation| relation.is_opaque) || !has_wildcard(&select.projection)))
    }

    /// Names a selected key as it was written. One side's column of that name, beside it, gets its position added,
    /// since DataFusion takes no name twice.
    fn keep_names(&self, items: &mut [SelectItem]) {
        let key = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some((name.value.clone(), self.key(&name.value)?)),
            _ => None,
        };
        let keys: Vec<_> = items.iter().filter_map(key).collect();
        let value_of = |name: &str| keys.iter().find(|(key, _)| key == name).map(|(_, value)| *value);
        for (position, item) in items.iter_mut().enumerate() {
            let SelectItem::UnnamedExpr(expr) = item else { continue };
            let alias = match expr {
                Expr::Identifier(name) if let Some(Expr::Function(_)) = value_of(&name.value) => quoted(&name.value),
                Expr::CompoundIdentifier(parts)
                    if let Some(name) = parts.last().filter(|name| value_of(&name.value).is_some()) =>
                {
                    quoted(&format!("{}_{position}", name.value))
                }
                _ => continue,
            };
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

fn has_wildcard(items: &[SelectItem]) -> bool {
    items.iter().any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)))
}

fn output_names(items: &[SelectItem], scope: &Scope) -> Names {
    let mut names = Vec::new();
    for item in items {
        let (all, options): (Vec<_>, _) = match item {
            SelectItem::Wildcard(options) => (scope.names().collect(), options),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                (scope.relation(name)?.columns.iter().map(|column| &column.name).collect(), options)
            }
            SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                names.push(name.value.clone());
                continue;
            }
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                names.extend(parts.last().map(|name| name.value.clone()));
                continue;
            }
            // DataFusion spells it in its own way, so a natural join on it fails.
            other => {
                names.push(other.to_string());
                continue;
            }
        };
        let excluded = excluded(options);
        names.extend(all.into_iter().filter(|name| excluded.iter().all(|other| other.value != **name)).cloned());
    }
    Some(names)
}

fn select_all() -> Result<Box<Query>> {
    Parser::new(&GenericDialect).try_with_sql("SELECT *").and_then(|mut parser| parser.parse_query()).map_err(syntax)
}

/// Puts the value of each key in place of its name.
struct Expressions<'a, 'b> {
    binder: &'a mut Binder<'b>,
    /// Where the text names a member of a struct, which is no column.
    members: Vec<Span>,
    /// A subquery that is done, and is kept from the visitor until that leaves it.
    bound: Option<Query>,
}

impl VisitorMut for Expressions<'_, '_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        match self.binder.query(query).and_then(|_| select_all()) {
            Ok(stand_in) => self.bound = Some(std::mem::replace(query, *stand_in)),
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(bound) = self.bound.take() {
            *query = bound;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::CompoundFieldAccess { access_chain, .. } => {
                self.members.extend(access_chain.iter().filter_map(|access| match access {
                    AccessExpr::Dot(Expr::Identifier(member)) => Some(member.span),
                    _ => None,
                }));
            }
            Expr::Identifier(name) if self.members.contains(&name.span) => {}
            Expr::Identifier(name) if let Some(value) = self.binder.key(&name.value) => *expr = value.clone(),
            Expr::Identifier(name) if self.binder.has_twins => {
                let nearest = self.binder.scopes.iter().rfind(|scope| scope.role(&name.value).is_some());
                if let Some(spelling) = nearest.and_then(|scope| scope.spelling(&name.value)) {
                    name.value.clone_from(spelling);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
