//! Table handles, and writes of whole rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use icestitch::{At, Error, Result};
use pyo3::prelude::*;
use serde::Serialize;

use crate::call::{Call, quick, watch};
use crate::data::Data;
use crate::stream::Stream;

crate::export!(open, inspect, at, name, schema, describe, traffic, append, upsert, get);

/// The version, the rows and the bytes written.
pub type Commit = (i64, u64, u64);

pub fn commit(commit: icestitch::Commit) -> Commit {
    (commit.version, commit.rows, commit.bytes_written)
}

pub fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::Internal(error.to_string()))
}

#[pyclass(frozen, module = "icestitch._native")]
pub struct Table(pub icestitch::Table);

impl Table {
    pub fn quick<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(icestitch::Table) -> Result<T> + Send,
    ) -> PyResult<T> {
        quick(py, |call| work(self.0.with_observer(call.observer())))
    }

    pub fn watch<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(icestitch::Table, &Arc<Call>) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let table = self.0.clone();
        watch(py, move |call| work(table.with_observer(call.observer()), call))
    }

    pub fn write(
        &self,
        py: Python<'_>,
        work: impl FnOnce(icestitch::Table, &Arc<Call>) -> Result<icestitch::Commit> + Send + 'static,
    ) -> PyResult<Commit> {
        self.watch(py, work).map(commit)
    }

    /// The result as JSON, from which Python builds its own classes.
    pub fn report<T: Serialize>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(icestitch::Table) -> Result<T> + Send + 'static,
    ) -> PyResult<String> {
        self.watch(py, |table, _| json(&work(table)?))
    }
}

#[derive(FromPyObject)]
pub enum Version {
    Number(i64),
    Tag(String),
    /// Microseconds since 1970.
    Time((i64,)),
}

impl Version {
    pub fn at(self) -> Result<At> {
        Ok(match self {
            Self::Number(version) => At::Version(version),
            Self::Tag(tag) => At::Tag(tag),
            Self::Time((micros,)) => At::Time(
                chrono::DateTime::from_timestamp_micros(micros)
                    .ok_or_else(|| Error::argument("the time is out of range"))?,
            ),
        })
    }
}

#[pyfunction]
fn open(py: Python<'_>, location: String, properties: BTreeMap<String, String>) -> PyResult<Table> {
    watch(py, move |_| icestitch::Table::open(&location, properties).map(Table))
}

/// The description as text and as JSON.
#[pyfunction]
fn inspect(py: Python<'_>, location: String, properties: BTreeMap<String, String>) -> PyResult<(String, String)> {
    watch(py, move |_| {
        let inspection = icestitch::inspect(&location, properties)?;
        Ok((inspection.to_string(), json(&inspection)?))
    })
}

#[pyfunction]
fn at(py: Python<'_>, table: &Table, version: Version) -> PyResult<Table> {
    table.quick(py, |table| table.at(version.at()?).map(Table))
}

#[pyfunction]
fn name(table: &Table) -> Option<String> {
    table.0.name().map(ToString::to_string)
}

#[pyfunction]
fn schema(py: Python<'_>, table: &Table) -> PyResult<Stream> {
    table.quick(py, |table| table.schema().map(Stream::empty))
}

#[derive(IntoPyObject)]
struct Description {
    format: &'static str,
    identity: String,
    location: String,
    metadata_location: String,
    address: String,
    format_version: Option<u8>,
    properties: BTreeMap<String, String>,
}

#[pyfunction]
fn describe(py: Python<'_>, table: &Table) -> PyResult<Description> {
    table.quick(py, |table| {
        let icestitch::Description { address, format, format_version, identity, location, properties, .. } =
            table.describe()?;
        Ok(Description {
            format,
            format_version,
            identity,
            location,
            metadata_location: table.metadata_location()?,
            address,
            properties,
        })
    })
}

#[pyfunction]
fn traffic(table: &Table) -> (u64, u64, u64, u64, u64) {
    let traffic = table.0.traffic();
    (traffic.requests, traffic.bytes_read, traffic.bytes_written, traffic.files_opened, traffic.bytes_from_cache)
}

#[pyfunction]
fn append(py: Python<'_>, table: &Table, data: Data) -> PyResult<Commit> {
    table.write(py, move |table, call| table.append(data.open(call, || table.append_destination())?.0))
}

/// The commit, the rows inserted and those updated.
#[pyfunction]
fn upsert(py: Python<'_>, table: &Table, data: Data, on: Vec<String>) -> PyResult<(Commit, u64, u64)> {
    let done =
        table.watch(py, move |table, call| table.upsert(data.open(call, || table.merge_destination())?.0, &on))?;
    Ok((commit(done.commit), done.inserted, done.updated))
}

/// Up to this many keys are found too quickly for Ctrl-C to be worth a thread.
const QUICK_KEYS: usize = 1 << 12;

#[pyfunction]
fn get(
    py: Python<'_>,
    table: &Table,
    keys: pyo3_arrow::PyRecordBatch,
    columns: Option<Vec<String>>,
) -> PyResult<Stream> {
    let keys = keys.into_inner();
    let is_quick = keys.num_rows() <= QUICK_KEYS;
    let get = move |table: icestitch::Table| Stream::of_table(&table, table.get(&keys, columns.as_deref())?);
    if is_quick { table.quick(py, get) } else { table.watch(py, move |table, _| get(table)) }
}
