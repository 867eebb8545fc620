//! One query: find candidates by walking or scanning, then rank them by true distance.

use pq::parts::{Rows, Space};
use pq::{Allowed, Element, Kernel, Metric, Neighbor, ScalarQuery};

use crate::Error;
use crate::finder::Finder;
use crate::format::{Part, Plan, projection_quantizer};
use crate::reach::{GROWTH, Slope};
use crate::settling::Scale;
use crate::stored::{Array, Stored};
use crate::walk::{Terrain, Walker};

/// The fewest candidates from which the error of the estimates is judged.
pub(crate) const FEWEST_MEASURED: usize = 8;

/// The working memory of a search. Keep one for each thread: once it has grown, searches allocate nothing. It may be
/// used with any number of graphs.
#[derive(Debug, Default)]
pub struct Scratch {
    walker: Walker,
    placed: Vec<f32>,
    projected: Vec<f32>,
    coded: ScalarQuery,
    candidates: Candidates,
    /// A distance and a row in each, packed so that they sort as integers.
    ranked: Vec<u64>,
    neighbors: Vec<Neighbor>,
}

/// Nodes in the order of their estimates, and the true distances of the first few.
#[derive(Debug, Default)]
pub(crate) struct Candidates {
    pub nodes: Vec<u32>,
    pub estimates: Vec<f32>,
    pub distances: Vec<f32>,
}

/// What a search is asked.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub query: &'a [f32],
    pub k: usize,
    pub effort: usize,
    /// Whether the effort grows until the results have settled.
    pub settles: bool,
    pub allowed: Option<Allowed<'a>>,
    /// A node to treat as absent, so that its own vector can stand for a new query. Duplicates then count once.
    pub hidden: Option<u32>,
}

/// Scores nodes by their true distances.
struct Exact<'a> {
    edges: Array<'a>,
    vectors: Array<'a>,
    element: Element,
    metric: Metric,
    query: &'a [f32],
}

impl Terrain for Exact<'_> {
    #[inline]
    fn edges(&self, node: u32) -> Result<&[u8], Error> {
        self.edges.get(node)
    }

    #[inline]
    fn prefetch_edges(&self, node: u32) {
        self.edges.prefetch(&[node]);
    }

    #[inline]
    fn prefetch(&self, nodes: &[u32]) {
        self.vectors.prefetch(nodes);
    }

    #[inline]
    fn score(&self, nodes: &[u32], scores: &mut [f32]) -> Result<(), Error> {
        self.vectors.check(nodes)?;
        let rows = Rows::new(self.vectors.bytes, self.query.len(), self.element);
        rows.distances(Kernel::current(), self.metric, self.query, nodes, scores);
        Ok(())
    }
}

/// Scores nodes by their codes.
struct Coded<'a> {
    edges: Array<'a>,
    codes: Array<'a>,
    query: &'a ScalarQuery,
    kernel: Kernel,
}

impl Terrain for Coded<'_> {
    #[inline(always)]
    fn edges(&self, node: u32) -> Result<&[u8], Error> {
        self.edges.get(node)
    }

    #[inline(always)]
    fn prefetch_edges(&self, node: u32) {
        self.edges.prefetch(&[node]);
    }

    #[inline(always)]
    fn prefetch(&self, nodes: &[u32]) {
        self.codes.prefetch(nodes);
    }

    #[inline(always)]
    fn score(&self, nodes: &[u32], scores: &mut [f32]) -> Result<(), Error> {
        self.codes.check(nodes)?;
        self.query.score(self.kernel, self.codes.bytes, nodes, scores);
        Ok(())
    }
}

