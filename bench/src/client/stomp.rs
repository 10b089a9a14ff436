//! A STOMP 1.2 client.

use std::net::SocketAddr;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use memchr::memmem::Finder;

use super::{Client, Decoder, Encoded, GUEST, Link, Parsed, Tally, for_each_frame};

static BLANK_LINE: LazyLock<Finder> = LazyLock::new(|| Finder::new("\n\n"));
static CONTENT_LENGTH: LazyLock<Finder> = LazyLock::new(|| Finder::new("\ncontent-length:"));

/// A connection that has logged in. Every call waits for the broker's reply.
pub struct Connection {
    link: Link,
}

impl Connection {
    pub fn over_tcp(address: SocketAddr) -> Result<Self> {
        Self::log_in(Link::tcp(address)?)
    }

    pub fn over_websocket(address: SocketAddr) -> Result<Self> {
        Self::log_in(Link::websocket(address, "/ws", "v12.stomp")?)
    }

    pub fn subscribe(self, destination: &str) -> Result<Self> {
        let head = format!("SUBSCRIBE\nid:0\ndestination:{destination}\nack:auto\nreceipt:0");
        self.call(&head, b"RECEIPT")
    }

    /// A consumer that acknowledges the last message of each read, and with it all before.
    pub fn into_acking_consumer(self, destination: &str, prefetch: u16) -> Result<Client> {
        let terms = format!("ack:client\nprefetch-count:{prefetch}");
        let head = format!("SUBSCRIBE\nid:0\ndestination:{destination}\n{terms}\nreceipt:0");
        Ok(Client { link: self.call(&head, b"RECEIPT")?.link, decoder: Box::new(AckingDecoder) })
    }

    pub fn into_client(self) -> Client {
        Client { link: self.link, decoder: Box::new(StompDecoder) }
    }

    pub fn log_in(link: Link) -> Result<Self> {
        let head = format!("CONNECT\naccept-version:1.2\nhost:/\nlogin:{GUEST}\npasscode:{GUEST}");
        Self { link }.call(&head, b"CONNECTED")
    }

    fn call(mut self, head: &str, reply: &[u8]) -> Result<Self> {
        self.link.send(&encode(head, &[]).bytes)?;
        self.link.wait_for(|input| {
            let Some((frame, size)) = Frame::parse(input)? else { return Ok(None) };
            frame.body_of(reply)?;
            Ok(Some(((), size)))
        })?;
        Ok(self)
    }
}

/// A SEND frame.
pub fn send(destination: &str, body: &[u8]) -> Encoded {
    encode(&format!("SEND\ndestination:{destination}\ncontent-length:{}", body.len()), body)
}

fn encode(head: &str, body: &[u8]) -> Encoded {
    let bytes = [head.as_bytes(), b"\n\n", body, b"\0"].concat();
    let body_end = bytes.len() - 1;
    Encoded { bytes, body: body_end - body.len()..body_end }
}

struct Frame<'a> {
    /// The command and the headers.
    head: &'a [u8],
    body: &'a [u8],
}

impl<'a> Frame<'a> {
    #[inline]
    fn parse(input: &'a [u8]) -> Result<Parsed<Self>> {
        // Line ends may come between frames.
        let frame = input.trim_ascii_start();
        let Some(head_size) = BLANK_LINE.find(frame) else { return Ok(None) };
        let (head, rest) = (&frame[..head_size], &frame[head_size + 2..]);
        let Some(body_size) = content_length(head)?.or_else(|| memchr::memchr(0, rest)) else {
            return Ok(None);
        };
        let Some(&end) = rest.get(body_size) else { return Ok(None) };
        ensure!(end == 0, "a STOMP frame does not end where its content-length says");
        let size = input.len() - rest.len() + body_size + 1;
        Ok(Some((Self { head, body: &rest[..body_size] }, size)))
    }

    /// The body, provided that this frame is a `command`.
    #[inline]
    fn body_of(&self, command: &[u8]) -> Result<&'a [u8]> {
        ensure!(
            self.head.starts_with(command),
            "unexpected STOMP frame: {} {}",
            self.head.escape_ascii(),
            self.body.escape_ascii()
        );
        Ok(self.body)
    }
}

#[inline]
fn content_length(head: &[u8]) -> Result<Option<usize>> {
    let Some(name_at) = CONTENT_LENGTH.find(head) else { return Ok(None) };
    let value = head[name_at + CONTENT_LENGTH.needle().len()..].iter();
    let length = value.take_while(|&&byte| byte != b'\n').try_fold(0_usize, |length, &byte| {
        length.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)? as usize)
    });
    length.context("malformed STOMP content-length").map(Some)
}

struct StompDecoder;

impl Decoder for StompDecoder {
    fn decode(&mut self, input: &[u8], tally: &mut Tally, _: &mut Vec<u8>) -> Result<usize> {
        for_each_frame(input, Frame::parse, |frame| {
            tally.deliveries.check(frame.body_of(b"MESSAGE")?)
        })
    }
}

struct AckingDecoder;

impl Decoder for AckingDecoder {
    fn decode(&mut self, input: &[u8], tally: &mut Tally, replies: &mut Vec<u8>) -> Result<usize> {
        let mut last_head = None;
        let used = for_each_frame(input, Frame::parse, |frame| {
            last_head = Some(frame.head);
            tally.deliveries.check(frame.body_of(b"MESSAGE")?)
        })?;
        if let Some(head) = last_head {
            let id = str::from_utf8(head)?.lines().find_map(|line| line.strip_prefix("ack:"));
            let head = format!("ACK\nid:{}", id.context("a STOMP message has no ack header")?);
            replies.extend(encode(&head, &[]).bytes);
        }
        Ok(used)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::decode_bytewise;
    use crate::message::{Stamp, stamped_body};

    #[test]
    fn bodies_with_nul_bytes_arrive_whole_however_frames_are_split() {
        let frame = |sequence| {
            let body = stamped_body(16, Stamp::new(0, sequence));
            encode("MESSAGE\ncontent-length:16\nsubscription:0", &body).bytes
        };
        let wire = [frame(0), b"\n".into(), frame(1)].concat();
        assert_eq!(decode_bytewise(StompDecoder, 16, &wire).0.deliveries.delivered(), 2);
    }
}
