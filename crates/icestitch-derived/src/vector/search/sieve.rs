//! Tries a filter on a search's candidates alone, so that a broad one does not cost a pass over a large table.
//!
//! Picking out rows is dear, and a pass serves every later query. So the picks stop once they have cost as much as one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use icestitch_scan::{BaseFile, Error, Filter, Result};
use icestitch_storage::io_pool;
use pq::Candidate;

use super::output::Output;
use super::session::Session;

/// A pass takes a request, or the time of a pick, for about so many rows.
const ROWS_PER_PICK: u64 = 1 << 15;
/// A pass that costs fewer picks than this is made at once.
const CHEAP_PASS: usize = 64;
/// Before anything is known, one row in this many is expected to pass.
const FIRST_GUESS: f64 = 2.0;
/// More candidates are asked for than seem needed, since too few cost further round trips.
const SPARE: f64 = 1.5;
/// The first search of remote lists names this many candidates for each result. More lists cost less than a second search.
const NAMED_WHEN_REMOTE: usize = 16;
/// A filter that fewer than one candidate in this many passes gets the pass.
const RAREST: usize = 64;

/// A candidate with its shard, and its address.
type Named = ((Candidate, usize), u64);

pub(super) struct Sieve {
    filter: Filter,
    inputs: Output,
    /// What a pass would cost.
    picks: usize,
    tried: AtomicUsize,
    passed: AtomicUsize,
    is_spent: AtomicBool,
}

fn picks_in(files: &[Arc<BaseFile>]) -> usize {
    files.iter().map(|file| 1 + (file.rows() / ROWS_PER_PICK) as usize).sum()
}

impl Sieve {
    /// Whether a pass over `files` can cost much.
    pub(super) fn may_pay(files: &[Arc<BaseFile>]) -> bool {
        picks_in(files) >= CHEAP_PASS
    }

    /// What a pass over `files` costs, unless that is little or an index serves the filter.
    pub(super) fn cost_of_pass(filter: &Filter, files: &[Arc<BaseFile>]) -> Result<Option<usize>> {
        let is_dear = Self::may_pay(files) && !filter.can_vary() && !filter.inputs().is_empty();
        Ok((is_dear && filter.candidates(&files[0])?.is_none()).then(|| picks_in(files)))
    }

    pub(super) fn new(filter: Filter, inputs: Output, picks: usize) -> Self {
        let (tried, passed, is_spent) = Default::default();
        Self { filter, inputs, picks, tried, passed, is_spent }
    }

    /// Whether the search must start again, with a pass.
    pub(super) fn is_spent(&self) -> bool {
        self.is_spent.load(Relaxed)
    }

    fn give_up(&self) -> Error {
        self.is_spent.store(true, Relaxed);
        Error::Cancelled
    }

    /// At least `k` candidates that pass, unless there are no more. `nearest` names at least so many.
    pub(super) fn sift(
        &self,
        session: &Session,
        k: usize,
        nearest: impl Fn(usize) -> Result<Vec<Named>>,
    ) -> Result<Vec<Named>> {
        let fewest_named = if session.is_local() || self.tried.load(Relaxed) > 0 { 0 } else { NAMED_WHEN_REMOTE };
        let (mut verdicts, mut found, mut named, mut wanted) = (foldhash::HashMap::default(), Vec::new(), 0, 0);
        loop {
            let one_in = (self.tried.load(Relaxed) as f64 + FIRST_GUESS) / (self.passed.load(Relaxed) as f64 + 1.0);
            // What has been named is tried before another search, unless the filter seems too rare for that.
            let most = if wanted < named && self.passed.load(Relaxed) > 0 { named } else { usize::MAX };
            wanted = ((SPARE * one_in * k as f64) as usize).max(2 * wanted).min(most);
            if wanted / RAREST > k || self.tried.load(Relaxed) + wanted.saturating_sub(verdicts.len()) > self.picks {
                return Err(self.give_up());
            }
            if wanted > named {
                named = wanted.max(self.picks.min(fewest_named * k));
                found = nearest(named)?;
                // The footers that later picks need come with the first ones, if that is still one round.
                if wanted < named && session.view.files()?.len() <= io_pool().current_num_threads() {
                    self.inputs.open_files_of(session, &Vec::from_iter(found.iter().map(|row| row.1)))?;
                }
            }
            let mut tried = found.clone();
            Candidate::keep_likely(&mut tried, wanted, |((candidate, _), _)| *candidate);
            let new: Vec<u64> = tried.iter().map(|row| row.1).filter(|row| !verdicts.contains_key(row)).collect();
            // A pass may rule out the row that fails here before it comes to it, and otherwise gives the error.
            verdicts.extend(new.iter().copied().zip(self.judge(session, &new).map_err(|_| self.give_up())?));
            let are_all = tried.len() < wanted;
            tried.retain(|row| verdicts[&row.1]);
            if tried.len() >= k || are_all {
                return Ok(tried);
            }
        }
    }

    fn judge(&self, session: &Session, addresses: &[u64]) -> Result<Vec<bool>> {
        let mut verdicts = Vec::with_capacity(addresses.len());
        if !addresses.is_empty() {
            for (rows, columns) in self.inputs.values(session, addresses)? {
                verdicts.extend(&self.filter.passes(&columns, rows.len() as u64)?);
            }
        }
        self.tried.fetch_add(verdicts.len(), Relaxed);
        self.passed.fetch_add(verdicts.iter().filter(|passes| **passes).count(), Relaxed);
        Ok(verdicts)
    }
}
