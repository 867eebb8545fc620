//! A local file under a temporary name, until it is complete and durable.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::writer::Sink;

const BUFFER_BYTES: usize = 256 << 10;
const WRITEBACK_BYTES: u64 = 4 << 20;
/// Linux caches a write in huge pages only if it covers them whole. Those are slower to fill and faster to probe, so they
/// are kept for writes of this size, which in practice are indexes.
const HUGE_WRITE_BYTES: usize = 16 << 20;

pub(crate) struct Draft {
    file: BufWriter<File>,
    target: PathBuf,
    /// What to remove if the file is never finished.
    unfinished: Option<PathBuf>,
    len: u64,
    sent_to_disk: u64,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder, because their folder operations are synchronous anyway.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}

fn create_folder_durably(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        folder.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.into_iter().try_for_each(|created| sync_folder(folder_of(created)))
}

impl Draft {
    pub(crate) fn create(target: &Path) -> io::Result<Box<dyn Sink>> {
        Ok(Box::new(Self::new(target)?))
    }

    /// A link fails where a rename would replace.
    pub(crate) fn write_new(target: &Path, contents: &[u8]) -> io::Result<bool> {
        let mut draft = Self::new(target)?;
        draft.file.get_mut().write_all(contents)?;
        draft.file.get_ref().sync_all()?;
        match draft.unfinished.iter().try_for_each(|temporary| fs::hard_link(temporary, target)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.and_then(|()| sync_folder(folder_of(target))).map(|()| true),
        }
    }

    fn new(target: &Path) -> io::Result<Self> {
        let folder = folder_of(target);
        // A forked child repeats its parent's random numbers, hence the process id.
        let temporary = folder.join(format!(".{:016x}.tmp", RandomState::new().hash_one(std::process::id())));
        let file = match File::create_new(&temporary) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                create_folder_durably(folder)?;
                File::create_new(&temporary)?
            }
            outcome => outcome?,
        };
        let file = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(Self { file, target: target.into(), unfinished: Some(temporary), len: 0, sent_to_disk: 0 })
    }

    fn grow(&mut self, bytes: u64) {
        self.len += bytes;
        let whole_steps = (self.len - self.file.buffer().len() as u64) / WRITEBACK_BYTES * WRITEBACK_BYTES;
        if whole_steps > self.sent_to_disk {
            start_writeback(self.file.get_ref(), self.sent_to_disk, whole_steps - self.sent_to_disk);
            self.sent_to_disk = whole_steps;
        }
    }
}

impl Sink for Draft {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let to_boundary = (self.len.next_multiple_of(WRITEBACK_BYTES) - self.len) as usize;
        let (lead, rest) = bytes.split_at(if bytes.len() < HUGE_WRITE_BYTES { 0 } else { to_boundary });
        for chunk in std::iter::once(lead).chain(rest.chunks(WRITEBACK_BYTES as usize)) {
            self.file.write_all(chunk)?;
            self.grow(chunk.len() as u64);
        }
        Ok(())
    }

    fn copy(&mut self, source: &crate::File, range: Range<u64>) -> io::Result<()> {
        let Some(mut file) = source.descriptor(range.end - range.start)? else {
            return self.read_and_append(source, range);
        };
        self.file.flush()?;
        let mut at = file.seek(SeekFrom::Start(range.start))?;
        while at < range.end {
            // Between two files this is `copy_file_range`.
            let step = (WRITEBACK_BYTES - self.len % WRITEBACK_BYTES).min(range.end - at);
            match io::copy(&mut (&file).take(step), self.file.get_mut())? {
                0 => return Err(Error::truncated(source.location(), range.end, at).into()),
                copied => {
                    at += copied;
                    self.grow(copied);
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<u64> {
        let Some(temporary) = &self.unfinished else { return Ok(self.len) };
        self.file.flush()?;
        // A new file is renamed first, so that one journal commit covers its bytes and its name. That order could
        // lose the old contents of a file that is replaced.
        let replaces = self.target.exists();
        if replaces {
            self.file.get_ref().sync_all()?;
        }
        fs::rename(temporary, &self.target)?;
        self.unfinished = (!replaces).then(|| self.target.clone());
        self.file.get_ref().sync_all()?;
        sync_folder(folder_of(&self.target))?;
        self.unfinished = None;
        Ok(self.len)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.unfinished {
            // Nobody is left to tell, and orphan clean-up removes what stays.
            let _ = fs::remove_file(path);
        }
    }
}

/// Lets the disk work while the caller computes, so that the final sync has little left to wait for.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File, offset: u64, len: u64) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointer, and `file` keeps the descriptor open. It is a hint: `finish` reports errors.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_file: &File, _offset: u64, _len: u64) {}
