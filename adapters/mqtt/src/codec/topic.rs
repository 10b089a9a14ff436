//! What a topic and a topic filter may hold.

use warren_message::mqtt::{is_printable_ascii, is_unprintable};

use super::{Violation, fields};

/// Stands for a byte that a topic cannot hold.
pub(crate) const REPLACEMENT: u8 = b'?';

/// Refuses wildcards, and what is not text, in the topic of a message.
#[inline]
pub(super) fn check(topic: &[u8]) -> Result<&[u8], Violation> {
    let is_wildcard = |byte: &u8| matches!(byte, b'+' | b'#');
    // Most topics are settled by this one pass, which has no branch.
    let is_plain =
        topic.iter().fold(true, |all, byte| all & is_printable_ascii(byte) & !is_wildcard(byte));
    if !is_plain
        && fields::as_text(topic)?.contains(|it| matches!(it, '+' | '#') || is_unprintable(it))
    {
        return Err(Violation::Topic);
    }
    Ok(topic)
}

/// Whether each wildcard is a whole level, and `#` the last.
pub(crate) fn is_valid_filter(filter: &str) -> bool {
    let mut levels = filter.split('/');
    let is_valid = |level: &str| level == "+" || !level.contains(['+', '#']);
    !filter.is_empty()
        && levels.next_back().is_some_and(|last| last == "#" || is_valid(last))
        && levels.all(is_valid)
}

/// Replaces each byte of what is unprintable or not UTF-8. A routing key may hold either, and a
/// client that is sent one hangs up.
#[inline]
pub(crate) fn make_text(topic: &mut [u8]) {
    if topic.iter().fold(true, |all, byte| all & is_printable_ascii(byte)) {
        return;
    }
    let mut at = 0;
    while at < topic.len() {
        let ahead = &topic[at..topic.len().min(at + char::MAX.len_utf8())];
        match ahead.utf8_chunks().next().and_then(|it| it.valid().chars().next()) {
            Some(character) if !is_unprintable(character) => at += character.len_utf8(),
            _ => {
                topic[at] = REPLACEMENT;
                at += 1;
            }
        }
    }
}
