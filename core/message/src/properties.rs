//! The properties of an AMQP 0-9-1 content header: the metadata of [`Format::Amqp091`].

use crate::table::{Table, Value};
use crate::wire::{Malformed, Reader, put_long, put_short};
use crate::{Envelope, Format};

/// The headers that list more routing keys. Consumers see only the first.
pub(crate) const CC: &[u8] = b"CC";
pub(crate) const BCC: &[u8] = b"BCC";

/// RabbitMQ's limit on a time to live: ten years.
pub const MAX_TIME_TO_LIVE_MS: u64 = 315_360_000_000;

/// A borrowed view of the properties. Strings are bytes, since clients put anything in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Properties<'a> {
    pub content_type: Option<&'a [u8]>,
    pub content_encoding: Option<&'a [u8]>,
    pub headers: Option<Table<'a>>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<&'a [u8]>,
    pub reply_to: Option<&'a [u8]>,
    pub expiration: Option<&'a [u8]>,
    pub message_id: Option<&'a [u8]>,
    pub timestamp: Option<u64>,
    pub kind: Option<&'a [u8]>,
    pub user_id: Option<&'a [u8]>,
    pub app_id: Option<&'a [u8]>,
    pub cluster_id: Option<&'a [u8]>,
}

/// Properties that are well formed, and still make no sense.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidProperty {
    /// The `expiration` is not a number of milliseconds up to ten years.
    #[error("invalid expiration '{0}': {1}")]
    Expiration(String, String),
    /// The header `CC` or `BCC` is not an array.
    #[error("invalid message: {{unacceptable_type_in_header,\"{0}\",{1}}}")]
    ExtraKeys(String, &'static str),
}

impl<'a> Properties<'a> {
    /// The `delivery_mode` of a message that is not kept through a restart.
    pub const TRANSIENT: u8 = 1;
    /// The `delivery_mode` of a message that is.
    pub const PERSISTENT: u8 = 2;

    /// Validates the property flags and list.
    #[inline]
    pub fn parse(encoded: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(encoded);
        let flags = reader.u16()?;
        let mut list = FlaggedReader { flags, reader };
        let properties = Self {
            content_type: list.next(Reader::short_bytes)?,
            content_encoding: list.next(Reader::short_bytes)?,
            headers: list.next(Table::read)?,
            delivery_mode: list.next(Reader::u8)?,
            priority: list.next(Reader::u8)?,
            correlation_id: list.next(Reader::short_bytes)?,
            reply_to: list.next(Reader::short_bytes)?,
            expiration: list.next(Reader::short_bytes)?,
            message_id: list.next(Reader::short_bytes)?,
            timestamp: list.next(Reader::u64)?,
            kind: list.next(Reader::short_bytes)?,
            user_id: list.next(Reader::short_bytes)?,
            app_id: list.next(Reader::short_bytes)?,
            cluster_id: list.next(Reader::short_bytes)?,
        };
        list.reader.finish().map(|()| properties)
    }

    /// Appends the property flags and list to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0, 0]);
        let mut list = FlaggedWriter { flags: 0, next_flag: 1 << 15, out };
        list.next(self.content_type, put_short);
        list.next(self.content_encoding, put_short);
        list.next(self.headers.map(Table::as_bytes), put_long);
        list.next(self.delivery_mode, Vec::push);
        list.next(self.priority, Vec::push);
        list.next(self.correlation_id, put_short);
        list.next(self.reply_to, put_short);
        list.next(self.expiration, put_short);
        list.next(self.message_id, put_short);
        list.next(self.timestamp.map(u64::to_be_bytes), Vec::extend);
        list.next(self.kind, put_short);
        list.next(self.user_id, put_short);
        list.next(self.app_id, put_short);
        list.next(self.cluster_id, put_short);
        let flags = list.flags.to_be_bytes();
        out[start..start + 2].copy_from_slice(&flags);
    }

    /// What these properties, of which `encoded` is the written form, say about their message.
    /// The caller fills in the address and the time.
    #[inline]
    pub fn envelope<'e>(&self, encoded: &'e [u8]) -> Result<Envelope<'e>, InvalidProperty> {
        Ok(Envelope {
            format: Format::Amqp091,
            durable: self.delivery_mode == Some(Self::PERSISTENT),
            priority: self.priority,
            time_to_live_ms: self.expiration.map(parse_expiration).transpose()?,
            has_extra_keys: self.headers.map_or(Ok(false), has_extra_keys)?,
            metadata: encoded,
            ..Envelope::default()
        })
    }
}

