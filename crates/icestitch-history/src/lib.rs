//! The versions of an Iceberg table that has column files: their list, their tags, their differences, and which of their files may go.
//!
//! This is a layer of the `icestitch` crate, which programs use. `ARCHITECTURE.md` describes it.
#![forbid(unsafe_code)]
#![expect(missing_docs, reason = "most items are public only for the layer above")]

mod advice;
mod changes;
mod erased;
mod expire;
mod reachable;
mod retention;
mod sweep;
mod tags;
mod versions;

pub use advice::advice;
pub use changes::Changes;
pub use erased::{Traces, remove_strays};
pub use expire::{ExpireOptions, Expired, expire, expire_before, require_collectable};
pub use tags::{drop_tag, tag, tags, tags_of};
pub use versions::{Version, history};
