//! The byte layout, which `spec/ann-vamana-graph.md` defines.

use std::ops::{Range, RangeInclusive};

use bytemuck::{Pod, Zeroable};
use pq::{Bits, Element, MAX_DIMENSION, MAX_ROWS, Metric, ScalarQuantizer};

use crate::error::{Error, damaged};

pub(crate) const MAGIC: [u8; 8] = *b"ICSTGRPH";
const VERSIONS: RangeInclusive<u32> = 1..=2;
pub(crate) const MAX_DEGREE: usize = 128;
/// Set in a node's first row if other rows hold the same vector.
pub(crate) const HAS_DUPLICATES: u32 = 1 << 31;
/// The head's checksum covers it from this byte on.
const CHECKED_FROM: usize = 16;
/// A checksummed block is the most records, a power of two, that fit in this many bytes.
const BLOCK_LEN: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    pub magic: [u8; 8],
    pub version: u32,
    pub checksum: u32,
    pub len: u64,
    pub dimension: u32,
    pub rows: u32,
    pub nodes: u32,
    pub metric: u8,
    pub element: u8,
    pub code_bits: u8,
    pub degree: u8,
    pub scale: f32,
    pub efforts: [u32; 3],
    pub recalls: [f32; 3],
    pub code_dimension: u32,
    pub entries: u32,
    pub reserved: [u32; 13],
}

/// The arrays that follow the head, in their stored order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Part {
    Edges,
    Codes,
    Vectors,
    FirstRows,
    Links,
}

impl Part {
    pub(crate) const ALL: [Self; 5] = [Self::Edges, Self::Codes, Self::Vectors, Self::FirstRows, Self::Links];

    pub(crate) fn name(self) -> &'static str {
        ["edges", "codes", "vectors", "first rows", "row links"][self as usize]
    }
}

/// An array of records of one length.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub bytes: Range<usize>,
    pub stride: usize,
    /// A block has `1 << shift` records.
    pub shift: u32,
    /// Its blocks, numbered among those of all the sections.
    pub blocks: Range<usize>,
}

/// Where everything lies. It follows from the header alone.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub metric: Metric,
    pub element: Element,
    /// `None` if the walk measures the vectors themselves.
    pub quantizer: Option<ScalarQuantizer>,
    pub centre: Range<usize>,
    pub entries: Range<usize>,
    pub projection: Range<usize>,
    sections: [Section; 5],
    pub checksums: Range<usize>,
}

/// The rows of the projection are stored as 8-bit codes, so that one kernel both projects a query and scores nodes.
pub(crate) fn projection_quantizer(dimension: usize) -> ScalarQuantizer {
    ScalarQuantizer::new(dimension, Bits::Eight)
}

impl Plan {
    pub(crate) fn of(header: &Header) -> Result<Self, Error> {
        let [dimension, rows, nodes, entries, code_dimension] =
            [header.dimension, header.rows, header.nodes, header.entries, header.code_dimension].map(|n| n as usize);
        let quantizer = Bits::from_count(header.code_bits).map(|bits| ScalarQuantizer::new(code_dimension, bits));
        let in_range = (1..=MAX_DIMENSION).contains(&dimension)
            && rows <= MAX_ROWS
            && (rows.min(1)..=rows).contains(&nodes)
            && entries <= nodes
            && usize::from(header.degree) <= MAX_DEGREE
            && (header.degree == 0) == (entries == 0)
            && match quantizer {
                Some(_) => (1..=dimension).contains(&code_dimension),
                None => header.code_bits == 0 && code_dimension == 0,
            };
        let (Some(metric), Some(element), true) =
            (Metric::from_code(header.metric), Element::from_code(header.element), in_range)
        else {
            return Err(damaged("a field of its header is out of range"));
        };

        let mut end = size_of::<Header>();
        let mut next = |len: usize| {
            let start = end.next_multiple_of(64);
            end = start + len;
            start..end
        };
        let (centre, entries) = (next(4 * dimension), next(4 * entries));
        let projection = next(code_dimension * projection_quantizer(dimension).record_len());
        let shapes = [
            (nodes, 4 * usize::from(header.degree)),
            (nodes, quantizer.map_or(0, ScalarQuantizer::record_len)),
            (nodes, element.bytes(dimension)),
            (nodes, 4),
            (rows, 8),
        ];
        let mut blocks = 0;
        let sections = shapes.map(|(records, stride)| {
            let (shift, first) = ((BLOCK_LEN / stride.max(1)).max(1).ilog2(), blocks);
            blocks += if stride == 0 { 0 } else { records.div_ceil(1 << shift) };
            Section { bytes: next(records * stride), stride, shift, blocks: first..blocks }
        });
        Ok(Self { metric, element, quantizer, centre, entries, projection, sections, checksums: next(4 * blocks) })
    }

    #[inline]
    pub(crate) fn section(&self, part: Part) -> &Section {
        &self.sections[part as usize]
    }

    pub(crate) fn len(&self) -> usize {
        self.checksums.end
    }

    pub(crate) fn head_checksum(&self, blob: &[u8]) -> u32 {
        crc32fast::hash(&blob[CHECKED_FROM..self.projection.end])
    }

    /// Writes the header, with the checksum of the head as it now stands.
    pub(crate) fn seal(&self, mut header: Header, blob: &mut [u8]) {
        header.len = self.len() as u64;
        blob[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
        header.checksum = self.head_checksum(blob);
        blob[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
    }
}

/// Reads the header, and checks all that can be checked without the rest of the head.
pub(crate) fn read_header(blob: &[u8]) -> Result<(Header, Plan), Error> {
    if !blob.starts_with(&MAGIC) {
        return Err(Error::Foreign);
    }
    let header = blob.get(..size_of::<Header>()).ok_or_else(|| damaged("it ends within its header"))?;
    let header: Header = bytemuck::pod_read_unaligned(header);
    if !VERSIONS.contains(&header.version) {
        return Err(Error::Version(header.version));
    }
    let plan = Plan::of(&header)?;
    if header.len != plan.len() as u64 {
        return Err(damaged("its parts do not add up to its length"));
    }
    Ok((header, plan))
}

/// Reads and checks the head.
pub(crate) fn read_head(blob: &[u8]) -> Result<(Header, Plan), Error> {
    let (header, plan) = read_header(blob)?;
    if blob.len() < plan.len() {
        return Err(damaged(format!("it has {} of its {} bytes", blob.len(), plan.len())));
    }
    if plan.head_checksum(blob) != header.checksum {
        return Err(damaged("its head fails its checksum"));
    }
    Ok((header, plan))
}

/// Reads little-endian 32-bit numbers at any alignment.
#[inline]
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
}