fn has_extra_keys(headers: Table<'_>) -> Result<bool, InvalidProperty> {
    let mut lists = headers.iter().filter(|(name, _)| matches!(*name, CC | BCC));
    lists.try_fold(false, |_, (name, value)| match value {
        Value::Array(_) => Ok(true),
        other => Err(InvalidProperty::ExtraKeys(Value::Text(name).to_string(), other.type_name())),
    })
}

fn parse_expiration(text: &[u8]) -> Result<u64, InvalidProperty> {
    let text = String::from_utf8_lossy(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let leftover = unsigned.trim_start_matches(|it: char| it.is_ascii_digit());
    let reason = match text.parse() {
        Ok(millis @ ..=MAX_TIME_TO_LIVE_MS) => return Ok(millis),
        _ if leftover.len() == unsigned.len() => "no_integer".into(),
        _ if !leftover.is_empty() => format!("{{leftover_string,\"{leftover}\"}}"),
        _ if text.starts_with('-') => format!("{{value_negative,{text}}}"),
        _ => format!("{{value_too_large,{text}}}"),
    };
    Err(InvalidProperty::Expiration(text.into_owned(), reason))
}

/// Reads the fields whose flags are set, from the highest bit down.
struct FlaggedReader<'a> {
    flags: u16,
    reader: Reader<'a>,
}

impl<'a> FlaggedReader<'a> {
    #[inline]
    fn next<T>(
        &mut self,
        read: impl FnOnce(&mut Reader<'a>) -> Result<T, Malformed>,
    ) -> Result<Option<T>, Malformed> {
        let present = self.flags & (1 << 15) != 0;
        self.flags <<= 1;
        present.then(|| read(&mut self.reader)).transpose()
    }
}

struct FlaggedWriter<'a> {
    flags: u16,
    next_flag: u16,
    out: &'a mut Vec<u8>,
}

impl FlaggedWriter<'_> {
    #[inline]
    fn next<T>(&mut self, field: Option<T>, write: impl FnOnce(&mut Vec<u8>, T)) {
        if let Some(value) = field {
            self.flags |= self.next_flag;
            write(self.out, value);
        }
        self.next_flag >>= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::TableBuf;

    #[test]
    fn all_properties_read_back_and_no_shorter_start_of_them_does() {
        let headers = TableBuf::default().with("k", "v");
        let properties = Properties {
            content_type: Some(b"a"),
            content_encoding: Some(b"b"),
            headers: Some(headers.as_table()),
            delivery_mode: Some(2),
            priority: Some(9),
            correlation_id: Some(&[0xff, 0]),
            reply_to: Some(b"c"),
            expiration: Some(b"60000"),
            message_id: Some(b"d"),
            timestamp: Some(7),
            kind: Some(b"e"),
            user_id: Some(b"f"),
            app_id: Some(b"g"),
            cluster_id: Some(b""),
        };
        let mut encoded = Vec::new();
        properties.write(&mut encoded);
        assert_eq!(encoded[..2], [0xff, 0xfc]);
        assert_eq!(Properties::parse(&encoded), Ok(properties));
        for len in 0..encoded.len() {
            assert_eq!(Properties::parse(&encoded[..len]), Err(Malformed::Truncated));
        }
        let envelope = properties.envelope(&encoded).unwrap();
        assert_eq!((envelope.durable, envelope.time_to_live_ms), (true, Some(60_000)));
    }

    #[test]
    fn an_expiration_must_be_a_whole_number_within_ten_years() {
        for (bad, reason) in [
            ("soon", "no_integer"),
            ("", "no_integer"),
            ("-1", "{value_negative,-1}"),
            ("1.5", "{leftover_string,\".5\"}"),
            ("315360000001", "{value_too_large,315360000001}"),
        ] {
            let expected = InvalidProperty::Expiration(bad.into(), reason.into());
            assert_eq!(parse_expiration(bad.as_bytes()), Err(expected));
        }
    }
}
