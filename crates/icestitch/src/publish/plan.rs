//! The three steps of a publish, for callers who run its tasks themselves, and the one call that does all three.

use std::sync::Arc;

use icestitch_derived::{Commit, Staging, TableView, TaskId, foreign_task, one_for_each};
use icestitch_iceberg::{Families, Handle, View, summary, synced_view, with_inputs};
use icestitch_scan::{Columns, FileKey, Ids, Progress, Result, random_id};
use serde::{Deserialize, Serialize};

use super::attempts::{Attempts, commit_attempts};
use super::choice::{chosen, require_refreshed};
use super::commit::{conflict, with_bystanders};
use super::new_file::Replacement;
use super::renumber::renumber;
use super::require_continuation;
use super::rewrite::rewrite;
use super::scope::{Goal, Scope};

const OPERATION: &str = "publish";
/// A publish that is bound to one version of the table and divided into tasks.
pub struct PublishPlan {
    table: Handle,
    scope: Arc<Scope>,
    tasks: Vec<PublishTask>,
}

/// The part of a publish that concerns one base file. It can be sent to another process, and run more than once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PublishTask {
    id: TaskId,
    pub(crate) metadata_location: String,
    fields: Ids,
    file: FileKey,
}

/// The files that a [`PublishTask`] wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PublishOutput {
    id: TaskId,
    replacement: Replacement,
}

pub(crate) fn publish(table: &Handle, columns: Option<&[String]>) -> Result<Commit> {
    plan_publish(table, columns)?.execute()
}

pub(crate) fn plan_publish(table: &Handle, columns: Option<&[String]>) -> Result<PublishPlan> {
    let mut view = table.writable_view()?;
    let scope = loop {
        let fields = chosen(&view, columns)?;
        view.publicity().require_own_names(&fields)?;
        let again = fields.intersection(&view.publicity().once_published);
        let concerned = if fields.is_empty() { Ids::default() } else { with_bystanders(&view, &fields)? };
        let synced = synced_view(table, Arc::clone(&view), &concerned)?;
        if !Arc::ptr_eq(&synced, &view) {
            view = synced;
            continue;
        }
        require_refreshed(&view, &fields)?;
        if again.is_empty() {
            break Arc::new(Scope::new(table, view, Goal::Shown, fields)?);
        }
        renumber(table, &view, &again)?;
        view = table.writable_view()?;
    };
    let plan = random_id();
    let tasks = scope.files()?.iter().enumerate().map(|(number, file)| PublishTask {
        id: TaskId::new(plan, number),
        metadata_location: scope.view.address(),
        fields: scope.fields.clone(),
        file: file.key.clone(),
    });
    let tasks = tasks.collect();
    Ok(PublishPlan { table: table.clone(), scope, tasks })
}

pub(crate) fn run_publish_task(table: &Handle, task: &PublishTask) -> Result<PublishOutput> {
    let planned = table.view_in(&task.metadata_location)?;
    run(table, &Scope::new(table, planned, Goal::Shown, task.fields.clone())?, task)
}

impl PublishPlan {
    /// The tasks, each of which must be run before the commit.
    pub fn tasks(&self) -> &[PublishTask] {
        &self.tasks
    }

    /// Runs one of the tasks in this process. It writes files under fresh names, and changes nothing in the table.
    pub fn run(&self, task: &PublishTask) -> Result<PublishOutput> {
        match self.tasks.get(task.id.number).is_some_and(|own| own.id == task.id) {
            true => run(&self.table, &self.scope, task),
            false => Err(foreign_task()),
        }
    }

    /// Runs every task on this machine's cores and commits. If it fails, the files that it wrote are deleted.
    pub fn execute(self) -> Result<Commit> {
        self.complete(Vec::new())
    }

    /// Commits the outputs of all the tasks, rebased on the appends, deletes and updates since the plan.
    ///
    /// If a task ran twice, its first output counts. This process publishes the files that were added, updated or
    /// rewritten meanwhile. After [`Error::NeedsSync`] and a `sync`, the same outputs can be committed.
    pub fn commit(&self, outputs: Vec<PublishOutput>) -> Result<Commit> {
        let outputs = one_for_each(self.tasks.iter().map(|task| task.id), outputs, |output| output.id)?;
        self.complete(outputs.into_iter().map(|output| output.replacement).collect())
    }

    fn complete(&self, written: Vec<Replacement>) -> Result<Commit> {
        let (planned, written) = (&self.scope.view, Some((Arc::clone(&self.scope), written)));
        commit_attempts(&self.table, OPERATION, planned, written, |attempts, draft| {
            let view = draft.view;
            require_continuation(planned, view)?;
            let scope = attempts.scope_of(view).map_or_else(|| self.scope_in(attempts, view), Ok)?;
            let leaving = scope.fields.intersection(&view.exclusive_fields()?);
            if !leaving.is_empty() {
                Families::release(draft.root_mut()?, |id| leaving.contains(id))?;
            }
            draft.rows = attempts.replace_files(draft, &scope, &Ids::default())?;
            draft.publish(&scope.fields);
            draft.mark_shared();
            draft.summary.extend(
                (!scope.fields.is_empty()).then(|| (summary::PUBLISHED_FIELDS.into(), scope.fields.to_string())),
            );
            Ok(())
        })
    }

    /// The same publish in a later version.
    fn scope_in(&self, attempts: &mut Attempts, view: &Arc<View>) -> Result<Arc<Scope>> {
        let fields: Ids = self.scope.fields.iter().filter(|id| view.schema().field_by_id(*id).is_some()).collect();
        let gone = self.scope.view.names_of(&self.scope.fields.without(&fields));
        if fields.intersects(&view.publicity().once_published)
            || gone.iter().any(|name| view.find_field(name).is_some())
        {
            return Err(conflict("another writer unpublished or replaced one of the columns"));
        }
        view.publicity().require_own_names(&fields)?;
        attempts.require_synced(view, &with_inputs(view, &fields)?)?;
        require_refreshed(view, &fields)?;
        Scope::new(&self.table, Arc::clone(view), Goal::Shown, fields).map(Arc::new)
    }
}

/// Runs a task whose files outlive the call.
fn run(table: &Handle, scope: &Scope, task: &PublishTask) -> Result<PublishOutput> {
    let file = scope.view.find_file(&task.file)?.ok_or_else(foreign_task)?;
    let staging = Staging::new(scope.view.storage());
    let progress = Progress::start(table.observer(), OPERATION, Some(file.rows()));
    let replacement = rewrite(scope, file, task.id.number, &staging, &progress)?;
    staging.keep();
    Ok(PublishOutput { id: task.id, replacement })
}
