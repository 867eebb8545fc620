//! Apache Iceberg table metadata and manifests, decoded only as far as they are needed.
//!
//! The crate reads formats 1 to 3 and writes formats 2 and 3. It does no I/O: bytes go in and bytes come out. A schema
//! stays raw JSON until it is asked for, and a manifest's metrics are decoded only for the columns that are named.
//!
//! ```
//! use icestitch_metadata::{Field, NewTable, Schema, TableMetadata, Type, Update};
//!
//! let schema = Schema::new(vec![Field::required(1, "id", Type::Long)], vec![1]);
//! let table = TableMetadata::create(&NewTable::new(schema, "s3://lake/users"), 0)?;
//!
//! let mut fields = table.current_schema()?.fields().to_vec();
//! fields.push(Field::optional(table.last_column_id() + 1, "score", Type::Double));
//! let updates: Vec<Update> = table.schema_updates(Schema::new(fields, vec![1]))?;
//! let json = table.apply(&updates, Some("s3://lake/users/metadata/0.metadata.json"), 1)?.to_json()?;
//!
//! let schema = TableMetadata::parse(&json)?.current_schema()?;
//! assert_eq!(schema.field_by_name("score").map(|field| field.id), Some(2));
//! # Ok::<(), icestitch_metadata::Error>(())
//! ```

#![forbid(unsafe_code)]

mod avro;
mod expansion;
mod manifest;
mod partition;
mod table;

pub use avro::read_avro;
pub use icestitch_schema::*;
pub use manifest::{
    Content, DataFile, EntryStatus, FieldSummary, FileFormat, ManifestContent, ManifestEntry, ManifestFile,
    MetricsFilter, UNASSIGNED_SEQUENCE_NUMBER, read_manifest, read_manifest_list, write_manifest, write_manifest_list,
};
pub use partition::{PartitionField, PartitionFilter, PartitionSpec, Transform};
pub use table::{
    BlobMetadata, LAST_ADDED, MAIN_BRANCH, MetadataLogEntry, NewTable, PartitionStatisticsFile, RefKind, Requirement,
    Snapshot, SnapshotLogEntry, SnapshotRef, SortField, SortOrder, StatisticsFile, TableMetadata, Update,
};
