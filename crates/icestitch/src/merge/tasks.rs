//! A merge whose join another engine does. It reads each base file's keys, and hands back values by position.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, Int64Array, RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, Field as ArrowField, Int64Type, Schema, SchemaRef};
use icestitch_derived::{Commit, Extent, Staging, TaskId};
use icestitch_iceberg::{Handle, Selector, Store, View, ViewReader, synced_view};
use icestitch_input::with_decoded_extensions;
use icestitch_metadata::Field;
use icestitch_scan::{Column, Columns, Error, Progress, Result, Rows, SourceMap, batch, random_id};
use serde::{Deserialize, Serialize};

use super::input::Shape;
use crate::update::Overwriting;
use crate::update::{ColumnWrite, Targets, Written};

const OPERATION: &str = "merge";
/// A merge that is bound to one version of the table, for an engine that matches the rows itself.
///
/// The engine joins its data with the [keys](Table::merge_keys) of every file, [writes](Table::run_merge_task) the
/// values of each file that has matches, and [commits](Self::commit).
pub struct MergePlan {
    table: Handle,
    view: Arc<View>,
    shape: Shape,
    task: MergeTask,
}

/// What a process needs to do a merge's work for any base file. It can be sent to another one, and run more than once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MergeTask {
    id: TaskId,
    metadata_location: String,
    keys: Vec<String>,
    targets: Vec<Field>,
    fixed: Vec<Field>,
}

/// What a [`MergeTask`] wrote for one base file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MergeOutput {
    /// Its number is that of the file.
    id: TaskId,
    written: Written,
}

pub(crate) fn plan_merge(table: &Handle, data: &Schema, on: &[String]) -> Result<MergePlan> {
    let view = table.writable_view()?;
    let shape = Shape::of(&view, data, on)?;
    let view = synced_view(table, view, &shape.read_fields.union(&shape.targets.ids()))?;
    let shape = Shape::of(&view, data, on)?;
    let task = MergeTask {
        id: TaskId::new(random_id(), 0),
        metadata_location: view.address(),
        keys: shape.keys.iter().map(|key| key.name().to_owned()).collect(),
        fixed: shape.fixed.iter().map(|column| column.field().clone()).collect(),
        targets: shape.targets.columns().iter().map(|column| column.field().clone()).collect(),
    };
    Ok(MergePlan { table: table.clone(), view, shape, task })
}

pub(crate) fn merge_keys(
    table: &Handle,
    task: &MergeTask,
    file: usize,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + Send + use<>)> {
    let view = table.view_in(&task.metadata_location)?;
    let (keys, file) = (view.columns_or_members(Some(&task.keys))?, view.numbered_file(file)?);
    let (selector, reader) = (Selector::new(&view, None, &keys)?, ViewReader::new(&view, file));
    let windows = reader.bind(&selector.layout.sources(file, &keys))?.stream(reader.live()?);
    let position = Arc::new(ArrowField::new("_pos", DataType::Int64, false));
    let fields: Vec<_> = [position].into_iter().chain(keys.iter().map(|key| Arc::clone(key.arrow()))).collect();
    let schema = Arc::new(Schema::new(fields));
    let batches = windows.map({
        let schema = Arc::clone(&schema);
        move |window| {
            let window = window?;
            let positions: Vec<i64> = window.rows.positions().map(u64::cast_signed).collect();
            let positions: ArrayRef = Arc::new(Int64Array::from(positions));
            batch(&schema, [positions].into_iter().chain(window.columns).collect(), window.rows.count())
        }
    });
    Ok((schema, batches))
}

