//! Compares the base files of two versions position by position.

use std::sync::Arc;

use foldhash::HashMap;
use icestitch_iceberg::{History, MainFile, MainSnapshot, View, ViewReader, summary};
use icestitch_scan::{Column, Columns, FileKey, Ids, Progress, ReadContext, Result, Rows, Source};

use super::versions::{ChangeKind, ChangedRows, Versions, content_digests};

/// The updates in files that both versions have, and the rows that left or arrived as deletes and inserts.
pub(super) fn compare_files(
    versions: &Versions,
    old_files: &[Arc<MainFile>],
    progress: &Progress,
) -> Result<Vec<ChangedRows>> {
    let (before, after) = (versions.before.view(), versions.after.view());
    let mut heirs = heirs(before, after, old_files)?;
    let mut pairs: Vec<_> = after.files()?.iter().map(|new| (heirs.remove(&new.key), Some(new))).collect();
    pairs.extend(heirs.into_values().map(|old| (Some(old), None)));
    let found = after.readers().map(&pairs, |(old, new)| {
        progress.advance(0)?;
        let (old, new) = (
            old.as_ref().map(|(old, rewritten)| (ViewReader::new(before, old), rewritten)),
            new.map(|new| ViewReader::new(after, new)),
        );
        let all = |kind, reader: &ViewReader| {
            Ok(Vec::from_iter(ChangedRows::unless_empty(kind, reader.file(), reader.live()?)))
        };
        match (old, new) {
            (Some((old, rewritten)), Some(new)) => compare(versions, &old, &new, rewritten, progress),
            (Some((old, _)), None) => all(ChangeKind::Delete, &old),
            (None, Some(new)) => all(ChangeKind::Insert, &new),
            (None, None) => Ok(Vec::new()),
        }
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// An old file, with the fields that may have other values in the base file that now has its positions.
type Ancestor<'a> = (&'a Arc<MainFile>, Ids);

/// Each of `old_files`, under the key of the last file that is known to have taken its place.
fn heirs<'a>(
    before: &View,
    after: &Arc<View>,
    old_files: &'a [Arc<MainFile>],
) -> Result<HashMap<FileKey, Ancestor<'a>>> {
    let mut heirs: HashMap<FileKey, Ancestor> =
        old_files.iter().map(|file| (file.key.clone(), (file, Ids::default()))).collect();
    let every_field: Ids = after.schema().fields().iter().map(|field| field.id).collect();
    let mut pass_on = |files: &[Arc<MainFile>], known: Option<(i64, Ids)>| {
        let mut by_suffix: HashMap<String, FileKey> =
            heirs.keys().map(|key| (key.heir_suffix(), key.clone())).collect();
        for file in files {
            let old = file.key.ancestor_suffix().and_then(|suffix| by_suffix.remove(suffix));
            if let Some((old, fields)) = old.and_then(|old| heirs.remove(&old)) {
                let published = known.as_ref().filter(|(version, _)| *version == file.key.sequence_number);
                heirs.insert(
                    file.key.clone(),
                    (old, fields.union(published.map_or(&every_field, |(_, fields)| fields))),
                );
            }
        }
    };

    if let Some((from, to)) = before.main_id().zip(after.main_id()).filter(|_| !old_files.is_empty()) {
        for snapshot in History::between(after.metadata(), from, to).line {
            let published = snapshot.summary.get(summary::PUBLISHED_FIELDS).and_then(|fields| fields.parse().ok());
            if let Some(published) = published.filter(|_| snapshot.sequence_number > before.version()) {
                pass_on(
                    &MainSnapshot::load(after, snapshot.id)?.files(after)?,
                    Some((snapshot.sequence_number, published)),
                );
            }
        }
    }
    pass_on(after.files()?, None);
    Ok(heirs)
}

