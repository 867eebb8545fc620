//! Counts, sums and means of whole partitions. They take one pass over the rows, and no sort.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Float64Type, SchemaRef, i256};
use icestitch_scan::{Result, batch};
use rayon::prelude::*;

use super::ROW_NUMBER;
use super::calls::Calls;
use super::fold::{Fold, decimals, exact_total};
use super::function::{Function, Kind, convert, evaluate};
use super::ordinal::{exact_scale, ordinals};
use crate::in_memory::{Groups, Held};

pub(super) fn are_totals(calls: &Calls, held: &Held) -> bool {
    let given = held.batches[0].schema();
    let is_total = |function: &Arc<Function>| match function.kind {
        _ if function.filter.is_some() || !function.frame.is_whole() => false,
        Kind::Count => true,
        // The last digits of such a sum depend on the order of the rows.
        Kind::Fold(Fold::FloatSum { .. }) => given.index_of(ROW_NUMBER).is_err() || held.is_in_order_of(ROW_NUMBER),
        // With ten digits to spare, no partition has the rows to overflow.
        Kind::Fold(Fold::ExactSum { .. }) => {
            let input = function.recorded.1.field(0).data_type();
            input.is_integer() || matches!(input, DataType::Decimal128(..=28, _))
        }
        _ => false,
    };
    calls.order_by.is_empty()
        && calls.partition_by.iter().all(|key| key.data_type(&given).is_ok_and(|key| Groups::can_number(&key)))
        && calls.functions.iter().all(is_total)
}

/// The rows in their own order, with the values of functions that pass [`are_totals`].
pub(super) fn with_totals(calls: &Calls, held: &Held, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let mut numbers = Groups::default();
    let number = |rows| Ok(numbers.number(&evaluate(&calls.partition_by, rows)?)?.into());
    let groups: Vec<UInt32Array> = held.batches.iter().map(number).collect::<Result<_>>()?;
    let count = groups.iter().filter_map(arrow::compute::max).max().map_or(0, |last| last as usize + 1);
    let partitions = Partitions { batches: &held.batches, groups: &groups, count };
    let totals = calls.functions.par_iter().map(|function| partitions.values(function)).collect::<Result<Vec<_>>>()?;
    let extended = held.batches.par_iter().zip(&groups).map(|(rows, groups)| {
        let values = totals.iter().map(|totals| take(totals, groups, None)).collect::<Result<Vec<_>, _>>()?;
        batch(schema, [rows.columns(), &values].concat(), rows.num_rows() as u64)
    });
    extended.collect()
}

struct Partitions<'a> {
    batches: &'a [RecordBatch],
    /// The partition of each of their rows.
    groups: &'a [UInt32Array],
    count: usize,
}

impl Partitions<'_> {
    fn values(&self, function: &Function) -> Result<ArrayRef> {
        let output = function.output.data_type();
        let values: ArrayRef = match function.kind {
            Kind::Fold(Fold::FloatSum { is_mean }) => {
                let doubles = |values: &ArrayRef| Ok(values.as_primitive::<Float64Type>().values().to_vec());
                let finish = |(sum, rows)| (rows > 0).then(|| if is_mean { sum / rows as f64 } else { sum });
                Arc::new(self.sums(function, -0.0, doubles)?.into_iter().map(finish).collect::<Float64Array>())
            }
            Kind::Fold(Fold::ExactSum { is_mean, scale }) => {
                let output_scale = exact_scale(output).unwrap_or(0);
                let total = exact_total(is_mean, output_scale.abs_diff(scale));
                let finish = |(sum, rows)| if rows == 0 { Ok(None) } else { total(i256::from_i128(sum), rows) };
                let sums = self.sums(function, 0, |values| ordinals(values))?;
                decimals(sums.into_par_iter().map(finish).collect::<Result<_>>()?, output_scale)?
            }
            _ => {
                let counts = self.sums(function, 0, |values| Ok(vec![0u8; values.len()]))?;
                Arc::new(Int64Array::from_iter_values(counts.into_iter().map(|(_, rows)| rows as i64)))
            }
        };
        convert(&values, output)
    }

    /// For each partition, the sum and the number of the rows with no NULL for an argument.
    fn sums<S: Copy + std::ops::AddAssign>(
        &self,
        function: &Function,
        zero: S,
        terms: impl Fn(&ArrayRef) -> Result<Vec<S>>,
    ) -> Result<Vec<(S, u64)>> {
        let mut sums = vec![(zero, 0); self.count];
        for (rows, groups) in self.batches.iter().zip(self.groups) {
            let arguments = evaluate(&function.recorded.0, rows)?;
            let nulls = arguments.iter().fold(None, |nulls: Option<NullBuffer>, values| {
                NullBuffer::union(nulls.as_ref(), values.logical_nulls().as_ref())
            });
            let terms = arguments.first().map_or_else(|| Ok(vec![zero; groups.len()]), &terms)?;
            for (row, (group, term)) in groups.values().iter().zip(terms).enumerate() {
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    let (sum, count) = &mut sums[*group as usize];
                    *sum += term;
                    *count += 1;
                }
            }
        }
        Ok(sums)
    }
}
