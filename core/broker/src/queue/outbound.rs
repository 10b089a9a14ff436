//! The housekeeper's side of a queue: its timer, and the messages that are on their way to other
//! queues. No queue locks another, so those wait in a lane of their own until they are taken.

use std::sync::Arc;

use super::entry::{Entry, Removal};
use super::settings::{Guarantee, Overflow};
use super::state::{Life, Locked};
use super::storage::Part;
use super::{Queue, QueueKind};
use crate::drops::DropReason;

/// The annotation that names the queue or exchange which a parked message comes from.
pub(crate) const PARKED_FROM: &str = "parked-from";

const BATCH_MESSAGES: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;

/// How soon a target that had no room is tried again.
const RETRY_MS: u64 = 50;

/// What a message counts towards a cap besides its body.
pub(super) const OVERHEAD_BYTES: u64 = 256;

#[derive(Default)]
pub(super) struct Forwarding {
    next_at_ms: u64,
    is_blocked: bool,
    /// The housekeeper holds a batch.
    is_under_way: bool,
}

/// What the housekeeper has to do for a queue.
pub(crate) enum Chore {
    Forward(Outbound),
    /// It was unused for too long.
    Delete,
    /// It is deleted, and has handed over its last dead letter.
    Destroy,
}

pub(crate) struct Outbound {
    pub(crate) entries: Vec<Entry>,
    pub(crate) guarantee: Guarantee,
    /// Whether the queue can keep what is not taken now.
    pub(crate) may_wait: bool,
}

impl Queue {
    /// Called when its timer is due. It hands out messages only if the store `has_room`.
    pub(crate) fn tick(self: &Arc<Self>, has_room: bool) -> Option<Chore> {
        self.tend(|it| {
            let now_ms = it.now_ms();
            it.move_timer(None);
            if std::mem::replace(&mut it.extras().searched_at_ms, now_ms) != now_ms {
                it.search_due();
            }
            if it.state.life == Life::Draining && !it.has_dead_letters() {
                Some(Chore::Destroy)
            } else if it.has_expired() {
                Some(Chore::Delete)
            } else {
                it.take_outbound(has_room).map(Chore::Forward)
            }
        })?
    }

    /// Takes back a batch, of which the first `done` have gone where they belong.
    pub(crate) fn finish_forwarding(self: &Arc<Self>, mut entries: Vec<Entry>, done: usize) {
        self.tend(|it| {
            let (mut removal, is_blocked) = (Removal::default(), done < entries.len());
            entries.drain(..done).for_each(|entry| removal.push(entry.seq, entry.stored));
            entries.into_iter().for_each(|entry| it.put_back(entry.into()));
            let next_at_ms = if is_blocked { it.now_ms() + RETRY_MS } else { 0 };
            it.extras().forwarding = Forwarding { next_at_ms, is_blocked, is_under_way: false };
            if it.state.settings.overflow != Overflow::Refuse {
                it.drop_excess_dead_letters(&mut removal);
            }
            it.remove(removal);
        });
    }
}

impl Locked<'_> {
    pub(super) fn has_dead_letters(&self) -> bool {
        let is_busy =
            |it: &super::state::Extras| it.forwarding.is_under_way || !it.recalls.is_empty();
        self.state.backlog.len_of(Part::OUTBOUND) > 0
            || self.state.extras.as_deref().is_some_and(is_busy)
    }

    /// The cap holds only while a target refuses: a burst that is still being handed over is safe.
    pub(super) fn has_too_many_dead_letters(&self) -> bool {
        let cap = self.queue.storage.services.queues.dead_letter_max_bytes;
        let bytes = |lane: &super::lane::Lane| lane.body_bytes + lane.len * OVERHEAD_BYTES;
        self.state.extras.as_ref().is_some_and(|it| it.forwarding.is_blocked)
            && self.state.backlog.find(Part::OUTBOUND).is_some_and(|lane| bytes(lane) > cap)
    }

    pub(super) fn forward_at_ms(&mut self) -> Option<u64> {
        let is_waiting = self.state.backlog.len_of(Part::OUTBOUND) > 0;
        let forwarding = &self.extras().forwarding;
        (is_waiting && !forwarding.is_under_way).then_some(forwarding.next_at_ms)
    }

    pub(super) fn postpone_forwarding(&mut self, delay_ms: u64) {
        self.extras().forwarding.next_at_ms = self.now_ms() + delay_ms;
    }

    fn take_outbound(&mut self, has_room: bool) -> Option<Outbound> {
        let now_ms = self.now_ms();
        self.forward_at_ms().filter(|at_ms| *at_ms <= now_ms)?;
        // A target that had no room is tried with one message.
        let most = if self.extras().forwarding.is_blocked { 1 } else { BATCH_MESSAGES };
        let lane = self.state.backlog.lane(Part::OUTBOUND);
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while has_room
            && entries.len() < most
            && bytes < BATCH_BYTES
            && let Some(entry) = lane.pop()
        {
            bytes += entry.memory_bytes();
            entries.push(entry);
        }
        if entries.is_empty() {
            if has_room {
                self.load_head(Part::OUTBOUND);
            }
            self.postpone_forwarding(1);
            return None;
        }
        self.extras().forwarding.is_under_way = true;
        let may_wait = self.state.life == Life::Alive && self.queue.spec.kind != QueueKind::Delay;
        Some(Outbound { entries, guarantee: self.state.settings.guarantee, may_wait })
    }

    fn drop_excess_dead_letters(&mut self, removal: &mut Removal) {
        while self.has_too_many_dead_letters() {
            let Some(entry) = self.state.backlog.lane(Part::OUTBOUND).pop() else {
                return self.postpone_forwarding(0);
            };
            removal.push(entry.seq, entry.stored);
            self.count_drops(DropReason::DeadLetterOverflow, 1);
        }
    }
}
