//! Creating an index and refreshing one are the same three steps. A new index starts from a routing with no shards.

use std::sync::Arc;

use icestitch_scan::{Column, Error, Ids, Positions, Progress, Result, Rows, is_puffin};

use super::sharding::{is_worn, to_merge};
use super::source::Source;
use super::stages::Stages;
use super::{
    Coverage, INDEX_KIND, IndexKind, IndexOptions, IndexTask, IndexTaskOutput, RULES, Routing, ShardEntry, index_on,
    indexed_column, name_of, no_index,
};
use crate::artifact::{Entry, commit_artifact};
use crate::commit::Commit;
use crate::host::{Host, View};
use crate::staging::Staging;
use crate::vector::lengths::prevailing_length;
use crate::vector::{metric_for, vector_column};

/// What a build or a refresh of an index did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexBuild {
    /// The commit.
    pub commit: Commit,
    /// The vectors in the new shards, or the rows that a scalar index read.
    pub indexed: u64,
    /// The vectors that had moved, and were found again in existing shards.
    pub remapped: u64,
    /// The rows left out, since their vectors are NULL, have another length, are not finite or, under cosine, are all zeros.
    pub left_out: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Create,
    Refresh,
    /// A refresh that leaves no vector of a row that is gone.
    Purge,
}

/// A build or a refresh of an index, bound to one version of the table and divided into tasks.
pub struct IndexPlan {
    host: Arc<dyn Host>,
    column: Column,
    entry: Entry,
    is_refresh: bool,
    /// Its routing has the shards that stay.
    coverage: Coverage,
    /// Whether there is something to commit even without a task.
    changed: bool,
    remapped: u64,
    options: IndexOptions,
    stages: Stages,
}

/// Plans the [build](crate::create_index) of a vector index, for callers who run its tasks themselves.
pub fn plan_index(host: &Arc<dyn Host>, column: &str, options: IndexOptions) -> Result<IndexPlan> {
    let view = host.writable_view()?;
    if options.kind == IndexKind::Btree {
        return Err(Error::argument("a scalar index is not divided into tasks; build it with `create_index`"));
    }
    let column = vector_column(&view, column)?;
    metric_for(&column, Some(options.metric))?;
    let mut entry = Entry::new(INDEX_KIND, &name_of(&column), Ids::from_iter([column.id()]), options.to_properties());
    entry.rules.known = RULES;
    let view = host.settled(view, &entry.fields)?;
    IndexPlan::new(host, &view, column, entry, Purpose::Create, Routing::empty(options.metric))
}

/// Plans the [refresh](crate::refresh_index) of a vector index, for callers who run its tasks themselves.
pub fn plan_index_refresh(host: &Arc<dyn Host>, column: &str) -> Result<IndexPlan> {
    let view = host.writable_view()?;
    let found = vector_column(&view, column)?;
    plan_if_indexed(host, view, found, Purpose::Refresh)?.ok_or_else(|| no_index(column))
}

fn plan_if_indexed(host: &Arc<dyn Host>, view: View, column: Column, purpose: Purpose) -> Result<Option<IndexPlan>> {
    let view = host.settled(view, &Ids::from_iter([column.id()]))?;
    let Some(entry) = index_on(&view, &column)? else { return Ok(None) };
    let plan = |routing| IndexPlan::new(host, &view, column.clone(), entry.clone(), purpose, routing);
    let mend = |mut routing: Routing| -> Result<IndexPlan> {
        let was_damaged = routing.drop_damaged(host, &view, &column)?;
        let mut mended = plan(routing)?;
        mended.changed |= was_damaged;
        Ok(mended)
    };
    match Routing::load(&view, &entry).and_then(mend) {
        Err(Error::Corrupt { file, cause }) if is_puffin(&file) => {
            let name = column.name();
            host.warn_once(&format!("the index on {name:?} is built again, because {file} is damaged: {cause}"));
            let metric = IndexOptions::from_properties(&entry.properties)?.metric;
            plan(Routing::empty(metric)).map(|plan| Some(IndexPlan { changed: true, ..plan }))
        }
        plan => plan.map(Some),
    }
}

