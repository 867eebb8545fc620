//! What a caller can choose about a new file.

use super::aids::FilterSize;

/// How pages are compressed.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Zstandard for each column chunk that it shrinks by a fifth, and none for the others.
    #[default]
    Auto,
    /// No compression.
    None,
    /// Snappy for every chunk.
    Snappy,
    /// Gzip for every chunk.
    Gzip,
    /// Zstandard at this level for every chunk.
    Zstd(i32),
}

/// The settings of a [`Writer`](crate::Writer) or a [`Splicer`](crate::Splicer).
#[derive(Debug, Default, Clone)]
pub struct WriterOptions {
    pub(crate) row_group_ends: Option<Vec<u64>>,
    pub(crate) row_group_bytes: Option<u64>,
    pub(crate) row_group_rows: Option<u64>,
    pub(crate) compression: Compression,
    pub(crate) full_bounds: bool,
    pub(crate) delta_integers: bool,
    pub(crate) bloom_filters: Vec<(String, FilterSize)>,
}

impl WriterOptions {
    /// Ends row groups before these positions, the last of which is the number of rows that the file must have.
    ///
    /// A writer also ends one in between when its buffer is full. Without this, it ends them by size alone.
    #[must_use]
    pub fn row_group_ends(self, ends: Vec<u64>) -> Self {
        Self { row_group_ends: Some(ends), ..self }
    }

    /// How many bytes of Arrow data a writer buffers for a row group. The default grows with the number of columns,
    /// from 64 to 256 MiB, or from 24 MiB if the ends are given.
    #[must_use]
    pub fn row_group_bytes(self, bytes: u64) -> Self {
        Self { row_group_bytes: Some(bytes), ..self }
    }

    /// Ends a row group after every so many rows, so that files that are written side by side have the same ones.
    ///
    /// It is ignored if [`Self::row_group_ends`] is given.
    #[must_use]
    pub fn row_group_rows(self, rows: u64) -> Self {
        Self { row_group_rows: Some(rows.max(1)), ..self }
    }

    /// Sets the compression.
    #[must_use]
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// Allows `DELTA_BINARY_PACKED` for integers where it is smallest. It also reads faster than compressed integers.
    ///
    /// It is off by default because Spark's vectorized Iceberg reader has it only from Iceberg 1.10. A spliced chunk
    /// keeps its encoding, so files that are spliced into one need the same choice.
    #[must_use]
    pub fn delta_integers(self, delta_integers: bool) -> Self {
        Self { delta_integers, ..self }
    }

    /// Gives Parquet's Bloom filter to each chunk that is encoded of a column, or of a member such as `address.city`.
    ///
    /// It has about that share of `false_positives`, if `most_bytes` allow. A spliced chunk keeps the filter that it has.
    #[must_use]
    pub fn bloom_filter(mut self, path: &str, false_positives: f64, most_bytes: usize) -> Self {
        self.bloom_filters.push((path.into(), FilterSize { false_positives, most_bytes }));
        self
    }

    /// Keeps the bounds of strings and binary values whole, as the paths in a position delete file need.
    #[must_use]
    pub fn full_bounds(self, full_bounds: bool) -> Self {
        Self { full_bounds, ..self }
    }
}
