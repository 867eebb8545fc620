//! Finds the copies of some rows that versions, tags and uncommitted files still hold.

mod holders;
mod strays;
mod traces;

pub use strays::remove_strays;
pub use traces::Traces;
