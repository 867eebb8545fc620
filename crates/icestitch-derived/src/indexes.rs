//! Builds, refreshes, lists and drops the indexes of a table: of vectors, of single values or of words.

use std::sync::Arc;

use icestitch_scan::{FileReader, Ids, Result};

use crate::artifact::{ArtifactKind, ArtifactProperties, Entry, Pieces, update_artifact};
use crate::commit::Commit;
use crate::host::{Host, View};
use crate::scalar::{SCALAR_BLOB, ScalarKind};
use crate::stats::primitive_column;
use crate::vector::{
    INDEX_KIND, IndexBuild, IndexInfo, IndexKind, IndexOptions, no_index, plan_index, plan_index_refresh, usual_effort,
    vector_indexes,
};

pub(crate) const TEXT_BLOB: &str = "icestitch-text-index-v1";

/// The indexes that are made of pieces, by their blob types. A column of text can have both.
const OF_PIECES: [(&str, IndexKind); 2] = [(SCALAR_BLOB, IndexKind::Btree), (TEXT_BLOB, IndexKind::Text)];

fn pieces_of(blob_type: &str) -> Result<&'static dyn ArtifactKind> {
    match blob_type {
        SCALAR_BLOB => Ok(&ScalarKind),
        #[cfg(feature = "text")]
        TEXT_BLOB => Ok(&crate::text::TextKind),
        _ => Err(icestitch_scan::Error::Unsupported(
            "a text index needs the feature \"text\" of icestitch, which this build lacks".into(),
        )),
    }
}

fn built(commit: Commit) -> IndexBuild {
    IndexBuild { commit, indexed: commit.rows, ..IndexBuild::default() }
}

/// Builds an index of a column, in place of any of that sort that it has.
pub fn create_index(host: &Arc<dyn Host>, column: &str, options: IndexOptions) -> Result<IndexBuild> {
    let Some((blob_type, _)) = OF_PIECES.into_iter().find(|(_, kind)| *kind == options.kind) else {
        return plan_index(host, column, options)?.execute();
    };
    let (kind, view) = (pieces_of(blob_type)?, host.writable_view()?);
    let column = match options.kind {
        #[cfg(feature = "text")]
        IndexKind::Text => crate::text::text_column(&view, column)?,
        _ => primitive_column(&view, column, "a scalar index")?,
    };
    let wanted = (&Ids::from_iter([column.id()]), &ArtifactProperties::new());
    update_artifact(host, kind, &column.id().to_string(), Some(wanted)).map(built)
}

pub(crate) fn refresh_pieces_of(host: &Arc<dyn Host>, entry: &Entry) -> Result<Commit> {
    update_artifact(host, pieces_of(&entry.kind)?, &entry.name, None)
}

/// Indexes new rows, finds moved vectors again, and rebuilds the shards that are damaged or a fifth dead.
pub fn refresh_index(host: &Arc<dyn Host>, column: &str) -> Result<IndexBuild> {
    let (view, mut total) = (host.writable_view()?, None::<Commit>);
    let name = view.column_or_member(column)?.id().to_string();
    for (blob_type, _) in OF_PIECES {
        if let Some(entry) = view.artifact(blob_type, &name)? {
            total = Some(total.unwrap_or_default().then(refresh_pieces_of(host, &entry)?));
        }
    }
    total.map_or_else(|| plan_index_refresh(host, column)?.execute(), |commit| Ok(built(commit)))
}

/// Drops the indexes of a column. Earlier versions keep them until they expire.
pub fn drop_index(host: &Arc<dyn Host>, column: &str) -> Result<Commit> {
    host.commit("drop_index", None, &mut |view, change| {
        let name = view.column_or_member(column)?.id().to_string();
        [INDEX_KIND, SCALAR_BLOB, TEXT_BLOB]
            .into_iter()
            .try_for_each(|kind| change.remove(view, kind, &name).map(drop))?;
        if change.is_empty() { Err(no_index(column)) } else { Ok(()) }
    })
}

/// Lists the table's indexes: those of vectors, the scalar ones, and those of text.
pub fn indexes(host: &Arc<dyn Host>) -> Result<Vec<IndexInfo>> {
    let view = &host.view()?;
    let mut all = vector_indexes(view)?;
    all.iter_mut().for_each(|index| index.effort = usual_effort(host, &index.column));
    for (blob_type, kind) in OF_PIECES {
        for entry in view.artifacts()?.iter().filter(|entry| entry.kind == blob_type) {
            all.push(describe(view, entry, kind)?);
        }
    }
    Ok(all)
}

fn describe(view: &View, entry: &Entry, kind: IndexKind) -> Result<IndexInfo> {
    let pieces = Pieces::new(view, entry, &entry.fields)?;
    let files = &pieces.present.files;
    let live = view.readers().map(files, |file| Ok(FileReader::new(view.clone(), file).live()?.count()))?;
    let unindexed_rows = pieces.uncovered(&entry.fields).into_iter().map(|file| live[file]).sum();
    let rows = live.iter().sum::<u64>() - unindexed_rows;
    Ok(IndexInfo {
        column: view.names_of(&entry.fields).concat(),
        metric: Default::default(),
        kind,
        dimension: 0,
        shards: pieces.directory.groups.len(),
        rows,
        dead_rows: pieces.directory.groups.iter().map(|group| group.rows).sum::<u64>().saturating_sub(rows),
        unindexed_rows,
        bytes: entry.bytes,
        effort: None,
    })
}
