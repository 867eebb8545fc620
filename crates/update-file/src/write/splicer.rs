//! Makes a file from the column chunks of others, without decoding them.

use std::fmt;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Field, SchemaRef};
use bytes::Bytes;
use rayon::prelude::*;

use super::aids::Aids;
use super::chunk::encode_column;
use super::copy::{copy_column, hides_compression};
use super::file::{FileWriter, stored_fields};
use super::run::{CopyRange, Run};
use super::shred::{Rows, check, check_nullable};
use super::writer::{WINDOW_BYTES, arrow_bytes};
use super::{Summary, WriterOptions};
use crate::error::{Result, invalid};
use crate::format::chunk::Chunk;
use crate::read::{Column, ColumnMeta, Reader};
use crate::schema::StoredField;

/// Whether the chunks of a column can be copied into a file with these row groups, to be read there as `target`.
///
/// The types and the nullability must agree at every depth. So must the ids of the fields of structs, unless they all
/// differ by as much as the column's own id does. Names count only in a file without ids.
///
/// The file needs the same row groups. It may have cut them finer if the column has one leaf, and the chunks to be
/// joined have one codec and no dictionary, as those of vectors and long texts mostly do.
///
/// Compressed pages that are marked as uncompressed, as Arrow 2 and older wrote them, cannot be copied. To find them,
/// this reads chunks of that writer's files, and the footer of a file that was opened with a separate index.
pub fn can_splice(file: &Reader, column: Column, target: &Field, row_group_ends: &[u64]) -> Result<bool> {
    let meta = file.file.column(column.0)?;
    let mut row_groups = [0].iter().chain(row_group_ends).zip(row_group_ends).map(|(&start, &end)| start..end);
    Ok(row_group_ends.last().copied().unwrap_or(0) == file.rows()
        && row_groups.all(|rows| rows.start == rows.end || source_row_groups(file, meta, &rows).is_some())
        && meta.schema.has_layout_of(&StoredField::new(target)?.schema)
        && !hides_compression(file, meta).map_err(|error| error.in_column(meta.schema.name()))?)
}

/// The row groups of `file` that hold exactly `rows`, if the column's chunks in them can be copied as one.
fn source_row_groups(file: &Reader, meta: &ColumnMeta, rows: &Range<u64>) -> Option<Range<usize>> {
    let after = |row| file.row_group_ends().binary_search(row).ok().map(|row_group| row_group + 1);
    let groups = if rows.start == 0 { 0 } else { after(&rows.start)? }..after(&rows.end)?;
    let joinable = || meta.chunks[groups.clone()].windows(2).all(|pair| pair[0].can_join(&pair[1]));
    (groups.len() == 1 || groups.len() > 1 && meta.schema.leaves.len() == 1 && joinable()).then_some(groups)
}

/// Where one column of one row group comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Part<'a> {
    /// The same rows of a column that passes [`can_splice`].
    Copy(&'a Reader, Column),
    /// The same, from a file at a location that is handed to [`Splicer::copy_runs_with`].
    CopyFrom(&'a str, &'a Reader, Column),
    /// Arrays that together have the rows of the row group.
    Arrays(Vec<ArrayRef>),
    /// NULL in every row.
    Nulls,
}

/// Rows of one column that wait to be written.
struct Pending {
    column: usize,
    rows: Range<u64>,
    origin: Origin,
}

enum Origin {
    Copy(Copied),
    Encode(Vec<Rows>),
}

struct Copied {
    file: Reader,
    column: usize,
    meta: Arc<ColumnMeta>,
    row_group: usize,
    /// For each leaf, once they are fetched.
    chunks: Vec<Bytes>,
    aids: Vec<Aids>,
}

/// Writes a file of which each column is copied byte for byte from another file, encoded from arrays, or all NULL.
///
/// Call [`push`](Self::push) for each column of the first row group in the order of the schema, then for those of the
/// second, and so on. Parts are fetched, checked and written on the current Rayon pool, about 16 MiB at a time or one
/// larger chunk. After an error from a source, the sink or encoding, it gives only errors.
pub struct Splicer<W: Write> {
    file: FileWriter<W>,
    fields: Vec<StoredField>,
    options: WriterOptions,
    /// The column that the next part is for.
    column: usize,
    pending: Vec<Pending>,
    pending_bytes: u64,
    copy_range: Option<CopyRange<W>>,
    /// It follows all that is pending, and may still grow.
    run: Option<Run>,
    failed: bool,
}

