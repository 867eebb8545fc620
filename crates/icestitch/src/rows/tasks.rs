//! Changes of rows that another engine has found, such as Spark's `UPDATE`, `MERGE`, `DELETE` and `INSERT`.
//!
//! The engine reads the [planned version](EditTask::metadata_location) with each row's [address](crate::Scan::with_addresses). Its workers
//! hand the changes to [tasks](crate::Table::run_edit_task), and one commit takes their outputs.

use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono::Utc;
use foldhash::{HashMap, HashSet};
use icestitch_derived::{Commit, Extent, Staging, TableView, VectorLengths};
use icestitch_iceberg::{Handle, Layout, MainFile, Recipes, Selector, View, ViewReader, synced_view};
use icestitch_metadata::DataFile;
use icestitch_scan::{
    Column, ColumnFile, Columns, Error, Ids, Positions, Progress, ReadContext, Result, Rows, SourceMap, random_id,
};
use serde::{Deserialize, Serialize};

use super::append::NewRows;
use super::edited::Edited;
use super::unique::arrivals;
use super::writer::columns_of_new_rows;
use super::{Clauses, FileRows, NewFiles, Replaced, carried_fields};
use crate::publish::NewFile;
use crate::update::{ColumnWrite, Targets, Written, reason_to_move};

/// How far apart the numbers in the names of two tasks' files are, so that a scan reads them in the order of the tasks.
const FILES_PER_TASK: usize = 100;

/// What a statement may do to rows. Columns are given by their field ids.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct EditShape {
    /// What `history` calls it.
    pub operation: String,
    /// The columns that updated rows get values of.
    pub updated: Vec<i32>,
    /// The columns that new rows get values of, if there may be any.
    pub inserted: Option<Vec<i32>>,
    /// The columns that it reads anywhere, in subqueries too.
    pub seen: Vec<i32>,
    /// Whether it may delete rows.
    pub deletes: bool,
}

/// Some changes of one kind. A row's address is the number of its file, and in the low 32 bits its position.
pub enum RowChanges {
    /// Values of the [updated](crate::Table::edit_columns) columns for the rows with these addresses.
    Update(Vec<u64>, Vec<ArrayRef>),
    /// Values of the [inserted](crate::Table::edit_columns) columns for this many new rows.
    Insert(u64, Vec<ArrayRef>),
    /// The addresses of rows to delete, which may repeat.
    Delete(Vec<u64>),
}

/// What a statement relied on, and which old rows it replaces besides those that it names.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EditTerms {
    /// The fields that it read.
    pub read: Vec<i32>,
    /// For serializable isolation, the SQL condition of its read. No row that passes it may arrive or change before the commit.
    pub serializable: Option<String>,
    /// Only for a statement that just inserts.
    pub replaced: Replaced,
}

/// An edit that is bound to one version of the table.
pub struct EditPlan {
    table: Handle,
    view: Arc<View>,
    task: EditTask,
}

/// What a process needs to write any part of an edit. All changes of one base file must go to one run of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct EditTask {
    plan: i64,
    metadata_location: String,
    shape: EditShape,
    /// Whether the updated rows stay where they are, and get column files.
    in_place: bool,
}

/// What one run of an [`EditTask`] wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct EditOutput {
    plan: i64,
    /// The updated and deleted positions, by the number of their file.
    leaving: Vec<(usize, Positions)>,
    overwritten: Written,
    files: Vec<NewFile>,
    column_files: Vec<ColumnFile>,
    lengths: VectorLengths,
    inserted: u64,
}

fn columns(view: &View, ids: &[i32]) -> Result<Vec<Column>> {
    let gone = || Error::Conflict("another writer dropped or published a column meanwhile; run this again".into());
    ids.iter()
        .map(|id| Column::new(view.schema().fields().iter().find(|field| field.id == *id).ok_or_else(gone)?.clone()))
        .collect()
}

