//! Which rows of the other files can have a say in the values that a recipe over other rows gives to the stale ones.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use foldhash::HashSet;
use icestitch_metadata::{Comparison, Predicate, Type, Value};
use icestitch_scan::{Column, Filter, Result, RowFilter};

use super::digest::{Word, words};
use super::influence::{Span, value_at};

/// A condition on one axis. It may pass more rows than it must.
#[derive(Clone)]
pub(super) struct Nearby {
    column: [Column; 1],
    predicate: Predicate,
    ends: [Option<Value>; 2],
    keys: Option<Arc<HashSet<Word>>>,
}

impl Nearby {
    /// The rows that lie in `span` or are NULL. `None` if that is all of them.
    pub(super) fn within(column: &Column, span: &Span) -> Option<Filter> {
        let ends = [span.start(), span.end()].map(|end| value_at(*end, &column.field().field_type));
        let (field_id, sides) = (column.id(), [Comparison::GtEq, Comparison::LtEq].into_iter().zip(ends.clone()));
        let inside = sides.filter_map(|(op, value)| Some(Predicate::Compare { field_id, op, value: value? })).collect();
        let predicate = Predicate::Or(vec![Predicate::IsNull { field_id }, Predicate::And(inside)]);
        let is_bounded = ends.iter().any(Option::is_some);
        is_bounded.then(|| Arc::new(Self { column: [column.clone()], predicate, ends, keys: None }) as Filter)
    }

    /// Whether values that SQL takes for equal have one word.
    pub(super) fn can_match(column: &Column) -> bool {
        !matches!(column.field().field_type, Type::Float | Type::Double) && !column.field().field_type.is_nested()
    }

    /// The rows whose value has one of these words.
    pub(super) fn among(column: &Column, keys: HashSet<Word>) -> Filter {
        let (predicate, ends) = (Predicate::Unknown, [None, None]);
        Arc::new(Self { column: [column.clone()], predicate, ends, keys: Some(Arc::new(keys)) })
    }
}

impl RowFilter for Nearby {
    fn inputs(&self) -> &[Column] {
        &self.column
    }

    fn passes(&self, inputs: &[ArrayRef], _: u64) -> Result<BooleanBuffer> {
        let values = &inputs[0];
        if let Some(keys) = &self.keys {
            return Ok(words(values)?.iter().map(|word| keys.contains(word)).collect());
        }
        let mut passing = BooleanBuffer::new_set(values.len());
        for (end, compare) in self.ends.iter().zip([cmp::gt_eq, cmp::lt_eq]) {
            let Some(end) = end else { continue };
            let end = Scalar::new(end.to_array(&self.column[0].field().field_type, 1)?);
            passing = &passing & compare(values, &end)?.values();
        }
        Ok(values.nulls().map_or(passing.clone(), |valid| &passing | &!valid.inner()))
    }

    fn parts(&self) -> Vec<Filter> {
        vec![Arc::new(self.clone())]
    }

    fn predicate(&self) -> &Predicate {
        &self.predicate
    }
}
