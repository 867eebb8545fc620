//! The vector index, against a model that measures every row.

mod cases;
mod history;
mod lengths;
mod model;
mod moves;
mod trees;
mod upkeep;
