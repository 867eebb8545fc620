//! The `ann-routing-v1` blob: an index's shards, and where their rows lie in the table.

use icestitch_scan::{Error, Positions, Result, blob};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::INDEX_KIND;
use super::balls::Balls;
use super::tree::TreeEntry;
use crate::artifact::{Covered, Directory, Entry, Part, Span};
use crate::host::View;
use crate::staging::Staging;

/// A routing without a tree is written as the older version, which earlier releases can search.
const WITHOUT_TREES: u32 = 1;
const WITH_TREES: u32 = 2;
/// Tells our blob from another writer's of the same type.
const LAYOUT: &str = "icestitch";
/// Masks with a bit for each row are made before any shard is opened, so beyond this the files must back their rows.
const TRUSTED_ROWS: usize = 1 << 28;

/// The shards of an index, and where their rows lie in the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Routing {
    format_version: u32,
    layout: String,
    metric: String,
    /// Zero if it has seen no vector.
    pub dimension: usize,
    /// The base files that it covers.
    pub files: Vec<IndexedFile>,
    /// Its shards.
    pub shards: Vec<ShardEntry>,
    #[serde(default, skip_serializing_if = "EffortFactors::are_unset")]
    pub(crate) effort_factors: EffortFactors,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// What a calibration found that each shard's own default effort should be multiplied by.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct EffortFactors {
    pub(crate) graph: Option<f32>,
    pub(crate) lists: Option<f32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tree: Option<f32>,
}

impl EffortFactors {
    pub(super) fn are_unset(&self) -> bool {
        self.graph.is_none() && self.lists.is_none() && self.tree.is_none()
    }
}

/// A base file that an index covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct IndexedFile {
    /// The file as it was indexed.
    #[serde(flatten)]
    pub covered: Covered,
    /// The positions whose vectors have no distance, so that no search need look at them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_out: Option<Positions>,
}

/// Some vectors under the row numbers 0, 1, 2 and so on. It is either one file that holds them, or a tree of their codes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ShardEntry {
    /// Its file, or the first of a tree's.
    #[serde(flatten)]
    pub part: Part,
    /// The number of its vectors.
    pub rows: usize,
    #[serde(flatten)]
    pub(crate) blobs: Option<ShardBlobs>,
    #[serde(flatten)]
    pub(crate) balls: Option<Balls>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tree: Option<TreeEntry>,
    /// In the order of their rows. A row that is in none is dead.
    pub runs: Vec<Run>,
    #[serde(flatten)]
    pub(super) unknown: Map<String, Value>,
}

/// The blobs of a shard that is one file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ShardBlobs {
    pub(crate) lists: Span,
    /// The bytes at the start of the lists' blob that opening it takes.
    pub(crate) lists_head: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) graph: Option<Span>,
    pub(super) digests: Span,
}

/// Consecutive rows of a shard that lie at consecutive positions of one file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "(u32, u32, u32, u64)", into = "(u32, u32, u32, u64)")]
pub struct Run {
    /// The first row in the shard.
    pub row: u32,
    /// The number of rows.
    pub len: u32,
    /// A position in [`Routing::files`].
    pub file: u32,
    /// The first position in the file.
    pub position: u64,
}

impl From<(u32, u32, u32, u64)> for Run {
    fn from((row, len, file, position): (u32, u32, u32, u64)) -> Self {
        Self { row, len, file, position }
    }
}

impl From<Run> for (u32, u32, u32, u64) {
    fn from(run: Run) -> Self {
        (run.row, run.len, run.file, run.position)
    }
}

impl Run {
    /// Adds a row that comes after all those of `runs`.
    pub(super) fn push(runs: &mut Vec<Self>, row: u32, file: u32, position: u64) {
        match runs.last_mut() {
            Some(last) if (last.row + last.len, last.file, last.end()) == (row, file, position) => last.len += 1,
            _ => runs.push(Self { row, len: 1, file, position }),
        }
    }

    /// The position after its last.
    pub(super) fn end(self) -> u64 {
        self.position.saturating_add(self.len.into())
    }
}

impl ShardEntry {
    /// Its files, in the order of their numbers.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        [&self.part].into_iter().chain(self.tree.iter().flat_map(|tree| &tree.parts))
    }

    /// The blobs that hold its rows' digests, in order, each with its file.
    pub(super) fn digests(&self) -> impl Iterator<Item = (&Part, Span)> {
        let in_tree = self.tree.iter().flat_map(|tree| tree.digests.iter().copied());
        let all = self.blobs.map(|blobs| (0, blobs.digests)).into_iter().chain(in_tree);
        all.filter_map(|(part, span)| Some((self.parts().nth(part)?, span)))
    }

    /// Its files hold a digest for each row that it declares.
    fn check_size(&self, view: &View) -> Result<()> {
        let check = |(part, span): &(&Part, Span)| match view.storage().open(&part.path)?.tail(1)?.1 {
            len if len < span.range().end => Err(Error::corrupt(&part.path, "it is too short for its rows")),
            _ => Ok(()),
        };
        view.readers().map(&self.digests().collect::<Vec<_>>(), check).map(drop)
    }

    /// The number of files that its rows lie in.
    pub(crate) fn files(&self) -> usize {
        self.runs.iter().map(|run| run.file).collect::<foldhash::HashSet<_>>().len()
    }
}

