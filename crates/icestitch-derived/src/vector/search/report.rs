//! Says how a search was answered.

use std::fmt;

use icestitch_scan::{Result, counted};
use serde::Serialize;

use super::Search;
use super::probe::MOST_MEASURED;
use super::shard::{Reader, Warm};

/// A way to search some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SearchMethod {
    /// Every vector that passes the filter is measured.
    Exact,
    /// The nearest centroid lists are scanned, and their best rows measured.
    Lists,
    /// The graph is walked, or, if few rows pass, their codes in it are scanned.
    Graph,
}

/// What a search did with one shard, or with the rows that no shard serves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SearchStep {
    /// How it searched them.
    pub method: SearchMethod,
    /// The shard's number, or `None` if the vectors come from the table's own files.
    pub shard: Option<usize>,
    /// The base files that the rows lie in.
    pub files: usize,
    /// The rows of the shard, or of those files.
    pub rows: u64,
    /// Those of them that are live and pass the filter.
    pub passing: u64,
    /// The effort with which each query starts, unless every row is measured.
    pub effort: Option<usize>,
}

/// How a search was answered, and what it cost.
///
/// The counts are those of the whole connection while it ran. What the handle holds from earlier searches is free, and
/// a local file counts in full when it is mapped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SearchReport {
    /// The parts of the search.
    pub steps: Vec<SearchStep>,
    /// Whether the filter was tried on the candidates from the lists, and so is not counted in their passing rows.
    pub filtered_candidates: bool,
    /// The rows returned.
    pub rows: u64,
    /// The files opened.
    pub files: u64,
    /// The requests made to storage.
    pub requests: u64,
    /// The bytes read.
    pub bytes: u64,
}

impl Search {
    /// Runs the search, and reports on it in place of returning its rows.
    pub fn explain(&self) -> Result<SearchReport> {
        let storage = self.host.view()?.storage().clone();
        let before = storage.traffic();
        let (batches, selection) = self.run()?;
        let traffic = storage.traffic() - before;
        let mut steps = Vec::new();
        for (index, probed) in selection.index.iter().flat_map(|index| selection.probed.iter().map(move |p| (index, p)))
        {
            let (shard, passing) = (&index.shards[probed.shard], probed.mask.count);
            let method = match shard.file().map(|shard| shard.reader()).transpose()? {
                Some(Reader::Warm(Warm::Graph(_))) if passing <= MOST_MEASURED => SearchMethod::Exact,
                Some(Reader::Warm(Warm::Graph(_))) => SearchMethod::Graph,
                _ => SearchMethod::Lists,
            };
            let entry = &index.coverage.routing.shards[probed.shard];
            let (files, rows) = (entry.files(), entry.rows as u64);
            let effort =
                (method != SearchMethod::Exact).then(|| self.depth.starting_effort(index, shard)).transpose()?;
            steps.push(SearchStep { method, shard: Some(probed.shard), files, rows, passing: passing as u64, effort });
        }
        let scan = &selection.scan;
        if scan.rows > 0 {
            let (files, rows) = (scan.files.len(), scan.files.iter().map(|(file, ..)| file.rows()).sum());
            steps.push(SearchStep {
                method: SearchMethod::Exact,
                shard: None,
                files,
                rows,
                passing: scan.rows,
                effort: None,
            });
        }
        let (files, requests, bytes) = (traffic.files_opened, traffic.requests, traffic.bytes_read);
        let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        Ok(SearchReport { steps, filtered_candidates: selection.sieve.is_some(), rows, files, requests, bytes })
    }
}

impl fmt::Display for SearchMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exact => "exact",
            Self::Lists => "lists",
            Self::Graph => "graph",
        })
    }
}

impl fmt::Display for SearchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for SearchStep { method, shard, files, rows, passing, effort } in &self.steps {
            let source = shard.map_or_else(|| "the table".to_owned(), |shard| format!("shard {shard}"));
            let effort = effort.map_or(String::new(), |effort| format!(", with an effort of {effort}"));
            writeln!(f, "{method} in {source}: {passing} of {rows} rows, from {}{effort}", counted(files, "file"))?;
        }
        if self.filtered_candidates {
            writeln!(f, "the filter was then tried on the candidates from the lists")?;
        }
        let Self { rows, files, requests, bytes, .. } = self;
        write!(f, "returned {rows} rows; opened {files} files, made {requests} requests and read {bytes} bytes")
    }
}
