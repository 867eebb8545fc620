//! What versions ask of a SQL engine. A build may have none, and then only what uses SQL fails.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use chrono::{DateTime, Utc};
use icestitch_scan::{Column, Columns, Error, Filter, Result, RowStream, Workers};

/// Finds the column for a name in the text.
pub type Resolve<'a> = &'a mut dyn FnMut(&str) -> Result<Column>;

/// Plans SQL expressions. `now` is what `now()` gives.
pub trait Dialect: Send + Sync {
    fn expression(&self, _columns: &dyn Columns, _sql: &str, _now: DateTime<Utc>) -> Result<Arc<dyn RowExpression>> {
        Err(missing())
    }

    fn filter(&self, _columns: &dyn Columns, _sql: &str, _now: DateTime<Utc>) -> Result<Filter> {
        Err(missing())
    }

    /// As [`Self::expression`], with aggregates and window functions too.
    fn assignment(&self, _columns: &dyn Columns, _sql: &str, _now: DateTime<Utc>) -> Result<Formula> {
        Err(missing())
    }

    fn formula(&self, _sql: &str, _resolve: Resolve) -> Result<Formula> {
        Err(missing())
    }

    /// The text with the name of the column that `resolve` finds for each name.
    fn respell(&self, _sql: &str, _resolve: Resolve) -> Result<String> {
        Err(missing())
    }
}

/// The dialect of a build without a SQL engine.
pub struct NoSql;

impl Dialect for NoSql {}

fn missing() -> Error {
    Error::Unsupported("SQL needs the feature \"sql\" of icestitch, which this build lacks".into())
}

/// An expression over the columns of one row.
pub trait RowExpression: Send + Sync {
    fn inputs(&self) -> &[Column];

    /// The type of its values.
    fn output(&self) -> &FieldRef;

    /// Its values for `rows` rows, given those of its inputs.
    fn evaluate(&self, inputs: &[ArrayRef], rows: u64) -> Result<ArrayRef>;

    /// Whether its values depend on when it was planned.
    fn reads_clock(&self) -> bool;
}

/// Gives the values of the rows with these numbers.
pub type Gather = Box<dyn Fn(Range<u64>) -> Result<ArrayRef> + Send + Sync>;

/// An input along which a row's value depends only on the rows near it.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// Its place among the inputs.
    pub input: usize,
    /// How far below and above the row's own those rows' values may be: in the digits of a number, or in nanoseconds.
    pub reach: [i128; 2],
}

/// Streams the inputs of one part of a table.
pub type OpenPart<'a> = &'a (dyn Fn(usize) -> Result<RowStream> + Sync);

/// An expression with aggregates or window functions.
pub trait WindowFormula: Send + Sync {
    fn inputs(&self) -> &[Column];

    /// The type of its values.
    fn output(&self) -> &FieldRef;

    fn axes(&self) -> &[Axis];

    /// Its values as `stored`, for a table in this many parts. What exceeds the memory budget waits on disk.
    fn evaluate(&self, parts: usize, open: OpenPart, workers: Workers, stored: &FieldRef) -> Result<Gather>;
}

/// An expression that gives the same values whenever it gets the same rows.
pub enum Formula {
    Row {
        expression: Arc<dyn RowExpression>,
        /// Whether version 1 of derived columns may have given it other values.
        is_revised: bool,
    },
    Windowed(Box<dyn WindowFormula>),
}

impl Formula {
    pub fn inputs(&self) -> &[Column] {
        match self {
            Self::Row { expression, .. } => expression.inputs(),
            Self::Windowed(expression) => expression.inputs(),
        }
    }
}
