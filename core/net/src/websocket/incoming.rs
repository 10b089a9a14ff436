//! Turns a client's WebSocket frames into the bytes that they carry.
//!
//! tungstenite reserves a frame's declared length at once, and its buffer never shrinks. So it is
//! shown only frames that have arrived whole, and it is dropped whenever it holds nothing.

use std::io::{self, Cursor, Read, Write};

use bytes::Bytes;
use tokio::io::ReadBuf;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, OpCode};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig, WebSocketContext};
use tokio_tungstenite::tungstenite::{Error, Message};

/// tungstenite zeroes this much before each read, so its buffer is made to fit the batch.
const MIN_READ_BYTES: usize = 1 << 10;
const MAX_READ_BYTES: usize = 32 << 10;

pub(super) struct Incoming {
    max_message_bytes: usize,
    /// As they came from the socket. tungstenite has taken the first `taken` of them, and whole
    /// frames end at `whole`.
    bytes: Vec<u8>,
    taken: usize,
    whole: usize,
    /// The last whole frame of data was not the last of its message.
    awaits_fragment: bool,
    decoder: Option<Box<WebSocketContext>>,
    /// The part of a message that did not fit the last read.
    unread: Bytes,
    /// The status to close with, once the client has closed or broken the protocol.
    end: Option<CloseCode>,
}

impl Incoming {
    pub(super) fn new(max_message_bytes: usize) -> Self {
        Self {
            max_message_bytes,
            bytes: Vec::new(),
            taken: 0,
            whole: 0,
            awaits_fragment: false,
            decoder: None,
            unread: Bytes::new(),
            end: None,
        }
    }

    pub(super) fn end(&self) -> Option<CloseCode> {
        self.end
    }

    pub(super) fn push(&mut self, arrived: &[u8]) {
        self.bytes.extend_from_slice(arrived);
        loop {
            let mut cursor = Cursor::new(&self.bytes[self.whole..]);
            let (header, len) = match FrameHeader::parse(&mut cursor) {
                Ok(None) => return,
                Ok(Some((header, len))) if len <= self.max_message_bytes as u64 => (header, len),
                // tungstenite refuses this frame as soon as it sees the header.
                _ => return self.whole = self.bytes.len(),
            };
            let payload_at = self.whole + cursor.position() as usize;
            if len as usize > self.bytes.len() - payload_at {
                return;
            }
            self.whole = payload_at + len as usize;
            if let OpCode::Data(_) = header.opcode {
                self.awaits_fragment = !header.is_final;
            }
        }
    }

    /// Fills `buffer` with as much as has arrived, and appends the answers to pings to `replies`.
    pub(super) fn unwrap(&mut self, buffer: &mut ReadBuf<'_>, replies: &mut Vec<u8>) {
        let mut message = std::mem::take(&mut self.unread);
        while message.len() <= buffer.remaining() {
            buffer.put_slice(&message);
            drop(message);
            let Some(next) = self.next_message(replies) else { return };
            message = next;
        }
        buffer.put_slice(&message.split_to(buffer.remaining()));
        self.unread = message;
    }

    fn next_message(&mut self, replies: &mut Vec<u8>) -> Option<Bytes> {
        if self.end.is_some() || (self.decoder.is_none() && self.whole == 0) {
            return None;
        }
        let decoder = self.decoder.get_or_insert_with(|| {
            let config = WebSocketConfig::default()
                .read_buffer_size(self.whole.clamp(MIN_READ_BYTES, MAX_READ_BYTES))
                .max_frame_size(Some(self.max_message_bytes))
                .max_message_size(Some(self.max_message_bytes));
            Box::new(WebSocketContext::new(Role::Server, Some(config)))
        });
        let mut pipe = Pipe { input: &self.bytes[self.taken..self.whole], output: replies };
        let read = loop {
            match decoder.read(&mut pipe) {
                Ok(Message::Ping(_) | Message::Pong(_)) => {}
                other => break other,
            }
        };
        self.taken = self.whole - pipe.input.len();
        match read {
            Ok(Message::Close(_)) => self.end = Some(CloseCode::Normal),
            Ok(message) => return Some(message.into_data()),
            Err(Error::Io(_)) => self.release(),
            Err(error) => {
                tracing::debug!("a WebSocket failed: {error}");
                self.end = Some(match error {
                    Error::Capacity(_) => CloseCode::Size,
                    Error::Utf8(_) => CloseCode::Invalid,
                    _ => CloseCode::Protocol,
                });
            }
        }
        None
    }

