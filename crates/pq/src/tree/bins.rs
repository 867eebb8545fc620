//! The first stage of a build: vectors are sorted into a bin for each cell.
//!
//! A record is a row's number, a step, and its point less the cell's centroid in 16-bit steps. With 8 bits, rows in
//! clusters much tighter than their cell could no longer be told apart.

use rayon::prelude::*;

use super::Tree;
use crate::centroid::damaged;
use crate::kernel::codes::largest_magnitude;
use crate::kernel::rotated::round_to_shorts;
use crate::{Centres, Error, Kernel};

const ROWS_AT_ONCE: usize = 256;

/// Some of a tree's vectors, by cell. They are numbered from 0 in the order in which they are added.
#[derive(Debug)]
pub struct Bins<'a> {
    tree: &'a Tree,
    centres: Centres,
    /// Small and mostly of one size, so that the allocator can use them again. It would hold on to several times the size of
    /// one large buffer, or of a growing one for each cell.
    blocks: Vec<Vec<u8>>,
    /// The rows of each cell, each as its block and its place there.
    members: Vec<Vec<[u32; 2]>>,
    rows: usize,
}

impl<'a> Bins<'a> {
    /// Makes an empty bin for each cell.
    pub fn new(tree: &'a Tree) -> Self {
        let centres = Centres::new(tree.centroids.chunks(tree.width()));
        Self { tree, centres, blocks: Vec::new(), members: vec![Vec::new(); tree.cells()], rows: 0 }
    }

    /// The bytes that each vector of `dimension` elements takes in a bin.
    pub fn record_len(dimension: usize) -> usize {
        8 + 2 * super::Rotation::width_for(dimension)
    }

    /// Adds the rows of a matrix, on the current Rayon pool.
    pub fn add(&mut self, vectors: &[f32]) -> Result<(), Error> {
        let (tree, kernel) = (self.tree, Kernel::current());
        let (rows, len) = (tree.metric().check_vectors(vectors, tree.dimension())?, Self::record_len(tree.dimension()));
        if self.rows + rows > crate::MAX_ROWS {
            return Err(Error::TooManyRows { rows: self.rows + rows });
        }
        let batches = vectors.chunks(ROWS_AT_ONCE * tree.dimension());
        let mut blocks = Vec::from_iter(batches.map(|batch| vec![0; batch.len() / tree.dimension() * len]));
        let mut cells = vec![0; rows];
        let batches = vectors.par_chunks(ROWS_AT_ONCE * tree.dimension()).zip(cells.par_chunks_mut(ROWS_AT_ONCE));
        batches.zip(&mut blocks).for_each(|((vectors, cells), records)| {
            let mut points = tree.points(vectors);
            let matches = self.centres.nearest(kernel, points.chunks(tree.width()), 1);
            let rows = points.chunks_mut(tree.width()).zip(records.chunks_mut(len)).zip(cells);
            for (((point, record), cell), found) in rows.zip(matches) {
                *cell = found.centre;
                point.iter_mut().zip(tree.centroid(*cell as usize)).for_each(|(value, centroid)| *value -= centroid);
                let step = (largest_magnitude(kernel, point) / f32::from(i16::MAX - 1)).max(f32::MIN_POSITIVE);
                record[4..8].copy_from_slice(&step.to_le_bytes());
                round_to_shorts(kernel, point, step.recip(), &mut record[8..]);
            }
        });
        for (mut block, cells) in blocks.into_iter().zip(cells.chunks(ROWS_AT_ONCE)) {
            for ((place, record), cell) in (0..).zip(block.chunks_mut(len)).zip(cells) {
                record[..4].copy_from_slice(&(self.rows as u32 + place).to_le_bytes());
                self.members[*cell as usize].push([self.blocks.len() as u32, place]);
            }
            self.rows += cells.len();
            self.blocks.push(block);
        }
        Ok(())
    }

    /// The bytes of each cell's bin, for [`Tree::encode`] of the same release. They have no checksum.
    pub fn finish(self) -> impl Iterator<Item = Vec<u8>> + use<> {
        let (blocks, len) = (self.blocks, Self::record_len(self.tree.dimension()));
        let gather = move |rows: Vec<[u32; 2]>| {
            let record = |[block, place]: [u32; 2]| &blocks[block as usize][place as usize * len..][..len];
            rows.into_iter().map(record).collect::<Vec<_>>().concat()
        };
        self.members.into_iter().map(gather)
    }
}

/// A row of a bin.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub row: u32,
    bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// Each bin comes with the number that its row 0 has in the tree.
    pub(super) fn all(bins: &[(u32, &'a [u8])], dimension: usize) -> Result<Vec<Self>, Error> {
        let len = Bins::record_len(dimension);
        if bins.iter().any(|(_, bin)| !bin.len().is_multiple_of(len)) {
            return Err(damaged("a bin ends within a row"));
        }
        let record = |first: u32, bytes: &'a [u8]| Self {
            row: first.saturating_add(bytemuck::pod_read_unaligned(&bytes[..4])),
            bytes,
        };
        Ok(bins.iter().flat_map(|&(first, bin)| bin.chunks(len).map(move |bytes| record(first, bytes))).collect())
    }

    /// The points of `records`, less their cell's centroid.
    pub(super) fn offsets(records: impl ExactSizeIterator<Item = Self>, width: usize) -> Vec<f32> {
        let mut offsets = Vec::with_capacity(records.len() * width);
        for Self { bytes, .. } in records {
            let step: f32 = bytemuck::pod_read_unaligned(&bytes[4..8]);
            offsets.extend(bytes[8..].as_chunks().0.iter().map(|&steps| f32::from(i16::from_le_bytes(steps)) * step));
        }
        offsets
    }
}
