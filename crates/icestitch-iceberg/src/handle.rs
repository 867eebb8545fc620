//! A handle on a table.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use icestitch_catalog::{LoadedTable, TableName};
use icestitch_derived::Host;
use icestitch_lake::Lake;
use icestitch_metadata::{Requirement, Update};
use icestitch_scan::{Cache, Error, InputKind, Observer, Reporter, Result};
use icestitch_storage::{PerProcess, Traffic};
use parking_lot::Mutex;

use crate::catalog_error::catalog_error;
use crate::clean_up::watch_for_expiry;
use crate::dialect::Dialect;
use crate::version::{At, View, version_of};

/// An Iceberg table. A handle from a catalog always works on the newest version.
///
/// Clones are cheap, and share what they have loaded.
#[derive(Clone)]
pub struct Handle {
    shared: Arc<Shared>,
    reporter: Reporter,
    /// Set for a table of another format.
    lake: Option<Lake>,
}

struct Shared {
    /// Absent for a table that was opened from its files.
    catalog: Option<(icestitch_catalog::Catalog, TableName)>,
    opened: LoadedTable,
    /// Set for a handle on an earlier version.
    at: Option<At>,
    state: PerProcess<Mutex<State>>,
    cache: PerProcess<Cache>,
    dialect: &'static dyn Dialect,
}

#[derive(Default)]
struct State {
    latest: Option<LoadedTable>,
    view: Option<Arc<View>>,
}

impl Handle {
    pub fn new(
        catalog: Option<(icestitch_catalog::Catalog, TableName)>,
        opened: LoadedTable,
        dialect: &'static dyn Dialect,
    ) -> Self {
        let shared = Shared { catalog, opened, at: None, state: PerProcess::new(), cache: PerProcess::new(), dialect };
        Self { shared: Arc::new(shared), reporter: Reporter::default(), lake: None }
    }

    /// A handle on a table of another format. It reads as any table does, and only its derived data can be written.
    pub fn of_lake(lake: Lake, dialect: &'static dyn Dialect) -> Result<Self> {
        let (opened, reporter) = (View::of_lake(lake.current()?, dialect)?.table().clone(), lake.reporter().clone());
        Ok(Self { lake: Some(lake), reporter, ..Self::new(None, opened, dialect) })
    }

    pub fn lake(&self) -> Option<&Lake> {
        self.lake.as_ref()
    }

    /// Refuses `what` if the table is of another format.
    pub fn require_iceberg(&self, what: &str) -> Result<()> {
        self.lake.as_ref().map_or(Ok(()), |lake| {
            Err(Error::Unsupported(format!(
                "this is a {} table, which icestitch only reads and indexes; {what} needs an Iceberg table",
                lake.format()
            )))
        })
    }

    /// Loads a table from a catalog.
    pub fn load(catalog: &icestitch_catalog::Catalog, name: TableName, dialect: &'static dyn Dialect) -> Result<Self> {
        let loaded = catalog.load_table(&name).map_err(catalog_error)?;
        Ok(Self::new(Some((catalog.clone(), name)), loaded, dialect))
    }

    /// A read-only handle on `table`, which asks the catalog nothing more.
    pub fn frozen(&self, table: LoadedTable) -> Self {
        Self::new(None, table, self.dialect()).with_observer(Arc::clone(self.observer()))
    }

    /// A handle that starts from the last version that this one saw, as a forked process then does too.
    pub fn reopened(&self) -> Self {
        if self.lake.is_some() {
            return self.clone();
        }
        let latest = self.last_loaded();
        Self::new(self.shared.catalog.clone(), latest, self.dialect()).with_observer(Arc::clone(self.observer()))
    }

    /// Opens a table read-only from a metadata file or from its folder, without a catalog.
    ///
    /// The files of a table that was copied or moved are found beside its metadata. `properties` are storage settings.
    pub fn open(location: &str, properties: BTreeMap<String, String>, dialect: &'static dyn Dialect) -> Result<Self> {
        let opened = icestitch_catalog::open_static(location, properties).map_err(|error| match error {
            icestitch_catalog::Error::Storage(error) if error.kind() == icestitch_storage::ErrorKind::NotFound => {
                InputKind::NoSuchTable.error(error)
            }
            error => catalog_error(error),
        })?;
        Ok(Self::new(None, opened, dialect))
    }

    /// The same table, with progress and warnings going to `observer`.
    #[must_use]
    pub fn with_observer(&self, observer: Arc<dyn Observer>) -> Self {
        let lake = self.lake.as_ref().map(|lake| lake.with_observer(Arc::clone(&observer)));
        Self { shared: Arc::clone(&self.shared), reporter: self.reporter.with_observer(observer), lake }
    }

    /// A read-only handle on the table as it was at a version, a tag or a time.
    pub fn at(&self, at: impl Into<At>) -> Result<Self> {
        if let Some(lake) = &self.lake {
            return Self::of_lake(lake.at(version_of(lake, at.into())?)?, self.dialect());
        }
        let (at, opened) = (Some(at.into()), self.loaded()?);
        let shared = Shared {
            catalog: self.shared.catalog.clone(),
            opened,
            at,
            state: PerProcess::new(),
            cache: PerProcess::new(),
            dialect: self.dialect(),
        };
        let table = Self {
            shared: Arc::new(shared),
            reporter: Reporter::default().with_observer(Arc::clone(self.observer())),
            lake: None,
        };
        table.view()?;
        Ok(table)
    }

    /// Its name, if it came from a catalog.
    pub fn name(&self) -> Option<&TableName> {
        self.shared.catalog.as_ref().map(|(_, name)| name)
    }

