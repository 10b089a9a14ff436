//! Finds the sections of an encoded message, and makes a [`Message`] of them.

use super::value::{DESCRIBED, contents};
use super::{Invalid, Items, Value, check};
use crate::wire::Reader;
use crate::{Envelope, Format, Message};

/// The codes of the sections, in the order in which they must come.
#[allow(missing_docs)]
pub mod descriptor {
    pub const HEADER: u8 = 0x70;
    pub const DELIVERY_ANNOTATIONS: u8 = 0x71;
    pub const MESSAGE_ANNOTATIONS: u8 = 0x72;
    pub const PROPERTIES: u8 = 0x73;
    pub const APPLICATION_PROPERTIES: u8 = 0x74;
    pub const DATA: u8 = 0x75;
    pub const SEQUENCE: u8 = 0x76;
    pub const VALUE: u8 = 0x77;
    pub const FOOTER: u8 = 0x78;
}
use descriptor::*;

const NAMES: [&str; 9] = [
    "amqp:header:list",
    "amqp:delivery-annotations:map",
    "amqp:message-annotations:map",
    "amqp:properties:list",
    "amqp:application-properties:map",
    "amqp:data:binary",
    "amqp:amqp-sequence:list",
    "amqp:amqp-value:*",
    "amqp:footer:map",
];

/// The fields of the properties section, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Property {
    MessageId,
    UserId,
    To,
    Subject,
    ReplyTo,
    CorrelationId,
    ContentType,
    ContentEncoding,
    AbsoluteExpiryTime,
    CreationTime,
    GroupId,
    GroupSequence,
    ReplyToGroupId,
}

impl Property {
    /// How many there are.
    pub const COUNT: usize = Self::ReplyToGroupId as usize + 1;
}

/// What the publisher said in the header section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Header {
    pub durable: Option<bool>,
    pub priority: Option<u8>,
    pub time_to_live_ms: Option<u32>,
}

/// The sections in front of the body. One that was left out is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Head<'a> {
    header: Items<'a>,
    /// The message annotations, a map.
    pub annotations: Items<'a>,
    /// The list that [`Self::property`] reads.
    pub properties: Items<'a>,
    /// A map.
    pub application_properties: Items<'a>,
    /// The properties and application properties as they are encoded.
    pub(crate) bare: &'a [u8],
    /// All that follows them.
    pub(crate) rest: &'a [u8],
}

impl<'a> Head<'a> {
    /// The head of a message of [`Format::Amqp10`].
    #[inline]
    pub fn of(message: &'a Message) -> Self {
        Self::scan(message.metadata(), false).unwrap_or_default()
    }

    /// The fields of the header section.
    #[inline]
    pub fn header(&self) -> Header {
        let mut fields = self.header;
        Header {
            durable: if let Ok(Value::Bool(it)) = fields.field() { Some(it) } else { None },
            priority: if let Ok(Value::U8(it)) = fields.field() { Some(it) } else { None },
            time_to_live_ms: if let Ok(Value::U32(it)) = fields.field() { Some(it) } else { None },
        }
    }

    /// One field of the properties section, or null.
    #[inline]
    pub fn property(&self, property: Property) -> Value<'a> {
        { self.properties }.nth(property as usize).unwrap_or_default()
    }

    /// The routing keys that the message names besides its own.
    pub fn extra_keys(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.annotations.get("x-cc").unwrap_or_default().elements().filter_map(Value::as_text)
    }

    #[inline]
    fn scan(encoded: &'a [u8], is_foreign: bool) -> Result<Self, Invalid> {
        let (mut head, mut last) = (Self { rest: encoded, ..Self::default() }, 0);
        let mut bare = encoded;
        while !head.rest.is_empty() {
            let mut reader = Reader(head.rest);
            let code = section_code(&mut reader)?;
            if code >= DATA {
                break;
            }
            let value =
                if is_foreign { check_section(&mut reader) } else { Value::read(&mut reader) };
            match (code, value?) {
                _ if code <= last => return Err(Invalid::Section),
                (HEADER, Value::List(fields)) => head.header = fields,
                (MESSAGE_ANNOTATIONS, Value::Map(map)) => head.annotations = map,
                (PROPERTIES, Value::List(fields)) => head.properties = fields,
                (APPLICATION_PROPERTIES, Value::Map(map)) => head.application_properties = map,
                (DELIVERY_ANNOTATIONS, Value::Map(_)) | (_, Value::Null) => {}
                _ => return Err(Invalid::Section),
            }
            (head.rest, last) = (reader.0, code);
            bare = if code < PROPERTIES { reader.0 } else { bare };
        }
        head.bare = &bare[..bare.len() - head.rest.len()];
        Ok(head)
    }
}

/// A whole encoded message. Its head has passed [`check`], and its body is as long as it says.
#[derive(Clone, Copy, Debug)]
pub struct Sections<'a> {
    /// All that comes before the body.
    pub head: Head<'a>,
    encoded: &'a [u8],
    /// The message's body, unless it has to be gathered from several places.
    body: Option<&'a [u8]>,
}

