//! What searches keep between calls.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use icestitch_scan::{Column, Error, OnceMap, Result, Rows, Workers, once};
use icestitch_storage::io_pool;
use lru::LruCache;
use parking_lot::Mutex;

use super::any_shard::AnyShard;
use super::filter_inputs::FilterInputs;
use super::output::Output;
use super::selection::{Meanwhile, Selection, Target};
use crate::artifact::Entry;
use crate::host::{Host, View};
use crate::task::Planned;
use crate::vector::index::Coverage;
use crate::vector::{IndexOptions, Routing};

/// How many filters, and how many lists of columns, are remembered.
const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(15);
/// The bytes of vectors and of filtered and returned columns that one version may keep in memory.
const RESIDENT_BYTES: u64 = 512 << 20;

/// The state of a table handle's searches.
#[derive(Default)]
pub(crate) struct Searches {
    newest: Mutex<Option<Arc<Session>>>,
    /// The version that tasks were last run on.
    planned: Mutex<Option<(Planned, Arc<Session>)>>,
    /// By field. A new version mostly has the same shards, which then stay open.
    shards: Mutex<HashMap<i32, Vec<AnyShard>>>,
}

impl Searches {
    pub(super) fn has_open_shard(&self, column: &Column) -> bool {
        self.shards
            .lock()
            .get(&column.id())
            .is_some_and(|shards| shards.iter().any(|shard| shard.file().is_some_and(|shard| shard.is_open())))
    }

    /// Whether this handle has met damage in the shard at `path`.
    pub(crate) fn has_failed(&self, column: &Column, path: &str) -> bool {
        let known = self.shards.lock();
        known
            .get(&column.id())
            .is_some_and(|shards| shards.iter().any(|shard| shard.path() == path && shard.has_failed()))
    }
}

/// The state for one version.
pub(super) struct Session {
    pub(super) view: View,
    pub(super) budget: Arc<Budget>,
    pub(super) filter_inputs: FilterInputs,
    starts: OnceLock<Arc<[u64]>>,
    /// By the number of the file, so that each new filter need not read the deletes again.
    pub(super) live: OnceMap<usize, Rows>,
    indexes: OnceMap<i32, OpenIndex>,
    selections: Mutex<LruCache<Target, Arc<Selection>>>,
    outputs: Mutex<LruCache<Option<Vec<String>>, Arc<Output>>>,
}

pub(super) struct OpenIndex {
    pub(super) coverage: Coverage,
    pub(super) shards: Vec<AnyShard>,
    /// For each file, the positions that no shard speaks for.
    pub(super) unseen: Vec<Rows>,
}

impl OpenIndex {
    /// Fetches the heads of all shards in one round trip. A failure shows again when the shard is probed.
    ///
    /// A remote shard stays closed if so few rows are `expected` to pass that it would not be probed.
    pub(super) fn open_shards(&self, expected: Option<usize>) {
        let closed: Vec<_> = self.shards.iter().filter_map(AnyShard::file).filter(|shard| !shard.is_open()).collect();
        let _ = Workers::waiting().map(&closed, |shard| match expected.is_some_and(|rows| shard.are_few(rows)) {
            true => Ok(shard.open_here().is_ok()),
            false => Ok(shard.reader().is_ok()),
        });
    }
}

pub(super) fn session(host: &Arc<dyn Host>) -> Result<Arc<Session>> {
    let view = host.view()?;
    let searches = host.cache().of::<Searches>();
    let mut newest = searches.newest.lock();
    Ok(Arc::clone(match &mut *newest {
        Some(session) if Arc::ptr_eq(&session.view, &view) => session,
        other => other.insert(Session::new(view)),
    }))
}

pub(super) fn planned_session(host: &Arc<dyn Host>, planned: &Planned) -> Result<Arc<Session>> {
    if let Some((_, session)) =
        host.cache().of::<Searches>().planned.lock().as_ref().filter(|(known, _)| known == planned)
    {
        return Ok(Arc::clone(session));
    }
    let session = Session::new(host.planned_view(planned)?);
    *host.cache().of::<Searches>().planned.lock() = Some((planned.clone(), Arc::clone(&session)));
    Ok(session)
}

impl Session {
    fn new(view: View) -> Arc<Self> {
        Arc::new(Self {
            view,
            budget: Arc::default(),
            filter_inputs: FilterInputs::default(),
            starts: OnceLock::new(),
            live: OnceMap::default(),
            indexes: OnceMap::default(),
            selections: Mutex::new(LruCache::new(REMEMBERED)),
            outputs: Mutex::new(LruCache::new(REMEMBERED)),
        })
    }

