//! Parquet's encodings and compression codecs.

pub mod bytes;
pub mod codec;
pub mod delta;
pub mod hybrid;
pub mod narrow;
pub mod packing;
