//! How many rows are wanted for each query, and how hard to look.

use serde::{Deserialize, Serialize};

use super::SearchMethod;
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
        let factors = self.trial.map_or(index.coverage.routing.effort_factors, |(_, factors)| factors);
        let factor = if matches!(reader, Reader::Warm(Warm::Graph(_))) { factors.graph } else { factors.lists };
        let scaled =
            |factor: f32| ((self.measured_effort(reader) as f32 * factor).ceil() as usize).clamp(1, pq::MAX_ROWS);
        self.effort.or_else(|| factor.map(scaled))
    }

    pub(super) fn starting_effort(&self, index: &OpenIndex, reader: Reader) -> usize {
        self.fixed_effort(index, reader).unwrap_or_else(|| self.measured_effort(reader))
    }

    fn measured_effort(&self, reader: Reader) -> usize {
        match reader {
            Reader::Warm(Warm::Graph(graph)) => graph.default_effort(self.k),
            Reader::Warm(Warm::Lists(lists)) | Reader::Cold(Cold { head: lists, .. }) => lists.default_effort(self.k),
        }
    }
}
