//! Writing: `shred` turns arrays into levels and values, `chunk` encodes them, and `file` lays the chunks out.

mod aids;
mod bounds;
mod chunk;
mod coding;
mod copy;
mod dictionary;
mod file;
mod metrics;
mod options;
mod pages;
mod run;
mod shred;
mod splicer;
mod values;
mod writer;

pub use metrics::{LeafMetrics, Summary};
pub use options::{Compression, WriterOptions};
pub use run::CopyRange;
pub use splicer::{Part, Splicer, can_splice};
pub use writer::Writer;
