//! Window functions. DataFusion plans them and sorts their input, and the operator here computes them.
//!
//! DataFusion's own operators hold whole partitions in memory, and move a frame by subtracting the rows that leave it,
//! which some aggregates cannot do and which lets one NaN spoil every later sum. Ours writes its input to tapes, which
//! spill, and then moves cursors along them. Each result depends on the rows of its frame alone.

mod calls;
mod distinct;
mod exec;
mod fold;
mod frame;
mod function;
mod keys;
mod limit;
mod moments;
mod offset;
mod ordinal;
mod plan;
mod position;
mod reach;
mod recompute;
mod sliding;
mod totals;

use std::ops::Range;

use arrow::array::ArrayRef;
use datafusion::error::DataFusionError;
use icestitch_scan::{Error, Result};
pub(crate) use offset::WrittenOffsets;
pub(crate) use plan::physical_plan;
pub(crate) use reach::reach;

use crate::error::external;

/// If the input has a column of this name, rows that tie in a window's order are taken in the order of that column.
pub(crate) const ROW_NUMBER: &str = "__icestitch_row";

/// Gives an aggregate's value for each of some frames, which are ranges of the rows that it takes into account.
type Aggregator = Box<dyn FnMut(&[Range<u64>]) -> Result<ArrayRef> + Send>;

/// Passes an error of DataFusion's through our code, at whose end [`uncarried`] gives it back.
pub(crate) fn carried(error: DataFusionError) -> Error {
    Error::External(Box::new(error))
}

pub(crate) fn uncarried(error: Error) -> DataFusionError {
    match error {
        Error::External(cause) => cause.downcast().map_or_else(DataFusionError::External, |theirs| *theirs),
        ours => external(ours),
    }
}
