//! Computes one derived column in one base file.

use std::slice;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use icestitch_derived::{Extent, Staging, VectorLengths};
use icestitch_iceberg::{
    ColumnFileWriter, Derivation, Derived, FileSources, Kept, Method, Recipe, ViewReader, recipe_failed,
};
use icestitch_scan::{Column, Error, Ids, Result, Rows, Window};

use crate::update::{BatchSize, Values, Written};

pub(super) struct Job {
    pub(super) name: String,
    /// For a new column, the id that it hopes to get.
    pub(super) field_id: i32,
    pub(super) recipe: Recipe,
    pub(super) derivation: Arc<Derivation>,
    /// The column as it is stored, for a refresh. Without it every row is computed.
    pub(super) stored: Option<Arc<Derived>>,
    pub(super) function: Option<Values>,
    pub(super) batch_size: BatchSize,
}

/// What a job needs to write one file.
pub(super) struct Site<'a> {
    pub(super) reader: &'a ViewReader,
    pub(super) sources: &'a FileSources<'a>,
    pub(super) staging: &'a Staging,
    /// The column that takes values of this type.
    pub(super) target: &'a (dyn Fn(&Job, FieldRef) -> Result<Column> + Sync),
    /// Told of rows that were computed. It fails if the work is to stop.
    pub(super) advance: &'a dyn Fn(u64) -> Result<()>,
}

impl Job {
    /// A refresh leaves out the files whose inputs wait for a function that it was not given.
    pub(super) fn has_work(&self, sources: &FileSources) -> bool {
        let is_due = |stored: &Arc<Derived>| !sources.is_proven(&stored.column);
        self.stored.as_ref().is_none_or(|stored| is_due(stored) && self.derivation.has_proven_inputs(sources))
    }

    pub(super) fn extent(&self) -> Extent {
        if self.stored.is_none() { Extent::AllRows } else { Extent::SomeRows }
    }

    pub(super) fn write(&self, site: &Site) -> Result<Written> {
        let live = site.reader.live()?;
        if live.is_empty() {
            return Ok(Written::default());
        }
        let Some(stored) = &self.stored else { return self.write_rows(site, &live, live.clone(), None) };
        let current = match stored.checked_sources(site.sources) {
            Some(checked) => site.reader.bind(&checked)?.select(live.clone(), |window| {
                (site.advance)(0)?;
                self.derivation.current_rows(&window.columns)
            })?,
            None => live.without(&live),
        };
        let stale = live.without(&current);
        if stale.is_empty() {
            // A stamp is kept with the companion. A copy takes the new one, and the values stay where they are.
            let (companion, source) = (slice::from_ref(&stored.companion), site.sources.stored(&stored.companion));
            let files = ColumnFileWriter::copy(site.reader, companion, &[source], live, site.staging, |_| Ok(()))?;
            return Ok(Written { files, ..Written::default() });
        }
        if self.function.is_none() && matches!(self.derivation.method, Method::Function) {
            return Ok(Written { lacking: Ids::from_iter([self.field_id]), ..Written::default() });
        }
        let sources = vec![site.sources.stored(&stored.column), site.sources.stored(&stored.companion)];
        self.write_rows(site, &live, stale, Some(Kept { rows: current, sources }))
    }

    fn write_rows(&self, site: &Site, live: &Rows, rows: Rows, mut kept: Option<Kept>) -> Result<Written> {
        let count = rows.count();
        let operands = site.reader.bind(&self.derivation.operands(site.sources))?.stream(rows);
        let (mut writer, mut lengths, target) = (None, VectorLengths::default(), site.target);
        let compute = |window: Window| {
            let rows = window.rows.count();
            let (output, values) = self.compute(&window.columns, rows)?;
            let column = target(self, output)?;
            let values = icestitch_input::conform(&values, column.arrow()).map_err(|error| {
                let error = Error::from(error.offset_rows(window.rows.range().start));
                match &self.function {
                    Some(function) => function.explain_misfit(error),
                    None => self.explain(error),
                }
            })?;
            self.batch_size.adapt(slice::from_ref(&values), rows);
            Ok((column, self.derivation.digests(window.columns.iter().chain([&values]))?, values, rows))
        };
        operands.pipe(
            (|| self.batch_size.rows(), self.function.is_none()),
            compute,
            |(column, digests, values, rows)| {
                // Reads show the values of a SQL recipe whether or not a refresh stores them.
                if self.stored.is_none() || self.function.is_some() {
                    lengths.note(
                        &site.reader.view().hosted(),
                        slice::from_ref(&column),
                        slice::from_ref(&values),
                        self.extent(),
                    )?;
                }

                let writer = match &mut writer {
                    Some(writer) => writer,
                    none => {
                        let columns = [column, Column::companion(self.field_id)?];
                        none.insert(ColumnFileWriter::create(site.reader, &columns, live, kept.take(), site.staging)?)
                    }
                };
                writer.write(&[values, Arc::new(digests)], rows)?;
                (site.advance)(rows)
            },
        )?;
        let files = writer.map_or(Ok(Vec::new()), ColumnFileWriter::finish)?;
        Ok(Written { files, rows: count, lengths, ..Written::default() })
    }

    /// The values for `rows` rows of the operands, and their type.
    pub(super) fn compute(&self, operands: &[ArrayRef], rows: u64) -> Result<(FieldRef, ArrayRef)> {
        if let Some(output) = self.derivation.output() {
            let values = self.derivation.evaluate(operands, rows).map_err(|error| self.explain(error))?;
            return Ok((Arc::clone(output), values));
        }
        let missing = || Error::argument(format!("the task needs the function of the column {:?}", self.name));
        let (outputs, values) = self.function.as_ref().ok_or_else(missing)?.compute(operands.to_vec(), rows)?;
        match (outputs.as_slice(), values.as_slice()) {
            ([output], [values]) => Ok((Arc::clone(output), Arc::clone(values))),
            _ => Err(Error::data(format!(
                "the function of the column {:?} returned {} columns; it must return one",
                self.name,
                outputs.len()
            ))),
        }
    }

    fn explain(&self, error: Error) -> Error {
        if self.stored.is_some() && self.function.is_none() { recipe_failed(&self.name, error) } else { error }
    }
}
