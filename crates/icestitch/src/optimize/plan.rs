//! The three steps of an `optimize`, for callers who run its tasks themselves, and the one call that does all three.

use std::sync::Arc;

use foldhash::HashSet;
use icestitch_derived::{Commit, Staging, TaskId, one_for_each, refresh_pieces};
use icestitch_iceberg::{Handle, View, synced_view};
use icestitch_scan::{Error, FileKey, Ids, Progress, Result, Workers, random_id};

use super::bins::{Bin, Choice, bins};
use super::replace::replace_bins;
use super::task::sort_terms;
use super::{OptimizeOutput, OptimizeTask};
use crate::derive::refresh_windows;
use crate::publish::{sparing_denied_families, with_artifacts};
use crate::rows::{carried_fields, require_followable};

/// How often the files that other writers changed meanwhile are written again.
const MAX_ROUNDS: usize = 4;

/// An `optimize` that is bound to one version of the table and divided into tasks.
pub struct OptimizePlan {
    table: Handle,
    view: Arc<View>,
    sort_by: Vec<String>,
    spared: Ids,
    tasks: Vec<OptimizeTask>,
}

pub(crate) fn optimize(table: &Handle, sort_by: &[impl AsRef<str>]) -> Result<Commit> {
    sparing_denied_families(table, |spared| plan_optimize(table, sort_by, spared)?.execute())
}

pub(crate) fn plan_optimize(table: &Handle, sort_by: &[impl AsRef<str>], spared: &Ids) -> Result<OptimizePlan> {
    let choice = if sort_by.is_empty() { Choice::Worthwhile } else { Choice::All };
    OptimizePlan::new(table, &choice, sort_by.iter().map(|term| term.as_ref().to_owned()).collect(), spared.clone())
}

/// Follows a write of rows by writing the files that have deletes again, if the table's property `mode` asks for none.
pub(crate) fn copy_on_write(table: &Handle, mode: &str, commit: Commit) -> Commit {
    let rewrite = || {
        let is_asked = commit.rows > 0
            && table
                .last_loaded()
                .metadata
                .property(mode)
                .is_some_and(|mode| mode.eq_ignore_ascii_case("copy-on-write"));
        let Some(view) = is_asked.then(|| table.view()).transpose()? else { return Ok(None) };
        let files = view.files()?;
        let files: HashSet<_> =
            files.iter().filter(|file| !file.deletes.is_empty()).map(|file| file.key.clone()).collect();
        let plan = |spared: &Ids| OptimizePlan::new(table, &Choice::Listed(files.clone()), Vec::new(), spared.clone());
        (!files.is_empty()).then(|| sparing_denied_families(table, |spared| plan(spared)?.execute())).transpose()
    };
    let rewritten = rewrite().unwrap_or_else(|error| {
        table.observer().warn(&format!(
            "the write was committed, but left delete files in spite of {mode}: {error}. Run `optimize`"
        ));
        None
    });
    rewritten
        .map_or(commit, |later| Commit::new(later.version, commit.rows, commit.bytes_written + later.bytes_written))
}

/// Writes these base files again without their deleted rows, unless other writers change them first.
pub(crate) fn rewrite_files(table: &Handle, files: HashSet<FileKey>) -> Result<Commit> {
    let plan = OptimizePlan::new(table, &Choice::Listed(files), Vec::new(), Ids::default())?;
    Ok(plan.run_and_commit()?.0)
}

impl OptimizePlan {
    fn new(table: &Handle, choice: &Choice, sort_by: Vec<String>, spared: Ids) -> Result<Self> {
        let view = table.writable_view()?;
        sort_terms(&view, &sort_by)?;
        let view = synced_view(table, Arc::clone(&view), &carried_fields(&view, &spared)?)?;
        let (bins, plan) = (bins(&view, choice, !sort_by.is_empty(), &spared)?, random_id());
        require_followable(&view, &spared, true, bins.iter().flatten())?;
        let task = |(number, bin): (usize, &Bin)| OptimizeTask {
            id: TaskId::new(plan, number),
            metadata_location: view.address(),
            files: bin.iter().map(|file| file.key.clone()).collect(),
            sort_by: sort_by.clone(),
            spared: spared.clone(),
        };
        let tasks = bins.iter().enumerate().map(task).collect();
        Ok(Self { table: table.clone(), view, sort_by, spared, tasks })
    }

