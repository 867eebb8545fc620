//! Arrow lists of numbers and binary values, seen as vectors.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt8Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType, Float32Type, Int64Type, UInt8Type};
use icestitch_scan::{BaseFile, Column, Error, FileReader, Projection, Result, Rows};
use pq::Metric;

use crate::host::{Layout, View};

/// Bits take 32 times their size as floats.
const UNPACKED_AT_ONCE: u64 = 4096;

pub(super) struct Lists<T: ArrowNativeType = f32> {
    values: ScalarBuffer<T>,
    /// Where each list starts in `values`, and where the last ends.
    offsets: Vec<usize>,
    nulls: Option<NullBuffer>,
}

/// The elements of an array's lists, and where each list starts among them. A binary value is a list of bytes.
fn elements(array: &dyn Array) -> Result<(ArrayRef, Vec<usize>)> {
    fn starts(offsets: &[impl ArrowNativeType]) -> Vec<usize> {
        offsets.iter().map(|offset| offset.as_usize()).collect()
    }
    let bytes = |values: &arrow::buffer::Buffer| Arc::new(UInt8Array::new(values.clone().into(), None)) as ArrayRef;
    let even = |len: i32| (0..=array.len()).map(|row| row * len as usize).collect();
    let not_vectors = || Error::data(format!("vectors are lists of numbers, and these are {}", array.data_type()));
    let (elements, mut offsets) = match array.data_type() {
        DataType::List(_) => (Arc::clone(array.as_list::<i32>().values()), starts(array.as_list::<i32>().offsets())),
        DataType::LargeList(_) => {
            (Arc::clone(array.as_list::<i64>().values()), starts(array.as_list::<i64>().offsets()))
        }
        DataType::FixedSizeList(_, len) => (Arc::clone(array.as_fixed_size_list().values()), even(*len)),
        DataType::Binary => (bytes(array.as_binary::<i32>().values()), starts(array.as_binary::<i32>().offsets())),
        DataType::FixedSizeBinary(len) => (bytes(array.as_fixed_size_binary().values()), even(*len)),
        _ => return Err(not_vectors()),
    };
    let (first, last) = (offsets[0], offsets[array.len()]);
    offsets.iter_mut().for_each(|offset| *offset -= first);
    elements.data_type().is_numeric().then(|| (elements.slice(first, last - first), offsets)).ok_or_else(not_vectors)
}

/// How many elements of a vector each number of a list, or each byte, stands for.
pub(super) fn elements_in_each(metric: Metric) -> usize {
    if metric == Metric::Hamming { 8 } else { 1 }
}

/// The byte that a number stands for. Some libraries give packed bits as signed bytes.
pub(super) fn as_byte(number: i64) -> Option<u8> {
    (-128..=255).contains(&number).then_some(number as u8)
}

impl Lists {
    /// A NULL element becomes NaN. Single-precision values are shared, not copied.
    pub(super) fn new(array: &dyn Array) -> Result<Self> {
        let (elements, offsets) = elements(array)?;
        let floats = cast(&elements, &DataType::Float32)?;
        let floats = floats.as_primitive::<Float32Type>();
        let values = match floats.null_count() {
            0 => floats.values().clone(),
            _ => floats.iter().map(|value| value.unwrap_or(f32::NAN)).collect(),
        };
        Ok(Self { values, offsets, nulls: array.nulls().cloned() })
    }

    /// The vectors as `metric` measures them, which under Hamming distance is an element for each bit.
    pub(super) fn under(metric: Metric, array: &dyn Array) -> Result<Self> {
        if metric != Metric::Hamming {
            return Self::new(array);
        }
        let Lists { values, offsets, nulls } = Lists::of_bytes(array)?;
        Ok(Self { values: pq::unpack_bits(&values).into(), offsets: offsets.iter().map(|at| 8 * at).collect(), nulls })
    }
}

impl Lists<u8> {
    /// A list with an element that is no byte counts as NULL.
    pub(super) fn of_bytes(array: &dyn Array) -> Result<Self> {
        let (elements, offsets) = elements(array)?;
        if let Some(bytes) = elements.as_primitive_opt::<UInt8Type>() {
            return Ok(Self { values: bytes.values().clone(), offsets, nulls: array.nulls().cloned() });
        }
        let numbers = cast(&elements, &DataType::Int64)?;
        let numbers = numbers.as_primitive::<Int64Type>();
        let is_sound = |ends: &[usize]| {
            let (list, nulls) = (&numbers.values()[ends[0]..ends[1]], numbers.nulls());
            list.iter().fold(true, |all, number| all & as_byte(*number).is_some())
                && nulls.is_none_or(|nulls| (ends[0]..ends[1]).all(|at| nulls.is_valid(at)))
        };
        let nulls = NullBuffer::union(array.nulls(), Some(&offsets.windows(2).map(is_sound).collect()));
        Ok(Self { values: numbers.values().iter().map(|number| *number as u8).collect(), offsets, nulls })
    }
}

impl<T: ArrowNativeType> Lists<T> {
    pub(super) fn iter(&self) -> impl Iterator<Item = Option<&[T]>> {
        self.offsets.windows(2).enumerate().map(|(row, ends)| {
            self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| &self.values[ends[0]..ends[1]])
        })
    }

    /// The `count` lists that have `dimension` elements, one after another.
    pub(super) fn matrix(&self, count: usize, dimension: usize) -> ScalarBuffer<T> {
        match self.values.len() == count * dimension {
            true => self.values.clone(),
            false => self.iter().flatten().filter(|list| list.len() == dimension).flatten().copied().collect(),
        }
    }
}

/// The vector column of one base file.
pub(super) struct VectorFile(Arc<Projection>);

impl VectorFile {
    pub(super) fn open(view: &View, layout: &Layout, file: &Arc<BaseFile>, column: &Column) -> Result<Self> {
        FileReader::new(view.clone(), file).bind(&layout.sources(file, std::slice::from_ref(column))).map(Self)
    }

    /// Streams the column's values in `rows`, at most `window` of them at a time.
    pub(super) fn arrays(&self, rows: Rows, window: u64) -> impl Iterator<Item = Result<(Rows, ArrayRef)>> + use<> {
        let mut stream = self.0.stream(rows);
        let windows = std::iter::from_fn(move || stream.next_window(window).transpose());
        windows.map(|window| window.map(|mut window| (window.rows, window.columns.swap_remove(0))))
    }

    /// The same as vectors under a metric.
    pub(super) fn read(
        &self,
        rows: Rows,
        window: u64,
        metric: Metric,
    ) -> impl Iterator<Item = Result<(Rows, Lists)>> + use<> {
        let window = if metric == Metric::Hamming { window.min(UNPACKED_AT_ONCE) } else { window };
        self.arrays(rows, window)
            .map(move |window| window.and_then(|(rows, array)| Ok((rows, Lists::under(metric, &array)?))))
    }
}
