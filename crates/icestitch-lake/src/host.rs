//! A handle on a table, and the commits of its derived data.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use icestitch_derived::{ArtifactChange, Commit, Host, Planned, Prepare, TableView};
use icestitch_scan::{Cache, Columns, Error, Filter, InputKind, Observer, Reporter, Result, Workers, file_name};
use icestitch_storage::{PerProcess, Storage};
use parking_lot::Mutex;

use crate::roots::{Folder, Root};
use crate::{Event, Format, LakeView};

/// The setting that puts our files into another folder than the table's.
pub const FOLDER_PROPERTY: &str = "icestitch.folder";

/// An expired root stays this long, so that no commit which is under way can take its number again.
pub(crate) const ROOT_LINGERS: Duration = Duration::from_secs(3600);
/// How far the clocks of a writer and of the store may differ.
const CLOCK_SLACK_MS: i64 = 60_000;

/// Reads the text of a condition.
type Conditions = fn(&dyn Columns, &str, DateTime<Utc>) -> Result<Filter>;

/// What all versions share.
pub(crate) struct Table {
    pub(crate) format: Box<dyn Format>,
    pub(crate) location: String,
    pub(crate) storage: Storage,
    pub(crate) folder: Folder,
    pub(crate) has_folder_apart: bool,
    pub(crate) conditions: Conditions,
}

/// A table of another format, with our derived data beside it. Clones share what they have loaded.
#[derive(Clone)]
pub struct Lake {
    pub(crate) table: Arc<Table>,
    /// Set for a handle on an earlier version.
    pinned: Option<Arc<LakeView>>,
    loaded: Arc<PerProcess<Loaded>>,
    reporter: Reporter,
}

#[derive(Default)]
struct Loaded {
    newest: Mutex<Option<Arc<LakeView>>>,
    cache: Cache,
}

impl Lake {
    /// The table that `format` reads at `location`. Our files go into `folder`, or else into one inside the table's.
    pub fn new(
        format: Box<dyn Format>,
        location: &str,
        storage: Storage,
        folder: Option<&str>,
        conditions: Conditions,
    ) -> Self {
        let own = folder.map_or_else(
            || format!("{location}/{}", format.spared_folder()),
            |folder| folder.trim_end_matches('/').to_owned(),
        );
        let (has_folder_apart, folder) = (folder.is_some(), Folder::new(own, &storage));
        let table =
            Arc::new(Table { format, location: location.to_owned(), storage, folder, has_folder_apart, conditions });
        Self { table, pinned: None, loaded: Arc::new(PerProcess::new()), reporter: Reporter::default() }
    }

    /// What users call the table's format.
    pub fn format(&self) -> &'static str {
        self.table.format.name()
    }

    /// The same table, with progress and warnings going to `observer`.
    #[must_use]
    pub fn with_observer(&self, observer: Arc<dyn Observer>) -> Self {
        Self { reporter: self.reporter.with_observer(observer), ..self.clone() }
    }

    /// The table's own commits, up to this handle's version.
    pub fn history(&self) -> Result<Vec<Event>> {
        let last = self.pinned.as_ref().map_or(i64::MAX, |view| view.version());
        Ok(self.table.format.history()?.into_iter().filter(|event| event.number <= last).collect())
    }

    /// A read-only handle on one of the table's own versions, with the derived data that it had last.
    pub fn at(&self, version: i64) -> Result<Self> {
        let newest = self.newest()?;
        let (mut number, oldest) = (newest.root_number, newest.root().map_or(u64::MAX, |root| root.oldest.max(1)));
        while number >= oldest && self.table.folder.read(number)?.table_version > version {
            number = if number == oldest { 0 } else { number - 1 };
        }
        self.pinned_to(version, number)
    }

    /// A read-only handle on the view with this [address](LakeView::address).
    pub fn at_address(&self, address: &str) -> Result<Self> {
        let numbers =
            address.strip_prefix(&self.table.location).and_then(|rest| rest.strip_prefix('#')?.split_once('/'));
        let numbers = numbers.and_then(|(version, root)| version.parse().ok().zip(root.parse().ok()));
        let (version, root) = numbers.ok_or_else(|| Error::argument(format!("{address} describes another table")))?;
        self.pinned_to(version, root)
    }

    fn pinned_to(&self, version: i64, root: u64) -> Result<Self> {
        let view = LakeView::load(&self.table, self.table.format.at(version)?, root, None)?;
        let reporter = Reporter::default().with_observer(Arc::clone(self.reporter.observer()));
        Ok(Self {
            table: Arc::clone(&self.table),
            pinned: Some(Arc::new(view)),
            loaded: Arc::new(PerProcess::new()),
            reporter,
        })
    }

    /// The version that this handle shows now.
    pub fn current(&self) -> Result<Arc<LakeView>> {
        self.pinned.clone().map_or_else(|| self.newest(), Ok)
    }

    fn newest(&self) -> Result<Arc<LakeView>> {
        let (table, known) = (&self.table, self.loaded.get().newest.lock().clone());
        let version = || table.format.newest(known.as_ref().map(|view| &view.contents.version));
        let root = || table.folder.newest(known.as_ref().map_or(0, |view| view.root_number));
        let (version, root) = if table.storage.is_local(&table.location) {
            (version(), root())
        } else {
            Workers::waiting().pool.join(version, root)
        };
        let (version, root) = (version?, root?);
        match known {
            Some(view)
                if view.root_number == root && Arc::ptr_eq(&view.contents.version, &version) && view.root().is_ok() =>
            {
                Ok(view)
            }
            _ => {
                let view = Arc::new(LakeView::load(table, version, root, known.as_deref())?);
                Ok(Arc::clone(self.loaded.get().newest.lock().insert(view)))
            }
        }
    }

    pub(crate) fn writable(&self) -> Result<Arc<LakeView>> {
        match self.pinned {
            Some(_) => Err(InputKind::ReadOnly
                .error("this table is read-only, because it shows an earlier version; write to the table itself")),
            None => self.newest(),
        }
    }

    /// Commits what `change` makes of the newest root, if anything, and calls it again whenever another commit came first.
    pub(crate) fn change_root(
        &self,
        mut change: impl FnMut(&Arc<LakeView>, Root) -> Result<Option<Root>>,
    ) -> Result<()> {
        loop {
            let (started, view) = (Utc::now(), self.writable()?);
            let (table, fields) = (view.description().identity.clone(), view.contents.ids.clone());
            let mut root = view.root()?.clone();
            (root.table, root.table_version, root.fields) = (table, view.version(), fields);
            let Some(root) = change(&view, root)? else { return Ok(()) };
            if Utc::now() < started + ROOT_LINGERS / 2 && self.table.folder.commit(view.root_number + 1, root)? {
                return Ok(());
            }
        }
    }
}

