//! Keeps the values of JSON as a flat list of nodes that point into the text. `jiter` decodes escapes and words errors.
//!
//! Numbers stay text until their column's type is known, so none is rounded on the way. `NaN` and `Infinity` are
//! numbers, because Python writes them. `serde_json` and Arrow's reader both refuse those.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JsonError, JsonErrorType};

use crate::text::words::{matching, word_at};

pub(super) const MAX_DEPTH: usize = 48;

/// A position in the tape.
pub(super) type NodeId = u32;

/// A value. Its items, or its keys and values in turn, follow it on the tape.
#[derive(Clone, Copy, Default)]
struct Node {
    start: u32,
    end: u32,
    /// The first node that is not inside this one.
    next: NodeId,
    has_escapes: bool,
}

#[derive(Default)]
pub(super) struct Tape {
    text: String,
    nodes: Vec<Node>,
    /// How many objects there are inside other values.
    pub(super) inner_objects: usize,
}

impl Tape {
    pub(super) fn bytes(&self) -> usize {
        self.text.len() + self.nodes.len() * size_of::<Node>()
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.nodes.clear();
    }

    /// The value as JSON.
    #[inline]
    pub(super) fn raw(&self, node: NodeId) -> &str {
        let Node { start, end, .. } = self.nodes[node as usize];
        &self.text[start as usize..end as usize]
    }

    /// The first byte of the value, which tells its kind.
    #[inline]
    pub(super) fn kind(&self, node: NodeId) -> u8 {
        self.text.as_bytes()[self.nodes[node as usize].start as usize]
    }

    /// The content of a string, or any other value as JSON.
    #[inline]
    pub(super) fn content(&self, node: NodeId) -> Cow<'_, str> {
        let raw = self.raw(node);
        match self.kind(node) {
            // The escapes were checked when the string was parsed.
            b'"' if self.nodes[node as usize].has_escapes => {
                Jiter::new(raw.as_bytes()).next_str().unwrap_or(raw).to_owned().into()
            }
            b'"' => Cow::Borrowed(&raw[1..raw.len() - 1]),
            _ => Cow::Borrowed(raw),
        }
    }

    /// The node, unless it is `null` or a string that `nulls` lists.
    #[inline]
    pub(super) fn present(&self, node: NodeId, nulls: &[String]) -> Option<NodeId> {
        let is_listed = || nulls.iter().any(|word| *word == self.content(node));
        Some(node).filter(|_| self.kind(node) != b'n' && !(self.kind(node) == b'"' && is_listed()))
    }

    pub(super) fn items(&self, parent: NodeId) -> impl Iterator<Item = NodeId> {
        let within = move |node: NodeId| Some(node).filter(|node| *node < self.nodes[parent as usize].next);
        std::iter::successors(within(parent + 1), move |node| within(self.nodes[*node as usize].next))
    }

    /// The keys and values of an object.
    pub(super) fn members(&self, object: NodeId) -> impl Iterator<Item = (NodeId, NodeId)> {
        let (end, mut next) = (self.nodes[object as usize].next, object + 1);
        std::iter::from_fn(move || {
            let key = Some(next).filter(|key| *key < end)?;
            next = self.nodes[key as usize + 1].next;
            Some((key, key + 1))
        })
    }

    /// Adds the value with which the text starts. Returns its node, and whether it is on one line.
    pub(super) fn push(&mut self, text: &str) -> Result<(NodeId, bool), JiterError> {
        let (node, offset) = (self.nodes.len(), self.text.len());
        let mut scanner =
            Scanner { text: text.as_bytes(), at: 0, offset, tape: self, is_one_line: true, too_deep: None };
        let (outcome, Scanner { at, is_one_line, too_deep, .. }) = (scanner.value(0), scanner);
        if outcome.is_some() {
            self.text.push_str(&text[..at]);
            return Ok((node as NodeId, is_one_line));
        }
        self.nodes.truncate(node);
        let error = |error_type, index| JsonError { error_type, index }.into();
        Err(match too_deep {
            Some(index) => error(JsonErrorType::RecursionLimitExceeded, index),
            None => Jiter::new(text.as_bytes())
                .with_allow_inf_nan()
                .next_skip()
                .err()
                .unwrap_or_else(|| error(JsonErrorType::ExpectedSomeValue, at)),
        })
    }
}

