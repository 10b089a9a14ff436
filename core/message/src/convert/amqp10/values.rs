//! Single values, between AMQP 1.0's types and those of a field table.

use crate::amqp10::{Encoder, Items, Value};
use crate::table::{ArrayBuf, MAX_DEPTH, Table, TableBuf, Value as Field};

const URN: &str = "urn:uuid:";

/// Whether a header of this name is an annotation, rather than an application property.
pub(super) fn is_annotation(name: &[u8]) -> bool {
    name.starts_with(b"x-") && name.is_ascii()
}

/// A string must be UTF-8, or it breaks the consumer's decoder.
#[inline]
pub(super) fn text_or_binary(bytes: &[u8]) -> Value<'_> {
    let is_text = (bytes.is_ascii() || str::from_utf8(bytes).is_ok()) && !bytes.contains(&0);
    if is_text { Value::String(bytes) } else { Value::Binary(bytes) }
}

pub(super) fn millis(seconds: u64) -> i64 {
    i64::try_from(seconds).unwrap_or(i64::MAX).saturating_mul(1000)
}

pub(super) fn seconds(millis: i64) -> u64 {
    u64::try_from(millis / 1000).unwrap_or(0)
}

/// Writes a field table as a map whose keys are strings.
pub fn put_table(encoder: &mut Encoder<'_>, table: Table<'_>) {
    encoder.map(|map| {
        for (name, value) in table.iter() {
            map.value(text_or_binary(name));
            put_field(map, value);
        }
    });
}

pub(super) fn put_field(encoder: &mut Encoder<'_>, field: Field<'_>) {
    let value = match field {
        Field::Bool(value) => Value::Bool(value),
        Field::I8(n) => Value::I8(n),
        Field::U8(n) => Value::U8(n),
        Field::I16(n) => Value::I16(n),
        Field::U16(n) => Value::U16(n),
        Field::I32(n) => Value::I32(n),
        Field::U32(n) => Value::U32(n),
        Field::I64(n) => Value::I64(n),
        Field::F32(n) => Value::F32(n),
        Field::F64(n) => Value::F64(n),
        Field::Decimal { scale, digits } => {
            Value::F64(f64::from(digits) / 10f64.powi(scale.into()))
        }
        Field::Text(bytes) => text_or_binary(bytes),
        Field::Bytes(bytes) => Value::Binary(bytes),
        Field::Timestamp(seconds) => Value::Timestamp(millis(seconds)),
        Field::Void => Value::Null,
        Field::Array(array) => {
            return encoder.list(|list| array.iter().for_each(|item| put_field(list, item)));
        }
        Field::Table(table) => {
            return encoder.map(|map| {
                for (name, value) in table.iter() {
                    map.value(if name.is_ascii() {
                        Value::Symbol(name)
                    } else {
                        text_or_binary(name)
                    });
                    put_field(map, value);
                }
            });
        }
    };
    encoder.value(value);
}

/// A value that a field can borrow.
pub(super) fn scalar(value: Value<'_>) -> Option<Field<'_>> {
    Some(match value {
        Value::Null => Field::Void,
        Value::Bool(value) => Field::Bool(value),
        Value::U8(n) => Field::U8(n),
        Value::U16(n) => Field::U16(n),
        Value::U32(n) => Field::U32(n),
        Value::U64(n) => Field::I64(n.cast_signed()),
        Value::I8(n) => Field::I8(n),
        Value::I16(n) => Field::I16(n),
        Value::I32(n) => Field::I32(n),
        Value::I64(n) => Field::I64(n),
        Value::F32(n) => Field::F32(n),
        Value::F64(n) => Field::F64(n),
        Value::Timestamp(millis) => Field::Timestamp(seconds(millis)),
        Value::Binary(bytes) | Value::String(bytes) | Value::Symbol(bytes) => Field::Text(bytes),
        _ => return None,
    })
}

/// Lends a value as a field, unless it is a decimal or described, which no field can hold.
pub fn with_field(value: Value<'_>, borrower: impl FnOnce(Field<'_>)) {
    let mut borrower = Some(borrower);
    lend(value, 1, &mut |field| borrower.take().into_iter().for_each(|it| it(field)));
}

fn lend(value: Value<'_>, depth: usize, borrower: &mut dyn FnMut(Field<'_>)) {
    match value {
        Value::List(items) | Value::Array(items) if depth <= MAX_DEPTH => {
            let mut array = ArrayBuf::default();
            items.for_each(|item| lend(item, depth + 1, &mut |field| array.push(field)));
            borrower(Field::Array(array.as_array()));
        }
        Value::Map(map) if depth <= MAX_DEPTH => {
            let mut table = TableBuf::default();
            for (name, value) in named(map) {
                lend(value, depth + 1, &mut |field| table.push(name, field));
            }
            borrower(Field::Table(table.as_table()));
        }
        Value::Uuid(uuid) => borrower(urn(uuid).as_str().into()),
        Value::Char(code) => {
            char::from_u32(code)
                .into_iter()
                .for_each(|it| borrower(it.to_string().as_str().into()));
        }
        other => scalar(other).into_iter().for_each(borrower),
    }
}

/// The entries of a map whose keys can name a field.
pub(super) fn named(map: Items<'_>) -> impl Iterator<Item = (&[u8], Value<'_>)> {
    map.pairs().filter_map(|(key, value)| match key {
        Value::String(name) | Value::Symbol(name) | Value::Binary(name) if name.len() <= 255 => {
            Some((name, value))
        }
        _ => None,
    })
}

pub(super) fn urn(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    format!("{URN}{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

/// Only what [`urn`] would write is a UUID, so that an id comes back as it was.
pub(super) fn parse_urn(text: &[u8]) -> Option<[u8; 16]> {
    let hex = str::from_utf8(text.strip_prefix(URN.as_bytes())?).ok()?.replace('-', "");
    let uuid = u128::from_str_radix(&hex, 16).ok()?.to_be_bytes();
    (urn(uuid).as_bytes() == text).then_some(uuid)
}
