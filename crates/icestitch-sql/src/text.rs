//! A statement as tokens that know their place in the text.

use std::collections::BTreeMap;
use std::ops::Range;

use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use icestitch_iceberg::{At, parse_time};
use icestitch_scan::{Error, Result};

use crate::error::syntax;

#[derive(Clone)]
pub(super) struct Text<'a> {
    source: &'a str,
    /// Without spaces, comments, final semicolons and time travel, which DataFusion's dialect lacks.
    pub(super) tokens: Vec<TokenWithSpan>,
    /// Where each token is in `source`.
    bytes: Vec<Range<usize>>,
    /// The version of each table that asks for one, by the end of the table's name.
    pub(super) versions: BTreeMap<Location, At>,
}

impl<'a> Text<'a> {
    pub(super) fn new(source: &'a str) -> Result<Self> {
        Self::tokenize(source, true)
    }

    /// With the tokens of time travel left in, whose values may still be parameters.
    pub(super) fn new_as_written(source: &'a str) -> Result<Self> {
        Self::tokenize(source, false)
    }

    pub(super) fn whole(&self) -> &'a str {
        self.source
    }

    pub(super) fn bytes_of(&self, token: usize) -> Range<usize> {
        self.bytes[token].clone()
    }

    fn tokenize(source: &'a str, takes_versions: bool) -> Result<Self> {
        let source = source.trim_start_matches('\u{feff}');
        let mut all = Tokenizer::new(&GenericDialect, source).tokenize_with_location().map_err(|e| syntax(e.into()))?;
        all.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        while all.pop_if(|token| token.token == Token::SemiColon).is_some() {}
        if all.is_empty() || all.iter().any(|token| token.token == Token::SemiColon) {
            return Err(Error::sql("the SQL must be exactly one statement"));
        }
        let touches = |pair: &&[TokenWithSpan]| {
            matches!((&pair[0].token, &pair[1].token), (Token::Number(..), Token::Word(_)))
                && pair[0].span.end == pair[1].span.start
        };
        // The parser would take the word for an alias, so that `x * 1_000` is `x`.
        if let Some([number, word]) = all.windows(2).find(touches) {
            return Err(Error::sql(format!("cannot parse the SQL: {number}{word} is not a number")));
        }
        let mut text = Self { source, tokens: Vec::new(), bytes: Vec::new(), versions: BTreeMap::new() };
        let (mut rest, mut offsets) = (&all[..], Offsets { source, byte: 0, location: Location::new(1, 1) });
        while let Some((token, after)) = rest.split_first() {
            text.tokens.push(token.clone());
            text.bytes.push(offsets.advance_to(token.span.start)..offsets.advance_to(token.span.end));
            rest = after;
            if takes_versions && let Some((at, after)) = time_travel(rest)? {
                text.versions.insert(token.span.end, at);
                rest = after;
            }
        }
        Ok(text)
    }

    pub(super) fn first_keyword(&self) -> Keyword {
        self.tokens.first().map_or(Keyword::NoKeyword, keyword)
    }

    /// Some of the tokens, as they were written.
    pub(super) fn source(&self, tokens: Range<usize>) -> &'a str {
        &self.source[self.bytes[tokens.start].start..self.bytes[tokens.end - 1].end]
    }

    /// The text from one token up to a later one, with any version that it asks for.
    pub(super) fn source_before(&self, first: usize, next: usize) -> &'a str {
        &self.source[self.bytes[first].start..self.bytes[next].start]
    }

    /// Some of the tokens, as a statement of their own.
    pub(super) fn part(&self, tokens: Range<usize>) -> Self {
        let (tokens, bytes) = (self.tokens[tokens.clone()].to_vec(), self.bytes[tokens].to_vec());
        Self { source: self.source, tokens, bytes, versions: self.versions.clone() }
    }

    /// Removes some of the tokens, and the versions that they ask for.
    pub(super) fn remove(&mut self, tokens: Range<usize>) {
        self.bytes.drain(tokens.clone());
        for token in self.tokens.drain(tokens) {
            self.versions.remove(&token.span.end);
        }
    }

    /// If this token opens a parenthesis, the one that closes it.
    pub(super) fn closing(&self, open: usize) -> Option<usize> {
        self.tokens.get(open).filter(|token| token.token == Token::LParen)?;
        self.depths(open..self.tokens.len()).find_map(|(index, depth)| (depth == 0).then_some(index))
    }

    /// The runs of tokens between the commas that are outside all brackets.
    pub(super) fn split_at_commas(&self, tokens: Range<usize>) -> Vec<Range<usize>> {
        let commas =
            self.depths(tokens.clone()).filter(|(at, depth)| *depth == 0 && self.tokens[*at].token == Token::Comma);
        let mut start = tokens.start;
        commas.map(|(at, _)| at).chain([tokens.end]).map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    /// Each token, with the number of brackets that are open after it.
    fn depths(&self, tokens: Range<usize>) -> impl Iterator<Item = (usize, i32)> {
        tokens.scan(0, |depth, index| {
            match self.tokens[index].token {
                Token::LParen | Token::LBracket | Token::LBrace => *depth += 1,
                Token::RParen | Token::RBracket | Token::RBrace => *depth -= 1,
                _ => {}
            }
            Some((index, *depth))
        })
    }

    /// Replaces each token for whose position `replace` has SQL.
    pub(super) fn expand(&mut self, mut replace: impl FnMut(usize) -> Option<String>) -> Result<()> {
        let tokens = std::mem::take(&mut self.tokens).into_iter().zip(std::mem::take(&mut self.bytes));
        for (index, (token, bytes)) in tokens.enumerate() {
            match replace(index) {
                Some(sql) => self
                    .tokens
                    .extend(Text::new(&sql)?.tokens.into_iter().map(|new| TokenWithSpan { span: token.span, ..new })),
                None => self.tokens.push(token),
            }
            self.bytes.resize(self.tokens.len(), bytes);
        }
        Ok(())
    }

    pub(super) fn parser(&self) -> Parser<'static> {
        Parser::new(&GenericDialect).with_tokens_with_locations(self.tokens.clone())
    }

    pub(super) fn parse(&self) -> Result<Statement> {
        let mut parser = self.parser();
        let statement = parser.parse_statement().map_err(syntax)?;
        expect_end(&parser)?;
        Ok(statement)
    }
}

