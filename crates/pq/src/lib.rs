//! Vector quantization and search on SIMD kernels that are chosen at run time.
//!
//! - [`ExactSearch`] scans vectors for the true nearest neighbours of a batch of queries.
//! - [`build_centroid_index`] and [`CentroidIndex`] make and search an inverted file, in place or by byte range.
//! - [`Tree`] does so for any number of vectors, in cells that hold only their codes.
//! - [`KMeans`], [`ProductQuantizer`] and [`ScalarQuantizer`] are the parts, for use on their own.
//!
//! The crate does no I/O. Training and building run on the current Rayon pool, and searches on the calling thread.
//!
//! ```
//! use pq::{CentroidIndex, CentroidScratch, ExactSearch, Metric};
//!
//! let vectors: Vec<f32> = (0..8_000).map(|i| (i as f32 * 0.37).sin() * i as f32).collect();
//! let query = &vectors[8 * 123..][..8];
//!
//! let mut exact = ExactSearch::new(query, 8, Metric::L2, 3)?;
//! exact.scan(&vectors, |row| Some(row as u64))?;
//! let truth = exact.finish().remove(0);
//! assert_eq!((truth[0].id, truth[0].distance), (123, 0.0));
//!
//! let index = CentroidIndex::open(pq::build_centroid_index(&vectors, 8, Metric::L2, &Default::default())?)?;
//! assert_eq!(index.search(query, 3, Some(200), None, &mut CentroidScratch::default())?, truth);
//! # Ok::<(), pq::Error>(())
//! ```

#![deny(unsafe_code)]

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("blobs are read in place, which needs a little-endian, 64-bit target");

mod allowed;
mod centroid;
mod dense;
mod error;
mod exact;
#[allow(unsafe_code)]
mod kernel;
mod kmeans;
mod metric;
mod product_quantizer;
mod progress;
mod rows;
mod sample;
mod scalar_quantizer;
mod settling;
mod shortlist;
mod space;
mod tree;

pub use allowed::Allowed;
pub use centroid::{
    CENTROID_BLOB_TYPE, CENTROID_HEADER_LEN, CentroidIndex, CentroidOptions, CentroidScratch, CentroidSummary, Probe,
    build_centroid_index, centroid_build_memory, centroid_head_len,
};
pub use error::Error;
pub use exact::ExactSearch;
pub use kernel::Kernel;
pub use kernel::bits::unpack_bits;
pub use kmeans::KMeans;
pub use metric::{Metric, Neighbor};
use parts::{Centres, Efforts, Match, Packed, Progress, Rows, Space, Trial};
pub use product_quantizer::{BLOCK_ROWS, Bits, ProductQuantizer, Tables};
pub use progress::OnProgress;
pub use rows::Element;
pub use scalar_quantizer::{ScalarQuantizer, ScalarQuery};
pub use tree::{Bins, CELL_BLOB_TYPE, CELL_HEADER_LEN, Candidate, Cell, CellSource, Tree, TreeSearch};

/// Low-level parts for building other kinds of index on the same kernels.
pub mod parts {
    pub use crate::dense::{Centres, Match, Packed};
    pub use crate::kernel::prefetch;
    pub use crate::progress::Progress;
    pub use crate::rows::Rows;
    pub use crate::sample::{Efforts, Trial, choose, first_occurrences};
    pub use crate::shortlist::Shortlist;
    pub use crate::space::Space;
}

/// The most elements that a vector in an index may have.
pub const MAX_DIMENSION: usize = 1 << 16;

/// The most rows in one index.
pub const MAX_ROWS: usize = (1 << 31) - 1;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
