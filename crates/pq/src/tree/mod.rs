//! An index for any number of vectors, which holds only their codes. `spec/ann-tree.md` defines its bytes.
//!
//! One clustering divides the vectors into cells, and each cell is divided into lists. So a search reads a few lists
//! however the vectors arrived, and a build holds one cell at a time.

mod bins;
mod cell;
mod encode;
mod rotation;
mod search;

use std::borrow::Cow;

pub use bins::Bins;
use bytemuck::{Pod, Zeroable};
pub use cell::{CELL_BLOB_TYPE, CELL_HEADER_LEN, Cell};
use rotation::Rotation;
pub use search::{Candidate, CellSource, TreeSearch};

use crate::centroid::damaged;
use crate::kernel::codes::largest_magnitude;
use crate::kmeans::chain;
use crate::{Bits, Error, KMeans, Kernel, MAX_DIMENSION, Metric, ProductQuantizer, Rows, Space};

const MAGIC: [u8; 8] = *b"ICSTTREE";
const VERSION: u32 = 1;
const SAMPLED_PER_CELL: usize = 512;
/// A vector is an outlier if it is this many times as large as nine in ten are.
const WILD: f32 = 100.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: u32,
    metric: u32,
    dimension: u32,
    cells: u32,
    list_rows: u32,
    scale: f32,
}

/// The root of a tree: the frame that its vectors are placed in, and the centroids of its cells.
///
/// ```
/// # let vectors: Vec<f32> = (0..8_000).map(|i| (i as f32 * 0.37).sin() * i as f32).collect();
/// let tree = pq::Tree::train(&vectors, 8, pq::Metric::L2, 1000, 0)?;
/// let mut bins = pq::Bins::new(&tree);
/// bins.add(&vectors)?;
/// let cells = bins.finish().enumerate().map(|(cell, bin)| tree.encode(cell, &[(0, &bin)], 0));
/// let cells = cells.map(|blob| pq::Cell::with_blob(blob?)).collect::<Result<Vec<_>, _>>()?;
///
/// // The caller measures the candidates on its own copy of the vectors.
/// let candidates = tree.search(&vectors[8 * 123..][..8], 1000, 3).run(&cells[..])?;
/// assert!(candidates.iter().any(|candidate| candidate.row == 123));
/// # Ok::<(), pq::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tree {
    space: Space,
    rotation: Rotation,
    centroids: Vec<f32>,
    list_rows: usize,
    /// Scores sign bits, four to a table.
    signs: ProductQuantizer,
}

/// Larger lists mean fewer requests, and smaller ones fewer bytes.
fn list_rows(rows: usize) -> usize {
    (rows.isqrt() / 2).clamp(64, 1024)
}

fn cell_count(rows: usize) -> usize {
    let lists = rows / list_rows(rows);
    lists.isqrt().min(lists / 64).max(1)
}

/// A single wild vector would move the frame so far that floats could no longer tell the others apart.
fn without_outliers(sample: &[f32], dimension: usize, metric: Metric) -> Cow<'_, [f32]> {
    let largest = |vector: &[f32]| largest_magnitude(Kernel::current(), vector);
    let mut sizes: Vec<f32> = sample.chunks(dimension).map(largest).collect();
    sizes.sort_unstable_by(f32::total_cmp);
    let usual = sizes.get(sizes.len() * 9 / 10).copied().filter(|size| *size > 0.0 && metric != Metric::Cosine);
    let is_kept = |vector: &&[f32]| usual.is_none_or(|usual| largest(vector) <= WILD * usual);
    let kept: Vec<&[f32]> = sample.chunks(dimension).filter(is_kept).collect();
    if kept.len() == sizes.len() { sample.into() } else { kept.concat().into() }
}

impl Tree {
    /// How many vectors to train on, for a tree that will hold `rows`.
    pub fn sample_rows(rows: usize) -> usize {
        (SAMPLED_PER_CELL * cell_count(rows)).max(512).min(rows)
    }

    /// Finds the cells of a tree that will hold about `rows` vectors, from a sample of at least one.
    pub fn train(sample: &[f32], dimension: usize, metric: Metric, rows: usize, seed: u64) -> Result<Self, Error> {
        metric.check_vectors(sample, dimension)?;
        let sample = &without_outliers(sample, dimension, metric);
        let (space, rotation) = (Space::fit(sample, dimension, metric, seed), Rotation::random(dimension, seed));
        let mut tree = Self::new(space, rotation, Vec::new(), list_rows(rows))?;
        let settings = KMeans { rows_per_cluster: SAMPLED_PER_CELL, rounds: 16, ..KMeans::new(cell_count(rows), seed) };
        let centroids = settings.train(&tree.points(sample), tree.width())?;
        let mut ordered: Vec<&[f32]> = centroids.chunks(tree.width()).collect();
        chain(&mut ordered, |centroid| centroid);
        tree.centroids = ordered.concat();
        Ok(tree)
    }

