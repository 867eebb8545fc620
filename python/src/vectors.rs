//! Vector indexes and search.

use arrow::buffer::ScalarBuffer;
use icestitch::{
    Cluster, Error, IndexBuild, IndexKind, IndexOptions, Metric, NearDuplicates, Queries, Result, Search, TextSearch,
};
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::numpy::borrow;
use crate::stream::Stream;
use crate::table::{Commit, Table, commit, json};

crate::export!(create_index, refresh_index, search, search_text, explain_search, calibrate, near_duplicates);

/// Up to this many queries are answered too quickly for Ctrl-C to be worth a thread.
const QUICK_QUERIES: usize = 256;

/// The commit, the vectors indexed and those left out.
type Built = (Commit, u64, u64);

fn built(build: IndexBuild) -> Built {
    (commit(build.commit), build.indexed, build.left_out)
}

fn metric(name: &str) -> Result<Metric> {
    name.parse::<Metric>().map_err(Error::argument)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    metric: String,
    kind: Option<String>,
    compact: bool,
    seed: Option<u64>,
    memory_limit: Option<u64>,
}

#[pyfunction]
fn create_index(
    py: Python<'_>,
    table: &Table,
    column: String,
    given: Options,
    engine: Option<Engine>,
) -> PyResult<Built> {
    table.watch(py, move |table, call| {
        let kind = given.kind.map(|name| name.parse()).transpose()?;
        let options = IndexOptions::default().metric(metric(&given.metric)?).compact(given.compact);
        let options = kind.into_iter().fold(options, IndexOptions::kind);
        let options = given.seed.into_iter().fold(options, IndexOptions::seed);
        let options = given.memory_limit.into_iter().fold(options, IndexOptions::memory_limit);
        match engine.filter(|_| kind.is_none_or(IndexKind::is_of_vectors)) {
            Some(engine) => engine.cluster(call).index(&table.plan_index(&column, options)?),
            None => table.create_index(&column, options),
        }
        .map(built)
    })
}

#[pyfunction]
fn refresh_index(py: Python<'_>, table: &Table, column: String, engine: Option<Engine>) -> PyResult<Built> {
    table.watch(py, move |table, call| {
        let is_scalar = || {
            table
                .indexes()
                .is_ok_and(|all| all.iter().any(|index| index.column == column && !index.kind.is_of_vectors()))
        };
        match engine.filter(|_| !is_scalar()) {
            Some(engine) => engine.cluster(call).index(&table.plan_index_refresh(&column)?),
            None => table.refresh_index(&column),
        }
        .map(built)
    })
}

/// The column, the queries, their length, k, the filter, the columns, the effort, whether exact, the metric, and
/// the greatest distance.
#[derive(FromPyObject)]
struct Request(
    String,
    #[pyo3(from_py_with = borrow::<f32>)] ScalarBuffer<f32>,
    usize,
    usize,
    Option<String>,
    Option<Vec<String>>,
    Option<usize>,
    bool,
    Option<String>,
    Option<f32>,
);

impl Request {
    fn search(self, table: &icestitch::Table) -> Result<Search> {
        let Self(column, queries, dimension, k, filter, columns, effort, exact, distance, farthest) = self;
        let search = table.search(column, Queries::matrix(queries, dimension)?).k(k).exact(exact);
        let search = filter.into_iter().fold(search, Search::filter);
        let search = columns.into_iter().fold(search, Search::select);
        let search = effort.into_iter().fold(search, Search::effort);
        let search = farthest.into_iter().fold(search, Search::max_distance);
        distance.into_iter().try_fold(search, |search, name| Ok(search.metric(metric(&name)?)))
    }
}

#[pyfunction]
fn search(py: Python<'_>, table: &Table, request: Request, engine: Option<Engine>) -> PyResult<Stream> {
    let is_quick = request.1.len() <= QUICK_QUERIES.saturating_mul(request.2);
    match engine {
        Some(engine) => table.watch(py, move |table, call| {
            Stream::of_table(&table, engine.cluster(call).search(request.search(&table)?)?)
        }),
        None if is_quick => table.quick(py, |table| Stream::of_table(&table, request.search(&table)?.collect()?)),
        None => table.watch(py, |table, _| Stream::of_table(&table, request.search(&table)?.collect()?)),
    }
}

#[derive(FromPyObject)]
struct Vector(String, #[pyo3(from_py_with = borrow::<f32>)] ScalarBuffer<f32>);

/// The column, the text, how it is matched, k, the filter, the columns, and the vector of a hybrid search.
#[derive(FromPyObject)]
struct TextRequest(String, String, String, usize, Option<String>, Option<Vec<String>>, Option<Vector>);

#[pyfunction]
fn search_text(py: Python<'_>, table: &Table, request: TextRequest) -> PyResult<Stream> {
    let TextRequest(column, text, matching, k, filter, columns, vector) = request;
    table.quick(py, |table| {
        let search = table.search_text(column, text).matching(matching.parse()?).k(k);
        let search = columns.into_iter().fold(filter.into_iter().fold(search, TextSearch::filter), TextSearch::select);
        let with_vector =
            |search: TextSearch, Vector(column, query)| Queries::one(query).map(|query| search.vector(column, query));
        Stream::of_table(&table, vector.into_iter().try_fold(search, with_vector)?.collect()?)
    })
}

/// The report as text and as JSON.
#[pyfunction]
fn explain_search(py: Python<'_>, table: &Table, request: Request) -> PyResult<(String, String)> {
    table.watch(py, |table, _| {
        let report = request.search(&table)?.explain()?;
        Ok((report.to_string(), json(&report)?))
    })
}

/// The commit, and the recall that was reached.
#[pyfunction]
fn calibrate(py: Python<'_>, table: &Table, request: Request, recall: f64) -> PyResult<(Commit, f64)> {
    let Request(column, queries, dimension, k, ..) = request;
    table.watch(py, move |table, _| {
        let done = table.calibrate(&column, &Queries::matrix(queries, dimension)?, k, recall)?;
        Ok((commit(done.commit), done.recall))
    })
}

/// The column, the greatest distance, the filter, the columns, whether exact, and the metric.
#[derive(FromPyObject)]
struct PairRequest(String, f32, Option<String>, Option<Vec<String>>, bool, Option<String>);

#[pyfunction]
fn near_duplicates(py: Python<'_>, table: &Table, request: PairRequest) -> PyResult<Stream> {
    let PairRequest(column, farthest, filter, columns, exact, distance) = request;
    let pairs = table.watch(py, move |table, _| {
        let search =
            filter.into_iter().fold(table.near_duplicates(column, farthest).exact(exact), NearDuplicates::filter);
        let search = columns.into_iter().fold(search, NearDuplicates::select);
        distance.as_deref().map(metric).transpose()?.into_iter().fold(search, NearDuplicates::metric).collect()
    });
    pairs.map(Stream::of_all)
}
