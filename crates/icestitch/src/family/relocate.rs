//! Moves exclusive values into their family's files, and out of every other current file.

use std::sync::Arc;

use arrow::array::Array;
use foldhash::HashSet;
use icestitch_derived::{ArtifactInfo, Commit, Entry, OFFSET_INDEXES, Staging, TableView, describe_artifact};
use icestitch_iceberg::{
    ColumnFileWriter, Draft, Families, Family, Handle, MainFile, Recipes, StoredFamily, View, ViewReader,
    retain_artifacts, synced_view,
};
use icestitch_scan::{
    Column, ColumnFile, ColumnSet, Columns, Error, Ids, Progress, ReadContext, Result, SetEntry, Source, companion_id,
    inside, open_parquet,
};
use icestitch_storage::normalize;

use crate::publish::clear_base_columns;
use crate::update::{ColumnWrite, Targets};

pub(super) fn make_exclusive(table: &Handle, name: &str, family: &Family) -> Result<Commit> {
    let view = table.writable_view()?;
    let named: Ids = family.columns.iter().filter_map(|column| Some(view.find_field(column)?.id)).collect();
    let before = view.families()?.all.iter().find(|before| before.name == name && before.is_exclusive());
    let kept = before.map_or_else(|| named.clone(), |before| named.union(&before.joined));
    let fields = kept.union(&Recipes::of(&view)?.dependants(&kept)?);
    let family = family.clone().and_columns(view.names_of(&fields.without(&named)));
    let view = synced_view(table, Arc::clone(&view), &fields_beside(&view, &fields)?)?;
    let nearby = fields_beside(&view, &fields)?;
    let planned = view.with_families(Families::of(view.root()?)?.with(&view, name, &family)?);
    let moved = move_into_family(table, &planned, "set-family", &fields, &nearby)?;
    Ok(moved.then(clear_base_columns(table, "set-family", &fields)?))
}

/// Takes the exclusive values that other engines wrote out of `main`, and makes the copies that mirrors lack.
pub(crate) fn sync_families(table: &Handle, mut done: Commit) -> Result<Commit> {
    let view = table.writable_view()?;
    let strays: Ids = exclusive_in_main(&view)?.iter().flat_map(|(_, fields)| fields.iter()).collect();
    if !strays.is_empty() {
        let view = synced_view(table, view, &strays)?;
        done = done.then(move_into_family(table, &view, "sync", &strays, &Ids::default())?);
        done = done.then(clear_base_columns(table, "sync", &strays)?);
    }
    let filled = table.commit("sync", |draft| {
        draft.fill_mirrors = true;
        Ok(())
    });
    Ok(done.then(filled?))
}

