//! Values that borrow their bytes. Reading one never looks inside a list, map or array.

use super::Invalid;
use crate::wire::Reader;

pub(super) const DESCRIBED: u8 = 0x00;

/// One value. Strings and symbols are bytes, since clients put anything in them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    /// An IEEE 754 decimal of 4, 8 or 16 bytes.
    Decimal(&'a [u8]),
    Char(u32),
    /// Milliseconds since the Unix epoch.
    Timestamp(i64),
    Uuid([u8; 16]),
    Binary(&'a [u8]),
    String(&'a [u8]),
    Symbol(&'a [u8]),
    List(Items<'a>),
    Map(Items<'a>),
    Array(Items<'a>),
    Described(Described<'a>),
}

impl<'a> Value<'a> {
    /// Takes one value off the front.
    #[inline(always)]
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Invalid> {
        let code = reader.u8()?;
        Self::read_as(code, reader)
    }

    /// The number, whichever integer type it has.
    pub fn as_integer(self) -> Option<i128> {
        Some(match self {
            Self::U8(n) => n.into(),
            Self::U16(n) => n.into(),
            Self::U32(n) => n.into(),
            Self::U64(n) => n.into(),
            Self::I8(n) => n.into(),
            Self::I16(n) => n.into(),
            Self::I32(n) => n.into(),
            Self::I64(n) => n.into(),
            _ => return None,
        })
    }

    /// The bytes of a string or symbol.
    #[inline]
    pub fn as_text(self) -> Option<&'a [u8]> {
        if let Self::String(text) | Self::Symbol(text) = self { Some(text) } else { None }
    }

    /// A string or symbol, if it is UTF-8.
    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_text()?).ok()
    }

    /// The items of a list or array. Any other value has none.
    pub fn elements(self) -> Items<'a> {
        if let Self::List(items) | Self::Array(items) = self { items } else { Items::default() }
    }

    #[inline(always)]
    fn read_as(code: u8, reader: &mut Reader<'a>) -> Result<Self, Invalid> {
        Ok(match code {
            DESCRIBED => Self::Described(Described::read(reader)?),
            0x40 => Self::Null,
            0x41 => Self::Bool(true),
            0x42 => Self::Bool(false),
            0x43 => Self::U32(0),
            0x44 => Self::U64(0),
            0x45 => Self::List(Items::default()),
            0x50 => Self::U8(reader.u8()?),
            0x51 => Self::I8(reader.u8()?.cast_signed()),
            0x52 => Self::U32(reader.u8()?.into()),
            0x53 => Self::U64(reader.u8()?.into()),
            0x54 => Self::I32(reader.u8()?.cast_signed().into()),
            0x55 => Self::I64(reader.u8()?.cast_signed().into()),
            0x56 => Self::Bool(reader.u8()? != 0),
            0x60 => Self::U16(reader.u16()?),
            0x61 => Self::I16(reader.u16()?.cast_signed()),
            0x70 => Self::U32(reader.u32()?),
            0x71 => Self::I32(reader.u32()?.cast_signed()),
            0x72 => Self::F32(f32::from_bits(reader.u32()?)),
            0x73 => Self::Char(reader.u32()?),
            0x80 => Self::U64(reader.u64()?),
            0x81 => Self::I64(reader.u64()?.cast_signed()),
            0x82 => Self::F64(f64::from_bits(reader.u64()?)),
            0x83 => Self::Timestamp(reader.u64()?.cast_signed()),
            0x98 => Self::Uuid(reader.array()?),
            0x74 | 0x84 | 0x94 => Self::Decimal(contents(code, reader)?),
            0xa0 | 0xb0 => Self::Binary(contents(code, reader)?),
            0xa1 | 0xb1 => Self::String(contents(code, reader)?),
            0xa3 | 0xb3 => Self::Symbol(contents(code, reader)?),
            0xc0 | 0xd0 => Self::List(Items::read(code, reader)?),
            0xc1 | 0xd1 => Self::Map(Items::read(code, reader)?),
            0xe0 | 0xf0 => Self::Array(Items::read(code, reader)?),
            other => return Err(Invalid::UnknownType(other)),
        })
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.as_bytes())
    }
}

/// A value with a descriptor in front, which says what it stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Described<'a> {
    pub(super) descriptor: &'a [u8],
    pub(super) value: &'a [u8],
}

impl<'a> Described<'a> {
    /// A code or a symbol.
    #[inline]
    pub fn descriptor(self) -> Value<'a> {
        match *self.descriptor {
            [0x53, code] => Value::U64(code.into()),
            _ => Value::read(&mut Reader(self.descriptor)).unwrap_or_default(),
        }
    }

    /// What is described.
    #[inline]
    pub fn value(self) -> Value<'a> {
        Value::read(&mut Reader(self.value)).unwrap_or_default()
    }

    #[inline(always)]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Invalid> {
        Ok(Self { descriptor: skip(reader)?, value: skip(reader)? })
    }
}

