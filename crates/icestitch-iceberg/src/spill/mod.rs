//! Data that may be larger than memory, and waits in temporary files.

mod deal;
mod matches;
mod records;
mod runs;
mod sort;
mod store;

pub use deal::Dealt;
pub use matches::{Hit, Hits, Matches};
pub use records::Spill;
pub use runs::{Runs, RunsBuilder, in_slices};
pub use sort::sort_rows;
pub use store::Store;
