//! How a queue's messages map onto the store: which lanes there are, and what is logged.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use warren_message::Message;
use warren_store::{AtomicSection, Position, Store};

use super::entry::Removal;
use super::{QueueKind, QueueSpec};
use crate::broker::Services;
use crate::journal::{Change, Journal};

/// Names one of a queue's lanes. Up to 255 it is a priority. It is also the top of each sequence
/// number in the lane, so the number alone finds a message. The values are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part(pub(super) u16);

impl Part {
    /// Messages whose retry is due. They go ahead of all others.
    pub(super) const RETRIED: Self = Self(256);
    /// Messages that are not yet due.
    pub(super) const WAITING: Self = Self(257);
    /// Messages on their way to other queues.
    pub(super) const OUTBOUND: Self = Self(258);

    const SHIFT: u32 = 48;

    #[inline]
    pub(super) fn of(seq: u64) -> Self {
        Self((seq >> Self::SHIFT) as u16)
    }

    pub(super) fn first_seq(self) -> u64 {
        u64::from(self.0) << Self::SHIFT
    }

    pub(super) fn seqs(self) -> Range<u64> {
        self.first_seq()..Self(self.0 + 1).first_seq()
    }

    /// Whether consumers take from it.
    #[inline]
    pub(super) fn is_ready(self) -> bool {
        self <= Self::RETRIED
    }
}

pub(super) struct Storage {
    pub(super) services: Arc<Services>,
    pub(super) journal: Journal,
    logs_transient: bool,
    has_spilled: AtomicBool,
}

impl Storage {
    pub(super) fn new(services: Arc<Services>, spec: &QueueSpec, incarnation: u64) -> Self {
        let journal = services.journal(incarnation, spec.is_stored());
        let logs_transient = spec.kind != QueueKind::Classic;
        Self { services, journal, logs_transient, has_spilled: false.into() }
    }

    #[inline]
    pub(super) fn store(&self) -> &Store {
        &self.services.store
    }

    pub(super) fn lane(&self, part: Part) -> warren_store::Lane {
        warren_store::Lane { queue: self.journal.owner, part: part.0.into() }
    }

    #[inline]
    pub(super) fn logs(&self, message: &Message) -> bool {
        self.journal.is_kept() && (self.logs_transient || message.is_durable())
    }

    /// Makes all that is logged while the result lives one atomic change.
    pub(super) fn atomically(&self) -> Option<AtomicSection> {
        self.journal.is_kept().then(|| self.store().atomically())
    }

    /// Logs those of consecutive messages that must survive a restart.
    #[inline]
    pub(super) fn log(
        &self,
        mut first_seq: u64,
        messages: &[Message],
        fanned_out: bool,
    ) -> Position {
        let (lane, mut position) = (self.lane(Part::of(first_seq)), Position::default());
        if self.journal.is_kept() {
            for messages in messages.chunk_by(|a, b| self.logs(a) == self.logs(b)) {
                if self.logs(&messages[0]) {
                    position = self.journal.record(Change::Enqueue {
                        lane,
                        first_seq,
                        messages,
                        fanned_out,
                    });
                }
                first_seq += messages.len() as u64;
            }
        }
        position
    }

    /// Frees the copies of messages that are gone.
    #[inline]
    pub(super) fn remove(&self, mut removal: Removal) -> Position {
        let any_spilled = removal.any_spilled && self.has_spilled.load(Ordering::Relaxed);
        let mut position = Position::default();
        if removal.any_logged || any_spilled {
            removal.seqs.sort_by_key(|seqs| Part::of(seqs.start));
            for seqs in removal.seqs.chunk_by(|a, b| Part::of(a.start) == Part::of(b.start)) {
                let lane = self.lane(Part::of(seqs[0].start));
                if removal.any_logged {
                    position = self.journal.record(Change::Settle { lane, seqs });
                }
                if any_spilled {
                    self.store().settle_spilled(lane, seqs.to_vec());
                }
            }
        }
        position
    }

    /// Hands the store messages that it has no copy of.
    pub(super) fn spill(&self, mut messages: Vec<(u64, Message)>) {
        messages.sort_by_key(|(seq, _)| *seq);
        while let Some(part) = messages.last().map(|(seq, _)| Part::of(*seq)) {
            self.has_spilled.store(true, Ordering::Relaxed);
            let first = messages.partition_point(|(seq, _)| Part::of(*seq) < part);
            self.store().spill(self.lane(part), messages.split_off(first));
        }
    }

    /// Frees the copies of everything, leases included.
    pub(super) fn destroy(&self) {
        self.journal.record(Change::DropLanes { owner: self.journal.owner });
        if self.has_spilled.load(Ordering::Relaxed) {
            self.store().drop_spilled(self.journal.owner);
        }
    }
}
