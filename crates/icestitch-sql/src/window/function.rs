//! One call of a window function: what it records of each row, and how its values are then computed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast_with_options, filter_record_batch};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use icestitch_scan::{Error, Result, batch};

use super::carried;
use super::distinct::count_distinct;
use super::fold::Fold;
use super::frame::{Frame, Frames};
use super::keys::Keys;
use super::position::{Pick, Ranking, Standing};
use super::recompute::recomputed;
use crate::memory::{Cursor, Store, Tape};

#[derive(Debug)]
pub(super) struct Function {
    pub(super) output: FieldRef,
    pub(super) kind: Kind,
    pub(super) frame: Frame,
    /// The arguments that are taken from the frame's rows, and their schema.
    pub(super) recorded: (Vec<Arc<dyn PhysicalExpr>>, SchemaRef),
    /// The arguments that are taken from the row itself: a number, and then a default value.
    pub(super) own: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) filter: Option<Arc<dyn PhysicalExpr>>,
    /// Whether a row is left out if a recorded argument is NULL.
    pub(super) skips_nulls: bool,
}

#[derive(Debug)]
pub(super) enum Kind {
    Ranking(Ranking),
    Pick(Pick),
    Count,
    CountDistinct,
    Fold(Fold),
    Other { aggregate: Arc<AggregateFunctionExpr>, is_distinct: bool },
}

/// The rows that a function takes into account. Leaving the others out here spares every function the check.
pub(super) struct Recording {
    arguments: Tape,
    /// For each row of the input, how many of those before it were recorded.
    ranks: Tape,
}

/// Gives a function's values for each chunk in turn.
pub(super) type Evaluator = Box<dyn FnMut(&RecordBatch, &Keys) -> Result<ArrayRef> + Send>;

pub(super) fn evaluate<'a>(
    expressions: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
    rows: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    let values = |expression: &Arc<dyn PhysicalExpr>| expression.evaluate(rows)?.into_array(rows.num_rows());
    expressions.into_iter().map(values).collect::<Result<_, _>>().map_err(carried)
}

pub(super) fn convert(values: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(values, data_type, &options).map_err(|error| carried(error.into()))
}

impl Recording {
    pub(super) fn new(store: &Arc<Store>) -> Self {
        Self { arguments: store.tape(), ranks: store.tape() }
    }

    fn push_ranks(&mut self, ranks: Vec<u64>) -> Result<()> {
        self.ranks.push(RecordBatch::try_from_iter([("rank", Arc::new(UInt64Array::from(ranks)) as ArrayRef)])?)
    }
}

impl Function {
    /// Whether its value for a row depends on no later row.
    pub(super) fn only_looks_back(&self) -> bool {
        match self.kind {
            Kind::Ranking(ranking) => matches!(ranking, Ranking::RowNumber | Ranking::Rank | Ranking::DenseRank),
            Kind::Pick(pick) if pick.is_relative() => pick == Pick::Lag && self.own.is_empty(),
            _ => self.frame.only_looks_back(),
        }
    }

    pub(super) fn record(&self, rows: &RecordBatch, recording: &mut Recording) -> Result<()> {
        let filter =
            evaluate(&self.filter, rows)?.pop().map(|passes| convert(&passes, &DataType::Boolean)).transpose()?;
        let filter = filter.as_ref().map(|passes| passes.as_boolean());
        // An argument may fail in the rows that the filter is there to keep from it.
        let passing = filter.map_or_else(|| Ok(rows.clone()), |passes| filter_record_batch(rows, passes))?;
        let mut arguments = batch(&self.recorded.1, evaluate(&self.recorded.0, &passing)?, passing.num_rows() as u64)?;
        if self.skips_nulls || filter.is_some() {
            let nulls =
                arguments.columns().iter().filter(|_| self.skips_nulls).filter_map(|values| values.logical_nulls());
            let valid = nulls.fold(BooleanBuffer::new_set(passing.num_rows()), |valid, nulls| &valid & nulls.inner());
            let (mut recorded, mut are_valid) = (recording.arguments.rows(), valid.iter());
            let (keeps_all, all) =
                (valid.count_set_bits() == rows.num_rows(), recorded..recorded + rows.num_rows() as u64);
            let ranks = (0..rows.num_rows()).map(|row| {
                let passes = filter.is_none_or(|passes| passes.is_valid(row) && passes.value(row));
                let after = recorded + u64::from(passes && are_valid.next() == Some(true));
                std::mem::replace(&mut recorded, after)
            });
            recording.push_ranks(if keeps_all { all.collect() } else { ranks.collect() })?;
            arguments = filter_record_batch(&arguments, &BooleanArray::from(valid))?;
        }
        recording.arguments.push(if matches!(self.kind, Kind::Count) { arguments.project(&[])? } else { arguments })
    }

