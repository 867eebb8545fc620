//! Merges columns into a table by key. The input may be larger than memory.
//!
//! Keys are reduced to digests and joined in partitions. The input's values are then dealt out to stretches of the
//! base files, each small enough to be put into position order in memory.

mod as_of;
mod input;
mod tasks;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatchReader};
pub use as_of::AsOf;
pub(crate) use as_of::merge_as_of;
use icestitch_derived::{Commit, Extent, Staging};
use icestitch_iceberg::{Dealt, Handle, KeySet, MainFile, View, synced_view};
use icestitch_input::with_decoded_extensions;
use icestitch_scan::Result;
use input::Shape;
use serde::Serialize;
pub use tasks::{MergeOutput, MergePlan, MergeTask};
pub(crate) use tasks::{merge_keys, plan_merge, run_merge_task};

use crate::rows::Input;
use crate::update::{ColumnWrite, Overwriting, Written};

/// What a merge did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Merged {
    /// The commit. Its rows are those of the table that got values.
    #[serde(flatten)]
    pub commit: Commit,
    /// The rows of the input that gave no row its values. They were left out.
    pub unmatched: u64,
}

pub(crate) fn merge(table: &Handle, data: impl RecordBatchReader, on: &[impl AsRef<str>]) -> Result<Merged> {
    let on: Vec<String> = on.iter().map(|name| name.as_ref().to_owned()).collect();
    let (view, data) = (table.writable_view()?, with_decoded_extensions(data)?);
    let (view, shape) = synced_shape(table, view, &data.schema(), &on)?;
    let keys = (KeySet::new(&view, &shape.keys)?, |columns: &[ArrayRef]| Ok(columns[..shape.keys.len()].to_vec()));
    let input =
        Input::read(table, data, (Arc::clone(&shape.schema), |rows: &_, before| shape.conform(rows, before)), keys)?;
    let (files, matches) = input.matches(table, &view)?;
    let dealt = Dealt::new(
        &files,
        &input.runs,
        &(shape.keys.len()..shape.schema.fields().len()).collect::<Vec<_>>(),
        &matches,
    )?;
    drop(input);

    let (targets, staging) = (&shape.targets, Staging::new(view.storage()));
    let written =
        Overwriting::new(&view, targets, &shape.fixed)?.write_all(table, &files, (&matches, &dealt), &staging)?;
    commit_merge(table, (&view, &shape, &files), written, staging, matches.unmatched)
}

/// A version in which nothing that the merge reads or writes needs following.
fn synced_shape(
    table: &Handle,
    view: Arc<View>,
    given: &arrow::datatypes::Schema,
    on: &[String],
) -> Result<(Arc<View>, Shape)> {
    let shape = Shape::of(&view, given, on)?;
    let view = synced_view(table, view, &shape.read_fields.union(&shape.targets.ids()))?;
    // A sync may have met a newer schema.
    Shape::of(&view, given, on).map(|shape| (view, shape))
}

fn commit_merge(
    table: &Handle,
    (planned, shape, visited): (&Arc<View>, &Shape, &[Arc<MainFile>]),
    written: Written,
    staging: Staging,
    unmatched: u64,
) -> Result<Merged> {
    let (Written { files, rows, lengths, .. }, read) = (written, shape.read_fields.clone());
    let write = ColumnWrite {
        operation: "merge",
        planned,
        targets: &shape.targets,
        files,
        rows,
        replaces_all: false,
        read,
        visited,
    };
    let commit = staging.commit(|| write.commit(table, |draft, _| draft.admit_lengths(&lengths, Extent::SomeRows)))?;
    Ok(Merged { commit, unmatched })
}
