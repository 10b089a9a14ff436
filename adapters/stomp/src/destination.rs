//! RabbitMQ's destinations: how they name an exchange and a routing key, and the way back.

use std::borrow::Cow;

use warren_message::Message;

use crate::codec::put_escaped;
use crate::fault::Fault;

pub(crate) const REPLY_QUEUE: &str = "/reply-queue/";
pub(crate) const TEMP_QUEUE: &str = "/temp-queue/";
const PREFIXES: [&str; 5] = ["/exchange", "/topic", "/queue", "/amq/queue", REPLY_QUEUE];

/// As in RabbitMQ, a message shows `/topic` only if it came through this one.
const TOPIC_EXCHANGE: &str = "amq.topic";

/// What AMQP 0-9-1 can carry.
pub(crate) const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A queue that is declared on first use.
    Queue,
    /// A queue that someone else declares.
    ExistingQueue,
    Topic,
    Exchange,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Destination<'a> {
    pub(crate) kind: Kind,
    pub(crate) exchange: Cow<'a, str>,
    /// The routing key, the pattern, or the name of the queue.
    pub(crate) key: Cow<'a, str>,
}

impl<'a> Destination<'a> {
    /// Reads the `destination` header of a `command`. Topics are those of `topic_exchange`.
    #[inline]
    pub(crate) fn parse(
        header: Option<&'a [u8]>,
        command: &str,
        topic_exchange: &'a str,
    ) -> Result<Self, Fault> {
        let header = header.ok_or_else(|| {
            let detail = format_args!("\"{command}\" must include a 'destination' header\n");
            Fault::mistake("Missing destination", detail)
        })?;
        let text = str::from_utf8(header).map_err(|_| invalid("A destination must be UTF-8"))?;
        let (kind, exchange, key) = split(text).ok_or_else(|| refusal(text, command))?;
        let (exchange, key) = (
            if kind == Kind::Topic { topic_exchange.into() } else { unescape(exchange) },
            unescape(key),
        );
        if exchange.len().max(key.len()) > MAX_NAME_BYTES {
            return Err(invalid(format_args!("A name is longer than {MAX_NAME_BYTES} bytes")));
        }
        Ok(Self { kind, exchange, key })
    }
}

/// Whether `text` starts as a destination does, rather than as the bare name of a queue.
pub(crate) fn has_prefix(text: &[u8]) -> bool {
    PREFIXES.iter().any(|prefix| text.starts_with(prefix.as_bytes()))
}

/// Appends, as a header's value, the destination that a message was sent to.
#[inline]
pub(crate) fn put_origin(out: &mut Vec<u8>, message: &Message) {
    let (exchange, key) = (message.exchange(), message.routing_key());
    if exchange.is_empty() {
        out.extend_from_slice(b"/queue/");
    } else if exchange == TOPIC_EXCHANGE.as_bytes() {
        out.extend_from_slice(b"/topic/");
    } else {
        out.extend_from_slice(b"/exchange/");
        put_name(out, exchange);
        out.extend((!key.is_empty()).then_some(b'/'));
    }
    put_name(out, key);
}

#[inline]
fn split(text: &str) -> Option<(Kind, &str, &str)> {
    let is_name = |name: &str| !name.is_empty() && !name.contains('/');
    let after = |prefix| text.strip_prefix(prefix).filter(|name| is_name(name));
    if let Some(name) = after("/queue/") {
        return Some((Kind::Queue, "", name));
    }
    if let Some(name) = after("/topic/") {
        return Some((Kind::Topic, "", name));
    }
    if let Some(path) = text.strip_prefix("/exchange/")
        && let (exchange, key) = path.split_once('/').unwrap_or((path, ""))
        && is_name(exchange)
        && !key.contains('/')
    {
        return Some((Kind::Exchange, exchange, key));
    }
    // The name of a reply queue is whatever another protocol's client wrote, slashes included.
    let reply_queue = || text.strip_prefix(REPLY_QUEUE).filter(|name| !name.is_empty());
    if let Some(name) = after("/amq/queue/").or_else(reply_queue) {
        return Some((Kind::ExistingQueue, "", name));
    }
    is_name(text).then_some((Kind::Queue, "", text))
}

