//! History, publishing and maintenance.

use std::time::Duration;

use icestitch::{Cluster, ExpireOptions};
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::table::{Commit, Table, Version};

crate::export!(maintain, restore, expire, publish, optimize);

#[pyfunction]
fn restore(py: Python<'_>, table: &Table, version: Version, discard_other_writes: bool) -> PyResult<Commit> {
    table.write(py, move |table, _| match discard_other_writes {
        true => table.restore_discarding_other_writes(version.at()?),
        false => table.restore(version.at()?),
    })
}

#[derive(FromPyObject)]
enum Age {
    Span(Duration),
    Text(String),
}

impl Age {
    fn parse(self) -> icestitch::Result<Duration> {
        match self {
            Self::Span(age) => Ok(age),
            Self::Text(text) => icestitch::parse_age(&text),
        }
    }
}

#[pyfunction]
fn expire(py: Python<'_>, table: &Table, older_than: Age, grace: Age, dry_run: bool) -> PyResult<String> {
    table.report(py, move |table| {
        table.expire(ExpireOptions::default().older_than(older_than.parse()?).grace(grace.parse()?).dry_run(dry_run))
    })
}

#[pyfunction]
fn maintain(
    py: Python<'_>,
    table: &Table,
    functions: Vec<(String, crate::data::Function, String)>,
    resume: Option<String>,
    older_than: Age,
) -> PyResult<String> {
    table.watch(py, move |table, call| {
        let expiry = ExpireOptions::default().older_than(older_than.parse()?);
        crate::table::json(&table.maintain(&crate::columns::bound(functions, resume, call), expiry)?)
    })
}

#[pyfunction]
fn publish(py: Python<'_>, table: &Table, columns: Option<Vec<String>>, engine: Option<Engine>) -> PyResult<Commit> {
    table.write(py, move |table, call| match engine {
        Some(engine) => engine.cluster(call).publish(&table.plan_publish(columns.as_deref())?),
        None => table.publish(columns.as_deref()),
    })
}

#[pyfunction]
fn optimize(py: Python<'_>, table: &Table, sort_by: Vec<String>, engine: Option<Engine>) -> PyResult<Commit> {
    table.write(py, move |table, call| match engine {
        Some(engine) => engine.cluster(call).optimize(&table.plan_optimize(&sort_by)?),
        None => table.optimize(&sort_by),
    })
}
