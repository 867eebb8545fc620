//! Whether a walk has gone far enough.
//!
//! A query among the data has neighbours that link to each other, so a walk meets each of them many times. The neighbours
//! of an unlike query are scattered. The more of them that few edges led to, the more there are that none led to.

use crate::Error;
use crate::format::words;
use crate::walk::{Terrain, Walker};

/// A mean over fewer nodes than this would be left to chance.
const FEWEST_WATCHED: usize = 16;
const MOST_WATCHED: usize = 128;
const SLOTS: usize = 1024;
/// A node that was met once counts as 1, and each further meeting multiplies that by this.
const DECAY: f32 = 0.6;
/// On sentence embeddings, a walk whose best nodes count this much on average has missed about one neighbour in fourteen.
const SETTLED: f32 = 0.3;

/// By how much to multiply the effort, unless the best `k` nodes have settled after a walk that `expanded` so many.
pub(crate) fn growth(terrain: &impl Terrain, walker: &Walker, k: usize, expanded: usize) -> Result<Option<f32>, Error> {
    let k = k.max(FEWEST_WATCHED);
    let watched = || walker.shortlist.iter().take(k).step_by(k.div_ceil(MOST_WATCHED)).map(|(node, _)| node);
    let slot = |node: u32| (node.wrapping_mul(0x9e37_79b9) >> (32 - SLOTS.ilog2())) as usize;
    // Of nodes that share a slot, only the last is watched.
    let (mut nodes, mut meetings) = ([u32::MAX; SLOTS], [0u8; SLOTS]);
    watched().for_each(|node| nodes[slot(node)] = node);
    for (from, _) in walker.shortlist.iter().take(expanded) {
        for node in words(terrain.edges(from)?) {
            meetings[slot(node)] =
                meetings[slot(node)].saturating_add(u8::from(nodes[slot(node)] == node && node != from));
        }
    }
    let counts = watched().filter(|node| nodes[slot(*node)] == *node).map(|node| meetings[slot(node)].max(1));
    let (sum, all) = counts.fold((0.0, 0.0), |(sum, all), met| (sum + DECAY.powi(i32::from(met) - 1), all + 1.0));
    // Each walk starts afresh, so it aims to be the last.
    Ok((sum > SETTLED * all).then(|| (1.7 * (sum / all / SETTLED).powi(2)).min(8.0)))
}
