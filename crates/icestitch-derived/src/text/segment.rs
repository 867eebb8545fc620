//! One segment of Tantivy's, with the exact length of each of its rows. A row is a document, in the same order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io};

use arrow::array::{Array, StringArray};
use icestitch_scan::{Error, Result};
use parking_lot::Mutex;
use tantivy::directory::error::{DeleteError, OpenReadError, OpenWriteError};
use tantivy::directory::{Directory, FileHandle, OwnedBytes, RamDirectory, WatchCallback, WatchHandle, WritePtr};
use tantivy::postings::{BlockSegmentPostings, SegmentPostings};
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::store::Compressor;
use tantivy::tokenizer::TokenizerManager;
use tantivy::{Document, HasLen, Index, IndexSettings, InvertedIndexReader, SegmentReader, Term};

use super::piece::{Listed, Piece, Written};
use super::words::Words;

const FIELD: Field = Field::from_field_id(0);
const TOKENIZER: &str = "icestitch";
const META: &str = "meta.json";
const LENGTHS: &str = "lengths";
/// It only sizes the first table of words.
const WRITER_BYTES: usize = 16 << 20;
/// Of the files that are read by range, Tantivy reads this much of each end when it opens them.
const END_BYTES: u64 = 1 << 10;

/// The text of one row.
struct Row(Arc<StringArray>, usize);

impl Document for Row {
    type Value<'a> = &'a str;
    type FieldsValuesIter<'a> = std::iter::Once<(Field, &'a str)>;

    fn iter_fields_and_values(&self) -> Self::FieldsValuesIter<'_> {
        std::iter::once((FIELD, if self.0.is_null(self.1) { "" } else { self.0.value(self.1) }))
    }
}

pub(super) fn write(texts: &[StringArray], words: Words) -> Result<Written> {
    let indexing = TextFieldIndexing::default().set_tokenizer(TOKENIZER).set_fieldnorms(false);
    let indexing = indexing.set_index_option(IndexRecordOption::WithFreqsAndPositions);
    let (mut schema, tokenizers, length) = (Schema::builder(), TokenizerManager::new(), Arc::clone(&words.length));
    schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
    tokenizers.register(TOKENIZER, words);
    let settings = IndexSettings {
        docstore_compression: Compressor::None,
        docstore_compress_dedicated_thread: false,
        ..IndexSettings::default()
    };
    let (directory, index) =
        (RamDirectory::create(), Index::builder().schema(schema.build()).settings(settings).tokenizers(tokenizers));
    let (mut writer, mut lengths) =
        (index.single_segment_index_writer(directory.clone(), WRITER_BYTES).map_err(Error::internal)?, Vec::new());
    for texts in texts.iter().cloned().map(Arc::new) {
        for row in 0..Array::len(&*texts) {
            writer.add_document(Row(Arc::clone(&texts), row)).map_err(Error::internal)?;
            lengths.push(length.swap(0, Relaxed));
        }
    }
    files_of(&writer.finalize().map_err(Error::internal)?, &directory, &lengths)
}

/// One segment with the rows of several, in their order.
pub(super) fn merge(segments: &[Segment]) -> Result<Written> {
    let (directory, indexes) =
        (RamDirectory::create(), Vec::from_iter(segments.iter().map(|segment| segment.index.clone())));
    let merged = tantivy::indexer::merge_indices(&indexes, directory.clone()).map_err(Error::internal)?;
    files_of(&merged, &directory, &segments.iter().flat_map(|segment| &segment.lengths).copied().collect::<Vec<_>>())
}

fn files_of(index: &Index, directory: &RamDirectory, lengths: &[u32]) -> Result<Written> {
    let names =
        index.load_metas().map_err(Error::internal)?.list_segment_files().into_iter().chain([PathBuf::from(META)]);
    let files = names.filter_map(|name| Some((name.to_str()?.to_owned(), directory.atomic_read(&name).ok()?)));
    let stored = (LENGTHS.to_owned(), lengths.iter().flat_map(|length| length.to_le_bytes()).collect());
    Ok((lengths.len() as u32, files.chain([stored]).collect()))
}

pub(super) struct Segment {
    index: Index,
    words: Arc<InvertedIndexReader>,
    pub(super) lengths: Vec<u32>,
    source: Arc<Source>,
}

/// A piece, and the last error in reading it, which Tantivy would turn into text.
struct Source(Arc<Piece>, Mutex<Option<Error>>);

impl Source {
    fn failed(&self, cause: impl fmt::Display) -> Error {
        self.1
            .lock()
            .take()
            .unwrap_or_else(|| Error::corrupt(&self.0.path, format!("a text index cannot be read: {cause}")))
    }
}

