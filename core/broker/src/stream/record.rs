//! A record as a message.

use warren_message::amqp10::{Sections, Value as Amqp10};
use warren_message::convert::amqp10::{EXCHANGE, ROUTING_KEY};
use warren_message::table::{TableBuf, Value};
use warren_message::{Envelope, Message};

use super::Selection;
use super::selection::OFFSET;

/// The flags of an AMQP 0-9-1 content header with no properties.
const NO_PROPERTIES: &[u8] = &[0, 0];

/// Where a record was read.
pub(super) struct Origin<'a> {
    pub(super) stream: &'a str,
    pub(super) offset: u64,
    pub(super) now_ms: u64,
}

/// The message in a record, unless a filter turns it down. Publishers of the stream protocol can
/// store any bytes: what is not AMQP 1.0 is a body and nothing else.
pub(super) fn to_message(record: &[u8], at: &Origin<'_>, wanted: &Selection) -> Option<Message> {
    let sections = Sections::parse(record).ok();
    let head = sections.map(|it| it.head).unwrap_or_default();
    if !wanted.filters.iter().all(|filter| filter.matches(&head, at.now_ms)) {
        return None;
    }
    let annotations = TableBuf::default().with(OFFSET, Value::I64(at.offset.cast_signed()));
    let exchange = head.annotations.get(EXCHANGE).and_then(Amqp10::as_str);
    let key = match head.annotations.get(ROUTING_KEY) {
        Some(Amqp10::String(key) | Amqp10::Binary(key)) if key.len() <= u16::MAX.into() => key,
        _ => at.stream.as_bytes(),
    };
    let address = Envelope {
        exchange: exchange.filter(|name| name.len() <= u8::MAX.into()).unwrap_or_default(),
        routing_key: key,
        received_at_ms: at.now_ms,
        annotations: annotations.as_table(),
        ..Envelope::default()
    };
    Some(match sections {
        Some(sections) => sections.message(&address),
        None => Message::new(&Envelope { metadata: NO_PROPERTIES, ..address }, record),
    })
}
