//! AMQP 0-9-1 frames and fields.

use anyhow::{Result, anyhow, ensure};
use bytes::{Buf, BufMut};

use crate::client::Parsed;

pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
const END: u8 = 0xCE;

/// The bytes before a frame's payload: kind, channel and length.
pub const PREFIX_SIZE: usize = 7;
pub const MAX_SIZE: usize = 128 * 1024;
pub const MAX_PAYLOAD_SIZE: usize = MAX_SIZE - PREFIX_SIZE - 1;

/// Class and method ids as they appear on the wire, in one number.
pub mod method {
    const fn id(class: u32, method: u32) -> u32 {
        class << 16 | method
    }

    /// The reply to a synchronous request; `basic.get` alone has two.
    pub const fn ok(request: u32) -> u32 {
        request + 1
    }

    pub const CONNECTION_START: u32 = id(10, 10);
    pub const CONNECTION_TUNE: u32 = id(10, 30);
    pub const CONNECTION_OPEN: u32 = id(10, 40);
    pub const CONNECTION_CLOSE: u32 = id(10, 50);
    pub const CHANNEL_OPEN: u32 = id(20, 10);
    pub const CHANNEL_CLOSE: u32 = id(20, 40);
    pub const EXCHANGE_DECLARE: u32 = id(40, 10);
    pub const EXCHANGE_DELETE: u32 = id(40, 20);
    pub const QUEUE_DECLARE: u32 = id(50, 10);
    pub const QUEUE_BIND: u32 = id(50, 20);
    pub const QUEUE_DELETE: u32 = id(50, 40);
    pub const BASIC_QOS: u32 = id(60, 10);
    pub const BASIC_CONSUME: u32 = id(60, 20);
    pub const BASIC_PUBLISH: u32 = id(60, 40);
    pub const BASIC_DELIVER: u32 = id(60, 60);
    pub const BASIC_GET: u32 = id(60, 70);
    pub const BASIC_GET_OK: u32 = id(60, 71);
    pub const BASIC_GET_EMPTY: u32 = id(60, 72);
    pub const BASIC_ACK: u32 = id(60, 80);
    pub const CONFIRM_SELECT: u32 = id(85, 10);
    pub const TX_SELECT: u32 = id(90, 10);
    pub const TX_COMMIT: u32 = id(90, 20);
    pub const TX_COMMIT_OK: u32 = ok(TX_COMMIT);

    /// Connection methods go on channel 0; everything else here uses channel 1.
    pub fn channel(method: u32) -> u16 {
        (method >> 16 != CONNECTION_START >> 16).into()
    }
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Text(&'a str),
    Number(i32),
}

/// A field table whose values are all strings.
pub type Table<'a> = &'a [(&'a str, &'a str)];

pub struct Frame<'a> {
    pub kind: u8,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn parse(input: &'a [u8]) -> Result<Parsed<Self>> {
        let Some((&[kind, _, _, length @ ..], rest)) = input.split_first_chunk::<PREFIX_SIZE>()
        else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(length) as usize;
        ensure!(length <= MAX_PAYLOAD_SIZE, "an AMQP frame of {length} bytes is too large");
        let Some(&end) = rest.get(length) else { return Ok(None) };
        ensure!(end == END, "an AMQP frame lacks its end marker");
        Ok(Some((Self { kind, payload: &rest[..length] }, PREFIX_SIZE + length + 1)))
    }
}

/// Appends a frame whose payload is `parts`, end to end.
#[inline]
pub fn write(out: &mut Vec<u8>, kind: u8, channel: u16, parts: &[&[u8]]) {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    out.push(kind);
    out.extend_from_slice(&channel.to_be_bytes());
    out.extend_from_slice(&(length as u32).to_be_bytes());
    for part in parts {
        out.extend_from_slice(part);
    }
    out.push(END);
}

/// Splits a short string from the front of `fields`.
#[inline]
pub fn take_short_string<'a>(fields: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = usize::from(fields.try_get_u8()?);
    fields.split_off(..length).ok_or_else(|| anyhow!("an AMQP string overruns its frame"))
}

/// The error for a method that has no place here, in the broker's words if it gave any.
#[cold]
pub fn unexpected(method: u32, mut fields: &[u8]) -> anyhow::Error {
    if matches!(method, method::CONNECTION_CLOSE | method::CHANNEL_CLOSE)
        && let (Ok(code), Ok(text)) = (fields.try_get_u16(), take_short_string(&mut fields))
    {
        return anyhow!("the broker refused: {code} {}", String::from_utf8_lossy(text));
    }
    anyhow!("unexpected AMQP method {}.{}", method >> 16, method & 0xFFFF)
}

/// Builds the arguments of a method, or the properties of a message.
#[derive(Default)]
pub struct Fields(Vec<u8>);

impl Fields {
    /// Starts with the reserved field that most methods on a channel have.
    pub fn after_ticket() -> Self {
        Self::default().short(0)
    }

    pub fn octet(self, value: u8) -> Self {
        self.raw(&[value])
    }

    pub fn short(self, value: u16) -> Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn long(self, value: u32) -> Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn long_long(self, value: u64) -> Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn short_string(self, text: &str) -> Self {
        self.octet(text.len().try_into().expect("names are short")).raw(text.as_bytes())
    }

    pub fn long_string(self, bytes: &[u8]) -> Self {
        self.long(bytes.len() as u32).raw(bytes)
    }

    pub fn table(self, entries: Table) -> Self {
        self.arguments(entries.iter().map(|(name, text)| (*name, Argument::Text(text))))
    }

    pub fn arguments<'a>(self, entries: impl Iterator<Item = (&'a str, Argument<'a>)>) -> Self {
        let entries = entries.fold(Self::default(), |fields, (name, value)| match value {
            Argument::Text(text) => {
                fields.short_string(name).octet(b'S').long_string(text.as_bytes())
            }
            Argument::Number(number) => {
                fields.short_string(name).octet(b'I').long(number.cast_unsigned())
            }
        });
        self.long_string(&entries.0)
    }

    pub fn into_method(self, method: u32) -> Vec<u8> {
        let mut frame = Vec::new();
        write(&mut frame, METHOD, method::channel(method), &[&method.to_be_bytes(), &self.0]);
        frame
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.put_slice(bytes);
        self
    }
}
