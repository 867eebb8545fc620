//! Avro's schema, in our types.

use std::collections::HashMap;

use icestitch_lake::{Kind, Member};
use icestitch_scan::schema::Type;
use icestitch_scan::{Error, Result};
use serde::Deserialize;
use serde_json::Value as Json;

const META_COLUMNS: [&str; 5] = [
    "_hoodie_commit_time",
    "_hoodie_commit_seqno",
    "_hoodie_record_key",
    "_hoodie_partition_path",
    "_hoodie_file_name",
];
/// Named types can be used again and again, so a short schema could otherwise take all memory.
const MOST_TYPES: usize = 1 << 20;
const DEEPEST: usize = 64;

fn member(name: &str, kind: Kind) -> Member {
    Member { name: name.to_owned(), stored_name: name.to_owned(), stored_id: None, kind }
}

/// Hudi's own columns, and then those of the schema.
pub(crate) fn parse(schema: &str) -> Result<Vec<Member>> {
    let json = serde_json::from_str(schema).unwrap_or_default();
    let Some(Kind::Struct(own)) = Types::default().kind(&json, 0) else {
        return Err(Error::Unsupported(
            "the Hudi table's schema has a union, a type that holds itself, or a type that icestitch does not know"
                .into(),
        ));
    };
    let meta = META_COLUMNS.map(|name| member(name, Kind::Plain(Type::String)));
    Ok(meta.into_iter().chain(own.into_iter().filter(|column| !META_COLUMNS.contains(&column.name.as_str()))).collect())
}

#[derive(Default)]
struct Types<'a> {
    /// By their full names, and by their last parts.
    named: HashMap<String, &'a Json>,
    count: usize,
}

impl<'a> Types<'a> {
    fn kind(&mut self, json: &'a Json, depth: usize) -> Option<Kind> {
        self.count += 1;
        let depth = (depth < DEEPEST && self.count < MOST_TYPES).then_some(depth + 1)?;
        if let Some(name) = json["name"].as_str() {
            self.named.insert(name.to_owned(), json);
            self.named.extend(json["namespace"].as_str().map(|space| (format!("{space}.{name}"), json)));
        }
        if let Some(branches) = json.as_array() {
            let [only] = Vec::from_iter(branches.iter().filter(|branch| *branch != "null"))[..] else { return None };
            return self.kind(only, depth);
        }
        let name = json.as_str().or(json["type"].as_str())?;
        Some(Kind::Plain(match (json["logicalType"].as_str().unwrap_or(name), name) {
            ("decimal", _) => Type::Decimal {
                precision: u8::deserialize(&json["precision"]).ok().filter(|digits| *digits <= 38)?,
                scale: i8::deserialize(&json["scale"]).unwrap_or(0),
            },
            ("date", _) => Type::Date,
            ("time-millis" | "time-micros", _) => Type::Time,
            ("timestamp-millis" | "timestamp-micros", _) => Type::Timestamptz,
            ("local-timestamp-millis" | "local-timestamp-micros", _) => Type::Timestamp,
            (_, "record") => {
                let field = |field: &'a Json| Some(member(field["name"].as_str()?, self.kind(&field["type"], depth)?));
                return json["fields"].as_array()?.iter().map(field).collect::<Option<_>>().map(Kind::Struct);
            }
            (_, "array") => return Some(Kind::List(self.kind(&json["items"], depth)?.into())),
            (_, "map") => {
                return Some(Kind::Map([Kind::Plain(Type::String), self.kind(&json["values"], depth)?].into()));
            }
            (_, "null") => Type::Unknown,
            (_, "enum" | "string") => Type::String,
            (_, "bytes") => Type::Binary,
            (_, "fixed") => Type::Fixed(i32::deserialize(&json["size"]).ok()?),
            (_, "boolean" | "int" | "long" | "float" | "double") => name.parse().ok()?,
            _ => return self.kind(self.named.get(name).or(self.named.get(name.rsplit('.').next()?))?, depth),
        }))
    }
}
