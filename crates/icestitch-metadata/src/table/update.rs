//! The changes that our commits make. Their JSON is the REST catalog's `TableUpdate`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Snapshot, SnapshotRef, StatisticsFile};
use crate::{PartitionSpec, Schema};

/// In place of an id, names the schema or the spec that the same commit added last.
pub const LAST_ADDED: i32 = -1;

/// One change to a table's metadata.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
#[non_exhaustive]
pub enum Update {
    /// Raises the format version.
    UpgradeFormatVersion {
        /// The new version.
        format_version: u8,
    },
    /// Adds a schema, unless the table has an equal one. See [`crate::TableMetadata::schema_updates`].
    AddSchema {
        /// The schema. The table chooses its id.
        schema: Arc<Schema>,
        /// The highest field id ever assigned. Older REST servers require it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        last_column_id: Option<i32>,
    },
    /// Makes a schema current.
    SetCurrentSchema {
        /// Its id, or [`LAST_ADDED`].
        schema_id: i32,
    },
    /// Removes schemas other than the current one.
    RemoveSchemas {
        /// Their ids.
        schema_ids: Vec<i32>,
    },
    /// Adds a partition spec, unless the table has an equal one.
    AddSpec {
        /// The spec. The table chooses its id.
        spec: PartitionSpec,
    },
    /// Removes partition specs other than the default one.
    RemovePartitionSpecs {
        /// Their ids.
        spec_ids: Vec<i32>,
    },
    /// Chooses the spec for new files.
    SetDefaultSpec {
        /// Its id, or [`LAST_ADDED`].
        spec_id: i32,
    },
    /// Adds a snapshot, and moves no branch.
    AddSnapshot {
        /// The snapshot.
        snapshot: Snapshot,
    },
    /// Creates or replaces a branch or a tag, with its retention settings.
    SetSnapshotRef {
        /// Its name.
        ref_name: String,
        /// What it becomes.
        #[serde(flatten)]
        reference: SnapshotRef,
    },
    /// Removes snapshots, with their statistics and the references to them.
    RemoveSnapshots {
        /// Their ids.
        snapshot_ids: Vec<i64>,
    },
    /// Removes a branch or a tag.
    RemoveSnapshotRef {
        /// Its name.
        ref_name: String,
    },
    /// Adds or replaces properties.
    SetProperties {
        /// The properties.
        updates: BTreeMap<String, String>,
    },
    /// Removes properties.
    RemoveProperties {
        /// Their names.
        removals: Vec<String>,
    },
    /// Adds or replaces the statistics file of a snapshot.
    SetStatistics {
        /// The same as `statistics.snapshot_id`. Older REST servers require it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        snapshot_id: Option<i64>,
        /// The file.
        statistics: StatisticsFile,
    },
    /// Removes the statistics file of a snapshot.
    RemoveStatistics {
        /// The snapshot.
        snapshot_id: i64,
    },
}
