//! Creating a table's metadata and applying commits to it, by the rules of Iceberg's Java library.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::{
    LAST_ADDED, MAIN_BRANCH, MAX_FORMAT_VERSION, MetadataLogEntry, RefKind, Snapshot, SnapshotLogEntry, SnapshotRef,
    SortOrder, StoredSchema, TableMetadata, Update,
};
use crate::{OtherKeys, PartitionSpec, Result, Schema, conflict, invalid, unsupported};

const PREVIOUS_VERSIONS_MAX: &str = "write.metadata.previous-versions-max";
const DEFAULT_PREVIOUS_VERSIONS_MAX: i64 = 100;

/// What a table is created from.
#[derive(Debug, Clone)]
pub struct NewTable {
    /// Its columns. [`TableMetadata::create`] keeps their ids, and a REST server may assign others.
    pub schema: Schema,
    /// Its partitioning.
    pub spec: PartitionSpec,
    /// Its folder.
    pub location: String,
    /// Its properties.
    pub properties: BTreeMap<String, String>,
    /// 2 or 3.
    pub format_version: u8,
}

impl NewTable {
    /// An unpartitioned table of format 2 with no properties.
    pub fn new(schema: Schema, location: impl Into<String>) -> Self {
        let (spec, properties) = Default::default();
        Self { schema, spec, location: location.into(), properties, format_version: 2 }
    }
}

impl TableMetadata {
    /// The first metadata of a table, with a random UUID.
    pub fn create(table: &NewTable, now_ms: i64) -> Result<Self> {
        let NewTable { schema, spec, location, properties, format_version } = table.clone();
        if !(2..=MAX_FORMAT_VERSION).contains(&format_version) {
            return Err(invalid!("a new table has format version 2 or 3, not {format_version}"));
        }
        schema.validate(format_version)?;
        spec.validate(&schema)?;
        let spec = PartitionSpec { id: 0, ..spec };
        Ok(Self {
            format_version,
            uuid: uuid::Uuid::new_v4().to_string(),
            location: location.trim_end_matches('/').to_owned(),
            last_updated_ms: now_ms,
            last_column_id: schema.highest_field_id(),
            last_partition_id: spec.highest_field_id(),
            schemas: vec![StoredSchema::new(Arc::new(schema.with_id(0)))?],
            specs: vec![spec.clone()],
            default_spec: spec,
            sort_orders: vec![SortOrder::default()],
            properties,
            ..Self::default()
        })
    }

    /// The metadata after a commit. `previous_location` is the file that `self` was read from, for the metadata log.
    ///
    /// A snapshot whose sequence number or row ids another commit has taken gives
    /// [`Error::Conflict`](crate::Error::Conflict), whether or not it has a parent.
    pub fn apply(&self, updates: &[Update], previous_location: Option<&str>, now_ms: i64) -> Result<Self> {
        let mut commit = Commit { table: self.clone(), ..Commit::default() };
        // Java refuses to load a table whose logs run backwards by over a minute, which a slow clock could cause.
        commit.table.last_updated_ms = now_ms.max(self.last_updated_ms);
        updates.iter().try_for_each(|update| commit.apply(update))?;
        let mut table = commit.finish();
        if table.current_schema_id != self.current_schema_id || table.default_spec.id != self.default_spec.id {
            table.check_sources()?;
        }
        if let Some(location) = previous_location {
            table.log_previous_file(location, self.last_updated_ms);
        }
        Ok(table)
    }

    fn check_sources(&self) -> Result<()> {
        let schema = self.current_schema()?;
        self.default_spec.validate(&schema)?;
        let keys = self.sort_order(self.default_sort_order_id).into_iter().flat_map(|order| &order.fields);
        match keys.filter_map(|key| key.source_id).find(|id| schema.field_by_id(*id).is_none()) {
            Some(id) => Err(invalid!("the schema lacks field {id}, which the table is sorted by")),
            None => Ok(()),
        }
    }

    fn log_previous_file(&mut self, location: &str, timestamp_ms: i64) {
        let limit = self.property(PREVIOUS_VERSIONS_MAX).and_then(|limit| limit.trim().parse().ok());
        let limit = usize::try_from(limit.unwrap_or(DEFAULT_PREVIOUS_VERSIONS_MAX)).unwrap_or(0).max(1);
        self.metadata_log.push(MetadataLogEntry {
            timestamp_ms,
            metadata_file: location.into(),
            other: OtherKeys::new(),
        });
        self.metadata_log.drain(..self.metadata_log.len().saturating_sub(limit));
    }
}

#[derive(Default)]
struct Commit {
    table: TableMetadata,
    last_schema: Option<i32>,
    last_spec: Option<i32>,
    added_snapshots: HashSet<i64>,
    newest_removed_ms: Option<i64>,
}

