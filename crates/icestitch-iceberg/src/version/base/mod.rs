//! The data and delete files of `main`, planned as any engine plans them.

mod delete_index;
mod deletes;
mod files;
mod manifests;
mod row_count;

pub use deletes::ListedDelete;
pub use files::{Listed, MainFile, MainSnapshot};
pub(crate) use manifests::{Manifest, had_parent};
pub use manifests::{read_entries, read_list, read_removals};
