//! As much of Avro as manifests need: the container file, schemas with field ids, and the binary encoding.

mod container;
mod decode;
mod encode;
mod json;
mod shape;

pub(crate) use container::{Container, ContainerWriter};
pub(crate) use decode::Decoder;
pub(crate) use encode::Encoder;
pub use json::read_avro;
pub(crate) use shape::{Logical, Member, Shape};
