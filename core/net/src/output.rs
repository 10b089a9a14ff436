//! What a connection has yet to send. Small parts are copied into one buffer, and large bodies are
//! sent from where they are. An idle connection holds no buffer: it borrows its thread's.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;

use warren_message::Message;

/// Below this, copying a body costs less than another slice in the write.
const COPY_BELOW_BYTES: usize = 8 << 10;
const KEPT_BYTES: usize = 1 << 20;

thread_local! {
    static SPARE: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

/// Bytes on their way to the client.
#[derive(Default)]
pub struct Output {
    buffers: Option<Box<Buffers>>,
    /// Whether the transport sends messages rather than a stream of bytes.
    is_framed: bool,
}

#[derive(Default)]
struct Buffers {
    bytes: Vec<u8>,
    sent: usize,
    /// Parts of bodies, each with the offset in `bytes` before which it belongs.
    bodies: VecDeque<(usize, Message, Range<usize>)>,
    body_bytes: usize,
    frame_ends: Vec<usize>,
}

impl Output {
    pub(crate) fn new(is_framed: bool) -> Self {
        Self { buffers: None, is_framed }
    }

    /// The buffer to append to. What is in it already must be left alone.
    #[inline]
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.buffers().bytes
    }

    /// Appends a part of a message's body.
    #[inline]
    pub fn put_body(&mut self, message: &Message, part: Range<usize>) {
        let copy = part.len() < COPY_BELOW_BYTES || self.is_framed;
        let buffers = self.buffers();
        if copy {
            buffers.bytes.extend_from_slice(&message.body()[part]);
        } else {
            buffers.body_bytes += part.len();
            buffers.bodies.push_back((buffers.bytes.len(), message.clone(), part));
        }
    }

    /// Ends a WebSocket message here. A protocol whose frames may be split and joined freely need
    /// not call this.
    #[inline]
    pub fn end_frame(&mut self) {
        if self.is_framed {
            let buffers = self.buffers();
            buffers.frame_ends.push(buffers.bytes.len());
        }
    }

    /// How many bytes are waiting.
    #[inline]
    pub fn len(&self) -> usize {
        self.buffers.as_ref().map_or(0, |it| it.bytes.len() - it.sent + it.body_bytes)
    }

    /// Whether nothing is waiting.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes all that is waiting, as one run of bytes.
    pub fn take(&mut self) -> Vec<u8> {
        let mut all = Vec::with_capacity(self.len());
        self.slices().for_each(|slice| all.extend_from_slice(slice));
        self.clear();
        all
    }

    /// Hands over all that is waiting, once `wrap` has seen its bytes and where each frame ends.
    pub(crate) fn take_frames(&mut self, wrap: impl FnOnce(&mut Vec<u8>, &[usize])) -> Self {
        let Buffers { bytes, frame_ends, .. } = self.buffers();
        frame_ends.extend((frame_ends.last() != Some(&bytes.len())).then_some(bytes.len()));
        wrap(bytes, frame_ends);
        Self { buffers: self.buffers.take(), is_framed: false }
    }

    /// All that is waiting, if it lies in one piece.
    #[inline]
    pub(crate) fn as_contiguous(&self) -> Option<&[u8]> {
        self.buffers.as_ref().filter(|it| it.bodies.is_empty()).map(|it| &it.bytes[it.sent..])
    }

    /// Fills `slices` with the first of what is waiting, and returns how many it used.
    pub(crate) fn gather<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        slices
            .iter_mut()
            .zip(self.slices())
            .map(|(slot, slice)| *slot = IoSlice::new(slice))
            .count()
    }

    /// Forgets the first `count` bytes, which were sent.
    pub(crate) fn advance(&mut self, mut count: usize) {
        if count == self.len() {
            return self.clear();
        }
        let Buffers { bytes, sent, bodies, body_bytes, .. } = self.buffers();
        while let Some((at, _, part)) = bodies.front_mut()
            && count > *at - *sent
        {
            count -= *at - *sent;
            *sent = *at;
            let of_body = count.min(part.end - part.start);
            (part.start, *body_bytes, count) =
                (part.start + of_body, *body_bytes - of_body, count - of_body);
            bodies.pop_front_if(|(_, _, part)| part.start == part.end);
        }
        *sent += count;
        // A slow reader may never let the buffer run empty.
        if *sent > bytes.len() / 2 {
            bytes.drain(..*sent);
            bodies.iter_mut().for_each(|(at, _, _)| *at -= *sent);
            *sent = 0;
        }
    }

    pub(crate) fn clear(&mut self) {
        if let Some(mut buffers) =
            self.buffers.take().filter(|it| it.bytes.capacity() <= KEPT_BYTES)
        {
            buffers.bytes.clear();
            buffers.bodies.clear();
            buffers.frame_ends.clear();
            (buffers.sent, buffers.body_bytes) = (0, 0);
            SPARE.set(Some(buffers));
        }
    }

    fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.buffers.iter().flat_map(|buffers| {
            let Buffers { bytes, sent, bodies, .. } = &**buffers;
            let mut from = *sent;
            let pairs = bodies.iter().flat_map(move |(at, message, part)| {
                [&bytes[std::mem::replace(&mut from, *at)..*at], &message.body()[part.clone()]]
            });
            let tail = &bytes[bodies.back().map_or(*sent, |(at, _, _)| *at)..];
            pairs.chain([tail]).filter(|slice| !slice.is_empty())
        })
    }

    #[inline]
    fn buffers(&mut self) -> &mut Buffers {
        self.buffers.get_or_insert_with(|| SPARE.take().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use warren_message::Envelope;

    use super::*;

    #[test]
    fn writes_of_any_size_send_every_byte_once_and_in_order() {
        let body: Vec<u8> = (0..30_000u32).map(|n| (n % 251) as u8).collect();
        let message = Message::new(&Envelope::default(), &body);
        for step in [1, 7, 8192, 10_003, 100_000] {
            let (mut output, mut expected, mut sent) =
                (Output::default(), Vec::new(), Vec::<u8>::new());
            for (text, part) in
                [("one", 0..10_000), ("", 10_000..20_000), ("three", 5..9), ("four", 0..9000)]
            {
                output.bytes().extend_from_slice(text.as_bytes());
                output.put_body(&message, part.clone());
                expected.extend_from_slice(&[text.as_bytes(), &body[part]].concat());
            }
            while !output.is_empty() {
                let before = sent.len();
                sent.extend(output.slices().flatten().take(step));
                output.advance(sent.len() - before);
            }
            assert_eq!(sent, expected);
        }
    }
}
