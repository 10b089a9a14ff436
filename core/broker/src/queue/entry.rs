//! A message as one queue holds it, and as a consumer borrows it.

use std::ops::Range;

use warren_message::Message;

use super::ranges::push_seq;

/// What a cached message costs beyond its bytes: its allocation's head, rounding, and its entry.
const OVERHEAD_BYTES: usize = 64;

/// Whether the store has a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stored {
    No,
    Logged,
    Spilled,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) seq: u64,
    pub(crate) message: Message,
    pub(crate) stored: Stored,
    pub(crate) redelivered: bool,
}

impl Entry {
    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        memory_bytes(&self.message)
    }
}

#[inline]
pub(crate) fn memory_bytes(message: &Message) -> usize {
    message.as_bytes().len() + OVERHEAD_BYTES
}

/// An entry that was handed out and is not settled. It must come back to its queue, one way or
/// another, in a [`Settlement`].
#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) seq: u64,
    /// Given up when its holder has too many; the store then has a copy.
    pub(crate) message: Option<Message>,
    pub(crate) body_len: u32,
    pub(crate) stored: Stored,
    pub(crate) redelivered: bool,
}

impl From<Entry> for Lease {
    #[inline]
    fn from(Entry { seq, message, stored, redelivered }: Entry) -> Self {
        Self {
            seq,
            body_len: message.body().len() as u32,
            message: Some(message),
            stored,
            redelivered,
        }
    }
}

/// What becomes of a delivered message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was processed.
    Accepted,
    /// It cannot be processed.
    Rejected,
    /// It goes back to its place in the queue.
    Requeued,
}

/// Messages that are gone for good, and where their copies must go too.
#[derive(Debug, Default)]
pub(crate) struct Removal {
    pub(super) seqs: Vec<Range<u64>>,
    pub(super) any_logged: bool,
    pub(super) any_spilled: bool,
}

impl Removal {
    #[inline]
    pub(super) fn push(&mut self, seq: u64, stored: Stored) {
        self.any_logged |= stored == Stored::Logged;
        self.any_spilled |= stored == Stored::Spilled;
        if stored != Stored::No || !self.seqs.is_empty() {
            push_seq(&mut self.seqs, seq);
        }
    }
}

/// All that one consumer has to tell its queue, applied under one lock.
#[derive(Debug, Default)]
pub(crate) struct Settlement {
    pub(super) leases: u32,
    pub(super) removal: Removal,
    pub(super) returned: Vec<Lease>,
    /// Bodies that the holder gave up while the store had no copy.
    pub(crate) to_spill: Vec<(u64, Message)>,
    /// How much of its outbox the consumer has sent on.
    pub(crate) drained_bytes: usize,
    pub(crate) granted_credit: u32,
}

impl Settlement {
    #[inline]
    pub(crate) fn add(&mut self, lease: Lease, outcome: Outcome) {
        self.leases += 1;
        match outcome {
            Outcome::Accepted | Outcome::Rejected => self.removal.push(lease.seq, lease.stored),
            Outcome::Requeued => self.returned.push(Lease { redelivered: true, ..lease }),
        }
    }

    /// Gives back an entry that no client has seen.
    pub(crate) fn add_unsent(&mut self, entry: Entry) {
        self.leases += 1;
        self.returned.push(entry.into());
    }
}
