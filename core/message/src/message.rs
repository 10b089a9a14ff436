//! One immutable, reference-counted allocation that is also the message's form on disk:
//!
//! ```text
//! header (32 bytes) | exchange | routing key | levels | annotations | metadata | body
//! ```

use std::fmt;
use std::ops::Range;

use crate::shared_bytes::{SharedBytes, UniqueBytes};
use crate::table::Table;

const FORMAT: usize = 0;
const FLAGS: usize = 1;
const PRIORITY: usize = 2;
const EXCHANGE_LEN: usize = 3;
const KEY_LEN: usize = 4;
const LEVELS_LEN: usize = 6;
const METADATA_LEN: usize = 8;
const RECEIVED_AT: usize = 12;
const TIME_TO_LIVE: usize = 20;
const ANNOTATIONS_LEN: usize = 28;
const HEADER_LEN: usize = 32;

const DURABLE: u8 = 1;
const HAS_PRIORITY: u8 = 2;
const HAS_TIME_TO_LIVE: u8 = 4;
const HAS_EXTRA_KEYS: u8 = 8;
const EXACTLY_ONCE: u8 = 16;
const RETAINED: u8 = 32;

/// A body's allocation grows to at most this many times the bytes that have arrived.
const GROWTH: usize = 8;

/// The encoding of a message's metadata. The values are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// The property flags and list of an AMQP 0-9-1 content header.
    #[default]
    Amqp091 = 0,
    /// The properties that an MQTT 5 PUBLISH hands on: see [`crate::mqtt`].
    Mqtt = 1,
    /// The sections of an AMQP 1.0 message, less its body: see [`crate::amqp10`].
    Amqp10 = 2,
}

/// All of a message but its body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope<'a> {
    /// How `metadata` is encoded.
    pub format: Format,
    /// Whether a durable queue must keep the message through a restart.
    pub durable: bool,
    /// Whether the publisher asked for delivery exactly once, as MQTT's QoS 2 does.
    pub exactly_once: bool,
    /// Whether the publisher asked that it be kept for later subscribers to its topic.
    pub retained: bool,
    /// The publisher's priority.
    pub priority: Option<u8>,
    /// When the broker received it, in milliseconds since the Unix epoch.
    pub received_at_ms: u64,
    /// The publisher's limit on how long it may wait.
    pub time_to_live_ms: Option<u64>,
    /// At most 255 bytes.
    pub exchange: &'a str,
    /// At most 65,535 bytes.
    pub routing_key: &'a [u8],
    /// The topic's levels joined by `/`, if it has any: see [`crate::topic`]. At most 65,535 bytes.
    pub levels: Option<&'a [u8]>,
    /// Whether the metadata names more routing keys: see [`crate::convert::extra_keys`].
    pub has_extra_keys: bool,
    /// What the broker has added. Consumers see those named `x-…` as headers, and no others.
    pub annotations: Table<'a>,
    /// Already validated by the adapter.
    pub metadata: &'a [u8],
}

/// A published message. Cloning shares it.
#[derive(Clone)]
pub struct Message(SharedBytes);

impl Message {
    /// Copies the parts into one allocation.
    #[inline]
    pub fn new(envelope: &Envelope<'_>, body: &[u8]) -> Self {
        let mut bytes = start(envelope, body.len());
        bytes.extend(body);
        Self(bytes.freeze())
    }

    /// Reads back what [`Self::as_bytes`] gave, or `None` if it is not a message.
    pub fn from_bytes(stored: &[u8]) -> Option<Self> {
        let header = Header(stored.first_chunk()?);
        if header.0[FORMAT] > Format::Amqp10 as u8 || header.metadata().end > stored.len() {
            return None;
        }
        let mut bytes = UniqueBytes::with_capacity(stored.len());
        bytes.extend(stored);
        Some(Self(bytes.freeze()))
    }

    /// The length of the body in what [`Self::as_bytes`] gave.
    pub fn stored_body_len(stored: &[u8]) -> Option<usize> {
        stored.len().checked_sub(Header(stored.first_chunk()?).metadata().end)
    }

