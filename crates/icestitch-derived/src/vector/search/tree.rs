//! A tree's cells: mapped if they are on this machine, and otherwise read by range until they have been copied here.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use icestitch_scan::{Error, Result, Workers, once};
use icestitch_storage::{File, Storage};
use pq::{Cell, CellSource};

use super::DiskCache;
use super::shard::QUERIES_BEFORE_WARMING;
use crate::artifact::Span;
use crate::host::View;
use crate::vector::ShardEntry;
use crate::vector::errors::pq_error;
use crate::vector::index::TreeEntry;

/// A cell is copied here once one part in this many of it has been fetched in lists.
const COPIED_AFTER_ONE_IN: u64 = 2;

pub(super) struct OpenTree {
    pub(super) root: Arc<pq::Tree>,
    pub(super) rows: usize,
    storage: Storage,
    cache: Option<DiskCache>,
    /// Whether cells may be copied to this machine's disk unasked.
    warms_itself: bool,
    files: Vec<(String, OnceLock<File>)>,
    cells: Vec<Slot>,
    queries: AtomicUsize,
    is_downloading: AtomicBool,
    pub(super) bad_download: AtomicBool,
    pub(super) damaged: AtomicBool,
}

struct Slot {
    file: usize,
    blob: Span,
    head_len: u64,
    head: OnceLock<Cell>,
    whole: OnceLock<Bytes>,
    fetched: AtomicU64,
    /// Whether it is not to be copied, because a copy was bad or there was no room.
    stays_cold: AtomicBool,
}

pub(super) enum Fault {
    Format(pq::Error),
    Other(Error),
}

impl From<pq::Error> for Fault {
    fn from(error: pq::Error) -> Self {
        Self::Format(error)
    }
}

impl OpenTree {
    /// Reads nothing yet.
    pub(super) fn new(view: &View, shard: &ShardEntry, tree: &TreeEntry, warms_itself: bool) -> Arc<Self> {
        let slot = |&(file, blob, head_len): &(usize, Span, u64)| {
            let (head, whole, fetched, stays_cold) = Default::default();
            Slot { file, blob, head_len, head, whole, fetched, stays_cold }
        };
        let (queries, is_downloading, bad_download, damaged) = Default::default();
        Arc::new(Self {
            root: Arc::clone(&tree.root.0),
            rows: shard.rows,
            storage: view.storage().clone(),
            cache: DiskCache::configured(view.location()),
            warms_itself,
            files: shard.parts().map(|part| (part.path.clone(), OnceLock::new())).collect(),
            cells: tree.cells.iter().map(slot).collect(),
            queries,
            is_downloading,
            bad_download,
            damaged,
        })
    }

    pub(super) fn path(&self) -> &str {
        &self.files[0].0
    }

    pub(super) fn error(&self, fault: Fault) -> Error {
        match fault {
            Fault::Format(error) => pq_error(self.path(), error),
            Fault::Other(error) => error,
        }
    }

    fn workers(&self) -> Workers {
        let waiting = Workers::waiting().widest();
        if self.storage.is_local(self.path()) { Workers { width: 1, ..waiting } } else { waiting }
    }

    fn file(&self, number: usize) -> Result<&File> {
        let (path, file) = &self.files[number];
        once(file, || Ok(self.storage.open(path)?))
    }

