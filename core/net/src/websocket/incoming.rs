//! Turns a client's WebSocket frames into the bytes that they carry, where they were read.
//!
//! tungstenite reads the headers. Its own reader would reserve each frame's declared length and
//! copy every message twice, whereas a protocol needs no whole messages: it takes payloads as they
//! arrive.

use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::outgoing::put_control;
use super::text::TextCheck;

const MAX_CONTROL_BYTES: u64 = 125;

pub(super) struct Incoming {
    max_message_bytes: usize,
    /// The start of a header or of a control frame.
    unfinished: Vec<u8>,
    /// The message that has begun and not ended.
    message: Option<Message>,
    /// The status to close with, once the client has closed or broken the protocol.
    end: Option<CloseCode>,
}

struct Message {
    /// The length of its frames so far.
    len: usize,
    text: Option<TextCheck>,
    /// What the latest frame has yet to bring, and the mask from there on.
    awaited: usize,
    mask: [u8; 4],
    is_final: bool,
}

impl Incoming {
    pub(super) fn new(max_message_bytes: usize) -> Self {
        Self { max_message_bytes, unfinished: Vec::new(), message: None, end: None }
    }

    pub(super) fn end(&self) -> Option<CloseCode> {
        self.end
    }

    /// What the next input must start with.
    pub(super) fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    /// Moves what the frames in `bytes` carry to its front, and returns the length of that. The
    /// answers to pings are appended to `replies`.
    pub(super) fn unwrap(&mut self, bytes: &mut [u8], replies: &mut Vec<u8>) -> usize {
        let (mut carried, mut at) = (0, 0);
        while self.end.is_none() {
            if let Some(message) = &mut self.message {
                let len = message.awaited.min(bytes.len() - at);
                bytes.copy_within(at..at + len, carried);
                if !message.take(&mut bytes[carried..carried + len]) {
                    self.end = Some(CloseCode::Invalid);
                    break;
                }
                (carried, at) = (carried + len, at + len);
                self.message.take_if(|message| message.is_complete());
            }
            match self.start_frame(&mut bytes[at..], replies) {
                Ok(Some(taken)) => at += taken,
                Ok(None) => break,
                Err(status) => self.end = Some(status),
            }
        }
        self.unfinished = if self.end.is_none() { bytes[at..].to_vec() } else { Vec::new() };
        carried
    }

    /// Takes the header of a data frame or all of a control frame, if `bytes` has it.
    #[inline]
    fn start_frame(
        &mut self,
        bytes: &mut [u8],
        replies: &mut Vec<u8>,
    ) -> Result<Option<usize>, CloseCode> {
        let mut cursor = Cursor::new(&*bytes);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| CloseCode::Protocol)?;
        let Some((FrameHeader { is_final, rsv1, rsv2, rsv3, opcode, mask }, len)) = parsed else {
            return Ok(None);
        };
        let header_len = cursor.position() as usize;
        let mask = mask.filter(|_| !(rsv1 || rsv2 || rsv3)).ok_or(CloseCode::Protocol)?;
        let (len_before, text) = match (opcode, &mut self.message) {
            (OpCode::Data(Data::Text), None) => (0, Some(TextCheck::default())),
            (OpCode::Data(Data::Binary), None) => (0, None),
            (OpCode::Data(Data::Continue), Some(message)) => (message.len, message.text.take()),
            (OpCode::Control(control), _) if is_final && len <= MAX_CONTROL_BYTES => {
                let end = header_len + len as usize;
                let Some(payload) = bytes.get_mut(header_len..end) else { return Ok(None) };
                unmask(payload, mask);
                return answer(control, payload, replies).map(|()| Some(end));
            }
            _ => return Err(CloseCode::Protocol),
        };
        if len > (self.max_message_bytes - len_before) as u64 {
            return Err(CloseCode::Size);
        }
        let awaited = len as usize;
        self.message = Some(Message { len: len_before + awaited, text, awaited, mask, is_final });
        Ok(Some(header_len))
    }
}

impl Message {
    /// Unmasks the next part of the payload, and tells whether the message is valid so far.
    #[inline]
    fn take(&mut self, part: &mut [u8]) -> bool {
        unmask(part, self.mask);
        self.mask =
            u32::from_le_bytes(self.mask).rotate_right(part.len() as u32 % 4 * 8).to_le_bytes();
        self.awaited -= part.len();
        let is_last = self.is_complete();
        self.text.as_mut().is_none_or(|text| text.accepts(part, is_last))
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.is_final && self.awaited == 0
    }
}

fn answer(control: Control, payload: &[u8], replies: &mut Vec<u8>) -> Result<(), CloseCode> {
    match control {
        Control::Ping => put_control(replies, Control::Pong, payload),
        Control::Pong => {}
        // A status takes two bytes.
        Control::Close if payload.len() != 1 => return Err(CloseCode::Normal),
        Control::Close | Control::Reserved(_) => return Err(CloseCode::Protocol),
    }
    Ok(())
}

#[inline]
fn unmask(payload: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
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

    /// What the parts carry, and what is replied.
    fn feed<'a>(incoming: &mut Incoming, parts: impl Iterator<Item = &'a [u8]>) -> [Vec<u8>; 2] {
        let (mut carried, mut replies) = (Vec::new(), Vec::new());
        for part in parts {
            let mut bytes = [incoming.unfinished(), part].concat();
            let len = incoming.unwrap(&mut bytes, &mut replies);
            carried.extend_from_slice(&bytes[..len]);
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
    fn a_payload_is_passed_on_as_it_arrives_and_none_of_it_is_kept() {
        let (mut incoming, input) = (Incoming::new(LIMIT), frame(FINAL | BINARY, &vec![1; LIMIT]));
        assert_eq!(feed(&mut incoming, [&input[..51]].into_iter())[0], [1; 51 - 14]);
        assert_eq!(incoming.unfinished.capacity(), 0);

        assert_eq!(feed(&mut incoming, input[51..].chunks(9999))[0], vec![1; LIMIT - (51 - 14)]);
        assert!(incoming.message.is_none() && incoming.unfinished.capacity() == 0);
    }

    #[test]
    fn the_limit_covers_all_fragments_of_a_message() {
        let input = [frame(BINARY, b"123"), frame(CONTINUATION, b"45"), frame(CONTINUATION, b"6")];
        let mut incoming = Incoming::new(5);
        assert_eq!(feed(&mut incoming, input.iter().map(Vec::as_slice))[0], b"12345");
        assert_eq!(incoming.end(), Some(CloseCode::Size));
    }

    #[test]
    fn a_fault_ends_the_input_with_its_status() {
        for (input, status) in [
            (frame(FINAL | BINARY, &vec![0; LIMIT + 1])[..14].to_vec(), CloseCode::Size),
            ([frame(BINARY, b""), frame(FINAL | TEXT, b"x")].concat(), CloseCode::Protocol),
            (frame(PING, b""), CloseCode::Protocol),
            (frame(FINAL | PING, &[0; 126]), CloseCode::Protocol),
            (frame(FINAL | CLOSE, b"x"), CloseCode::Protocol),
            (b"\xc1\x80mask".to_vec(), CloseCode::Protocol),
            (frame(FINAL | TEXT, b"\xc3"), CloseCode::Invalid),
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
