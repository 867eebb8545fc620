//! Arrow's extension types, whose stored values are not the values that they stand for.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, FixedSizeListArray, Float32Array, RecordBatch, RecordBatchIterator,
    RecordBatchReader, UInt64Array, make_array, new_empty_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int8Type, Schema};
use arrow::error::ArrowError;
use icestitch_schema::Narrow;

use crate::destination::{batch_of, schema_of};
use crate::error::{Error, Result, quoted};
use crate::storable::{any_field, is_uuid};

const BFLOAT16: &str = "lance.bfloat16";

/// Replaces the values of extension types, at any depth, with the plain values that they stand for.
///
/// A tensor becomes nested lists in its logical order, `bool8` a boolean, `bfloat16` a float and JSON a string. A UUID
/// stays as it is. Any other extension type is an [`Error::Type`] that names it.
pub fn decode_extensions(batch: RecordBatch) -> Result<RecordBatch> {
    if !batch.schema_ref().fields().iter().any(|field| is_encoded(field)) {
        return Ok(batch);
    }
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let decoded = columns.map(|(field, column)| decode(field, column, field.name()));
    let (fields, columns): (Vec<Field>, Vec<ArrayRef>) = decoded.collect::<Result<_>>()?;
    batch_of(&schema_of(fields), columns, batch.num_rows())
}

/// [`decode_extensions`] for each batch of a stream.
pub fn with_decoded_extensions<R: RecordBatchReader>(data: R) -> Result<impl RecordBatchReader + use<R>> {
    let fields = data.schema().fields().iter().map(|field| decoded_field(field)).collect::<Result<Fields>>()?;
    let batches = data.map(|batch| Ok(decode_extensions(batch?)?));
    Ok(RecordBatchIterator::new(batches, Arc::new(Schema::new(fields))))
}

/// The field of the decoded values.
pub(crate) fn decoded_field(field: &Field) -> Result<Field> {
    match is_encoded(field) {
        true => Ok(decode(field, &new_empty_array(field.data_type()), field.name())?.0),
        false => Ok(field.clone()),
    }
}

fn is_encoded(field: &Field) -> bool {
    any_field(field, &|field| field.extension_type_name().is_some() && !is_uuid(field))
}

/// `path` names the field in messages.
pub(crate) fn decode(field: &Field, array: &ArrayRef, path: &str) -> Result<(Field, ArrayRef)> {
    if !is_encoded(field) {
        return Ok((field.clone(), Arc::clone(array)));
    }
    let refuse = |problem: String| Error::Type { column: path.to_owned(), problem };
    let array = decode_children(array, path)?;
    let decoded: ArrayRef = match (field.extension_type_name(), array.data_type()) {
        (None, _) | (Some("arrow.json"), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View) => array,
        (Some("arrow.bool8"), DataType::Int8) => {
            Arc::new(BooleanArray::from_unary(array.as_primitive::<Int8Type>(), |byte| byte != 0))
        }
        (Some(BFLOAT16), DataType::FixedSizeBinary(2)) => {
            // A bfloat16 is the upper half of a float.
            let widen = |half: &[u8]| f32::from_le_bytes([0, 0, half[0], half[1]]);
            Arc::new(Float32Array::from_unary(array.as_fixed_size_binary(), widen))
        }
        (Some(name @ "arrow.fixed_shape_tensor"), DataType::FixedSizeList(_, size)) => {
            let metadata = field.extension_type_metadata().unwrap_or_default();
            let axes = logical_axes(metadata, *size)
                .ok_or_else(|| refuse(format!("{} does not describe an {name} of {size} values", quoted(metadata))))?;
            nest(array.as_fixed_size_list(), &axes).map_err(|error| refuse(error.to_string()))?
        }
        (Some(name), _) => return Err(refuse(unknown_extension(name))),
    };
    let plain = Field::new(field.name(), decoded.data_type().clone(), field.is_nullable());
    Ok((if field.extension_type_name() == Some(BFLOAT16) { Narrow::Bfloat16.mark(plain) } else { plain }, decoded))
}

