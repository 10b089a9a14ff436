//! MQTT 5 properties to and from those of AMQP 0-9-1.

use std::borrow::Cow;

use crate::mqtt::{self, Property, id, is_text};
use crate::table::{TableBuf, Value};
use crate::topic::{key_to_levels, levels_to_key};
use crate::{Format, MAX_TIME_TO_LIVE_MS, Message, Properties};

/// Holds a Response Topic, as a routing key.
const REPLY_TOPIC_HEADER: &[u8] = b"x-reply-to-topic";
/// Holds correlation data that a `correlation_id` cannot.
const CORRELATION_HEADER: &[u8] = b"x-correlation-id";
/// How a STOMP client's `reply-to` names a topic.
pub(super) const TOPIC_DESTINATION: &[u8] = b"/topic/";

/// The MQTT 5 properties of any message, but for its expiry.
#[inline]
pub fn mqtt_properties(message: &Message) -> Cow<'_, [u8]> {
    match message.format() {
        Format::Mqtt => Cow::Borrowed(message.metadata()),
        Format::Amqp10 => Cow::Owned(super::amqp10::to_mqtt(message)),
        Format::Amqp091 => Cow::Owned(from_amqp091(&super::amqp091_properties(message))),
    }
}

/// The user property that an MQTT message shows as the header `name`.
pub(super) fn header<'a>(message: &'a Message, name: &str) -> Option<Value<'a>> {
    let mut pairs = mqtt::user_properties(message.metadata());
    pairs.find(|(it, _)| *it == name.as_bytes()).map(|(_, value)| Value::Text(value))
}

/// The encoded AMQP 0-9-1 properties of an MQTT message.
#[inline]
pub(super) fn to_amqp091(message: &Message) -> Cow<'_, [u8]> {
    match (message.metadata(), message.time_to_live_ms(), message.is_durable()) {
        // Only the flag and value of `delivery_mode`.
        ([], None, true) => Cow::Borrowed(&[0x10, 0, Properties::PERSISTENT]),
        ([], None, false) => Cow::Borrowed(&[0x10, 0, Properties::TRANSIENT]),
        _ => Cow::Owned(convert_to_amqp091(message)),
    }
}

fn convert_to_amqp091(message: &Message) -> Vec<u8> {
    let list = message.metadata();
    let is_short = |bytes: &[u8]| bytes.len() <= u8::MAX.into();
    let correlation = mqtt::find_bytes(list, id::CORRELATION_DATA);
    let correlation_id =
        correlation.filter(|it| is_short(it) && !it.contains(&0) && str::from_utf8(it).is_ok());
    let mut reply_key = Vec::new();
    let mut fields = Vec::new();
    if let Some(topic) = mqtt::find_bytes(list, id::RESPONSE_TOPIC) {
        levels_to_key(topic, &mut reply_key);
        fields.push((REPLY_TOPIC_HEADER, &reply_key[..]));
    }
    fields.extend(
        correlation.filter(|_| correlation_id.is_none()).map(|it| (CORRELATION_HEADER, it)),
    );
    fields.extend(mqtt::user_properties(list).filter(|(name, _)| is_short(name)));
    // A table cannot repeat a name, so the first of each stays.
    fields.sort_by_key(|(name, _)| *name);
    fields.dedup_by_key(|(name, _)| *name);
    let mut headers = TableBuf::default();
    fields.into_iter().for_each(|(name, text)| headers.push(name, Value::Text(text)));

    let expiration = message.time_to_live_ms().map(|it| it.min(MAX_TIME_TO_LIVE_MS).to_string());
    let mode = if message.is_durable() { Properties::PERSISTENT } else { Properties::TRANSIENT };
    let properties = Properties {
        content_type: mqtt::find_bytes(list, id::CONTENT_TYPE)
            .filter(|it| is_short(it) && it.is_ascii()),
        headers: Some(headers.as_table()).filter(|it| !it.is_empty()),
        delivery_mode: Some(mode),
        correlation_id,
        expiration: expiration.as_deref().map(str::as_bytes),
        ..Properties::default()
    };
    let mut out = Vec::new();
    properties.write(&mut out);
    out
}

fn from_amqp091(encoded: &[u8]) -> Vec<u8> {
    from_properties(&Properties::parse(encoded).unwrap_or_default())
}

