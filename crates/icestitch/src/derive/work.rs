//! A `derive`, or one step of a `refresh`, as work that is planned, run and committed like an update.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use arrow::array::new_empty_array;
use arrow::datatypes::FieldRef;
use icestitch_derived::{Commit, Extent, Staging};
use icestitch_iceberg::{Derivation, Draft, Handle, Layout, MainFile, Method, Recipe, Recipes, View, ViewReader};
use icestitch_scan::{Column, ColumnFile, Columns, Error, Ids, Progress, Result, Source, Stamp, companion_id, once};
use serde::{Deserialize, Serialize};

use super::define::{admit, planned_id};
use super::job::{Job, Site};
use crate::update::{
    BatchSize, Binding, ColumnWrite, Computed, Rebased, Targets, Values, Work, Written, keeping_exclusive,
};

/// What to compute, in a form that any worker can plan again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Order {
    Derive {
        name: String,
        recipe: Recipe,
    },
    /// Fields with the ids of their recipes. None is computed from another, and a function comes with one alone.
    Refresh(Vec<(i32, String)>),
}

pub(crate) struct DeriveWork {
    layout: Layout,
    jobs: Vec<Job>,
    is_refresh: bool,
    /// The jobs' columns, then their companions. A new column's type is known only once its function has returned.
    targets: OnceLock<Targets>,
}

impl DeriveWork {
    pub(crate) fn new(view: Arc<View>, order: &Order, binding: &Binding) -> Result<Self> {
        let recipes = Recipes::of(&view)?;
        let wanted: Ids = match order {
            Order::Derive { recipe, .. } => recipe.inputs.iter().map(|id| view.top_level(*id)).collect(),
            Order::Refresh(due) => due.iter().filter(|(id, at)| recipes.still_has(*id, at)).map(|due| due.0).collect(),
        };
        let current = binding.synced(&view, &recipes.with_inputs(&wanted)?)?;
        if !Arc::ptr_eq(&current, &view) {
            return Self::new(current, order, binding);
        }
        let view = match order {
            Order::Derive { name, .. } => {
                let column = Computed { name, field_id: planned_id(&view, name), inputs: wanted.clone() };
                keeping_exclusive(&current, &[column], "store its values with an `update` that declassifies them")?
            }
            Order::Refresh(_) => current,
        };
        let layout = Layout::with_recipes(&view, &recipes, &wanted)?;
        let job = |name: &str, field_id, recipe: &Recipe, derivation: Arc<Derivation>, stored| Job {
            name: name.to_owned(),
            field_id,
            recipe: recipe.clone(),
            function: binding.function.map(|function| {
                Values::function(derivation.inputs.clone(), function.clone()).with_names(&recipe.names)
            }),
            derivation,
            stored,
            batch_size: BatchSize::default(),
        };
        let jobs: Vec<Job> = match order {
            Order::Derive { name, recipe } => {
                let id = planned_id(&view, name);
                admit(&view, &recipes, name, id, recipe)?;
                layout.start_recipes(binding.table.observer())?;
                vec![job(name, id, recipe, Arc::new(Derivation::bind(&layout, id, recipe)?), None)]
            }
            Order::Refresh(_) => (wanted.iter().filter_map(|id| recipes.get(id).zip(layout.derived(id))))
                .map(|(recipe, stored)| {
                    let derivation = Arc::clone(&stored.derivation);
                    job(stored.column.name(), stored.column.id(), recipe, derivation, Some(Arc::clone(stored)))
                })
                .collect(),
        };
        let work = Self { layout, jobs, is_refresh: matches!(order, Order::Refresh(_)), targets: OnceLock::new() };
        match work.jobs.first().and_then(|job| job.derivation.output()) {
            _ if work.is_refresh => work.targets_for(&[]).map(drop)?,
            Some(output) => work.targets_for(std::slice::from_ref(output)).map(drop)?,
            None => {}
        }
        Ok(work)
    }

    /// Gives each companion among `files`, which belong to one base file, the stamp that proves its column.
    fn seal(&self, file: &MainFile, files: &mut [ColumnFile], columns: &[Column]) {
        let sources = self.layout.of_file(file);
        for (job, column) in self.jobs.iter().zip(columns) {
            let Some(entry) = files.iter_mut().find(|entry| entry.fields.contains(companion_id(job.field_id))) else {
                continue;
            };
            let value = match entry.fields.contains(job.field_id) {
                true => Source::Updated(column.clone(), Arc::new(entry.clone())),
                false => sources.stored(column),
            };
            entry.stamp = sources.stamp_for(&job.derivation, &value);
        }
    }

    fn put_recipes(&self, draft: &mut Draft, rebased: &Rebased) -> Result<()> {
        let mut recipes = Recipes::of(draft.view)?;
        for Job { name, field_id, recipe, .. } in &self.jobs {
            let conflict = |cause| Error::Conflict(format!("another writer got in the way of {name:?}: {cause}"));
            let id = rebased.id(*field_id);
            if !self.is_refresh {
                admit(draft.view, &recipes, name, id, recipe).map_err(|error| conflict(error.to_string()))?;
                recipes.insert(id, recipe.clone());
                recipes.store(draft.root_mut()?)?;
                // Reads compute such a column, and no commit could widen it for their values.
                let column = draft.columns().field_by_id(id).filter(|_| recipe.sql.is_some()).cloned();
                column.iter().for_each(|column| draft.widen(column));
            } else if !recipes.still_has(id, &recipe.id) {
                return Err(conflict("its recipe was replaced or dropped; run `refresh` again".into()));
            }
        }
        Ok(())
    }
}

