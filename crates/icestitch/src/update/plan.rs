//! The three steps of an update, for callers who run its tasks themselves, and the one call that does all three.

use std::sync::Arc;

use foldhash::HashSet;
use icestitch_derived::{Commit, Staging, TaskId, one_for_each};
use icestitch_iceberg::{Handle, MainFile};
use icestitch_scan::{Error, Progress, Result, Workers, random_id};

use super::checkpoint::Checkpoints;
use super::returned::Returned;
use super::runner::Assignments;
use super::work::Request;
use super::{BatchFunction, Binding, Kind, Task, TaskOutput, TaskRunner, Written};

/// A function that has not kept to its types after so many rounds of tasks never will.
const MOST_ROUNDS: u32 = 4;

/// An update that is being described. It adds the columns that are new and replaces the others.
#[must_use = "an update does nothing until it is executed"]
pub struct Update {
    table: Handle,
    assignments: Assignments,
    function: Option<Arc<dyn BatchFunction>>,
    resumable: Option<String>,
}

/// An update, a `derive` or a step of a `refresh` that is bound to one version of the table and divided into tasks.
pub struct UpdatePlan {
    runner: TaskRunner,
    files: Vec<Arc<MainFile>>,
    tasks: Vec<Task>,
}

pub(crate) fn update(table: &Handle) -> Update {
    Update { table: table.clone(), assignments: Assignments::default(), function: None, resumable: None }
}

impl Update {
    /// Gives `column` the value of a SQL expression. Expressions see the values from before the update.
    pub fn set(mut self, column: impl Into<String>, expression: impl Into<String>) -> Self {
        self.assignments.expressions.push((column.into(), expression.into()));
        self
    }

    /// Writes the columns that `function` returns. It gets the named `inputs`, or else every column that is not exclusive.
    pub fn apply(mut self, inputs: Option<Vec<String>>, function: impl BatchFunction + 'static) -> Self {
        self.assignments.inputs = inputs;
        Self { function: Some(Arc::new(function)), ..self }
    }

    /// Changes only the rows that pass a SQL condition. The others keep their values.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.assignments.filter = Some(condition.into());
        self
    }

    /// Lets values that are computed from an exclusive family be written to columns outside it.
    ///
    /// Without this, a new column joins the family, and a column that exists outside it is refused.
    pub fn declassify(mut self, declassify: bool) -> Self {
        self.assignments.declassifies = declassify;
        self
    }

    /// Says that the expression of `column`, or else the filter, has values of `fields` in place of a subquery.
    #[cfg(feature = "sql")]
    pub(crate) fn with_inlined(mut self, column: Option<String>, fields: icestitch_scan::Ids) -> Self {
        match column {
            Some(column) => self.assignments.inlined.push((column, fields)),
            None => self.assignments.inlined_in_filter = fields,
        }
        self
    }

    /// Keeps the finished files after a crash or an error, so that the same call computes only the others.
    ///
    /// `fingerprint` stands for the function: it must change whenever the function's results would, with its code, its
    /// settings or its model. Another fingerprint starts afresh, and a file whose inputs changed is computed again.
    pub fn resumable(self, fingerprint: impl Into<String>) -> Self {
        Self { resumable: Some(fingerprint.into()), ..self }
    }

    /// Checks the update against the newest version, and divides it into tasks.
    pub fn plan(self) -> Result<UpdatePlan> {
        UpdatePlan::new(self.table, Kind::Update(self.assignments), self.resumable, self.function.as_ref())
    }

    /// Plans the update, runs it on this machine's cores and commits it.
    pub fn execute(self) -> Result<Commit> {
        self.plan()?.execute()
    }
}

impl UpdatePlan {
    pub(crate) fn new(
        table: Handle,
        kind: Kind,
        resumable: Option<String>,
        function: Option<&Arc<dyn BatchFunction>>,
    ) -> Result<Self> {
        let request = Arc::new(Request { kind, resumable, now: chrono::Utc::now().timestamp_micros() });
        let binding = Binding { table: &table, function, may_sync: true };
        let runner = TaskRunner::new(table.writable_view()?, random_id(), &request, &binding)?;
        let files = runner.work.files()?;
        let task = |(number, files): (usize, &[Arc<MainFile>])| Task {
            id: TaskId::new(runner.plan, number),
            metadata_location: runner.work.view().address(),
            request: Arc::clone(&request),
            files: files.iter().map(|file| file.key.clone()).collect(),
            round: 0,
            returned: Vec::new(),
        };
        let per_task = if runner.work.is_divisible() { 1 } else { usize::MAX };
        Ok(Self { tasks: files.chunks(per_task).enumerate().map(task).collect(), runner, files })
    }

    /// The tasks, each of which must be run before the commit.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// The derived column whose function the tasks need, if they need one.
    pub fn function_column(&self) -> Option<&str> {
        self.runner.work.function_column()
    }

    /// Runs one of the tasks in this process. It writes files under fresh names, and changes nothing in the table.
    pub fn run(&self, task: &Task) -> Result<TaskOutput> {
        self.runner.run(task)
    }

