//! A search in parts: a task for each shard and for each stretch of unindexed files, and a merge of what they find.

use std::sync::Arc;

use arrow::array::RecordBatch;
use icestitch_scan::{Error, Result, only_chunk, random_id};
use pq::Neighbor;
use serde::{Deserialize, Serialize};

use super::selection::{Scope, Target};
use super::session::{Session, planned_session, session};
use super::{Depth, Queries, Search, drop_beyond, merge};
use crate::host::Host;
use crate::task::{Planned, TaskId, foreign_task, one_for_each};
use crate::vector::vector_column;

/// About the rows that one task scans.
const ROWS_PER_TASK: u64 = 1 << 20;
/// A tree's cells are dealt to at most this many tasks.
const TASKS_PER_TREE: usize = 16;

/// A search that is bound to one version of the table and divided into tasks.
pub struct SearchPlan {
    search: Search,
    session: Arc<Session>,
    tasks: Vec<SearchTask>,
}

/// The part of a search that concerns one shard or some files. It can be sent to another process, with the queries.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SearchTask {
    planned: Planned,

    id: TaskId,
    column: String,
    filter: Option<String>,
    exact: bool,
    metric: String,
    depth: Depth,
    scope: Scope,
    /// The numbers of its queries, unless it takes all. A tree has several tasks, and each query goes to that of its nearest cell.
    queries: Option<Vec<usize>>,
}

/// The rows that a [`SearchTask`] found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchTaskOutput {
    id: TaskId,
    /// For each query, addresses and the bits of distances, since JSON has no infinity.
    nearest: Vec<Vec<(u64, u32)>>,
}

impl Search {
    /// Divides the search into tasks, for callers who run them on other machines.
    pub fn plan(self) -> Result<SearchPlan> {
        let (host, Target { column, filter, .. }) = (&self.host, &self.target);
        let session = session(host)?;
        let view = &session.view;
        filter.as_deref().map(|filter| view.filter(filter, chrono::Utc::now())).transpose()?;
        session.output(host, &self.columns)?;
        let (metric, index) = session.route(host, &self.target, &vector_column(view, column)?)?;
        let queries = self.queries.under(metric)?;
        queries.check(metric, column, None)?;

        let mut scopes = Vec::new();
        for (number, shard) in index.iter().flat_map(|index| &index.coverage.routing.shards).enumerate() {
            let Some(tree) = shard.tree.as_ref().filter(|tree| tree.cell_files() > 1 && !self.queries.is_empty())
            else {
                scopes.push((Scope::Shard(number), None));
                continue;
            };
            queries.check(metric, column, Some(tree.root.0.dimension()))?;
            let mut shares = vec![Vec::new(); tree.cell_files().min(TASKS_PER_TREE)];
            for (at, query) in queries.iter().enumerate() {
                let share = tree.root.0.nearest_cell(query).map_err(Error::argument)? * shares.len() / tree.cells.len();
                shares[share].push(at);
            }
            scopes.extend(shares.into_iter().map(|share| (Scope::Shard(number), Some(share))));
        }
        let (files, mut first, mut rows) = (view.files()?, 0, 0);
        for (number, file) in files.iter().enumerate() {
            rows += index.as_ref().map_or(file.rows(), |index| index.unseen[number].count());
            if rows >= ROWS_PER_TASK || rows > 0 && number + 1 == files.len() {
                scopes.push((Scope::Files(first..number + 1), None));
                (first, rows) = (number + 1, 0);
            }
        }
        let (plan, planned) = (random_id(), host.plan_on(&**view)?);
        let task = |(number, (scope, queries))| SearchTask {
            planned: planned.clone(),
            id: TaskId::new(plan, number),
            column: column.clone(),
            filter: filter.clone(),
            exact: index.is_none(),
            metric: metric.to_string(),
            depth: self.depth,
            scope,
            queries,
        };
        let tasks = scopes.into_iter().enumerate().map(task).collect();
        Ok(SearchPlan { search: self, session, tasks })
    }
}

/// Runs a task of a [`SearchPlan`]. `queries` are those that the search was given.
pub fn run_search_task(host: &Arc<dyn Host>, task: &SearchTask, queries: &Queries) -> Result<SearchTaskOutput> {
    let session = planned_session(host, &task.planned)?;
    let SearchTask { id, column, filter, exact, metric, depth, scope, .. } = task.clone();
    let metric = Some(metric.parse().map_err(|error: pq::Error| Error::argument(error))?);
    let target = Target { column, filter, exact, metric, scope: Some(scope) };
    let found = match &task.queries {
        None => session.find(host, &target, queries, depth)?.1,
        Some(numbers) => {
            let (all, mut found) = (Vec::from_iter(queries.iter()), vec![Vec::new(); queries.len()]);
            let own = numbers.iter().map(|number| all.get(*number).copied().ok_or_else(foreign_task));
            let own = Queries::matrix(own.collect::<Result<Vec<_>>>()?.concat(), queries.dimension)?;
            if !own.is_empty() {
                let nearest = session.find(host, &target, &own, depth)?.1;
                numbers.iter().zip(nearest).for_each(|(number, nearest)| found[*number] = nearest);
            }
            found
        }
    };
    let encode = |nearest: &Vec<Neighbor>| nearest.iter().map(|hit| (hit.id, hit.distance.to_bits())).collect();
    Ok(SearchTaskOutput { id, nearest: found.iter().map(encode).collect() })
}

impl SearchPlan {
    /// The tasks. Sending a task to the same worker each time finds its shard warm there.
    pub fn tasks(&self) -> &[SearchTask] {
        &self.tasks
    }

    /// Merges the outputs of all the tasks into what [`Search::execute`] returns.
    pub fn merge(&self, outputs: Vec<SearchTaskOutput>) -> Result<RecordBatch> {
        only_chunk(self.collect(outputs)?)
    }

    /// Merges the outputs of all the tasks into what [`Search::collect`] returns.
    pub fn collect(&self, outputs: Vec<SearchTaskOutput>) -> Result<Vec<RecordBatch>> {
        let Search { host, queries, depth, columns, max_distance, .. } = &self.search;
        let outputs = one_for_each(self.tasks.iter().map(|task| task.id), outputs, |output| output.id)?;
        if outputs.iter().any(|output| output.nearest.len() != queries.len()) {
            return Err(Error::argument(format!("each task needs the {} queries of its search", queries.len())));
        }
        let mut found = vec![Vec::new(); queries.len()];
        let decode =
            |hits: Vec<_>| hits.into_iter().map(|(id, bits)| Neighbor { id, distance: f32::from_bits(bits) }).collect();
        outputs
            .into_iter()
            .for_each(|output| merge(&mut found, output.nearest.into_iter().map(decode).collect(), depth.k));
        drop_beyond(&mut found, *max_distance)?;
        self.session.output(host, columns)?.batches(&self.session, &found)
    }
}

impl SearchTask {
    /// The version that it was planned on.
    pub fn planned(&self) -> &Planned {
        &self.planned
    }
}
