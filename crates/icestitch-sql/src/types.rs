//! Arrow types without Iceberg's field ids, which some of DataFusion's functions drop and others then miss.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use icestitch_iceberg::with_one_nan;
use icestitch_metadata::FIELD_ID_KEY;
use icestitch_scan::{Result, batch};

pub(super) fn without_ids(fields: &[FieldRef]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(without_id).collect::<Vec<_>>()))
}

fn without_id(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(without_id).collect()),
        DataType::List(element) => DataType::List(without_id(element)),
        DataType::Map(entries, sorted) => DataType::Map(without_id(entries), *sorted),
        primitive => primitive.clone(),
    };
    let mut field = Field::clone(field).with_data_type(data_type);
    field.metadata_mut().remove(FIELD_ID_KEY);
    Arc::new(field)
}

/// The same values under `schema`, as a query takes them. Buffers are shared where only names and metadata differ.
pub(super) fn admit(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(with_one_nan).collect::<Result<_, _>>()?;
    relabel(&batch(&rows.schema(), columns, rows.num_rows() as u64)?, schema)
}

/// The same values under `schema`.
pub(super) fn relabel(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    batch(schema, columns.collect::<Result<_, _>>()?, rows.num_rows() as u64)
}

/// A batch with these columns at their places in `schema`. The others take no memory, and are not to be read.
pub(super) fn with_only(
    schema: &Schema,
    given: impl Iterator<Item = (usize, ArrayRef)>,
    rows: usize,
) -> Result<RecordBatch> {
    let unread = |field: &FieldRef| Arc::new(Field::new(field.name(), DataType::Null, true));
    let mut fields: Vec<FieldRef> = schema.fields().iter().map(unread).collect();
    let mut columns = vec![arrow::array::new_null_array(&DataType::Null, rows); fields.len()];
    for (place, values) in given {
        (fields[place], columns[place]) = (Arc::clone(&schema.fields()[place]), values);
    }
    batch(&Arc::new(Schema::new(fields)), columns, rows as u64)
}
