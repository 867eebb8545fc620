//! Skims a Parquet footer: one pass notes where each column's metadata lies, and decodes none of it.

use std::ops::Range;

use bytes::Bytes;
use foldhash::HashMap;

use super::chunk::Chunk;
use super::thrift::{BINARY, Decoder, I32, I64, LIST, STRUCT};
use crate::error::{Result, corrupt, unsupported};
use crate::schema::Leaf;

struct ColumnPlace {
    elements: Range<usize>,
    first_leaf: usize,
    field_id: Option<i32>,
}

#[derive(Default)]
pub struct Footer {
    bytes: Bytes,
    pub row_group_ends: Vec<u64>,
    /// The column of each field id. `None` if several columns claim the id.
    pub ids: HashMap<i32, Option<usize>>,
    columns: Vec<ColumnPlace>,
    leaves: usize,
    /// For each row group, where each leaf's `ColumnChunk` starts.
    chunks: Vec<Vec<u32>>,
    /// For each leaf, whether its bounds follow the order of its type.
    ordered: Vec<bool>,
    /// Whether it is from the C++ writer before that took Arrow's name, in Arrow 4. That writer compared the bytes of
    /// decimals wrongly, and for most of its life marked compressed pages of version 2 as uncompressed.
    pub is_from_parquet_cpp: bool,
}

impl Footer {
    pub fn skim(bytes: Bytes) -> Result<Self> {
        let (mut footer, mut rows, mut has_schema) = (Self::default(), None, false);
        Decoder::new(&bytes).fields(|d, id, kind| match (id, kind) {
            (2, LIST) if !has_schema => {
                has_schema = true;
                footer.skim_schema(d)
            }
            (3, I64) => d.count().map(|count| rows = Some(count)),
            (4, LIST) => (0..d.list(STRUCT)?).try_for_each(|_| footer.skim_row_group(d)),
            (6, BINARY) => {
                d.binary().map(|writer| footer.is_from_parquet_cpp = writer.starts_with(b"parquet-cpp version"))
            }
            (7, LIST) => (0..d.list(STRUCT)?).try_for_each(|_| footer.skim_column_order(d)),
            _ => d.skip(kind),
        })?;
        if !has_schema || footer.chunks.iter().any(|chunks| chunks.len() != footer.leaves) {
            return Err(corrupt("the row groups do not have the columns of the schema"));
        }
        // Some early writers left the total at zero.
        if rows.is_none_or(|rows| rows != 0 && Some(&rows) != footer.row_group_ends.last()) {
            return Err(corrupt("the rows of the row groups do not add up to those of the file"));
        }
        Ok(Self { bytes, ..footer })
    }

    fn skim_schema(&mut self, decoder: &mut Decoder) -> Result<()> {
        let broken = || corrupt("the schema is not a tree");
        let mut left = decoder.list(STRUCT)?;
        let mut next = |decoder: &mut Decoder| {
            left = left.checked_sub(1).ok_or_else(broken)?;
            let (mut typed, mut children, mut field_id) = (false, 0, None);
            decoder.fields(|d, id, kind| match (id, kind) {
                (1, I32) => d.int().map(|_| typed = true),
                (5, I32) => d.size().map(|count| children = count),
                (9, I32) => d.int().map(|id| field_id = Some(id)),
                _ => d.skip(kind),
            })?;
            Result::Ok((typed && children == 0, children, field_id))
        };
        for column in 0..next(decoder)?.1 {
            let (start, first_leaf) = (decoder.position(), self.leaves);
            let (is_leaf, mut pending, field_id) = next(decoder)?;
            self.leaves += usize::from(is_leaf);
            while pending > 0 {
                let (is_leaf, children, _) = next(decoder)?;
                self.leaves += usize::from(is_leaf);
                pending = (pending - 1).saturating_add(children);
            }
            if let Some(id) = field_id {
                self.ids.entry(id).and_modify(|column| *column = None).or_insert(Some(column));
            }
            self.columns.push(ColumnPlace { elements: start..decoder.position(), first_leaf, field_id });
        }
        if left == 0 { Ok(()) } else { Err(broken()) }
    }

    fn skim_row_group(&mut self, decoder: &mut Decoder) -> Result<()> {
        let (mut chunks, mut rows) = (Vec::new(), 0);
        decoder.fields(|d, id, kind| match (id, kind) {
            (1, LIST) => (0..d.list(STRUCT)?).try_for_each(|_| {
                chunks.push(d.position() as u32);
                d.skip(STRUCT)
            }),
            (3, I64) => d.count().map(|count| rows = count),
            _ => d.skip(kind),
        })?;
        // An empty row group holds no position, so it is left out.
        if rows > 0 {
            let end = self.row_group_ends.last().unwrap_or(&0).checked_add(rows);
            self.row_group_ends.push(end.ok_or_else(|| unsupported("more than 2^64 rows"))?);
            self.chunks.push(chunks);
        }
        Ok(())
    }

    fn skim_column_order(&mut self, decoder: &mut Decoder) -> Result<()> {
        let mut by_type = false;
        decoder.fields(|d, id, kind| {
            by_type = id == 1;
            d.skip(kind)
        })?;
        self.ordered.push(by_type);
        Ok(())
    }

    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    pub fn field_id(&self, column: usize) -> Option<i32> {
        self.columns[column].field_id
    }

    /// A column's `SchemaElement`s, one after another.
    pub fn elements(&self, column: usize) -> &[u8] {
        &self.bytes[self.columns[column].elements.clone()]
    }

    /// Decodes a column's chunks, by row group and then by leaf.
    pub fn chunks(&self, column: usize, leaves: &[Leaf]) -> Result<Vec<Chunk>> {
        self.chunks_in(0..self.chunks.len(), column, leaves)
    }

    pub fn chunks_in(&self, row_groups: Range<usize>, column: usize, leaves: &[Leaf]) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::with_capacity(row_groups.len() * leaves.len());
        let all = self.chunks.get(row_groups).filter(|_| column < self.columns.len());
        for starts in all.ok_or_else(|| corrupt("the footer lacks a chunk of the offset index"))? {
            for (index, leaf) in (self.columns[column].first_leaf..).zip(leaves) {
                let start = *starts.get(index).ok_or_else(|| corrupt("a leaf has no column chunk"))?;
                let ordered =
                    self.ordered.get(index) == Some(&true) && !(self.is_from_parquet_cpp && leaf.is_decimal());
                chunks.push(Chunk::from_footer(&self.bytes[start as usize..], leaf, ordered)?);
            }
        }
        Ok(chunks)
    }
}
