//! The messages that wait in a queue, in order. Some are in memory; of the rest, only the ranges
//! of their sequence numbers are.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use warren_message::Message;
use warren_store::{LoadRequest, Loaded, Position, RecoveredLane, Store};

use super::entry::{Entry, Lease, Removal, Stored};
use super::ranges::{Ranges, push_seq};

/// A read names at most this many ranges.
const MAX_RANGES_PER_LOAD: usize = 1024;

pub(super) struct Lane {
    id: warren_store::Lane,
    /// Whether durable messages are logged.
    is_durable: bool,
    next_seq: u64,
    /// In memory, ascending: the head, and behind any paged messages the tail.
    cached: VecDeque<Entry>,
    /// In memory too. They come back in any order, which a deque would make quadratic.
    returned: BTreeMap<u64, Entry>,
    /// Only in the store. After a restart it also spans messages that are gone.
    paged: Ranges,
    /// A paged message below this may have been delivered before.
    redelivered_below: u64,
    logged_at: Position,
    has_spilled: bool,
    pub(super) len: u64,
    pub(super) body_bytes: u64,
    pub(super) memory_bytes: usize,
}

impl Lane {
    pub(super) fn new(id: warren_store::Lane, is_durable: bool, recovered: RecoveredLane) -> Self {
        let mut paged = Ranges::default();
        paged.insert(recovered.seqs.clone());
        Self {
            id,
            is_durable,
            next_seq: recovered.seqs.end,
            cached: VecDeque::new(),
            returned: BTreeMap::new(),
            paged,
            redelivered_below: recovered.seqs.end,
            logged_at: Position::default(),
            has_spilled: false,
            len: recovered.messages,
            body_bytes: recovered.body_bytes,
            memory_bytes: 0,
        }
    }

    /// Takes all of `messages`, and returns the position that their confirms must wait for.
    pub(super) fn enqueue(
        &mut self,
        messages: &mut Vec<Message>,
        fanned_out: bool,
        store: &Store,
    ) -> Position {
        let mut position = Position::default();
        if self.is_durable {
            let mut seq = self.next_seq;
            for run in messages.chunk_by(|a, b| a.is_durable() == b.is_durable()) {
                if run[0].is_durable() {
                    position = store.enqueue(self.id, seq, run, fanned_out);
                    self.logged_at = position;
                }
                seq += run.len() as u64;
            }
        }
        self.len += messages.len() as u64;
        self.cached.reserve(messages.len());
        for message in messages.drain(..) {
            let stored = if self.logs(&message) { Stored::Logged } else { Stored::No };
            let entry = Entry { seq: self.next_seq, message, stored, redelivered: false };
            self.next_seq += 1;
            self.body_bytes += entry.message.body().len() as u64;
            self.memory_bytes += entry.memory_bytes();
            self.cached.push_back(entry);
        }
        position
    }

