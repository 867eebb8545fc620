//! The settings of an index.

use std::fmt;
use std::str::FromStr;

use icestitch_scan::{Error, Result};
use pq::Metric;

use crate::artifact::ArtifactProperties;

const DEFAULT_MEMORY_LIMIT: u64 = 4 << 30;

/// What an index holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexKind {
    /// Shards with a graph for warm searches, and centroid lists for cold ones. A search visits every shard.
    #[default]
    Vamana,
    /// Lists of codes under one clustering, for any number of rows. They are small and soon built, and warm searches are slower.
    Centroid,
    /// A scalar index: the values of a column in order, for filters and look-ups by key.
    Btree,
    /// A text index: the words of a column, for keyword search.
    Text,
}

impl IndexKind {
    /// Whether it is an index of vectors, which has a metric and is built in tasks.
    pub fn is_of_vectors(self) -> bool {
        matches!(self, Self::Vamana | Self::Centroid)
    }
}

impl fmt::Display for IndexKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Vamana => "vamana",
            Self::Centroid => "centroid",
            Self::Btree => "btree",
            Self::Text => "text",
        })
    }
}

impl FromStr for IndexKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = [Self::Vamana, Self::Centroid, Self::Btree, Self::Text]
            .into_iter()
            .find(|kind| kind.to_string().eq_ignore_ascii_case(text));
        known.ok_or_else(|| {
            Error::argument(format!(
                "unknown kind of index {text:?}; use \"vamana\", \"centroid\", \"btree\" or \"text\""
            ))
        })
    }
}

/// How to build an index. Every other parameter is chosen from the data. A refresh uses the same settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct IndexOptions {
    pub(crate) metric: Metric,
    pub(crate) kind: IndexKind,
    /// Whether the graphs give way to lists once the table has outgrown them.
    pub(super) is_automatic: bool,
    pub(super) compact: bool,
    pub(super) seed: u64,
    pub(super) memory_limit: u64,
}

impl Default for IndexOptions {
    fn default() -> Self {
        Self {
            metric: Metric::L2,
            kind: IndexKind::Vamana,
            is_automatic: true,
            compact: false,
            seed: 0,
            memory_limit: DEFAULT_MEMORY_LIMIT,
        }
    }
}

impl IndexOptions {
    /// The distance that searches will ask for. The default is Euclidean.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// What to build. By default it is a graph while one shard holds the vectors, and lists for more.
    pub fn kind(self, kind: IndexKind) -> Self {
        Self { kind, is_automatic: false, ..self }
    }

    /// Makes the graph smaller and slower: it gets half the edges and no codes.
    pub fn compact(self, compact: bool) -> Self {
        Self { compact, ..self }
    }

    /// The same rows and seed give the same index on the same kind of CPU.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The bytes that a build may use, 4 GiB by default. It limits the rows of a graph's shard.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: bytes, ..self }
    }

    pub(super) fn to_properties(self) -> ArtifactProperties {
        let settings: [(&str, &dyn fmt::Display); 6] = [
            ("metric", &self.metric),
            ("kind", &self.kind),
            ("automatic", &self.is_automatic),
            ("compact", &self.compact),
            ("seed", &self.seed),
            ("memory-limit", &self.memory_limit),
        ];
        settings.into_iter().map(|(name, value)| (name.to_owned(), value.to_string())).collect()
    }

    pub(crate) fn from_properties(properties: &ArtifactProperties) -> Result<Self> {
        fn setting<T: FromStr>(properties: &ArtifactProperties, name: &str) -> Result<T> {
            let text = properties.get(name).map_or("", String::as_str);
            text.parse().map_err(|_| {
                Error::Unsupported(format!(
                    "the index has the {name} {text:?}, which this release lacks; upgrade icestitch"
                ))
            })
        }
        Ok(Self {
            metric: setting(properties, "metric")?,
            kind: setting(properties, "kind")?,
            is_automatic: properties.get("automatic").is_some_and(|text| text == "true"),
            compact: setting(properties, "compact")?,
            seed: setting(properties, "seed")?,
            memory_limit: setting(properties, "memory-limit")?,
        })
    }
}
