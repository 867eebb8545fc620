//! Reads the vectors that a task indexes.

use icestitch_scan::{Column, Ids, Positions, Result, Rows};
use roaring::RoaringTreemap;

use super::{IndexOptions, Run};
use crate::host::{Layout, View};
use crate::task::foreign_task;
use crate::vector::errors::pq_error;
use crate::vector::lists::VectorFile;

/// About what the caches of a core hold, so that each step of a build finds a window there.
const WINDOW_BYTES: usize = 4 << 20;

/// Files by their places in scan order, each with some of its rows.
pub(super) type Share = Vec<(usize, Rows)>;

pub(super) fn count(share: &[(usize, Rows)]) -> u64 {
    share.iter().map(|(_, rows)| rows.count()).sum()
}

/// Files by their places in scan order, each with the positions whose vectors have no distance.
pub(super) type LeftOut = Vec<(usize, Positions)>;

pub(super) struct Source<'a> {
    pub(super) view: &'a View,
    layout: Layout,
    column: Column,
    pub(super) options: IndexOptions,
    pub(super) dimension: usize,
}

/// Where the vectors that were read lie. They are numbered from 0.
#[derive(Default)]
pub(super) struct Places {
    pub(super) rows: usize,
    pub(super) runs: Vec<Run>,
    pub(super) left_out: LeftOut,
}

impl<'a> Source<'a> {
    pub(super) fn new(view: &'a View, field_id: i32, options: IndexOptions, dimension: usize) -> Result<Self> {
        let column = view.column_by_id(field_id)?.ok_or_else(foreign_task)?;
        Ok(Self { view, layout: view.clone().layout(&Ids::from_iter([field_id]))?, column, options, dimension })
    }

    pub(super) fn fields(&self) -> Ids {
        Ids::from_iter([self.column.id()])
    }

    /// Hands on the vectors that have a distance, a matrix at a time.
    pub(super) fn read(&self, share: &[(usize, Rows)], mut take: impl FnMut(&[f32]) -> Result<()>) -> Result<Places> {
        let (dimension, mut places) = (self.dimension, Places::default());
        let is_kept = |vector: &&[f32]| vector.len() == dimension && self.options.metric.accepts(vector);
        let window = self.options.window(dimension).min((WINDOW_BYTES / 4).div_ceil(dimension) as u64);
        for (number, rows) in share {
            let file = self.view.files()?.get(*number).ok_or_else(foreign_task)?;
            let (source, mut skipped) =
                (VectorFile::open(self.view, &self.layout, file, &self.column)?, RoaringTreemap::new());
            for window in source.read(rows.clone(), window, self.options.metric) {
                let ((rows, lists), first) = (window?, places.rows);
                for (position, vector) in rows.positions().zip(lists.iter()) {
                    if vector.is_some_and(|vector| is_kept(&vector)) {
                        Run::push(&mut places.runs, places.rows as u32, *number as u32, position);
                        places.rows += 1;
                    } else {
                        skipped.insert(position);
                    }
                }
                match places.rows - first {
                    kept if kept as u64 == rows.count() => take(&lists.matrix(kept, dimension))?,
                    _ => take(&lists.iter().flatten().filter(is_kept).collect::<Vec<_>>().concat())?,
                }
            }
            if !skipped.is_empty() {
                places.left_out.push((*number, Positions::encode(skipped)?));
            }
        }
        Ok(places)
    }

    /// Finds the cells of a tree from a sample of the rows. `None` if none of them has a distance.
    pub(super) fn train(&self, share: &[(usize, Rows)]) -> Result<Option<pq::Tree>> {
        let total = count(share) as usize;
        // Training holds up to three copies of the sample, which the allocator may keep while the first bins fill.
        let room = self.options.rows_in_memory(self.dimension)? / 4;
        let enough = |rows: usize| pq::Tree::sample_rows(rows).min(room);
        let mut wanted = enough(total);
        loop {
            let read = |rows: &(usize, Rows)| {
                let mut vectors = Vec::with_capacity(rows.1.count() as usize * self.dimension);
                self.read(std::slice::from_ref(rows), |more| {
                    vectors.extend_from_slice(more);
                    Ok(())
                })?;
                Ok(vectors)
            };
            let mut parts = self.view.readers().map(&sample(share, total, wanted, self.options.seed), read)?;
            let sample = if parts.len() == 1 { parts.remove(0) } else { parts.concat() };
            drop(parts);
            // A column may be mostly NULL.
            let found = sample.len() / self.dimension;
            let rows = (total as f64 * found as f64 / wanted.max(1) as f64) as usize;
            if wanted == total || found > 0 && 2 * found >= enough(rows) {
                let IndexOptions { metric, seed, .. } = self.options;
                let train = || pq::Tree::train(&sample, self.dimension, metric, rows, seed);
                let tree = (found > 0).then(|| icestitch_storage::pool().install(train));
                return tree.transpose().map_err(|error| pq_error("the new tree", error));
            }
            wanted = total.min(4 * wanted);
        }
    }
}

/// One random row from each of `wanted` even stretches of the `total` rows.
fn sample(share: &[(usize, Rows)], total: usize, wanted: usize, seed: u64) -> Share {
    let mut rng = fastrand::Rng::with_seed(seed);
    let start = |stretch: usize| (stretch as u128 * total as u128 / wanted as u128) as u64;
    let (mut ranks, mut first) = ((0..wanted).map(|at| rng.u64(start(at)..start(at + 1))).peekable(), 0);
    let mut picks = |(file, rows): &(usize, Rows)| {
        let (end, mut positions, mut picked) = (first + rows.count(), rows.positions(), Vec::new());
        while let Some(rank) = ranks.next_if(|rank| *rank < end) {
            picked.extend(positions.nth((rank - first) as usize));
            first = rank + 1;
        }
        first = end;
        (!picked.is_empty()).then(|| (*file, Rows::listed(&picked)))
    };
    share.iter().filter_map(&mut picks).collect()
}