    /// Keeps only what is unfinished, once every whole frame is used up.
    fn release(&mut self) {
        if self.whole > 0 {
            self.bytes = self.bytes[self.whole..].to_vec();
            (self.taken, self.whole) = (0, 0);
        }
        if !self.awaits_fragment {
            self.decoder = None;
        }
    }
}

/// Stands in for the socket. Its only error is that the input has run out.
struct Pipe<'a> {
    input: &'a [u8],
    output: &'a mut Vec<u8>,
}

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input.is_empty() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.input.read(buffer)
    }
}

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;

    use super::*;

    const LIMIT: usize = 1 << 20;
    const FINAL: u8 = 0x80;
    const CONTINUATION: u8 = 0;
    const TEXT: u8 = 1;
    const BINARY: u8 = 2;
    const CLOSE: u8 = 8;
    const PING: u8 = 9;

    fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
        let (is_final, opcode) = (first & FINAL != 0, OpCode::from(first & !FINAL));
        let header = FrameHeader { is_final, opcode, mask: Some(*b"mask"), ..Default::default() };
        let mut bytes = Vec::new();
        Frame::from_payload(header, payload.to_vec().into()).format(&mut bytes).unwrap();
        bytes
    }

    /// What the parts carry and what is replied, read through a small buffer.
    fn feed<'a>(incoming: &mut Incoming, parts: impl Iterator<Item = &'a [u8]>) -> [Vec<u8>; 2] {
        let (mut carried, mut replies, mut space) = (Vec::new(), Vec::new(), [0; 100]);
        for part in parts {
            incoming.push(part);
            loop {
                let mut buffer = ReadBuf::new(&mut space);
                incoming.unwrap(&mut buffer, &mut replies);
                carried.extend_from_slice(buffer.filled());
                if buffer.filled().is_empty() {
                    break;
                }
            }
        }
        [carried, replies]
    }

    #[test]
    fn fragments_and_pings_read_the_same_wherever_the_input_is_split() {
        let input = [
            frame(TEXT, b"\xc3"),
            frame(FINAL | PING, b"?"),
            frame(FINAL | CONTINUATION, b"\xa9"),
            frame(FINAL | BINARY, b""),
            frame(FINAL | BINARY, &[7; 300]),
            frame(FINAL | CLOSE, b""),
            frame(FINAL | TEXT, b"too late"),
        ]
        .concat();
        let expected = [["é".as_bytes(), &[7; 300]].concat(), b"\x8a\x01?".to_vec()];
        for step in 1..=input.len() {
            let mut incoming = Incoming::new(LIMIT);
            assert_eq!(feed(&mut incoming, input.chunks(step)), expected, "{step} at a time");
            assert_eq!(incoming.end(), Some(CloseCode::Normal));
        }
    }

    #[test]
    fn memory_follows_what_has_arrived_and_is_given_back() {
        let (mut incoming, input) = (Incoming::new(LIMIT), frame(FINAL | BINARY, &vec![1; LIMIT]));
        feed(&mut incoming, [&input[..50]].into_iter());
        assert!(incoming.decoder.is_none() && incoming.bytes.capacity() < 200);

        assert_eq!(feed(&mut incoming, input[50..].chunks(9999))[0].len(), LIMIT);
        assert!(incoming.decoder.is_none() && incoming.bytes.capacity() == 0);
    }

    #[test]
    fn a_fault_ends_the_input_with_its_status() {
        let half = vec![0; LIMIT / 2 + 1];
        for (input, status) in [
            (frame(FINAL | BINARY, &vec![0; LIMIT + 1])[..14].to_vec(), CloseCode::Size),
            ([frame(BINARY, &half), frame(CONTINUATION, &half)].concat(), CloseCode::Size),
            (frame(FINAL | TEXT, b"\xff"), CloseCode::Invalid),
            (frame(FINAL | CONTINUATION, b"x"), CloseCode::Protocol),
            (b"\x83\x80mask".to_vec(), CloseCode::Protocol),
            (b"\x81\x08unmasked".to_vec(), CloseCode::Protocol),
        ] {
            let mut incoming = Incoming::new(LIMIT);
            let parts = [frame(FINAL | TEXT, b"before"), input].concat();
            assert_eq!(feed(&mut incoming, [&parts[..]].into_iter())[0], b"before");
            assert_eq!(incoming.end(), Some(status));
        }
    }
}
