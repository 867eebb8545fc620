//! Finds the nodes near a query that hold allowed rows, by walking or by scanning.

use pq::Metric;

use crate::Error;
use crate::format::HAS_DUPLICATES;
use crate::reach::Reach;
use crate::search::{Candidates, FEWEST_MEASURED, Request};
use crate::settling::{Scale, flatnesses, growth, scout};
use crate::stored::{Array, Stored, link};
use crate::walk::{Terrain, Walker};

/// A walk costs about as much for each place on its shortlist as a scan does for this many rows.
const ROWS_PER_STEP: usize = 16;
/// A query that never settles, as in a graph of few edges, stops once it is past this many times its first effort.
const MOST_GROWTH: usize = 32;

/// A scan that takes the place of a long walk keeps twice this many candidates for each result. The codes of an unlike
/// query's neighbours rank them about so far off.
const SCANNED_PER_RESULT: usize = 6;

/// The rows that a scan covers in the time of a walk that has outgrown the cache. A long shortlist slows each step.
fn long_walk_in_rows(breadth: usize) -> f64 {
    breadth as f64 * (64.0 + breadth as f64 / 32.0)
}

pub(crate) struct Finder<'a> {
    pub stored: Stored<'a>,
    pub request: Request<'a>,
    /// The allowed rows.
    pub count: usize,
    pub first_rows: Array<'a>,
    pub links: Array<'a>,
}

impl Finder<'_> {
    /// A walk passes through every node, allowed or not, so a filter widens its reach. If the rows near the query are
    /// mostly shut out, or lie on too small an island, the walk is repeated wider still and from every entry, until a
    /// scan of the allowed rows is cheaper. So is a walk that has not settled, or that a scout has beaten.
    pub(crate) fn find(
        &self,
        terrain: &impl Terrain,
        scale: Scale<impl Fn(u32) -> Result<f32, Error>>,
        walker: &mut Walker,
        found: &mut Candidates,
    ) -> Result<(), Error> {
        let (head, Request { k, mut effort, allowed, settles, .. }) = (self.stored.head, self.request);
        let (nodes, mut breadth) = (head.header.nodes as usize, effort.max(k));
        // An eighth more makes room for rows that the filter happens to take from a short list.
        let mut factor = if allowed.is_some() { 1.125 * f64::from(head.header.rows) / self.count as f64 } else { 1.0 };
        let (mut from_every_entry, mut has_scouted) = (head.plan.metric == Metric::Dot, false);
        let slope = if let Scale::Distance(slope) = scale { Some(slope) } else { None };
        found.nodes.clear();
        while !head.entries.is_empty() && factor * ((breadth * ROWS_PER_STEP) as f64) < self.count.min(nodes) as f64 {
            let reach = Reach::new(k, effort, slope).widened(factor);
            self.reset(walker, reach.capacity);
            if from_every_entry {
                walker.scan(terrain, found.nodes.iter().chain(&head.entries).copied().map(Ok))?;
            } else {
                walker.enter_nearest(terrain, &head.entries)?;
            }
            walker.walk(terrain, reach)?;
            let expanded = walker.shortlist.next_place();
            let passed = self.collect(walker, found, expanded.max(reach.kept), expanded)?;
            let expected = expanded as f64 / factor;
            if found.nodes.len() >= k && expanded >= effort / 2 && passed as f64 >= 0.75 * expected {
                if !settles || effort >= self.request.effort.saturating_mul(MOST_GROWTH) {
                    return Ok(());
                }
                let [of_all, of_best] = flatnesses(walker, expanded.max(reach.kept), &scale, found.nodes[0])?;
                let growth = growth(terrain, walker, (k as f64 * factor) as usize, expanded, of_all)?;
                let is_beaten = !std::mem::replace(&mut has_scouted, true)
                    && scout(terrain, walker, &head.entries, of_all.max(of_best), &mut found.nodes)?
                        < found.estimates[k - 1];
                if growth.is_none() && !is_beaten {
                    found.nodes.truncate(found.estimates.len());
                    return Ok(());
                }
                effort = (effort as f32 * growth.unwrap_or(1.0)).ceil() as usize;
                (breadth, from_every_entry) = (effort.max(k), true);
                if growth.is_some() && factor * long_walk_in_rows(breadth) >= self.count.min(nodes) as f64 {
                    breadth = breadth.min(self.request.effort.max(SCANNED_PER_RESULT * k));
                    break;
                }
                continue;
            }
            from_every_entry = true;
            factor *= (1.5 * expected / (passed as f64 + 0.5)).max(2.0);
        }
        self.reset(walker, (2 * breadth + FEWEST_MEASURED).min(nodes));
        match allowed {
            Some(allowed) => {
                walker.scan(terrain, allowed.iter().map(|row| Ok(link(self.links.get(row as u32)?)[0])))?
            }
            None => walker.scan(terrain, (0..nodes as u32).map(Ok))?,
        }
        self.collect(walker, found, nodes, 0).map(drop)
    }

    fn reset(&self, walker: &mut Walker, beam: usize) {
        walker.reset(self.stored.head.header.nodes as usize, beam);
        if let Some(hidden) = self.request.hidden {
            walker.seen.insert(hidden);
        }
    }

    /// Copies those of the best `most` nodes that hold an allowed row, and counts those among the best `expanded`.
    fn collect(&self, walker: &Walker, found: &mut Candidates, most: usize, expanded: usize) -> Result<usize, Error> {
        found.nodes.clear();
        found.estimates.clear();
        found.distances.clear();
        let mut passed = 0;
        for (place, (node, estimate)) in walker.shortlist.iter().take(most).enumerate() {
            let mut passes = self.request.allowed.is_none();
            if !passes {
                self.each_row(node, 1, |_| passes = true)?;
            }
            if passes {
                passed += usize::from(place < expanded);
                found.nodes.push(node);
                found.estimates.push(estimate);
            }
        }
        Ok(passed)
    }

    /// Visits the first `most` allowed rows that hold a node's vector.
    #[inline]
    pub(crate) fn each_row(&self, node: u32, mut most: usize, mut visit: impl FnMut(u32)) -> Result<(), Error> {
        let first: u32 = bytemuck::pod_read_unaligned(self.first_rows.get(node)?);
        let mut row = first & !HAS_DUPLICATES;
        loop {
            if self.request.allowed.is_none_or(|allowed| allowed.contains(row as usize)) {
                visit(row);
                most -= 1;
            }
            if first & HAS_DUPLICATES == 0 || most == 0 {
                return Ok(());
            }
            row = link(self.links.get(row)?)[1];
            if row == 0 {
                return Ok(());
            }
        }
    }
}
