//! AMQP 0-9-1 properties as AMQP 1.0 sections.

use super::values::{is_annotation, millis, parse_urn, put_field, text_or_binary};
use super::{CC, ENCODED_BODY_TYPE, basic, is_set_by_broker, put_annotations, put_data_prefix};
use crate::amqp10::descriptor::{APPLICATION_PROPERTIES, PROPERTIES};
use crate::amqp10::{Encoder, Value, address, is_encoded_body};
use crate::table::{TableBuf, Value as Field};
use crate::{Message, Properties, properties};

/// Appends all between the header and the body of a message of [`crate::Format::Amqp091`].
pub(super) fn put(message: &Message, out: &mut Vec<u8>) {
    let properties = Properties::parse(message.metadata()).unwrap_or_default();
    let headers = distinct(properties.headers.unwrap_or_default().iter());
    put_annotations(message, out, |map| {
        put_headers(message, &headers, map);
        put_homeless_properties(&properties, map);
    });
    let reply_to = properties.reply_to.map(address::of_queue);
    put_properties(&fields(&properties, reply_to.as_deref()), out);
    put_application_properties(&headers, out);
    if properties.kind != Some(ENCODED_BODY_TYPE) || !is_encoded_body(message.body()) {
        put_data_prefix(message, out);
    }
}

pub(super) fn put_properties(fields: &[Value<'_>], out: &mut Vec<u8>) {
    if fields.iter().any(|field| !matches!(field, Value::Null)) {
        Encoder::new(out).described(PROPERTIES).fields(fields);
    }
}

pub(super) fn put_application_properties(headers: &[Header<'_>], out: &mut Vec<u8>) {
    let mut simple = headers.iter().filter(|it| place(it) == Place::Application).peekable();
    if simple.peek().is_some() {
        Encoder::new(out).described(APPLICATION_PROPERTIES).map(|map| {
            for (name, value) in simple {
                map.value(Value::String(name));
                put_field(map, *value);
            }
        });
    }
}

type Header<'a> = (&'a [u8], Field<'a>);

#[derive(PartialEq)]
enum Place {
    Annotation,
    Application,
    /// In [`basic::HEADERS`].
    Packed,
    Nowhere,
}

fn place((name, value): &Header<'_>) -> Place {
    match (*name, value) {
        (properties::BCC, Field::Array(_)) => Place::Nowhere,
        (properties::CC, Field::Array(_)) => Place::Annotation,
        // The broker's own names, and one that would come back as more routing keys.
        _ if name.starts_with(basic::PREFIX) || *name == CC => Place::Packed,
        _ if is_annotation(name) => Place::Annotation,
        (_, Field::Array(_) | Field::Table(_) | Field::Decimal { .. }) => Place::Packed,
        _ if str::from_utf8(name).is_err() => Place::Packed,
        _ => Place::Application,
    }
}

/// A table may repeat a name, and a map may not. The first counts.
pub(super) fn distinct<'a>(headers: impl Iterator<Item = Header<'a>>) -> Vec<Header<'a>> {
    let mut numbered: Vec<_> = headers.enumerate().collect();
    numbered.sort_unstable_by_key(|(at, (name, _))| (*name, *at));
    numbered.dedup_by_key(|(_, (name, _))| *name);
    numbered.sort_unstable_by_key(|(at, _)| *at);
    numbered.into_iter().map(|(_, header)| header).collect()
}

/// Writes the headers that are not application properties as annotations.
pub(super) fn put_headers(message: &Message, headers: &[Header<'_>], map: &mut Encoder<'_>) {
    let mut packed = TableBuf::default();
    for header @ (name, value) in headers {
        match place(header) {
            Place::Annotation if *name == properties::CC => put_field(map.symbol(CC), *value),
            Place::Annotation if !is_set_by_broker(message, name) => {
                put_field(map.symbol(name), *value);
            }
            Place::Packed => packed.push(name, *value),
            _ => {}
        }
    }
    if !packed.as_table().is_empty() {
        map.symbol(basic::HEADERS).value(Value::Binary(packed.as_table().as_bytes()));
    }
}

fn put_homeless_properties(properties: &Properties<'_>, map: &mut Encoder<'_>) {
    if let Some(kind) = properties.kind {
        map.symbol(basic::TYPE).value(text_or_binary(kind));
    }
    let ids = [properties.message_id, properties.correlation_id];
    for (name, id) in [basic::MESSAGE_ID, basic::CORRELATION_ID].into_iter().zip(ids) {
        if let Some(binary @ Value::Binary(_)) = id.map(text_or_binary) {
            map.symbol(name).value(binary);
        }
    }
}

fn fields<'a>(properties: &Properties<'a>, reply_to: Option<&'a str>) -> [Value<'a>; 11] {
    fn id(id: &[u8]) -> Value<'_> {
        parse_urn(id).map_or_else(|| text_or_binary(id), Value::Uuid)
    }
    fn symbol(text: Option<&[u8]>) -> Value<'_> {
        text.filter(|it| it.is_ascii()).map_or(Value::Null, Value::Symbol)
    }
    [
        properties.message_id.map_or(Value::Null, id),
        properties.user_id.map_or(Value::Null, Value::Binary),
        Value::Null,
        Value::Null,
        reply_to.map_or(Value::Null, Value::from),
        properties.correlation_id.map_or(Value::Null, id),
        symbol(properties.content_type),
        symbol(properties.content_encoding),
        Value::Null,
        properties.timestamp.map_or(Value::Null, |seconds| Value::Timestamp(millis(seconds))),
        properties.app_id.and_then(|it| str::from_utf8(it).ok()).map_or(Value::Null, Value::from),
    ]
}
