//! An open graph.

use std::fmt;

use pq::parts::Efforts;
use pq::{Allowed, Neighbor};

use crate::search::{Request, search};
use crate::stored::{Head, Stored};
use crate::{Error, Scratch, Summary};

/// A graph that is searched where its bytes lie.
///
/// `B` owns the blob: a vector, a memory map, a slice of either. Any alignment works, and 64 bytes is fastest. A graph
/// can be shared between threads, each with its own [`Scratch`].
pub struct Graph<B> {
    bytes: B,
    head: Head,
}

impl<B: AsRef<[u8]>> Graph<B> {
    /// Opens a blob, reading only its head. Every other block is checked when a search first uses it.
    pub fn open(bytes: B) -> Result<Self, Error> {
        Ok(Self { head: Head::read(bytes.as_ref())?, bytes })
    }

    /// Returns the `k` nearest allowed rows that it finds, nearest first, with their true distances.
    ///
    /// `effort` is about the number of nodes whose edges the walk follows, and may be below `k`. More gives higher
    /// recall, and as many as there are rows gives the exact answer. Without one, it grows until the results have settled.
    /// The result is short only if fewer than `k` rows are allowed.
    pub fn search<'s>(
        &self,
        query: &[f32],
        k: usize,
        effort: Option<usize>,
        allowed: Option<Allowed>,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [Neighbor], Error> {
        let (settles, effort) = (effort.is_none(), effort.unwrap_or_else(|| self.default_effort(k)));
        search(self.stored(), Request { query, k, effort, settles, allowed, hidden: None }, scratch)
    }

    /// Returns the effort that a search for `k` rows uses by default, chosen for a recall of 0.95 or more.
    pub fn default_effort(&self, k: usize) -> usize {
        Efforts(self.head.header.efforts).at(k)
    }

    /// Checks every block now.
    pub fn verify(&self) -> Result<(), Error> {
        self.stored().verify()
    }

    /// Describes the graph.
    pub fn summary(&self) -> Summary {
        Summary::of(&self.head.header, &self.head.plan)
    }

    pub(crate) fn stored(&self) -> Stored<'_> {
        Stored { head: &self.head, blob: self.bytes.as_ref() }
    }
}

impl<B: AsRef<[u8]>> fmt::Debug for Graph<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Graph").field(&self.summary()).finish()
    }
}
