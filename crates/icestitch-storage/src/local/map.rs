//! Memory maps whose resident size follows the ranges that are still held.
//!
//! A file is mapped once, and each range counts as a holder of the blocks that it overlaps. A block that loses its
//! last holder joins a queue shared by all files. When the queue outgrows its budget, the older half is handed back
//! to the kernel in a few large calls. So a range costs a few atomic operations and no system call, a block that is
//! read again soon is still there, and a scan of any size stays small.
//!
//! A few scattered rows of a large file are copied instead, since mapping and releasing their pages takes far longer.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

use crate::buffer::Aligned;
use crate::{PerProcess, lock};

const BLOCK_BYTES: usize = 256 << 10;
const IDLE_BLOCKS: usize = (64 << 20) / BLOCK_BYTES;
/// Up to this size, copying is cheaper than setting up and tearing down a map.
const COPY_BYTES: u64 = 64 << 10;

/// In a file of this size, a page that is picked out is seldom wanted again before it is released.
const PICKED_FROM_BYTES: usize = 128 << 20;
const PICKED_BYTES: usize = 16 << 10;
/// Many systems allow a process only 256 descriptors.
const MOST_DESCRIPTORS: usize = 64;
static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

/// The bytes of an open file.
pub(crate) enum Contents {
    Copied(Bytes),
    Mapped(Arc<Map>),
}

pub(crate) struct Map {
    bytes: Mmap,
    blocks: Box<[Block]>,
    file: Option<File>,
}

impl Drop for Map {
    fn drop(&mut self) {
        DESCRIPTORS.fetch_sub(self.file.iter().count(), Relaxed);
    }
}

/// These fields only steer a hint to the kernel, so a race costs a page fault and never a wrong byte.
#[derive(Default)]
struct Block {
    holders: AtomicUsize,
    queued: AtomicBool,
}

impl Contents {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        // Asked before opening, because opening a named pipe would wait for a writer.
        if !std::fs::metadata(path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        let mut file = File::open(path)?;
        let len = file.metadata()?.len();
        if len <= COPY_BYTES {
            let mut buffer = Aligned::zeroed(0, len as usize);
            file.read_exact(buffer.contents())?;
            return Ok(Self::Copied(buffer.freeze()));
        }
        let len = usize::try_from(len).map_err(io::Error::other)?;
        // SAFETY: the files of an Iceberg table are never changed in place, and our own writer replaces by renaming.
        let bytes = unsafe { MmapOptions::new().len(len).map(&file)? };
        let blocks = (0..len.div_ceil(BLOCK_BYTES)).map(|_| Block::default()).collect();
        let take = || DESCRIPTORS.fetch_update(Relaxed, Relaxed, |kept| (kept < MOST_DESCRIPTORS).then_some(kept + 1));
        let file = (len >= PICKED_FROM_BYTES && take().is_ok()).then_some(file);
        Ok(Self::Mapped(Arc::new(Map { bytes, blocks, file })))
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Copied(bytes) => bytes.len() as u64,
            Self::Mapped(map) => map.bytes.len() as u64,
        }
    }

    /// As [`Self::slice`], for one of a few ranges that are all that is wanted of this part of the file.
    pub(crate) fn pick(&self, range: Range<usize>) -> io::Result<Bytes> {
        let is_absent = |block: &Block| block.holders.load(Relaxed) == 0 && !block.queued.load(Relaxed);
        if let Self::Mapped(map) = self
            && let Some(file) = map.file.as_ref().filter(|_| range.len() <= PICKED_BYTES)
            && map.blocks[blocks_of(&range)].iter().all(is_absent)
        {
            let mut buffer = Aligned::zeroed(range.start as u64, range.len());
            return file.read_exact_at(buffer.contents(), range.start as u64).map(|()| buffer.freeze());
        }
        Ok(self.slice(range))
    }

    /// The caller has checked that `range` lies inside the file.
    pub(crate) fn slice(&self, range: Range<usize>) -> Bytes {
        match self {
            Self::Copied(bytes) => bytes.slice(range),
            Self::Mapped(map) => {
                for block in &map.blocks[blocks_of(&range)] {
                    block.holders.fetch_add(1, Relaxed);
                }
                Bytes::from_owner(Held { map: Arc::clone(map), range })
            }
        }
    }
}

fn blocks_of(range: &Range<usize>) -> Range<usize> {
    range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES)
}

struct Held {
    map: Arc<Map>,
    range: Range<usize>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.map.bytes[self.range.clone()]
    }
}

type IdleBlock = (Weak<Map>, usize);

impl Drop for Held {
    fn drop(&mut self) {
        static IDLE: PerProcess<Mutex<VecDeque<IdleBlock>>> = PerProcess::new();
        if Arc::strong_count(&self.map) == 1 {
            return; // The whole map goes with us.
        }
        let mut queue = None;
        for index in blocks_of(&self.range) {
            let block = &self.map.blocks[index];
            if block.holders.fetch_sub(1, Relaxed) == 1 && !block.queued.swap(true, Relaxed) {
                queue.get_or_insert_with(|| lock(IDLE.get())).push_back((Arc::downgrade(&self.map), index));
            }
        }
        if let Some(mut queue) = queue.filter(|queue| queue.len() > IDLE_BLOCKS) {
            let excess = queue.len() - IDLE_BLOCKS / 2;
            let oldest = queue.drain(..excess).collect();
            drop(queue);
            release(oldest);
        }
    }
}

fn release(mut idle: Vec<IdleBlock>) {
    idle.sort_unstable_by_key(|(map, index)| (map.as_ptr(), *index));
    for of_one_file in idle.chunk_by(|a, b| a.0.ptr_eq(&b.0)) {
        let Some(map) = of_one_file[0].0.upgrade() else { continue };
        let mut unheld: Vec<usize> = of_one_file.iter().map(|&(_, index)| index).collect();
        unheld.retain(|&index| {
            map.blocks[index].queued.store(false, Relaxed);
            map.blocks[index].holders.load(Relaxed) == 0
        });
        for run in unheld.chunk_by(|a, b| a + 1 == *b) {
            let start = run[0] * BLOCK_BYTES;
            let len = (run.len() * BLOCK_BYTES).min(map.bytes.len() - start);
            // SAFETY: the map is shared and read-only, so a page that is dropped comes back with the same bytes.
            let _ = unsafe { map.bytes.unchecked_advise_range(UncheckedAdvice::DontNeed, start, len) };
        }
    }
}

/// Asks for huge pages under mapped bytes that will be probed at random many times, which saves most page walks.
///
/// A part that is not in memory is then read from disk 2 MiB at a time, so this does not pay for a few probes.
pub fn prefer_huge_pages(bytes: &[u8]) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let inner = bytes.get(bytes.as_ptr().align_offset(HUGE_PAGE_BYTES)..).unwrap_or_default();
    let inner = &inner[..inner.len() / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES];
    if !inner.is_empty() {
        // SAFETY: the range is borrowed memory, and this advice changes neither its contents nor its protection.
        #[cfg(target_os = "linux")]
        let _ = unsafe { libc::madvise(inner.as_ptr().cast_mut().cast(), inner.len(), libc::MADV_HUGEPAGE) };
    }
}
