//! Opens a file, finds its columns, and decodes the metadata of a column when it is first wanted.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use foldhash::HashMap;
use offset_index::{Directory, Entry, Page};

use super::{Column, Reader};
use crate::error::{Error, Result, corrupt, invalid, unsupported};
use crate::format::chunk::{AidPlaces, Chunk};
use crate::format::footer::Footer;
use crate::format::locator::{self, Locator};
use crate::format::{MAGIC, entry};
use crate::schema::ColumnSchema;
use crate::source::{Fetcher, Source};

/// Entries up to this size come with the directory, since that costs less than a second round trip.
const SMALL_ENTRIES: u64 = 128 << 10;
/// A caller that keeps coming back for entries is walking the columns, so the next fetch brings all of them.
const MAX_ENTRY_FETCHES: usize = 8;
const MAX_FOOTER_LEN: u64 = 1 << 30;

/// All that a read of one top-level column needs.
pub struct ColumnMeta {
    pub schema: ColumnSchema,
    /// By row group, then by leaf.
    pub chunks: Vec<Chunk>,
    pub entry: Option<Entry<Bytes>>,
}

impl ColumnMeta {
    pub fn chunks_of(&self, row_group: usize) -> Result<&[Chunk]> {
        let chunks = self.chunks.chunks(self.schema.leaves.len()).nth(row_group);
        chunks.ok_or_else(|| invalid(format!("the file has no row group {row_group}")))
    }

    /// The pages of a leaf that hold `rows`, which start and end with a page. Empty if the index does not list them.
    pub fn pages(&self, leaf: usize, rows: Range<u64>) -> Result<Vec<Page<'_>>> {
        let (mut pages, mut row) = (Vec::new(), rows.start);
        while let Some(entry) = self.entry.as_ref().filter(|_| row < rows.end)
            && let Some(page) = entry.page_of(leaf, row)?
        {
            row = page.rows.end;
            pages.push(page);
        }
        Ok(pages)
    }
}

struct Index {
    directory: Directory<Bytes>,
    /// The file that holds the index, and where in it the index starts.
    fetcher: Fetcher,
    start: u64,
    all_entries: OnceLock<Bytes>,
    fetches: AtomicUsize,
    embedded: bool,
}

impl Index {
    fn open(fetcher: Fetcher, place: &Locator, embedded: bool) -> Result<Self> {
        let entries_len = place.directory - place.start;
        let whole = entries_len <= SMALL_ENTRIES;
        let bytes = fetcher.range(if whole { place.start } else { place.directory }..place.end)?;
        let directory = Directory::parse(bytes.clone())?;
        if directory.entries_len() as u64 != entries_len
            || Directory::stored_len(&bytes)? != place.end - place.directory
        {
            return Err(corrupt("the offset index is not where the file says"));
        }
        if ![0].into_iter().chain(directory.row_group_ends()).is_sorted_by(|start, end| start < end) {
            return Err(corrupt("the offset index has a row group with no rows"));
        }
        let all_entries = if whole { OnceLock::from(bytes) } else { OnceLock::new() };
        Ok(Self { directory, fetcher, start: place.start, all_entries, fetches: AtomicUsize::new(0), embedded })
    }

    /// Makes at most one round trip.
    fn entries(&self, columns: &[usize]) -> Result<Vec<Entry<Bytes>>> {
        let ranges = columns.iter().map(|&column| Ok(self.directory.entry_range(column)?));
        let ranges = ranges.collect::<Result<Vec<_>>>()?;
        let in_file = |range: &Range<usize>| self.start + range.start as u64..self.start + range.end as u64;
        if self.all_entries.get().is_none()
            && (self.fetches.fetch_add(1, Ordering::Relaxed) >= MAX_ENTRY_FETCHES
                || columns.len() * 4 > self.directory.columns())
        {
            let all = self.fetcher.range(in_file(&(0..self.directory.entries_len())))?;
            self.all_entries.get_or_init(|| all);
        }
        let entries = match self.all_entries.get() {
            Some(all) => ranges.into_iter().map(|range| all.slice(range)).collect(),
            None => self.fetcher.ranges(&ranges.iter().map(in_file).collect::<Vec<_>>())?,
        };
        entries.into_iter().map(|bytes| Ok(Entry::parse(bytes)?)).collect()
    }
}

