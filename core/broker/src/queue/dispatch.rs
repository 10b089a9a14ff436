//! A queue's consumers, and whose turn it is.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;
use warren_store::Position;

use super::consumer::{Consumer, SharedPrefetch};
use super::entry::{Entry, Settlement};
use super::lane::Lane;
use crate::session::Notice;

/// Names a consumer within its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ConsumerKey(u32);

/// Tasks to wake once the queue is unlocked.
#[derive(Default)]
pub(super) struct Wakeups(Option<Waker>, Vec<Waker>);

impl Wakeups {
    #[inline]
    pub(super) fn add(&mut self, waker: Option<Waker>) {
        if self.0.is_none() { self.0 = waker } else { self.1.extend(waker) }
    }

    #[inline]
    pub(super) fn wake(self) {
        self.0.into_iter().chain(self.1).for_each(Waker::wake);
    }
}

#[derive(Default)]
pub(super) struct Dispatch {
    consumers: Slab<Consumer>,
    /// The consumers that have room, by priority and then next first.
    turns: VecDeque<ConsumerKey>,
    /// Present if only one consumer at a time is active.
    line: Option<Box<Line>>,
    /// How many of the turns belong to consumers that have left. The first never does.
    gone: u32,
    pub(super) may_overdraw: bool,
    /// Whether any consumer may be draining.
    has_drains: bool,
}

struct Line {
    /// The first is the active one.
    consumers: VecDeque<ConsumerKey>,
    /// Whether a higher priority takes over, once the active consumer has settled all it has.
    by_priority: bool,
}

/// One round of assignments, which [`Dispatch::send`] completes.
#[derive(Default)]
#[must_use]
pub(super) struct Round {
    pub(super) count: u64,
    /// It was taken from the queue, and then nobody had room for it.
    pub(super) leftover: Option<Entry>,
    last: Option<ConsumerKey>,
    others: Vec<ConsumerKey>,
}

