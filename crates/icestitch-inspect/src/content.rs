//! What is inside the blobs whose types we know.

use std::fmt::Display;

use bytes::Bytes;
use icestitch_derived::INDEX_KIND;
use icestitch_scan::Result;
use icestitch_scan::blob::expand;
use icestitch_storage::File;
use pq::{CENTROID_BLOB_TYPE, CENTROID_HEADER_LEN, CentroidIndex, centroid_head_len};
use puffin_format::{BlobError, BlobMetadata, DeletionVector};
use serde_json::{Value, json};

const OWN_PREFIX: &str = "icestitch-";
/// Blobs of our own that are larger than this hold bits or a user's data, and are only listed.
const MOST_JSON_BYTES: u64 = 16 << 20;
const POSITIONS_SHOWN: usize = 10;

pub(super) enum Content {
    Known(Value),
    /// Its type, its codec or its version is not one that this release reads.
    Unknown,
    Damaged(String),
}

impl Content {
    fn damaged(cause: impl Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// Fails only if storage does.
pub(super) fn content(file: &File, blob: &BlobMetadata) -> Result<Content> {
    let is_own = |name: &str| name == INDEX_KIND || name.starts_with(OWN_PREFIX);
    match blob.blob_type() {
        DeletionVector::BLOB_TYPE => decoded(file, blob, deletion_vector),
        vamana::BLOB_TYPE => graph(file, blob),
        CENTROID_BLOB_TYPE => centroid_index(file, blob),
        pq::CELL_BLOB_TYPE => cell(file, blob),
        name if is_own(name) && blob.length() <= MOST_JSON_BYTES => decoded(file, blob, versioned_json),
        _ => Ok(Content::Unknown),
    }
}

fn decoded(file: &File, blob: &BlobMetadata, describe: fn(&[u8]) -> Content) -> Result<Content> {
    Ok(match expand(blob, &file.read(blob.range())?) {
        Ok(bytes) => describe(&bytes),
        Err(BlobError::UnknownCodec(_)) => Content::Unknown,
        Err(cause) => Content::damaged(cause),
    })
}

pub(crate) fn versioned_json(bytes: &[u8]) -> Content {
    let value = serde_json::from_slice::<Value>(bytes).ok();
    value.filter(|value| value.get("format-version").is_some()).map_or(Content::Unknown, Content::Known)
}

fn deletion_vector(bytes: &[u8]) -> Content {
    DeletionVector::decode(bytes).map_or_else(Content::damaged, |deleted| {
        let first: Vec<u64> = deleted.positions().iter().take(POSITIONS_SHOWN).collect();
        let last = deleted.positions().max();
        Content::Known(json!({"deleted_rows": deleted.len(), "first_positions": first, "last_position": last}))
    })
}

/// An index can be huge, and its first bytes describe it.
fn start(file: &File, blob: &BlobMetadata, len: u64) -> Result<Bytes> {
    Ok(file.read(blob.offset()..blob.offset() + len.min(blob.length()))?)
}

fn graph(file: &File, blob: &BlobMetadata) -> Result<Content> {
    let graph = match vamana::Summary::read(&start(file, blob, vamana::HEADER_LEN as u64)?) {
        Ok(graph) => graph,
        Err(vamana::Error::Foreign | vamana::Error::Version(_)) => return Ok(Content::Unknown),
        Err(cause) => return Ok(Content::damaged(cause)),
    };
    Ok(Content::Known(json!({
        "version": graph.version,
        "metric": graph.metric.to_string(),
        "dimension": graph.dimension,
        "element": element(graph.element),
        "rows": graph.rows,
        "nodes": graph.nodes,
        "degree": graph.degree,
        "code_bytes": graph.code_bytes,
        "defaults": defaults(graph.efforts, graph.recalls),
    })))
}

fn centroid_index(file: &File, blob: &BlobMetadata) -> Result<Content> {
    let opened = match centroid_head_len(&start(file, blob, CENTROID_HEADER_LEN as u64)?) {
        Ok(len) => CentroidIndex::open(start(file, blob, len)?),
        Err(cause) => Err(cause),
    };
    let index = match opened {
        Ok(index) => index.summary(),
        Err(pq::Error::Foreign | pq::Error::Version(_)) => return Ok(Content::Unknown),
        Err(cause) => return Ok(Content::damaged(cause)),
    };
    Ok(Content::Known(json!({
        "version": index.version,
        "metric": index.metric.to_string(),
        "dimension": index.dimension,
        "element": element(index.element),
        "rows": index.rows,
        "lists": index.lists,
        "code_bytes": index.code_bytes,
        "defaults": defaults(index.efforts, index.recalls),
    })))
}

fn cell(file: &File, blob: &BlobMetadata) -> Result<Content> {
    let opened = match pq::Cell::head_len(&start(file, blob, pq::CELL_HEADER_LEN as u64)?) {
        Ok(len) => pq::Cell::open(&start(file, blob, len)?),
        Err(cause) => Err(cause),
    };
    Ok(match opened {
        Ok(cell) => Content::Known(json!({"rows": cell.rows(), "lists": cell.lists(), "code_elements": cell.width()})),
        Err(pq::Error::Foreign | pq::Error::Version(_)) => Content::Unknown,
        Err(cause) => Content::damaged(cause),
    })
}

fn element(element: pq::Element) -> String {
    format!("{element:?}").to_lowercase()
}

/// The effort that a search uses unless told otherwise, and the recall that it gave on the build's sample.
fn defaults(efforts: [u32; 3], recalls: [f32; 3]) -> Vec<Value> {
    let line = |((k, effort), recall): ((u32, u32), f32)| json!({"k": k, "effort": effort, "recall": (f64::from(recall) * 1e3).round() / 1e3});
    [1, 10, 100].into_iter().zip(efforts).zip(recalls).map(line).collect()
}
