//! What computes the new values of an update: SQL expressions, or the caller's function.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use chrono::{DateTime, Utc};
use foldhash::HashMap;
use icestitch_iceberg::{Formula, RowExpression, View, WindowFormula};
use icestitch_input::decode_extensions;
use icestitch_scan::{Column, Error, Result, batch, size_of_rows};

const OUTPUT_BYTES: u64 = 8 << 20;
const FIRST_BATCH_ROWS: u64 = 256;
const BATCH_GROWTH: u64 = 64;

/// Computes columns from a batch of input columns: one row of output for each row of input, in the same order.
///
/// It may be called on several threads at once, and in any order of batches.
pub trait BatchFunction: Send + Sync {
    /// The new columns for `inputs`. Its error reaches the caller unchanged, in [`Error::External`].
    fn call(&self, inputs: &RecordBatch) -> Result<RecordBatch, Box<dyn std::error::Error + Send + Sync>>;
}

impl<F> BatchFunction for F
where
    F: Fn(&RecordBatch) -> Result<RecordBatch, Box<dyn std::error::Error + Send + Sync>> + Send + Sync,
{
    fn call(&self, inputs: &RecordBatch) -> Result<RecordBatch, Box<dyn std::error::Error + Send + Sync>> {
        self(inputs)
    }
}

pub(crate) struct Values {
    pub(super) inputs: Vec<Column>,
    kind: Kind,
}

enum Kind {
    Sql(Vec<Assignment>),
    Function(SchemaRef, Arc<dyn BatchFunction>),
}

struct Assignment {
    output: FieldRef,
    /// Absent if it spans rows. Its values then come as one more input, after the columns.
    expression: Option<Arc<dyn RowExpression>>,
    /// The positions of its inputs among all of them.
    inputs: Vec<usize>,
}

impl Values {
    /// Every expression sees the values from before the update, as in SQL. It comes with those that span rows.
    pub(super) fn sql(
        view: &View,
        assignments: &[(String, String)],
        now: DateTime<Utc>,
    ) -> Result<(Self, Vec<Box<dyn WindowFormula>>)> {
        let (mut inputs, mut positions, mut windows) = (Vec::new(), HashMap::default(), Vec::new());
        let assign = |(name, sql): &(String, String)| {
            let formula = view.dialect.assignment(view, sql, now)?;
            let position = |input: &Column| {
                *positions.entry(input.id()).or_insert_with(|| {
                    inputs.push(input.clone());
                    inputs.len() - 1
                })
            };
            let inputs = formula.inputs().iter().map(position).collect();
            let (output, expression) = match formula {
                Formula::Row { expression, .. } => (Arc::clone(expression.output()), Some(expression)),
                Formula::Windowed(window) => (Arc::clone(windows.push_mut(window).output()), None),
            };
            Ok(Assignment { output: Arc::new(output.as_ref().clone().with_name(name)), expression, inputs })
        };
        let assignments = assignments.iter().map(assign).collect::<Result<_>>()?;
        Ok((Self { inputs, kind: Kind::Sql(assignments) }, windows))
    }

    pub(crate) fn function(inputs: Vec<Column>, function: Arc<dyn BatchFunction>) -> Self {
        Self { kind: Kind::Function(Column::schema(&inputs), function), inputs }
    }

    /// Hands the function its inputs under these names, by field id, whatever they are called now.
    pub(crate) fn with_names(mut self, names: &BTreeMap<String, i32>) -> Self {
        if let Kind::Function(schema, _) = &mut self.kind {
            let names: HashMap<i32, &String> = names.iter().map(|(name, id)| (*id, name)).collect();
            let named = schema.fields().iter().zip(&self.inputs).map(|(field, input)| {
                let name = names.get(&input.id()).copied().unwrap_or(field.name());
                field.as_ref().clone().with_name(name)
            });
            *schema = Arc::new(Schema::new(named.collect::<Vec<_>>()));
        }
        self
    }

    /// Adds the likely cause to the error of values that do not fit a column which they may have made.
    pub(crate) fn explain_misfit(&self, error: Error) -> Error {
        match (&self.kind, error) {
            (Kind::Function(..), Error::Input(cause)) => cause.kind().error(format!(
                "{cause}. A new column gets one type for all of the function's results; to choose another, make the \
                 column with `add_columns` first"
            )),
            (_, error) => error,
        }
    }

    pub(super) fn is_sql(&self) -> bool {
        matches!(self.kind, Kind::Sql(_))
    }

    pub(super) fn reads_clock(&self) -> bool {
        matches!(&self.kind, Kind::Sql(all) if all.iter().flat_map(|assignment| &assignment.expression).any(|expression| expression.reads_clock()))
    }

    /// The outputs, if they are known without computing any.
    pub(super) fn outputs(&self) -> Option<Vec<FieldRef>> {
        let Kind::Sql(assignments) = &self.kind else { return None };
        Some(assignments.iter().map(|assignment| Arc::clone(&assignment.output)).collect())
    }

    /// The outputs and their values, for `rows` rows of the inputs.
    pub(crate) fn compute(&self, inputs: Vec<ArrayRef>, rows: u64) -> Result<(Vec<FieldRef>, Vec<ArrayRef>)> {
        match &self.kind {
            Kind::Sql(assignments) => {
                let mut spanning = inputs[self.inputs.len()..].iter().cloned();
                let evaluate = |assignment: &Assignment| {
                    let own: Vec<_> = assignment.inputs.iter().map(|input| Arc::clone(&inputs[*input])).collect();
                    let given = || spanning.next().ok_or_else(|| Error::internal("a window got no values"));
                    let values =
                        assignment.expression.as_ref().map_or_else(given, |expression| expression.evaluate(&own, rows));
                    Ok((Arc::clone(&assignment.output), values?))
                };
                assignments.iter().map(evaluate).collect()
            }
            Kind::Function(schema, function) => {
                let result = function.call(&batch(schema, inputs, rows)?);
                let result = result.map_err(|error| error.downcast().map_or_else(Error::External, |ours| *ours))?;
                let result = decode_extensions(result)?;
                if result.num_rows() as u64 != rows && result.num_columns() > 0 {
                    let returned = result.num_rows();
                    return Err(Error::data(format!(
                        "the function returned {returned} rows for a batch of {rows}; it must return one for each"
                    )));
                }
                Ok((result.schema_ref().fields().to_vec(), result.columns().to_vec()))
            }
        }
    }
}

/// Nothing says how large computed values are, so the first batch is small and later ones grow up to a size in bytes.
pub(crate) struct BatchSize(AtomicU64);

impl Default for BatchSize {
    fn default() -> Self {
        Self(AtomicU64::new(FIRST_BATCH_ROWS))
    }
}

impl BatchSize {
    pub(crate) fn rows(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Learns from the `values` that a batch of `rows` gave.
    pub(crate) fn adapt(&self, values: &[ArrayRef], rows: u64) {
        let fitting = (OUTPUT_BYTES * rows / (size_of_rows(values) as u64).max(1)).max(1);
        self.0.store(fitting.min(self.rows().max(rows * BATCH_GROWTH)), Ordering::Relaxed);
    }
}