    pub(super) fn evaluator(
        self: &Arc<Self>,
        mut recording: Recording,
        keys: &Arc<Tape>,
        reservation: MemoryReservation,
    ) -> Result<Evaluator> {
        recording.push_ranks(vec![recording.arguments.rows()])?;
        let ranks = (recording.arguments.rows() < keys.rows()).then(|| Arc::new(recording.ranks));
        let (tape, function) = (Arc::new(recording.arguments), Arc::clone(self));
        let [mut frames, mut partitions] =
            [self.frame, Frame::PARTITION].map(|frame| Frames::new(frame, keys, ranks.as_ref()));
        let mut values = Cursor::on_values(&tape);
        let mut aggregator: Option<super::Aggregator> = match &self.kind {
            Kind::Ranking(_) | Kind::Pick(_) => None,
            Kind::Count => Some(Box::new(|frames: &[Range<u64>]| {
                Ok(Arc::new(Int64Array::from_iter_values(frames.iter().map(|frame| (frame.end - frame.start) as i64))))
            })),
            Kind::CountDistinct => Some(count_distinct(&tape, reservation)),
            Kind::Fold(fold) => {
                Some(fold.aggregator(&tape, self.recorded.1.field(0).data_type(), self.output.data_type())?)
            }
            Kind::Other { aggregate, is_distinct } => Some(recomputed(aggregate, *is_distinct, &tape, reservation)?),
        };
        Ok(Box::new(move |rows, keys| {
            let frames = frames.of(keys)?;
            let result = match &mut aggregator {
                Some(aggregator) => aggregator(&frames)?,
                None => function.by_position(rows, keys, frames, &mut partitions, &mut values)?,
            };
            convert(&result, function.output.data_type())
        }))
    }

    fn by_position(
        &self,
        rows: &RecordBatch,
        keys: &Keys,
        frames: Vec<Range<u64>>,
        partitions: &mut Frames,
        values: &mut Cursor<ArrayRef>,
    ) -> Result<ArrayRef> {
        let own = evaluate(&self.own, rows)?;
        let numbers = own.first().map(|numbers| convert(numbers, &DataType::Int64)).transpose()?;
        let numbers = numbers.map(|numbers| numbers.as_primitive().clone());
        let standing = Standing { keys, frames, partitions: partitions.of(keys)?, numbers };
        let pick = match self.kind {
            Kind::Ranking(ranking) => return ranking.values(&standing),
            Kind::Pick(pick) => pick,
            _ => return Err(Error::internal("an aggregate was computed by position")),
        };
        let (picked, output) = (pick.rows(&standing), self.output.data_type());
        let found = convert(&values.gather(&picked, output)?, output)?;
        let Some(written) = own.get(1) else { return Ok(found) };
        let defaults = convert(written, output)?;
        let is_exact = written.data_type().is_numeric() && output.is_numeric() && !output.is_floating();
        if is_exact && *convert(&defaults, written.data_type())? != **written {
            return Err(Error::sql(format!("the default of lag or lead does not fit the type {output} of its values")));
        }
        // With an offset of NULL, no row is missing.
        let is_missing =
            picked.iter().enumerate().map(|(index, row)| row.is_none() && standing.number(index).is_some());
        Ok(zip(&BooleanArray::from(is_missing.collect::<Vec<_>>()), &defaults, &found)?)
    }
}
