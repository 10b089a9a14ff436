//! One sequence of messages that wait in a queue, in order. Some are in memory; of the rest, only
//! the ranges of their sequence numbers are.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;

use warren_message::Message;
use warren_store::{LoadRequest, Loaded, Position, RecoveredLane};

use super::deadlines::{Deadlines, Span};
use super::entry::{Entry, Lease, Removal, Stored};
use super::ranges::{Ranges, push_seq};
use super::storage::{Part, Storage};

/// A read names at most this many ranges.
const MAX_RANGES_PER_LOAD: usize = 1024;

#[derive(Default)]
pub(super) struct Lane {
    pub(super) part: Part,
    pub(super) next_seq: u64,
    /// In memory, ascending: the head, and behind any paged messages the tail.
    cached: VecDeque<Entry>,
    /// In memory too. They come back in any order, which a deque would make quadratic.
    returned: BTreeMap<u64, Entry>,
    /// Only in the store. It may also span messages that the store knows to be gone.
    paged: Ranges,
    /// No message from here on is leased or returned.
    pub(super) taken_below: u64,
    /// A paged message below this may have been delivered before.
    redelivered_below: u64,
    logged_at: Position,
    /// Where the last removal from the middle was logged. No read may overtake it.
    pub(super) settled_at: Position,
    /// Absent while no message in it has a deadline.
    pub(super) deadlines: Option<Box<Deadlines>>,
    deadlines_noted_below: u64,
    pub(super) is_loading: bool,
    /// The first cached message was read for someone who is on the way to take it. Were it
    /// evicted, one that is larger than the cache would be read again and again.
    is_head_awaited: bool,
    /// The next read starts when this few messages are left ahead of it.
    pub(super) read_ahead_at: u32,
    pub(super) len: u64,
    pub(super) body_bytes: u64,
    pub(super) memory_bytes: usize,
}

impl Lane {
    pub(super) fn new(part: Part) -> Self {
        Self { part, next_seq: part.first_seq(), ..Self::default() }
    }

    pub(super) fn recovered(
        part: Part,
        recovered: RecoveredLane,
        may_have_deadlines: bool,
    ) -> Self {
        let RecoveredLane { seqs, messages: len, body_bytes } = recovered;
        let (next_seq, redelivered_below) = (seqs.end, seqs.end);
        let mut lane =
            Self { part, next_seq, redelivered_below, len, body_bytes, ..Self::default() };
        if may_have_deadlines {
            lane.search_soon(Span { due_ms: 0, start: seqs.start, end: seqs.end });
        }
        lane.paged.insert(seqs);
        lane
    }

    /// Leaves out a recovered message that had left the lane, though the store still has it.
    pub(super) fn exclude(&mut self, seq: u64, body_len: u32) {
        self.paged.remove(seq..seq + 1);
        self.taken_below = self.taken_below.max(seq + 1);
        self.len -= 1;
        self.body_bytes -= u64::from(body_len);
    }

    /// Takes all of `messages`, and returns the position that their confirms must wait for.
    pub(super) fn enqueue(
        &mut self,
        messages: &mut Vec<Message>,
        fanned_out: bool,
        storage: &Storage,
    ) -> Position {
        let position = storage.log(self.next_seq, messages, fanned_out);
        self.logged_at = self.logged_at.max(position);
        self.len += messages.len() as u64;
        self.cached.reserve(messages.len());
        let redelivered = self.part == Part::RETRIED;
        for message in messages.drain(..) {
            let stored = if storage.logs(&message) { Stored::Logged } else { Stored::No };
            let entry = Entry::new(self.next_seq, message, stored, redelivered);
            self.next_seq += 1;
            self.body_bytes += entry.message.body().len() as u64;
            self.memory_bytes += entry.memory_bytes();
            self.cached.push_back(entry);
        }
        position
    }

