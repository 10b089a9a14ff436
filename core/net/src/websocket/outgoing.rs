//! Puts WebSocket headers on what is sent.

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

/// Makes a message of each run of `bytes` up to one of `ends`. They move apart within the buffer,
/// from the last to the first, to let the headers in.
pub(super) fn wrap(bytes: &mut Vec<u8>, ends: &[usize], prefer_text: bool) {
    let header_len = |len: usize| FrameHeader::default().len(len as u64);
    let payloads = (0..ends.len()).map(|n| n.checked_sub(1).map_or(0, |n| ends[n])..ends[n]);
    let is_ascii = prefer_text && bytes.is_ascii();
    let mut at = payloads.clone().map(|it| header_len(it.len()) + it.len()).sum();
    bytes.resize(at, 0);
    for payload in payloads.rev() {
        let is_text = is_ascii || (prefer_text && str::from_utf8(&bytes[payload.clone()]).is_ok());
        let len = payload.len();
        bytes.copy_within(payload, at - len);
        at -= header_len(len) + len;
        let opcode = OpCode::Data(if is_text { Data::Text } else { Data::Binary });
        let header = FrameHeader { opcode, ..FrameHeader::default() };
        header.format(len as u64, &mut &mut bytes[at..]).expect("room was made for it");
    }
}

pub(super) fn put_control(out: &mut Vec<u8>, control: Control, payload: &[u8]) {
    let header = FrameHeader { opcode: OpCode::Control(control), ..FrameHeader::default() };
    header.format(payload.len() as u64, out).expect("a vector takes every write");
    out.extend_from_slice(payload);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_payload_gets_the_header_for_its_length_and_content() {
        let (medium, large) = (&[b'm'; 126][..], &[b'l'; 1 << 16][..]);
        let mut bytes = [b"a", medium, b"\xff", large].concat();
        wrap(&mut bytes, &[1, 127, 128, 128 + large.len()], true);
        let headed: [&[u8]; 5] = [
            b"\x81\x01a\x81\x7e\0\x7e",
            medium,
            b"\x82\x01\xff",
            b"\x81\x7f\0\0\0\0\0\x01\0\0",
            large,
        ];
        assert_eq!(bytes, headed.concat());
    }
}