impl Routing {
    pub(super) fn empty(metric: pq::Metric) -> Self {
        let (layout, metric) = (LAYOUT.to_owned(), metric.to_string());
        let (files, shards, effort_factors, unknown) = Default::default();
        Self { format_version: WITHOUT_TREES, layout, metric, dimension: 0, files, shards, effort_factors, unknown }
    }

    /// Parses the Puffin file at `path`, which an index's entry names as its head.
    pub fn parse(file: &[u8], path: &str) -> Result<Self> {
        let routing: Self =
            blob::versioned_json(&blob::payload(file, path, INDEX_KIND)?, WITHOUT_TREES..=WITH_TREES, path)?;
        match routing.layout == LAYOUT && routing.shards.iter().all(|shard| routing.is_sound(shard)) {
            true => Ok(routing),
            false => Err(Error::corrupt(path, "its routing blob has another layout, or contradicts itself")),
        }
    }

    /// The paths of its shards are those where they lie now.
    pub(crate) fn load(view: &View, entry: &Entry) -> Result<Self> {
        let locate = view.locator(&entry.bundle);
        let recorded = entry.head.as_ref().ok_or_else(|| Error::corrupt(&entry.path, "its index has no routing"))?;
        let path = locate(recorded)?;
        let mut routing = Self::parse(&view.storage().read(&path)?, &path)?;
        for shard in &mut routing.shards {
            for part in [&mut shard.part].into_iter().chain(shard.tree.iter_mut().flat_map(|tree| &mut tree.parts)) {
                part.path = locate(&part.path)?;
            }
        }
        if routing.shards.iter().map(|shard| shard.rows).sum::<usize>() > TRUSTED_ROWS {
            view.readers().map(&routing.shards, |shard| shard.check_size(view))?;
        }
        Ok(routing)
    }

    pub(crate) fn metric(&self) -> Result<pq::Metric> {
        self.metric.parse().map_err(|error| Error::Unsupported(format!("the index has an {error}")))
    }

    /// Whether any row of any shard still has a place in the table.
    pub(crate) fn maps_rows(&self) -> bool {
        self.shards.iter().any(|shard| !shard.runs.is_empty())
    }

    fn is_sound(&self, shard: &ShardEntry) -> bool {
        let end = shard.runs.iter().try_fold(0, |end, run| {
            (run.row >= end && (run.file as usize) < self.files.len()).then_some(run.row.checked_add(run.len)?)
        });
        let has_one_form = match (&shard.blobs, &shard.balls, &shard.tree) {
            (Some(_), Some(balls), None) => balls.is_sound(self.dimension),
            (None, None, Some(tree)) => tree.is_sound(&self.metric, self.dimension),
            _ => false,
        };
        let digested = shard.digests().try_fold(0u64, |bytes, (_, span)| bytes.checked_add(span.bytes()));
        end.is_some_and(|end| end as usize <= shard.rows)
            && shard.rows <= pq::MAX_ROWS
            && digested == Some((shard.rows * size_of::<u128>()) as u64)
            && has_one_form
    }

    /// Writes the blob, and returns `entry` as it is with this routing, and the directory of all the index's files.
    pub(crate) fn write(&mut self, view: &View, entry: &Entry, staging: &Staging) -> Result<(Entry, Directory)> {
        let has_tree = self.shards.iter().any(|shard| shard.tree.is_some());
        self.format_version = if has_tree { WITH_TREES } else { WITHOUT_TREES };
        // Centroids are values, so they go where the column's family says.
        let path = staging.add(view.place(&entry.fields)?);
        let bytes = blob::encode(INDEX_KIND, &*self, view.snapshot()?)?;
        let head = Part { path: path.clone(), size: bytes.len() as u64 };
        view.storage().write(&path, bytes.into())?;
        let parts = [head].into_iter().chain(self.shards.iter().flat_map(ShardEntry::parts).cloned()).collect();
        let mut entry = entry.clone();
        entry.head = Some(path);
        Ok((entry, Directory::new(parts, Vec::new())))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_keys_are_written_back_and_known_ones_once() {
        let stored = json!({
            "format-version": 1, "layout": "icestitch", "metric": "l2", "dimension": 1, "files": [], "later": 1,
            "shards": [{
                "path": "a.stats", "size": 9000, "rows": 1, "lists": [4096, 400, 1], "lists-head": 256,
                "digests": [8192, 16, 2], "centroids": "AACAPw==", "radii": "AAAAAA==", "runs": [], "later": 2
            }]
        });
        let routing: Routing = serde_json::from_str(&stored.to_string()).unwrap();
        assert_eq!((routing.unknown.len(), routing.shards[0].unknown.len()), (1, 1));
        assert_eq!(serde_json::to_value(&routing).unwrap(), stored);
    }
}