    /// Runs every task on this machine's cores and commits.
    ///
    /// If it fails, the files that it wrote are deleted, unless it is resumable.
    pub fn execute(self) -> Result<Commit> {
        let TaskRunner { table, work, .. } = &self.runner;
        let staging = Staging::new(work.view().storage());
        let rows = self.files.iter().map(|file| file.rows()).sum();
        let progress = Progress::start(table.observer(), work.operation(), Some(rows));
        let numbered: Vec<_> = self.files.iter().enumerate().collect();
        let write = |&(number, file): &(usize, &Arc<MainFile>)| {
            let task = &self.tasks[number.min(self.tasks.len() - 1)];
            Ok(TaskOutput {
                id: TaskId::new(self.runner.plan, number),
                ..self.runner.write(task, file, &staging, &progress)?
            })
        };
        // The first file of work that cannot be divided computes what all the others need.
        let (first, rest) = numbered.split_at(numbered.len().min(usize::from(!work.is_divisible())));
        let mut outputs = first.iter().map(write).collect::<Result<Vec<_>>>()?;
        outputs.extend(Workers::computing().map(rest, write)?);
        self.finish(outputs, staging)
    }

    /// The tasks that must run again, because a function gave a new column a wider type in other tasks.
    ///
    /// Add their outputs to the others and ask again. [`Self::commit`] runs any that are left in this process.
    pub fn tasks_to_repeat(&self, outputs: &[TaskOutput]) -> Result<Vec<Task>> {
        let returned = all_returned(outputs)?;
        let done: HashSet<usize> = fitting(outputs, &returned)?.iter().map(|output| output.id.number).collect();
        let mut left = self.tasks.iter().filter(|task| !done.contains(&task.id.number)).peekable();
        let round = outputs.iter().map(|output| output.round + 1).max().unwrap_or(0);
        if left.peek().is_some() && round >= MOST_ROUNDS {
            return Err(Returned::unsettled());
        }
        let returned = returned.to_fields()?;
        Ok(left.map(|task| Task { round, returned: returned.clone(), ..task.clone() }).collect())
    }

    /// Commits the outputs of all the tasks, rebased on whatever else has been committed since the plan.
    ///
    /// If a task ran twice, its first output with the final types counts.
    pub fn commit(&self, outputs: Vec<TaskOutput>) -> Result<Commit> {
        one_for_each(self.tasks.iter().map(|task| task.id), outputs.iter().collect(), |output| output.id)?;
        self.finish(outputs, Staging::new(self.runner.work.view().storage()))
    }

    /// Brings the outputs to one set of types, and commits them.
    fn finish(&self, mut outputs: Vec<TaskOutput>, staging: Staging) -> Result<Commit> {
        let TaskRunner { table, work, checkpoints, .. } = &self.runner;
        // Only a function's tasks are repeated, and each of those has one file.
        while let tasks @ [_, ..] = self.tasks_to_repeat(&outputs)?.as_slice() {
            let rows = tasks.iter().map(|task| self.files[task.id.number].rows()).sum();
            let progress = Progress::start(table.observer(), work.operation(), Some(rows));
            let write = |task: &Task| self.runner.write(task, &self.files[task.id.number], &staging, &progress);
            outputs.extend(Workers::computing().map(tasks, write)?);
        }
        let returned = all_returned(&outputs)?;
        let chosen = fitting(&outputs, &returned)?;
        if let Some(columns) = returned.to_columns()? {
            let fields = work.targets_for(&columns)?.fields();
            if chosen.iter().any(|output| !output.columns.is_empty() && output.columns != fields) {
                return Err(Error::data("the function returned different columns or types in different tasks"));
            }
        }
        let commit = staging.commit(|| self.commit_parts(chosen.iter().map(|output| output.written.clone())))?;
        // A file that a checkpoint has named may have been committed by another call, so those are left to `expire`.
        if checkpoints.is_none() {
            let superseded = Staging::new(work.view().storage());
            for output in outputs.iter().filter(|output| returned.is_stored_as(&output.columns).is_ok_and(|is| !is)) {
                output.written.files.iter().for_each(|file| drop(superseded.add(file.path.clone())));
            }
        }
        Ok(commit)
    }

    fn commit_parts(&self, parts: impl Iterator<Item = Written>) -> Result<Commit> {
        let TaskRunner { table, work, checkpoints, .. } = &self.runner;
        let mut written = Written::default();
        parts.for_each(|part| written.add(part));
        let Some(checkpoints) = checkpoints else { return work.commit(table, written, &self.files) };
        Checkpoints::require_files(work.view(), &written.files)?;
        work.commit(table, written, &self.files).inspect(|_| checkpoints.remove(work.view(), &self.files))
    }
}

/// What a function returned in all tasks. They are taken in a fixed order, which decides that of a struct's members.
fn all_returned(outputs: &[TaskOutput]) -> Result<Returned> {
    let mut ordered: Vec<_> = outputs.iter().collect();
    ordered.sort_by_key(|output| (output.round, output.id.number));
    ordered
        .iter()
        .try_fold(Returned::default(), |all, output| all.and(&Returned::from_fields(&output.written.returned)?))
}

/// For each task, its first output whose files have the types for `returned`.
fn fitting<'a>(outputs: &'a [TaskOutput], returned: &Returned) -> Result<Vec<&'a TaskOutput>> {
    let (mut fitting, mut seen) = (Vec::new(), HashSet::default());
    for output in outputs {
        if returned.is_stored_as(&output.columns)? && seen.insert(output.id.number) {
            fitting.push(output);
        }
    }
    Ok(fitting)
}