pub(crate) fn run_merge_task(
    table: &Handle,
    task: &MergeTask,
    file: usize,
    matches: impl RecordBatchReader,
) -> Result<MergeOutput> {
    let view = table.view_in(&task.metadata_location)?;
    let (targets, base) = (Targets::from_fields(&view, task.targets.clone())?, view.numbered_file(file)?);
    let (reader, progress) = (ViewReader::new(&view, base), Progress::start(table.observer(), OPERATION, None));
    let live = reader.live()?;
    let given = Targets::from_fields(&view, task.targets.iter().chain(&task.fixed).cloned())?;
    let (matched, values, parts) = take_in(with_decoded_extensions(matches)?, &given, &live)?;
    let (overwriting, staging) =
        (Overwriting::new(&view, &targets, &given.columns()[task.targets.len()..])?, Staging::new(view.storage()));
    let parts = (0..parts).map(|part| {
        let rows = values.read(part)?.pop().ok_or_else(|| Error::internal("a merge lost a part of its values"))?;
        Ok((rows.columns().to_vec(), rows.num_rows() as u64))
    });
    let written = overwriting.write(base, &matched, parts, &staging, &progress)?;
    staging.keep();
    Ok(MergeOutput { id: TaskId::new(task.id.plan, file), written })
}

/// The rows that get values, and the values in so many parts. A writer must know all those rows before it starts.
fn take_in(matches: impl RecordBatchReader, targets: &Targets, live: &Rows) -> Result<(Rows, Store, usize)> {
    let (schema, is_live) = (Column::schema(targets.columns()), live.bits());
    let (values, mut matched, mut parts) = (Store::default(), BooleanBufferBuilder::new(is_live.len()), 0);
    let malformed = || Error::argument("the matches must have int64 positions, and then the columns to merge");
    for given in matches {
        let given = given.map_err(Error::from_stream)?;
        let (positions, columns) = given.columns().split_first().ok_or_else(malformed)?;
        let positions = positions.as_primitive_opt::<Int64Type>().filter(|_| columns.len() == schema.fields().len());
        let start = matched.len() as u64;
        for position in positions.ok_or_else(malformed)? {
            let is_next = |at: &usize| (matched.len()..is_live.len()).contains(at) && is_live.value(*at);
            let Some(at) = position.and_then(|at| usize::try_from(at).ok()).filter(is_next) else {
                return Err(Error::argument("the matches must be live rows of the file, each once and in order"));
            };
            matched.append_n(at - matched.len(), false);
            matched.append(true);
        }
        if given.num_rows() > 0 {
            values.add(parts, batch(&schema, targets.conform(columns, start)?, given.num_rows() as u64)?)?;
            parts += 1;
        }
    }
    matched.append_n(is_live.len() - matched.len(), false);
    Ok((Rows::masked(0, matched.finish()), values, parts))
}

impl MergePlan {
    /// The task, which serves every file.
    pub fn task(&self) -> &MergeTask {
        &self.task
    }

    /// How many base files there are. They are numbered from 0.
    pub fn file_count(&self) -> Result<usize> {
        Ok(self.view.files()?.len())
    }

    /// The columns to match by, as the table has them.
    pub fn keys(&self) -> SchemaRef {
        Column::schema(&self.shape.keys)
    }

    /// Where each of those is in the data: the position of a column, and the names that lead from it to a member.
    pub fn key_places(&self) -> &[(usize, Vec<String>)] {
        &self.shape.key_places
    }

    /// The positions of the data's columns that are written.
    pub fn value_positions(&self) -> &[usize] {
        &self.shape.value_positions
    }

    /// Commits the outputs, rebased on whatever else has been committed since the plan.
    ///
    /// A file without an output keeps its values. If a file has two, the first counts.
    pub fn commit(&self, mut outputs: Vec<MergeOutput>) -> Result<Commit> {
        if outputs.iter().any(|output| output.id.plan != self.task.id.plan) {
            return Err(Error::argument("an output belongs to another plan"));
        }
        outputs.sort_by_key(|output| output.id);
        outputs.dedup_by_key(|output| output.id);
        let mut written = Written::default();
        outputs.into_iter().for_each(|output| written.add(output.written));
        ColumnWrite {
            operation: OPERATION,
            planned: &self.view,
            targets: &self.shape.targets,
            files: written.files,
            rows: written.rows,
            replaces_all: false,
            read: self.shape.read_fields.clone(),
            visited: self.view.files()?,
        }
        .commit(&self.table, |draft, _| draft.admit_lengths(&written.lengths, Extent::SomeRows))
    }
}