/// Writes `fields` into the families that `view` gives them. Sets with `nearby` are rid of any trace of them.
fn move_into_family(table: &Handle, view: &Arc<View>, operation: &str, fields: &Ids, nearby: &Ids) -> Result<Commit> {
    let fields = fields.union(&fields.iter().map(companion_id).collect());
    let mut sets = Vec::new();
    let concerned = fields.union(nearby);
    for entry in view.root()?.sets_with(&concerned) {
        let set = view.column_set(entry)?;
        let tainted = misplaced_files(view, &set, &fields)?;
        if !tainted.is_empty() || entry.fields.intersects(&fields) {
            sets.push(Held { entry, set, tainted });
        }
    }
    let (staging, files) = (Staging::new(view.storage()), view.files()?);
    let progress = Progress::start(table.observer(), "family", None);
    let written = view.readers().map(files, |file| {
        let reader = ViewReader::new(view, file);
        let (columns, sources): (Vec<_>, Vec<_>) = to_move(&reader, &sets, &fields)?.into_iter().unzip();
        match columns.is_empty() {
            true => Ok(Vec::new()),
            false => {
                let advance = |rows| progress.advance(rows);
                ColumnFileWriter::copy(&reader, &columns, &sources, reader.live()?, &staging, advance)
            }
        }
    })?;
    let held = sets.iter().flat_map(|held| held.entry.fields.iter());
    let rewritten: Ids = held.chain(written.iter().flatten().flat_map(|file| file.fields.iter())).collect();
    let columns = rewritten.iter().filter_map(|id| view.column_by_id(id).transpose());
    let columns = columns.map(|column| Ok(column?.field().clone())).collect::<Result<Vec<_>>>()?;
    let write = ColumnWrite {
        operation,
        planned: view,
        targets: &Targets::from_fields(view, columns)?,
        files: written.concat(),
        rows: 0,
        replaces_all: false,
        read: fields,
        visited: files,
    };
    // With no file to write, the sets may still list superseded ones that hold the values.
    let unwritten = if write.files.is_empty() { &sets[..] } else { &[] };
    let mut dropped = Vec::new();
    let commit = staging.commit(|| {
        write.commit(table, |draft, _| {
            let derived = |view: &View| Recipes::of(view)?.dependants(&write.read);
            if !derived(draft.view)?.without(&derived(view)?).is_empty() {
                return Err(Error::Conflict("another writer derived a column from the family; run this again".into()));
            }
            dropped = drop_misplaced_artifacts(draft, view)?;
            unwritten.iter().try_for_each(|held| held.put_again(draft, files))
        })
    })?;
    if !dropped.is_empty() {
        let names = dropped.join(", ");
        table.observer().warn(&format!("{names} lay outside the family and had to be dropped; build that again"));
    }
    Ok(commit)
}

/// Drops the indexes and statistics of the fields that `planned` gives another place. Returns their names.
fn drop_misplaced_artifacts(draft: &mut Draft, planned: &View) -> Result<Vec<String>> {
    let folder = |view: &View, id| {
        Ok::<_, Error>(
            view.families()?.holding(id).filter(|family| family.is_exclusive()).map(|family| family.folder(view)),
        )
    };
    let mut moved = Vec::new();
    for id in planned.exclusive_fields()?.iter() {
        moved.extend((folder(planned, id)? != folder(draft.view, id)?).then_some(id));
    }
    let (moved, mut dropped) = (Ids::from_iter(moved), Vec::new());
    let is_about_them = |entry: &Entry| {
        planned.top_levels(&entry.fields).intersects(&moved) || entry.kind == OFFSET_INDEXES && !moved.is_empty()
    };
    // A user's own blob cannot be built again, so it stays.
    for entry in
        draft.view.hosted().artifacts()?.iter().filter(|entry| is_about_them(entry) && !entry.rules.known.irreplaceable)
    {
        retain_artifacts(draft.root_mut()?, |other| other.id != entry.id)?;
        let ArtifactInfo { kind, name, .. } = describe_artifact(&draft.view.hosted(), entry)?.in_plain_words();
        dropped.push(format!("the {kind} {name:?}"));
    }
    Ok(dropped)
}

/// A column set, and the paths of its files that hold values which belong elsewhere.
struct Held<'a> {
    entry: &'a SetEntry,
    set: Arc<ColumnSet>,
    tainted: HashSet<String>,
}

impl Held<'_> {
    fn put_again(&self, draft: &mut Draft, files: &[Arc<MainFile>]) -> Result<()> {
        let Some(now) = draft.view.root()?.column_sets.iter().find(|set| set.bundle == self.entry.bundle) else {
            return Ok(());
        };
        let current: Vec<_> = files.iter().flat_map(|file| self.set.carry(&file.key, file, &now.fields)).collect();
        draft.put_set(&now.fields, &current, now.reconciled)
    }
}

/// The updated fields that may share a file with `fields`: all but those of other exclusive families.
fn fields_beside(view: &View, fields: &Ids) -> Result<Ids> {
    let families = view.families()?;
    let is_apart = |family: &StoredFamily| family.is_exclusive() && !family.fields.intersects(fields);
    Ok(view.root()?.updated_fields().iter().filter(|id| !families.holding(*id).is_some_and(is_apart)).collect())
}

