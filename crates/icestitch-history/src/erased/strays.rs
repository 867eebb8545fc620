//! Deals with the files that no version has. A write that failed may have left copies there, and a running one needs its own.

use std::sync::Arc;
use std::time::Duration;

use icestitch_iceberg::{Handle, Locations, MainFile, View, is_metadata_file};
use icestitch_metadata::{DataFile, Snapshot, TableMetadata};
use icestitch_scan::{Error, ReadContext, Result, file_name, holds_rows, inside, is_own_file, open_parquet};
use icestitch_storage::{ErrorKind, normalize};

use super::traces::Traces;
use crate::expire::{claim_strays, delete_files, newest_with_reachable};
use crate::sweep::Listing;

/// How long a running write gets to commit or to delete its files, before they are taken from it.
const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(100);

/// Deletes our own strays from before the version `purged` that may hold the rows. Another engine's are only reported.
pub fn remove_strays(
    table: &Handle,
    traces: &Traces,
    purged: i64,
    checkpointed_files: fn(&View, &str) -> Vec<String>,
) -> Result<()> {
    let view = table.writable_view()?;
    let later = view.metadata().snapshots().filter(|snapshot| snapshot.sequence_number >= purged);
    let until_ms = later.map(|snapshot| snapshot.timestamp_ms).min().unwrap_or(i64::MAX);
    let listing = Listing::of(&view, &|error| Err(error))?;
    let (now, reachable) = newest_with_reachable(table)?;
    let mut orphans = listing.orphans(&now, &reachable, (until_ms, until_ms), &**table.observer())?;
    let (mut theirs, mut unknown) = (Vec::new(), 0);
    for path in orphans.strays.keys().cloned().collect::<Vec<_>>() {
        let is_base_file = holds_rows(&path) && !is_own_file(&path);
        let holds_them = is_base_file.then(|| holds(traces, &now, &path)).and_then(Result::ok);
        if !is_ours(&path) || holds_them == Some(false) {
            orphans.strays.remove(&path);
            unknown += usize::from(holds_them.is_none() && !is_metadata_file(&path));
            theirs.extend((holds_them == Some(true)).then_some(path));
        }
    }
    // A backfill may have written to a folder that is not listed.
    let checkpoints: Vec<_> = orphans.strays.keys().filter(|path| is_checkpoint(path)).cloned().collect();
    let left =
        checkpoints.iter().flat_map(|path| checkpointed_files(&now, path)).filter(|path| !reachable.contains(path));
    orphans.strays.extend(left.map(|path| (path, 0)));
    for _ in 0..PATIENCE.as_millis() / POLL.as_millis() {
        if !orphans.strays.is_empty() {
            std::thread::sleep(POLL);
            let reachable = newest_with_reachable(table)?.1;
            orphans.strays.retain(|path, _| !reachable.contains(path) && now.storage().exists(path).unwrap_or(true));
        }
    }
    if !orphans.strays.is_empty() {
        claim_strays(table, &now, &mut orphans)?;
        delete_files(table, &now, orphans.strays, &|error| Err(error))?;
    }
    remove_partition_summaries(table, &now, until_ms)?;
    let data = Locations::of(now.metadata()).data_folder().to_owned();
    if inside(&normalize(&data), &normalize(now.metadata().location())).is_none() {
        table.observer().warn(&format!(
            "{data} was not searched for the files of writes that were killed, since other tables may share it"
        ));
    }
    // The folder of a partition is named by its values.
    now.storage().remove_empty_folders(&data, |name| name.contains('='))?;
    let way_out = "Once no other engine is writing, `expire` with a grace of 0 deletes such files";
    if unknown > 0 {
        table.observer().warn(&format!(
            "{unknown} uncommitted files, which may be another engine's, could not be searched for the rows. {way_out}"
        ));
    }
    theirs.first().map_or(Ok(()), |path| {
        Err(Error::argument(format!(
            "{path} holds a copy of the rows, and another engine may be about to commit it. {way_out}"
        )))
    })
}

/// Whether one of our own writes made the file, or began to.
fn is_ours(path: &str) -> bool {
    let name = file_name(path);
    let is_numbered = name
        .split_once('-')
        .is_some_and(|(ordinal, _)| ordinal.len() >= 7 && ordinal.bytes().all(|byte| byte.is_ascii_digit()));
    is_own_file(path)
        || is_checkpoint(path)
        || is_numbered && holds_rows(path)
        || name.starts_with('.') && name.ends_with(".tmp")
}

fn is_checkpoint(path: &str) -> bool {
    file_name(path).strip_suffix(".stats").is_some_and(|stem| uuid::Uuid::try_parse(stem).is_ok())
}

/// Deletes the earlier metadata files with a snapshot from before `until_ms` whose summary names partitions by their values.
fn remove_partition_summaries(table: &Handle, view: &View, until_ms: i64) -> Result<()> {
    let names_values = |snapshot: &Snapshot| {
        snapshot.timestamp_ms < until_ms && snapshot.summary.keys().any(|key| key.starts_with("partitions."))
    };
    let is_partitioned = view.metadata().specs().iter().any(|spec| !spec.fields.is_empty());
    let log: Vec<_> =
        view.metadata().metadata_log().iter().filter(|_| is_partitioned).map(|entry| &entry.metadata_file).collect();
    let tainted = view.readers().map(&log, |path| match view.storage().read(path) {
        Err(error) if [ErrorKind::NotFound, ErrorKind::Expired].contains(&error.kind()) => Ok(None),
        json => Ok(TableMetadata::parse(&json?)?.snapshots().any(names_values).then(|| ((*path).clone(), 0))),
    })?;
    delete_files(table, view, tainted.into_iter().flatten().collect(), &|error| Err(error)).map(drop)
}

fn holds(traces: &Traces, view: &Arc<View>, path: &str) -> Result<bool> {
    let file = DataFile {
        path: path.to_owned(),
        record_count: open_parquet(view.storage(), path)?.rows(),
        ..DataFile::default()
    };
    traces.are_in_files(view, &[Arc::new(MainFile::added(view.metadata(), file, 0))])
}
