//! Removes old versions, and the files that nothing needs any more.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use icestitch_iceberg::{Handle, MetadataChange, View, has_stray_properties, update_copies};
use icestitch_lake::Removed;
use icestitch_metadata::{Requirement, Snapshot, TableMetadata, Update};
use icestitch_scan::{Error, Progress, Result, Workers, counted, file_name};
use serde::Serialize;

use crate::reachable::{Files, Reachable};
use crate::retention::{DEFAULT_AGE, Keep, Retention, millis_before, unused_schemas};
use crate::sweep::{Listing, Orphans};

const DEFAULT_GRACE: Duration = Duration::from_secs(3 * 24 * 3600);
/// How often the files in use are listed afresh, because another expiry deleted some of their manifests.
const MAX_LISTINGS: usize = 8;

/// What `Table::expire` may remove.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ExpireOptions {
    older_than: Option<Duration>,
    grace: Option<Duration>,
    dry_run: bool,
}

impl ExpireOptions {
    /// Versions up to this age are kept. The default is seven days, and a longer retention of the table's own wins.
    pub fn older_than(self, age: Duration) -> Self {
        Self { older_than: Some(age), ..self }
    }

    /// Files that no version ever had are kept up to this age, since a running write may be about to commit them.
    /// The default is three days. A write whose files are taken fails with [`Error::Conflict`].
    pub fn grace(self, age: Duration) -> Self {
        Self { grace: Some(age), ..self }
    }

    /// Reports what would be removed, and changes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What `Table::expire` removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Expired {
    /// The number of snapshots, on both branches.
    pub snapshots: usize,
    /// The number of schemas.
    pub schemas: usize,
    /// The locations of the files.
    pub files: Vec<String>,
    /// Their total size.
    pub bytes: u64,
    /// Whether this is only what would be removed.
    pub dry_run: bool,
}

impl fmt::Display for Expired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { snapshots, schemas, files, bytes, dry_run } = self;
        let verb = if *dry_run { "would remove" } else { "removed" };
        let (snapshots, schemas) = (counted(snapshots, "snapshot"), counted(schemas, "schema"));
        write!(f, "{verb} {snapshots}, {schemas} and {} of {bytes} bytes", counted(files.len(), "file"))
    }
}

/// Is told of what a family's location denies, and says whether to go on.
pub type OnDenial<'a> = &'a dyn Fn(Error) -> Result<()>;

pub fn expire(table: &Handle, options: ExpireOptions) -> Result<Expired> {
    if let Some(lake) = table.lake() {
        let ExpireOptions { older_than, grace, dry_run } = options;
        let Removed { roots, files } =
            lake.expire(older_than.unwrap_or(DEFAULT_AGE), grace.unwrap_or(DEFAULT_GRACE), dry_run)?;
        let (bytes, files) =
            (files.iter().map(|file| file.size).sum(), files.into_iter().map(|file| file.location).collect());
        return Ok(Expired { snapshots: roots as usize, schemas: 0, files, bytes, dry_run });
    }
    let warn = |error: Error| {
        table.observer().warn(&format!("some files could not be found or deleted: {error}"));
        Ok(())
    };
    expire_all(table, options, Keep::Age(options.older_than), &warn)
}

/// Removes the versions before this one, whatever their age and the table's settings. A file that cannot be deleted is an error.
pub fn expire_before(table: &Handle, version: i64) -> Result<Expired> {
    expire_all(table, ExpireOptions::default(), Keep::Since(version), &|error| Err(error))
}

pub fn require_collectable(view: &View) -> Result<()> {
    match view.metadata().property("gc.enabled").is_some_and(|enabled| enabled.eq_ignore_ascii_case("false")) {
        true => Err(Error::argument(
            "no file may be deleted, because the table property gc.enabled is false, which means that other tables may use its files",
        )),
        false => Ok(()),
    }
}

fn expire_all(table: &Handle, options: ExpireOptions, keep: Keep, on_denial: OnDenial) -> Result<Expired> {
    let mut total = expire_once(table, options, keep, on_denial)?;
    // The head keeps copies of the first release's files for old versions, and must let go of them in turn.
    while !options.dry_run && update_copies(table)? {
        let Expired { snapshots, schemas, files, bytes, .. } = expire_once(table, options, keep, on_denial)?;
        total.snapshots += snapshots;
        total.schemas += schemas;
        total.files.extend(files);
        total.bytes += bytes;
    }
    Ok(total)
}

