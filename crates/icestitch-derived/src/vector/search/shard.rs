//! One shard's blobs: mapped if they are on this machine, and otherwise read by range until they have been copied here.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use icestitch_scan::{Error, Result, once};
use icestitch_storage::{File, Storage, prefer_huge_pages};
use parking_lot::Mutex;
use pq::{CentroidIndex, Metric};
use vamana::Graph;

use super::DiskCache;
use crate::artifact::Span;
use crate::host::View;
use crate::vector::ShardEntry;
use crate::vector::errors::{graph_error, pq_error};
use crate::vector::index::ShardBlobs;

/// A process that asks fewer queries than this never downloads a shard, nor reads a local one in huge pages.
pub(super) const QUERIES_BEFORE_WARMING: usize = 16;
/// About what a cold query costs, in bytes of a download that takes as long.
const COLD_QUERY_BYTES: u64 = 2 << 20;
/// Lists are read whole however few of their rows pass. With fewer than one in this many, reading those costs less.
const LISTS_ONE_IN: usize = 500;
pub(super) const FEWEST_FOR_LISTS: usize = 64;

pub(super) struct Shard {
    pub(super) path: String,
    pub(super) rows: usize,
    storage: Storage,
    cache: Option<DiskCache>,
    shape: (Metric, usize),
    lists: Span,
    lists_head: u64,
    graph: Option<Span>,
    /// Whether it may be copied to this machine's disk unasked.
    warms_itself: bool,
    /// The open blob, and its bytes.
    warm: OnceLock<(Warm, Bytes)>,
    warm_queries: AtomicUsize,
    cold: OnceLock<Cold>,
    cold_queries: AtomicUsize,
    downloading: Mutex<()>,
    bad_copy: AtomicBool,
    /// Whether its download failed the checksum. Cold searches check what they read, so they go on.
    bad_download: AtomicBool,
    damaged: AtomicBool,
}

#[expect(clippy::large_enum_variant, reason = "a shard has one, and a box would cost each query a pointer to follow")]
pub(super) enum Warm {
    Graph(Graph<Bytes>),
    Lists(CentroidIndex<Bytes>),
}

pub(super) struct Cold {
    pub(super) head: CentroidIndex<Bytes>,
    pub(super) file: File,
    /// Where the lists' blob starts in the file.
    pub(super) offset: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Reader<'a> {
    Warm(&'a Warm),
    Cold(&'a Cold),
}

impl Shard {
    /// Reads nothing yet.
    pub(super) fn new(
        view: &View,
        entry: &ShardEntry,
        blobs: ShardBlobs,
        shape: (Metric, usize),
        warms_itself: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            path: entry.part.path.clone(),
            rows: entry.rows,
            storage: view.storage().clone(),
            cache: DiskCache::configured(view.location()),
            shape,
            lists: blobs.lists,
            lists_head: blobs.lists_head,
            graph: blobs.graph,
            warms_itself,
            warm: OnceLock::new(),
            warm_queries: AtomicUsize::new(0),
            cold: OnceLock::new(),
            cold_queries: AtomicUsize::new(0),
            downloading: Mutex::new(()),
            bad_copy: AtomicBool::new(false),
            bad_download: AtomicBool::new(false),
            damaged: AtomicBool::new(false),
        })
    }

    /// The blob that a warm search uses.
    fn warm_blob(&self) -> Span {
        self.graph.unwrap_or(self.lists)
    }

    fn warm(&self) -> Option<&Warm> {
        self.warm.get().filter(|_| !self.bad_copy.load(Ordering::Relaxed)).map(|(warm, _)| warm)
    }

    pub(super) fn is_open(&self) -> bool {
        self.warm().is_some() || self.cold.get().is_some() || self.is_damaged()
    }

    /// Whether measuring this many rows in the table's own files costs less than a probe of the lists.
    pub(super) fn are_few(&self, rows: usize) -> bool {
        rows <= FEWEST_FOR_LISTS.max(self.rows / LISTS_ONE_IN)
    }

    pub(super) fn has_warm_graph(&self) -> bool {
        matches!(self.warm(), Some(Warm::Graph(_)))
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.damaged.load(Ordering::Relaxed)
    }

    /// Whether any part of it was found damaged.
    pub(super) fn has_failed(&self) -> bool {
        self.is_damaged() || self.bad_download.load(Ordering::Relaxed)
    }

    /// Stops using what failed. Says whether that was the shard itself, and not just a copy of it.
    pub(super) fn condemn(&self, was_warm: bool) -> bool {
        if was_warm && !self.storage.is_local(&self.path) {
            self.bad_copy.store(true, Ordering::Relaxed);
            self.cache.as_ref().inspect(|cache| cache.remove(&self.path, self.warm_blob()));
            return false;
        }
        self.damaged.store(true, Ordering::Relaxed);
        true
    }

