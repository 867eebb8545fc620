//! The handle through which every file is reached.

use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use crate::file::Source;
use crate::local::{self, Contents, Draft};
use crate::location::{self, Access, Move, Place};
use crate::observe::{Counters, Hook};
use crate::remote::{Reader, Stores};
use crate::{Call, CredentialSource, Error, ErrorKind, File, FileWriter, Operation, Phase, PrefixCredentials};
use crate::{HostFiles, Properties, Result, Traffic, hosted, local_path};

/// A file found by [`Storage::list`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The listed folder as the caller spelled it, then the path inside it.
    pub location: String,
    /// The length in bytes.
    pub size: u64,
    /// When the file was last written.
    pub modified: SystemTime,
}

impl Entry {
    /// Describes a file.
    pub fn new(location: String, size: u64, modified: SystemTime) -> Self {
        Self { location, size, modified }
    }
}

type ExpiryCheck = Arc<dyn Fn(&Storage, &str) -> bool + Send + Sync>;

/// Local folders and object stores behind one blocking interface. Clones are cheap, and share connections and counters.
#[derive(Clone)]
pub struct Storage {
    stores: Arc<Stores>,
    host: Option<Arc<dyn HostFiles>>,
    moves: Arc<[Move]>,
    hook: Option<Hook>,
    expiry_check: Option<ExpiryCheck>,
    cached: bool,
}

impl Default for Storage {
    fn default() -> Self {
        Self::new(Properties::new())
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("moves", &self.moves).finish_non_exhaustive()
    }
}

impl Storage {
    /// Storage configured by Iceberg's `FileIO` properties, and by the environment for what they leave out.
    ///
    /// Nothing is contacted, and no setting is checked, until a remote file is used.
    pub fn new(properties: Properties) -> Self {
        Self {
            stores: Arc::new(Stores::new(properties)),
            host: None,
            moves: Arc::new([]),
            hook: None,
            expiry_check: None,
            cached: true,
        }
    }

    /// Storage that leaves every file but the local ones to `host`, whatever its scheme.
    pub fn hosted(host: Arc<dyn HostFiles>) -> Self {
        Self { host: Some(host), ..Self::default() }
    }

    /// The same storage with some properties replaced, such as `s3.write.storage-class`.
    #[must_use]
    pub fn with_properties(&self, overrides: Properties) -> Self {
        Self { stores: Arc::new(self.stores.with_properties(overrides)), ..self.clone() }
    }

    /// The same storage with credentials for some prefixes. `source` replaces them when they expire or are refused.
    #[must_use]
    pub fn with_credentials(&self, current: Vec<PrefixCredentials>, source: Arc<dyn CredentialSource>) -> Self {
        Self { stores: Arc::new(self.stores.with_credentials(current, source)), ..self.clone() }
    }

    /// The same storage for a table that has moved from one folder to another.
    ///
    /// Locations under `from_prefix` are mapped when they are used, and those under `to_prefix` are used as they are.
    /// Any other is read at the same place relative to the folder. Nothing is created there, and nothing is listed or
    /// deleted unless the folder above them both was copied whole.
    #[must_use]
    pub fn relocated(&self, from_prefix: &str, to_prefix: &str) -> Self {
        let moves = self.moves.iter().cloned().chain([Move::new(from_prefix, to_prefix)]).collect();
        Self { moves, ..self.clone() }
    }

    /// The same storage without the cache, for files that change and for checking what the store really holds.
    #[must_use]
    pub fn uncached(&self) -> Self {
        Self { cached: false, ..self.clone() }
    }

