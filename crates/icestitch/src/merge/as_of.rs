//! Gives each row the latest values that were known at its time.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatchReader;
use arrow::datatypes::Schema;
use icestitch_derived::Staging;
use icestitch_iceberg::{
    Dealt, Handle, Hits, Runs, RunsBuilder, Selector, Timeline, Tolerance, ViewReader, budget, describe_key, in_slices,
    read_ahead,
};
use icestitch_input::{match_names, with_decoded_extensions};
use icestitch_scan::{Columns, Error, Progress, ReadContext, Result, Rows, SourceMap, Workers, only_chunk, pick};

use super::input::Shape;
use super::{Merged, commit_merge, synced_shape};
use crate::update::{Overwriting, Written};

/// About what the values of one step take.
const STEP_BYTES: u64 = 4 << 20;
/// What a row of the data takes in memory beside its values, while it is sorted and looked up.
const ROW_BYTES: u64 = 64;

/// How [`Table::merge_as_of`](crate::Table::merge_as_of) matches rows.
#[derive(Clone, Debug)]
#[must_use]
pub struct AsOf {
    on: Option<Vec<String>>,
    times: [String; 2],
    tolerance: Option<Tolerance>,
}

impl AsOf {
    /// A row takes values whose column `seen` in the data is not after its own column `at`.
    pub fn new(at: impl Into<String>, seen: impl Into<String>) -> Self {
        Self { on: None, times: [at.into(), seen.into()], tolerance: None }
    }

    /// The columns that must be equal, which may be none. The default is the table's key.
    pub fn on(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { on: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Takes no values that are older than this.
    pub fn tolerance(self, tolerance: Tolerance) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// The data's columns, with its time under the name of the table's, so that it counts as one more key.
    fn renamed(&self, given: &Schema) -> Result<Schema> {
        let ([at, seen], mut fields) = (&self.times, given.fields().to_vec());
        let find =
            |name: &String| Result::<_>::Ok(match_names([name], given.fields().iter().map(|field| field.name()))?[0]);
        let place =
            find(seen)?.ok_or_else(|| Error::data(format!("the data has no column {seen:?} to take times from")))?;
        if find(at)?.is_some_and(|other| other != place) {
            return Err(Error::data(format!(
                "the data's column {at:?} would replace the times of the rows; leave it out, or rename it"
            )));
        }
        fields[place] = Arc::new(given.field(place).clone().with_name(at));
        Ok(Schema::new(fields))
    }
}

pub(crate) fn merge_as_of(table: &Handle, data: impl RecordBatchReader, as_of: &AsOf) -> Result<Merged> {
    let (view, data) = (table.writable_view()?, with_decoded_extensions(data)?);
    let mut on = as_of.on.clone().or(Some(view.key_names()).filter(|key| !key.is_empty())).ok_or_else(|| {
        Error::argument("the table has no key; name the columns to match rows by with `on`, which may be none")
    })?;
    let time = view.column_or_member(&as_of.times[0])?;
    on.retain(|name| !view.column_or_member(name).is_ok_and(|key| key.id() == time.id()));
    on.push(as_of.times[0].clone());
    let (view, mut shape) = synced_shape(table, view, &as_of.renamed(&data.schema())?, &on)?;
    shape.keep_times_exact(&as_of.times[1]);
    let mut timeline = Timeline::new(&shape.keys[on.len() - 1], as_of.tolerance)?;
    let runs = read(table, data, &shape, &mut timeline)?;
    let repeated = |[first, second]: [u64; 2]| {
        let (run, row) = runs.locate(first);
        match runs.run(run).and_then(|rows| describe_key(&shape.keys, &rows.columns()[..on.len()], row as usize)) {
            Ok(key) => Error::data(format!(
                "rows {} and {} of the data both have {key}; keep one row for each key and time",
                first + 1,
                second + 1
            )),
            Err(error) => error,
        }
    };
    let selector = Arc::new(Selector::for_read(table.reporter(), &view, None, &shape.keys)?);
    let (files, columns) = (selector.files()?, Vec::from_iter(on.len()..shape.schema.fields().len()));
    let (writer, staging) = (Overwriting::new(&view, &shape.targets, &shape.fixed)?, Staging::new(view.storage()));
    let (keys, all) = (shape.keys.clone(), files.clone());
    let open = move |number: usize| {
        let reader = ViewReader::new(&selector.view, &all[number]);
        Ok((reader.bind(&selector.layout.sources(&all[number], &keys))?, reader.live()?))
    };
    if runs.bytes + ROW_BYTES * runs.rows() > budget().map_err(Error::argument)? as u64 / 4 {
        let hits = Hits::default();
        timeline.join(read_ahead(&view, files.len(), open), &repeated, |found| hits.add(&runs, found))?;
        let matches = hits.finish(&runs, &files)?;
        let written =
            writer.write_all(table, &files, (&matches, &Dealt::new(&files, &runs, &columns, &matches)?), &staging)?;
        return commit_merge(table, (&view, &shape, &files), written, staging, matches.unmatched);
    }
    let (find, used) =
        (timeline.in_memory(&repeated)?, Vec::from_iter((0..runs.rows()).map(|_| AtomicBool::new(false))));
    let values = (0..runs.count())
        .map(|run| Ok(runs.run(run)?.project(&columns)?.columns().to_vec()))
        .collect::<Result<Vec<_>>>()?;
    let (step, progress) = (
        (STEP_BYTES * runs.rows() / runs.bytes.max(1)).max(1) as usize,
        Progress::start(table.observer(), "merge", None),
    );
    let parts = Workers::computing().map(&Vec::from_iter(0..files.len()), |&number| {
        let (keys, live) = open(number)?;
        let of_group = |group: &Rows| {
            keys.stream(group.clone()).map(|window| progress.advance(0).and(find(&window?))).collect::<Result<Vec<_>>>()
        };
        let hits = view.readers().map(&keys.groups(&live)?, of_group)?;
        let matched = Rows::of(live.range(), hits.iter().flatten().flatten().map(|hit| hit.position.into()));
        let steps = hits.iter().flatten().flat_map(|hits| hits.chunks(step)).map(|hits| {
            let places =
                hits.iter().inspect(|hit| used[hit.row as usize].store(true, Relaxed)).map(|hit| runs.locate(hit.row));
            let (rows, columns) =
                only_chunk(pick(&values, &places.map(|(run, row)| (run, row as usize)).collect::<Vec<_>>())?)?;
            Ok((columns, rows.len() as u64))
        });
        if matched.is_empty() {
            Ok(Written::default())
        } else {
            writer.write(&files[number], &matched, steps, &staging, &progress)
        }
    })?;
    let mut written = Written::default();
    parts.into_iter().for_each(|part| written.add(part));
    let unmatched = used.iter().filter(|is_used| !is_used.load(Relaxed)).count() as u64;
    commit_merge(table, (&view, &shape, &files), written, staging, unmatched)
}

fn read(table: &Handle, data: impl RecordBatchReader, shape: &Shape, timeline: &mut Timeline) -> Result<Runs> {
    let (mut runs, mut rows, progress) =
        (RunsBuilder::new(Arc::clone(&shape.schema)), 0, Progress::start(table.observer(), "read", None));
    for given in data {
        for given in in_slices(&given.map_err(Error::from_stream)?) {
            let (columns, count) = (shape.conform(&given, rows)?, given.num_rows() as u64);
            timeline.add(&columns[..shape.keys.len()])?;
            runs.push(columns, count)?;
            rows += count;
            progress.advance(count)?;
        }
    }
    runs.finish()
}
