//! Projecting a stored column onto the table's field, level by level.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, ListArray, MapArray, StructArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field as ArrowField, FieldRef};
use arrow::error::ArrowError;
use foldhash::HashMap;

use super::{default_array, field_id, map_entries, primitive, to_arrow_fields};
use crate::{Error, Field, NameMapping, Result, Type, invalid};

/// Turns a column, as a data file stores it, into an array of exactly the type of [`Field::to_arrow`].
///
/// Members of structs are matched by field id, or else through `mapping`, which is the mapping that holds the name of
/// `stored`. A member that the file lacks gets its initial default. Promotions and other writers' physical types are
/// converted, and a value that would change is an error. That includes nanoseconds in an INT96 column of microseconds,
/// so ask the Parquet reader for microseconds there. Buffers that need no change are shared.
///
/// The column itself may hold NULLs even if `wanted` is required.
pub fn adapt(array: &ArrayRef, stored: &ArrowField, wanted: &Field, mapping: Option<&NameMapping>) -> Result<ArrayRef> {
    let names = Names { whole: mapping, level: mapping }.inside(stored.name());
    convert(array, stored.data_type(), wanted, names).map_err(|cause| match cause {
        Cause::Ours(error) => error,
        Cause::Arrow(error) => invalid!("cannot read column {:?} as {}: {error}", wanted.name, wanted.field_type),
    })
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Cause {
    Ours(#[from] Error),
    Arrow(#[from] ArrowError),
}

/// The name mapping of one level.
#[derive(Clone, Copy)]
struct Names<'a> {
    whole: Option<&'a NameMapping>,
    level: Option<&'a NameMapping>,
}

impl Names<'_> {
    fn inside(self, name: &str) -> Self {
        Self { level: self.level.and_then(|level| level.nested(name)), ..self }
    }
}

fn convert(array: &ArrayRef, stored: &DataType, wanted: &Field, names: Names<'_>) -> Result<ArrayRef, Cause> {
    let target = match wanted.field_type.to_arrow() {
        Ok(target) => target,
        Err(_) => wanted.to_arrow()?.data_type().clone(),
    };
    if *array.data_type() == target && (*stored == target || !wanted.field_type.is_nested()) {
        return Ok(Arc::clone(array));
    }
    Ok(match (array.data_type(), &wanted.field_type) {
        (DataType::Null, _) | (_, Type::Unknown) => new_null_array(&target, array.len()),
        (DataType::Dictionary(_, values), _) => convert(&primitive::exact_cast(array, values)?, values, wanted, names)?,
        (DataType::Struct(_), Type::Struct(members)) => {
            Arc::new(convert_struct(array.as_struct(), stored, members, names)?)
        }
        (DataType::List(_), Type::List(element)) => convert_list(array.as_list(), stored, element, names)?,
        (DataType::LargeList(item) | DataType::FixedSizeList(item, _), Type::List(element)) => {
            let plain = DataType::List(Arc::new(item.as_ref().clone().with_nullable(true)));
            convert_list(primitive::exact_cast(array, &plain)?.as_list(), stored, element, names)?
        }
        (DataType::Map(..), Type::Map(key, value)) => convert_map(array.as_map(), stored, [key, value], names)?,
        _ => primitive::convert(array, &target)?,
    })
}

fn convert_struct(
    array: &StructArray,
    stored: &DataType,
    members: &[Field],
    names: Names<'_>,
) -> Result<StructArray, Cause> {
    let stored = match stored {
        DataType::Struct(fields) if fields.len() == array.num_columns() => fields,
        _ => array.fields(),
    };
    let has_ids = !names.whole.is_some_and(NameMapping::overrules_ids);
    let id_of = |field: &FieldRef| field_id(field).filter(|_| has_ids).or_else(|| names.level?.field_id(field.name()));
    let positions: HashMap<_, _> =
        stored.iter().enumerate().filter_map(|(at, field)| Some((id_of(field)?, at))).collect();
    if positions.is_empty() && !stored.is_empty() && names.whole.is_none() {
        let cause = format!("its members have no field ids, and the table has no {}", NameMapping::PROPERTY);
        return Err(ArrowError::SchemaError(cause).into());
    }
    let column = |member: &Field| match positions.get(&member.id) {
        Some(&at) => convert(array.column(at), stored[at].data_type(), member, names.inside(stored[at].name())),
        None => Ok(default_array(member, array.len())?),
    };
    let columns = members.iter().map(column).collect::<Result<_, _>>()?;
    Ok(StructArray::try_new_with_length(to_arrow_fields(members)?, columns, array.nulls().cloned(), array.len())?)
}

fn convert_list(array: &ListArray, stored: &DataType, element: &Field, names: Names<'_>) -> Result<ArrayRef, Cause> {
    let (mut offsets, mut values) = (array.offsets().clone(), Arc::clone(array.values()));
    if element.required && values.logical_null_count() > 0 {
        (offsets, values) = without_hidden_values(array)?;
    }
    let stored = match stored {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => item.data_type(),
        _ => values.data_type(),
    };
    let values = convert(&values, stored, element, names.inside("element"))?;
    Ok(Arc::new(ListArray::try_new(element.to_arrow()?, offsets, values, array.nulls().cloned())?))
}

/// Leaves out the values that lie under NULL lists or outside the slice, where Arrow allows NULLs that mean nothing.
fn without_hidden_values(array: &ListArray) -> Result<(OffsetBuffer<i32>, ArrayRef), ArrowError> {
    let mut visible = BooleanBufferBuilder::new(array.values().len());
    visible.append_n(array.offsets()[0] as usize, false);
    let lengths = array.offsets().lengths().enumerate().map(|(row, length)| {
        visible.append_n(length, array.is_valid(row));
        if array.is_valid(row) { length } else { 0 }
    });
    let offsets = OffsetBuffer::from_lengths(lengths);
    visible.resize(array.values().len());
    Ok((offsets, filter(array.values(), &BooleanArray::new(visible.finish(), None))?))
}

fn convert_map(array: &MapArray, stored: &DataType, pair: [&Field; 2], names: Names<'_>) -> Result<ArrayRef, Cause> {
    let stored = match stored {
        DataType::Map(entries, _) => entries.data_type(),
        other => other,
    };
    let stored = match stored {
        DataType::Struct(fields) if fields.len() == 2 => fields,
        _ => array.entries().fields(),
    };
    let keys = convert(array.keys(), stored[0].data_type(), pair[0], names.inside("key"))?;
    let values = convert(array.values(), stored[1].data_type(), pair[1], names.inside("value"))?;
    let fields = to_arrow_fields(pair)?;
    let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(
        map_entries(fields),
        array.offsets().clone(),
        entries,
        array.nulls().cloned(),
        false,
    )?))
}
