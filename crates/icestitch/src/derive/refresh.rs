//! Stores the values of rows that are new or whose inputs changed, one link of each chain at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use icestitch_derived::Commit;
use icestitch_iceberg::{Formula, Handle, Layout, Recipes, View, recipe_problems};
use icestitch_scan::{Columns, Error, Ids, Result};

use super::Order;
use crate::update::{BatchFunction, Kind, UpdatePlan};

/// The functions of derived columns, by the columns' names. Code is never stored, so a refresh is handed it again.
#[derive(Clone, Default)]
#[must_use]
pub struct Functions {
    by_column: BTreeMap<String, Arc<dyn BatchFunction>>,
    fingerprints: BTreeMap<String, String>,
    resumable: Option<String>,
}

impl Functions {
    /// Adds the function of a column.
    pub fn with(mut self, column: impl Into<String>, function: impl BatchFunction + 'static) -> Self {
        self.by_column.insert(column.into(), Arc::new(function));
        self
    }

    /// Names the code of a column's function. The refresh warns if the recipe has another
    /// [fingerprint](crate::Derive::fingerprint).
    pub fn fingerprint(mut self, column: impl Into<String>, fingerprint: impl Into<String>) -> Self {
        self.fingerprints.insert(column.into(), fingerprint.into());
        self
    }

    /// Keeps finished files after a failure, as [`Update::resumable`](crate::Update::resumable) does. The fingerprint
    /// stands for all the functions.
    pub fn resumable(self, fingerprint: impl Into<String>) -> Self {
        Self { resumable: Some(fingerprint.into()), ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_column.is_empty()
    }
}

/// The plans of a refresh. Commit each before asking for the next, which may read what it wrote.
pub struct RefreshPlans {
    table: Handle,
    steps: std::vec::IntoIter<Step>,
    resumable: Option<String>,
}

/// Columns that are refreshed in one commit.
#[derive(Clone, Default)]
struct Step {
    spans_rows: bool,
    recipes: Vec<(i32, String)>,
    function: Option<Arc<dyn BatchFunction>>,
}

pub(crate) fn refresh_columns(table: &Handle, functions: &Functions) -> Result<Commit> {
    let mut plans = plan_refresh(table, functions)?;
    let all = plans.try_fold(Commit::default(), |all, plan| plan?.execute().map(|commit| all.then(commit)))?;
    Ok(all.then(Commit::unchanged(table.version()?)))
}

pub(crate) fn plan_refresh(table: &Handle, functions: &Functions) -> Result<RefreshPlans> {
    // A table of another format has no recipes, and a refresh goes on to its indexes.
    let view = if table.lake().is_some() { table.view()? } else { table.writable_view()? };
    let recipes = Recipes::of(&view)?;
    let (mut given, problems) =
        (match_functions(table, &view, &recipes, functions)?, recipe_problems(&recipes, &view)?);
    let mut depths: HashMap<i32, usize> = HashMap::default();
    let mut steps: BTreeMap<(usize, Option<i32>), Step> = BTreeMap::new();
    for (id, recipe) in recipes.needed_for(&recipes.ids())? {
        if let Some(problem) = problems.get(&id) {
            table.warn_once(problem);
            continue;
        }
        let depth = recipes.columns_of(recipe).filter_map(|input| Some(depths.get(&input)? + 1)).max().unwrap_or(0);
        depths.insert(id, depth);
        let function = given.remove(&id);
        let spans_rows = matches!(recipe.resolve(&view, id)?.1, Some(Formula::Windowed(_)));
        let alone = function.is_some() || spans_rows;
        let step = steps.entry((depth, alone.then_some(id))).or_default();
        step.recipes.push((id, recipe.id.clone()));
        (step.function, step.spans_rows) = (function, spans_rows);
    }
    let (mut ordered, mut spanning) = (Vec::new(), Vec::new());
    for step in steps.into_values() {
        let is_published = step.recipes.iter().any(|(id, _)| !view.publicity().private.contains(*id));
        spanning.extend(step.spans_rows.then(|| step.clone()));
        ordered.push(step);
        // Writing through replaces base files, which the stamp of a recipe over all rows names.
        ordered.extend(spanning.iter().filter(|_| is_published).cloned());
    }
    let steps = ordered.into_iter();
    Ok(RefreshPlans { table: table.clone(), steps, resumable: functions.resumable.clone() })
}

fn match_functions(
    table: &Handle,
    view: &View,
    recipes: &Recipes,
    functions: &Functions,
) -> Result<HashMap<i32, Arc<dyn BatchFunction>>> {
    let mut by_field = HashMap::default();
    for (name, function) in &functions.by_column {
        let id = view.column(name)?.id();
        let Some(recipe) = recipes.get(id).filter(|recipe| recipe.sql.is_none()) else {
            return Err(Error::argument(format!(
                "the column {name:?} is not derived by a function, so `refresh` takes none for it; use `derive` \
                 to make it so"
            )));
        };
        if recipe.fingerprint.as_ref().zip(functions.fingerprints.get(name)).is_some_and(|(old, new)| old != new) {
            table.observer().warn(&format!(
                "the function for the column {name:?} is not the one that derived it. `refresh` computes only \
                 stale rows with it; if it gives other values, run `derive` to compute them all"
            ));
        }
        by_field.insert(id, Arc::clone(function));
    }
    Ok(by_field)
}

impl Iterator for RefreshPlans {
    type Item = Result<UpdatePlan>;

    fn next(&mut self) -> Option<Result<UpdatePlan>> {
        let mut plans = self.steps.by_ref().map(|step| {
            let kind = Kind::Recipes(Order::Refresh(step.recipes));
            UpdatePlan::new(self.table.clone(), kind, self.resumable.clone(), step.function.as_ref())
        });
        plans.find(|plan| !plan.as_ref().is_ok_and(|plan| plan.tasks().is_empty()))
    }
}

/// Stores again the columns that aggregate and were current in `before`. Their stamps name every base file.
pub(crate) fn refresh_windows(table: &Handle, before: &Arc<View>, spared: &Ids) -> Result<Commit> {
    let (recipes, mut total) = (Recipes::of(before)?, Commit::default());
    let problems = recipe_problems(&recipes, before)?;
    let mut moved = Ids::default();
    for (id, recipe) in
        recipes.needed_for(&recipes.ids().without(spared))?.into_iter().filter(|(id, _)| !problems.contains_key(id))
    {
        let follows_one = recipes.columns_of(recipe).any(|input| moved.contains(input));
        if !follows_one && !matches!(recipe.resolve(before, id)?.1, Some(Formula::Windowed(_))) {
            continue;
        }
        moved = moved.union(&Ids::from_iter([id]));
        let (layout, column) =
            (Layout::with_recipes(before, &recipes, &Ids::from_iter([id]))?, before.column_by_id(id)?);
        if column.is_some_and(|column| {
            before.files().is_ok_and(|files| files.iter().all(|file| layout.of_file(file).is_proven(&column)))
        }) {
            let kind = Kind::Recipes(Order::Refresh(vec![(id, recipe.id.clone())]));
            total = total.then(UpdatePlan::new(table.clone(), kind, None, None)?.execute()?);
        }
    }
    Ok(total)
}
