//! Builds a tree. Vectors are sorted into a bin for each cell, and each cell's bins are then encoded.
//!
//! A tree that fits in memory is one task. Otherwise the bins wait in files, so no task needs anything of another's but those.

use std::sync::Arc;

use icestitch_scan::{Error, Progress, Result, Rows};
use icestitch_storage::pool;
use pq::{Bins, Cell, Tree};
use puffin_format::NewBlob;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::remap::{DIGESTS_BLOB_TYPE, digest};
use super::source::{Places, Source, count};
use super::tree::Root;
use super::{Run, ShardEntry, TreeEntry};
use crate::artifact::{Part, PartWriter, Span, read_spans};
use crate::staging::Staging;
use crate::vector::errors::pq_error;

const BIN_BLOB_TYPE: &str = "icestitch-vector-bin";
const ROOT_BLOB_TYPE: &str = "icestitch-vector-root";

/// What a task of the first stage wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Binned {
    pub(super) rows: usize,
    pub(super) runs: Vec<Run>,
    pub(super) digests: (Part, Span),
    /// A file that is deleted after the build, and the blob of each cell in it.
    pub(super) bins: (String, Vec<Span>),
}

/// The bins that become one blob. A cell that is too large for memory has several such pieces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    pub(super) cell: usize,
    /// The number of a file of bins, and a blob in it.
    pub(super) bins: Vec<(usize, Span)>,
}

/// What a task of the second stage wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Encoded {
    pub(super) part: Part,
    /// For each piece: its cell, its blob, and the bytes that open it.
    pub(super) cells: Vec<(usize, Span, u64)>,
}

/// The bins of each cell, and the digests of all their vectors.
type Sorted<'a> = (Bins<'a>, Vec<[u8; 16]>);

fn failed(error: pq::Error) -> Error {
    pq_error("the new tree", error)
}

