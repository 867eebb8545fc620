//! Sorts rows into the partitions of the table's current spec, and writes them as base files.

use std::collections::VecDeque;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use icestitch_derived::Staging;
use icestitch_metadata::{DataFile, PartitionField, TableMetadata, Transform, Value};
use icestitch_scan::{
    Column, ColumnFile, Columns, Error, FileKey, Ids, Leaf, ReadContext, Result, hash_rows, size_of_rows,
};
use icestitch_storage::normalize;
use update_file::WriterOptions;

use super::{FamilyFiles, ParquetFile, limit_metrics};
use crate::locations::Locations;
use crate::version::{View, writer_options};

pub const ROWS_PER_FILE: &str = "icestitch.rows-per-file";
const BYTES_PER_FILE: &str = "write.target-file-size-bytes";
const DEFAULT_BYTES_PER_FILE: u64 = 512 << 20;

/// Rows wait in memory up to this size, so that interleaved partitions do not each get many small files.
const WAITING_BYTES: usize = 128 << 20;
/// Each open file buffers a row group.
const OPEN_FILES: usize = 4;
/// The limits of a row group that a base file shares with the files of private columns.
const SHARED_GROUP_BYTES: usize = 256 << 20;
const SHARED_GROUP_ROWS: usize = 1 << 20;

pub struct BaseWriter<'a> {
    view: &'a View,
    staging: &'a Staging,
    /// The columns of the base files, and the private ones, each with their positions.
    base: (SchemaRef, Vec<usize>),
    apart: (Vec<Column>, Vec<usize>),
    /// For each partition field that needs one, its source and the position of the column that holds it.
    sources: Vec<Option<(Leaf, usize)>>,
    rows_per_file: u64,
    bytes_per_file: u64,
    /// In the order of their first rows.
    partitions: Vec<Partition>,
    by_values: HashMap<Vec<Option<Value>>, usize>,
    waiting_bytes: usize,
    /// The partitions with an open file, the one that was written longest ago first.
    open: VecDeque<(usize, Files)>,
    created: usize,
    finished: Vec<DataFile>,
    column_files: Vec<ColumnFile>,
}

/// A base file, and the files of private columns with the same rows.
struct Files {
    base: ParquetFile,
    families: FamilyFiles,
}

#[derive(Default)]
struct Partition {
    values: Vec<Option<Value>>,
    waiting: Vec<Vec<ArrayRef>>,
    waiting_bytes: usize,
}

impl<'a> BaseWriter<'a> {
    pub fn new(view: &'a View, columns: &[Column], staging: &'a Staging) -> Result<Self> {
        let table = view.metadata();
        let (rows_per_file, bytes_per_file) = file_limits(table)?;
        let source = |field: &PartitionField| -> Result<Option<(Leaf, usize)>> {
            // The source of a void field may have been dropped, and no value of it is needed.
            if field.transform == Transform::Void {
                return Ok(None);
            }
            let leaf = view.leaf(field.source_id)?;
            let position = columns.iter().position(|column| column.id() == leaf.column.id());
            Ok(position.map(|position| (leaf, position)))
        };
        Ok(Self {
            view,
            staging,
            base: (Column::schema(columns), (0..columns.len()).collect()),
            apart: Default::default(),
            sources: table.default_spec().fields.iter().map(source).collect::<Result<_>>()?,
            rows_per_file,
            bytes_per_file,
            partitions: Vec::new(),
            by_values: HashMap::default(),
            waiting_bytes: 0,
            open: VecDeque::new(),
            created: 0,
            finished: Vec::new(),
            column_files: Vec::new(),
        })
    }

    /// Writes those of its `columns` that are `private` to column files, and not to the base files.
    pub fn keeping_apart(self, columns: &[Column], private: &Ids) -> Self {
        let (apart, base): (Vec<usize>, Vec<usize>) =
            (0..columns.len()).partition(|at| private.contains(columns[*at].id()));
        let at = |positions: &[usize]| positions.iter().map(|at| columns[*at].clone()).collect::<Vec<_>>();
        Self { base: (Column::schema(&at(&base)), base), apart: (at(&apart), apart), ..self }
    }

    /// Names its files so that they are read after those of writers with a lower `first`.
    pub fn numbering_from(self, first: usize) -> Self {
        Self { created: first, ..self }
    }

