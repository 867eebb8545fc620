//! Divides the rows that an index lacks into tasks, and runs them.

use icestitch_scan::{Error, Positions, Progress, Result, Rows, Workers, random_id};

use super::sharding::divide;
use super::source::{LeftOut, Share, Source, count};
use super::task::Work;
use super::tree_build::{Binned, Piece, assemble};
use super::{IndexKind, IndexOptions, IndexTask, IndexTaskOutput, ShardEntry};
use crate::artifact::Span;
use crate::host::View;
use crate::staging::Staging;
use crate::task::{Planned, TaskId, one_for_each};

pub(super) struct Stages {
    pub(super) first: Vec<IndexTask>,
    options: IndexOptions,
    /// A tree that takes two stages, and where its root is stored for them.
    tree: Option<(pq::Tree, (String, Span))>,
    /// The files that only the build needs.
    scratch: Staging,
}

impl Stages {
    pub(super) fn new(source: &Source, field_id: i32, planned: &Planned, pending: Vec<Rows>) -> Result<Self> {
        let (options, dimension, scratch) = (source.options, source.dimension, Staging::new(source.view.storage()));
        let (shares, mut work) = match options.kind {
            IndexKind::Vamana => (divide(pending, options.rows_in_memory(dimension)?), Work::Graph),
            _ => (divide(pending, options.rows_per_task(dimension)?), Work::WholeTree),
        };
        let mut tree = None;
        if matches!(work, Work::WholeTree) && shares.len() > 1 {
            if shares.iter().map(|share| count(share)).sum::<u64>() > pq::MAX_ROWS as u64 {
                return Err(Error::Unsupported(format!("one build indexes at most {} vectors", pq::MAX_ROWS)));
            }
            if let Some(trained) = source.train(&shares.concat())? {
                let root = source.store_root(&trained, &scratch)?;
                (tree, work) = (Some((trained, root.clone())), Work::FillBins { root });
            }
        }
        let plan = random_id();
        let positions = |(file, rows): &(usize, Rows)| {
            Ok((*file, Positions::encode(Rows::masked(rows.range().start, !&rows.bits()).unselected())?))
        };
        let task = |(number, share): (usize, &Share)| {
            Ok(IndexTask {
                planned: planned.clone(),
                id: TaskId::new(plan, number),
                field_id,
                options: options.to_properties(),
                dimension,
                rows: count(share),
                files: share.iter().map(positions).collect::<Result<_>>()?,
                work: work.clone(),
            })
        };
        Ok(Self { first: shares.iter().enumerate().map(task).collect::<Result<_>>()?, options, tree, scratch })
    }

    /// One output for each task of the first stage, and the other outputs.
    fn split(&self, outputs: &[IndexTaskOutput]) -> Result<[Vec<IndexTaskOutput>; 2]> {
        let is_later = |output: &IndexTaskOutput| output.encoded.is_some() && self.tree.is_some();
        let (later, first): (Vec<_>, Vec<_>) = outputs.iter().cloned().partition(is_later);
        let bins: Vec<String> =
            first.iter().filter_map(|output| Some(output.binned.as_ref()?.bins.0.clone())).collect();
        let first = one_for_each(self.first.iter().map(|task| task.id), first, |output| output.id)?;
        bins.into_iter().for_each(|path| drop(self.scratch.add(path)));
        Ok([first, later])
    }

    /// The tasks of the second stage that have no output yet.
    pub(super) fn second(&self, outputs: &[IndexTaskOutput]) -> Result<Vec<IndexTask>> {
        let [first, later] = self.split(outputs)?;
        let mut tasks = self.encodings(&first)?;
        tasks.retain(|task| later.iter().all(|output| output.id != task.id));
        Ok(tasks)
    }

