//! Opens a table of any format from its files.

use std::collections::BTreeMap;

use icestitch_iceberg::{BRANCH, Handle};
use icestitch_lake::{FOLDER_PROPERTY, Format, Lake};
use icestitch_metadata::MAIN_BRANCH;
use icestitch_scan::{Error, InputKind, Result};
use icestitch_storage::{Storage, local_path, normalize};

use crate::table::DIALECT;

type Find = fn(&Storage, &str) -> Result<Option<Box<dyn Format>>>;

const FORMATS: &[Find] = &[
    #[cfg(feature = "delta")]
    |storage, table| Ok(icestitch_delta::Delta::find(storage, table)?.map(|found| Box::new(found) as _)),
    #[cfg(feature = "hudi")]
    |storage, table| Ok(icestitch_hudi::Hudi::find(storage, table)?.map(|found| Box::new(found) as _)),
];

/// Iceberg comes first, in a folder that has the metadata of several formats.
pub(crate) fn open(location: &str, properties: BTreeMap<String, String>) -> Result<Handle> {
    let no_table = match Handle::open(location, properties.clone(), DIALECT) {
        Err(Error::Input(mistake)) if mistake.kind() == InputKind::NoSuchTable => Error::Input(mistake),
        outcome => return outcome,
    };
    let (table, folder) = (absolute(location), properties.get(FOLDER_PROPERTY).map(|folder| absolute(folder)));
    let storage = Storage::new(properties);
    let format = FORMATS.iter().find_map(|find| find(&storage, &table).transpose()).ok_or(no_table)??;
    let lake =
        Lake::new(format, &table, storage, folder.as_deref(), |columns, sql, now| DIALECT.filter(columns, sql, now));
    Handle::of_lake(lake, DIALECT)
}

/// A handle outlives this process's current folder.
fn absolute(location: &str) -> String {
    let real = local_path(location).and_then(|path| path.canonicalize().ok());
    real.map_or_else(|| normalize(location), |path| path.display().to_string()).trim_end_matches('/').to_owned()
}

/// What [`Table::describe`](crate::Table::describe) returns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// `Iceberg`, `Delta Lake` or `Hudi`.
    pub format: &'static str,
    /// That of an Iceberg table.
    pub format_version: Option<u8>,
    /// Tells it from another table at the same place.
    pub identity: String,
    /// Its folder.
    pub location: String,
    /// Text that opens this version without a catalog, even once its metadata file is gone.
    pub address: String,
    /// Its properties.
    pub properties: BTreeMap<String, String>,
}

pub(crate) fn describe(table: &Handle) -> Result<Description> {
    let loaded = table.loaded()?;
    let metadata = &loaded.metadata;
    let (format, format_version, identity, properties) = match table.lake() {
        Some(lake) => lake.current().map(|now| {
            (lake.format(), None, now.description().identity.clone(), now.description().properties.clone())
        })?,
        None => ("Iceberg", Some(metadata.format_version()), metadata.uuid().to_owned(), metadata.properties().clone()),
    };
    let address = loaded.address(&[MAIN_BRANCH, BRANCH]);
    Ok(Description { format, format_version, identity, location: metadata.location().to_owned(), address, properties })
}
