//! A packet's list of properties, checked against what that packet may hold.

use warren_message::mqtt::{self, Property, Value, id, read_varint};
use warren_message::wire::Reader;

use super::{Version, Violation, topic};

/// A set of property ids, a bit for each.
pub(super) const fn set(ids: &[u8]) -> u64 {
    match ids {
        [] => 0,
        [first, rest @ ..] => 1 << *first | set(rest),
    }
}

/// What a message hands on to its subscribers.
pub(super) const FORWARDED: u64 = set(&[
    id::PAYLOAD_FORMAT,
    id::CONTENT_TYPE,
    id::RESPONSE_TOPIC,
    id::CORRELATION_DATA,
    id::USER_PROPERTY,
]);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Properties<'a> {
    list: &'a [u8],
    present: u64,
}

impl<'a> Properties<'a> {
    /// Reads nothing before version 5. User properties are allowed everywhere.
    #[inline]
    pub(super) fn read(
        reader: &mut Reader<'a>,
        version: Version,
        allowed: u64,
    ) -> Result<Self, Violation> {
        match if version == Version::V5 { read_varint(reader)? } else { 0 } {
            0 => Ok(Self::default()),
            len => Self::check(reader.take(len)?, allowed | set(&[id::USER_PROPERTY])),
        }
    }

    #[inline]
    pub(crate) fn number(&self, id: u8) -> Option<u32> {
        match self.find(id)? {
            Value::Number(number) => Some(number),
            _ => None,
        }
    }

    pub(super) fn bytes(&self, id: u8) -> Option<&'a [u8]> {
        match self.find(id)? {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Those that are handed on, which are copied to `scratch` if there are others.
    #[inline]
    pub(crate) fn forwarded<'s>(&'s self, scratch: &'s mut Vec<u8>) -> &'s [u8] {
        if self.present & !FORWARDED == 0 {
            return self.list;
        }
        scratch.clear();
        mqtt::properties(self.list)
            .filter(|it| FORWARDED & 1 << it.id != 0)
            .for_each(|it| it.put(scratch));
        scratch
    }

    #[inline]
    fn find(&self, id: u8) -> Option<Value<'a>> {
        let list = Some(self.list).filter(|_| self.present & 1 << id != 0)?;
        mqtt::properties(list).find(|it| it.id == id).map(|it| it.value)
    }

    fn check(list: &'a [u8], allowed: u64) -> Result<Self, Violation> {
        let (mut reader, mut present) = (Reader(list), 0);
        while !reader.0.is_empty() {
            let Property { id, value } = Property::read(&mut reader)?;
            if allowed & 1 << id == 0 {
                return Err(Violation::ForeignProperty(id));
            } else if (present & 1 << id != 0 && id != id::USER_PROPERTY) || !is_allowed(id, value)
            {
                return Err(Violation::Property(id));
            }
            present |= 1 << id;
        }
        Ok(Self { list, present })
    }
}

fn is_allowed(id: u8, value: Value<'_>) -> bool {
    match (id, value) {
        (
            id::PAYLOAD_FORMAT | id::REQUEST_PROBLEM_INFO | id::REQUEST_RESPONSE_INFO,
            Value::Number(flag),
        ) => flag <= 1,
        (
            id::SUBSCRIPTION_ID | id::RECEIVE_MAXIMUM | id::MAXIMUM_PACKET_SIZE,
            Value::Number(number),
        ) => number > 0,
        (id::RESPONSE_TOPIC, Value::Bytes(name)) => !name.is_empty() && topic::check(name).is_ok(),
        _ => true,
    }
}
