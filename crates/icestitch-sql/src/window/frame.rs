//! Finds the rows of each row's frame.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::logical_expr::WindowFrameBound::{CurrentRow, Following, Preceding};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use icestitch_scan::Result;

use super::keys::{Keys, Measure, Place};
use super::offset::{Offset, Usage};
use crate::memory::{Cursor, Tape};

#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    start: Bound,
    end: Bound,
}

#[derive(Clone, Copy, Debug)]
struct Bound {
    measure: Measure,
    /// There is none for UNBOUNDED.
    offset: Option<Offset>,
}

impl Frame {
    pub(super) const PARTITION: Self = Self::around(Measure::Rows, None);
    pub(super) const PEERS: Self = Self::around(Measure::Groups, Some(Offset::Exact(0)));
    pub(super) const ROW: Self = Self::around(Measure::Rows, Some(Offset::Exact(0)));

    const fn around(measure: Measure, offset: Option<Offset>) -> Self {
        Self { start: Bound { measure, offset }, end: Bound { measure, offset } }
    }

    /// `key` is the type of the first `ORDER BY` key, and whether it descends.
    pub(super) fn new(frame: &WindowFrame, key: Option<(DataType, bool)>) -> datafusion::common::Result<Self> {
        if let (Following(_), Preceding(_) | CurrentRow) | (CurrentRow, Preceding(_)) =
            (&frame.start_bound, &frame.end_bound)
        {
            return plan_err!("the frame {frame} ends before it starts");
        }
        let counted = if frame.units == WindowFrameUnits::Rows { Measure::Rows } else { Measure::Groups };
        let bound = |bound: &WindowFrameBound, is_end| {
            let (Preceding(distance) | Following(distance)) = bound else {
                return Ok(Bound { measure: counted, offset: Some(Offset::Exact(0)) });
            };
            let is_following = matches!(bound, Following(_));
            let (measure, offset) = match (distance, &key) {
                _ if distance.is_null() => (Measure::Rows, None),
                (ScalarValue::LargeUtf8(Some(text)), Some((key, descending))) => {
                    let usage = Usage { key, descending: *descending, is_following, is_end };
                    (Measure::Values, Some(Offset::parse(text, &usage)?))
                }
                (ScalarValue::UInt64(Some(count)), _) if frame.units != WindowFrameUnits::Range => {
                    (counted, Some(Offset::Exact(i128::from(*count) * if is_following { 1 } else { -1 })))
                }
                _ => return plan_err!("the frame {frame} cannot have the offset {distance}"),
            };
            Ok(Bound { measure, offset })
        };
        Ok(Self { start: bound(&frame.start_bound, false)?, end: bound(&frame.end_bound, true)? })
    }

    pub(super) fn is_whole(&self) -> bool {
        self.start.offset.is_none() && self.end.offset.is_none()
    }

    pub(super) fn measures_values(&self) -> bool {
        [self.start.measure, self.end.measure].contains(&Measure::Values)
    }

    /// Whether no frame holds a row that comes after its own.
    pub(super) fn only_looks_back(&self) -> bool {
        matches!(self.end, Bound { measure: Measure::Rows, offset: Some(Offset::Exact(..=0)) })
    }
}

/// The frames of successive rows, as ranges of the rows that a function takes into account.
pub(super) struct Frames {
    edges: [Edge; 2],
    partitions: Runs,
    peers: Runs,
}

impl Frames {
    /// `ranks` has the number of rows that count before each row, and one more entry for the end. All count without it.
    pub(super) fn new(frame: Frame, keys: &Arc<Tape>, ranks: Option<&Arc<Tape>>) -> Self {
        let cursor = || Cursor::new(keys, |batch, first| Ok(Keys::new(&batch, first)));
        let edge = |bound, is_end| Edge {
            bound,
            is_end,
            keys: cursor(),
            ranks: ranks.map(|ranks| {
                Cursor::new(ranks, |batch, _| Ok(batch.column(0).as_primitive::<UInt64Type>().values().clone()))
            }),
            target: None,
            row: 0,
        };
        let runs = |of_peers| Runs { of_peers, keys: cursor(), last: 0..0 };
        Self { edges: [edge(frame.start, false), edge(frame.end, true)], partitions: runs(false), peers: runs(true) }
    }

