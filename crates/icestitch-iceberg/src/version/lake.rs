//! A version of a Delta Lake or Hudi table as a [`View`], so that it has the same scans, look-ups and queries.

use std::sync::Arc;

use icestitch_catalog::LoadedTable;
use icestitch_derived::TableView;
use icestitch_lake::{Lake, LakeView};
use icestitch_metadata::{DataFile, Field, NewTable, Schema, TableMetadata, Type};
use icestitch_scan::{BaseFile, Columns, InputKind, ReadContext, Result};

use super::{At, MainFile, View};
use crate::dialect::Dialect;
use crate::times::parse_time;

impl View {
    /// It has no snapshot on either branch. Its metadata holds only its location.
    pub(crate) fn of_lake(lake: Arc<LakeView>, dialect: &'static dyn Dialect) -> Result<Self> {
        let unused = Schema::new(vec![Field::optional(1, "unused", Type::Int)], Vec::new());
        let metadata = TableMetadata::create(&NewTable::new(unused, lake.location()), 0)?;
        let table = LoadedTable::new(metadata, lake.address(), lake.storage().clone());
        let view = Self::new(table, dialect, lake.version(), Arc::clone(lake.schema()), None, None);
        Ok(Self { lake: Some(lake), ..view })
    }

    /// The version of a table of another format that it shows, if it does.
    pub fn lake(&self) -> Option<&Arc<LakeView>> {
        self.lake.as_ref()
    }

    pub(super) fn files_of(&self, lake: &LakeView) -> Result<Vec<Arc<MainFile>>> {
        let file = |base: &Arc<BaseFile>| {
            let data = DataFile { path: base.path().to_owned(), record_count: base.rows(), ..DataFile::default() };
            Arc::new(MainFile {
                base: Arc::clone(base),
                ..MainFile::added(self.metadata(), data, base.key.sequence_number)
            })
        };
        Ok(lake.files()?.iter().map(file).collect())
    }
}

/// The number of the table's own version that `at` means.
pub(crate) fn version_of(lake: &Lake, at: At) -> Result<i64> {
    let missing =
        |what: String| InputKind::NoSuchVersion.error(format!("the table has no {what}; `history` lists its versions"));
    let time = match at {
        At::Version(number) => return Ok(number),
        At::Tag(text) if let Ok(number) = text.parse() => return Ok(number),
        At::Tag(text) => parse_time(&text).ok_or_else(|| missing(format!("tag {text:?}")))?,
        At::Time(time) => time,
    };
    let so_far = lake.history()?.into_iter().take_while(|event| event.time <= time);
    so_far.last().map(|event| event.number).ok_or_else(|| missing(format!("version as of {time}")))
}
