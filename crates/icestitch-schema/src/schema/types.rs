//! Iceberg's types and fields.

use std::fmt;
use std::str::FromStr;

use crate::arrow::MARK;
use crate::{Error, Narrow, OtherKeys, corrupt};

/// Even a NULL takes this much memory, so a longer `fixed` counts as a type that is not supported.
const MAX_FIXED_BYTES: i32 = 1 << 20;

/// An Iceberg data type.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// True or false.
    Boolean,
    /// A signed 32-bit integer.
    Int,
    /// A signed 64-bit integer.
    Long,
    /// A 32-bit floating-point number.
    Float,
    /// A 64-bit floating-point number.
    Double,
    /// A fixed-point number.
    Decimal {
        /// The number of digits, from 1 to 38.
        precision: u8,
        /// The number of digits after the point.
        scale: i8,
    },
    /// A calendar date.
    Date,
    /// A time of day, in microseconds.
    Time,
    /// A date and time with no zone, in microseconds.
    Timestamp,
    /// An instant, in microseconds.
    Timestamptz,
    /// A date and time with no zone, in nanoseconds. It needs format 3.
    TimestampNs,
    /// An instant, in nanoseconds. It needs format 3.
    TimestamptzNs,
    /// UTF-8 text.
    String,
    /// A UUID.
    Uuid,
    /// That many bytes.
    Fixed(i32),
    /// Any number of bytes.
    Binary,
    /// A column that is always NULL. It needs format 3.
    Unknown,
    /// Named fields.
    Struct(Vec<Field>),
    /// A list, with its field `element`.
    List(Box<Field>),
    /// A map, with its fields `key` and `value`.
    Map(Box<Field>, Box<Field>),
    /// A type such as `variant` or `geometry`, as it was spelled. It is kept, and only its own column cannot be read.
    Unsupported(String),
}

impl Type {
    /// Whether this is a struct, a list or a map.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Struct(_) | Self::List(_) | Self::Map(..))
    }

    /// Whether values of this type can be NaN.
    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// The fields directly inside this type.
    pub fn children(&self) -> impl Iterator<Item = &Field> {
        (0..).map_while(|position| self.child(position))
    }

    pub(crate) fn child(&self, position: usize) -> Option<&Field> {
        match (self, position) {
            (Self::Struct(fields), _) => fields.get(position),
            (Self::List(field) | Self::Map(field, _), 0) | (Self::Map(_, field), 1) => Some(field),
            _ => None,
        }
    }

    fn with_parameters(text: &str) -> Option<Self> {
        if let Some(length) = text.strip_prefix("fixed") {
            let length = length.trim().strip_prefix('[')?.strip_suffix(']')?.trim().parse().ok()?;
            return (0..=MAX_FIXED_BYTES).contains(&length).then_some(Self::Fixed(length));
        }
        let (precision, scale) =
            text.strip_prefix("decimal")?.trim().strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
        let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
        (1..=38).contains(&precision).then_some(Self::Decimal { precision, scale })
    }
}

static SIMPLE_TYPES: [(&str, Type); 15] = [
    ("float", Type::Float),
    ("double", Type::Double),
    ("long", Type::Long),
    ("int", Type::Int),
    ("string", Type::String),
    ("boolean", Type::Boolean),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp),
    ("timestamptz", Type::Timestamptz),
    ("timestamp_ns", Type::TimestampNs),
    ("timestamptz_ns", Type::TimestamptzNs),
    ("uuid", Type::Uuid),
    ("binary", Type::Binary),
    ("unknown", Type::Unknown),
];

/// Parses the name of a type that is not nested. A name that is not known gives [`Type::Unsupported`].
impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if let Some((_, simple)) = SIMPLE_TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            return Ok(simple.clone());
        }
        if text.is_empty() {
            return Err(corrupt!("a type has no name"));
        }
        Ok(Self::with_parameters(&text.to_ascii_lowercase()).unwrap_or_else(|| Self::Unsupported(text.to_owned())))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Fixed(length) => write!(f, "fixed[{length}]"),
            Self::List(element) => write!(f, "list<{}>", element.field_type),
            Self::Map(key, value) => write!(f, "map<{}, {}>", key.field_type, value.field_type),
            Self::Unsupported(name) => f.write_str(name),
            Self::Struct(fields) => {
                f.write_str("struct<")?;
                for (position, field) in fields.iter().enumerate() {
                    write!(f, "{}{}: {}", if position == 0 { "" } else { ", " }, field.name, field.field_type)?;
                }
                f.write_str(">")
            }
            simple => f.write_str(SIMPLE_TYPES.iter().find(|(_, known)| known == simple).ok_or(fmt::Error)?.0),
        }
    }
}

/// A column, a member of a struct, the element of a list, or the key or value of a map.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    /// The id, which is unique in the table and survives renaming.
    pub id: i32,
    /// The name.
    pub name: String,
    /// Whether NULL is forbidden.
    pub required: bool,
    /// The type.
    pub field_type: Type,
    /// A description for people.
    pub doc: Option<String>,
    /// The value of rows written before the field existed, in Iceberg's JSON form.
    pub initial_default: Option<serde_json::Value>,
    /// The value to write when a writer supplies none, in Iceberg's JSON form.
    pub write_default: Option<serde_json::Value>,
    /// What other writers stored with the field.
    pub unknown: UnknownKeys,
}

impl Field {
    /// A field that may be NULL.
    pub fn optional(id: i32, name: impl Into<String>, field_type: Type) -> Self {
        Self {
            id,
            name: name.into(),
            required: false,
            field_type,
            doc: None,
            initial_default: None,
            write_default: None,
            unknown: UnknownKeys::default(),
        }
    }

    /// A field that is never NULL.
    pub fn required(id: i32, name: impl Into<String>, field_type: Type) -> Self {
        Self { required: true, ..Self::optional(id, name, field_type) }
    }

    /// Calls `visitor` with this field and then with every field inside it, parents first.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Field)) {
        visitor(self);
        self.field_type.children().for_each(|child| child.visit(visitor));
    }

    /// The ids of this field and of every field inside it, parents first.
    pub fn ids(&self) -> Vec<i32> {
        let mut ids = Vec::new();
        self.visit(&mut |field| ids.push(field.id));
        ids
    }
}

/// The JSON keys of a field and of its nested type that this crate does not know. They are written back.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UnknownKeys(Option<Box<[OtherKeys; 2]>>);

impl UnknownKeys {
    pub(super) fn new(of_field: Option<OtherKeys>, of_type: Option<OtherKeys>) -> Self {
        let any = of_field.is_some() || of_type.is_some();
        Self(any.then(|| Box::new([of_field.unwrap_or_default(), of_type.unwrap_or_default()])))
    }

    pub(crate) fn marked(narrow: Narrow) -> Self {
        Self::new(None, Some(OtherKeys::from_iter([(MARK.to_owned(), narrow.name().into())])))
    }

    pub(crate) fn mark(&self) -> Option<Narrow> {
        Narrow::named(self.of_type()?.get(MARK)?.as_str()?)
    }

    /// Only a new field has a mark, and it has no other keys.
    pub(crate) fn take_mark(&mut self) -> Option<Narrow> {
        self.mark().inspect(|_| self.0 = None)
    }

    pub(super) fn of_field(&self) -> Option<&OtherKeys> {
        self.0.as_ref().map(|keys| &keys[0])
    }

    pub(super) fn of_type(&self) -> Option<&OtherKeys> {
        self.0.as_ref().map(|keys| &keys[1])
    }
}
