//! The frame: its size, the offset of its body, its kind and its channel.

use warren_message::amqp10::Encoder;

use crate::fault::{FRAMING_ERROR, Fault};

const HEAD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Amqp = 0,
    Sasl = 1,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) channel: u16,
    /// Empty in a heartbeat.
    pub(crate) body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Takes a frame off the front, if all of it is there. One that is too large is refused as soon
    /// as its head has arrived.
    #[inline]
    pub(crate) fn take(
        input: &mut &'a [u8],
        kind: Kind,
        max: usize,
    ) -> Result<Option<Self>, Fault> {
        let Some(&[a, b, c, d, words, found, high, low]) = input.first_chunk() else {
            return Ok(None);
        };
        let (size, offset) = (u32::from_be_bytes([a, b, c, d]) as usize, usize::from(words) * 4);
        if size > max {
            let text = format_args!("frame size ({size} bytes) > maximum frame size ({max} bytes)");
            return Err(FRAMING_ERROR.because(text));
        } else if offset < HEAD_BYTES || offset > size || found != kind as u8 {
            let text = format_args!("bad frame: size {size}, data offset {words}, type {found}");
            return Err(FRAMING_ERROR.because(text));
        }
        let channel = u16::from_be_bytes([high, low]);
        Ok(input.split_off(..size).map(|frame| Self { channel, body: &frame[offset..] }))
    }
}

/// Writes a frame whose body is what `fill` writes.
#[inline]
pub(crate) fn put_frame(
    out: &mut Vec<u8>,
    kind: Kind,
    channel: u16,
    fill: impl FnOnce(&mut Encoder<'_>),
) {
    let start = start_frame(out, kind, channel);
    fill(&mut Encoder::new(out));
    finish_frame(out, start, 0);
}

/// Writes a head with no size yet, and returns where it is.
#[inline]
pub(crate) fn start_frame(out: &mut Vec<u8>, kind: Kind, channel: u16) -> usize {
    let [high, low] = channel.to_be_bytes();
    out.extend_from_slice(&[0, 0, 0, 0, (HEAD_BYTES / 4) as u8, kind as u8, high, low]);
    out.len() - HEAD_BYTES
}

/// Sets the size of the frame at `start`, of which `to_follow` bytes are still to be written.
#[inline]
pub(crate) fn finish_frame(out: &mut [u8], start: usize, to_follow: usize) {
    let size = (out.len() - start + to_follow) as u32;
    out[start..start + 4].copy_from_slice(&size.to_be_bytes());
}
