//! One query: open the nearest cells, scan their nearest lists until the best rows have settled, and name the candidates.

use super::cell::list_parts;
use super::{Cell, Tree};
use crate::centroid::damaged;
use crate::kernel::distance::squared_norm;
use crate::kernel::rotated::{Bound, dot_nibbles, lower_bounds};
use crate::settling::{WATCHED, growth};
use crate::{Allowed, Error, Kernel, Metric, Tables};

/// A row is dropped by its signs alone if it is this many standard deviations from earning a place.
const SIGN_DEVIATIONS: f32 = 2.3;
/// The length of a code's error, as a share of the row's distance from its centroid.
const CODE_ERROR: f32 = 0.062;
/// The bytes of lists that are fetched at once.
const ROUND_BYTES: usize = 64 << 20;

/// A search has settled when the later half of its lists, and of its cells, supply at most these shares of the best rows.
const LATE_SHARES: [f64; 2] = [0.055, 0.02];
/// A filter shuns a query if, in its nearest lists, it passes less than this part of its share of the rows.
const SHUNNED: f64 = 0.6;
const SURROUNDING_LISTS: usize = 3;
/// A candidate is measured if its estimate is within this many standard deviations of the k-th.
const CANDIDATE_DEVIATIONS: f32 = 2.0;

/// Where a search gets a tree's cells. Each call is one round: what it names can be fetched at once.
pub trait CellSource {
    /// What fetching or checking can fail with.
    type Error: From<Error>;
    /// The bytes of a list.
    type List<'a>: AsRef<[u8]>
    where
        Self: 'a;

    /// The heads of these cells, in their order.
    fn heads(&self, cells: &[usize]) -> Result<Vec<&Cell>, Self::Error>;

    /// The checked bytes of these lists, each given as an open cell and its number there, in their order.
    fn lists(&self, lists: &[(usize, usize)]) -> Result<Vec<Self::List<'_>>, Self::Error>;
}

impl<B: AsRef<[u8]>> CellSource for [(Cell, B)] {
    type Error = Error;
    type List<'a>
        = &'a [u8]
    where
        B: 'a;

    fn heads(&self, cells: &[usize]) -> Result<Vec<&Cell>, Error> {
        cells
            .iter()
            .map(|cell| Ok(&self.get(*cell).ok_or(Error::Argument("a cell of the tree is missing"))?.0))
            .collect()
    }

    fn lists(&self, lists: &[(usize, usize)]) -> Result<Vec<&[u8]>, Error> {
        lists.iter().map(|&(cell, list)| self[cell].0.list_in(self[cell].1.as_ref(), list)).collect()
    }
}

/// A row that may be among the nearest.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// Its number in the tree.
    pub row: u32,
    /// Rises with the estimated distance, alike in all trees.
    estimate: f64,
    /// How far off that is likely to be.
    margin: f64,
}

impl Candidate {
    /// Orders those of one query, nearest first.
    pub fn by_estimate(&self, other: &Self) -> std::cmp::Ordering {
        self.estimate.total_cmp(&other.estimate)
    }

    /// Keeps the best `k` by their estimates, and those that may truly be nearer than the last of them.
    ///
    /// They may come from different trees, if they are for one query.
    pub fn keep_likely<T>(found: &mut Vec<T>, k: usize, candidate: impl Fn(&T) -> Self) {
        found.sort_by(|a, b| candidate(a).by_estimate(&candidate(b)));
        let Some(last) = found.get(k.wrapping_sub(1)).map(&candidate) else { return };
        let is_beyond = |row: Self| row.estimate - last.estimate > row.margin.hypot(last.margin);
        let rest: Vec<T> = found.drain(k..).filter(|row| !is_beyond(candidate(row))).collect();
        found.extend(rest);
    }
}

#[derive(Clone, Copy)]
struct Scored {
    row: u32,
    score: f32,
    /// The standard deviation of the score's error.
    deviation: f32,
    list: Ranked,
}

/// A list of an open cell.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Ranked {
    distance: f32,
    /// Its cell's place among the cells, nearest first.
    rank: u32,
    number: u32,
}

/// A search of a [`Tree`], from [`Tree::search`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TreeSearch<'a> {
    tree: &'a Tree,
    query: &'a [f32],
    rows: usize,
    k: usize,
    effort: Option<usize>,
    allowed: Option<Allowed<'a>>,
}

impl Tree {
    /// Starts a search for the `k` nearest of the tree's `rows`.
    pub fn search<'a>(&'a self, query: &'a [f32], rows: usize, k: usize) -> TreeSearch<'a> {
        TreeSearch { tree: self, query, rows, k, effort: None, allowed: None }
    }