pub(super) fn expect_end(parser: &Parser) -> Result<()> {
    match parser.peek_token() {
        end if end.token == Token::EOF => Ok(()),
        more => parser.expected("the end of the statement", more).map_err(syntax),
    }
}

pub(super) fn keyword(token: &TokenWithSpan) -> Keyword {
    match &token.token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

pub(super) fn word(token: &TokenWithSpan) -> Option<&str> {
    match &token.token {
        Token::Word(word) => Some(&word.value),
        _ => None,
    }
}

/// Turns lines and columns, asked for in order, into byte offsets.
struct Offsets<'a> {
    source: &'a str,
    byte: usize,
    location: Location,
}

impl Offsets<'_> {
    fn advance_to(&mut self, target: Location) -> usize {
        while self.location < target
            && let Some(next) = self.source[self.byte..].chars().next()
        {
            let Location { line, column } = self.location;
            self.location = if next == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
            self.byte += next.len_utf8();
        }
        self.byte
    }
}

/// `[FOR] VERSION AS OF 3`, `… 'tag'` or `[FOR] TIMESTAMP AS OF 'time'` at the start of `tokens`, and what follows it.
fn time_travel(tokens: &[TokenWithSpan]) -> Result<Option<(At, &[TokenWithSpan])>> {
    fn skip(tokens: &[TokenWithSpan], optional: Keyword) -> &[TokenWithSpan] {
        tokens.split_first().filter(|(first, _)| keyword(first) == optional).map_or(tokens, |(_, rest)| rest)
    }
    let [kind, first, second, rest @ ..] = skip(tokens, Keyword::FOR) else { return Ok(None) };
    let by_time = match [kind, first, second].map(keyword) {
        [Keyword::VERSION, Keyword::AS, Keyword::OF] => false,
        [Keyword::TIMESTAMP | Keyword::SYSTEM_TIME, Keyword::AS, Keyword::OF] => true,
        _ => return Ok(None),
    };
    let at = skip(rest, Keyword::TIMESTAMP).split_first().and_then(|(value, rest)| {
        let at = match (&value.token, by_time) {
            (Token::Number(version, _), false) => At::Version(version.parse().ok()?),
            (Token::SingleQuotedString(tag), false) => At::Tag(tag.clone()),
            (Token::SingleQuotedString(time), true) => At::Time(parse_time(time)?),
            _ => return None,
        };
        Some((at, rest))
    });
    let forms = "VERSION AS OF 12, VERSION AS OF 'tag' or TIMESTAMP AS OF '2026-01-31 08:00:00'";
    at.map(Some).ok_or_else(|| Error::sql(format!("cannot parse the SQL: write {forms}")))
}
