//! Keeps indexes and other derived data beside a table whose own log has no place for them.
//!
//! A [`Format`] says which files a version has. A [`Lake`] makes a [`Host`](icestitch_derived::Host) of it, which writes
//! only to a folder of its own. `spec/lake-folder.md` defines that folder.

#![forbid(unsafe_code)]

mod columns;
mod expire;
mod format;
mod host;
mod roots;
mod view;

pub use columns::{Kind, Member};
pub use expire::Removed;
pub use format::{Description, Event, Format, Version, rows_in};
pub use host::{FOLDER_PROPERTY, Lake};
pub use view::LakeView;
