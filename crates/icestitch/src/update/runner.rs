//! Computes and writes the column file of each base file of an update.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::FieldRef;
use chrono::{DateTime, Utc};
use icestitch_derived::{Commit, Extent, Staging, TableView, VectorLengths};
use icestitch_iceberg::{
    ColumnFileWriter, Handle, Kept, Layout, MainFile, Selector, View, ViewReader, Whole, with_inputs,
};
use icestitch_input::match_names;
use icestitch_scan::{Column, Columns, Error, Ids, Progress, Result, Source, SourceMap, Stamp, Window, once};
use serde::{Deserialize, Serialize};

use super::exposure::Exposure;
use super::{BatchSize, Binding, ColumnWrite, Targets, Values, Work, Written, default_inputs};

/// An update as text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Assignments {
    pub(super) expressions: Vec<(String, String)>,
    /// The inputs of a function. Absent for all columns but the exclusive ones.
    pub(super) inputs: Option<Vec<String>>,
    pub(super) filter: Option<String>,
    /// Whether values that are computed from an exclusive family may be written outside it.
    pub(super) declassifies: bool,
    /// For a column, the fields that its expression has values of, because a subquery was replaced by its result.
    pub(super) inlined: Vec<(String, Ids)>,
    /// The same for the filter.
    pub(super) inlined_in_filter: Ids,
}

pub(super) struct Runner {
    selector: Selector,
    values: Values,
    /// The expressions that span rows.
    windows: Vec<Arc<Whole>>,
    /// The fields that are read, with those that derived ones are computed from.
    read: Ids,
    /// What `now()` gives, if an expression asks.
    clock: Option<DateTime<Utc>>,
    /// The targets, and the view whose families have those that join one. A function's are known only once it has
    /// returned something.
    placed: OnceLock<(Targets, Arc<View>)>,
    exposure: Exposure,
    /// Where the present values of the targets are, for rows that keep them.
    present: OnceLock<Layout>,
    batch_size: BatchSize,
}

impl Runner {
    pub(super) fn new(view: Arc<View>, update: &Assignments, now: DateTime<Utc>, binding: &Binding) -> Result<Self> {
        let (values, windows) = match binding.function {
            Some(function) if update.expressions.is_empty() => {
                let named = update.inputs.as_deref().map(|names| view.columns_or_members(Some(names)));
                (Values::function(named.unwrap_or_else(|| default_inputs(&view))?, Arc::clone(function)), Vec::new())
            }
            Some(_) => return Err(Error::argument("an update takes SQL expressions or a function, not both")),
            None => Values::sql(&view, &update.expressions, now)?,
        };
        let filter = update.filter.as_deref().map(|filter| view.filter(filter, now)).transpose()?;
        let exposure = Exposure::new(&view, update, &values, filter.as_ref(), now)?;
        let targets = values.outputs().map(|outputs| Targets::resolve(&view, &outputs)).transpose()?;
        let kept = match (&filter, &targets) {
            (None, _) => Ids::default(),
            (Some(_), Some(targets)) => targets.ids(),
            (Some(_), None) => view.root()?.updated_fields(),
        };
        let read = values.inputs.iter().chain(filter.iter().flat_map(|filter| filter.inputs()));
        let read = with_inputs(&view, &read.map(Column::id).collect())?;
        let current = binding.synced(&view, &read.union(&kept))?;
        if !Arc::ptr_eq(&current, &view) {
            return Self::new(current, update, now, binding);
        }
        let placed = targets.map(|targets| exposure.place(&view, targets)).transpose()?;
        let clock = (values.reads_clock() || filter.as_ref().is_some_and(|filter| filter.reads_clock())).then_some(now);
        let selector = Selector::new(&view, filter, &values.inputs)?;
        selector.layout.start_recipes(binding.table.observer())?;
        Ok(Self {
            windows: windows
                .into_iter()
                .map(|window| Whole::new(&selector.layout, window).map(Arc::new))
                .collect::<Result<_>>()?,
            selector,
            values,
            read,
            clock,
            exposure,
            placed: placed.map_or_else(OnceLock::new, OnceLock::from),
            present: OnceLock::new(),
            batch_size: BatchSize::default(),
        })
    }

    fn place(&self, outputs: &[FieldRef]) -> Result<(Targets, Arc<View>)> {
        self.exposure.place(&self.selector.view, Targets::resolve(&self.selector.view, outputs)?)
    }

    fn extent(&self) -> Extent {
        if self.selector.filter.is_none() { Extent::AllRows } else { Extent::SomeRows }
    }

    fn inputs(&self) -> impl Iterator<Item = &Column> {
        self.values.inputs.iter().chain(self.selector.filter.iter().flat_map(|filter| filter.inputs()))
    }

    fn present_sources(&self, targets: &Targets, file: &MainFile) -> Result<Vec<Source>> {
        Ok(targets.sources(once(&self.present, || Layout::new(&self.selector.view, &targets.ids()))?, file))
    }
}

impl Work for Runner {
    fn view(&self) -> &Arc<View> {
        self.placed.get().map_or(&self.selector.view, |(_, view)| view)
    }