pub(crate) fn search<'s>(stored: Stored, request: Request, scratch: &'s mut Scratch) -> Result<&'s [Neighbor], Error> {
    let head = stored.head;
    let (rows, dimension) = (head.header.rows as usize, head.header.dimension as usize);
    head.plan.metric.check_query(request.query, dimension, 0)?;
    request.allowed.map_or(Ok(()), |allowed| allowed.check_rows(rows))?;
    let count = request.allowed.map_or(rows, |allowed| allowed.count());
    let k = request.k.min(count);
    if k == 0 {
        return Ok(&[]);
    }
    let effort = request.effort.clamp(1, count);
    let finder = Finder {
        stored,
        request: Request { k, effort, ..request },
        count,
        first_rows: stored.array(Part::FirstRows),
        links: stored.array(Part::Links),
    };
    let Scratch { walker, placed, projected, coded, candidates, ranked, neighbors } = scratch;
    let (edges, kernel) = (stored.array(Part::Edges), Kernel::current());
    let Plan { element, metric, .. } = head.plan;
    let exact = Exact { edges, vectors: stored.array(Part::Vectors), element, metric, query: request.query };

    // Under the dot product, no node that is this far from the mean can score better than one in the query's direction.
    let radius = |node: u32| {
        let mut radius = [0.0];
        Exact { query: &head.mean, metric: Metric::L2, ..exact }.score(&[node], &mut radius).map(|()| radius[0])
    };
    match head.plan.quantizer.filter(|_| count > 2 * effort.max(k)) {
        Some(quantizer) => {
            let factor = head.space.place_query(request.query, placed);
            projection_quantizer(dimension).prepare(kernel, placed, 1.0, coded);
            projected.resize(head.axes.len(), 0.0);
            coded.score(kernel, &stored.blob[head.plan.projection.clone()], &head.axes, projected);
            quantizer.prepare(kernel, projected, -2.0, coded);
            // A score lacks only the query's squared length to be a squared distance.
            let scale = match metric {
                Metric::Dot => Scale::Product(|node| Ok(2.0 * head.space.scale() * radius(node)?)),
                _ => Scale::Distance(Slope { offset: -Metric::Dot.distance(placed, placed), growth: GROWTH }),
            };
            let terrain = Coded { edges, codes: stored.array(Part::Codes), query: coded, kernel };
            finder.find(&terrain, scale, walker, candidates)?;
            finder.first_rows.prefetch(&candidates.nodes[..k.min(candidates.nodes.len())]);
            candidates.measure_likely(&exact, &head.space, factor, k, effort)?;
        }
        None => {
            let product = |other: &[f32]| -Metric::Dot.distance(request.query, other);
            let scale = match metric {
                Metric::Dot => {
                    Scale::Product(|node| Ok(product(&head.mean) + product(request.query).sqrt() * radius(node)?))
                }
                Metric::L2 => Scale::Distance(Slope { offset: 0.0, growth: GROWTH / 2.0 }),
                _ => Scale::Distance(Slope { offset: 0.0, growth: GROWTH }),
            };
            finder.find(&exact, scale, walker, candidates)?;
            // The shortlist rounds scores, so those that tie with the k-th may belong before it.
            let last = candidates.estimates.get(k - 1).copied().unwrap_or(f32::INFINITY);
            candidates.measure(&exact, candidates.estimates.partition_point(|&estimate| estimate <= last).max(k))?;
        }
    }

    let rows_per_node = if request.hidden.is_some() { 1 } else { k };
    ranked.clear();
    for (&node, &distance) in candidates.nodes.iter().zip(&candidates.distances) {
        finder.each_row(node, rows_per_node, |row| {
            ranked.push(u64::from(flip(distance.to_bits()) ^ 1 << 31) << 32 | u64::from(row))
        })?;
    }
    ranked.sort_unstable();
    let unpack =
        |&key: &u64| Neighbor { id: key & 0xffff_ffff, distance: f32::from_bits(flip((key >> 32) as u32 ^ 1 << 31)) };
    neighbors.clear();
    neighbors.extend(ranked.iter().take(k).map(unpack));
    Ok(neighbors)
}

/// Maps the bits of floats to signed integers in the same order, and back.
fn flip(bits: u32) -> u32 {
    bits ^ ((bits as i32 >> 31) as u32 >> 1)
}

impl Candidates {
    /// Extends the true distances to the first `count` nodes.
    fn measure(&mut self, exact: &Exact, count: usize) -> Result<(), Error> {
        const AHEAD: usize = 4;
        let (done, count) = (self.distances.len(), count.min(self.nodes.len()));
        self.distances.resize(count, 0.0);
        let nodes = &self.nodes[done..count];
        let mut later = nodes.chunks(AHEAD);
        exact.prefetch(later.next().unwrap_or_default());
        for (nodes, distances) in nodes.chunks(AHEAD).zip(self.distances[done..].chunks_mut(AHEAD)) {
            exact.prefetch(later.next().unwrap_or_default());
            exact.score(nodes, distances)?;
        }
        Ok(())
    }

    /// Measures the best `k` by estimate, and then those whose estimates are close enough to the k-th that they might
    /// truly be nearer. The first measurements show how large this query's errors are.
    fn measure_likely(
        &mut self,
        exact: &Exact,
        space: &Space,
        factor: f64,
        k: usize,
        effort: usize,
    ) -> Result<(), Error> {
        let deviations = 1.9 + 0.4 * (1.0 + effort as f64 / k as f64).log2();
        let mut count = k.max(FEWEST_MEASURED).min(self.nodes.len());
        while count > self.distances.len() {
            self.measure(exact, count)?;
            let pairs = self.distances.iter().zip(&self.estimates);
            let errors = pairs.map(|(&distance, &estimate)| space.score(distance, factor) - f64::from(estimate));
            let mean = errors.clone().sum::<f64>() / count as f64;
            let variance = errors.map(|error| (error - mean) * (error - mean)).sum::<f64>() / count as f64;
            let limit = f64::from(self.estimates[k.min(count) - 1]) + deviations * variance.sqrt();
            count = self.estimates.partition_point(|&estimate| !limit.is_finite() || f64::from(estimate) <= limit);
        }
        Ok(())
    }
}
