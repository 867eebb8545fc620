//! Commands that index and search vectors.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, RecordBatchReader};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Schema};
use clap::{Args, Subcommand};
use icestitch::input::{ReadOptions, match_names};
use icestitch::{IndexKind, IndexOptions, Metric, NearDuplicates, Queries, Search, Table, TextMatch, TextSearch};
use indicatif::HumanCount;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::input;
use crate::names::Names;
use crate::output::{Grid, OutputArgs};
use crate::session::{Session, Source};
use crate::units::{bytes, counted, parse_size};

#[derive(Subcommand)]
pub enum Command {
    /// Build a vector index, a scalar one or one of text, which is stored in the table
    #[command(alias = "create-index")]
    Index {
        /// The table, as namespace.table
        table: String,
        /// A column of vectors, or with --kind btree or text any other
        column: String,
        #[command(flatten)]
        settings: IndexSettings,
    },
    /// Find the nearest rows of each query
    Search {
        #[command(flatten)]
        source: Source,
        /// A column of vectors
        column: String,
        #[command(flatten)]
        queries: QuerySource,
        #[command(flatten)]
        settings: SearchSettings,
        /// Run the search, and show how each part of the table was searched in place of the rows
        #[arg(long, conflicts_with_all = ["format", "output"])]
        explain: bool,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Find the rows that best match some words
    SearchText {
        #[command(flatten)]
        source: Source,
        /// A column of text
        column: String,
        /// The words
        #[arg(allow_hyphen_values = true)]
        text: String,
        #[command(flatten)]
        settings: TextSettings,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Find each pair of rows whose vectors are near each other
    NearDuplicates {
        #[command(flatten)]
        source: Source,
        /// A column of vectors
        column: String,
        #[command(flatten)]
        settings: PairSettings,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Set the default effort of a vector index by some real queries
    Calibrate {
        /// The table, as namespace.table
        table: String,
        /// The indexed column
        column: String,
        #[command(flatten)]
        queries: QuerySource,
        /// The share of their true neighbours that the queries should find
        #[arg(long, default_value_t = 0.95, value_name = "SHARE")]
        recall: f64,
        /// How many rows to find for each query
        #[arg(short, long, default_value_t = 10, value_name = "N")]
        k: usize,
    },
    /// List a table's indexes
    Indexes {
        #[command(flatten)]
        source: Source,
    },
    /// Remove a column's index
    DropIndex {
        /// The table, as namespace.table
        table: String,
        /// The indexed column
        column: String,
    },
}

#[derive(Args)]
pub struct IndexSettings {
    /// The distance that searches use
    #[arg(long, value_name = "l2|cosine|dot|hamming", default_value = "l2")]
    metric: Metric,
    /// Graphs, lists of codes, sorted values for filters and look-ups, or words for `search-text` [default: a graph, or
    /// lists for many vectors]
    #[arg(long, value_name = "vamana|centroid|btree|text")]
    kind: Option<IndexKind>,
    /// Make the index smaller, and searches slower
    #[arg(long)]
    compact: bool,
    /// The most memory that the build may use, such as 2GB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,
    /// Seeds the build's random choices
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct QuerySource {
    /// A Parquet, CSV or JSON Lines file with the queries in a column of the same name, or - for standard input
    #[arg(long, value_name = "FILE")]
    queries: Option<PathBuf>,
    /// One query, such as 0.5,-1,2
    #[arg(long, value_name = "NUMBERS", allow_hyphen_values = true)]
    vector: Option<String>,
    /// Use the vectors of these rows, numbered as for `take`
    #[arg(long, value_name = "ROWS", value_delimiter = ',')]
    like_row: Vec<u64>,
}

#[derive(Args)]
pub struct SearchSettings {
    /// How many rows to find for each query
    #[arg(short, long, default_value_t = 10, value_name = "N")]
    k: usize,
    /// The columns to return beside _query and _distance, such as a,b [default: all]
    #[arg(short, long)]
    columns: Vec<Names>,
    /// Find only rows that pass this SQL condition
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// About how many candidates to keep; more is slower and finds more [default: until the results settle]
    #[arg(long, value_name = "N", conflicts_with = "exact")]
    effort: Option<usize>,
    /// Measure every row, without the index
    #[arg(long)]
    exact: bool,
    /// The distance [default: that of the index, or l2]
    #[arg(long, value_name = "l2|cosine|dot|hamming")]
    metric: Option<Metric>,
    /// Leave out the rows that are farther than this
    #[arg(long, value_name = "DISTANCE", allow_hyphen_values = true)]
    max_distance: Option<f32>,
}

#[derive(Args)]
pub struct PairSettings {
    /// The greatest distance of a pair
    #[arg(long, value_name = "DISTANCE", allow_hyphen_values = true)]
    max_distance: f32,
    /// The columns to return of both rows, such as a,b [default: the key]
    #[arg(short, long)]
    columns: Vec<Names>,
    /// Compare only rows that pass this SQL condition
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Measure every pair, without the index
    #[arg(long)]
    exact: bool,
    /// The distance [default: that of the index, or l2]
    #[arg(long, value_name = "l2|cosine|dot|hamming")]
    metric: Option<Metric>,
}

#[derive(Args)]
pub struct TextSettings {
    /// How many rows to find
    #[arg(short, long, default_value_t = 10, value_name = "N")]
    k: usize,
    /// The columns to return beside _score, such as a,b [default: all]
    #[arg(short, long)]
    columns: Vec<Names>,
    /// Find only rows that pass this SQL condition
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// What a row needs of the words; with syntax, they may have "phrases", +required and -excluded ones
    #[arg(long = "match", value_name = "any|all|phrase|syntax", default_value = "any")]
    matching: TextMatch,
    /// Also rank by the nearness of a column to a vector, such as emb 0.5,-1,2
    #[arg(long, num_args = 2, value_names = ["COLUMN", "NUMBERS"], allow_hyphen_values = true)]
    vector: Vec<String>,
}

impl TextSettings {
    fn apply(self, search: TextSearch) -> Result<TextSearch> {
        let search = self.filter.into_iter().fold(search.k(self.k).matching(self.matching), TextSearch::filter);
        let search = Names::join(self.columns).into_iter().fold(search, TextSearch::select);
        let [column, numbers] = &self.vector[..] else { return Ok(search) };
        Ok(search.vector(column, Queries::one(parse_vector(numbers)?)?))
    }
}

impl Command {
    pub fn run(self, session: &Session) -> Result {
        match self {
            Self::Index { table, column, settings } => {
                let noun = if settings.kind.is_none_or(IndexKind::is_of_vectors) { "vector" } else { "row" };
                let built = session.table(&table)?.create_index(&column, settings.options())?;
                let text =
                    session.describe_commit(format_args!("Indexed {}", counted(built.indexed, noun)), built.commit);
                session.report_commit_as(
                    text,
                    built.commit,
                    json!({"indexed": built.indexed, "left_out": built.left_out}),
                )
            }
            Self::Search { source, column, queries, settings, explain, output } => {
                let table = source.open(session)?;
                let search = settings.apply(table.search(&column, queries.read(session, &table, &column)?));
                if explain {
                    let plan = search.explain()?;
                    return session.report(&plan, &plan);
                }
                let hits = search.collect()?.into_iter().map(Ok::<_, Failure>);
                output.write(session, &search.schema()?, hits, queries.queries.is_none())
            }
            Self::SearchText { source, column, text, settings, output } => {
                let hits = settings.apply(source.open(session)?.search_text(column, text))?.collect()?;
                output.write(session, &hits[0].schema(), hits.into_iter().map(Ok::<_, Failure>), true)
            }
            Self::NearDuplicates { source, column, settings, output } => {
                let PairSettings { max_distance, columns, filter, exact, metric } = settings;
                let search = source.open(session)?.near_duplicates(column, max_distance).exact(exact);
                let search = Names::join(columns).into_iter().fold(search, NearDuplicates::select);
                let search = filter.into_iter().fold(search, NearDuplicates::filter);
                let pairs = metric.into_iter().fold(search, NearDuplicates::metric).collect()?;
                output.write(session, &pairs[0].schema(), pairs.into_iter().map(Ok::<_, Failure>), true)
            }
            Self::Calibrate { table, column, queries, recall, k } => {
                let table = session.table(&table)?;
                let done = table.calibrate(&column, &queries.read(session, &table, &column)?, k, recall)?;
                let text = session.describe_commit(format_args!("Reached a recall of {:.3}", done.recall), done.commit);
                session.report_commit_as(text, done.commit, json!({"recall": done.recall}))
            }
            Self::Indexes { source } => {
                let indexes = source.open(session)?.indexes()?;
                let rows = indexes.iter().map(|index| {
                    let [rows, dead, unindexed] =
                        [index.rows, index.dead_rows, index.unindexed_rows].map(|rows| HumanCount(rows).to_string());
                    let [metric, dimension] = [index.metric.to_string(), index.dimension.to_string()]
                        .map(|text| if index.kind.is_of_vectors() { text } else { String::new() });
                    [
                        index.column.clone(),
                        index.kind.to_string(),
                        metric,
                        dimension,
                        rows,
                        dead,
                        unindexed,
                        bytes(index.bytes),
                        index.effort.map_or(String::new(), |effort| effort.to_string()),
                    ]
                });
                let titles =
                    ["column", "kind", "metric", ">dimension", ">rows", ">dead", ">unindexed", ">size", ">effort"];
                session.report(&indexes, Grid::new(titles, rows))
            }
            Self::DropIndex { table, column } => {
                let commit = session.table(&table)?.drop_index(&column)?;
                session.report_commit(format_args!("Dropped the index of {column}"), commit)
            }
        }
    }
}

impl IndexSettings {
    fn options(self) -> IndexOptions {
        let options = IndexOptions::default().metric(self.metric).compact(self.compact);
        let options = self.kind.into_iter().fold(options, IndexOptions::kind);
        let options = self.memory_limit.into_iter().fold(options, IndexOptions::memory_limit);
        self.seed.into_iter().fold(options, IndexOptions::seed)
    }
}

impl SearchSettings {
    fn apply(self, search: Search) -> Search {
        let search = Names::join(self.columns).into_iter().fold(search.k(self.k).exact(self.exact), Search::select);
        let search = self.filter.as_deref().into_iter().fold(search, Search::filter);
        let search = self.effort.into_iter().fold(search, Search::effort);
        let search = self.max_distance.into_iter().fold(search, Search::max_distance);
        self.metric.into_iter().fold(search, Search::metric)
    }
}

impl QuerySource {
    fn read(&self, session: &Session, table: &Table, column: &str) -> Result<Queries> {
        // First, so that a mistyped column is blamed on the table and not on the file.
        let vectors = table.scan()?.select([column])?;
        match (&self.queries, &self.vector) {
            (Some(path), _) => queries_in(session, path, vectors.schema()?.field(0).name()).map_err(without_options),
            (None, Some(numbers)) => Ok(Queries::one(parse_vector(numbers)?)?),
            (None, None) => Ok(Queries::from_arrow(vectors.take(&self.like_row)?.column(0))?),
        }
    }
}

fn parse_vector(text: &str) -> Result<Vec<f32>> {
    let numbers = text.trim().trim_start_matches('[').trim_end_matches(']').split(',').map(str::trim);
    let wrong = |number| Failure::new(format!("{number:?} in --vector is not a number; write it like 0.5,-1,2"));
    numbers.map(|number| number.parse().map_err(|_| wrong(number))).collect()
}

/// A reader's error may advise an input option, and `search` has none.
fn without_options(failure: Failure) -> Failure {
    let has_option = matches!(&failure, Failure::Error { message, .. } if message.contains("the option "));
    if has_option {
        failure.advise("`search` has no input options, so save the queries as Parquet or as JSON Lines in UTF-8")
    } else {
        failure
    }
}

fn queries_in(session: &Session, path: &Path, column: &str) -> Result<Queries> {
    let as_vectors = Field::new_list(column, Field::new_list_field(DataType::Float32, true), true);
    let options = ReadOptions::default().with_expected(Arc::new(Schema::new(vec![as_vectors]))).with_others_as_text();
    let file = input::open(path, &options, session.console())?;
    let (schema, path) = (file.schema(), path.display());
    let Some(position) = match_names([column], input::names(&schema))?[0] else {
        return Err(Failure::new(format!("{path} has no column {column:?}; put the queries in a column of that name")));
    };
    let parts = file.map(|batch| Ok(batch?.column(position).clone())).collect::<Result<Vec<_>>>()?;
    if parts.iter().all(|part| part.is_empty()) {
        return Err(Failure::new(format!("{path} has no rows; put one query in each row")));
    }
    let vectors = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?;
    Queries::from_arrow(&vectors).map_err(|error| Failure::new(format!("{path}: {error}")))
}
