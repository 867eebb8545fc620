//! BM25, with the statistics of all live rows.
//!
//! The clauses are taken from the rarest to the commonest. Once those that are left could not lift a new row among the
//! best, they are looked up only for the rows that are still in the running.

use arrow::buffer::BooleanBuffer;
use icestitch_scan::{Result, Workers};
use tantivy::postings::{BlockSegmentPostings, Postings, SegmentPostings};
use tantivy::{DocSet, TERMINATED};

use super::corpus::Placed;
use super::query::{Clause, Role};

const K1: f64 = 1.2;
const B: f64 = 0.75;
/// Keeps the rows that may tie with the last one once their scores are rounded.
const MARGIN: f64 = 1.0 - 1e-6;
/// Fewer postings are not worth another thread.
const MANY_POSTINGS: u64 = 1 << 16;

/// The rows that have a clause, and how often each does.
enum Matches {
    Word(Box<BlockSegmentPostings>),
    Listed(Vec<(u32, u32)>),
}

impl Matches {
    fn for_each(&self, mut visit: impl FnMut(u32, u32)) {
        let mut postings = match self {
            Self::Listed(rows) => return rows.iter().for_each(|(row, times)| visit(*row, *times)),
            Self::Word(postings) => postings.clone(),
        };
        while !postings.docs().is_empty() {
            postings.docs().iter().zip(postings.freqs()).for_each(|(row, times)| visit(*row, *times));
            postings.advance();
        }
    }

    /// Tells how often each of some rows has it, if they are asked for in ascending order.
    fn seeker(&self) -> impl FnMut(u32) -> u32 {
        let mut postings = if let Self::Word(postings) = self { Some(postings.clone()) } else { None };
        move |row| match (&mut postings, self) {
            (Some(postings), _) => {
                let at = postings.seek(row);
                if postings.doc(at) == row { postings.freq(at) } else { 0 }
            }
            (_, Self::Listed(rows)) => rows.binary_search_by_key(&row, |found| found.0).map_or(0, |at| rows[at].1),
            _ => 0,
        }
    }

    fn count(&self, live: Option<&BooleanBuffer>) -> u64 {
        match (self, live) {
            (Self::Word(postings), None) => postings.doc_freq().into(),
            _ => {
                let mut count = 0;
                self.for_each(|row, _| count += u64::from(live.is_none_or(|live| live.value(row as usize))));
                count
            }
        }
    }
}

fn phrase(mut words: Vec<SegmentPostings>) -> Vec<(u32, u32)> {
    let (mut found, mut row, mut starts, mut places) = (Vec::new(), 0, Vec::new(), Vec::new());
    while row != TERMINATED {
        let reached =
            words.iter_mut().fold(row, |row, word| if word.doc() < row { word.seek(row) } else { word.doc() });
        if std::mem::replace(&mut row, reached) != reached {
            continue;
        }
        words[0].positions(&mut starts);
        for (word, distance) in words[1..].iter_mut().zip(1..) {
            word.positions(&mut places);
            starts.retain(|start| places.binary_search(&(start + distance)).is_ok());
        }
        found.extend((!starts.is_empty()).then_some((row, starts.len() as u32)));
        row += 1;
    }
    found
}

/// A clause in one segment, with the live rows there that have each of its words.
fn look_up(placed: &Placed, clause: &Clause) -> Result<(Matches, Vec<u64>)> {
    let none = || Matches::Listed(Vec::new());
    let of_word =
        |word: &String| Ok(placed.segment.postings(word)?.map_or_else(none, |found| Matches::Word(Box::new(found))));
    let mut words = clause.words.iter().map(of_word).collect::<Result<Vec<_>>>()?;
    let counts: Vec<u64> = words.iter().map(|word| word.count(placed.live.as_ref())).collect();
    let matches = match words.pop() {
        Some(only) if words.is_empty() => only,
        _ if counts.contains(&0) => none(),
        _ => {
            let places =
                clause.words.iter().map(|word| placed.segment.places(word)).collect::<Result<Option<Vec<_>>>>()?;
            Matches::Listed(places.map(phrase).unwrap_or_default())
        }
    };
    Ok((matches, counts))
}

/// A score, and the file and the position of its row.
pub(super) type Hit = (f32, (usize, u64));

