//! Turns a table back into a plain one.

use std::collections::BTreeMap;

use icestitch_derived::{Commit, TableView};
use icestitch_iceberg::{
    At, BRANCH, BRANCH_PROPERTY, DETACHED, Draft, Handle, MainChange, Recipes, SHARED, SideVersions, View,
    detached_tag, read_list, recipe_problems,
};
use icestitch_metadata::{MAIN_BRANCH, RefKind, Requirement, Update};
use icestitch_scan::{Columns, Error, Result};

use super::choice::{chosen, require_refreshed};
use super::publish;

/// How often it publishes, while other writers keep updating columns.
const MAX_PUBLISHES: usize = 4;

pub(crate) fn detach(table: &Handle) -> Result<Commit> {
    let (mut rows, mut bytes_written) = (0, 0);
    for _ in 0..MAX_PUBLISHES {
        require_no_exclusive_family(&*table.writable_view()?)?;
        let published = publish(table, None)?;
        (rows, bytes_written) = (rows.max(published.rows), bytes_written + published.bytes_written);
        let mut is_published = false;
        let commit = table.commit("detach", |draft| {
            require_no_exclusive_family(draft.view)?;
            // Without its recipe, the values of a column's last refresh would pass for current ones.
            let recipes = Recipes::of(draft.view)?;
            let problems = recipe_problems(&recipes, draft.view)?;
            require_refreshed(draft.view, &recipes.ids().iter().filter(|id| !problems.contains_key(id)).collect())?;
            is_published = chosen(draft.view, None)?.is_empty();
            if is_published { remove_branch(draft) } else { Ok(()) }
        })?;
        if is_published {
            if let Err(error) = remove_unused_spec(table) {
                table.observer().warn(&format!(
                    "the partition spec of the side branch was left, since it could not be removed: {error}"
                ));
            }
            return Ok(Commit::new(commit.version, rows, bytes_written + commit.bytes_written));
        }
    }
    Err(Error::Conflict("other writers keep updating columns; stop them, and run `detach` again".into()))
}

/// Some engines refuse to overwrite a table that has several specs. It is a commit of its own, since an older REST server refuses it.
fn remove_unused_spec(table: &Handle) -> Result<()> {
    table.change_metadata(|view| {
        let table = view.metadata();
        let unused = table.specs().iter().filter(|spec| spec.fields.is_empty() && spec.id != table.default_spec().id);
        let mut spec_ids: Vec<i32> = unused.map(|spec| spec.id).collect();
        for snapshot in table.snapshots() {
            if !spec_ids.is_empty() {
                let manifests = read_list(view, snapshot)?;
                spec_ids.retain(|id| manifests.iter().all(|manifest| manifest.spec_id != *id));
            }
        }
        let same_head = |name: &str| Requirement::AssertRefSnapshotId {
            ref_name: name.into(),
            snapshot_id: table.head(name).map(|head| head.id),
        };
        Ok((
            [MAIN_BRANCH, BRANCH].map(same_head).into(),
            Vec::from_iter((!spec_ids.is_empty()).then_some(Update::RemovePartitionSpecs { spec_ids })),
        ))
    })
}

fn require_no_exclusive_family(view: &View) -> Result<()> {
    match view.exclusive_fields()?.iter().find_map(|id| view.schema().field_by_id(id)) {
        None => Ok(()),
        Some(field) => Err(Error::argument(format!(
            "the column {:?} is in an exclusive family, so `detach` would lose its values; drop the exclusive columns, \
             or `publish` them by name, which shows them to every engine",
            field.name
        ))),
    }
}

fn remove_branch(draft: &mut Draft) -> Result<()> {
    let (view, table) = (draft.view, draft.view.metadata());
    let Some(head) = view.side() else { return Ok(()) };
    // An empty snapshot of `main` tells later readers which versions had the branch.
    draft.main = Some(MainChange::append(Vec::new()));
    draft.without_side = true;
    draft.summary.insert(DETACHED.into(), format!("{}-{}", view.root()?.first_version, head.snapshot.sequence_number));

    let mut marks = BTreeMap::new();
    for (name, reference) in table.refs().iter().filter(|(name, _)| *name != MAIN_BRANCH) {
        if name == BRANCH || table.snapshot(reference.snapshot_id).and_then(SideVersions::of).is_some() {
            draft.updates.push(Update::RemoveSnapshotRef { ref_name: name.clone() });
        } else if reference.kind == RefKind::Tag && needs_branch(view, name) {
            marks.insert(detached_tag(name), reference.snapshot_id.to_string());
        }
    }
    // Some REST servers take only one id in each update.
    let sides = table.snapshots().filter(|snapshot| SideVersions::of(snapshot).is_some());
    draft.updates.extend(sides.map(|side| Update::RemoveSnapshots { snapshot_ids: vec![side.id] }));
    draft.updates.push(Update::RemoveProperties { removals: vec![BRANCH_PROPERTY.into(), SHARED.into()] });
    if !marks.is_empty() {
        draft.updates.push(Update::SetProperties { updates: marks });
    }
    Ok(())
}

/// Whether a tag's version has a side snapshot, or cannot be shown to have none.
fn needs_branch(view: &View, tag: &str) -> bool {
    !View::at(view.table().clone(), view.dialect, &At::from(tag)).is_ok_and(|tagged| tagged.side().is_none())
}