    /// The first message, unless there is none or it has to be loaded.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Entry> {
        let paged = self.paged.first().unwrap_or(u64::MAX);
        let cached = self.cached.front().map_or(u64::MAX, |entry| entry.seq);
        let entry = match self.returned.first_entry() {
            Some(returned) if *returned.key() < cached.min(paged) => returned.remove(),
            _ if cached < paged => self.cached.pop_front()?,
            _ => return None,
        };
        self.len -= 1;
        self.body_bytes -= entry.message.body().len() as u64;
        self.memory_bytes -= entry.memory_bytes();
        Some(entry)
    }

    /// Puts a message back in its old place.
    pub(super) fn put_back(&mut self, lease: Lease) {
        let Lease { seq, message, body_len, stored, redelivered } = lease;
        self.len += 1;
        self.body_bytes += u64::from(body_len);
        if redelivered {
            self.redelivered_below = self.redelivered_below.max(seq + 1);
        }
        let Some(message) = message else { return self.paged.insert(seq..seq + 1) };
        let entry = Entry { seq, message, stored, redelivered };
        self.memory_bytes += entry.memory_bytes();
        self.returned.insert(seq, entry);
    }

    /// Tells the store of messages that are gone.
    #[inline]
    pub(super) fn remove(&self, removal: Removal, store: &Store) -> Position {
        let logged =
            removal.any_logged.then(|| store.settle(self.id, removal.seqs.iter().cloned()));
        if removal.any_spilled {
            store.settle_spilled(self.id, removal.seqs);
        }
        logged.unwrap_or_default()
    }

    /// Removes all that waits.
    pub(super) fn purge(&mut self, store: &Store) -> Position {
        let paged = mem::take(&mut self.paged).iter().collect::<Vec<_>>();
        let (any_logged, any_spilled) = (self.is_durable, self.has_spilled);
        let mut removal = match paged.is_empty() {
            true => Removal::default(),
            false => Removal { seqs: paged, any_logged, any_spilled },
        };
        let in_memory =
            mem::take(&mut self.returned).into_values().chain(mem::take(&mut self.cached));
        in_memory.for_each(|entry| removal.push(entry.seq, entry.stored));
        (self.len, self.body_bytes, self.memory_bytes) = (0, 0, 0);
        self.remove(removal, store)
    }

    /// Frees the store's copies of everything, leases included.
    pub(super) fn destroy(&mut self, store: &Store) {
        if self.is_durable {
            store.drop_queue(self.id.queue);
        }
        if self.has_spilled {
            store.drop_spilled(self.id.queue);
        }
        *self = Self::new(self.id, false, RecoveredLane::default());
    }

    /// Hands the store messages that it has no copy of.
    pub(super) fn spill(&mut self, mut messages: Vec<(u64, Message)>, store: &Store) {
        if !messages.is_empty() {
            messages.sort_by_key(|(seq, _)| *seq);
            self.has_spilled = true;
            store.spill(self.id, messages);
        }
    }

    /// Gives up all memory.
    pub(super) fn evict(&mut self, store: &Store) {
        let (mut seqs, mut unstored) = (Vec::new(), Vec::new());
        for entry in mem::take(&mut self.returned).into_values().chain(mem::take(&mut self.cached))
        {
            push_seq(&mut seqs, entry.seq);
            if entry.stored == Stored::No {
                unstored.push((entry.seq, entry.message));
            }
        }
        seqs.into_iter().for_each(|seqs| self.paged.insert(seqs));
        self.memory_bytes = 0;
        self.spill(unstored, store);
    }

    /// Forgets the messages behind the first `head_bytes` that the store has a copy of.
    pub(super) fn trim(&mut self, head_bytes: usize) {
        let (mut seqs, mut ahead) = (Vec::new(), 0);
        self.cached.retain(|entry| {
            let keep = ahead < head_bytes || entry.stored == Stored::No;
            ahead += entry.memory_bytes();
            if !keep {
                push_seq(&mut seqs, entry.seq);
                self.memory_bytes -= entry.memory_bytes();
            }
            keep
        });
        seqs.into_iter().for_each(|seqs| self.paged.insert(seqs));
    }

    /// An idle queue holds no buffer.
    #[inline]
    pub(super) fn release_buffer(&mut self) {
        if self.cached.is_empty() {
            self.cached = VecDeque::new();
        }
    }

    /// How many messages can be taken before one has to be loaded, if any has to be.
    #[inline]
    pub(super) fn ahead_of_paged(&self) -> Option<usize> {
        let paged = self.paged.first()?;
        let any_returned = self.returned.first_key_value().is_some_and(|(seq, _)| *seq < paged);
        Some(self.cached.partition_point(|entry| entry.seq < paged) + usize::from(any_returned))
    }

    pub(super) fn load_request(&self, budget_bytes: usize) -> LoadRequest {
        let wanted = self.paged.iter().take(MAX_RANGES_PER_LOAD).collect();
        LoadRequest { lane: self.id, wanted, budget_bytes, logged_at: self.logged_at }
    }

    /// Takes in the answer to a request made since the last purge.
    pub(super) fn accept(&mut self, request: &LoadRequest, loaded: Loaded) {
        for seqs in &request.wanted {
            self.paged.remove(seqs.start..seqs.end.min(loaded.complete_below));
        }
        let among = self.cached.partition_point(|entry| entry.seq < loaded.complete_below);
        let mut front: Vec<Entry> = self.cached.drain(..among).collect();
        front.extend(loaded.messages.into_iter().map(|(seq, message)| {
            let stored = if self.logs(&message) { Stored::Logged } else { Stored::Spilled };
            let entry = Entry { seq, message, stored, redelivered: seq < self.redelivered_below };
            self.memory_bytes += entry.memory_bytes();
            entry
        }));
        front.sort_by_key(|entry| entry.seq);
        self.cached.reserve(front.len());
        front.into_iter().rev().for_each(|entry| self.cached.push_front(entry));
    }

    #[inline]
    fn logs(&self, message: &Message) -> bool {
        self.is_durable && message.is_durable()
    }
}
