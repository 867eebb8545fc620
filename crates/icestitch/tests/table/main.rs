//! Tests of the table layer, on real files under a real SQLite catalog.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod artifact;
mod columns;
mod concurrency;
mod create;
mod damage;
mod derive;
mod family;
mod faults;
mod fixtures;
mod foreign;
mod golden;
mod large;
mod manual;
mod members;
mod merge;
mod names;
mod partition_values;
mod private;
mod publish;
mod reconcile;
mod rows;
mod simulation;
mod sql;
mod stats;
mod support;
mod training;
mod upkeep;
mod vector;
mod wide;