impl Commit {
    fn apply(&mut self, update: &Update) -> Result<()> {
        let table = &mut self.table;
        match update {
            Update::UpgradeFormatVersion { format_version } => self.upgrade(*format_version)?,
            Update::AddSchema { schema, last_column_id } => self.add_schema(schema, *last_column_id)?,
            Update::SetCurrentSchema { schema_id } => {
                let id = resolve(*schema_id, self.last_schema, "schema")?;
                table.current_schema_id = table.schema(id)?.id();
            }
            Update::RemoveSchemas { schema_ids } => {
                let ids: HashSet<_> = schema_ids.iter().collect();
                if ids.contains(&table.current_schema_id) {
                    return Err(invalid!("cannot remove the current schema"));
                }
                table.schemas.retain(|schema| !ids.contains(&schema.id));
            }
            Update::AddSpec { spec } => self.add_spec(spec)?,
            Update::RemovePartitionSpecs { spec_ids } if spec_ids.contains(&table.default_spec.id) => {
                return Err(invalid!("cannot remove the default partition spec"));
            }
            Update::RemovePartitionSpecs { spec_ids } => table.specs.retain(|spec| !spec_ids.contains(&spec.id)),
            Update::SetDefaultSpec { spec_id } => {
                let id = resolve(*spec_id, self.last_spec, "partition spec")?;
                table.default_spec = table.spec(id).ok_or_else(|| invalid!("there is no partition spec {id}"))?.clone();
            }
            Update::AddSnapshot { snapshot } => self.add_snapshot(snapshot)?,
            Update::SetSnapshotRef { ref_name, reference } => self.set_ref(ref_name, reference)?,
            Update::RemoveSnapshots { snapshot_ids } => {
                // The lists follow once, at the end, since clients send one update for each snapshot.
                for id in snapshot_ids {
                    let made_ms = table.snapshots_by_id.remove(id).map(|removed| removed.timestamp_ms);
                    self.newest_removed_ms = self.newest_removed_ms.max(made_ms);
                }
                let ids: HashSet<_> = snapshot_ids.iter().collect();
                table.statistics.retain(|file| !ids.contains(&file.snapshot_id));
                table.partition_statistics.retain(|file| !ids.contains(&file.snapshot_id));
                table.refs.retain(|_, reference| !ids.contains(&reference.snapshot_id));
            }
            Update::RemoveSnapshotRef { ref_name } => drop(table.refs.remove(ref_name)),
            Update::SetProperties { updates } => table.properties.extend(updates.clone()),
            Update::RemoveProperties { removals } => table.properties.retain(|name, _| !removals.contains(name)),
            Update::SetStatistics { statistics, .. } => {
                table.statistics.retain(|file| file.snapshot_id != statistics.snapshot_id);
                table.statistics.push(statistics.clone());
            }
            Update::RemoveStatistics { snapshot_id } => {
                table.statistics.retain(|file| file.snapshot_id != *snapshot_id)
            }
        }
        Ok(())
    }

    fn upgrade(&mut self, version: u8) -> Result<()> {
        let table = &mut self.table;
        if version > MAX_FORMAT_VERSION {
            return Err(unsupported!("format version {version} is not supported: the highest is {MAX_FORMAT_VERSION}"));
        }
        if version < table.format_version {
            return Err(invalid!("cannot lower the format version from {} to {version}", table.format_version));
        }
        if version >= 2 && table.uuid.is_empty() {
            table.uuid = uuid::Uuid::new_v4().to_string();
        }
        table.format_version = version;
        Ok(())
    }

    fn add_schema(&mut self, schema: &Arc<Schema>, last_column_id: Option<i32>) -> Result<()> {
        let table = &mut self.table;
        schema.validate(table.format_version)?;
        let id = match table.find_schema(schema)? {
            Some(id) => id,
            None => {
                let id = table.next_schema_id();
                let numbered =
                    if schema.id() == id { Arc::clone(schema) } else { Schema::clone(schema).with_id(id).into() };
                table.schemas.push(StoredSchema::new(numbered)?);
                id
            }
        };
        table.last_column_id = table.last_column_id.max(schema.highest_field_id()).max(last_column_id.unwrap_or(0));
        self.last_schema = Some(id);
        Ok(())
    }