impl IndexPlan {
    fn new(
        host: &Arc<dyn Host>,
        view: &View,
        column: Column,
        entry: Entry,
        purpose: Purpose,
        old: Routing,
    ) -> Result<Self> {
        let mut options = IndexOptions::from_properties(&entry.properties)?;
        let (is_refresh, mut coverage) = (purpose != Purpose::Create, Coverage::new(view, &column, old)?);
        let (live, shards) = (coverage.live()?, coverage.routing.shards.len());
        let remapped = coverage.remap(host, &live)?;
        coverage.retire_shards(&live, options, purpose)?;
        let changed = !is_refresh || coverage.lost_files || remapped > 0 || coverage.routing.shards.len() < shards;

        let mut pending = coverage.pending(&live)?;
        if coverage.routing.shards.is_empty() && (shards > 0 || pending.iter().any(|rows| !rows.is_empty())) {
            let length = prevailing_length(view, &coverage.present.layout, &column, options.metric)?;
            if std::mem::replace(&mut coverage.routing.dimension, length) != length {
                // The rows that were left out for their length may have the right one now.
                coverage.routing.files.iter_mut().for_each(|file| file.left_out = None);
                pending = coverage.pending(&live)?;
            }
        }
        // If every vector is NULL, the tasks only record that.
        let dimension = coverage.routing.dimension.max(1);
        if options.is_automatic && options.kind == IndexKind::Vamana {
            // A refresh allows more, so that a table near the limit keeps the graph that it has.
            let room = options.rows_per_shard(dimension)? * if is_refresh { 2 } else { 1 };
            if live.iter().map(Rows::count).sum::<u64>() > room as u64 && pending.iter().any(|rows| !rows.is_empty()) {
                options.kind = IndexKind::Centroid;
                coverage.routing.shards.clear();
                if !std::mem::take(&mut coverage.routing.effort_factors).are_unset() {
                    host.warn_once(&format!(
                        "the index on {:?} changes from a graph to lists; calibrate it again",
                        column.name()
                    ));
                }
                pending = coverage.pending(&live)?;
            }
        }
        let source = Source::new(view, column.id(), options, dimension)?;
        let stages = Stages::new(&source, column.id(), &host.plan_on(&**view)?, pending)?;
        Ok(Self { host: host.clone(), column, entry, is_refresh, coverage, changed, remapped, options, stages })
    }

    /// The tasks. [`run_index_task`](crate::run_index_task) must run each before the commit.
    pub fn tasks(&self) -> &[IndexTask] {
        &self.stages.first
    }

    /// The tasks that follow from the outputs so far. A large index of lists has such a second stage.
    ///
    /// The commit runs any of them that have no output. They read files that go when this plan is dropped.
    pub fn next_tasks(&self, outputs: &[IndexTaskOutput]) -> Result<Vec<IndexTask>> {
        self.stages.second(outputs)
    }

    /// Runs the tasks here on every core, and commits. If it fails, their files are deleted.
    pub fn execute(self) -> Result<IndexBuild> {
        let view = &self.coverage.present.view;
        let staging = Staging::new(view.storage());
        let progress = Progress::start(self.host.observer(), "index", Some(self.tasks().iter().map(|t| t.rows).sum()));
        let mut outputs = self.stages.run(self.tasks(), view, &staging, &progress)?;
        outputs.extend(self.stages.run(&self.next_tasks(&outputs)?, view, &staging, &progress)?);
        self.commit_staged(&outputs, staging)
    }

    /// Commits the outputs of all the tasks, whatever has been written to the table since the plan.
    ///
    /// A refresh does nothing if the index has been dropped, replaced or refreshed in the meantime.
    pub fn commit(&self, mut outputs: Vec<IndexTaskOutput>) -> Result<IndexBuild> {
        let (view, rest) = (&self.coverage.present.view, self.next_tasks(&outputs)?);
        let staging = Staging::new(view.storage());
        if !rest.is_empty() {
            let progress = Progress::start(self.host.observer(), "index", None);
            outputs.extend(self.stages.run(&rest, view, &staging, &progress)?);
        }
        self.commit_staged(&outputs, staging)
    }

