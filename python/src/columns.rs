//! Writes of columns.

use std::collections::BTreeMap;

use icestitch::{AsOf, Derive, Functions, Tolerance, Update};
use pyo3::prelude::*;

use crate::data::{Data, Function};
use crate::engine::Engine;
use crate::table::{Commit, Table, commit};

crate::export!(update, merge, derive, refresh, families);

#[derive(FromPyObject)]
struct Backfill {
    function: Function,
    inputs: Option<Vec<String>>,
    /// The fingerprint under which finished files are kept.
    resume: Option<String>,
}

#[derive(FromPyObject)]
enum Values {
    Sql(Vec<(String, String)>),
    Function(Backfill),
}

#[derive(FromPyObject)]
enum Recipe {
    Sql(String),
    /// With the fingerprint of its code.
    Function(Backfill, String),
}

#[pyfunction]
fn update(
    py: Python<'_>,
    table: &Table,
    values: Values,
    filter: Option<String>,
    declassify: bool,
    engine: Option<Engine>,
) -> PyResult<Commit> {
    table.write(py, move |table, call| {
        let update = filter.into_iter().fold(table.update().declassify(declassify), Update::filter);
        let update = match values {
            Values::Sql(assignments) => {
                assignments.into_iter().fold(update, |update, (name, sql)| update.set(name, sql))
            }
            Values::Function(Backfill { function, inputs, resume }) => {
                resume.into_iter().fold(update.apply(inputs, function.bind(call)), Update::resumable)
            }
        };
        match engine {
            Some(engine) => engine.update(call, update),
            None => update.execute(),
        }
    })
}

/// The table's column, the data's, and the tolerance.
#[derive(FromPyObject)]
struct Times(String, String, Option<Reach>);

#[derive(FromPyObject)]
enum Reach {
    Time(std::time::Duration),
    Number(f64),
    Text(String),
}

#[pyfunction]
fn merge(
    py: Python<'_>,
    table: &Table,
    data: Data,
    on: Option<Vec<String>>,
    as_of: Option<Times>,
) -> PyResult<(Commit, u64)> {
    let merged = table.watch(py, move |table, call| {
        let data = data.open(call, || table.merge_destination())?.0;
        let Some(Times(at, seen, tolerance)) = as_of else { return table.merge(data, &on.unwrap_or_default()) };
        let tolerance = tolerance.map(|given| match given {
            Reach::Time(span) => Ok(Tolerance::Time(span)),
            Reach::Number(span) => Ok(Tolerance::Number(span)),
            Reach::Text(text) => text.parse(),
        });
        let as_of = tolerance.transpose()?.into_iter().fold(AsOf::new(at, seen), AsOf::tolerance);
        table.merge_as_of(data, &on.into_iter().fold(as_of, AsOf::on))
    })?;
    Ok((commit(merged.commit), merged.unmatched))
}

#[pyfunction]
fn derive(py: Python<'_>, table: &Table, column: String, recipe: Recipe, engine: Option<Engine>) -> PyResult<Commit> {
    table.write(py, move |table, call| {
        let derive = match recipe {
            Recipe::Sql(sql) => table.derive(column, sql),
            Recipe::Function(Backfill { function, inputs, resume }, code) => {
                let derive = table.derive_with(column, inputs, function.bind(call)).fingerprint(code);
                resume.into_iter().fold(derive, Derive::resumable)
            }
        };
        match engine {
            Some(engine) => engine.derive(call, derive),
            None => derive.execute(),
        }
    })
}

/// Each function comes after its column, and before the fingerprint of its code.
#[pyfunction]
fn refresh(
    py: Python<'_>,
    table: &Table,
    functions: Vec<(String, Function, String)>,
    resume: Option<String>,
    engine: Option<Engine>,
) -> PyResult<Commit> {
    table.write(py, move |table, call| {
        let all = bound(functions, resume, call);
        match engine {
            Some(engine) => engine.refresh(call, &table, all),
            None => table.refresh(&all),
        }
    })
}

/// Each function has its column before it, and the name of its code after it.
pub fn bound(
    functions: Vec<(String, Function, String)>,
    resume: Option<String>,
    call: &std::sync::Arc<crate::call::Call>,
) -> Functions {
    let start = resume.into_iter().fold(Functions::default(), Functions::resumable);
    functions
        .into_iter()
        .fold(start, |all, (column, function, code)| all.with(&column, function.bind(call)).fingerprint(column, code))
}

#[derive(FromPyObject, IntoPyObject)]
pub struct Family {
    columns: Vec<String>,
    mode: String,
    location: Option<String>,
    compression: Option<String>,
    storage_class: Option<String>,
}

impl Family {
    pub fn parse(self) -> icestitch::Result<icestitch::Family> {
        let mut family = icestitch::Family::new(self.columns).mode(self.mode.parse()?);
        (family.location, family.compression, family.storage_class) =
            (self.location, self.compression, self.storage_class);
        Ok(family)
    }

    fn of(family: icestitch::Family) -> Self {
        let icestitch::Family { columns, mode, location, compression, storage_class, .. } = family;
        Self { columns, mode: mode.to_string(), location, compression, storage_class }
    }
}

#[pyfunction]
fn families(py: Python<'_>, table: &Table) -> PyResult<BTreeMap<String, Family>> {
    let families = table.quick(py, |table| table.families())?;
    Ok(families.into_iter().map(|(name, family)| (name, Family::of(family))).collect())
}
