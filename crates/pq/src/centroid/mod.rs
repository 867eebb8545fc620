//! The `ann-centroid-index-v1` blob: an inverted file that can be searched by byte range.

mod build;
mod format;
mod probe;
mod scan;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

pub use build::{CentroidOptions, build_centroid_index, centroid_build_memory};
pub(crate) use format::damaged;
use format::{CHECKED_FROM, Entry, Header, list_lens};
pub use probe::Probe;
pub use scan::CentroidScratch;
use scan::Search;

use crate::{Allowed, Efforts, Element, Error, Metric, Neighbor, ProductQuantizer, Space};

/// The Puffin blob type of a centroid index.
pub const CENTROID_BLOB_TYPE: &str = "ann-centroid-index-v1";

/// The bytes that [`centroid_head_len`] needs.
pub const CENTROID_HEADER_LEN: usize = size_of::<Header>();

/// Reads from a blob's first bytes how many [`CentroidIndex::open`] needs. Store that beside the blob, and opening
/// takes one request.
pub fn centroid_head_len(prefix: &[u8]) -> Result<u64, Error> {
    let (header, ..) = Header::read(prefix)?;
    let len = header.head_len() as u64;
    if len <= header.len { Ok(len) } else { Err(damaged("its head is longer than the whole")) }
}

/// What a centroid index holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CentroidSummary {
    /// The version of the format.
    pub version: u32,
    /// The length of the whole blob.
    pub bytes: u64,
    /// The metric that it was built for.
    pub metric: Metric,
    /// The elements in a vector.
    pub dimension: usize,
    /// The vectors.
    pub rows: usize,
    /// The lists.
    pub lists: usize,
    /// The bytes in a row's product code.
    pub code_bytes: usize,
    /// How the vectors are stored.
    pub element: Element,
    /// The default effort at k = 1, 10 and 100.
    pub efforts: [u32; 3],
    /// The recall that those efforts gave on the build's sample.
    pub recalls: [f32; 3],
}

#[derive(Debug)]
struct List {
    bytes: Range<u64>,
    /// The position of its first vector among all the vectors.
    first: u32,
    entry: Entry,
    /// Whether the copy in the index's own bytes passed its checksum.
    verified: AtomicBool,
}

/// The decoded head of a blob.
#[derive(Debug)]
struct Head {
    header: Header,
    element: Element,
    space: Space,
    quantizer: ProductQuantizer,
    centroids: Vec<f32>,
    lists: Vec<List>,
    vectors_start: u64,
}

impl Head {
    fn read(bytes: &[u8]) -> Result<Self, Error> {
        let (header, metric, element, bits) = Header::read(bytes)?;
        let head = bytes.get(..header.head_len()).ok_or_else(|| damaged("it ends within its head"))?;
        if crc32fast::hash(&head[CHECKED_FROM..]) != header.checksum {
            return Err(damaged("its head fails its checksum"));
        }
        let [centre, codebook, centroids, directory] = header.parts().map(|part| &head[part]);
        let floats = bytemuck::pod_collect_to_vec::<u8, f32>;
        let quantizer = ProductQuantizer::from_codebook(floats(codebook), header.width.into(), bits)?;
        let (mut end, mut rows) = (head.len() as u64, 0u32);
        let lists = bytemuck::pod_collect_to_vec::<u8, Entry>(directory).into_iter().map(|entry| {
            let (start, first) = (end, rows);
            end = end.saturating_add(list_lens(entry.rows as usize, quantizer.code_len()).1 as u64);
            rows = rows.saturating_add(entry.rows);
            List { bytes: start..end, first, entry, verified: AtomicBool::new(false) }
        });
        let lists = lists.collect();
        let space = Space::new(metric, header.scale, floats(centre));
        let head = Self { header, element, space, quantizer, centroids: floats(centroids), lists, vectors_start: end };
        if rows != header.rows || head.vector_range(rows).start != header.len {
            return Err(damaged("its lists do not add up to its length"));
        }
        Ok(head)
    }

    fn dimension(&self) -> usize {
        self.header.dimension as usize
    }

    /// Returns where a vector and its checksum lie.
    fn vector_range(&self, position: u32) -> Range<u64> {
        let len = (self.element.bytes(self.dimension()) + 4) as u64;
        let start = self.vectors_start + u64::from(position) * len;
        start..start + len
    }

