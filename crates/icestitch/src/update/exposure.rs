//! Finds the exclusive families that the columns of an update must be in.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use icestitch_derived::TableView;
use icestitch_iceberg::View;
use icestitch_scan::{Column, Filter, Ids, Result};

use super::runner::Assignments;
use super::{Computed, Targets, Values, keeping_exclusive};

/// What the values of an update tell of exclusive columns.
#[derive(Default)]
pub(super) struct Exposure {
    /// The top-level fields that each expression reads, or that the function does. It is empty if none of that matters.
    inputs: Vec<Ids>,
    /// The fields that choose the rows.
    filtered: Ids,
}

impl Exposure {
    pub(super) fn new(
        view: &View,
        update: &Assignments,
        values: &Values,
        filter: Option<&Filter>,
        now: DateTime<Utc>,
    ) -> Result<Self> {
        if update.declassifies || view.exclusive_fields()?.is_empty() {
            return Ok(Self::default());
        }
        let ids = |columns: &[Column]| columns.iter().map(|column| column.top_level().id()).collect::<Ids>();
        let of_expression = |(name, sql): &(String, String)| {
            let inlined = update.inlined.iter().filter(|(column, _)| column == name);
            Ok(inlined.fold(ids(view.dialect.assignment(view, sql, now)?.inputs()), |all, (_, more)| all.union(more)))
        };
        let inputs = match update.expressions.is_empty() {
            true => vec![ids(&values.inputs)],
            false => update.expressions.iter().map(of_expression).collect::<Result<_>>()?,
        };
        Ok(Self {
            inputs,
            filtered: ids(filter.map_or(&[], |filter| filter.inputs())).union(&update.inlined_in_filter),
        })
    }

    /// `targets`, and the view in which the new ones are in the families that their values come from.
    pub(super) fn place(&self, view: &Arc<View>, targets: Targets) -> Result<(Targets, Arc<View>)> {
        let computed = targets.columns().iter().zip(self.inputs.iter().cycle()).map(|(column, inputs)| Computed {
            name: column.name(),
            field_id: column.id(),
            // A new column has values in just the rows that pass, so it shows the filter's result too.
            inputs: if targets.is_new(column.id()) { inputs.union(&self.filtered) } else { inputs.clone() },
        });
        let view = keeping_exclusive(view, &computed.collect::<Vec<_>>(), "have `update` declassify the values")?;
        Ok((targets, view))
    }
}
