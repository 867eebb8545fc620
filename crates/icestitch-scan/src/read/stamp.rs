//! Stable digests of where values come from. `spec/derived-columns.md` defines them.

use icestitch_storage::normalize;
use twox_hash::XxHash3_128;

use crate::base::BaseFile;
use crate::column::Column;
use crate::file_names::inside;

/// Collects the parts of a stamp. Each goes in with its length, so that no two lists of parts run together alike.
pub struct Stamp(Vec<u8>);

impl Stamp {
    /// Starts a stamp of this kind.
    pub fn of(kind: &str) -> Self {
        Self(Vec::new()).with(kind)
    }

    /// A digest of which rows a base file has: the file, and the delete files that apply to it.
    pub fn of_rows(location: &str, file: &BaseFile) -> String {
        let mut stamp = Self::of("rows").with_path(location, &file.key.path).with_number(file.key.sequence_number);
        let mut deletes: Vec<_> = file.deletes.iter().map(|delete| delete.identity()).collect();
        deletes.sort_unstable();
        for (path, offset) in deletes {
            stamp = stamp.with_path(location, path).with_number(offset.unwrap_or(0));
        }
        stamp.finish()
    }

    /// Starts with the names and types of columns.
    pub fn of_columns<'a>(columns: impl Iterator<Item = &'a Column>) -> Self {
        let describe = |all: Self, column: &Column| all.with(column.name()).with(column.field().field_type.to_string());
        columns.fold(Self::of("columns"), describe)
    }

    /// Adds a path in a form that moving the whole table, which lies at `location`, leaves the same.
    pub(crate) fn with_path(self, location: &str, path: &str) -> Self {
        let (path, location) = (normalize(path), normalize(location));
        self.with(inside(&path, &location).unwrap_or(&path))
    }

    /// Adds a part.
    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.extend((part.as_ref().len() as u64).to_le_bytes());
        self.0.extend(part.as_ref());
        self
    }

    /// Adds a number.
    pub fn with_number(self, number: impl Into<i128>) -> Self {
        self.with(number.into().to_string())
    }

    /// Adds other stamps, unless one of them cannot be told.
    pub fn with_all(self, stamps: impl IntoIterator<Item = Option<String>>) -> Option<Self> {
        stamps.into_iter().try_fold(self, |all, stamp| Some(all.with(stamp?)))
    }

    /// The digest.
    pub fn number(&self) -> u128 {
        XxHash3_128::oneshot(&self.0)
    }

    /// The digest, in hexadecimal.
    pub fn finish(self) -> String {
        format!("{:032x}", self.number())
    }
}
