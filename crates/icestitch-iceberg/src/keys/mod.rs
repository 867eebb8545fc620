//! Finds the rows that have some keys. Keys are reduced to digests, so that any number of them fits.

mod bounds;
mod digest;
mod set;
mod timeline;

pub use bounds::skipping;
pub use set::{Among, KeySet, LISTED_KEYS, describe_key, describe_key_in, read_keys};
pub use timeline::{Repeated, Sorted, Timeline, Tolerance};
