//! The rows that a search may return, divided among the shards and the exact scan.

use std::ops::Range;
use std::sync::Arc;

use chrono::Utc;
use icestitch_scan::{BaseFile, Column, Error, FileReader, Filter, Result, Rows, Workers};
use pq::{Allowed, Metric};

use super::exact::ExactScan;
use super::output::Output;
use super::session::{OpenIndex, Session};
use super::sieve::Sieve;
use super::{Searches, warn_of_damage};
use crate::host::{Host, Layout};
use crate::scalar::with_indexes;
use crate::stats::{files_to_read, layout_for_read, planned_rows};
use crate::vector::index::{Mask, index_on};
use crate::vector::{IndexOptions, metric_for, vector_column};

/// All that decides which rows are searched and how.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub(super) column: String,
    pub(super) filter: Option<String>,
    pub(super) exact: bool,
    pub(super) metric: Option<Metric>,
    /// Absent for the whole table.
    pub(super) scope: Option<Scope>,
}

/// The part of a search that one task does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Scope {
    /// The rows that one shard holds.
    Shard(usize),
    /// The rows of these files that no shard holds.
    Files(Range<usize>),
}

impl Target {
    pub(super) fn new(column: String) -> Self {
        Self { column, filter: None, exact: false, metric: None, scope: None }
    }

    fn has_shard(&self, shard: usize) -> bool {
        self.scope.as_ref().is_none_or(|scope| *scope == Scope::Shard(shard))
    }

    fn has_file(&self, file: usize) -> bool {
        self.scope.as_ref().is_none_or(|scope| matches!(scope, Scope::Files(files) if files.contains(&file)))
    }
}

/// What to do with an index while a filter is being evaluated on remote files, given the rows that are expected to pass.
pub(super) type Meanwhile<'a> = &'a (dyn Fn(Metric, &OpenIndex, Option<usize>) + Sync);

pub(super) struct Selection {
    pub(super) column: Column,
    pub(super) metric: Metric,
    pub(super) index: Option<Arc<OpenIndex>>,
    /// The shards to probe.
    pub(super) probed: Vec<Probed>,
    /// The filter, if the rows of the probed shards have yet to pass it.
    pub(super) sieve: Option<Sieve>,
    pub(super) scan: ExactScan,
    pub(super) starts: Arc<[u64]>,
    /// Whether the same rows pass each time, which they may not if the filter asks for the time or for chance.
    pub(super) is_repeatable: bool,
}

pub(super) struct Probed {
    pub(super) shard: usize,
    pub(super) mask: Mask,
}

impl Probed {
    /// `None` allows every row.
    pub(super) fn allowed(&self) -> Result<Option<Allowed<'_>>> {
        let Mask { bits, count } = &self.mask;
        (*count < bits.len()).then(|| Allowed::new(bits.values(), bits.len()).map_err(Error::internal)).transpose()
    }
}

impl Session {
    /// The metric of a search, and the index that serves it, if one does.
    pub(super) fn route(
        &self,
        host: &Arc<dyn Host>,
        target: &Target,
        column: &Column,
    ) -> Result<(Metric, Option<Arc<OpenIndex>>)> {
        let name = column.name();
        let Some(entry) = index_on(&self.view, column)? else {
            Self::close_index(host, column);
            return Ok((metric_for(column, target.metric)?, None));
        };
        let indexed = IndexOptions::from_properties(&entry.properties).map(|options| options.metric);
        let (metric, indexed) = match (target.metric, indexed) {
            (Some(metric), indexed) => (metric_for(column, Some(metric))?, indexed.ok()),
            (None, indexed) => indexed.map(|metric| (metric, Some(metric)))?,
        };
        if target.exact {
            return Ok((metric, None));
        }
        if indexed != Some(metric) {
            let other = entry.properties.get("metric").map_or("", String::as_str);
            host.warn_once(&format!(
                "the index on {name:?} is for the metric {other}, so a search by {metric} scans every vector. The \
                 results are exact; `create_index` with that metric makes it fast"
            ));
            return Ok((metric, None));
        }
        match self.index(host, column, &entry) {
            Err(error @ (Error::Corrupt { .. } | Error::Unsupported(_))) => {
                warn_of_damage(host, name, &error);
                Ok((metric, None))
            }
            index => Ok((metric, Some(index?))),
        }
    }

