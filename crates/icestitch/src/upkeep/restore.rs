//! Makes an earlier version the current one.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use icestitch_derived::{Commit, TableView};
use icestitch_iceberg::{
    At, Change, Draft, ForeignCommits, Handle, MainChange, MainFile, State, View, ViewReader, keep_later_publishes,
    repair_branch,
};
use icestitch_metadata::{MAIN_BRANCH, Schema, Snapshot};
use icestitch_scan::{Columns, Error, FileKey, Ids, ReadContext, Result, companion_of};
use icestitch_storage::ErrorKind;

use crate::publish::{Changed, commit_settled};

/// How many commits of other engines a refusal names.
const NAMED_COMMITS: usize = 10;

pub(crate) fn restore(table: &Handle, at: impl Into<At>) -> Result<Commit> {
    go_back(table, &at.into(), false)
}

pub(crate) fn restore_discarding_other_writes(table: &Handle, at: impl Into<At>) -> Result<Commit> {
    go_back(table, &at.into(), true)
}

pub(crate) fn start_afresh(table: &Handle) -> Result<Commit> {
    table.commit("replace", |draft| {
        let (loaded, dialect) = (draft.view.table().clone(), draft.view.dialect);
        let plain = match draft.view.metadata().head(MAIN_BRANCH) {
            Some(head) => View::of_main_snapshot(loaded, dialect, head),
            None => View::of_no_version(loaded, dialect),
        };
        draft.view.side().map_or(Ok(()), |_| draft.restore(&Arc::new(plain?)))
    })
}

fn go_back(table: &Handle, at: &At, discards_other_writes: bool) -> Result<Commit> {
    repair_branch(table)?;
    let mut made_stale = Ids::default();
    let commit = table.commit("restore", |draft| {
        let (now, earlier) = (draft.view, Arc::new(View::at(draft.view.table().clone(), draft.view.dialect, at)?));
        let is_current = earlier.main_id() == now.main_id() && earlier.version() == now.version();
        earlier.publicity().require_whole()?;
        if is_current && earlier.schema().same_as(now.schema()) {
            return Ok(());
        }
        require_layout_sources(now, &earlier.publicity().published)?;
        if !discards_other_writes {
            require_no_other_writes(now, &earlier)?;
        }
        let differing = now.root()?.differing_fields(earlier.root()?);
        draft.fields = differing.iter().filter(|id| companion_of(*id).is_none()).collect();
        draft.rows = match if_readable(changed_rows(now, &earlier, &draft.fields))? {
            Some(rows) => rows,
            None => earlier.files()?.iter().map(|file| file.rows()).sum(),
        };
        // An old release may have left that version with old values in `main`.
        made_stale = earlier.stale_fields()?.without(&earlier.exclusive_fields()?).without(&now.stale_fields()?);
        let published = now.publicity().published.fields().iter().flat_map(icestitch_metadata::Field::ids);
        draft.unlist_statistics(
            &published.filter(|id| earlier.publicity().published.field_by_id(*id).is_none()).collect(),
        );
        draft.restore(&earlier)?;
        keep_later_publishes(draft)?;
        if earlier.main_id().is_some_and(|id| now.metadata().snapshot(id).is_none()) {
            // Its snapshot of `main` has expired, and the side snapshot has kept the manifests.
            draft.main = Some(MainChange { kind: "overwrite", added: Vec::new(), removed: Vec::new() });
        }
        Ok(())
    })?;
    if made_stale.is_empty() {
        return Ok(commit);
    }
    let changed = |_: &mut Draft| Ok(Changed { fields: made_stale.clone(), ..Changed::default() });
    match table.writable_view().and_then(|view| commit_settled(table, "restore", &view, None, changed)) {
        Ok(settled) => Ok(commit.then(settled)),
        Err(error) => {
            table.observer().warn(&format!(
                "the version was restored, but other engines read old values in it: {error}. See `status`"
            ));
            Ok(commit)
        }
    }
}

