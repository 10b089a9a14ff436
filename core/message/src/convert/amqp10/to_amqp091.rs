//! AMQP 1.0 sections as AMQP 0-9-1 properties.

use std::borrow::Cow;

use super::values::{is_annotation, named, scalar, seconds, urn, with_field};
use super::{CC, DEATHS, DEATHS_HEADER, ENCODED_BODY_TYPE, basic, is_address};
use crate::amqp10::{Head, Items, Property, Value, address};
use crate::table::{ArrayBuf, Table, TableBuf, Value as Field};
use crate::{Message, Properties, properties};

/// The encoded properties of a message of [`crate::Format::Amqp10`].
pub(in crate::convert) fn properties(message: &Message) -> Vec<u8> {
    let head = Head::of(message);
    let mut fields = [Value::Null; Property::COUNT];
    fields.iter_mut().zip(head.properties).for_each(|(field, value)| *field = value);
    let field = |property: Property| fields[property as usize];
    let kept = |name| head.annotations.get(name).and_then(short);

    let mut headers = headers(&head);
    let mut id = |property, kept_as, header| match kept(kept_as) {
        Some(id) => Some(Cow::Borrowed(id)),
        None => id_or_header(field(property), header, &mut headers),
    };
    let message_id = id(Property::MessageId, basic::MESSAGE_ID, "x-message-id");
    let correlation_id = id(Property::CorrelationId, basic::CORRELATION_ID, "x-correlation-id");
    let reply_to = field(Property::ReplyTo).as_text().and_then(|reply_to| {
        let queue = reply_to.strip_prefix(address::QUEUES.as_bytes());
        queue.map_or(Some(reply_to.into()), address::decode).filter(|it| it.len() <= 255)
    });
    let expiration = message.time_to_live_ms().map(|it| it.to_string());
    let mode = |durable| if durable { Properties::PERSISTENT } else { Properties::TRANSIENT };

    let mut out = Vec::new();
    Properties {
        content_type: short(field(Property::ContentType)),
        content_encoding: short(field(Property::ContentEncoding)),
        headers: Some(headers.as_table()).filter(|it| !it.is_empty()),
        delivery_mode: head.header().durable.map(mode),
        priority: message.priority(),
        correlation_id: correlation_id.as_deref(),
        reply_to: reply_to.as_deref(),
        expiration: expiration.as_ref().map(String::as_bytes),
        message_id: message_id.as_deref(),
        timestamp: match field(Property::CreationTime) {
            Value::Timestamp(millis) => Some(seconds(millis)),
            _ => None,
        },
        kind: if head.has_encoded_body() { Some(ENCODED_BODY_TYPE) } else { kept(basic::TYPE) },
        user_id: short(field(Property::UserId)).filter(|it| str::from_utf8(it).is_ok()),
        app_id: short(field(Property::GroupId)),
        cluster_id: None,
    }
    .write(&mut out);
    out
}

/// One header of a message of [`crate::Format::Amqp10`], if it is a number, a flag or text.
pub(in crate::convert) fn header<'a>(message: &'a Message, name: &str) -> Option<Field<'a>> {
    let head = Head::of(message);
    let annotation = head.annotations.get(name).filter(|_| is_annotation(name.as_bytes()));
    scalar(annotation.or_else(|| head.application_properties.get(name))?)
}

/// A map as a field table, without the entries that a table cannot hold.
pub fn map_as_table(map: Items<'_>) -> TableBuf {
    let mut table = TableBuf::default();
    named(map).for_each(|(name, value)| with_field(value, |field| table.push(name, field)));
    table
}

/// Those of a client's annotations that can be added to a message's own.
pub fn annotations_as_table(map: Items<'_>) -> TableBuf {
    map_as_table(map).as_table().filtered(|name| is_header(name) && name != DEATHS)
}

fn is_header(annotation: &[u8]) -> bool {
    is_annotation(annotation)
        && !annotation.starts_with(basic::PREFIX)
        && !is_address(annotation)
        && annotation != DEATHS_HEADER
}

fn headers(head: &Head<'_>) -> TableBuf {
    let mut headers = map_as_table(head.application_properties);
    for (name, value) in named(head.annotations) {
        match (name, value) {
            (CC, _) => with_field(value, |keys| headers.push(properties::CC, keys)),
            (DEATHS, _) => headers.push(DEATHS_HEADER, Field::Array(deaths(value).as_array())),
            (b"x-opt-rabbitmq-received-time", Value::Timestamp(millis)) => {
                headers.push("timestamp_in_ms", Field::I64(millis));
            }
            (_, Value::Binary(packed)) if name == basic::HEADERS.as_bytes() => {
                let packed = Table::parse(packed).unwrap_or_default();
                packed.iter().for_each(|(name, field)| headers.push(name, field));
            }
            _ if is_header(name) => with_field(value, |field| headers.push(name, field)),
            _ => {}
        }
    }
    headers
}

fn deaths(deaths: Value<'_>) -> ArrayBuf {
    let mut tables = ArrayBuf::default();
    for death in deaths.elements() {
        let Value::Map(death) = death else { continue };
        let mut table = TableBuf::default();
        if let Some(ttl_ms) = death.get("ttl").and_then(Value::as_integer) {
            table.push("original-expiration", &*ttl_ms.to_string());
        }
        for key in ["count", "reason", "queue", "first-time", "exchange"] {
            let field = death.get(key).and_then(scalar).unwrap_or(Field::Void);
            table.push(key.trim_start_matches("first-"), field);
        }
        let mut keys = ArrayBuf::default();
        let listed = death.get("routing-keys").unwrap_or_default().elements();
        listed.filter_map(scalar).for_each(|key| keys.push(key));
        table.push("routing-keys", Field::Array(keys.as_array()));
        tables.push(Field::Table(table.as_table()));
    }
    tables
}

/// An id as text, unless it needs a header.
fn id_or_header<'a>(id: Value<'a>, header: &str, headers: &mut TableBuf) -> Option<Cow<'a, [u8]>> {
    match id {
        Value::U64(number) => return Some(number.to_string().into_bytes().into()),
        Value::Uuid(uuid) => return Some(urn(uuid).into_bytes().into()),
        Value::String(text) if text.len() <= 255 => return Some(text.into()),
        Value::String(text) => headers.push(header, Field::Text(text)),
        Value::Binary(bytes) => headers.push(header, Field::Bytes(bytes)),
        _ => {}
    }
    None
}

fn short(value: Value<'_>) -> Option<&[u8]> {
    match value {
        Value::String(it) | Value::Symbol(it) | Value::Binary(it) if it.len() <= 255 => Some(it),
        _ => None,
    }
}
