//! Delta's schema, in our types.

use std::collections::BTreeMap;

use icestitch_lake::{Kind, Member};
use icestitch_scan::schema::Type;
use icestitch_scan::{Error, Result};
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Deserialize)]
#[serde(untagged)]
enum DeltaType {
    Plain(String),
    Struct {
        fields: Vec<DeltaField>,
    },
    #[serde(rename_all = "camelCase")]
    Array {
        element_type: Box<DeltaType>,
    },
    #[serde(rename_all = "camelCase")]
    Map {
        key_type: Box<DeltaType>,
        value_type: Box<DeltaType>,
    },
    /// A user-defined type of Spark's.
    #[serde(rename_all = "camelCase")]
    Wrapped {
        sql_type: Box<DeltaType>,
    },
}

#[derive(Deserialize)]
struct DeltaField {
    name: String,
    #[serde(rename = "type")]
    field_type: DeltaType,
    #[serde(default)]
    metadata: BTreeMap<String, Json>,
}

/// `mode` is that of column mapping.
pub(crate) fn parse(schema: &str, mode: &str, log: &str) -> Result<Vec<Member>> {
    match serde_json::from_str(schema) {
        Ok(DeltaType::Struct { fields }) => members(&fields, mode),
        _ => Err(Error::corrupt(log, "the table's schema cannot be read")),
    }
}

fn members(fields: &[DeltaField], mode: &str) -> Result<Vec<Member>> {
    let member = |DeltaField { name, field_type, metadata }: &DeltaField| {
        let refuse =
            |cause: String| Error::Unsupported(format!("the column {name:?} {cause}, which icestitch cannot read"));
        let mapped = |key: &str| metadata.get(&format!("delta.columnMapping.{key}"));
        let stored = match mode {
            "none" => Some((name.as_str(), None)),
            "name" => mapped("physicalName").and_then(Json::as_str).map(|name| (name, None)),
            "id" => mapped("physicalName")
                .and_then(Json::as_str)
                .zip(mapped("id").and_then(|id| i32::deserialize(id).ok()).map(Some)),
            _ => None,
        };
        let (stored_name, stored_id) =
            stored.ok_or_else(|| refuse(format!("is mapped by the mode {mode:?} in a way")))?;
        for change in metadata.get("delta.typeChanges").and_then(Json::as_array).into_iter().flatten() {
            let [from, to] = ["fromType", "toType"].map(|key| change[key].as_str().unwrap_or_default());
            if !is_promotion(plain(from), plain(to)) {
                return Err(refuse(format!("was widened from {from} to {to}")));
            }
        }
        Ok(Member { name: name.clone(), stored_name: stored_name.to_owned(), stored_id, kind: kind(field_type, mode)? })
    };
    fields.iter().map(member).collect()
}

/// Whether the reader makes the one type of the other.
fn is_promotion(from: Option<Type>, to: Option<Type>) -> bool {
    match from.zip(to) {
        Some((Type::Decimal { scale, .. }, Type::Decimal { scale: same, .. })) => scale == same,
        pair => matches!(pair, Some((Type::Int, Type::Int | Type::Long) | (Type::Float, Type::Double))),
    }
}

fn kind(delta: &DeltaType, mode: &str) -> Result<Kind> {
    Ok(match delta {
        DeltaType::Plain(name) => Kind::Plain(plain(name).ok_or_else(|| {
            Error::Unsupported(format!("the table has a column of the type {name}, which icestitch cannot read"))
        })?),
        DeltaType::Struct { fields } => Kind::Struct(members(fields, mode)?),
        DeltaType::Array { element_type } => Kind::List(kind(element_type, mode)?.into()),
        DeltaType::Map { key_type, value_type } => Kind::Map([kind(key_type, mode)?, kind(value_type, mode)?].into()),
        DeltaType::Wrapped { sql_type } => kind(sql_type, mode)?,
    })
}

fn plain(name: &str) -> Option<Type> {
    Some(match name {
        "byte" | "short" | "integer" => Type::Int,
        "timestamp" => Type::Timestamptz,
        "timestamp_ntz" => Type::Timestamp,
        "void" => Type::Unknown,
        // Iceberg has the same names for the rest.
        _ => return name.parse().ok(),
    })
}
