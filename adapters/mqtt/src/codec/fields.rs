//! The fields that several packets share.

pub(super) use warren_message::mqtt::read_binary as binary;
use warren_message::wire::{Malformed, Reader};

use super::{QoS, Violation};

/// Text behind a length of two bytes.
pub(super) fn text<'a>(reader: &mut Reader<'a>) -> Result<&'a str, Violation> {
    as_text(binary(reader)?)
}

pub(super) fn as_text(bytes: &[u8]) -> Result<&str, Violation> {
    let text = str::from_utf8(bytes).map_err(|_| Malformed::NotUtf8)?;
    if text.contains('\0') { Err(Violation::Nul) } else { Ok(text) }
}

#[inline]
pub(super) fn packet_id(reader: &mut Reader<'_>) -> Result<u16, Violation> {
    match reader.u16()? {
        0 => Err(Violation::PacketIdZero),
        id => Ok(id),
    }
}

/// The QoS in two bits of `flags`.
#[inline]
pub(super) fn qos(flags: u8, mask: u8) -> Result<QoS, Violation> {
    match (flags & mask) >> mask.trailing_zeros() {
        0 => Ok(QoS::AtMostOnce),
        1 => Ok(QoS::AtLeastOnce),
        2 => Ok(QoS::ExactlyOnce),
        _ => Err(Violation::Flags(flags)),
    }
}
