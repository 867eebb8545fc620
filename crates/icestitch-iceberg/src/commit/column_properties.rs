//! Moves the table properties of columns along with a change of the schema.

use std::collections::BTreeMap;

use icestitch_metadata::{ELEMENT_PROPERTY, Update};
use icestitch_scan::{Columns, Error, Result, dotted_name};

use super::Draft;
use crate::version::{
    ByField, DROPPED_PROPERTIES, Publicity, all_properties, column_property, dropped_properties, field_named,
    stray_properties,
};

/// The one property that names columns in its value.
const ORC_BLOOM_FILTERS: &str = "write.orc.bloom.filter.columns";

impl Draft<'_> {
    /// Gives the properties of each column the name that it has in `after`, and removes those of dropped ones.
    ///
    /// Returns those of the private columns, which leave the table's properties because engines check the names there.
    pub(crate) fn carry_column_properties(&mut self, after: &Publicity) -> Result<BTreeMap<String, String>> {
        let (view, listed) = (self.view, self.view.metadata().properties());
        let (before, schema) = (view.schema(), &after.schema);
        let given = std::mem::take(&mut self.new_properties);
        let mut properties: BTreeMap<_, _> =
            all_properties(view).map(|(key, value)| (key.clone(), value.clone())).chain(given).collect();
        let mut moving = dropped_properties(view);
        moving.retain(|id, _| before.field_by_id(*id).is_none() && schema.field_by_id(*id).is_some());
        for (key, prefix, id) in stray_properties(view)? {
            let is_needed =
                dotted_name(before, id).is_none_or(|name| !properties.contains_key(&format!("{prefix}{name}")));
            if let Some(value) = properties.remove(key).filter(|_| is_needed) {
                moving.entry(id).or_default().insert(prefix.to_owned(), value);
            }
        }
        properties.retain(|key, value| {
            let Some((prefix, name)) = column_property(key) else { return true };
            let Some(id) = field_named(before, name).map(|field| field.id) else { return true };
            // A column that is published again is the same one under another id.
            // A restore may bring back another of that name, whose elements may be wider.
            let is_same = prefix != ELEMENT_PROPERTY || self.renumbered.values().any(|old| *old == view.top_level(id));
            let is_renumbered =
                || is_same && field_named(schema, name).is_some_and(|field| before.field_by_id(field.id).is_none());
            let stays = dotted_name(schema, id).map_or_else(is_renumbered, |now| Some(now) == dotted_name(before, id));
            if !stays {
                moving.entry(id).or_default().insert(prefix.to_owned(), value.clone());
            }
            stays
        });
        let mut dropped = ByField::new();
        for (id, values) in moving {
            match dotted_name(schema, id) {
                Some(name) => properties.extend(values.into_iter().map(|(prefix, value)| (prefix + &name, value))),
                None => drop(dropped.insert(id, values)),
            }
        }
        for name in self.widened.iter().filter_map(|id| dotted_name(before, id).or_else(|| dotted_name(schema, id))) {
            properties.remove(&format!("{ELEMENT_PROPERTY}{name}"));
        }
        if let Some(names) = properties.remove(ORC_BLOOM_FILTERS) {
            let renamed = |name: &str| match field_named(before, name.trim()) {
                Some(field) => dotted_name(&after.published, field.id),
                None => Some(name.to_owned()),
            };
            let names = names.split(',').filter_map(renamed).collect::<Vec<_>>().join(",");
            properties.extend((!names.is_empty()).then(|| (ORC_BLOOM_FILTERS.to_owned(), names)));
        }
        if !dropped.is_empty() {
            self.summary.insert(DROPPED_PROPERTIES.into(), serde_json::to_string(&dropped).map_err(Error::internal)?);
        }
        let is_private =
            |(key, _): &(String, String)| match column_property(key).and_then(|(_, name)| field_named(schema, name)) {
                Some(field) => after.published.field_by_id(field.id).is_none(),
                None => !listed.contains_key(key) && view.publicity().stored.properties.contains_key(key),
            };
        let (private, mut updates): (BTreeMap<_, _>, BTreeMap<_, _>) = properties.into_iter().partition(is_private);
        let removals: Vec<String> = listed.keys().filter(|key| !updates.contains_key(*key)).cloned().collect();
        updates.retain(|key, value| listed.get(key) != Some(value));
        self.updates.extend((!removals.is_empty()).then_some(Update::RemoveProperties { removals }));
        self.updates.extend((!updates.is_empty()).then_some(Update::SetProperties { updates }));
        Ok(private)
    }
}
