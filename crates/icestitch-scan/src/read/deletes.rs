//! Reads delete files, and works out which rows of a data file are live.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use foldhash::{HashMap, HashSet};
use icestitch_schema::{Field, Type};
use icestitch_storage::{normalize, without_name_node};
use puffin_format::DeletionVector;
use roaring::{MultiOps, RoaringBitmap, RoaringTreemap};

use super::file::parquet_path;
use super::{FileReader, Rows, Source, hash_rows, open_parquet};
use crate::base::{BaseFile, DeleteFile, DeleteKind};
use crate::column::{Column, Leaf, reserved};
use crate::context::{FileStore, ReadContext};
use crate::error::{Error, InFile, Result};
use crate::once::once;

impl DeleteFile {
    /// Other engines go by the file's own row count, and some manifests give a wrong one.
    fn reader(&self, table: &Arc<dyn ReadContext>) -> Result<FileReader> {
        let rows = open_parquet(table.store(), parquet_path(&self.file)?)?.rows();
        Ok(FileReader::new(Arc::clone(table), &Arc::new(self.file.with_rows(rows))))
    }

    /// The positions that it deletes from `file`.
    fn positions_in(&self, table: &Arc<dyn ReadContext>, file: &BaseFile) -> Result<RoaringTreemap> {
        if let DeleteKind::Vector(bytes) = &self.kind {
            // A few bytes of runs can name billions of positions that the file does not have.
            let mut positions = self.read_vector(table.store(), bytes)?;
            positions.remove_range(file.rows()..);
            return Ok(positions);
        }
        let by_path = once(&self.positions, || self.read_positions(table))?;
        let path = if self.kind == DeleteKind::OwnPositions { "" } else { without_name_node(&file.key.path) };
        Ok(by_path.get(path).cloned().unwrap_or_default())
    }

    fn read_vector(&self, store: &dyn FileStore, bytes: &Range<u64>) -> Result<RoaringTreemap> {
        let (path, expected) = (self.file.path(), self.file.rows());
        let stored = store.open(path)?.ranges(std::slice::from_ref(bytes)).in_file(path)?.pop().unwrap_or_default();
        let vector = DeletionVector::decode(&stored).in_file(path)?;
        if vector.len() != expected {
            return Err(Error::corrupt(
                path,
                format!("it deletes {} rows where the table expects {expected}", vector.len()),
            ));
        }
        Ok(vector.into())
    }

    fn read_positions(&self, table: &Arc<dyn ReadContext>) -> Result<HashMap<String, RoaringTreemap>> {
        let reader = self.reader(table)?;
        let mut by_path: HashMap<String, RoaringTreemap> = HashMap::default();
        let sources = delete_columns()?.map(Source::Base);
        if self.kind == DeleteKind::OwnPositions {
            for window in reader.bind(&sources[1..])?.stream(reader.all_rows()) {
                let positions = window?.columns[0].as_primitive::<Int64Type>().values().clone();
                add_positions(by_path.entry(String::new()).or_default(), &positions);
            }
            return Ok(by_path);
        }
        for window in reader.bind(&sources)?.stream(reader.all_rows()) {
            let columns = window?.columns;
            let (paths, positions) = (columns[0].as_string::<i32>(), columns[1].as_primitive::<Int64Type>().values());
            let mut start = 0;
            while start < positions.len() {
                let path = paths.value(start);
                let run = (start..positions.len()).take_while(|row| paths.value(*row) == path).count();
                add_positions(by_path.entry(delete_target(path)).or_default(), &positions[start..start + run]);
                start += run;
            }
        }
        Ok(by_path)
    }