    /// The effort with which a search for `k` rows starts.
    pub fn default_effort(k: usize) -> usize {
        k.saturating_mul(2).saturating_add(12)
    }
}

impl<'a> TreeSearch<'a> {
    /// Fixes the work, which otherwise grows until the results have settled. As much as there are rows names them all.
    pub fn effort(self, effort: Option<usize>) -> Self {
        Self { effort, ..self }
    }

    /// Considers only these rows.
    pub fn allowed(self, allowed: Option<Allowed<'a>>) -> Self {
        Self { allowed, ..self }
    }

    /// The cells that it would open first if `share` of the rows were allowed.
    ///
    /// A caller can fetch their heads while it is still finding out which rows are.
    pub fn first_cells(self, share: f64) -> Result<Vec<usize>, Error> {
        let cells = self.tree.rank_cells(&self.tree.query_point(self.query)?);
        let end = through_ties(&cells, first_breadth(cells.len(), self.reach(self.k, share)));
        Ok(cells[..end].iter().map(|cell| cell.1 as usize).collect())
    }

    /// The effort for `k` rows, and its ratio to the default.
    fn effort_for(&self, k: usize) -> (usize, f64) {
        let default = Tree::default_effort(k);
        let effort = self.effort.unwrap_or(default).clamp(1, self.rows.max(default));
        (effort, effort as f64 / default as f64)
    }

    /// The `k` nearest of a `share` of the rows lie as far out as the `k / share` nearest of all.
    fn reach(&self, k: usize, share: f64) -> f64 {
        (k.max(10) as f64 / 10.0 / share).powf(0.35) * self.effort_for(k).1
    }

    /// Returns the rows whose true distances should be measured: at least `k`, unless fewer are allowed.
    pub fn run<S: CellSource + ?Sized>(self, source: &S) -> Result<Vec<Candidate>, S::Error> {
        let Self { tree, rows, allowed, .. } = self;
        let point = tree.query_point(self.query)?;
        allowed.map_or(Ok(()), |allowed| allowed.check_rows(rows))?;
        let count = allowed.map_or(rows, |allowed| allowed.count());
        let k = self.k.min(count);
        if k == 0 {
            return Ok(Vec::new());
        }
        let ((effort, ratio), share) = (self.effort_for(k), count as f64 / rows as f64);
        let watched = WATCHED.max(k).min(count);
        let cells = tree.rank_cells(&point);
        let mut scan = Scan::new(self, point, watched.max(2 * effort));
        let reach = self.reach(k, share);
        let lists = (rows / tree.list_rows).max(1) as f64;
        // The first round is fitted to real embeddings of 100,000 to 10 million rows, where it settles most queries.
        let mut wanted = if effort >= count { f64::INFINITY } else { 3.5 * lists.powf(0.23) * reach };
        let mut breadth = first_breadth(cells.len(), reach);
        let [limit, cell_limit] = LATE_SHARES;
        // The first round is wide, so later ones can be more sparing.
        let step = |share, limit| growth(share, limit).map(|growth| 0.8 * growth);
        loop {
            scan.open(source, &cells, breadth, 2.0 * wanted)?;
            scan.read(source, wanted)?;
            if scan.unread.is_empty() && scan.open.len() == cells.len() {
                break;
            }
            // A filter may shun the query's surroundings, which no fixed effort allows for.
            let [near, passing] = scan.surroundings.map(|rows| rows as f64);
            if self.effort.is_some() && passing >= SHUNNED * share * near && scan.best.len() >= watched.min(4 * k) {
                break;
            }
            let [by_lists, by_cells] = match scan.late_shares(watched) {
                None => [Some(4.0), None],
                Some([lists, _]) if scan.open.len() == cells.len() => [step(lists, limit), None],
                Some([lists, cells]) => [step(lists, limit), step(cells, cell_limit)],
            };
            if by_lists.or(by_cells).is_none() {
                break;
            }
            wanted = scan.read.len().max(1) as f64 * by_lists.unwrap_or(1.5);
            breadth = scan.open.len() as f64 * by_cells.map_or(1.0, |growth| growth.min(3.0));
        }
        let deviations = CANDIDATE_DEVIATIONS + ratio.max(1.0).log2() as f32;
        Ok(scan.candidates(k, if effort >= count { f32::INFINITY } else { deviations }))
    }
}

fn first_breadth(cells: usize, reach: f64) -> f64 {
    1.15 * (cells as f64 * reach).sqrt()
}

