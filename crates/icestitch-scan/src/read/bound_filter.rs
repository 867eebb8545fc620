//! Finds the rows of one base file that pass a filter.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;

use super::projection::StoredColumn;
use super::{FileReader, Filter, Projection, Rows, Source};
use crate::error::{InFile, Result};
use crate::workers::Workers;

/// With fewer rows, taking a filter apart costs more than it saves.
const MANY_ROWS: u64 = 4096;
/// Decoding chosen rows beats decoding all once no more than one in this many is left.
const FEW_ONE_IN: u64 = 8;

/// A filter with the projection of its inputs in one base file.
#[derive(Clone)]
pub struct BoundFilter {
    filter: Filter,
    inputs: Arc<Projection>,
    parts: Vec<BoundFilter>,
}

impl BoundFilter {
    /// `inputs` is the projection of `sources`, and will be asked about `rows` rows.
    pub(super) fn new(
        reader: &FileReader,
        filter: &Filter,
        (sources, inputs): (&[Source], Arc<Projection>),
        rows: u64,
    ) -> Result<Self> {
        // On remote storage, each part would wait for a round trip of its own.
        let is_worthwhile = rows >= MANY_ROWS && !reader.table.is_remote() && inputs.is_stored();
        let bind = |part: Filter| {
            let place = |id| filter.inputs().iter().position(|input| input.id() == id);
            let own = part.inputs().iter().filter_map(|input| Some(sources[place(input.id())?].clone()));
            Ok(Self { inputs: reader.bind(&own.collect::<Vec<_>>())?, filter: part, parts: Vec::new() })
        };
        let parts = is_worthwhile.then(|| filter.parts()).into_iter().flatten().map(bind).collect::<Result<_>>()?;
        Ok(Self { filter: Arc::clone(filter), inputs, parts })
    }

    /// Those of `rows` that pass.
    pub fn select(&self, rows: Rows) -> Result<Rows> {
        if self.parts.is_empty() { self.row_by_row(rows) } else { self.select_by_group(rows, Workers::computing()) }
    }

    /// The same, with row groups side by side.
    pub fn select_by_group(&self, rows: Rows, workers: Workers) -> Result<Rows> {
        let select = |group: &Rows| match self.parts.is_empty() {
            true => self.row_by_row(group.clone()),
            false => self.part_by_part(group).or_else(|_| self.row_by_row(group.clone())),
        };
        Ok(Rows::join(rows.range(), workers.map(&self.inputs.groups(&rows)?, select)?))
    }

    fn row_by_row(&self, rows: Rows) -> Result<Rows> {
        self.inputs.select(rows, |window| self.filter.passes(&window.columns, window.rows.count()))
    }

    /// `group` lies in one row group.
    fn part_by_part(&self, group: &Rows) -> Result<Rows> {
        let mut left = group.clone();
        for part in &self.parts {
            let asked = if left.count() * FEW_ONE_IN <= group.count() { &left } else { group };
            let passed = match part.inputs.only_column() {
                _ if left.is_empty() => break,
                Some(column) => part.value_by_value(column, asked.clone())?,
                None => part.row_by_row(asked.clone())?,
            };
            left = left.intersection(&passed);
        }
        Ok(left)
    }

    /// Judges the entries of a dictionary in the place of the rows, where the file has one.
    fn value_by_value(&self, column: &StoredColumn, mut rows: Rows) -> Result<Rows> {
        let (file, range, span) = (&column.file, rows.range(), self.inputs.span(rows.range().start)?);
        let mut cursor = file.reader.read(&[column.at], &rows.selection()).in_file(&file.path)?.swap_remove(0);
        let judge = |values: &ArrayRef| self.filter.passes(&[self.inputs.adapt(column, values)?], values.len() as u64);
        let (mut passed, mut known) = (Vec::new(), None::<(ArrayRef, Vec<bool>)>);
        while !rows.is_empty() {
            let window = rows.split_front(rows.end_of_first(span));
            let update_file::Keyed { values, keys } = cursor.next_keyed(window.count() as usize).in_file(&file.path)?;
            let Some(keys) = keys else {
                passed.push(window.narrow(&judge(&values)?)?);
                continue;
            };
            let verdicts = match known.take().filter(|(judged, _)| Arc::ptr_eq(judged, &values)) {
                Some((_, verdicts)) => verdicts,
                None => judge(&values)?.iter().collect(),
            };
            passed.push(window.narrow(&BooleanBuffer::collect_bool(keys.len(), |row| verdicts[keys[row] as usize]))?);
            known = Some((values, verdicts));
        }
        Ok(Rows::join(range, passed))
    }
}