    /// The version that the handle was pinned to by [`Self::at`].
    pub fn pinned_at(&self) -> Option<&At> {
        self.shared.at.as_ref()
    }

    /// The sequence number of its newest snapshot, on `main` or on the side branch.
    pub fn version(&self) -> Result<i64> {
        Ok(self.view()?.version())
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    pub fn observer(&self) -> &Arc<dyn Observer> {
        self.reporter.observer()
    }

    pub fn warn_once(&self, message: &str) {
        self.reporter.warn_once(message);
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        self.shared.dialect
    }

    pub(crate) fn cache(&self) -> &Cache {
        self.shared.cache.get()
    }

    pub fn traffic(&self) -> Traffic {
        self.shared.opened.storage.traffic()
    }

    /// The table as derived data sees it.
    pub fn host(&self) -> Arc<dyn Host> {
        match &self.lake {
            Some(lake) => Arc::new(lake.clone()),
            None => Arc::new(self.clone()),
        }
    }

    fn state(&self) -> parking_lot::MutexGuard<'_, State> {
        self.shared.state.get().lock()
    }

    /// The version that it last read, if there is one, so that the catalog need not be asked again.
    pub fn last_view(&self) -> Result<Arc<View>> {
        let known = self.state().view.clone();
        known.map_or_else(|| self.view(), Ok)
    }

    /// The metadata that it last loaded or committed.
    pub fn last_loaded(&self) -> LoadedTable {
        self.state().latest.clone().unwrap_or_else(|| self.shared.opened.clone())
    }

    /// The newest metadata, or that of the moment when a read-only handle was made.
    pub fn loaded(&self) -> Result<LoadedTable> {
        if self.lake.is_some() {
            return Ok(self.view()?.table().clone());
        }
        let (Some((catalog, name)), None) = (&self.shared.catalog, &self.shared.at) else {
            return Ok(self.watched(self.shared.opened.clone()));
        };
        let known = self.last_loaded();
        let latest = catalog.reload(name, &known).map_err(catalog_error)?;
        self.state().latest = Some(latest.clone());
        Ok(self.watched(latest))
    }

    /// The same table, with storage that tells an expired file from a lost one.
    pub(crate) fn watched(&self, table: LoadedTable) -> LoadedTable {
        watch_for_expiry(table, self.shared.catalog.as_ref())
    }

    pub fn view(&self) -> Result<Arc<View>> {
        if let Some(now) = self.lake.as_ref().map(Lake::current).transpose()? {
            let known =
                self.state().view.clone().filter(|view| view.lake().is_some_and(|then| Arc::ptr_eq(then, &now)));
            let view = known.map_or_else(|| View::of_lake(now, self.dialect()).map(Arc::new), Ok)?;
            return Ok(Arc::clone(self.state().view.insert(view)));
        }
        let table = self.loaded()?;
        if let Some(doubt) = &table.doubt {
            self.warn_once(doubt);
        }
        if let Some(view) =
            self.state().view.as_ref().filter(|view| Arc::ptr_eq(&view.table().metadata, &table.metadata))
        {
            return Ok(Arc::clone(view));
        }
        let view = Arc::new(match &self.shared.at {
            Some(at) => View::at(table, self.dialect(), at)?,
            None => View::current(table, self.dialect())?,
        });
        // A root that is lost may be put back.
        self.state().view = Some(Arc::clone(&view)).filter(|view| view.publicity().require_whole().is_ok());
        Ok(view)
    }

    /// The newest version, if this handle and the table's format allow writes.
    pub fn writable_view(&self) -> Result<Arc<View>> {
        self.writable()?;
        let view = self.view()?;
        if view.metadata().format_version() < 2 {
            let way_out = "set the table property format-version to 2 to write to it";
            return Err(Error::Unsupported(format!(
                "the table has Iceberg format 1, which has no versions; {way_out}"
            )));
        }
        if view.metadata().property("encryption.key-id").is_some() {
            return Err(Error::Unsupported(
                "the table is encrypted, and icestitch does not support table encryption".into(),
            ));
        }
        Ok(view)
    }

    fn writable(&self) -> Result<&(icestitch_catalog::Catalog, TableName)> {
        self.require_iceberg("a write to rows, columns, properties or tags")?;
        let cause = match (&self.shared.catalog, &self.shared.at) {
            (Some(catalog), None) => return Ok(catalog),
            (_, Some(_)) => "it shows an earlier version; write to the table itself, or `restore` that version",
            (None, None) => "it was opened without a catalog; register the table in one to write to it",
        };
        Err(InputKind::ReadOnly.error(format!("this table is read-only, because {cause}")))
    }

    /// One catalog swap, with no retry.
    pub fn swap(&self, base: &LoadedTable, requirements: &[Requirement], updates: &[Update]) -> Result<()> {
        let (catalog, name) = self.writable()?;
        let committed = catalog.commit(name, base, requirements, updates).map_err(catalog_error)?;
        self.state().latest = Some(committed);
        Ok(())
    }

    /// The version that was current in a metadata file, or that has this [address](View::address).
    pub fn view_in(&self, location: &str) -> Result<Arc<View>> {
        let newest = self.view()?;
        let planned = newest.table().at_address(location).map_err(catalog_error)?;
        if planned.metadata_location == newest.table().metadata_location && self.pinned_at().is_none() {
            return Ok(newest);
        }
        View::current(self.watched(planned), self.dialect()).map(Arc::new)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location = self.shared.opened.metadata.location();
        f.debug_struct("Table")
            .field("name", &self.name())
            .field("location", &location)
            .field("at", &self.shared.at)
            .finish()
    }
}
