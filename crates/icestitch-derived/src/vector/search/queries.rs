//! The vectors to search for.

use std::borrow::Cow;

use arrow::array::Array;
use arrow::buffer::ScalarBuffer;
use icestitch_scan::{Error, Result};
use pq::Metric;

use crate::vector::lists::{Lists, as_byte};

/// Any number of vectors of one length. Clones share them.
#[derive(Clone, Debug)]
pub struct Queries {
    pub(super) values: ScalarBuffer<f32>,
    /// Never zero, even if there is no query.
    pub(super) dimension: usize,
}

impl Queries {
    /// A single query.
    pub fn one(vector: impl Into<ScalarBuffer<f32>>) -> Result<Self> {
        let values = vector.into();
        let dimension = values.len();
        Self::matrix(values, dimension)
    }

    /// The rows of a row-major matrix.
    pub fn matrix(values: impl Into<ScalarBuffer<f32>>, dimension: usize) -> Result<Self> {
        let values = values.into();
        match values.len().checked_rem(dimension) {
            None => Err(Error::argument("a query has no elements")),
            Some(0) if i32::try_from(values.len() / dimension).is_ok() => Ok(Self { values, dimension }),
            Some(0) => Err(Error::argument("a search takes fewer than 2^31 queries; split them")),
            Some(_) => Err(Error::argument(format!(
                "{} values are not a whole number of queries of {dimension} elements",
                values.len()
            ))),
        }
    }

    /// An Arrow array of lists of numbers, or of binary values.
    pub fn from_arrow(array: &dyn Array) -> Result<Self> {
        let lists = Lists::new(array)?;
        let dimension = lists.iter().flatten().next().map_or(1, <[f32]>::len);
        for (number, query) in lists.iter().enumerate() {
            match query.map(<[f32]>::len) {
                None => return Err(Error::argument(format!("query {number} is NULL"))),
                Some(len) if len != dimension => {
                    return Err(Error::argument(format!(
                        "query {number} has {len} elements, and query 0 has {dimension}"
                    )));
                }
                Some(_) => {}
            }
        }
        Self::matrix(lists.matrix(array.len(), dimension), dimension)
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.values.len() / self.dimension
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(super) fn iter(&self) -> std::slice::Chunks<'_, f32> {
        self.values.chunks(self.dimension)
    }

    /// The queries as `metric` measures them, which under Hamming distance is an element for each bit.
    pub(super) fn under(&self, metric: Metric) -> Result<Cow<'_, Self>> {
        if metric != Metric::Hamming {
            return Ok(Cow::Borrowed(self));
        }
        let byte = |(at, number): (usize, &f32)| {
            as_byte(*number as i64).filter(|_| number.fract() == 0.0).ok_or_else(|| {
                let query = at / self.dimension;
                Error::argument(format!(
                    "query {query} holds {number}, and the metric hamming takes bits packed into bytes"
                ))
            })
        };
        let bytes = self.values.iter().enumerate().map(byte).collect::<Result<Vec<u8>>>()?;
        Ok(Cow::Owned(Self { values: pq::unpack_bits(&bytes).into(), dimension: 8 * self.dimension }))
    }

    /// `dimension` is that of the column's vectors, if it is known.
    pub(super) fn check(&self, metric: Metric, column: &str, dimension: Option<usize>) -> Result<()> {
        if let Some(expected) = dimension.filter(|expected| *expected != self.dimension) {
            let (found, unit) = (self.dimension, if metric == Metric::Hamming { "bits" } else { "elements" });
            return Err(Error::argument(format!(
                "query 0 has {found} {unit}, and the vectors of {column:?} have {expected}"
            )));
        }
        let check = |(number, query)| metric.check_query(query, self.dimension, number);
        self.iter().enumerate().try_for_each(check).map_err(Error::argument)
    }
}
