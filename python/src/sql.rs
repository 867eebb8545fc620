//! SQL statements.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use icestitch::SqlOutput;
use pyo3::prelude::*;
use pyo3_arrow::PyRecordBatch;

use crate::call::{Call, quick, watch};
use crate::catalog::Catalog;
use crate::stream::Stream;
use crate::table::{Commit, Table, commit};

/// A query that can be run, or a write that has been.
#[pyclass(frozen, module = "icestitch._native")]
pub struct Statement {
    output: SqlOutput,
    /// A query goes on reporting to the call that planned it.
    call: Arc<Call>,
}

#[pymethods]
impl Statement {
    #[new]
    fn new(py: Python<'_>, catalog: &Catalog, text: String) -> PyResult<Self> {
        let catalog = catalog.0.clone();
        watch(py, move |call| {
            Ok(Self { output: catalog.sql_with_observer(&text, call.observer())?, call: Arc::clone(call) })
        })
    }

    /// The text with the one row of `values` in the place of its parameters.
    #[staticmethod]
    fn bind(py: Python<'_>, text: &str, values: PyRecordBatch) -> PyResult<String> {
        quick(py, |_| icestitch::with_parameters(text, &values.into_inner()))
    }

    /// The table that an `UPDATE` names.
    #[staticmethod]
    fn target(py: Python<'_>, catalog: &Catalog, text: &str) -> PyResult<Option<Table>> {
        quick(py, |_| Ok(catalog.0.sql_target(text)?.map(Table)))
    }

    fn commit(&self) -> Option<Commit> {
        match &self.output {
            SqlOutput::Commit(done) => Some(commit(*done)),
            SqlOutput::Rows(_) => None,
        }
    }

    fn schema(&self, py: Python<'_>) -> PyResult<Stream> {
        match &self.output {
            SqlOutput::Rows(query) => Ok(Stream::empty(query.schema())),
            SqlOutput::Commit(_) => self.stream(py),
        }
    }

    fn stream(&self, py: Python<'_>) -> PyResult<Stream> {
        quick(py, |_| match &self.output {
            SqlOutput::Rows(query) => Ok(Stream::new(query.schema(), query.batches()?, Some(&self.call))),
            SqlOutput::Commit(done) => {
                let row = [
                    ("version", done.version),
                    ("rows", done.rows as i64),
                    ("bytes_written", done.bytes_written as i64),
                ];
                let row = row.map(|(name, value)| (name, Arc::new(Int64Array::from(vec![value])) as ArrayRef));
                Ok(Stream::of(RecordBatch::try_from_iter(row)?))
            }
        })
    }
}
