//! Topics as *levels*, and RabbitMQ's mapping between them and routing keys.
//!
//! Levels are joined by `/`, and in a filter `+` stands for one level and `#` for any number. The
//! mapping loses information (`a.b` and `a/b` give one key), so a message or binding that began
//! as levels keeps them beside its key.

/// Appends the routing key that other protocols see for a topic or filter.
#[inline]
pub fn levels_to_key(levels: &[u8], key: &mut Vec<u8>) {
    key.extend(levels.iter().map(|byte| match byte {
        b'/' => b'.',
        b'+' => b'*',
        other => *other,
    }));
}

/// Appends the topic for a routing key that did not begin as levels.
#[inline]
pub fn key_to_levels(key: &[u8], levels: &mut Vec<u8>) {
    levels.extend(key.iter().map(|byte| match byte {
        b'.' => b'/',
        b'*' => b'+',
        other => *other,
    }));
}

/// Whether a filter matches a topic. One that starts with a wildcard leaves out those that start
/// with `$`.
pub fn matches(filter: &[u8], topic: &[u8]) -> bool {
    if topic.starts_with(b"$") && matches!(filter.first(), Some(b'+' | b'#')) {
        return false;
    }
    let mut words = topic.split(|byte| *byte == b'/');
    for wanted in filter.split(|byte| *byte == b'/') {
        match (wanted, words.next()) {
            (b"#", _) => return true,
            (_, Some(word)) if wanted == b"+" || wanted == word => {}
            _ => return false,
        }
    }
    words.next().is_none()
}
