//! The aggregates whose state is small, and can be joined to that of other rows. None of their rows is NULL.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Decimal256Array, Float64Array, RecordBatch};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Decimal256Type, Float64Type, i256};
use arrow::row::{RowConverter, SortField};
use icestitch_scan::{Error, Result};

use super::Aggregator;
use super::moments::{Moments, Statistic};
use super::ordinal::{exact_scale, has_ordinals, ordinals};
use super::sliding::Sliding;
use crate::memory::{Cursor, Tape};

#[derive(Clone, Copy, Debug)]
pub(super) enum Fold {
    FloatSum {
        is_mean: bool,
    },
    ExactSum {
        is_mean: bool,
        scale: i8,
    },
    /// Of decimals of 256 bits, in which the largest ones of 128 are summed.
    WideSum,
    Bits(fn(i128, i128) -> i128),
    Extreme {
        is_greatest: bool,
    },
    Moments(Statistic),
}

impl Fold {
    pub(super) fn of(name: &str, arguments: &[DataType], output: &DataType) -> Option<Self> {
        let (first, is_mean) = (arguments.first()?, name == "avg");
        let are_doubles = arguments.iter().all(|argument| *argument == DataType::Float64);
        let scale = exact_scale(first).filter(|scale| Some(*scale) <= exact_scale(output));
        Some(match name {
            "sum" | "avg" if are_doubles => Self::FloatSum { is_mean },
            "sum" if matches!(first, DataType::Decimal256(..)) => Self::WideSum,
            "sum" | "avg" => Self::ExactSum { is_mean, scale: scale? },
            "bit_and" if first.is_integer() => Self::Bits(|a, b| a & b),
            "bit_or" if first.is_integer() => Self::Bits(|a, b| a | b),
            "bit_xor" if first.is_integer() => Self::Bits(|a, b| a ^ b),
            "min" | "bool_and" => Self::Extreme { is_greatest: false },
            "max" | "bool_or" => Self::Extreme { is_greatest: true },
            _ => Self::Moments(Moments::statistic(name).filter(|_| are_doubles)?),
        })
    }

    /// `tape` holds the arguments, and the first has the type `input`.
    pub(super) fn aggregator(self, tape: &Arc<Tape>, input: &DataType, output: &DataType) -> Result<Aggregator> {
        let output_scale = exact_scale(output).unwrap_or(0);
        Ok(match self {
            Self::FloatSum { is_mean } => {
                let states = Cursor::new(tape, |batch, _| Ok(doubles(&batch, 0).to_vec()));
                let finish = move |sum, rows| Ok(Some(if is_mean { sum / rows as f64 } else { sum }));
                folding(states, |a, b| a + b, finish, |values| Ok(Arc::new(Float64Array::from(values))))
            }
            // With ten digits to spare, no frame has the rows to overflow.
            Self::ExactSum { is_mean: false, scale }
                if scale == output_scale && matches!(input, DataType::Decimal128(..=28, _)) =>
            {
                let states = Cursor::new(tape, |batch, _| ordinals(batch.column(0)));
                folding(
                    states,
                    |a, b| a.saturating_add(*b),
                    |sum, _| Ok(Some(sum)),
                    move |values| decimals(values, output_scale),
                )
            }
            Self::ExactSum { is_mean, scale } => {
                let widened =
                    |batch: RecordBatch, _| Ok(ordinals(batch.column(0))?.into_iter().map(i256::from_i128).collect());
                let finish = exact_total(is_mean, output_scale.abs_diff(scale));
                folding(
                    Cursor::new(tape, widened),
                    |a, b| a.wrapping_add(*b),
                    finish,
                    move |values| decimals(values, output_scale),
                )
            }
            Self::WideSum => {
                let states =
                    Cursor::new(tape, |batch, _| Ok(batch.column(0).as_primitive::<Decimal256Type>().iter().collect()));
                let output = output.clone();
                folding(
                    states,
                    |a: &Option<i256>, b| (*a)?.checked_add((*b)?),
                    |sum, _| sum.map(Some).ok_or_else(overflow),
                    move |values| Ok(Arc::new(Decimal256Array::from(values).with_data_type(output.clone()))),
                )
            }
            Self::Bits(join) => {
                let states = Cursor::new(tape, |batch, _| ordinals(batch.column(0)));
                folding(states, move |a, b| join(*a, *b), |bits, _| Ok(Some(bits)), |values| decimals(values, 0))
            }
            Self::Extreme { is_greatest } if has_ordinals(input) => {
                extreme(tape, input, is_greatest, |values| ordinals(values))
            }
            Self::Extreme { is_greatest } => {
                let converter = RowConverter::new(vec![SortField::new(input.clone())])?;
                extreme(tape, input, is_greatest, move |values| {
                    let rows = converter.convert_columns(std::slice::from_ref(values))?;
                    Ok(rows.iter().map(|row| Arc::<[u8]>::from(row.data())).collect())
                })
            }
            Self::Moments(statistic) => {
                let states = Cursor::new(tape, |batch, _| {
                    let pairs = doubles(&batch, 0).iter().zip(doubles(&batch, batch.num_columns() - 1));
                    Ok(pairs.map(|(y, x)| Moments::of(*y, *x)).collect())
                });
                let finish = move |moments, _| Ok(statistic(&moments));
                folding(states, Moments::join, finish, |values| Ok(Arc::new(Float64Array::from(values))))
            }
        })
    }
}

