//! AMQP 0-9-1 field tables, read in place: message headers and the arguments of every object.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::wire::{Malformed, Reader, put_long, put_short};

/// How deep tables and arrays may nest.
pub const MAX_DEPTH: usize = 64;

/// A valid table's fields, without the length in front.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Table<'a>(&'a [u8]);

impl<'a> Table<'a> {
    /// Reads a table behind its length, and validates all of it.
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Self::parse(reader.long_bytes()?)
    }

    /// Validates fields that have no length in front.
    pub fn parse(fields: &'a [u8]) -> Result<Self, Malformed> {
        validate(fields, true, 0).map(|()| Self(fields))
    }

    /// Fields that were validated before they were stored. Reading stops at any fault.
    #[inline]
    pub(crate) const fn trusted(fields: &'a [u8]) -> Self {
        Self(fields)
    }

    /// The encoded fields.
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// Whether there are no fields.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The names and values, in the order in which they were written.
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        let mut reader = Reader(self.0);
        std::iter::from_fn(move || {
            Some((reader.short_bytes().ok()?, Value::read(&mut reader).ok()?))
        })
    }

    /// The first value of that name.
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.iter().find(|(field, _)| *field == name.as_ref()).map(|(_, value)| value)
    }

    /// The fields whose names `keep` accepts, byte for byte.
    pub fn filtered(self, keep: impl Fn(&[u8]) -> bool) -> TableBuf {
        let (mut kept, mut reader) = (Vec::new(), Reader(self.0));
        while let (from, Ok(name)) = (reader.0, reader.short_bytes())
            && Value::read(&mut reader).is_ok()
        {
            if keep(name) {
                kept.extend_from_slice(&from[..from.len() - reader.0.len()]);
            }
        }
        TableBuf(kept)
    }

    /// These fields with those of `top`, which replace any of the same names.
    pub fn overlaid(self, top: Table<'_>) -> TableBuf {
        let mut table = self.filtered(|name| top.get(name).is_none());
        table.0.extend_from_slice(top.0);
        table
    }
}

/// A valid array's values, without the length in front.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    /// The values in order.
    pub fn iter(self) -> impl Iterator<Item = Value<'a>> {
        let mut reader = Reader(self.0);
        std::iter::from_fn(move || Value::read(&mut reader).ok())
    }
}

