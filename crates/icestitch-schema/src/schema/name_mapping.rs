//! Field ids for data files that were written without them.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Field, OtherKeys, Result, Schema, corrupt, invalid};

/// Maps the names at one level of a data file to field ids.
#[derive(Debug, Clone, Default)]
pub struct NameMapping {
    by_name: HashMap<String, (Option<i32>, Option<Arc<NameMapping>>)>,
    overrules_ids: bool,
}

/// A name that [`NameMapping::update`] gave to a field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MappedName {
    /// The name, at the field's own level.
    pub name: String,
    /// The field that it now stands for.
    pub field_id: i32,
    /// The top-level field that holds the field, if it is a nested one.
    pub inside: Option<i32>,
    /// Whether another entry had the name.
    pub was_taken: bool,
}

#[derive(Default, Deserialize, Serialize)]
struct MappedField {
    #[serde(rename = "field-id", skip_serializing_if = "Option::is_none")]
    field_id: Option<i32>,
    #[serde(default)]
    names: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<MappedField>>,
    #[serde(flatten)]
    other: OtherKeys,
}

impl NameMapping {
    /// The table property that holds the mapping.
    pub const PROPERTY: &str = "schema.name-mapping.default";

    /// Parses the value of [`PROPERTY`](Self::PROPERTY).
    pub fn parse(json: &str) -> Result<Self> {
        parse_fields(json).map(Self::new)
    }

    /// The value of [`PROPERTY`](Self::PROPERTY) after a change of schema, and the names that it gained.
    ///
    /// Each field of `after` that is new or renamed since `before` gets its name, which any other entry loses. Without
    /// `before`, every field does. Former names and dropped fields stay, since old files have them.
    pub fn update(json: &str, before: Option<&Schema>, after: &Schema) -> Result<(String, Vec<MappedName>)> {
        let keeps_name = |field: &Field| {
            before.and_then(|schema| schema.field_by_id(field.id)).is_some_and(|old| old.name == field.name)
        };
        Self::update_except(json, after, &keeps_name)
    }

    /// Like [`update`](Self::update), for every field of `schema` but those that are `left_alone`.
    pub fn update_except(
        json: &str,
        schema: &Schema,
        left_alone: &dyn Fn(&Field) -> bool,
    ) -> Result<(String, Vec<MappedName>)> {
        let (mut level, mut gained) = (parse_fields(json)?, Vec::new());
        update_level(&mut level, schema.fields().iter().collect(), None, left_alone, &mut gained);
        let json = serde_json::to_string(&level).map_err(|error| invalid!("cannot write JSON: {error}"))?;
        Ok((json, gained))
    }

    /// The mapping that gives each of these fields, and each field inside them, its present name.
    pub fn from_fields<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Self {
        let entry = |field: &Field| {
            let children: Vec<_> = field.field_type.children().collect();
            let nested = (!children.is_empty()).then(|| Arc::new(Self::from_fields(children)));
            (field.name.clone(), (Some(field.id), nested))
        };
        Self { by_name: fields.into_iter().map(entry).collect(), overrules_ids: false }
    }

    fn new(fields: Vec<MappedField>) -> Self {
        let mut by_name = HashMap::default();
        for field in fields {
            let nested = field.fields.map(|fields| Arc::new(Self::new(fields)));
            by_name.extend(field.names.into_iter().map(|name| (name, (field.field_id, nested.clone()))));
        }
        Self { by_name, overrules_ids: false }
    }

    /// The same mapping for a table format that goes by names, whatever ids its data files happen to have.
    #[must_use]
    pub fn overruling_ids(self) -> Self {
        Self { overrules_ids: true, ..self }
    }

    /// Whether the ids in data files mean nothing.
    pub fn overrules_ids(&self) -> bool {
        self.overrules_ids
    }

    /// The id of the field that a data file stores under this name.
    pub fn field_id(&self, name: &str) -> Option<i32> {
        self.by_name.get(name)?.0
    }

    /// The mapping of the fields inside the one that a data file stores under this name.
    pub fn nested(&self, name: &str) -> Option<&NameMapping> {
        self.by_name.get(name)?.1.as_deref()
    }
}

fn parse_fields(json: &str) -> Result<Vec<MappedField>> {
    serde_json::from_str(json)
        .map_err(|error| corrupt!("the table property {} is damaged: {error}", NameMapping::PROPERTY))
}

fn update_level(
    level: &mut Vec<MappedField>,
    fields: Vec<&Field>,
    inside: Option<i32>,
    left_alone: &dyn Fn(&Field) -> bool,
    gained: &mut Vec<MappedName>,
) {
    let positions: HashMap<i32, usize> =
        level.iter().enumerate().filter_map(|(at, entry)| Some((entry.field_id?, at))).collect();
    for field in fields {
        let keeps_name = left_alone(field);
        let (at, left_alone): (_, &dyn Fn(&Field) -> bool) = match positions.get(&field.id) {
            Some(&at) => (at, left_alone),
            None if keeps_name => continue,
            None => {
                level.push(MappedField { field_id: Some(field.id), ..MappedField::default() });
                (level.len() - 1, &|_| false)
            }
        };
        if !keeps_name && !level[at].names.contains(&field.name) {
            let was_taken = level.iter().any(|entry| entry.names.contains(&field.name));
            level.iter_mut().for_each(|entry| entry.names.retain(|name| *name != field.name));
            level[at].names.push(field.name.clone());
            gained.push(MappedName { name: field.name.clone(), field_id: field.id, inside, was_taken });
        }
        let children: Vec<_> = field.field_type.children().collect();
        if !children.is_empty() {
            let nested = level[at].fields.get_or_insert_with(Vec::new);
            update_level(nested, children, inside.or(Some(field.id)), left_alone, gained);
        }
    }
    level.retain(|entry| !entry.names.is_empty());
}