    fn commit_staged(&self, outputs: &[IndexTaskOutput], staging: Staging) -> Result<IndexBuild> {
        let (shards, skipped) = self.stages.finish(outputs)?;
        let view = &self.coverage.present.view;
        let idle = |version| IndexBuild { commit: Commit::unchanged(version), ..IndexBuild::default() };
        if outputs.is_empty() && !self.changed {
            return Ok(idle(view.version()));
        }
        let (mut routing, mut left_out) = (self.coverage.routing.clone(), 0);
        for (file, positions) in skipped {
            let (known, positions) = (&mut routing.files[file].left_out, positions.decode()?);
            left_out += positions.len();
            let before = known.as_ref().map(Positions::decode).transpose()?.unwrap_or_default();
            *known = Some(Positions::encode(before | positions)?);
        }
        let indexed = shards.iter().map(|shard| shard.rows as u64).sum();
        let bytes: u64 = shards.iter().flat_map(ShardEntry::parts).map(|part| part.size).sum();
        routing.shards.extend(shards);
        let (mut entry, directory) = routing.write(view, &self.entry, &staging)?;
        entry.properties.extend(self.options.to_properties());
        let (operation, old) =
            if self.is_refresh { ("refresh_index", Some(Some(&self.entry))) } else { ("create_index", None) };
        let (new, written) = ((&entry, &directory), (indexed, bytes + directory.parts[0].size));
        let name = self.column.name();
        match commit_artifact(&self.host, operation, view, old, staging, new, written)? {
            None if self.is_refresh => Ok(idle(self.host.view()?.version())),
            None => Err(Error::Conflict(format!("the column {name:?} changed its family while it was being indexed"))),
            Some(commit) => {
                if left_out > 0 {
                    self.host.observer().warn(&format!(
                        "the index on {name:?} left out {left_out} rows, whose vectors are NULL, have other than {} \
                         elements, hold NaN or an infinity or, under cosine, are all zeros. No search returns them",
                        routing.dimension
                    ));
                }
                Ok(IndexBuild { commit, indexed, remapped: self.remapped, left_out })
            }
        }
    }
}

impl Coverage {
    /// Drops the shards that are worn or are due to be merged. Their live rows are then pending.
    fn retire_shards(&mut self, live: &[Rows], options: IndexOptions, purpose: Purpose) -> Result<()> {
        let counts: Vec<usize> = (0..self.routing.shards.len()).map(|shard| self.mask(shard, live).count).collect();
        let shards = std::mem::take(&mut self.routing.shards).into_iter().zip(counts);
        let counts: Vec<usize>;
        let goes = |rows: usize, live: usize| is_worn(rows, live) || purpose == Purpose::Purge && live < rows;
        (self.routing.shards, counts) = shards.filter(|(shard, live)| !goes(shard.rows, *live)).unzip();
        let new = self.pending(live)?.iter().map(Rows::count).sum::<u64>() as usize;
        if new > 0 && !counts.is_empty() {
            let mut merged = to_merge(&counts, new, options.rows_per_shard(self.routing.dimension)?);
            merged.sort_unstable();
            merged.into_iter().rev().for_each(|shard| drop(self.routing.shards.remove(shard)));
        }
        Ok(())
    }
}

pub(crate) fn refresh_index_of(host: &Arc<dyn Host>, entry: &Entry) -> Result<Commit> {
    let view = host.writable_view()?;
    let version = view.version();
    let plan = indexed_column(&view, entry)?
        .map(|column| plan_if_indexed(host, view, column, Purpose::Refresh))
        .transpose()?
        .flatten();
    plan.map_or(Ok(Commit::unchanged(version)), |plan| Ok(plan.execute()?.commit))
}

/// Builds the shards again that hold a vector of a row that is gone. `None` if another writer changed the index first.
pub(crate) fn purge_index(host: &Arc<dyn Host>, entry: &Entry) -> Result<Option<Commit>> {
    let view = host.writable_view()?;
    let unchanged = Commit::unchanged(view.version());
    let plan = indexed_column(&view, entry)?.map(|column| plan_if_indexed(host, view, column, Purpose::Purge));
    match plan.transpose()?.flatten().filter(|plan| plan.changed || !plan.tasks().is_empty()) {
        Some(plan) => Ok(Some(plan.execute()?.commit).filter(|commit| commit.bytes_written > 0)),
        None => Ok(Some(unchanged)),
    }
}
