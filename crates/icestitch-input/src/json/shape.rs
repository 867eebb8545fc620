//! Finds the type of nested JSON values from all of them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use foldhash::HashMap;

use super::tape::{NodeId, Tape};
use crate::text::column::Style;
use crate::text::survey::{Problem, Survey};

/// Beyond this many distinct keys, an object's keys are data, not names.
const MAX_NESTED_KEYS: usize = 1_000;

/// What the values at one path have shown so far.
#[derive(Default)]
pub(super) struct Shape {
    scalars: Option<Box<Survey>>,
    items: Option<Box<Shape>>,
    members: Option<Members>,
    too_many_keys: bool,
}

/// The keys of the objects at one path, in order of appearance.
#[derive(Default)]
pub(super) struct Members {
    pub(super) list: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
}

impl Members {
    /// Adds what later objects showed.
    pub(super) fn absorb(&mut self, later: Self) {
        for (name, shape) in later.list {
            let position = self.position_of(&name);
            self.list[position].1.absorb(shape);
        }
    }

    fn position_of(&mut self, key: &str) -> usize {
        *self.positions.entry(key.to_owned()).or_insert_with(|| {
            self.list.push((key.to_owned(), Shape::default()));
            self.list.len() - 1
        })
    }

    pub(super) fn see(&mut self, tape: &Tape, object: NodeId, line: u64, nulls: &[String]) {
        // Keys usually come in the order that they had before.
        let mut position = 0;
        for (key, value) in tape.members(object) {
            let key = tape.content(key);
            if self.list.get(position).is_none_or(|(name, _)| *name != key) {
                position = self.position_of(&key);
            }
            self.list[position].1.see(tape, value, line, nulls);
            position += 1;
        }
    }
}

impl Shape {
    fn absorb(&mut self, later: Self) {
        if let Some(scalars) = later.scalars {
            self.scalars.get_or_insert_default().absorb(*scalars);
        }
        if let Some(items) = later.items {
            self.items.get_or_insert_default().absorb(*items);
        }
        if let Some(members) = later.members {
            self.members.get_or_insert_default().absorb(members);
        }
        self.too_many_keys |= later.too_many_keys;
        self.limit_keys();
    }

    fn limit_keys(&mut self) {
        self.too_many_keys |= self.members.as_ref().is_some_and(|members| members.list.len() > MAX_NESTED_KEYS);
        self.members.take_if(|_| self.too_many_keys);
    }

    fn see(&mut self, tape: &Tape, node: NodeId, line: u64, nulls: &[String]) {
        match tape.kind(node) {
            b'[' => {
                let items = self.items.get_or_insert_default();
                tape.items(node).for_each(|item| items.see(tape, item, line, nulls));
            }
            b'{' if self.too_many_keys => {}
            b'{' => {
                self.members.get_or_insert_default().see(tape, node, line, nulls);
                self.limit_keys();
            }
            _ if tape.present(node, nulls).is_none() || self.scalars.as_ref().is_some_and(|seen| seen.is_text()) => {}
            b'"' => self.scalars.get_or_insert_default().see_string(&tape.content(node), line),
            _ => self.scalars.get_or_insert_default().see_any(tape.raw(node), line, false),
        }
    }

    pub(super) fn collect_surveys<'a>(&'a self, surveys: &mut Vec<&'a Survey>) {
        surveys.extend(self.scalars.as_deref());
        let members = self.members.iter().flat_map(|members| &members.list).map(|(_, shape)| shape);
        self.items.as_deref().into_iter().chain(members).for_each(|shape| shape.collect_surveys(surveys));
    }

    /// The provisional type, which is the null type where there were no values.
    pub(super) fn data_type(&self, path: &str, style: Style, notes: &mut Vec<String>) -> Result<DataType, Problem> {
        let mut child = |shape: &Shape, name: &str| {
            Ok(Field::new(name, shape.data_type(&format!("{path}.{name}"), style, notes)?, true))
        };
        let reason = match (&self.scalars, &self.items, &self.members) {
            _ if self.too_many_keys => format!("its objects have more than {MAX_NESTED_KEYS} different keys"),
            (None, None, None) => return Ok(DataType::Null),
            (Some(survey), None, None) => return survey.data_type(path, style, notes),
            (None, Some(items), None) => return Ok(DataType::List(Arc::new(child(items, "element")?))),
            (None, None, Some(members)) if members.list.is_empty() => {
                notes.push(format!("the objects of column {path:?} are all empty, which alone makes it JSON text"));
                return Ok(DataType::Struct(Fields::empty()));
            }
            (None, None, Some(members)) => {
                let fields = members.list.iter().map(|(name, shape)| child(shape, name));
                return Ok(DataType::Struct(fields.collect::<Result<Fields, Problem>>()?));
            }
            _ => "it mixes arrays, objects or plain values".into(),
        };
        notes.push(format!("column {path:?} is JSON text, because {reason}"));
        Ok(DataType::Utf8)
    }
}