/// The files that hold one of `fields` outside its family's folder. Superseded values count, so footers are read.
fn misplaced_files(view: &View, set: &ColumnSet, fields: &Ids) -> Result<HashSet<String>> {
    let (families, files): (_, Vec<_>) = (view.families()?, set.files().collect());
    let groups = families.split(fields);
    let is_misplaced = |file: &ColumnFile| -> Result<bool> {
        let path = normalize(&file.path);
        let is_home = |group: &&Ids| {
            let family = group.iter().next().and_then(|id| families.holding(id));
            family.is_some_and(|family| inside(&path, &normalize(&family.folder(view))).is_some())
        };
        let mut away = groups.iter().filter(|group| !is_home(group)).flat_map(Ids::iter).peekable();
        if away.peek().is_none() {
            return Ok(false);
        }
        let reader = open_parquet(view.storage(), &file.path)?;
        Ok(away.any(|id| !matches!(reader.column_by_id(id - file.shift(id)), Ok(None))))
    };
    let misplaced = view
        .readers()
        .map(&files, |file| file.layers().try_fold(false, |any, layer| Ok::<_, Error>(any || is_misplaced(layer)?)))?;
    Ok(files.iter().zip(misplaced).filter(|(_, misplaced)| *misplaced).map(|(file, _)| file.path.clone()).collect())
}

/// The columns of one base file that need a new column file, and where their values are.
fn to_move(reader: &ViewReader, sets: &[Held], fields: &Ids) -> Result<Vec<(Column, Source)>> {
    let (mut moving, mut stored) = (Vec::new(), Vec::new());
    for held in sets {
        for file in held.set.files_of(&reader.file().key) {
            let current = file.fields.intersection(&held.entry.fields);
            stored.extend(current.iter());
            for id in current.iter().filter(|_| held.tainted.contains(&file.path)) {
                let column = reader.view().column_by_id(id)?;
                moving.extend(column.map(|column| (column.clone(), Source::Updated(column, Arc::clone(file)))));
            }
        }
    }
    for column in with_values(reader, &fields.without(&stored.into_iter().collect()))? {
        moving.push((column.clone(), Source::Base(column)));
    }
    Ok(moving)
}

/// The base files that hold values of exclusive fields, with those fields.
pub(crate) fn exclusive_in_main(view: &Arc<View>) -> Result<Vec<(Arc<MainFile>, Ids)>> {
    let exclusive = view.exclusive_fields()?;
    if exclusive.is_empty() {
        return Ok(Vec::new());
    }
    let found = view.readers().map(view.files()?, |file| {
        let fields: Ids = with_values(&ViewReader::new(view, file), &exclusive)?.iter().map(Column::id).collect();
        Ok((!fields.is_empty()).then(|| (Arc::clone(file), fields)))
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// Those of `fields` for which the base file stores something other than NULL, in a deleted row or a live one.
fn with_values(reader: &ViewReader, fields: &Ids) -> Result<Vec<Column>> {
    let mut found = Vec::new();
    for id in fields.iter().filter(|id| reader.view().schema().field_by_id(*id).is_some()) {
        if reader.has_former_column(id)? {
            found.extend(reader.view().column_by_id(id)?);
            continue;
        }
        let has_default = reader.view().schema().field_by_id(id).is_some_and(|field| field.initial_default.is_some());
        if !has_default && reader.base_column(&*reader.base()?, id)?.is_none() {
            continue;
        }
        let Some(column) = reader.view().column_by_id(id)? else { continue };
        for window in reader.bind(&[Source::Base(column.clone())])?.stream(reader.all_rows()) {
            let values = window?.columns.remove(0);
            if values.logical_null_count() < values.len() {
                found.push(column);
                break;
            }
        }
    }
    Ok(found)
}
