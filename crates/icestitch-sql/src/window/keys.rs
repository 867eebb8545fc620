//! Reduces each row's `PARTITION BY` and `ORDER BY` values to the numbers that frames are found from.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, RecordBatch, UInt64Array, make_comparator};
use arrow::buffer::ScalarBuffer;
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{Decimal128Type, UInt64Type};
use icestitch_scan::Result;

use super::ordinal::ordinals;

/// What the offsets of a frame count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure {
    Rows,
    /// Groups of peers, which are the rows that tie in the order.
    Groups,
    /// The values of the one `ORDER BY` key.
    Values,
}

/// The keys of a chunk of rows.
pub(super) struct Keys {
    pub(super) rows: std::ops::Range<u64>,
    pub(super) partitions: ScalarBuffer<u64>,
    /// They count from 0 in each partition.
    pub(super) groups: ScalarBuffer<u64>,
    /// Empty unless a frame is measured in values.
    values: ScalarBuffer<i128>,
}

/// A row's partition, and where it lies in it. These ascend from row to row.
pub(super) type Place = (u64, i128);

impl Keys {
    /// `batch` comes from a [`Numbering`], and `first` is the position of its first row.
    pub(super) fn new(batch: &RecordBatch, first: u64) -> Self {
        let numbers = |column| batch.column(column).as_primitive::<UInt64Type>().values().clone();
        let values = batch.columns().get(2).map(|values| values.as_primitive::<Decimal128Type>().values().clone());
        let rows = first..first + batch.num_rows() as u64;
        Self { rows, partitions: numbers(0), groups: numbers(1), values: values.unwrap_or_default() }
    }

    #[inline]
    pub(super) fn place(&self, index: usize, measure: Measure) -> Place {
        let within = match measure {
            Measure::Rows => (self.rows.start + index as u64).into(),
            Measure::Groups => self.groups[index].into(),
            Measure::Values => self.values[index],
        };
        (self.partitions[index], within)
    }
}

/// Numbers the partitions and the groups of sorted batches.
#[derive(Default)]
pub(super) struct Numbering {
    partition_keys: Changes,
    order_keys: Changes,
    partition: u64,
    /// That of the last row.
    group: Option<u64>,
}

impl Numbering {
    /// `measured` is the order of the first `ORDER BY` key, if a frame is measured in its values.
    pub(super) fn number(
        &mut self,
        rows: usize,
        partition_by: Vec<ArrayRef>,
        order_by: Vec<ArrayRef>,
        measured: Option<SortOptions>,
    ) -> Result<RecordBatch> {
        let values = order_by.first().zip(measured).map(|(key, order)| places(key, order)).transpose()?;
        let changes =
            self.partition_keys.find(partition_by, rows)?.into_iter().zip(self.order_keys.find(order_by, rows)?);
        let numbers = changes.map(|(starts_partition, starts_group)| {
            self.partition += u64::from(starts_partition);
            let group = self.group.filter(|_| !starts_partition).map_or(0, |group| group + u64::from(starts_group));
            (self.partition, *self.group.insert(group))
        });
        let (partitions, groups): (Vec<u64>, Vec<u64>) = numbers.unzip();
        let numbers = [partitions, groups].map(|numbers| Arc::new(UInt64Array::from(numbers)) as ArrayRef);
        Ok(RecordBatch::try_from_iter(
            ["partition", "group", "value"].into_iter().zip(numbers.into_iter().chain(values)),
        )?)
    }
}

fn places(key: &ArrayRef, order: SortOptions) -> Result<ArrayRef> {
    let (nulls, of_null) = (key.logical_nulls(), if order.nulls_first { i128::MIN } else { i128::MAX });
    let places = ordinals(key)?.into_iter().enumerate().map(|(row, ordinal)| match &nulls {
        Some(nulls) if nulls.is_null(row) => of_null,
        _ if order.descending => ordinal.saturating_neg(),
        _ => ordinal,
    });
    Ok(Arc::new(Decimal128Array::from_iter_values(places)))
}

/// Finds the rows whose keys differ from those of the row before. It holds the keys of the last batch.
#[derive(Default)]
struct Changes(Vec<ArrayRef>);

impl Changes {
    fn find(&mut self, keys: Vec<ArrayRef>, rows: usize) -> Result<Vec<bool>> {
        let mut changed = vec![false; rows];
        for (earlier, key) in self.0.iter().zip(&keys) {
            changed[0] |= make_comparator(earlier, key, SortOptions::default())?(earlier.len() - 1, 0).is_ne();
        }
        for key in &keys {
            if rows > 1 && key.data_type().is_primitive() && !key.data_type().is_floating() {
                distinct(&key.slice(0, rows - 1), &key.slice(1, rows - 1))?
                    .values()
                    .set_indices()
                    .for_each(|row| changed[row + 1] = true);
                continue;
            }
            let compare = make_comparator(key, key, SortOptions::default())?;
            for (row, changed) in changed.iter_mut().enumerate().skip(1) {
                *changed = *changed || compare(row - 1, row).is_ne();
            }
        }
        self.0 = keys;
        Ok(changed)
    }
}
