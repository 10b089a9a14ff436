//! RabbitMQ's mapping between STOMP headers and AMQP 0-9-1 properties, in both directions.

use std::io::Write;

use warren_message::table::{TableBuf, Value};
use warren_message::{Message, Properties, convert};

use crate::codec::{parse_flag, parse_number};
use crate::codec::{put_escaped, put_header, put_number};
use crate::destination::{self, MAX_NAME_BYTES, REPLY_QUEUE};
use crate::fault::Fault;

/// The headers of a SEND, sorted by what they are for. Of a repeated header the first counts.
#[derive(Default)]
pub(crate) struct SendHeaders<'a> {
    pub(crate) destination: Option<&'a [u8]>,
    pub(crate) receipt: Option<&'a [u8]>,
    pub(crate) transaction: Option<&'a [u8]>,
    pub(crate) properties: Properties<'a>,
}

impl<'a> SendHeaders<'a> {
    /// Headers that are no property go to `table`.
    #[inline]
    pub(crate) fn sort(
        headers: impl Iterator<Item = (&'a [u8], &'a [u8])>,
        table: &'a mut TableBuf,
    ) -> Result<Self, Fault> {
        table.clear();
        let mut sorted = Self::default();
        let Self { destination, receipt, transaction, properties } = &mut sorted;
        let (mut persistent, mut priority, mut timestamp) = (None, None, None);
        for (name, value) in headers {
            let (slot, is_short) = match name {
                b"destination" => (&mut *destination, false),
                b"receipt" => (&mut *receipt, false),
                b"content-length" => continue,
                b"persistent" => (&mut persistent, false),
                b"priority" => (&mut priority, false),
                b"timestamp" => (&mut timestamp, false),
                b"content-type" => (&mut properties.content_type, true),
                b"content-encoding" => (&mut properties.content_encoding, true),
                b"correlation-id" => (&mut properties.correlation_id, true),
                b"reply-to" => (&mut properties.reply_to, true),
                b"expiration" => (&mut properties.expiration, true),
                b"amqp-message-id" => (&mut properties.message_id, true),
                b"type" => (&mut properties.kind, true),
                b"user-id" => (&mut properties.user_id, true),
                b"app-id" => (&mut properties.app_id, true),
                b"transaction" => (&mut *transaction, false),
                b"message-id" => {
                    let detail = "'message-id' is not allowed on 'SEND'.\n";
                    return Err(Fault::mistake("Invalid header", detail));
                }
                _ => {
                    check_short(name, name)?;
                    if table.as_table().get(name).is_none() {
                        table.push(name, Value::Text(value));
                    }
                    continue;
                }
            };
            let first = *slot.get_or_insert(value);
            if is_short {
                check_short(name, first)?;
            }
        }
        let is_persistent = persistent.and_then(parse_flag) == Some(true);
        properties.delivery_mode = is_persistent.then_some(Properties::PERSISTENT);
        properties.priority = number(priority, "priority", "a number from 0 to 255")?;
        properties.timestamp = number(timestamp, "timestamp", "a whole number")?;
        properties.headers = Some(table.as_table());
        Ok(sorted)
    }
}

/// Appends the header lines for a message's properties.
#[inline]
pub(crate) fn put_properties(out: &mut Vec<u8>, message: &Message) {
    let encoded = convert::amqp091_properties(message);
    let properties = Properties::parse(&encoded).unwrap_or_default();
    let mut text = |name: &str, value: Option<&[u8]>| {
        value.inspect(|value| put_header(out, name.as_bytes(), value));
    };
    text("content-type", properties.content_type);
    text("content-encoding", properties.content_encoding);
    text("correlation-id", properties.correlation_id);
    text("expiration", properties.expiration);
    text("amqp-message-id", properties.message_id);
    text("type", properties.kind);
    text("user-id", properties.user_id);
    text("app-id", properties.app_id);
    if let Some(reply_to) = properties.reply_to {
        out.extend_from_slice(b"reply-to:");
        if !destination::has_prefix(reply_to) {
            out.extend_from_slice(REPLY_QUEUE.as_bytes());
        }
        put_escaped(out, reply_to);
        out.push(b'\n');
    }
    match properties.delivery_mode {
        Some(Properties::PERSISTENT) => out.extend_from_slice(b"persistent:true\n"),
        other => put_numeric(out, "persistent:", other.map(u64::from)),
    }
    put_numeric(out, "priority:", properties.priority.map(u64::from));
    put_numeric(out, "timestamp:", properties.timestamp);
    for (name, value) in properties.headers.unwrap_or_default().iter() {
        put_field(out, name, value);
    }
}

