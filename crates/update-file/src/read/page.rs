//! One data page, decompressed, with its levels decoded.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;

use super::gather::{Gathered, Pick};
use super::selection::Rows;
use super::values::{PageValues, Values};
use super::windows::{Decoded, Window, read_dictionary};
use crate::encoding::{codec, hybrid, packing::width_for};
use crate::error::{Error, Result, corrupt, unsupported};
use crate::format::encoding::{self, BIT_PACKED, PLAIN, PLAIN_DICTIONARY, RLE};
use crate::format::page_header::{DATA_PAGE_V2, StoredPage};
use crate::schema::Leaf;

/// Which values belong to which row.
enum Shape {
    /// Nothing is NULL, and every row has this many values.
    Uniform(usize),
    /// A flat leaf with NULLs.
    Validity(Validity),
    Levels(Levels),
}

impl Shape {
    /// The rows that start in a page of this many levels, and its values that are not NULL.
    fn rows_and_values(&self, levels: usize) -> (usize, usize) {
        match self {
            Self::Uniform(_) => (levels, levels),
            Self::Validity(validity) => (levels, validity.values_before(levels)),
            Self::Levels(Levels { starts, .. }) => (starts.len() - 1, starts[starts.len() - 1].1 as usize),
        }
    }
}

/// A bitmap in which the value of any row is found in constant time.
struct Validity {
    bits: BooleanBuffer,
    /// Each 64 bits, and the number of set bits before them.
    words: Vec<(u64, u32)>,
}

impl Validity {
    fn new(bits: BooleanBuffer) -> Self {
        let mut before = 0;
        let words = bits.bit_chunks().iter_padded().map(|word| {
            before += word.count_ones();
            (word, before - word.count_ones())
        });
        Self { words: words.collect(), bits }
    }

    fn values_before(&self, row: usize) -> usize {
        let (word, before) = self.words[row / 64];
        (before + (word & ((1 << (row % 64)) - 1)).count_ones()) as usize
    }
}

struct Levels {
    /// Empty if the leaf does not repeat.
    rep: Vec<u8>,
    def: Vec<u8>,
    /// The first level and the first value of each row, and then their totals.
    starts: Vec<(u32, u32)>,
}

impl Levels {
    fn new(rep: Vec<u8>, def: Vec<u8>, leaf: &Leaf) -> Result<Self> {
        let highest = |levels: &[u8]| levels.iter().fold(0, |highest, &level| highest.max(level));
        if highest(&rep) > leaf.max_rep || highest(&def) > leaf.max_def {
            return Err(corrupt("a level is deeper than the schema"));
        }
        let (mut level, mut value) = (0, 0);
        let start_at = |next: usize| {
            value += def[level..next].iter().map(|&def| u32::from(def == leaf.max_def)).sum::<u32>();
            level = next;
            (level as u32, value)
        };
        let starts = if leaf.max_rep == 0 {
            (0..=def.len()).map(start_at).collect()
        } else {
            memchr::memchr_iter(0, &rep).chain([def.len()]).map(start_at).collect()
        };
        Ok(Self { rep, def, starts })
    }
}

pub struct OpenPage {
    /// The rows that start in this page, as positions in the file.
    pub rows: Range<u64>,
    shape: Shape,
    values: PageValues,
}

pub fn open_dictionary(page: &StoredPage, leaf: &Leaf, codec: i32) -> Result<Values> {
    if !matches!(page.header.encoding, PLAIN | PLAIN_DICTIONARY) {
        return Err(unsupported(format!("a dictionary in the encoding {}", encoding::name(page.header.encoding))));
    }
    if page.header.is_oversized() {
        return read_dictionary(page, leaf, codec);
    }
    let bytes = codec::decompress(codec, page.body(), page.header.uncompressed_len)?;
    Values::plain(leaf, bytes, page.header.values).map(Values::padded)
}