/// The best `k` rows. `passing` narrows those of a segment, and `waiting` are the workers for reads of remote segments.
pub(super) fn best(
    segments: &[&Placed],
    clauses: &[Clause],
    k: usize,
    passing: impl Fn(&Placed) -> Option<BooleanBuffer> + Sync,
    waiting: Option<Workers>,
) -> Result<Vec<Hit>> {
    let alone = Workers { width: 1, ..Workers::computing() };
    let has_phrase = clauses.iter().any(|clause| clause.words.len() > 1);
    let pairs: Vec<_> =
        segments.iter().flat_map(|placed| clauses.iter().map(move |clause| (*placed, clause))).collect();
    let workers = waiting.unwrap_or(if has_phrase { Workers::computing() } else { alone });
    let found = workers.map(&pairs, |(placed, clause)| look_up(placed, clause))?;
    let (rows, words) = segments.iter().fold((0, 0), |all, placed| (all.0 + placed.totals.0, all.1 + placed.totals.1));
    let weight = |(number, clause): (usize, &Clause)| {
        let having = |word: usize| {
            found.iter().skip(number).step_by(clauses.len()).map(|(_, counts)| counts[word]).sum::<u64>() as f64
        };
        let rarity = (0..clause.words.len())
            .map(having)
            .map(|having| (1.0 + (rows as f64 - having + 0.5) / (having + 0.5)).ln());
        (number, rarity.sum::<f64>() * f64::from(clause.times) * (K1 + 1.0))
    };
    let mut weights: Vec<_> =
        clauses.iter().enumerate().filter(|(_, clause)| clause.role != Role::Excluded).map(weight).collect();
    weights.sort_by(|a, b| b.1.total_cmp(&a.1));
    let ranking = Ranking { clauses, weights, mean_length: words as f64 / rows.max(1) as f64, k };
    let is_large = found.iter().flat_map(|(_, counts)| counts).sum::<u64>() >= MANY_POSTINGS;
    let work: Vec<_> = segments.iter().zip(found.chunks(clauses.len().max(1))).collect();
    let rank = |(placed, found): &(&&Placed, &[_])| {
        Ok(ranking.of_segment(placed, found, passing(placed).or_else(|| placed.live.clone())))
    };
    let mut hits = if is_large { Workers::computing() } else { alone }.map(&work, rank)?.concat();
    hits.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    hits.truncate(k);
    Ok(hits)
}

struct Ranking<'a> {
    clauses: &'a [Clause],
    /// The number of each clause that scores, and the most that it can give, highest first.
    weights: Vec<(usize, f64)>,
    mean_length: f64,
    k: usize,
}

impl Ranking<'_> {
    /// At least the best `k` of the `allowed` rows, and all that tie with those.
    fn of_segment(
        &self,
        placed: &Placed,
        found: &[(Matches, Vec<u64>)],
        mut allowed: Option<BooleanBuffer>,
    ) -> Vec<Hit> {
        let lengths = &placed.segment.lengths;
        for (clause, (matches, _)) in self.clauses.iter().zip(found).filter(|(clause, _)| clause.role != Role::Optional)
        {
            let mut bits = vec![0u64; lengths.len().div_ceil(64)];
            matches.for_each(|row, _| bits[row as usize / 64] |= 1 << (row % 64));
            let having = BooleanBuffer::new(arrow::buffer::Buffer::from_vec(bits), 0, lengths.len());
            let kept = if clause.role == Role::Required { having } else { !&having };
            allowed = Some(allowed.map_or_else(|| kept.clone(), |allowed| &allowed & &kept));
        }
        let per_word = K1 * B / self.mean_length;
        let share = |row: u32, times: u32| {
            f64::from(times) / (f64::from(times) + K1 * (1.0 - B) + per_word * f64::from(lengths[row as usize]))
        };
        let (mut running, mut least) = (Vec::<(u32, f64)>::new(), 0.0);
        for (done, (clause, weight)) in self.weights.iter().enumerate() {
            let (matches, left) =
                (&found[*clause].0, self.weights[done..].iter().map(|(_, weight)| weight).sum::<f64>());
            if left < least {
                running.retain(|(_, score)| score + left >= least);
                let mut times_in = matches.seeker();
                running.iter_mut().for_each(|(row, score)| *score += weight * share(*row, times_in(*row)));
            } else {
                let (earlier, mut next, later) = (std::mem::take(&mut running), 0, left - weight);
                matches.for_each(|row, times| {
                    while let Some(before) = earlier.get(next).filter(|before| before.0 < row) {
                        running.push(*before);
                        next += 1;
                    }
                    let known = earlier.get(next).filter(|same| same.0 == row).inspect(|_| next += 1);
                    let score = known.map_or(0.0, |same| same.1) + weight * share(row, times);
                    if score + later >= least && allowed.as_ref().is_none_or(|allowed| allowed.value(row as usize)) {
                        running.push((row, score));
                    }
                });
                running.extend(&earlier[next..]);
            }
            let mut leading: Vec<f64> =
                running.iter().map(|(_, score)| *score).filter(|score| *score >= least).collect();
            if leading.len() >= self.k {
                least = *leading.select_nth_unstable_by(self.k - 1, |a, b| b.total_cmp(a)).1 * MARGIN;
            }
        }
        running
            .into_iter()
            .filter(|(_, score)| *score >= least)
            .map(|(row, score)| (score as f32, placed.place(row)))
            .collect()
    }
}
