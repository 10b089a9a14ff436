//! Lines, comments and quotes.

use std::path::Path;

use super::Setting;
use crate::error::{Line, Result};
use crate::{ConfigError, text};

const BLOCK_QUOTE: &str = "'''";

pub(super) enum Statement {
    Set(Setting),
    Include { wildcard: String, line: Line },
}

pub(super) fn parse(text: &str, file: &Path, warnings: &mut Vec<String>) -> Result<Vec<Statement>> {
    let text = text::normalise(text);
    let mut lines = text.lines().zip(1..);
    let mut statements = Vec::new();
    while let Some((content, number)) = lines.next() {
        let line = Line { file: file.into(), number };
        let content = content.trim();
        if is_blank(content) {
            continue;
        }
        if let Some(wildcard) = included(content) {
            statements.push(Statement::Include { wildcard: wildcard.into(), line });
            continue;
        }
        // The message does not quote the line, which could be a password.
        let (key, rest) = content
            .split_once('=')
            .map(|(key, rest)| (key.trim_end(), rest.trim_start()))
            .filter(|(key, _)| is_key(key))
            .ok_or_else(|| ConfigError::new(&line, "expected a line of the form key = value"))?;

        let mut setting = Setting { key: key.into(), value: String::new(), line };
        setting.value = match rest.strip_prefix(BLOCK_QUOTE) {
            Some(first) => block(first, lines.by_ref().map(|(content, _)| content))
                .ok_or_else(|| setting.error("the value has no closing '''"))?,
            None => value(rest)
                .ok_or_else(|| setting.error("has no value; write '' for an empty one"))?
                .into(),
        };
        if setting.is_secret() && quoted(rest, '"').is_some() {
            warnings.push(setting.remark(
                "the double quotes are dropped, though RabbitMQ keeps them; use single quotes",
            ));
        }
        statements.push(Statement::Set(setting));
    }
    Ok(statements)
}

fn is_blank(text: &str) -> bool {
    before_comment(text).is_empty()
}

fn before_comment(text: &str) -> &str {
    text.split_once('#').map_or(text, |(before, _)| before).trim()
}

fn is_key(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.\\".contains(c))
}

fn included(content: &str) -> Option<&str> {
    let (word, rest) = content.split_once(char::is_whitespace)?;
    value(rest.trim_start()).filter(|wildcard| word == "include" && !wildcard.starts_with('='))
}

fn value(text: &str) -> Option<&str> {
    let bare = Some(before_comment(text)).filter(|bare| !bare.is_empty());
    quoted(text, '\'').or(quoted(text, '"')).or(bare)
}

/// What stands between the quotes, if they enclose the whole value.
fn quoted(text: &str, quote: char) -> Option<&str> {
    let (inside, after) = text.strip_prefix(quote)?.split_once(quote)?;
    is_blank(after).then_some(inside)
}

/// Consumes lines up to the closing `'''`.
fn block<'a>(first: &'a str, following: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut lines = Vec::new();
    for content in std::iter::once(first).chain(following) {
        if let Some((last, after)) = content.split_once(BLOCK_QUOTE) {
            lines.push(last);
            return is_blank(after).then(|| lines.join("\n").trim().into());
        }
        lines.push(content);
    }
    None
}
