//! Decodes the values of a page, as far as is needed to reach any one of them.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_buffer::{ArrowNativeType, Buffer};
use bytes::Bytes;

use super::gather::{LARGEST_BLOCK, Pick, ValueBuffer};
use super::page::take_prefixed;
use crate::encoding::{delta, hybrid};
use crate::error::{Error, Result, corrupt, unsupported};
use crate::format::encoding::{self, *};
use crate::format::page_header::PageHeader;
use crate::format::thrift::Decoder;
use crate::schema::{Leaf, Physical};

/// Values with no NULLs among them.
pub enum Values {
    /// Values of the leaf's width, side by side.
    Fixed(Bytes),
    /// Byte arrays, each given by its start and length in `data`.
    Variable { data: Bytes, spans: Vec<(u32, u32)> },
}

pub enum PageValues {
    Direct(Values),
    Keys {
        /// Empty while only a few keys have been asked for.
        keys: OnceLock<Vec<u32>>,
        packed: PackedKeys,
        dictionary: Arc<Values>,
    },
}

/// A page is decoded whole once it has been asked this often, or for more than one key in this many.
const MOST_PICKS: u8 = 4;
const FEW_ONE_IN: usize = 32;

#[derive(Default)]
pub struct PackedKeys {
    bytes: Bytes,
    width: u32,
    count: usize,
    picks: AtomicU8,
}

fn checked(keys: Vec<u32>, dictionary: &Values, width: usize) -> Result<Vec<u32>> {
    // A key that is too large has its top bit set, or makes the difference wrap. Unlike comparing, this vectorizes everywhere.
    let last = (dictionary.len(width) as u32).wrapping_sub(1);
    match keys.iter().fold(0, |bits, &key| bits | key | last.wrapping_sub(key)) >> 31 == 1 {
        true => Err(corrupt("a key lies outside its dictionary")),
        false => Ok(keys),
    }
}

fn required(dictionary: Option<&Arc<Values>>) -> Result<Arc<Values>> {
    dictionary.cloned().ok_or_else(|| corrupt("its dictionary page is missing"))
}

#[cold]
pub fn cut_short() -> Error {
    corrupt("a page has fewer values than its header says")
}

#[cold]
pub fn impossible_length() -> Error {
    corrupt("a delta-encoded value has an impossible length")
}

#[cold]
pub fn unknown_encoding(encoding: i32, leaf: &Leaf) -> Error {
    unsupported(format!("{:?} in the encoding {}", leaf.physical, encoding::name(encoding)))
}

impl PageValues {
    /// `None` if the values share prefixes, and come to more than the page's allowance once each has its own.
    pub fn decode(
        header: &PageHeader,
        leaf: &Leaf,
        mut bytes: Bytes,
        count: usize,
        dictionary: Option<&Arc<Values>>,
    ) -> Result<Option<Self>> {
        Ok(Some(Self::Direct(match (header.encoding, leaf.physical) {
            _ if count == 0 => Values::plain(leaf, Bytes::new(), 0)?,
            (PLAIN, _) => Values::plain(leaf, bytes, count)?,
            (PLAIN_DICTIONARY | RLE_DICTIONARY, _) => {
                let width = u32::from(*bytes.first().ok_or_else(cut_short)?);
                let packed = PackedKeys { bytes: bytes.slice(1..), width, count, picks: 0.into() };
                return Ok(Some(Self::Keys { keys: OnceLock::new(), packed, dictionary: required(dictionary)? }));
            }
            (RLE, Physical::Boolean) => {
                Values::Fixed(hybrid::decode_levels(&take_prefixed(&mut bytes)?, 1, count)?.into())
            }
            (DELTA_BINARY_PACKED, Physical::Int32 | Physical::Int64) => {
                Values::integers(leaf, delta::decode(&mut Decoder::new(&bytes), count)?)
            }
            (DELTA_LENGTH_BYTE_ARRAY, Physical::ByteArray) => {
                Values::Variable { spans: delta_spans(&mut Decoder::new(&bytes), count)?, data: bytes }
            }
            (DELTA_BYTE_ARRAY, Physical::ByteArray | Physical::Fixed) => {
                return Ok(Values::prefixed(leaf, &bytes, count, header.allowance())?.map(Self::Direct));
            }
            (BYTE_STREAM_SPLIT, _) if leaf.can_be_split() => Values::split_streams(leaf.width, &bytes, count)?,
            (encoding, _) => return Err(unknown_encoding(encoding, leaf)),
        })))
    }

    pub fn keys(leaf: &Leaf, keys: Vec<u32>, dictionary: Option<&Arc<Values>>) -> Result<Self> {
        let dictionary = required(dictionary)?;
        Ok(Self::Keys {
            keys: checked(keys, &dictionary, leaf.width)?.into(),
            packed: PackedKeys::default(),
            dictionary,
        })
    }

    pub fn gather(&self, pick: Pick, out: &mut ValueBuffer) -> Result<()> {
        let (keys, packed, dictionary) = match self {
            Self::Direct(values) => return out.append(values, pick),
            Self::Keys { keys, packed, dictionary } => (keys, packed, dictionary),
        };
        let PackedKeys { bytes, width, count, picks } = packed;
        let keys = match keys.get() {
            Some(keys) => keys,
            None if pick.len() <= count / FEW_ONE_IN && picks.fetch_add(1, Ordering::Relaxed) < MOST_PICKS => {
                let few = match pick {
                    Pick::Range(range) => hybrid::pick_keys(bytes, *width, &Vec::from_iter(range.map(|at| at as u32))),
                    Pick::List(list) => hybrid::pick_keys(bytes, *width, list),
                };
                return out.append_keys(dictionary, &checked(few?, dictionary, out.width)?);
            }
            None => {
                let all = checked(hybrid::decode_keys(bytes, *width, *count)?, dictionary, out.width)?;
                keys.get_or_init(|| all)
            }
        };
        match pick {
            Pick::Range(range) => out.append_keys(dictionary, &keys[range]),
            Pick::List(list) => out.append_keys(dictionary, &Vec::from_iter(list.iter().map(|at| keys[*at as usize]))),
        }
    }
}

