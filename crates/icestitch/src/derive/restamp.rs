//! Keeps files proven when values are copied to other files unchanged.

use std::sync::Arc;

use foldhash::HashMap;
use icestitch_iceberg::{Layout, MainFile, Recipes, View, recipe_problems};
use icestitch_scan::{Column, ColumnFile, Error, FileKey, Ids, Result, Source, companion_of};

/// Gives the companions among `entries` the stamps that prove them in their new files, if they are proven in `now`.
///
/// Each of `heirs` is some base files of `now` and one that takes over rows of theirs, with the same values.
/// `entries` are all the column files that will hold one of the `carried` fields. A carried field that none of them
/// holds is in the new base file.
pub(crate) fn restamp<'a, 'b>(
    now: &Arc<View>,
    heirs: &[(impl AsRef<[&'a MainFile]>, &MainFile)],
    carried: &Ids,
    entries: impl IntoIterator<Item = &'b mut ColumnFile>,
) -> Result<()> {
    let recipes = Recipes::of(now)?;
    let problems = recipe_problems(&recipes, now)?;
    let derived = carried.iter().filter_map(companion_of).filter(|id| !problems.contains_key(id));
    let layout = match Layout::with_recipes(now, &recipes, &derived.collect()) {
        Err(Error::NeedsSync(_)) => return Ok(()),
        layout => layout?,
    };
    let mut by_base: HashMap<FileKey, Vec<&mut ColumnFile>> = HashMap::default();
    for entry in entries {
        by_base.entry(entry.base.clone()).or_default().push(entry);
    }
    for (old, new) in heirs {
        let Some(entries) = by_base.get_mut(&new.key) else { continue };
        let before: Vec<_> = old.as_ref().iter().map(|old| layout.of_file(old)).collect();
        let after: Vec<_> = entries.iter().map(|entry| Arc::new(ColumnFile::clone(entry))).collect();
        let stored = |column: &Column| match after.iter().find(|entry| entry.fields.contains(column.id())) {
            Some(entry) => Source::Updated(column.clone(), Arc::clone(entry)),
            None if carried.contains(column.id()) => Source::Base(column.clone()),
            None => before[0].stored(column),
        };
        for entry in entries {
            let owners: Vec<i32> = entry.fields.iter().filter_map(companion_of).collect();
            if let [owner] = owners[..]
                && let Some(derived) = layout.derived(owner)
                && !derived.spans_rows()
                && before.iter().all(|before| before.is_proven(&derived.column))
            {
                entry.stamp = derived.derivation.stamps(now, new, &stored(&derived.column), stored).pop();
            }
        }
    }
    Ok(())
}
