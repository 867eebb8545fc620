//! Finds the checkpoint and the commits that make up a version.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::DateTime;
use icestitch_lake::{Event, Format, Version};
use icestitch_scan::{Error, InputKind, Result, Workers};
use icestitch_storage::{Entry, ErrorKind, Storage};

use crate::actions::{self, Action};
use crate::state::{Snapshot, State};

const MARK_BYTES: u64 = 4096;
/// Bounds the commits in memory.
const COMMITS_AT_ONCE: usize = 64;

/// A Delta Lake table.
pub struct Delta {
    table: String,
    storage: Storage,
    /// A table that is made again has other files under the same names.
    uncached: Storage,
}

/// The files of the log, by their versions.
#[derive(Default)]
struct Listing {
    commits: BTreeMap<i64, Entry>,
    /// Only those that have all their parts.
    checkpoints: BTreeMap<i64, Vec<String>>,
}

impl Listing {
    fn newest(&self) -> Option<i64> {
        self.commits.keys().chain(self.checkpoints.keys()).copied().max()
    }

    fn has_commits(&self, mut versions: RangeInclusive<i64>) -> bool {
        versions.all(|version| self.commits.contains_key(&version))
    }
}

impl Delta {
    /// The table in the folder `table`, if one is there.
    pub fn find(storage: &Storage, table: &str) -> Result<Option<Self>> {
        let delta = Self { table: table.to_owned(), storage: storage.clone(), uncached: storage.uncached() };
        Ok(delta.list()?.newest().map(|_| delta))
    }

    fn log(&self) -> String {
        format!("{}/_delta_log", self.table)
    }

    fn commit_path(&self, version: i64) -> String {
        format!("{}/{version:020}.json", self.log())
    }

    fn list(&self) -> Result<Listing> {
        let (log, mut listing, mut parts) = (self.log(), Listing::default(), BTreeMap::<_, Vec<String>>::new());
        for entry in self.storage.list(&log)? {
            let name = entry.location[log.len() + 1..].to_owned();
            let words: Vec<&str> = name.split('.').collect();
            let Some(version) = words[0].parse::<i64>().ok().filter(|_| !name.contains('/')) else { continue };
            match words[1..] {
                ["json"] => drop(listing.commits.insert(version, entry)),
                ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => {
                    drop(listing.checkpoints.insert(version, vec![entry.location]))
                }
                ["checkpoint", _, count, "parquet"] => {
                    parts.entry((version, count.parse::<usize>().ok())).or_default().push(entry.location)
                }
                _ => {}
            }
        }
        let whole = parts.into_iter().filter(|((_, count), paths)| *count == Some(paths.len()));
        listing.checkpoints.extend(whole.map(|((version, _), paths)| (version, paths)));
        Ok(listing)
    }

    fn mark(&self, version: i64) -> Result<Option<Vec<u8>>> {
        match self.uncached.open(&self.commit_path(version)).and_then(|file| file.tail(MARK_BYTES)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            tail => Ok(Some(tail?.0.into())),
        }
    }

    /// Gives `take` the version and the actions of each of these commits, in order.
    fn read_commits(&self, versions: &[i64], mut take: impl FnMut(i64, Vec<Action>)) -> Result<()> {
        for versions in versions.chunks(COMMITS_AT_ONCE) {
            let paths: Vec<String> = versions.iter().map(|version| self.commit_path(*version)).collect();
            let files = self.uncached.read_all(&Vec::from_iter(paths.iter().map(String::as_str)))?;
            for ((version, path), file) in versions.iter().zip(&paths).zip(files) {
                take(*version, actions::parse(&file, path)?);
            }
        }
        Ok(())
    }

    fn read_checkpoint(&self, paths: &[String]) -> Result<State> {
        let read =
            |paths: &[String]| Workers::waiting().map(paths, |path| actions::of_checkpoint(&self.uncached, path));
        let (own, folder, mut state) = (read(paths)?, format!("{}/_sidecars", self.log()), State::default());
        let sidecars: Vec<_> =
            own.iter().flatten().filter_map(|action| Some(action.sidecar.as_ref()?.path_in(&folder))).collect();
        own.into_iter().chain(read(&sidecars)?).for_each(|actions| state.apply(actions, &self.table));
        Ok(state)
    }

    /// It goes on from `known` if it can, and else from the latest checkpoint.
    fn load(&self, listing: &Listing, version: i64, known: Option<&Snapshot>) -> Result<Arc<dyn Version>> {
        let known = known.map(|known| (known.description().number, known));
        let known = known.filter(|(number, _)| *number <= version && listing.has_commits(number + 1..=version));
        let checkpoint = listing.checkpoints.range(..=version).next_back();
        let first =
            known.map(|(number, _)| number).or(checkpoint.map(|(number, _)| *number)).map_or(0, |number| number + 1);
        if version < 0 || !listing.has_commits(first..=version) {
            return Err(InputKind::NoSuchVersion.error(format!(
                "the Delta log cannot give version {version}; `history` lists the versions that it has"
            )));
        }
        let mut state = match (known, checkpoint) {
            (Some((_, known)), _) => known.state.clone(),
            (_, Some((_, paths))) => self.read_checkpoint(paths)?,
            _ => State::default(),
        };
        self.read_commits(&Vec::from_iter(first..=version), |_, actions| state.apply(actions, &self.table))?;
        Ok(Arc::new(Snapshot::new(state, version, self.mark(version)?, &self.storage, &self.table)?))
    }
}

impl Format for Delta {
    fn name(&self) -> &'static str {
        "Delta Lake"
    }

    fn spared_folder(&self) -> &'static str {
        "_icestitch"
    }

    fn newest(&self, known: Option<&Arc<dyn Version>>) -> Result<Arc<dyn Version>> {
        let mut start = None;
        if let Some((known, snapshot)) =
            known.and_then(|known| Some((known, (&**known as &dyn Any).downcast_ref::<Snapshot>()?)))
        {
            // Commits are cleaned up oldest first, so one that is still there without a successor is the newest.
            let version = known.description().number;
            let has_next = self.uncached.exists(&self.commit_path(version + 1))?;
            start = (snapshot.mark.is_some() && self.mark(version)? == snapshot.mark).then_some(snapshot);
            if start.is_some() && !has_next {
                return Ok(Arc::clone(known));
            }
        }
        let listing = self.list()?;
        let gone = || InputKind::NoSuchTable.error(format!("{} is no longer a Delta table", self.table));
        self.load(&listing, listing.newest().ok_or_else(gone)?, start).map_err(|error| match error {
            Error::Input(_) => Error::corrupt(&self.log(), "a commit is missing"),
            error => error,
        })
    }

    fn at(&self, number: i64) -> Result<Arc<dyn Version>> {
        self.load(&self.list()?, number, None)
    }

    fn history(&self) -> Result<Vec<Event>> {
        let (commits, mut events) = (self.list()?.commits, Vec::new());
        self.read_commits(&Vec::from_iter(commits.keys().copied()), |number, actions| {
            let info = actions.into_iter().find_map(|action| action.commit_info).unwrap_or_default();
            let time = info["inCommitTimestamp"].as_i64().and_then(DateTime::from_timestamp_millis);
            let operation = info["operation"].as_str().unwrap_or("unknown").to_lowercase();
            events.push(Event { number, time: time.unwrap_or(commits[&number].modified.into()), operation });
        })?;
        Ok(events)
    }
}