/// A client may hang up on a string that is not text, so such a property is left out.
pub(super) fn from_properties(properties: &Properties<'_>) -> Vec<u8> {
    let headers = properties.headers.unwrap_or_default();
    let bytes_of = |name| match headers.get(name)? {
        Value::Text(bytes) | Value::Bytes(bytes) if bytes.len() <= u16::MAX.into() => Some(bytes),
        _ => None,
    };
    let mut out = Vec::new();
    if let Some(content_type) = properties.content_type.filter(|it| is_text(it)) {
        Property::bytes(id::CONTENT_TYPE, content_type).put(&mut out);
    }
    let reply_key = bytes_of(REPLY_TOPIC_HEADER)
        .or_else(|| properties.reply_to?.strip_prefix(TOPIC_DESTINATION));
    if let Some(topic) = reply_key.and_then(response_topic) {
        Property::bytes(id::RESPONSE_TOPIC, &topic).put(&mut out);
    }
    if let Some(data) = properties.correlation_id.or_else(|| bytes_of(CORRELATION_HEADER)) {
        Property::bytes(id::CORRELATION_DATA, data).put(&mut out);
    }
    for (name, value) in headers.iter() {
        let is_taken = name == REPLY_TOPIC_HEADER
            || (name == CORRELATION_HEADER && properties.correlation_id.is_none());
        if let Some(text) = as_text(value).filter(|it| !is_taken && is_text(name) && is_text(it)) {
            Property { id: id::USER_PROPERTY, value: mqtt::Value::Pair(name, &text) }.put(&mut out);
        }
    }
    out
}

fn response_topic(key: &[u8]) -> Option<Vec<u8>> {
    let mut topic = Vec::new();
    key_to_levels(key, &mut topic);
    let has_wildcard = topic.iter().any(|byte| matches!(byte, b'+' | b'#'));
    Some(topic).filter(|it| !it.is_empty() && !has_wildcard && is_text(it))
}

fn as_text(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    match value {
        Value::Text(text) => Some(text.into()),
        Value::Void => Some(Cow::default()),
        Value::Bytes(_) | Value::Array(_) | Value::Table(_) => None,
        scalar => Some(scalar.to_string().into_bytes().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Envelope;

    fn list(properties: &[Property<'_>]) -> Vec<u8> {
        let mut list = Vec::new();
        properties.iter().for_each(|property| property.put(&mut list));
        list
    }

    fn user<'a>(name: &'a str, value: &'a str) -> Property<'a> {
        let value = mqtt::Value::Pair(name.as_bytes(), value.as_bytes());
        Property { id: id::USER_PROPERTY, value }
    }

    fn seen_over_mqtt(properties: Properties<'_>) -> Vec<u8> {
        let mut encoded = Vec::new();
        properties.write(&mut encoded);
        from_amqp091(&encoded)
    }

    #[test]
    fn properties_become_headers_and_come_back() {
        let (kind, reply) = (b"text/plain", Property::bytes(id::RESPONSE_TOPIC, b"r/x"));
        let kept = [Property::bytes(id::CONTENT_TYPE, kind), reply];
        for (data, is_id) in [(&b"17"[..], true), (&[0xff, 0], false), (&[b'a'; 256], false)] {
            let kept = [&kept[..], &[Property::bytes(id::CORRELATION_DATA, data), user("k", "1")]];
            let metadata = [list(&kept.concat()), list(&[user("k", "2")])].concat();
            let envelope =
                Envelope { format: Format::Mqtt, metadata: &metadata, ..Envelope::default() };
            let message = Message::new(&Envelope { time_to_live_ms: Some(5000), ..envelope }, b"");
            let encoded = to_amqp091(&message);
            let seen = Properties::parse(&encoded).unwrap();
            assert_eq!(seen.correlation_id, is_id.then_some(data));
            assert_eq!(seen.expiration, Some(&b"5000"[..]));
            assert_eq!(seen.headers.unwrap().get(REPLY_TOPIC_HEADER), Some("r.x".into()));
            assert_eq!(from_amqp091(&encoded), list(&kept.concat()));
        }
    }

    #[test]
    fn scalar_headers_become_text_and_others_are_left_out() {
        let headers = TableBuf::default()
            .with("flag", Value::Bool(true))
            .with("count", Value::I16(-2))
            .with("none", Value::Void)
            .with("raw", Value::Bytes(b"x"))
            .with("broken", Value::Text(&[0xff]))
            .with(CORRELATION_HEADER, Value::Bytes(&[0xff]));
        let properties = Properties { headers: Some(headers.as_table()), ..Properties::default() };
        let data = Property::bytes(id::CORRELATION_DATA, &[0xff]);
        let expected = [data, user("flag", "true"), user("count", "-2"), user("none", "")];
        assert_eq!(seen_over_mqtt(properties), list(&expected));
    }

    #[test]
    fn only_a_reply_to_that_names_one_topic_is_a_response_topic() {
        for (reply_to, topic) in [("/topic/r.x", Some("r/x")), ("/topic/r.*", None), ("rq", None)] {
            let properties =
                Properties { reply_to: Some(reply_to.as_bytes()), ..Properties::default() };
            let seen = seen_over_mqtt(properties);
            assert_eq!(mqtt::find_bytes(&seen, id::RESPONSE_TOPIC), topic.map(str::as_bytes));
        }
    }
}
