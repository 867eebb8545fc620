//! Lists the versions of a table.

use std::cell::LazyCell;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use foldhash::{HashMap, HashSet};
use icestitch_iceberg::{Handle, SideVersions, View, read_list, side_of, summary};
use icestitch_lake::Event;
use icestitch_metadata::{MAIN_BRANCH, ManifestContent, Snapshot};
use icestitch_scan::{Columns, Error, Ids, ReadContext, Result};
use serde::Serialize;

use crate::tags_of;

/// One commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Version {
    /// Its number, for `Table::at` and `Table::restore`.
    pub version: i64,
    /// When it was made.
    #[serde(serialize_with = "as_rfc3339")]
    pub time: DateTime<Utc>,
    /// What it did: icestitch's name for its own commits, and Iceberg's for those of other engines.
    pub operation: String,
    /// The columns that it wrote, published, added, renamed or dropped. It is empty for a change of whole rows.
    pub columns: Vec<String>,
    /// The rows that it added, deleted or gave values, if its writer recorded that.
    pub rows: Option<u64>,
    /// The size of the files that it wrote, if its writer recorded that.
    pub bytes_written: Option<u64>,
    /// Whether another engine made it.
    pub by_other_engine: bool,
    /// The tags that name it.
    pub tags: Vec<String>,
}

fn as_rfc3339<S: serde::Serializer>(time: &DateTime<Utc>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true))
}

pub fn history(handle: &Handle) -> Result<Vec<Version>> {
    if let Some(lake) = handle.lake() {
        let version = |Event { number, time, operation }| {
            let (columns, rows, bytes_written, tags) = Default::default();
            Version { version: number, time, operation, columns, rows, bytes_written, by_other_engine: true, tags }
        };
        return Ok(lake.history()?.into_iter().map(version).collect());
    }
    let view = View::of_no_version(handle.loaded()?, handle.dialect())?;
    let table = Arc::clone(&view.table().metadata);
    let last = if handle.pinned_at().is_some() { handle.version()? } else { i64::MAX };
    let mut tags: HashMap<i64, Vec<String>> = HashMap::default();
    for (name, snapshot) in tags_of(&table) {
        tags.entry(snapshot.id).or_default().push(name);
    }
    let line = table.head(MAIN_BRANCH).into_iter().flat_map(|head| table.ancestors(head.id));
    let logged = table.snapshot_log().iter().map(|entry| entry.snapshot_id);
    let of_main: HashSet<i64> = line.map(|snapshot| snapshot.id).chain(logged).collect();
    let is_version = |snapshot: &&Snapshot| {
        // A commit that moved both branches is listed once, under its side snapshot.
        let is_main = || {
            (of_main.contains(&snapshot.id) || snapshot.summary.contains_key(summary::OPERATION))
                && !snapshot.summary.contains_key(summary::SIDE_SNAPSHOT)
                && side_of(&table, snapshot).is_ok()
        };
        snapshot.sequence_number <= last
            && (SideVersions::of(snapshot).is_some() || tags.contains_key(&snapshot.id) || is_main())
    };
    let mut snapshots: Vec<_> = table.snapshots().filter(is_version).collect();
    snapshots.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
    let newest = handle.view().ok();
    let describe = |snapshot: &&Snapshot| {
        let number = |keys: &[&str]| keys.iter().find_map(|key| snapshot.summary.get(*key)?.parse().ok());
        let ours = snapshot.summary.get(summary::OPERATION);
        Ok(Version {
            version: snapshot.sequence_number,
            time: DateTime::from_timestamp_millis(snapshot.timestamp_ms).unwrap_or_default(),
            operation: ours.map_or_else(|| foreign_operation(&view, snapshot), |ours| Ok(ours.as_str()))?.to_owned(),
            columns: columns_of(&view, newest.as_deref(), snapshot),
            rows: number(&[summary::ROWS, "added-records", "added-position-deletes", "deleted-records"]),
            bytes_written: number(&[summary::BYTES, "added-files-size"]),
            by_other_engine: ours.is_none(),
            tags: tags.get(&snapshot.id).cloned().unwrap_or_default(),
        })
    };
    view.readers().widest().map(&snapshots, describe)
}

/// The snapshot's label, unless that is `append` or `delete` and its manifests show that it did something else.
fn foreign_operation<'a>(view: &View, snapshot: &'a Snapshot) -> Result<&'a str> {
    let label = snapshot.operation().unwrap_or("unknown");
    if !["append", "delete"].contains(&label) {
        return Ok(label);
    }
    let manifests = match read_list(view, snapshot) {
        // The history is where a user looks for a version that still reads.
        Err(Error::Corrupt { .. } | Error::Conflict(_) | Error::Unsupported(_)) => return Ok(label),
        manifests => manifests?,
    };
    let (mut adds, mut removes) = (false, false);
    for manifest in manifests.iter().filter(|manifest| manifest.added_snapshot_id == snapshot.id) {
        let [added, deleted] = [manifest.added_files, manifest.deleted_files].map(|files| files.unwrap_or(0) > 0);
        match manifest.content {
            ManifestContent::Data => (adds, removes) = (adds || added, removes || deleted),
            ManifestContent::Deletes => removes |= added,
        }
    }
    Ok(match (adds, removes) {
        (true, true) => "overwrite",
        (false, true) => "delete",
        _ => label,
    })
}

/// The columns that a commit's summary names. Those that still exist go by their present names.
fn columns_of(view: &View, newest: Option<&View>, snapshot: &Snapshot) -> Vec<String> {
    let table = view.metadata();
    let lists = [summary::FIELDS, summary::PUBLISHED_FIELDS, summary::SCHEMA_FIELDS];
    let lists = lists.iter().filter_map(|key| snapshot.summary.get(*key)?.parse::<Ids>().ok());
    let fields = lists.fold(Ids::default(), |all, fields| all.union(&fields));
    let parent = snapshot.parent_id.and_then(|id| table.snapshot(id));
    // An old schema of a wide table is slow to parse, so those are looked at only for a column that was dropped.
    let schemas = [Some(table.current_schema_id()), snapshot.schema_id, parent.and_then(|parent| parent.schema_id)];
    let with_root = |side: &Snapshot| View::current_with(view.table().clone(), view.dialect, Some(side)).ok();
    let sides = [Some(snapshot), parent]
        .into_iter()
        .flatten()
        .filter(|side| side.summary.contains_key(summary::PRIVATE_FIELDS));
    let with_private = LazyCell::new(|| sides.filter_map(with_root).collect::<Vec<_>>());
    let name = |id: i32| {
        let earlier = table.schema_ids().rev().filter(|earlier| Some(*earlier) < snapshot.schema_id).take(1);
        let mut schemas = schemas.into_iter().flatten().chain(earlier).filter_map(|id| table.schema(id).ok());
        (newest.and_then(|newest| newest.name_of(id)))
            .or_else(|| schemas.find_map(|schema| Some(schema.field_by_id(id)?.name.clone())))
            .or_else(|| with_private.iter().find_map(|view| view.name_of(id)))
    };
    let mut seen = HashSet::default();
    fields.iter().filter_map(name).filter(|name| seen.insert(name.clone())).collect()
}
