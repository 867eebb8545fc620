//! Names the tags and branches that keep a row from being erased.

use icestitch_iceberg::{At, BRANCH, View, summary, tagged_side};
use icestitch_metadata::{MAIN_BRANCH, RefKind, Snapshot};
use icestitch_scan::{Error, Result};

use super::traces::{Traces, version_of};
use crate::tags::tags_of;

impl Traces<'_> {
    pub fn require_none_in_tags(&self, view: &View) -> Result<()> {
        let mut holders = Vec::new();
        for name in other_refs(view) {
            holders.extend(
                self.may_be_in(View::at(view.table().clone(), view.dialect, &At::from(&*name)))?.then_some(name),
            );
        }
        if holders.is_empty() { Ok(()) } else { Err(held_by(view, &holders, "Nothing was changed")) }
    }

    /// Fails if a snapshot from before the version `purged` is left that may hold one of the rows.
    pub fn require_none_before(&self, view: &View, purged: i64) -> Result<()> {
        let table = view.metadata();
        let is_of_purge = |snapshot: &Snapshot| {
            snapshot.summary.get(summary::OPERATION).is_some_and(|name| name == "erase")
                && snapshot.sequence_number + 1 == purged
        };
        for old in table.snapshots().filter(|snapshot| snapshot.sequence_number < purged && !is_of_purge(snapshot)) {
            if self.may_be_in(version_of(view, old))? {
                let mut holders = other_refs(view);
                let names_it = |name: &String| {
                    table.head(name).into_iter().chain(tagged_side(table, name)).any(|head| head.id == old.id)
                };
                if holders.iter().any(names_it) {
                    holders.retain(names_it);
                }
                return Err(match holders.is_empty() {
                    true => Error::Conflict(format!("version {} had to be kept", old.sequence_number)),
                    false => held_by(view, &holders, "They are gone from the newest version"),
                });
            }
        }
        Ok(())
    }
}

/// The tags and the branches that keep versions of their own.
pub(super) fn other_refs(view: &View) -> Vec<String> {
    let table = view.metadata();
    let branches = table
        .refs()
        .iter()
        .filter(|(name, other)| other.kind != RefKind::Tag && ![MAIN_BRANCH, BRANCH].contains(&name.as_str()));
    tags_of(table).into_keys().chain(branches.map(|(name, _)| name.clone())).collect()
}

fn held_by(view: &View, names: &[String], state: &str) -> Error {
    let is_branch = |name: &&String| view.metadata().refs().get(*name).is_some_and(|other| other.kind != RefKind::Tag);
    let described: Vec<_> =
        names.iter().map(|name| format!("the {} {name:?}", if is_branch(&name) { "branch" } else { "tag" })).collect();
    Error::argument(format!(
        "the rows cannot be erased, because {} may hold a copy of them. {state}. Drop that, and run `erase` again",
        described.join(" and ")
    ))
}
