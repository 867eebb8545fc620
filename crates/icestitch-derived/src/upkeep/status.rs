//! Describes artifacts, of known kinds and unknown ones.

use std::sync::Arc;

use icestitch_scan::Result;

use super::{Name, PIECES, upkeep_of};
use crate::artifact::{ArtifactProperties, Entry};
use crate::host::{Host, View};

/// An index, a sketch, a blob or any other derived data.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ArtifactInfo {
    /// Its kind, which is the type of its blobs. [`Self::in_plain_words`] has plain words for the kinds that are built in.
    pub kind: String,
    /// Its name among those of its kind.
    pub name: String,
    /// The columns that it was made from.
    pub columns: Vec<String>,
    /// Its settings.
    pub properties: ArtifactProperties,
    /// The size of its files.
    pub bytes: u64,
    /// Whether it describes exactly the rows of this version.
    pub fresh: bool,
    /// The base files that it does not cover as they are now.
    pub stale_files: usize,
    /// Why its freshness could not be told, if that is so.
    pub problem: Option<String>,
}

impl ArtifactInfo {
    /// With the words that users know in place of blob types and field ids. A user's own kind stays as it is.
    #[must_use]
    pub fn in_plain_words(self) -> Self {
        let column = self.columns.first().unwrap_or(&self.name).as_str();
        let Some((kind, name)) = upkeep_of(&self.kind).map(|upkeep| upkeep.words) else { return self };
        let name = match name {
            Name::Column => column,
            Name::Own => &self.name,
            Name::Fixed(name) => name,
        };
        let (kind, name) = (kind.to_owned(), name.to_owned());
        Self { kind, name, ..self }
    }
}

/// Lists the table's derived data. It opens no data file.
pub fn artifacts(host: &Arc<dyn Host>) -> Result<Vec<ArtifactInfo>> {
    let view = host.view()?;
    view.readers().map(&view.artifacts()?, |entry| describe_artifact(&view, entry))
}

/// One item of [`artifacts`].
pub fn describe_artifact(view: &View, entry: &Entry) -> Result<ArtifactInfo> {
    let ((stale_files, outdated), problem) =
        match upkeep_of(&entry.kind).map_or(PIECES.staleness, |upkeep| upkeep.staleness)(view, entry) {
            Ok(staleness) => (staleness, None),
            Err(error) => ((view.files()?.len(), true), Some(error.to_string())),
        };
    Ok(ArtifactInfo {
        kind: entry.kind.clone(),
        name: entry.name.clone(),
        columns: view.names_of(&entry.fields),
        properties: entry.properties.clone(),
        bytes: entry.bytes,
        fresh: stale_files == 0 && !outdated,
        stale_files,
        problem,
    })
}
