//! The property lists of MQTT 5. Those that a PUBLISH hands on unchanged are the metadata of
//! [`crate::Format::Mqtt`]; its expiry is the message's time to live.

use crate::wire::{Malformed, Reader};

/// One property, of any packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Property<'a> {
    /// One of the constants in [`id`].
    pub id: u8,
    /// Of the kind that the id calls for.
    pub value: Value<'a>,
}

/// What a property holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// Written in the width that the id calls for.
    Number(u32),
    /// Text or binary data, of at most 65,535 bytes.
    Bytes(&'a [u8]),
    /// The name and value of a user property.
    Pair(&'a [u8], &'a [u8]),
}

/// The identifiers, as the specification names them.
#[allow(missing_docs)]
pub mod id {
    pub const PAYLOAD_FORMAT: u8 = 0x01;
    pub const MESSAGE_EXPIRY: u8 = 0x02;
    pub const CONTENT_TYPE: u8 = 0x03;
    pub const RESPONSE_TOPIC: u8 = 0x08;
    pub const CORRELATION_DATA: u8 = 0x09;
    pub const SUBSCRIPTION_ID: u8 = 0x0B;
    pub const SESSION_EXPIRY: u8 = 0x11;
    pub const ASSIGNED_CLIENT_ID: u8 = 0x12;
    pub const SERVER_KEEP_ALIVE: u8 = 0x13;
    pub const AUTH_METHOD: u8 = 0x15;
    pub const AUTH_DATA: u8 = 0x16;
    pub const REQUEST_PROBLEM_INFO: u8 = 0x17;
    pub const WILL_DELAY: u8 = 0x18;
    pub const REQUEST_RESPONSE_INFO: u8 = 0x19;
    pub const SERVER_REFERENCE: u8 = 0x1C;
    pub const REASON_STRING: u8 = 0x1F;
    pub const RECEIVE_MAXIMUM: u8 = 0x21;
    pub const TOPIC_ALIAS_MAXIMUM: u8 = 0x22;
    pub const TOPIC_ALIAS: u8 = 0x23;
    pub const USER_PROPERTY: u8 = 0x26;
    pub const MAXIMUM_PACKET_SIZE: u8 = 0x27;
}

/// A variable-length number is written seven bits a byte, lowest first, and this bit says that more
/// follow.
const CONTINUES: u8 = 0x80;
const MAX_VARINT_BYTES: usize = 4;
/// The largest variable-length number.
pub const MAX_VARINT: usize = (1 << (7 * MAX_VARINT_BYTES)) - 1;

enum Layout {
    Byte,
    Short,
    Long,
    Varint,
    Text,
    Binary,
    Pair,
}

impl Layout {
    fn of(id: u8) -> Option<Self> {
        use id::*;
        Some(match id {
            PAYLOAD_FORMAT | REQUEST_PROBLEM_INFO | REQUEST_RESPONSE_INFO => Self::Byte,
            SERVER_KEEP_ALIVE | RECEIVE_MAXIMUM | TOPIC_ALIAS_MAXIMUM | TOPIC_ALIAS => Self::Short,
            MESSAGE_EXPIRY | SESSION_EXPIRY | WILL_DELAY | MAXIMUM_PACKET_SIZE => Self::Long,
            SUBSCRIPTION_ID => Self::Varint,
            CONTENT_TYPE | RESPONSE_TOPIC | ASSIGNED_CLIENT_ID | AUTH_METHOD | SERVER_REFERENCE
            | REASON_STRING => Self::Text,
            CORRELATION_DATA | AUTH_DATA => Self::Binary,
            USER_PROPERTY => Self::Pair,
            _ => return None,
        })
    }
}

impl<'a> Property<'a> {
    /// A property that holds a number.
    pub fn number(id: u8, number: u32) -> Self {
        Self { id, value: Value::Number(number) }
    }

    /// A property that holds text or binary data.
    pub fn bytes(id: u8, bytes: &'a [u8]) -> Self {
        Self { id, value: Value::Bytes(bytes) }
    }

