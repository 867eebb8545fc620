//! Picks rows from several batches with the same columns.

use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, Capacities, MutableArrayData, make_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use super::Window;
use crate::error::Result;

/// The bytes, or the elements of lists, that one array can hold.
const MOST_VALUES: usize = i32::MAX as usize;

/// A place is the index of a part, which has an array for each column, and a row in it.
pub(crate) type Place = (usize, usize);

/// The rows at `places`, in as few chunks as Arrow allows. Each comes with the range of the places that it holds.
///
/// There is at least one part, and at least one chunk.
pub fn pick(parts: &[Vec<ArrayRef>], places: &[Place]) -> Result<Vec<(Range<usize>, Vec<ArrayRef>)>> {
    let columns: Vec<Vec<&dyn Array>> =
        (0..parts[0].len()).map(|column| parts.iter().map(|part| &*part[column]).collect()).collect();
    let (mut chunks, mut start) = (Vec::new(), 0);
    while start < places.len() || chunks.is_empty() {
        let rest = &places[start..];
        let rows = columns.iter().fold(rest.len(), |rows, parts| fitting(parts, &rest[..rows]));
        let picked = columns.iter().map(|parts| pick_column(parts, &rest[..rows])).collect::<Result<_>>()?;
        chunks.push((start..start + rows, picked));
        start += rows;
    }
    Ok(chunks)
}

/// The only one of `chunks`, for a caller who needs a single batch.
pub fn only_chunk<T>(chunks: Vec<T>) -> Result<T> {
    let [only] = <[T; 1]>::try_from(chunks).map_err(|_| ArrowError::OffsetOverflowError(MOST_VALUES))?;
    Ok(only)
}

/// The bytes of the columns' own rows, which may be a small part of the buffers that they share.
pub fn size_of_rows(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

/// How many of the first `places` fit one array. A single row came from an array, so it always does.
fn fitting(parts: &[&dyn Array], places: &[Place]) -> usize {
    if parts[0].data_type().is_primitive() {
        return places.len();
    }
    let mut total = 0;
    let overflows = |(part, row): &Place| {
        total += extent(parts[*part], *row..row + 1);
        total > MOST_VALUES
    };
    places.iter().position(overflows).map_or(places.len(), |rows| rows.max(1))
}

/// The most bytes or elements that `rows` have at any one level of nesting.
fn extent(array: &dyn Array, rows: Range<usize>) -> usize {
    let within = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let of_items = |items: &dyn Array, range: Range<usize>| range.len().max(extent(items, range));
    match array.data_type() {
        DataType::Utf8 => within(array.as_string::<i32>().value_offsets()).len(),
        DataType::Binary => within(array.as_binary::<i32>().value_offsets()).len(),
        DataType::FixedSizeBinary(width) => rows.len() * *width as usize,
        DataType::List(_) => of_items(array.as_list::<i32>().values(), within(array.as_list::<i32>().value_offsets())),
        DataType::Map(..) => of_items(array.as_map().entries(), within(array.as_map().value_offsets())),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|member| extent(member, rows.clone())).max().unwrap_or(0)
        }
        _ => 0,
    }
}

fn pick_column(parts: &[&dyn Array], places: &[Place]) -> Result<ArrayRef> {
    if let [only] = parts
        && places.len() == only.len()
        && places.iter().zip(0..).all(|((_, row), next)| *row == next)
    {
        return Ok(only.slice(0, places.len()));
    }
    if !matches!(parts[0].data_type(), DataType::List(item) if item.data_type().is_primitive()) {
        return Ok(interleave(parts, places)?);
    }
    // Arrow's kernel would move a vector one element at a time.
    let elements = places.iter().map(|(part, row)| extent(parts[*part], *row..row + 1)).sum();
    let data: Vec<ArrayData> = parts.iter().map(|part| part.to_data()).collect();
    let capacities = Capacities::List(places.len(), Some(Box::new(Capacities::Array(elements))));
    let mut picked = MutableArrayData::with_capacities(data.iter().collect(), false, capacities);
    for (part, row) in places {
        picked.try_extend(*part, *row, row + 1)?;
    }
    Ok(make_array(picked.freeze()))
}

/// Consecutive windows of rows, which are not joined because they might not fit one array.
#[derive(Default)]
pub struct Windows {
    parts: Vec<Vec<ArrayRef>>,
    /// The number of each part's first row.
    starts: Vec<usize>,
    rows: usize,
}

impl Windows {
    pub(crate) fn push(&mut self, columns: Vec<ArrayRef>, rows: u64) {
        self.parts.push(columns);
        self.starts.push(self.rows);
        self.rows += rows as usize;
    }

    /// The rows with these numbers, as [`pick`] gives them. There must be a window.
    pub fn pick(&self, numbers: impl Iterator<Item = usize>) -> Result<Vec<(Range<usize>, Vec<ArrayRef>)>> {
        let place = |number: usize| {
            let part = self.starts.partition_point(|start| *start <= number) - 1;
            (part, number - self.starts[part])
        };
        pick(&self.parts, &numbers.map(place).collect::<Vec<_>>())
    }
}

impl FromIterator<Window> for Windows {
    fn from_iter<I: IntoIterator<Item = Window>>(windows: I) -> Self {
        let mut all = Self::default();
        windows.into_iter().for_each(|window| all.push(window.columns, window.rows.count()));
        all
    }
}