/// The items of a list or array, or a map's keys and values in turn. They end early at a fault,
/// which [`super::check`] would have found.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Items<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) count: u32,
    /// The constructor that an array's items share. Its descriptor, if any, is not kept.
    pub(super) shared: Option<u8>,
}

impl<'a> Items<'a> {
    /// How many there are still to come.
    #[inline]
    pub fn remaining(&self) -> u32 {
        self.count
    }

    /// The next item of a list of fields, in which those left off the end are null.
    #[inline(always)]
    pub fn field(&mut self) -> Result<Value<'a>, Invalid> {
        if self.count == 0 {
            return Ok(Value::Null);
        }
        let mut reader = Reader(self.bytes);
        let code = self.shared.map_or_else(|| reader.u8(), Ok)?;
        let value = Value::read_as(code, &mut reader)?;
        (self.bytes, self.count) = (reader.0, self.count - 1);
        Ok(value)
    }

    /// The next item of a list or map as it is encoded.
    pub fn next_encoded(&mut self) -> Option<&'a [u8]> {
        let (count, mut reader) = (self.count.checked_sub(1)?, Reader(self.bytes));
        let encoded = skip(&mut reader).ok()?;
        (self.bytes, self.count) = (reader.0, count);
        Some(encoded)
    }

    /// A map's keys with their values.
    pub fn pairs(mut self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        std::iter::from_fn(move || Some((self.next()?, self.next()?)))
    }

    /// A map's first value under a string or symbol.
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.pairs().find(|(key, _)| key.as_text() == Some(name.as_ref())).map(|(_, value)| value)
    }

    #[inline]
    fn read(code: u8, reader: &mut Reader<'a>) -> Result<Self, Invalid> {
        let mut inside = Reader(contents(code, reader)?);
        let count = if code & 0x10 == 0 { inside.u8()?.into() } else { inside.u32()? };
        let mut shared = None;
        // Some clients give an empty array no constructor.
        if code >= 0xe0 && (count > 0 || !inside.0.is_empty()) {
            while *shared.insert(inside.u8()?) == DESCRIBED {
                let descriptor = inside.u8()?;
                if !matches!(descriptor, 0x44 | 0x53 | 0x80 | 0xa1 | 0xa3 | 0xb1 | 0xb3) {
                    return Err(Invalid::UnknownType(descriptor));
                }
                contents(descriptor, &mut inside)?;
            }
        }
        Ok(Self { bytes: inside.0, count, shared })
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        if self.count == 0 { None } else { self.field().ok() }
    }
}

/// Takes one value off the front, and returns it as it is encoded.
#[inline(always)]
fn skip<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Invalid> {
    let (start, mut missing) = (reader.0, 1usize);
    while missing > 0 {
        match reader.u8()? {
            DESCRIBED => missing += 1,
            code => missing -= contents(code, reader).map(|_| 1)?,
        }
    }
    Ok(&start[..start.len() - reader.0.len()])
}

/// What follows a constructor, whose high bits tell the width or where to find it.
#[inline]
pub(super) fn contents<'a>(code: u8, reader: &mut Reader<'a>) -> Result<&'a [u8], Invalid> {
    Ok(match code >> 4 {
        0x4 => &[],
        width @ 0x5..=0x9 => reader.take(1 << (width - 5))?,
        0xa | 0xc | 0xe => reader.short_bytes()?,
        0xb | 0xd | 0xf => reader.long_bytes()?,
        _ => return Err(Invalid::UnknownType(code)),
    })
}
