//! DataFusion as the dialect of conditions, assignments and recipes.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use icestitch_iceberg::{Dialect, Formula, Resolve, RowExpression};
use icestitch_scan::{Columns, Filter, Result};

use crate::expr::{Condition, Expression, respell};
use crate::recipe::{parse_assignment, parse_formula};

/// Plans expressions with DataFusion, and guards them against its faults.
pub struct DataFusion;

impl Dialect for DataFusion {
    fn expression(&self, columns: &dyn Columns, sql: &str, now: DateTime<Utc>) -> Result<Arc<dyn RowExpression>> {
        Ok(Arc::new(Expression::parse(columns, sql, now)?))
    }

    fn filter(&self, columns: &dyn Columns, sql: &str, now: DateTime<Utc>) -> Result<Filter> {
        Condition::of(Expression::parse(columns, sql, now)?)
    }

    fn assignment(&self, columns: &dyn Columns, sql: &str, now: DateTime<Utc>) -> Result<Formula> {
        parse_assignment(sql, |name| columns.column(name), now)
    }

    fn formula(&self, sql: &str, resolve: Resolve) -> Result<Formula> {
        parse_formula(sql, resolve)
    }

    fn respell(&self, sql: &str, resolve: Resolve) -> Result<String> {
        respell(sql, resolve)
    }
}
