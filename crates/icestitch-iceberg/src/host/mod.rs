//! An Iceberg table as the host of indexes, statistics and other derived data.

mod sketches;

use std::any::Any;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use icestitch_derived::{ArtifactChange, Commit, Entry, Host, Locator, Planned, Prepare, SketchList, TableView};
use icestitch_scan::{BaseFile, BundleId, Cache, Columns, Error, Filter, Ids, Reporter, Result, SourceMap, once};
use icestitch_storage::Storage;
use sketches::StatisticsList;
pub use sketches::planned_figures;

use crate::commit::Draft;
use crate::handle::Handle;
use crate::layout::{Layout, files_by_partition};
use crate::sync::synced_view;
use crate::version::{ARTIFACTS, At, View, bundle_paths, grouped, locations_for, with_inputs};

fn own(view: &dyn TableView) -> Result<&View> {
    (view as &dyn Any).downcast_ref().ok_or_else(foreign)
}

fn own_shared(view: Arc<dyn TableView>) -> Result<Arc<View>> {
    (view as Arc<dyn Any + Send + Sync>).downcast().map_err(|_| foreign())
}

fn foreign() -> Error {
    Error::internal("an Iceberg table was handed a version of another kind of table")
}

fn prepare_artifacts(draft: &mut Draft, planned: Option<&View>, prepare: Prepare) -> Result<()> {
    planned.into_iter().try_for_each(|planned| draft.require_table_of(planned))?;
    let mut change = ArtifactChange::default();
    prepare(&draft.view.hosted(), &mut change)?;
    draft.change_artifacts(change)
}

impl Host for Handle {
    fn view(&self) -> Result<Arc<dyn TableView>> {
        Ok(Self::view(self)?)
    }

    fn commit(&self, operation: &str, planned: Option<&dyn TableView>, prepare: Prepare) -> Result<Commit> {
        let planned = planned.map(own).transpose()?;
        Self::commit(self, operation, |draft| prepare_artifacts(draft, planned, prepare))
    }

    fn reporter(&self) -> &Reporter {
        Self::reporter(self)
    }

    fn cache(&self) -> &Cache {
        Self::cache(self)
    }

    fn writable_view(&self) -> Result<Arc<dyn TableView>> {
        Ok(Self::writable_view(self)?)
    }

    fn settled(&self, view: Arc<dyn TableView>, fields: &Ids) -> Result<Arc<dyn TableView>> {
        let view = own_shared(view)?;
        let fields = with_inputs(&view, fields)?;
        Ok(synced_view(self, view, &fields)?)
    }

    fn plan_on(&self, view: &dyn TableView) -> Result<Planned> {
        Ok(Planned { location: own(view)?.address(), at: self.pinned_at().map(|_| view.version()) })
    }

    fn planned_view(&self, planned: &Planned) -> Result<Arc<dyn TableView>> {
        let newest = self.view_in(&planned.location)?;
        let Some(version) = planned.at else { return Ok(newest) };
        Ok(Arc::new(View::at(newest.table().clone(), self.dialect(), &At::Version(version))?))
    }

    fn sketch_list(&self, view: &Arc<dyn TableView>) -> Result<Option<Box<dyn SketchList>>> {
        Ok(Some(Box::new(StatisticsList { table: self.clone(), view: own_shared(Arc::clone(view))?, writer: None })))
    }
}

impl TableView for View {
    fn version(&self) -> i64 {
        Self::version(self)
    }

    fn files(&self) -> Result<&[Arc<BaseFile>]> {
        once(&self.bases, || Ok(Self::files(self)?.iter().map(|file| Arc::clone(&file.base)).collect()))
            .map(Vec::as_slice)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        self.root()?.section(ARTIFACTS)
    }

    fn storage(&self) -> &Storage {
        Self::storage(self)
    }

    fn place(&self, fields: &Ids) -> Result<String> {
        Ok(locations_for(self, fields)?.puffin())
    }

    fn cache(&self) -> &Cache {
        &self.cache
    }

    fn layout(self: Arc<Self>, fields: &Ids) -> Result<Arc<dyn SourceMap>> {
        Ok(Arc::new(Layout::new(&self, fields)?))
    }

    fn filter(&self, condition: &str, now: DateTime<Utc>) -> Result<Filter> {
        self.dialect.filter(self, condition, now)
    }

    fn files_for(&self, layout: &dyn SourceMap, filter: &Filter) -> Result<Vec<Arc<BaseFile>>> {
        Ok(files_by_partition(self, layout, filter)?.iter().map(|file| Arc::clone(&file.base)).collect())
    }

    fn snapshot(&self) -> Result<(i64, i64)> {
        Ok(self.main()?.map_or((-1, -1), |main| (main.id, main.sequence_number)))
    }

    fn locator<'a>(&'a self, bundle: &'a BundleId) -> Locator<'a> {
        let paths = bundle_paths(self, bundle);
        Box::new(move |recorded| paths.resolve(recorded))
    }

    fn has_lost_entries(&self) -> Result<bool> {
        Ok(self.loss()?.is_some())
    }

    fn split_by_family(&self, fields: &Ids) -> Result<Vec<Ids>> {
        let families = self.families()?;
        Ok(grouped(fields, |id| families.position(self.top_level(id))))
    }

    fn exclusive_fields(&self) -> Result<Ids> {
        let exclusive = self.families()?.all.iter().filter(|family| family.is_exclusive());
        Ok(exclusive.flat_map(|family| family.fields.iter()).collect())
    }
}
