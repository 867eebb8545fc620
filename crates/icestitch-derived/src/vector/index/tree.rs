//! What the routing says of a shard that is a tree. `spec/ann-tree.md` defines it.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::artifact::{Part, Span};

/// Its files are numbered from 0, which is the shard's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TreeEntry {
    pub(crate) root: Root,
    /// The files from number 1 on.
    pub(super) parts: Vec<Part>,
    /// For each cell: its file, its blob, and the bytes that open it.
    pub(crate) cells: Vec<(usize, Span, u64)>,
    /// Files and blobs, in the order of the rows.
    pub(super) digests: Vec<(usize, Span)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Root(pub(crate) Arc<pq::Tree>);

impl From<Root> for String {
    fn from(root: Root) -> Self {
        BASE64_STANDARD.encode(root.0.to_bytes())
    }
}

impl TryFrom<String> for Root {
    type Error = Box<dyn std::error::Error>;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(Arc::new(pq::Tree::from_bytes(&BASE64_STANDARD.decode(text)?)?)))
    }
}

impl TreeEntry {
    pub(super) fn is_sound(&self, metric: &str, dimension: usize) -> bool {
        let (root, mut parts) = (&self.root.0, self.blobs().map(|(part, _)| part));
        (root.metric().name(), root.dimension(), root.cells()) == (metric, dimension, self.cells.len())
            && parts.all(|part| part <= self.parts.len())
            && self.digests.iter().all(|(_, span)| span.bytes().is_multiple_of(16))
    }

    /// Each blob, with the number of its file.
    pub(super) fn blobs(&self) -> impl Iterator<Item = (usize, Span)> {
        self.cells.iter().map(|(part, span, _)| (*part, *span)).chain(self.digests.iter().copied())
    }

    /// The files that hold cells.
    pub(crate) fn cell_files(&self) -> usize {
        self.cells.chunk_by(|a, b| a.0 == b.0).count()
    }
}