    fn encodings(&self, first: &[IndexTaskOutput]) -> Result<Vec<IndexTask>> {
        let Some((tree, root)) = &self.tree else { return Ok(Vec::new()) };
        let (model, binned) = (&self.first[0], first.iter().filter_map(|output| output.binned.as_ref()));
        let file = |end: &mut usize, binned: &Binned| {
            Some((std::mem::replace(end, *end + binned.rows) as u32, binned.bins.0.clone()))
        };
        let files: Vec<(u32, String)> = binned.clone().scan(0, file).collect();
        let rows_in = |bins: &[(usize, Span)]| {
            bins.iter().map(|(_, span)| span.bytes() as usize).sum::<usize>() / pq::Bins::record_len(model.dimension)
        };
        let (in_memory, per_task) =
            (self.options.rows_in_memory(model.dimension)?, self.options.rows_per_task(model.dimension)?);
        let pieces = (0..tree.cells()).flat_map(|cell| {
            let bins =
                binned.clone().map(|binned| binned.bins.1[cell]).enumerate().filter(|(_, span)| span.bytes() > 0);
            // A small piece would have wide lists, which a search ranks too low.
            pack_evenly(bins, |bin| rows_in(&[*bin]), in_memory).into_iter().map(move |bins| Piece { cell, bins })
        });
        let task = |(number, pieces): (usize, Vec<Piece>)| IndexTask {
            planned: model.planned.clone(),
            id: TaskId::new(model.id.plan, self.first.len() + number),
            options: model.options.clone(),
            rows: pieces.iter().map(|piece| rows_in(&piece.bins) as u64).sum(),
            files: Vec::new(),
            work: Work::Encode { root: root.clone(), files: files.clone(), pieces },
            ..*model
        };
        Ok(pack(pieces, |piece| rows_in(&piece.bins), per_task).into_iter().enumerate().map(task).collect())
    }

    /// Runs tasks here, as many at once as the memory limit allows. Graphs keep every core busy by themselves.
    pub(super) fn run(
        &self,
        tasks: &[IndexTask],
        view: &View,
        staging: &Staging,
        progress: &Progress,
    ) -> Result<Vec<IndexTaskOutput>> {
        let Some(largest) = tasks.iter().max_by_key(|task| task.rows) else { return Ok(Vec::new()) };
        let fitting = self.options.rows_in_memory(largest.dimension)? / largest.rows.max(1) as usize;
        let width = if self.tree.is_some() { fitting.min(Workers::computing().width + 1) } else { 1 };
        Workers { width, ..Workers::waiting() }.map(tasks, |task| task.run(view, staging, progress))
    }

    /// The new shards and the rows that were left out, given the outputs of both stages.
    pub(super) fn finish(&self, outputs: &[IndexTaskOutput]) -> Result<(Vec<ShardEntry>, LeftOut)> {
        let [first, later] = self.split(outputs)?;
        let later = one_for_each(self.encodings(&first)?.iter().map(|task| task.id), later, |output| output.id)?;
        let binned: Vec<_> = first.iter().filter_map(|output| output.binned.as_ref()).collect();
        let encoded: Vec<_> = later.iter().filter_map(|output| output.encoded.as_ref()).collect();
        let mut shards = Vec::from_iter(self.tree.as_ref().and_then(|(tree, _)| assemble(tree, &binned, &encoded)));
        let mut left_out = Vec::new();
        for output in first {
            shards.extend(output.shard);
            left_out.extend(output.left_out);
        }
        Ok((shards, left_out))
    }
}

/// Groups items in their order, so that only a group of one weighs more than `most`.
fn pack<T>(items: impl Iterator<Item = T>, weight: impl Fn(&T) -> usize, most: usize) -> Vec<Vec<T>> {
    let (mut groups, mut load) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        load += weight(&item);
        match groups.last_mut().filter(|_| load <= most) {
            Some(group) => group.push(item),
            None => {
                load = weight(&item);
                groups.push(vec![item]);
            }
        }
    }
    groups
}

/// As many groups as [`pack`] makes, with the heaviest as light as it can be.
fn pack_evenly<T>(items: impl Iterator<Item = T> + Clone, weight: impl Fn(&T) -> usize, most: usize) -> Vec<Vec<T>> {
    let count = |most| pack(items.clone(), &weight, most).len();
    let (fewest, mut low, mut enough) = (count(most), 0, most);
    while fewest > 1 && enough - low > 1 {
        let middle = low.midpoint(enough);
        *if count(middle) <= fewest { &mut enough } else { &mut low } = middle;
    }
    pack(items, weight, enough)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_piece_is_a_small_remainder() {
        let pieces = super::pack_evenly([10; 21].into_iter(), |rows| *rows, 100);
        assert_eq!(pieces.iter().map(Vec::len).collect::<Vec<_>>(), [7, 7, 7]);
    }
}
