//! Any message as AMQP 1.0 sees it, and a message of AMQP 1.0 as the other protocols do.

mod from_amqp091;
mod mqtt;
#[cfg(test)]
mod tests;
mod to_amqp091;
mod values;

pub use mqtt::mqtt_payload;
pub(super) use mqtt::to_mqtt;
pub use to_amqp091::{annotations_as_table, map_as_table};
pub(super) use to_amqp091::{header, properties};
pub use values::{put_table, with_field};

use crate::amqp10::descriptor::{DATA, HEADER, MESSAGE_ANNOTATIONS};
use crate::amqp10::{Encoder, Head, Value, body_value};
use crate::table::{self, Table};
use crate::wire::Reader;
use crate::{Format, Message};

/// The annotation that names the exchange to which a message was published.
pub const EXCHANGE: &str = "x-exchange";
/// The annotation that holds its routing key.
pub const ROUTING_KEY: &str = "x-routing-key";

/// The AMQP 0-9-1 `type` of a message whose body is encoded AMQP 1.0 sections.
const ENCODED_BODY_TYPE: &[u8] = b"amqp-1.0";
const DEATHS: &[u8] = b"x-opt-deaths";
const DEATHS_HEADER: &[u8] = b"x-death";
const CC: &[u8] = b"x-cc";

/// Annotations that carry what AMQP 0-9-1 has and 1.0 has no place for.
mod basic {
    pub(super) const PREFIX: &[u8] = b"x-basic-";
    pub(super) const TYPE: &str = "x-basic-type";
    /// The headers that an application property cannot hold, as an encoded field table.
    pub(super) const HEADERS: &str = "x-basic-headers";
    /// The ids, when they are not text.
    pub(super) const MESSAGE_ID: &str = "x-basic-message-id";
    pub(super) const CORRELATION_ID: &str = "x-basic-correlation-id";
}

/// What the header section tells a consumer about earlier deliveries.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// Whether a consumer may have seen the message before.
    pub redelivered: bool,
    /// How many deliveries have failed.
    pub failures: u32,
}

/// Appends a message of any format as AMQP 1.0 sections.
pub fn write(message: &Message, out: &mut Vec<u8>) {
    if write_up_to_body(message, History::default(), out) {
        out.extend_from_slice(message.body());
    }
}

/// Like [`write`], but where the encoding ends with [`Message::body`] it leaves that to the caller,
/// and returns true.
#[inline]
#[must_use]
pub fn write_up_to_body(message: &Message, history: History, out: &mut Vec<u8>) -> bool {
    put_header(message, history, out);
    match message.format() {
        Format::Amqp10 => return put_native(message, out),
        Format::Amqp091 => from_amqp091::put(message, out),
        Format::Mqtt => mqtt::put(message, out),
    }
    true
}

#[inline]
fn put_native(message: &Message, out: &mut Vec<u8>) -> bool {
    let head = Head::of(message);
    put_annotations(message, out, |map| {
        let mut own = head.annotations;
        while let (Some(key), Some(value)) = (own.next_encoded(), own.next_encoded()) {
            let name = Value::read(&mut Reader(key)).ok().and_then(Value::as_text);
            if !name.is_some_and(|name| is_set_by_broker(message, name)) {
                map.encoded(key);
                map.encoded(value);
            }
        }
    });
    out.extend_from_slice(head.bare);
    head.put_rest(message, out)
}

/// The string or binary that is the whole of a message's value body, without its encoding.
#[inline]
fn plain_value(message: &Message) -> Option<Value<'_>> {
    let is_encoded = message.format() == Format::Amqp10 && Head::of(message).has_encoded_body();
    let value = is_encoded.then(|| body_value(message.body()))??;
    matches!(value, Value::String(_) | Value::Binary(_)).then_some(value)
}

#[inline]
fn put_header(message: &Message, history: History, out: &mut Vec<u8>) {
    let has_died = message.annotations().get(DEATHS_HEADER).is_some();
    let ttl_ms = message.time_to_live_ms().map(|it| u32::try_from(it).unwrap_or(u32::MAX));
    Encoder::new(out).described(HEADER).list(|fields| {
        fields.value(Value::Bool(message.is_durable()));
        fields.value(message.priority().map_or(Value::Null, Value::U8));
        fields.value(ttl_ms.map_or(Value::Null, Value::U32));
        fields.value(Value::Bool(!history.redelivered && history.failures == 0 && !has_died));
        fields.value(Value::U32(history.failures));
    });
}

/// Writes the section: what `put_own` takes from the publisher, and then the broker's.
#[inline]
fn put_annotations(message: &Message, out: &mut Vec<u8>, put_own: impl FnOnce(&mut Encoder<'_>)) {
    Encoder::new(out).described(MESSAGE_ANNOTATIONS).map(|map| {
        put_own(map);
        map.symbol(EXCHANGE).value(Value::String(message.exchange()));
        map.symbol(ROUTING_KEY).value(values::text_or_binary(message.routing_key()));
        for (name, value) in message.annotations().iter() {
            match (name, value) {
                (DEATHS_HEADER, table::Value::Array(deaths)) => put_deaths(message, deaths, map),
                _ if is_address(name) || !values::is_annotation(name) => {}
                _ => values::put_field(map.symbol(name), value),
            }
        }
    });
}

#[inline]
fn put_data_prefix(message: &Message, out: &mut Vec<u8>) {
    Encoder::new(out).described(DATA).binary_prefix(message.body().len());
}

fn is_address(name: &[u8]) -> bool {
    name == EXCHANGE.as_bytes() || name == ROUTING_KEY.as_bytes()
}

fn is_set_by_broker(message: &Message, name: &[u8]) -> bool {
    let header = if name == DEATHS { DEATHS_HEADER } else { name };
    is_address(name) || (values::is_annotation(name) && message.annotations().get(header).is_some())
}

#[cold]
fn put_deaths(message: &Message, deaths: table::Array<'_>, map: &mut Encoder<'_>) {
    let tables = deaths.iter().map(|death| match death {
        table::Value::Table(death) => death,
        _ => Table::default(),
    });
    map.symbol(DEATHS).maps(tables.enumerate(), |map, (age, death)| {
        let text = |name| match death.get(name) {
            Some(table::Value::Text(text)) => text,
            _ => &[],
        };
        let ttl = death.get("original-expiration").and_then(|it| it.as_str()?.parse::<u64>().ok());
        if let Some(ttl_ms) = ttl {
            map.symbol("ttl").value(Value::U32(ttl_ms.try_into().unwrap_or(u32::MAX)));
        }
        let count = death.get("count").and_then(table::Value::as_integer).unwrap_or(1);
        let first_ms = match death.get("time") {
            Some(table::Value::Timestamp(seconds)) => values::millis(seconds),
            _ => 0,
        };
        // The history has no time for a repeat, but the latest death is when the message arrived.
        let last_ms = if age == 0 { message.received_at_ms().cast_signed() } else { first_ms };
        map.symbol("queue").value(Value::String(text("queue")));
        map.symbol("reason").symbol(text("reason"));
        map.symbol("count").value(Value::U64(count.cast_unsigned()));
        map.symbol("first-time").value(Value::Timestamp(first_ms));
        map.symbol("last-time").value(Value::Timestamp(last_ms.max(first_ms)));
        map.symbol("exchange").value(Value::String(text("exchange")));
        let keys = match death.get("routing-keys") {
            Some(table::Value::Array(keys)) => keys,
            _ => table::Array::default(),
        };
        map.symbol("routing-keys")
            .strings(keys.iter().filter_map(|it| Some(it.as_str()?.as_bytes())));
    });
}
