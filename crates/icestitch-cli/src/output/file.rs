//! Output files, which appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::failure::{Failure, Result};

/// Whether `path` names standard output. A file that it is redirected to must be written to, and never replaced.
pub fn is_standard_output(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].into_iter().any(|name| path == Path::new(name))
}

/// Lets `write` fill a temporary file, which then replaces `path`. Returns its size.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> Result) -> Result<u64> {
    let failed = |error: io::Error| Failure::new(format!("cannot write {}: {error}", path.display()));
    let fill = |file: &File| {
        let mut out = BufWriter::with_capacity(1 << 20, file);
        write(&mut out)?;
        out.flush()?;
        Ok(file.metadata().map_err(failed)?.len())
    };
    let existing = fs::metadata(path).ok();
    // A pipe or a device cannot be replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fill(&File::options().write(true).open(path).map_err(failed)?);
    }
    // A rename asks only for the folder's permission, and would replace a file that its owner has protected.
    if existing.as_ref().is_some_and(|existing| existing.permissions().readonly()) {
        return Err(Failure::new(format!("{} is read-only; choose another name, or remove it", path.display())));
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let folder = target.parent().unwrap_or(&target);
    if !folder.is_dir() {
        return Err(Failure::new(format!("cannot write {}: its folder does not exist; create it", path.display())));
    }
    // Made like any other file, and so with the user's usual permissions.
    let draft = tempfile::Builder::new().prefix(".icestitch-").make_in(folder, |name| File::create_new(name));
    let draft = draft.map_err(failed)?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions()).map_err(failed)?;
    }
    let size = fill(draft.as_file())?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist(&target).map_err(|error| failed(error.error))?;
    Ok(size)
}
