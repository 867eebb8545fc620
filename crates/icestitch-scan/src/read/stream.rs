//! Decodes the selected rows of a projection, one row group and one window at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use icestitch_storage::pool;
use rayon::prelude::*;
use update_file::Cursor;

use super::{Projection, Rows, WINDOW_BYTES};
use crate::error::{Error, InFile, Result};

/// With fewer values than this to decode, another thread costs more than it saves.
const PARALLEL_VALUES: usize = 1 << 14;
/// A window that overflows an array is tried again with this many times fewer rows.
const SHRINKING: u64 = 8;
/// Fewer rows are not worth a hand-over between threads.
const OVERLAPPED_ROWS: u64 = 1 << 16;
/// The windows that are computed ahead.
const WAVE: usize = 4;

/// The values of some rows of one base file.
pub struct Window {
    /// The rows.
    pub rows: Rows,
    /// One array for each source.
    pub columns: Vec<ArrayRef>,
}

/// The windows of a [`Projection`].
pub struct RowStream {
    projection: Arc<Projection>,
    /// The rows, until they are cut into groups.
    uncut: Option<Rows>,
    groups: VecDeque<Rows>,
    open: Option<Group>,
    window_bytes: u64,
}

struct Group {
    rest: Rows,
    span: u64,
    /// One for each stored column of the projection, with its position there.
    cursors: Vec<(usize, Cursor)>,
}

impl RowStream {
    pub(super) fn new(projection: Arc<Projection>, rows: Rows) -> Self {
        Self { projection, uncut: Some(rows), groups: VecDeque::new(), open: None, window_bytes: WINDOW_BYTES }
    }

    /// The same in windows of about this size.
    pub fn in_windows_of(self, window_bytes: u64) -> Self {
        Self { window_bytes, ..self }
    }

    /// Whether no row is left.
    pub fn is_done(&self) -> bool {
        self.uncut.is_none() && self.groups.is_empty() && self.open.is_none()
    }

    /// The next rows: at most `limit`, and as many as fit a window.
    pub fn next_window(&mut self, limit: u64) -> Result<Option<Window>> {
        if let Some(rows) = self.uncut.take() {
            self.groups = self.projection.groups(&rows)?.into();
        }
        let mut group = match self.open.take() {
            Some(group) => group,
            None => match self.groups.pop_front() {
                Some(rows) => Group::open(&self.projection, rows, self.window_bytes)?,
                None => return Ok(None),
            },
        };
        let (rows, stored) = loop {
            let first = group.rest.positions().next().unwrap_or(group.rest.range().start);
            let end = group.rest.end_of_first(limit.min(group.span)).min(first + group.span);
            let mut rest = group.rest.clone();
            let rows = rest.split_front(end);
            if let Some(stored) = group.decode(&self.projection, rows.count() as usize)? {
                group.rest = rest;
                break (rows, stored);
            }
            // The span goes by the mean size of a row, and these rows are far larger.
            let span = (rows.count() / SHRINKING).max(1);
            group = Group { span, ..Group::open(&self.projection, group.rest, self.window_bytes)? };
        };
        self.open = (!group.rest.is_empty()).then_some(group);
        Ok(Some(Window { columns: self.projection.assemble(&stored, &rows)?, rows }))
    }

    /// Hands `consume` what `compute` makes of each window, in order. `limit` gives the most rows of the next window.
    ///
    /// If there are many rows and `may_overlap` is set, other threads compute the next windows meanwhile.
    pub fn pipe<T: Send>(
        mut self,
        (limit, may_overlap): (impl Fn() -> u64 + Sync, bool),
        compute: impl Fn(Window) -> Result<T> + Sync,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let overlaps = may_overlap && self.uncut.as_ref().is_some_and(|rows| rows.count() >= OVERLAPPED_ROWS);
        // The first windows are small, and teach the caller its limit.
        for _ in 0..if overlaps { 2 } else { u64::MAX } {
            let Some(window) = self.next_window(limit())? else { return Ok(()) };
            consume(compute(window)?)?;
        }
        let mut computed: [Option<Result<T>>; WAVE] = Default::default();
        while !self.is_done() {
            let earlier = std::mem::take(&mut computed);
            let (stream, slots, limit, compute) = (&mut self, &mut computed, &limit, &compute);
            pool().in_place_scope(|scope| {
                scope.spawn(move |scope| {
                    for slot in slots {
                        match stream.next_window(limit()) {
                            Ok(Some(window)) => scope.spawn(move |_| *slot = Some(compute(window))),
                            Ok(None) => break,
                            Err(error) => return *slot = Some(Err(error)),
                        }
                    }
                });
                earlier.into_iter().flatten().try_for_each(|result| consume(result?))
            })?;
            if computed.iter().flatten().any(Result::is_err) {
                break;
            }
        }
        computed.into_iter().flatten().try_for_each(|result| consume(result?))
    }

    /// The next `count` rows, or all that remain.
    pub fn read(&mut self, mut count: u64) -> Result<Vec<ArrayRef>> {
        let mut parts = Vec::new();
        while count > 0
            && let Some(window) = self.next_window(count)?
        {
            count -= window.rows.count();
            parts.push(window.columns);
        }
        if parts.len() <= 1 {
            return parts.pop().map_or_else(|| self.projection.no_rows(), Ok);
        }
        let column = |index: usize| Ok(concat(&parts.iter().map(|part| &*part[index]).collect::<Vec<&dyn Array>>())?);
        (0..parts[0].len()).map(column).collect()
    }
}

impl Iterator for RowStream {
    type Item = Result<Window>;

    fn next(&mut self) -> Option<Result<Window>> {
        self.next_window(u64::MAX).transpose()
    }
}

impl Group {
    fn open(projection: &Projection, rows: Rows, window_bytes: u64) -> Result<Self> {
        let selection = rows.selection();
        let by_file = projection.for_each_file(|reader, columns| reader.read(columns, &selection))?;
        let positions = projection.files.iter().flat_map(|(_, columns)| columns).copied();
        let mut cursors = Vec::with_capacity(projection.stored.len());
        cursors.extend(positions.zip(by_file.into_iter().flatten()));
        // This sort finds the run of each file.
        cursors.sort_by_key(|(column, _)| *column);
        Ok(Self { span: projection.span_of(window_bytes, rows.range().start)?, rest: rows, cursors })
    }

    /// `None` if several rows do not fit one array. The cursors are then spent.
    fn decode(&mut self, projection: &Projection, count: usize) -> Result<Option<Vec<ArrayRef>>> {
        let decode = |(column, cursor): &mut (usize, Cursor)| {
            let stored = &projection.stored[*column];
            match cursor.next(count) {
                Err(update_file::Error::OffsetOverflow) if count > 1 => Ok(None),
                values => projection.adapt(stored, &values.in_file(&stored.file.path)?).map(Some),
            }
        };
        if count * self.cursors.len() < PARALLEL_VALUES {
            return self.cursors.iter_mut().map(decode).collect();
        }
        pool().install(|| self.cursors.par_iter_mut().map(decode).collect())
    }
}

/// A batch that keeps its row count even with no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: u64) -> Result<RecordBatch> {
    // Another engine can make a column required without seeing its unpublished values.
    let mut pairs = schema.fields().iter().zip(&columns);
    if let Some((field, _)) = pairs.find(|(field, values)| !field.is_nullable() && values.null_count() > 0) {
        return Err(Error::data(format!(
            "the column {:?} is required, but holds NULL; make it optional, or `update` those rows by their keys",
            field.name()
        )));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows as usize));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}
