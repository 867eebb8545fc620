//! Files that are written and not yet committed.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering;

use foldhash::HashSet;
use icestitch_scan::{Error, Result};
use icestitch_storage::Storage;
use parking_lot::Mutex;

/// Deletes its files when it is dropped, unless a commit may refer to them.
pub struct Staging {
    storage: Storage,
    paths: Mutex<BTreeSet<String>>,
    /// Stays set after a panic with the outcome unknown, so that nothing is deleted.
    is_committing: AtomicBool,
}

impl Staging {
    /// It starts with no file.
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), paths: Mutex::default(), is_committing: AtomicBool::new(false) }
    }

    /// Takes charge of the file that is about to be written at `path`.
    pub fn add(&self, path: String) -> String {
        self.paths.lock().insert(path.clone());
        path
    }

    /// Leaves the files to someone else.
    pub fn keep(self) {
        self.paths.lock().clear();
    }

    /// Runs a commit that refers to the files, and deletes them only if it is known to have failed.
    pub fn commit<T>(self, commit: impl FnOnce() -> Result<T>) -> Result<T> {
        self.settle(commit, |_, _| true)
    }

    /// Runs a commit that also returns the files that it came to refer to. The others stay in this one's charge.
    pub fn commit_some<T>(&self, commit: impl FnOnce() -> Result<(T, HashSet<String>)>) -> Result<T> {
        self.settle(commit, |(_, used), path| used.contains(path)).map(|(outcome, _)| outcome)
    }

    fn settle<T>(&self, commit: impl FnOnce() -> Result<T>, uses: impl Fn(&T, &str) -> bool) -> Result<T> {
        self.is_committing.store(true, Ordering::Relaxed);
        let outcome = commit();
        self.is_committing.store(false, Ordering::Relaxed);
        let mut paths = self.paths.lock();
        match &outcome {
            Ok(committed) => paths.retain(|path| !uses(committed, path)),
            Err(Error::CommitUnknown(_)) => paths.clear(),
            Err(_) => {}
        }

        outcome
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if *self.is_committing.get_mut() {
            return;
        }
        for path in std::mem::take(self.paths.get_mut()) {
            // The failure that brought us here matters more, and `expire` removes what stays behind.
            let _ = self.storage.delete(&path);
        }
    }
}
