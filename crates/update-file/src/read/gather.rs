//! Collects the levels and values of one leaf for one batch, from any number of pages.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, NullBufferBuilder};
use bytes::Bytes;

use super::values::Values;
use crate::encoding::bytes::copy_long;
use crate::error::{Error, Result};
use crate::schema::Leaf;

/// The most memory that is set aside on the strength of an estimate.
const MAX_RESERVATION: usize = 256 << 20;
/// A value up to this long is copied as one block of a fixed size, which takes no call and no branch on its length.
pub const LARGEST_BLOCK: usize = 64;

/// Some values of a page or a dictionary, by index.
pub enum Pick<'a> {
    Range(Range<usize>),
    List(&'a [u32]),
}

impl Pick<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }
}

pub struct Gathered<'a> {
    pub leaf: &'a Leaf,
    rows: usize,
    pub values: ValueBuffer,
    /// Used by a flat leaf, in place of levels.
    pub validity: NullBufferBuilder,
    /// While all rows have the same number of values and no NULL, their count and that number stand for the levels.
    pub uniform: Option<(usize, usize)>,
    /// Empty if the leaf does not repeat.
    pub rep: Vec<u8>,
    pub def: Vec<u8>,
}

impl<'a> Gathered<'a> {
    pub fn new(leaf: &'a Leaf, rows: usize) -> Self {
        let (values, validity) = (ValueBuffer::new(leaf.width, rows), NullBufferBuilder::new(rows));
        Self { leaf, rows, values, validity, uniform: None, rep: Vec::new(), def: Vec::new() }
    }

    pub fn flat_rows(&mut self, valid: BooleanBuffer) {
        self.validity.append_buffer(&NullBuffer::new(valid));
    }

    pub fn uniform_rows(&mut self, rows: usize, per_row: usize) {
        self.values.expected = self.rows.saturating_mul(per_row);
        match &mut self.uniform {
            _ if self.leaf.flat => self.validity.append_n_non_nulls(rows),
            Some((earlier, same)) if *same == per_row => *earlier += rows,
            _ => {
                self.spell_out_levels();
                self.uniform = Some((rows, per_row));
            }
        }
    }

    pub fn levels(&mut self, rep: &[u8], def: &[u8]) {
        self.spell_out_levels();
        self.rep.extend_from_slice(rep);
        self.def.extend_from_slice(def);
    }

    pub fn spell_out_levels(&mut self) {
        let Some((rows, per_row)) = self.uniform.take() else { return };
        let start = self.def.len();
        self.def.resize(start + rows * per_row, self.leaf.max_def);
        self.rep.resize(start + rows * per_row, 1);
        self.rep[start..].iter_mut().step_by(per_row).for_each(|first| *first = 0);
    }
}

/// Refuses more values wider than a number than one Arrow array can hold.
pub fn check_fixed_len(count: usize, width: usize) -> Result<()> {
    if width > 16 && count.saturating_mul(width) > i32::MAX as usize { Err(Error::OffsetOverflow) } else { Ok(()) }
}

/// Values with no NULLs among them, in Arrow's layout.
pub struct ValueBuffer {
    /// 0 for byte arrays.
    pub width: usize,
    /// About how many values the batch will have.
    expected: usize,
    /// Stands for `data` while the batch is one stretch of one page, so that nothing is copied.
    borrowed: Bytes,
    data: MutableBuffer,
    /// For byte arrays: zero, and then the end of each value.
    offsets: Vec<i32>,
    /// Set while the caller would rather have keys, and no value has come in another way.
    pub keeps_keys: bool,
    /// Stand for all the values.
    pub keys: Option<(Arc<Values>, Vec<u32>)>,
}

impl ValueBuffer {
    pub fn new(width: usize, expected: usize) -> Self {
        let mut offsets = Vec::new();
        if width == 0 {
            offsets.reserve(expected.min(MAX_RESERVATION / 4) + 1);
            offsets.push(0);
        }
        Self {
            width,
            expected,
            borrowed: Bytes::new(),
            data: MutableBuffer::new(0),
            offsets,
            keeps_keys: false,
            keys: None,
        }
    }

    pub fn len(&self) -> usize {
        (self.borrowed.len() + self.data.len()).checked_div(self.width).unwrap_or_else(|| self.offsets.len() - 1)
    }

    /// The bytes, which may not be aligned, and for byte arrays the offsets.
    pub fn finish(self) -> (Buffer, Vec<i32>) {
        (if self.borrowed.is_empty() { self.data.into() } else { self.borrowed.into() }, self.offsets)
    }

    pub fn append_keys(&mut self, dictionary: &Arc<Values>, keys: &[u32]) -> Result<()> {
        if self.keeps_keys {
            let room = self.expected.min(MAX_RESERVATION / 4);
            let (known, kept) = self.keys.get_or_insert_with(|| (Arc::clone(dictionary), Vec::with_capacity(room)));
            if Arc::ptr_eq(known, dictionary) {
                kept.extend_from_slice(keys);
                return Ok(());
            }
        }
        self.append(dictionary, Pick::List(keys))
    }

