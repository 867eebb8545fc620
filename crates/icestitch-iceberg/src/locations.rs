//! Where new files go. Their names keep to what S3 Tables accepts, on every kind of storage.

use icestitch_metadata::TableMetadata;
use icestitch_scan::{COLUMN_FOLDER, PUFFIN_FOLDER};
use icestitch_storage::local_path;
use uuid::Uuid;

use crate::version::flag;

pub struct Locations {
    data: String,
    /// Random folders between the data folder and base files, by which an object store spreads its load.
    spread: String,
    has_partition_folders: bool,
    metadata: String,
    column_files: String,
    blobs: String,
}

impl Locations {
    pub fn of(table: &TableMetadata) -> Self {
        let folder = |property, default| match table.property(property) {
            Some(folder) => folder.trim_end_matches('/').to_owned(),
            None => format!("{}/{default}", table.location().trim_end_matches('/')),
        };
        let (data, metadata) = (folder("write.data.path", "data"), folder("write.metadata.path", "metadata"));
        let (is_spread, bits) = (
            flag(table, "write.object-storage.enabled") == Some(true),
            format!(
                "{:064b}",
                icestitch_scan::Stamp::of(table.uuid()).with_number(table.last_sequence_number()).number() as u64
            ),
        );
        Self {
            // All that is planned on one version has one prefix, so that the files of a write keep their order.
            spread: if is_spread {
                format!("{}/{}/{}/{}/", &bits[44..48], &bits[48..52], &bits[52..56], &bits[56..])
            } else {
                String::new()
            },
            has_partition_folders: !is_spread || flag(table, "write.object-storage.partitioned-paths") != Some(false),
            column_files: format!("{data}/{COLUMN_FOLDER}"),
            blobs: format!("{data}/{PUFFIN_FOLDER}"),
            data,
            metadata,
        }
    }

    /// With column files in a family's folder, and Puffin files too if it `holds_blobs`.
    pub(crate) fn in_family(self, folder: String, holds_blobs: bool) -> Self {
        Self { blobs: if holds_blobs { folder.clone() } else { self.blobs }, column_files: folder, ..self }
    }

    pub fn data_folder(&self) -> &str {
        &self.data
    }

    pub fn metadata_folder(&self) -> &str {
        &self.metadata
    }

    /// A data or delete file of `main`. Files of one commit are read in the order of `ordinal` within a partition.
    pub fn base_file(&self, partition: &str, ordinal: usize, suffix: &str) -> String {
        let partition = if self.has_partition_folders { partition } else { "" };
        let separator = if partition.is_empty() { "" } else { "/" };
        format!("{}/{}{partition}{separator}{ordinal:07}-{}{suffix}.parquet", self.data, self.spread, Uuid::new_v4())
    }

    pub fn column_file(&self) -> String {
        format!("{}/{}.parquet", self.column_files, Uuid::new_v4())
    }

    pub fn puffin(&self) -> String {
        // Any bucket may be a table bucket, whose data folder takes only the extensions of data files.
        let extension = if local_path(&self.blobs).is_some() { "stats" } else { "stats.parquet" };
        format!("{}/{}.{extension}", self.blobs, Uuid::new_v4())
    }

    pub(crate) fn manifest(&self) -> String {
        format!("{}/{}-m0.avro", self.metadata, Uuid::new_v4())
    }

    pub(crate) fn manifest_list(&self, snapshot_id: i64) -> String {
        format!("{}/snap-{snapshot_id}-0-{}.avro", self.metadata, Uuid::new_v4())
    }
}
