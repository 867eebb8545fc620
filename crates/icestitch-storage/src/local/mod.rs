//! This machine's file system.

mod draft;
mod map;

use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

pub(crate) use draft::Draft;
pub(crate) use map::Contents;
pub use map::prefer_huge_pages;

use crate::Entry;

/// Turns "there is no such file" into `None`.
fn found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn delete(path: &Path) -> io::Result<()> {
    found(fs::remove_file(path)).map(drop)
}

pub(crate) fn exists(path: &Path) -> io::Result<bool> {
    Ok(found(fs::metadata(path))?.is_some_and(|metadata| metadata.is_file()))
}

/// The files under `root`, by relative path. Links to folders are not followed, so clean-up stays inside `root`.
pub(crate) fn list(root: &Path, is_deep: bool) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    // Locations are text, so a name that is not cannot belong to a table.
    for child in WalkDir::new(root)
        .min_depth(1)
        .max_depth(if is_deep { usize::MAX } else { 1 })
        .into_iter()
        .filter_entry(|child| child.path().to_str().is_some())
    {
        let Some(child) = found(child.map_err(io::Error::from))? else { continue };
        if let Some(file) = found(fs::metadata(child.path()))?.filter(fs::Metadata::is_file) {
            let location = child.path().strip_prefix(root).map_err(io::Error::other)?.display().to_string();
            entries.push(Entry { location, size: file.len(), modified: file.modified()? });
        }
    }
    Ok(entries)
}

pub(crate) fn remove_empty_folders(root: &Path, goes: impl Fn(&str) -> bool) {
    let folders = WalkDir::new(root).min_depth(1).contents_first(true).into_iter().flatten();
    for folder in folders.filter(|child| child.file_type().is_dir() && goes(&child.file_name().to_string_lossy())) {
        // It fails for a folder that is not empty.
        let _ = fs::remove_dir(folder.path());
    }
}
