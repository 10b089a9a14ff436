//! Writes values, each in its shortest form.

use super::value::DESCRIBED;
use super::{Items, Value};
use crate::wire::put_long;

const LIST: u8 = 0xc0;
const MAP: u8 = 0xc1;
const ARRAY: u8 = 0xe0;
/// Turns a constructor with lengths of one byte into that with lengths of four.
const WIDE: u8 = 0x10;

/// Appends values to a buffer, and counts them for the list or map around them.
pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    count: u32,
}

impl<'a> Encoder<'a> {
    /// Writes behind what `out` holds.
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, count: 0 }
    }

    /// Writes one value.
    #[inline(always)]
    pub fn value<'v>(&mut self, value: impl Into<Value<'v>>) {
        match value.into() {
            Value::Null => self.fixed(0x40, []),
            Value::Bool(value) => self.fixed(if value { 0x41 } else { 0x42 }, []),
            Value::U8(n) => self.fixed(0x50, [n]),
            Value::U16(n) => self.fixed(0x60, n.to_be_bytes()),
            Value::U32(0) => self.fixed(0x43, []),
            Value::U32(n @ ..=255) => self.fixed(0x52, [n as u8]),
            Value::U32(n) => self.fixed(0x70, n.to_be_bytes()),
            Value::U64(0) => self.fixed(0x44, []),
            Value::U64(n @ ..=255) => self.fixed(0x53, [n as u8]),
            Value::U64(n) => self.fixed(0x80, n.to_be_bytes()),
            Value::I8(n) => self.fixed(0x51, n.to_be_bytes()),
            Value::I16(n) => self.fixed(0x61, n.to_be_bytes()),
            Value::I32(n @ -128..=127) => self.fixed(0x54, [n as u8]),
            Value::I32(n) => self.fixed(0x71, n.to_be_bytes()),
            Value::I64(n @ -128..=127) => self.fixed(0x55, [n as u8]),
            Value::I64(n) => self.fixed(0x81, n.to_be_bytes()),
            Value::F32(n) => self.fixed(0x72, n.to_be_bytes()),
            Value::F64(n) => self.fixed(0x82, n.to_be_bytes()),
            Value::Char(n) => self.fixed(0x73, n.to_be_bytes()),
            Value::Timestamp(n) => self.fixed(0x83, n.to_be_bytes()),
            Value::Uuid(bytes) => self.fixed(0x98, bytes),
            Value::Decimal(bytes) => {
                self.fixed(0x74 + 0x10 * (bytes.len() / 8) as u8, []);
                self.out.extend_from_slice(bytes);
            }
            Value::Binary(bytes) => self.sized(0xa0, bytes),
            Value::String(bytes) => self.sized(0xa1, bytes),
            Value::Symbol(bytes) => self.sized(0xa3, bytes),
            Value::List(items) => self.items(LIST, items),
            Value::Map(items) => self.items(MAP, items),
            Value::Array(items) => self.items(ARRAY, items),
            Value::Described(it) => self.encoded(&[&[DESCRIBED], it.descriptor, it.value].concat()),
        }
    }

    /// Writes a symbol, which is what most keys are.
    #[inline]
    pub fn symbol(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        self.sized(0xa3, name.as_ref());
        self
    }

    /// Writes one value that is encoded already.
    #[inline]
    pub fn encoded(&mut self, value: &[u8]) {
        self.out.extend_from_slice(value);
        self.count += 1;
    }

    /// Writes the descriptor of the next value.
    #[inline]
    pub fn described(&mut self, code: u8) -> &mut Self {
        self.out.extend_from_slice(&[DESCRIBED, 0x53, code]);
        self
    }

    /// Writes a list of what `fill` writes.
    #[inline]
    pub fn list(&mut self, fill: impl FnOnce(&mut Encoder<'_>)) {
        self.compound(LIST, fill);
    }

    /// Writes a map of the keys and values that `fill` writes in turn.
    #[inline]
    pub fn map(&mut self, fill: impl FnOnce(&mut Encoder<'_>)) {
        self.compound(MAP, fill);
    }

    /// Writes a list of fields, without the nulls at its end.
    #[inline]
    pub fn fields(&mut self, fields: &[Value<'_>]) {
        let len = fields.iter().rposition(|it| !matches!(it, Value::Null)).map_or(0, |at| at + 1);
        self.list(|list| fields[..len].iter().for_each(|field| list.value(*field)));
    }

    /// Writes an array of strings.
    pub fn strings<'s>(&mut self, strings: impl Iterator<Item = &'s [u8]>) {
        self.compound(ARRAY, |array| {
            array.out.push(0xa1 | WIDE);
            array.count = strings.map(|string| put_long(array.out, string)).count() as u32;
        });
    }

    /// Writes an array with a map for each of `items`.
    pub fn maps<T>(&mut self, items: impl Iterator<Item = T>, fill: impl Fn(&mut Encoder<'_>, T)) {
        self.compound(ARRAY, |array| {
            array.out.push(MAP | WIDE);
            for item in items {
                let mut bytes = vec![0; 4];
                let mut map = Encoder::new(&mut bytes);
                fill(&mut map, item);
                let count = map.count.to_be_bytes();
                bytes[..4].copy_from_slice(&count);
                put_long(array.out, &bytes);
                array.count += 1;
            }
        });
    }

    /// Writes all of a binary but its bytes, which the caller appends.
    #[inline]
    pub fn binary_prefix(&mut self, len: usize) {
        self.prefix(0xa0, len);
    }

    #[inline]
    fn fixed<const N: usize>(&mut self, code: u8, bytes: [u8; N]) {
        self.out.push(code);
        self.encoded(&bytes);
    }

    #[inline]
    fn prefix(&mut self, code: u8, len: usize) {
        match u8::try_from(len) {
            Ok(len) => self.encoded(&[code, len]),
            Err(_) => self.fixed(code | WIDE, (len as u32).to_be_bytes()),
        }
    }

    #[inline]
    fn sized(&mut self, code: u8, bytes: &[u8]) {
        self.prefix(code, bytes.len());
        self.out.extend_from_slice(bytes);
    }

    fn items(&mut self, code: u8, items: Items<'_>) {
        self.compound(code, |inside| {
            inside.out.extend((code == ARRAY).then(|| items.shared.unwrap_or(0x40)));
            inside.out.extend_from_slice(items.bytes);
            inside.count = items.count;
        });
    }

    /// Most are small, so it leaves room for the short form and makes more if it must.
    #[inline]
    fn compound(&mut self, code: u8, fill: impl FnOnce(&mut Encoder<'_>)) {
        let start = self.out.len();
        self.encoded(&[code, 0, 0]);
        let mut inside = Encoder::new(self.out);
        fill(&mut inside);
        let (count, len) = (inside.count, self.out.len() - start - 3);
        if let (Ok(size), Ok(count)) = (u8::try_from(len + 1), u8::try_from(count)) {
            self.out[start + 1..start + 3].copy_from_slice(&[size, count]);
        } else {
            let lengths = [(len as u32 + 4).to_be_bytes(), count.to_be_bytes()];
            self.out[start] |= WIDE;
            self.out.splice(start + 1..start + 3, lengths.into_iter().flatten());
        }
    }
}