/// One field, with the types that RabbitMQ gives to the type letters.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal { scale: u8, digits: u32 },
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Timestamp(u64),
    Array(Array<'a>),
    Table(Table<'a>),
    Void,
}

impl<'a> Value<'a> {
    /// The number, whichever width it was sent in.
    pub fn as_integer(self) -> Option<i64> {
        match self {
            Self::I8(n) => Some(n.into()),
            Self::U8(n) => Some(n.into()),
            Self::I16(n) => Some(n.into()),
            Self::U16(n) => Some(n.into()),
            Self::I32(n) => Some(n.into()),
            Self::U32(n) => Some(n.into()),
            Self::I64(n) => Some(n),
            _ => None,
        }
    }

    /// The text, if it is UTF-8.
    pub fn as_str(self) -> Option<&'a str> {
        match self {
            Self::Text(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// Equality that ignores the width in which a number or string was sent.
    pub fn is_equivalent(self, other: Value<'_>) -> bool {
        self.widened() == other.widened()
    }

    /// RabbitMQ's name for the type, as its error texts show it.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Bool(_) => "bool",
            Self::I8(_) => "byte",
            Self::U8(_) => "unsignedbyte",
            Self::I16(_) => "short",
            Self::U16(_) => "unsignedshort",
            Self::I32(_) => "signedint",
            Self::U32(_) => "unsignedint",
            Self::I64(_) => "long",
            Self::F32(_) => "float",
            Self::F64(_) => "double",
            Self::Decimal { .. } => "decimal",
            Self::Text(_) => "longstr",
            Self::Bytes(_) => "binary",
            Self::Timestamp(_) => "timestamp",
            Self::Array(_) => "array",
            Self::Table(_) => "table",
            Self::Void => "void",
        }
    }

    fn widened(self) -> Self {
        match self {
            Self::F32(n) => Self::F64(n.into()),
            Self::Bytes(bytes) => Self::Text(bytes),
            other => other.as_integer().map_or(other, Self::I64),
        }
    }

    /// Does not look inside a nested table or array; `validate` does.
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(match reader.u8()? {
            b't' => Self::Bool(reader.u8()? != 0),
            b'b' => Self::I8(reader.u8()?.cast_signed()),
            b'B' => Self::U8(reader.u8()?),
            b's' => Self::I16(reader.u16()?.cast_signed()),
            b'u' => Self::U16(reader.u16()?),
            b'I' => Self::I32(reader.u32()?.cast_signed()),
            b'i' => Self::U32(reader.u32()?),
            b'l' | b'L' => Self::I64(reader.u64()?.cast_signed()),
            b'f' => Self::F32(f32::from_bits(reader.u32()?)),
            b'd' => Self::F64(f64::from_bits(reader.u64()?)),
            b'D' => Self::Decimal { scale: reader.u8()?, digits: reader.u32()? },
            b'S' => Self::Text(reader.long_bytes()?),
            b'x' => Self::Bytes(reader.long_bytes()?),
            b'T' => Self::Timestamp(reader.u64()?),
            b'A' => Self::Array(Array(reader.long_bytes()?)),
            b'F' => Self::Table(Table(reader.long_bytes()?)),
            b'V' => Self::Void,
            other => return Err(Malformed::UnknownFieldType(other)),
        })
    }

    fn write(self, out: &mut Vec<u8>) {
        fn fixed(out: &mut Vec<u8>, letter: u8, bytes: &[u8]) {
            out.push(letter);
            out.extend_from_slice(bytes);
        }
        fn sized(out: &mut Vec<u8>, letter: u8, bytes: &[u8]) {
            out.push(letter);
            put_long(out, bytes);
        }
        match self {
            Self::Bool(value) => fixed(out, b't', &[value.into()]),
            Self::I8(n) => fixed(out, b'b', &n.to_be_bytes()),
            Self::U8(n) => fixed(out, b'B', &[n]),
            Self::I16(n) => fixed(out, b's', &n.to_be_bytes()),
            Self::U16(n) => fixed(out, b'u', &n.to_be_bytes()),
            Self::I32(n) => fixed(out, b'I', &n.to_be_bytes()),
            Self::U32(n) => fixed(out, b'i', &n.to_be_bytes()),
            Self::I64(n) => fixed(out, b'l', &n.to_be_bytes()),
            Self::F32(n) => fixed(out, b'f', &n.to_be_bytes()),
            Self::F64(n) => fixed(out, b'd', &n.to_be_bytes()),
            Self::Decimal { scale, digits } => {
                fixed(out, b'D', &[scale]);
                out.extend_from_slice(&digits.to_be_bytes());
            }
            Self::Text(bytes) => sized(out, b'S', bytes),
            Self::Bytes(bytes) => sized(out, b'x', bytes),
            Self::Timestamp(seconds) => fixed(out, b'T', &seconds.to_be_bytes()),
            Self::Array(array) => sized(out, b'A', array.0),
            Self::Table(table) => sized(out, b'F', table.0),
            Self::Void => out.push(b'V'),
        }
    }
}

/// The value as people read it. Bytes that are not UTF-8 are replaced.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => value.fmt(f),
            Self::F32(n) => write!(f, "{n:?}"),
            Self::F64(n) => write!(f, "{n:?}"),
            Self::Decimal { scale, digits } => {
                (f64::from(digits) / 10f64.powi(scale.into())).fmt(f)
            }
            Self::Text(bytes) | Self::Bytes(bytes) => String::from_utf8_lossy(bytes).fmt(f),
            Self::Timestamp(seconds) => seconds.fmt(f),
            Self::Array(array) => {
                let values: Vec<_> = array.iter().map(|value| value.to_string()).collect();
                write!(f, "[{}]", values.join(","))
            }
            Self::Table(table) => {
                let field = |(name, value)| format!("{}={value}", Value::Text(name));
                write!(f, "{{{}}}", table.iter().map(field).collect::<Vec<_>>().join(","))
            }
            Self::Void => f.write_str("undefined"),
            integer => integer.as_integer().unwrap_or_default().fmt(f),
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }
}

