//! The frame: a head of seven bytes, a payload and an end marker.

use warren_message::wire::{Malformed, Reader};

pub(crate) const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\0\x09\x01";

pub(crate) const METHOD: u8 = 1;
pub(crate) const CONTENT_HEADER: u8 = 2;
pub(crate) const BODY: u8 = 3;
pub(crate) const HEARTBEAT: u8 = 8;

pub(crate) const FRAME_END: u8 = 0xCE;
pub(crate) const FRAME_OVERHEAD: usize = FrameHead::LEN + 1;
pub(crate) const HEARTBEAT_FRAME: &[u8] = &[HEARTBEAT, 0, 0, 0, 0, 0, 0, FRAME_END];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameHead {
    pub(crate) kind: u8,
    pub(crate) channel: u16,
    pub(crate) payload_len: usize,
}

impl FrameHead {
    pub(crate) const LEN: usize = 7;

    /// The head at the start of `input`, and all that follows it.
    #[inline]
    pub(crate) fn split(input: &[u8]) -> Option<(Self, &[u8])> {
        let (&[kind, high, low, a, b, c, d], rest) = input.split_first_chunk()?;
        let (channel, len) = (u16::from_be_bytes([high, low]), u32::from_be_bytes([a, b, c, d]));
        Some((Self { kind, channel, payload_len: len as usize }, rest))
    }

    #[inline]
    pub(crate) fn to_bytes(self) -> [u8; Self::LEN] {
        let ([high, low], [a, b, c, d]) =
            (self.channel.to_be_bytes(), (self.payload_len as u32).to_be_bytes());
        [self.kind, high, low, a, b, c, d]
    }
}

/// The payload of a content header frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ContentHeader<'a> {
    pub(crate) class: u16,
    pub(crate) body_len: u64,
    pub(crate) properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    #[inline]
    pub(crate) fn decode(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(payload);
        let (class, _weight, body_len) = (reader.u16()?, reader.u16()?, reader.u64()?);
        Ok(Self { class, body_len, properties: reader.0 })
    }
}
