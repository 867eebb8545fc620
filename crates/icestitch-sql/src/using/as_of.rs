//! DuckDB's `a ASOF [LEFT] JOIN b ON a.k = b.k AND a.t >= b.t`, as the `MATCH_CONDITION` that DataFusion plans.
//!
//! That form keeps every row of the left side. So it is marked first, and the condition is taken out of `ON` once the
//! statement is parsed.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, JoinConstraint, JoinOperator, Value, visit_expressions};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use foldhash::HashMap;
use icestitch_scan::{Error, Result};

use super::scope::Scope;
use crate::expr::{binary, joined};
use crate::text::{Text, keyword};

/// Gives each such join `MATCH_CONDITION (true)` if it keeps the rows without a match, and `(false)` if not.
pub(crate) fn mark_as_of_joins(text: &mut Text) -> Result<()> {
    use Keyword::{ASOF, FULL, INNER, JOIN, LEFT, MATCH_CONDITION, ON, OUTER, RIGHT, USING};
    let (keywords, mut changes): (Vec<_>, _) = (text.tokens.iter().map(keyword).collect(), HashMap::default());
    let mut dropped = Vec::new();
    for start in (0..keywords.len()).filter(|at| keywords[*at] == ASOF) {
        let (keeps_all, join) = match keywords[start + 1..] {
            [JOIN, ..] => (false, start + 1),
            [side @ (LEFT | INNER), JOIN, ..] => (side == LEFT, start + 2),
            [LEFT, OUTER, JOIN, ..] => (true, start + 3),
            [RIGHT | FULL, ..] => return Err(Error::sql("in the SQL: an ASOF JOIN is inner or LEFT; swap its sides")),
            _ => continue,
        };
        let mut next = join + 1;
        while next < keywords.len() && !matches!(keywords[next], ON | USING | MATCH_CONDITION | JOIN) {
            next = text.closing(next).unwrap_or(next) + 1;
        }
        if let Some(word @ (ON | USING)) = keywords.get(next)
            && text.tokens[next - 1].token != Token::Period
        {
            changes.insert(next, format!("MATCH_CONDITION ({keeps_all}) {word:?}"));
        }
        dropped.push(start + 1..join);
    }
    let shift =
        |at: usize| at - dropped.iter().filter(|words| words.end <= at).map(ExactSizeIterator::len).sum::<usize>();
    let mut changes: HashMap<usize, String> = changes.into_iter().map(|(at, sql)| (shift(at), sql)).collect();
    dropped.into_iter().rev().for_each(|words| text.remove(words));
    text.expand(|at| changes.remove(&at))
}

/// Whether the join was marked, and if so whether it keeps the rows without a match.
pub(super) fn mark_of(join: &JoinOperator) -> Option<bool> {
    let JoinOperator::AsOf { match_condition: Expr::Value(mark), .. } = join else { return None };
    if let Value::Boolean(keeps_all) = mark.value { Some(keeps_all) } else { None }
}

/// Moves the comparison of times out of a marked join's `ON`. For an inner join, returns what only matched rows pass.
pub(super) fn settle(join: &mut JoinOperator, right: &Scope) -> Result<Option<Expr>> {
    use BinaryOperator::{And, Gt, GtEq, Lt, LtEq};
    let (Some(keeps_all), JoinOperator::AsOf { match_condition, constraint }) = (mark_of(join), join) else {
        return Ok(None);
    };
    let JoinConstraint::On(whole) = std::mem::replace(constraint, JoinConstraint::None) else { return Ok(None) };
    let (mut rest, mut times, mut keys) = (vec![whole.clone()], Vec::new(), Vec::new());
    while let Some(part) = rest.pop() {
        match part {
            Expr::Nested(inner) => rest.push(*inner),
            Expr::BinaryOp { left, op: And, right } => rest.extend([*right, *left]),
            Expr::BinaryOp { op: Gt | GtEq | Lt | LtEq, .. } => times.push(part),
            key => keys.push(key),
        }
    }
    let Ok([times]) = <[Expr; 1]>::try_from(times) else {
        return Err(Error::sql(
            "in the SQL: an ASOF JOIN needs exactly one comparison of times, such as a.at >= b.seen",
        ));
    };
    // A row without a match has NULL in every column of the right side, and must fail the condition by that.
    if !keeps_all && !keys.iter().chain([&times]).any(|part| is_null_without(part, right)) {
        return Err(Error::sql(
            "in the SQL: an inner ASOF JOIN compares a column of its right side; compute that time in a subquery",
        ));
    }
    *match_condition = match times {
        Expr::BinaryOp { left: theirs, op, right: ours } if reads(&theirs, right) && !reads(&ours, right) => {
            let mirrored = match op {
                Gt => Lt,
                GtEq => LtEq,
                Lt => Gt,
                _ => GtEq,
            };
            binary(*ours, mirrored, *theirs)
        }
        times => times,
    };
    if !keys.is_empty() {
        *constraint = JoinConstraint::On(joined(keys, &And));
    }
    Ok((!keeps_all).then_some(whole))
}

fn is_column_of(expr: &Expr, side: &Scope) -> bool {
    match expr {
        Expr::Identifier(name) => side.role(&name.value).is_some(),
        Expr::CompoundIdentifier(parts) => {
            (1..parts.len()).any(|end| side.relation(&parts[..end].to_vec().into()).is_some())
        }
        _ => false,
    }
}

fn reads(expr: &Expr, side: &Scope) -> bool {
    let visit = |part: &Expr| if is_column_of(part, side) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    visit_expressions(expr, visit).is_break()
}

/// Whether `expr` is sure to be NULL where the columns of `side` are.
fn is_null_without(expr: &Expr, side: &Scope) -> bool {
    use BinaryOperator::{Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Multiply, Plus};
    match expr {
        Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } | Expr::Cast { expr: inner, .. } => {
            is_null_without(inner, side)
        }
        Expr::BinaryOp { left, op: Eq | Gt | GtEq | Lt | LtEq | Plus | Minus | Multiply | Divide, right } => {
            is_null_without(left, side) || is_null_without(right, side)
        }
        _ => is_column_of(expr, side),
    }
}
