//! Looking after a table: its health, and the ways back to a sound state.

mod maintain;
mod refresh;
mod restore;
mod status;
mod sync;
mod verify;
mod written;

pub(crate) use maintain::maintain;
pub(crate) use refresh::refresh;
pub(crate) use restore::{restore, restore_discarding_other_writes, start_afresh};
pub(crate) use status::status;
pub use status::{Finding, Status};
pub(crate) use sync::sync;
pub use verify::Verified;
pub(crate) use verify::{check_side_file, verify};
pub(crate) use written::{share, unpublished_by};
