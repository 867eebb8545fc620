//! Keeps the columns that filters read, since decoding them takes far longer than testing their values.

use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use icestitch_scan::{Column, FileReader, Filter, Result, Rows, Window, once, size_of_rows};
use parking_lot::Mutex;

use super::session::{Budget, Lease};
use crate::host::Layout;

/// The live rows of one file, or `None` if they do not fit or cannot be read.
type Kept = Option<Vec<(Window, Lease)>>;
/// A file's number, and the ids of a filter's columns.
type Key = (usize, Vec<i32>);

/// A file's columns are kept from the second filter on that reads them.
#[derive(Default)]
pub(super) struct FilterInputs(Mutex<HashMap<Key, Arc<OnceLock<Kept>>>>);

impl FilterInputs {
    /// The live rows of a file that pass, or `None` if the file must be asked.
    ///
    /// A failure gives `None` too, because it may be about rows that statistics would have ruled out.
    pub(super) fn select(
        &self,
        (number, reader): (usize, &FileReader),
        layout: &Layout,
        condition: &Filter,
        budget: &Arc<Budget>,
    ) -> Option<Rows> {
        let inputs = Some(condition.inputs()).filter(|inputs| !inputs.is_empty())?;
        let key: Key = (number, inputs.iter().map(Column::id).collect());
        let slot = match self.0.lock().entry(key) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                new.insert(Arc::default());
                return None;
            }
        };
        let windows = once(&slot, || Ok(read(reader, layout, inputs, budget).ok().flatten())).ok()?.as_ref()?;
        let mut passing = Vec::with_capacity(windows.len());
        for (window, _) in windows {
            let passes = condition.passes(&window.columns, window.rows.count()).ok()?;
            passing.push(window.rows.narrow(&passes).ok()?);
        }
        Some(Rows::join(reader.all_rows().range(), passing))
    }
}

fn read(reader: &FileReader, layout: &Layout, inputs: &[Column], budget: &Arc<Budget>) -> Result<Kept> {
    let (projection, mut windows) = (reader.bind(&layout.sources(reader.file(), inputs))?, Vec::new());
    for window in projection.stream(reader.live()?) {
        let window = window?;
        let Some(lease) = budget.lease_from_half(size_of_rows(&window.columns) as u64) else { return Ok(None) };
        windows.push((window, lease));
    }
    Ok(Some(windows))
}
