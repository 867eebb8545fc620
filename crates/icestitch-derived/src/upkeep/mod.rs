//! Looks after all the artifacts of a table, each by the rules of its kind.

mod carry;
mod purge;
mod renumber;
mod status;

use std::sync::Arc;

pub use carry::carry_artifacts;
use icestitch_scan::Result;
pub use purge::{has_traces_of_removed_rows, purge_artifacts};
pub use renumber::renumber_artifacts;
pub use status::{ArtifactInfo, artifacts, describe_artifact};

use crate::artifact::{ArtifactKind, Entry, staleness_of_pieces, update_artifact};
use crate::commit::Commit;
use crate::host::{Host, View};
use crate::indexes::{TEXT_BLOB, refresh_pieces_of};
use crate::offset_indexes::{OFFSET_INDEXES, create_offset_indexes, offset_index_staleness};
use crate::scalar::SCALAR_BLOB;
use crate::stats::{BLOOM_BLOB, BloomKind, MODEL_BLOB, SUMMARY_BLOB, SummaryKind, USER_BLOB, update_models};
use crate::vector::{INDEX_KIND, index_staleness, refresh_index_of, remap_index};

type Refresh = fn(&Arc<dyn Host>, &Entry) -> Result<Commit>;
type Follow = fn(&Arc<dyn Host>, &View, &Entry, Option<(&View, &View)>) -> Result<Option<Commit>>;

/// How one of the built-in kinds is looked after.
struct Upkeep {
    kind: &'static str,
    /// What users call the kind, and an artifact of it.
    words: (&'static str, Name),
    /// The number of files that it does not cover, and whether it describes rows that have changed or gone.
    staleness: fn(&View, &Entry) -> Result<(usize, bool)>,
    refresh: Option<Refresh>,
    /// Finds values that have moved, for a kind whose directory does not list the files that it covers.
    follow: Option<Follow>,
}

#[derive(Clone, Copy)]
enum Name {
    Column,
    Own,
    Fixed(&'static str),
}

const PIECES: Upkeep =
    Upkeep { kind: "", words: ("", Name::Own), staleness: staleness_of_pieces, refresh: None, follow: None };

static BUILT_IN: [Upkeep; 8] = [
    Upkeep {
        kind: INDEX_KIND,
        words: ("index", Name::Column),
        staleness: index_staleness,
        refresh: Some(refresh_index_of),
        follow: Some(remap_index),
    },
    Upkeep { kind: SCALAR_BLOB, words: ("index", Name::Column), refresh: Some(refresh_pieces_of), ..PIECES },
    Upkeep {
        kind: TEXT_BLOB,
        words: ("text index", Name::Column),
        refresh: if cfg!(feature = "text") { Some(refresh_pieces_of) } else { None },
        ..PIECES
    },
    Upkeep {
        kind: BLOOM_BLOB,
        words: ("Bloom filter", Name::Column),
        refresh: Some(|host, entry| update_artifact(host, &BloomKind, &entry.name, None)),
        ..PIECES
    },
    Upkeep {
        kind: SUMMARY_BLOB,
        words: ("statistics", Name::Fixed("summary")),
        refresh: Some(|host, entry| {
            Ok(update_artifact(host, &SummaryKind, &entry.name, None)?.then(update_models(host, None)?))
        }),
        ..PIECES
    },
    Upkeep { kind: MODEL_BLOB, words: ("statistics", Name::Fixed("distribution")), ..PIECES },
    Upkeep {
        kind: OFFSET_INDEXES,
        words: ("offset index", Name::Fixed("base files")),
        staleness: offset_index_staleness,
        refresh: Some(|host, _| create_offset_indexes(host)),
        ..PIECES
    },
    Upkeep { kind: USER_BLOB, words: ("blob", Name::Own), ..PIECES },
];

fn upkeep_of(kind: &str) -> Option<&'static Upkeep> {
    BUILT_IN.iter().find(|upkeep| upkeep.kind == kind)
}

/// Brings every index and artifact up to date, reading only the files that changed or whose pieces are damaged.
pub fn refresh_artifacts(host: &Arc<dyn Host>, kinds: &[&dyn ArtifactKind]) -> Result<Commit> {
    let view = host.writable_view()?;
    let mut total = Commit::unchanged(view.version());
    for entry in view.artifacts()? {
        if let Some(kind) = kinds.iter().find(|kind| kind.blob_type() == entry.kind) {
            total = total.then(update_artifact(host, *kind, &entry.name, None)?);
        } else if let Some(refresh) = upkeep_of(&entry.kind).and_then(|upkeep| upkeep.refresh) {
            total = total.then(refresh(host, &entry)?);
        }
    }
    Ok(total)
}

/// Brings the built-in artifacts up to date that cannot follow rows which have moved.
pub fn refresh_pieces(host: &Arc<dyn Host>) -> Result<Commit> {
    let view = host.writable_view()?;
    let mut total = Commit::unchanged(view.version());
    for entry in view.artifacts()? {
        if let Some(Upkeep { refresh: Some(refresh), follow: None, .. }) = upkeep_of(&entry.kind) {
            total = total.then(refresh(host, &entry)?);
        }
    }
    Ok(total)
}