fn validate(items: &[u8], named: bool, depth: usize) -> Result<(), Malformed> {
    if depth > MAX_DEPTH {
        return Err(Malformed::TooDeep);
    }
    let mut reader = Reader(items);
    while !reader.0.is_empty() {
        if named {
            reader.short_bytes()?;
        }
        match Value::read(&mut reader)? {
            Value::Table(table) => validate(table.0, true, depth + 1)?,
            Value::Array(array) => validate(array.0, false, depth + 1)?,
            _ => {}
        }
    }
    Ok(())
}

/// An owned table, to build or to keep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableBuf(Vec<u8>);

impl TableBuf {
    /// Appends a field.
    pub fn push<'v>(&mut self, name: impl AsRef<[u8]>, value: impl Into<Value<'v>>) {
        put_short(&mut self.0, name.as_ref());
        value.into().write(&mut self.0);
    }

    /// [`Self::push`], for chaining.
    #[must_use]
    pub fn with<'v>(mut self, name: impl AsRef<[u8]>, value: impl Into<Value<'v>>) -> Self {
        self.push(name, value);
        self
    }

    /// Removes every field, and keeps the memory for the next.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Borrows the table.
    pub fn as_table(&self) -> Table<'_> {
        Table(&self.0)
    }

    /// The same fields ordered by name, so that two tables compare whatever their order was.
    #[must_use]
    pub fn sorted(&self) -> Self {
        let mut fields: Vec<_> = self.as_table().iter().collect();
        fields.sort_by_key(|(name, _)| *name);
        fields.into_iter().fold(Self::default(), |table, (name, value)| table.with(name, value))
    }
}

impl From<Table<'_>> for TableBuf {
    fn from(table: Table<'_>) -> Self {
        Self(table.0.to_vec())
    }
}

/// An owned array, to build.
#[derive(Clone, Debug, Default)]
pub struct ArrayBuf(Vec<u8>);

impl ArrayBuf {
    /// Appends a value.
    pub fn push(&mut self, value: Value<'_>) {
        value.write(&mut self.0);
    }

    /// Borrows the array.
    pub fn as_array(&self) -> Array<'_> {
        Array(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_reads_back_as_written() {
        let inner = TableBuf::default().with("k", "v");
        let mut array = ArrayBuf::default();
        array.push(Value::Table(inner.as_table()));
        let values = [
            Value::Bool(true),
            Value::I8(-1),
            Value::U8(255),
            Value::I16(-2),
            Value::U16(65_535),
            Value::I32(-3),
            Value::U32(u32::MAX),
            Value::I64(i64::MIN),
            Value::F32(1.5),
            Value::F64(-2.25),
            Value::Decimal { scale: 2, digits: 314 },
            Value::Text(b"text"),
            Value::Bytes(&[0, 255]),
            Value::Timestamp(17),
            Value::Array(array.as_array()),
            Value::Table(inner.as_table()),
            Value::Void,
        ];
        let table = values.iter().fold(TableBuf::default(), |table, value| table.with("f", *value));
        let parsed = Table::parse(table.as_table().as_bytes()).unwrap();
        assert_eq!(parsed.iter().map(|(_, value)| value).collect::<Vec<_>>(), values);
    }

    #[test]
    fn capital_l_is_a_64_bit_integer_and_s_a_16_bit_one() {
        let table = Table::parse(b"\x01aL\0\0\0\x01\0\0\0\0\x01bs\xff\xfe").unwrap();
        assert_eq!(table.get("a"), Some(Value::I64(1 << 32)));
        assert_eq!(table.get("b"), Some(Value::I16(-2)));
    }

    #[test]
    fn nesting_past_the_limit_is_refused() {
        let nest = |depth| {
            (0..depth).fold(TableBuf::default(), |inner, _| {
                TableBuf::default().with("t", Value::Table(inner.as_table()))
            })
        };
        assert!(Table::parse(&nest(MAX_DEPTH).0).is_ok());
        assert_eq!(Table::parse(&nest(MAX_DEPTH + 1).0), Err(Malformed::TooDeep));
    }

    #[test]
    fn a_fault_inside_a_nested_table_is_found() {
        assert_eq!(Table::parse(b"\x01tF\0\0\0\x03\x01k?"), Err(Malformed::UnknownFieldType(b'?')));
        assert_eq!(Table::parse(b"\x01tA\0\0\0\x02I\0"), Err(Malformed::Truncated));
    }
}