    /// The first message, unless there is none or it has to be loaded.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Entry> {
        let paged = self.paged.first().unwrap_or(u64::MAX);
        let cached = self.cached.front().map_or(u64::MAX, |entry| entry.seq);
        let entry = match self.returned.first_entry() {
            Some(returned) if *returned.key() < cached.min(paged) => returned.remove(),
            _ if cached < paged => self.cached.pop_front()?,
            _ => return None,
        };
        self.taken_below = self.taken_below.max(entry.seq + 1);
        self.count_out(&entry);
        Some(entry)
    }

    /// Takes all that waits at once, if it is all in the cache.
    #[inline]
    pub(super) fn pop_all(&mut self) -> Option<Vec<Entry>> {
        if self.cached.len() as u64 != self.len {
            return None;
        }
        (self.len, self.body_bytes, self.memory_bytes) = (0, 0, 0);
        self.taken_below = self.next_seq;
        Some(mem::take(&mut self.cached).into())
    }

    /// When the first message in memory was received.
    pub(super) fn head_received_at_ms(&self) -> Option<u64> {
        let head = self.returned.values().next().or(self.cached.front());
        head.map(|entry| entry.message.received_at_ms())
    }

    /// Puts a message back in its old place.
    pub(super) fn put_back(&mut self, lease: Lease) {
        let Lease { seq, message, body_len, stored, redelivered, .. } = lease;
        self.len += 1;
        self.body_bytes += u64::from(body_len);
        if redelivered {
            self.redelivered_below = self.redelivered_below.max(seq + 1);
        }
        let Some(message) = message else { return self.paged.insert(seq..seq + 1) };
        let entry = Entry::new(seq, message, stored, redelivered);
        self.memory_bytes += entry.memory_bytes();
        self.returned.insert(seq, entry);
    }

    /// Takes out all that waits.
    pub(super) fn purge(&mut self, removal: &mut Removal) {
        let (_, paged) = (self.deadlines.take(), mem::take(&mut self.paged));
        if paged.first().is_some() {
            (removal.any_logged, removal.any_spilled) = (true, true);
            removal.seqs.extend(paged.iter());
        }
        self.take_memory().for_each(|entry| removal.push(entry.seq, entry.stored));
        (self.len, self.body_bytes, self.taken_below) = (0, 0, self.next_seq);
    }

    /// Gives up its memory, and returns the messages that the store has no copy of.
    pub(super) fn evict(&mut self) -> Vec<(u64, Message)> {
        let (mut seqs, mut unstored) = (Vec::new(), Vec::new());
        let awaited = self.cached.pop_front_if(|_| self.is_head_awaited);
        let floor = awaited.as_ref().map_or(0, |entry| entry.seq + 1).max(self.taken_below);
        for entry in self.take_memory() {
            push_seq(&mut seqs, entry.seq);
            if entry.stored == Stored::No {
                unstored.push((entry.seq, entry.message));
            }
        }
        // One range covers the holes that expiry has left, however many there are.
        let first = seqs.iter().map(|seqs| seqs.start).chain(self.paged.first()).min();
        self.paged.insert(first.unwrap_or(u64::MAX).max(floor)..self.next_seq);
        seqs.into_iter().for_each(|seqs| self.paged.insert(seqs));
        if let Some(entry) = awaited {
            (self.memory_bytes, self.is_head_awaited) = (entry.memory_bytes(), true);
            self.cached.push_back(entry);
        }
        unstored
    }

    /// Forgets the messages behind the first `head_bytes` that the store has a copy of.
    pub(super) fn trim(&mut self, head_bytes: usize) {
        let (mut seqs, mut ahead, mut last_was_kept) = (Vec::<Range<u64>>::new(), 0, true);
        self.cached.retain(|entry| {
            let keep = ahead < head_bytes || entry.stored == Stored::No;
            ahead += entry.memory_bytes();
            match (mem::replace(&mut last_was_kept, keep), seqs.last_mut()) {
                _ if keep => return true,
                (false, Some(last)) if last.end >= self.taken_below => last.end = entry.seq + 1,
                _ => push_seq(&mut seqs, entry.seq),
            }
            self.memory_bytes -= entry.memory_bytes();
            false
        });
        seqs.into_iter().for_each(|seqs| self.paged.insert(seqs));
        // Or what was read ahead and then trimmed would be read again without end.
        let ahead = self.ahead_of_paged().unwrap_or(usize::MAX);
        self.read_ahead_at = ahead.min(self.read_ahead_at as usize) as u32;
    }

    /// Notes the deadlines of the messages that have come since the last call and still wait. An
    /// idle lane is left with no buffer.
    #[inline]
    pub(super) fn note_deadlines(
        &mut self,
        may_have_any: bool,
        due_ms: impl Fn(&Message) -> Option<u64>,
    ) {
        let from = mem::replace(&mut self.deadlines_noted_below, self.next_seq);
        if self.len == 0 {
            (self.cached, self.paged, self.deadlines) = Default::default();
        } else if may_have_any && from < self.next_seq {
            let new = self.cached.partition_point(|entry| entry.seq < from);
            for entry in self.cached.range(new..) {
                if let Some(due_ms) = due_ms(&entry.message) {
                    let deadlines = self.deadlines.get_or_insert_default();
                    deadlines.note(entry.seq, entry.memory_bytes(), due_ms);
                }
            }
            let heads =
                [self.cached.front().map(|it| it.seq), self.returned.keys().next().copied()];
            let first = heads.into_iter().flatten().chain(self.paged.first()).min();
            if let Some((deadlines, first)) = self.deadlines.as_mut().zip(first) {
                deadlines.prune(first);
            }
        }
    }

    pub(super) fn search_soon(&mut self, span: Span) {
        self.deadlines.get_or_insert_default().insert(span);
    }

    /// Takes out those of `seqs` that are due, earliest first, and notes when the others will be.
    /// `loaded` holds the ones that are paged.
    pub(super) fn take_due(
        &mut self,
        seqs: Range<u64>,
        loaded: Vec<Entry>,
        now_ms: u64,
        due_ms: impl Fn(&Message) -> Option<u64>,
    ) -> Vec<Entry> {
        let (mut due, mut later) = (Vec::new(), Vec::new());
        let mut is_due = |entry: &Entry| match due_ms(&entry.message) {
            Some(at) if at <= now_ms => true,
            at => {
                later.extend(at.map(|at| (entry.seq, entry.memory_bytes(), at)));
                false
            }
        };
        let returned = self.returned.extract_if(seqs.clone(), |_, entry| is_due(entry));
        due.extend(returned.map(|(_, entry)| entry));
        let [from, to] =
            [seqs.start, seqs.end].map(|seq| self.cached.partition_point(|it| it.seq < seq));
        let mut kept = from;
        for at in from..to {
            if !is_due(&self.cached[at]) {
                self.cached.swap(kept, at);
                kept += 1;
            }
        }
        due.extend(self.cached.drain(kept..to));
        // The paged ranges stay whole, so that they do not grow with the holes.
        let in_memory = due.len();
        due.extend(loaded.into_iter().filter(&mut is_due));
        self.memory_bytes += due[in_memory..].iter().map(Entry::memory_bytes).sum::<usize>();
        due.iter().for_each(|entry| self.count_out(entry));

        later.sort_unstable();
        let mut spans = Deadlines::default();
        later.into_iter().for_each(|(seq, bytes, at)| spans.note(seq, bytes, at));
        self.deadlines.get_or_insert_default().absorb(spans);
        due.sort_by_cached_key(|entry| (due_ms(&entry.message), entry.seq));
        due
    }

    /// How many messages can be taken before one has to be loaded, if any has to be.
    #[inline]
    pub(super) fn ahead_of_paged(&self) -> Option<usize> {
        let paged = self.paged.first()?;
        let any_returned = self.returned.first_key_value().is_some_and(|(seq, _)| *seq < paged);
        Some(self.cached.partition_point(|entry| entry.seq < paged) + usize::from(any_returned))
    }

    /// The first of the ranges in `seqs` that only the store has.
    pub(super) fn paged_within(&self, seqs: Range<u64>) -> Vec<Range<u64>> {
        self.paged.within(seqs).take(MAX_RANGES_PER_LOAD).collect()
    }

    pub(super) fn load_request(
        &self,
        wanted: Vec<Range<u64>>,
        budget_bytes: usize,
        storage: &Storage,
    ) -> LoadRequest {
        let Self { part, logged_at, settled_at, .. } = *self;
        LoadRequest { lane: storage.lane(part), wanted, budget_bytes, logged_at, settled_at }
    }

    /// The entries of messages that were read back.
    pub(super) fn entries(&self, messages: Vec<(u64, Message)>, storage: &Storage) -> Vec<Entry> {
        let entry = |(seq, message)| {
            let stored = if storage.logs(&message) { Stored::Logged } else { Stored::Spilled };
            Entry::new(
                seq,
                message,
                stored,
                seq < self.redelivered_below || self.part == Part::RETRIED,
            )
        };
        messages.into_iter().map(entry).collect()
    }

    /// Takes in the answer to a read of the head that was made since the last purge.
    pub(super) fn accept(
        &mut self,
        request: &LoadRequest,
        loaded: Loaded,
        is_awaited: bool,
        storage: &Storage,
    ) {
        for seqs in &request.wanted {
            self.paged.remove(seqs.start..seqs.end.min(loaded.complete_below));
        }
        self.is_head_awaited |= is_awaited && !loaded.messages.is_empty();
        self.read_ahead_at = loaded.messages.len() as u32;
        let mut front = self.entries(loaded.messages, storage);
        self.memory_bytes += front.iter().map(Entry::memory_bytes).sum::<usize>();
        let among = self.cached.partition_point(|entry| entry.seq < loaded.complete_below);
        front.extend(self.cached.drain(..among));
        front.sort_by_key(|entry| entry.seq);
        self.cached.reserve(front.len());
        front.into_iter().rev().for_each(|entry| self.cached.push_front(entry));
    }

    fn take_memory(&mut self) -> impl Iterator<Item = Entry> + use<> {
        (self.memory_bytes, self.read_ahead_at, self.is_head_awaited) = (0, 0, false);
        mem::take(&mut self.returned).into_values().chain(mem::take(&mut self.cached))
    }

    #[inline]
    fn count_out(&mut self, entry: &Entry) {
        self.is_head_awaited = false;
        self.len -= 1;
        self.body_bytes -= entry.message.body().len() as u64;
        self.memory_bytes -= entry.memory_bytes();
    }
}
