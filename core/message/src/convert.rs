//! A message's metadata as another protocol sees it.

use std::borrow::Cow;

use crate::table::{Table, TableBuf, Value};
use crate::wire::cut_short;
use crate::{Format, Message, Properties};

/// Holds the whole topic when the routing key is too long for AMQP 0-9-1 to carry.
pub const WHOLE_TOPIC_HEADER: &str = "x-mqtt-topic";

/// The encoded AMQP 0-9-1 properties of any message.
#[inline]
pub fn amqp091_properties(message: &Message) -> Cow<'_, [u8]> {
    let key = message.routing_key();
    let key_fits = cut_short(key).len() == key.len();
    let encoded: &[u8] = match message.format() {
        Format::Amqp091 => message.metadata(),
        // Only the flag and value of `delivery_mode`.
        Format::Mqtt if message.is_durable() => &[0x10, 0, Properties::PERSISTENT],
        Format::Mqtt => &[0x10, 0, Properties::TRANSIENT],
    };
    if key_fits { Cow::Borrowed(encoded) } else { Cow::Owned(with_whole_topic(message, encoded)) }
}

/// The headers that a headers exchange matches.
pub fn headers(message: &Message) -> Table<'_> {
    match message.format() {
        Format::Amqp091 => Properties::parse(message.metadata()).unwrap_or_default().headers,
        Format::Mqtt => None,
    }
    .unwrap_or_default()
}

#[cold]
fn with_whole_topic(message: &Message, encoded: &[u8]) -> Vec<u8> {
    let properties = Properties::parse(encoded).unwrap_or_default();
    let topic = message.levels().unwrap_or(message.routing_key());
    let headers = TableBuf::from(properties.headers.unwrap_or_default())
        .with(WHOLE_TOPIC_HEADER, Value::Text(topic));
    let mut out = Vec::new();
    Properties { headers: Some(headers.as_table()), ..properties }.write(&mut out);
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Envelope;

    fn from_mqtt(topic: &[u8], durable: bool) -> Message {
        let envelope = Envelope { format: Format::Mqtt, durable, ..Envelope::default() };
        Message::new(&Envelope { routing_key: topic, levels: Some(topic), ..envelope }, b"")
    }

    #[test]
    fn mqtt_durability_becomes_the_delivery_mode() {
        for (durable, mode) in [(false, 1), (true, 2)] {
            let message = from_mqtt(b"t", durable);
            let expected = Properties { delivery_mode: Some(mode), ..Properties::default() };
            assert_eq!(Properties::parse(&amqp091_properties(&message)), Ok(expected));
        }
    }

    #[test]
    fn a_topic_too_long_for_a_routing_key_travels_whole_in_a_header() {
        let message = from_mqtt(&[b't'; 256], false);
        let encoded = amqp091_properties(&message);
        let headers = Properties::parse(&encoded).unwrap().headers.unwrap();
        assert_eq!(headers.get(WHOLE_TOPIC_HEADER), Some(Value::Text(&[b't'; 256])));
    }
}