impl<W: Write> fmt::Debug for Splicer<W> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Splicer").field("columns", &self.fields.len()).field("rows", &self.file.rows()).finish()
    }
}

impl<W: Write> Splicer<W> {
    /// Starts a file. The options must give [`row_group_ends`](WriterOptions::row_group_ends), which it keeps exactly.
    pub fn new(sink: W, schema: SchemaRef, mut options: WriterOptions) -> Result<Self> {
        if options.row_group_ends.is_none() {
            return Err(invalid("splicing needs the ends of the row groups"));
        }
        let fields = stored_fields(&schema, &mut options)?;
        let (file, pending) = (FileWriter::new(sink, &fields), Vec::new());
        Ok(Self {
            file,
            fields,
            options,
            column: 0,
            pending,
            pending_bytes: 0,
            copy_range: None,
            run: None,
            failed: false,
        })
    }

    /// Has the sink copy each run of 5 MiB or more: [`Part::CopyFrom`]s of consecutive columns of one file.
    ///
    /// A run is not read, so it is not checked. It keeps the checksums and the page locations that it has, and gains none.
    #[must_use]
    pub fn copy_runs_with(self, copy_range: CopyRange<W>) -> Self {
        Self { copy_range: Some(copy_range), ..self }
    }

    /// Adds the next column of the current row group.
    pub fn push(&mut self, part: Part) -> Result<()> {
        let rows = self.current_rows()?;
        let len = rows.end - rows.start;
        let schema = &self.fields[self.column].schema;
        match part {
            Part::Copy(file, column) => self.push_copy(None, file, column, &rows)?,
            Part::CopyFrom(location, file, column) => self.push_copy(Some(location), file, column, &rows)?,
            Part::Arrays(mut arrays) => {
                arrays.iter().try_for_each(|array| check(schema, array))?;
                let found: u64 = arrays.iter().map(|array| array.len() as u64).sum();
                if found != len {
                    return Err(invalid(format!("{found} rows were given for {len}")).in_column(schema.name()));
                }
                arrays.retain(|array| !array.is_empty());
                let bytes = arrays.iter().map(|array| arrow_bytes(array, 0..array.len())).sum();
                self.queue(self.column, rows, Origin::Encode(arrays.into_iter().map(Rows::Values).collect()), bytes)?;
            }
            Part::Nulls => {
                check_nullable(schema)?;
                self.queue(self.column, rows, Origin::Encode(vec![Rows::Nulls(len as usize)]), 0)?;
            }
        }
        self.column = (self.column + 1) % self.fields.len();
        if self.column == 0 {
            self.end_run()?;
            self.flush()?;
            self.file.end_row_group(len);
        }
        Ok(())
    }

    /// Writes the rest of the file, flushes the sink and hands it back.
    pub fn finish(self) -> Result<(W, Summary)> {
        self.file.finish(&self.fields, &self.options)
    }

    fn current_rows(&self) -> Result<Range<u64>> {
        match self.options.row_group_ends.as_ref().and_then(|ends| ends.get(self.file.row_groups())) {
            _ if self.failed => Err(invalid("the splicer is used after an error")),
            Some(&end) => Ok(self.file.rows()..end),
            None => Err(invalid("a column was given after the last row group")),
        }
    }

    fn push_copy(&mut self, location: Option<&str>, file: &Reader, column: Column, rows: &Range<u64>) -> Result<()> {
        let (meta, schema) = (file.file.column(column.0)?, &self.fields[self.column].schema);
        let row_groups = source_row_groups(file, meta, rows).filter(|_| meta.schema.has_layout_of(schema));
        let misfit = || invalid("its source has another type or other row groups").in_column(schema.name());
        let mut row_groups = row_groups.ok_or_else(misfit)?;
        if let Some(location) = location.filter(|_| self.copy_range.is_some() && row_groups.len() == 1)
            && let Some(next) = Run::new(location, file, row_groups.start, column, self.column)?
        {
            if !self.run.as_mut().is_some_and(|run| run.absorb(&next)) {
                self.end_run()?;
                self.run = Some(next);
            }
            return Ok(());
        }
        row_groups.try_for_each(|row_group| self.queue_copy(self.column, file, column.0, row_group))
    }

