//! Cuts an SQL filter into tokens.

use super::expression::{Datum, Field};
use super::property;

const MAX_CHARACTERS: usize = 4096;
/// This also bounds how deep the parser and the tree can go.
const MAX_TOKENS: usize = 200;

const SYMBOLS: [&str; 15] =
    ["<>", "!=", ">=", "<=", "=", ">", "<", "+", "-", "*", "/", "%", "(", ")", ","];
const KEYWORDS: [&str; 9] = ["AND", "OR", "NOT", "LIKE", "IN", "IS", "NULL", "ESCAPE", "UTC"];
/// A property with one of these names, or a keyword's, in any case, must be put in brackets.
const RESERVED: [&str; 11] = [
    "TRUE",
    "FALSE",
    "EXISTS",
    "NAN",
    "INF",
    "LOWER",
    "UPPER",
    "LEFT",
    "RIGHT",
    "SUBSTRING",
    "DATE",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A keyword or a symbol.
    Word(&'static str),
    Text(String),
    Literal(Datum<'static>),
    Field(Field),
}

pub(super) fn tokens(mut text: &str) -> Result<Vec<Token>, String> {
    if text.chars().count() > MAX_CHARACTERS {
        return Err(format!("it is longer than {MAX_CHARACTERS} characters"));
    }
    let mut tokens = Vec::new();
    loop {
        text = text.trim_ascii_start();
        let Some(first) = text.chars().next() else { return Ok(tokens) };
        if tokens.len() == MAX_TOKENS {
            return Err(format!("it has more than {MAX_TOKENS} tokens"));
        }
        let start = text;
        let token = match first {
            '\'' | '"' => quoted(&mut text, first).map(Token::Text),
            '[' => quoted(&mut text, ']')
                .map(|name| Field::Application(name.replace("[[", "[")))
                .map(Token::Field),
            '0'..='9' => number(&mut text).map(Token::Literal),
            'a'..='z' | 'A'..='Z' => word(&mut text),
            _ => SYMBOLS.into_iter().find(|it| text.starts_with(it)).map(|symbol| {
                text = &text[symbol.len()..];
                Token::Word(symbol)
            }),
        };
        tokens.push(token.ok_or_else(|| format!("cannot read what starts with {start:.24}"))?);
    }
}

fn take_while<'a>(text: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(text.find(|it| !wanted(it)).unwrap_or(text.len()));
    taken
}

/// The closing character stands for itself when it is doubled.
fn quoted(text: &mut &str, closing: char) -> Option<String> {
    let (mut contents, mut rest) = (String::new(), &text[1..]);
    loop {
        let (part, after) = rest.split_once(closing)?;
        contents.push_str(part);
        *text = after;
        let Some(more) = after.strip_prefix(closing) else { return Some(contents) };
        contents.push(closing);
        rest = more;
    }
}

fn number(text: &mut &str) -> Option<Datum<'static>> {
    if let Some(rest) = text.strip_prefix("0x") {
        *text = rest;
        let digits = take_while(text, |it| it.is_ascii_hexdigit());
        let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..digits.len().max(1)).step_by(2).map(byte).collect();
        return Some(Datum::Bytes(bytes?.into()));
    }
    let start = *text;
    let digits = take_while(text, |it| it.is_ascii_digit() || it == '.');
    if !digits.contains('.') {
        return digits.parse().ok().map(Datum::Integer);
    }
    if let Some(exponent) = text.strip_prefix('E') {
        *text = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        take_while(text, |it| it.is_ascii_digit());
    }
    start[..start.len() - text.len()].parse().ok().map(Datum::Float)
}

fn word(text: &mut &str) -> Option<Token> {
    let word = take_while(text, |it| it.is_ascii_alphanumeric() || it == '_' || it == '.');
    let field = match word.split_once('.') {
        Some(("h" | "header", "priority")) => Field::Priority,
        Some(("p" | "properties", name)) => Field::Property(property(name)?),
        Some(("a" | "application_properties", name)) => Field::Application(name.into()),
        Some(_) => return None,
        None if matches!(word, "TRUE" | "FALSE") => {
            return Some(Token::Literal(Datum::Bool(word == "TRUE")));
        }
        None if KEYWORDS.iter().chain(&RESERVED).any(|it| it.eq_ignore_ascii_case(word)) => {
            return KEYWORDS.into_iter().find(|it| *it == word).map(Token::Word);
        }
        None => Field::Application(word.into()),
    };
    Some(Token::Field(field))
}