pub(crate) fn plan_edit(table: &Handle, shape: EditShape, view: Arc<View>) -> Result<EditPlan> {
    table.writable_view()?;
    let (updated, derived) = (columns(&view, &shape.updated)?, Recipes::of(&view)?.ids());
    Targets::from_fields(&view, updated.iter().map(|column| column.field().clone()))?.plain(&view)?;
    if let Some(id) = shape.inserted.iter().flatten().find(|id| derived.contains(**id)) {
        return Err(Error::argument(format!("the column {:?} is derived", view.name_of(*id).unwrap_or_default())));
    }
    view.require_shelter(updated.iter(), &[(Arc::clone(&view), shape.seen.iter().copied().collect())])?;
    let in_place = !shape.deletes && updated.iter().all(|column| reason_to_move(&view, column.field()).is_none());
    let synced = match in_place {
        true => shape.updated.iter().chain(shape.inserted.iter().flatten()).copied().collect(),
        false => carried_fields(&view, &Ids::default())?,
    };
    let view = synced_view(table, view, &synced)?;
    let metadata_location = view.address();
    Ok(EditPlan {
        table: table.clone(),
        view,
        task: EditTask { plan: random_id(), metadata_location, shape, in_place },
    })
}

impl EditTask {
    /// The metadata file of the planned version.
    pub fn metadata_location(&self) -> &str {
        &self.metadata_location
    }
}

pub(crate) fn edit_columns(view: &View, task: &EditTask) -> Result<(Vec<Column>, Vec<Column>)> {
    Ok((columns(view, &task.shape.updated)?, columns(view, task.shape.inserted.as_deref().unwrap_or_default())?))
}

pub(crate) fn run_edit_task(
    table: &Handle,
    task: &EditTask,
    number: usize,
    changes: impl Iterator<Item = Result<RowChanges>>,
) -> Result<EditOutput> {
    let view = &table.view_in(&task.metadata_location)?;
    let (staging, spared) = (Staging::new(view.storage()), Ids::default());
    let (updated, inserted) = edit_columns(view, task)?;
    let given: Ids = updated.iter().chain(&inserted).map(Column::id).collect();
    let moves = !task.in_place && !updated.is_empty();
    let writer = super::edit::row_writer(view, &given, moves.then_some(&spared), &staging)?;
    let (mut writer, mut clauses) =
        (writer.numbering_from(number * FILES_PER_TASK), Clauses::new(view, vec![Some(updated), None])?);
    let (progress, mut new_rows) = (Progress::start(table.observer(), "write", None), 0);
    let mut deleted = roaring::RoaringTreemap::new();
    for change in changes {
        match change? {
            RowChanges::Update(addresses, values) => clauses.add(0, &addresses, values, addresses.len() as u64)?,
            RowChanges::Delete(mut addresses) => {
                addresses.retain(|address| deleted.insert(*address));
                clauses.add(1, &addresses, Vec::new(), addresses.len() as u64)?;
            }
            RowChanges::Insert(rows, values) => {
                writer.require_values(&inserted)?;
                writer.write(&inserted, &values, None, rows as usize)?;
                new_rows += rows;
            }
        }
        progress.advance(0)?;
    }
    let edited = clauses.edit(&spared, |edit| edit.write(table, task.in_place, writer, &staging))?;
    let described = |(file, rows): &FileRows| {
        let number = view.file_number(&file.key)?.ok_or_else(|| Error::internal("an edit left its version"))?;
        Ok((number, Positions::encode(rows.positions().collect())?))
    };
    let output = EditOutput {
        plan: task.plan,
        leaving: edited.leaving.iter().map(described).collect::<Result<_>>()?,
        overwritten: edited.overwritten.map(|(_, written)| written).unwrap_or_default(),
        files: edited.new.files.into_iter().map(|file| NewFile::new(file, &DataFile::default(), None)).collect(),
        column_files: edited.new.column_files,
        lengths: edited.new.lengths,
        inserted: new_rows,
    };
    staging.keep();
    Ok(output)
}

impl EditPlan {
    /// The task, which serves every worker.
    pub fn task(&self) -> &EditTask {
        &self.task
    }

    /// Deletes the files of outputs that will never be committed.
    pub fn discard(&self, outputs: &[EditOutput]) {
        drop(self.staging_of(outputs));
    }

    fn staging_of(&self, outputs: &[EditOutput]) -> Staging {
        let staging = Staging::new(self.view.storage());
        for output in outputs.iter().filter(|output| output.plan == self.task.plan) {
            let stored = output.overwritten.files.iter().chain(&output.column_files).map(|file| &file.path);
            let paths: HashSet<_> = stored.chain(output.files.iter().map(|file| &file.path)).collect();
            paths.into_iter().for_each(|path| drop(staging.add(path.clone())));
        }
        staging
    }

