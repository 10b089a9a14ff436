//! The client's side of WebSocket framing (RFC 6455).

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use bytes::{Buf, BufMut};
use memchr::memmem;

use super::{Parsed, for_each_frame};

const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
const LENGTH_IN_16_BITS: u8 = 126;
const LENGTH_IN_64_BITS: u8 = 127;

const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;

/// Fixed, so that frames can be encoded ahead; not zero, so that the broker has to unmask them.
const MASK: [u8; 4] = *b"mask";

pub fn upgrade_request(address: SocketAddr, path: &str, subprotocol: &str) -> String {
    format!(
        "GET {path} HTTP/1.1\r\nHost: {address}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\
         Sec-WebSocket-Protocol: {subprotocol}\r\n\r\n"
    )
}

pub fn parse_upgrade_response(input: &[u8]) -> Result<Parsed<()>> {
    const HEAD_END: &[u8] = b"\r\n\r\n";
    let Some(size) = memmem::find(input, HEAD_END) else { return Ok(None) };
    let head = &input[..size];
    ensure!(head.starts_with(b"HTTP/1.1 101"), "no WebSocket upgrade: {}", head.escape_ascii());
    Ok(Some(((), size + HEAD_END.len())))
}

/// One masked binary frame, which ends with its payload.
pub fn wrap(payload: &[u8]) -> Vec<u8> {
    let mut frame = vec![FINAL | BINARY];
    match u16::try_from(payload.len()) {
        Ok(length) if length < LENGTH_IN_16_BITS.into() => frame.put_u8(MASKED | length as u8),
        Ok(length) => {
            frame.put_u8(MASKED | LENGTH_IN_16_BITS);
            frame.put_u16(length);
        }
        Err(_) => {
            frame.put_u8(MASKED | LENGTH_IN_64_BITS);
            frame.put_u64(payload.len() as u64);
        }
    }
    frame.extend(MASK);
    frame.extend(payload.iter().zip(MASK.iter().cycle()).map(|(byte, mask)| byte ^ mask));
    frame
}

/// Appends the data of every complete frame in `input` to `data`, and returns the bytes used.
pub fn unwrap(input: &[u8], data: &mut Vec<u8>) -> Result<usize> {
    for_each_frame(
        input,
        |rest| Ok(parse_frame(rest)),
        |(opcode, payload)| {
            match opcode {
                CONTINUATION | TEXT | BINARY => data.extend_from_slice(payload),
                CLOSE => bail!("the broker closed the WebSocket: {}", payload.escape_ascii()),
                _ => {}
            }
            Ok(())
        },
    )
}

fn parse_frame(input: &[u8]) -> Parsed<(u8, &[u8])> {
    let (&[first, second], mut rest) = input.split_first_chunk()?;
    let length = match second {
        LENGTH_IN_16_BITS => rest.try_get_u16().ok()?.into(),
        LENGTH_IN_64_BITS => rest.try_get_u64().ok()? as usize,
        length => length.into(),
    };
    let payload = rest.get(..length)?;
    Some(((first & 0x0F, payload), input.len() - rest.len() + length))
}
