//! The vectors of an indexed column have one length. Our writes keep to it, and other engines' rows that do not are left out.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use icestitch_scan::{Column, Error, FileReader, Ids, OnceMap, Result, Rows};
use icestitch_schema::{Field, Narrow, Type, Widths};
use pq::Metric;
use serde::{Deserialize, Serialize};

use super::index::{IndexOptions, empty_index, index_on};
use super::lists::{VectorFile, elements_in_each};
use super::{Routing, is_vector};
use crate::artifact::ArtifactChange;
use crate::host::{Layout, View};
use crate::staging::Staging;

/// About how many rows are asked for their length, before all are. Each brings a whole page into memory.
const SAMPLED_ROWS: u64 = 12;
/// A sample settles the length if it has at least this many vectors, and they agree.
const LEAST_VOTES: u64 = 6;

/// How much of a column a write gives new values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Old vectors stay beside the new ones.
    SomeRows,
    /// The vectors may then have any one length, since none of the old ones stays.
    AllRows,
}

/// The lengths of the vectors that a write brings. They are noted for every column, since it may get an index meanwhile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VectorLengths(Vec<Lengths>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Lengths {
    field: i32,
    least: usize,
    most: usize,
    /// Which of the narrow types hold all the elements.
    #[serde(default)]
    held_by: [bool; Narrow::ALL.len()],
}

impl VectorLengths {
    /// Notes `values`, which have the types of `columns`. It fails at once if an index of `view` does not allow them.
    pub fn note(&mut self, view: &View, columns: &[Column], values: &[ArrayRef], extent: Extent) -> Result<()> {
        // The id of a new column is not settled, and it has no index.
        for (column, values) in columns.iter().zip(values) {
            let field_type = &column.field().field_type;
            if (field_type.is_nested() || *field_type == Type::Binary)
                && view.schema().field_by_id(column.id()).is_some()
            {
                self.note_field(column.field(), values, None);
            }
        }
        self.0.iter().try_for_each(|lengths| lengths.check(view, extent).map(drop))
    }

    fn note_field(&mut self, field: &Field, values: &dyn Array, around: Option<&NullBuffer>) {
        let nulls = || NullBuffer::union(around, values.nulls());
        if let (Type::Struct(members), Some(values)) = (&field.field_type, values.as_struct_opt()) {
            let nulls = nulls();
            for (member, values) in members.iter().zip(values.columns()) {
                self.note_field(member, values, nulls.as_ref());
            }
        } else if is_vector(&field.field_type) {
            let (nulls, lists) = (nulls(), values.as_list_opt::<i32>());
            let offsets = lists.map(|lists| lists.offsets()).or_else(|| Some(values.as_binary_opt::<i32>()?.offsets()));
            let rows = offsets.into_iter().flat_map(|offsets| offsets.lengths()).enumerate();
            let lengths = rows.filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
            let (least, most) =
                lengths.fold((usize::MAX, 0), |(least, most), (_, len)| (least.min(len), most.max(len)));
            if least <= most {
                let held_by = Narrow::ALL.map(|narrow| lists.is_some_and(|lists| narrow.holds(lists)));
                self.widen(Lengths { field: field.id, least, most, held_by });
            }
        }
    }

    fn widen(&mut self, more: Lengths) {
        match self.0.binary_search_by_key(&more.field, |lengths| lengths.field) {
            Ok(at) => {
                let known = &mut self.0[at];
                (known.least, known.most) = (known.least.min(more.least), known.most.max(more.most));
                known.held_by.iter_mut().zip(more.held_by).for_each(|(holds, too)| *holds &= too);
            }
            Err(at) => self.0.insert(at, more),
        }
    }

    /// Whether no vector was noted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The fields with an element that their narrow type does not hold.
    pub fn too_wide_for(&self, widths: &Widths) -> Ids {
        let outgrows = |noted: &&Lengths| widths.of(noted.field).is_some_and(|narrow| !noted.held_by[narrow as usize]);
        self.0.iter().filter(outgrows).map(|noted| noted.field).collect()
    }

    /// Notes those of another part of the write.
    pub fn add(&mut self, more: Self) {
        more.0.into_iter().for_each(|lengths| self.widen(lengths));
    }

    /// Fails if an index of `view` does not allow them. An index whose column gets a new length starts afresh.
    pub fn admit(&self, view: &View, extent: Extent, staging: &Staging) -> Result<ArtifactChange> {
        let mut change = ArtifactChange::default();
        for lengths in &self.0 {
            if lengths.check(view, extent)?.is_some_and(|before| before != lengths.most) {
                empty_index(view, lengths.field, lengths.most, staging, &mut change)?;
            }
        }
        Ok(change)
    }
}