impl Dispatch {
    pub(super) fn single_active(by_priority: bool) -> Self {
        let line = Line { consumers: VecDeque::new(), by_priority };
        Self { line: Some(Box::new(line)), ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.consumers.len() - self.gone as usize
    }

    /// How many messages of at most `bytes` its consumers are sure to take at once, up to `enough`.
    pub(super) fn appetite(&self, bytes: usize, enough: usize) -> usize {
        let each = self
            .turns
            .iter()
            .take(enough)
            .map(|key| self.consumers[key.0 as usize].appetite(bytes));
        each.sum::<usize>().min(enough)
    }

    /// Whether a message would be assigned at once.
    #[inline]
    pub(super) fn is_hungry(&self) -> bool {
        !self.turns.is_empty()
    }

    pub(super) fn is_single_active(&self, key: ConsumerKey) -> bool {
        self.line.as_ref().is_some_and(|line| line.consumers.front() == Some(&key))
    }

    pub(super) fn add(&mut self, consumer: Consumer) -> ConsumerKey {
        if self.consumers.capacity() == 0 {
            self.consumers.reserve_exact(1);
        }
        let key = ConsumerKey(self.consumers.insert(consumer) as u32);
        self.join_line(key);
        self.offer_turn(key);
        key
    }

    pub(super) fn remove(&mut self, key: ConsumerKey) {
        // Finding each in the turns would make the end of a large connection quadratic.
        let consumer = &mut self.consumers[key.0 as usize];
        if consumer.in_turn {
            (consumer.is_gone, self.gone) = (true, self.gone + 1);
            self.sweep_turns();
        } else {
            self.consumers.remove(key.0 as usize);
        }
        self.line.iter_mut().for_each(|line| line.consumers.retain(|other| *other != key));
        self.elect();
    }

    /// Tells every consumer that the queue is gone.
    pub(super) fn cancel_all(&mut self, wakeups: &mut Wakeups) {
        for (_, consumer) in mem::take(self).consumers.into_iter().filter(|(_, it)| !it.is_gone) {
            wakeups.add(consumer.inbox.push(consumer.link, Notice::Cancelled));
        }
    }

    pub(super) fn share_prefetch(&mut self, key: ConsumerKey, shared: Arc<SharedPrefetch>) {
        self.consumers[key.0 as usize].share(shared);
    }

    #[inline]
    pub(super) fn replenish(&mut self, key: ConsumerKey, settlement: &Settlement) {
        self.consumers[key.0 as usize].replenish(settlement);
        self.offer_turn(key);
    }

    pub(super) fn recall_credit(
        &mut self,
        key: ConsumerKey,
        available: u64,
        wakeups: &mut Wakeups,
    ) {
        self.end_turn(key);
        let consumer = &mut self.consumers[key.0 as usize];
        (consumer.credit, consumer.is_draining) = (0, false);
        wakeups.add(consumer.inbox.push(consumer.link, Notice::CreditRecalled { available }));
    }

    pub(super) fn start_drain(&mut self, key: ConsumerKey) {
        (self.consumers[key.0 as usize].is_draining, self.has_drains) = (true, true);
    }

    pub(super) fn is_draining(&self, key: ConsumerKey) -> bool {
        self.consumers[key.0 as usize].is_draining
    }

    #[inline]
    pub(super) fn has_drains(&self) -> bool {
        self.has_drains
    }

    /// A drain goes on while messages wait that only the disk or the consumer's outbox holds up.
    #[cold]
    pub(super) fn finish_drains(&mut self, available: u64, is_dry: bool, wakeups: &mut Wakeups) {
        let draining = self.consumers.iter().filter(|(_, it)| it.is_draining && !it.is_gone);
        let draining: Vec<_> =
            draining.map(|(key, it)| (ConsumerKey(key as u32), it.credit)).collect();
        self.has_drains = false;
        for (key, credit) in draining {
            let is_standing_by = self.line.is_some() && !self.is_single_active(key);
            if is_standing_by || credit == 0 || is_dry {
                self.recall_credit(key, if is_standing_by { 0 } else { available }, wakeups);
            } else {
                self.has_drains = true;
            }
        }
    }

    /// Gives a whole lane to the only consumer whose turn it is, if that has room for it.
    #[inline]
    pub(super) fn deal_whole(&mut self, lane: &mut Lane) -> Option<Round> {
        let key = *self.turns.front().filter(|_| self.turns.len() == 1)?;
        let (consumer, count, bytes) =
            (&mut self.consumers[key.0 as usize], lane.len, lane.memory_bytes);
        consumer.assigned = consumer.has_room_for(count, bytes).then(|| lane.pop_all())??;
        consumer.charge(count as u32, bytes);
        if !consumer.has_room(self.may_overdraw) {
            consumer.in_turn = false;
            self.turns.clear();
        }
        Some(Round { count, last: Some(key), ..Round::default() })
    }

    /// Deals out what `next` gives, in turns.
    #[inline]
    pub(super) fn deal(&mut self, waiting: u64, mut next: impl FnMut() -> Option<Entry>) -> Round {
        let mut round = Round::default();
        while let Some(&key) = self.turns.front()
            && let Some(entry) = round.leftover.take().or_else(&mut next)
        {
            let consumer = &mut self.consumers[key.0 as usize];
            let is_first = consumer.assigned.is_empty();
            let share = if is_first { (waiting as usize).div_ceil(self.turns.len()) } else { 0 };
            round.leftover = consumer.assign(entry, share).err();
            if round.leftover.is_none() {
                round.count += 1;
                if is_first {
                    round.others.extend(round.last.replace(key));
                }
            }
            if round.leftover.is_some() || !consumer.has_room(self.may_overdraw) {
                consumer.in_turn = false;
                self.turns.pop_front();
            } else if self.turns.len() > 1 {
                self.turns.pop_front();
                self.queue_up(key);
            }
            if self.gone > 0 {
                self.sweep_turns();
            }
        }
        round
    }

    /// Puts a round in the inboxes, to be shown once `visible_at` is committed.
    #[inline]
    pub(super) fn send(&mut self, round: Round, visible_at: Position, wakeups: &mut Wakeups) {
        for key in round.others.into_iter().chain(round.last) {
            let Consumer { inbox, link, assigned, .. } = &mut self.consumers[key.0 as usize];
            let entries = mem::take(assigned).into_iter();
            wakeups.add(inbox.push(*link, Notice::Deliveries { entries, visible_at }));
        }
    }

    #[inline]
    fn offer_turn(&mut self, key: ConsumerKey) {
        if self.line.is_some() { self.elect() } else { self.start_turn(key) }
    }

    #[inline]
    fn start_turn(&mut self, key: ConsumerKey) {
        let consumer = &mut self.consumers[key.0 as usize];
        if !consumer.in_turn && consumer.has_room(self.may_overdraw) {
            consumer.in_turn = true;
            self.queue_up(key);
        }
    }

    /// Forgets the consumers that have left: those at the front, or all once they are many.
    fn sweep_turns(&mut self) {
        let Self { consumers, turns, gone, .. } = self;
        let are_many = *gone as usize > turns.len() / 2;
        let mut forget = |key: &ConsumerKey| {
            let is_gone = consumers[key.0 as usize].is_gone;
            if is_gone {
                consumers.remove(key.0 as usize);
                *gone -= 1;
            }
            is_gone
        };
        if are_many {
            turns.retain(|key| !forget(key));
        }
        while turns.pop_front_if(|key| forget(key)).is_some() {}
    }

    fn end_turn(&mut self, key: ConsumerKey) {
        if mem::take(&mut self.consumers[key.0 as usize].in_turn) {
            self.turns.retain(|other| *other != key);
            self.sweep_turns();
        }
    }

    /// Goes behind all of its own priority or a higher one.
    #[inline]
    fn queue_up(&mut self, key: ConsumerKey) {
        let priority = |key: &ConsumerKey| self.consumers[key.0 as usize].priority;
        let is_ahead = |other: &ConsumerKey| priority(other) >= priority(&key);
        if self.turns.back().is_none_or(is_ahead) {
            self.turns.push_back(key);
        } else {
            self.turns.insert(self.turns.partition_point(is_ahead), key);
        }
    }

    fn join_line(&mut self, key: ConsumerKey) {
        let Some(line) = &mut self.line else { return };
        let priority = |key: &ConsumerKey| self.consumers[key.0 as usize].priority;
        let is_ahead = |other: &ConsumerKey| !line.by_priority || priority(other) >= priority(&key);
        let behind = line.consumers.iter().rposition(is_ahead).unwrap_or(0) + 1;
        line.consumers.insert(behind.min(line.consumers.len()), key);
    }

    /// Gives the turn to the single active consumer, unless it has to make way.
    fn elect(&mut self) {
        let Some(line) = &mut self.line else { return };
        let Some(&active) = line.consumers.front() else { return };
        let consumer = |key: &ConsumerKey| &self.consumers[key.0 as usize];
        let outranks = |next: &ConsumerKey| consumer(next).priority > consumer(&active).priority;
        if !(line.by_priority && line.consumers.get(1).is_some_and(outranks)) {
            return self.start_turn(active);
        }
        let has_finished = consumer(&active).unsettled == 0;
        if has_finished {
            line.consumers.pop_front();
        }
        self.end_turn(active);
        if has_finished {
            self.join_line(active);
            self.elect();
        }
    }
}