fn compare(
    versions: &Versions,
    old: &ViewReader,
    new: &ViewReader,
    rewritten: &Ids,
    progress: &Progress,
) -> Result<Vec<ChangedRows>> {
    let (differing, suspects) = differing_columns(versions, old, new, rewritten)?;
    if differing.is_empty() && old.file().key == new.file().key && old.file().has_deletes_of(new.file()) {
        return Ok(Vec::new());
    }
    let (was, is) = (old.live()?, new.live()?);
    let mut updated =
        suspects.map_or_else(|| was.intersection(&is), |suspects| suspects.intersection(&was).intersection(&is));
    if differing.is_empty() {
        updated = Rows::all(0..0);
    } else {
        let mut earlier = old.bind(&versions.before.sources(old.file(), &differing)?)?.stream(updated.clone());
        updated = new.bind(&versions.after.sources(new.file(), &differing)?)?.select(updated, |window| {
            progress.advance(window.rows.count())?;
            let (earlier, later) =
                (content_digests(&earlier.read(window.rows.count())?)?, content_digests(&window.columns)?);
            Ok(earlier.into_iter().zip(later).map(|(earlier, later)| earlier != later).collect())
        })?;
    }
    let found = [
        (ChangeKind::Delete, old, was.without(&is)),
        (ChangeKind::Update, new, updated),
        (ChangeKind::Insert, new, is.without(&was)),
    ];
    Ok(found
        .into_iter()
        .filter_map(|(kind, reader, rows)| ChangedRows::unless_empty(kind, reader.file(), rows))
        .collect())
}

/// The columns whose values may differ, and the only rows in which they may, if sparse files tell those.
fn differing_columns(
    versions: &Versions,
    old: &ViewReader,
    new: &ViewReader,
    rewritten: &Ids,
) -> Result<(Vec<Column>, Option<Rows>)> {
    let (columns, location) = (&versions.compared, versions.after.view().location());
    let sources = versions
        .before
        .stored_sources(old.file(), columns)
        .into_iter()
        .zip(versions.after.stored_sources(new.file(), columns));
    let (mut differing, mut patches, mut is_sparse) = (Vec::new(), HashMap::default(), true);
    for (column, (earlier, later)) in columns.iter().zip(sources) {
        // Both are stamped as of the old file, so that an heir's copy of a column counts as the same.
        let stamp = |source: &Source| source.stamp(location, old.file());
        // A restored column may have values in a file that is older than the version which lacked it.
        let is_restored = earlier.is_none() && !new.stored_among(&Ids::from_iter([column.id()]))?.is_empty();
        let earlier = earlier.unwrap_or_else(|| Source::Base(column.clone()));
        let Some(later) = later else { continue };
        let is_kept = !rewritten.contains(column.id()) && !is_restored;
        let has_same_inputs = rewritten.is_empty() || later.computation().is_none();

        if is_kept && has_same_inputs && stamp(&earlier).is_some_and(|earlier| Some(earlier) == stamp(&later)) {
            continue;
        }
        let bottom = |source: &Source| match source {
            Source::Updated(own, file) => file.dense().map_or_else(
                || stamp(&Source::Base(own.clone())),
                |dense| stamp(&Source::Updated(own.clone(), Arc::new(dense.clone()))),
            ),
            Source::Base(_) => stamp(source),
            _ => None,
        };
        is_sparse &= is_kept && bottom(&earlier).is_some_and(|earlier| Some(earlier) == bottom(&later));
        for source in [earlier, later] {
            if let Source::Updated(_, file) = source {
                patches.insert(file.layers().map(|layer| layer.path.clone()).collect::<Vec<_>>(), file);
            }
        }
        differing.push(column.clone());
    }
    let mut listed = patches.values().filter(|_| is_sparse).map(|file| new.sparse_rows(file));
    let rows = listed.try_fold(None, |all: Option<Rows>, more| {
        more.map(|more| Some(all.map_or(more.clone(), |all| all.union(&more))))
    })?;
    Ok((differing, rows))
}
