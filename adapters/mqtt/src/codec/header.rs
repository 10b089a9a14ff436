//! The fixed header: a byte of type and flags, then the length of the rest.

use super::Violation;

// First bytes, with the flags that the type requires. Only those of a PUBLISH vary.
pub(super) const CONNECT: u8 = 0x10;
pub(super) const PUBLISH: u8 = 0x30;
pub(super) const PUBACK: u8 = 0x40;
pub(super) const SUBSCRIBE: u8 = 0x82;
pub(super) const UNSUBSCRIBE: u8 = 0xA2;
pub(super) const PINGREQ: u8 = 0xC0;
pub(super) const DISCONNECT: u8 = 0xE0;

/// A length is written seven bits a byte, lowest first, and this bit says that more follow.
const CONTINUES: u8 = 0x80;
const MAX_LENGTH_BYTES: usize = 4;
pub(super) const MAX_BODY_LEN: usize = (1 << (7 * MAX_LENGTH_BYTES)) - 1;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) first_byte: u8,
    pub(super) body_len: usize,
}

impl Header {
    /// The header at the front of `input` and what follows it, unless it is incomplete.
    #[inline]
    pub(super) fn split(input: &[u8], limit: usize) -> Result<Option<(Self, &[u8])>, Violation> {
        let Some((&first_byte, mut rest)) = input.split_first() else { return Ok(None) };
        let mut len = 0;
        for place in 0..MAX_LENGTH_BYTES {
            let Some(byte) = rest.split_off_first() else { return Ok(None) };
            len |= usize::from(byte & !CONTINUES) << (7 * place);
            if byte & CONTINUES == 0 {
                if len > limit {
                    return Err(Violation::TooLarge { len, limit });
                }
                return Ok(Some((Self { first_byte, body_len: len }, rest)));
            }
        }
        Err(Violation::EndlessLength)
    }

    #[inline]
    pub(super) fn put(self, out: &mut Vec<u8>) {
        let (mut previous, mut len) = (self.first_byte, self.body_len);
        while len >= CONTINUES.into() {
            out.push(previous);
            (previous, len) = (len as u8 | CONTINUES, len >> 7);
        }
        out.extend_from_slice(&[previous, len as u8]);
    }
}