enum Layout {
    Footer(Footer),
    Index(Index),
}

pub struct Metadata {
    pub fetcher: Fetcher,
    pub row_group_ends: Vec<u64>,
    pub footer: Range<u64>,
    layout: Layout,
    columns: Vec<OnceLock<Arc<ColumnMeta>>>,
    names: OnceLock<HashMap<String, Option<usize>>>,
    /// The footer of a file that was opened by its index, once something has needed it.
    late_footer: OnceLock<Footer>,
}

fn find_footer(fetcher: &Fetcher) -> Result<Range<u64>> {
    let Some(&[a, b, c, d, ref magic @ ..]) = fetcher.tail.last_chunk::<8>() else {
        return Err(corrupt(format!("it has only {} bytes", fetcher.len)));
    };
    match magic {
        MAGIC => (),
        b"PARE" => return Err(unsupported("Parquet encryption")),
        _ => return Err(corrupt("it does not end with PAR1, so it is cut short or is not Parquet")),
    }
    let len = u64::from(u32::from_le_bytes([a, b, c, d]));
    if len + 12 > fetcher.len {
        return Err(corrupt("the footer is longer than the file"));
    }
    if len > MAX_FOOTER_LEN {
        return Err(unsupported("a footer of more than 1 GiB"));
    }
    Ok(fetcher.len - 8 - len..fetcher.len - 8)
}

/// Ties an index that is stored elsewhere to its file.
fn identity(footer: &Range<u64>) -> Vec<u8> {
    [footer.start.to_le_bytes(), footer.end.to_le_bytes()].concat()
}

impl Reader {
    /// Opens a file in one round trip, or two if its metadata is large. Decodes nothing about any column.
    pub fn open(source: Arc<dyn Source>) -> Result<Self> {
        let fetcher = Fetcher::open(source)?;
        let footer = find_footer(&fetcher)?;
        let in_tail = fetcher.tail.len().saturating_sub((fetcher.len - footer.start) as usize);
        let layout = match Locator::find(&fetcher.tail[in_tail..], footer.start) {
            Some(place) => Layout::Index(Index::open(fetcher.clone(), &place, true)?),
            None => {
                let bytes = fetcher.range(footer.clone())?;
                match Locator::find(&bytes, footer.start) {
                    Some(place) => Layout::Index(Index::open(fetcher.clone(), &place, true)?),
                    None => Layout::Footer(Footer::skim(bytes)?),
                }
            }
        };
        Ok(Self::new(fetcher, footer, layout))
    }

    /// Opens a file with the result of [`Self::build_index`] in place of its footer.
    pub fn open_with_index(source: Arc<dyn Source>, index: Arc<dyn Source>) -> Result<Self> {
        let (fetcher, index) = (Fetcher::open(source)?, Fetcher::open(index)?);
        let footer = find_footer(&fetcher)?;
        let directory = index.len.checked_sub(Directory::stored_len(&index.tail)?);
        let directory = directory.ok_or_else(|| corrupt("the offset index is cut short"))?;
        let place = Locator { start: 0, directory, end: index.len };
        let index = Index::open(index, &place, false)?;
        if index.directory.metadata() != identity(&footer) {
            return Err(invalid("the offset index was built for another file"));
        }
        Ok(Self::new(fetcher, footer, Layout::Index(index)))
    }

