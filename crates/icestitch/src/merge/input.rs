//! Tells the keys of a merge's data from its values.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use icestitch_iceberg::View;
use icestitch_input::conform;
use icestitch_scan::{Column, Columns, Error, Ids, Result, member_values};

use crate::rows::key_places;
use crate::update::{Targets, reason_to_move, updatable};

/// Which columns of the input are keys, and which are values.
pub(super) struct Shape {
    pub(super) keys: Vec<Column>,
    pub(super) targets: Targets,
    /// Columns of the key or the partitioning, whose values must be those that the rows have.
    pub(super) fixed: Vec<Column>,
    pub(super) read_fields: Ids,
    /// For each key, the position of a column of the input, and the names that lead from that one to the key.
    pub(super) key_places: Vec<(usize, Vec<String>)>,
    /// The position in the input of each target, and then of each fixed column.
    pub(super) value_positions: Vec<usize>,
    /// The keys, the targets and the fixed columns, with their types in the table.
    pub(super) schema: SchemaRef,
    /// What the data calls the last key, if that is the time of an as-of merge.
    time_name: Option<String>,
}

impl Shape {
    pub(super) fn of(view: &View, given: &Schema, on: &[String]) -> Result<Self> {
        let (keys, key_places) = key_places(view, given, on)?;
        let holds_values = |at: &usize| {
            let paths: Vec<&[String]> =
                key_places.iter().filter(|place| place.0 == *at).map(|place| &place.1[..]).collect();
            !holds_only(given.field(*at), &paths)
        };
        let fixed_at =
            |at: &usize| view.find_field(given.field(*at).name()).filter(|field| reason_to_move(view, field).is_some());
        let (fixed, values): (Vec<usize>, Vec<usize>) =
            (0..given.fields().len()).filter(holds_values).partition(|at| fixed_at(at).is_some());
        if values.is_empty() {
            // This says what is wrong with merging the column.
            fixed.iter().filter_map(fixed_at).try_for_each(|field| updatable(view, field).map(drop))?;
            return Err(Error::data("the data has only the key, and no column to merge"));
        }
        let outputs: Vec<FieldRef> = values.iter().map(|at| Arc::clone(&given.fields()[*at])).collect();
        let (targets, values) = (Targets::resolve(view, &outputs)?, [values, fixed.clone()].concat());
        let fixed =
            fixed.iter().filter_map(fixed_at).map(|field| Column::new(field.clone())).collect::<Result<Vec<_>>>()?;
        // A NULL key is no error. It matches nothing.
        let nullable = keys.iter().map(|key| Arc::new(key.arrow().as_ref().clone().with_nullable(true)));
        let fields: Vec<_> =
            nullable.chain(targets.columns().iter().chain(&fixed).map(|target| Arc::clone(target.arrow()))).collect();
        let read_fields = keys.iter().chain(&fixed).map(|key| key.top_level().id()).collect();
        Ok(Self {
            read_fields,
            keys,
            targets,
            fixed,
            key_places,
            value_positions: values,
            schema: Arc::new(Schema::new(fields)),
            time_name: None,
        })
    }

    /// Takes the last key for a time. One that was rounded down would let a row see values from its future.
    pub(super) fn keep_times_exact(&mut self, name: &str) {
        let mut fields = self.schema.fields().to_vec();
        let time = &mut fields[self.keys.len() - 1];
        let kind = if time.data_type().is_floating() { DataType::Float64 } else { time.data_type().clone() };
        *time = Arc::new(time.as_ref().clone().with_data_type(kind));
        (self.schema, self.time_name) = (Arc::new(Schema::new(fields)), Some(name.into()));
    }

    fn misfit(&self, error: icestitch_input::Error, field: &FieldRef) -> Error {
        let key = &self.keys[self.keys.len() - 1];
        match (&self.time_name, error.row()) {
            (Some(name), Some(row)) if field.name() == key.arrow().name() => Error::data(format!(
                "column {name:?}, row {}: the type {} of the column {:?} cannot hold this time; round it up to one \
                 that it can, since rounding down would look ahead",
                row + 1,
                key.field().field_type,
                key.name()
            )),
            _ => error.into(),
        }
    }

    pub(super) fn conform(&self, rows: &RecordBatch, before: u64) -> Result<Vec<ArrayRef>> {
        let column = |((at, path), field): ((usize, &[String]), &FieldRef)| {
            let missing = || Error::data(format!("the data's columns change after row {before}"));
            let values = member_values(rows.columns().get(at).ok_or_else(missing)?, path).map_err(|_| missing())?;
            conform(&values, field).map_err(|error| self.misfit(error.offset_rows(before), field))
        };
        let keys = self.key_places.iter().map(|(at, path)| (*at, &path[..]));
        let places = keys.chain(self.value_positions.iter().map(|at| (*at, &[][..])));
        places.zip(self.schema.fields()).map(column).collect()
    }
}

/// Whether `field` holds nothing but what `paths` lead to.
fn holds_only(field: &Field, paths: &[&[String]]) -> bool {
    let member_holds_only = |member: &FieldRef| {
        let inside = paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(member.name())));
        holds_only(member, &inside.collect::<Vec<_>>())
    };
    let has_only_such_members =
        || matches!(field.data_type(), DataType::Struct(all) if all.iter().all(member_holds_only));
    paths.iter().any(|path| path.is_empty()) || !paths.is_empty() && has_only_such_members()
}
