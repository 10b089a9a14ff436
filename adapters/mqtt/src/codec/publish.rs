//! PUBLISH: the hot path, on which nothing is allocated.

use warren_message::mqtt::{MAX_VARINT, id, put_binary, put_varint, varint_len};
use warren_message::wire::Reader;

use super::header::{DUPLICATE, Header, PUBLISH};
use super::properties::{FORWARDED, Properties, set};
use super::{QoS, Version, Violation, fields, topic};

const RETAIN: u8 = 0x01;
const QOS: u8 = 0x06;
const ALLOWED: u64 = FORWARDED | set(&[id::MESSAGE_EXPIRY, id::TOPIC_ALIAS]);

/// A PUBLISH from a client.
#[derive(Debug, PartialEq)]
pub(crate) struct Publish<'a> {
    /// Empty only beside a topic alias.
    pub(crate) topic: &'a [u8],
    pub(crate) qos: QoS,
    /// Zero at QoS 0.
    pub(crate) packet_id: u16,
    pub(crate) retain: bool,
    pub(crate) properties: Properties<'a>,
    /// As much of the payload as has arrived.
    pub(crate) payload: &'a [u8],
    /// How many bytes of the payload are still to come.
    pub(crate) missing: usize,
}

impl<'a> Publish<'a> {
    #[inline]
    pub(super) fn decode(
        flags: u8,
        body: &'a [u8],
        missing: usize,
        version: Version,
    ) -> Result<Self, Violation> {
        let mut body = Reader(body);
        let topic = topic::check(fields::binary(&mut body)?)?;
        let qos = fields::qos(flags, QOS)?;
        let packet_id = if qos == QoS::AtMostOnce { 0 } else { fields::packet_id(&mut body)? };
        let properties = Properties::read(&mut body, version, ALLOWED)?;
        if topic.is_empty() && properties.number(id::TOPIC_ALIAS).is_none() {
            return Err(Violation::Topic);
        }
        let retain = flags & RETAIN != 0;
        Ok(Self { topic, qos, packet_id, retain, properties, payload: body.0, missing })
    }
}

/// All of a PUBLISH to a client that comes before its payload.
#[derive(Clone, Copy)]
pub(crate) struct PublishHead<'a> {
    pub(crate) topic: &'a [u8],
    pub(crate) qos: QoS,
    /// Left out at QoS 0.
    pub(crate) packet_id: u16,
    pub(crate) retain: bool,
    pub(crate) duplicate: bool,
    /// In version 5, two lists that are written as one.
    pub(crate) properties: Option<[&'a [u8]; 2]>,
    pub(crate) payload_len: usize,
}

impl PublishHead<'_> {
    /// Whether the whole packet is at most `limit` bytes, and its length can be written.
    #[inline]
    pub(crate) fn fits(&self, limit: usize) -> bool {
        let len = self.body_len();
        len <= MAX_VARINT && 1 + varint_len(len) + len <= limit
    }

    /// Writes a head that fits.
    #[inline]
    pub(crate) fn put(self, out: &mut Vec<u8>) {
        let is_acknowledged = self.qos != QoS::AtMostOnce;
        let flags = (self.qos as u8) << QOS.trailing_zeros()
            | (RETAIN * u8::from(self.retain))
            | (DUPLICATE * u8::from(self.duplicate && is_acknowledged));
        Header { first_byte: PUBLISH | flags, body_len: self.body_len() }.put(out);
        put_binary(out, self.topic);
        if is_acknowledged {
            out.extend_from_slice(&self.packet_id.to_be_bytes());
        }
        if let Some([first, second]) = self.properties {
            put_varint(out, first.len() + second.len());
            [first, second]
                .into_iter()
                .filter(|it| !it.is_empty())
                .for_each(|it| out.extend_from_slice(it));
        }
    }

    #[inline]
    fn body_len(&self) -> usize {
        let list_len = self.properties.map(|[first, second]| first.len() + second.len());
        let id_len = if self.qos == QoS::AtMostOnce { 0 } else { 2 };
        2 + self.topic.len()
            + id_len
            + list_len.map_or(0, |len| varint_len(len) + len)
            + self.payload_len
    }
}
