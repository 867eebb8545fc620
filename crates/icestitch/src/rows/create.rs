//! Creates a table from data.

use std::collections::BTreeMap;

use arrow::array::RecordBatchReader;
use arrow::datatypes::Schema as ArrowSchema;
use icestitch_catalog::TableName;
use icestitch_iceberg::{
    DELETES_OLD_METADATA, Dialect, Families, Family, FamilyMode, Handle, ROWS_PER_FILE, View, catalog_error,
    column_property, field_named,
};
use icestitch_input::{TypeOptions, match_names, storable_field};
use icestitch_metadata::{Field, NewTable, PartitionSpec, Schema, Type};
use icestitch_scan::{Error, Ids, InputKind, Observer, PrivateColumn, PrivateColumns, Result, find_member, shifted};

use super::append::append_first;
use crate::update::check_names;

/// Each metadata file lists every version, so keeping them all would grow with the square of the commits.
const DEFAULT_PROPERTIES: [(&str, &str); 2] =
    [(DELETES_OLD_METADATA, "true"), ("write.metadata.previous-versions-max", "10")];

/// How a new table is laid out.
#[derive(Clone, Default)]
#[must_use]
pub struct TableOptions {
    key: Vec<String>,
    partition_by: Vec<String>,
    format_version: Option<u8>,
    location: String,
    properties: BTreeMap<String, String>,
    observer: Option<std::sync::Arc<dyn Observer>>,
    rows_hint: Option<u64>,
    families: BTreeMap<String, Family>,
    private: Vec<String>,
}

impl TableOptions {
    /// The columns, or members of structs, that identify a row. They may not be NULL, and let rows be followed when
    /// another engine moves them.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Partition terms, such as `city`, `day(ts)` or `bucket(16, id)`.
    pub fn partition_by(self, terms: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { partition_by: terms.into_iter().map(Into::into).collect(), ..self }
    }

    /// The most rows in one data file, now and in later appends.
    pub fn rows_per_file(self, rows: u64) -> Self {
        self.property(ROWS_PER_FILE, rows.to_string())
    }

    /// The Iceberg format: 2, which is the default, or 3.
    pub fn format_version(self, version: u8) -> Self {
        Self { format_version: Some(version), ..self }
    }

    /// Where the table's files go, if not where the catalog would put them.
    pub fn location(self, location: impl Into<String>) -> Self {
        Self { location: location.into(), ..self }
    }

    /// Stores some columns as a family.
    pub fn family(mut self, name: impl Into<String>, family: Family) -> Self {
        self.families.insert(name.into(), family);
        self
    }

