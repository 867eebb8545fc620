//! Whether a walk has gone far enough.
//!
//! A query among the data has neighbours that link to each other, so a walk meets each of them many times. The neighbours
//! of an unlike query are scattered. The more of them that few edges led to, the more there are that none led to.
//!
//! Such a query is also about as far from its hundredth neighbour as from its first. On such flat ground a walk has little
//! to steer by, and it may fill its shortlist from one tight cluster while a nearer one lies elsewhere.

use pq::Kernel;

use crate::Error;
use crate::format::{MAX_DEGREE, words};
use crate::reach::{GROWTH, Reach, Slope};
use crate::walk::{Terrain, Walker};

/// A mean over fewer nodes than this would be left to chance.
const FEWEST_WATCHED: usize = 16;
const MOST_WATCHED: usize = 128;
const SLOTS: usize = 1024;
/// A node that was met once counts as 1, and each further meeting multiplies that by this.
const DECAY: f32 = 0.6;
/// On embeddings, a walk whose best nodes count this much on average, times its flatness, has missed about one in fourteen.
const SETTLED: f32 = 0.34;
/// The ground has a flatness of 1 where squared distances grow as this power of the rank.
const USUAL_GROWTH: f32 = 0.06;
const MOST_FLATNESS: f32 = 3.5;
/// A long shortlist may reach to the far side of a cluster, so the flatness of its first few nodes counts as well.
const BEST_FEW: usize = 24;
/// On flatter ground than this, scouts look for nearer clusters.
const SCOUTED_FROM: f32 = 1.0;
const SCOUTS_PER_FLATNESS: f32 = 32.0;
const MOST_SCOUTS: usize = 40;
const SCOUT_BEAM: usize = 5;

/// How scores relate to squared distances.
pub(crate) enum Scale<F> {
    Distance(Slope),
    /// Given a node, says what to add to the scores of nodes as long as it.
    Product(F),
}

/// How slowly the scores rise among the best `count` nodes, and among the best few of them. The first is `nearest`.
pub(crate) fn flatnesses(
    walker: &Walker,
    count: usize,
    scale: &Scale<impl Fn(u32) -> Result<f32, Error>>,
    nearest: u32,
) -> Result<[f32; 2], Error> {
    // A score plus the offset, to the power, is a squared distance.
    let (offset, power) = match scale {
        Scale::Distance(slope) => (slope.offset, GROWTH / slope.growth),
        Scale::Product(offset) => (offset(nearest)?, 1.0),
    };
    let count = walker.shortlist.iter().take(count).count();
    Ok([count, count.min(BEST_FEW)].map(|count| {
        let (first, last) = (walker.shortlist.score_at(0), walker.shortlist.score_at(count.max(1) - 1));
        let growth = power * (last - first) / (last + offset) / (count as f32).ln();
        if growth >= 0.0 { (USUAL_GROWTH / growth).min(MOST_FLATNESS) } else { 1.0 }
    }))
}

/// By how much to multiply the effort, unless the best `k` nodes have settled after a walk that `expanded` so many.
pub(crate) fn growth(
    terrain: &impl Terrain,
    walker: &Walker,
    k: usize,
    expanded: usize,
    flatness: f32,
) -> Result<Option<f32>, Error> {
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
    let unrest = flatness * sum / all / SETTLED;
    // Each walk scores its nodes afresh, so it aims to be the last.
    Ok((unrest > 1.0).then(|| (1.8 * unrest).min(6.0)))
}

/// Makes short walks from the nearest entries, over nodes that the last walk did not see, and adds the best of each to
/// `finds`. Returns the best of their scores. The shortlist is lost.
pub(crate) fn scout(
    terrain: &impl Terrain,
    walker: &mut Walker,
    entries: &[u32],
    flatness: f32,
    finds: &mut Vec<u32>,
) -> Result<f32, Error> {
    let scouts = (((flatness - SCOUTED_FROM) * SCOUTS_PER_FLATNESS) as usize).min(MOST_SCOUTS);
    if scouts == 0 {
        return Ok(f32::INFINITY);
    }
    let (kernel, mut scores, mut starts) = (Kernel::current(), [0.0; MAX_DEGREE], [None; MOST_SCOUTS]);
    walker.shortlist.reset(scouts);
    for entries in entries.chunks(MAX_DEGREE) {
        terrain.score(entries, &mut scores[..entries.len()])?;
        walker.shortlist.offer(kernel, entries, &scores[..entries.len()]);
    }
    starts.iter_mut().zip(walker.shortlist.iter()).for_each(|(start, entry)| *start = Some(entry));
    let mut best = f32::INFINITY;
    for (entry, score) in starts.into_iter().flatten() {
        let is_new = walker.seen.insert(entry);
        walker.shortlist.reset(SCOUT_BEAM);
        walker.shortlist.offer(kernel, &[entry], &[score]);
        walker.walk(terrain, Reach::fixed(SCOUT_BEAM))?;
        if let Some((node, score)) = walker.shortlist.iter().find(|(node, _)| is_new || *node != entry) {
            finds.push(node);
            best = best.min(score);
        }
    }
    Ok(best)
}
