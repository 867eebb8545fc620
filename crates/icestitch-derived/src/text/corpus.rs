//! The segments that hold the text of one version: those of the index, and new ones for the files that it lacks.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use foldhash::HashSet;
use icestitch_scan::{Column, Error, FileReader, Ids, Progress, Result, Rows};

use super::kind::Builder;
use super::piece::Piece;
use super::segment::Segment;
use crate::artifact::{ArtifactBuilder, Pieces};
use crate::host::{Host, View};
use crate::indexes::TEXT_BLOB;

/// A segment, and where its rows are in the table.
pub(super) struct Placed {
    pub(super) segment: Segment,
    /// The files of its piece: the number of each, and of its first row in the piece.
    files: Arc<[(usize, u64)]>,
    /// The number in the piece of its own first row.
    first: u64,
    /// Absent if all rows are.
    pub(super) live: Option<BooleanBuffer>,
    /// The live rows that have a word, and all their words.
    pub(super) totals: (u64, u64),
}

impl Placed {
    /// The file and the position of a row.
    pub(super) fn place(&self, row: u32) -> (usize, u64) {
        let row = self.first + u64::from(row);
        let (file, first) = self.files[self.files.partition_point(|(_, first)| *first <= row) - 1];
        (file, row - first)
    }

    /// A bit for each of its rows, given some rows of each file of the table.
    pub(super) fn mask<'a>(&self, of_file: impl Fn(usize) -> Option<&'a Rows>) -> BooleanBuffer {
        let own = self.first..self.first + self.segment.lengths.len() as u64;
        let mut mask = BooleanBufferBuilder::new(self.segment.lengths.len());
        let ends = self.files.iter().skip(1).map(|(_, first)| *first).chain([u64::MAX]);
        for ((file, first), end) in
            self.files.iter().zip(ends).filter(|((_, first), end)| *first < own.end && own.start < *end)
        {
            let part = own.start.max(*first) - first..own.end.min(end) - first;
            match of_file(*file) {
                Some(rows) => mask.append_buffer(&rows.slice(part).bits()),
                None => mask.append_n((part.end - part.start) as usize, false),
            }
        }
        mask.finish()
    }
}

fn place(view: &View, piece: &Arc<Piece>, numbers: &[usize]) -> Result<Vec<Placed>> {
    let (all, mut rows) = (view.files()?, 0);
    let start = |number: &usize| {
        rows += all[*number].rows();
        (*number, rows - all[*number].rows())
    };
    let (files, mut before): (Arc<[_]>, _) = (numbers.iter().map(start).collect(), 0);
    let segments: Vec<_> = piece
        .segments
        .iter()
        .map(|listed| {
            before += u64::from(listed.rows);
            (listed, before - u64::from(listed.rows))
        })
        .collect();
    if before != rows {
        return Err(Error::corrupt(&piece.path, "a piece of a text index has other rows than its files"));
    }
    let live =
        view.readers().map(numbers, |number| Ok((*number, FileReader::new(view.clone(), &all[*number]).live()?)))?;
    let live: foldhash::HashMap<usize, Rows> = live.into_iter().collect();
    view.readers().map(&segments, |(listed, first)| {
        let placed = Placed {
            segment: Segment::open(piece, listed)?,
            files: Arc::clone(&files),
            first: *first,
            live: None,
            totals: (0, 0),
        };
        let mask = placed.mask(|file| live.get(&file));
        let lengths = mask.set_indices().map(|row| u64::from(placed.segment.lengths[row]));
        let totals = lengths.fold((0, 0), |(rows, words), length| (rows + u64::from(length > 0), words + length));
        Ok(Placed { live: Some(mask).filter(|mask| mask.count_set_bits() < mask.len()), totals, ..placed })
    })
}

/// The segments of a column's index, and the files that it does not cover.
pub(super) fn stored(view: &View, column: &Column) -> Result<(Vec<Placed>, Vec<usize>)> {
    let Some(entry) = view.artifact(TEXT_BLOB, &column.id().to_string())? else {
        return Ok((Vec::new(), (0..view.files()?.len()).collect()));
    };
    let pieces = Pieces::new(view, &entry, &entry.fields)?;
    let placed = view.readers().map(&pieces.of(column.id()), |piece| {
        let Some(files) = &piece.files else { return Ok(Vec::new()) };
        let (path, start) = (&pieces.directory.parts[piece.part].path, piece.span.range().start);
        let file = view.storage().open(path)?;
        let is_mapped = file.is_local();
        let fetch = move |ranges: &[Range<u64>]| {
            let shifted = ranges.iter().map(|range| start.saturating_add(range.start)..start.saturating_add(range.end));
            Ok(file.ranges(&shifted.collect::<Vec<_>>())?)
        };
        place(view, &Piece::open(path, piece.span.bytes(), is_mapped, Box::new(fetch))?, files)
    })?;
    Ok((placed.into_iter().flatten().collect(), pieces.uncovered(&entry.fields)))
}

/// Segments in memory for some files. With `only`, they hold no other words, and so stay small.
pub(super) fn scanned(
    host: &Arc<dyn Host>,
    view: &View,
    column: &Column,
    files: &[usize],
    only: Option<Arc<HashSet<String>>>,
) -> Result<Vec<Placed>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let (layout, all) = (view.clone().layout(&Ids::from_iter([column.id()]))?, view.files()?);
    layout.start_read(host.reporter())?;
    let progress = Progress::start(host.observer(), "search", Some(files.iter().map(|file| all[*file].rows()).sum()));
    let mut builder = Box::new(Builder::new(only));
    for file in files.iter().map(|number| &all[*number]) {
        let reader = FileReader::new(view.clone(), file);
        for window in reader.bind(&layout.sources(file, std::slice::from_ref(column)))?.stream(reader.all_rows()) {
            let window = window?;
            builder.add(&window.columns[0])?;
            progress.advance(window.rows.count())?;
        }
    }
    place(view, &Piece::in_memory(builder.finish()?.into())?, files)
}
