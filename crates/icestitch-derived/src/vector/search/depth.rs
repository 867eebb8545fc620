//! How many rows are wanted for each query, and how hard to look.

use icestitch_scan::Result;
use serde::{Deserialize, Serialize};

use super::SearchMethod;
use super::any_shard::AnyShard;
use super::session::OpenIndex;
use super::shard::{Cold, Reader, Warm};
use crate::vector::index::EffortFactors;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Depth {
    pub(super) k: usize,
    pub(super) effort: Option<usize>,
    /// The method and the factors that a calibration tries.
    #[serde(skip)]
    pub(super) trial: Option<(SearchMethod, EffortFactors)>,
}

impl Depth {
    pub(super) fn new(k: usize) -> Self {
        Self { k, effort: None, trial: None }
    }

    /// The effort that was asked for or calibrated. With none, a shard goes on until its results have settled.
    #[inline]
    pub(super) fn fixed_effort(&self, index: &OpenIndex, reader: Reader) -> Option<usize> {
        let factors = self.factors(index);
        let factor = if matches!(reader, Reader::Warm(Warm::Graph(_))) { factors.graph } else { factors.lists };
        self.effort.or_else(|| factor.map(|factor| scaled(self.measured_effort(reader), factor)))
    }

    /// The same for a tree.
    pub(super) fn tree_effort(&self, index: &OpenIndex) -> Option<usize> {
        self.effort.or_else(|| self.factors(index).tree.map(|factor| scaled(pq::Tree::default_effort(self.k), factor)))
    }

    pub(super) fn starting_effort(&self, index: &OpenIndex, shard: &AnyShard) -> Result<usize> {
        Ok(match shard.file().map(|shard| shard.reader()).transpose()? {
            Some(reader) => self.fixed_effort(index, reader).unwrap_or_else(|| self.measured_effort(reader)),
            None => self.tree_effort(index).unwrap_or_else(|| pq::Tree::default_effort(self.k)),
        })
    }

    fn factors(&self, index: &OpenIndex) -> EffortFactors {
        self.trial.map_or(index.coverage.routing.effort_factors, |(_, factors)| factors)
    }

    fn measured_effort(&self, reader: Reader) -> usize {
        match reader {
            Reader::Warm(Warm::Graph(graph)) => graph.default_effort(self.k),
            Reader::Warm(Warm::Lists(lists)) | Reader::Cold(Cold { head: lists, .. }) => lists.default_effort(self.k),
        }
    }
}

fn scaled(effort: usize, factor: f32) -> usize {
    ((effort as f32 * factor).ceil() as usize).clamp(1, pq::MAX_ROWS)
}