    fn values(&self, table: &Arc<dyn ReadContext>, leaves: &[Leaf]) -> Result<&HashSet<u128>> {
        once(&self.values, || {
            let reader = self.reader(table)?;
            let file = reader.base()?;
            for leaf in leaves {
                // Read as NULL, a missing column would delete other rows than its writer meant.
                if reader.base_column(&file, leaf.column.id())?.is_none() {
                    return Err(Error::corrupt(&file.path, format!("it lacks the column {:?}", leaf.column.name())));
                }
            }
            let mut values = HashSet::default();
            for window in reader.bind(&leaf_sources(leaves))?.stream(reader.all_rows()) {
                values.extend(hash_leaves(leaves, &window?.columns)?);
            }
            Ok(values)
        })
    }
}

/// Positions usually ascend, and are then appended without a search.
fn add_positions(all: &mut RoaringTreemap, more: &[i64]) {
    let narrow = more.iter().map(|position| u32::try_from(*position));
    match RoaringBitmap::from_sorted_iter(narrow.map_while(Result::ok)) {
        Ok(sorted) if sorted.len() == more.len() as u64 => *all |= RoaringTreemap::from_bitmaps([(0, sorted)]),
        _ => all.extend(more.iter().filter_map(|position| u64::try_from(*position).ok())),
    }
}

/// What a data file is matched by. A delete file can have the name node in a path where the manifest lacks it.
pub fn delete_target(path: &str) -> String {
    without_name_node(&normalize(path)).to_owned()
}

/// The columns of a position delete file.
pub fn delete_columns() -> Result<[Column; 2]> {
    Ok([
        Column::new(Field::required(reserved::DELETE_PATH, "file_path", Type::String))?,
        Column::new(Field::required(reserved::DELETE_POSITION, "pos", Type::Long))?,
    ])
}

fn leaf_sources(leaves: &[Leaf]) -> Vec<Source> {
    leaves.iter().map(|leaf| Source::Base(leaf.column.clone())).collect()
}

fn hash_leaves(leaves: &[Leaf], columns: &[ArrayRef]) -> Result<Vec<u128>> {
    hash_rows(&leaves.iter().zip(columns).map(|(leaf, column)| leaf.values(column)).collect::<Result<Vec<_>>>()?)
}

/// The rows of the reader's file that no delete file removes.
pub(crate) fn live_rows(reader: &FileReader) -> Result<Rows> {
    let (table, file) = (&reader.table, reader.file());
    let mut by_position = Vec::new();
    let mut by_fields: HashMap<&[i32], Vec<&DeleteFile>> = HashMap::default();
    for delete in &file.deletes {
        match &delete.kind {
            DeleteKind::Equality(fields) => by_fields.entry(fields).or_default().push(delete),
            _ => by_position.push(delete),
        }
    }
    // Side by side, since on remote storage each delete file is a round trip.
    let dead = table.readers().map(&by_position, |delete| delete.positions_in(table, file))?.union();
    let mut live = reader.all_rows().without_positions(&dead);
    for (fields, deletes) in by_fields {
        if fields.is_empty() {
            return Err(Error::corrupt(
                deletes[0].file.path(),
                "the table lists it as an equality delete file, and names no fields",
            ));
        }
        let leaves = fields.iter().map(|id| table.leaf(*id)).collect::<Result<Vec<_>>>()?;
        let mut deleted = table.readers().map(&deletes, |&delete| delete.values(table, &leaves))?;
        // Streaming upserts leave many small files. Joining them is cheaper than asking each about every row.
        let joined: HashSet<u128>;
        if deleted.len() > 1 {
            let small = deleted.extract_if(.., |values| (values.len() as u64) < live.count());
            joined = small.flatten().copied().collect();
            deleted.push(&joined);
        }
        // Their writer saw the values of `main`, so those are compared, even where a column file has newer ones.
        live = reader.bind(&leaf_sources(&leaves))?.select(live, |window| {
            let hashes = hash_leaves(&leaves, &window.columns)?;
            Ok(BooleanBuffer::from_iter(hashes.iter().map(|hash| !deleted.iter().any(|values| values.contains(hash)))))
        })?;
    }
    Ok(live)
}