#[cold]
fn refusal(text: &str, command: &str) -> Fault {
    if text.is_empty() {
        return invalid("Destination cannot be blank");
    }
    if text.starts_with(TEMP_QUEUE) {
        return invalid(format_args!("'{text}' is not a valid destination for '{command}'\n"));
    }
    let kinds = ["exchange", "topic", "queue", "amq/queue", "reply-queue"];
    let known = kinds.into_iter().find_map(|kind| {
        let rest = text.strip_prefix('/')?.strip_prefix(kind)?;
        (rest.is_empty() || rest.starts_with('/')).then(|| (kind.replace('/', ""), rest))
    });
    match known {
        Some((kind, rest)) => invalid(format_args!("'{rest}' is not a valid {kind} destination\n")),
        None => Fault::mistake(
            "Unknown destination",
            format_args!(
                "'{text}' is not a valid destination.\nValid destination types are: {}.\n",
                PREFIXES.join(", ")
            ),
        ),
    }
}

fn invalid(detail: impl std::fmt::Display) -> Fault {
    Fault::mistake("Invalid destination", detail)
}

/// RabbitMQ undoes only this one of the escapes that it writes.
#[inline]
fn unescape(name: &str) -> Cow<'_, str> {
    if name.contains('%') { name.replace("%2F", "/").into() } else { name.into() }
}

#[inline]
fn put_name(out: &mut Vec<u8>, mut name: &[u8]) {
    let hex = |digit: u8| b"0123456789ABCDEF"[usize::from(digit)];
    while let Some(at) = name.iter().position(|byte| matches!(byte, b'/' | b'%' | ..32 | 128..)) {
        put_escaped(out, &name[..at]);
        out.extend_from_slice(&[b'%', hex(name[at] >> 4), hex(name[at] & 15)]);
        name = &name[at + 1..];
    }
    put_escaped(out, name);
}

#[cfg(test)]
mod tests {
    use warren_message::Envelope;

    use super::*;

    fn parse(text: &str) -> Result<Destination<'_>, Fault> {
        Destination::parse(Some(text.as_bytes()), "SEND", TOPIC_EXCHANGE)
    }

    #[test]
    fn each_form_names_its_exchange_and_key() {
        for (text, kind, exchange, key) in [
            ("/queue/a%2Fb", Kind::Queue, "", "a/b"),
            ("bare", Kind::Queue, "", "bare"),
            ("/amq/queue/q", Kind::ExistingQueue, "", "q"),
            ("/reply-queue/r/x", Kind::ExistingQueue, "", "r/x"),
            ("/topic/a.#", Kind::Topic, "amq.topic", "a.#"),
            ("/exchange/e", Kind::Exchange, "e", ""),
            ("/exchange/e/", Kind::Exchange, "e", ""),
            ("/exchange/e%2F1/k", Kind::Exchange, "e/1", "k"),
        ] {
            let expected = Destination { kind, exchange: exchange.into(), key: key.into() };
            assert_eq!(parse(text).unwrap(), expected);
        }
    }

    #[test]
    fn a_refusal_says_whether_the_type_or_the_name_is_wrong() {
        let long = format!("/topic/{}", "x".repeat(256));
        for text in
            ["", "/queue", "/queue/", "/topic/a/b", "/exchange//k", "/exchange/e/k/x", &long]
        {
            assert!(parse(text).unwrap_err().to_string().starts_with("Invalid"), "{text}");
        }
        for text in ["/", "a/b", "/queues/a", "/amq/topic/a"] {
            assert!(parse(text).unwrap_err().to_string().starts_with("Unknown"), "{text}");
        }
    }

    #[test]
    fn a_message_shows_where_it_was_sent() {
        for (exchange, key, expected) in [
            ("", "q", "/queue/q"),
            ("amq.topic", "é/%:\n", r"/topic/%C3%A9%2F%25\c%0A"),
            ("e", "", "/exchange/e"),
            ("e/1", "k", "/exchange/e%2F1/k"),
        ] {
            let envelope = Envelope { exchange, routing_key: key.as_bytes(), ..Default::default() };
            let mut out = Vec::new();
            put_origin(&mut out, &Message::new(&envelope, b""));
            assert_eq!(out, expected.as_bytes());
        }
    }
}