impl Source<'_> {
    fn blob(&self, blob_type: &'static str) -> NewBlob {
        NewBlob::new(blob_type).fields(self.fields().iter()).alignment(64)
    }

    /// Leaves the root where the tasks find it, since a copy in each would outweigh them.
    pub(super) fn store_root(&self, tree: &Tree, scratch: &Staging) -> Result<(String, Span)> {
        let mut writer = PartWriter::create(self.view, &self.fields(), scratch)?;
        let span = writer.add(self.blob(ROOT_BLOB_TYPE), &tree.to_bytes())?;
        Ok((writer.finish()?.path, span))
    }

    pub(super) fn load_root(&self, (path, span): &(String, Span)) -> Result<Tree> {
        Tree::from_bytes(&read_spans(self.view.storage(), path, &[*span])?[0]).map_err(|error| pq_error(path, error))
    }

    fn sort<'a>(&self, tree: &'a Tree, share: &[(usize, Rows)], progress: &Progress) -> Result<(Places, Sorted<'a>)> {
        let (mut bins, mut digests) = (Bins::new(tree), Vec::with_capacity(count(share) as usize));
        let places = self.read(share, |vectors| {
            pool().install(|| digests.par_extend(vectors.par_chunks(self.dimension).map(digest)));
            pool().install(|| bins.add(vectors)).map_err(failed)?;
            progress.advance(0)
        })?;
        Ok((places, (bins, digests)))
    }

    fn write_cell(
        &self,
        tree: &Tree,
        cell: usize,
        bins: &[(u32, &[u8])],
        to: &mut PartWriter,
    ) -> Result<(usize, Span, u64)> {
        let blob = pool().install(|| tree.encode(cell, bins, self.options.seed)).map_err(failed)?;
        Ok((cell, to.add(self.blob(pq::CELL_BLOB_TYPE), &blob)?, Cell::head_len(&blob).map_err(failed)?))
    }

    fn rows_in(&self, bytes: usize) -> u64 {
        (bytes / Bins::record_len(self.dimension)) as u64
    }

    /// Both stages at once, into one file.
    pub(super) fn build_tree(
        &self,
        share: &[(usize, Rows)],
        staging: &Staging,
        progress: &Progress,
    ) -> Result<(Places, Option<ShardEntry>)> {
        let Some(tree) = self.train(share)? else { return Ok((self.read(share, |_| progress.advance(0))?, None)) };
        let (mut places, (bins, digests)) = self.sort(&tree, share, progress)?;
        let (mut writer, mut cells) = (PartWriter::create(self.view, &self.fields(), staging)?, Vec::new());
        for (cell, bin) in bins.finish().enumerate().filter(|(_, bin)| !bin.is_empty()) {
            cells.push(self.write_cell(&tree, cell, &[(0, &bin)], &mut writer)?);
            progress.advance(self.rows_in(bin.len()))?;
        }
        let digests = writer.add(self.blob(DIGESTS_BLOB_TYPE), digests.as_flattened())?;
        let part = writer.finish()?;
        let (rows, runs, digests) = (places.rows, std::mem::take(&mut places.runs), (part.clone(), digests));
        let binned = Binned { rows, runs, digests, bins: Default::default() };
        Ok((places, assemble(&tree, &[&binned], &[&Encoded { part, cells }])))
    }

    /// The first stage.
    pub(super) fn fill_bins(
        &self,
        tree: &Tree,
        share: &[(usize, Rows)],
        staging: &Staging,
        progress: &Progress,
    ) -> Result<(Places, Option<Binned>)> {
        let (mut places, (bins, digests)) = self.sort(tree, share, progress)?;
        if places.rows == 0 {
            return Ok((places, None));
        }
        let mut writer = PartWriter::create(self.view, &self.fields(), staging)?;
        let spans = bins.finish().map(|bin| writer.add(self.blob(BIN_BLOB_TYPE), &bin)).collect::<Result<_>>()?;
        let bins = (writer.finish()?.path, spans);
        let mut writer = PartWriter::create(self.view, &self.fields(), staging)?;
        let span = writer.add(self.blob(DIGESTS_BLOB_TYPE), digests.as_flattened())?;
        let (rows, runs, digests) = (places.rows, std::mem::take(&mut places.runs), (writer.finish()?, span));
        Ok((places, Some(Binned { rows, runs, digests, bins })))
    }

    /// The second stage. Each of `files` comes with the number that its first row has in the tree.
    pub(super) fn encode(
        &self,
        tree: &Tree,
        files: &[(u32, String)],
        pieces: &[Piece],
        staging: &Staging,
        progress: &Progress,
    ) -> Result<Encoded> {
        let (storage, mut cells) = (self.view.storage().uncached(), Vec::new());
        let mut writer = PartWriter::create(self.view, &self.fields(), staging)?;
        for piece in pieces {
            let read =
                |(file, span): &(usize, Span)| Ok((files[*file].0, read_spans(&storage, &files[*file].1, &[*span])?));
            let blobs = self.view.readers().map(&piece.bins, read)?;
            let bins: Vec<(u32, &[u8])> = blobs.iter().map(|(first, blob)| (*first, &blob[0][..])).collect();
            cells.push(self.write_cell(tree, piece.cell, &bins, &mut writer)?);
            progress.advance(0)?;
        }
        Ok(Encoded { part: writer.finish()?, cells })
    }
}

/// Describes the tree that both stages have made. `None` if it has no rows.
pub(super) fn assemble(tree: &Tree, binned: &[&Binned], encoded: &[&Encoded]) -> Option<ShardEntry> {
    let mut parts: Vec<Part> = encoded.iter().map(|output| output.part.clone()).collect();
    let (mut rows, mut runs, mut digests) = (0, Vec::new(), Vec::new());
    for Binned { rows: count, runs: own, digests: (part, span), .. } in binned {
        runs.extend(own.iter().map(|run| Run { row: run.row + rows as u32, ..*run }));
        rows += count;
        if parts.last() != Some(part) {
            parts.push(part.clone());
        }
        digests.push((parts.len() - 1, *span));
    }
    let pieces =
        || encoded.iter().enumerate().flat_map(|(part, output)| output.cells.iter().map(move |cell| (part, cell)));
    let root = Root(Arc::new(tree.with_cells(pieces().map(|(_, (cell, ..))| *cell))));
    let cells = pieces().map(|(part, (_, span, head))| (part, *span, *head)).collect();
    let part = (rows > 0).then(|| parts.remove(0))?;
    let tree = Some(TreeEntry { root, parts, cells, digests });
    Some(ShardEntry { part, rows, blobs: None, balls: None, tree, runs, unknown: Default::default() })
}
