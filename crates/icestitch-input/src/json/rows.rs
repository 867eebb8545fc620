//! Finds the objects of a JSON file, whether they come one after another or in an array.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use jiter::JiterErrorType::JsonError;
use jiter::JsonErrorType::*;

use super::tape::{MAX_DEPTH, NodeId, Tape};
use crate::error::{Error, Result, quoted};
use crate::text::stream::TextStream;

pub(super) struct Rows<'a> {
    pub(super) stream: &'a mut TextStream,
    /// Whether the file's own stream is inside an array. A chunk has none, and may hold no bracket between its rows.
    pub(super) in_array: Option<&'a AtomicBool>,
}

impl Rows<'_> {
    /// Adds the next object to the tape, and returns it with the line on which it starts.
    pub(super) fn read(&mut self, tape: &mut Tape) -> Result<Option<(NodeId, u64)>> {
        loop {
            match self.stream.rest().as_bytes() {
                [b'\n', b'{', ..] => self.stream.consume_line(0),
                rest => self.stream.consume(rest.len() - rest.trim_ascii_start().len()),
            }
            match (self.stream.rest().bytes().next(), self.in_array.map(|flag| flag.load(Relaxed))) {
                (Some(b'{'), _) => return self.read_object(tape).map(Some),
                (Some(b','), _) => self.stream.consume(1),
                (Some(b'['), Some(false)) | (Some(b']'), Some(true)) => {
                    self.stream.consume(1);
                    self.in_array.map(|flag| flag.fetch_not(Relaxed));
                }
                (Some(_), _) => return Err(self.error_near(0, "expected a JSON object for each row")),
                (None, _) if self.stream.read_more()? => {}
                (None, Some(true)) => {
                    return Err(self.stream.error_at(0, "the array never closes; the file is truncated"));
                }
                (None, _) => return Ok(None),
            }
        }
    }

    fn read_object(&mut self, tape: &mut Tape) -> Result<(NodeId, u64)> {
        loop {
            let error = match tape.push(self.stream.rest()) {
                Ok((node, is_one_line)) => {
                    let (line, len) = (self.stream.line, tape.raw(node).len());
                    if is_one_line {
                        self.stream.consume_within_line(len)
                    } else {
                        self.stream.consume(len)
                    }
                    return Ok((node, line));
                }
                Err(error) => error,
            };
            let problem = match error.error_type {
                JsonError(
                    EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue,
                ) => match self.stream.read_more()? {
                    true => continue,
                    false => return Err(self.stream.error_at(0, "the object never closes; the file is truncated")),
                },
                JsonError(KeyMustBeAString) => "expected a key in double quotes".into(),
                JsonError(RecursionLimitExceeded) => format!("values are nested more than {MAX_DEPTH} deep"),
                other => format!("this is not valid JSON: {other}"),
            };
            return Err(self.error_near(self.stream.rest().floor_char_boundary(error.index), &problem));
        }
    }

    fn error_near(&self, at: usize, problem: &str) -> Error {
        let rest = self.stream.rest()[at..].lines().next().filter(|rest| !rest.is_empty());
        self.stream.error_at(at, format!("{problem}, at {}", rest.map_or("the end of the line".into(), quoted)))
    }
}
