//! One base file and its column files, each opened when a wanted column first needs it.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use foldhash::HashMap;
use icestitch_schema::{NameMapping, Value};
use update_file::Reader;

use super::binder::Binder;
use super::deletes::live_rows;
use super::projection::StoredColumn;
use super::{Projection, Rows, Source};
use crate::base::BaseFile;
use crate::column::{Column, reserved};
use crate::context::{FileStore, RangeReader, ReadContext};
use crate::error::{Error, InFile, Result};
use crate::once::{OnceMap, once};
use crate::side::ColumnFile;
use crate::workers::Workers;

/// Fetching this much takes less time than the round trips that it saves.
const MAX_TRAILER_BYTES: u64 = 512 << 10;
/// About what a column adds to the footer and the index of a file that we wrote.
const TRAILER_BYTES_PER_COLUMN: u64 = 400;
/// Columns that differ mostly do so in their first rows, so they are compared in small steps.
const COMPARED_ROWS: u64 = 4096;

/// Fetches the expected bytes after a file's pages along with the end of its footer.
struct WithTrailer(RangeReader, u64);

impl update_file::Source for WithTrailer {
    fn tail(&self, len: u64) -> io::Result<(Bytes, u64)> {
        self.0.tail(len.max(self.1))
    }

    fn ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        self.0.ranges(ranges)
    }
}

/// Opens any Parquet file.
pub fn open_parquet(store: &dyn FileStore, path: &str) -> Result<Reader> {
    Reader::open(store.open(path)?).in_file(path)
}

pub(super) fn parquet_path(file: &BaseFile) -> Result<&str> {
    let (path, Some(format)) = (file.path(), &file.other_format) else { return Ok(file.path()) };
    Err(Error::Unsupported(format!(
        "{path} is in the {format} format, and icestitch reads only Parquet; rewrite the table's files as Parquet"
    )))
}

/// A Parquet file whose footer or index has been read.
pub struct OpenFile {
    /// Its path.
    pub path: String,
    /// Its reader.
    pub reader: Reader,
}

/// Reads the rows of one base file from it and from its column files.
pub struct FileReader {
    pub(super) table: Arc<dyn ReadContext>,
    file: Arc<BaseFile>,
    opened: OnceMap<String, OpenFile>,
    /// For a base file without field ids, its columns by the ids that the name mapping gives them.
    mapped: OnceLock<HashMap<i32, update_file::Column>>,
    indexed: OnceLock<Option<Arc<OpenFile>>>,
    live: OnceLock<Rows>,
    /// By the path of a sparse file.
    positions: OnceMap<String, Vec<u64>>,
}

impl FileReader {
    /// It opens nothing yet.
    pub fn new(table: Arc<dyn ReadContext>, file: &Arc<BaseFile>) -> Self {
        Self {
            table,
            file: Arc::clone(file),
            opened: OnceMap::default(),
            mapped: OnceLock::new(),
            indexed: OnceLock::new(),
            live: OnceLock::new(),
            positions: OnceMap::default(),
        }
    }

    /// The base file.
    pub fn file(&self) -> &Arc<BaseFile> {
        &self.file
    }

    /// Every position, deleted ones too.
    pub fn all_rows(&self) -> Rows {
        Rows::all(0..self.file.rows())
    }

    /// The positions that no delete file removes.
    pub fn live(&self) -> Result<Rows> {
        once(&self.live, || live_rows(self)).cloned()
    }

    /// The base file, through its own footer.
    pub fn base(&self) -> Result<Arc<OpenFile>> {
        self.open_with_trailer(parquet_path(&self.file)?, self.file.rows(), self.file.trailer_bytes)
    }

    /// The base file, through a stored offset index if it has one. Its path is then only for messages.
    pub fn base_by_index(&self) -> Result<Arc<OpenFile>> {
        let open = || {
            let ((index, part), path) = (Arc::clone(&self.table).offset_index(&self.file.key)?, self.file.path());
            let reader = Reader::open_with_index(self.table.store().open(path).ok()?, index).ok()?;
            // An entry of the index is checked only when its column is read, so an error may be about either file.
            let path = format!("{path} or its offset index in {part}");
            (reader.rows() == self.file.rows()).then(|| Arc::new(OpenFile { path, reader }))
        };
        once(&self.indexed, || Ok(open()))?.clone().map_or_else(|| self.base(), Ok)
    }

    /// A column file, without those under it.
    pub fn open(&self, file: &ColumnFile) -> Result<Arc<OpenFile>> {
        let trailer = file.fields.len() as u64 * TRAILER_BYTES_PER_COLUMN;
        match file.sparse {
            true => self.open_with_trailer(
                &file.path,
                file.rows,
                if file.size <= MAX_TRAILER_BYTES { file.size } else { trailer },
            ),
            false => self.open_with_trailer(&file.path, self.file.rows(), trailer),
        }
    }

    /// The positions that a sparse file has values for, in ascending order.
    pub fn positions_of(&self, file: &ColumnFile) -> Result<Arc<Vec<u64>>> {
        self.positions.get(&file.path, || {
            let (open, rows) = (self.open(file)?, self.file.rows());
            let invalid =
                || Error::corrupt(&file.path, "its column _pos does not list ascending positions of its base file");
            let at = open
                .reader
                .column_by_id(reserved::POSITION)
                .in_file(&file.path)?
                .filter(|_| file.rows <= rows)
                .ok_or_else(invalid)?;
            let stored = StoredColumn { file: open, at, column: Column::position()?, as_stored: None };
            let listed =
                Projection::of_columns(&self.table, vec![stored])?.stream(Rows::all(0..file.rows)).read(file.rows)?;
            let positions: Vec<u64> =
                listed[0].as_primitive::<Int64Type>().values().iter().map(|at| at.cast_unsigned()).collect();
            let is_sound = listed[0].null_count() == 0
                && positions.is_sorted_by(|a, b| a < b)
                && positions.last().is_none_or(|last| *last < rows);
            if is_sound { Ok(positions) } else { Err(invalid()) }
        })
    }

