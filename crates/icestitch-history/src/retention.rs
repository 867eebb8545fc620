//! Decides which snapshots and schemas `expire` keeps.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use icestitch_iceberg::{
    BRANCH, Change, DETACHED, History, SideVersions, State, View, side_of, tagged_side, whole_number,
};
use icestitch_metadata::{MAIN_BRANCH, RefKind, Snapshot, TableMetadata};
use icestitch_scan::{ReadContext, Result};

pub(crate) const DEFAULT_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
pub(crate) const MAX_AGE: &str = "history.expire.max-snapshot-age-ms";
pub(crate) const MIN_SNAPSHOTS: &str = "history.expire.min-snapshots-to-keep";

/// Which versions stay, besides the newest and those that tags and branches name.
#[derive(Clone, Copy)]
pub(crate) enum Keep {
    /// Those up to this age or a default, and those that the table's own settings keep.
    Age(Option<Duration>),
    /// Just those from this one on.
    Since(i64),
}

pub(crate) struct Retention {
    pub(crate) snapshots: HashSet<i64>,
    /// How many of those are kept only because `sync` has yet to follow the rows that they moved.
    pub(crate) awaiting_sync: usize,
    /// What was made at this time or before is old enough to go.
    pub(crate) cutoff_ms: i64,
}

pub(crate) fn millis_before(now_ms: i64, age: Duration) -> i64 {
    now_ms.saturating_sub(i64::try_from(age.as_millis()).unwrap_or(i64::MAX))
}

impl Retention {
    pub(crate) fn of(view: &Arc<View>, keep: Keep, now_ms: i64) -> Result<Self> {
        let table = view.metadata();
        let (cutoff_ms, first) = match keep {
            Keep::Age(age) => (
                millis_before(
                    now_ms,
                    age.max(whole_number(table, MAX_AGE)?.map(Duration::from_millis)).unwrap_or(DEFAULT_AGE),
                ),
                None,
            ),
            Keep::Since(version) => (now_ms, Some(version)),
        };
        let least = whole_number(table, MIN_SNAPSHOTS)?.unwrap_or(1);
        let is_recent =
            |any: &&Snapshot| first.map_or(any.timestamp_ms > cutoff_ms, |first| any.sequence_number >= first);
        // Versions must stay readable. The head of `main` is not one if the side branch has moved on since.
        let mut versions: Vec<&Snapshot> = table.snapshots().filter(is_recent).collect();
        if versions.len() == table.snapshots().len() {
            return Ok(Self { snapshots: versions.iter().map(|any| any.id).collect(), awaiting_sync: 0, cutoff_ms });
        }
        let side_head = view.side().map(|side| &side.snapshot);
        // After a rollback, the side branch's own `main` is another one, which `restore` is offered to go back to.
        let mut pairs = vec![(view.main_id(), side_head), (None, side_head)];
        let mut snapshots = HashSet::default();
        for (name, reference) in table.refs() {
            snapshots.insert(reference.snapshot_id);
            let own_cutoff =
                reference.max_snapshot_age_ms.map_or(cutoff_ms, |age| cutoff_ms.min(now_ms.saturating_sub(age)));
            let least = match reference.kind {
                RefKind::Tag => 1,
                _ => reference.min_snapshots_to_keep.map_or(least, |least| least as usize).max(1),
            };
            if let Some(side) = tagged_side(table, name) {
                pairs.push((Some(reference.snapshot_id), Some(side)));
                continue;
            }
            let line = table.ancestors(reference.snapshot_id).enumerate();
            let kept = line.take_while(|(back, old)| {
                *back == 0
                    || first.is_none()
                        && (*back < least || old.timestamp_ms > own_cutoff && reference.kind != RefKind::Tag)
            });
            versions.extend(kept.map(|(_, old)| old).skip(usize::from([MAIN_BRANCH, BRANCH].contains(&name.as_str()))));
        }

        let mut sides: Vec<&Snapshot> = table.snapshots().filter(|side| SideVersions::of(side).is_some()).collect();
        sides.sort_unstable_by_key(|side| side.sequence_number);
        for version in versions {
            snapshots.insert(version.id);
            if SideVersions::of(version).is_some() {
                pairs.push((None, Some(version)));
            } else if let Ok(Some(side)) = side_of(table, version) {
                // The next side snapshot is the proof of which one applied.
                let next = sides.get(sides.partition_point(|next| next.sequence_number < version.sequence_number));
                pairs.extend([(Some(version.id), Some(side)), (None, Some(side)), (None, next.copied())]);
            }
        }
        snapshots.extend(pairs.iter().filter_map(|(_, side)| Some((*side)?.id)));

        let mut pairs: Vec<_> = pairs.into_iter().filter_map(|(main, side)| Some((main, side?))).collect();
        pairs.sort_unstable_by_key(|(main, side)| (side.id, *main));
        pairs.dedup_by_key(|(main, side)| (side.id, *main));
        let by_side: Vec<_> = pairs.chunk_by(|a, b| a.1.id == b.1.id).collect();
        // A detach is the only proof that the versions before it had a side snapshot.
        let kept: Vec<i64> =
            table.snapshots().filter(|any| snapshots.contains(&any.id)).map(|any| any.sequence_number).collect();
        let is_proof = |detach: &&Snapshot| {
            let first = detach.summary.get(DETACHED).and_then(|range| range.split_once('-')?.0.parse::<i64>().ok());
            first.is_some_and(|first| kept.iter().any(|version| (first..detach.sequence_number).contains(version)))
        };
        snapshots.extend(table.snapshots().filter(is_proof).map(|detach| detach.id));
        let before = snapshots.len();
        let needed = view.readers().map(&by_side, |pairs| history_needed(view, pairs, &snapshots))?;
        snapshots.extend(needed.into_iter().flatten());
        Ok(Self { awaiting_sync: snapshots.len() - before, snapshots, cutoff_ms })
    }
}