    fn verify_list(&self, list: usize, bytes: &[u8]) -> Result<(), Error> {
        let intact = crc32fast::hash(bytes) == self.lists[list].entry.checksum;
        if intact { Ok(()) } else { Err(damaged(format!("list {list} fails its checksum"))) }
    }
}

/// An open centroid index.
///
/// `B` owns the whole blob, for [`search`](Self::search), or only its head, for [`probe`](Self::probe). The bytes may
/// have any alignment.
pub struct CentroidIndex<B> {
    bytes: B,
    head: Head,
}

impl<B: AsRef<[u8]>> CentroidIndex<B> {
    /// Checks and decodes the head: the first [`centroid_head_len`] bytes.
    pub fn open(bytes: B) -> Result<Self, Error> {
        Ok(Self { head: Head::read(bytes.as_ref())?, bytes })
    }

    /// Describes the index.
    pub fn summary(&self) -> CentroidSummary {
        let Head { header, element, space, quantizer, .. } = &self.head;
        CentroidSummary {
            version: header.version,
            bytes: header.len,
            metric: space.metric(),
            dimension: header.dimension as usize,
            rows: header.rows as usize,
            lists: header.lists as usize,
            code_bytes: quantizer.code_len(),
            element: *element,
            efforts: header.efforts,
            recalls: header.recalls,
        }
    }

    /// Returns the effort that a search for `k` rows uses by default, chosen for a recall of 0.95 or more.
    pub fn default_effort(&self, k: usize) -> usize {
        Efforts(self.head.header.efforts).at(k).max(k)
    }

    /// Searches the blob in place, and returns the `k` nearest allowed rows that it finds, with true distances.
    ///
    /// `effort` is the number of candidates that are measured exactly, and the rows scanned grow with it. Without
    /// one, both grow until the results have settled. The result is short only if fewer than `k` rows are allowed.
    pub fn search<'s>(
        &self,
        query: &[f32],
        k: usize,
        effort: Option<usize>,
        allowed: Option<Allowed>,
        scratch: &'s mut CentroidScratch,
    ) -> Result<&'s [Neighbor], Error> {
        let blob = self.whole()?;
        let mut search = Search::start(&self.head, query, k, effort, allowed, scratch)?;
        while let Some(lists) = search.next_lists(scratch) {
            search.scan(lists, scratch, |list| self.list(blob, list))?;
        }
        search.choose_candidates(scratch);
        search.measure(query, scratch, |range| Ok(&blob[range.start as usize..range.end as usize]))?;
        Ok(&scratch.neighbors)
    }

    /// Starts the same search for a caller that fetches byte ranges.
    pub fn probe<'a>(
        &'a self,
        query: &'a [f32],
        k: usize,
        effort: Option<usize>,
        allowed: Option<Allowed<'a>>,
    ) -> Result<Probe<'a>, Error> {
        Probe::start(&self.head, query, k, effort, allowed)
    }

    /// Checks every checksum of the whole blob.
    pub fn verify(&self) -> Result<(), Error> {
        let blob = self.whole()?;
        for (number, list) in self.head.lists.iter().enumerate() {
            let (_, rows) = scan::split_list(&self.head, list, self.list(blob, number)?);
            for (position, &row) in (list.first..).zip(rows) {
                let range = self.head.vector_range(position);
                scan::checked_vector(
                    &self.head,
                    u32::from_le_bytes(row),
                    &blob[range.start as usize..range.end as usize],
                )?;
            }
        }
        Ok(())
    }

    fn whole(&self) -> Result<&[u8], Error> {
        let (blob, len) = (self.bytes.as_ref(), self.head.header.len);
        if blob.len() as u64 >= len {
            Ok(blob)
        } else {
            Err(damaged(format!("it has {} of its {len} bytes", blob.len())))
        }
    }

    fn list<'a>(&self, blob: &'a [u8], number: usize) -> Result<&'a [u8], Error> {
        let list = &self.head.lists[number];
        let bytes = &blob[list.bytes.start as usize..list.bytes.end as usize];
        if !list.verified.load(Ordering::Relaxed) {
            self.head.verify_list(number, bytes)?;
            list.verified.store(true, Ordering::Relaxed);
        }
        Ok(bytes)
    }
}

impl<B: AsRef<[u8]>> std::fmt::Debug for CentroidIndex<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("CentroidIndex").field(&self.summary()).finish()
    }
}