    /// The positions that the sparse ones among a file's layers have.
    pub fn sparse_rows(&self, file: &ColumnFile) -> Result<Rows> {
        let listed = file
            .layers()
            .filter(|layer| layer.sparse)
            .map(|layer| self.positions_of(layer))
            .collect::<Result<Vec<_>>>()?;
        Ok(Rows::of(0..self.file.rows(), listed.iter().flat_map(|positions| positions.iter().copied())))
    }

    /// A file that must have `expected` rows, and has about `trailer` bytes after its pages.
    pub fn open_with_trailer(&self, path: &str, expected: u64, trailer: u64) -> Result<Arc<OpenFile>> {
        self.opened.get(&path.to_owned(), || {
            let (store, file) = (self.table.store(), self.table.store().open(path)?);
            let is_worthwhile = (1..=MAX_TRAILER_BYTES).contains(&trailer) && !store.is_local(path);
            let reader =
                Reader::open(if is_worthwhile { Arc::new(WithTrailer(file, trailer)) } else { file }).in_file(path)?;
            let found = reader.rows();
            if found != expected {
                return Err(Error::corrupt(path, format!("it has {found} rows where the table expects {expected}")));
            }
            Ok(OpenFile { path: path.to_owned(), reader })
        })
    }

    /// Opens the files of `sources` side by side, since each takes a round trip or more.
    fn open_remote(&self, sources: &[Source]) -> Result<()> {
        let mut files = HashMap::default();
        for source in Source::with_inputs(sources) {
            match source {
                Source::Updated(_, file) => {
                    files.extend(file.layers().map(|layer| (Some(&layer.path), (source, Some(layer)))))
                }
                Source::Base(_) => drop(files.insert(None, (source, None))),
                Source::Computed(..) | Source::Shared(_) => {}
            }
        }
        if files.len() > 1 {
            let open = |(source, layer): &(&Source, Option<&ColumnFile>)| match layer {
                Some(layer) if layer.sparse => self.positions_of(layer).map(drop),
                Some(layer) => self.open(layer).map(drop),
                None => Binder::new(self).bind(source).map(drop),
            };
            Workers::waiting().widest().map(&files.into_values().collect::<Vec<_>>(), open)?;
        }
        Ok(())
    }

    /// Opens what `sources` need.
    pub fn bind(&self, sources: &[Source]) -> Result<Arc<Projection>> {
        if self.table.is_remote() {
            self.open_remote(sources)?;
        }
        Binder::new(self).project(sources)
    }

    /// For each of `sources`, whether it has another value than the base file has for its column in one of `rows`.
    pub fn differ_from_base(
        &self,
        sources: &[(Column, Source)],
        rows: Rows,
        differ: impl Fn(&ArrayRef, &ArrayRef) -> Result<bool>,
    ) -> Result<Vec<bool>> {
        let pairs = sources.iter().flat_map(|(column, source)| [Source::Base(column.clone()), source.clone()]);
        let (mut pairs, mut found) = (self.bind(&pairs.collect::<Vec<_>>())?.stream(rows), vec![false; sources.len()]);
        while found.contains(&false)
            && let Some(window) = pairs.next_window(COMPARED_ROWS)?
        {
            for (found, pair) in found.iter_mut().zip(window.columns.chunks(2)) {
                *found = *found || differ(&pair[0], &pair[1])?;
            }
        }
        Ok(found)
    }

    /// Where the base file stores a field, if it does.
    pub fn base_column(&self, base: &OpenFile, field_id: i32) -> Result<Option<update_file::Column>> {
        if base.reader.has_field_ids() && !self.table.name_mapping()?.is_some_and(NameMapping::overrules_ids) {
            return base.reader.column_by_id(field_id).in_file(&base.path);
        }
        let is_of_deletes = [reserved::DELETE_PATH, reserved::DELETE_POSITION].contains(&field_id);
        let mapped = once(&self.mapped, || {
            let mapping = self.table.name_mapping()?;
            let mut by_id = HashMap::default();
            for column in base.reader.columns() {
                let field = base.reader.field(column).in_file(&base.path)?;
                let id = match (mapping, field.name().as_str()) {
                    (_, "file_path") if is_of_deletes => Some(reserved::DELETE_PATH),
                    (_, "pos") if is_of_deletes => Some(reserved::DELETE_POSITION),
                    _ if is_of_deletes => None,
                    (Some(mapping), name) => mapping.field_id(name),
                    (None, _) => {
                        return Err(Error::Unsupported(format!(
                            "{} has no field ids, and the table lacks the property schema.name-mapping.default",
                            base.path
                        )));
                    }
                };
                by_id.extend(id.map(|id| (id, column)));
            }
            Ok(by_id)
        })?;
        Ok(mapped.get(&field_id).copied())
    }

    /// The value of a field that the file's partition is defined by.
    pub(super) fn partition_value(&self, field_id: i32) -> Option<&Option<Value>> {
        self.file.partition.iter().find(|(id, _)| *id == field_id).map(|(_, value)| value)
    }
}
