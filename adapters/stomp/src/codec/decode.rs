//! Finds frames in a client's input, and borrows their parts from it.

use std::fmt;

use memchr::memchr;

use super::headers::{Escapes, Headers, parse_number, split_line};

/// The limit on a frame's command and headers together.
pub(crate) const MAX_HEAD_BYTES: usize = 64 << 10;

/// Keeps the search for repeated names cheap.
pub(super) const MAX_HEADERS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Connect,
    Send,
    Subscribe,
    Unsubscribe,
    Ack,
    Nack,
    Begin,
    Commit,
    Abort,
    Disconnect,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) command: Command,
    /// The command as it was sent.
    pub(crate) name: &'a [u8],
    pub(crate) headers: Headers<'a>,
    pub(crate) body: &'a [u8],
}

/// A frame that outlives the input, to wait for the broker.
pub(crate) struct OwnedFrame {
    command: Command,
    name: Box<[u8]>,
    lines: Box<[u8]>,
    is_escaped: bool,
    is_padded: bool,
    body: Box<[u8]>,
}

/// Input after which frames can no longer be told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Malformed {
    HeadTooLarge,
    FrameTooLarge { limit: usize },
    TooManyHeaders,
    NoColon,
    UnknownEscape,
    InvalidLength,
    WrongLength,
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// How much of an unfinished body is known to hold no NUL, so that it is searched only once.
    searched: usize,
}

impl Decoder {
    /// Takes heart-beats and then one frame off the front of `input`. An incomplete frame is left
    /// there, and must come again.
    #[inline]
    pub(crate) fn decode<'a>(
        &mut self,
        input: &mut &'a [u8],
        limit: usize,
    ) -> Result<Option<Frame<'a>>, Malformed> {
        while let [b'\n' | b'\r' | 0, rest @ ..] = input {
            *input = rest;
        }
        let too_large = Malformed::FrameTooLarge { limit };
        let window = &input[..input.len().min(limit)];
        let incomplete = if window.len() < limit { Ok(None) } else { Err(too_large) };

        let Some(head) = Head::parse(&window[..window.len().min(MAX_HEAD_BYTES)])? else {
            return if window.len() < MAX_HEAD_BYTES {
                incomplete
            } else {
                Err(Malformed::HeadTooLarge)
            };
        };
        let rest = &window[head.len..];
        let body_len = match head.content_length {
            Some(declared) if declared >= limit - head.len => return Err(too_large),
            Some(declared) => declared,
            None => self.find_nul(rest),
        };
        match rest.get(body_len) {
            None => return incomplete,
            Some(0) => *input = &input[head.len + body_len + 1..],
            Some(_) => return Err(Malformed::WrongLength),
        }
        let Head { command, name, lines, .. } = head;
        let is_escaped = match Escapes::of(lines) {
            Escapes::None => false,
            Escapes::Valid => true,
            // The specification has no escapes in CONNECT, and RabbitMQ does. This takes both.
            Escapes::Invalid if command == Command::Connect => false,
            Escapes::Invalid => return Err(Malformed::UnknownEscape),
        };
        let headers = Headers { lines, is_escaped, is_padded: false };
        Ok(Some(Frame { command, name, headers, body: &rest[..body_len] }))
    }

    /// The length of `body` if it has no NUL yet.
    #[inline]
    fn find_nul(&mut self, body: &[u8]) -> usize {
        let from = std::mem::take(&mut self.searched);
        let found = memchr(0, &body[from..]).map(|at| from + at);
        found.unwrap_or_else(|| {
            self.searched = body.len();
            body.len()
        })
    }
}

/// All that comes before the body.
struct Head<'a> {
    command: Command,
    name: &'a [u8],
    lines: &'a [u8],
    content_length: Option<usize>,
    len: usize,
}

impl<'a> Head<'a> {
    #[inline]
    fn parse(input: &'a [u8]) -> Result<Option<Self>, Malformed> {
        let Some((name, lines)) = split_line(input) else { return Ok(None) };
        let command = Command::named(name);
        let (mut rest, mut content_length) = (lines, None);
        for _ in 0..=MAX_HEADERS {
            let Some((line, after)) = split_line(rest) else { return Ok(None) };
            if line.is_empty() {
                let (lines, len) = (&lines[..lines.len() - rest.len()], input.len() - after.len());
                return Ok(Some(Self { command, name, lines, content_length, len }));
            }
            match line.strip_prefix(b"content-length:") {
                // Only SEND has a body, and RabbitMQ ignores the header elsewhere.
                Some(value) if command == Command::Send && content_length.is_none() => {
                    let declared = parse_number(value).and_then(|it| it.try_into().ok());
                    content_length = Some(declared.ok_or(Malformed::InvalidLength)?);
                }
                None if !line.contains(&b':') => return Err(Malformed::NoColon),
                _ => {}
            }
            rest = after;
        }
        Err(Malformed::TooManyHeaders)
    }
}

impl Command {
    #[inline]
    fn named(name: &[u8]) -> Self {
        match name {
            b"SEND" => Self::Send,
            b"ACK" => Self::Ack,
            b"NACK" => Self::Nack,
            b"CONNECT" | b"STOMP" => Self::Connect,
            b"SUBSCRIBE" => Self::Subscribe,
            b"UNSUBSCRIBE" => Self::Unsubscribe,
            b"BEGIN" => Self::Begin,
            b"COMMIT" => Self::Commit,
            b"ABORT" => Self::Abort,
            b"DISCONNECT" => Self::Disconnect,
            _ => Self::Unknown,
        }
    }
}

impl From<Frame<'_>> for OwnedFrame {
    fn from(Frame { command, name, headers, body }: Frame<'_>) -> Self {
        let Headers { lines, is_escaped, is_padded } = headers;
        let (name, lines, body) = (name.into(), lines.into(), body.into());
        Self { command, name, lines, is_escaped, is_padded, body }
    }
}

impl OwnedFrame {
    pub(crate) fn as_frame(&self) -> Frame<'_> {
        let Self { command, ref name, ref lines, is_escaped, is_padded, ref body } = *self;
        Frame { command, name, headers: Headers { lines, is_escaped, is_padded }, body }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HeadTooLarge => write!(f, "The headers are larger than {MAX_HEAD_BYTES} bytes"),
            Self::FrameTooLarge { limit } => write!(f, "The frame is larger than {limit} bytes"),
            Self::TooManyHeaders => write!(f, "The frame has more than {MAX_HEADERS} headers"),
            Self::NoColon => f.write_str("A header has no colon"),
            Self::UnknownEscape => f.write_str(r"A header has an escape other than \n \r \c \\"),
            Self::InvalidLength => f.write_str("The content-length is not a number"),
            Self::WrongLength => f.write_str("The body does not end where content-length says"),
        }
    }
}