impl OpenPage {
    pub fn from_blocks(leaf: &Leaf, rows: Range<u64>, bytes: Bytes) -> Result<Self> {
        let count = (rows.end - rows.start) as usize;
        let per_row = (bytes.len() / count).checked_div(leaf.width).unwrap_or(0);
        if per_row * leaf.width * count != bytes.len() || !(leaf.max_rep == 1 || leaf.flat && per_row == 1) {
            return Err(corrupt("the offset index gives its rows an impossible size"));
        }
        Ok(Self { rows, shape: Shape::Uniform(per_row), values: PageValues::Direct(Values::Fixed(bytes)) })
    }

    pub fn from_window(window: Window, leaf: &Leaf, dictionary: Option<&Arc<Values>>, first_row: u64) -> Result<Self> {
        let Window { len, rep, mut def, present, values } = window;
        let shape = match leaf.flat {
            true if present == len => Shape::Uniform(1),
            true if present == 0 => Shape::Validity(Validity::new(BooleanBuffer::new_unset(len))),
            true => Shape::Validity(Validity::new(BooleanBuffer::collect_bool(len, |row| def[row] != 0))),
            false => {
                def.resize(len, 0);
                let [rep, def] = [rep, def].map(|levels| levels.iter().map(|&level| level as u8).collect());
                Shape::Levels(Levels::new(rep, def, leaf)?)
            }
        };
        let values = match values {
            Decoded::Values(values) => PageValues::Direct(values),
            Decoded::Keys(keys) => PageValues::keys(leaf, keys, dictionary)?,
        };
        Ok(Self { rows: first_row..first_row.saturating_add(shape.rows_and_values(len).0 as u64), shape, values })
    }

    /// `None` if the page expands too much to be opened whole.
    pub fn open(
        page: &StoredPage,
        leaf: &Leaf,
        codec: i32,
        dictionary: Option<&Arc<Values>>,
        first_row: u64,
    ) -> Result<Option<Self>> {
        if page.header.is_oversized() {
            return Ok(None);
        }
        let count = page.header.values;
        let [rep, def, values] = sections(page, leaf, codec)?;
        let levels = |bytes: &[u8], max: u8| match max {
            0 => Ok(vec![0; count]),
            _ => hybrid::decode_levels(bytes, width_for(max.into()), count),
        };
        let shape = match leaf {
            Leaf { flat: true, max_def: 0, .. } => Shape::Uniform(1),
            Leaf { flat: true, .. } => hybrid::decode_validity(&def, count)?
                .map_or(Shape::Uniform(1), |bits| Shape::Validity(Validity::new(bits))),
            _ => {
                let rep = if leaf.max_rep == 0 { Vec::new() } else { levels(&rep, leaf.max_rep)? };
                Shape::Levels(Levels::new(rep, levels(&def, leaf.max_def)?, leaf)?)
            }
        };
        let (rows, present) = shape.rows_and_values(count);
        let values = PageValues::decode(&page.header, leaf, values, present, dictionary)?;
        Ok(values.map(|values| Self { rows: first_row..first_row.saturating_add(rows as u64), shape, values }))
    }

    /// Appends some of this page's rows.
    pub fn gather(&self, rows: &Rows, out: &mut Gathered) -> Result<()> {
        let in_page = |row: u64| (row - self.rows.start) as usize;
        let mut runs = rows.runs().map(|run| in_page(run.start)..in_page(run.end));
        match (&self.shape, rows.scattered()) {
            (Shape::Uniform(1), Some(list)) => {
                out.uniform_rows(list.len(), 1);
                let picks: Vec<u32> = list.iter().map(|&row| in_page(row) as u32).collect();
                self.values.gather(Pick::List(&picks), &mut out.values)
            }
            (&Shape::Uniform(per_row), _) => {
                out.uniform_rows(rows.len() as usize, per_row);
                runs.try_for_each(|run| {
                    self.values.gather(Pick::Range(run.start * per_row..run.end * per_row), &mut out.values)
                })
            }
            (Shape::Validity(validity), Some(list)) => {
                let valid = BooleanBuffer::collect_bool(list.len(), |index| validity.bits.value(in_page(list[index])));
                let picks = valid.set_indices().map(|index| validity.values_before(in_page(list[index])) as u32);
                self.values.gather(Pick::List(&picks.collect::<Vec<_>>()), &mut out.values)?;
                out.flat_rows(valid);
                Ok(())
            }
            (Shape::Validity(validity), None) => runs.try_for_each(|run| {
                out.flat_rows(validity.bits.slice(run.start, run.len()));
                let values = validity.values_before(run.start)..validity.values_before(run.end);
                self.values.gather(Pick::Range(values), &mut out.values)
            }),
            (Shape::Levels(levels), _) => runs
                .try_for_each(|run| self.gather_levels(levels, levels.starts[run.start]..levels.starts[run.end], out)),
        }
    }

