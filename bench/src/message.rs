//! What a message holds, and the check that the right ones arrived.
//!
//! A body is an 8-byte stamp, fixed filler and an 8-byte seal. The seal is a function of the stamp
//! and comes last, so a body spliced together from two messages fails the check.

use anyhow::{Result, anyhow, bail};

/// The size in bytes of a stamp, and of a seal.
pub const WORD: usize = size_of::<u64>();

/// A message's identity: its lane, and its place in that lane.
///
/// A lane is one path from a publisher to a queue. Brokers keep order within a lane only.
#[derive(Clone, Copy)]
pub struct Stamp(u64);

impl Stamp {
    const SEQUENCE_BITS: u32 = 44;

    pub fn new(lane: usize, sequence: u64) -> Self {
        Self((lane as u64) << Self::SEQUENCE_BITS | sequence)
    }

    /// The first word of the body.
    pub fn word(self) -> u64 {
        self.0
    }

    /// The last word of the body.
    pub fn seal(self) -> u64 {
        scramble(self.0)
    }

    fn lane(self) -> usize {
        (self.0 >> Self::SEQUENCE_BITS) as usize
    }

    fn sequence(self) -> u64 {
        self.0 & ((1 << Self::SEQUENCE_BITS) - 1)
    }
}

/// A body of `size` bytes with zeros in place of its stamp and seal.
pub fn blank_body(size: usize) -> Vec<u8> {
    let filler = (WORD..size - WORD).map(|offset| (scramble(offset as u64) >> 56) as u8);
    [0; WORD].into_iter().chain(filler).chain([0; WORD]).collect()
}

/// A complete body of `size` bytes, for senders that are in no hurry.
pub fn stamped_body(size: usize, stamp: Stamp) -> Vec<u8> {
    let mut body = blank_body(size);
    write_word(&mut body, 0, stamp.word());
    write_word(&mut body, size - WORD, stamp.seal());
    body
}

#[inline]
pub fn read_word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("a word lies within its message"))
}

#[inline]
pub fn write_word(bytes: &mut [u8], at: usize, word: u64) {
    bytes[at..at + WORD].copy_from_slice(&word.to_le_bytes());
}

/// One-to-one, and does not map zero to zero: a wiped body must not pass for the first message.
fn scramble(word: u64) -> u64 {
    (!word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// Checks that one consumer gets every lane complete, in order and intact.
pub struct Verifier {
    blank: Vec<u8>,
    next_in_lane: Vec<u64>,
    delivered: u64,
}

impl Verifier {
    pub fn new(body_size: usize, lanes: usize) -> Self {
        Self { blank: blank_body(body_size), next_in_lane: vec![0; lanes], delivered: 0 }
    }

    /// How many messages have passed.
    pub fn delivered(&self) -> u64 {
        self.delivered
    }

    #[inline]
    pub fn check(&mut self, body: &[u8]) -> Result<()> {
        let Some(stamp) = self.stamp_if_intact(body) else {
            bail!("corrupt message: delivery {} is not a body that was sent", self.delivered);
        };
        match self.next_in_lane.get_mut(stamp.lane()) {
            Some(next) if *next == stamp.sequence() => *next += 1,
            _ => return Err(self.out_of_place(stamp)),
        }
        self.delivered += 1;
        Ok(())
    }

    #[inline]
    fn stamp_if_intact(&self, body: &[u8]) -> Option<Stamp> {
        if body.len() != self.blank.len() {
            return None;
        }
        let stamp = Stamp(read_word(body, 0));
        let filler = WORD..body.len() - WORD;
        let sealed = read_word(body, filler.end) == stamp.seal();
        // The smallest bodies have no filler, and a call to `memcmp` is a large part of their cost.
        let filled = filler.is_empty() || body[filler.clone()] == self.blank[filler];
        (sealed && filled).then_some(stamp)
    }

    #[cold]
    fn out_of_place(&self, stamp: Stamp) -> anyhow::Error {
        let (lane, sequence) = (stamp.lane(), stamp.sequence());
        let Some(&due) = self.next_in_lane.get(lane) else {
            return anyhow!("misrouted message: lane {lane} does not lead to this client");
        };
        let fault = if sequence > due { "lost or overtaken" } else { "repeated" };
        anyhow!("{fault} message: number {sequence} of lane {lane} came when {due} was due")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 40;

    fn body(lane: usize, sequence: u64) -> Vec<u8> {
        stamped_body(SIZE, Stamp::new(lane, sequence))
    }

    fn verdict(bodies: &[Vec<u8>]) -> String {
        let mut verifier = Verifier::new(SIZE, 2);
        match bodies.iter().try_for_each(|body| verifier.check(body)) {
            Ok(()) => format!("{} delivered", verifier.delivered()),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn lanes_may_interleave() {
        assert_eq!(verdict(&[body(1, 0), body(0, 0), body(1, 1), body(0, 1)]), "4 delivered");
    }

    #[test]
    fn loss_is_caught() {
        assert!(verdict(&[body(0, 0), body(0, 2)]).starts_with("lost"));
    }

    #[test]
    fn reordering_is_caught() {
        assert!(verdict(&[body(0, 1), body(0, 0)]).starts_with("lost or overtaken"));
    }

    #[test]
    fn a_duplicate_is_caught() {
        assert!(verdict(&[body(0, 0), body(0, 0)]).starts_with("repeated"));
    }

    #[test]
    fn a_message_from_an_unknown_lane_is_caught() {
        assert!(verdict(&[body(2, 0)]).starts_with("misrouted"));
    }

    #[test]
    fn any_flipped_bit_is_caught() {
        for bit in 0..SIZE * 8 {
            let mut damaged = body(0, 0);
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(verdict(&[damaged]).starts_with("corrupt"), "bit {bit}");
        }
    }

    #[test]
    fn a_cut_spliced_or_unstamped_body_is_caught() {
        let cut = body(0, 0)[..SIZE - 1].to_vec();
        let spliced = [&body(0, 0)[..20], &body(0, 1)[20..]].concat();
        for damaged in [cut, spliced, blank_body(SIZE)] {
            assert!(verdict(&[damaged]).starts_with("corrupt"));
        }
    }
}
