//! The ways to measure distance, and what each demands of a vector.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use rayon::prelude::*;

use crate::kernel::codes::largest_magnitude;
use crate::{Error, Kernel, MAX_DIMENSION, MAX_ROWS, Rows};

/// A measure of distance. Less is nearer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// Euclidean distance, not squared.
    #[default]
    L2,
    /// One minus the cosine of the angle, from 0 to 2.
    Cosine,
    /// The negated dot product.
    Dot,
    /// The number of elements that differ, in vectors of zeros and ones. Of others it is the squared Euclidean distance.
    Hamming,
}

impl Metric {
    const ALL: [Self; 4] = [Self::L2, Self::Cosine, Self::Dot, Self::Hamming];

    /// Returns `l2`, `cosine`, `dot` or `hamming`.
    pub fn name(self) -> &'static str {
        ["l2", "cosine", "dot", "hamming"][usize::from(self.code())]
    }

    /// Returns the number that stands for the metric in stored formats.
    pub fn code(self) -> u8 {
        self as u8
    }

    /// The inverse of [`code`](Self::code).
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    /// Returns the distance between two vectors, or NaN if their lengths differ or the metric does not accept one.
    pub fn distance(self, a: &[f32], b: &[f32]) -> f32 {
        let mut distance = [f32::NAN];
        if a.len() == b.len() {
            Rows::floats(b, b.len()).distances(Kernel::current(), self, a, &[0], &mut distance);
        }
        distance[0]
    }

    /// Tells whether a vector has distances: it is finite and, under cosine, not all zeros.
    pub fn accepts(self, vector: &[f32]) -> bool {
        let largest = largest_magnitude(Kernel::current(), vector);
        largest.is_finite() && (largest > 0.0 || self != Self::Cosine)
    }

    /// Checks a query, which errors call by `number`.
    pub fn check_query(self, query: &[f32], dimension: usize, number: usize) -> Result<(), Error> {
        if query.len() != dimension {
            Err(Error::QueryLength { found: query.len(), expected: dimension })
        } else if self.accepts(query) {
            Ok(())
        } else if all_zeros(query) {
            Err(Error::ZeroQuery { query: number })
        } else {
            Err(Error::QueryNotFinite { query: number })
        }
    }

    /// Checks that an index can hold these vectors, and returns their number.
    pub fn check_vectors(self, vectors: &[f32], dimension: usize) -> Result<usize, Error> {
        let rows = count_rows(vectors, dimension)?;
        if dimension > MAX_DIMENSION {
            return Err(Error::Dimension { dimension });
        }
        if rows > MAX_ROWS {
            return Err(Error::TooManyRows { rows });
        }
        match vectors.par_chunks(dimension).with_min_len(1024).position_first(|vector| !self.accepts(vector)) {
            Some(row) => Err(rejection(&vectors[row * dimension..][..dimension], row as u64)),
            None => Ok(rows),
        }
    }
}

fn all_zeros(vector: &[f32]) -> bool {
    vector.iter().all(|&value| value == 0.0)
}

/// Says why a metric did not accept a vector.
pub(crate) fn rejection(vector: &[f32], row: u64) -> Error {
    if all_zeros(vector) { Error::ZeroVector { row } } else { Error::NotFinite { row } }
}

pub(crate) fn count_rows(vectors: &[f32], dimension: usize) -> Result<usize, Error> {
    match vectors.len().checked_rem(dimension) {
        None => Err(Error::Dimension { dimension }),
        Some(0) => Ok(vectors.len() / dimension),
        Some(_) => Err(Error::Ragged { values: vectors.len(), dimension }),
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|metric| metric.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| Error::UnknownMetric(name.to_owned()))
    }
}

/// A row that a search found. Neighbours sort nearest first, and by id at equal distances.
#[derive(Clone, Copy, Debug)]
pub struct Neighbor {
    /// The row's number in the vectors that were indexed, or the id that it was scanned under.
    pub id: u64,
    /// Its true distance from the query.
    pub distance: f32,
}

impl Ord for Neighbor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.distance.total_cmp(&other.distance).then(self.id.cmp(&other.id))
    }
}

impl PartialOrd for Neighbor {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Neighbor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Neighbor {}