impl<'a> Sections<'a> {
    /// Validates a message.
    #[inline]
    pub fn parse(encoded: &'a [u8]) -> Result<Self, Invalid> {
        let head = Head::scan(encoded, true)?;
        let (mut reader, mut last, mut body) = (Reader(head.rest), 0, Some(head.rest));
        while !reader.0.is_empty() {
            let code = section_code(&mut reader)?;
            match (last, code, Value::read(&mut reader)?) {
                (0, DATA, Value::Binary(data)) => body = reader.0.is_empty().then_some(data),
                (DATA, DATA, Value::Binary(_))
                | (0 | SEQUENCE, SEQUENCE, Value::List(_))
                | (0, VALUE, _)
                | (DATA..=VALUE, FOOTER, Value::Map(_) | Value::Null) => {}
                (0, FOOTER, _) => return Err(Invalid::NoBody),
                _ => return Err(Invalid::Section),
            }
            last = code;
        }
        if last == 0 { Err(Invalid::NoBody) } else { Ok(Self { head, encoded, body }) }
    }

    /// The body, if it is a value section and passes [`check`].
    pub fn value(&self) -> Option<Value<'a>> {
        body_value(self.head.rest)
    }

    /// Makes the message. `address` gives what the sections do not say: the exchange, routing key
    /// and levels, the time of arrival, and the broker's annotations.
    #[inline]
    pub fn message(&self, address: &Envelope<'_>) -> Message {
        let header = self.head.header();
        let envelope = Envelope {
            format: Format::Amqp10,
            durable: header.durable == Some(true),
            priority: header.priority,
            time_to_live_ms: header.time_to_live_ms.map(u64::from),
            has_extra_keys: self.head.annotations.count > 0
                && self.head.extra_keys().next().is_some(),
            ..*address
        };
        let Some(body) = self.body else { return self.gathered(&envelope) };
        let metadata = &self.encoded[..self.encoded.len() - body.len()];
        Message::new(&Envelope { metadata, ..envelope }, body)
    }

    #[cold]
    fn gathered(&self, envelope: &Envelope<'_>) -> Message {
        let mut rest = self.head.rest;
        let mut metadata = self.encoded[..self.encoded.len() - rest.len()].to_vec();
        let mut body = Vec::new();
        while let Some((prefix, len)) = data_prefix(rest) {
            metadata.extend_from_slice(prefix);
            body.extend_from_slice(&rest[prefix.len()..][..len]);
            rest = &rest[prefix.len() + len..];
        }
        metadata.extend_from_slice(rest);
        Message::new(&Envelope { metadata: &metadata, ..*envelope }, &body)
    }
}

impl Head<'_> {
    /// Appends what follows the head of `message`. It may leave off the whole body at the end, and
    /// says whether it did.
    #[inline]
    pub(crate) fn put_rest(&self, message: &Message, out: &mut Vec<u8>) -> bool {
        let (mut rest, mut body) = (self.rest, message.body());
        while let Some((prefix, len)) = data_prefix(rest) {
            out.extend_from_slice(prefix);
            if prefix.len() == self.rest.len() {
                return true;
            }
            out.extend_from_slice(body.split_off(..len).unwrap_or_default());
            rest = &rest[prefix.len()..];
        }
        out.extend_from_slice(rest);
        self.has_encoded_body()
    }

    /// Whether the message of [`Self::of`] has a value or sequences for its body.
    #[inline]
    pub(crate) fn has_encoded_body(&self) -> bool {
        self.rest.is_empty()
    }
}

/// The value in the first of these sections, if that is a value section.
pub(crate) fn body_value(sections: &[u8]) -> Option<Value<'_>> {
    let mut reader = Reader(sections);
    (section_code(&mut reader) == Ok(VALUE)).then(|| check(&mut reader).ok())?
}

/// Whether these are the sections of a body and nothing else.
pub(crate) fn is_encoded_body(sections: &[u8]) -> bool {
    Sections::parse(sections).is_ok_and(|it| it.head.rest.len() == sections.len())
}

/// Most sections nest nothing, and are spared the setting up of a whole check.
#[inline]
fn check_section<'a>(reader: &mut Reader<'a>) -> Result<Value<'a>, Invalid> {
    let mut ahead = *reader;
    if let value @ (Value::List(mut items) | Value::Map(mut items)) = Value::read(&mut ahead)?
        && (items.count % 2 == 0 || matches!(value, Value::List(_)))
    {
        while matches!(items.bytes, [0x40..=0xbf, ..]) && items.next().is_some() {}
        if items.count == 0 && items.bytes.is_empty() {
            *reader = ahead;
            return Ok(value);
        }
    }
    check(reader)
}

/// A data section up to its contents, and their length.
#[inline]
fn data_prefix(sections: &[u8]) -> Option<(&[u8], usize)> {
    let mut reader = Reader(sections);
    section_code(&mut reader).ok().filter(|code| *code == DATA)?;
    let len = if reader.u8() == Ok(0xa0) { reader.u8().ok()?.into() } else { reader.u32().ok()? };
    Some((&sections[..sections.len() - reader.0.len()], len as usize))
}

#[inline]
fn section_code(reader: &mut Reader<'_>) -> Result<u8, Invalid> {
    let [DESCRIBED, constructor] = reader.array()? else { return Err(Invalid::Section) };
    let code = match (constructor, contents(constructor, reader)?) {
        (0x53, [code]) | (0x80, [0, 0, 0, 0, 0, 0, 0, code]) => Some(*code),
        (0xa3 | 0xb3, name) => {
            (HEADER..).zip(NAMES).find(|it| it.1.as_bytes() == name).map(|it| it.0)
        }
        _ => None,
    };
    code.filter(|code| (HEADER..=FOOTER).contains(code)).ok_or(Invalid::Section)
}
