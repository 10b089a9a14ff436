//! A run of messages as it lies in a log, segment or spill file:
//!
//! ```text
//! (place: u16 | length: u32 | message)*
//! ```
//!
//! A message's *place* counts from the first sequence number of its block. The payload names no
//! queue and no sequence number, so the blocks of many queues can share it.

use serde::{Deserialize, Serialize};
use warren_message::Message;

/// A block covers at most this many sequence numbers.
pub(crate) const MAX_PLACES: u64 = 4096;

/// A payload ends once it has this many bytes, since it is always read whole.
pub(crate) const FULL_BYTES: usize = 256 << 10;

/// From this size, data that several queues hold is not mixed with any other, and stays shared.
pub(crate) const WORTH_SHARING_BYTES: usize = 16 << 10;

const ENTRY_HEADER_LEN: usize = 6;

/// What is known of a payload without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) len: u32,
    pub(crate) messages: u16,
    pub(crate) body_bytes: u32,
}

impl Summary {
    #[inline]
    pub(crate) fn count(&mut self, stored: &[u8]) {
        self.len += (ENTRY_HEADER_LEN + stored.len()) as u32;
        self.messages += 1;
        self.body_bytes += Message::stored_body_len(stored).unwrap_or(0) as u32;
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len as usize >= FULL_BYTES || u64::from(self.messages) == MAX_PLACES
    }
}

/// What goes in front of a stored message.
#[inline]
pub(crate) fn entry_header(place: u16, stored: &[u8]) -> [u8; ENTRY_HEADER_LEN] {
    let ([a, b], [c, d, e, f]) = (place.to_le_bytes(), (stored.len() as u32).to_le_bytes());
    [a, b, c, d, e, f]
}

/// Each place and stored message.
pub(crate) fn entries(mut payload: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (&[a, b, c, d, e, f], rest) = payload.split_first_chunk()?;
        let stored;
        (stored, payload) = rest.split_at_checked(u32::from_le_bytes([c, d, e, f]) as usize)?;
        Some((u16::from_le_bytes([a, b]), stored))
    })
}

/// A payload being put together in memory.
#[derive(Default)]
pub(crate) struct PayloadBuf {
    pub(crate) bytes: Vec<u8>,
    pub(crate) summary: Summary,
}

impl PayloadBuf {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), summary: Summary::default() }
    }

    pub(crate) fn push(&mut self, place: u16, stored: &[u8]) {
        self.bytes.extend_from_slice(&entry_header(place, stored));
        self.bytes.extend_from_slice(stored);
        self.summary.count(stored);
    }
}