/// Gives the sum or the mean from a sum and its number of rows. A mean has `more_places` than its values.
pub(super) fn exact_total(is_mean: bool, more_places: u8) -> impl Fn(i256, u64) -> Result<Option<i128>> {
    let unit = i256::from_i128(10).wrapping_pow(more_places.into());
    move |sum, rows| {
        let mean = || sum.checked_mul(unit)?.checked_div(i256::from_i128(rows.into()));
        let value = if is_mean { mean() } else { Some(sum) };
        value.and_then(i256::to_i128).map(Some).ok_or_else(overflow)
    }
}

/// `finish` gets the state and the number of a frame's rows, and `collect` makes an array of what it gives.
fn folding<S: Clone + Send + 'static, V: Clone>(
    states: Cursor<Vec<S>>,
    join: impl Fn(&S, &S) -> S + Send + 'static,
    finish: impl Fn(S, u64) -> Result<Option<V>> + Send + 'static,
    mut collect: impl FnMut(Vec<Option<V>>) -> Result<ArrayRef> + Send + 'static,
) -> Aggregator {
    let mut sliding = Sliding::new(states, join);
    Box::new(move |frames: &[Range<u64>]| {
        let mut values = Vec::with_capacity(frames.len());
        for same in frames.chunk_by(|a, b| a == b) {
            let frame = &same[0];
            let value = sliding.total(frame)?.map_or(Ok(None), |total| finish(total, frame.end - frame.start))?;
            values.resize(values.len() + same.len(), value);
        }
        collect(values)
    })
}

/// The state is the winning key and its row, from which the value is then read.
fn extreme<K: Ord + Clone + Send + 'static>(
    tape: &Arc<Tape>,
    input: &DataType,
    is_greatest: bool,
    keys: impl Fn(&ArrayRef) -> Result<Vec<K>> + Send + Sync + 'static,
) -> Aggregator {
    let states = Cursor::new(tape, move |batch, first| Ok(keys(batch.column(0))?.into_iter().zip(first..).collect()));
    let join = move |a: &(K, u64), b: &(K, u64)| {
        let later_wins = if is_greatest { b.0 > a.0 } else { b.0 < a.0 };
        if later_wins { b.clone() } else { a.clone() }
    };
    let (mut values, input) = (Cursor::on_values(tape), input.clone());
    folding(states, join, |(_, row), _| Ok(Some(row)), move |rows| values.gather(&rows, &input))
}

fn doubles(batch: &RecordBatch, column: usize) -> &[f64] {
    batch.column(column).as_primitive::<Float64Type>().values()
}

pub(super) fn decimals(values: Vec<Option<i128>>, scale: i8) -> Result<ArrayRef> {
    let decimals = Decimal128Array::from(values).with_precision_and_scale(DECIMAL128_MAX_PRECISION, scale)?;
    decimals.validate_decimal_precision(DECIMAL128_MAX_PRECISION).map_err(|_| overflow())?;
    Ok(Arc::new(decimals))
}

fn overflow() -> Error {
    Error::data("overflow: the sum or the mean of a window has too many digits; cast its values to DOUBLE")
}
