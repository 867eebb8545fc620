//! The values of a recipe that aggregates over other rows. Those of all stale files are computed at once, from the
//! rows that can have a say in them, and what exceeds the memory budget waits on disk.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::FieldRef;
use icestitch_input::{TypeOptions, storable_field};
use icestitch_scan::{
    BaseFile, Column, Compute, Error, FileKey, Filter, ReadContext, Result, Rows, Source, SourceMap, Stamp,
    WINDOW_BYTES, both, once,
};

use super::influence::{Line, Span, Tally, spans};
use super::nearby::Nearby;
use super::{Layout, words};
use crate::budget::most_window_bytes;
use crate::dialect::{Gather, WindowFormula};
use crate::version::{MainFile, View, ViewReader};

pub struct Whole {
    view: Arc<View>,
    expression: Box<dyn WindowFormula>,
    output: FieldRef,
    /// Every base file in scan order, with the sources of the inputs.
    files: Vec<(Arc<MainFile>, Vec<Source>)>,
    /// A digest of all the rows that go in.
    identity: Option<u128>,
    lines: Vec<Line>,
    /// For each file, whether its values are not stored. Until this is set, none are.
    stale: OnceLock<Vec<bool>>,
    of_stale: OnceLock<Option<Computed>>,
    of_all: OnceLock<Computed>,
}

struct Computed {
    /// For each file, its rows that went in and the number of those before them.
    files: Vec<Option<(Rows, u64)>>,
    /// The values of those rows in scan order.
    values: Gather,
}

impl Whole {
    /// `layout` must have been made for the inputs.
    pub fn new(layout: &Layout, expression: Box<dyn WindowFormula>) -> Result<Self> {
        let view = layout.view();
        let (mut files, mut tallies, mut identity) = (Vec::new(), Vec::new(), Some(0u128));
        for file in view.files()? {
            let sources = layout.of_file(file);
            let inputs: Vec<Source> = expression.inputs().iter().map(|input| sources.shown(input)).collect();
            let stamps = inputs.iter().map(|input| input.stamp(view.location(), file));
            let stamp = Stamp::of("inputs").with(Stamp::of_rows(view.location(), file)).with_all(stamps);
            let digest = stamp.map(|stamp| stamp.number());
            let is_proven = digest.is_some() && expression.inputs().iter().all(|input| sources.is_proven(input));
            identity = identity.zip(digest).map(|(total, digest)| total.wrapping_add(digest));
            tallies.push(Tally { digest: digest.unwrap_or(0), rows: file.rows(), unproven: u64::from(!is_proven) });
            files.push((Arc::clone(file), inputs));
        }
        let mut lines = vec![Line::point(&tallies)];
        for axis in expression.axes().iter().filter(|_| files.len() > 1) {
            let sources = files.iter().map(|(_, inputs)| &inputs[axis.input]);
            lines.push(Line::new(spans(view, &expression.inputs()[axis.input], sources)?, axis.reach, &tallies));
        }
        let types = TypeOptions { nanoseconds: view.metadata().format_version() >= 3 };
        let (output, (stale, of_stale, of_all)) =
            (Arc::new(storable_field(expression.output(), types)?), Default::default());
        Ok(Self { view: Arc::clone(view), output, expression, files, identity, lines, stale, of_stale, of_all })
    }

    pub(super) fn output(&self) -> &FieldRef {
        &self.output
    }

    fn number_of(&self, file: &FileKey) -> Option<usize> {
        self.files.binary_search_by(|(other, _)| other.key.cmp(file)).ok()
    }

    /// Each is of some files that hold every row which has a say in this one's values. That of the fewest comes first.
    pub(super) fn stamps(&self, file: &BaseFile) -> Vec<String> {
        let Some(number) = self.number_of(&file.key) else { return Vec::new() };
        let mut near: Vec<Tally> = self.lines.iter().map(|line| line.near(number)).collect();
        near.sort_by_key(|tally| tally.rows);
        near.into_iter().filter_map(Tally::stamp).collect()
    }

    pub(super) fn expect_reads_of(&self, is_stale: impl Fn(&BaseFile) -> bool) {
        self.stale.get_or_init(|| self.files.iter().map(|(file, _)| is_stale(file)).collect());
    }

    pub(super) fn is_stale_in(&self, file: &BaseFile) -> bool {
        self.stale.get().zip(self.number_of(&file.key)).is_none_or(|(stale, number)| stale[number])
    }

    /// One file's share of the values.
    pub fn source(self: &Arc<Self>, file: &BaseFile) -> Source {
        let share =
            Share { whole: Arc::clone(self), file: file.key.clone(), rows: Stamp::of_rows(self.view.location(), file) };
        Source::Computed(Vec::new(), Arc::new(share))
    }

    pub(super) fn compute_stale(&self) -> Result<()> {
        let first = self.stale.get().and_then(|stale| stale.iter().position(|is_stale| *is_stale));
        first.map_or(Ok(()), |file| self.computed_for(file).map(drop))
    }

    fn computed_for(&self, file: usize) -> Result<&Computed> {
        if let Some(stale) = self.stale.get().filter(|stale| stale[file]) {
            let narrowly = || {
                let (context, nearby) = (self.context(stale), self.nearby(stale)?);
                if nearby.is_none() && !context.contains(&false) {
                    return Ok(None);
                }
                match self.compute(&context, &|file| nearby.as_ref().filter(|_| !stale[file])) {
                    // Rows at the edge have only a part of their frames, and the expression may fail on that.
                    Err(Error::Input(_)) => Ok(None),
                    computed => computed.map(Some),
                }
            };
            if let Some(computed) = once(&self.of_stale, narrowly)? {
                return Ok(computed);
            }
        }
        once(&self.of_all, || self.compute(&vec![true; self.files.len()], &|_| None))
    }

