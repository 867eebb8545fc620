//! Encodes the pages of a column chunk.

use arrow_buffer::Buffer;
use offset_index::{Blocks, Page};
use rayon::prelude::*;

use super::aids::{Aids, bloom_filter};
use super::coding::{Coded, Coding, SMALL_BYTES};
use super::pages::{Span, next_span, put_levels};
use super::shred::{Rows, Shape, Shredded, shred};
use super::{Compression, WriterOptions, bounds};
use crate::encoding::codec::Codec;

use crate::encoding::narrow::Numbers;
use crate::error::Result;
use crate::format::ALIGNMENT;
use crate::format::chunk::Chunk;
use crate::format::encoding::{PLAIN, RLE};
use crate::format::page_header::{DATA_PAGE, DICTIONARY_PAGE, MIN_PADDING, PageHeader, page_checksum};
use crate::schema::{Leaf, Physical, StoredField};

/// The values in a page that has to be read whole. Smaller pages would compress worse, and larger ones slow a take.
const PAGE_BYTES: usize = 32 << 10;
/// A caller that asks for a codec cares more for size than for single rows.
const COMPACT_PAGE_BYTES: usize = 256 << 10;
/// A page of plain, uniform rows is read by block, so it can be large enough for batches to borrow from it.
const BLOCKED_PAGE_BYTES: usize = 8 << 20;
const BLOCK_BYTES: usize = 8 << 10;
const AUTO_CODEC: Codec = Codec::Zstd(1);
const PAGES_PER_TASK: usize = 8;

/// A chunk that is ready to be written. Its offsets and rows count from its own start.
pub struct EncodedChunk {
    pub chunk: Chunk,
    pub pages: Vec<Page<'static>>,
    pub parts: Vec<Buffer>,
    /// What the chunk's offset must be, modulo [`ALIGNMENT`], for its plain values to be aligned.
    pub phase: Option<u64>,
    pub aids: Aids,
}

/// Encodes the chunks of one column in one row group.
pub fn encode_column(
    StoredField { schema, paths, .. }: &StoredField,
    mut pieces: Vec<Rows>,
    options: &WriterOptions,
) -> Result<Vec<EncodedChunk>> {
    let encode = |(index, leaf): (usize, &Leaf)| {
        let shredded = shred(schema, index, &pieces)?;
        if index + 1 == schema.leaves.len() {
            // A vector column fills a row group alone, so its arrays make room for its dictionary keys.
            pieces.clear();
        }
        let mut encoded = Encoder::new(leaf, &shredded, options).encode(options)?;
        encoded.aids = Aids::of_pages(&encoded.pages);
        let filter = options.bloom_filters.iter().find(|(path, _)| *path == paths[index].join("."));
        if let Some((_, size)) = filter.filter(|_| leaf.physical != Physical::Boolean) {
            encoded.aids.filter = bloom_filter(&shredded.values, *size);
        }
        Ok(encoded)
    };
    let chunks = schema.leaves.iter().enumerate().map(encode).collect::<Result<_>>();
    chunks.map_err(|error| error.in_column(schema.name()))
}

/// A page that is read whole, with its header.
struct WholePage {
    bytes: Vec<u8>,
    uncompressed_len: usize,
    checksum: u32,
}

impl WholePage {
    fn new(header: PageHeader, uncompressed_len: usize, body: &[u8]) -> Result<Self> {
        let (crc, mut head) = (crc32fast::hash(body), Vec::new());
        PageHeader { uncompressed_len, compressed_len: body.len(), crc: Some(crc), ..header }.encode(0, &mut head)?;
        // This copy also gives back the room that was set aside for the worst case of compression.
        let bytes = [&head, body].concat();
        Ok(Self { bytes, uncompressed_len: head.len() + uncompressed_len, checksum: page_checksum(crc, &head) })
    }
}

struct Encoder<'a> {
    leaf: &'a Leaf,
    data: &'a Shredded,
    values: Coded<'a>,
    out: EncodedChunk,
}

impl<'a> Encoder<'a> {
    fn new(leaf: &'a Leaf, data: &'a Shredded, options: &WriterOptions) -> Self {
        let values = &data.values;
        let chunk = Chunk {
            values: data.levels() as u64,
            nulls: Some((data.levels() - values.len()) as u64),
            value_bytes: (leaf.width == 0).then(|| (values.size - 4 * values.len()) as u64),
            encodings: 1 << RLE,
            ..Chunk::default()
        };
        let out = EncodedChunk { chunk, pages: Vec::new(), parts: Vec::new(), phase: None, aids: Aids::default() };
        Self { leaf, data, values: Coded::choose(leaf, values, options.delta_integers), out }
    }

