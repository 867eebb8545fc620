//! Which base files can have a say in the values that a recipe over other rows gives to one of them.
//!
//! A rolling sum in one day's file depends on the days just before it, whatever is appended later. Bounds show that
//! without reading a row. `spec/derived-columns.md` defines the result.

use std::ops::RangeInclusive;
use std::sync::Arc;

use icestitch_metadata::{ColumnStats, Predicate, Type, Value};
use icestitch_scan::{Column, OnceMap, Result, Source, Stamp};

use crate::version::{MainFile, View};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub(super) type Span = RangeInclusive<i128>;
const EVERYWHERE: Span = i128::MIN..=i128::MAX;

/// Some base files. Their digests are added up, so that those of any stretch along an axis follow from two totals.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) digest: u128,
    pub(super) rows: u64,
    /// The files whose inputs are not what is stored.
    pub(super) unproven: u64,
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        let digest = self.digest.wrapping_add(other.digest);
        Self { digest, rows: self.rows + other.rows, unproven: self.unproven + other.unproven }
    }

    fn minus(self, other: Self) -> Self {
        let digest = self.digest.wrapping_sub(other.digest);
        Self { digest, rows: self.rows - other.rows, unproven: self.unproven - other.unproven }
    }

    pub(super) fn stamp(self) -> Option<String> {
        (self.unproven == 0).then(|| Stamp::of("files").with(format!("{:032x}", self.digest)).finish())
    }
}

/// The files of a version along one axis.
pub(super) struct Line {
    spans: Vec<Span>,
    reach: [i128; 2],
    /// The lower and the upper ends in order, each with the total of the files up to it.
    totals: [Vec<(i128, Tally)>; 2],
}

impl Line {
    /// A line on which every file is near every other.
    pub(super) fn point(files: &[Tally]) -> Self {
        Self::new(vec![EVERYWHERE; files.len()], [0, 0], files)
    }

    pub(super) fn new(spans: Vec<Span>, reach: [i128; 2], files: &[Tally]) -> Self {
        let totals = [Span::start, Span::end].map(|end| {
            let mut totals: Vec<_> = spans.iter().map(end).copied().zip(files.iter().copied()).collect();
            totals.sort_unstable_by_key(|(end, _)| *end);
            (1..totals.len()).for_each(|at| totals[at].1 = totals[at].1.plus(totals[at - 1].1));
            totals
        });
        Self { spans, reach, totals }
    }

    /// Where the rows lie that matter to a file.
    pub(super) fn surroundings(&self, file: usize) -> Span {
        let (span, [below, above]) = (&self.spans[file], self.reach);
        let start = if below == i128::MAX { i128::MIN } else { span.start().saturating_sub(below) };
        start..=if above == i128::MAX { i128::MAX } else { span.end().saturating_add(above) }
    }

    pub(super) fn overlaps(&self, file: usize, span: &Span) -> bool {
        self.spans[file].start() <= span.end() && span.start() <= self.spans[file].end()
    }

    /// The files that overlap its surroundings.
    pub(super) fn near(&self, file: usize) -> Tally {
        let (span, [lowers, uppers]) = (self.surroundings(file), &self.totals);
        let total = |totals: &[(i128, Tally)]| totals.last().map_or_else(Tally::default, |(_, total)| *total);
        let begun = total(&lowers[..lowers.partition_point(|(lower, _)| lower <= span.end())]);
        begun.minus(total(&uppers[..uppers.partition_point(|(upper, _)| upper < span.start())]))
    }
}

/// The files of a version with the metrics of one field, by its id.
#[derive(Default)]
struct Measured(OnceMap<i32, Vec<Arc<MainFile>>>);

/// For each file of the view, the span of a column's values, which come from `sources`.
pub(super) fn spans<'a>(view: &View, column: &Column, sources: impl Iterator<Item = &'a Source>) -> Result<Vec<Span>> {
    let load = || view.main()?.map_or(Ok(Vec::new()), |main| main.files_for(view, &Predicate::Unknown, &[column.id()]));
    let measured = view.cache.of::<Measured>().0.get(&column.id(), load)?;
    let span = |(file, source): (&Arc<MainFile>, &Source)| {
        let measured = &measured[measured.binary_search_by(|other| other.key.cmp(&file.key)).ok()?];
        let ColumnStats { lower, upper, .. } = source.stats(measured).filter(|stats| stats.null_count == Some(0))?;
        Some(place(&lower?)?..=place(&upper?)?).filter(|span| !span.is_empty())
    };
    Ok(view.files()?.iter().zip(sources).map(|pair| span(pair).unwrap_or(EVERYWHERE)).collect())
}

/// The greatest value of a type whose place is at most this one, if that can be told.
pub(super) fn value_at(place: i128, field_type: &Type) -> Option<Value> {
    Some(match field_type {
        Type::Int => Value::Int(place.try_into().ok()?),
        Type::Long => Value::Long(place.try_into().ok()?),
        Type::TimestampNs | Type::TimestamptzNs => Value::TimestampNs(place.try_into().ok()?),
        Type::Date => Value::Date(place.div_euclid(NANOS_PER_DAY).try_into().ok()?),
        Type::Timestamp | Type::Timestamptz => Value::Timestamp(place.div_euclid(1000).try_into().ok()?),
        _ => return None,
    })
}

/// A number that does not fall as the value rises.
fn place(value: &Value) -> Option<i128> {
    Some(match value {
        Value::Int(number) => (*number).into(),
        Value::Long(number) | Value::TimestampNs(number) => (*number).into(),
        Value::Decimal { unscaled, .. } => *unscaled,
        Value::Date(days) => i128::from(*days) * NANOS_PER_DAY,
        Value::Timestamp(micros) => i128::from(*micros) * 1000,
        Value::String(text) => {
            text.bytes().chain([0; 15]).take(15).fold(0, |place, byte| place << 8 | i128::from(byte))
        }
        _ => return None,
    })
}