    pub(super) fn is_local(&self) -> bool {
        !self.view.is_remote()
    }

    /// Does two things, at the same time if they wait for remote storage.
    pub(super) fn overlap<A: Send, B>(
        &self,
        aside: impl FnOnce() -> Result<A> + Send,
        here: impl FnOnce() -> Result<B>,
    ) -> Result<(A, B)> {
        if self.is_local() {
            return Ok((aside()?, here()?));
        }
        let mut first = Err(Error::Cancelled);
        let second = io_pool().in_place_scope(|scope| {
            scope.spawn(|_| first = aside());
            here()
        });
        Ok((first?, second?))
    }

    /// The address of each file's first position, and then the number of all positions.
    pub(super) fn starts(&self) -> Result<&Arc<[u64]>> {
        once(&self.starts, || {
            let ends = self.view.files()?.iter().scan(0, |end, file| {
                *end += file.rows();
                Some(*end)
            });
            Ok([0].into_iter().chain(ends).collect())
        })
    }

    pub(super) fn index(&self, host: &Arc<dyn Host>, column: &Column, entry: &Entry) -> Result<Arc<OpenIndex>> {
        self.indexes.get(&column.id(), || {
            let metric = IndexOptions::from_properties(&entry.properties)?.metric;
            let routing = Routing::load(&self.view, entry)?;
            let is_exclusive = self.view.exclusive_fields()?.contains(column.top_level().id());
            let searches = host.cache().of::<Searches>();
            let mut known = searches.shards.lock();
            let known_here = known.entry(column.id()).or_default();
            let shards = routing.shards.iter().map(|shard| {
                let open = known_here.iter().find(|open| open.path() == shard.part.path).cloned();
                open.map_or_else(|| AnyShard::new(&self.view, shard, (metric, routing.dimension), !is_exclusive), Ok)
            });
            let shards: Vec<AnyShard> = shards.collect::<Result<_>>()?;
            known_here.clone_from(&shards);
            drop(known);
            let coverage = Coverage::new(&self.view, column, routing)?;
            Ok(OpenIndex { unseen: coverage.unseen()?, coverage, shards })
        })
    }

    /// Closes the shards of an index that is gone.
    pub(super) fn close_index(host: &Arc<dyn Host>, column: &Column) {
        host.cache().of::<Searches>().shards.lock().remove(&column.id());
    }

    pub(super) fn selection(
        &self,
        host: &Arc<dyn Host>,
        target: &Target,
        meanwhile: Meanwhile,
    ) -> Result<Arc<Selection>> {
        let known = self.selections.lock().get(target).cloned();
        let selection = match known {
            Some(selection) if !selection.is_spent() => return Ok(selection),
            spent => Arc::new(Selection::new(host, self, target, spent.is_none(), meanwhile)?),
        };
        if selection.is_repeatable {
            self.selections.lock().put(target.clone(), Arc::clone(&selection));
        }
        Ok(selection)
    }

    pub(super) fn forget_selections(&self) {
        self.selections.lock().clear();
    }

    pub(super) fn known_output(&self, columns: &Option<Vec<String>>) -> Option<Arc<Output>> {
        self.outputs.lock().get(columns).cloned()
    }

    pub(super) fn output(&self, host: &Arc<dyn Host>, columns: &Option<Vec<String>>) -> Result<Arc<Output>> {
        if let Some(output) = self.known_output(columns) {
            return Ok(output);
        }
        let output = Arc::new(Output::new(host, self, columns.as_deref())?);
        self.outputs.lock().put(columns.clone(), Arc::clone(&output));
        Ok(output)
    }
}

/// Counts the bytes that a session keeps in memory.
#[derive(Default)]
pub(super) struct Budget(AtomicU64);

/// A part of a [`Budget`], which goes back when this is dropped.
pub(super) struct Lease(Arc<Budget>, u64);

impl Budget {
    pub(super) fn could_hold(&self, bytes: u64) -> bool {
        self.0.load(Ordering::Relaxed).saturating_add(bytes) <= RESIDENT_BYTES
    }

    /// Leaves half of the budget to others.
    pub(super) fn lease_from_half(self: &Arc<Self>, bytes: u64) -> Option<Lease> {
        self.lease(bytes).filter(|_| self.could_hold(RESIDENT_BYTES / 2))
    }

    pub(super) fn lease(self: &Arc<Self>, bytes: u64) -> Option<Lease> {
        let used = self.0.fetch_add(bytes, Ordering::Relaxed);
        Some(Lease(Arc::clone(self), bytes)).filter(|_| used.saturating_add(bytes) <= RESIDENT_BYTES)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}