    /// It is given every chunk, in order.
    pub(super) fn of(&mut self, chunk: &Keys) -> Result<Vec<Range<u64>>> {
        let mut frames = self.partitions.of(chunk)?;
        let has_peers = self.edges.iter().any(|edge| edge.bound.is_of_peers());
        let peers = if has_peers { self.peers.of(chunk)? } else { Vec::new() };
        let [starts, ends] = self.edges.each_mut().map(|edge| edge.of(chunk, &frames, &peers));
        frames.iter_mut().zip(starts?).zip(ends?).for_each(|((frame, start), end)| *frame = start..end.max(start));
        Ok(frames)
    }
}

/// Finds the partition of each row, or its peers.
struct Runs {
    of_peers: bool,
    keys: Cursor<Keys>,
    last: Range<u64>,
}

impl Runs {
    fn of(&mut self, chunk: &Keys) -> Result<Vec<Range<u64>>> {
        let (mut runs, of_peers) = (Vec::with_capacity(chunk.groups.len()), self.of_peers);
        while runs.len() < chunk.groups.len() {
            let (first, row) = (runs.len(), chunk.rows.start + runs.len() as u64);
            if row == self.last.end {
                let (partition, group) = (chunk.partitions[first], chunk.groups[first]);
                let same = |keys: &Keys, from: usize| {
                    let rest = keys.partitions[from..].iter().zip(&keys.groups[from..]);
                    rest.take_while(|key| *key.0 == partition && (!of_peers || *key.1 == group)).count() as u64
                };
                let (mut end, mut seen) = (row + same(chunk, first), chunk.rows.end);
                while end == seen && end < self.keys.end() {
                    let (keys, from) = self.keys.seek(end)?;
                    (end, seen) = (end + same(keys, from), keys.rows.end);
                }
                self.last = row..end;
            }
            runs.resize((self.last.end.min(chunk.rows.end) - chunk.rows.start) as usize, self.last.clone());
        }
        Ok(runs)
    }
}

impl Bound {
    fn is_of_peers(&self) -> bool {
        matches!((self.measure, self.offset), (Measure::Groups, Some(Offset::Exact(0))))
    }
}

/// One end of a moving frame.
struct Edge {
    bound: Bound,
    is_end: bool,
    keys: Cursor<Keys>,
    ranks: Option<Cursor<ScalarBuffer<u64>>>,
    /// The place that it last moved to.
    target: Option<Place>,
    /// The first row after it.
    row: u64,
}

impl Edge {
    fn of(&mut self, chunk: &Keys, partitions: &[Range<u64>], peers: &[Range<u64>]) -> Result<Vec<u64>> {
        let is_end = self.is_end;
        let end_of = |run: &Range<u64>| if is_end { run.end } else { run.start };
        let mut rows: Vec<u64> = match (self.bound.measure, self.bound.offset) {
            (_, None) => partitions.iter().map(end_of).collect(),
            _ if self.bound.is_of_peers() => peers.iter().map(end_of).collect(),
            (Measure::Rows, Some(Offset::Exact(distance))) => {
                let distance = (distance + i128::from(is_end)).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                let within = |(row, partition): (u64, &Range<u64>)| {
                    row.saturating_add_signed(distance).max(partition.start).min(partition.end)
                };
                chunk.rows.clone().zip(partitions).map(within).collect()
            }
            (measure, Some(offset)) => {
                let mut rows = Vec::with_capacity(partitions.len());
                for index in 0..partitions.len() {
                    let (partition, own) = chunk.place(index, measure);
                    let target = (partition, offset.apply(own));
                    if self.target != Some(target) {
                        self.move_to(target)?;
                    }
                    rows.push(self.row);
                }
                rows
            }
        };
        if let Some(ranks) = &mut self.ranks {
            rows.iter_mut().try_for_each(|row| ranks.seek(*row).map(|(ranks, index)| *row = ranks[index]))?;
        }
        Ok(rows)
    }

    fn move_to(&mut self, target: Place) -> Result<()> {
        // A month before the morning of 31 March is earlier than a month before the evening of the 30th.
        let goes_back = self.target.replace(target) > Some(target);
        while goes_back && self.row > 0 && !self.has_passed(self.row - 1, target)? {
            self.row -= 1;
        }
        let end = self.keys.end();
        while self.row < end && self.has_passed(self.row, target)? {
            self.row += 1;
        }
        Ok(())
    }

    #[inline]
    fn has_passed(&mut self, row: u64, target: Place) -> Result<bool> {
        let (keys, index) = self.keys.seek(row)?;
        let place = keys.place(index, self.bound.measure);
        Ok(place < target || (self.is_end && place == target))
    }
}