/// What [`indexed_length`] has found, by field.
#[derive(Default)]
struct IndexedLengths(OnceMap<i32, Option<usize>>);

impl Lengths {
    /// Returns the length that the column's index goes by, if it has one and that is known.
    fn check(self, view: &View, extent: Extent) -> Result<Option<usize>> {
        let Some(indexed) = indexed_length(view, self.field)? else { return Ok(None) };
        let (Self { least, most, .. }, name) = (self, || view.name_of(self.field).unwrap_or_default());
        if indexed > 0
            && (least, most) != (indexed, indexed)
            && (extent == Extent::SomeRows || least != most || most == 0)
        {
            return Err(Error::data(format!(
                "the column {:?} has an index of vectors of {indexed} elements, and one of the new vectors has {}. \
                 Correct it, or `drop_index` first to change the length",
                name(),
                if least == indexed { most } else { least }
            )));
        }
        if least != most {
            return Err(Error::data(format!(
                "the column {:?} has an index, so its vectors need one length, and the new ones have {least} and {most} \
                 elements",
                name()
            )));
        }
        Ok((indexed > 0).then_some(indexed))
    }
}

/// The numbers or bytes in each of the field's values if it has an index, or zero if neither that nor the column has any.
pub(super) fn indexed_length(view: &View, field_id: i32) -> Result<Option<usize>> {
    let load = || {
        let Some(column) = view.column_by_id(field_id)? else { return Ok(None) };
        let Some(entry) = index_on(view, &column)? else { return Ok(None) };
        let each =
            IndexOptions::from_properties(&entry.properties).map_or(1, |options| elements_in_each(options.metric));
        let stored = match Routing::load(view, &entry) {
            Err(Error::Corrupt { .. } | Error::Unsupported(_)) => 0,
            routing => routing?.dimension / each,
        };
        let from_rows =
            || prevailing_length(view, &view.clone().layout(&Ids::from_iter([field_id]))?, &column, Metric::L2);
        match (stored == 0).then(from_rows) {
            None | Some(Err(Error::NeedsSync(_))) => Ok(Some(stored)),
            Some(length) => length.map(Some),
        }
    };
    view.cache().of::<IndexedLengths>().0.get(&field_id, load).map(|length| *length)
}

/// The length that most of the column's vectors have under `metric`, or zero if none has any elements.
pub(super) fn prevailing_length(view: &View, layout: &Layout, column: &Column, metric: Metric) -> Result<usize> {
    let step = (view.files()?.iter().map(|file| file.rows()).sum::<u64>() / SAMPLED_ROWS).max(1);
    let mut counts = count_lengths(view, layout, column, step)?;
    if step > 1 && (counts.len() != 1 || counts.values().sum::<u64>() < LEAST_VOTES) {
        counts = count_lengths(view, layout, column, 1)?;
    }
    Ok(counts.into_iter().max_by_key(|(_, rows)| *rows).map_or(0, |(length, _)| length * elements_in_each(metric)))
}

/// How many live rows have each length above zero, among every `step`th position of the table.
fn count_lengths(view: &View, layout: &Layout, column: &Column, step: u64) -> Result<BTreeMap<usize, u64>> {
    let (mut start, mut sampled) = (0u64, Vec::new());
    for file in view.files()? {
        let first = start.next_multiple_of(step) - start;
        sampled.extend((first < file.rows()).then_some((file, first)));
        start += file.rows();
    }
    let by_file = view.readers().map(&sampled, |(file, first)| {
        let asked = Rows::of(0..file.rows(), (*first..file.rows()).step_by(step as usize));
        let rows = Rows::masked(0, &asked.bits() & &FileReader::new(view.clone(), file).live()?.bits());
        let mut counts: BTreeMap<usize, u64> = BTreeMap::new();
        for window in VectorFile::open(view, layout, file, column)?.read(rows, u64::MAX, Metric::L2) {
            window?.1.iter().flatten().for_each(|vector| *counts.entry(vector.len()).or_default() += 1);
        }
        Ok(counts)
    })?;
    let mut counts = BTreeMap::new();
    for (length, rows) in by_file.into_iter().flatten().filter(|(length, _)| *length > 0) {
        *counts.entry(length).or_default() += rows;
    }
    Ok(counts)
}
