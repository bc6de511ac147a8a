//! Splits an expression into tokens.

use std::ops::Range;

use super::arithmetic::Arithmetic;
use super::ast::{Comparison, Infix};
use super::numeral::Numeral;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'t> {
    Word(&'t str),
    /// A name with its double quotes.
    Quoted(&'t str),
    /// A string with its single quotes.
    String(&'t str),
    Number(&'t str),
    Parameter(&'t str),
    Infix(Infix),
    /// A quote that nothing closes.
    Unclosed,
    /// Any other character.
    Symbol(char),
    End,
}

/// An operator comes before the operators that it begins with.
const OPERATORS: [(&str, Infix); 14] = [
    ("||", Infix::Concat),
    ("<>", Infix::Compare(Comparison::Ne)),
    ("!=", Infix::Compare(Comparison::Ne)),
    ("^=", Infix::Compare(Comparison::Ne)),
    ("<=", Infix::Compare(Comparison::Le)),
    (">=", Infix::Compare(Comparison::Ge)),
    ("<", Infix::Compare(Comparison::Lt)),
    (">", Infix::Compare(Comparison::Gt)),
    ("=", Infix::Compare(Comparison::Eq)),
    ("+", Infix::Arithmetic(Arithmetic::Add)),
    ("-", Infix::Arithmetic(Arithmetic::Subtract)),
    ("*", Infix::Arithmetic(Arithmetic::Multiply)),
    ("/", Infix::Arithmetic(Arithmetic::Divide)),
    ("%", Infix::Arithmetic(Arithmetic::Remainder)),
];

/// The first token at or after the offset `from`, and its place.
pub(super) fn token_at(text: &str, from: usize) -> (Token<'_>, Range<usize>) {
    let mut rest = text[from..].trim_start();
    while rest.starts_with("--") || rest.starts_with("//") {
        rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
    }
    let start = text.len() - rest.len();
    let (token, len) = first_token(rest);
    (token, start..start + len)
}

fn first_token(text: &str) -> (Token<'_>, usize) {
    let Some(first) = text.chars().next() else { return (Token::End, 0) };
    if let Some((symbol, infix)) = OPERATORS.iter().find(|(symbol, _)| text.starts_with(symbol)) {
        return (Token::Infix(*infix), symbol.len());
    }
    if let Some((_, len)) = Numeral::read(text.as_bytes()) {
        return (Token::Number(&text[..len]), len);
    }
    if let Some((name, len)) = parameter(text) {
        return (Token::Parameter(name), len);
    }
    match (first, leading_word(text)) {
        ('\'' | '"', _) => match quoted_len(text, first) {
            Some(len) if first == '"' => (Token::Quoted(&text[..len]), len),
            Some(len) => (Token::String(&text[..len]), len),
            None => (Token::Unclosed, text.len()),
        },
        (_, "") => (Token::Symbol(first), first.len_utf8()),
        (_, word) if word.eq_ignore_ascii_case("AND") => (Token::Infix(Infix::And), word.len()),
        (_, word) if word.eq_ignore_ascii_case("OR") => (Token::Infix(Infix::Or), word.len()),
        (_, word) => (Token::Word(word), word.len()),
    }
}

pub(crate) fn leading_word(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())]
}

fn parameter(text: &str) -> Option<(&str, usize)> {
    let rest = text.strip_prefix("$$")?;
    let (name, marks) = match rest.strip_prefix('{') {
        Some(braced) => (braced.split_inclusive(['{', '}']).next()?.strip_suffix('}')?, "$${}"),
        None => (leading_word(rest), "$$"),
    };
    (!name.is_empty()).then_some((name, name.len() + marks.len()))
}

/// The length up to and with the closing quote. A doubled quote closes nothing.
pub(crate) fn quoted_len(text: &str, quote: char) -> Option<usize> {
    let mut len = 0;
    while text[len..].starts_with(quote) {
        len += text[len + 1..].find(quote)? + 2;
    }
    Some(len)
}

/// What a [`Token::String`] or a [`Token::Quoted`] stands for.
pub(super) fn unquote(quoted: &str) -> String {
    let quote = &quoted[..1];
    quoted[1..quoted.len() - 1].replace(&quote.repeat(2), quote)
}

impl Token<'_> {
    pub fn name(self) -> Option<String> {
        match self {
            Self::Word(word) => Some(word.to_owned()),
            Self::Quoted(quoted) => Some(unquote(quoted)),
            _ => None,
        }
    }

    pub fn is_word(self, wanted: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(wanted))
    }
}

/// Every word and quoted name in a text, which need not be a valid expression.
pub(crate) fn mentioned_names(text: &str) -> Vec<String> {
    std::iter::successors(Some(token_at(text, 0)), |(_, span)| Some(token_at(text, span.end)))
        .take_while(|(token, _)| *token != Token::End)
        .filter_map(|(token, _)| token.name())
        .collect()
}
