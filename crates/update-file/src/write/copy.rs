//! Checks the chunks that are spliced, and lists their pages for the new index.

use std::ops::Range;

use bytes::Bytes;
use offset_index::Page;

use super::aids::Aids;
use super::chunk::EncodedChunk;
use crate::encoding::codec::UNCOMPRESSED;
use crate::error::{Result, corrupt, unsupported};
use crate::format::ALIGNMENT;
use crate::format::chunk::{AidPlaces, Chunk};
use crate::format::page_header::{DATA_PAGE, DICTIONARY_PAGE, StoredPage, fold_checksum, verify_pages};
use crate::read::{ColumnMeta, Reader};
use crate::schema::Leaf;

/// Whether the column has compressed pages that are marked as uncompressed, which a copy would make unreadable.
///
/// Only page headers tell, so this fetches chunks if the file's writer is one that made such pages.
pub fn hides_compression(file: &Reader, meta: &ColumnMeta) -> Result<bool> {
    if !file.file.may_hide_compression()? {
        return Ok(false);
    }
    for chunk in meta.chunks.iter().filter(|chunk| chunk.codec != UNCOMPRESSED) {
        let mut bytes = file.file.fetcher.range(chunk.bytes())?;
        while !bytes.is_empty() {
            let header = StoredPage::take(&mut bytes)?.header;
            // That writer uses one version of pages for a whole file, and version 1 has no such mark.
            if header.kind == DATA_PAGE || header.hides_compression() {
                return Ok(header.hides_compression());
            }
        }
    }
    Ok(false)
}

/// `bytes` has each leaf's chunk in the row group, which holds `rows`. Without them, only what the source's metadata
/// says is handed on. `aids` has those of each leaf, or none.
pub fn copy_column(
    meta: &ColumnMeta,
    row_group: usize,
    rows: &Range<u64>,
    bytes: &[Bytes],
    aids: Vec<Aids>,
) -> Result<Vec<EncodedChunk>> {
    let copy = |(leaf, chunk): (usize, &Chunk)| {
        let (mut chunk, bytes) = (Chunk { aids: AidPlaces::default(), ..chunk.clone() }, bytes.get(leaf));
        chunk.page_locations.take_if(|_| bytes.is_some());
        let mut pages = meta.pages(leaf, rows.clone())?;
        if !pages.is_empty() {
            rebase_and_verify(&mut pages, &chunk, bytes, rows)?;
        } else if let Some(bytes) = bytes {
            pages = list_pages(&meta.schema.leaves[leaf], &mut chunk, bytes.clone(), rows.end - rows.start)?;
        }
        let phase = pages.iter().any(|page| page.blocks.is_some()).then_some(chunk.start % ALIGNMENT);
        // The index lists all pages of another writer's repeated leaf as one.
        let is_one_page = |page: &Page| {
            let stored = bytes.map(|bytes| bytes.slice(page.bytes.start as usize..page.bytes.end as usize));
            page.blocks.is_some()
                || stored.is_some_and(|mut rest| StoredPage::take(&mut rest).is_ok() && rest.is_empty())
        };
        let are_true = meta.schema.leaves[leaf].max_rep == 0 || pages.iter().all(is_one_page);
        let aids = Aids::of_pages(if are_true { &pages } else { &[] });
        let pages = pages.into_iter().map(Page::into_owned).collect();
        Ok(EncodedChunk { chunk, pages, parts: bytes.cloned().map(Into::into).into_iter().collect(), phase, aids })
    };
    let mut copies = meta.chunks_of(row_group)?.iter().enumerate().map(copy).collect::<Result<Vec<_>>>()?;
    aids.into_iter().zip(&mut copies).for_each(|(aids, copy)| aids.hand_to(copy));
    Ok(copies)
}

/// Checks a chunk against the index of its file, and makes its pages count from its own start.
fn rebase_and_verify(pages: &mut [Page], chunk: &Chunk, bytes: Option<&Bytes>, rows: &Range<u64>) -> Result<()> {
    let mut at = 0;
    let mut verify_next = |len: u64, checksum| {
        if len > chunk.len - at {
            return Err(corrupt("the offset index does not match a column chunk"));
        }
        at += len;
        let stored = bytes.map(|bytes| bytes.slice((at - len) as usize..at as usize));
        stored.map_or(Ok(()), |stored| verify_pages(stored, checksum)).map(|()| at - len..at)
    };
    verify_next(chunk.dictionary_len, chunk.dictionary_checksum)?;
    for page in pages {
        page.bytes = verify_next(page.bytes.end - page.bytes.start, page.checksum)?;
        page.rows = page.rows.start.saturating_sub(rows.start)..page.rows.end - rows.start;
    }
    Ok(())
}

/// Walks the headers of another writer's chunk, checking the checksums that it has and making ours.
fn list_pages(leaf: &Leaf, chunk: &mut Chunk, mut bytes: Bytes, rows: u64) -> Result<Vec<Page<'static>>> {
    let (mut pages, mut at, mut values) = (Vec::<Page>::new(), 0, 0);
    (chunk.uncompressed_len, chunk.dictionary_len) = (0, 0);
    while !bytes.is_empty() {
        let stored = StoredPage::take(&mut bytes)?;
        let (header, checksum, start) = (&stored.header, stored.checksum()?, at);
        // Other readers make up for this by the writer's name in the footer, which a copy loses.
        if chunk.codec != UNCOMPRESSED && header.hides_compression() {
            return Err(unsupported("copying compressed pages that are marked as uncompressed; rewrite their file"));
        }
        at += stored.len() as u64;
        chunk.uncompressed_len += (stored.len() - header.compressed_len + header.uncompressed_len) as u64;
        if header.kind == DICTIONARY_PAGE && start == 0 {
            (chunk.dictionary_len, chunk.dictionary_checksum) = (at, checksum);
            continue;
        }
        let page_values = if header.is_data() { header.values as u64 } else { 0 };
        values += page_values;
        // The rows of a repeated leaf cannot be counted without decompressing it, so its pages are listed as one.
        let page_rows = if leaf.max_rep == 0 { page_values } else { 0 };
        match pages.last_mut() {
            Some(last) if page_rows == 0 || last.rows.is_empty() => {
                (last.rows.end, last.bytes.end) = (last.rows.end + page_rows, at);
                last.checksum = fold_checksum(last.checksum, checksum);
            }
            _ => pages.push(Page::new(values - page_values..values - page_values + page_rows, start..at, checksum)),
        }
    }
    match pages.last_mut() {
        Some(last) if values == chunk.values && (leaf.max_rep > 0 || values == rows) => last.rows.end = rows,
        _ => return Err(corrupt("its pages do not have the rows that the metadata gives")),
    }
    Ok(pages)
}
