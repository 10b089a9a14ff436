//! Small clients for each protocol. They share no code with the broker, so that one mistake cannot
//! hide on both sides.
//!
//! A client connects and subscribes with blocking calls. It then becomes a [`Client`], which looks
//! the same for every protocol.

pub mod amqp;
pub mod amqp10;
mod link;
pub mod mqtt;
pub mod mqtt5;
pub mod stomp;
pub mod stream;
mod tls;
mod websocket;

use std::ops::Range;

use anyhow::Result;

use crate::message::Verifier;
pub use link::{Arrival, Link};
pub use tls::Trust;

/// The user name, and also the password, that every client logs in with.
const GUEST: &str = "guest";

/// A connection that is ready to carry messages.
pub struct Client {
    pub link: Link,
    pub decoder: Box<dyn Decoder>,
}

/// Understands what a broker sends once messages flow.
pub trait Decoder {
    /// Enters every complete frame of `input` in `tally`, appends the answers that they call for to
    /// `replies`, and returns how many bytes it used.
    fn decode(&mut self, input: &[u8], tally: &mut Tally, replies: &mut Vec<u8>) -> Result<usize>;
}

/// What one connection has heard from the broker.
pub struct Tally {
    pub deliveries: Verifier,
    pub confirms: u64,
    /// How many messages it may send in all, if its protocol has credit.
    pub credit: u64,
}

impl Tally {
    pub fn new(body_size: usize, lanes: usize) -> Self {
        Self { deliveries: Verifier::new(body_size, lanes), confirms: 0, credit: 0 }
    }
}

/// One published message as it goes on the wire.
pub struct Encoded {
    pub bytes: Vec<u8>,
    /// From the body's first byte to its last, with any framing that lies between.
    pub body: Range<usize>,
}

/// Something parsed from the front of the input, with its size on the wire; `None` until all of it
/// has arrived.
type Parsed<T> = Option<(T, usize)>;

/// Hands each complete frame of `input` to `handle`, and returns their total size.
#[inline]
fn for_each_frame<'a, F>(
    input: &'a [u8],
    parse: impl Fn(&'a [u8]) -> Result<Parsed<F>>,
    mut handle: impl FnMut(F) -> Result<()>,
) -> Result<usize> {
    let mut rest = input;
    while let Some((frame, size)) = parse(rest)? {
        handle(frame)?;
        rest = &rest[size..];
    }
    Ok(input.len() - rest.len())
}

/// Decodes `wire` as if it arrived a byte at a time, and returns the tally and the replies.
#[cfg(test)]
fn decode_bytewise(mut decoder: impl Decoder, body_size: usize, wire: &[u8]) -> (Tally, Vec<u8>) {
    let (mut tally, mut replies, mut used) = (Tally::new(body_size, 1), Vec::new(), 0);
    for arrived in 0..=wire.len() {
        used += decoder.decode(&wire[used..arrived], &mut tally, &mut replies).unwrap();
    }
    assert_eq!(used, wire.len());
    (tally, replies)
}