    fn operation(&self) -> &'static str {
        "update"
    }

    fn files(&self) -> Result<Vec<Arc<MainFile>>> {
        self.selector.files()
    }

    fn is_divisible(&self) -> bool {
        self.windows.is_empty()
    }

    fn known_targets(&self) -> Option<&Targets> {
        self.placed.get().map(|(targets, _)| targets)
    }

    fn targets_for(&self, outputs: &[FieldRef]) -> Result<&Targets> {
        Ok(&once(&self.placed, || self.place(outputs))?.0)
    }

    fn targets(&self) -> Result<&Targets> {
        let placed = once(&self.placed, || {
            let empty = self.values.inputs.iter().map(|input| new_empty_array(input.arrow().data_type())).collect();
            self.place(&self.values.compute(empty, 0)?.0)
        });
        Ok(&placed?.0)
    }

    fn meaning(&self) -> Stamp {
        Stamp::of_columns(self.inputs()).with_number(self.clock.map_or(0, |now| now.timestamp_micros()))
    }

    fn sources(&self, file: &MainFile) -> Result<Vec<Source>> {
        let mut sources = self.selector.layout.sources(file, &self.inputs().cloned().collect::<Vec<_>>());
        if let Some(targets) = self.known_targets().filter(|_| self.selector.filter.is_some()) {
            sources.extend(self.present_sources(targets, file)?);
        }
        Ok(sources)
    }

    fn write(&self, file: &Arc<MainFile>, staging: &Staging, progress: &Progress) -> Result<Written> {
        let (reader, placed) = (ViewReader::new(&self.selector.view, file), OnceLock::new());
        let selected = self.selector.rows(&reader)?;
        progress.advance(file.rows() - selected.count())?;
        if selected.is_empty() {
            return Ok(Written::default());
        }
        let mut sources = self.selector.layout.sources(file, &self.values.inputs);
        sources.extend(self.windows.iter().map(|window| window.source(file)));
        let inputs = reader.bind(&sources)?.stream(selected.clone());
        let (mut writer, mut lengths) = (None, VectorLengths::default());
        let compute = |window: Window| {
            let rows = window.rows.count();
            let (outputs, values) = self.values.compute(window.columns, rows)?;
            let targets = self.targets_for(&outputs)?;
            let values = targets.conform(&in_order_of(targets, &outputs, values)?, window.rows.range().start);
            let values = values.map_err(|error| {
                let adds = targets.columns().iter().any(|column| targets.is_new(column.id()));
                if adds { self.values.explain_misfit(error) } else { error }
            })?;
            self.batch_size.adapt(&values, rows);
            Ok((targets, values, rows))
        };
        inputs.pipe((|| self.batch_size.rows(), self.values.is_sql()), compute, |(targets, values, rows)| {
            lengths.note(&self.selector.view.hosted(), targets.columns(), &values, self.extent())?;
            let writer = match &mut writer {
                Some(writer) => writer,
                none => {
                    let live = reader.live()?;
                    let kept = match live.without(&selected) {
                        rows if rows.is_empty() => None,
                        rows => Some(Kept { rows, sources: self.present_sources(targets, file)? }),
                    };
                    let reader = match Arc::ptr_eq(reader.view(), self.view()) {
                        true => &reader,
                        false => placed.get_or_init(|| ViewReader::new(self.view(), file)),
                    };
                    none.insert(ColumnFileWriter::create(reader, targets.columns(), &live, kept, staging)?)
                }
            };
            writer.write(&values, rows)?;
            progress.advance(rows)
        })?;
        let files = writer.map_or(Ok(Vec::new()), ColumnFileWriter::finish)?;
        Ok(Written { files, rows: selected.count(), lengths, ..Written::default() })
    }

    fn commit(&self, table: &Handle, written: Written, visited: &[Arc<MainFile>]) -> Result<Commit> {
        // The view depends on the targets, which a function that got no rows has yet to show.
        let targets = self.targets()?;
        ColumnWrite {
            operation: self.operation(),
            planned: self.view(),
            targets,
            rows: written.rows,
            files: written.files,
            replaces_all: self.selector.filter.is_none(),
            read: self.read.clone(),
            // A window reads the rows that the filter leaves out too.
            visited: if self.windows.is_empty() { visited } else { self.selector.view.files()? },
        }
        .commit(table, |draft, _| draft.admit_lengths(&written.lengths, self.extent()))
    }
}

/// A function may order its outputs differently from one batch to the next, but they must be the same ones.
fn in_order_of(targets: &Targets, outputs: &[FieldRef], values: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
    let (wanted, given) =
        (|| targets.columns().iter().map(Column::name), || outputs.iter().map(|output| output.name().as_str()));
    if wanted().eq(given()) {
        return Ok(values);
    }
    let ordered = match_names(wanted(), given())?.into_iter().map(|position| Some(Arc::clone(&values[position?])));
    ordered.collect::<Option<Vec<_>>>().filter(|ordered| ordered.len() == values.len()).ok_or_else(|| {
        let (first, later): (Vec<_>, Vec<_>) = (wanted().collect(), given().collect());
        Error::data(format!("the function returned the columns {first:?} for one batch and {later:?} for another"))
    })
}
