//! The fields that several packets share.

use warren_message::wire::{Malformed, Reader};

use super::Violation;

/// Bytes behind a length of two bytes.
#[inline]
pub(super) fn binary<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    let len = reader.u16()?;
    reader.take(len.into())
}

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
