//! Builds a centroid index and measures its default effort.

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::format::{CHECKED_FROM, Entry, Header, MAGIC, list_lens, vector_checksum};
use super::scan::{Search, by_score, split_list};
use super::{CentroidIndex, CentroidScratch, Head};
use crate::kmeans::chain;
use crate::sample::{choose, first_occurrences};
use crate::{
    Bits, Centres, Efforts, Element, Error, KMeans, Kernel, Metric, OnProgress, ProductQuantizer, Progress, Space,
    Trial,
};

/// The share of the sample's true neighbours that the scanned lists must hold, and then the share of those that the
/// candidates must. Together they leave a margin over 0.95 for the sample's error.
const IN_LISTS: f64 = 0.978;
const IN_CANDIDATES: f64 = 0.993;

/// The settings of [`build_centroid_index`]. All else is chosen from the data.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct CentroidOptions<'a> {
    /// The same vectors and seed give the same bytes on one [`Kernel`], whatever the number of threads.
    pub seed: u64,
    /// Hears of progress, and can cancel.
    pub progress: Option<OnProgress<'a>>,
}

impl<'a> CentroidOptions<'a> {
    /// Sets the seed.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the progress callback.
    pub fn with_progress(self, progress: OnProgress<'a>) -> Self {
        Self { progress: Some(progress), ..self }
    }
}

fn list_count(rows: usize) -> usize {
    (2 * rows.isqrt()).min(rows.div_ceil(256))
}

/// Short vectors need four bits an element to be told apart. Longer ones average their errors out, and get two.
fn subspace_width(dimension: usize) -> usize {
    if dimension <= 128 { 1 } else { 2 }
}

/// Returns an upper estimate of the bytes that a build allocates at its peak, the blob included and the input not.
pub fn centroid_build_memory(rows: usize, dimension: usize) -> u64 {
    let (lists, threads) = (list_count(rows) as u64, rayon::current_num_threads() as u64);
    let (rows, dimension) = (rows as u64, dimension as u64);
    let training = rows.min(64 * lists + 4096) * (4 * dimension + 64);
    let working = rows.min(1024) * 16 * dimension + rows.min(1 << 16) * 24 + (1 << 20);
    rows * (4 * dimension + dimension / 2 + 40) + lists * 48 * (dimension + 8) + training + threads * working
}

/// Builds the blob for a row-major matrix, on the current Rayon pool. Searches return the matrix's row numbers.
pub fn build_centroid_index(
    vectors: &[f32],
    dimension: usize,
    metric: Metric,
    options: &CentroidOptions,
) -> Result<Vec<u8>, Error> {
    let rows = metric.check_vectors(vectors, dimension)?;
    let progress = Progress::new(options.progress);
    let source = Source { vectors, space: Space::fit(vectors, dimension, metric, options.seed) };
    let (centroids, members) = cluster(&source, options.seed, &progress)?;
    let quantizer = train_quantizer(&source, &centroids, &members, options.seed)?;
    let element = Element::narrowest(vectors);
    let mut header = Header {
        magic: MAGIC,
        version: element.format_version(metric),
        dimension: dimension as u32,
        rows: rows as u32,
        lists: members.len() as u32,
        metric: metric.code(),
        element: element.code(),
        bits: Bits::Four as u8,
        width: subspace_width(dimension) as u8,
        scale: source.space.scale(),
        ..Header::zeroed()
    };

    let list_len = |members: &Vec<u32>| list_lens(members.len(), quantizer.code_len()).1;
    let (lists_len, record_len) = (members.iter().map(list_len).sum(), element.bytes(dimension) + 4);
    let mut blob = vec![0; header.head_len() + lists_len + rows * record_len];
    header.len = blob.len() as u64;
    let (head, rest) = blob.split_at_mut(header.head_len());
    let (mut lists, mut records) = rest.split_at_mut(lists_len);
    let places = members.iter().filter_map(|members| {
        Some((lists.split_off_mut(..list_len(members))?, records.split_off_mut(..members.len() * record_len)?))
    });
    let work = places.collect::<Vec<_>>().into_par_iter().zip(&members).zip(centroids.par_chunks(dimension));
    let directory = work.map(|(((list, records), members), centroid)| {
        write_list(&source, &quantizer, centroid, members, list)?;
        for (record, &row) in records.chunks_mut(record_len).zip(members) {
            let (vector, checksum) = record.split_at_mut(record_len - 4);
            element.write(source.vector(row), vector);
            checksum.copy_from_slice(&vector_checksum(row, vector).to_le_bytes());
        }
        progress.advance(0.3 * members.len() as f64 / rows as f64)?;
        Ok(Entry { rows: members.len() as u32, checksum: crc32fast::hash(list) })
    });
    let directory = directory.collect::<Result<Vec<Entry>, Error>>()?;
    let floats = [source.space.centre(), quantizer.codebook(), &centroids].map(bytemuck::cast_slice);
    for (part, bytes) in header.parts().into_iter().zip(floats.into_iter().chain([bytemuck::cast_slice(&directory)])) {
        head[part].copy_from_slice(bytes);
    }
    seal(header, &mut blob);

    let first = first_occurrences(vectors, dimension);
    let trials = Trial::draw(vectors, dimension, metric, &first, options.seed, (&progress, 0.15))?;
    let header = calibrate(&blob, &source, &trials, &first)?;
    seal(header, &mut blob);
    progress.advance(1.0)?;
    Ok(blob)
}

