//! The crate's error type.

use crate::TableName;

pub(crate) const CHANGED: &str = " was changed by someone else: ";

/// The result of a catalog call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. After any error but [`CommitUnknown`](Self::CommitUnknown), the catalog is as it was.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The catalog has no such table.
    #[error("the table {0} does not exist")]
    NoSuchTable(TableName),
    /// The catalog has no such namespace.
    #[error("the namespace {0} does not exist")]
    NoSuchNamespace(String),
    /// The name is taken.
    #[error("the table {0} already exists")]
    TableExists(TableName),
    /// There is no catalog in this place, and none was to be created.
    #[error("there is no catalog at {0}")]
    NoSuchCatalog(String),
    /// Someone else changed the table first. Reload it and prepare the commit again.
    #[error("{0}")]
    Conflict(String),
    /// The change may or may not have happened. Delete none of its files until a reload shows which.
    #[error("{0}")]
    CommitUnknown(String),
    /// The catalog refused the credentials, or the right to do this.
    #[error("{0}")]
    Denied(String),
    /// The catalog did not answer, or kept failing, through every retry.
    #[error("{0}")]
    Unreachable(String),
    /// A name, a setting or a request cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The catalog failed in another way.
    #[error("{0}")]
    Failed(String),
    /// Table metadata cannot be read, or cannot take the updates.
    #[error("{place}: {source}")]
    Metadata {
        /// The metadata file, or the table's name.
        place: String,
        /// What is wrong.
        source: icestitch_metadata::Error,
    },
    /// A metadata file cannot be read or written.
    #[error(transparent)]
    Storage(#[from] icestitch_storage::Error),
}

impl Error {
    pub(crate) fn metadata(place: impl ToString, source: icestitch_metadata::Error) -> Self {
        match source {
            icestitch_metadata::Error::Conflict(cause) => Self::conflict(place, cause),
            source => Self::Metadata { place: place.to_string(), source },
        }
    }

    pub(crate) fn conflict(table: impl ToString, cause: impl ToString) -> Self {
        Self::Conflict(format!("the table {}{CHANGED}{}", table.to_string(), cause.to_string()))
    }

    pub(crate) fn not_built(subject: impl std::fmt::Display, feature: &str) -> Self {
        Self::Invalid(format!("{subject} needs the feature {feature:?} of icestitch, which this build lacks"))
    }

    pub(crate) fn unknown(cause: impl std::fmt::Display) -> Self {
        Self::CommitUnknown(format!("it is not known whether the catalog made the change: {cause}"))
    }
}

/// An error with its causes, since those of network libraries say little by themselves.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