/// Why values of the extension type with this name are refused, and the way out.
fn unknown_extension(name: &str) -> String {
    let cast = match name {
        "pandas.period" => "cast it with .dt.to_timestamp(), or to string",
        "pandas.interval" => "cast it to string, or store its two ends",
        _ => "cast it to a plain type",
    };
    format!(
        "Iceberg has no type for the extension type {name:?}; {cast}. For a Parquet file, the option types takes the \
         stored values as they are"
    )
}

fn decode_children(array: &ArrayRef, path: &str) -> Result<ArrayRef> {
    use DataType::*;
    let (data, mut children) = (array.to_data(), Vec::new());
    let mut child = |field: &FieldRef| {
        let stored = make_array(data.child_data()[children.len()].clone());
        let (field, values) = decode(field, &stored, &format!("{path}.{}", field.name()))?;
        children.push(values.to_data());
        Ok(Arc::new(field))
    };
    let data_type = match array.data_type() {
        List(item) => List(child(item)?),
        LargeList(item) => LargeList(child(item)?),
        ListView(item) => ListView(child(item)?),
        LargeListView(item) => LargeListView(child(item)?),
        FixedSizeList(item, size) => FixedSizeList(child(item)?, *size),
        Map(entries, sorted) => Map(child(entries)?, *sorted),
        RunEndEncoded(ends, values) => RunEndEncoded(child(ends)?, child(values)?),
        Struct(fields) => Struct(fields.iter().map(child).collect::<Result<_>>()?),
        Dictionary(keys, values) => {
            let values = child(&Field::new("values", *values.clone(), true).into())?;
            Dictionary(keys.clone(), values.data_type().clone().into())
        }
        _ => return Ok(Arc::clone(array)),
    };
    let rebuilt = data.into_builder().data_type(data_type).child_data(children).build();
    rebuilt.map(make_array).map_err(|error| Error::Type { column: path.into(), problem: error.to_string() })
}

/// One dimension of a tensor.
#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    /// How far apart its neighbouring values are stored.
    stride: usize,
}

/// The dimensions as the user sees them, or `None` if the metadata does not describe `size` values.
fn logical_axes(metadata: &str, size: i32) -> Option<Vec<Axis>> {
    let metadata: serde_json::Value = serde_json::from_str(metadata).ok()?;
    let numbers = |value: &serde_json::Value| serde_json::from_value::<Vec<u32>>(value.clone()).ok();
    let (mut stored, mut stride) = (Vec::new(), 1usize);
    for length in numbers(&metadata["shape"])?.into_iter().rev() {
        stored.push(Some(Axis { length: length as usize, stride }));
        stride = stride.checked_mul(length as usize)?;
    }
    stored.reverse();
    // Arrow's Rust library has written the key in the plural.
    let order = match ["permutation", "permutations"].map(|key| &metadata[key]).into_iter().find(|v| !v.is_null()) {
        Some(order) => numbers(order)?,
        None => (0..stored.len() as u32).collect(),
    };
    (stride == size as usize && stride > 0 && order.len() == stored.len() && !order.is_empty()).then_some(())?;
    order.into_iter().map(|axis| stored.get_mut(axis as usize)?.take()).collect()
}

fn nest(tensors: &FixedSizeListArray, axes: &[Axis]) -> Result<ArrayRef, ArrowError> {
    let (item, size, mut values, nulls) = tensors.clone().into_parts();
    if !tensors.is_empty() && !axes.is_sorted_by(|outer, inner| outer.stride >= inner.stride) {
        let spread = |starts: Vec<usize>, axis: &Axis| {
            starts.iter().flat_map(|start| (0..axis.length).map(move |step| start + step * axis.stride)).collect()
        };
        let within = axes.iter().fold(vec![0], spread);
        let sources = (0..tensors.len()).flat_map(|row| within.iter().map(move |at| (row * size as usize + at) as u64));
        values = take(&values, &UInt64Array::from_iter_values(sources), None)?;
    }
    let mut item = item.as_ref().clone().with_nullable(true);
    for (depth, axis) in axes.iter().enumerate().rev() {
        let nulls = nulls.clone().filter(|_| depth == 0);
        values = Arc::new(FixedSizeListArray::try_new(Arc::new(item), axis.length as i32, values, nulls)?);
        item = Field::new_list_field(values.data_type().clone(), true);
    }
    Ok(values)
}
