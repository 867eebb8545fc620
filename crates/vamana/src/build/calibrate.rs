//! Measures recall on the finished graph, and stores the least effort that is enough.

use pq::parts::{Efforts, Progress, Trial};
use rayon::prelude::*;

use super::Source;
use crate::format::Part;
use crate::search::{Request, search};
use crate::stored::{Stored, link};
use crate::{Error, Graph, Scratch};

/// The promise is 0.95. The sample must clear this by `DEVIATIONS` standard errors, which leaves room for chance and
/// for queries that are a little unlike the data.
const TARGET: f64 = 0.96;
const DEVIATIONS: f64 = 2.5;

pub(super) fn calibrate(blob: &mut [u8], source: &Source, trials: &[Trial], progress: &Progress) -> Result<(), Error> {
    if trials.is_empty() {
        return Ok(());
    }
    let graph = Graph::open(&*blob)?;
    let stored = graph.stored();
    let (mut header, plan) = (stored.head.header, stored.head.plan.clone());
    let (trials, mut effort) = (hideable(stored, trials)?, 12);
    for (at, k) in Efforts::KS.into_iter().enumerate() {
        effort = effort.max(k / 3);
        loop {
            let (recall, error) = measure(stored, source, &trials, k, effort)?;
            progress.advance(0.0)?;
            (header.efforts[at], header.recalls[at]) = (effort as u32, recall as f32);
            if recall - DEVIATIONS * error >= TARGET || effort >= header.rows as usize {
                break;
            }
            let growth = if recall < 0.9 || effort > 8 * k + 64 { 1.5 } else { 1.15 };
            effort = ((effort as f64 * growth) as usize).min(header.rows as usize);
        }
    }
    plan.seal(header, blob);
    Ok(())
}

/// Pairs trials with their nodes. Hiding an entry could cut off its island, as no real query does, so entries are left
/// out unless they are most of the trials.
fn hideable<'a>(stored: Stored, trials: &'a [Trial]) -> Result<Vec<(&'a Trial, u32)>, Error> {
    let links = stored.array(Part::Links);
    let all = trials.iter().map(|trial| Ok((trial, link(links.get(trial.row)?)[0])));
    let all = all.collect::<Result<Vec<_>, Error>>()?;
    let inner: Vec<_> = all.iter().copied().filter(|(_, node)| !stored.head.entries.contains(node)).collect();
    Ok(if 2 * inner.len() > all.len() { inner } else { all })
}

/// Returns the mean recall and its standard error. Duplicates count once, as they do in the trials' truth.
fn measure(
    stored: Stored,
    source: &Source,
    trials: &[(&Trial, u32)],
    k: usize,
    effort: usize,
) -> Result<(f64, f64), Error> {
    let recalls = trials.par_iter().with_min_len(32).map_init(Scratch::default, |scratch, &(trial, node)| {
        let request =
            Request { query: source.vector(trial.row), k, effort, settles: false, allowed: None, hidden: Some(node) };
        let found = search(stored, request, scratch)?;
        Ok(found.iter().filter(|found| found.distance <= trial.truth[k - 1].distance).count() as f64 / k as f64)
    });
    let recalls = recalls.collect::<Result<Vec<f64>, Error>>()?;
    let count = recalls.len() as f64;
    let mean = recalls.iter().sum::<f64>() / count;
    Ok((mean, recalls.iter().map(|recall| (recall - mean).powi(2)).sum::<f64>().sqrt() / count))
}
