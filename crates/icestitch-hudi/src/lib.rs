//! Reads the timeline of a Hudi table, so that icestitch can scan and index it. It writes nothing.
//!
//! A version is the time of an instant, as a number. It has the latest base file of each file group.

#![forbid(unsafe_code)]

mod columns;
mod slices;
mod table;
mod timeline;

pub use table::Hudi;
