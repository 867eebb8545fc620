//! Tests of `pq` against plain arithmetic in double precision.

#![allow(clippy::unwrap_used)]

mod centroid;
mod corpus;
mod exact;
mod golden;
mod invariants;
mod kernels;
mod model;
mod quantizers;
mod tree;
