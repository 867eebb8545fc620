//! The `ann-cell-v1` blob: the centroids of a cell's lists, and then the lists.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{Pod, Zeroable};

use crate::centroid::damaged;
use crate::{BLOCK_ROWS, Error, Kernel, MAX_DIMENSION, MAX_ROWS, Metric, Rows};

/// The Puffin blob type of a cell.
pub const CELL_BLOB_TYPE: &str = "ann-cell-v1";

/// The bytes that [`Cell::head_len`] needs.
pub const CELL_HEADER_LEN: usize = size_of::<Header>();

pub(super) const MAGIC: [u8; 8] = *b"ICSTCELL";
pub(super) const VERSION: u32 = 1;
/// The head's checksum covers it from this byte on.
pub(super) const CHECKED_FROM: usize = 16;
/// Under the dot product, a list's best rows lie about this many standard deviations beyond its centroid.
const BEST_BEYOND: f32 = 6.0;
/// In many dimensions, the rows of a wide list lie farther from a query than those of a tight one with the same centroid.
const RADIUS_WEIGHT: f32 = 0.3;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub magic: [u8; 8],
    pub version: u32,
    pub checksum: u32,
    pub width: u32,
    pub lists: u32,
}

/// One line of the directory of lists.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub rows: u32,
    pub checksum: u32,
    pub radius: f32,
}

impl Header {
    fn read(bytes: &[u8]) -> Result<Self, Error> {
        if !bytes.starts_with(&MAGIC) {
            return Err(Error::Foreign);
        }
        let header = bytes.get(..CELL_HEADER_LEN).ok_or_else(|| damaged("it ends within its header"))?;
        let header: Self = bytemuck::pod_read_unaligned(header);
        if header.version != VERSION {
            return Err(Error::Version(header.version));
        }
        let is_sound = (1..=MAX_DIMENSION).contains(&(header.width as usize)) && header.width.is_multiple_of(32);
        if is_sound { Ok(header) } else { Err(damaged("a field of its header is out of range")) }
    }

    /// Where the directory and the centroids lie.
    pub(super) fn parts(&self) -> [Range<usize>; 2] {
        let (width, lists) = (self.width as usize, self.lists as usize);
        in_a_row(CELL_HEADER_LEN, [size_of::<Entry>() * lists, 4 * width * lists])
    }

    pub(super) fn head_len(&self) -> usize {
        self.parts()[1].end.next_multiple_of(64)
    }
}

fn in_a_row<const N: usize>(mut end: usize, lens: [usize; N]) -> [Range<usize>; N] {
    lens.map(|len| {
        end += len;
        end - len..end
    })
}

/// Where a list has its signs, squared lengths, scales of the signs, scales of the levels, row numbers and low bits.
pub(super) fn list_parts(rows: usize, width: usize) -> [Range<usize>; 6] {
    let signs = rows.next_multiple_of(BLOCK_ROWS) * width / 8;
    in_a_row(0, [signs, 4 * rows, 4 * rows, 4 * rows, 4 * rows, rows * width / 2])
}

pub(super) fn list_len(rows: usize, width: usize) -> usize {
    list_parts(rows, width)[5].end.next_multiple_of(64)
}

#[derive(Debug)]
struct List {
    start: u64,
    entry: Entry,
    /// Whether it passed its checksum in the whole blob.
    verified: AtomicBool,
}

/// The head of a cell, which says where its lists are and which to read.
#[derive(Debug)]
pub struct Cell {
    width: usize,
    centroids: Vec<f32>,
    lists: Vec<List>,
    rows: usize,
}

impl Cell {
    /// Reads from a blob's first bytes how many [`open`](Self::open) needs.
    pub fn head_len(prefix: &[u8]) -> Result<u64, Error> {
        Header::read(prefix).map(|header| header.head_len() as u64)
    }

