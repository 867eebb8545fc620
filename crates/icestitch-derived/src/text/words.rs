//! Cuts text into words. Stored indexes depend on these rules.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::HashSet;
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};

/// A longer word is known by its start.
const LONGEST_BYTES: usize = 255;

/// Chinese and Japanese put no space between words, so each character is one. A phrase then finds a longer word.
fn stands_alone(letter: char) -> bool {
    matches!(letter, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Puts the first word of `text` into `word`, in lower case, and returns what follows it.
fn next_word<'a>(text: &'a str, word: &mut String) -> Option<&'a str> {
    word.clear();
    let start = text.bytes().position(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())?;
    let ascii = text[start..].bytes().take_while(u8::is_ascii_alphanumeric).count();
    word.push_str(&text[start..start + ascii]);
    word.make_ascii_lowercase();
    let mut rest = &text[start + ascii..];
    while let Some(letter) = rest.chars().next().filter(|letter| word.is_empty() || letter.is_alphanumeric()) {
        let is_alone = letter.is_alphanumeric() && stands_alone(letter);
        if is_alone && !word.is_empty() {
            break;
        }
        rest = &rest[letter.len_utf8()..];
        if letter.is_alphanumeric() {
            // The Greek sigma has another form at the end of a word, and only one capital.
            word.extend(letter.to_lowercase().map(|lower| if lower == 'ς' { 'σ' } else { lower }));
        }
        if is_alone {
            break;
        }
    }
    word.truncate(word.floor_char_boundary(LONGEST_BYTES));
    (!word.is_empty()).then_some(rest)
}

pub(super) fn words(mut text: &str) -> Vec<String> {
    let (mut word, mut all) = (String::new(), Vec::new());
    while let Some(rest) = next_word(text, &mut word) {
        all.push(word.clone());
        text = rest;
    }
    all
}

/// Hands the words of each row to Tantivy.
#[derive(Clone, Default)]
pub(super) struct Words {
    /// If set, other words only count towards the length.
    pub(super) only: Option<Arc<HashSet<String>>>,
    /// The number of words in the last text.
    pub(super) length: Arc<AtomicU32>,
    token: Token,
}

impl Words {
    pub(super) fn new(only: Option<Arc<HashSet<String>>>) -> Self {
        Self { only, ..Self::default() }
    }
}

pub(super) struct WordsOf<'a> {
    words: &'a mut Words,
    rest: &'a str,
}

impl Tokenizer for Words {
    type TokenStream<'a> = WordsOf<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> WordsOf<'a> {
        self.token.reset();
        WordsOf { words: self, rest: text }
    }
}

impl TokenStream for WordsOf<'_> {
    fn advance(&mut self) -> bool {
        let Words { only, length, token } = &mut *self.words;
        while let Some(rest) = next_word(self.rest, &mut token.text) {
            (self.rest, token.position) = (rest, token.position.wrapping_add(1));
            if only.as_ref().is_none_or(|only| only.contains(&token.text)) {
                return true;
            }
        }
        length.store(token.position.wrapping_add(1) as u32, Ordering::Relaxed);
        false
    }

    fn token(&self) -> &Token {
        &self.words.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.words.token
    }
}
