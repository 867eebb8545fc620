//! What a keyword search looks for.

use std::str::FromStr;

use icestitch_scan::{Error, Result};

use super::words::words;

const MOST_WORDS: usize = 1024;

/// How the text of a keyword search is understood.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextMatch {
    /// A row needs one of the words.
    #[default]
    Any,
    /// A row needs all of them.
    All,
    /// A row needs them side by side, in their order.
    Phrase,
    /// Double quotes make a phrase. A row needs each word or phrase with `+` before it, and must lack those with `-`.
    Syntax,
}

impl FromStr for TextMatch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = [("any", Self::Any), ("all", Self::All), ("phrase", Self::Phrase), ("syntax", Self::Syntax)];
        let found = known.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, mode)| mode);
        found.ok_or_else(|| Error::argument(format!("unknown way to match {text:?}; use any, all, phrase or syntax")))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Optional,
    Required,
    Excluded,
}

/// A word or a phrase.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Clause {
    pub(super) words: Vec<String>,
    pub(super) role: Role,
    /// How often the query has it.
    pub(super) times: u32,
}

/// The distinct clauses, in an order that does not depend on how they were written.
pub(super) fn clauses(text: &str, matching: TextMatch) -> Result<Vec<Clause>> {
    let each = |role| words(text).into_iter().map(|word| (vec![word], role)).collect();
    let mut found: Vec<(Vec<String>, Role)> = match matching {
        TextMatch::Any => each(Role::Optional),
        TextMatch::All => each(Role::Required),
        TextMatch::Phrase => vec![(words(text), Role::Optional)],
        TextMatch::Syntax => parse(text)?,
    };
    if found.iter().map(|(words, _)| words.len()).sum::<usize>() > MOST_WORDS {
        return Err(Error::argument(format!("the query has more than {MOST_WORDS} words; shorten it")));
    }
    found.retain(|(words, _)| !words.is_empty());
    found.sort_unstable();
    let clause =
        |same: &[(Vec<String>, Role)]| Clause { words: same[0].0.clone(), role: same[0].1, times: same.len() as u32 };
    Ok(found.chunk_by(|a, b| a == b).map(clause).collect())
}

fn parse(mut text: &str) -> Result<Vec<(Vec<String>, Role)>> {
    let mut found = Vec::new();
    while let rest = text.trim_start()
        && !rest.is_empty()
    {
        let signs = [('+', Role::Required), ('-', Role::Excluded)];
        let signed = signs.into_iter().find_map(|(sign, role)| Some((rest.strip_prefix(sign)?, role)));
        let (rest, role) = signed.unwrap_or((rest, Role::Optional));
        let (clause, after) = match rest.strip_prefix('"') {
            Some(quoted) => {
                quoted.split_once('"').ok_or_else(|| Error::argument("a quote in the query never closes"))?
            }
            None => {
                rest.split_at(rest.find(|letter: char| letter.is_whitespace() || letter == '"').unwrap_or(rest.len()))
            }
        };
        found.push((words(clause), role));
        text = after;
    }
    Ok(found)
}