    /// Checks and decodes the start of a blob.
    pub fn open(bytes: &[u8]) -> Result<Self, Error> {
        let header = Header::read(bytes)?;
        let head = bytes.get(..header.head_len()).ok_or_else(|| damaged("it ends within its head"))?;
        if crc32fast::hash(&head[CHECKED_FROM..]) != header.checksum {
            return Err(damaged("its head fails its checksum"));
        }
        let ([directory, centroids], width) = (header.parts().map(|part| &head[part]), header.width as usize);
        let (centroids, entries): (Vec<f32>, Vec<Entry>) =
            (bytemuck::pod_collect_to_vec(centroids), bytemuck::pod_collect_to_vec(directory));
        let rows: usize = entries.iter().map(|entry| entry.rows as usize).sum();
        if rows > MAX_ROWS || !Metric::L2.accepts(&centroids) {
            return Err(damaged("a number in its head is out of range"));
        }
        let mut end = head.len() as u64;
        let list = |entry: Entry| {
            let start = end;
            end += list_len(entry.rows as usize, width) as u64;
            List { start, entry, verified: AtomicBool::new(false) }
        };
        let lists = entries.into_iter().map(list).collect();
        Ok(Self { width, centroids, lists, rows })
    }

    /// Opens a whole blob. A slice of such pairs is a [`CellSource`](super::CellSource).
    pub fn with_blob<B: AsRef<[u8]>>(blob: B) -> Result<(Self, B), Error> {
        Ok((Self::open(blob.as_ref())?, blob))
    }

    /// The vectors.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The lists.
    pub fn lists(&self) -> usize {
        self.lists.len()
    }

    /// The elements in a code.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Where a list lies in the blob.
    ///
    /// # Panics
    ///
    /// If there is no such list. So do the two functions that follow.
    pub fn list_range(&self, list: usize) -> Range<u64> {
        let start = self.lists[list].start;
        start..start + list_len(self.list_rows(list), self.width()) as u64
    }

    /// Checks the bytes that were fetched for a list.
    pub fn check_list(&self, list: usize, bytes: &[u8]) -> Result<(), Error> {
        let intact = crc32fast::hash(bytes) == self.lists[list].entry.checksum;
        if intact { Ok(()) } else { Err(damaged(format!("list {list} fails its checksum"))) }
    }

    /// A list in the whole blob, which is checked the first time. So it must be the same blob each time.
    pub fn list_in<'a>(&self, blob: &'a [u8], list: usize) -> Result<&'a [u8], Error> {
        let (range, verified) = (self.list_range(list), &self.lists[list].verified);
        let bytes = blob.get(range.start as usize..range.end as usize);
        let bytes = bytes.ok_or_else(|| damaged(format!("it ends within list {list}")))?;
        if !verified.load(Ordering::Relaxed) {
            self.check_list(list, bytes)?;
            verified.store(true, Ordering::Relaxed);
        }
        Ok(bytes)
    }

    pub(super) fn list_rows(&self, list: usize) -> usize {
        self.lists[list].entry.rows as usize
    }

    pub(super) fn centroid(&self, list: usize) -> &[f32] {
        &self.centroids[list * self.width..][..self.width]
    }

    /// How far each list is from `point`. Lists of different cells compare alike.
    pub(super) fn distances(&self, frame: Metric, point: &[f32]) -> Vec<f32> {
        let (lists, mut distances) = (Vec::from_iter(0..self.lists() as u32), vec![0.0; self.lists()]);
        Rows::floats(&self.centroids, self.width).distances(Kernel::current(), frame, point, &lists, &mut distances);
        if frame == Metric::Dot {
            let beyond = BEST_BEYOND / (self.width as f32).sqrt();
            distances.iter_mut().zip(&self.lists).for_each(|(distance, list)| *distance -= beyond * list.entry.radius);
        } else {
            let widen = |(distance, list): (&mut f32, &List)| {
                *distance = distance.powi(2) + RADIUS_WEIGHT * list.entry.radius.powi(2)
            };
            distances.iter_mut().zip(&self.lists).for_each(widen);
        }
        distances
    }
}
