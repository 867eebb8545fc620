//! What can go wrong with a file, and where.

use std::{fmt, io};

/// The result of a storage call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure, for callers that react to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file does not exist.
    NotFound,
    /// The file does not exist, and an [expiry check](crate::Storage::with_expiry_check) says that clean-up took it.
    Expired,
    /// The credentials are missing, wrong, expired or lack the right.
    Denied,
    /// The file is in an archive tier and must be restored first.
    Archived,
    /// The store did not answer, or kept failing, through every retry.
    Unreachable,
    /// The file ends before the range that was asked for.
    Truncated,
    /// The disk or the quota is full.
    Full,
    /// A location, its bucket, a range or a setting cannot be used.
    Invalid,
    /// Anything else.
    Other,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFound => "was not found",
            Self::Expired => "has expired",
            Self::Denied => "cannot be accessed",
            Self::Archived => "is archived and must be restored first",
            Self::Unreachable => "cannot be reached",
            Self::Truncated => "is too short",
            Self::Full => "cannot be written",
            Self::Invalid => "cannot be used",
            Self::Other => "failed",
        })
    }
}

/// A failed storage call. It names the place and the cause, and holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{location} {kind}: {cause}")]
pub struct Error {
    kind: ErrorKind,
    location: String,
    cause: String,
}

/// Hadoop once took `s3://KEY:SECRET@bucket`, and a secret may hold slashes.
fn without_password(location: String) -> String {
    let Some((scheme, rest)) = location.split_once("://") else { return location };
    match (rest.split_once(':'), rest.rsplit_once('@')) {
        (Some((user, _)), Some((login, place))) if !user.contains('/') && user.len() < login.len() => {
            format!("{scheme}://{user}:***@{place}")
        }
        _ => location,
    }
}

impl Error {
    /// Describes a failure at `location`.
    pub fn new(kind: ErrorKind, location: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { kind, location: without_password(location.into()), cause: cause.to_string() }
    }

    /// Classifies an I/O error, or recovers the storage error that a [`FileWriter`](crate::FileWriter) put in it.
    pub fn from_io(location: &str, error: &io::Error) -> Self {
        if let Some(ours) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => ErrorKind::Denied,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => ErrorKind::Full,
            io::ErrorKind::UnexpectedEof => ErrorKind::Truncated,
            io::ErrorKind::IsADirectory
            | io::ErrorKind::NotADirectory
            | io::ErrorKind::InvalidFilename
            | io::ErrorKind::InvalidInput => ErrorKind::Invalid,
            _ => ErrorKind::Other,
        };
        Self::new(kind, location, error)
    }

    pub(crate) fn truncated(location: &str, wanted: u64, len: u64) -> Self {
        Self::new(ErrorKind::Truncated, location, format!("it has {len} bytes, and a read needs {wanted}"))
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file or folder that the call was about.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// What the operating system or the store said.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::Denied => io::ErrorKind::PermissionDenied,
            ErrorKind::Full => io::ErrorKind::StorageFull,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