fn expire_once(table: &Handle, options: ExpireOptions, keep: Keep, on_denial: OnDenial) -> Result<Expired> {
    let before = table.writable_view()?;
    require_collectable(&before)?;
    let now_ms = chrono::Utc::now().timestamp_millis();
    // Listed before the table is read again, so that a file that is committed meanwhile is known to be in use.
    let listing = Listing::of(&before, on_denial)?;

    let (mut planned, mut retention, mut removed) = (before, None, Vec::new());
    table.change_metadata(|view| {
        let kept = Retention::of(view, keep, now_ms)?;
        let ids = view.metadata().snapshots().map(|snapshot| snapshot.id);
        let snapshot_ids: Vec<i64> = ids.filter(|id| !kept.snapshots.contains(id)).collect();
        // After a lost reply, the next attempt finds nothing left to remove.
        if retention.is_none() || !snapshot_ids.is_empty() {
            (planned, removed) = (Arc::clone(view), snapshot_ids.clone());
        }
        retention = Some(kept);
        let unchanged = options.dry_run || snapshot_ids.is_empty();
        Ok(if unchanged {
            MetadataChange::default()
        } else {
            // Some REST servers take only one id in each update.
            let removals = snapshot_ids.into_iter().map(|id| Update::RemoveSnapshots { snapshot_ids: vec![id] });
            (every_ref(view.metadata()), removals.collect())
        })
    })?;
    let retention = retention.ok_or_else(|| Error::internal("expire made no plan"))?;
    if retention.awaiting_sync > 0 {
        let count = retention.awaiting_sync;
        table.observer().warn(&format!("{count} old snapshots were kept to follow moved rows by; `sync` frees them"));
    }

    let limits = (retention.cutoff_ms, millis_before(now_ms, options.grace.unwrap_or(DEFAULT_GRACE)));
    if removed.is_empty() && !listing.has_any_until(limits.0.max(limits.1)) {
        return Ok(Expired { dry_run: options.dry_run, ..Expired::default() });
    }
    let (after, mut reachable) = match options.dry_run {
        true => with_reachable(Arc::new(without(&planned, &removed, now_ms)?))?,
        false => newest_with_reachable(table)?,
    };
    // An attempt that lost its race may have been followed by one that had to keep these.
    removed.retain(|id| after.metadata().snapshot(*id).is_none());
    let expired: Vec<&Snapshot> = removed.iter().filter_map(|id| planned.metadata().snapshot(*id)).collect();
    let mut files = reachable.others_of(&planned, &expired)?;
    let schemas = remove_schemas(table, &after, &reachable, options.dry_run)?;

    // Those that left the log with their snapshots need no listing, and the commit may have deleted them already.
    let sizes: HashMap<&str, u64> = listing.sizes().collect();
    let was_there = |file: &str| !listing.is_complete || sizes.contains_key(file_name(file));
    let logged = planned
        .metadata()
        .metadata_log()
        .iter()
        .filter(|entry| entry.timestamp_ms <= limits.0 && !reachable.contains(&entry.metadata_file));
    files.extend(logged.filter(|entry| was_there(&entry.metadata_file)).map(|entry| (entry.metadata_file.clone(), 0)));
    reachable.add(files.keys().chain([&planned.table().metadata_location]));
    let mut orphans = listing.orphans(&after, &reachable, limits, &**table.observer())?;
    if !options.dry_run && !orphans.strays.is_empty() {
        claim_strays(table, &after, &mut orphans)?;
    }
    files.extend(orphans.superseded.into_iter().chain(orphans.strays));
    let bytes = files.iter().map(|(location, size)| sizes.get(file_name(location)).unwrap_or(size)).sum();
    let files =
        if options.dry_run { files.into_keys().collect() } else { delete_files(table, &after, files, on_denial)? };
    Ok(Expired { snapshots: removed.len(), schemas, files, bytes, dry_run: options.dry_run })
}