/// The end of the nearest `breadth` cells. The pieces of one cell tie, and any of them may hold the nearest rows.
fn through_ties(cells: &[(f32, u32)], breadth: f64) -> usize {
    let last = cells[(breadth.ceil() as usize).clamp(1, cells.len()) - 1].0;
    cells.partition_point(|cell| cell.0.total_cmp(&last).is_le())
}

struct Scan<'a> {
    search: TreeSearch<'a>,
    point: Vec<f32>,
    /// The nearest cells, with their numbers.
    open: Vec<(usize, &'a Cell)>,
    unread: Vec<Ranked>,
    /// The distances of the lists that were read.
    read: Vec<f32>,
    /// Under a filter, the rows of the nearest lists, and those of them that pass.
    surroundings: [usize; 2],
    best: Vec<Scored>,
    kept: usize,
    /// A row with a higher score is not among the best `kept`.
    cutoff: f32,
    tables: Tables,
    /// For the list at hand: the query less its centroid, the products with its signs, and the bounds that those give.
    buffers: [Vec<f32>; 3],
}

impl<'a> Scan<'a> {
    fn new(search: TreeSearch<'a>, point: Vec<f32>, kept: usize) -> Self {
        let (open, unread, read, surroundings, best, tables, buffers) = Default::default();
        Self { search, point, open, unread, read, surroundings, best, kept, cutoff: f32::INFINITY, tables, buffers }
    }

