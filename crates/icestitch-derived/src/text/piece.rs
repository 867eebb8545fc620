//! The bytes of one piece: the files of some segments, a checksum for each block of those, and a list of both.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use icestitch_scan::{Error, Result};
use serde::{Deserialize, Serialize};

const BLOCK_BYTES: u64 = 16 << 10;
/// The length and the checksum of the list.
const TRAILER_BYTES: u64 = 8;
/// Most lists come with the first read.
const EXPECTED_TAIL_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
struct List {
    segments: Vec<Listed>,
    checksums: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Listed {
    pub(super) rows: u32,
    /// The start and the end of each, by its name.
    pub(super) files: BTreeMap<String, (u64, u64)>,
}

/// The rows of a segment, and its files by their names.
pub(super) type Written = (u32, BTreeMap<String, Vec<u8>>);

pub(super) fn encode(segments: Vec<Written>) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(segments.iter().flat_map(|(_, files)| files.values()).map(Vec::len).sum());
    let mut place = |(name, file): (String, Vec<u8>)| {
        bytes.extend_from_slice(&file);
        (name, ((bytes.len() - file.len()) as u64, bytes.len() as u64))
    };
    let segments = segments
        .into_iter()
        .map(|(rows, files)| Listed { rows, files: files.into_iter().map(&mut place).collect() })
        .collect();
    let checksums = bytes.chunks(BLOCK_BYTES as usize).map(crc32fast::hash).collect();
    let list = serde_json::to_vec(&List { segments, checksums }).map_err(Error::internal)?;
    let trailer = [list.len() as u32, crc32fast::hash(&list)];
    bytes.extend(list.into_iter().chain(trailer.into_iter().flat_map(u32::to_le_bytes)));
    Ok(bytes)
}

pub(super) type Fetch = Box<dyn Fn(&[Range<u64>]) -> Result<Vec<Bytes>> + Send + Sync>;

/// A piece that is read by range.
pub(super) struct Piece {
    pub(super) path: String,
    pub(super) segments: Vec<Listed>,
    fetch: Fetch,
    /// The bytes before the list.
    len: u64,
    /// For each block, its checksum, and whether bytes that cannot change have passed it.
    blocks: Vec<(u32, AtomicBool)>,
    is_mapped: bool,
}

impl Piece {
    pub(super) fn in_memory(bytes: Bytes) -> Result<Arc<Self>> {
        let len = bytes.len() as u64;
        let fetch = move |ranges: &[Range<u64>]| {
            Ok(ranges.iter().map(|at| bytes.slice(at.start as usize..at.end as usize)).collect())
        };
        Self::open("a text index", len, true, Box::new(fetch))
    }

    /// `fetch` is asked only for ranges within `len`.
    pub(super) fn open(path: &str, len: u64, is_mapped: bool, fetch: Fetch) -> Result<Arc<Self>> {
        let damaged = || Error::corrupt(path, "the list of a text index is damaged");
        let last = |count: u64| fetch(std::slice::from_ref(&(len - count..len)))?.pop().ok_or_else(damaged);
        let tail = last(EXPECTED_TAIL_BYTES.min(len))?;
        let trailer = u64::from_le_bytes(*tail.last_chunk().ok_or_else(damaged)?);
        let (wanted, checksum) = ((trailer & u64::from(u32::MAX)) + TRAILER_BYTES, (trailer >> 32) as u32);
        let data = len.checked_sub(wanted).ok_or_else(damaged)?;
        let tail = if wanted > tail.len() as u64 { last(wanted)? } else { tail };
        let list = &tail[tail.len() - wanted as usize..tail.len() - TRAILER_BYTES as usize];
        let list = Some(list)
            .filter(|list| crc32fast::hash(list) == checksum)
            .and_then(|list| serde_json::from_slice(list).ok());
        let List { segments, checksums } = list.ok_or_else(damaged)?;
        let mut files = segments.iter().flat_map(|segment| segment.files.values());
        if checksums.len() as u64 != data.div_ceil(BLOCK_BYTES) || files.any(|(start, end)| start > end || *end > data)
        {
            return Err(damaged());
        }
        let blocks = checksums.into_iter().map(|checksum| (checksum, AtomicBool::new(false))).collect();
        Ok(Arc::new(Self { path: path.to_owned(), segments, fetch, len: data, blocks, is_mapped }))
    }

    /// The checked bytes of ranges that lie within files, in one round trip.
    pub(super) fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let whole = |range: &Range<u64>| {
            range.start / BLOCK_BYTES * BLOCK_BYTES..range.end.next_multiple_of(BLOCK_BYTES).min(self.len)
        };
        let checked = |(range, bytes): (&Range<u64>, Bytes)| {
            let blocks = bytes.chunks(BLOCK_BYTES as usize).zip(&self.blocks[(range.start / BLOCK_BYTES) as usize..]);
            for (block, (checksum, has_passed)) in blocks.filter(|(_, (_, has_passed))| !has_passed.load(Relaxed)) {
                if crc32fast::hash(block) != *checksum {
                    return Err(Error::corrupt(&self.path, "a block of a text index fails its checksum"));
                }
                has_passed.store(self.is_mapped, Relaxed);
            }
            let start = (range.start % BLOCK_BYTES) as usize;
            Ok(bytes.slice(start..start + (range.end - range.start) as usize))
        };
        ranges.iter().zip((self.fetch)(&ranges.iter().map(whole).collect::<Vec<_>>())?).map(checked).collect()
    }

    /// The files of one segment.
    pub(super) fn written(&self, segment: &Listed) -> Result<Written> {
        let files = self.read(&segment.files.values().map(|(start, end)| *start..*end).collect::<Vec<_>>())?;
        Ok((segment.rows, segment.files.keys().cloned().zip(files.into_iter().map(Vec::from)).collect()))
    }
}
