//! Gives field ids to columns that have none. An index names its column by id, so an id must never pass to another.

use std::collections::BTreeMap;

use icestitch_scan::schema::{Field, NameMapping, Schema, Type};
use serde::{Deserialize, Serialize};

/// Above the ids that a format gives, and below those of companions.
const FIRST_OWN_ID: i32 = 1 << 24;

/// A column, or a member of a struct.
pub struct Member {
    /// What users call it.
    pub name: String,
    /// What data files call it. It stays the same when the column is renamed.
    pub stored_name: String,
    /// Its id in data files, if readers must go by that. Then every member has one.
    pub stored_id: Option<i32>,
    /// Its type.
    pub kind: Kind,
}

/// A type whose members have no ids yet.
pub enum Kind {
    /// One without members.
    Plain(Type),
    /// A struct.
    Struct(Vec<Member>),
    /// A list.
    List(Box<Kind>),
    /// A map.
    Map(Box<[Kind; 2]>),
}

/// Every id that was ever given, by the stored names and the types that lead to its field.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FieldIds(BTreeMap<String, i32>);

impl FieldIds {
    /// Whether it gives every field of `earlier` the same id.
    pub(crate) fn continues(&self, earlier: &Self) -> bool {
        earlier.0.iter().all(|(key, id)| self.0.get(key) == Some(id))
    }

    /// The schema, and the ids of the names in data files. Columns that are new get the next ids.
    pub(crate) fn number(&mut self, columns: &[Member]) -> (Schema, NameMapping) {
        let (shown, stored): (Vec<_>, Vec<_>) = self.members("", columns);
        let mapping = NameMapping::from_fields(&stored);
        let goes_by_ids = columns.iter().any(|column| column.stored_id.is_some());
        (Schema::new(shown, Vec::new()), if goes_by_ids { mapping } else { mapping.overruling_ids() })
    }

    fn members(&mut self, parent: &str, members: &[Member]) -> (Vec<Field>, Vec<Field>) {
        let both = |member: &Member| {
            let (shown, stored) = self.field(parent, &member.stored_name, member.stored_id, &member.kind);
            (Field { name: member.name.clone(), ..shown }, stored)
        };
        members.iter().map(both).unzip()
    }

    /// The field with the names that users see inside it, and with those that files have.
    fn field(&mut self, parent: &str, name: &str, id: Option<i32>, kind: &Kind) -> (Field, Field) {
        let label = match kind {
            Kind::Plain(plain) => plain.to_string(),
            Kind::Struct(_) => "struct".into(),
            Kind::List(_) => "list".into(),
            Kind::Map(_) => "map".into(),
        };
        let (key, next) = (format!("{parent}{}:{name}:{label}/", name.len()), FIRST_OWN_ID + self.0.len() as i32);
        let id = id.unwrap_or_else(|| *self.0.entry(key.clone()).or_insert(next));
        let (shown, stored) = match kind {
            Kind::Plain(plain) => (plain.clone(), plain.clone()),
            Kind::Struct(members) => {
                let (shown, stored) = self.members(&key, members);
                (Type::Struct(shown), Type::Struct(stored))
            }
            Kind::List(element) => {
                let (shown, stored) = self.field(&key, "element", None, element);
                (Type::List(shown.into()), Type::List(stored.into()))
            }
            Kind::Map(pair) => {
                let (keys, values) =
                    (self.field(&key, "key", None, &pair[0]), self.field(&key, "value", None, &pair[1]));
                let map = |key: Field, value: Field| Type::Map(Field { required: true, ..key }.into(), value.into());
                (map(keys.0, values.0), map(keys.1, values.1))
            }
        };
        (Field::optional(id, name, shown), Field::optional(id, name, stored))
    }
}
