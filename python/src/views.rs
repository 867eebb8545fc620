//! Text as views, which is how Polars holds it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, StringViewArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use icestitch::Result;

/// Text of up to this many bytes lies in its view.
const INLINE_BYTES: usize = 12;

pub fn schema_with_views(schema: &Schema) -> SchemaRef {
    let view = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 => Arc::new(Field::clone(field).with_data_type(DataType::Utf8View)),
        _ => Arc::clone(field),
    };
    Arc::new(Schema::new(schema.fields().iter().map(view).collect::<Fields>()))
}

pub fn batch_with_views(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| column.as_string_opt().map_or_else(|| Arc::clone(column), views));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.collect(), &options)?)
}

/// Arrow's cast branches on each length, which takes three times as long.
fn views(texts: &StringArray) -> ArrayRef {
    let bytes = texts.value_data();
    let view = |ends: &[i32]| {
        let (start, len) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
        let word = match bytes[start..].first_chunk() {
            Some(word) => u128::from_le_bytes(*word),
            None => bytes[start..].iter().rfold(0, |word, byte| word << 8 | u128::from(*byte)),
        };
        let (kept, place) = if len <= INLINE_BYTES { (len, 0) } else { (4, start as u128) };
        len as u128 | (word & !(u128::MAX << (8 * kept))) << 32 | place << 96
    };
    let views: Vec<u128> = texts.value_offsets().windows(2).map(view).collect();
    // SAFETY: each view holds or points to exactly the bytes of one value of a valid array of text, in buffer 0.
    Arc::new(unsafe {
        StringViewArray::new_unchecked(views.into(), vec![texts.values().clone()].into(), texts.nulls().cloned())
    })
}
