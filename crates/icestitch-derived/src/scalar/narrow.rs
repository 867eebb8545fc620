//! Gives a filter the candidates that scalar indexes find for it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;
use icestitch_scan::{BaseFile, Column, Error, FileKey, Filter, OnceMap, Reporter, Result, RowFilter};
use icestitch_schema::{Comparison, Predicate, Type};
use icestitch_storage::{File, Storage};
use parking_lot::Mutex;

use super::key::{MOST_KEY_BYTES, cut, sort_key};
use super::kind::scalar_index_on;
use super::run::{KeyRange, SortedRun};
use crate::artifact::{Directory, Piece, Pieces};
use crate::host::{TableView, View};
use crate::stats::or_warning;

/// The same filter, with [candidates](RowFilter::candidates) wherever the scalar indexes of `view` can tell them.
///
/// `reporter` is told of a damaged index.
pub fn with_indexes(view: &Arc<dyn TableView>, filter: Filter, reporter: Option<&Reporter>) -> Result<Filter> {
    Ok(match Probe::of(view, filter.predicate(), reporter)? {
        Some(probe) => Arc::new(Indexed { filter, probe, reporter: reporter.cloned() }),
        None => filter,
    })
}

/// Whether a field has a scalar index.
pub fn has_scalar_index(view: &Arc<dyn TableView>, field_id: i32) -> Result<bool> {
    Ok(scalar_index_on(view, field_id)?.is_some())
}

struct Indexed {
    filter: Filter,
    probe: Probe,
    reporter: Option<Reporter>,
}

impl RowFilter for Indexed {
    fn inputs(&self) -> &[Column] {
        self.filter.inputs()
    }

    fn passes(&self, inputs: &[ArrayRef], rows: u64) -> Result<BooleanBuffer> {
        self.filter.passes(inputs, rows)
    }

    fn parts(&self) -> Vec<Filter> {
        self.filter.parts()
    }

    fn predicate(&self) -> &Predicate {
        self.filter.predicate()
    }

    fn candidates(&self, file: &BaseFile) -> Result<Option<Vec<u64>>> {
        self.probe.positions(file, self.reporter.as_ref())
    }

    fn reads_clock(&self) -> bool {
        self.filter.reads_clock()
    }

    fn can_vary(&self) -> bool {
        self.filter.can_vary()
    }
}

/// The fresh runs of one index. The version keeps it, so it must not keep the version.
struct Runs {
    column: Column,
    storage: Storage,
    directory: Arc<Directory>,
    /// Each with the rows of its files.
    runs: Vec<(Piece, u64)>,
    /// The run that covers a file, and the number there of the file's first row.
    by_file: HashMap<FileKey, (usize, u64)>,
    opened: OnceMap<usize, File>,
}

impl Runs {
    fn of(view: &View, field_id: i32, reporter: Option<&Reporter>) -> Result<Option<Arc<Self>>> {
        let known = view.cache().of::<OnceMap<i32, Self>>();
        if let Some(runs) = known.known(&field_id) {
            return Ok(Some(runs));
        }
        let Some((entry, column)) = scalar_index_on(view, field_id)?.zip(view.column_by_id(field_id)?) else {
            return Ok(None);
        };
        let Some(pieces) = usable(reporter, &column, Pieces::new(view, &entry, &entry.fields))? else {
            return Ok(None);
        };
        let (mut runs, mut by_file) = (Vec::new(), HashMap::default());
        for piece in pieces.of(field_id) {
            let mut rows = 0;
            for file in piece.files.iter().flatten().map(|file| &pieces.present.files[*file]) {
                by_file.insert(file.key.clone(), (runs.len(), rows));
                rows += file.rows();
            }
            runs.push((piece, rows));
        }
        let (storage, directory) = (view.storage().clone(), pieces.directory);
        Ok(Some(known.keep(field_id, Self { column, storage, directory, runs, by_file, opened: OnceMap::default() })))
    }

    fn find(&self, run: usize, ranges: &[KeyRange]) -> Result<Option<Vec<u64>>> {
        let (Piece { part, span, .. }, rows) = &self.runs[run];
        let (path, start) = (&self.directory.parts[*part].path, span.range().start);
        let file = self.opened.get(part, || Ok(self.storage.open(path)?))?;
        let fetch = |ranges: &[Range<u64>]| {
            let shifted = ranges.iter().map(|range| start.saturating_add(range.start)..start.saturating_add(range.end));
            Ok(file.ranges(&shifted.collect::<Vec<_>>())?)
        };
        match SortedRun::open(path, span.bytes(), &fetch)? {
            run if run.rows == *rows => run.find(ranges),
            _ => Err(Error::corrupt(path, "a run has other rows than its files")),
        }
    }
}

fn usable<T>(reporter: Option<&Reporter>, column: &Column, outcome: Result<T>) -> Result<Option<T>> {
    or_warning(
        reporter,
        &format!("the index on {:?}", column.name()),
        "The result is right, and `refresh` builds it again",
        outcome,
    )
}

/// The part of a predicate that indexes can answer.
enum Probe {
    Ranges(Lookup),
    All(Vec<Probe>),
    Any(Vec<Probe>),
}

