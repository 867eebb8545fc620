//! One table of a catalog that the program around us is connected to.

use std::sync::Arc;

use icestitch_metadata::{NewTable, Requirement};
use icestitch_storage::Storage;
use serde_json::json;

use crate::address::Address;
use crate::backend::{Backend, Commit, swap, unless_refused};
use crate::{Error, LoadedTable, Result, TableName, table};

/// An engine's own access to one table, such as Iceberg's `TableOperations`.
pub trait HostTable: Send + Sync {
    /// The metadata file that is current now.
    fn metadata_location(&self) -> Result<String>;

    /// Applies the JSON of a REST catalog's `UpdateTableRequest`, and returns the new metadata file.
    ///
    /// Unless a REST server checks the requirements, it must be an [`Error::Conflict`] if `base` is no longer current.
    fn commit(&self, base: &str, request: &str) -> Result<String>;
}

pub(crate) struct Hosted(pub(crate) Arc<dyn HostTable>);

fn left_to_the_host<T>() -> Result<T> {
    Err(Error::Invalid("this catalog belongs to another engine, which creates, lists and drops its tables".into()))
}

impl Backend for Hosted {
    fn load(&self, storage: &Storage, _: &TableName, known: Option<&LoadedTable>) -> Result<LoadedTable> {
        let location = self.0.metadata_location()?;
        known
            .filter(|known| known.metadata_location == Address::parse(&location).file)
            .cloned()
            .map_or_else(|| table::read(storage, location), Ok)
    }

    fn commit(&self, storage: &Storage, name: &TableName, commit: Commit<'_>) -> Result<LoadedTable> {
        let mut requirements = commit.requirements.to_vec();
        requirements.push(Requirement::AssertTableUuid { uuid: commit.base.metadata.uuid().to_owned() });
        requirements.dedup();
        let request = json!({"requirements": requirements, "updates": commit.updates}).to_string();
        let base = &commit.base.metadata_location;
        let is_stale = || self.0.metadata_location().is_ok_and(|now| now != *base);
        let location = unless_refused(is_stale, || swap(storage, name, || self.0.commit(base, &request)))?;
        table::read(storage, location).map_err(Error::unknown)
    }

    fn exists(&self, _: &TableName) -> Result<bool> {
        left_to_the_host()
    }

    fn create(&self, _: &Storage, _: &TableName, _: NewTable) -> Result<LoadedTable> {
        left_to_the_host()
    }

    fn register(&self, _: &Storage, _: &TableName, _: LoadedTable) -> Result<LoadedTable> {
        left_to_the_host()
    }

    fn drop_table(&self, _: &TableName) -> Result<()> {
        left_to_the_host()
    }

    fn rename(&self, _: &TableName, _: &TableName) -> Result<()> {
        left_to_the_host()
    }

    fn namespaces(&self, _: &[String]) -> Result<Vec<Vec<String>>> {
        left_to_the_host()
    }

    fn tables(&self, _: &[String]) -> Result<Vec<TableName>> {
        left_to_the_host()
    }
}
