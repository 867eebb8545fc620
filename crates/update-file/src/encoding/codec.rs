//! Page compression. Output is capped at the size that the page header gives.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, Read};

use bytes::Bytes;

use super::narrow;
use crate::error::{Error, Result, corrupt, unsupported};

pub const UNCOMPRESSED: i32 = 0;
pub const SNAPPY: i32 = 1;
const GZIP: i32 = 2;
const BROTLI: i32 = 4;
const LZ4: i32 = 5;
pub const ZSTD: i32 = 6;
const LZ4_RAW: i32 = 7;

/// Neither Snappy nor LZ4 expands by more, so a larger size is refused before memory is zeroed for it.
const MAX_LZ_RATIO: usize = 256;
const BROTLI_BUFFER: usize = 32 << 10;
/// The first seven bits of a stream in Brotli's extension for windows of up to 1 GiB, which Parquet does not use.
const BROTLI_LARGE_WINDOW: u8 = 0x11;
pub const WRONG_SIZE: &str = "its size is not the one in its header";

/// Gives a page's bytes as it decompresses them.
pub type Expander = Box<dyn Read + Send + Sync>;

thread_local! {
    // Making a context costs more than a small page does.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub fn name(codec: i32) -> &'static str {
    let names = ["UNCOMPRESSED", "SNAPPY", "GZIP", "LZO", "BROTLI", "LZ4", "ZSTD", "LZ4_RAW"];
    usize::try_from(codec).ok().and_then(|codec| names.get(codec)).unwrap_or(&"UNKNOWN")
}

/// A codec that the writer can use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    None,
    Snappy,
    Gzip,
    Zstd(i32),
}

impl Codec {
    pub fn number(self) -> i32 {
        match self {
            Self::None => UNCOMPRESSED,
            Self::Snappy => SNAPPY,
            Self::Gzip => GZIP,
            Self::Zstd(_) => ZSTD,
        }
    }

    pub fn compress(self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        Ok(match self {
            Self::None => bytes,
            Self::Snappy => snap::raw::Encoder::new().compress_vec(&bytes).map_err(unsupported)?,
            Self::Gzip => {
                let mut packed = Vec::new();
                flate2::bufread::GzEncoder::new(&bytes[..], flate2::Compression::default()).read_to_end(&mut packed)?;
                packed
            }
            Self::Zstd(level) => COMPRESSOR.with_borrow_mut(|compressor| {
                compressor.set_compression_level(level)?;
                compressor.compress(&bytes)
            })?,
        })
    }
}

pub fn decompress(codec: i32, bytes: Bytes, len: usize) -> Result<Bytes> {
    let failed = |cause: &dyn Display| failed(codec, cause);
    let out = match codec {
        UNCOMPRESSED => return Ok(bytes),
        _ if len == 0 => return Ok(Bytes::new()),
        SNAPPY | LZ4 | LZ4_RAW if len / MAX_LZ_RATIO > bytes.len() => return Err(failed(&"its size is impossible")),
        SNAPPY => into_zeroed(len, |out| Ok(snap::raw::Decoder::new().decompress(&bytes, out)?)),
        LZ4_RAW => into_zeroed(len, |out| lz4_block(&bytes, out)),
        // Writers have meant three framings by this one number.
        LZ4 => into_zeroed(len, |out| lz4_hadoop(&bytes, out).or_else(|_| lz4_block(&bytes, out)))
            .or_else(|_| read_at_most(lz4_flex::frame::FrameDecoder::new(&bytes[..]), len)),
        GZIP | BROTLI => read_at_most(stream(codec, bytes)?, len),
        ZSTD if let Some(numbers) = narrow::decompress(&bytes, len) => Ok(numbers),
        ZSTD => DECOMPRESSOR.with_borrow_mut(|decompressor| {
            let mut out = reserve(len)?;
            decompressor.decompress_to_buffer(&bytes, &mut out).map(|_| out)
        }),
        _ => return Err(unsupported(format!("the compression codec {}", name(codec)))),
    };
    match out {
        Ok(out) if out.len() == len => Ok(out.into()),
        Ok(_) => Err(failed(&WRONG_SIZE)),
        Err(error) => Err(failed(&error)),
    }
}

