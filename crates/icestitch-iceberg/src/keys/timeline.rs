//! Keys with times, and the join that finds for a row the latest of them that is not after its own.

use std::ops::Range;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use icestitch_scan::{Column, Error, Result, Window, Workers};

use super::digest::key_digests;
use crate::spill::{Hit, Spill};

const PARTITIONS: usize = 1024;

/// How long before a row's time its values may have become known.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Tolerance {
    /// For a column of dates or times.
    Time(Duration),
    /// For a column of numbers.
    Number(f64),
}

/// A number, or one with a unit of time such as `2h`.
impl std::str::FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let time =
            || crate::times::parse_age(text).ok().filter(|_| crate::times::parse_time(text).is_none()).map(Self::Time);
        text.trim().parse().ok().map(Self::Number).or_else(time).ok_or_else(|| {
            Error::argument(format!(
                "{text:?} is no tolerance; write a number, or one with s, min, h, d or w, such as 2h"
            ))
        })
    }
}

/// The digest of a key, a number that rises with the time, and where they stand.
#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
struct Moment {
    digest: [u64; 2],
    time: i64,
    place: u64,
}

impl Moment {
    fn partition(&self) -> usize {
        self.digest[0] as usize % PARTITIONS
    }
}

/// Turns the bits of a float into a number in the same order, and back.
fn ordered(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

/// The rows with no NULL and no NaN for a time, which is the last column. `places` has an item for every row.
fn moments(columns: &[ArrayRef], places: impl Iterator<Item = u64>) -> Result<Vec<Moment>> {
    let (time, keys) = columns.split_last().ok_or_else(|| Error::internal("an as-of join got no time"))?;
    let times = match time.data_type().is_floating() {
        true => {
            let order = |time: f64| (!time.is_nan()).then(|| ordered((time + 0.0).to_bits().cast_signed()));
            cast(time, &DataType::Float64)?.as_primitive::<Float64Type>().unary_opt::<_, Int64Type>(order)
        }
        false => cast(time, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
    };
    let (places, mut found) = (Vec::from_iter(places.take(times.len())), Vec::with_capacity(times.len()));
    let mut add = |(row, digest): (usize, u128)| {
        found.extend(times.is_valid(row).then(|| Moment {
            digest: bytemuck::cast(digest),
            time: times.value(row),
            place: places[row],
        }));
    };
    match keys {
        [] => (0..times.len()).for_each(|row| add((row, 0))),
        _ => key_digests(keys)?.for_each(add),
    }
    Ok(found)
}

#[derive(Clone, Copy)]
enum Reach {
    Units(u64),
    Float(f64),
}

/// Rows that are numbered from 0.
pub struct Timeline {
    reach: Reach,
    moments: Spill<Moment>,
    rows: u64,
}

/// One partition, in the order of its keys and times.
#[derive(Default)]
pub struct Sorted {
    by_key: HashMap<[u64; 2], Range<usize>>,
    times: Vec<i64>,
    rows: Vec<u64>,
}

/// Makes the error for two rows with the same key and time.
pub type Repeated<'a> = &'a (dyn Fn([u64; 2]) -> Error + Sync);

impl Timeline {
    /// `time` is the table's column.
    pub fn new(time: &Column, tolerance: Option<Tolerance>) -> Result<Self> {
        let refuse = |cause: &str| {
            Err(Error::argument(format!(
                "the column {:?} has the type {}, {cause}",
                time.name(),
                time.field().field_type
            )))
        };
        let kind = time.arrow().data_type();
        let nanos = match kind {
            DataType::Date32 => Some(86_400_000_000_000),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Some(1),
            DataType::Timestamp(..) | DataType::Time64(_) => Some(1000),
            _ if kind.is_integer() || kind.is_floating() => None,
            _ => return refuse("which is no time; name a column of timestamps, dates, integers or floats"),
        };
        let reach = match (tolerance, nanos) {
            (None, _) => Reach::Units(u64::MAX),
            (Some(Tolerance::Time(span)), Some(nanos)) => {
                Reach::Units((span.as_nanos() / nanos).try_into().unwrap_or(u64::MAX))
            }
            (Some(Tolerance::Number(span)), None) if span >= 0.0 && kind.is_floating() => Reach::Float(span),
            (Some(Tolerance::Number(span)), None) if span >= 0.0 => Reach::Units(span as u64),
            (_, Some(_)) => return refuse("so the tolerance must be a length of time, such as 2h"),
            (_, None) => return refuse("so the tolerance must be a number of at least 0"),
        };
        Ok(Self { reach, moments: Spill::default(), rows: 0 })
    }

    /// Takes more rows: their keys and then their times, in the types of the table's columns.
    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.moments.extend(moments(columns, self.rows..)?.into_iter().map(|moment| (moment.partition(), moment)))?;
        self.rows += columns[0].len() as u64;
        Ok(())
    }

    fn sorted(&self, partition: usize, repeated: Repeated) -> Result<Sorted> {
        let mut moments = self.moments.read(partition)?;
        moments.sort_unstable();
        if let Some(pair) =
            moments.windows(2).find(|pair| (pair[0].digest, pair[0].time) == (pair[1].digest, pair[1].time))
        {
            return Err(repeated([pair[0].place, pair[1].place]));
        }
        let mut sorted = Sorted::default();
        for same in moments.chunk_by(|a, b| a.digest == b.digest) {
            sorted.by_key.insert(same[0].digest, sorted.times.len()..sorted.times.len() + same.len());
            sorted.times.extend(same.iter().map(|moment| moment.time));
            sorted.rows.extend(same.iter().map(|moment| moment.place));
        }
        Ok(sorted)
    }

    fn latest(&self, sorted: &Sorted, wanted: &Moment) -> Option<Hit> {
        let own = sorted.by_key.get(&wanted.digest)?;
        let at = own.start + sorted.times[own.clone()].partition_point(|time| *time <= wanted.time).checked_sub(1)?;
        let float = |time: i64| f64::from_bits(ordered(time).cast_unsigned());
        let is_recent = match self.reach {
            Reach::Units(most) => wanted.time.abs_diff(sorted.times[at]) <= most,
            Reach::Float(most) => {
                wanted.time == sorted.times[at] || float(wanted.time) - float(sorted.times[at]) <= most
            }
        };
        is_recent.then(|| Hit {
            row: sorted.rows[at],
            file: (wanted.place >> 32) as u32,
            position: wanted.place as u32,
        })
    }

    /// Holds all of it in memory. The result finds the hits of a window of keys and times, in the order of its rows.
    pub fn in_memory(&self, repeated: Repeated) -> Result<impl Fn(&Window) -> Result<Vec<Hit>> + Sync + use<'_>> {
        let all =
            Workers::computing().map(&Vec::from_iter(0..PARTITIONS), |partition| self.sorted(*partition, repeated))?;
        Ok(move |window: &Window| {
            let wanted = moments(&window.columns, window.rows.positions())?;
            Ok(wanted.iter().filter_map(|wanted| self.latest(&all[wanted.partition()], wanted)).collect())
        })
    }

    /// Hands `take` the hits of `windows`, which come with the numbers of their files. It holds a partition at a time.
    pub fn join(
        &self,
        windows: impl Iterator<Item = Result<(usize, Window)>>,
        repeated: Repeated,
        take: impl Fn(Vec<Hit>) -> Result<()> + Sync,
    ) -> Result<()> {
        let wanted = Spill::default();
        for window in windows {
            let (file, window) = window?;
            let found =
                moments(&window.columns, window.rows.positions().map(|position| (file as u64) << 32 | position))?;
            wanted.extend(found.into_iter().map(|moment| (moment.partition(), moment)))?;
        }
        let join = |partition: &usize| {
            let sorted = self.sorted(*partition, repeated)?;
            take(wanted.read(*partition)?.iter().filter_map(|wanted| self.latest(&sorted, wanted)).collect())
        };
        Workers::computing().map(&self.moments.partitions(), join).map(drop)
    }
}
