//! MQTT 5 properties to and from AMQP 1.0 sections.

use std::ops::Range;

use super::from_amqp091::{distinct, put_application_properties, put_headers, put_properties};
use super::values::parse_urn;
use super::{plain_value, put_annotations, put_data_prefix};
use crate::amqp10::{Head, Property, Value, address};
use crate::convert::amqp091_properties;
use crate::convert::mqtt::{TOPIC_DESTINATION, from_properties};
use crate::mqtt::{self, id};
use crate::table::Value as Field;
use crate::topic::levels_to_key;
use crate::{Message, Properties};

const DEFAULT_EXCHANGE: &[u8] = b"amq.topic";
/// Marks a payload that is encoded AMQP 1.0 sections.
const ENCODED_BODY_TYPE: &[u8] = b"message/vnd.rabbitmq.amqp";

/// The part of any message's body that is its MQTT payload: all, but for the bytes that encode an
/// AMQP 1.0 string or binary.
#[inline(always)]
pub fn mqtt_payload(message: &Message) -> Range<usize> {
    let (body, is_amqp10) = (message.body(), message.format() == crate::Format::Amqp10);
    let Some(Value::String(plain) | Value::Binary(plain)) =
        is_amqp10.then(|| plain_value(message)).flatten()
    else {
        return 0..body.len();
    };
    let start = plain.as_ptr().addr() - body.as_ptr().addr();
    start..start + plain.len()
}

/// The MQTT 5 properties of a message of [`crate::Format::Amqp10`].
pub(in crate::convert) fn to_mqtt(message: &Message) -> Vec<u8> {
    let (head, encoded) = (Head::of(message), amqp091_properties(message));
    let mut properties = Properties::parse(&encoded).unwrap_or_default();
    let reply_to = head.property(Property::ReplyTo).as_text().and_then(|reply_to| {
        let path = reply_to.strip_prefix(address::EXCHANGES.as_bytes())?;
        let (exchange, key) = path.split_at(path.iter().position(|byte| *byte == b'/')?);
        let is_mqtts =
            [DEFAULT_EXCHANGE, message.exchange()].contains(&&*address::decode(exchange)?);
        is_mqtts.then_some([TOPIC_DESTINATION, &address::decode(&key[1..])?].concat())
    });
    properties.reply_to = reply_to.as_deref().or(properties.reply_to);
    let plain = plain_value(message);
    if head.has_encoded_body() && plain.is_none() {
        properties.content_type = Some(ENCODED_BODY_TYPE);
    }
    let mut list = from_properties(&properties);
    if plain.is_some_and(|it| it.as_str().is_some()) {
        mqtt::Property::number(id::PAYLOAD_FORMAT, 1).put(&mut list);
    }
    list
}

/// Appends all between the header and the body of a message of [`crate::Format::Mqtt`].
pub(super) fn put(message: &Message, out: &mut Vec<u8>) {
    let list = message.metadata();
    let headers =
        distinct(mqtt::user_properties(list).map(|(name, text)| (name, Field::Text(text))));
    put_annotations(message, out, |map| put_headers(message, &headers, map));
    let reply_to = mqtt::find_bytes(list, id::RESPONSE_TOPIC).map(|topic| {
        let mut key = Vec::new();
        levels_to_key(topic, &mut key);
        address::of_exchange(message.exchange(), &key)
    });
    let mut fields = [Value::Null; Property::COUNT];
    fields[Property::ReplyTo as usize] = reply_to.as_deref().map_or(Value::Null, Value::from);
    if let Some(data) = mqtt::find_bytes(list, id::CORRELATION_DATA) {
        fields[Property::CorrelationId as usize] =
            parse_urn(data).map_or(Value::Binary(data), Value::Uuid);
    }
    if let Some(kind) = mqtt::find_bytes(list, id::CONTENT_TYPE).filter(|it| it.is_ascii()) {
        fields[Property::ContentType as usize] = Value::Symbol(kind);
    }
    put_properties(&fields, out);
    put_application_properties(&headers, out);
    put_data_prefix(message, out);
}
