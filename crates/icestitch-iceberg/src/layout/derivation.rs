//! A recipe that is bound to one version of the table.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::datatypes::{FieldRef, Int64Type};
use foldhash::HashMap;
use icestitch_scan::{BaseFile, Column, Columns, Error, ReadContext, Result, Source, Stamp};
use twox_hash::XxHash3_64;

use super::digest::digests;
use super::{FileSources, Layout, Whole};
use crate::dialect::{Formula, RowExpression};
use crate::version::{Recipe, Recipes, View};

pub struct Derivation {
    pub inputs: Vec<Column>,
    pub method: Method,
    /// Names the computation in stamps, and seeds the digests.
    pub(super) identity: String,
}

pub enum Method {
    Row(Arc<dyn RowExpression>),
    Whole(Arc<Whole>),
    Function,
}

impl Recipe {
    /// Its inputs as the view has them, and its SQL planned over those.
    pub fn resolve(&self, view: &View, field_id: i32) -> Result<(Vec<Column>, Option<Formula>)> {
        let broken = |cause: String| {
            let name = view.schema().field_by_id(field_id).map_or("", |field| &field.name);
            Error::argument(format!(
                "the column {name:?} cannot be computed: {cause}. Derive it again, drop it, or keep its stored values \
                 with `drop_recipe`"
            ))
        };
        let input = |id: i32| view.column_by_id(id)?.ok_or_else(|| broken(dropped(view, id)));
        let inputs = self.inputs.iter().map(|id| input(*id)).collect::<Result<_>>()?;
        let mut named =
            |name: &str| self.names.get(name).map_or_else(|| Err(view.unknown_column(name)), |id| input(*id));
        let formula = self.sql.as_deref().map(|sql| view.dialect.formula(sql, &mut named)).transpose();
        Ok((
            inputs,
            formula.map_err(|error| match error {
                Error::Unsupported(_) => error,
                error => broken(error.to_string()),
            })?,
        ))
    }
}

fn dropped(view: &View, id: i32) -> String {
    match view.leaf(id) {
        Ok(leaf) => format!("its input {:?} was dropped", leaf.name()),
        Err(_) => format!("its input with the field id {id} was dropped"),
    }
}

impl Derivation {
    /// `layout` must have been made for the recipe's inputs.
    pub fn bind(layout: &Layout, field_id: i32, recipe: &Recipe) -> Result<Self> {
        let (inputs, formula) = recipe.resolve(layout.view(), field_id)?;
        let mut identity = Stamp::of("recipe").with(&recipe.id);
        // A promotion keeps every value, but SQL can give another result for the same value in a wider type.
        for input in inputs.iter().filter(|_| formula.is_some()) {
            identity = identity.with(input.field().field_type.to_string());
        }
        if matches!(formula, Some(Formula::Row { is_revised: true, .. })) {
            identity = identity.with("v2");
        }
        let (inputs, method) = match formula {
            Some(Formula::Row { expression, .. }) => (expression.inputs().to_vec(), Method::Row(expression)),
            Some(Formula::Windowed(expression)) => (inputs, Method::Whole(Arc::new(Whole::new(layout, expression)?))),
            None => (inputs, Method::Function),
        };
        Ok(Self { inputs, method, identity: identity.finish() })
    }

    /// The type of its values, unless only a function can tell.
    pub fn output(&self) -> Option<&FieldRef> {
        match &self.method {
            Method::Row(expression) => Some(expression.output()),
            Method::Whole(whole) => Some(whole.output()),
            Method::Function => None,
        }
    }

    /// What one row's value follows from: its inputs, or its share of a result that was computed whole.
    pub fn operands(&self, sources: &FileSources) -> Vec<Source> {
        match &self.method {
            Method::Whole(whole) => vec![whole.source(sources.file())],
            _ => self.inputs.iter().map(|input| sources.shown(input)).collect(),
        }
    }

    /// The values of a SQL recipe, for `rows` rows of its operands.
    pub fn evaluate(&self, operands: &[ArrayRef], rows: u64) -> Result<ArrayRef> {
        match &self.method {
            Method::Row(expression) => expression.evaluate(operands, rows),
            Method::Whole(_) => Ok(Arc::clone(&operands[0])),
            Method::Function => Err(Error::internal("a function recipe was evaluated without its function")),
        }
    }

    /// The companion's values, from the operands followed by the value.
    pub fn digests<'a>(&self, columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Int64Array> {
        digests(XxHash3_64::oneshot(self.identity.as_bytes()), columns)
    }

    /// Which rows hold a current value, given the operands, the stored value and the companion, in that order.
    pub fn current_rows(&self, columns: &[ArrayRef]) -> Result<BooleanBuffer> {
        let (companion, digested) = columns.split_last().ok_or_else(|| Error::internal("a check got no columns"))?;
        let same = not_distinct(&self.digests(digested)?, companion.as_primitive::<Int64Type>())?;
        Ok(same.values().clone())
    }

    /// Whether the stored inputs are what a read shows, so that a stamp over them proves something.
    pub fn has_proven_inputs(&self, sources: &FileSources) -> bool {
        match &self.method {
            Method::Whole(whole) => !whole.stamps(sources.file()).is_empty(),
            _ => self.inputs.iter().all(|input| sources.is_proven(input)),
        }
    }

    /// The stamps which each say that `value` is current in `file`, whose inputs are where `stored` says. The first is
    /// the one to store.
    pub fn stamps(
        &self,
        view: &View,
        file: &BaseFile,
        value: &Source,
        stored: impl Fn(&Column) -> Source,
    ) -> Vec<String> {
        let Some(value) = value.stamp(view.location(), file) else { return Vec::new() };
        let start = || Stamp::of("derived").with(&self.identity).with(&value);
        match &self.method {
            Method::Whole(whole) => whole.stamps(file).iter().map(|inputs| start().with(inputs).finish()).collect(),
            _ => {
                let inputs = self.inputs.iter().map(|input| stored(input.top_level()).stamp(view.location(), file));
                start().with_all(inputs).map(Stamp::finish).into_iter().collect()
            }
        }
    }
}

/// Why recipes can no longer be followed, such as an input that another engine dropped.
pub fn recipe_problems(recipes: &Recipes, view: &View) -> Result<HashMap<i32, String>> {
    let mut problems: HashMap<i32, String> = HashMap::default();
    for (id, recipe) in recipes.needed_for(&recipes.ids())? {
        let inherited = recipes.columns_of(recipe).find_map(|input| problems.get(&input).cloned());
        let problem = inherited.or_else(|| recipe.resolve(view, id).err().map(|error| error.to_string()));
        problems.extend(problem.map(|problem| (id, problem)));
    }
    Ok(problems)
}
