//! A message's metadata as another protocol sees it.

pub mod amqp10;
mod mqtt;

use std::borrow::Cow;

pub use self::amqp10::mqtt_payload;
pub use self::mqtt::mqtt_properties;
use crate::amqp10::Head;
use crate::properties::{BCC, CC};
use crate::table::{Table, TableBuf, Value};
use crate::wire::cut_short;
use crate::{Format, Message, Properties};

/// Holds the whole topic when the routing key is too long for AMQP 0-9-1 to carry.
pub const WHOLE_TOPIC_HEADER: &str = "x-mqtt-topic";

/// The encoded AMQP 0-9-1 properties of any message, as a consumer sees them.
#[inline]
pub fn amqp091_properties(message: &Message) -> Cow<'_, [u8]> {
    let encoded = published(message);
    if is_as_published(message) { encoded } else { Cow::Owned(amended(message, &encoded)) }
}

/// The id that the publisher gave, as AMQP 0-9-1 shows it.
pub fn message_id(message: &Message) -> Option<Cow<'_, [u8]>> {
    match published(message) {
        Cow::Borrowed(encoded) => Properties::parse(encoded).ok()?.message_id.map(Cow::from),
        Cow::Owned(encoded) => Some(Properties::parse(&encoded).ok()?.message_id?.to_vec().into()),
    }
}

/// The AMQP 0-9-1 properties that the publisher gave: none, if it used another encoding.
pub fn published_properties(message: &Message) -> Properties<'_> {
    let encoded = Some(message.metadata()).filter(|_| message.format() == Format::Amqp091);
    encoded.and_then(|it| Properties::parse(it).ok()).unwrap_or_default()
}

/// One header, as a consumer sees it.
pub fn header<'a>(message: &'a Message, name: &str) -> Option<Value<'a>> {
    let annotation = message.annotations().get(name).filter(|_| is_shown(name.as_bytes()));
    annotation.or_else(|| match message.format() {
        Format::Amqp091 => published_properties(message).headers?.get(name),
        Format::Mqtt => mqtt::header(message, name),
        Format::Amqp10 => amqp10::header(message, name),
    })
}

/// Lends all the headers, as a consumer sees them.
pub fn with_headers<T>(message: &Message, borrower: impl FnOnce(Table<'_>) -> T) -> T {
    let encoded = amqp091_properties(message);
    borrower(Properties::parse(&encoded).unwrap_or_default().headers.unwrap_or_default())
}

/// The keys that a message is routed by besides its own. Consumers must not learn the `blind` ones.
pub fn extra_keys(message: &Message, blind: bool) -> impl Iterator<Item = &[u8]> {
    let headers = message.has_extra_keys().then(|| published_properties(message).headers);
    let lists = headers.flatten().unwrap_or_default().iter();
    let lists = lists.filter_map(move |(name, value)| match value {
        Value::Array(keys) if name == CC || (blind && name == BCC) => Some(keys.iter()),
        _ => None,
    });
    let text = |key| if let Value::Text(key) = key { Some(key) } else { None };
    let is_annotated = message.has_extra_keys() && message.format() == Format::Amqp10;
    let annotated = is_annotated.then(|| Head::of(message).extra_keys());
    lists.flatten().filter_map(text).chain(annotated.into_iter().flatten())
}

#[inline]
fn published(message: &Message) -> Cow<'_, [u8]> {
    match message.format() {
        Format::Amqp091 => Cow::Borrowed(message.metadata()),
        Format::Mqtt => mqtt::to_amqp091(message),
        Format::Amqp10 => Cow::Owned(amqp10::properties(message)),
    }
}

#[inline]
fn is_as_published(message: &Message) -> bool {
    key_fits(message) && message.annotations().is_empty() && !message.has_extra_keys()
}

#[inline]
fn key_fits(message: &Message) -> bool {
    cut_short(message.routing_key()).len() == message.routing_key().len()
}

fn is_shown(annotation: &[u8]) -> bool {
    annotation.starts_with(b"x-")
}

#[cold]
fn amended(message: &Message, published: &[u8]) -> Vec<u8> {
    let mut properties = Properties::parse(published).unwrap_or_default();
    let mut added = message.annotations().filtered(is_shown);
    if !key_fits(message) {
        let topic = message.levels().unwrap_or(message.routing_key());
        added.push(WHOLE_TOPIC_HEADER, Value::Text(topic));
    }
    let published = properties.headers.map(|headers| headers.filtered(|name| name != BCC));
    let headers = published.as_ref().map(TableBuf::as_table).unwrap_or_default();
    let headers = headers.overlaid(added.as_table());
    properties.headers =
        Some(headers.as_table()).filter(|it| published.is_some() || !it.is_empty());
    // Dead-lettering takes the time to live away.
    properties.expiration = message.time_to_live_ms().and(properties.expiration);
    let mut out = Vec::new();
    properties.write(&mut out);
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
