//! Sources bound to the open files of one base file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array, new_null_array};
use arrow::buffer::BooleanBuffer;
use icestitch_schema::{ColumnStats, Field, Value, adapt, default_array};
use update_file::Reader;

use super::patch::{Changes, Patch};
use super::{Compute, OpenFile, RowStream, Rows, Window, Windows, only_chunk, size_of_rows};
use crate::column::Column;
use crate::context::ReadContext;
use crate::error::{Error, InFile, Result};

/// About what one window of rows takes in memory.
pub const WINDOW_BYTES: u64 = 32 << 20;
/// Very wide windows are larger, or the cost of each array would outweigh that of its values.
const WINDOW_BYTES_PER_COLUMN: u64 = 16 << 10;
/// With fewer columns, planning the reads of local files is not worth another thread.
const PARALLEL_COLUMNS: usize = 256;
/// Rows that are smaller count as this large, which bounds the rows of a window.
const LEAST_ROW_BYTES: f64 = 256.0;

pub(super) struct StoredColumn {
    pub(super) file: Arc<OpenFile>,
    pub(super) at: update_file::Column,
    pub(super) column: Column,
    /// The column as this file holds it, where that is under other ids or with members that its partition gives.
    pub(super) as_stored: Option<Field>,
}

pub(super) enum Node {
    Stored(usize),
    Constant(Column, Option<Value>),
    /// A column that was added after the file with this path was written.
    Default(Column, String),
    /// The result of the step at this position.
    Computed(usize),
    /// A node under one column of the patch at this position.
    Patched {
        under: Box<Node>,
        patch: usize,
        column: usize,
    },
}

/// One computation, whose inputs are stored or come from earlier steps.
pub(super) struct Step {
    pub(super) inputs: Vec<Node>,
    pub(super) compute: Arc<dyn Compute>,
}

/// Some sources of one base file, ready to be read.
pub struct Projection {
    table: Arc<dyn ReadContext>,
    pub(super) stored: Vec<StoredColumn>,
    /// Each open file, with the positions in `stored` of its columns.
    pub(super) files: Vec<(Arc<OpenFile>, Vec<usize>)>,
    patches: Vec<Patch>,
    steps: Vec<Step>,
    outputs: Vec<Node>,
    /// What a row takes in the constants and defaults whose size the table's metadata decides.
    filled_bytes: usize,
}

impl Projection {
    pub(super) fn new(
        table: &Arc<dyn ReadContext>,
        stored: Vec<StoredColumn>,
        patches: Vec<Patch>,
        steps: Vec<Step>,
        outputs: Vec<Node>,
    ) -> Result<Self> {
        let mut order: Vec<usize> = (0..stored.len()).collect();
        order.sort_by_key(|index| Arc::as_ptr(&stored[*index].file));
        let files = order.chunk_by(|a, b| Arc::ptr_eq(&stored[*a].file, &stored[*b].file));
        let files: Vec<_> = files.map(|columns| (Arc::clone(&stored[columns[0]].file), columns.to_vec())).collect();
        let filled_bytes = steps.iter().flat_map(|step| &step.inputs).chain(&outputs).map(Node::filled_bytes).sum();
        let projection = Self { table: Arc::clone(table), stored, files, patches, steps, outputs, filled_bytes };
        // One request for the metadata of all the columns, before each asks for its own.
        projection.for_each_file(Reader::load)?;
        Ok(projection)
    }

    /// Stored columns as they are.
    pub(super) fn of_columns(table: &Arc<dyn ReadContext>, stored: Vec<StoredColumn>) -> Result<Arc<Self>> {
        let outputs = (0..stored.len()).map(Node::Stored).collect();
        Self::new(table, stored, Vec::new(), Vec::new(), outputs).map(Arc::new)
    }

    /// Calls `work` for each of [`Self::files`] with its wanted columns, side by side where that pays.
    pub(super) fn for_each_file<R: Send>(
        &self,
        work: impl Fn(&Reader, &[update_file::Column]) -> update_file::Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let call = |(file, columns): &(Arc<OpenFile>, Vec<usize>)| {
            let wanted: Vec<_> = columns.iter().map(|column| self.stored[*column].at).collect();
            work(&file.reader, &wanted).in_file(&file.path)
        };
        match self.files.len() > 1 && (self.stored.len() >= PARALLEL_COLUMNS || self.table.is_remote()) {
            true => self.table.readers().widest().map(&self.files, call),
            false => self.files.iter().map(call).collect(),
        }
    }

