//! Keyword search, alone or fused with a search of vectors.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use foldhash::HashMap;
use icestitch_scan::{Column, Error, FileReader, OnceMap, Result, Rows, only_chunk};

use super::corpus::{Placed, scanned, stored};
use super::query::{Clause, clauses};
use super::rank::best;
use super::{TextMatch, text_column};
use crate::host::{Host, View};
use crate::scalar::with_indexes;
use crate::stats::{files_to_read, layout_for_read, or_warning};
use crate::vector::{Addressed, Queries};

const DEFAULT_K: usize = 10;
/// A row gets one over this plus its rank from each ranking, as Cormack, Clarke and Buettcher proposed.
const FUSION_RANK: f64 = 60.0;
/// Each ranking is followed at least this far.
const FUSION_DEPTH: usize = 100;
/// The rows outside the index are indexed in memory if they are at most so many. More are read for each search.
const MOST_ROWS_IN_MEMORY: u64 = 100_000;

/// A search for the rows that best match some words. Each run uses the table's newest version.
#[derive(Clone)]
#[must_use = "a search does nothing until it is executed"]
pub struct TextSearch {
    host: Arc<dyn Host>,
    column: String,
    text: String,
    matching: TextMatch,
    k: usize,
    filter: Option<String>,
    columns: Option<Vec<String>>,
    vector: Option<(String, Queries)>,
}

/// Starts a search of a column of text. Its rows and scores are the same with an index, with a stale one and with none.
pub fn search_text(host: &Arc<dyn Host>, column: impl Into<String>, text: impl Into<String>) -> TextSearch {
    let (host, column, text) = (Arc::clone(host), column.into(), text.into());
    TextSearch { host, column, text, matching: TextMatch::Any, k: DEFAULT_K, filter: None, columns: None, vector: None }
}

/// The segments of one column in one version, and the files that they leave out. The version keeps it.
struct Corpus(Vec<Placed>, Vec<usize>);

impl TextSearch {
    /// How many rows to return, 10 by default. There are fewer only if fewer rows match.
    pub fn k(self, k: usize) -> Self {
        Self { k, ..self }
    }

    /// How the text is understood. By default it is only words, of which a row needs one.
    pub fn matching(self, matching: TextMatch) -> Self {
        Self { matching, ..self }
    }

    /// Considers only the rows that pass a SQL condition. It changes no keyword score.
    pub fn filter(self, condition: impl Into<String>) -> Self {
        Self { filter: Some(condition.into()), ..self }
    }

    /// Returns these columns after `_score`, and not all.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Also ranks the rows by how near a column of vectors is to one query, and fuses the two rankings.
    pub fn vector(self, column: impl Into<String>, query: Queries) -> Self {
        Self { vector: Some((column.into(), query)), ..self }
    }

    /// Returns `_score` and the chosen columns, best first. Rows that tie come in scan order.
    pub fn execute(&self) -> Result<RecordBatch> {
        only_chunk(self.collect()?)
    }

