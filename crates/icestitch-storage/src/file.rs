//! An open file, read by byte range.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::location::{Access, Place};
use crate::{Error, ErrorKind, Operation, Result, Storage, hosted, local, remote};

/// More ranges than this are likely to share their pages.
const FEW_RANGES: usize = 8;

/// An open file. Clones share one memory map. Of all that are open, at most 64 large ones hold a file descriptor.
///
/// A byte's address in memory has the same alignment, up to 64, as its offset in the file.
#[derive(Clone)]
pub struct File(Arc<Opened>);

struct Opened {
    storage: Storage,
    location: String,
    source: Source,
}

pub(crate) enum Source {
    Local(local::Contents),
    Remote(remote::Reader),
    Hosted(hosted::Reader),
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.location()).finish()
    }
}

impl File {
    pub(crate) fn new(storage: &Storage, location: &str, source: Source) -> Self {
        Self(Arc::new(Opened { storage: storage.clone(), location: location.into(), source }))
    }

    /// The location as it was given to [`Storage::open`].
    pub fn location(&self) -> &str {
        &self.0.location
    }

    /// Whether reads come from this machine's file system.
    pub fn is_local(&self) -> bool {
        matches!(self.0.source, Source::Local(_))
    }

    /// The last `len` bytes, or all of a shorter file, and the file's true length.
    pub fn tail(&self, len: u64) -> Result<(Bytes, u64)> {
        self.observed(&[], || match &self.0.source {
            Source::Local(contents) => {
                let end = contents.len();
                Ok((self.slice(contents, &(end.saturating_sub(len)..end), false)?, end))
            }
            Source::Remote(reader) => reader.tail(len),
            Source::Hosted(reader) => reader.tail(len, self.0.storage.counters()),
        })
    }

    /// Exactly the bytes of `range`. A file that ends earlier is [`ErrorKind::Truncated`].
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let ranges = std::slice::from_ref(&range);
        self.observed(ranges, || match &self.0.source {
            Source::Local(contents) => self.slice(contents, &range, false),
            Source::Remote(reader) => Ok(reader.ranges(ranges)?.pop().unwrap_or_default()),
            Source::Hosted(reader) => Ok(reader.ranges(ranges, self.0.storage.counters())?.pop().unwrap_or_default()),
        })
    }

    /// The bytes of each range, in the order given. Ranges may overlap.
    ///
    /// Remote ranges that lie close together share a request, and the requests run concurrently.
    pub fn ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.observed(ranges, || match &self.0.source {
            Source::Local(contents) => {
                ranges.iter().map(|range| self.slice(contents, range, ranges.len() <= FEW_RANGES)).collect()
            }
            Source::Remote(reader) => reader.ranges(ranges),
            Source::Hosted(reader) => reader.ranges(ranges, self.0.storage.counters()),
        })
    }

    /// The whole of a local file, for random access. Pages that are touched stay resident while it is held.
    pub fn map(&self) -> Option<Bytes> {
        match &self.0.source {
            Source::Local(contents) => self.slice(contents, &(0..contents.len()), false).ok(),
            Source::Remote(_) | Source::Hosted(_) => None,
        }
    }

    /// Fails unless the file has all of `range`, without reading it.
    pub(crate) fn check_holds(&self, range: &Range<u64>) -> Result<()> {
        let (_, len) = self.tail(0)?;
        let is_inside = range.start <= range.end && range.end <= len;
        if is_inside { Ok(()) } else { self.read(range.clone()).map(drop) }
    }

    pub(crate) fn remote(&self) -> Option<&remote::Reader> {
        if let Source::Remote(reader) = &self.0.source { Some(reader) } else { None }
    }

    /// A descriptor of a local file, from which the caller will read `len` bytes.
    pub(crate) fn descriptor(&self, len: u64) -> Result<Option<std::fs::File>> {
        self.0.storage.at(self.location(), Access::Read, |place, resolved| {
            let Place::Local(path) = place else { return Ok(None) };
            self.count_read(len);
            std::fs::File::open(path).map(Some).map_err(|error| Error::from_io(resolved, &error))
        })
    }

    fn count_read(&self, len: u64) {
        let counters = self.0.storage.counters();
        counters.requests.add(1);
        counters.bytes_read.add(len);
    }

    pub(crate) fn whole(&self) -> Result<Bytes> {
        match &self.0.source {
            Source::Local(contents) => self.slice(contents, &(0..contents.len()), false),
            Source::Remote(reader) => reader.whole(),
            Source::Hosted(reader) => Ok(reader.tail(u64::MAX, self.0.storage.counters())?.0),
        }
    }

    fn observed<T>(&self, ranges: &[Range<u64>], read: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(range) = ranges.iter().find(|range| range.start > range.end) {
            let cause = format!("the byte range {range:?} ends before it starts");
            return Err(Error::new(ErrorKind::Invalid, self.location(), cause));
        }
        self.0.storage.observed(Operation::Read, self.location(), read)
    }

    fn slice(&self, contents: &local::Contents, range: &Range<u64>, is_pick: bool) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        if range.end > contents.len() {
            return Err(Error::truncated(self.location(), range.end, contents.len()));
        }
        self.count_read(range.end - range.start);
        let range = range.start as usize..range.end as usize;
        if is_pick {
            contents.pick(range).map_err(|error| Error::from_io(self.location(), &error))
        } else {
            Ok(contents.slice(range))
        }
    }
}