#[cold]
pub fn failed(codec: i32, cause: &dyn Display) -> Error {
    corrupt(format!("a {} page does not decompress: {cause}", name(codec)))
}

/// Whether [`stream`] has the codec. These are the ones that can expand by more than [`MAX_LZ_RATIO`].
pub fn can_stream(codec: i32) -> bool {
    matches!(codec, GZIP | BROTLI | ZSTD)
}

/// Whether the codec's usual decoders go on past the size in the page's header.
pub fn can_overrun(codec: i32) -> bool {
    matches!(codec, GZIP | BROTLI | LZ4)
}

pub fn stream(codec: i32, bytes: Bytes) -> Result<Expander> {
    let first = bytes.first().copied().unwrap_or(0);
    let bytes = io::Cursor::new(bytes);
    Ok(match codec {
        GZIP => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
        BROTLI if first & 0x7f == BROTLI_LARGE_WINDOW => return Err(failed(codec, &"its window is too large")),
        BROTLI => Box::new(brotli::Decompressor::new(bytes, BROTLI_BUFFER)),
        ZSTD => Box::new(zstd::Decoder::with_buffer(bytes)?),
        UNCOMPRESSED => Box::new(bytes),
        _ => return Err(unsupported(format!("the compression codec {} as a stream", name(codec)))),
    })
}

/// Failing to get the memory is an error, and does not end the process.
fn reserve(len: usize) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    out.try_reserve_exact(len)?;
    Ok(out)
}

fn into_zeroed(len: usize, fill: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<Vec<u8>> {
    let mut out = vec![0; len];
    let filled = fill(&mut out)?;
    out.truncate(filled);
    Ok(out)
}

fn read_at_most(reader: impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut out = reserve(len)?;
    reader.take(len as u64 + 1).read_to_end(&mut out)?;
    Ok(out)
}

fn lz4_block(bytes: &[u8], out: &mut [u8]) -> io::Result<usize> {
    lz4_flex::block::decompress_into(bytes, out).map_err(io::Error::other)
}

/// Blocks that each have their decompressed size, and then pieces that each start with their own. Sizes are big-endian.
fn lz4_hadoop(mut bytes: &[u8], out: &mut [u8]) -> io::Result<usize> {
    let size = |size: &[u8; 4]| u32::from_be_bytes(*size) as usize;
    let mut filled: usize = 0;
    while let Some((block_len, rest)) = bytes.split_first_chunk::<4>() {
        let end = filled.saturating_add(size(block_len));
        bytes = rest;
        while filled < end {
            let (piece_len, rest) = bytes.split_first_chunk::<4>().ok_or(io::ErrorKind::InvalidData)?;
            let (piece, rest) = rest.split_at_checked(size(piece_len)).ok_or(io::ErrorKind::InvalidData)?;
            filled += lz4_block(piece, out.get_mut(filled..end).ok_or(io::ErrorKind::InvalidData)?)?;
            bytes = rest;
        }
    }
    if bytes.is_empty() && filled == out.len() { Ok(filled) } else { Err(io::ErrorKind::InvalidData.into()) }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::{BROTLI, decompress};

    #[test]
    fn brotli_stops_at_the_declared_size() {
        let mut page = vec![0u8; 16 << 10];
        fastrand::Rng::with_seed(1).fill(&mut page);
        let mut writer = brotli::CompressorWriter::new(Vec::new(), 4096, 5, 10);
        writer.write_all(&page).unwrap();
        let packed = bytes::Bytes::from(writer.into_inner());
        assert_eq!(decompress(BROTLI, packed.clone(), page.len()).unwrap(), page);

        // A decoder that went on would complain of the missing half.
        let error = decompress(BROTLI, packed.slice(..packed.len() / 2), 100).unwrap_err();
        assert!(error.to_string().contains("its size is not the one in its header"), "{error}");
    }
}