    /// For each file, whether the values of the `stale` ones may depend on it.
    fn context(&self, stale: &[bool]) -> Vec<bool> {
        let mut hulls = vec![None::<Span>; self.lines.len()];
        for file in (0..stale.len()).filter(|file| stale[*file]) {
            let best = (0..self.lines.len()).min_by_key(|line| self.lines[*line].near(file).rows).unwrap_or(0);
            let span = self.lines[best].surroundings(file);
            let hull = hulls[best].get_or_insert(span.clone());
            *hull = *hull.start().min(span.start())..=*hull.end().max(span.end());
        }
        let spans = || self.lines.iter().zip(&hulls).filter_map(|(line, hull)| Some((line, hull.as_ref()?)));
        (0..stale.len()).map(|file| spans().any(|(line, hull)| line.overlaps(file, hull))).collect()
    }

    /// What the other files' rows must pass to be within reach of the `stale` ones, if that may leave many out.
    fn nearby(&self, stale: &[bool]) -> Result<Option<Filter>> {
        let stale: Vec<usize> = (0..stale.len()).filter(|file| stale[*file]).collect();
        let rows = |file: usize| self.files[file].0.rows();
        if 2 * stale.iter().copied().map(rows).sum::<u64>() > (0..self.files.len()).map(rows).sum() {
            return Ok(None);
        }
        let (mut spans, mut keys) = (Vec::new(), Vec::new());
        for (axis, line) in self.expression.axes().iter().zip(&self.lines[1..]) {
            let (column, around) =
                (&self.expression.inputs()[axis.input], stale.iter().map(|file| line.surroundings(*file)));
            let hull = around.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()));
            spans.extend(hull.and_then(|hull| Nearby::within(column, &hull)));
            if axis.reach == [0, 0] && Nearby::can_match(column) {
                let read = |file: &usize| {
                    let (reader, mut found) = (self.reader(*file), foldhash::HashSet::default());
                    for window in reader.bind(&self.files[*file].1[axis.input..=axis.input])?.stream(reader.live()?) {
                        found.extend(words(&window?.columns[0])?);
                    }
                    Ok(found)
                };
                keys.push(Nearby::among(
                    column,
                    self.view.readers().map(&stale, read)?.into_iter().flatten().collect(),
                ));
            }
        }
        Ok(spans.into_iter().chain(keys).reduce(both))
    }

    fn reader(&self, file: usize) -> ViewReader {
        ViewReader::new(&self.view, &self.files[file].0)
    }

    /// Computes the live rows of the `chosen` files that pass their file's filter.
    fn compute<'a>(&self, chosen: &[bool], filter: &(dyn Fn(usize) -> Option<&'a Filter> + Sync)) -> Result<Computed> {
        let numbers: Vec<usize> = (0..chosen.len()).filter(|file| chosen[*file]).collect();
        let live = self.view.readers().map(&numbers, |number| self.passing(&self.reader(*number), filter(*number)))?;
        let open = |part: usize| {
            let stream = self.reader(numbers[part]).bind(&self.files[numbers[part]].1)?.stream(live[part].clone());
            Ok(stream.in_windows_of(WINDOW_BYTES.min(most_window_bytes())))
        };
        let values = self.expression.evaluate(live.len(), &open, self.view.readers(), &self.output)?;
        let (mut files, mut before) = (vec![None; chosen.len()], 0);
        for (number, rows) in numbers.into_iter().zip(live) {
            let count = rows.count();
            files[number] = Some((rows, before));
            before += count;
        }
        Ok(Computed { files, values })
    }
}

/// Where the inputs are.
impl SourceMap for Whole {
    fn sources(&self, file: &BaseFile, columns: &[Column]) -> Vec<Source> {
        let place = |column: &Column| self.expression.inputs().iter().position(|input| input.id() == column.id());
        let source = |column| Some(self.files[self.number_of(&file.key)?].1[place(column)?].clone());
        columns.iter().filter_map(source).collect()
    }
}

struct Share {
    whole: Arc<Whole>,
    file: FileKey,
    /// The stamp of the file's rows.
    rows: String,
}

impl Compute for Share {
    fn compute(&self, _: &[ArrayRef], rows: &Rows) -> Result<ArrayRef> {
        let foreign = || Error::internal("a file of another version was read");
        let number = self.whole.number_of(&self.file).ok_or_else(foreign)?;
        let Computed { files, values } = self.whole.computed_for(number)?;
        let (live, before) = files[number].as_ref().ok_or_else(foreign)?;
        let (first, near) = (before + live.slice(0..rows.range().start).count(), live.slice(rows.range()));
        let values = values(first..first + near.count())?;
        if rows.bits() == near.bits() {
            return Ok(values);
        }
        let near: Vec<u64> = near.positions().collect();
        let places: UInt64Array = rows.positions().map(|at| near.binary_search(&at).ok().map(|at| at as u64)).collect();
        Ok(arrow::compute::take(&values, &places, None)?)
    }

    fn identity(&self) -> Option<String> {
        Some(format!("share {:032x} {}", self.whole.identity?, self.rows))
    }
}