    fn open<'a>(&self, slot: &'a Slot) -> Result<&'a Cell> {
        once(&slot.head, || {
            let (file, range) = (self.file(slot.file)?, slot.blob.range());
            let failed = |error| pq_error(file.location(), error);
            if file.is_local() {
                let whole = file.read(range)?;
                return Cell::open(slot.whole.get_or_init(|| whole)).map_err(failed);
            }
            if let Some(copy) = self.cache.as_ref().and_then(|cache| cache.get(file.location(), slot.blob)) {
                match Cell::open(slot.whole.get_or_init(|| copy)) {
                    Ok(head) => return Ok(head),
                    Err(_) => self.drop_copy(slot),
                }
            }
            Cell::open(&file.read(range.start..range.start + slot.head_len.min(slot.blob.bytes()))?).map_err(failed)
        })
    }

    fn drop_copy(&self, slot: &Slot) {
        slot.stays_cold.store(true, Ordering::Relaxed);
        self.cache.as_ref().inspect(|cache| cache.remove(&self.files[slot.file].0, slot.blob));
    }

    /// A list, if it is on this machine.
    fn at_hand(&self, slot: &Slot, list: usize) -> Result<Option<Bytes>> {
        let Some(whole) = slot.whole.get().filter(|_| !slot.stays_cold.load(Ordering::Relaxed)) else {
            return Ok(None);
        };
        let path = &self.files[slot.file].0;
        match self.open(slot)?.list_in(whole, list) {
            Ok(bytes) => Ok(Some(whole.slice_ref(bytes))),
            Err(error) if self.storage.is_local(path) => Err(pq_error(path, error)),
            Err(_) => {
                self.drop_copy(slot);
                Ok(None)
            }
        }
    }

    /// Lists of one file, each given as its cell and its number there.
    fn fetch(&self, lists: &[(usize, usize)]) -> Result<Vec<Bytes>> {
        let range = |&(cell, list): &(usize, usize)| {
            let slot = &self.cells[cell];
            let (start, within) = (slot.blob.range().start, self.open(slot)?.list_range(list));
            slot.fetched.fetch_add(within.end - within.start, Ordering::Relaxed);
            Ok(start.saturating_add(within.start)..start.saturating_add(within.end))
        };
        let file = self.file(self.cells[lists[0].0].file)?;
        let fetched = file.ranges(&lists.iter().map(range).collect::<Result<Vec<_>>>()?)?;
        for (&(cell, list), bytes) in lists.iter().zip(&fetched) {
            self.open(&self.cells[cell])?.check_list(list, bytes).map_err(|error| pq_error(file.location(), error))?;
        }
        Ok(fetched)
    }

    /// Copies a cell into the local cache, unless it is at hand. Says whether it now is.
    fn copy(&self, slot: &Slot) -> Result<bool> {
        let path = &self.files[slot.file].0;
        if slot.whole.get().is_some() || self.storage.is_local(path) {
            return Ok(true);
        }
        let Some(cache) = &self.cache else { return Ok(false) };
        let copy = cache.fetch(&self.storage.uncached().open(path)?, slot.blob);
        self.bad_download.fetch_or(matches!(copy, Err(Error::Corrupt { .. })), Ordering::Relaxed);
        slot.stays_cold.store(!matches!(copy, Ok(Some(_))), Ordering::Relaxed);
        Ok(copy?.is_some_and(|copy| !slot.whole.get_or_init(|| copy).is_empty()))
    }

    pub(super) fn warm_up(&self) -> Result<bool> {
        self.cells.iter().try_fold(true, |fits, slot| Ok(fits && self.copy(slot)?))
    }

    /// Counts queries, and copies in the background the cells that they keep coming back to.
    pub(super) fn count_queries(self: &Arc<Self>, queries: usize) {
        let is_due = |slot: &Slot| {
            slot.whole.get().is_none()
                && !slot.stays_cold.load(Ordering::Relaxed)
                && COPIED_AFTER_ONE_IN * slot.fetched.load(Ordering::Relaxed) >= slot.blob.bytes()
        };
        if self.warms_itself
            && self.cache.is_some()
            && !self.storage.is_local(self.path())
            && self.queries.fetch_add(queries, Ordering::Relaxed) + queries >= QUERIES_BEFORE_WARMING
            && self.cells.iter().any(is_due)
            && !self.is_downloading.swap(true, Ordering::Relaxed)
        {
            let tree = Arc::clone(self);
            // Searches are right without the copies, so a failure to make one is no error.
            let _ = std::thread::Builder::new().name("icestitch-warm".into()).spawn(move || {
                tree.cells.iter().filter(|slot| is_due(slot)).for_each(|slot| drop(tree.copy(slot)));
                tree.is_downloading.store(false, Ordering::Relaxed);
            });
        }
    }
}

impl CellSource for OpenTree {
    type Error = Fault;
    type List<'a> = Bytes;

    fn heads(&self, cells: &[usize]) -> Result<Vec<&Cell>, Fault> {
        let slots = cells.iter().map(|cell| &self.cells[*cell]);
        let closed: Vec<&Slot> = slots.clone().filter(|slot| slot.head.get().is_none()).collect();
        self.workers().map(&closed, |slot| self.open(slot).map(drop)).map_err(Fault::Other)?;
        slots.map(|slot| self.open(slot).map_err(Fault::Other)).collect()
    }

    fn lists(&self, lists: &[(usize, usize)]) -> Result<Vec<Bytes>, Fault> {
        let found = lists.iter().map(|&(cell, list)| self.at_hand(&self.cells[cell], list));
        let mut found = found.collect::<Result<Vec<_>>>().map_err(Fault::Other)?;
        let mut missing: Vec<usize> = (0..lists.len()).filter(|at| found[*at].is_none()).collect();
        let file = |at: &usize| self.cells[lists[*at].0].file;
        missing.sort_unstable_by_key(|at| (file(at), lists[*at]));
        let by_file = missing.chunk_by(|a, b| file(a) == file(b));
        let by_file: Vec<Vec<_>> = by_file.map(|places| places.iter().map(|at| lists[*at]).collect()).collect();
        let fetched = self.workers().map(&by_file, |lists| self.fetch(lists)).map_err(Fault::Other)?;
        missing.iter().zip(fetched.into_iter().flatten()).for_each(|(at, bytes)| found[*at] = Some(bytes));
        Ok(found.into_iter().flatten().collect())
    }
}
