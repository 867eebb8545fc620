//! The second stage of a build: a cell's bins become its blob.

use rayon::prelude::*;

use super::Tree;
use super::bins::Record;
use super::cell::{CHECKED_FROM, Entry, Header, MAGIC, VERSION, list_len, list_parts};
use crate::kernel::distance::squared_norm;
use crate::kernel::rotated::round_to_32;
use crate::kmeans::chain;
use crate::sample::choose;
use crate::{BLOCK_ROWS, Centres, Error, KMeans, Kernel};

/// The step of 32 even levels that fits a normal distribution best, in its standard deviations.
const LEVEL_STEP: f32 = 0.188;
const ROWS_AT_ONCE: usize = 256;

impl Tree {
    /// An upper estimate of the bytes that [`encode`](Self::encode) takes for each row, with its bins and its blob.
    pub fn encoding_memory(dimension: usize) -> usize {
        // The records, their copy in the cell's bin, the training sample of up to half the rows, and the codes.
        7 * super::Rotation::width_for(dimension) + 128
    }

    /// Makes the blob of a cell, on the current Rayon pool. Each bin comes with the number that its row 0 has in the tree.
    ///
    /// # Panics
    ///
    /// If it has no such cell.
    pub fn encode(&self, cell: usize, bins: &[(u32, &[u8])], seed: u64) -> Result<Vec<u8>, Error> {
        let (records, width) = (Record::all(bins, self.dimension())?, self.width());
        let centroids = self.train_lists(&records, seed)?;
        let centres = Centres::new(centroids.chunks(width));
        let assign = |records: &[Record]| {
            centres.nearest(Kernel::current(), Record::offsets(records.iter().copied(), width).chunks(width), 1)
        };
        let matches: Vec<_> = records.par_chunks(ROWS_AT_ONCE).flat_map_iter(assign).collect();
        let mut lists: Vec<(usize, Vec<Record>)> = (0..centroids.len() / width).map(|at| (at, vec![])).collect();
        records.into_iter().zip(matches).for_each(|(record, found)| lists[found.centre as usize].1.push(record));
        lists.retain(|(_, members)| !members.is_empty());

        let mut header =
            Header { magic: MAGIC, version: VERSION, checksum: 0, width: width as u32, lists: lists.len() as u32 };
        let lens = lists.iter().map(|(_, members)| list_len(members.len(), width));
        let mut blob = vec![0; header.head_len() + lens.clone().sum::<usize>()];
        let (head, mut rest) = blob.split_at_mut(header.head_len());
        let places: Vec<_> = lens.filter_map(|len| rest.split_off_mut(..len)).collect();
        let write = |(place, (at, members)): (&mut [u8], &(usize, Vec<Record>))| {
            write_list(members, &centroids[at * width..][..width], place)
        };
        let directory: Vec<Entry> = places.into_par_iter().zip(&lists).map(write).collect();
        let placed = |(at, _): &(usize, _)| centroids[at * width..][..width].iter().zip(self.centroid(cell));
        let centroids: Vec<f32> = lists.iter().flat_map(placed).map(|(offset, origin)| offset + origin).collect();
        let parts: [&[u8]; 2] = [bytemuck::cast_slice(&directory), bytemuck::cast_slice(&centroids)];
        header.parts().into_iter().zip(parts).for_each(|(place, bytes)| head[place].copy_from_slice(bytes));
        head[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
        header.checksum = crc32fast::hash(&head[CHECKED_FROM..]);
        head[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
        Ok(blob)
    }

    /// Near centroids follow each other, so that a query's lists often share a request.
    fn train_lists(&self, records: &[Record], seed: u64) -> Result<Vec<f32>, Error> {
        if records.is_empty() {
            return Ok(vec![0.0; self.width()]);
        }
        let rows_per_cluster = (self.list_rows / 4).max(32);
        let settings =
            KMeans { rows_per_cluster, rounds: 10, ..KMeans::new(records.len().div_ceil(self.list_rows), seed) };
        let sample = choose(records.len(), settings.clusters * rows_per_cluster, &mut fastrand::Rng::with_seed(seed));
        let sample = Record::offsets(sample.iter().map(|&at| records[at as usize]), self.width());
        let centroids = settings.train(&sample, self.width())?;
        let mut ordered: Vec<&[f32]> = centroids.chunks(self.width()).collect();
        chain(&mut ordered, |centroid| centroid);
        Ok(ordered.concat())
    }
}

/// Each scale makes its code exact along the row's own direction, so that estimates have no bias.
fn write_list(members: &[Record], centroid: &[f32], list: &mut [u8]) -> Entry {
    let (width, kernel) = (centroid.len(), Kernel::current());
    let [signs, squares, sign_scales, scales, rows, lows] = list_parts(members.len(), width).map(|part| part.start);
    let (mut levels, mut spread) = (vec![0; width], 0.0);
    for (at, record) in members.iter().enumerate() {
        let mut residual = Record::offsets([*record].into_iter(), width);
        residual.iter_mut().zip(centroid).for_each(|(value, centroid)| *value -= centroid);
        let square = squared_norm(kernel, &residual);
        let step = (LEVEL_STEP * (square / width as f32).sqrt()).max(f32::MIN_POSITIVE);
        let [along, magnitudes] = round_to_32(kernel, &residual, step.recip(), &mut levels);
        let scale = |product: f32| (if product > 0.0 { square / product } else { 0.0 }).to_bits();
        let words =
            [(squares, square.to_bits()), (sign_scales, scale(magnitudes)), (scales, scale(along)), (rows, record.row)];
        words.into_iter().for_each(|(start, word)| list[start + 4 * at..][..4].copy_from_slice(&word.to_le_bytes()));

        let block = &mut list[signs + at / BLOCK_ROWS * BLOCK_ROWS * width / 8 + at % BLOCK_ROWS..];
        for (byte, eight) in block.iter_mut().step_by(BLOCK_ROWS).zip(levels.as_chunks::<8>().0) {
            // The product gathers one bit of each byte in the highest byte.
            let bits = u64::from_le_bytes(*eight) >> 4 & 0x0101_0101_0101_0101;
            *byte = (bits.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        }
        let (first, second) = levels.split_at(width / 2);
        for (byte, (low, high)) in list[lows + at * width / 2..].iter_mut().zip(first.iter().zip(second)) {
            *byte = low & 15 | high << 4;
        }
        spread += square / members.len() as f32;
    }
    Entry { rows: members.len() as u32, checksum: crc32fast::hash(list), radius: spread.sqrt() }
}
