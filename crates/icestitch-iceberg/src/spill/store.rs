//! Arrow batches in numbered partitions, which go to a temporary file once their memory is used up.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, SeekFrom, Write};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use icestitch_scan::{Error, Result, size_of_rows};
use parking_lot::Mutex;

const MEMORY_BYTES: usize = 96 << 20;

pub struct Store(Mutex<State>);

struct State {
    partitions: Vec<Vec<Piece>>,
    free_bytes: usize,
    file: Option<File>,
}

enum Piece {
    Held(RecordBatch),
    /// Its offset in the file.
    Spilled(u64),
}

impl Default for Store {
    fn default() -> Self {
        Self::with_memory(MEMORY_BYTES)
    }
}

impl Store {
    fn with_memory(free_bytes: usize) -> Self {
        Self(Mutex::new(State { partitions: Vec::new(), free_bytes, file: None }))
    }

    pub fn add(&self, partition: usize, batch: RecordBatch) -> Result<()> {
        let mut state = self.0.lock();
        let piece = match state.free_bytes.checked_sub(size_of_rows(batch.columns())) {
            Some(left) => {
                state.free_bytes = left;
                Piece::Held(batch)
            }
            None => Piece::Spilled(state.spill(&batch).map_err(Error::temporary_file)?),
        };
        let partitions = state.partitions.len().max(partition + 1);
        state.partitions.resize_with(partitions, Vec::new);
        state.partitions[partition].push(piece);
        Ok(())
    }

    /// The batches of a partition, in the order in which they were added.
    pub fn read(&self, partition: usize) -> Result<Vec<RecordBatch>> {
        let state = self.0.lock();
        let pieces = state.partitions.get(partition).into_iter().flatten();
        let read = |piece: &Piece| match piece {
            Piece::Held(batch) => Ok(batch.clone()),
            Piece::Spilled(offset) => state.read_back(*offset).map_err(Error::temporary_file),
        };
        pieces.map(read).collect()
    }
}

impl State {
    fn spill(&mut self, batch: &RecordBatch) -> std::io::Result<u64> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        let mut out = BufWriter::new(file);
        let written = StreamWriter::try_new(&mut out, batch.schema_ref()).and_then(|mut writer| writer.write(batch));
        written.map_err(std::io::Error::other)?;
        out.flush().map(|()| offset)
    }

    fn read_back(&self, offset: u64) -> std::io::Result<RecordBatch> {
        let mut file = self.file.as_ref().ok_or(std::io::ErrorKind::NotFound)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut reader = StreamReader::try_new(BufReader::new(file), None).map_err(std::io::Error::other)?;
        reader.next().ok_or(std::io::ErrorKind::UnexpectedEof)?.map_err(std::io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::StringArray;

    use super::*;

    #[test]
    fn batches_come_back_in_order_from_memory_and_from_the_file() {
        let batch = |n: usize| {
            RecordBatch::try_from_iter([("text", Arc::new(StringArray::from(vec![n.to_string(); 50])) as _)]).unwrap()
        };
        let store = Store::with_memory(1000);
        (0..30).for_each(|n| store.add(n % 3, batch(n)).unwrap());
        assert!(store.0.lock().file.is_some());
        for partition in 0..3 {
            assert_eq!(store.read(partition).unwrap(), (partition..30).step_by(3).map(batch).collect::<Vec<_>>());
        }
    }
}
