//! Big-endian primitives, as every protocol here writes them.

/// Bytes that do not follow their encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// A length points past the end.
    #[error("a field runs past the end of its frame")]
    Truncated,
    /// Bytes follow the last field.
    #[error("bytes follow the last field")]
    TrailingBytes,
    /// A name is not text.
    #[error("a string is not UTF-8, or holds a character that it may not")]
    NotUtf8,
    /// A field table holds a type that AMQP does not define.
    #[error("a table has a field of the unknown type {0:#04x}")]
    UnknownFieldType(u8),
    /// A list holds a property that MQTT does not let a client send.
    #[error("{0:#04x} is not a known property")]
    UnknownProperty(u8),
    /// A variable-length number does not end.
    #[error("a length or number takes more than four bytes")]
    EndlessNumber,
    /// A field table passes [`crate::table::MAX_DEPTH`].
    #[error("tables and arrays are nested more than {} deep", crate::table::MAX_DEPTH)]
    TooDeep,
}

/// Takes fields off the front of a slice, by borrowing.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// The next `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..len).ok_or(Malformed::Truncated)
    }

    /// The next `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    /// One byte.
    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    /// Two bytes.
    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    /// Four bytes.
    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    /// Eight bytes.
    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    /// Bytes behind a length of one byte.
    #[inline]
    pub fn short_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.u8()?;
        self.take(len.into())
    }

    /// Text behind a length of one byte.
    #[inline]
    pub fn short_text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.short_bytes()?).map_err(|_| Malformed::NotUtf8)
    }

    /// Bytes behind a length of four bytes.
    #[inline]
    pub fn long_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.u32()?;
        self.take(len as usize)
    }

    /// Checks that nothing is left.
    #[inline]
    pub fn finish(self) -> Result<(), Malformed> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed::TrailingBytes) }
    }
}

/// Equality for names that are often empty. With AVX-512, `memcmp` takes over 100 ns on the
/// dangling pointer of an empty slice.
#[inline]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

/// The longest start of `bytes` that a one-byte length can count, cut between UTF-8 characters.
#[inline]
pub fn cut_short(bytes: &[u8]) -> &[u8] {
    const MAX: usize = u8::MAX as usize;
    if bytes.len() <= MAX {
        return bytes;
    }
    let starts_character = |at: &usize| bytes[*at] & 0xC0 != 0x80;
    &bytes[..(MAX - 3..=MAX).rfind(starts_character).unwrap_or(MAX)]
}

/// Writes [`cut_short`] of `bytes` behind a length of one byte.
#[inline]
pub fn put_short(out: &mut Vec<u8>, bytes: &[u8]) {
    let bytes = cut_short(bytes);
    out.push(bytes.len() as u8);
    out.extend_from_slice(bytes);
}

/// Writes `bytes` behind a length of four bytes.
#[inline]
pub fn put_long(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(cut_short("é".repeat(200).as_bytes()), "é".repeat(127).as_bytes());
        assert_eq!(cut_short(&[b'a'; 256]).len(), 255);
        assert_eq!(cut_short(&[0x80; 300]).len(), 255);
    }
}
