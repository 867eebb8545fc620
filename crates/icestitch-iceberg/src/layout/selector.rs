//! Finds the live rows that pass a filter: first the files, then the row groups, then the rows.

use std::sync::Arc;

use icestitch_derived::{files_matching, with_indexes};
use icestitch_scan::{Column, Filter, Ids, Reporter, Result, Rows, SourceMap};

use super::Layout;
use crate::version::{MainFile, View, ViewReader};

pub struct Selector {
    pub view: Arc<View>,
    pub layout: Layout,
    pub filter: Option<Filter>,
    /// Whom to warn of a damaged Bloom filter.
    warned: Option<Reporter>,
}

impl Selector {
    /// Prepares to read the filter's columns and `columns`.
    pub fn new(view: &Arc<View>, filter: Option<Filter>, columns: &[Column]) -> Result<Self> {
        Self::warning(None, view, filter, columns)
    }

    fn warning(
        reporter: Option<&Reporter>,
        view: &Arc<View>,
        filter: Option<Filter>,
        columns: &[Column],
    ) -> Result<Self> {
        let filtered = filter.iter().flat_map(|filter| filter.inputs());
        let fields: Ids = columns.iter().chain(filtered).map(Column::id).collect();
        let layout = Layout::new(view, &fields)?;
        let filter = filter.map(|filter| with_indexes(&view.hosted(), filter, reporter)).transpose()?;
        Ok(Self { view: Arc::clone(view), layout, filter, warned: reporter.cloned() })
    }

    /// A selector for a read, which tells the user if moved rows make it slow.
    pub fn for_read(reporter: &Reporter, view: &Arc<View>, filter: Option<Filter>, columns: &[Column]) -> Result<Self> {
        let selector = Self::warning(Some(reporter), view, filter, columns)?;
        // With a filter, what has to be computed shows once the files are chosen.
        match selector.filter {
            Some(_) => selector.layout.warn_to(reporter),
            None => selector.layout.start_read(reporter)?,
        }
        Ok(selector)
    }

    /// The files that may hold a row that passes, in scan order.
    pub fn files(&self) -> Result<Vec<Arc<MainFile>>> {
        let Some(filter) = &self.filter else { return Ok(self.view.files()?.to_vec()) };
        let files = files_by_partition(&self.view, &self.layout, filter)?;
        let files = files_matching(&self.view.hosted(), &self.layout, filter, self.warned.as_ref(), files)?;
        self.layout.compute_windows(&files).map(|()| files)
    }

    /// Those of `within`, or else of the live rows, that no index and no statistics rule out. Their range may be narrow.
    pub fn suspects(&self, reader: &ViewReader, within: Option<&Rows>) -> Result<Rows> {
        let Some(filter) = &self.filter else { return within.cloned().map_or_else(|| reader.live(), Ok) };
        let rows = match (filter.candidates(reader.file())?, within) {
            (Some(listed), _) if listed.is_empty() => return Ok(Rows::all(0..0)),
            (Some(listed), None) => return Ok(Rows::listed(&listed).intersection(&reader.live()?)),
            (Some(listed), Some(_)) => Rows::listed(&listed),
            (None, None) => self.layout.candidates(reader, Some(filter))?.0,
            (None, Some(_)) => self.layout.candidates(&reader.with_deleted_rows(), Some(filter))?.0,
        };
        Ok(within.map_or_else(|| rows.clone(), |within| rows.intersection(within)))
    }

    /// The live rows of one file that pass.
    pub fn rows(&self, reader: &ViewReader) -> Result<Rows> {
        self.layout.passing(reader, self.filter.as_ref())
    }
}

/// The files whose partitions may hold a row that passes, with the metrics of the filter's columns.
pub(crate) fn files_by_partition(view: &View, layout: &dyn SourceMap, filter: &Filter) -> Result<Vec<Arc<MainFile>>> {
    let (predicate, fields) = (filter.predicate(), filter.predicate().field_ids());
    let updated: Vec<i32> = fields.iter().copied().filter(|field| layout.overrides(*field)).collect();
    match view.main()?.filter(|_| updated.len() < fields.len()) {
        // The partition of a file says nothing about values that were updated after it was written.
        Some(main) => main.files_for(view, &predicate.without_fields(&updated), &fields),
        None => Ok(view.files()?.to_vec()),
    }
}