impl Work for DeriveWork {
    fn view(&self) -> &Arc<View> {
        self.layout.view()
    }

    fn operation(&self) -> &'static str {
        if self.is_refresh { "refresh" } else { "derive" }
    }

    fn files(&self) -> Result<Vec<Arc<MainFile>>> {
        let has_work = |file: &&Arc<MainFile>| {
            let sources = self.layout.of_file(file);
            self.jobs.iter().any(|job| job.has_work(&sources))
        };
        Ok(self.view().files()?.iter().filter(has_work).cloned().collect())
    }

    fn is_divisible(&self) -> bool {
        !self.jobs.iter().any(|job| matches!(job.derivation.method, Method::Whole(_)))
    }

    fn function_column(&self) -> Option<&str> {
        self.jobs.iter().find(|job| job.function.is_some()).map(|job| job.name.as_str())
    }

    fn known_targets(&self) -> Option<&Targets> {
        self.targets.get()
    }

    fn targets_for(&self, outputs: &[FieldRef]) -> Result<&Targets> {
        once(&self.targets, || {
            let targets = match (self.jobs.as_slice(), outputs) {
                ([job], [output]) if !self.is_refresh => {
                    Targets::find(self.view(), &[Arc::new(output.as_ref().clone().with_name(&job.name))])?
                }
                (jobs, _) => {
                    let stored = jobs.iter().filter_map(|job| job.stored.as_ref());
                    Targets::from_fields(self.view(), stored.map(|stored| stored.column.field().clone()))?
                }
            };
            targets.with_companions()
        })
    }

    fn targets(&self) -> Result<&Targets> {
        let (None, Some(job)) = (self.targets.get(), self.jobs.first()) else { return self.targets_for(&[]) };
        let empty: Vec<_> =
            job.derivation.inputs.iter().map(|input| new_empty_array(input.arrow().data_type())).collect();
        self.targets_for(&[job.compute(&empty, 0)?.0])
    }

    fn meaning(&self) -> Stamp {
        let inputs = self.jobs.iter().flat_map(|job| &job.derivation.inputs);
        Stamp::of_columns(inputs).with(self.function_column().unwrap_or_default())
    }

    fn sources(&self, file: &MainFile) -> Result<Vec<Source>> {
        let sources = self.layout.of_file(file);
        let read = |job: &Job| {
            let checked = job.stored.as_ref().and_then(|stored| stored.checked_sources(&sources));
            checked.unwrap_or_else(|| job.derivation.operands(&sources))
        };
        Ok(self.jobs.iter().flat_map(read).collect())
    }

    fn write(&self, file: &Arc<MainFile>, staging: &Staging, progress: &Progress) -> Result<Written> {
        let (reader, sources) = (ViewReader::new(self.view(), file), self.layout.of_file(file));
        let target = |job: &Job, output| match &job.stored {
            Some(stored) => Ok(stored.column.clone()),
            None => Ok(self.targets_for(&[output])?.columns()[0].clone()),
        };
        let unreported = Cell::new(file.rows());
        let advance = |rows: u64| {
            let share = (rows / self.jobs.len() as u64).min(unreported.get());
            unreported.set(unreported.get() - share);
            progress.advance(share)
        };
        let site = Site { reader: &reader, sources: &sources, staging, target: &target, advance: &advance };
        let mut all = Written::default();
        for job in self.jobs.iter().filter(|job| job.has_work(&sources)) {
            let written = job.write(&site)?;
            let rows = all.rows.max(written.rows);
            all.add(written);
            all.rows = rows;
        }
        progress.advance(unreported.get())?;
        Ok(all)
    }

    fn commit(&self, table: &Handle, mut written: Written, visited: &[Arc<MainFile>]) -> Result<Commit> {
        let targets = self.targets()?;
        written.files.sort_by(|a, b| a.base.cmp(&b.base));
        for files in written.files.chunk_by_mut(|a, b| a.base == b.base) {
            let found = visited.binary_search_by(|file| file.key.cmp(&files[0].base));
            let found = found.map_err(|_| Error::argument("an output belongs to another plan or table"))?;
            self.seal(&visited[found], files, targets.columns());
        }
        for job in self.jobs.iter().filter(|job| written.lacking.contains(job.field_id)) {
            table.observer().warn(&format!(
                "the column {:?} has rows to compute, and `refresh` was not given its function. They read NULL, and \
                 the columns derived from it wait for them",
                job.name
            ));
        }
        // A column whose companion alone was written has not changed, and may be published already.
        let stored: Ids = written.files.iter().flat_map(|file| file.fields.iter()).collect();
        let changed = targets.columns().iter().filter(|column| !self.is_refresh || stored.contains(column.id()));
        let refreshed = self.jobs.iter().filter(|_| self.is_refresh).map(|job| job.field_id);
        ColumnWrite {
            operation: self.operation(),
            planned: self.view(),
            targets: &Targets::from_fields(self.view(), changed.map(|column| column.field().clone()))?,
            files: written.files,
            rows: written.rows,
            replaces_all: !self.is_refresh,
            // An input that changed meanwhile is no conflict: the rows are stale, as if it had changed afterwards.
            read: refreshed.collect(),
            visited,
        }
        .commit(table, |draft, rebased| {
            draft.admit_lengths(&written.lengths, self.jobs.first().map_or(Extent::SomeRows, Job::extent))?;
            self.put_recipes(draft, rebased)
        })
    }
}