    /// Puts values in the place of the keys that were kept, and of all later ones.
    pub fn resolve_keys(&mut self) -> Result<()> {
        self.keeps_keys = false;
        self.keys.take().map_or(Ok(()), |(dictionary, keys)| self.append(&dictionary, Pick::List(&keys)))
    }

    pub fn append(&mut self, values: &Values, pick: Pick) -> Result<()> {
        self.resolve_keys()?;
        match (values, pick) {
            (Values::Fixed(bytes), Pick::Range(range)) => {
                let range = range.start * self.width..range.end * self.width;
                if self.len() == 0 {
                    self.borrowed = bytes.slice(range);
                } else if !range.is_empty() {
                    self.owned().extend_from_slice(&bytes[range]);
                }
            }
            (Values::Fixed(bytes), Pick::List(list)) => {
                // A few bytes of keys can repeat a wide value any number of times.
                check_fixed_len(self.len() + list.len(), self.width)?;
                self.append_picked(bytes, list);
            }
            (Values::Variable { data, spans }, Pick::Range(range)) => {
                return self.append_spans(data, spans[range].iter().copied());
            }
            (Values::Variable { data, spans }, Pick::List(list)) => {
                return self.append_spans(data, list.iter().map(|&index| spans[index as usize]));
            }
        }
        Ok(())
    }

    fn owned(&mut self) -> &mut MutableBuffer {
        if self.data.capacity() == 0 {
            self.data = MutableBuffer::new(self.expected.saturating_mul(self.width).min(MAX_RESERVATION));
        }
        if !self.borrowed.is_empty() {
            self.data.extend_from_slice(&std::mem::take(&mut self.borrowed));
        }
        &mut self.data
    }

    fn append_picked(&mut self, values: &[u8], list: &[u32]) {
        fn pick<const WIDTH: usize>(values: &[u8], list: &[u32], out: &mut [u8]) {
            let values = values.as_chunks::<WIDTH>().0;
            out.as_chunks_mut().0.iter_mut().zip(list).for_each(|(out, &index)| *out = values[index as usize]);
        }
        let width = self.width;
        let data = self.owned();
        let start = data.len();
        data.extend_zeros(list.len() * width);
        let out = &mut data.as_slice_mut()[start..];
        match width {
            1 => pick::<1>(values, list, out),
            4 => pick::<4>(values, list, out),
            8 => pick::<8>(values, list, out),
            16 => pick::<16>(values, list, out),
            _ => out.chunks_exact_mut(width).zip(list).for_each(|(out, &index)| {
                out.copy_from_slice(&values[index as usize * width..][..width]);
            }),
        }
    }

    fn append_spans(&mut self, data: &[u8], spans: impl ExactSizeIterator<Item = (u32, u32)> + Clone) -> Result<()> {
        let at = self.data.len();
        let (total, longest) =
            spans.clone().fold((0, 0), |(total, longest), (_, len)| (total + u64::from(len), longest | len));
        let end = i32::try_from(at as u64 + total).map_err(|_| Error::OffsetOverflow)? as usize;
        if self.data.capacity() == 0 && spans.len() > 0 {
            let estimate = (end as u64).saturating_mul(self.expected as u64) / spans.len() as u64;
            let estimate = estimate.min(MAX_RESERVATION as u64) as usize;
            self.data = MutableBuffer::new(estimate + estimate / 16 + LARGEST_BLOCK);
        }
        self.data.resize(end + LARGEST_BLOCK, 0);
        let (out, earlier) = (self.data.as_slice_mut(), self.offsets.len());
        self.offsets.resize(earlier + spans.len(), 0);
        let spans = spans.zip(&mut self.offsets[earlier..]);
        match longest {
            ..16 => copy_spans::<16>(data, spans, out, at),
            16..32 => copy_spans::<32>(data, spans, out, at),
            32.. => copy_spans::<LARGEST_BLOCK>(data, spans, out, at),
        }
        self.data.truncate(end);
        Ok(())
    }
}

/// Copies each span of `data` to `out`, from `at` on, and notes where it ends there.
fn copy_spans<'a, const BLOCK: usize>(
    data: &[u8],
    spans: impl Iterator<Item = ((u32, u32), &'a mut i32)>,
    out: &mut [u8],
    mut at: usize,
) {
    for ((start, len), end) in spans {
        let (value, len) = (&data[start as usize..], len as usize);
        match (value.first_chunk::<BLOCK>(), out[at..].first_chunk_mut()) {
            (Some(block), Some(out)) if len <= BLOCK => *out = *block,
            _ => copy_long(&value[..len], &mut out[at..]),
        }
        at += len;
        *end = at as i32;
    }
}