    /// The whole message, as it is stored.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_slice()
    }

    /// The same for all clones, and for no other message while one of them lives.
    #[inline]
    pub fn identity(&self) -> usize {
        self.as_bytes().as_ptr().addr()
    }

    /// All but the body.
    pub fn envelope(&self) -> Envelope<'_> {
        Envelope {
            format: self.format(),
            durable: self.is_durable(),
            exactly_once: self.is_exactly_once(),
            retained: self.is_retained(),
            priority: self.priority(),
            received_at_ms: self.received_at_ms(),
            time_to_live_ms: self.time_to_live_ms(),
            exchange: str::from_utf8(self.exchange()).unwrap_or_default(),
            routing_key: self.routing_key(),
            levels: self.levels(),
            has_extra_keys: self.has_extra_keys(),
            annotations: self.annotations(),
            metadata: self.metadata(),
        }
    }

    /// The message as if it had been received at `now_ms`.
    #[must_use]
    pub fn restamped(&self, now_ms: u64) -> Self {
        if self.received_at_ms() == now_ms {
            return self.clone();
        }
        Self::new(&Envelope { received_at_ms: now_ms, ..self.envelope() }, self.body())
    }

    /// A copy with these annotations in place of any of the same names.
    #[must_use]
    pub fn annotated(&self, added: Table<'_>) -> Self {
        let annotations = self.annotations().overlaid(added);
        Self::new(&Envelope { annotations: annotations.as_table(), ..self.envelope() }, self.body())
    }

    /// See [`Envelope::format`].
    #[inline]
    pub fn format(&self) -> Format {
        match self.header().0[FORMAT] {
            0 => Format::Amqp091,
            1 => Format::Mqtt,
            _ => Format::Amqp10,
        }
    }

    /// See [`Envelope::durable`].
    #[inline]
    pub fn is_durable(&self) -> bool {
        self.has(DURABLE)
    }

    /// See [`Envelope::exactly_once`].
    #[inline]
    pub fn is_exactly_once(&self) -> bool {
        self.has(EXACTLY_ONCE)
    }

    /// See [`Envelope::retained`].
    #[inline]
    pub fn is_retained(&self) -> bool {
        self.has(RETAINED)
    }

    /// See [`Envelope::priority`].
    #[inline]
    pub fn priority(&self) -> Option<u8> {
        self.has(HAS_PRIORITY).then_some(self.header().0[PRIORITY])
    }

    /// See [`Envelope::received_at_ms`].
    #[inline]
    pub fn received_at_ms(&self) -> u64 {
        u64::from_le_bytes(self.header().field(RECEIVED_AT))
    }

    /// See [`Envelope::time_to_live_ms`].
    #[inline]
    pub fn time_to_live_ms(&self) -> Option<u64> {
        self.has(HAS_TIME_TO_LIVE).then(|| u64::from_le_bytes(self.header().field(TIME_TO_LIVE)))
    }

    /// See [`Envelope::has_extra_keys`].
    #[inline]
    pub fn has_extra_keys(&self) -> bool {
        self.has(HAS_EXTRA_KEYS)
    }

    /// See [`Envelope::annotations`].
    #[inline]
    pub fn annotations(&self) -> Table<'_> {
        Table::trusted(&self.as_bytes()[self.header().annotations()])
    }

    /// The name of the exchange that it was published to.
    #[inline]
    pub fn exchange(&self) -> &[u8] {
        &self.as_bytes()[self.header().exchange()]
    }

    /// See [`Envelope::routing_key`].
    #[inline]
    pub fn routing_key(&self) -> &[u8] {
        &self.as_bytes()[self.header().routing_key()]
    }

    /// See [`Envelope::levels`].
    #[inline]
    pub fn levels(&self) -> Option<&[u8]> {
        Some(&self.as_bytes()[self.header().levels()]).filter(|levels| !levels.is_empty())
    }

    /// The metadata, encoded as [`Self::format`] says.
    #[inline]
    pub fn metadata(&self) -> &[u8] {
        &self.as_bytes()[self.header().metadata()]
    }

    /// The payload.
    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.as_bytes()[self.header().metadata().end..]
    }

    #[inline]
    fn has(&self, flag: u8) -> bool {
        self.header().0[FLAGS] & flag != 0
    }

    #[inline]
    fn header(&self) -> Header<'_> {
        Header(self.as_bytes().first_chunk().expect("every constructor writes a header"))
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("routing_key", &String::from_utf8_lossy(self.routing_key()))
            .field("body_len", &self.body().len())
            .finish_non_exhaustive()
    }
}

/// A message whose body is still arriving. Its memory follows the bytes received, never the
/// length that the client declared.
pub struct MessageBuilder {
    bytes: UniqueBytes,
    missing: usize,
}

impl MessageBuilder {
    /// Starts a message with a body of `body_len` bytes, when `arrived` bytes of input are at hand.
    #[inline]
    pub fn new(envelope: &Envelope<'_>, body_len: usize, arrived: usize) -> Self {
        let bytes = start(envelope, body_len.min(arrived.saturating_mul(GROWTH)));
        Self { bytes, missing: body_len }
    }

    /// How many bytes of the body have yet to arrive.
    #[inline]
    pub fn missing(&self) -> usize {
        self.missing
    }

    /// Adds at most [`Self::missing`] bytes to the body.
    #[inline]
    pub fn extend(&mut self, part: &[u8]) {
        assert!(part.len() <= self.missing, "more body than was declared");
        if part.len() > self.bytes.spare() {
            self.bytes.reserve(self.missing.min((self.bytes.len() + part.len()) * (GROWTH - 1)));
        }
        self.bytes.extend(part);
        self.missing -= part.len();
    }

    /// The message, once nothing is missing.
    #[inline]
    pub fn finish(self) -> Message {
        debug_assert_eq!(self.missing, 0);
        Message(self.bytes.freeze())
    }
}

