//! PUBLISH and PUBACK: the hot path, on which nothing is allocated.

use warren_message::wire::Reader;

use super::header::{Header, MAX_BODY_LEN, PUBACK, PUBLISH};
use super::{Violation, fields, topic};

const QOS_1: u8 = 0x02;
const QOS_2: u8 = 0x04;
const DUPLICATE: u8 = 0x08;

/// A PUBLISH from a client.
#[derive(Debug, PartialEq)]
pub(crate) struct Publish<'a> {
    pub(crate) topic: &'a [u8],
    /// Present above QoS 0.
    pub(crate) packet_id: Option<u16>,
    /// As much of the payload as has arrived.
    pub(crate) payload: &'a [u8],
    /// How many bytes of the payload are still to come.
    pub(crate) missing: usize,
}

impl<'a> Publish<'a> {
    #[inline]
    pub(super) fn decode(flags: u8, body: &'a [u8], missing: usize) -> Result<Self, Violation> {
        let mut body = Reader(body);
        let topic = topic::read(&mut body)?;
        let packet_id = match flags & (QOS_1 | QOS_2) {
            0 => None,
            QOS_1 | QOS_2 => Some(fields::packet_id(&mut body)?),
            _ => return Err(Violation::Flags(flags)),
        };
        Ok(Self { topic, packet_id, payload: body.0, missing })
    }
}

/// All of a PUBLISH to a client that comes before its payload.
#[derive(Clone, Copy)]
pub(crate) struct PublishHead {
    pub(crate) topic_len: usize,
    pub(crate) payload_len: usize,
    /// Present at QoS 1.
    pub(crate) packet_id: Option<u16>,
    pub(crate) duplicate: bool,
}

impl PublishHead {
    /// Whether a packet's length can express it.
    #[inline]
    pub(crate) fn fits(&self) -> bool {
        self.body_len() <= MAX_BODY_LEN
    }

    /// Writes a head that fits. `put_topic` appends exactly `topic_len` bytes.
    #[inline]
    pub(crate) fn put(self, out: &mut Vec<u8>, put_topic: impl FnOnce(&mut Vec<u8>)) {
        let flags = self.packet_id.map_or(0, |_| QOS_1 | (DUPLICATE * u8::from(self.duplicate)));
        Header { first_byte: PUBLISH | flags, body_len: self.body_len() }.put(out);
        out.extend_from_slice(&(self.topic_len as u16).to_be_bytes());
        put_topic(out);
        if let Some(id) = self.packet_id {
            out.extend_from_slice(&id.to_be_bytes());
        }
    }

    #[inline]
    fn body_len(&self) -> usize {
        2 + self.topic_len + self.packet_id.map_or(0, |_| 2) + self.payload_len
    }
}

#[inline]
pub(crate) fn put_puback(out: &mut Vec<u8>, packet_id: u16) {
    let [high, low] = packet_id.to_be_bytes();
    out.extend_from_slice(&[PUBACK, 2, high, low]);
}
