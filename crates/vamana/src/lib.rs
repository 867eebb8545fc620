//! A nearest-neighbour graph that is built in parallel and probed in place.
//!
//! [`build`] turns a matrix of vectors into one blob, choosing every parameter from the data. [`Graph`] searches the
//! blob where it lies, such as in a memory map. It walks on short quantized codes and ranks by true distances.
//!
//! ```
//! use vamana::{Allowed, Graph, Metric, Options, Scratch};
//!
//! let vectors: Vec<f32> = (0..40_000).map(|i| (i as f32 * 0.37).sin() * i as f32).collect();
//! let graph = Graph::open(vamana::build(&vectors, 8, Metric::L2, &Options::default())?)?;
//!
//! let (query, mut scratch) = (&vectors[8 * 123..][..8], Scratch::default());
//! let nearest = graph.search(query, 10, None, None, &mut scratch)?;
//! assert_eq!((nearest[0].id, nearest[0].distance), (123, 0.0));
//!
//! let even_rows = Allowed::new(&[0b0101_0101; 625], 5_000)?;
//! let nearest = graph.search(query, 10, None, Some(even_rows), &mut scratch)?;
//! assert!(nearest.len() == 10 && nearest.iter().all(|neighbor| neighbor.id % 2 == 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod build;
mod error;
mod finder;
mod format;
mod graph;
mod reach;
mod search;
mod seen;
mod settling;
mod stored;
mod summary;
mod walk;

pub use build::{Layout, Options, build, build_memory};
pub use error::Error;
pub use graph::Graph;
pub use pq::{Allowed, Element, MAX_DIMENSION, MAX_ROWS, Metric, Neighbor, OnProgress};
pub use search::Scratch;
pub use summary::{HEADER_LEN, Summary};

/// The Puffin blob type of a graph.
pub const BLOB_TYPE: &str = "ann-vamana-graph-v1";

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