#[inline(always)]
fn start(envelope: &Envelope<'_>, body_capacity: usize) -> UniqueBytes {
    const TOO_LONG: &str = "adapters keep the envelope within its documented lengths";
    let exchange = envelope.exchange.as_bytes();
    let levels = envelope.levels.unwrap_or_default();
    let annotations = envelope.annotations.as_bytes();
    let mut header = [0; HEADER_LEN];
    let mut put = |at: usize, field: &[u8]| header[at..at + field.len()].copy_from_slice(field);
    let flags = (DURABLE * u8::from(envelope.durable))
        | (EXACTLY_ONCE * u8::from(envelope.exactly_once))
        | (RETAINED * u8::from(envelope.retained))
        | (HAS_PRIORITY * u8::from(envelope.priority.is_some()))
        | (HAS_TIME_TO_LIVE * u8::from(envelope.time_to_live_ms.is_some()))
        | (HAS_EXTRA_KEYS * u8::from(envelope.has_extra_keys));
    put(FORMAT, &[envelope.format as u8]);
    put(FLAGS, &[flags]);
    put(PRIORITY, &[envelope.priority.unwrap_or(0)]);
    put(EXCHANGE_LEN, &[u8::try_from(exchange.len()).expect(TOO_LONG)]);
    put(KEY_LEN, &u16::try_from(envelope.routing_key.len()).expect(TOO_LONG).to_le_bytes());
    put(LEVELS_LEN, &u16::try_from(levels.len()).expect(TOO_LONG).to_le_bytes());
    put(METADATA_LEN, &u32::try_from(envelope.metadata.len()).expect(TOO_LONG).to_le_bytes());
    put(ANNOTATIONS_LEN, &u32::try_from(annotations.len()).expect(TOO_LONG).to_le_bytes());
    put(RECEIVED_AT, &envelope.received_at_ms.to_le_bytes());
    put(TIME_TO_LIVE, &envelope.time_to_live_ms.unwrap_or(0).to_le_bytes());

    let mut bytes = UniqueBytes::with_capacity(Header(&header).metadata().end + body_capacity);
    bytes.extend(&header);
    for part in [exchange, envelope.routing_key, levels, annotations, envelope.metadata] {
        if !part.is_empty() {
            bytes.extend(part);
        }
    }
    bytes
}

/// Locates the parts that follow the fixed header.
#[derive(Clone, Copy)]
struct Header<'a>(&'a [u8; HEADER_LEN]);

impl Header<'_> {
    #[inline]
    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }

    #[inline]
    fn exchange(self) -> Range<usize> {
        HEADER_LEN..HEADER_LEN + usize::from(self.0[EXCHANGE_LEN])
    }

    #[inline]
    fn routing_key(self) -> Range<usize> {
        after(self.exchange(), u16::from_le_bytes(self.field(KEY_LEN)).into())
    }

    #[inline]
    fn levels(self) -> Range<usize> {
        after(self.routing_key(), u16::from_le_bytes(self.field(LEVELS_LEN)).into())
    }

    #[inline]
    fn annotations(self) -> Range<usize> {
        after(self.levels(), u32::from_le_bytes(self.field(ANNOTATIONS_LEN)) as usize)
    }

    #[inline]
    fn metadata(self) -> Range<usize> {
        after(self.annotations(), u32::from_le_bytes(self.field(METADATA_LEN)) as usize)
    }
}

#[inline]
fn after(previous: Range<usize>, len: usize) -> Range<usize> {
    previous.end..previous.end + len
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENVELOPE: Envelope<'_> = Envelope {
        format: Format::Mqtt,
        durable: true,
        exactly_once: true,
        retained: true,
        priority: Some(0),
        received_at_ms: 1_700_000_000_000,
        time_to_live_ms: Some(1 << 33),
        exchange: "amq.topic",
        routing_key: b"a.b",
        levels: Some(b"a/b"),
        has_extra_keys: true,
        annotations: Table::trusted(b"\x01aV"),
        metadata: b"meta",
    };

    #[test]
    fn every_part_survives_storage() {
        for envelope in [ENVELOPE, Envelope::default()] {
            let stored = Message::new(&envelope, b"body");
            let message = Message::from_bytes(stored.as_bytes()).unwrap();
            assert_eq!((message.envelope(), message.body()), (envelope, &b"body"[..]));
            assert_eq!(Message::stored_body_len(stored.as_bytes()), Some(4));
        }
    }

    #[test]
    fn stored_bytes_cut_before_the_body_are_not_a_message() {
        let message = Message::new(&ENVELOPE, b"");
        for len in 0..message.as_bytes().len() {
            assert_eq!(Message::from_bytes(&message.as_bytes()[..len]), None);
        }
    }

    #[test]
    fn a_declared_length_is_not_allocated_before_it_arrives() {
        let mut builder = MessageBuilder::new(&ENVELOPE, 500 << 20, 0);
        builder.extend(&[7; 100]);
        assert!(builder.bytes.spare() < 2_000);
    }

    #[test]
    fn a_body_built_in_parts_equals_one_built_whole() {
        let body: Vec<u8> = (0..50_000u32).map(|n| n as u8).collect();
        let mut builder = MessageBuilder::new(&ENVELOPE, body.len(), 10);
        body.chunks(999).for_each(|part| builder.extend(part));
        assert_eq!(builder.bytes.spare(), 0);
        assert_eq!(builder.finish(), Message::new(&ENVELOPE, &body));
    }
}