struct Lookup {
    runs: Arc<Runs>,
    /// They ascend, and do not overlap.
    ranges: Vec<KeyRange>,
    /// By run. The files of one wait for each other, so that it is read once.
    found: Vec<Mutex<Option<Option<Vec<u64>>>>>,
}

impl Probe {
    fn of(view: &View, predicate: &Predicate, reporter: Option<&Reporter>) -> Result<Option<Self>> {
        let (Predicate::And(parts) | Predicate::Or(parts)) = predicate else {
            let Some(runs) = predicate.field_id().map_or(Ok(None), |id| Runs::of(view, id, reporter))? else {
                return Ok(None);
            };
            let found = runs.runs.iter().map(|_| Mutex::default()).collect();
            let ranges = key_ranges(predicate, &runs.column.field().field_type);
            return Ok(ranges.map(|ranges| Self::Ranges(Lookup { runs, ranges: joined(ranges), found })));
        };
        let (is_and, mut probes) = (matches!(predicate, Predicate::And(_)), Vec::new());
        for part in parts {
            match Self::of(view, part, reporter)? {
                None if is_and => {}
                None => return Ok(None),
                Some(Self::All(inner)) if is_and => inner.into_iter().for_each(|probe| probe.add_to(&mut probes, true)),
                Some(probe) => probe.add_to(&mut probes, is_and),
            }
        }
        Ok(match probes.len() {
            0 | 1 => probes.pop(),
            _ => Some(if is_and { Self::All(probes) } else { Self::Any(probes) }),
        })
    }

    /// Tests of one column become one, since each end of a narrow range is far too wide alone.
    fn add_to(self, probes: &mut Vec<Self>, is_and: bool) {
        let Self::Ranges(more) = self else { return probes.push(self) };
        let same = probes.iter_mut().find_map(|probe| match probe {
            Self::Ranges(known) if Arc::ptr_eq(&known.runs, &more.runs) => Some(known),
            _ => None,
        });
        match same {
            Some(known) if is_and => known.ranges = common(&known.ranges, &more.ranges),
            Some(known) => known.ranges = joined([std::mem::take(&mut known.ranges), more.ranges].concat()),
            None => probes.push(Self::Ranges(more)),
        }
    }

    fn positions(&self, file: &BaseFile, reporter: Option<&Reporter>) -> Result<Option<Vec<u64>>> {
        let each =
            |probes: &[Self]| probes.iter().map(|probe| probe.positions(file, reporter)).collect::<Result<Vec<_>>>();
        Ok(match self {
            Self::Ranges(Lookup { runs, ranges, found }) => {
                let Some(&(run, first)) = runs.by_file.get(&file.key) else { return Ok(None) };
                let mut found = found[run].lock();
                let rows = match &mut *found {
                    Some(rows) => rows,
                    none => none.insert(usable(reporter, &runs.column, runs.find(run, ranges))?.flatten()),
                };
                rows.as_ref().map(|rows| {
                    let [start, end] = [first, first + file.rows()].map(|end| rows.partition_point(|row| *row < end));
                    rows[start..end].iter().map(|row| row - first).collect()
                })
            }
            Self::All(probes) => each(probes)?.into_iter().flatten().reduce(|mut all, more| {
                all.retain(|position| more.binary_search(position).is_ok());
                all
            }),
            Self::Any(probes) => each(probes)?.into_iter().collect::<Option<Vec<_>>>().map(|parts| {
                let mut all = parts.concat();
                all.sort_unstable();
                all.dedup();
                all
            }),
        })
    }
}

/// Ranges that hold the key of every value that passes a single test.
fn key_ranges(test: &Predicate, field_type: &Type) -> Option<Vec<KeyRange>> {
    let above = |mut prefix: Vec<u8>| {
        prefix.resize(MOST_KEY_BYTES, u8::MAX);
        prefix
    };
    let point = |value| sort_key(value, field_type).map(|key| (key.clone(), key));
    Some(vec![match test {
        Predicate::In { values, .. } => return values.iter().map(point).collect(),
        Predicate::Compare { op: Comparison::Eq, value, .. } => point(value)?,
        Predicate::Compare { op: Comparison::Lt | Comparison::LtEq, value, .. } => {
            (Vec::new(), sort_key(value, field_type)?)
        }
        Predicate::Compare { op: Comparison::Gt | Comparison::GtEq, value, .. } => {
            (sort_key(value, field_type)?, above(Vec::new()))
        }
        Predicate::StartsWith { prefix, .. } if *field_type == Type::String => {
            (cut(prefix.as_bytes()).into(), above(prefix.as_bytes().into()))
        }
        _ => return None,
    }])
}

fn joined(mut ranges: Vec<KeyRange>) -> Vec<KeyRange> {
    ranges.sort();
    ranges.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        if overlaps && next.1 > kept.1 {
            kept.1 = std::mem::take(&mut next.1);
        }
        overlaps
    });
    ranges
}

fn common(one: &[KeyRange], other: &[KeyRange]) -> Vec<KeyRange> {
    let overlaps = one.iter().flat_map(|(least, most)| {
        let near =
            other[other.partition_point(|range| range.1 < *least)..].iter().take_while(move |range| range.0 <= *most);
        near.map(move |range| (least.max(&range.0).clone(), most.min(&range.1).clone()))
    });
    overlaps.collect()
}
