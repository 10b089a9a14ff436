//! A queue's consumers, and whose turn it is.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;

use super::entry::{Entry, Settlement};
use crate::session::{Inbox, LinkId, Notice};

/// How many deliveries a consumer may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credit {
    /// As many as its connection takes.
    Unlimited,
    /// This many at first, and one more for each that it settles.
    Prefetch(u32),
    /// As many as it is granted.
    Granted,
}

pub(crate) struct Consumer {
    inbox: Arc<Inbox>,
    link: LinkId,
    mode: Credit,
    credit: u32,
    /// Room in its outbox. The last message may overdraw it.
    window_bytes: isize,
    in_turn: bool,
    /// Assigned in this round, and not yet in the inbox.
    assigned: Vec<Entry>,
}

impl Consumer {
    pub(crate) fn new(inbox: Arc<Inbox>, link: LinkId, mode: Credit, window_bytes: usize) -> Self {
        let credit = if let Credit::Prefetch(count) = mode { count } else { 0 };
        let window_bytes = window_bytes.cast_signed();
        Self { inbox, link, mode, credit, window_bytes, in_turn: false, assigned: Vec::new() }
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.window_bytes > 0 && (self.credit > 0 || self.mode == Credit::Unlimited)
    }

    /// How many of `waiting` messages it may get, to size its batch.
    fn likely_share(&self, waiting: usize) -> usize {
        const MAX: usize = 1024;
        waiting.min(if self.mode == Credit::Unlimited {
            MAX
        } else {
            MAX.min(self.credit as usize)
        })
    }
}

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
    /// The consumers that have room, next first.
    turns: VecDeque<ConsumerKey>,
}

impl Dispatch {
    pub(super) fn len(&self) -> usize {
        self.consumers.len()
    }

    /// Whether a message would be assigned at once.
    #[inline]
    pub(super) fn is_hungry(&self) -> bool {
        !self.turns.is_empty()
    }

    pub(super) fn add(&mut self, consumer: Consumer) -> ConsumerKey {
        if self.consumers.capacity() == 0 {
            self.consumers.reserve_exact(1);
        }
        let key = ConsumerKey(self.consumers.insert(consumer) as u32);
        self.offer_turn(key);
        key
    }

    pub(super) fn remove(&mut self, key: ConsumerKey) {
        if self.consumers.remove(key.0 as usize).in_turn {
            self.turns.retain(|other| *other != key);
        }
    }

    /// Tells every consumer that the queue is gone.
    pub(super) fn cancel_all(&mut self, wakeups: &mut Wakeups) {
        for (_, consumer) in mem::take(self).consumers {
            wakeups.add(consumer.inbox.push(consumer.link, Notice::Cancelled));
        }
    }

    #[inline]
    pub(super) fn replenish(&mut self, key: ConsumerKey, settlement: &Settlement) {
        let consumer = &mut self.consumers[key.0 as usize];
        consumer.window_bytes += settlement.drained_bytes.cast_signed();
        consumer.credit = consumer.credit.saturating_add(match consumer.mode {
            Credit::Unlimited => 0,
            Credit::Prefetch(_) => settlement.leases,
            Credit::Granted => settlement.granted_credit,
        });
        self.offer_turn(key);
    }

    /// Deals out what `next` gives, in turns, and returns how many that was.
    #[inline]
    pub(super) fn assign(
        &mut self,
        waiting: u64,
        mut next: impl FnMut() -> Option<Entry>,
        wakeups: &mut Wakeups,
    ) -> u64 {
        let (mut first, mut others, mut count) = (None, Vec::new(), 0);
        while let Some(&key) = self.turns.front()
            && let Some(entry) = next()
        {
            let consumer = &mut self.consumers[key.0 as usize];
            if consumer.assigned.is_empty() {
                let share = consumer.likely_share((waiting as usize).div_ceil(self.turns.len()));
                consumer.assigned.reserve_exact(share);
                others.extend(first.replace(key));
            }
            consumer.credit = consumer.credit.saturating_sub(1);
            consumer.window_bytes -= entry.memory_bytes().cast_signed();
            consumer.assigned.push(entry);
            count += 1;
            if !consumer.has_room() {
                consumer.in_turn = false;
                self.turns.pop_front();
            } else if self.turns.len() > 1 {
                self.turns.rotate_left(1);
            }
        }
        for key in others.into_iter().chain(first) {
            let Consumer { inbox, link, assigned, .. } = &mut self.consumers[key.0 as usize];
            wakeups.add(inbox.push(*link, Notice::Deliveries(mem::take(assigned).into_iter())));
        }
        count
    }

    #[inline]
    fn offer_turn(&mut self, key: ConsumerKey) {
        let consumer = &mut self.consumers[key.0 as usize];
        if !consumer.in_turn && consumer.has_room() {
            consumer.in_turn = true;
            self.turns.push_back(key);
        }
    }
}