    /// Columns that other engines do not see until they are published.
    pub fn private(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { private: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets a table property.
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// Receives the progress of the first write, and stays with the handle that is returned.
    pub fn observer(self, observer: std::sync::Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// How many rows the data is expected to have, for progress reports.
    pub fn rows_hint(self, rows: Option<u64>) -> Self {
        Self { rows_hint: rows, ..self }
    }

    /// The types that the table's format can store.
    pub fn type_options(&self) -> TypeOptions {
        TypeOptions { nanoseconds: self.format_version.is_some_and(|version| version >= 3) }
    }

    /// Whether each of `columns` is private.
    fn privacy_of(&self, columns: &ArrowSchema) -> Result<Vec<bool>> {
        let exclusive = self.families.values().filter(|family| family.mode == FamilyMode::Exclusive);
        let mut is_private = vec![false; columns.fields().len()];
        for name in self.private.iter().chain(exclusive.flat_map(|family| &family.columns)) {
            let position = match_names([name], columns.fields().iter().map(|field| field.name()))?[0];
            let missing = || InputKind::NoSuchColumn.error(format!("the data has no column {name:?} to keep private"));
            is_private[position.ok_or_else(missing)?] = true;
        }
        Ok(is_private)
    }

    /// The table as the catalog gets it, and its private columns.
    fn new_table(&self, columns: &ArrowSchema) -> Result<(NewTable, PrivateColumns)> {
        let format_version = self.format_version.unwrap_or(2);
        if !(2..=3).contains(&format_version) {
            return Err(Error::argument(format!("a new table has format version 2 or 3, not {format_version}")));
        }
        if columns.fields().is_empty() {
            return Err(Error::data("the data has no columns"));
        }
        // Catalogs that renumber fields give top-level columns the first ids, so the same is done here.
        let is_private = self.privacy_of(columns)?;
        let with_state = |private: bool| {
            columns.fields().iter().zip(&is_private).filter(move |(_, is)| **is == private).map(|(column, _)| column)
        };
        let published = with_state(false).count();
        if published == 0 {
            return Err(Error::argument(
                "a base file needs a column, so one, such as an id, must be neither private nor exclusive",
            ));
        }
        let (mut next_id, mut fields) = (published as i32, Vec::new());
        for (column, id) in with_state(false).zip(1..) {
            fields
                .push(Field { id, ..Field::from_arrow(&storable_field(column, self.type_options())?, &mut next_id)? });
            next_id -= 1;
        }
        next_id += 1;
        for column in with_state(true) {
            fields.push(Field {
                required: false,
                ..Field::from_arrow(&storable_field(column, self.type_options())?, &mut next_id)?
            });
        }
        let mut key = Vec::new();
        for (name, position) in self.key.iter().zip(match_names(&self.key, fields.iter().map(|field| &field.name))?) {
            let field = position.map(|position| &fields[position]).or_else(|| find_member(&fields, name));
            key.push(
                field.ok_or_else(|| Error::data(format!("the data has no column {name:?} to use as the key")))?.id,
            );
        }
        let mut given = BTreeMap::new();
        for field in &mut fields {
            field.take_marks(&mut given);
            require(field, &key);
        }
        let schema = Schema::new(fields, key);
        let spec = PartitionSpec::parse(&self.partition_by, &schema)?;
        check_names(&schema, std::slice::from_ref(&spec), &schema.fields().iter().collect::<Vec<_>>())?;
        let (published, private) = schema.fields().split_at(published);
        let needed = schema.identifier_field_ids().iter().copied().chain(spec.source_ids());
        let is_hidden = |id: i32| schema.top_level_of(id).filter(|top| top.id > published.len() as i32);
        if let Some(Field { name, .. }) = needed.into_iter().find_map(is_hidden) {
            return Err(Error::argument(format!(
                "the column {name:?} cannot be private or exclusive, because it is part of the key or the table is partitioned by it"
            )));
        }
        let is_about_private = |(key, _): &(String, String)| {
            column_property(key)
                .and_then(|(_, name)| field_named(&schema, name))
                .is_some_and(|field| is_hidden(field.id).is_some())
        };
        let (hidden, mut properties): (_, BTreeMap<_, _>) =
            given.into_iter().chain(self.properties.clone()).partition(is_about_private);
        for (name, value) in DEFAULT_PROPERTIES {
            properties.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
        let places = is_private
            .iter()
            .enumerate()
            .filter(|(_, is)| **is)
            .enumerate()
            .map(|(earlier, (at, _))| (at - earlier) as i32);
        let column = |(field, after): (&Field, i32)| PrivateColumn {
            field: field.clone(),
            after: Some(after).filter(|after| *after > 0),
            was_published: false,
            former_ids: Ids::default(),
            unknown: Default::default(),
        };
        let private = PrivateColumns {
            columns: private.iter().zip(places).map(column).collect(),
            properties: hidden,
            ..Default::default()
        };
        Ok((
            NewTable {
                spec,
                format_version,
                properties,
                ..NewTable::new(schema.with_fields(published.to_vec()), &self.location)
            },
            private,
        ))
    }
}

/// Makes the fields of the key required, with the structs around them. Says whether `field` is one of those.
fn require(field: &mut Field, key: &[i32]) -> bool {
    let mut is_needed = key.contains(&field.id);
    if let Type::Struct(members) = &mut field.field_type {
        members.iter_mut().for_each(|member| is_needed |= require(member, key));
    }
    field.required |= is_needed;
    is_needed
}

pub(crate) fn create_table(
    catalog: &icestitch_catalog::Catalog,
    dialect: &'static dyn Dialect,
    name: &str,
    columns: &ArrowSchema,
    data: impl RecordBatchReader,
    options: TableOptions,
) -> Result<Handle> {
    let name = TableName::parse(name).map_err(catalog_error)?;
    let (new, private) = options.new_table(columns)?;
    let created = catalog.stage_table(&name, new).map_err(catalog_error)?;
    let table = Handle::new(Some((catalog.clone(), name.clone())), created.clone(), dialect);
    let table = options.observer.map_or_else(|| table.clone(), |observer| table.with_observer(observer));
    let with_families = |view: std::sync::Arc<View>| {
        // A catalog may have numbered the published fields in a way of its own.
        let last = view.metadata().last_column_id();
        let by = private.columns.first().map_or(0, |first| last + 1 - first.field.id);
        let mut private = private.clone();
        private.columns.iter_mut().for_each(|column| column.field = shifted(&column.field, by));
        let (view, mut named) = (view.with_private(private), options.families.iter());
        let families = named.try_fold(Families::default(), |all, (name, family)| all.adding(&view, name, family));
        Ok(view.with_families(families?))
    };
    let view = table.writable_view().and_then(with_families);
    match view.and_then(|view| append_first(&table, view, data, options.rows_hint)) {
        Err(error) if !created.is_staged() && !matches!(error, Error::CommitUnknown(_)) => {
            // Only if nobody else has written to it meanwhile. The first error is the one to report.
            let untouched = table.loaded().is_ok_and(|now| now.metadata_location == created.metadata_location);
            if untouched && catalog.drop_table(&name).is_ok() {
                let _ = created.storage.delete(&created.metadata_location);
            }
            Err(error)
        }
        // The handle must not fall back on the staged table, which would read as empty once this one is dropped.
        outcome => outcome.map(|_| table.reopened()),
    }
}