    /// Opens the nearest `breadth` cells, and more until they have about `lists` lists.
    fn open<S>(&mut self, source: &'a S, cells: &[(f32, u32)], breadth: f64, lists: f64) -> Result<(), S::Error>
    where
        S: CellSource + ?Sized,
    {
        let tree = self.search.tree;
        let held = (self.read.len() + self.unread.len()) as f64;
        let per_cell = self.search.rows as f64 / (tree.list_rows * cells.len()) as f64;
        let breadth = breadth.max(self.open.len() as f64 + (lists - held) / per_cell);
        let end = through_ties(cells, breadth).max(self.open.len());
        let new: Vec<usize> = cells[self.open.len()..end].iter().map(|cell| cell.1 as usize).collect();
        for (head, number) in source.heads(&new)?.into_iter().zip(new) {
            if head.width() != tree.width() {
                return Err(damaged("a cell belongs to another tree").into());
            }
            let (rank, distances) = (self.open.len() as u32, head.distances(tree.frame(), &self.point));
            self.unread.extend((0..).zip(distances).map(|(number, distance)| Ranked { distance, rank, number }));
            self.open.push((number, head));
        }
        Ok(())
    }

    /// Reads the nearest lists, until `wanted` have been read in all.
    fn read<S: CellSource + ?Sized>(&mut self, source: &S, wanted: f64) -> Result<(), S::Error> {
        let count = (wanted.ceil() as usize).saturating_sub(self.read.len()).min(self.unread.len());
        let by_distance = |a: &Ranked, b: &Ranked| a.distance.total_cmp(&b.distance);
        if count < self.unread.len() {
            self.unread.select_nth_unstable_by(count, by_distance);
        }
        let mut next: Vec<Ranked> = self.unread.drain(..count).collect();
        next.sort_unstable_by(by_distance);
        let list_bytes = self.search.tree.list_rows.saturating_mul(self.point.len());
        for round in next.chunks((ROUND_BYTES / list_bytes).max(1)) {
            let place = |list: &Ranked| (self.open[list.rank as usize].0, list.number as usize);
            let fetched = source.lists(&round.iter().map(place).collect::<Vec<_>>())?;
            round.iter().zip(fetched).try_for_each(|(list, bytes)| self.score(*list, bytes.as_ref()))?;
        }
        Ok(())
    }

    /// Signs alone rule out most rows. The others are scored by all their bits.
    fn score(&mut self, list: Ranked, bytes: &[u8]) -> Result<(), Error> {
        let (TreeSearch { tree, rows, allowed, .. }, kernel) = (self.search, Kernel::current());
        let (cell, width) = (self.open[list.rank as usize].1, self.point.len());
        let parts = list_parts(cell.list_rows(list.number as usize), width);
        if bytes.len() < parts[5].end {
            return Err(damaged("a list is too short"));
        }
        let [signs, squares, sign_scales, scales, numbers, lows] = parts.map(|part| &bytes[part]);
        let [query, products, bounds] = &mut self.buffers;
        query.clear();
        query.extend_from_slice(cell.centroid(list.number as usize));
        // Codes describe a row less its centroid. Under Euclidean distance the query moves likewise, and under the
        // dot product the centroid adds a constant.
        let (base, square_weight) = if tree.frame() == Metric::Dot {
            let base = 2.0 * Metric::Dot.distance(&self.point, query);
            query.copy_from_slice(&self.point);
            (base, 0.0)
        } else {
            query.iter_mut().zip(&self.point).for_each(|(value, point)| *value = point - *value);
            (squared_norm(kernel, query), 1.0)
        };
        tree.signs
            .prepare(kernel, Metric::Dot, query, &mut self.tables)
            .map_err(|_| damaged("a centroid overflows"))?;
        self.tables.score(kernel, signs, products)?;
        // An error of length 1, in a random direction, has this standard deviation in a score.
        let unit = 2.0 * (squared_norm(kernel, query) / width as f32).sqrt();
        bounds.resize(numbers.len() / 4, 0.0);
        let bound = Bound { square_weight, margin: SIGN_DEVIATIONS * unit, width: width as f32 };
        lower_bounds(kernel, bound, products, squares, sign_scales, bounds);

        let word = |part: &[u8], at: usize| u32::from_le_bytes(part.as_chunks().0[at]);
        if let Some(allowed) = allowed.filter(|_| self.read.len() < SURROUNDING_LISTS) {
            let members = (0..bounds.len()).map(|at| word(numbers, at) as usize);
            self.surroundings[0] += members.len();
            self.surroundings[1] += members.filter(|row| *row < rows && allowed.contains(*row)).count();
        }
        self.read.push(list.distance);
        let middle = 7.5 * query.as_chunks::<8>().0.iter().map(|eight| eight.iter().sum::<f32>()).sum::<f32>();
        for (at, bound) in bounds.iter().enumerate() {
            if base + bound > self.cutoff {
                continue;
            }
            let row = word(numbers, at);
            if row as usize >= rows {
                return Err(damaged(format!("it has a row {row}, in a tree of {rows}")));
            }
            if allowed.is_some_and(|allowed| !allowed.contains(row as usize)) {
                continue;
            }
            let [square, scale] = [squares, scales].map(|part| f32::from_bits(word(part, at)));
            // A level, less 15.5, is 8 times its sign, plus its low bits less 7.5.
            let product =
                dot_nibbles(kernel, query, &lows[at * width / 2..][..width / 2]) - middle - 8.0 * products[at];
            let score = base + square_weight * square - 2.0 * scale * product;
            if score.partial_cmp(&self.cutoff).is_none_or(|order| order.is_le()) {
                self.best.push(Scored { row, score, deviation: CODE_ERROR * unit * square.sqrt(), list });
            }
            if self.best.len() >= self.kept + self.kept / 2 {
                self.cutoff = self.best.select_nth_unstable_by(self.kept - 1, by_score).1.score;
                self.best.truncate(self.kept);
            }
        }
        Ok(())
    }

    /// The shares of the best `watched` rows that lie in the later half of the lists, and of the cells. `None` if fewer
    /// rows have been found.
    fn late_shares(&mut self, watched: usize) -> Option<[f64; 2]> {
        self.best.sort_unstable_by(by_score);
        self.read.sort_unstable_by(f32::total_cmp);
        let (best, middle) = (self.best.get(..watched)?, self.read[(self.read.len() - 1) / 2]);
        let in_lists = best.iter().filter(|row| row.list.distance > middle).count();
        let in_cells = best.iter().filter(|row| 2 * row.list.rank as usize >= self.open.len()).count();
        Some([in_lists, in_cells].map(|count| count as f64 / watched as f64))
    }

    fn candidates(mut self, k: usize, deviations: f32) -> Vec<Candidate> {
        self.best.sort_unstable_by(by_score);
        let (space, mut placed) = (&self.search.tree.space, Vec::new());
        let factor = space.place_query(self.search.query, &mut placed);
        // Centring the rows has shifted all products with the query alike.
        let shift =
            if space.metric() == Metric::Dot { 2.0 * Metric::Dot.distance(&placed, space.centre()) } else { 0.0 };
        let candidate = |row: &Scored| {
            let (estimate, margin) = (f64::from(row.score) + f64::from(shift), f64::from(deviations * row.deviation));
            Candidate { row: row.row, estimate: estimate / factor, margin: margin / factor }
        };
        let mut found = self.best.iter().take(self.kept).map(candidate).collect();
        Candidate::keep_likely(&mut found, k, |candidate| *candidate);
        found
    }
}

fn by_score(a: &Scored, b: &Scored) -> std::cmp::Ordering {
    a.score.total_cmp(&b.score).then(a.row.cmp(&b.row))
}
