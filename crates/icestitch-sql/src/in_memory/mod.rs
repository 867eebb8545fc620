//! Operators of our own for rows that fit in memory. Each does what one of DataFusion's does, several times as fast.

mod aggregate;
mod groups;
mod held;
mod order;
mod sort;
mod stand_in;

pub(crate) use aggregate::faster_aggregate;
pub(crate) use groups::Groups;
pub(crate) use held::{Held, sort_columns};
pub(crate) use order::sorted_rows;
pub(crate) use sort::with_faster_sorts;
