//! Where each column of each base file is, and so which of its rows pass a filter.

use icestitch_schema::ColumnStats;

use super::{BoundFilter, FileReader, Filter, Rows, Source};
use crate::base::BaseFile;
use crate::column::Column;
use crate::error::Result;
use crate::observer::Reporter;

/// Picks a source for each column of each base file. By default it is the base file itself.
pub trait SourceMap: Send + Sync {
    /// The source of each column, which must be among those that the map was made for.
    fn sources(&self, file: &BaseFile, columns: &[Column]) -> Vec<Source> {
        columns.iter().map(|column| Source::of_main(file, column.top_level()).narrowed_to(column)).collect()
    }

    /// Whether some values of the field may come from elsewhere than the base file.
    fn overrides(&self, _field_id: i32) -> bool {
        false
    }

    /// Is called before rows are read for a user, to warn of what makes that slow and to do what all files share.
    fn start_read(&self, _reporter: &Reporter) -> Result<()> {
        Ok(())
    }

    /// A digest of where a column's values in one file of the table at `location` come from, if that can be told.
    ///
    /// It is stable, so it can be stored: while it stays the same, so does the value of every row that stays live.
    fn stamp(&self, location: &str, file: &BaseFile, column: &Column) -> Option<String> {
        self.sources(file, std::slice::from_ref(column)).pop()?.stamp(location, file)
    }

    /// False only if bounds show, without opening anything, that no row of the file passes.
    fn may_match(&self, file: &BaseFile, filter: &Filter) -> bool {
        let sources = self.sources(file, filter.inputs());
        may_pass(filter, |input| sources[input].stats(file))
    }

    /// The live rows of one file that pass.
    fn passing(&self, reader: &FileReader, filter: Option<&Filter>) -> Result<Rows> {
        match self.candidates(reader, filter)? {
            (rows, Some(filter)) => filter.select(rows),
            (rows, None) => Ok(rows),
        }
    }

    /// The live rows that no index and no statistics rule out, and the filter that they have yet to pass.
    fn candidates(&self, reader: &FileReader, filter: Option<&Filter>) -> Result<(Rows, Option<BoundFilter>)> {
        let Some(filter) = filter else { return Ok((reader.live()?, None)) };
        let live = match filter.candidates(reader.file())?.map(|found| Rows::of(0..reader.file().rows(), found)) {
            Some(found) if found.is_empty() => return Ok((found, None)),
            Some(found) => found.intersection(&reader.live()?),
            None => reader.live()?,
        };
        let sources: Vec<Source> = self.sources(reader.file(), filter.inputs());
        let projection = reader.bind(&sources)?;
        let mut groups = projection.groups(&live)?;
        groups.retain(|group| {
            may_pass(filter, |input| {
                // Parquet does not count NaNs, but a file without any has none in this row group.
                let nan_count =
                    sources[input].stats(reader.file()).and_then(|stats| stats.nan_count).filter(|nans| *nans == 0);
                let stats = projection.stats(input, &group.range())?;
                Some(ColumnStats { nan_count: stats.nan_count.or(nan_count), ..stats })
            })
        });
        let rows = Rows::join(live.range(), groups);
        let bound = BoundFilter::new(reader, filter, (&sources, projection), rows.count())?;
        Ok((rows, Some(bound)))
    }
}

/// The map of a table that has no column files.
pub struct BaseFilesOnly;

impl SourceMap for BaseFilesOnly {}

fn may_pass(filter: &Filter, stats: impl Fn(usize) -> Option<ColumnStats>) -> bool {
    filter.predicate().may_match(|field| stats(filter.inputs().iter().position(|input| input.id() == field)?))
}