fn seal(mut header: Header, blob: &mut [u8]) {
    blob[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
    header.checksum = crc32fast::hash(&blob[CHECKED_FROM..header.head_len()]);
    blob[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
}

struct Source<'a> {
    vectors: &'a [f32],
    space: Space,
}

impl Source<'_> {
    fn dimension(&self) -> usize {
        self.space.centre().len()
    }

    fn rows(&self) -> usize {
        self.vectors.len() / self.dimension()
    }

    fn vector(&self, row: u32) -> &[f32] {
        &self.vectors[row as usize * self.dimension()..][..self.dimension()]
    }

    fn placed(&self, rows: &[u32]) -> Vec<f32> {
        let mut placed = Vec::with_capacity(rows.len() * self.dimension());
        rows.iter().for_each(|&row| self.space.place(self.vector(row), &mut placed));
        placed
    }

    fn residuals(&self, rows: &[u32], centroid: &[f32]) -> Vec<f32> {
        let mut residuals = self.placed(rows);
        for residual in residuals.chunks_mut(centroid.len()) {
            residual.iter_mut().zip(centroid).for_each(|(value, centroid)| *value -= centroid);
        }
        residuals
    }
}

/// Returns the centroids and the rows of each. No list is empty.
fn cluster(source: &Source, seed: u64, progress: &Progress) -> Result<(Vec<f32>, Vec<Vec<u32>>), Error> {
    let (rows, dimension) = (source.rows(), source.dimension());
    if rows == 0 {
        return Ok((Vec::new(), Vec::new()));
    }
    let settings = KMeans::new(list_count(rows), seed);
    let sample = choose(rows, settings.clusters * settings.rows_per_cluster, &mut fastrand::Rng::with_seed(seed));
    let centroids = settings.train(&source.placed(&sample), dimension)?;
    progress.advance(0.25)?;

    let centres = Centres::new(centroids.chunks(dimension));
    let mut assigned: Vec<u32> = (0..rows as u32).collect();
    assigned.par_chunks_mut(1024).try_for_each(|batch| {
        let matches = centres.nearest(Kernel::current(), source.placed(batch).chunks(dimension), 1);
        batch.iter_mut().zip(matches).for_each(|(slot, found)| *slot = found.centre);
        progress.advance(0.25 * batch.len() as f64 / rows as f64)
    })?;
    let mut lists: Vec<(&[f32], Vec<u32>)> = centroids.chunks(dimension).map(|centroid| (centroid, vec![])).collect();
    (0..).zip(assigned).for_each(|(row, list)| lists[list as usize].1.push(row));
    lists.retain(|(_, members)| !members.is_empty());

    // Near lists follow each other, so that a query's lists often share a request.
    chain(&mut lists, |list| list.0);
    let centroids = lists.iter().flat_map(|(centroid, _)| *centroid).copied().collect();
    Ok((centroids, lists.into_iter().map(|(_, members)| members).collect()))
}

fn train_quantizer(
    source: &Source,
    centroids: &[f32],
    members: &[Vec<u32>],
    seed: u64,
) -> Result<ProductQuantizer, Error> {
    let (dimension, stride) = (source.dimension(), source.rows().div_ceil(2048).max(1));
    let listed = members.iter().zip(centroids.chunks(dimension));
    let pairs = listed.flat_map(|(members, centroid)| members.iter().map(move |&row| (row, centroid)));
    let mut sample: Vec<f32> =
        pairs.step_by(stride).flat_map(|(row, centroid)| source.residuals(&[row], centroid)).collect();
    sample.resize(sample.len().max(dimension), 0.0);
    ProductQuantizer::train(&sample, dimension, subspace_width(dimension), Bits::Four, seed)
}