    /// The rows of [`Self::execute`] in as few batches as can hold them, and at least one.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        if self.k == 0 {
            return Err(Error::argument("k must be at least 1"));
        }
        let (table, depth) =
            (Addressed::newest(&self.host)?, if self.vector.is_some() { self.k.max(FUSION_DEPTH) } else { self.k });
        let mut hits = self.by_words(&table, depth)?;
        if let Some((column, query)) = &self.vector {
            let nearest = table.nearest(column, query, depth, self.filter.clone())?;
            hits = fused([hits.iter().map(|(_, address)| *address).collect(), nearest], self.k);
        }
        let (scores, addresses): (Vec<f32>, Vec<u64>) = hits.into_iter().unzip();
        let (fields, chunks) = table.rows(&self.columns, &addresses)?;
        if fields.iter().any(|field| field.name() == "_score") {
            return Err(Error::argument(
                "a search makes a column \"_score\" itself; rename the table's, or leave it out",
            ));
        }
        let fields = [Arc::new(Field::new("_score", DataType::Float32, false))].into_iter().chain(fields);
        let (schema, scores) = (Arc::new(Schema::new(fields.collect::<Vec<_>>())), Float32Array::from(scores));
        let batches = chunks.into_iter().map(|(rows, columns)| {
            let scores: ArrayRef = Arc::new(scores.slice(rows.start, rows.len()));
            Ok(RecordBatch::try_new(Arc::clone(&schema), [scores].into_iter().chain(columns).collect())?)
        });
        batches.collect()
    }

    /// Scores and addresses.
    fn by_words(&self, table: &Addressed, k: usize) -> Result<Vec<(f32, u64)>> {
        let (view, clauses) = (table.view(), clauses(&self.text, self.matching)?);
        let (column, passing) = (text_column(view, &self.column)?, self.passing(view)?);
        let rank = |Corpus(segments, rest): &Corpus| {
            let words = || Arc::new(clauses.iter().flat_map(|clause: &Clause| &clause.words).cloned().collect());
            let more =
                if rest.is_empty() { Vec::new() } else { scanned(&self.host, view, &column, rest, Some(words()))? };
            let passing = |placed: &Placed| passing.as_ref().map(|passing| placed.mask(|file| passing.get(&file)));
            best(
                &Vec::from_iter(segments.iter().chain(&more)),
                &clauses,
                k,
                passing,
                view.is_remote().then(|| view.readers()),
            )
        };
        let indexed = view.cache().of::<OnceMap<i32, Corpus>>().get(&column.id(), || self.corpus(view, &column));
        let what = format!("the text index on {:?}", column.name());
        let way_out = "The result is right, and `refresh` builds it again";
        let hits = match indexed.and_then(|corpus| rank(&corpus)) {
            Err(damage @ Error::Corrupt { .. }) => {
                // If the table's own files are the cause, this fails too.
                let hits = rank(&Corpus(Vec::new(), (0..view.files()?.len()).collect()))?;
                or_warning::<()>(Some(self.host.reporter()), &what, way_out, Err(damage)).map(|_| hits)?
            }
            hits => hits?,
        };
        let starts = table.starts()?;
        Ok(hits.into_iter().map(|(score, (file, position))| (score, starts[file] + position)).collect())
    }

    fn corpus(&self, view: &View, column: &Column) -> Result<Corpus> {
        let ((mut segments, mut rest), files) = (stored(view, column)?, view.files()?);
        if rest.iter().map(|file| files[*file].rows()).sum::<u64>() <= MOST_ROWS_IN_MEMORY {
            segments.extend(scanned(&self.host, view, column, &std::mem::take(&mut rest), None)?);
        }
        Ok(Corpus(segments, rest))
    }

    /// The live rows that pass the filter, by the number of their file.
    fn passing(&self, view: &View) -> Result<Option<HashMap<usize, Rows>>> {
        let Some(condition) = &self.filter else { return Ok(None) };
        let filter = with_indexes(view, view.filter(condition, chrono::Utc::now())?, Some(self.host.reporter()))?;
        let (layout, all) = (layout_for_read(&self.host, view, filter.inputs())?, view.files()?);
        let rows = view.readers().map(&files_to_read(&self.host, view, &layout, Some(&filter))?, |file| {
            let rows = layout.passing(&FileReader::new(view.clone(), file), Some(&filter))?;
            Ok((all.partition_point(|other| other.key < file.key), rows))
        })?;
        Ok(Some(rows.into_iter().collect()))
    }
}

/// Each ranking has addresses, best first.
fn fused(rankings: [Vec<u64>; 2], k: usize) -> Vec<(f32, u64)> {
    let mut scores: HashMap<u64, f64> = HashMap::default();
    for (address, rank) in rankings.iter().flat_map(|ranking| ranking.iter().zip(1..)) {
        *scores.entry(*address).or_default() += 1.0 / (FUSION_RANK + f64::from(rank));
    }
    let mut hits: Vec<_> = scores.into_iter().map(|(address, score)| (score as f32, address)).collect();
    hits.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    hits.truncate(k);
    hits
}
