//! What a read shows for a derived column: the stored values where they are proven, and never a stale one elsewhere.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, new_null_array};
use arrow::compute::nullif;
use icestitch_input::conform;
use icestitch_scan::{Column, Columns, Compute, Error, Observer, ReadContext, Result, Rows, Source};
use parking_lot::Mutex;

use super::{Derivation, FileSources, Layout, Method};
use crate::version::Recipe;

/// A derived column of one layout.
pub struct Derived {
    pub column: Column,
    pub companion: Column,
    pub derivation: Arc<Derivation>,
    /// Who is yet to be told that stale rows were read as NULL.
    unwarned: Mutex<Option<Arc<dyn Observer>>>,
}

impl Derived {
    /// `layout` must already have the recipe's inputs.
    pub(crate) fn bind(layout: &Layout, field_id: i32, recipe: &Recipe) -> Result<Self> {
        let column = layout.view().column_by_id(field_id)?;
        Ok(Self {
            column: column.ok_or_else(|| Error::internal("a recipe outlived its column"))?,
            companion: Column::companion(field_id)?,
            derivation: Arc::new(Derivation::bind(layout, field_id, recipe)?),
            unwarned: Mutex::default(),
        })
    }

    /// Whether a row's value can change with other rows.
    pub fn spans_rows(&self) -> bool {
        matches!(self.derivation.method, Method::Whole(_))
    }

    /// Has `observer` told if stale rows are read as NULL.
    pub(crate) fn warn_to(&self, observer: &Arc<dyn Observer>) {
        *self.unwarned.lock() = Some(Arc::clone(observer));
    }

    /// The operands, the stored value and the companion. There are none if no row of the file was ever computed.
    pub fn checked_sources(&self, sources: &FileSources) -> Option<Vec<Source>> {
        let companion = Some(sources.stored(&self.companion)).filter(|stored| !matches!(stored, Source::Base(_)))?;
        let mut checked = self.derivation.operands(sources);
        checked.extend([sources.stored(&self.column), companion]);
        Some(checked)
    }

    fn warn(&self) {
        let observer = self.unwarned.lock().take();
        if let Some(observer) = observer {
            observer.warn(&format!(
                "the column {:?} reads NULL in rows that are new or whose inputs changed; run `refresh` with its \
                 function to compute them",
                self.column.name()
            ));
        }
    }
}

impl FileSources<'_> {
    /// The source of what a read shows.
    pub fn shown(&self, column: &Column) -> Source {
        self.computed(column).map_or_else(|| self.stored(column), |source| source.narrowed_to(column))
    }

    /// Whether the stored values of the column are known to be current without reading any.
    pub fn is_proven(&self, column: &Column) -> bool {
        self.computed(column).is_none()
    }

    /// How the top-level column is computed, if it is derived and not proven.
    fn computed(&self, column: &Column) -> Option<Source> {
        let needed = self.layout().derived_up_to(column.top_level().id());
        // In this order each column finds its inputs settled, so a long chain needs no deep stack.
        let settled = self.computed.borrow().len();
        for derived in needed.iter().skip(settled) {
            let source = (!self.has_its_stamp(derived)).then(|| self.computation(derived));
            self.computed.borrow_mut().push(source);
        }
        self.computed.borrow()[needed.len().checked_sub(1)?].clone()
    }

    fn has_its_stamp(&self, derived: &Derived) -> bool {
        match self.stored(&derived.companion) {
            Source::Updated(_, companion) if companion.stamp.is_some() => self
                .stamps_for(&derived.derivation, &self.stored(&derived.column))
                .iter()
                .any(|stamp| Some(stamp) == companion.stamp.as_ref()),
            _ => false,
        }
    }

    fn computation(&self, derived: &Arc<Derived>) -> Source {
        let inputs = match derived.derivation.method {
            Method::Function => derived.checked_sources(self).unwrap_or_default(),
            // Evaluating SQL again is about as cheap as checking whether that is needed.
            _ => derived.derivation.operands(self),
        };
        Source::shared(self.layout().view().location(), self.file(), inputs, Arc::clone(derived) as Arc<dyn Compute>)
    }

    /// The stamp that proves `value` in this file, if one can.
    pub fn stamp_for(&self, derivation: &Derivation, value: &Source) -> Option<String> {
        self.stamps_for(derivation, value).into_iter().next()
    }

    fn stamps_for(&self, derivation: &Derivation, value: &Source) -> Vec<String> {
        match derivation.has_proven_inputs(self) {
            true => derivation.stamps(self.layout().view(), self.file(), value, |input| self.stored(input)),
            false => Vec::new(),
        }
    }
}

impl Compute for Derived {
    fn compute(&self, inputs: &[ArrayRef], rows: &Rows) -> Result<ArrayRef> {
        let nulls = || new_null_array(self.column.arrow().data_type(), rows.count() as usize);
        match (&self.derivation.method, inputs) {
            _ if rows.is_empty() => Ok(nulls()),
            (Method::Function, [.., value, _]) => {
                let stale = BooleanArray::from(!&self.derivation.current_rows(inputs)?);
                if stale.true_count() > 0 {
                    self.warn();
                }
                Ok(nullif(value, &stale)?)
            }
            (Method::Function, _) => {
                self.warn();
                Ok(nulls())
            }
            _ => {
                let values = self.derivation.evaluate(inputs, rows.count());
                let values = values.and_then(|values| Ok(conform(&values, self.column.arrow())?));
                values.map_err(|error| recipe_failed(self.column.name(), error))
            }
        }
    }

    fn identity(&self) -> Option<String> {
        Some(self.derivation.identity.clone())
    }
}

/// Names the column in an error of its recipe, which the user did not type in this call.
pub fn recipe_failed(column: &str, error: Error) -> Error {
    match error {
        Error::Input(cause) => cause.kind().error(format!(
            "the recipe of the column {column:?} fails: {cause}. Correct or delete those rows, or derive the column \
             again"
        )),
        error => error,
    }
}
