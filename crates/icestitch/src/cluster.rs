//! The one protocol by which work runs on other machines. A binding only carries its text there and back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use icestitch_derived::{Commit, IndexBuild, IndexPlan, IndexTask, Queries, Search, SearchTask};
use icestitch_scan::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::derive::Functions;
use crate::optimize::{OptimizePlan, OptimizeTask};
use crate::publish::{PublishPlan, PublishTask};
use crate::table::Table;
use crate::update::{BatchFunction, Task, TaskRunner, UpdatePlan};

/// A task as it travels.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum AnyTask {
    Update(Task),
    Publish(PublishTask),
    Optimize(OptimizeTask),
    Index(IndexTask),
    Search(SearchTask),
}

/// Tasks of one plan, for workers that each give some of them to [`Table::run_tasks`](crate::Table::run_tasks).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// The metadata file that they were planned on. Workers may open the table [at](crate::Table::at_metadata) it.
    pub metadata_location: String,
    /// `update`, `publish`, `optimize`, `index` or `search`. A search's task finds its shard warm on the worker that had it before.
    pub kind: &'static str,
    /// The derived column whose function they need, in a refresh.
    pub function_column: Option<String>,
    /// The tasks. Each may run more than once.
    pub tasks: Vec<String>,
}

/// What tasks need that cannot be put into text.
#[derive(Clone, Default)]
pub struct TaskInputs {
    /// The function of an update or of a derived column.
    pub function: Option<Arc<dyn BatchFunction>>,
    /// The queries of a search.
    pub queries: Option<Queries>,
}

/// Runs jobs elsewhere, as Ray and Spark do. Planning and committing stay in this process.
pub trait Cluster {
    /// The outputs of all the job's tasks, in any order.
    fn run(&self, job: Job) -> Result<Vec<String>>;

    /// Runs and commits an update, or a derived column.
    fn update(&self, plan: &UpdatePlan) -> Result<Commit> {
        let (mut tasks, mut outputs) = (plan.tasks().to_vec(), Vec::new());
        while !tasks.is_empty() {
            outputs.extend(send(self, tasks.into_iter().map(AnyTask::Update), plan.function_column())?);
            tasks = plan.tasks_to_repeat(&outputs)?;
        }
        plan.commit(outputs)
    }

    /// Runs and commits a publish.
    fn publish(&self, plan: &PublishPlan) -> Result<Commit> {
        plan.commit(send(self, plan.tasks().iter().cloned().map(AnyTask::Publish), None)?)
    }

    /// Runs and commits an `optimize`.
    fn optimize(&self, plan: &OptimizePlan) -> Result<Commit> {
        plan.commit(send(self, plan.tasks().iter().cloned().map(AnyTask::Optimize), None)?)
    }

    /// Runs and commits the build or the refresh of an index.
    fn index(&self, plan: &IndexPlan) -> Result<IndexBuild> {
        let mut outputs = send(self, plan.tasks().iter().cloned().map(AnyTask::Index), None)?;
        outputs.extend(send(self, plan.next_tasks(&outputs)?.into_iter().map(AnyTask::Index), None)?);
        plan.commit(outputs)
    }

    /// Runs a search. The workers need its queries.
    fn search(&self, search: Search) -> Result<Vec<RecordBatch>> {
        let plan = search.plan()?;
        plan.collect(send(self, plan.tasks().iter().cloned().map(AnyTask::Search), None)?)
    }

    /// Refreshes derived columns and vector indexes on the cluster, and the rest here.
    fn refresh(&self, table: &Table, functions: &Functions) -> Result<Commit> {
        let mut total = Commit::default();
        for plan in table.plan_refresh(functions)? {
            total = total.then(self.update(&plan?)?);
        }
        // A damaged index cannot be described. The last step builds it again, or meets the same error.
        for index in table.indexes().unwrap_or_default().into_iter().filter(|index| index.kind.is_of_vectors()) {
            total = total.then(self.index(&table.plan_index_refresh(&index.column)?)?.commit);
        }
        Ok(total.then(table.refresh_artifacts(&[])?))
    }
}

fn send<O: DeserializeOwned>(
    cluster: &(impl Cluster + ?Sized),
    tasks: impl Iterator<Item = AnyTask>,
    function_column: Option<&str>,
) -> Result<Vec<O>> {
    let tasks: Vec<AnyTask> = tasks.collect();
    let (location, kind) = match tasks.first() {
        None => return Ok(Vec::new()),
        Some(AnyTask::Update(task)) => (&task.metadata_location, "update"),
        Some(AnyTask::Publish(task)) => (&task.metadata_location, "publish"),
        Some(AnyTask::Optimize(task)) => (&task.metadata_location, "optimize"),
        Some(AnyTask::Index(task)) => (&task.planned().location, "index"),
        Some(AnyTask::Search(task)) => (&task.planned().location, "search"),
    };
    let (metadata_location, function_column) = (location.clone(), function_column.map(str::to_owned));
    let tasks = tasks.iter().map(encode).collect::<Result<_>>()?;
    cluster.run(Job { metadata_location, kind, function_column, tasks })?.iter().map(|text| decode_task(text)).collect()
}

pub(crate) fn run_tasks(table: &Table, tasks: &[String], inputs: &TaskInputs) -> Result<Vec<String>> {
    let mut kept: Option<TaskRunner> = None;
    let run = |text: &String| match decode_task(text)? {
        AnyTask::Update(task) => {
            let runner = kept.take().filter(|runner| runner.accepts(&task));
            let runner = runner.map_or_else(|| table.task_runner(&task, inputs.function.clone()), Ok)?;
            encode(&kept.insert(runner).run(&task)?)
        }
        AnyTask::Publish(task) => encode(&table.run_publish_task(&task)?),
        AnyTask::Optimize(task) => encode(&table.run_optimize_task(&task)?),
        AnyTask::Index(task) => encode(&table.run_index_task(&task)?),
        AnyTask::Search(task) => {
            let queries =
                inputs.queries.as_ref().ok_or_else(|| Error::argument("a search's task needs its queries"))?;
            encode(&table.run_search_task(&task, queries)?)
        }
    };
    tasks.iter().map(run).collect()
}

fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

/// Reads the JSON of a task or an output that another process wrote. Those of another release are refused.
pub fn decode_task<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::Unsupported(format!("cannot read a task or its output ({error}); install the same icestitch everywhere"))
    })
}
