//! Builds and merges the pieces of a text index.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::Field;
use bytes::Bytes;
use foldhash::HashSet;
use icestitch_scan::{Error, Result, Workers};

use super::piece::{self, Piece, Written};
use super::segment::{self, Segment};
use super::words::Words;
use crate::artifact::{ArtifactBuilder, ArtifactKind, ArtifactProperties, ArtifactRules};
use crate::indexes::TEXT_BLOB;

/// Small files share a piece, so that a search reads few.
const ROWS_PER_PIECE: u64 = 1 << 20;
/// The most text of a segment. Each core builds one at a time, in about twice this much memory.
const SEGMENT_BYTES: usize = 48 << 20;
/// Less text is not worth another core, and segments with smaller files are merged.
const SMALL_SEGMENT_BYTES: usize = 2 << 20;
/// What a row costs beside its text.
const ROW_BYTES: usize = 8;

pub(crate) struct TextKind;

impl ArtifactKind for TextKind {
    fn blob_type(&self) -> &str {
        TEXT_BLOB
    }

    fn rules(&self) -> ArtifactRules {
        ArtifactRules::default().with_deleted_rows().rows_per_piece(ROWS_PER_PIECE)
    }

    fn prefers_few_pieces(&self) -> bool {
        true
    }

    fn builder(&self, _: &Field, _: u64, _: &ArtifactProperties) -> Result<Box<dyn ArtifactBuilder>> {
        Ok(Box::new(Builder::new(None)))
    }

    fn merge(&self, _: &Field, pieces: &[&[u8]], _: &ArtifactProperties) -> Result<Vec<u8>> {
        let pieces =
            pieces.iter().map(|bytes| Piece::in_memory(Bytes::copy_from_slice(bytes))).collect::<Result<Vec<_>>>()?;
        let all: Vec<_> =
            pieces.iter().flat_map(|piece| piece.segments.iter().map(move |listed| (piece, listed))).collect();
        let is_small = |listed: &piece::Listed| {
            listed.files.values().map(|(start, end)| end - start).sum::<u64>() < SMALL_SEGMENT_BYTES as u64
        };
        let merged = all.chunk_by(|a, b| is_small(a.1) && is_small(b.1)).map(|run| match run {
            [(piece, only)] => piece.written(only),
            _ => segment::merge(
                &run.iter().map(|(piece, listed)| Segment::open(piece, listed)).collect::<Result<Vec<_>>>()?,
            ),
        });
        piece::encode(merged.collect::<Result<_>>()?)
    }
}

pub(super) struct Builder {
    only: Option<Arc<HashSet<String>>>,
    waiting: Vec<StringArray>,
    waiting_bytes: usize,
    written: Vec<Written>,
}

fn bytes_before(texts: &StringArray, row: usize) -> usize {
    (texts.value_offsets()[row] - texts.value_offsets()[0]) as usize + ROW_BYTES * row
}

impl Builder {
    /// With `only`, the piece can be asked for no other words.
    pub(super) fn new(only: Option<Arc<HashSet<String>>>) -> Self {
        Self { only, waiting: Vec::new(), waiting_bytes: 0, written: Vec::new() }
    }

    /// Makes an equal segment of the waiting text on each core.
    fn flush(&mut self) -> Result<()> {
        let (workers, bytes) = (Workers::computing(), std::mem::take(&mut self.waiting_bytes));
        let share = bytes.div_ceil((bytes / SMALL_SEGMENT_BYTES).clamp(1, workers.width));
        let (mut shares, mut room) = (Vec::<Vec<StringArray>>::new(), 0);
        for mut texts in std::mem::take(&mut self.waiting) {
            while !texts.is_empty() {
                if room == 0 {
                    shares.push(Vec::new());
                    room = share;
                }
                let rows = (1..texts.len()).find(|rows| bytes_before(&texts, *rows) >= room).unwrap_or(texts.len());
                room = room.saturating_sub(bytes_before(&texts, rows));
                shares.last_mut().into_iter().for_each(|last| last.push(texts.slice(0, rows)));
                texts = texts.slice(rows, texts.len() - rows);
            }
        }
        self.written.extend(workers.map(&shares, |texts| segment::write(texts, Words::new(self.only.clone())))?);
        Ok(())
    }
}

impl ArtifactBuilder for Builder {
    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let texts: &StringArray = values.as_string_opt().ok_or_else(|| Error::internal("a text index got no text"))?;
        self.waiting_bytes += bytes_before(texts, texts.len());
        self.waiting.push(texts.clone());
        if self.waiting_bytes >= SEGMENT_BYTES * Workers::computing().width { self.flush() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        self.flush()?;
        piece::encode(self.written)
    }
}