impl Segment {
    /// It takes one round trip. The postings and positions are read when a word is asked for.
    pub(super) fn open(piece: &Arc<Piece>, listed: &Listed) -> Result<Self> {
        let ends = |(name, (start, end)): (&String, &(u64, u64))| match [".idx", ".pos", ".store"]
            .iter()
            .any(|kind| name.ends_with(kind))
        {
            true => [*start..(start + END_BYTES).min(*end), end.saturating_sub(END_BYTES).max(*start)..*end],
            false => [*start..*end, *end..*end],
        };
        let ranges: Vec<Range<u64>> = listed.files.iter().flat_map(ends).collect();
        let mut held = piece.read(&ranges)?.into_iter().map(|bytes| OwnedBytes::new(Vec::from(bytes)));
        let source = Arc::new(Source(Arc::clone(piece), Mutex::default()));
        let file = |(name, (start, end)): (&String, &(u64, u64))| {
            let ends = std::array::from_fn(|_| held.next().unwrap_or_else(OwnedBytes::empty));
            (PathBuf::from(name), Arc::new(File { source: Arc::clone(&source), range: *start..*end, ends }))
        };
        let mut files: BTreeMap<_, _> = listed.files.iter().map(file).collect();
        let lengths = files
            .remove(Path::new(LENGTHS))
            .map(|file| Vec::from_iter(file.ends[0].as_chunks().0.iter().copied().map(u32::from_le_bytes)));
        let index = Index::open(Files(Arc::new(files))).map_err(|error| source.failed(error))?;
        let segments = index.searchable_segments().map_err(|error| source.failed(error))?;
        let reader = segments.first().map(SegmentReader::open).transpose().map_err(|error| source.failed(error))?;
        match reader.zip(lengths) {
            Some((reader, lengths)) if reader.max_doc() == listed.rows && lengths.len() == listed.rows as usize => {
                let words = reader.inverted_index(FIELD).map_err(|error| source.failed(error))?;
                Ok(Self { index, words, lengths, source })
            }
            _ => Err(source.failed("a segment has other rows than its list says")),
        }
    }

    /// The rows that have a word, and how often each does.
    pub(super) fn postings(&self, word: &str) -> Result<Option<BlockSegmentPostings>> {
        let postings =
            self.words.read_block_postings(&Term::from_field_text(FIELD, word), IndexRecordOption::WithFreqs);
        postings.map_err(|error| self.source.failed(error))
    }

    /// The same with the word's places in those rows.
    pub(super) fn places(&self, word: &str) -> Result<Option<SegmentPostings>> {
        let postings =
            self.words.read_postings(&Term::from_field_text(FIELD, word), IndexRecordOption::WithFreqsAndPositions);
        postings.map_err(|error| self.source.failed(error))
    }
}

struct File {
    source: Arc<Source>,
    range: Range<u64>,
    /// Its first and its last bytes.
    ends: [OwnedBytes; 2],
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {}", self.range, self.source.0.path)
    }
}

impl HasLen for File {
    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

impl FileHandle for File {
    fn read_bytes(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        let ([first, last], start) = (&self.ends, self.range.start);
        match range.start.checked_sub(self.len() - last.len()) {
            _ if range.start > range.end || range.end > self.len() => Err(io::ErrorKind::UnexpectedEof.into()),
            _ if range.end <= first.len() => Ok(first.slice(range)),
            Some(from) => Ok(last.slice(from..from + range.len())),
            None => {
                match self.source.0.read(std::slice::from_ref(&(start + range.start as u64..start + range.end as u64)))
                {
                    Ok(mut read) => Ok(OwnedBytes::new(Vec::from(read.swap_remove(0)))),
                    Err(error) => Err(io::Error::other(self.source.1.lock().insert(error).to_string())),
                }
            }
        }
    }
}

/// A folder that can only be read.
#[derive(Clone, Debug)]
struct Files(Arc<BTreeMap<PathBuf, Arc<File>>>);

impl Directory for Files {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        Ok(self.0.get(path).ok_or_else(|| OpenReadError::FileDoesNotExist(path.into()))?.clone())
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        Ok(self.0.contains_key(path))
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        let bytes = self.open_read(path)?.read_bytes();
        bytes.map(|bytes| bytes.to_vec()).map_err(|error| OpenReadError::wrap_io_error(error, path.into()))
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        Err(DeleteError::IoError {
            io_error: Arc::new(io::ErrorKind::ReadOnlyFilesystem.into()),
            filepath: path.into(),
        })
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        Err(OpenWriteError::wrap_io_error(io::ErrorKind::ReadOnlyFilesystem.into(), path.into()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}
