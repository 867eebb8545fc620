//! The memory budget of queries and window recipes, and the ways in which they stay inside it.

mod attempt;
mod distinct;
mod join;
mod large_join;
mod pool;
mod replay;
mod scratch;
mod tape;
mod widening;

pub(crate) use attempt::{Attempt, WIDTH_MARGIN, portioned};
pub(crate) use distinct::sort_for_distinct;
pub(crate) use join::SpillingJoin;
pub(crate) use pool::Pool;
pub(crate) use replay::Replay;
pub(crate) use scratch::Scratch;
pub(crate) use tape::{Cursor, Store, Tape};
pub(crate) use widening::computed_row_bytes;
