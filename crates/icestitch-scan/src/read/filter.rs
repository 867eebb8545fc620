//! Conditions on rows. The reader knows no expression language, so a filter brings its own evaluation.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use icestitch_schema::Predicate;

use super::Rows;
use crate::base::BaseFile;
use crate::column::Column;
use crate::error::Result;

/// A condition on the columns of one row.
pub trait RowFilter: Send + Sync {
    /// The columns that it reads, each once.
    fn inputs(&self) -> &[Column];

    /// One bit for each of `rows` rows, given the values of the inputs. It is clear where the condition is NULL.
    fn passes(&self, inputs: &[ArrayRef], rows: u64) -> Result<BooleanBuffer>;

    /// Conditions on some of its inputs that a row passes all of just if it passes this one. They may be tried in any
    /// order and on values of no row, since this one is asked whenever one of them fails.
    fn parts(&self) -> Vec<Filter> {
        Vec::new()
    }

    /// The part of it that bounds can judge. Files and row groups that this rules out are not read.
    fn predicate(&self) -> &Predicate {
        &Predicate::Unknown
    }

    /// The only positions of `file` that may pass, in ascending order, if an index can tell.
    fn candidates(&self, _file: &BaseFile) -> Result<Option<Vec<u64>>> {
        Ok(None)
    }

    /// Whether its outcome depends on when it was made.
    fn reads_clock(&self) -> bool {
        false
    }

    /// Whether it may find other rows in the same version when it is made again.
    fn can_vary(&self) -> bool {
        self.reads_clock()
    }
}

/// A shared [`RowFilter`].
pub type Filter = Arc<dyn RowFilter>;

/// The rows that pass both filters. The second sees only those that the first lets through.
pub fn both(first: Filter, second: Filter) -> Filter {
    let mut inputs = first.inputs().to_vec();
    let place = |column: &Column| {
        inputs.iter().position(|input| input.id() == column.id()).unwrap_or_else(|| {
            inputs.push(column.clone());
            inputs.len() - 1
        })
    };
    let places = second.inputs().iter().map(place).collect();
    let predicate = Predicate::And(vec![first.predicate().clone(), second.predicate().clone()]);
    Arc::new(Both { first, second, inputs, places, predicate })
}

struct Both {
    first: Filter,
    second: Filter,
    /// Those of the first filter come first.
    inputs: Vec<Column>,
    /// Where the second filter's inputs are among them.
    places: Vec<usize>,
    predicate: Predicate,
}

impl RowFilter for Both {
    fn inputs(&self) -> &[Column] {
        &self.inputs
    }

    fn passes(&self, inputs: &[ArrayRef], rows: u64) -> Result<BooleanBuffer> {
        let passed = self.first.passes(&inputs[..self.first.inputs().len()], rows)?;
        let (mask, passed) = (BooleanArray::from(passed.clone()), Rows::all(0..rows).narrow(&passed)?);
        let rest = self.places.iter().map(|place| arrow::compute::filter(&inputs[*place], &mask));
        Ok(passed.narrow(&self.second.passes(&rest.collect::<Result<Vec<_>, _>>()?, passed.count())?)?.bits())
    }

    fn parts(&self) -> Vec<Filter> {
        let parts = [self.first.parts(), self.second.parts()];
        if parts.iter().any(Vec::is_empty) { Vec::new() } else { parts.concat() }
    }

    fn predicate(&self) -> &Predicate {
        &self.predicate
    }

    fn reads_clock(&self) -> bool {
        self.first.reads_clock() || self.second.reads_clock()
    }

    fn can_vary(&self) -> bool {
        self.first.can_vary() || self.second.can_vary()
    }
}
