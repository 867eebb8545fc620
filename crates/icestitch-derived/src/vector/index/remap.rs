//! Gives a shard's dead rows to the same vectors where they lie now, so that moving rows costs no rebuild.
//!
//! A row of a shard stands for a vector and nothing else. So it does not matter who moved the vector, or whether the
//! table row is even the same one: an equal digest is all the proof needed.

use std::sync::Arc;

use icestitch_scan::{Error, Progress, Result, Rows};
use parking_lot::Mutex;
use twox_hash::XxHash3_128;

use super::{Coverage, Routing, Run, indexed_column};
use crate::artifact::{Entry, Succession, commit_artifact, read_spans};
use crate::commit::Commit;
use crate::host::{Host, View};
use crate::staging::Staging;
use crate::vector::lists::VectorFile;

pub(super) const DIGESTS_BLOB_TYPE: &str = "icestitch-vector-digests-v1";

pub(super) fn digest(vector: &[f32]) -> [u8; 16] {
    XxHash3_128::oneshot(bytemuck::cast_slice(vector)).to_le_bytes()
}

/// A dead row of a shard, and the file and position of the vector that takes it.
struct Vacancy {
    digest: [u8; 16],
    shard: u32,
    row: u32,
    taker: Option<(u32, u64)>,
}

impl Coverage {
    /// Maps dead rows to pending ones with the same vectors, and returns how many.
    pub(super) fn remap(&mut self, host: &Arc<dyn Host>, live: &[Rows]) -> Result<u64> {
        let pending = self.pending(live)?;
        let total = pending.iter().map(Rows::count).sum();
        let mut vacancies = if total == 0 { Vec::new() } else { self.vacancies(live)? };
        if vacancies.is_empty() {
            return Ok(0);
        }
        vacancies.sort_unstable_by_key(|vacancy| (vacancy.digest, vacancy.shard, vacancy.row));
        let (view, vacancies) = (&self.present.view, Mutex::new(vacancies));
        let progress = Progress::start(host.observer(), "remap index", Some(total));
        let metric = self.routing.metric()?;
        let files: Vec<usize> = (0..pending.len()).filter(|file| !pending[*file].is_empty()).collect();
        view.readers().map(&files, |file| {
            let (layout, column) = (&self.present.layout, &self.present.columns[0]);
            let vectors = VectorFile::open(view, layout, &self.present.files[*file], column)?;
            for window in vectors.read(pending[*file].clone(), u64::MAX, metric) {
                let (rows, lists) = window?;
                let digests = rows.positions().zip(lists.iter()).filter_map(|(at, vector)| Some((at, digest(vector?))));
                let digests: Vec<_> = digests.collect();
                let mut vacancies = vacancies.lock();
                for (position, digest) in digests {
                    // Of equal vectors, those that are taken come first.
                    let next =
                        vacancies.partition_point(|other| (other.digest, other.taker.is_none()) < (digest, true));
                    if let Some(vacancy) = vacancies.get_mut(next).filter(|vacancy| vacancy.digest == digest) {
                        vacancy.taker = Some((*file as u32, position));
                    }
                }
                drop(vacancies);
                progress.advance(rows.count())?;
            }
            Ok(())
        })?;

        let mut taken = vacancies.into_inner();
        taken.retain(|vacancy| vacancy.taker.is_some());
        taken.sort_unstable_by_key(|vacancy| (vacancy.shard, vacancy.row));
        for taken in taken.chunk_by(|a, b| a.shard == b.shard) {
            let shard = &mut self.routing.shards[taken[0].shard as usize];
            let mut moved = taken.iter().filter_map(|vacancy| Some((vacancy.row, vacancy.taker?))).peekable();
            for run in std::mem::take(&mut shard.runs) {
                for (row, position) in (run.row..).zip(run.position..run.end()) {
                    while let Some((earlier, (file, position))) = moved.next_if(|(other, _)| *other < row) {
                        Run::push(&mut shard.runs, earlier, file, position);
                    }
                    let (file, position) =
                        moved.next_if(|(other, _)| *other == row).map_or((run.file, position), |(_, place)| place);
                    Run::push(&mut shard.runs, row, file, position);
                }
            }
            moved.for_each(|(row, (file, position))| Run::push(&mut shard.runs, row, file, position));
        }
        Ok(taken.len() as u64)
    }

    fn vacancies(&self, live: &[Rows]) -> Result<Vec<Vacancy>> {
        let mut vacancies = Vec::new();
        for (number, shard) in self.routing.shards.iter().enumerate() {
            let mask = self.mask(number, live);
            let (dead, mut first) = (!&mask.bits, 0);
            for (part, span) in shard.digests() {
                let dead = dead.slice(first, span.bytes() as usize / 16);
                if dead.count_set_bits() > 0 {
                    let stored = read_spans(self.present.view.storage(), &part.path, &[span])?;
                    let (digests, shard) = (stored[0].as_chunks::<16>().0, number as u32);
                    let vacancy = |at| Vacancy { digest: digests[at], shard, row: (first + at) as u32, taker: None };
                    vacancies.extend(dead.set_indices().map(vacancy));
                }
                first += dead.len();
            }
        }
        Ok(vacancies)
    }
}

/// Points an index at the files that its vectors have moved to, and builds nothing.
///
/// `step` has the versions on both sides of a commit that changed no value. Its successors need not be read.
pub(crate) fn remap_index(
    host: &Arc<dyn Host>,
    view: &View,
    entry: &Entry,
    step: Option<(&View, &View)>,
) -> Result<Option<Commit>> {
    let Some(column) = &indexed_column(view, entry)? else { return Ok(None) };
    let (mut routing, mut changed) = (Routing::load(view, entry)?, false);
    match step.map(|(before, after)| Succession::new(before, after, entry)) {
        None | Some(Err(Error::NeedsSync(_))) => {}
        Some(succession) => {
            let succession = succession?;
            routing.files.iter_mut().for_each(|file| changed |= succession.carry(&mut file.covered));
        }
    }
    let mut coverage = Coverage::new(view, column, routing)?;
    if coverage.lost_files {
        coverage.remap(host, &coverage.live()?)?;
    } else if !changed {
        return Ok(None);
    }
    let staging = Staging::new(view.storage());
    let (new, directory) = coverage.routing.write(view, entry, &staging)?;
    let written = (0, directory.parts[0].size);
    commit_artifact(host, "remap_index", view, Some(Some(entry)), staging, (&new, &directory), written)
}
