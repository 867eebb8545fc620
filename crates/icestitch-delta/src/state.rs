//! What the actions up to one version add up to.

use std::collections::BTreeMap;
use std::sync::Arc;

use icestitch_lake::{Description, Version};
use icestitch_scan::schema::Field;
use icestitch_scan::{BaseFile, Error, Result, Workers};
use icestitch_storage::Storage;

use crate::actions::{Action, FileAction, Metadata, Protocol};
use crate::{columns, files};

const NEWEST_READER_VERSION: u32 = 3;
/// A column of variants is refused when it is read.
const READER_FEATURES: [&str; 9] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
];

#[derive(Clone, Default)]
pub(crate) struct State {
    protocol: Option<Arc<Protocol>>,
    metadata: Option<Arc<Metadata>>,
    /// By their paths, and then the identities of their deletion vectors.
    files: BTreeMap<(String, Option<String>), Arc<FileAction>>,
}

impl State {
    /// The order of the actions within one commit means nothing.
    pub(crate) fn apply(&mut self, actions: Vec<Action>, table: &str) {
        let key =
            |file: &FileAction| (file.path_in(table), file.deletion_vector.as_ref().map(|vector| vector.identity()));
        for removed in actions.iter().filter_map(|action| action.remove.as_ref()) {
            self.files.remove(&key(removed));
        }
        for Action { add, meta_data, protocol, .. } in actions {
            self.files.extend(add.map(|add| (key(&add), Arc::new(add))));
            self.metadata = meta_data.map(Arc::new).or(self.metadata.take());
            self.protocol = protocol.map(Arc::new).or(self.protocol.take());
        }
    }
}

pub(crate) struct Snapshot {
    pub(crate) state: State,
    /// The end of its commit's file, which tells it from the same version of a table that was made again.
    pub(crate) mark: Option<Vec<u8>>,
    description: Description,
    partitioned_by: Vec<String>,
    storage: Storage,
    table: String,
}

impl Snapshot {
    pub(crate) fn new(
        state: State,
        number: i64,
        mark: Option<Vec<u8>>,
        storage: &Storage,
        table: &str,
    ) -> Result<Self> {
        let lacking = || Error::corrupt(table, "its log has no protocol or no metadata");
        let (protocol, metadata) = state.protocol.as_ref().zip(state.metadata.as_ref()).ok_or_else(lacking)?;
        let unknown =
            protocol.reader_features.iter().flatten().find(|feature| !READER_FEATURES.contains(&feature.as_str()));
        let newer = Some(protocol.min_reader_version).filter(|version| *version > NEWEST_READER_VERSION);
        if let Some(need) =
            unknown.map(|feature| format!("feature {feature}")).or(newer.map(|version| format!("version {version}")))
        {
            return Err(Error::Unsupported(format!("the Delta table needs the reader {need}, which icestitch lacks")));
        }
        let set = metadata.configuration.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        let properties: BTreeMap<String, String> = set.collect();
        let can_map = protocol.min_reader_version == 2
            || protocol.reader_features.iter().flatten().any(|feature| feature == "columnMapping");
        let mode = properties
            .get("delta.columnMapping.mode")
            .filter(|_| can_map)
            .map_or("none".into(), |mode| mode.to_lowercase());
        let columns = columns::parse(&metadata.schema_string, &mode, table)?;
        let description = Description { number, identity: metadata.id.clone(), properties, columns };
        let (partitioned_by, storage, table) = (metadata.partition_columns.clone(), storage.clone(), table.to_owned());
        Ok(Self { state, mark, description, partitioned_by, storage, table })
    }
}

impl Version for Snapshot {
    fn description(&self) -> &Description {
        &self.description
    }

    fn files(&self, fields: &[Field]) -> Result<Vec<BaseFile>> {
        let columns = || self.description.columns.iter().zip(fields);
        let reader = files::Reader {
            storage: &self.storage,
            table: &self.table,
            fields: columns().map(|(column, field)| (column.stored_name.as_str(), field)).collect(),
            partitioned_by: columns()
                .filter(|(column, _)| self.partitioned_by.iter().any(|name| name.eq_ignore_ascii_case(&column.name)))
                .collect(),
        };
        let workers = if self.storage.is_local(&self.table) { Workers::computing() } else { Workers::waiting() };
        workers.map(&Vec::from_iter(self.state.files.values()), |add| reader.file(add))
    }
}
