//! Finds the scope of a `FROM` clause, and gives its joins an `ON`.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Join, JoinConstraint, JoinOperator, SetExpr, TableAlias, TableFactor, TableWithJoins,
};
use icestitch_scan::{Error, Result};

use super::scope::{Relation, Role, Scope, quoted};
use super::{Binder, as_of, select_all};
use crate::expr::{binary, call, joined};
use crate::relation::identifiers;
use crate::spelling::fold;

/// Whose value the key of a join has, and whose columns the result has.
#[derive(Clone, Copy)]
enum Kept {
    LeftKey,
    RightKey,
    EitherKey,
    LeftSide,
    RightSide,
}

impl Binder<'_> {
    /// `before` has the relations that a lateral subquery may use.
    pub(super) fn joins(&mut self, tables: &mut TableWithJoins, before: &Scope) -> Result<Scope> {
        let (outer, mut scope) = (self.matched.len(), self.factor(&mut tables.relation, before)?);
        use JoinOperator::{FullOuter, Right, RightAnti, RightOuter, RightSemi};
        for join in &mut tables.joins {
            let earlier = self.matched.len();
            let right = self.factor(&mut join.relation, &Scope([&before.0[..], &scope.0].concat()))?;
            // Their conditions go into `WHERE`, which would also drop the rows that an outer join adds.
            let keeps_left =
                !matches!(join.join_operator, Right(_) | RightOuter(_) | FullOuter(_) | RightSemi(_) | RightAnti(_));
            if self.matched.len() > if keeps_left { earlier } else { outer } {
                return Err(Error::sql("in the SQL: put this ASOF JOIN in a subquery, or make it an ASOF LEFT JOIN"));
            }
            scope = self.join(scope, right.clone(), join)?;
            self.matched.extend(as_of::settle(&mut join.join_operator, &right)?);
        }
        Ok(scope)
    }

    fn join(&mut self, mut left: Scope, mut right: Scope, join: &mut Join) -> Result<Scope> {
        use JoinOperator::{Anti, AsOf, CrossJoin, FullOuter, Inner, Left, LeftAnti, LeftOuter, LeftSemi};
        use JoinOperator::{Right, RightAnti, RightOuter, RightSemi, Semi};
        let operator = &mut join.join_operator;
        self.within(Scope([&left.0[..], &right.0].concat()), |binder| binder.expressions(operator))?;
        match operator {
            Semi(constraint) => *operator = LeftSemi(constraint.clone()),
            Anti(constraint) => *operator = LeftAnti(constraint.clone()),
            _ => {}
        }
        let is_as_of = as_of::mark_of(operator).is_some();
        let (constraint, kept) = match operator {
            JoinOperator::Join(on) | Inner(on) | Left(on) | LeftOuter(on) | CrossJoin(on) => (on, Kept::LeftKey),
            AsOf { constraint, .. } => (constraint, Kept::LeftKey),
            Right(on) | RightOuter(on) => (on, Kept::RightKey),
            FullOuter(on) => (on, Kept::EitherKey),
            LeftSemi(on) | LeftAnti(on) => (on, Kept::LeftSide),
            RightSemi(on) | RightAnti(on) => (on, Kept::RightSide),
            _ => return Err(Error::sql("in the SQL: this kind of join is not supported")),
        };
        if let Some(keys) = keys(constraint, &left, &right)? {
            let mut equalities = Vec::new();
            for (key, later) in keys.iter().zip((0..keys.len()).rev()) {
                let ((ours, our_role), (theirs, their_role)) = (left.key(key, "left")?, right.key(key, "right")?);
                let comparison = if is_as_of && later == 0 { BinaryOperator::GtEq } else { BinaryOperator::Eq };
                equalities.push(binary(ours.clone(), comparison, theirs.clone()));
                let value = match kept {
                    Kept::LeftKey => ours,
                    Kept::RightKey => theirs,
                    Kept::EitherKey => call("coalesce", [ours, theirs]),
                    Kept::LeftSide | Kept::RightSide => continue,
                };
                (*our_role, *their_role) = (Role::Key(Box::new(value)), Role::Hidden);
            }
            *constraint = JoinConstraint::On(joined(equalities, &BinaryOperator::And));
        }
        Ok(match kept {
            Kept::LeftSide => left,
            Kept::RightSide => right,
            _ => Scope([left.0, right.0].concat()),
        })
    }

    fn factor(&mut self, factor: &mut TableFactor, before: &Scope) -> Result<Scope> {
        let (alias, name, columns) = match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joins(table_with_joins, before),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut subquery = select_all()?;
                if let SetExpr::Select(select) = &mut *subquery.body {
                    select.from = vec![TableWithJoins::clone(table_with_joins)];
                }
                *factor = TableFactor::Derived { lateral: false, subquery, alias: alias.take(), sample: None };
                return self.factor(factor, before);
            }
            TableFactor::Table { name, alias, args: None, .. } => (alias, Some(&*name), self.columns_of(name)),
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                let seen = if *lateral { before.clone() } else { Scope::default() };
                (alias, None, self.within(seen, |binder| binder.query(subquery))?)
            }
            other => {
                self.within(before.clone(), |binder| binder.expressions(other))?;
                match other {
                    TableFactor::Table { alias, .. }
                    | TableFactor::Function { alias, .. }
                    | TableFactor::UNNEST { alias, .. } => (alias, None, None),
                    _ => return Err(Error::sql("in the SQL: this kind of relation is not supported")),
                }
            }
        };
        if self.has_using && alias.is_none() && name.is_none() {
            self.unnamed += 1;
            let name = quoted(&format!("subquery {}", self.unnamed));
            *alias = Some(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
        }
        let (qualifier, columns) = match alias {
            Some(alias) => (vec![alias.name.clone()], renamed(alias, columns)),
            None => (name.into_iter().flat_map(identifiers).cloned().collect(), columns),
        };
        Ok(Scope(vec![Relation::new(qualifier, columns)]))
    }
}

pub(super) fn renamed(alias: &TableAlias, columns: Option<Vec<String>>) -> Option<Vec<String>> {
    match &alias.columns[..] {
        [] => columns,
        given => Some(given.iter().map(|column| column.name.value.clone()).collect()),
    }
}

/// The names that a join with `USING` or `NATURAL` equates.
fn keys(constraint: &JoinConstraint, left: &Scope, right: &Scope) -> Result<Option<Vec<String>>> {
    Ok(Some(match constraint {
        JoinConstraint::Using(names) => names.iter().flat_map(identifiers).map(|name| name.value.clone()).collect(),
        JoinConstraint::Natural if left.0.iter().chain(&right.0).any(|relation| relation.is_opaque) => {
            return Err(Error::sql("in the SQL: a NATURAL join of a function needs an alias with its columns"));
        }
        JoinConstraint::Natural => {
            let theirs: foldhash::HashSet<String> = right.names().map(|name| fold(name)).collect();
            left.names().filter(|name| theirs.contains(&fold(name))).cloned().collect()
        }
        JoinConstraint::On(_) | JoinConstraint::None => return Ok(None),
    }))
}