/// Checks that what was made from `planned` can still be committed.
fn check_plan(planned: &LakeView, now: &LakeView) -> Result<()> {
    let swept = now.root()?.swept_until_ms;
    let cause = if !now.contents.ids.continues(&planned.contents.ids) {
        "the table's columns changed meanwhile"
    } else if swept != planned.root()?.swept_until_ms && swept >= planned.loaded_ms - CLOCK_SLACK_MS {
        "`expire` may have deleted the new files meanwhile"
    } else {
        return Ok(());
    };
    Err(Error::Conflict(format!("{cause}; run this again")))
}

impl Host for Lake {
    fn view(&self) -> Result<Arc<dyn TableView>> {
        Ok(self.current()?)
    }

    fn writable_view(&self) -> Result<Arc<dyn TableView>> {
        Ok(self.writable()?)
    }

    fn commit(&self, _: &str, planned: Option<&dyn TableView>, prepare: Prepare) -> Result<Commit> {
        let (planned, mut commit) = (planned.and_then(|view| (view as &dyn Any).downcast_ref()), Commit::default());
        self.change_root(|view, mut root| {
            planned.into_iter().try_for_each(|planned| check_plan(planned, view))?;
            let mut change = ArtifactChange::default();
            prepare(&(Arc::clone(view) as _), &mut change)?;
            commit = Commit::new(view.version(), change.rows, change.bytes);
            if change.is_empty() {
                return Ok(None);
            }
            change.apply(&mut root.artifacts, view.snapshot()?, |bundle, parts, directory| {
                let path = self.table.folder.new_file();
                self.table.storage.write(&path, directory.into())?;
                let names = parts.iter().map(|part| &part.path).chain([&path]).map(|path| file_name(path).to_owned());
                root.files.insert(bundle.clone(), names.collect());
                Ok(path)
            })?;
            root.artifacts.retain_mut(|entry| entry.narrow(|id| view.schema().field_by_id(id).is_none()));
            root.files.retain(|bundle, _| root.artifacts.iter().any(|entry| entry.bundle == *bundle));
            Ok(Some(root))
        })?;
        Ok(commit)
    }

    fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    fn cache(&self) -> &Cache {
        &self.loaded.get().cache
    }

    fn plan_on(&self, view: &dyn TableView) -> Result<Planned> {
        let view = (view as &dyn Any)
            .downcast_ref()
            .ok_or_else(|| Error::internal(format!("{} is of another format", view.location())))?;
        Ok(Planned { location: LakeView::address(view), at: None })
    }

    fn planned_view(&self, planned: &Planned) -> Result<Arc<dyn TableView>> {
        match self.current()? {
            view if view.address() == planned.location => Ok(view),
            _ => self.at_address(&planned.location)?.view(),
        }
    }
}
