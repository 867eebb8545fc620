//! The selected rows of one column, decoded on demand.

use std::fmt;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::ColumnMeta;
use super::assemble::assemble;
use super::convert::leaf_array;
use super::gather::{Gathered, Pick, ValueBuffer};
use super::leaf::LeafReader;
use super::selection::Selected;
use super::values::Values;
use crate::error::{Result, invalid};

/// Decodes the selected rows of one column. It owns the fetched bytes, does no I/O and can move to another thread.
pub struct Cursor {
    meta: Arc<ColumnMeta>,
    leaves: Vec<LeafReader>,
    selected: Selected,
    taken: u64,
    failed: bool,
    /// The dictionary that keys were last given for, as an array.
    dictionary: Option<(Arc<Values>, ArrayRef)>,
}

/// Some rows of a column, with each distinct value once if the file stores them so.
#[derive(Debug, Clone)]
pub struct Keyed {
    /// One for each row, or else the values that the keys point to. Some of those may be in no row.
    pub values: ArrayRef,
    /// For each row, the index of its value.
    pub keys: Option<Vec<u32>>,
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut cursor = f.debug_struct("Cursor");
        cursor.field("column", &self.meta.schema.name()).field("remaining", &self.remaining()).finish()
    }
}

impl Cursor {
    pub(super) fn new(meta: Arc<ColumnMeta>, leaves: Vec<LeafReader>, selected: Selected) -> Self {
        Self { meta, leaves, selected, taken: 0, failed: false, dictionary: None }
    }

    /// The selected rows that have not been returned yet.
    pub fn remaining(&self) -> u64 {
        self.selected.rows().len() - self.taken
    }

    /// Exactly the next `rows` selected rows. After an error in decoding, the cursor gives only errors.
    pub fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        Ok(self.advance(rows, false)?.values)
    }

    /// As [`Self::next`], for a caller who need look at each distinct value only once. While the dictionary stays the
    /// same, so does the array of its values.
    pub fn next_keyed(&mut self, rows: usize) -> Result<Keyed> {
        self.advance(rows, true)
    }

    fn advance(&mut self, rows: usize, wants_keys: bool) -> Result<Keyed> {
        if self.failed {
            return Err(invalid("the cursor is used after an error"));
        }
        if rows as u64 > self.remaining() {
            return Err(invalid(format!("{rows} rows were asked of a cursor with {} left", self.remaining())));
        }
        let array = self.decode(rows, wants_keys).map_err(|error| error.in_column(self.meta.schema.name()));
        self.failed = array.is_err();
        self.taken += rows as u64;
        array
    }

    fn decode(&mut self, rows: usize, wants_keys: bool) -> Result<Keyed> {
        let wanted = self.selected.rows().slice(self.taken, rows as u64);
        let gather = |(reader, leaf): (&mut LeafReader, _)| {
            let mut gathered = Gathered::new(leaf, rows);
            gathered.values.keeps_keys = wants_keys && gathered.leaf.flat;
            reader.read(leaf, wanted.clone(), &mut gathered).map(|()| gathered)
        };
        let leaves = self.leaves.iter_mut().zip(&self.meta.schema.leaves).map(gather);
        let mut leaves: Vec<Gathered> = leaves.collect::<Result<_>>()?;
        if let [only] = &mut leaves[..] {
            match only.values.keys.take_if(|(dictionary, _)| dictionary.len(only.leaf.width) <= rows / 2) {
                Some((dictionary, keys)) => return keyed(only, dictionary, keys, &mut self.dictionary),
                None => only.values.resolve_keys()?,
            }
        }
        Ok(Keyed { values: assemble(&self.meta.schema, leaves, rows)?, keys: None })
    }
}

/// Rows that are NULL point to a NULL after the dictionary's values.
fn keyed(
    rows: &mut Gathered,
    dictionary: Arc<Values>,
    mut keys: Vec<u32>,
    cached: &mut Option<(Arc<Values>, ArrayRef)>,
) -> Result<Keyed> {
    let (leaf, present) = (rows.leaf, rows.validity.finish().filter(|present| present.null_count() > 0));
    let len = dictionary.len(leaf.width);
    if let Some(present) = &present {
        let mut spread = vec![len as u32; present.len()];
        present.valid_indices().zip(keys).for_each(|(row, key)| spread[row] = key);
        keys = spread;
    }
    let values = match cached.take() {
        Some((known, values)) if Arc::ptr_eq(&known, &dictionary) && (present.is_none() || values.len() > len) => {
            values
        }
        _ => {
            let mut values = ValueBuffer::new(leaf.width, len);
            values.append(&dictionary, Pick::Range(0..len))?;
            leaf_array(leaf, values, present.map(|_| (0..=len).map(|at| at < len).collect()), true)?
        }
    };
    *cached = Some((dictionary, Arc::clone(&values)));
    Ok(Keyed { values, keys: Some(keys) })
}
