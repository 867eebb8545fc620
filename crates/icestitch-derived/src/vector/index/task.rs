//! The units of a build, and the one that makes a shard with a graph.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use icestitch_scan::{Ids, Positions, Progress, Result, Rows};
use icestitch_storage::pool;
use puffin_format::NewBlob;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::balls::Balls;
use super::remap::{DIGESTS_BLOB_TYPE, digest};
use super::source::{LeftOut, Share, Source};
use super::tree_build::{Binned, Encoded, Piece};
use super::{IndexOptions, Run, ShardBlobs, ShardEntry};
use crate::artifact::{ArtifactProperties, PartWriter, Span};
use crate::host::{Host, View};
use crate::staging::Staging;
use crate::task::{Planned, TaskId};
use crate::vector::errors::{graph_error, pq_error};

/// Blobs start on a page, so that a mapped one is as aligned as one in memory.
const ALIGNMENT: u64 = 4096;
/// The share of a build's time that the lists take.
const LISTS_SHARE: f32 = 0.3;

/// A part of the build of an index. It can be sent to another process, and run more than once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct IndexTask {
    pub(super) planned: Planned,

    pub(super) id: TaskId,
    pub(super) field_id: i32,
    pub(super) options: ArtifactProperties,
    pub(super) dimension: usize,
    pub(super) rows: u64,
    /// Files by their places in scan order, each with the positions to index.
    pub(super) files: Vec<(usize, Positions)>,
    pub(super) work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Work {
    Graph,
    WholeTree,
    FillBins { root: (String, Span) },
    Encode { root: (String, Span), files: Vec<(u32, String)>, pieces: Vec<Piece> },
}

/// What an [`IndexTask`] wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct IndexTaskOutput {
    pub(super) id: TaskId,
    pub(super) shard: Option<ShardEntry>,
    pub(super) binned: Option<Binned>,
    pub(super) encoded: Option<Encoded>,
    pub(super) left_out: LeftOut,
}

/// Runs a task of an [`IndexPlan`](super::IndexPlan) on this machine's cores. It changes nothing in the table.
pub fn run_index_task(host: &Arc<dyn Host>, task: &IndexTask) -> Result<IndexTaskOutput> {
    let view = host.planned_view(&task.planned)?;
    let staging = Staging::new(view.storage());
    let output = task.run(&view, &staging, &Progress::start(host.observer(), "index", Some(task.rows)))?;
    staging.keep();
    Ok(output)
}

impl IndexTask {
    pub(super) fn run(&self, view: &View, staging: &Staging, progress: &Progress) -> Result<IndexTaskOutput> {
        let options = IndexOptions::from_properties(&self.options)?;

        let source = Source::new(view, self.field_id, options, self.dimension)?;
        let rows = |(file, positions): &(usize, Positions)| {
            let positions = positions.decode()?;
            Ok((*file, Rows::of(positions.min().unwrap_or(0)..positions.max().map_or(0, |last| last + 1), positions)))
        };
        let share: Share = self.files.iter().map(rows).collect::<Result<_>>()?;
        let (mut places, mut shard, mut binned, mut encoded) = Default::default();
        match &self.work {
            Work::Graph => {
                let mut vectors = Vec::with_capacity(self.rows as usize * self.dimension);
                places = source.read(&share, |more| progress.advance(0).map(|()| vectors.extend_from_slice(more)))?;
                if !vectors.is_empty() {
                    let writer = PartWriter::create(view, &Ids::from_iter([self.field_id]), staging)?;
                    shard = Some(self.build(&vectors, std::mem::take(&mut places.runs), options, writer, progress)?);
                }
            }
            Work::WholeTree => (places, shard) = source.build_tree(&share, staging, progress)?,
            // Each stage accounts for half of a row's progress.
            Work::FillBins { root } => {
                (places, binned) = source.fill_bins(&source.load_root(root)?, &share, staging, progress)?;
                progress.advance(self.rows - places.rows as u64 / 2)?;
            }
            Work::Encode { root, files, pieces } => {
                encoded = Some(source.encode(&source.load_root(root)?, files, pieces, staging, progress)?);
                progress.advance(self.rows / 2)?;
            }
        }
        Ok(IndexTaskOutput { id: self.id, shard, binned, encoded, left_out: places.left_out })
    }

    /// Each blob is written and freed before the next is built.
    fn build(
        &self,
        vectors: &[f32],
        runs: Vec<Run>,
        options: IndexOptions,
        mut writer: PartWriter,
        progress: &Progress,
    ) -> Result<ShardEntry> {
        let (dimension, IndexOptions { metric, seed, .. }) = (self.dimension, options);
        let blob = |blob_type| NewBlob::new(blob_type).fields([self.field_id]).alignment(ALIGNMENT);
        let failed = |error| pq_error("the new shard", error);
        let reported = AtomicU64::new(0);
        let report = |share: f32| {
            let done = (f64::from(share) * self.rows as f64).round().min(self.rows as f64) as u64;
            match progress.advance(done.saturating_sub(reported.fetch_max(done, Ordering::Relaxed))) {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            }
        };

        let on_lists = |done: f32| report(done * LISTS_SHARE);
        let settings = pq::CentroidOptions::default().with_seed(seed).with_progress(&on_lists);
        let built =
            pool().install(|| pq::build_centroid_index(vectors, dimension, metric, &settings)).map_err(failed)?;
        let lists_head = pq::centroid_head_len(&built).map_err(failed)?;
        let lists = writer.add(blob(pq::CENTROID_BLOB_TYPE), &built)?;
        drop(built);

        let on_graph = |done: f32| report(1.0 - (1.0 - done) * (1.0 - LISTS_SHARE));
        let layout = if options.compact { vamana::Layout::Compact } else { vamana::Layout::Fast };
        let settings = vamana::Options::default().with_seed(seed).with_layout(layout).with_progress(&on_graph);
        let built = pool().install(|| vamana::build(vectors, dimension, metric, &settings));
        let graph =
            Some(writer.add(blob(vamana::BLOB_TYPE), &built.map_err(|error| graph_error("the new shard", error))?)?);

        let digests: Vec<[u8; 16]> = pool().install(|| vectors.par_chunks(dimension).map(digest).collect());
        let (rows, digests) = (digests.len(), writer.add(blob(DIGESTS_BLOB_TYPE), digests.as_flattened())?);
        let balls = pool().install(|| Balls::fit(vectors, dimension, metric, seed)).map_err(failed)?;
        let (part, unknown) = (writer.finish()?, serde_json::Map::new());
        let blobs = Some(ShardBlobs { lists, lists_head, graph, digests });
        Ok(ShardEntry { part, rows, blobs, balls: Some(balls), tree: None, runs, unknown })
    }

    /// The version that it was planned on.
    pub fn planned(&self) -> &Planned {
        &self.planned
    }
}
