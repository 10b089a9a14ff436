//! A publisher's messages, encoded once and stamped afresh on every lap.

use std::ops::Range;

use crate::client::Encoded;
use crate::message::{Stamp, WORD, read_word, write_word};

/// A ring of encoded messages, which take turns at the publisher's lanes.
pub struct Script {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    next_slot: usize,
    lanes: Range<usize>,
    next_lane: usize,
    sequence: u64,
    unsent: Range<usize>,
    /// How far before its body each message repeats the low 32 bits of its sequence number.
    pub numbers_before_body: &'static [usize],
}

/// Where one message lies in the ring.
struct Slot {
    span: Range<usize>,
    stamp: Blank,
    seal: Blank,
    /// The number that it holds now.
    number: u32,
}

/// A word that was zero when its message was encoded.
struct Blank {
    at: usize,
    /// What the transport turned that zero into: a WebSocket masks it.
    mask: u64,
}

impl Blank {
    fn new(bytes: &[u8], at: usize) -> Self {
        Self { at, mask: read_word(bytes, at) }
    }

    fn fill(&self, bytes: &mut [u8], word: u64) {
        write_word(bytes, self.at, word ^ self.mask);
    }
}

impl Script {
    /// `messages` have blank bodies, and their number is a multiple of the number of `lanes`.
    pub fn new(messages: impl Iterator<Item = Encoded>, lanes: Range<usize>) -> Self {
        let (mut bytes, mut slots) = (Vec::new(), Vec::new());
        for message in messages {
            let start = bytes.len();
            bytes.extend(message.bytes);
            slots.push(Slot {
                span: start..bytes.len(),
                stamp: Blank::new(&bytes, start + message.body.start),
                seal: Blank::new(&bytes, start + message.body.end - WORD),
                number: 0,
            });
        }
        assert!(slots.len().is_multiple_of(lanes.len()), "a slot must keep its lane on every lap");
        let next_lane = lanes.start;
        Self {
            bytes,
            slots,
            next_slot: 0,
            lanes,
            next_lane,
            sequence: 0,
            unsent: 0..0,
            numbers_before_body: &[],
        }
    }

    /// Stamps the next `count` messages, or fewer at the end of a lap, and returns how many.
    pub fn stamp_batch(&mut self, count: usize) -> usize {
        debug_assert!(self.unsent.is_empty());
        let end = self.slots.len().min(self.next_slot + count);
        let batch = &mut self.slots[self.next_slot..end];
        for slot in &mut *batch {
            let stamp = Stamp::new(self.next_lane, self.sequence);
            slot.stamp.fill(&mut self.bytes, stamp.word());
            slot.seal.fill(&mut self.bytes, stamp.seal());
            // Flipping the bits that differ leaves a WebSocket's mask in place.
            let number = self.sequence as u32;
            let change = (std::mem::replace(&mut slot.number, number) ^ number).to_be_bytes();
            for distance in self.numbers_before_body {
                let bytes = self.bytes[slot.stamp.at - distance..].iter_mut();
                bytes.zip(change).for_each(|(byte, change)| *byte ^= change);
            }
            self.next_lane += 1;
            if self.next_lane == self.lanes.end {
                self.next_lane = self.lanes.start;
                self.sequence += 1;
            }
        }
        self.unsent = batch[0].span.start..batch[batch.len() - 1].span.end;
        let stamped = batch.len();
        self.next_slot = end % self.slots.len();
        stamped
    }

    /// What is left of the last batch.
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.unsent.clone()]
    }

    pub fn mark_sent(&mut self, size: usize) {
        self.unsent.start += size;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{Verifier, blank_body};

    #[test]
    fn masked_messages_verify_lap_after_lap() {
        const SIZE: usize = 24;
        let mask = |bytes: &[u8]| bytes.iter().map(|byte| byte ^ 0x5A).collect::<Vec<_>>();
        let message = || Encoded { bytes: mask(&blank_body(SIZE)), body: 0..SIZE };
        let mut script = Script::new(std::iter::repeat_with(message).take(6), 0..3);
        let mut verifier = Verifier::new(SIZE, 3);

        for expected in [4, 2, 4, 2] {
            assert_eq!(script.stamp_batch(4), expected);
            let sent = mask(script.unsent());
            script.mark_sent(sent.len());
            sent.chunks(SIZE).for_each(|body| verifier.check(body).unwrap());
        }
        assert_eq!(verifier.delivered(), 12);
    }
}