    /// Reads one, and checks that its text is text.
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let text = |reader: &mut Reader<'a>| {
            Some(read_binary(reader)?).filter(|it| is_text(it)).ok_or(Malformed::NotUtf8)
        };
        let id = reader.u8()?;
        let value = match Layout::of(id).ok_or(Malformed::UnknownProperty(id))? {
            Layout::Byte => Value::Number(reader.u8()?.into()),
            Layout::Short => Value::Number(reader.u16()?.into()),
            Layout::Long => Value::Number(reader.u32()?),
            Layout::Varint => Value::Number(read_varint(reader)? as u32),
            Layout::Text => Value::Bytes(text(reader)?),
            Layout::Binary => Value::Bytes(read_binary(reader)?),
            Layout::Pair => Value::Pair(text(reader)?, text(reader)?),
        };
        Ok(Self { id, value })
    }

    /// Appends it to `out`.
    pub fn put(self, out: &mut Vec<u8>) {
        out.push(self.id);
        match (self.value, Layout::of(self.id)) {
            (Value::Number(number), Some(Layout::Byte)) => out.push(number as u8),
            (Value::Number(number), Some(Layout::Short)) => {
                out.extend((number as u16).to_be_bytes())
            }
            (Value::Number(number), Some(Layout::Varint)) => put_varint(out, number as usize),
            (Value::Number(number), _) => out.extend(number.to_be_bytes()),
            (Value::Bytes(bytes), _) => put_binary(out, bytes),
            (Value::Pair(name, value), _) => {
                put_binary(out, name);
                put_binary(out, value);
            }
        }
    }
}

/// The properties in a list that was validated before.
pub fn properties(list: &[u8]) -> impl Iterator<Item = Property<'_>> {
    let mut reader = Reader(list);
    std::iter::from_fn(move || Property::read(&mut reader).ok())
}

/// The text or binary data of the property `id` in a list.
pub fn find_bytes(list: &[u8], id: u8) -> Option<&[u8]> {
    properties(list).find_map(|property| match property.value {
        Value::Bytes(bytes) if property.id == id => Some(bytes),
        _ => None,
    })
}

/// The names and values of the user properties in a list, in order. A name may repeat.
pub fn user_properties(list: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    properties(list).filter_map(|property| match property.value {
        Value::Pair(name, value) => Some((name, value)),
        _ => None,
    })
}

/// Whether a string may hold these bytes: at most 65,535 of UTF-8, with nothing unprintable.
pub fn is_text(bytes: &[u8]) -> bool {
    bytes.len() <= u16::MAX.into()
        && (bytes.iter().fold(true, |all, byte| all & is_printable_ascii(byte))
            || str::from_utf8(bytes).is_ok_and(|text| !text.contains(is_unprintable)))
}

/// Whether it is a control character or a non-character. A client may hang up on either, and
/// libmosquitto does.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{FDD0}'..='\u{FDEF}')
        || u32::from(character) & 0xFFFE == 0xFFFE
}

/// Whether a string may hold this byte, whatever is around it.
#[inline]
pub fn is_printable_ascii(byte: &u8) -> bool {
    matches!(byte, b' '..=b'~')
}

/// Reads bytes behind a length of two bytes.
#[inline]
pub fn read_binary<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    let len = reader.u16()?;
    reader.take(len.into())
}

/// Writes at most 65,535 bytes behind a length of two bytes.
#[inline]
pub fn put_binary(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u16).to_be_bytes());
    out.extend_from_slice(bytes);
}

/// Reads a variable-length number.
#[inline]
pub fn read_varint(reader: &mut Reader<'_>) -> Result<usize, Malformed> {
    let mut number = 0;
    for place in 0..MAX_VARINT_BYTES {
        let byte = reader.u8()?;
        number |= usize::from(byte & !CONTINUES) << (7 * place);
        if byte & CONTINUES == 0 {
            return Ok(number);
        }
    }
    Err(Malformed::EndlessNumber)
}

/// Writes a number up to [`MAX_VARINT`].
#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= CONTINUES.into() {
        out.push(number as u8 | CONTINUES);
        number >>= 7;
    }
    out.push(number as u8);
}

/// How many bytes [`put_varint`] writes.
#[inline]
pub fn varint_len(number: usize) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_reads_back_as_written() {
        let written = [
            Property::number(id::PAYLOAD_FORMAT, 1),
            Property::number(id::TOPIC_ALIAS, 65_535),
            Property::number(id::MESSAGE_EXPIRY, u32::MAX),
            Property::number(id::SUBSCRIPTION_ID, MAX_VARINT as u32),
            Property::bytes(id::CONTENT_TYPE, "é".as_bytes()),
            Property::bytes(id::CORRELATION_DATA, &[0, 255]),
            Property { id: id::USER_PROPERTY, value: Value::Pair(b"", b"v") },
        ];
        let mut list = Vec::new();
        written.iter().for_each(|property| property.put(&mut list));
        assert_eq!(properties(&list).collect::<Vec<_>>(), written);
    }

    #[test]
    fn a_number_takes_a_byte_for_each_seven_bits() {
        for (number, len) in [(0, 1), (127, 1), (128, 2), (16_383, 2), (16_384, 3), (MAX_VARINT, 4)]
        {
            let mut out = Vec::new();
            put_varint(&mut out, number);
            assert_eq!((out.len(), varint_len(number)), (len, len));
            assert_eq!(read_varint(&mut Reader(&out)), Ok(number));
        }
        assert_eq!(read_varint(&mut Reader(&[0x80; 5])), Err(Malformed::EndlessNumber));
    }
}
