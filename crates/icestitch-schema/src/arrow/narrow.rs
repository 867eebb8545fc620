//! Vectors whose elements came in a narrower type than Iceberg has. `spec/narrow-vectors.md` says how that is recorded.
//!
//! Inside a table they are lists of `float` or `int`, which every engine reads. Only a result is made narrow again.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float16Array, ListArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    DataType, Field as ArrowField, FieldRef, Float32Type, Int8Type, Int32Type, SchemaRef, UInt8Type,
};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::field_id;
use crate::{Field, Result, Type, invalid};

/// The start of the table property that names the type of a column's elements.
pub const ELEMENT_PROPERTY: &str = "write.icestitch.element.column.";
/// The key that names it until a new column is committed: in an Arrow element's metadata, and in a list type's JSON.
pub(crate) const MARK: &str = "icestitch:element";
/// So many values stay in the cache while they are converted and compared.
const BLOCK: usize = 1024;

/// The type that the elements of a column's vectors came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Narrow {
    /// An IEEE 754 half.
    Float16,
    /// The upper half of a float. Arrow lacks it, so its values stay floats, whose field is marked.
    Bfloat16,
    /// A signed byte.
    Int8,
    /// An unsigned byte.
    Uint8,
}

impl Narrow {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Float16, Self::Bfloat16, Self::Int8, Self::Uint8];

    /// Its name in a table property.
    pub fn name(self) -> &'static str {
        ["float16", "bfloat16", "int8", "uint8"][self as usize]
    }

    /// The inverse of [`Self::name`].
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|narrow| narrow.name() == name)
    }

    /// That of the element of an Arrow list, by its type or by its mark.
    pub fn of(element: &ArrowField) -> Option<Self> {
        match element.data_type() {
            DataType::Float16 => Some(Self::Float16),
            DataType::Int8 => Some(Self::Int8),
            DataType::UInt8 => Some(Self::Uint8),
            wide => Self::named(element.metadata().get(MARK)?).filter(|narrow| narrow.types().0 == *wide),
        }
    }

    /// Marks an element of the wide type as having come in this one.
    pub fn mark(self, mut element: ArrowField) -> ArrowField {
        element.metadata_mut().insert(MARK.to_owned(), self.name().to_owned());
        element
    }

    /// The type in a table, and that in a result.
    fn types(self) -> (DataType, DataType) {
        match self {
            Self::Float16 => (DataType::Float32, DataType::Float16),
            Self::Bfloat16 => (DataType::Float32, DataType::Float32),
            Self::Int8 => (DataType::Int32, DataType::Int8),
            Self::Uint8 => (DataType::Int32, DataType::UInt8),
        }
    }

    /// Whether it holds every element of some lists exactly.
    pub fn holds(self, lists: &ListArray) -> bool {
        let values = shown(lists);
        let in_range = |range: std::ops::Range<usize>| match self {
            Self::Float16 | Self::Bfloat16 => self.holds_floats(&values.as_primitive::<Float32Type>().values()[range]),
            Self::Int8 | Self::Uint8 => {
                let (least, ints) = (if self == Self::Int8 { -128 } else { 0 }, values.as_primitive::<Int32Type>());
                let bits = |block: &[i32]| block.iter().fold(0, |bits, value| bits | value.wrapping_sub(least));
                ints.values()[range].chunks(BLOCK).all(|block| bits(block) >> 8 == 0)
            }
        };
        *values.data_type() == self.types().0
            && match values.nulls() {
                Some(nulls) => nulls.valid_slices().all(|(start, end)| in_range(start..end)),
                None => in_range(0..values.len()),
            }
    }

    fn holds_floats(self, values: &[f32]) -> bool {
        let (mut halves, mut back) = ([f16::ZERO; BLOCK], [0.0; BLOCK]);
        values.chunks(BLOCK).all(|block| {
            let (halves, back) = (&mut halves[..block.len()], &mut back[..block.len()]);
            if self == Self::Float16 {
                halves.convert_from_f32_slice(block);
                halves.convert_to_f32_slice(back);
            } else {
                back.iter_mut().zip(block).for_each(|(back, value)| *back = f32::from_bits(value.to_bits() & !0xffff));
            }
            block.iter().zip(back).fold(true, |all, (value, back)| all & ((value == back) | value.is_nan()))
        })
    }

    fn convert(self, values: ArrayRef) -> ArrayRef {
        match self {
            Self::Float16 => {
                let mut halves = vec![f16::ZERO; values.len()];
                halves.convert_from_f32_slice(values.as_primitive::<Float32Type>().values());
                Arc::new(Float16Array::new(halves.into(), values.nulls().cloned()))
            }
            Self::Bfloat16 => values,
            Self::Int8 => Arc::new(values.as_primitive::<Int32Type>().unary::<_, Int8Type>(|value| value as i8)),
            Self::Uint8 => Arc::new(values.as_primitive::<Int32Type>().unary::<_, UInt8Type>(|value| value as u8)),
        }
    }
}