    pub fn continues_a_row(&self) -> bool {
        matches!(&self.shape, Shape::Levels(levels) if levels.starts[0].0 > 0)
    }

    /// Appends what comes before this page's first row: the end of the previous page's last row.
    pub fn gather_continued_row(&self, out: &mut Gathered) -> Result<()> {
        match &self.shape {
            Shape::Levels(levels) => self.gather_levels(levels, (0, 0)..levels.starts[0], out),
            _ => Ok(()),
        }
    }

    fn gather_levels(&self, levels: &Levels, span: Range<(u32, u32)>, out: &mut Gathered) -> Result<()> {
        let range = span.start.0 as usize..span.end.0 as usize;
        out.levels(levels.rep.get(range.clone()).unwrap_or_default(), &levels.def[range]);
        self.values.gather(Pick::Range(span.start.1 as usize..span.end.1 as usize), &mut out.values)
    }
}

/// Splits a data page into its repetition levels, definition levels and values, and decompresses them.
pub fn sections(page: &StoredPage, leaf: &Leaf, codec: i32) -> Result<[Bytes; 3]> {
    let (header, mut body) = (&page.header, page.body());
    if header.kind == DATA_PAGE_V2 {
        let (rep, def) = (take(&mut body, header.rep_len)?, take(&mut body, header.def_len)?);
        let (codec, len) = header.values_codec_and_len(codec);
        return Ok([rep, def, codec::decompress(codec, body, len)?]);
    }
    let mut body = codec::decompress(codec, body, header.uncompressed_len)?;
    let mut levels = |max: u8, encoding: i32| match encoding {
        _ if max == 0 => Ok(Bytes::new()),
        RLE => take_prefixed(&mut body),
        BIT_PACKED => {
            let width = width_for(max.into()) as usize;
            Ok(repack_levels(&take(&mut body, (header.values * width).div_ceil(8))?, width, header.values))
        }
        _ => Err(unknown_level_encoding(encoding)),
    };
    let (rep, def) = (levels(leaf.max_rep, header.rep_encoding)?, levels(leaf.max_def, header.def_encoding)?);
    Ok([rep, def, body])
}

#[cold]
pub fn unknown_level_encoding(encoding: i32) -> Error {
    unsupported(format!("levels in the encoding {}", encoding::name(encoding)))
}

pub fn take(bytes: &mut Bytes, len: usize) -> Result<Bytes> {
    if len <= bytes.len() { Ok(bytes.split_to(len)) } else { Err(corrupt("a page is cut short")) }
}

/// Takes a section that starts with its length in four bytes.
pub fn take_prefixed(bytes: &mut Bytes) -> Result<Bytes> {
    let len = take(bytes, 4)?.first_chunk().map_or(0, |len| u32::from_le_bytes(*len));
    take(bytes, len as usize)
}

/// Turns the obsolete encoding of levels, with the most significant bit first, into the current one.
fn repack_levels(packed: &[u8], width: usize, count: usize) -> Bytes {
    let bit = |at: usize| packed[at / 8] >> (7 - at % 8) & 1;
    let level = |index: usize| (index * width..(index + 1) * width).fold(0, |level, at| level << 1 | bit(at));
    let mut out = Vec::new();
    hybrid::encode(&(0..count).map(level).collect::<Vec<u8>>(), width as u32, &mut out);
    out.into()
}
