//! What can go wrong.

/// An error of this crate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// The dimension is zero, or too large for an index.
    #[error("vectors have {dimension} elements, and must have from 1 to {}", crate::MAX_DIMENSION)]
    Dimension { dimension: usize },
    /// A buffer does not hold a whole number of vectors.
    #[error("{values} values are not a whole number of vectors of {dimension} elements")]
    Ragged { values: usize, dimension: usize },
    /// There are more rows than one index can number.
    #[error("{rows} rows are too many for one index, which holds at most {}; split them", crate::MAX_ROWS)]
    TooManyRows { rows: usize },
    /// A vector holds NaN or an infinity.
    #[error("the vector in row {row} holds NaN or an infinity")]
    NotFinite { row: u64 },
    /// A vector has no direction, and the metric is cosine.
    #[error("the vector in row {row} is all zeros, so it has no cosine distance")]
    ZeroVector { row: u64 },
    /// A query has the wrong length.
    #[error("the query has {found} elements, and the vectors have {expected}")]
    QueryLength { found: usize, expected: usize },
    /// A query holds NaN or an infinity.
    #[error("query {query} holds NaN or an infinity")]
    QueryNotFinite { query: usize },
    /// A query has no direction, and the metric is cosine.
    #[error("query {query} is all zeros, so it has no cosine distance")]
    ZeroQuery { query: usize },
    /// A filter was made for another number of rows.
    #[error("the filter covers {found} rows, and {expected} are needed")]
    FilterLength { found: usize, expected: usize },
    /// Another argument is out of range.
    #[error("{0}")]
    Argument(&'static str),
    /// A name is not that of a metric.
    #[error("unknown metric {0:?}; use \"l2\", \"cosine\", \"dot\" or \"hamming\"")]
    UnknownMetric(String),
    /// The progress callback stopped the build.
    #[error("the build was cancelled")]
    Cancelled,
    /// The blob lacks our magic number, so it may be another writer's blob of the same type.
    #[error("the blob is not a centroid index in this format")]
    Foreign,
    /// The blob is in a later version of the format.
    #[error("the centroid index has format version {0}, which this release cannot read")]
    Version(u32),
    /// The blob is cut short, fails a checksum or contradicts itself.
    #[error("the centroid index is damaged: {0}")]
    Damaged(String),
}