    fn add_spec(&mut self, spec: &PartitionSpec) -> Result<()> {
        let table = &mut self.table;
        if let Some(equal) = table.specs.iter().find(|known| known.same_as(spec)) {
            self.last_spec = Some(equal.id);
            return Ok(());
        }
        if !spec.fields.is_empty() {
            spec.validate(&*table.current_schema()?)?;
        }
        let id = table.specs.iter().map(|known| known.id.saturating_add(1)).fold(0, i32::max);
        table.last_partition_id = table.last_partition_id.max(spec.highest_field_id());
        table.specs.push(PartitionSpec { id, ..spec.clone() });
        self.last_spec = Some(id);
        Ok(())
    }

    fn add_snapshot(&mut self, snapshot: &Snapshot) -> Result<()> {
        let table = &mut self.table;
        let Snapshot { id, sequence_number, .. } = *snapshot;
        if table.format_version == 1 {
            return Err(unsupported!("a table of format version 1 is read-only: upgrade it to version 2 first"));
        }
        if table.snapshot(id).is_some() {
            return Err(invalid!("the table already has snapshot {id}"));
        }
        if snapshot.manifest_list.is_none() || snapshot.operation().is_none() {
            return Err(invalid!("snapshot {id} needs a manifest list, and an operation in its summary"));
        }
        if sequence_number <= table.last_sequence_number {
            let last = table.last_sequence_number;
            return Err(conflict!(
                "a new snapshot has the sequence number {sequence_number}, and the table is at {last}"
            ));
        }
        if table.format_version >= 3 {
            let rows = snapshot.first_row_id.zip(snapshot.added_rows.filter(|rows| *rows >= 0));
            let (first, next) = rows
                .and_then(|(first, rows)| Some((first, first.checked_add(rows)?)))
                .ok_or_else(|| invalid!("snapshot {id} needs first-row-id and added-rows in format version 3"))?;
            if first < table.next_row_id {
                return Err(conflict!(
                    "a new snapshot starts at row id {first}, and the table is at {}",
                    table.next_row_id
                ));
            }
            table.next_row_id = next;
        }
        table.last_sequence_number = sequence_number;
        table.last_updated_ms = table.last_updated_ms.max(snapshot.timestamp_ms);
        let snapshot = Arc::new(snapshot.clone());
        table.snapshots.push(Arc::clone(&snapshot));
        table.snapshots_by_id.insert(id, snapshot);
        self.added_snapshots.insert(id);
        Ok(())
    }

    fn set_ref(&mut self, name: &str, reference: &SnapshotRef) -> Result<()> {
        let table = &mut self.table;
        let snapshot_id = reference.snapshot_id;
        let snapshot = table.snapshot(snapshot_id);
        let made_ms =
            snapshot.ok_or_else(|| invalid!("cannot set {name:?} to the unknown snapshot {snapshot_id}"))?.timestamp_ms;
        if name == MAIN_BRANCH && reference.kind == RefKind::Tag {
            return Err(invalid!("{MAIN_BRANCH:?} must be a branch, not a tag"));
        }
        let mut reference = reference.clone();
        let before = table.refs.remove(name);
        let moved = before.as_ref().is_none_or(|before| before.snapshot_id != snapshot_id);
        for (key, value) in before.into_iter().flat_map(|before| before.other) {
            reference.other.entry(key).or_insert(value);
        }
        table.refs.insert(name.into(), reference);

        if name == MAIN_BRANCH && moved {
            // No reader saw a head that the same commit replaces.
            table.snapshot_log.pop_if(|last| self.added_snapshots.contains(&last.snapshot_id));
            let changed_ms = if self.added_snapshots.contains(&snapshot_id) { made_ms } else { table.last_updated_ms };
            let timestamp_ms = table.snapshot_log.last().map_or(changed_ms, |last| last.timestamp_ms.max(changed_ms));
            table.snapshot_log.push(SnapshotLogEntry { timestamp_ms, snapshot_id, other: OtherKeys::new() });
        }
        Ok(())
    }

    fn finish(self) -> TableMetadata {
        let mut table = self.table;
        if let Some(removed_ms) = self.newest_removed_ms {
            // These files describe versions that no longer read.
            table.metadata_log.retain(|entry| entry.timestamp_ms > removed_ms);
            let kept = &table.snapshots_by_id;
            table.snapshots.retain(|snapshot| kept.get(&snapshot.id).is_some_and(|kept| Arc::ptr_eq(kept, snapshot)));
            // A log with a gap would name the wrong head for the times in the gap.
            if let Some(gap) = table.snapshot_log.iter().rposition(|entry| !kept.contains_key(&entry.snapshot_id)) {
                table.snapshot_log.drain(..=gap);
            }
        }
        table
    }
}

fn resolve(id: i32, last_added: Option<i32>, what: &str) -> Result<i32> {
    if id == LAST_ADDED {
        last_added.ok_or_else(|| invalid!("cannot use the last added {what}, because the commit adds none"))
    } else {
        Ok(id)
    }
}