    /// The tasks. [`Table::run_optimize_task`](crate::Table::run_optimize_task) must run each before the commit.
    pub fn tasks(&self) -> &[OptimizeTask] {
        &self.tasks
    }

    /// Runs every task on this machine's cores and commits. If it fails, the files that it wrote are deleted.
    pub fn execute(self) -> Result<Commit> {
        self.complete(self.run_and_commit()?)
    }

    /// Commits the outputs of all the tasks. This process writes the files again that others have changed since the plan.
    pub fn commit(&self, outputs: Vec<OptimizeOutput>) -> Result<Commit> {
        let outputs = one_for_each(self.tasks.iter().map(|task| task.id), outputs, |output| output.id)?;
        self.complete(self.commit_current(&outputs, &Staging::new(self.view.storage()))?)
    }

    fn run_and_commit(&self) -> Result<(Commit, HashSet<FileKey>)> {
        let files = self.tasks.iter().map(|task| task.bin(&self.view)).collect::<Result<Vec<_>>>()?;
        let rows = files.iter().flatten().map(|file| file.rows()).sum();
        let (staging, progress) =
            (Staging::new(self.view.storage()), Progress::start(self.table.observer(), "optimize", Some(rows)));
        let outputs = Workers::computing().map(&self.tasks, |task| task.run(&self.view, &staging, &progress))?;
        self.commit_current(&outputs, &staging)
    }

    /// Commits the outputs whose rows are as they were read, and returns the base files of the others.
    fn commit_current(&self, outputs: &[OptimizeOutput], staging: &Staging) -> Result<(Commit, HashSet<FileKey>)> {
        let (mut before, mut left) = (Arc::clone(&self.view), HashSet::default());
        let commit = staging.commit_some(|| {
            let mut used = HashSet::default();
            let commit = self.table.commit("optimize", |draft| {
                draft.require_table_of(&self.view)?;
                before = Arc::clone(draft.view);
                (used, left) = replace_bins(draft, &self.view, self.tasks.iter().zip(outputs), &self.spared)?;
                Ok(())
            })?;
            Ok((commit, used))
        })?;
        Ok((with_artifacts(&self.table, &before, commit), left))
    }

    /// Follows up the first commit. That stands whatever happens here, so a failure is only a warning.
    fn complete(&self, (mut total, mut left): (Commit, HashSet<FileKey>)) -> Result<Commit> {
        let mut follow_up = || {
            for _ in 0..MAX_ROUNDS {
                if !left.is_empty() {
                    let again = Self::new(
                        &self.table,
                        &Choice::Listed(left.clone()),
                        self.sort_by.clone(),
                        self.spared.clone(),
                    )?;
                    let commit;
                    (commit, left) = again.run_and_commit()?;
                    total = Commit::new(
                        commit.version,
                        total.rows + commit.rows,
                        total.bytes_written + commit.bytes_written,
                    );
                }
            }
            if total.bytes_written > 0 {
                let later =
                    refresh_windows(&self.table, &self.view, &self.spared)?.then(refresh_pieces(&self.table.host())?);
                total = Commit::new(later.version, total.rows, total.bytes_written + later.bytes_written);
            }
            match left.len() {
                0 => Ok(()),
                count => {
                    Err(Error::Conflict(format!("other writers kept changing {count} of the files; run it again")))
                }
            }
        };
        match follow_up() {
            Err(error) if total.bytes_written == 0 => Err(error),
            Err(error) => {
                self.table.observer().warn(&format!("`optimize` was committed, but is not complete: {error}"));
                Ok(total)
            }
            Ok(()) => Ok(total),
        }
    }
}
