//! The fixed header: a byte of type and flags, then the length of the rest.

use warren_message::mqtt::{put_varint, read_varint};
use warren_message::wire::{Malformed, Reader};

use super::Violation;

// First bytes, with the flags that the type requires. Only those of a PUBLISH vary.
pub(super) const CONNECT: u8 = 0x10;
pub(super) const CONNACK: u8 = 0x20;
pub(super) const PUBLISH: u8 = 0x30;
pub(super) const PUBACK: u8 = 0x40;
pub(super) const PUBREC: u8 = 0x50;
pub(super) const PUBREL: u8 = 0x62;
pub(super) const PUBCOMP: u8 = 0x70;
pub(super) const SUBSCRIBE: u8 = 0x82;
pub(super) const SUBACK: u8 = 0x90;
pub(super) const UNSUBSCRIBE: u8 = 0xA2;
pub(super) const UNSUBACK: u8 = 0xB0;
pub(super) const PINGREQ: u8 = 0xC0;
pub(super) const PINGRESP: u8 = 0xD0;
pub(super) const DISCONNECT: u8 = 0xE0;
pub(super) const AUTH: u8 = 0xF0;

pub(super) const DUPLICATE: u8 = 0x08;

/// Whether it starts a packet that is well formed, and only out of place, in the middle of a connection.
pub(super) fn is_known(first_byte: u8) -> bool {
    matches!(first_byte, CONNECT | CONNACK | SUBACK | UNSUBACK | PINGRESP)
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) first_byte: u8,
    pub(super) body_len: usize,
}

impl Header {
    /// The header at the front of `input` and what follows it, unless it is incomplete.
    #[inline]
    pub(super) fn split(input: &[u8], limit: usize) -> Result<Option<(Self, &[u8])>, Violation> {
        let Some((&first_byte, rest)) = input.split_first() else { return Ok(None) };
        let mut rest = Reader(rest);
        match read_varint(&mut rest) {
            Ok(len) if len > limit => Err(Violation::TooLarge { len, limit }),
            Ok(body_len) => Ok(Some((Self { first_byte, body_len }, rest.0))),
            Err(Malformed::Truncated) => Ok(None),
            Err(other) => Err(other.into()),
        }
    }

    #[inline]
    pub(super) fn put(self, out: &mut Vec<u8>) {
        if self.body_len < 0x80 {
            return out.extend_from_slice(&[self.first_byte, self.body_len as u8]);
        }
        out.push(self.first_byte);
        put_varint(out, self.body_len);
    }
}
