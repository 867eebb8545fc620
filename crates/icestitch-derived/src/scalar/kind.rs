//! Builds the runs of a scalar index, and describes it.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use icestitch_scan::Result;
use icestitch_storage::pool;
use rayon::prelude::ParallelSliceMut;

use super::key::for_each_key;
use super::node::shared_length;
use super::run::{RunWriter, SortedRun};
use crate::artifact::{ArtifactBuilder, ArtifactKind, ArtifactProperties, ArtifactRules, Entry};
use crate::host::View;

pub(crate) const SCALAR_BLOB: &str = "icestitch-scalar-index-v1";
/// Small files share a run, so that a look-up reads few. If one of them goes, the others are scanned until a refresh.
const ROWS_PER_RUN: u64 = 1 << 20;
const HEAD_BYTES: usize = 8;

/// The scalar index of a field, if it has one.
pub(crate) fn scalar_index_on(view: &View, field_id: i32) -> Result<Option<Entry>> {
    view.artifact(SCALAR_BLOB, &field_id.to_string())
}

pub(crate) struct ScalarKind;

impl ArtifactKind for ScalarKind {
    fn blob_type(&self) -> &str {
        SCALAR_BLOB
    }

    fn rules(&self) -> ArtifactRules {
        ArtifactRules::default().with_deleted_rows().rows_per_piece(ROWS_PER_RUN)
    }

    fn prefers_few_pieces(&self) -> bool {
        true
    }

    fn builder(&self, column: &Field, rows: u64, _: &ArtifactProperties) -> Result<Box<dyn ArtifactBuilder>> {
        Ok(Box::new(Sorter::new(column, rows)))
    }

    fn merge(&self, column: &Field, pieces: &[&[u8]], _: &ArtifactProperties) -> Result<Vec<u8>> {
        let mut sorter = Sorter::new(column, 0);
        for piece in pieces {
            let fetch = |ranges: &[Range<u64>]| {
                Ok(ranges.iter().map(|at| Bytes::copy_from_slice(&piece[at.start as usize..at.end as usize])).collect())
            };
            let (run, before) = (SortedRun::open("a scalar index", piece.len() as u64, &fetch)?, sorter.rows);
            run.for_each(|key, row| sorter.push(key, before + row))?;
            sorter.rows += run.rows;
        }
        Box::new(sorter).finish()
    }
}

struct Sorter {
    /// The first bytes of a key, its row, and its number among `ends`.
    entries: Vec<(u64, u32, u32)>,
    /// Whether every key is just its first bytes. No other is kept then.
    is_short: bool,
    keys: Vec<u8>,
    ends: Vec<usize>,
    rows: u64,
}

impl Sorter {
    fn new(column: &Field, rows: u64) -> Self {
        let kind = column.data_type();
        let is_short = *kind == DataType::Boolean || kind.primitive_width().is_some_and(|width| width <= HEAD_BYTES);
        Self { entries: Vec::with_capacity(rows as usize), is_short, keys: Vec::new(), ends: vec![0], rows: 0 }
    }

    fn push(&mut self, key: &[u8], row: u64) {
        self.entries.push((head(key), row as u32, self.entries.len() as u32));
        if !self.is_short {
            self.keys.extend_from_slice(key);
            self.ends.push(self.keys.len());
        }
    }
}

fn head(key: &[u8]) -> u64 {
    let (mut bytes, len) = ([0; HEAD_BYTES], key.len().min(HEAD_BYTES));
    bytes[..len].copy_from_slice(&key[..len]);
    u64::from_be_bytes(bytes)
}

impl ArtifactBuilder for Sorter {
    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let before = self.rows;
        let mut rows = (0..values.len()).filter(|row| values.is_valid(*row));
        self.rows += values.len() as u64;
        for_each_key(values, |key| self.push(key, before + rows.next().unwrap_or_default() as u64))
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        let (Self { mut entries, is_short, keys, ends, rows }, mut run) = (*self, RunWriter::default());
        if is_short {
            pool().install(|| entries.par_sort_unstable());
            entries.iter().for_each(|(key, row, _)| run.push(&key.to_be_bytes(), *row));
            return Ok(run.finish(rows));
        }
        let key = |number: u32| &keys[ends[number as usize]..ends[number as usize + 1]];
        // What all keys start with would leave the order to the slow comparison.
        let shared = entries.iter().map(|entry| shared_length(key(0), key(entry.2))).min().unwrap_or(0);
        entries.iter_mut().for_each(|entry| entry.0 = head(&key(entry.2)[shared..]));
        pool().install(|| {
            entries.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (key(a.2), a.1).cmp(&(key(b.2), b.1))))
        });
        entries.iter().for_each(|(_, row, number)| run.push(key(*number), *row));
        Ok(run.finish(rows))
    }
}
