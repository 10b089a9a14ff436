//! What a topic and a topic filter may hold.

use super::{Violation, fields};

/// Stands for a byte that a topic cannot hold.
pub(crate) const REPLACEMENT: u8 = b'?';

/// Refuses wildcards, and what is not text, in the topic of a message.
#[inline]
pub(super) fn check(topic: &[u8]) -> Result<&[u8], Violation> {
    let is_wildcard = |byte: &u8| matches!(byte, b'+' | b'#');
    // Most topics are settled by this one pass, which has no branch.
    let is_plain = topic.iter().fold(true, |all, byte| all & is_ascii(byte) & !is_wildcard(byte));
    if !is_plain && fields::as_text(topic)?.contains(['+', '#']) {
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

/// Replaces NUL and what is not UTF-8. A routing key may hold either, and a client that is sent
/// one must hang up.
#[inline]
pub(crate) fn make_text(mut topic: &mut [u8]) {
    if topic.iter().fold(true, |all, byte| all & is_ascii(byte)) {
        return;
    }
    topic.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = REPLACEMENT);
    while let Err(error) = str::from_utf8(topic) {
        topic = &mut topic[error.valid_up_to()..];
        topic[0] = REPLACEMENT;
    }
}

#[inline]
fn is_ascii(byte: &u8) -> bool {
    matches!(byte, 1..0x80)
}