    fn encode(mut self, options: &WriterOptions) -> Result<EncodedChunk> {
        let values = &self.data.values;
        let distinct = self.values.dictionary().unwrap_or(values);
        bounds::measure(self.leaf, values, distinct, options.full_bounds, &mut self.out.chunk);
        let is_auto = options.compression == Compression::Auto;
        let narrow = if is_auto { self.values.narrows(self.leaf, AUTO_CODEC)? } else { None };
        let (codec, page_bytes) = match options.compression {
            Compression::Auto if narrow.is_some() || self.values.shrinks_with(AUTO_CODEC)? => (AUTO_CODEC, PAGE_BYTES),
            Compression::Auto | Compression::None => (Codec::None, PAGE_BYTES),
            Compression::Snappy => (Codec::Snappy, COMPACT_PAGE_BYTES),
            Compression::Gzip => (Codec::Gzip, COMPACT_PAGE_BYTES),
            Compression::Zstd(level) => (Codec::Zstd(level), COMPACT_PAGE_BYTES),
        };
        self.out.chunk.codec = codec.number();
        let blocked = codec == Codec::None
            && matches!((&self.data.shape, &self.values.coding), (Shape::Uniform(_), Coding::Plain))
            && values.width > 0
            && values.bytes.len() >= SMALL_BYTES;
        self.put_dictionary_page(codec)?;
        let (mut span, mut spans) = (Span::default(), Vec::new());
        while span.rows.end < self.data.rows {
            let budget = self.values.fitting(span.values.end, if blocked { BLOCKED_PAGE_BYTES } else { page_bytes });
            span = next_span(self.data, self.leaf, &span, budget);
            if blocked { self.put_blocked_page(&span)? } else { spans.push(span.clone()) }
        }
        let pages = spans.par_iter().with_min_len(PAGES_PER_TASK).map(|span| self.data_page(span, codec, narrow));
        for (span, page) in spans.iter().zip(pages.collect::<Result<Vec<_>>>()?) {
            let start = self.out.chunk.len;
            let checksum = self.put_page(page);
            self.index_page(span, start, checksum, None);
        }
        self.out.chunk.encodings |= 1 << self.values.encoding();
        if self.values.dictionary().is_some() {
            self.out.chunk.encodings |= 1 << PLAIN;
            self.out.chunk.dictionary_coded_pages = Some(self.out.pages.len() as u64);
        }
        Ok(self.out)
    }

    fn put_dictionary_page(&mut self, codec: Codec) -> Result<()> {
        let Some(values) = self.values.dictionary() else { return Ok(()) };
        let header = PageHeader { kind: DICTIONARY_PAGE, values: values.len(), ..PageHeader::default() };
        let mut body = Vec::new();
        values.put(0..values.len(), &mut body);
        self.out.chunk.dictionary_checksum = self.put_page(WholePage::new(header, body.len(), &codec.compress(body)?)?);
        self.out.chunk.dictionary_len = self.out.chunk.len;
        Ok(())
    }

    fn data_page(&self, span: &Span, codec: Codec, narrow: Option<Numbers>) -> Result<WholePage> {
        let mut body = Vec::new();
        put_levels(self.data, self.leaf, span, &mut body);
        let levels = body.len();
        self.values.encode(span.values.clone(), &mut body);
        let (encoding, len) = (self.values.encoding(), body.len());
        let header = PageHeader { kind: DATA_PAGE, values: span.levels.len(), encoding, ..PageHeader::default() };
        // One page may be unlike the samples.
        let narrowed = narrow.map(|numbers| numbers.compress(&body, levels)).filter(|frame| frame.len() < len / 4 * 3);
        WholePage::new(header, len, &narrowed.map_or_else(|| codec.compress(body), Ok)?)
    }

    /// Returns the page's checksum for the index.
    fn put_page(&mut self, page: WholePage) -> u32 {
        self.out.chunk.uncompressed_len += page.uncompressed_len as u64;
        self.put(page.bytes.into());
        page.checksum
    }

    /// Writes the values straight from Arrow's buffer, at a multiple of the alignment.
    fn put_blocked_page(&mut self, span: &Span) -> Result<()> {
        let range = self.data.values.byte_range(span.values.clone());
        let values = self.data.values.bytes.slice_with_length(range.start, range.len());
        let (mut levels, mut head) = (Vec::new(), Vec::new());
        put_levels(self.data, self.leaf, span, &mut levels);
        let row_bytes = values.len() / span.rows.len();
        let rows_per_block = (BLOCK_BYTES / row_bytes).max(1);
        let (blocks, crc) = Blocks::compute(&values, row_bytes as u32, rows_per_block as u32, crc32fast::hash(&levels));
        let len = levels.len() + values.len();
        let header = PageHeader { kind: DATA_PAGE, values: span.levels.len(), crc: Some(crc), ..PageHeader::default() };
        let header = PageHeader { uncompressed_len: len, compressed_len: len, ..header };
        header.encode(0, &mut head)?;
        // The first page is aligned by where the chunk is put. Later ones can only grow their headers.
        let start = self.out.chunk.len;
        let shortfall = (start + (head.len() + levels.len()) as u64).wrapping_neg() % ALIGNMENT;
        let padding = shortfall.wrapping_sub(*self.out.phase.get_or_insert(shortfall)) % ALIGNMENT;
        if padding > 0 {
            head.clear();
            header.encode((padding + if padding < MIN_PADDING as u64 { ALIGNMENT } else { 0 }) as usize, &mut head)?;
        }
        let checksum = page_checksum(crc, &head);
        self.out.chunk.uncompressed_len += (head.len() + len) as u64;
        self.put([head, levels].concat().into());
        self.put(values);
        self.index_page(span, start, checksum, Some(blocks));
        Ok(())
    }

    fn put(&mut self, bytes: Buffer) {
        self.out.chunk.len += bytes.len() as u64;
        self.out.parts.push(bytes);
    }

    fn index_page(&mut self, span: &Span, start: u64, checksum: u32, blocks: Option<Blocks<'static>>) {
        let mut page = Page::new(span.rows.start as u64..span.rows.end as u64, start..self.out.chunk.len, checksum);
        page.blocks = blocks;
        self.out.pages.push(page);
    }
}