pub fn newest_with_reachable(table: &Handle) -> Result<(Arc<View>, Reachable)> {
    let attempt = || with_reachable(table.writable_view()?);
    let mut attempts = std::iter::repeat_with(attempt).take(MAX_LISTINGS - 1);
    attempts.find(|outcome| !matches!(outcome, Err(Error::Conflict(_)))).unwrap_or_else(attempt)
}

/// Makes sure that no write can commit the strays any more, and leaves out those that one has committed since `seen`.
pub fn claim_strays(table: &Handle, seen: &View, orphans: &mut Orphans) -> Result<()> {
    table.change_metadata(|view| Ok(orphans.announcement(seen.metadata(), view.metadata())))?;
    let (now, mut in_use) = (table.writable_view()?, Reachable::default());
    if now.metadata().last_sequence_number() != seen.metadata().last_sequence_number() {
        in_use = newest_with_reachable(table)?.1;
    }
    in_use.add_metadata_files(&now);
    orphans.strays.retain(|location, _| !in_use.contains(location));
    Ok(())
}

/// In a commit of its own, since an older REST server refuses it.
fn remove_schemas(handle: &Handle, after: &View, reachable: &Reachable, dry_run: bool) -> Result<usize> {
    let unused = |table: &TableMetadata| {
        unused_schemas(table, &table.snapshots().map(|snapshot| snapshot.id).collect(), &reachable.compared_fields)
    };
    if has_stray_properties(after)? {
        return Ok(0);
    }
    let candidates = unused(after.metadata())?;
    if dry_run || candidates.is_empty() {
        return Ok(candidates.len());
    }
    let removal = handle.change_metadata(|view| {
        let mut schema_ids = unused(view.metadata())?;
        schema_ids.retain(|id| candidates.contains(id));
        let mut requirements = every_ref(view.metadata());
        requirements
            .push(Requirement::AssertCurrentSchemaId { current_schema_id: view.metadata().current_schema_id() });
        Ok((requirements, Vec::from_iter((!schema_ids.is_empty()).then_some(Update::RemoveSchemas { schema_ids }))))
    });
    match removal {
        Err(Error::Catalog(cause)) => {
            handle.observer().warn(&format!("unused schemas were kept, because the catalog refused: {cause}"));
            Ok(0)
        }
        removal => removal.map(|()| candidates.len()),
    }
}

/// Returns those that were deleted. A family that this identity may not touch keeps its files for one that may.
pub fn delete_files(table: &Handle, view: &View, files: Files, on_denial: OnDenial) -> Result<Vec<String>> {
    let files: Vec<String> = files.into_keys().collect();
    let progress = Progress::start(table.observer(), "expire", Some(files.len() as u64));
    let refusals = Workers::waiting().map(&files, |location| {
        progress.advance(1)?;
        match view.storage().delete(location) {
            Err(error) if error.kind() == icestitch_storage::ErrorKind::Denied => Ok(Some(Error::from(error))),
            outcome => Ok(outcome.map(|()| None)?),
        }
    })?;
    let deleted =
        files.into_iter().zip(&refusals).filter(|(_, refusal)| refusal.is_none()).map(|(file, _)| file).collect();
    refusals.into_iter().flatten().next().map_or(Ok(()), on_denial).map(|()| deleted)
}

fn with_reachable(view: Arc<View>) -> Result<(Arc<View>, Reachable)> {
    Reachable::from(&view).map(|reachable| (view, reachable))
}

fn every_ref(table: &TableMetadata) -> Vec<Requirement> {
    let refs = table.refs().iter();
    refs.map(|(name, head)| Requirement::AssertRefSnapshotId {
        ref_name: name.clone(),
        snapshot_id: Some(head.snapshot_id),
    })
    .collect()
}

/// The table as it would be without some snapshots.
fn without(view: &View, snapshot_ids: &[i64], now_ms: i64) -> Result<View> {
    let mut table = view.table().clone();
    if !snapshot_ids.is_empty() {
        let removal = [Update::RemoveSnapshots { snapshot_ids: snapshot_ids.to_vec() }];
        table.metadata = Arc::new(table.metadata.apply(&removal, Some(&table.metadata_location), now_ms)?);
    }
    View::current(table, view.dialect)
}