    /// Takes `rows` rows that have the types of the writer's columns.
    pub fn write(&mut self, columns: Vec<ArrayRef>, rows: usize) -> Result<()> {
        if self.sources.is_empty() {
            let partition = self.partition(Vec::new());
            return self.write_to(partition, &columns);
        }
        let fields = self.view.metadata().default_spec().fields.iter().zip(&self.sources);
        let values = fields.map(|(field, source)| match source {
            Some((leaf, position)) => Ok(field.transform.apply_array(&leaf.values(&columns[*position])?)?),
            None => Ok(arrow::array::new_null_array(&arrow::datatypes::DataType::Int32, rows)),
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        let mut groups: Vec<Vec<u32>> = Vec::new();
        let mut by_digest = HashMap::default();
        for (digest, row) in hash_rows(&values)?.into_iter().zip(0..) {
            let group = *by_digest.entry(digest).or_insert(groups.len());
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(row);
        }
        for group in groups {
            let partition =
                self.partition(values.iter().map(|values| Value::from_array(values, group[0] as usize)).collect());
            let group = UInt32Array::from(group);
            let part = columns.iter().map(|column| Ok(take(column, &group, None)?)).collect::<Result<Vec<_>>>()?;
            let bytes: usize = part.iter().map(|column| column.get_array_memory_size()).sum();
            self.partitions[partition].waiting.push(part);
            self.partitions[partition].waiting_bytes += bytes;
            self.waiting_bytes += bytes;
        }
        while self.waiting_bytes > WAITING_BYTES {
            let fullest = (0..self.partitions.len()).max_by_key(|partition| self.partitions[*partition].waiting_bytes);
            self.flush(fullest.unwrap_or_default())?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<DataFile>> {
        Ok(self.finish_with_families()?.0)
    }

    /// The base files, and their column files, whose sequence numbers the commit has to fill in.
    pub fn finish_with_families(mut self) -> Result<(Vec<DataFile>, Vec<ColumnFile>)> {
        let mut order: Vec<usize> = (0..self.partitions.len()).collect();
        order.sort_by_key(|partition| !self.open.iter().any(|(open, _)| open == partition));
        for partition in order {
            self.flush(partition)?;
            if let Some(file) = self.take_open(partition) {
                self.close(partition, file)?;
            }
        }
        Ok((self.finished, self.column_files))
    }

    fn partition(&mut self, values: Vec<Option<Value>>) -> usize {
        *self.by_values.entry(values).or_insert_with_key(|values| {
            self.partitions.push(Partition { values: values.clone(), ..Partition::default() });
            self.partitions.len() - 1
        })
    }

    fn flush(&mut self, partition: usize) -> Result<()> {
        self.waiting_bytes -= std::mem::take(&mut self.partitions[partition].waiting_bytes);
        std::mem::take(&mut self.partitions[partition].waiting)
            .iter()
            .try_for_each(|part| self.write_to(partition, part))
    }

    fn write_to(&mut self, partition: usize, columns: &[ArrayRef]) -> Result<()> {
        let (mut written, rows) = (0, columns.first().map_or(0, |column| column.len()));
        // A caller's batch can be larger than a file.
        let row_bytes = size_of_rows(columns) / rows.max(1);
        let step = (self.bytes_per_file / 8 / row_bytes.max(1) as u64).max(1);
        while written < rows {
            let mut file = self.take_open(partition).map_or_else(|| self.create(partition, row_bytes), Ok)?;
            let count = ((rows - written) as u64).min(self.rows_per_file - file.base.rows()).min(step);
            let slices =
                |at: &[usize]| at.iter().map(|at| columns[*at].slice(written, count as usize)).collect::<Vec<_>>();
            file.base.write(slices(&self.base.1), count)?;
            file.families.write(&slices(&self.apart.1), count)?;
            written += count as usize;
            if file.base.rows() >= self.rows_per_file
                || file.base.bytes() + file.families.bytes() >= self.bytes_per_file
            {
                self.close(partition, file)?;
            } else {
                self.open.push_back((partition, file));
            }
        }
        Ok(())
    }

    fn take_open(&mut self, partition: usize) -> Option<Files> {
        self.open.remove(self.open.iter().position(|(open, _)| *open == partition)?).map(|(_, file)| file)
    }

    fn create(&mut self, partition: usize, row_bytes: usize) -> Result<Files> {
        if self.open.len() >= OPEN_FILES
            && let Some((oldest, file)) = self.open.pop_front()
        {
            self.close(oldest, file)?;
        }
        let table = self.view.metadata();
        let folder = table.default_spec().path(self.view.schema(), &self.partitions[partition].values)?;
        let path = Locations::of(table).base_file(&folder, self.created, "");
        self.created += 1;
        let group_rows = (SHARED_GROUP_BYTES / row_bytes.max(1)).min(SHARED_GROUP_ROWS) as u64;
        let align = |options: WriterOptions| match self.apart.0.is_empty() {
            true => options,
            false => options.row_group_rows(group_rows),
        };
        let base =
            ParquetFile::create(self.view, self.staging, path, self.base.0.clone(), align(writer_options(table)))?;
        Ok(Files { base, families: FamilyFiles::create(self.view, &self.apart.0, self.staging, align)? })
    }

    fn close(&mut self, partition: usize, files: Files) -> Result<()> {
        let (spec_id, partition) = (self.view.metadata().default_spec().id, self.partitions[partition].values.clone());
        let mut file = DataFile { spec_id, partition, ..files.base.finish()? };
        let key = FileKey { sequence_number: 0, path: normalize(&file.path).into() };
        self.column_files.extend(files.families.finish(self.view, &key)?);
        limit_metrics(self.view, self.view.schema(), &mut file.metrics)?;
        self.finished.push(file);
        Ok(())
    }
}

/// The most rows of a base file, and the size at which the next one is begun.
pub fn file_limits(table: &TableMetadata) -> Result<(u64, u64)> {
    let limit = |name, default| match table.property(name) {
        None => Ok(default),
        Some(text) => text.parse().ok().filter(|limit| *limit > 0).ok_or_else(|| {
            Error::argument(format!("the table property {name} must be a positive whole number, not {text:?}"))
        }),
    };
    Ok((limit(ROWS_PER_FILE, u64::MAX)?, limit(BYTES_PER_FILE, DEFAULT_BYTES_PER_FILE)?))
}
