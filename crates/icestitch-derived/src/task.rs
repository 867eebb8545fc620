//! What all tasks have in common, whatever they do.

use icestitch_scan::{Error, Result};
use serde::{Deserialize, Serialize};

/// It changes whenever any task or output does.
const FORMAT_VERSION: u32 = 5;

/// Tells a task from every other. Its output repeats it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct TaskId {
    format_version: SameRelease,
    /// The random id of its plan.
    pub plan: i64,
    /// Its position in the plan.
    pub number: usize,
}

/// Only this release's format version can be read, so no task or output of another one ever exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
struct SameRelease;

impl From<SameRelease> for u32 {
    fn from(_: SameRelease) -> Self {
        FORMAT_VERSION
    }
}

impl TryFrom<u32> for SameRelease {
    type Error = &'static str;

    fn try_from(found: u32) -> Result<Self, Self::Error> {
        (found == FORMAT_VERSION).then_some(Self).ok_or("it comes from another release of icestitch")
    }
}

impl TaskId {
    /// The id of a plan's task.
    pub fn new(plan: i64, number: usize) -> Self {
        Self { format_version: SameRelease, plan, number }
    }
}

/// The version of a table that a task was planned on, in its host's own terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Planned {
    /// Such as a metadata file.
    pub location: String,
    /// The version, unless it is the newest that `location` describes.
    pub at: Option<i64>,
}

/// The first output of each task, in their order. It is an error if a task has none, or an output no task.
pub fn one_for_each<O>(
    tasks: impl ExactSizeIterator<Item = TaskId>,
    mut outputs: Vec<O>,
    id: impl Fn(&O) -> TaskId,
) -> Result<Vec<O>> {
    let count = tasks.len();
    outputs.sort_by_key(&id);
    outputs.dedup_by_key(|output| id(output));
    match outputs.iter().map(id).eq(tasks) {
        true => Ok(outputs),
        false => Err(Error::argument(format!("the plan needs one output for each of its {count} tasks"))),
    }
}

/// The error for a task that names what its table lacks.
pub fn foreign_task() -> Error {
    Error::argument("the task belongs to another plan or table")
}
