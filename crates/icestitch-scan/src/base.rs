//! Base files and their delete files, as whoever planned a read describes them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use icestitch_schema::{ColumnMetrics, ColumnStats, Field, Value};
use icestitch_storage::normalize;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// Names a base file. A path that was removed and added again may hold other rows, so the sequence number counts too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct FileKey {
    /// Its data sequence number, or 0 in a table format that has none.
    pub sequence_number: i64,
    /// In its normal form, so that `file:/a` and `file:///a` are one file.
    pub path: Arc<str>,
}

impl FileKey {
    /// The [`Self::heir_suffix`] of the file whose place this one took, if it took one's.
    pub fn ancestor_suffix(&self) -> Option<&str> {
        let name = self.path.strip_suffix(".parquet")?;
        Some(&name[name.rfind("-of-")?..]).filter(|suffix| !suffix.contains('/'))
    }

    /// What ends the name of a file that we wrote in this one's place, with the same row at every position.
    pub fn heir_suffix(&self) -> String {
        format!(
            "-of-{:016x}",
            XxHash3_64::oneshot_with_seed(self.sequence_number.cast_unsigned(), self.path.as_bytes())
        )
    }
}

/// A data file that column files line up with.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct BaseFile {
    /// What column files and derived data know it by.
    pub key: FileKey,
    path: String,
    rows: u64,
    /// The delete files that apply to it.
    pub deletes: Vec<Arc<DeleteFile>>,
    /// The value of each field that its partition is defined by without a transform.
    pub partition: Vec<(i32, Option<Value>)>,
    /// The row id of its first row, if the table has row lineage.
    pub first_row_id: Option<i64>,
    /// The name of its format if that is not Parquet. Only opening such a file is an error.
    pub other_format: Option<String>,
    /// About how many bytes follow its pages, or 0. Knowing it saves a round trip.
    pub trailer_bytes: u64,
    /// Bounds and counts in the order of their field ids, by which a filter skips it. Any may be left out.
    #[serde(skip)]
    pub metrics: Vec<ColumnMetrics>,
}

impl BaseFile {
    /// A Parquet file with this many positions, of which none is deleted. `sequence_number` is its data sequence number.
    pub fn new(path: &str, sequence_number: i64, rows: u64) -> Self {
        let key = FileKey { sequence_number, path: normalize(path).into() };
        let (deletes, partition, first_row_id, other_format, trailer_bytes, metrics) = Default::default();
        Self {
            key,
            path: path.to_owned(),
            rows,
            deletes,
            partition,
            first_row_id,
            other_format,
            trailer_bytes,
            metrics,
        }
    }

    /// Its path, as the table spells it.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The number of positions, deleted ones included.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub(crate) fn with_rows(&self, rows: u64) -> Self {
        Self { rows, ..self.clone() }
    }

    pub(crate) fn stats(&self, field: &Field) -> Option<ColumnStats> {
        let position = self.metrics.binary_search_by_key(&field.id, |column| column.field_id).ok()?;
        Some(self.metrics[position].stats(&field.field_type))
    }
}

/// How a delete file names the rows that it deletes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeleteKind {
    /// By paths and positions, in a Parquet file.
    Positions,
    /// The same, in a file that is known to name just one data file.
    OwnPositions,
    /// By a deletion vector, which has these bytes of a Puffin file.
    Vector(Range<u64>),
    /// By their values in the fields with these ids.
    Equality(Vec<i32>),
}

/// A delete file. It keeps what it has read, so base files should share one.
#[derive(Debug, Serialize, Deserialize)]
pub struct DeleteFile {
    pub(crate) file: BaseFile,
    pub(crate) kind: DeleteKind,
    #[serde(skip)]
    pub(crate) positions: OnceLock<HashMap<String, RoaringTreemap>>,
    #[serde(skip)]
    pub(crate) values: OnceLock<HashSet<u128>>,
}

impl DeleteFile {
    /// The rows of `file` are the deletes that it holds.
    pub fn new(file: BaseFile, kind: DeleteKind) -> Self {
        Self { file, kind, positions: OnceLock::new(), values: OnceLock::new() }
    }

    /// Positions that the table's own metadata lists. `name` must differ between two lists for one base file.
    pub fn of_positions(name: &str, positions: RoaringTreemap) -> Self {
        let file = Self::new(BaseFile::new(name, 0, positions.len()), DeleteKind::OwnPositions);
        Self { positions: HashMap::from_iter([(String::new(), positions)]).into(), ..file }
    }

    /// Its path and, since one Puffin file can hold many deletion vectors, its offset.
    pub fn identity(&self) -> (&str, Option<u64>) {
        (self.file.path(), if let DeleteKind::Vector(bytes) = &self.kind { Some(bytes.start) } else { None })
    }
}
