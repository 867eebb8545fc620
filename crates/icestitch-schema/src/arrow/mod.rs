//! Iceberg types as Arrow types, and arrays of data files as arrays of the table's schema.

mod adapt;
mod defaults;
mod narrow;
mod primitive;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Fields, SchemaRef, TimeUnit};

pub use adapt::adapt;
pub use defaults::{default_array, write_default_array};
pub(crate) use narrow::MARK;
pub use narrow::{ELEMENT_PROPERTY, Narrow, Widths};

use crate::{Field, Result, Schema, Type, UnknownKeys, invalid, unsupported};

/// The key of an Arrow field's metadata that holds its id.
pub const FIELD_ID_KEY: &str = "PARQUET:field_id";
const EXTENSION_NAME: &str = "ARROW:extension:name";
const UUID_EXTENSION: &str = "arrow.uuid";

/// The Iceberg field id in an Arrow field's metadata.
pub fn field_id(field: &ArrowField) -> Option<i32> {
    field.metadata().get(FIELD_ID_KEY)?.parse().ok()
}

impl Type {
    /// The one Arrow type that holds this type. Every field inside it carries its id.
    pub fn to_arrow(&self) -> Result<DataType> {
        let utc = || Some("UTC".into());
        Ok(match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, utc()),
            Self::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, utc()),
            Self::String => DataType::Utf8,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Fixed(length) => DataType::FixedSizeBinary(*length),
            Self::Binary => DataType::Binary,
            Self::Unknown => DataType::Null,
            Self::Struct(fields) => DataType::Struct(to_arrow_fields(fields)?),
            Self::List(element) => DataType::List(element.to_arrow()?),
            Self::Map(key, value) => DataType::Map(map_entries(to_arrow_fields([&**key, value])?), false),
            Self::Unsupported(name) => return Err(unsupported!("the type {name} is not supported")),
        })
    }

    /// The type that stores a primitive Arrow type as it is, if there is one.
    pub fn from_primitive_arrow(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Null => Self::Unknown,
            DataType::Boolean => Self::Boolean,
            DataType::Int32 => Self::Int,
            DataType::Int64 => Self::Long,
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            &DataType::Decimal128(precision @ 1..=38, scale @ 0..) => Self::Decimal { precision, scale },
            DataType::Date32 => Self::Date,
            DataType::Time64(TimeUnit::Microsecond) => Self::Time,
            DataType::Timestamp(TimeUnit::Microsecond, None) => Self::Timestamp,
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => Self::Timestamptz,
            DataType::Timestamp(TimeUnit::Nanosecond, None) => Self::TimestampNs,
            DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => Self::TimestamptzNs,
            DataType::Utf8 => Self::String,
            DataType::Binary => Self::Binary,
            DataType::FixedSizeBinary(length) => Self::Fixed(*length),
            _ => return None,
        })
    }
}

impl Field {
    /// The Arrow field, with `PARQUET:field_id` on it and on every field inside it.
    pub fn to_arrow(&self) -> Result<FieldRef> {
        let data_type = self.field_type.to_arrow().map_err(|cause| unsupported!("column {:?}: {cause}", self.name))?;
        let data_type = match (data_type, self.unknown.mark()) {
            (DataType::List(element), Some(narrow)) => {
                DataType::List(Arc::new(narrow.mark(ArrowField::clone(&element))))
            }
            (other, _) => other,
        };
        let mut metadata = HashMap::from([(FIELD_ID_KEY.to_owned(), self.id.to_string())]);
        if self.field_type == Type::Uuid {
            metadata.insert(EXTENSION_NAME.into(), UUID_EXTENSION.into());
        }
        Ok(Arc::new(ArrowField::new(&self.name, data_type, !self.required).with_metadata(metadata)))
    }

    /// A new field for an Arrow field whose type is one that [`to_arrow`](Self::to_arrow) gives.
    ///
    /// It gets the id `*next_id`, the fields inside it get the following ones, and `next_id` moves past them. Ids in
    /// the Arrow metadata are ignored.
    pub fn from_arrow(field: &ArrowField, next_id: &mut i32) -> Result<Field> {
        let (id, name) = (*next_id, field.name());
        *next_id = id.checked_add(1).ok_or_else(|| invalid!("the table has run out of field ids"))?;
        let mut inner = |child: &ArrowField, name: &str| {
            Self::from_arrow(child, next_id).map(|child| Box::new(Field { name: name.into(), ..child }))
        };
        let is_uuid = field.metadata().get(EXTENSION_NAME).is_some_and(|name| name == UUID_EXTENSION);
        let field_type = match field.data_type() {
            DataType::FixedSizeBinary(16) if is_uuid => Some(Type::Uuid),
            DataType::List(element) => Some(Type::List(inner(element, "element")?)),
            DataType::Struct(fields) => Some(Type::Struct(
                fields.iter().map(|member| Self::from_arrow(member, next_id)).collect::<Result<_>>()?,
            )),
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(pair) if pair.len() == 2 => {
                    let key = Box::new(Field { required: true, ..*inner(&pair[0], "key")? });
                    Some(Type::Map(key, inner(&pair[1], "value")?))
                }
                _ => None,
            },
            primitive => Type::from_primitive_arrow(primitive),
        };
        let field_type = field_type
            .ok_or_else(|| unsupported!("column {name:?} has the type {}, which Iceberg lacks", field.data_type()))?;
        let narrow = if let DataType::List(element) = field.data_type() { Narrow::of(element) } else { None };
        Ok(Field {
            unknown: narrow.map(UnknownKeys::marked).unwrap_or_default(),
            required: !field.is_nullable() && field_type != Type::Unknown,
            ..Field::optional(id, name, field_type)
        })
    }
}

impl Schema {
    /// The Arrow schema of all columns. It fails if one of them has an unsupported type.
    pub fn to_arrow(&self) -> Result<SchemaRef> {
        Ok(Arc::new(arrow::datatypes::Schema::new(to_arrow_fields(self.fields())?)))
    }
}

fn to_arrow_fields<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Result<Fields> {
    fields.into_iter().map(Field::to_arrow).collect()
}

fn map_entries(key_and_value: Fields) -> FieldRef {
    Arc::new(ArrowField::new("key_value", DataType::Struct(key_and_value), false))
}