    /// Commits one output for each part of the changes. If that is known to have failed, their files are deleted.
    pub fn commit(&self, outputs: Vec<EditOutput>, terms: EditTerms) -> Result<Commit> {
        let (view, shape, staging) = (&self.view, &self.task.shape, self.staging_of(&outputs));
        let (edited, read) = (self.gather(outputs)?, terms.read.iter().copied().collect::<Ids>());
        if shape.updated.is_empty() && !shape.deletes {
            let given = shape.inserted.iter().flatten().copied().collect();
            let rows = NewRows::adopt(view, columns_of_new_rows(view, &given)?, &given, edited.new, staging)?;
            return rows.commit(&self.table, &terms.replaced);
        }
        let is_current = |now: &Arc<View>| self.require_isolation(now, &read, &terms).map(|()| true);
        match edited {
            Edited { overwritten: Some((targets, written)), inserted: 0, leaving, .. } => staging.commit(|| {
                let visited: Vec<_> = leaving.into_iter().map(|(file, _)| file).collect();
                let Written { files, rows, lengths, .. } = written;
                let (operation, read) = (&shape.operation, read.clone());
                ColumnWrite {
                    operation,
                    planned: view,
                    targets: &targets,
                    files,
                    rows,
                    replaces_all: false,
                    read,
                    visited: &visited,
                }
                .commit(&self.table, |draft, _| {
                    is_current(draft.view)?;
                    draft.admit_lengths(&lengths, Extent::SomeRows)
                })
            }),
            edited => edited.commit(&self.table, (view, &Ids::default()), staging, &shape.operation, is_current),
        }
    }

    fn gather(&self, outputs: Vec<EditOutput>) -> Result<Edited> {
        let (view, updated) = (&self.view, &self.task.shape.updated);
        let (mut leaving, mut written, mut new, mut inserted) =
            (HashMap::default(), Written::default(), NewFiles::default(), 0);
        for output in outputs {
            if output.plan != self.task.plan {
                return Err(Error::argument("an output belongs to another plan"));
            }
            for (number, positions) in output.leaving {
                let file = view.numbered_file(number)?;
                let rows = Rows::of(0..file.rows(), positions.decode()?);
                if leaving.insert(number, (Arc::clone(file), rows)).is_some() {
                    return Err(Error::argument("two tasks changed rows of one base file"));
                }
            }
            for file in &output.files {
                new.files.push(file.describe(view, &DataFile::default())?);
            }
            written.add(output.overwritten);
            new.column_files.extend(output.column_files);
            new.lengths.add(output.lengths);
            inserted += output.inserted;
        }
        let targets = Targets::from_fields(view, columns(view, updated)?.iter().map(|column| column.field().clone()))?;
        Ok(Edited {
            leaving: leaving.into_values().collect(),
            overwritten: (!written.files.is_empty()).then_some((targets.plain(view)?, written)),
            new,
            changing: updated.iter().copied().collect(),
            inserted,
            is_by_key: false,
        })
    }

    fn require_isolation(&self, now: &Arc<View>, read: &Ids, terms: &EditTerms) -> Result<()> {
        let Some(condition) = terms.serializable.as_ref().filter(|_| now.version() != self.view.version()) else {
            return Ok(());
        };
        let columns: Option<Vec<_>> = read.iter().map(|id| now.column_by_id(id)).collect::<Result<_>>()?;
        let mut has_changed = columns.is_none();
        if let Some(columns) = columns {
            let selector = Selector::new(now, Some(now.filter(condition, Utc::now())?), &columns)?;
            let (before, mut suspects) = (Layout::new(&self.view, read)?, arrivals(&self.view, now)?);
            let stamps = |layout: &Layout, file: &MainFile| -> Option<Vec<_>> {
                layout.sources(file, &columns).iter().map(|source| source.stamp(now.location(), file)).collect()
            };
            for file in selector.files()? {
                let was = self.view.find_file(&file.key)?.map(|was| stamps(&before, was));
                if was.is_some_and(|was| was.is_none() || was != stamps(&selector.layout, &file)) {
                    suspects.push((file, None));
                }
            }
            for (file, rows) in suspects {
                let passing = selector.rows(&ViewReader::new(now, &file))?;
                has_changed |= !rows.map_or(passing.clone(), |rows| rows.intersection(&passing)).is_empty();
            }
        }
        match has_changed {
            true => Err(Error::Conflict(
                "another writer added or changed rows that this statement may apply to, so nothing was committed; run it \
                 again, or set the table's isolation level for it to snapshot"
                    .into(),
            )),
            false => Ok(()),
        }
    }
}
