//! What each kind of catalog provides.

use std::sync::Arc;

use icestitch_metadata::{NewTable, Requirement, Update};
use icestitch_storage::{Operation, Phase, Properties, Storage};

use crate::error::CHANGED;
use crate::options::{Kind, redact};
use crate::{Error, LoadedTable, Result, TableName};

/// Runs the one request that changes what `name` refers to, between the hooks of `storage`.
pub(crate) fn swap<T>(storage: &Storage, name: &TableName, request: impl FnOnce() -> Result<T>) -> Result<T> {
    let name = name.to_string();
    storage.run_hooks(Operation::Commit, Phase::Before, &name)?;
    let output = request()?;
    storage.run_hooks(Operation::Commit, Phase::After, &name).map_err(Error::unknown)?;
    Ok(output)
}

/// Connects to a catalog, if this build has its kind. A REST server adds its own settings to `properties`.
pub(crate) fn connect(kind: Kind, name: String, properties: &mut Properties) -> Result<Arc<dyn Backend>> {
    let place = format!("the catalog {}", properties.get("uri").map(|uri| redact(uri)).unwrap_or_default());
    #[allow(unreachable_patterns, reason = "each of the last arms is reached only when its feature is off")]
    match kind {
        #[cfg(feature = "sqlite")]
        Kind::Sqlite(file) => crate::sql::connect(crate::sql::Sqlite::new(file, properties)?, name, properties),
        #[cfg(feature = "postgres")]
        Kind::Postgres(uri) => crate::sql::connect(crate::sql::Postgres::new(&uri, properties)?, name, properties),
        #[cfg(feature = "rest")]
        Kind::Rest => Ok(Arc::new(crate::rest::RestCatalog::connect(properties)?)),
        Kind::Sqlite(_) => Err(Error::not_built(place, "sqlite")),
        Kind::Postgres(_) => Err(Error::not_built(place, "postgres")),
        Kind::Rest => Err(Error::not_built(place, "rest")),
    }
}

pub(crate) struct Commit<'a> {
    pub base: &'a LoadedTable,
    pub requirements: &'a [Requirement],
    pub updates: &'a [Update],
}

pub(crate) trait Backend: Send + Sync {
    /// Loads a table, reusing `known` as far as it is still current.
    fn load(&self, storage: &Storage, name: &TableName, known: Option<&LoadedTable>) -> Result<LoadedTable>;
    fn exists(&self, name: &TableName) -> Result<bool>;
    fn create(&self, storage: &Storage, name: &TableName, table: NewTable) -> Result<LoadedTable>;
    /// A catalog that cannot leave the creation to the first commit creates the table now.
    fn stage(&self, storage: &Storage, name: &TableName, table: NewTable) -> Result<LoadedTable> {
        self.create(storage, name, table)
    }
    fn register(&self, storage: &Storage, name: &TableName, table: LoadedTable) -> Result<LoadedTable>;
    fn commit(&self, storage: &Storage, name: &TableName, commit: Commit<'_>) -> Result<LoadedTable>;
    fn drop_table(&self, name: &TableName) -> Result<()>;
    fn rename(&self, from: &TableName, to: &TableName) -> Result<()>;
    /// The namespaces one level below `parent`, each with all of its levels.
    fn namespaces(&self, parent: &[String]) -> Result<Vec<Vec<String>>>;
    fn tables(&self, namespace: &[String]) -> Result<Vec<TableName>>;
}

/// Sends a commit. A conflict that comes again and again while the table stays the same is a refusal.
pub(crate) fn unless_refused<T>(is_stale: impl Fn() -> bool, mut send: impl FnMut() -> Result<T>) -> Result<T> {
    // Some catalogs report a conflict while another commit is still under way.
    let mut pauses_ms = [50, 400].into_iter();
    loop {
        match (send(), pauses_ms.next()) {
            (Err(Error::Conflict(_)), Some(pause)) if !is_stale() => {
                std::thread::sleep(std::time::Duration::from_millis(pause))
            }
            (Err(Error::Conflict(cause)), None) if !is_stale() => {
                let cause = cause.split_once(CHANGED).map_or(&*cause, |(_, said)| said);
                return Err(Error::Failed(format!(
                    "the catalog refuses the commit, though the table has not changed: {cause}"
                )));
            }
            (outcome, _) => return outcome,
        }
    }
}