    fn new(fetcher: Fetcher, footer: Range<u64>, layout: Layout) -> Self {
        let (row_group_ends, columns) = match &layout {
            Layout::Footer(footer) => (footer.row_group_ends.clone(), footer.columns()),
            Layout::Index(index) => (index.directory.row_group_ends().collect(), index.directory.columns()),
        };
        let columns = (0..columns).map(|_| OnceLock::new()).collect();
        let (names, late_footer) = Default::default();
        Self { file: Arc::new(Metadata { fetcher, row_group_ends, footer, layout, columns, names, late_footer }) }
    }

    /// Whether any top-level column has a field id.
    pub fn has_field_ids(&self) -> bool {
        match &self.file.layout {
            Layout::Footer(footer) => !footer.ids.is_empty(),
            Layout::Index(index) => index.directory.has_field_ids(),
        }
    }

    /// The top-level column with this field id. Does no I/O.
    pub fn column_by_id(&self, id: i32) -> Result<Option<Column>> {
        match &self.file.layout {
            Layout::Footer(footer) => match footer.ids.get(&id) {
                Some(None) => Err(corrupt(format!("several columns have the field id {id}"))),
                found => Ok(found.copied().flatten().map(Column)),
            },
            Layout::Index(index) => Ok(index.directory.column_by_id(id).map(Column)),
        }
    }

    /// The top-level column with exactly this name. The first call reads every column's name.
    pub fn column_by_name(&self, name: &str) -> Result<Option<Column>> {
        let names = match self.file.names.get() {
            Some(names) => names,
            None => {
                let mut names = HashMap::default();
                for (column, name) in self.names()?.into_iter().enumerate() {
                    names.entry(name).and_modify(|column| *column = None).or_insert(Some(column));
                }
                self.file.names.get_or_init(|| names)
            }
        };
        match names.get(name) {
            Some(None) => Err(invalid(format!("several columns are named {name:?}"))),
            found => Ok(found.copied().flatten().map(Column)),
        }
    }

    /// The name of each top-level column, even of one whose type is not supported.
    pub fn names(&self) -> Result<Vec<String>> {
        let name = |elements: &[u8]| ColumnSchema::decode_name(elements).map(str::to_owned);
        match &self.file.layout {
            Layout::Footer(footer) => (0..self.file.columns()).map(|column| name(footer.elements(column))).collect(),
            Layout::Index(index) => {
                let entries = index.entries(&(0..self.file.columns()).collect::<Vec<_>>())?;
                entries.iter().map(|entry| name(entry::decode(entry.metadata())?.0)).collect()
            }
        }
    }

    /// Builds an offset index to store elsewhere, from the footer alone. `None` if this reader already uses one.
    pub fn build_index(&self) -> Result<Option<Vec<u8>>> {
        let Layout::Footer(footer) = &self.file.layout else { return Ok(None) };
        let mut builder = offset_index::Builder::new(self.row_group_ends())?;
        for column in 0..self.file.columns() {
            let elements = footer.elements(column);
            let (leaves, chunks) = match ColumnSchema::decode(elements) {
                Ok(schema) => (schema.leaves.len(), footer.chunks(column, &schema.leaves)?),
                // The entry gives the same error, and only to a reader that wants this column.
                Err(Error::Unsupported(_)) => (0, Vec::new()),
                Err(error) => return Err(error),
            };
            builder.add_column(
                footer.field_id(column),
                &entry::encode(elements, &chunks),
                &vec![Vec::new(); leaves],
            )?;
        }
        Ok(Some(builder.finish(&identity(&self.file.footer))?))
    }
}

impl Metadata {
    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    pub fn embedded_index_len(&self) -> Option<u64> {
        match &self.layout {
            Layout::Index(index) if index.embedded => Some(self.footer.start - index.start),
            _ => None,
        }
    }

    /// Whether its writer may have marked compressed pages as uncompressed. Only the footer names the writer.
    pub fn may_hide_compression(&self) -> Result<bool> {
        Ok(self.embedded_index_len().is_none() && self.skimmed_footer()?.is_from_parquet_cpp)
    }

