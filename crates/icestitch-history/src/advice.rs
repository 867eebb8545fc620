//! What a table's history costs it, told without reading a file.

use icestitch_iceberg::{DELETES_OLD_METADATA, MERGES_MANIFESTS, View, flag, whole_number};
use icestitch_scan::Result;

use crate::expire::require_collectable;
use crate::retention::{DEFAULT_AGE, MAX_AGE, MIN_SNAPSHOTS, millis_before};

/// So many snapshots past their age are worth an `expire`.
const OLD_SNAPSHOTS: usize = 20;
/// With so many, the metadata file takes a commit about as long as all else.
const MANY_SNAPSHOTS: usize = 250;
const MANY_FILES: usize = 100;

/// Each is a sentence, and whether `expire` deals with it.
pub fn advice(view: &View) -> Result<Vec<(String, bool)>> {
    let (table, mut found) = (view.metadata(), Vec::new());
    let own_age = whole_number(table, MAX_AGE).unwrap_or_default().map(std::time::Duration::from_millis);
    let least: usize = whole_number(table, MIN_SNAPSHOTS).unwrap_or_default().unwrap_or(1);
    let cutoff = millis_before(chrono::Utc::now().timestamp_millis(), own_age.unwrap_or_default().max(DEFAULT_AGE));
    // Each ref keeps its snapshots, and each of those may keep the two side snapshots around it.
    let pinned = 3 * table.refs().len() + 4 * least;
    let (all, old) =
        (table.snapshots().len(), table.snapshots().filter(|snapshot| snapshot.timestamp_ms <= cutoff).count());
    let can_expire = require_collectable(view).is_ok();
    if can_expire && old >= pinned + OLD_SNAPSHOTS {
        found.push((format!("{old} snapshots are past the age at which they expire"), true));
    } else if can_expire && all >= pinned + MANY_SNAPSHOTS {
        let cost = format!("{all} recent snapshots make each commit slower");
        let shorter = own_age.is_some_and(|age| {
            table
                .snapshots()
                .filter(|snapshot| snapshot.timestamp_ms > millis_before(chrono::Utc::now().timestamp_millis(), age))
                .count()
                >= MANY_SNAPSHOTS
        });
        found.push(match shorter {
            true => (format!("{cost}; lower the table property {MAX_AGE}, which keeps them"), false),
            false => (format!("{cost}, and go only if `older_than` is shorter than their age"), true),
        });
    }
    if table.metadata_log().len() >= MANY_FILES && flag(table, DELETES_OLD_METADATA) != Some(true) {
        let settings = format!("{DELETES_OLD_METADATA}=true and write.metadata.previous-versions-max=10");
        found.push((format!("each commit leaves a metadata file behind; set the table properties {settings}"), false));
    }
    if flag(table, MERGES_MANIFESTS) == Some(false)
        && view.main()?.is_some_and(|main| main.manifests.len() >= MANY_FILES)
    {
        found.push((
            format!("each read opens over {MANY_FILES} manifests; set the table property {MERGES_MANIFESTS}=true"),
            false,
        ));
    }
    Ok(found)
}
