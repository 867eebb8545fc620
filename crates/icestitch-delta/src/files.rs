//! A data file of the log, as our reader wants it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::StringArray;
use arrow::compute::{CastOptions, cast_with_options};
use icestitch_lake::{Member, rows_in};
use icestitch_scan::schema::{ColumnMetrics, Field, Type, Value};
use icestitch_scan::{BaseFile, Error, Result};
use icestitch_storage::Storage;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::actions::FileAction;

/// Writers cut the bounds of timestamps to milliseconds.
const LOST_MICROS: i64 = 1000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stats {
    num_records: Option<u64>,
    min_values: HashMap<String, Json>,
    max_values: HashMap<String, Json>,
    null_count: HashMap<String, Json>,
}

pub(crate) struct Reader<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) table: &'a str,
    /// By their stored names.
    pub(crate) fields: HashMap<&'a str, &'a Field>,
    pub(crate) partitioned_by: Vec<(&'a Member, &'a Field)>,
}

impl Reader<'_> {
    pub(crate) fn file(&self, add: &FileAction) -> Result<BaseFile> {
        let path = add.path_in(self.table);
        let stats: Stats = add.stats.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        // The time puts files into the order of their arrival, and stays when a file gets a deletion vector.
        let mut file =
            BaseFile::new(&path, add.modification_time.unwrap_or(0), rows_in(self.storage, &path, stats.num_records)?);
        file.deletes =
            add.deletion_vector.iter().map(|vector| vector.open(self.table).map(Arc::new)).collect::<Result<_>>()?;
        for (column, field) in &self.partitioned_by {
            let text = add.partition_values.as_ref().and_then(|values| values.get(&column.stored_name)?.as_deref());
            let unreadable = || {
                Error::corrupt(&path, format!("its partition's value of {:?} is no {}", field.name, field.field_type))
            };
            let value =
                text.filter(|text| !text.is_empty()).map(|text| parse(text, &field.field_type).ok_or_else(unreadable));
            file.partition.push((field.id, value.transpose()?));
        }
        let measured = stats.null_count.keys().filter_map(|name| Some((name, *self.fields.get(name.as_str())?)));
        let stored = measured.filter(|(_, field)| file.partition.iter().all(|(id, _)| *id != field.id));
        file.metrics = stored.filter_map(|(name, field)| metrics(&stats, name, field)).collect();
        file.metrics.sort_unstable_by_key(|column| column.field_id);
        Ok(file)
    }
}

fn parse(text: &str, field_type: &Type) -> Option<Value> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Value::from_array(
        &cast_with_options(&StringArray::from(vec![text]), &field_type.to_arrow().ok()?, &strict).ok()?,
        0,
    )
}

/// Only for the types on whose bounds all writers agree. They round decimals, cut text, and differ on NaN.
fn metrics(stats: &Stats, name: &str, field: &Field) -> Option<ColumnMetrics> {
    let bound = |values: &HashMap<String, Json>, slack: i64| match (&field.field_type, values.get(name)?) {
        (Type::Int, number) => Some(Value::Int(i32::deserialize(number).ok()?)),
        (Type::Long, number) => Some(Value::Long(number.as_i64()?)),
        (Type::Date | Type::Timestamp | Type::Timestamptz, text) => match parse(text.as_str()?, &field.field_type)? {
            Value::Timestamp(micros) => Some(Value::Timestamp(micros.checked_add(slack)?)),
            date => Some(date),
        },
        _ => None,
    };
    let [lower, upper] = [bound(&stats.min_values, -LOST_MICROS), bound(&stats.max_values, LOST_MICROS)]
        .map(|bound| Some(bound?.to_bytes().into()));
    // Beside a deletion vector, any other count may be out of date.
    let nulls = stats.null_count.get(name)?.as_u64().filter(|nulls| *nulls == 0 && !field.field_type.is_nested());
    Some(ColumnMetrics { field_id: field.id, nulls, lower, upper, ..ColumnMetrics::default() })
}