    /// The same storage with `hook` run before each call and after each success. Its error becomes the call's.
    #[must_use]
    pub fn with_hook(&self, hook: impl Fn(&Call<'_>) -> Result<()> + Send + Sync + 'static) -> Self {
        let hook: Hook = match self.hook.clone() {
            None => Arc::new(hook),
            Some(earlier) => Arc::new(move |call| earlier(call).and_then(|()| hook(call))),
        };
        Self { hook: Some(hook), ..self.clone() }
    }

    /// Runs the hooks for a call that does not go through this storage, such as a catalog's commit.
    pub fn run_hooks(&self, operation: Operation, phase: Phase, location: &str) -> Result<()> {
        self.hook.as_ref().map_or(Ok(()), |hook| hook(&Call { operation, phase, location }))
    }

    /// The same storage, in which a missing file is [`ErrorKind::Expired`] if `check` says so of its location.
    ///
    /// It replaces any earlier check, and is given this storage without one.
    #[must_use]
    pub fn with_expiry_check(&self, check: impl Fn(&Self, &str) -> bool + Send + Sync + 'static) -> Self {
        Self { expiry_check: Some(Arc::new(check)), ..self.clone() }
    }

    /// What has been moved so far.
    pub fn traffic(&self) -> Traffic {
        self.counters().snapshot()
    }

    /// Whether `location` is on this machine's file system, after any relocation.
    pub fn is_local(&self, location: &str) -> bool {
        self.at(location, Access::Read, |place, _| Ok(matches!(place, Place::Local(_)))).unwrap_or(false)
    }

    /// Where `location` really lies, after any relocation.
    pub fn resolve(&self, location: &str) -> Result<String> {
        Ok(location::resolve(&self.moves, location, Access::Read)?.into_owned())
    }

    /// Opens a file. A remote file costs no request here, so a missing one is reported by its first read.
    pub fn open(&self, location: &str) -> Result<File> {
        self.observed(Operation::Open, location, || self.open_unobserved(location))
    }

    fn open_unobserved(&self, location: &str) -> Result<File> {
        self.counters().files_opened.add(1);
        let source = self.at(location, Access::Read, |place, resolved| match place {
            Place::Local(path) => Contents::open(path).map(Source::Local).map_err(|e| Error::from_io(resolved, &e)),
            Place::Remote(object) => self.stores.reader(object, self.cached).map(Source::Remote),
            Place::Hosted(host) => Ok(Source::Hosted(hosted::Reader::new(host, resolved))),
        })?;
        Ok(File::new(self, location, source))
    }

    /// Reads a whole file.
    pub fn read(&self, location: &str) -> Result<Bytes> {
        self.observed(Operation::Read, location, || self.open_unobserved(location)?.whole())
    }

    /// Reads whole files. Remote ones are fetched side by side, which takes no further threads.
    pub fn read_all(&self, locations: &[&str]) -> Result<Vec<Bytes>> {
        let (mut positions, mut readers) = (Vec::new(), Vec::new());
        for (position, location) in locations.iter().enumerate() {
            self.at(location, Access::Read, |place, _| {
                if let Place::Remote(object) = place {
                    readers.push(self.stores.reader(object, self.cached)?);
                    positions.push(position);
                }
                Ok(())
            })?;
        }
        let mut fetched = vec![None; locations.len()];
        if readers.len() > 1 {
            positions.into_iter().zip(Reader::wholes(&readers)).for_each(|(position, whole)| fetched[position] = whole);
        }
        let finish = |(location, whole): (&&str, Option<Result<Bytes>>)| match whole {
            Some(whole) => {
                self.counters().files_opened.add(1);
                self.observed(Operation::Read, location, || whole)
            }
            None => self.read(location),
        };
        locations.iter().zip(fetched).map(finish).collect()
    }

    /// Writes a whole file durably, replacing any that is there. Readers see all of it or none.
    pub fn write(&self, location: &str, contents: Bytes) -> Result<()> {
        let mut writer = self.create(location)?;
        writer.write_all(&contents).map_err(|error| Error::from_io(location, &error))?;
        writer.finish().map(drop)
    }

    /// Writes a whole file durably unless one is there, and says whether it did. Of two racing calls, one does.
    pub fn write_new(&self, location: &str, contents: Bytes) -> Result<bool> {
        self.observed(Operation::Write, location, || {
            self.counters().requests.add(1);
            self.counters().bytes_written.add(contents.len() as u64);
            self.at(location, Access::Create, |place, resolved| match place {
                Place::Local(path) => {
                    Draft::write_new(path, &contents).map_err(|error| Error::from_io(resolved, &error))
                }
                Place::Remote(object) => self.stores.write_new(object, contents.clone()),
                Place::Hosted(_) => {
                    Err(Error::new(ErrorKind::Invalid, resolved, "the engine's storage has no conditional write"))
                }
            })
        })
    }

    /// Copies a file as [`FileWriter::copy_from`] does, and returns its length.
    pub fn copy(&self, from: &str, to: &str) -> Result<u64> {
        let source = self.uncached().open(from)?;
        let ((_, len), mut sink) = (source.tail(0)?, self.create(to)?);
        sink.extend(len, |sink| sink.copy(&source, 0..len)).map_err(|error| Error::from_io(to, &error))?;
        sink.finish()
    }

    /// Starts a file, which appears at [`FileWriter::finish`].
    pub fn create(&self, location: &str) -> Result<FileWriter> {
        self.observed(Operation::Create, location, || {
            let sink = self.at(location, Access::Create, |place, resolved| match place {
                Place::Local(path) => Draft::create(path).map_err(|error| Error::from_io(resolved, &error)),
                Place::Remote(object) => self.stores.upload(object),
                Place::Hosted(host) => Ok(Box::new(hosted::Upload(host.create(resolved)?, 0)) as _),
            })?;
            Ok(FileWriter::new(self, location, sink))
        })
    }

    /// Deletes a file. One that is already missing is not an error.
    pub fn delete(&self, location: &str) -> Result<()> {
        self.request(Operation::Delete, location, |place, resolved| match place {
            Place::Local(path) => local::delete(path).map_err(|error| Error::from_io(resolved, &error)),
            Place::Remote(object) => self.stores.delete(object),
            Place::Hosted(host) => host.delete(resolved),
        })
    }

    /// Removes the empty folders under `prefix` whose names `goes` accepts. An object store has none.
    pub fn remove_empty_folders(&self, prefix: &str, goes: impl Fn(&str) -> bool) -> Result<()> {
        self.at(prefix, Access::CleanUp, |place, _| {
            if let Place::Local(path) = place {
                local::remove_empty_folders(path, goes);
            }
            Ok(())
        })
    }

    /// Whether a file exists. A folder is not a file.
    pub fn exists(&self, location: &str) -> Result<bool> {
        self.request(Operation::Exists, location, |place, resolved| match place {
            Place::Local(path) => local::exists(path).map_err(|error| Error::from_io(resolved, &error)),
            Place::Remote(object) => self.stores.exists(object),
            Place::Hosted(host) => host.exists(resolved),
        })
    }

    /// Every file under the folder `prefix`, at any depth, sorted by location. A missing folder is empty.
    pub fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.list_to_depth(prefix, true)
    }