    /// Routes a search and opens its shards, while the filter is still being evaluated.
    ///
    /// The true count is not known yet, so the learned distributions decide whether remote shards are worth opening.
    fn open(
        &self,
        host: &Arc<dyn Host>,
        target: &Target,
        column: &Column,
        filter: Option<&Filter>,
        meanwhile: Meanwhile,
    ) -> Result<(Metric, Option<Arc<OpenIndex>>)> {
        let route = || self.route(host, target, column);
        let is_cold = !target.exact && !self.is_local() && !host.cache().of::<Searches>().has_open_shard(column);
        let (expected, routed) = match filter {
            Some(filter) if is_cold && index_on(&self.view, column)?.is_some() => {
                // The search is right without an estimate.
                self.overlap(|| Ok(planned_rows(host, &self.view, filter).ok().flatten()), route)?
            }
            _ => (None, route()?),
        };
        if let Some(index) = &routed.1 {
            let expected = expected.map(|rows| rows.ceil() as usize);
            index.open_shards(expected);
            if filter.is_some() && !self.is_local() {
                meanwhile(routed.0, index, expected);
            }
        }
        Ok(routed)
    }

    /// The live rows of each file that pass. A file that is ruled out gets an empty range.
    fn passing(
        &self,
        host: &Arc<dyn Host>,
        layout: &Layout,
        filter: Option<&Filter>,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<Rows>> {
        let (view, all) = (&self.view, self.view.files()?);
        let number = |file: Arc<BaseFile>| Some((all.binary_search_by(|other| other.key.cmp(&file.key)).ok()?, file));
        let files: Vec<_> = files_to_read(host, view, layout, filter)?
            .into_iter()
            .filter_map(number)
            .filter(|(number, _)| wanted(*number))
            .collect();
        let selected = view.readers().map(&files, |(number, file)| {
            let reader = FileReader::new(view.clone(), file);
            let Some(filter) = filter else {
                return self.live.get(number, || reader.live()).map(|live| Rows::clone(&live));
            };
            let is_indexed = filter.candidates(file)?.is_some();
            let select = || self.filter_inputs.select((*number, &reader), layout, filter, &self.budget);
            let kept = if is_indexed { None } else { select() };
            let read = || match layout.candidates(&reader, Some(filter))? {
                (rows, Some(filter)) if !self.is_local() => filter.select_by_group(rows, Workers::waiting()),
                (rows, Some(filter)) => filter.select(rows),
                (rows, None) => Ok(rows),
            };
            kept.map_or_else(read, Ok)
        })?;
        let mut passing = vec![Rows::all(0..0); all.len()];
        files.iter().zip(selected).for_each(|((number, _), rows)| passing[*number] = rows);
        Ok(passing)
    }
}

impl Selection {
    /// The length of the column's vectors, if the index knows it.
    pub(super) fn dimension(&self) -> Option<usize> {
        let routing = &self.index.as_ref()?.coverage.routing;
        routing.maps_rows().then_some(routing.dimension)
    }

    pub(super) fn is_spent(&self) -> bool {
        self.sieve.as_ref().is_some_and(Sieve::is_spent)
    }

    pub(super) fn new(
        host: &Arc<dyn Host>,
        session: &Session,
        target: &Target,
        may_sift: bool,
        meanwhile: Meanwhile,
    ) -> Result<Self> {
        let view = &session.view;
        let column = vector_column(view, &target.column)?;
        let indexed = |text| with_indexes(view, view.filter(text, Utc::now())?, Some(host.reporter()));
        let filter = target.filter.as_deref().map(indexed).transpose()?;
        let layout = || {
            session.starts()?;
            let read = filter.iter().flat_map(|filter| filter.inputs()).chain([&column]);
            layout_for_read(host, view, &read.cloned().collect::<Vec<_>>())
        };
        if let Some(filter) = filter.as_ref().filter(|_| may_sift && !target.exact && target.scope.is_none())
            && Sieve::may_pay(view.files()?)
            && let Some(sifting) = Self::sifting(host, session, target, &column, filter, layout()?)?
        {
            return Ok(sifting);
        }
        let select = |wanted: &dyn Fn(usize) -> bool| {
            let layout = layout()?;
            Ok((session.passing(host, &layout, filter.as_ref(), wanted)?, layout))
        };
        let route = || session.route(host, target, &column);
        let open = || session.open(host, target, &column, filter.as_ref(), meanwhile);
        let ((metric, index), (passing, layout)) = match &target.scope {
            None => session.overlap(open, || select(&|_| true))?,
            Some(Scope::Files(files)) => (route()?, select(&|file| files.contains(&file))?),
            Some(Scope::Shard(shard)) => {
                let routed = route()?;
                let held = routed.1.as_ref().map(|index| index.coverage.held_by(|other| other == *shard));
                (routed, select(&|file| held.as_ref().is_some_and(|held| !held[file].is_empty()))?)
            }
        };
        let mut probed = Vec::new();
        let scanned = match &index {
            None if target.scope.is_some() && !target.exact => {
                return Err(Error::Conflict(
                    "the index that the search was planned on cannot be read; plan it again".into(),
                ));
            }
            None => passing,
            Some(index) => {
                let scanned;
                (probed, scanned) = divide(index, target, &passing);
                if target.scope.is_none() && !probed.is_empty() {
                    // An estimate that was too low has left them closed.
                    index.open_shards(None);
                }
                scanned
            }
        };
        let scan = ExactScan::new(session, layout, column.clone(), scanned)?;
        let is_repeatable = filter.is_none_or(|filter| !filter.can_vary());
        Ok(Self {
            column,
            metric,
            index,
            probed,
            sieve: None,
            scan,
            starts: Arc::clone(session.starts()?),
            is_repeatable,
        })
    }

