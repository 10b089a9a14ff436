//! A message as one queue holds it, and as a consumer borrows it.

use std::ops::Range;

use warren_message::Message;

use super::Remark;
use super::ranges::push_seq;

/// The annotation in which a message that waits for a retry keeps its count of returns.
pub(super) const RETURNS: &str = "returns";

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
    /// How often consumers have given it back, if its queue counts. Set when it is taken.
    pub(crate) returns: u32,
}

impl Entry {
    #[inline]
    pub(super) fn new(seq: u64, message: Message, stored: Stored, redelivered: bool) -> Self {
        Self { seq, message, stored, redelivered, returns: 0 }
    }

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
    pub(crate) returns: u32,
}

impl From<Entry> for Lease {
    #[inline]
    fn from(Entry { seq, message, stored, redelivered, returns }: Entry) -> Self {
        Self {
            seq,
            body_len: message.body().len() as u32,
            message: Some(message),
            stored,
            redelivered,
            returns,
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
    /// The same, after an attempt that failed.
    Failed,
}

/// How a message came back to its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Return {
    /// No client has seen it.
    Unsent,
    Released,
    Failed,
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
        push_seq(&mut self.seqs, seq);
    }
}

/// All that one consumer has to tell its queue, applied under one lock.
#[derive(Debug, Default)]
pub(crate) struct Settlement {
    pub(crate) leases: u32,
    pub(super) removal: Removal,
    pub(super) returned: Vec<(Lease, Return)>,
    pub(super) rejected: Vec<Lease>,
    /// Bodies that the holder gave up while the store had no copy.
    pub(crate) to_spill: Vec<(u64, Message)>,
    pub(crate) remarks: Vec<Remark>,
    /// How much of its outbox the consumer has sent on.
    pub(crate) drained: u32,
    pub(crate) drained_bytes: usize,
    pub(crate) granted_credit: u32,
}

impl Settlement {
    #[inline]
    pub(crate) fn add(&mut self, lease: Lease, outcome: Outcome) {
        self.leases += 1;
        match outcome {
            Outcome::Accepted => self.removal.push(lease.seq, lease.stored),
            Outcome::Rejected => self.rejected.push(lease),
            Outcome::Requeued => self.returned.push((lease, Return::Released)),
            Outcome::Failed => self.returned.push((lease, Return::Failed)),
        }
    }

    #[inline]
    pub(crate) fn has_rejections(&self) -> bool {
        !self.rejected.is_empty()
    }

    /// Gives back an entry that no client has seen.
    pub(crate) fn add_unsent(&mut self, entry: Entry) {
        self.leases += 1;
        self.returned.push((entry.into(), Return::Unsent));
    }
}
