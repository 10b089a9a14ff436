//! The percent-encoding of names in addresses such as `/queues/NAME`.

use std::borrow::Cow;

/// What the address of a queue starts with.
pub const QUEUES: &str = "/queues/";
/// What the address of an exchange starts with.
pub const EXCHANGES: &str = "/exchanges/";

/// The address of a queue.
pub fn of_queue(name: &[u8]) -> String {
    [QUEUES, &encode(name)].concat()
}

/// The address of an exchange with a routing key.
pub fn of_exchange(name: &[u8], key: &[u8]) -> String {
    [EXCHANGES, &encode(name), "/", &encode(key)].concat()
}

/// Escapes all but the unreserved characters of a URI.
pub fn encode(name: &[u8]) -> String {
    let mut encoded = String::with_capacity(name.len());
    for &byte in name {
        match byte {
            b'-' | b'.' | b'_' | b'~' => encoded.push(byte.into()),
            _ if byte.is_ascii_alphanumeric() => encoded.push(byte.into()),
            _ => encoded.push_str(&format!("%{byte:02X}")),
        }
    }
    encoded
}

/// Undoes [`encode`], unless an escape is broken.
#[inline]
pub fn decode(encoded: &[u8]) -> Option<Cow<'_, [u8]>> {
    if !encoded.contains(&b'%') {
        return Some(encoded.into());
    }
    let digit = |byte: Option<&u8>| char::from(*byte?).to_digit(16);
    let (mut bytes, mut name) = (encoded.iter(), Vec::new());
    while let Some(&byte) = bytes.next() {
        name.push(match byte {
            b'%' => (digit(bytes.next())? * 16 + digit(bytes.next())?) as u8,
            plain => plain,
        });
    }
    Some(name.into())
}
