//! Rows that are written once and then read by position. Those that exceed the budget wait on disk.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use icestitch_scan::{Error, Result, size_of_rows};

use super::scratch::Spilled;
use super::{Pool, Scratch};

/// What a store keeps in memory stays there until it is dropped, so it takes only this part of the budget.
const BUDGET_ONE_IN: usize = 4;

/// The memory and the disk space of some tapes.
pub(crate) struct Store {
    reservation: MemoryReservation,
    most_bytes: usize,
    scratch: Scratch,
}

pub(crate) struct Tape {
    store: Arc<Store>,
    chunks: Vec<Chunk>,
    /// For each chunk, the number of rows up to its end.
    ends: Vec<u64>,
}

enum Chunk {
    InMemory(RecordBatch),
    OnDisk(Spilled),
}

impl Store {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let pool = Pool::shared()?;
        let most_bytes = pool.budget / BUDGET_ONE_IN;
        let reservation = MemoryConsumer::new("Tape").with_can_spill(true).register(&(pool as Arc<dyn MemoryPool>));
        Ok(Arc::new(Self { reservation, most_bytes, scratch: Scratch::default() }))
    }

    pub(crate) fn tape(self: &Arc<Self>) -> Tape {
        Tape { store: Arc::clone(self), chunks: Vec::new(), ends: Vec::new() }
    }

    fn keep(&self, batch: RecordBatch) -> Result<Chunk> {
        let bytes = size_of_rows(batch.columns());
        if bytes == 0
            || (self.reservation.size() + bytes <= self.most_bytes && self.reservation.try_grow(bytes).is_ok())
        {
            return Ok(Chunk::InMemory(batch));
        }
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        let spilled = self.scratch.start();
        spilled.append(&writer.into_inner()?)?;
        Ok(Chunk::OnDisk(spilled))
    }
}

impl Tape {
    pub(crate) fn rows(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            let end = self.rows() + batch.num_rows() as u64;
            self.chunks.push(self.store.keep(batch)?);
            self.ends.push(end);
        }
        Ok(())
    }

    /// Adds the rows of another tape of the same store.
    pub(crate) fn append(&mut self, other: Self) {
        let before = self.rows();
        self.chunks.extend(other.chunks);
        self.ends.extend(other.ends.iter().map(|end| before + end));
    }

    /// The chunk that holds `row`, and the position of its first row.
    pub(crate) fn chunk_of(&self, row: u64) -> Result<(RecordBatch, u64)> {
        let number = self.ends.partition_point(|end| *end <= row);
        let batch = match self.chunks.get(number) {
            Some(Chunk::InMemory(batch)) => Some(batch.clone()),
            Some(Chunk::OnDisk(spilled)) => {
                let bytes = spilled.pieces().collect::<Result<Vec<_>>>()?.concat();
                StreamReader::try_new(bytes.as_slice(), None)?.next().transpose()?
            }
            None => None,
        };
        let batch = batch.ok_or_else(|| Error::internal("a row past the end of a tape was read"))?;
        let first = self.ends[number] - batch.num_rows() as u64;
        Ok((batch, first))
    }

    /// Every chunk in order, with the position of its first row.
    pub(crate) fn chunks(self: Arc<Self>) -> impl Iterator<Item = Result<(RecordBatch, u64)>> + Send {
        (0..self.chunks.len()).map(move |number| self.chunk_of(self.ends[number] - 1))
    }
}

type Decode<T> = dyn Fn(RecordBatch, u64) -> Result<T> + Send + Sync;

/// Holds one chunk of a tape in the form that its reader wants, so that rows near one another are cheap to read.
pub(crate) struct Cursor<T> {
    tape: Arc<Tape>,
    decode: Arc<Decode<T>>,
    rows: Range<u64>,
    chunk: Option<T>,
}

impl<T> Cursor<T> {
    /// `decode` gets a chunk and the position of its first row.
    pub(crate) fn new(
        tape: &Arc<Tape>,
        decode: impl Fn(RecordBatch, u64) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self { tape: Arc::clone(tape), decode: Arc::new(decode), rows: 0..0, chunk: None }
    }

    /// Another cursor on the same tape.
    pub(crate) fn another(&self) -> Self {
        Self { tape: Arc::clone(&self.tape), decode: Arc::clone(&self.decode), rows: 0..0, chunk: None }
    }

    /// The number of rows on the tape.
    pub(crate) fn end(&self) -> u64 {
        self.tape.rows()
    }

    /// The chunk that holds `row`, and the row's index in it.
    #[inline]
    pub(crate) fn seek(&mut self, row: u64) -> Result<(&T, usize)> {
        if !self.rows.contains(&row) {
            self.load(row)?;
        }
        let chunk = self.chunk.as_ref().ok_or_else(|| Error::internal("a cursor has no chunk"))?;
        Ok((chunk, (row - self.rows.start) as usize))
    }

    #[cold]
    fn load(&mut self, row: u64) -> Result<()> {
        let (batch, first) = self.tape.chunk_of(row)?;
        let rows = first..first + batch.num_rows() as u64;
        (self.chunk, self.rows) = (Some((self.decode)(batch, first)?), rows);
        Ok(())
    }

    /// Calls `visit` with each chunk that holds some of `rows`, and their indices in it.
    pub(crate) fn visit(
        &mut self,
        mut rows: Range<u64>,
        mut visit: impl FnMut(&T, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        while rows.start < rows.end {
            self.seek(rows.start)?;
            let end = rows.end.min(self.rows.end);
            let (chunk, index) = self.seek(rows.start)?;
            visit(chunk, index..index + (end - rows.start) as usize)?;
            rows.start = end;
        }
        Ok(())
    }
}

impl Cursor<ArrayRef> {
    /// A cursor on the tape's first column.
    pub(crate) fn on_values(tape: &Arc<Tape>) -> Self {
        Self::new(tape, |batch, _| Ok(Arc::clone(batch.column(0))))
    }

    /// The values of a stretch of rows.
    pub(crate) fn stretch(&mut self, rows: Range<u64>, data_type: &DataType) -> Result<ArrayRef> {
        let mut pieces = Vec::new();
        self.visit(rows, |values, within| {
            pieces.push(values.slice(within.start, within.len()));
            Ok(())
        })?;
        joined(&pieces, data_type, 0)
    }

    /// The values of `rows`, with NULL for each `None`. It is fast if they mostly ascend.
    pub(crate) fn gather(&mut self, mut rows: &[Option<u64>], data_type: &DataType) -> Result<ArrayRef> {
        let mut pieces = Vec::new();
        while let Some(row) = rows.iter().flatten().next() {
            self.seek(*row)?;
            let held = self.rows.clone();
            let count = rows.iter().take_while(|row| row.is_none_or(|row| held.contains(&row))).count();
            let indices: UInt32Array =
                rows[..count].iter().map(|row| row.map(|row| (row - held.start) as u32)).collect();
            pieces.push(take(self.seek(*row)?.0, &indices, None)?);
            rows = &rows[count..];
        }
        joined(&pieces, data_type, rows.len())
    }
}

/// With no piece, it is so many NULLs.
fn joined(pieces: &[ArrayRef], data_type: &DataType, nulls: usize) -> Result<ArrayRef> {
    if pieces.is_empty() {
        return Ok(new_null_array(data_type, nulls));
    }
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
}