fn write_list(
    source: &Source,
    quantizer: &ProductQuantizer,
    centroid: &[f32],
    members: &[u32],
    list: &mut [u8],
) -> Result<(), Error> {
    let (codes, rows) = list.split_at_mut(list_lens(members.len(), quantizer.code_len()).0);
    for (codes, members) in codes.chunks_mut(1024 * quantizer.code_len()).zip(members.chunks(1024)) {
        codes.copy_from_slice(&quantizer.encode(&source.residuals(members, centroid))?);
    }
    rows[..4 * members.len()].copy_from_slice(bytemuck::cast_slice(members));
    Ok(())
}

/// Finds how deep the trials' true neighbours lie, first in the order of the lists and then in the order of the
/// estimates, and returns a header whose defaults reach nearly all of them.
fn calibrate(blob: &[u8], source: &Source, trials: &[Trial], first: &[u32]) -> Result<Header, Error> {
    let index = CentroidIndex::open(blob)?;
    let (mut header, rows) = (index.head.header, index.head.header.rows);
    let mut list_of = vec![0; rows as usize];
    for (number, list) in index.head.lists.iter().enumerate() {
        for &row in split_list(&index.head, list, index.list(blob, number)?).1 {
            list_of[u32::from_le_bytes(row) as usize] = number as u32;
        }
    }
    let list_depths = trials.par_iter().map_init(CentroidScratch::default, |scratch, trial| {
        Search::start(&index.head, source.vector(trial.row), 1, None, None, scratch)?;
        let (mut depths, mut before) = (vec![0; scratch.order.len()], 0);
        for &list in &scratch.order {
            depths[list as usize] = before + 1;
            before += index.head.lists[list as usize].entry.rows;
        }
        Ok(trial.truth.iter().map(|neighbor| depths[list_of[neighbor.id as usize] as usize]).collect())
    });
    let list_depths = list_depths.collect::<Result<Vec<Vec<u32>>, Error>>()?;

    for (at, k) in Efforts::KS.into_iter().enumerate() {
        let all_depths = list_depths.iter().flat_map(|depths| depths.iter().take(k).copied()).collect();
        let (scanned, in_lists) = quantile(all_depths, IN_LISTS).unwrap_or((rows, 1.0));
        // Rank far more candidates than are likely to be needed. If even these fall short, measure every scanned row.
        let depth = (scanned as usize).min(512 + 16 * k).max(2 * k) as u32;
        let mut head = Head::read(blob)?;
        (head.header.scanned, head.header.efforts) = ([scanned; 3], [depth; 3]);
        let ranks =
            trials.par_iter().zip(&list_depths).map_init(CentroidScratch::default, |scratch, (trial, depths)| {
                let mut search =
                    Search::start(&head, source.vector(trial.row), k, Some(depth as usize), None, scratch)?;
                while let Some(lists) = search.next_lists(scratch) {
                    search.scan(lists, scratch, |list| index.list(blob, list))?;
                }
                search.choose_candidates(scratch);
                scratch.candidates.retain(|candidate| first[candidate.row as usize] != trial.row);
                scratch.candidates.sort_unstable_by(by_score);
                let reached = trial.truth.iter().zip(depths).take(k).filter(|(_, depth)| **depth <= scanned);
                let rank = |id| scratch.candidates.iter().position(|candidate| u64::from(candidate.row) == id);
                Ok(reached.map(|(neighbor, _)| rank(neighbor.id).map_or(u32::MAX, |rank| rank as u32 + 1)).collect())
            });
        let ranks = ranks.collect::<Result<Vec<Vec<u32>>, Error>>()?.concat();
        let (effort, in_candidates) = quantile(ranks, IN_CANDIDATES).unwrap_or((u32::MAX, 1.0));
        let longest = index.head.lists.iter().map(|list| list.entry.rows).max().unwrap_or(0);
        header.efforts[at] = effort.saturating_add(2).min(scanned.saturating_add(longest));
        (header.scanned[at], header.recalls[at]) = (scanned, (in_lists * in_candidates) as f32);
    }
    Ok(header)
}

/// Returns the least value that at least `share` of the values do not exceed, and the share that do not.
fn quantile(mut values: Vec<u32>, share: f64) -> Option<(u32, f64)> {
    values.sort_unstable();
    let value = *values.get((values.len() as f64 * share) as usize)?;
    Some((value, values.partition_point(|&other| other <= value) as f64 / values.len() as f64))
}
