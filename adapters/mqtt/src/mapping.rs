//! Topics as other protocols see them, and their routing keys as topics.

use warren_message::topic::{key_to_levels, levels_to_key};

use crate::codec::topic::{REPLACEMENT, make_text};

const SPARKPLUG_DOT: &[u8] = b"___";

/// Replaces `key` with that of a topic or filter.
#[inline]
pub(crate) fn to_key(topic: &[u8], sparkplug: bool, key: &mut Vec<u8>) {
    key.clear();
    levels_to_key(topic, key);
    if sparkplug
        && key.len() + SPARKPLUG_DOT.len() <= u16::MAX.into()
        && let Some(at) = sparkplug_dot(topic, b".")
    {
        key.splice(at..at + 1, SPARKPLUG_DOT.iter().copied());
    }
}

/// Replaces `topic` with that of a routing key.
#[inline]
pub(crate) fn to_topic(key: &[u8], sparkplug: bool, topic: &mut Vec<u8>) {
    topic.clear();
    key_to_levels(key, topic);
    make_text(topic);
    if topic.is_empty() {
        topic.push(REPLACEMENT);
    } else if sparkplug && let Some(at) = sparkplug_dot(topic, SPARKPLUG_DOT) {
        topic.splice(at..at + SPARKPLUG_DOT.len(), *b".");
    }
}

/// Where `dot` is in a topic that starts like `spBv1.0/`.
fn sparkplug_dot(topic: &[u8], dot: &[u8]) -> Option<usize> {
    fn after_number(text: &[u8]) -> Option<&[u8]> {
        let digits = text.iter().take_while(|it| it.is_ascii_digit()).count();
        (digits > 0).then(|| &text[digits..])
    }
    let from_dot = after_number(topic.strip_prefix(b"spAv").or(topic.strip_prefix(b"spBv"))?)?;
    after_number(from_dot.strip_prefix(dot)?)?
        .starts_with(b"/")
        .then_some(topic.len() - from_dot.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sparkplug_namespace_keeps_its_dot() {
        let mut out = Vec::new();
        for (topic, key) in
            [("spBv1.0/a", "spBv1___0.a"), ("spAv12.34/a", "spAv12___34.a"), ("spBv1/a", "spBv1.a")]
        {
            to_key(topic.as_bytes(), true, &mut out);
            assert_eq!(out, key.as_bytes());
            to_topic(key.as_bytes(), true, &mut out);
            assert_eq!(out, topic.as_bytes());
        }
    }
}