    /// As [`Self::list`], without what is in the folder's own folders.
    pub fn list_level(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.list_to_depth(prefix, false)
    }

    fn list_to_depth(&self, prefix: &str, is_deep: bool) -> Result<Vec<Entry>> {
        let mut entries = self.request(Operation::List, prefix, |place, resolved| match place {
            Place::Local(path) => local::list(path, is_deep).map_err(|error| Error::from_io(resolved, &error)),
            Place::Remote(object) => self.stores.list(object, is_deep),
            Place::Hosted(host) => host.list(resolved),
        })?;
        entries.retain(|entry| is_deep || !entry.location.contains('/'));
        let folder = prefix.strip_suffix('/').unwrap_or(prefix);
        for entry in &mut entries {
            entry.location = format!("{folder}/{}", entry.location);
        }
        entries.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(entries)
    }

    pub(crate) fn counters(&self) -> &Counters {
        self.stores.counters()
    }

    pub(crate) fn observed<T>(&self, kind: Operation, location: &str, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.run_hooks(kind, Phase::Before, location)?;
        let output = call().map_err(|error| self.checked_for_expiry(error))?;
        self.run_hooks(kind, Phase::After, location)?;
        Ok(output)
    }

    fn checked_for_expiry(&self, error: Error) -> Error {
        let check = self.expiry_check.as_ref().filter(|_| error.kind() == ErrorKind::NotFound);
        match check.is_some_and(|check| check(&Self { expiry_check: None, ..self.clone() }, error.location())) {
            true => Error::new(ErrorKind::Expired, error.location(), error.cause()),
            false => error,
        }
    }

    fn request<T>(
        &self,
        operation: Operation,
        location: &str,
        call: impl FnOnce(Place<'_>, &str) -> Result<T>,
    ) -> Result<T> {
        self.observed(operation, location, || {
            self.counters().requests.add(1);
            self.at(location, if operation == Operation::Exists { Access::Read } else { Access::CleanUp }, call)
        })
    }

    pub(crate) fn at<T>(
        &self,
        location: &str,
        access: Access,
        call: impl FnOnce(Place<'_>, &str) -> Result<T>,
    ) -> Result<T> {
        let resolved = location::resolve(&self.moves, location, access)?;
        match self.host.as_ref().filter(|_| local_path(&resolved).is_none()) {
            Some(host) => call(Place::Hosted(host), &resolved),
            None => call(location::parse(&resolved)?, &resolved),
        }
    }
}