    fn skimmed_footer(&self) -> Result<&Footer> {
        match (&self.layout, self.late_footer.get()) {
            (Layout::Footer(footer), _) | (_, Some(footer)) => Ok(footer),
            (_, None) => {
                let footer = Footer::skim(self.fetcher.range(self.footer.clone())?)?;
                Ok(self.late_footer.get_or_init(|| footer))
            }
        }
    }

    /// For each leaf of a column, the start of its chunk and the places of its aids. Empty if the file has none.
    pub fn aid_places(&self, column: usize, row_group: usize) -> Result<Vec<(u64, AidPlaces)>> {
        // In our files they would lie between the last chunk and the index, so most need no look at the footer.
        if let Some(len) = self.embedded_index_len()
            && self
                .column(self.columns() - 1)?
                .chunks
                .last()
                .is_none_or(|last| last.bytes().end + len >= self.footer.start)
        {
            return Ok(Vec::new());
        }
        let meta = self.column(column)?;
        let in_footer = self.skimmed_footer()?.chunks_in(row_group..row_group + 1, column, &meta.schema.leaves)?;
        // Our footer may leave out page locations that our index names.
        let places = |(listed, known): (Chunk, &Chunk)| {
            let page_locations = known.page_locations.clone().unwrap_or(listed.aids.page_locations);
            (known.start, AidPlaces { page_locations, ..listed.aids })
        };
        Ok(in_footer.into_iter().zip(meta.chunks_of(row_group)?).map(places).collect())
    }

    pub fn row_group_rows(&self, row_group: usize) -> Range<u64> {
        row_group.checked_sub(1).map_or(0, |before| self.row_group_ends[before])..self.row_group_ends[row_group]
    }

    pub fn column(&self, column: usize) -> Result<&Arc<ColumnMeta>> {
        let loaded = || self.columns.get(column).and_then(OnceLock::get);
        if loaded().is_none() {
            self.load([column])?;
        }
        loaded().ok_or_else(|| invalid("the column is not of this file"))
    }

    /// Decodes the columns that are not yet known, with at most one round trip.
    pub fn load(&self, columns: impl IntoIterator<Item = usize>) -> Result<()> {
        let is_missing = |column: &usize| self.columns.get(*column).is_some_and(|slot| slot.get().is_none());
        let missing: Vec<usize> = columns.into_iter().filter(is_missing).collect();
        let keep = |column: usize, meta: ColumnMeta| {
            if meta.chunks.len() != meta.schema.leaves.len() * self.row_group_ends.len() {
                return Err(corrupt("its chunks do not match the row groups").in_column(meta.schema.name()));
            }
            self.columns[column].get_or_init(|| Arc::new(meta));
            Ok(())
        };
        match &self.layout {
            _ if missing.is_empty() => Ok(()),
            Layout::Footer(footer) => missing.into_iter().try_for_each(|column| {
                let schema = ColumnSchema::decode(footer.elements(column))?;
                let chunks = footer.chunks(column, &schema.leaves).map_err(|error| error.in_column(schema.name()))?;
                keep(column, ColumnMeta { schema, chunks, entry: None })
            }),
            Layout::Index(index) => missing.iter().zip(index.entries(&missing)?).try_for_each(|(&column, entry)| {
                let (elements, chunks) = entry::decode(entry.metadata())?;
                keep(column, ColumnMeta { schema: ColumnSchema::decode(elements)?, chunks, entry: Some(entry) })
            }),
        }
    }

    /// Checks the parts that our reads skip and other engines rely on.
    pub fn verify_footer(&self) -> Result<()> {
        let [head, footer] = &self.fetcher.ranges(&[0..4, self.footer.clone()])?[..] else { return Ok(()) };
        if head[..] != MAGIC[..] {
            return Err(corrupt("it does not start with PAR1"));
        }
        if self.embedded_index_len().is_some() && !locator::is_sealed(footer) {
            return Err(corrupt("the footer fails its checksum"));
        }
        Ok(())
    }
}
