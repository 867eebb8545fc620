//! Carries our errors through DataFusion, and words its own.

use std::error::Error as StdError;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use icestitch_scan::Error;

use crate::expr::{plain, without_dump};

/// The original is in [`DataFusionError::External`], where another engine can downcast it.
pub(super) fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub(super) fn syntax(error: ParserError) -> Error {
    let cause = match error {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => cause,
        ParserError::RecursionLimitExceeded => "it is nested too deeply".into(),
    };
    Error::sql(format!("cannot parse the SQL: {}", without_dump(&cause)))
}

pub(super) fn from_datafusion(error: DataFusionError) -> Error {
    let mut causes = std::iter::successors(Some(&error as &(dyn StdError + 'static)), |cause| (*cause).source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return copy(ours);
    }
    let cause = match error.find_root() {
        DataFusionError::SQL(cause, _) => return syntax(ParserError::clone(cause)),
        DataFusionError::ExecutionJoin(cause) => return Error::internal(cause),
        _ => missing_column(&error).map_or_else(|| plain(&error), |column| format!("there is no column {column}")),
    };
    Error::sql(format!("in the SQL: {cause}"))
}

/// The column that the planner did not find. Its own message lists every column of the table.
pub(super) fn missing_column(error: &DataFusionError) -> Option<&datafusion::common::Column> {
    let DataFusionError::SchemaError(cause, _) = error.find_root() else { return None };
    match &**cause {
        SchemaError::FieldNotFound { field, .. } => Some(field),
        _ => None,
    }
}

/// Operators share one error among their partitions, so it cannot be moved out.
fn copy(error: &Error) -> Error {
    match error {
        Error::Input(cause) => Error::Input(cause.clone()),
        Error::Unsupported(cause) => Error::Unsupported(cause.clone()),
        Error::Conflict(cause) => Error::Conflict(cause.clone()),
        Error::CommitUnknown(cause) => Error::CommitUnknown(cause.clone()),
        Error::NeedsSync(cause) => Error::NeedsSync(cause.clone()),
        Error::Corrupt { file, cause } => Error::corrupt(file, cause),
        Error::Storage(cause) => Error::Storage(cause.clone()),
        Error::Catalog(cause) => Error::Catalog(cause.clone()),
        Error::Cancelled => Error::Cancelled,
        Error::Internal(cause) => Error::Internal(cause.clone()),
        other => Error::External(other.to_string().into()),
    }
}

/// Runs blocking work without holding up one of the runtime's threads.
pub(crate) async fn unblocked<T: Send + 'static>(
    work: impl FnOnce() -> icestitch_scan::Result<T> + Send + 'static,
) -> Result<T, DataFusionError> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?.map_err(external)
}
