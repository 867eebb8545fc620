//! Divides the columns of a commit between the schema of `main` and the root.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use icestitch_metadata::{Field, Requirement, Schema, Type, Update};
use icestitch_scan::{Columns, Error, Ids, PrivateColumn, PrivateColumns, Result};

use super::{Draft, MainChange};
use crate::version::{Pending, Publicity, SHARED, View, is_marked_shared, summary};

/// Set on a handle whose catalog does not know the update that removes a schema.
#[derive(Default)]
pub(super) struct KeepsSchemas(pub(super) std::sync::atomic::AtomicBool);

impl Draft<'_> {
    /// Every column as the commit has it so far, private or not.
    pub fn columns(&self) -> &Arc<Schema> {
        self.schema.as_ref().unwrap_or(self.view.schema())
    }

    /// The private fields as the commit has them so far. A new column is one.
    pub fn private_fields(&self) -> Ids {
        let (before, last) = (&self.source.publicity().private, self.view.metadata().last_column_id());
        let Some(schema) = &self.schema else { return before.clone() };
        let is_private = |id: &i32| (*id > last || before.contains(*id)) != self.changing_state.contains(*id);
        schema.fields().iter().map(|field| field.id).filter(is_private).collect()
    }

    /// Puts private fields into the schema of `main`. The commit must put their values into its base files.
    pub fn publish(&mut self, fields: &Ids) {
        self.change_state(&fields.intersection(&self.private_fields()), Arc::clone(self.columns()));
    }

    /// Takes fields out of the schema of `main`. All their values must be in column files.
    pub fn unpublish(&mut self, fields: &Ids) {
        let (leaving, mut all) = (fields.without(&self.private_fields()), self.columns().fields().to_vec());
        let mut ids = Vec::new();
        for field in all.iter_mut().filter(|field| leaving.contains(field.id)) {
            // The rows that other engines add have no value there.
            (field.required, field.initial_default) = (false, None);
            ids.extend(field.ids());
        }
        self.unlist_statistics(&ids.into_iter().collect());
        self.change_state(&leaving, Arc::new(self.columns().with_fields(all)));
    }

    fn change_state(&mut self, fields: &Ids, schema: Arc<Schema>) {
        if !fields.is_empty() {
            (self.changing_state, self.schema) = (self.changing_state.union(fields), Some(schema));
        }
    }

    /// Stores the private columns that [`View::with_private`] gave `planned`.
    pub fn adopt_private_columns(&mut self, planned: &View) -> Result<()> {
        if planned.publicity().private.is_empty() {
            return Ok(());
        }
        if planned.metadata().last_column_id() != self.view.metadata().last_column_id() {
            return Err(Error::Conflict("another writer added a column to the new table".into()));
        }
        self.schema = Some(Arc::clone(planned.schema()));
        self.new_properties = planned.publicity().stored.properties.clone();
        Ok(())
    }

    /// Gives the vectors in a column their Iceberg types for good.
    pub fn widen(&mut self, field: &Field) {
        self.widened =
            self.widened.iter().chain(field.ids().into_iter().filter(|_| field.field_type.is_nested())).collect();
    }

    /// Says that other engines use the table from now on.
    pub fn mark_shared(&mut self) {
        self.marks_shared = !is_marked_shared(self.view.metadata());
    }

    /// The version that the commit would make if it left the files of `main` as they are.
    pub fn preview(&self) -> Result<Arc<View>> {
        if self.root.is_none() && self.schema.is_none() {
            return Ok(Arc::clone(self.view));
        }
        let sets = self.sets.iter().map(|(bundle, (_, set))| (bundle.clone(), Arc::clone(set))).collect();
        let pending = Pending { base: Arc::clone(self.view), root: self.root()?.clone(), sets };
        Ok(self.view.with_pending(self.publicity(), pending))
    }

    fn publicity(&self) -> Publicity {
        let (before, now, private) = (self.source.publicity(), self.view.publicity(), self.private_fields());
        let known: HashMap<i32, &PrivateColumn> =
            before.stored.columns.iter().map(|column| (column.field.id, column)).collect();
        // A restore can make a column private that has been published since.
        let (unseen, last) = (now.private.without(&now.once_published), self.view.metadata().last_column_id());
        let (mut published, mut stored) =
            (Vec::<Field>::new(), PrivateColumns { columns: Vec::new(), ..before.stored.clone() });
        for field in self.columns().fields().iter().map(|field| before.plainly_named(field)) {
            let former = self.renumbered.get(&field.id).copied();
            let known = known.get(&former.unwrap_or(field.id));
            match private.contains(field.id) {
                false => published.push(field),
                true => stored.columns.push(PrivateColumn {
                    after: published.last().map(|before| before.id),
                    was_published: field.id <= last && !unseen.contains(field.id),
                    former_ids: known.iter().flat_map(|known| known.former_ids.iter()).chain(former).collect(),
                    unknown: known.map(|known| known.unknown.clone()).unwrap_or_default(),
                    field,
                }),
            }
        }
        Publicity::new(Arc::new(self.columns().with_fields(published)), stored)
    }

    /// The updates for the draft's columns, which come before its snapshots.
    pub(super) fn column_updates(&mut self, keeps_schemas: bool) -> Result<Vec<Update>> {
        let (view, table) = (self.view, self.view.metadata());
        if self.schema.is_none() && self.widened.is_empty() {
            return self.name_mapping_updates();
        }
        let mut fields = self.columns().fields().to_vec();
        fields.iter_mut().for_each(|field| field.take_marks(&mut self.new_properties));
        self.schema = Some(Arc::new(self.columns().with_fields(fields)));
        let mut after = self.publicity();
        after.schema.validate(table.format_version())?;
        let changed = differing(view.schema(), &after.schema).union(&self.changing_state);
        self.summary.insert(summary::SCHEMA_FIELDS.into(), changed.to_string());
        self.requirements
            .push(Requirement::AssertLastAssignedFieldId { last_assigned_field_id: table.last_column_id() });
        let (mut updates, mut unused_id) = (Vec::new(), table.next_schema_id());
        if !after.published.same_as(&view.publicity().published) {
            updates = table.schema_updates(Arc::clone(&after.published))?;
            self.next.schema_id = match updates.first() {
                Some(Update::SetCurrentSchema { schema_id }) => *schema_id,
                _ => unused_id,
            };
            unused_id = unused_id.max(self.next.schema_id + 1);
            self.published = Some(Arc::new(Schema::clone(&after.published).with_id(self.next.schema_id)));
        }
        let highest = after.schema.highest_field_id();
        if highest > table.last_column_id().max(after.published.highest_field_id()) {
            // Adding a schema is the only way to take ids. One that was left over would break DuckDB's `ADD COLUMN`.
            let schema =
                Schema::new(vec![Field::optional(highest, "reserved", Type::Long)], Vec::new()).with_id(unused_id);
            updates.push(Update::AddSchema { schema: Arc::new(schema), last_column_id: Some(highest) });
            updates.extend((!keeps_schemas).then(|| Update::RemoveSchemas { schema_ids: vec![unused_id] }));
        }
        updates.extend(self.name_mapping_updates()?);
        after.stored.properties = self.carry_column_properties(&after)?;
        if !self.without_side {
            after.stored.store(self.root_mut()?)?;
        }
        if !self.changing_state.is_empty() {
            // Tags and time travel read `main` under the schema of its snapshot.
            self.main.get_or_insert_with(|| MainChange::append(Vec::new()));
        }
        Ok(updates)
    }

    /// Records that the table is shared, before the snapshots that tell so expire.
    pub(super) fn sharing_update(&self) -> Result<Option<Update>> {
        let is_due = !is_marked_shared(self.view.metadata()) && !self.without_side && self.operation != "create";
        let updates = || BTreeMap::from([(SHARED.to_owned(), "true".to_owned())]);
        Ok((is_due && (self.marks_shared || self.view.is_shared()?))
            .then(|| Update::SetProperties { updates: updates() }))
    }
}
/// The top-level fields that are not the same in both schemas.
fn differing(one: &Schema, other: &Schema) -> Ids {
    let pairs = [(one, other), (other, one)].into_iter();
    let fields =
        pairs.flat_map(|(one, other)| one.fields().iter().filter(|field| other.field_by_id(field.id) != Some(field)));
    fields.map(|field| field.id).collect()
}