/// Each method passes one part of the grammar, or gives `None` if the text does not have it.
struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the text will start on the tape.
    offset: usize,
    tape: &'a mut Tape,
    is_one_line: bool,
    too_deep: Option<usize>,
}

impl Scanner<'_> {
    /// The next byte that is not space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.is_one_line = false,
                _ => return None,
            }
            self.at += 1;
        }
    }

    #[inline]
    fn skip(&mut self, word: &[u8]) -> bool {
        let is_there = self.text[self.at..].starts_with(word);
        self.at += if is_there { word.len() } else { 0 };
        is_there
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Option<()> {
        let (first, start) = (self.peek()?, self.at);
        let has_escapes = match first {
            b'[' | b'{' => return self.container(first == b'{', depth),
            b'"' => self.string()?,
            _ => self.number_or_word().map(|()| false)?,
        };
        let node = self.node(start, self.tape.nodes.len() + 1);
        self.tape.nodes.push(Node { has_escapes, ..node });
        Some(())
    }

    fn node(&self, start: usize, next: usize) -> Node {
        Node {
            start: (self.offset + start) as u32,
            end: (self.offset + self.at) as u32,
            next: next as NodeId,
            has_escapes: false,
        }
    }

    fn container(&mut self, is_object: bool, depth: usize) -> Option<()> {
        let (start, node, close) = (self.at, self.tape.nodes.len(), if is_object { b'}' } else { b']' });
        if depth == MAX_DEPTH {
            self.too_deep = Some(start);
            return None;
        }
        self.tape.nodes.push(Node::default());
        self.at += 1;
        let mut is_first = true;
        while self.peek()? != close {
            (std::mem::take(&mut is_first) || self.skip(b",")).then_some(())?;
            if is_object {
                (self.peek()? == b'"').then_some(())?;
                self.value(depth + 1)?;
                self.peek().filter(|_| self.skip(b":"))?;
            }
            self.value(depth + 1)?;
        }
        self.at += 1;
        self.tape.inner_objects += usize::from(is_object && depth > 0);
        self.tape.nodes[node] = self.node(start, self.tape.nodes.len());
        Some(())
    }

    /// Returns whether it has escapes.
    #[inline]
    fn string(&mut self) -> Option<bool> {
        let mut at = self.at + 1;
        let end = loop {
            let word = word_at(self.text, at)?;
            match matching(word, b'"', 0xff) | matching(word, b'\\', 0xff) | matching(word, 0, 0xe0) {
                0 => at += 8,
                found => break at + found.trailing_zeros() as usize / 8,
            }
        };
        if *self.text.get(end)? == b'"' {
            self.at = end + 1;
            return Some(false);
        }
        let mut json = Jiter::new(&self.text[self.at..]);
        json.next_skip().ok()?;
        self.at += json.current_index();
        Some(true)
    }

    #[inline]
    fn digits(&mut self) -> Option<()> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }

    #[inline]
    fn number_or_word(&mut self) -> Option<()> {
        let start = self.at;
        self.skip(b"-");
        if !self.skip(b"0") && self.digits().is_none() {
            self.at = start;
            return ["null", "true", "false", "NaN", "Infinity", "-Infinity"]
                .iter()
                .any(|word| self.skip(word.as_bytes()))
                .then_some(());
        }
        if self.skip(b".") {
            self.digits()?;
        }
        if self.skip(b"e") || self.skip(b"E") {
            let _has_sign = self.skip(b"-") || self.skip(b"+");
            self.digits()?;
        }
        Some(())
    }
}