    #[inline]
    pub(super) fn reader(&self) -> Result<Reader<'_>> {
        match (self.warm(), self.cold.get()) {
            (Some(warm), _) => Ok(Reader::Warm(warm)),
            (None, Some(cold)) => Ok(Reader::Cold(cold)),
            (None, None) => self.open(),
        }
    }

    /// Opens it if it is on this machine, and makes no request.
    pub(super) fn open_here(&self) -> Result<Option<&Warm>> {
        let (file, range) = (self.storage.open(&self.path)?, self.warm_blob().range());
        if let Some(map) = file.map() {
            if range.end > map.len() as u64 {
                return Err(Error::corrupt(&self.path, "it is truncated"));
            }
            return self.adopt(map.slice(range.start as usize..range.end as usize)).map(Some);
        }
        let cache = self.cache.as_ref().filter(|_| !self.bad_copy.load(Ordering::Relaxed));
        match cache.and_then(|cache| cache.get(&self.path, self.warm_blob())).map(|copy| self.adopt(copy)) {
            Some(Ok(warm)) => return Ok(Some(warm)),
            Some(Err(_)) => drop(self.condemn(true)),
            None => {}
        }
        Ok(None)
    }

    fn open(&self) -> Result<Reader<'_>> {
        if let Some(warm) = self.open_here()? {
            return Ok(Reader::Warm(warm));
        }
        self.cold().map(Reader::Cold)
    }

    /// Its lists, to be read by range.
    pub(super) fn cold(&self) -> Result<&Cold> {
        once(&self.cold, || {
            let (file, offset) = (self.storage.open(&self.path)?, self.lists.range().start);
            let head = file.read(offset..offset + self.lists_head.min(self.lists.bytes()))?;
            Ok(Cold { head: self.open_lists(head)?, file, offset })
        })
    }

    fn adopt(&self, blob: Bytes) -> Result<&Warm> {
        let open = |blob| match self.graph {
            None => self.open_lists(blob).map(Warm::Lists),
            Some(_) => {
                let graph = Graph::open(blob).map_err(|error| graph_error(&self.path, error))?;
                let summary = graph.summary();
                self.check(summary.rows, (summary.metric, summary.dimension)).map(|()| Warm::Graph(graph))
            }
        };
        once(&self.warm, || Ok((open(blob.clone())?, blob))).map(|(warm, _)| warm)
    }

    fn open_lists(&self, bytes: Bytes) -> Result<CentroidIndex<Bytes>> {
        let lists = CentroidIndex::open(bytes).map_err(|error| pq_error(&self.path, error))?;
        let summary = lists.summary();
        self.check(summary.rows, (summary.metric, summary.dimension)).map(|()| lists)
    }

    fn check(&self, rows: usize, shape: (Metric, usize)) -> Result<()> {
        match (rows, shape) == (self.rows, self.shape) {
            true => Ok(()),
            false => Err(Error::corrupt(&self.path, "it is not the shard that the routing describes")),
        }
    }

    /// Copies the shard into the local cache, unless it is at hand. Says whether it now is.
    pub(super) fn warm_up(&self) -> Result<bool> {
        let _alone = self.downloading.lock();
        if matches!(self.reader()?, Reader::Warm(_)) {
            return Ok(true);
        }
        let Some(cache) = &self.cache else { return Ok(false) };
        let copy = cache.fetch(&self.storage.uncached().open(&self.path)?, self.warm_blob());
        self.bad_download.fetch_or(matches!(copy, Err(Error::Corrupt { .. })), Ordering::Relaxed);
        copy?.map_or(Ok(false), |copy| self.adopt(copy).map(|_| true))
    }

    /// Counts warm queries, and asks for huge pages once they show that those pay.
    pub(super) fn expect_warm(&self, queries: usize) {
        if self.warm_queries.load(Ordering::Relaxed) < QUERIES_BEFORE_WARMING
            && self.warm_queries.fetch_add(queries, Ordering::Relaxed) + queries >= QUERIES_BEFORE_WARMING
            && let Some((_, blob)) = self.warm.get()
        {
            prefer_huge_pages(blob);
        }
    }

    /// Counts cold queries, and copies the shard here once they show that it pays: at once for a batch that would cost
    /// more than that, and otherwise in the background.
    pub(super) fn expect_cold(self: &Arc<Self>, queries: usize) {
        if self.warm.get().is_some() || self.cold.get().is_none() || !self.warms_itself || self.has_failed() {
            return;
        }
        let before = self.cold_queries.fetch_add(queries, Ordering::Relaxed);
        // Searches are right without the copy, so a failure to make it is no error.
        if queries >= QUERIES_BEFORE_WARMING && queries as u64 * COLD_QUERY_BYTES >= self.warm_blob().bytes() {
            let _ = self.warm_up();
        } else if (before..before + queries).contains(&(QUERIES_BEFORE_WARMING - 1)) {
            let shard = Arc::clone(self);
            let _ = std::thread::Builder::new().name("icestitch-warm".into()).spawn(move || drop(shard.warm_up()));
        }
    }
}
