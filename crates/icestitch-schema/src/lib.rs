//! Columns as Apache Iceberg types them: schemas with field ids, single values, bounds, and their Arrow forms.
//!
//! It knows no table, snapshot or manifest, so readers and indexes of any table format can share it.
//!
//! ```
//! use icestitch_schema::{ColumnStats, Comparison, Predicate, Value};
//!
//! let above_nine = Predicate::Compare { field_id: 1, op: Comparison::Gt, value: Value::Long(9) };
//! assert!(!above_nine.may_match(|_| Some(ColumnStats::constant(Some(&Value::Long(4))))));
//! ```

#![forbid(unsafe_code)]

mod arrow;
mod error;
mod predicate;
mod schema;
mod value;

pub use crate::arrow::{
    ELEMENT_PROPERTY, FIELD_ID_KEY, Narrow, Widths, adapt, default_array, field_id, write_default_array,
};
pub use error::{Error, Result, to_json};
pub use predicate::{ColumnMetrics, ColumnStats, Comparison, Predicate};
pub use schema::{Field, MappedName, NameMapping, Schema, Type, UnknownKeys};
pub use value::{MICROS_PER_DAY, NANOS_PER_DAY, Value, decimal_from_bytes};

/// The keys of a JSON object that this crate does not know. They are written back as they were read.
pub type OtherKeys = serde_json::Map<String, serde_json::Value>;
