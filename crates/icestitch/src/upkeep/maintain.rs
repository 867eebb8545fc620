//! Does the upkeep that `status` advises.

use icestitch_history::{ExpireOptions, expire};
use icestitch_iceberg::Handle;
use icestitch_scan::Result;

use super::{Status, refresh, status, sync};
use crate::derive::Functions;
use crate::optimize::optimize;

/// Each step can leave work only for those after it.
pub(crate) fn maintain(table: &Handle, functions: &Functions, expiry: ExpireOptions) -> Result<Status> {
    let mut now = status(table)?;
    for step in ["sync", "optimize", "refresh"] {
        if now.findings.iter().any(|finding| finding.run == Some(step)) || step == "refresh" && !functions.is_empty() {
            match step {
                "sync" => sync(table, None)?,
                "optimize" => optimize(table, &[""; 0])?,
                _ => refresh(table, functions)?,
            };
            now = status(table)?;
        }
    }
    // The caller's age may be shorter than the one that `status` goes by.
    if icestitch_history::require_collectable(&*table.view()?).is_ok() {
        expire(table, expiry)?;
    }
    status(table)
}