    /// The selection with a sieve, if the index is all trees and a pass would be dear.
    fn sifting(
        host: &Arc<dyn Host>,
        session: &Session,
        target: &Target,
        column: &Column,
        filter: &Filter,
        layout: Layout,
    ) -> Result<Option<Self>> {
        let (metric, index) = session.route(host, target, column)?;
        let Some(index) = index.filter(|index| index.shards.iter().all(|shard| shard.file().is_none())) else {
            return Ok(None);
        };
        let (all, possible) = (session.view.files()?, files_to_read(host, &session.view, &layout, Some(filter))?);
        let Some(picks) = Sieve::cost_of_pass(filter, &possible)? else { return Ok(None) };
        let keys: foldhash::HashSet<_> = possible.iter().map(|file| &file.key).collect();
        let (probed, unindexed) =
            divide(&index, target, &session.passing(host, &layout, None, |file| keys.contains(&all[file].key))?);
        let passing = session.passing(host, &layout, Some(filter), |file| !unindexed[file].is_empty())?;
        let both =
            |(passing, rows): (Rows, &Rows)| if passing.is_empty() { passing } else { passing.intersection(rows) };
        let scanned = passing.into_iter().zip(&unindexed).map(both).collect();
        let inputs = Output::of_columns(host, session, filter.inputs().to_vec())?;
        Ok(Some(Self {
            column: column.clone(),
            metric,
            probed,
            sieve: Some(Sieve::new(Arc::clone(filter), inputs, picks)),
            scan: ExactScan::new(session, layout, column.clone(), scanned)?,
            starts: Arc::clone(session.starts()?),
            index: Some(index),
            is_repeatable: true,
        }))
    }
}

/// The shards that are worth a probe, and the rows that are left to scan.
fn divide(index: &OpenIndex, target: &Target, passing: &[Rows]) -> (Vec<Probed>, Vec<Rows>) {
    let (mut probed, mut passed_over) = (Vec::new(), Vec::new());
    for (number, shard) in index.shards.iter().enumerate().filter(|(number, _)| target.has_shard(*number)) {
        let mask = index.coverage.mask(number, passing);
        match mask.count {
            0 => {}
            _ if shard.is_passed_over(mask.count) => passed_over.push(number),
            _ => probed.push(Probed { shard: number, mask }),
        }
    }
    // A shard with more rows is likelier to have near ones, which let the others be skipped.
    probed.sort_by_key(|probed| std::cmp::Reverse(probed.mask.count));
    let held = (!passed_over.is_empty()).then(|| index.coverage.held_by(|shard| passed_over.contains(&shard)));
    let scanned = passing.iter().zip(&index.unseen).enumerate().map(|(file, (passing, unseen))| {
        let unseen = Some(unseen).filter(|unseen| target.has_file(file) && !unseen.is_empty());
        let either =
            unseen.into_iter().chain(held.as_ref().map(|held| &held[file])).map(Rows::bits).reduce(|a, b| &a | &b);
        match either {
            Some(bits) if !passing.is_empty() => Rows::masked(0, &bits & &passing.bits()),
            _ => Rows::all(0..0),
        }
    });
    (probed, scanned.collect())
}
