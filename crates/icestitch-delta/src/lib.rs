//! Reads the log of a Delta Lake table, so that icestitch can scan and index it. It writes nothing.

#![forbid(unsafe_code)]

mod actions;
mod columns;
mod deletion_vector;
mod files;
mod log;
mod state;

pub use log::Delta;