fn put_field(out: &mut Vec<u8>, name: &[u8], value: Value<'_>) {
    // A publisher must not forge the headers by which a subscriber frames and settles a message.
    if let b"content-length" | b"destination" | b"subscription" | b"message-id" | b"ack"
    | b"redelivered" = name
    {
        return;
    }
    match value {
        Value::Text(text) | Value::Bytes(text) => put_header(out, name, text),
        Value::Array(_) | Value::Table(_) | Value::Void => {}
        scalar => {
            put_escaped(out, name);
            writeln!(out, ":{scalar}").expect("a vector takes every write");
        }
    }
}

#[inline]
fn put_numeric(out: &mut Vec<u8>, start: &str, number: Option<u64>) {
    if let Some(number) = number {
        out.extend_from_slice(start.as_bytes());
        put_number(out, number);
        out.push(b'\n');
    }
}

#[inline]
fn number<T: TryFrom<u64>>(
    value: Option<&[u8]>,
    name: &str,
    expected: &str,
) -> Result<Option<T>, Fault> {
    let parse = |text| parse_number(text).and_then(|number| number.try_into().ok());
    value.map(|text| parse(text).ok_or_else(|| Fault::invalid_header(name, expected))).transpose()
}

/// Refuses what would otherwise be cut short.
#[inline]
fn check_short(name: &[u8], text: &[u8]) -> Result<(), Fault> {
    if text.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    Err(Fault::header_too_long(&String::from_utf8_lossy(name)))
}

#[cfg(test)]
mod tests {
    use warren_message::Envelope;

    use super::*;

    fn delivered(properties: &Properties<'_>) -> String {
        let (mut metadata, mut out) = (Vec::new(), Vec::new());
        properties.write(&mut metadata);
        let envelope = Envelope { metadata: &metadata, ..Envelope::default() };
        put_properties(&mut out, &Message::new(&envelope, b""));
        String::from_utf8(out).unwrap()
    }

    fn round_trip(lines: &str) -> Result<String, Fault> {
        let pairs = lines.lines().filter_map(|line| line.split_once(':'));
        let headers = pairs.map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        Ok(delivered(&SendHeaders::sort(headers, &mut TableBuf::default())?.properties))
    }

    #[test]
    fn every_header_comes_back_as_it_was_sent() {
        let lines = "content-type:a\ncontent-encoding:b\ncorrelation-id:c\nexpiration:5\n\
            amqp-message-id:d\ntype:e\nuser-id:f\napp-id:g\nreply-to:/topic/h\npersistent:true\n\
            priority:255\ntimestamp:1700000000000\ncolour:red\n";
        assert_eq!(round_trip(lines).unwrap(), lines);
    }

    #[test]
    fn the_first_of_a_repeated_header_counts_and_framing_headers_are_dropped() {
        let lines = "type:1\ntype:2\nk:1\nk:2\nreceipt:r\ncontent-length:0\ndestination:d\n";
        assert_eq!(round_trip(lines).unwrap(), "type:1\nk:1\n");
    }

    #[test]
    fn what_a_property_cannot_hold_is_refused() {
        let long = "x".repeat(256);
        for line in ["priority:256", "timestamp:now", &format!("type:{long}"), &format!("{long}:v")]
        {
            assert!(round_trip(line).unwrap_err().to_string().starts_with("Invalid header"));
        }
    }

    #[test]
    fn a_publisher_cannot_forge_a_subscribers_frame() {
        let table = TableBuf::default()
            .with("content-length", "0")
            .with("ack", "other")
            .with("a\nb", "\n\n\0MESSAGE");
        let properties = Properties { headers: Some(table.as_table()), ..Properties::default() };
        assert_eq!(delivered(&properties), "a\\nb:\\n\\n\u{fffd}MESSAGE\n");
    }
}