/// The snapshots of `main` by which rows are followed, when one side snapshot is read with each of these.
///
/// It may leave out those that are `kept` anyway.
fn history_needed(view: &View, pairs: &[(Option<i64>, &Snapshot)], kept: &HashSet<i64>) -> Result<Vec<i64>> {
    let view = Arc::new(View::current_with(view.table().clone(), view.dialect, Some(pairs[0].1))?);
    let root = view.root()?;
    let reconciled: HashSet<i64> = root.column_sets.iter().map(|set| set.reconciled).collect();
    let mut needed = HashSet::default();
    for main in pairs.iter().filter_map(|(main, _)| main.or(root.main)) {
        for from in &reconciled {
            let steps = History::between(view.metadata(), *from, main).line;
            if steps.iter().any(|step| !kept.contains(&step.id) && !needed.contains(&step.id))
                && !Change::between(&State::load(&view, *from)?, &State::load(&view, main)?)?.is_one_sided()
            {
                needed.extend(steps.iter().map(|step| step.id));
            }
        }
    }
    Ok(needed.into_iter().collect())
}

/// The schemas that no kept snapshot, partition spec or equality delete needs.
pub(crate) fn unused_schemas(table: &TableMetadata, kept: &HashSet<i64>, compared: &HashSet<i32>) -> Result<Vec<i32>> {
    let snapshots = table.snapshots().filter(|snapshot| kept.contains(&snapshot.id));
    let mut used: HashSet<i32> = snapshots.filter_map(|snapshot| snapshot.schema_id).collect();
    used.insert(table.current_schema_id());
    used.extend(table.specs().iter().filter_map(|spec| Some(table.schema_for_spec(spec).ok()?.id())));
    for field in compared {
        let mut schemas = [table.current_schema_id()].into_iter().chain(table.schema_ids().rev());
        used.extend(schemas.find(|id| table.schema(*id).is_ok_and(|schema| schema.field_by_id(*field).is_some())));
    }
    Ok(table.schema_ids().filter(|id| !used.contains(id)).collect())
}
