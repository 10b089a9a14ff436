//! A frame's headers, read in place.

use std::borrow::Cow;

use memchr::memchr;

/// The header lines of a frame that the decoder has checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Headers<'a> {
    pub(super) lines: &'a [u8],
    pub(super) is_escaped: bool,
    pub(super) is_padded: bool,
}

impl<'a> Headers<'a> {
    /// The same headers as STOMP 1.0 reads them, without the spaces after each colon.
    pub(crate) fn unpadded(self) -> Self {
        Self { is_padded: true, ..self }
    }

    /// The value of the first header of that name, which must need no escape.
    #[inline]
    pub(crate) fn get(self, name: &str) -> Option<Cow<'a, [u8]>> {
        let (_, value) = self.as_sent().find(|(other, _)| *other == name.as_bytes())?;
        Some(if self.is_escaped { unescape(value).collect() } else { Cow::Borrowed(value) })
    }

    /// [`Self::get`], with bytes that are not UTF-8 replaced.
    pub(crate) fn text(self, name: &str) -> Option<String> {
        self.get(name).map(|value| String::from_utf8_lossy(&value).into_owned())
    }

    /// The value of a header that says `true` or `false`.
    pub(crate) fn flag(self, name: &str) -> Option<bool> {
        parse_flag(&self.get(name)?)
    }

    /// Every name and value in order. Those with escapes are resolved into `scratch`.
    #[inline]
    pub(crate) fn iter(
        self,
        scratch: &'a mut Vec<u8>,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        if self.is_escaped {
            scratch.resize(self.lines.len(), 0);
        }
        let mut free = scratch.as_mut_slice();
        let mut resolve = move |text: &'a [u8]| -> &'a [u8] {
            if !self.is_escaped {
                return text;
            }
            let len = unescape(text).zip(free.iter_mut()).map(|(byte, slot)| *slot = byte).count();
            let resolved;
            (resolved, free) = std::mem::take(&mut free).split_at_mut(len);
            resolved
        };
        self.as_sent().map(move |(name, value)| (resolve(name), resolve(value)))
    }

    #[inline]
    fn as_sent(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut rest = self.lines;
        std::iter::from_fn(move || {
            let line;
            (line, rest) = split_line(rest)?;
            let colon = line.iter().position(|byte| *byte == b':')?;
            let (name, value) = (&line[..colon], &line[colon + 1..]);
            Some((name, if self.is_padded { value.trim_ascii_start() } else { value }))
        })
    }
}

/// What the backslashes in header lines amount to.
pub(super) enum Escapes {
    None,
    Valid,
    Invalid,
}

impl Escapes {
    #[inline]
    pub(super) fn of(mut lines: &[u8]) -> Self {
        let mut found = Self::None;
        while let Some(at) = memchr(b'\\', lines) {
            let [b'n' | b'r' | b'c' | b'\\', rest @ ..] = &lines[at + 1..] else {
                return Self::Invalid;
            };
            (lines, found) = (rest, Self::Valid);
        }
        found
    }
}

/// The first line without its end, and what follows it.
#[inline]
pub(super) fn split_line(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = memchr(b'\n', input)?;
    let line = &input[..end];
    Some((line.strip_suffix(b"\r").unwrap_or(line), &input[end + 1..]))
}

/// A whole number, with any spaces around it.
#[inline]
pub(crate) fn parse_number(text: &[u8]) -> Option<u64> {
    let digits = Some(text.trim_ascii()).filter(|digits| !digits.is_empty())?;
    digits.iter().try_fold(0u64, |number, digit| {
        number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
    })
}

/// Python clients write booleans with a capital.
#[inline]
pub(crate) fn parse_flag(text: &[u8]) -> Option<bool> {
    match text {
        b"true" | b"True" => Some(true),
        b"false" | b"False" => Some(false),
        _ => None,
    }
}

fn unescape(text: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = text.iter().copied();
    std::iter::from_fn(move || {
        Some(match bytes.next()? {
            b'\\' => match bytes.next()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b'c' => b':',
                other => other,
            },
            other => other,
        })
    })
}
