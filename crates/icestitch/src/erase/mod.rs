//! Deletes rows, and then every stored copy of them.
//!
//! Each step leaves a sound table, and a second call finishes what a first one began.

mod purge;

use std::sync::Arc;

use icestitch_derived::{Commit, purge_artifacts};
use icestitch_iceberg::{ERASURES, Handle, View};
use icestitch_scan::{Error, Ids, Result};
use purge::{purge, recompute_spanning, tainted_files};

use crate::derive::refresh_windows;
use crate::optimize::rewrite_files;
use crate::publish::require_continuation;
use crate::rows::delete_with;
use crate::update::checkpointed_files;
use crate::upkeep::sync;
use icestitch_history::{Traces, expire_before, remove_strays, require_collectable};

/// How often files are written again, because other writers changed them first.
const MAX_ROUNDS: usize = 16;

pub(crate) fn erase(table: &Handle, condition: &str) -> Result<Commit> {
    let view = table.writable_view()?;
    require_collectable(&view)?;
    let traces = Traces::find(table, &view, condition)?;
    if traces.are_absent()? {
        // An earlier call may have stopped just before this step.
        let erased_at = view.metadata().property(ERASURES).and_then(|version| version.parse().ok());
        erased_at.map_or(Ok(()), |version| remove_strays(table, &traces, version, checkpointed_files))?;
        table.observer().warn("no version of the table has a row that passes the condition, so nothing was erased");
        return Ok(Commit::unchanged(view.version()));
    }
    traces.require_none_in_tags(&view)?;
    let deleted = delete_with(table, |view| traces.filter(view))?;
    let unfinished = |error: Error| match error {
        Error::Conflict(cause) => {
            Error::Conflict(format!("the rows are deleted, but copies may remain: {cause}. Run `erase` again"))
        }
        error => {
            table.observer().warn("the rows are deleted, but copies may remain until `erase` succeeds");
            error
        }
    };
    let bytes = remove_copies(table, &traces, deleted.version).map_err(unfinished)?;
    Ok(Commit::new(table.version()?, deleted.rows, deleted.bytes_written + bytes))
}

/// Returns the bytes that it wrote.
fn remove_copies(table: &Handle, traces: &Traces, deleted_at: i64) -> Result<u64> {
    let deleted = table.at(deleted_at).map_err(|_| Error::Conflict("their version has expired meanwhile".into()));
    let deleted = if deleted_at == 0 { return Ok(0) } else { deleted?.view()? };
    let (mut bytes, mut purged) = (sync(table, None)?.bytes_written, None);
    let recomputed = recompute_spanning(table)?;
    let (deleted_at, before) = (recomputed.map_or(deleted_at, |commit| commit.version), table.writable_view()?);
    for _ in 0..MAX_ROUNDS {
        bytes += sync(table, None)?.bytes_written;
        bytes += rewrite_files(table, tainted_files(&*table.writable_view()?, deleted_at)?)?.bytes_written;
        purged = purge(table, &deleted)?;
        if purged.is_some() {
            break;
        }
    }
    let mut purged =
        purged.ok_or_else(|| Error::Conflict("other writers kept changing the files that hold them".into()))?;
    purged.bytes_written += recomputed.map_or(0, |commit| commit.bytes_written);
    let clean = purged.then(refresh_windows(table, &before, &Ids::default())?).then(purge_artifacts(&table.host())?);
    expire_before(table, clean.version)?;
    let now: Arc<View> = table.writable_view()?;
    require_continuation(&deleted, &now)?;
    traces.require_none_before(&now, purged.version)?;
    remove_strays(table, traces, purged.version, checkpointed_files)?;
    table.forget_readers();
    Ok(bytes + clean.bytes_written)
}
