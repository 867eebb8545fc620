//! What searches ask of a shard, whichever form it has.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use icestitch_scan::{Error, Result};
use pq::Metric;

use super::shard::{FEWEST_FOR_LISTS, Shard};
use super::tree::OpenTree;
use crate::host::View;
use crate::vector::ShardEntry;

#[derive(Clone)]
pub(super) enum AnyShard {
    File(Arc<Shard>),
    Tree(Arc<OpenTree>),
}

impl AnyShard {
    /// Reads nothing yet.
    pub(super) fn new(view: &View, entry: &ShardEntry, shape: (Metric, usize), warms_itself: bool) -> Result<Self> {
        match (&entry.tree, entry.blobs) {
            (Some(tree), _) if tree.root.0.metric() == shape.0 => {
                Ok(Self::Tree(OpenTree::new(view, entry, tree, warms_itself)))
            }
            (None, Some(blobs)) => Ok(Self::File(Shard::new(view, entry, blobs, shape, warms_itself))),
            _ => Err(Error::corrupt(&entry.part.path, "it is not the shard that the routing describes")),
        }
    }

    pub(super) fn file(&self) -> Option<&Arc<Shard>> {
        if let Self::File(shard) = self { Some(shard) } else { None }
    }

    pub(super) fn path(&self) -> &str {
        match self {
            Self::File(shard) => &shard.path,
            Self::Tree(tree) => tree.path(),
        }
    }

    /// Whether these rows are to be measured in the table's own files, because that costs less or it is damaged.
    pub(super) fn is_passed_over(&self, rows: usize) -> bool {
        match self {
            Self::File(shard) => shard.is_damaged() || shard.are_few(rows) && !shard.has_warm_graph(),
            // The fewer rows pass, the more lists are read to find them. The two costs meet near the root.
            Self::Tree(tree) => {
                tree.damaged.load(Ordering::Relaxed) || rows <= FEWEST_FOR_LISTS.max(2 * tree.rows.isqrt())
            }
        }
    }

    /// Whether any part of it was found damaged.
    pub(super) fn has_failed(&self) -> bool {
        match self {
            Self::File(shard) => shard.has_failed(),
            Self::Tree(tree) => tree.damaged.load(Ordering::Relaxed) || tree.bad_download.load(Ordering::Relaxed),
        }
    }

    /// Stops using what failed. Says whether that was the shard itself, and not just a copy of it.
    pub(super) fn condemn(&self, was_warm: bool) -> bool {
        match self {
            Self::File(shard) => shard.condemn(was_warm),
            Self::Tree(tree) => !tree.damaged.swap(true, Ordering::Relaxed),
        }
    }

    /// Copies it into the local cache, unless it is at hand. Says whether it now is.
    pub(super) fn warm_up(&self) -> Result<bool> {
        match self {
            Self::File(shard) => shard.warm_up(),
            Self::Tree(tree) => tree.warm_up(),
        }
    }
}