    /// Whether no output has to be computed.
    pub(super) fn is_stored(&self) -> bool {
        self.steps.is_empty()
    }

    /// Its one output, if that is just what a file holds.
    pub(super) fn only_column(&self) -> Option<&StoredColumn> {
        if let [Node::Stored(index)] = self.outputs[..] { Some(&self.stored[index]) } else { None }
    }

    /// Cuts `rows` wherever a row group of one of the files ends, and leaves out the parts with no row.
    pub fn groups(&self, rows: &Rows) -> Result<Vec<Rows>> {
        let ends: Vec<&[u64]> = self.files.iter().map(|(file, _)| file.reader.row_group_ends()).collect();
        let runs = stitch::align(&ends, rows.range()).map_err(Error::internal)?;
        Ok(runs.map(|run| rows.slice(run.rows())).filter(|group| !group.is_empty()).collect())
    }

    /// How many positions a window may span, in the row groups that hold `position`.
    pub fn span(&self, position: u64) -> Result<u64> {
        self.span_of(WINDOW_BYTES, position)
    }

    /// Where a window that starts at `position` must end. The next row group may have far larger rows.
    pub fn window_end(&self, position: u64) -> Result<u64> {
        let ends = self.files.iter().map(|(file, _)| file.reader.row_group_ends());
        let group_ends = ends.filter_map(|ends| ends.get(ends.partition_point(|end| *end <= position)));
        Ok(group_ends.copied().fold(position + self.span(position)?, u64::min))
    }

    /// How many positions a window of about `window_bytes` may span.
    pub(super) fn span_of(&self, window_bytes: u64, position: u64) -> Result<u64> {
        let unstored = self.outputs.len().saturating_sub(self.stored.len()).max(self.steps.len());
        let mut row_bytes = (8 * unstored + self.filled_bytes) as f64;
        for (file, columns) in &self.files {
            let Some((group, rows)) = row_group_of(file, position) else { continue };
            for column in columns {
                let bytes = file.reader.decoded_size(self.stored[*column].at, group).in_file(&file.path)?;
                row_bytes += bytes as f64 / rows as f64;
            }
        }
        let budget = window_bytes.max(WINDOW_BYTES_PER_COLUMN * self.stored.len() as u64);
        let mut span = ((budget as f64 / row_bytes.max(LEAST_ROW_BYTES)) as u64).max(1);
        // Changed rows may lie side by side, and be far larger than those under them.
        for patch in &self.patches {
            let most = patch.values.span_of(window_bytes, 0)?;
            span = if patch.positions.len() as u64 > most { span.min(most) } else { span };
        }
        Ok(span)
    }

    /// Streams the values of `rows`.
    pub fn stream(self: &Arc<Self>, rows: Rows) -> RowStream {
        RowStream::new(Arc::clone(self), rows)
    }

    /// The rows for which `keep`, which gives one bit for each row of a window, sets the bit.
    pub fn select(
        self: &Arc<Self>,
        rows: Rows,
        mut keep: impl FnMut(&Window) -> Result<BooleanBuffer>,
    ) -> Result<Rows> {
        let range = rows.range();
        let kept = self.stream(rows).map(|window| window.and_then(|window| window.rows.narrow(&keep(&window)?)));
        Ok(Rows::join(range, kept.collect::<Result<Vec<_>>>()?))
    }

    /// The values at `positions`, which may repeat and come in any order.
    pub fn gather(self: &Arc<Self>, positions: &[u64]) -> Result<Vec<ArrayRef>> {
        if positions.is_empty() {
            return self.no_rows();
        }
        let mut sorted = positions.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let windows: Windows = self.stream(Rows::listed(&sorted)).collect::<Result<_>>()?;
        let numbers = positions.iter().map(|position| sorted.partition_point(|other| other < position));
        Ok(only_chunk(windows.pick(numbers)?)?.1)
    }