/// A restore is the way out of a damaged version, and needs no right to a family, so it must get by without their files.
fn if_readable<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Corrupt { .. }) => Ok(None),
        Err(Error::Storage(error)) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Archived) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn require_no_other_writes(now: &Arc<View>, earlier: &Arc<View>) -> Result<()> {
    let Some(head) = now.main_id() else { return Ok(()) };
    let commits = ForeignCommits::since(now.metadata(), earlier.main()?, head);
    let has_same_files =
        |main| Ok(Change::between(&State::new(earlier, main), &State::load(now, head)?)? == Change::Plain);
    if commits.is_empty() || if_readable(earlier.main()?.map_or(Ok(false), has_same_files))? == Some(true) {
        return Ok(());
    }
    let describe = |snapshot: &&Snapshot| {
        let label = snapshot.operation().unwrap_or("unknown");
        format!("version {} ({label}, snapshot {})", snapshot.sequence_number, snapshot.id)
    };
    let (named, unnamed) = commits.kept.split_at(commits.kept.len().min(NAMED_COMMITS));
    let expired = commits.expired_until.map(|version| format!("any up to version {version}, which have expired"));
    let more = (!unnamed.is_empty()).then(|| format!("{} more", unnamed.len()));
    Err(Error::argument(format!(
        "restoring version {} would undo commits of other engines: {}. Nothing was changed. To discard them, pass \
         discard_other_writes=True in Python or --discard-other-writes to the command",
        earlier.version(),
        expired.into_iter().chain(named.iter().map(describe)).chain(more).collect::<Vec<_>>().join(", ")
    )))
}

/// The rows that are live in only one of two versions, and those that have other column files for `fields`.
fn changed_rows(now: &Arc<View>, earlier: &Arc<View>, fields: &Ids) -> Result<u64> {
    let (stored_now, stored_earlier) = (column_files(now, fields)?, column_files(earlier, fields)?);
    let revalued: HashSet<&FileKey> = stored_now.symmetric_difference(&stored_earlier).map(|(base, ..)| base).collect();
    let mut files: HashMap<&FileKey, [Option<&Arc<MainFile>>; 2]> = HashMap::default();
    for (side, view) in [now, earlier].into_iter().enumerate() {
        view.files()?.iter().for_each(|file| files.entry(&file.key).or_default()[side] = Some(file));
    }
    files.retain(|key, [is, was]| {
        revalued.contains(key) || is.zip(*was).is_none_or(|(is, was)| !is.has_deletes_of(was))
    });
    let counts = now.readers().map(&files.into_iter().collect::<Vec<_>>(), |(key, [is, was])| {
        let live =
            |view, file: &Option<&Arc<MainFile>>| file.map(|file| ViewReader::new(view, file).live()).transpose();
        Ok(match (live(now, is)?, live(earlier, was)?) {
            (Some(is), Some(was)) if revalued.contains(key) => is.without(&was).count() + was.count(),
            (Some(is), Some(was)) => is.without(&was).count() + was.without(&is).count(),
            (is, was) => is.or(was).map_or(0, |rows| rows.count()),
        })
    })?;
    Ok(counts.into_iter().sum())
}

/// The base file, the path and the fields of each column file that holds some of `fields`.
fn column_files(view: &View, fields: &Ids) -> Result<HashSet<(FileKey, String, Ids)>> {
    let mut files = HashSet::default();
    for entry in view.root()?.sets_with(fields) {
        let (set, wanted) = (view.column_set(entry)?, entry.fields.intersection(fields));
        let held = set.files().filter(|file| file.fields.intersects(&wanted));
        files.extend(held.map(|file| (file.base.clone(), file.path.clone(), file.fields.intersection(&wanted))));
    }
    Ok(files)
}

fn require_layout_sources(now: &View, earlier: &Schema) -> Result<()> {
    let table = now.metadata();
    let order = table.sort_order(table.default_sort_order_id()).map_or(&[][..], |order| &order.fields);
    let partitioned = table.default_spec().source_ids().map(|id| (id, "partitioned", "partition"));
    let sorted = order.iter().filter_map(|sorted| sorted.source_id).map(|id| (id, "sorted", "sort"));
    for (id, role, kind) in partitioned.chain(sorted) {
        if let (None, Some(field)) = (earlier.field_by_id(id), now.schema().field_by_id(id)) {
            return Err(Error::argument(format!(
                "that version lacks the column {:?}, which the table is now {role} by; remove that {kind} field first",
                field.name
            )));
        }
    }
    Ok(())
}
