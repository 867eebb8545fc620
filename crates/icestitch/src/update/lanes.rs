//! Runs a function whose results decide the types of new columns.
//!
//! A column file has one type from its first row on, and a later result may need a wider one. So each base file is
//! done in a *lane*: the request, bound to a function that watches the results. A file whose results outgrow the lane's
//! types is begun again in a wider lane. The plan then repeats the files that were finished in narrower ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use foldhash::HashSet;
use icestitch_derived::Staging;
use icestitch_iceberg::{Handle, MainFile, View};
use icestitch_input::TypeOptions;
use icestitch_metadata::Field;
use icestitch_scan::{Columns, Error, FileKey, Observer, Progress, Result};
use parking_lot::Mutex;

use super::returned::Returned;
use super::work::Request;
use super::{BatchFunction, Binding, Kind, Work, Written};
use crate::derive::Order;

/// How often one file may be begun.
const MOST_ATTEMPTS: usize = 32;

pub(super) struct Lanes {
    table: Handle,
    view: Arc<View>,
    request: Arc<Request>,
    function: Arc<dyn BatchFunction>,
    /// The column of a `derive`, whatever its function calls it.
    derived: Option<String>,
    idle: Mutex<Vec<Lane>>,
    known: Mutex<Known>,
}

/// What this process knows of the function's results.
#[derive(Default)]
struct Known {
    /// From earlier rounds of tasks.
    earlier: Returned,
    /// From those files that may have a say. Their order is the plan's, so that it will find the same types.
    by_file: BTreeMap<FileKey, Returned>,
    all: Returned,
}

impl Known {
    fn learn(&mut self, file: &FileKey, returned: Returned) -> Result<()> {
        if self.all.and(&returned)? != self.all || self.by_file.last_key_value().is_some_and(|last| file < last.0) {
            let own = self.by_file.entry(file.clone()).or_default();
            *own = own.and(&returned)?;
            self.all = self.by_file.values().try_fold(self.earlier.clone(), |all, more| all.and(more))?;
        }
        Ok(())
    }
}

pub(super) struct Lane {
    work: Box<dyn Work>,
    function: Arc<Watched>,
}

impl Lane {
    pub(super) fn work(&self) -> &dyn Work {
        &*self.work
    }

    /// Does the work on one file, and adds what the function returned for it.
    pub(super) fn write(&self, file: &Arc<MainFile>, staging: &Staging, progress: &Progress) -> Result<Written> {
        *self.function.watch.lock() = Watch { columns: Returned::from_fields(&self.columns())?, ..Watch::default() };
        let written = self.work.write(file, staging, progress)?;
        Ok(Written { returned: self.function.watch.lock().returned.to_fields()?, ..written })
    }

    fn columns(&self) -> Vec<Field> {
        self.work.known_targets().map(|targets| targets.fields()).unwrap_or_default()
    }
}

impl Lanes {
    /// There are none unless `work`, which is `request` bound on `view`, has a function that may make a column.
    pub(super) fn new(
        view: Arc<View>,
        work: &dyn Work,
        request: &Arc<Request>,
        binding: &Binding,
    ) -> Result<Option<Self>> {
        let Some(function) = binding.function.filter(|_| work.known_targets().is_none()) else { return Ok(None) };
        let derived = match &request.kind {
            Kind::Recipes(Order::Derive { name, .. }) => Some(name.clone()),
            _ => None,
        };
        // Binding may have synced the table, which makes a new version.
        let planned = &work.view().address();
        let view = if view.address() == *planned { view } else { binding.table.view_in(planned)? };
        let observer = WarnsOnce { observer: Arc::clone(binding.table.observer()), given: Mutex::default() };
        Ok(Some(Self {
            table: binding.table.with_observer(Arc::new(observer)),
            view,
            request: Arc::clone(request),
            function: Arc::clone(function),
            derived,
            idle: Mutex::default(),
            known: Mutex::default(),
        }))
    }