impl Values {
    /// `width` is that of their leaf.
    pub fn len(&self, width: usize) -> usize {
        match self {
            Self::Fixed(values) => values.len() / width,
            Self::Variable { spans, .. } => spans.len(),
        }
    }

    /// With room after a few byte arrays, so that the last ones too can be copied in whole blocks.
    pub fn padded(self) -> Self {
        match self {
            Self::Variable { data, spans } if data.len() <= 256 * LARGEST_BLOCK => {
                Self::Variable { data: [&data[..], &[0; LARGEST_BLOCK]].concat().into(), spans }
            }
            values => values,
        }
    }

    pub fn plain(leaf: &Leaf, bytes: Bytes, count: usize) -> Result<Self> {
        match leaf.physical {
            Physical::Boolean if bytes.len() * 8 >= count => {
                let spread = |byte: &u8| std::array::from_fn::<u8, 8, _>(|bit| byte >> bit & 1);
                let values: Vec<u8> = bytes[..count.div_ceil(8)].iter().flat_map(spread).collect();
                Ok(Self::Fixed(Bytes::from(values).slice(..count)))
            }
            Physical::ByteArray if bytes.len() / 4 >= count => {
                let (mut spans, mut at, data) = (Vec::with_capacity(count), 0, &bytes[..]);
                for _ in 0..count {
                    let len = data.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(cut_short)?;
                    let len = u32::from_le_bytes(*len);
                    spans.push((at as u32 + 4, len));
                    at = at.saturating_add(4).saturating_add(len as usize);
                }
                if at <= data.len() { Ok(Self::Variable { data: bytes, spans }) } else { Err(cut_short()) }
            }
            Physical::Boolean | Physical::ByteArray => Err(cut_short()),
            _ if bytes.len() / leaf.width >= count => Ok(Self::Fixed(bytes.slice(..count * leaf.width))),
            _ => Err(cut_short()),
        }
    }

    /// For a 32-bit leaf, the low half of each is the value.
    pub fn integers(leaf: &Leaf, values: Vec<i64>) -> Self {
        match leaf.physical {
            Physical::Int32 => Self::numbers(values.iter().map(|&value| value as i32).collect()),
            _ => Self::numbers(values),
        }
    }

    pub fn numbers<T: ArrowNativeType>(values: Vec<T>) -> Self {
        Self::Fixed(Buffer::from_vec(values).into())
    }

    /// Each value is a prefix of the one before it, followed by a suffix of its own. `None` past `most` bytes.
    fn prefixed(leaf: &Leaf, bytes: &[u8], count: usize, most: usize) -> Result<Option<Self>> {
        let mut decoder = Decoder::new(bytes);
        let prefixes = delta::decode(&mut decoder, count)?;
        let suffixes = delta_spans(&mut decoder, count)?;
        let (mut spans, mut end, mut previous_len) = (Vec::with_capacity(count), 0u32, 0);
        for (&prefix, &(_, suffix)) in prefixes.iter().zip(&suffixes) {
            let len = (prefix as u32).saturating_add(suffix);
            if prefix as u32 > previous_len || (leaf.width > 0 && len as usize != leaf.width) {
                return Err(impossible_length());
            }
            spans.push((end, len));
            let Some(next) = end.checked_add(len).filter(|&next| next as usize <= most) else { return Ok(None) };
            (end, previous_len) = (next, len);
        }
        let (mut data, mut previous) = (Vec::with_capacity(end as usize), 0);
        for (prefix, (start, len)) in prefixes.into_iter().zip(suffixes) {
            let prefix = previous..previous + prefix as u32 as usize;
            previous = data.len();
            data.extend_from_within(prefix);
            data.extend_from_slice(&bytes[start as usize..][..len as usize]);
        }
        Ok(Some(Self::arrays(leaf, data, spans)))
    }

    /// Byte arrays that lie side by side in `data`.
    pub fn arrays(leaf: &Leaf, data: Vec<u8>, spans: Vec<(u32, u32)>) -> Self {
        if leaf.width > 0 { Self::Fixed(data.into()) } else { Self::Variable { data: data.into(), spans } }
    }

    /// The first bytes of all values come first, then their second bytes, and so on.
    pub fn split_streams(width: usize, bytes: &[u8], count: usize) -> Result<Self> {
        if count.checked_mul(width) != Some(bytes.len()) {
            return Err(cut_short());
        }
        let mut values = vec![0; bytes.len()];
        for (index, stream) in bytes.chunks_exact(count).enumerate() {
            values.chunks_exact_mut(width).zip(stream).for_each(|(value, &byte)| value[index] = byte);
        }
        Ok(Self::Fixed(values.into()))
    }
}

/// Reads delta-encoded lengths, and finds the byte arrays that follow them.
fn delta_spans(decoder: &mut Decoder, count: usize) -> Result<Vec<(u32, u32)>> {
    let lengths = delta::decode(decoder, count)?;
    let span = |len: i64| {
        let start = decoder.position() as u32;
        decoder.bytes(len as u32 as usize).map(|_| (start, len as u32)).map_err(|_| cut_short())
    };
    lengths.into_iter().map(span).collect()
}