/// The elements that lie within a slice of lists.
fn shown(lists: &ListArray) -> ArrayRef {
    let (first, last) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
    lists.values().slice(first, last - first)
}

impl Field {
    /// Takes the marks off a new field. Each that is of a column of vectors, or of such a member, becomes a property.
    pub fn take_marks(&mut self, properties: &mut BTreeMap<String, String>) {
        self.take_marks_under(Some(ELEMENT_PROPERTY.to_owned()), properties);
    }

    fn take_marks_under(&mut self, prefix: Option<String>, properties: &mut BTreeMap<String, String>) {
        let key = prefix.map(|prefix| prefix + &self.name);
        properties.extend(key.clone().zip(self.unknown.take_mark().map(|narrow| narrow.name().to_owned())));
        match &mut self.field_type {
            Type::Struct(members) => members
                .iter_mut()
                .for_each(|member| member.take_marks_under(key.as_ref().map(|key| format!("{key}.")), properties)),
            Type::List(element) => element.take_marks_under(None, properties),
            Type::Map(key, value) => [key, value].into_iter().for_each(|half| half.take_marks_under(None, properties)),
            _ => {}
        }
    }
}

/// Gives the vectors in a table's results the types that they were written in.
#[derive(Clone, Debug, Default)]
pub struct Widths(BTreeMap<i32, (Narrow, String)>);

/// Takes the id of each list, the type of its elements and its dotted name.
impl FromIterator<(i32, Narrow, String)> for Widths {
    fn from_iter<I: IntoIterator<Item = (i32, Narrow, String)>>(lists: I) -> Self {
        Self(lists.into_iter().map(|(id, narrow, name)| (id, (narrow, name))).collect())
    }
}

impl Widths {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The type of the elements of the list with this id, if it is narrow.
    pub fn of(&self, id: i32) -> Option<Narrow> {
        self.0.get(&id).map(|(narrow, _)| *narrow)
    }

    /// The schema that [`Self::narrow`] gives batches of `schema`.
    pub fn schema(&self, schema: &SchemaRef) -> SchemaRef {
        Arc::new(arrow::datatypes::Schema::new(Vec::from_iter(schema.fields().iter().map(|field| self.field(field)))))
    }

    /// Narrows a batch whose fields have their ids. It fails for a value that the narrow type would round.
    pub fn narrow(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (schema, options) = (self.schema(batch.schema_ref()), RecordBatchOptions::new());
        let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| self.array(column, field));
        let options = options.with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::clone(&schema), columns.collect::<Result<_>>()?, &options)
            .map_err(|error| invalid!("{error}"))
    }

    fn field(&self, field: &FieldRef) -> FieldRef {
        let data_type = match (field.data_type(), field_id(field).and_then(|id| self.of(id))) {
            (DataType::Struct(members), _) => DataType::Struct(members.iter().map(|inner| self.field(inner)).collect()),
            (DataType::List(element), Some(narrow)) if *element.data_type() == narrow.types().0 => {
                let element = ArrowField::clone(element).with_data_type(narrow.types().1);
                DataType::List(Arc::new(if narrow == Narrow::Bfloat16 { narrow.mark(element) } else { element }))
            }
            _ => return Arc::clone(field),
        };
        Arc::new(ArrowField::clone(field).with_data_type(data_type))
    }

    fn array(&self, array: &ArrayRef, to: &FieldRef) -> Result<ArrayRef> {
        match (to.data_type(), field_id(to).and_then(|id| self.0.get(&id))) {
            (same, _) if same == array.data_type() => Ok(Arc::clone(array)),
            (DataType::Struct(fields), _) => {
                let members = array.as_struct().columns().iter().zip(fields).map(|(values, to)| self.array(values, to));
                Ok(Arc::new(StructArray::new(fields.clone(), members.collect::<Result<_>>()?, array.nulls().cloned())))
            }
            (DataType::List(element), Some((narrow, name))) => {
                let lists = array.as_list::<i32>();
                if !narrow.holds(lists) {
                    return Err(invalid!(
                        "the vectors of {name:?} are {}, and one has a value that this type would round, as another engine may write. \
                         To read them all at full width, set the table property \"{ELEMENT_PROPERTY}{name}\" to \"wide\"",
                        narrow.name()
                    ));
                }
                let (offsets, values) = (OffsetBuffer::from_lengths(lists.offsets().lengths()), shown(lists));
                Ok(Arc::new(ListArray::new(
                    Arc::clone(element),
                    offsets,
                    narrow.convert(values),
                    lists.nulls().cloned(),
                )))
            }
            _ => Ok(Arc::clone(array)),
        }
    }
}