    /// What is known of one output at `positions`, which lie in one row group.
    pub(crate) fn stats(&self, output: usize, positions: &Range<u64>) -> Option<ColumnStats> {
        let mut node = &self.outputs[output];
        let stored = loop {
            match node {
                Node::Stored(index) => break &self.stored[*index],
                Node::Constant(_, value) => return Some(ColumnStats::constant(value.as_ref())),
                Node::Patched { under, patch, .. } if self.patches[*patch].rows_in(positions).is_empty() => {
                    node = under
                }
                Node::Default(..) | Node::Computed(..) | Node::Patched { .. } => return None,
            }
        };
        let (group, rows) = row_group_of(&stored.file, positions.start)?;
        let statistics = stored.file.reader.statistics(stored.at, group).ok()??;
        let bound = |bound: Option<ArrayRef>| Value::from_array(&self.adapt(stored, &bound?).ok()?, 0);
        let (lower, upper, null_count) = (bound(statistics.min), bound(statistics.max), statistics.null_count);
        Some(ColumnStats { lower, upper, null_count, nan_count: None, value_count: Some(rows) })
    }

    /// Gives stored values the type that the table has now.
    pub(super) fn adapt(&self, stored: &StoredColumn, values: &ArrayRef) -> Result<ArrayRef> {
        let wanted = stored.as_stored.as_ref().unwrap_or(stored.column.field());
        let field = stored.file.reader.field(stored.at).in_file(&stored.file.path)?;
        let values = adapt(values, &field, wanted, self.table.name_mapping()?).in_file(&stored.file.path)?;
        match stored.as_stored {
            // The ids of nested fields are part of an Arrow type.
            Some(_) => Ok(icestitch_input::conform(&values, stored.column.arrow())?),
            None => Ok(values),
        }
    }

    /// The outputs for `rows`, from the values of the stored columns.
    pub(super) fn assemble(&self, stored: &[ArrayRef], rows: &Rows) -> Result<Vec<ArrayRef>> {
        let changes = self.patches.iter().map(|patch| patch.changes(rows)).collect::<Result<Vec<_>>>()?;
        let values = |nodes: &[Node], computed: &[ArrayRef]| -> Result<Vec<ArrayRef>> {
            nodes.iter().map(|node| node.values(stored, &changes, computed, rows)).collect()
        };
        let mut computed = Vec::with_capacity(self.steps.len());
        for Step { inputs, compute } in &self.steps {
            computed.push(compute.compute(&values(inputs, &computed)?, rows)?);
        }
        values(&self.outputs, &computed)
    }

    pub(super) fn no_rows(&self) -> Result<Vec<ArrayRef>> {
        let stored: Vec<_> =
            self.stored.iter().map(|stored| new_empty_array(stored.column.arrow().data_type())).collect();
        self.assemble(&stored, &Rows::all(0..0))
    }
}

impl Node {
    /// The size of one value of a constant or a default, unless it is a number. Any error is left to the read.
    fn filled_bytes(&self) -> usize {
        match self {
            Self::Constant(column, _) | Self::Default(column, _) if !column.arrow().data_type().is_primitive() => {
                let value = self.values(&[], &[], &[], &Rows::all(0..1));
                value.map_or(0, |value| size_of_rows(&[value]))
            }
            _ => 0,
        }
    }

    fn values(
        &self,
        stored: &[ArrayRef],
        changes: &[Option<Changes>],
        computed: &[ArrayRef],
        rows: &Rows,
    ) -> Result<ArrayRef> {
        let count = rows.count() as usize;
        match self {
            Self::Stored(index) => Ok(Arc::clone(&stored[*index])),
            Self::Constant(column, None) => Ok(new_null_array(column.arrow().data_type(), count)),
            Self::Constant(column, Some(value)) => Ok(value.to_array(&column.field().field_type, count)?),
            Self::Default(column, path) => default_array(column.field(), count).in_file(path),
            Self::Computed(step) => Ok(Arc::clone(&computed[*step])),
            Self::Patched { under, patch, column } => {
                let old = under.values(stored, changes, computed, rows)?;
                match &changes[*patch] {
                    Some(changes) => changes.apply(*column, &old),
                    None => Ok(old),
                }
            }
        }
    }
}

/// The number and the length of the row group that holds `position`.
fn row_group_of(file: &OpenFile, position: u64) -> Option<(usize, u64)> {
    let ends = file.reader.row_group_ends();
    let group = ends.partition_point(|end| *end <= position);
    Some((group, ends.get(group)? - group.checked_sub(1).map_or(0, |before| ends[before])))
}