    fn new(space: Space, rotation: Rotation, centroids: Vec<f32>, list_rows: usize) -> Result<Self, Error> {
        let sign = |at: usize| if (at % 16) >> (at / 16 % 4) & 1 == 1 { 1.0 } else { -1.0 };
        let signs = ProductQuantizer::from_codebook((0..16 * rotation.width()).map(sign).collect(), 4, Bits::Four)?;
        Ok(Self { space, rotation, centroids, list_rows, signs })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        if !bytes.starts_with(&MAGIC) {
            return Err(Error::Foreign);
        }
        let (header, rest) = bytes.split_at_checked(size_of::<Header>()).ok_or_else(|| damaged("it has no header"))?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        if header.version != VERSION {
            return Err(Error::Version(header.version));
        }
        let (dimension, width) = (header.dimension as usize, Rotation::width_for(header.dimension as usize));
        let is_sound = (1..=MAX_DIMENSION).contains(&dimension)
            && header.cells > 0
            && header.list_rows > 0
            && rest.len() == 4 * dimension + Rotation::stored_len(width) + 4 * width * header.cells as usize;
        let metric = u8::try_from(header.metric).ok().and_then(Metric::from_code).filter(|_| is_sound);
        let metric = metric.ok_or_else(|| damaged("a field of the tree's header is out of range"))?;
        let (centre, rest) = rest.split_at(4 * dimension);
        let (signs, centroids) = rest.split_at(Rotation::stored_len(width));
        let [centre, centroids] = [centre, centroids].map(bytemuck::pod_collect_to_vec::<u8, f32>);
        if !centre.iter().chain(&centroids).chain([&header.scale]).all(|value| value.is_finite()) {
            return Err(damaged("the tree has a number that is not finite"));
        }
        let space = Space::new(metric, header.scale, centre);
        Self::new(space, Rotation::from_bits(signs), centroids, header.list_rows as usize)
    }

    /// The bytes to store. They have no checksum of their own.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header = Header {
            magic: MAGIC,
            version: VERSION,
            metric: self.metric().code().into(),
            dimension: self.dimension() as u32,
            cells: self.cells() as u32,
            list_rows: self.list_rows as u32,
            scale: self.space.scale(),
        };
        let [centre, centroids] = [self.space.centre(), &self.centroids].map(bytemuck::cast_slice::<f32, u8>);
        [bytemuck::bytes_of(&header), centre, &self.rotation.to_bits(), centroids].concat()
    }

    /// The tree with only these cells, in this order. A cell that was encoded in pieces is named once for each.
    ///
    /// # Panics
    ///
    /// If it has no such cell.
    #[must_use]
    pub fn with_cells(&self, cells: impl IntoIterator<Item = usize>) -> Self {
        Self { centroids: cells.into_iter().flat_map(|cell| self.centroid(cell)).copied().collect(), ..self.clone() }
    }

    /// The metric that it was trained for.
    pub fn metric(&self) -> Metric {
        self.space.metric()
    }

    /// The elements in a vector.
    pub fn dimension(&self) -> usize {
        self.space.centre().len()
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.centroids.len() / self.width()
    }

    /// The cell where a search for `query` starts.
    pub fn nearest_cell(&self, query: &[f32]) -> Result<usize, Error> {
        Ok(self.rank_cells(&self.query_point(query)?)[0].1 as usize)
    }

    /// The elements in a placed and rotated vector.
    fn width(&self) -> usize {
        self.rotation.width()
    }

    fn centroid(&self, cell: usize) -> &[f32] {
        &self.centroids[cell * self.width()..][..self.width()]
    }

    /// The metric that orders points.
    fn frame(&self) -> Metric {
        if self.metric() == Metric::Dot { Metric::Dot } else { Metric::L2 }
    }

    /// Places and rotates vectors.
    fn points(&self, vectors: &[f32]) -> Vec<f32> {
        let mut points = Vec::with_capacity(vectors.len() / self.dimension() * self.width());
        let mut spare = vec![0.0; self.width()];
        for vector in vectors.chunks(self.dimension()) {
            let start = points.len();
            self.space.place(vector, &mut points);
            points.resize(start + self.width(), 0.0);
            self.rotation.apply(&mut points[start..], &mut spare);
        }
        points
    }

    fn query_point(&self, query: &[f32]) -> Result<Vec<f32>, Error> {
        self.metric().check_query(query, self.dimension(), 0)?;
        let mut point = Vec::with_capacity(self.width());
        self.space.place_query(query, &mut point);
        point.resize(self.width(), 0.0);
        self.rotation.apply(&mut point, &mut vec![0.0; self.width()]);
        Ok(point)
    }

    /// Every cell with its distance, nearest first.
    fn rank_cells(&self, point: &[f32]) -> Vec<(f32, u32)> {
        let (cells, mut distances) = (Vec::from_iter(0..self.cells() as u32), vec![0.0; self.cells()]);
        let centroids = Rows::floats(&self.centroids, self.width());
        centroids.distances(Kernel::current(), self.frame(), point, &cells, &mut distances);
        let mut ranked: Vec<_> = distances.into_iter().zip(cells).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked
    }
}
