//! A selection of positions in one base file.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use rayon::iter::Either;
use roaring::{RoaringBitmap, RoaringTreemap};
use stitch::Bitmap;

use crate::error::{Error, Result};

/// Some positions within a range of one base file.
#[derive(Clone, Debug)]
pub struct Rows {
    range: Range<u64>,
    /// One bit for each position of the range. Absent when all are selected.
    mask: Option<BooleanBuffer>,
    count: u64,
}

/// Arrow's bits as `stitch` takes them.
pub fn bitmap(bits: &BooleanBuffer) -> Result<Bitmap<'_>> {
    Bitmap::new(bits.values(), bits.offset(), bits.len()).map_err(Error::internal)
}

impl Rows {
    /// Every position of the range.
    pub fn all(range: Range<u64>) -> Self {
        Self { count: range.end - range.start, range, mask: None }
    }

    /// The positions from `start` on whose bits are set.
    pub fn masked(start: u64, mask: BooleanBuffer) -> Self {
        let (len, count) = (mask.len() as u64, mask.count_set_bits() as u64);
        Self { range: start..start + len, mask: (count < len).then_some(mask), count }
    }

    /// The given positions, which lie within `range` and may come in any order.
    pub fn of(range: Range<u64>, positions: impl IntoIterator<Item = u64>) -> Self {
        let mut mask = BooleanBufferBuilder::new(0);
        mask.append_n((range.end - range.start) as usize, false);
        for position in positions {
            mask.set_bit((position - range.start) as usize, true);
        }
        Self::masked(range.start, mask.finish())
    }

    /// The given positions, which ascend, in the least range that holds them.
    pub fn listed(positions: &[u64]) -> Self {
        let range = positions.first().zip(positions.last()).map_or(0..0, |(first, last)| *first..last + 1);
        Self::of(range, positions.iter().copied())
    }

    /// The range that they lie in.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// How many are selected.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// One bit for each position of the range.
    pub fn bits(&self) -> BooleanBuffer {
        self.mask.clone().unwrap_or_else(|| BooleanBuffer::new_set(self.count as usize))
    }

    /// The selected positions in ascending order.
    pub fn positions(&self) -> impl Iterator<Item = u64> + '_ {
        match &self.mask {
            None => Either::Left(self.range()),
            Some(mask) => Either::Right(mask.set_indices().map(|index| self.range.start + index as u64)),
        }
    }

    /// The part within `range`, which lies inside this one's.
    pub fn slice(&self, range: Range<u64>) -> Self {
        let (offset, len) = ((range.start - self.range.start) as usize, (range.end - range.start) as usize);
        self.mask.as_ref().map_or(Self::all(range.clone()), |mask| Self::masked(range.start, mask.slice(offset, len)))
    }

    /// Removes and returns the part before the position `end`. The cost follows that part, not the rest.
    pub fn split_front(&mut self, end: u64) -> Self {
        let front = self.slice(self.range.start..end.min(self.range.end));
        let taken = (front.range.end - front.range.start) as usize;
        self.mask = self.mask.as_ref().map(|mask| mask.slice(taken, mask.len() - taken));
        self.range.start = front.range.end;
        self.count -= front.count;
        front
    }

    /// The position after the first `count` selected ones, or the end of the range if there are no more than that.
    pub fn end_of_first(&self, count: u64) -> u64 {
        match &self.mask {
            _ if count >= self.count => self.range.end,
            None => self.range.start + count,
            Some(mask) => self.range.start + mask.find_nth_set_bit_position(0, count as usize) as u64,
        }
    }

    /// Those that are not in `other`, which has the same range.
    pub fn without(&self, other: &Self) -> Self {
        Self::masked(self.range.start, &self.bits() & &!&other.bits())
    }

    /// Those that are also in `other`, whose range holds this one's.
    pub fn intersection(&self, other: &Self) -> Self {
        match other.slice(self.range()).mask {
            Some(theirs) => Self::masked(self.range.start, &self.bits() & &theirs),
            None => self.clone(),
        }
    }

    /// Those that are here or in `other`, which has the same range.
    pub fn union(&self, other: &Self) -> Self {
        Self::masked(self.range.start, &self.bits() | &other.bits())
    }

    /// Those that are not among `positions`.
    pub fn without_positions(&self, positions: &RoaringTreemap) -> Self {
        if positions.is_empty() {
            return self.clone();
        }
        let from_start = positions.iter().skip_while(|position| *position < self.range.start);
        let within = from_start.take_while(|position| *position < self.range.end);
        self.without(&Self::of(self.range(), within))
    }

    /// The selected rows for which `keep`, with one bit for each of them, is set.
    pub fn narrow(&self, keep: &BooleanBuffer) -> Result<Self> {
        if keep.len() as u64 != self.count {
            return Err(Error::argument(format!("a filter gave {} answers for {} rows", keep.len(), self.count)));
        }
        let Some(mask) = &self.mask else { return Ok(Self::masked(self.range.start, keep.clone())) };
        let mut bits = vec![0u8; mask.len().div_ceil(8)];
        let out = stitch::BitmapMut::new(&mut bits, 0, mask.len()).map_err(Error::internal)?;
        stitch::merge_bits(out, bitmap(mask)?, bitmap(keep)?).map_err(Error::internal)?;
        Ok(Self::masked(self.range.start, BooleanBuffer::new(bits.into(), 0, mask.len())))
    }

    /// One bit for each selected row, set if it is in `subset`, which has the same range.
    pub fn marking(&self, subset: &Self) -> Result<BooleanBuffer> {
        let Some(mask) = &self.mask else { return Ok(subset.bits()) };
        let count = self.count as usize;
        let mut bits = vec![0u8; count.div_ceil(8)];
        let out = stitch::BitmapMut::new(&mut bits, 0, count).map_err(Error::internal)?;
        stitch::compact_bits(bitmap(&subset.bits())?, bitmap(mask)?, out).map_err(Error::internal)?;
        Ok(BooleanBuffer::new(bits.into(), 0, count))
    }

    /// Joins parts of `range` that come in order. Positions between them are not selected.
    pub fn join(range: Range<u64>, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut mask = BooleanBufferBuilder::new((range.end - range.start) as usize);
        for part in parts {
            mask.append_n((part.range.start - range.start) as usize - mask.len(), false);
            mask.append_buffer(&part.bits());
        }
        mask.append_n((range.end - range.start) as usize - mask.len(), false);
        Self::masked(range.start, mask.finish())
    }

    /// The positions of the range that are not selected.
    pub fn unselected(&self) -> RoaringTreemap {
        let Some(mask) = &self.mask else { return RoaringTreemap::new() };
        let unselected = !mask;
        let (Ok(start), Ok(end)) = (u32::try_from(self.range.start), u32::try_from(self.range.end.saturating_add(8)))
        else {
            return unselected.set_indices().map(|index| self.range.start + index as u64).collect();
        };
        let mut positions = RoaringBitmap::from_lsb0_bytes(start, &unselected.sliced()[..mask.len().div_ceil(8)]);
        positions.remove_range(end - 8..);
        positions.optimize();
        RoaringTreemap::from_bitmaps(Some((0, positions)).filter(|(_, positions)| !positions.is_empty()))
    }

    pub(super) fn selection(&self) -> update_file::Selection {
        update_file::Selection { rows: self.range(), mask: self.mask.clone() }
    }
}
