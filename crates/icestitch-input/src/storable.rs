//! Chooses the type in which a new column is stored.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, TimeUnit};
use icestitch_schema::Narrow;

use crate::error::{Error, Result};
use crate::extension::decoded_field;

const UUID_EXTENSION: &str = "arrow.uuid";

/// What the table can store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TypeOptions {
    /// Whether it has nanosecond timestamps, as Iceberg does from format version 3.
    pub nanoseconds: bool,
}

/// The canonical field that stores a new column of this type.
///
/// Every field in it is nullable except map keys, and carries no metadata except the mark of a UUID or of a
/// [`Narrow`] element of a list. `UInt64` becomes
/// `Int64`, and nanoseconds become microseconds where the table lacks them: [`conform`](crate::conform) then checks
/// each value. A column of the `Null` type becomes text. An extension type gets the type of its
/// [decoded](crate::decode_extensions) values.
pub fn storable_field(field: &Field, options: TypeOptions) -> Result<Field> {
    storable(&decoded_field(field)?, field.name(), field.name(), options, true)
}

/// Like [`storable_field`] for one part of the data, so that another part can still show what this one leaves open.
///
/// The `Null` type and structs with no fields stay as they are, at any depth.
pub fn provisional_field(field: &Field, options: TypeOptions) -> Result<Field> {
    storable(&decoded_field(field)?, field.name(), field.name(), options, false)
}

/// A [`provisional_field`] with text in place of the `Null` type, and `empty_struct` for a struct with no fields.
pub fn settled_field(field: &Field, empty_struct: &DataType) -> Field {
    let settled = |child: &FieldRef| Arc::new(settled_field(child, empty_struct));
    field.clone().with_data_type(match field.data_type() {
        DataType::Null => DataType::Utf8,
        DataType::List(item) => DataType::List(settled(item)),
        DataType::Map(entries, sorted) => DataType::Map(settled(entries), *sorted),
        DataType::Struct(members) if members.is_empty() => empty_struct.clone(),
        DataType::Struct(members) => DataType::Struct(members.iter().map(settled).collect()),
        other => other.clone(),
    })
}

/// `is_final` says that no more values will come.
fn storable(field: &Field, name: &str, path: &str, options: TypeOptions, is_final: bool) -> Result<Field> {
    use DataType::*;
    let refuse = |problem: String| Err(Error::Type { column: path.to_owned(), problem });
    let child = |field: &Field, name: &str| storable(field, name, &format!("{path}.{name}"), options, is_final);
    let data_type = match field.data_type() {
        _ if is_uuid(field) => return Ok(uuid_field(name)),
        Boolean => Boolean,
        Int8 | Int16 | Int32 | UInt8 | UInt16 => Int32,
        Int64 | UInt32 | UInt64 => Int64,
        Float16 | Float32 => Float32,
        Float64 => Float64,
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            // Iceberg's scale lies between zero and the precision.
            let scale = (*s).max(0);
            let digits = (i16::from(*p) - i16::from(*s)).max(0) + i16::from(scale);
            match u8::try_from(digits) {
                Ok(precision @ 1..=DECIMAL128_MAX_PRECISION) => Decimal128(precision, scale),
                _ => return refuse(format!("it needs {digits} digits; cast it to a decimal of 38, or to string")),
            }
        }
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(unit, zone) => timestamp(*unit == TimeUnit::Nanosecond && options.nanoseconds, is_zoned(zone)),
        Null if !is_final => Null,
        Null | Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(..=0) => Binary,
        FixedSizeBinary(size) => FixedSizeBinary(*size),
        Dictionary(_, values) => {
            return storable(&Field::new(name, *values.clone(), true), name, path, options, is_final);
        }
        RunEndEncoded(_, values) => return storable(values, name, path, options, is_final),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            List(Arc::new(Narrow::of(item).into_iter().fold(child(item, "element")?, |wide, narrow| narrow.mark(wide))))
        }
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                let pair = vec![child(&pair[0], "key")?.with_nullable(false), child(&pair[1], "value")?];
                Map(Arc::new(Field::new("key_value", Struct(pair.into()), false)), false)
            }
            _ => return refuse("the entries of a map must be pairs of a key and a value".into()),
        },
        Struct(fields) if fields.is_empty() && is_final => {
            return refuse("Parquet cannot store a struct with no fields; drop it, or cast it to string".into());
        }
        Struct(fields) => {
            if let Err(repeated) = crate::match_names(fields.iter().map(|field| field.name()), [""; 0]) {
                return refuse(repeated.to_string());
            }
            Struct(fields.iter().map(|field| child(field, field.name())).collect::<Result<Fields>>()?)
        }
        data_type @ Duration(_) => {
            return refuse(format!("Iceberg has no type for {data_type}; cast it to int64, a count of that unit"));
        }
        Interval(_) => return refuse("Iceberg has no interval type; cast it to string, or to a count of days".into()),
        Union(..) => return refuse("Iceberg has no union type; cast it to a struct with a field for each case".into()),
    };
    Ok(Field::new(name, data_type, true))
}

/// Whether the field, or one at any depth inside it, passes the test.
pub(crate) fn any_field(field: &Field, test: &impl Fn(&Field) -> bool) -> bool {
    use DataType::*;
    match field.data_type() {
        _ if test(field) => true,
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            any_field(item, test)
        }
        Map(inner, _) | RunEndEncoded(_, inner) => any_field(inner, test),
        Struct(fields) => fields.iter().any(|field| any_field(field, test)),
        Dictionary(_, values) => any_field(&Field::new("values", *values.clone(), true), test),
        _ => false,
    }
}

pub(crate) fn timestamp(nanoseconds: bool, zoned: bool) -> DataType {
    let unit = if nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    DataType::Timestamp(unit, zoned.then(|| "UTC".into()))
}

/// Arrow gives an empty zone the meaning of none.
pub(crate) fn is_zoned(zone: &Option<Arc<str>>) -> bool {
    zone.as_deref().is_some_and(|zone| !zone.is_empty())
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.data_type() == &DataType::FixedSizeBinary(16) && field.extension_type_name() == Some(UUID_EXTENSION)
}

pub(crate) fn uuid_field(name: &str) -> Field {
    Field::new(name, DataType::FixedSizeBinary(16), true).with_metadata([("ARROW:extension:name", UUID_EXTENSION)])
}