    /// Lets `write` do a file in a lane that holds its results, and returns the columns that it was written with.
    ///
    /// `earlier` is what the function returned in earlier rounds of tasks.
    pub(super) fn run(
        &self,
        earlier: &[Field],
        file: &FileKey,
        write: impl Fn(&Lane) -> Result<Written>,
    ) -> Result<(Vec<Field>, Written)> {
        let earlier = Returned::from_fields(earlier)?;
        if let mut known = self.known.lock()
            && known.earlier != earlier
        {
            *known = Known { all: earlier.clone(), earlier, by_file: BTreeMap::new() };
        }
        for _ in 0..MOST_ATTEMPTS {
            let lane = self.take()?;
            let outcome = write(&lane);
            let watch = std::mem::take(&mut *lane.function.watch.lock());
            if watch.is_outgrown {
                self.known.lock().learn(file, watch.returned)?;
                continue;
            }
            let written = outcome?;
            self.known.lock().learn(file, Returned::from_fields(&written.returned)?)?;
            let columns = if written.files.is_empty() { Vec::new() } else { lane.columns() };
            self.idle.lock().push(lane);
            return Ok((columns, written));
        }
        Err(Returned::unsettled())
    }

    /// A lane with the types of all results so far.
    fn take(&self) -> Result<Lane> {
        let (all, idle) = (self.known.lock().all.clone(), self.idle.lock().pop());
        let lane = match idle {
            Some(lane) if all.is_stored_as(&lane.columns())? => lane,
            _ => self.bind()?,
        };
        if !all.is_empty() {
            lane.work.targets_for(all.for_writing().fields())?;
        }
        Ok(lane)
    }

    fn bind(&self) -> Result<Lane> {
        let function = Arc::new(Watched {
            function: Arc::clone(&self.function),
            view: Arc::clone(&self.view),
            derived: self.derived.clone(),
            watch: Mutex::default(),
        });
        let erased = Arc::clone(&function) as Arc<dyn BatchFunction>;
        let binding = Binding { table: &self.table, function: Some(&erased), may_sync: false };
        Ok(Lane { work: self.request.bind(Arc::clone(&self.view), &binding)?, function })
    }
}

/// The caller's function, which stops the file once its results need wider types than the lane has.
struct Watched {
    function: Arc<dyn BatchFunction>,
    view: Arc<View>,
    derived: Option<String>,
    watch: Mutex<Watch>,
}

/// The state of one file.
#[derive(Default)]
struct Watch {
    /// The lane's types. A new lane takes those of its first result.
    columns: Returned,
    returned: Returned,
    is_outgrown: bool,
    /// The schema of the last result, which the next one usually has too.
    last: Option<SchemaRef>,
}

impl Watched {
    fn see(&self, result: &RecordBatch) -> Result<()> {
        let watch = &mut *self.watch.lock();
        if watch.last.replace(result.schema()).is_some_and(|last| last == *result.schema_ref()) {
            return Ok(());
        }
        if self.derived.is_some() && result.num_columns() != 1 {
            // The work refuses this in its own words.
            return Ok(());
        }
        // A column that exists keeps its type, whatever is returned for it.
        let outputs = result.schema_ref().fields().iter().map(|output| {
            let name = self.derived.as_ref().unwrap_or(output.name());
            let new = || Ok(Arc::new(output.as_ref().clone().with_name(name)));
            self.view.find_field(name).map_or_else(new, Field::to_arrow)
        });
        let types = TypeOptions { nanoseconds: self.view.metadata().format_version() >= 3 };
        let seen = Returned::of(outputs.collect::<Result<Vec<_>, _>>()?, types)?;
        watch.returned = watch.returned.and(&seen)?;
        if watch.columns.is_empty() {
            watch.is_outgrown = seen.has_empty_struct();
            watch.columns = seen.for_writing();
        } else {
            watch.is_outgrown = !watch.columns.and(&seen).is_ok_and(|both| both == watch.columns);
        }
        if watch.is_outgrown { Err(Error::internal("a function's results outgrew their types")) } else { Ok(()) }
    }
}

impl BatchFunction for Watched {
    fn call(&self, inputs: &RecordBatch) -> Result<RecordBatch, Box<dyn std::error::Error + Send + Sync>> {
        let result = self.function.call(inputs)?;
        self.see(&result)?;
        Ok(result)
    }
}

/// Each lane reads the same columns, and would give the same warnings.
struct WarnsOnce {
    observer: Arc<dyn Observer>,
    given: Mutex<HashSet<String>>,
}

impl Observer for WarnsOnce {
    fn warn(&self, message: &str) {
        if self.given.lock().insert(message.to_owned()) {
            self.observer.warn(message);
        }
    }

    fn cancelled(&self) -> bool {
        self.observer.cancelled()
    }
}