    fn end_run(&mut self) -> Result<()> {
        let Some((run, copy_range)) = self.run.take().zip(self.copy_range) else { return Ok(()) };
        if !run.is_worth_copying() {
            let mut columns = (run.first_target..).zip(run.columns);
            return columns.try_for_each(|(target, column)| self.queue_copy(target, &run.file, column, run.row_group));
        }
        self.flush()?;
        run.copy_into(&mut self.file, copy_range).inspect_err(|_| self.failed = true)
    }

    fn queue_copy(&mut self, target: usize, file: &Reader, column: usize, row_group: usize) -> Result<()> {
        let meta = file.file.column(column)?;
        let origin = Origin::Copy(Copied {
            file: file.clone(),
            column,
            meta: meta.clone(),
            row_group,
            chunks: Vec::new(),
            aids: Vec::new(),
        });
        let bytes = meta.chunks_of(row_group)?.iter().map(|chunk| chunk.len).fold(0, u64::saturating_add);
        self.queue(target, file.file.row_group_rows(row_group), origin, bytes)
    }

    fn queue(&mut self, column: usize, rows: Range<u64>, origin: Origin, bytes: u64) -> Result<()> {
        self.end_run()?;
        self.pending.push(Pending { column, rows, origin });
        self.pending_bytes = self.pending_bytes.saturating_add(bytes);
        if self.pending_bytes >= 2 * WINDOW_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.failed = true;
        let mut pending = std::mem::take(&mut self.pending);
        fetch(&mut pending)?;
        let (fields, options) = (&self.fields, &self.options);
        let prepare = |Pending { column, rows, origin }| {
            let chunks = match origin {
                Origin::Encode(pieces) => encode_column(&fields[column], pieces, options),
                Origin::Copy(Copied { meta, row_group, chunks, aids, .. }) => {
                    copy_column(&meta, row_group, &rows, &chunks, aids)
                        .map_err(|error| error.in_column(meta.schema.name()))
                }
            };
            (column, rows.start, chunks)
        };
        for (column, first_row, chunks) in pending.into_par_iter().map(prepare).collect::<Vec<_>>() {
            if first_row == self.file.rows() {
                self.file.put_column(column, chunks?)?;
            } else {
                let leaf = &fields[column].schema.leaves[0];
                chunks?.into_iter().try_for_each(|chunk| self.file.extend_column(column, leaf, first_row, chunk))?;
            }
        }
        (self.pending_bytes, self.failed) = (0, false);
        Ok(())
    }
}

/// Fetches the chunks to copy in one round trip for each file, and in another the aids that they have.
fn fetch(pending: &mut [Pending]) -> Result<()> {
    let mut copies = Vec::new();
    for part in pending {
        if let Origin::Copy(copy) = &mut part.origin {
            copies.push(copy);
        }
    }
    copies.sort_by_key(|copy| Arc::as_ptr(&copy.file.file));
    for copies in copies.chunk_by_mut(|a, b| Arc::ptr_eq(&a.file.file, &b.file.file)) {
        let (file, mut ranges) = (copies[0].file.clone(), Vec::new());
        for copy in copies.iter() {
            ranges.extend(copy.meta.chunks_of(copy.row_group)?.iter().map(Chunk::bytes));
        }
        let aids = Aids::fetch(&file, &Vec::from_iter(copies.iter().map(|copy| (copy.column, copy.row_group))))?;
        let mut fetched = file.file.fetcher.ranges(&ranges)?.into_iter();
        for (copy, aids) in copies.iter_mut().zip(aids) {
            (copy.chunks, copy.aids) = (fetched.by_ref().take(copy.meta.schema.leaves.len()).collect(), aids);
        }
    }
    Ok(())
}
