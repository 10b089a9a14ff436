//! What is behind a queue's lock, and all that follows from any change to it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use warren_store::Position;

use super::backlog::Backlog;
use super::departure::{Departures, Fate, Recall};
use super::dispatch::{Dispatch, Wakeups};
use super::entry::{Entry, RETURNS, Removal};
use super::expiry::Timing;
use super::outbound::Forwarding;
use super::paging::Paging;
use super::remarks::Remarks;
use super::settings::{Overflow, Settings};
use super::storage::Part;
use super::{Queue, QueueKind};
use crate::dead_letter::Death;
use crate::deduplication::Window;
use crate::drops::DropReason;
use crate::timers::Timer;

const HANDOVER_MS: u64 = 1000;

pub(super) struct State {
    pub(super) settings: Arc<Settings>,
    pub(super) backlog: Backlog,
    pub(super) paging: Paging,
    pub(super) dispatch: Dispatch,
    /// Messages that were assigned or fetched, and are not settled.
    pub(super) leased: u64,
    pub(super) has_exclusive_consumer: bool,
    pub(super) life: Life,
    /// Absent in a plain queue, of which there may be a million.
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Alive,
    /// Deleted, with dead letters still to hand over.
    Draining,
    Gone,
}

#[derive(Default)]
pub(super) struct Extras {
    pub(super) timer: Timer,
    pub(super) last_used_ms: u64,
    pub(super) searched_at_ms: u64,
    /// Until when the next single active consumer waits for what the last one holds.
    pub(super) handover_until_ms: Option<u64>,
    /// The queue's times to live before the present one, each with when it ended.
    pub(super) earlier_ttls: Vec<(u64, Option<u64>)>,
    pub(super) has_noted_deadlines: bool,
    /// How often each message has been returned, if at all.
    pub(super) returns: BTreeMap<u64, u32>,
    pub(super) remarks: Remarks,
    /// Settled messages whose bodies must be read back before they can go where they belong.
    pub(super) recalls: BTreeMap<u64, Recall>,
    pub(super) window: Window,
    /// The first sequence number of each run that may not be committed yet, for a quorum queue.
    pub(super) uncommitted: VecDeque<(Position, u64)>,
    pub(super) forwarding: Forwarding,
}

/// A queue while it is locked.
pub(super) struct Locked<'a> {
    pub(super) queue: &'a Arc<Queue>,
    pub(super) state: &'a mut State,
    pub(super) wakeups: Wakeups,
    now_ms: Option<u64>,
    /// When the messages came that are being enqueued. A time to live of zero lets them pass
    /// straight on to a consumer.
    pub(super) arrival_ms: Option<u64>,
}

impl State {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            backlog: Backlog::default(),
            paging: Paging::default(),
            dispatch: Dispatch::default(),
            leased: 0,
            has_exclusive_consumer: false,
            life: Life::Alive,
            extras: None,
        }
    }
}

impl Queue {
    /// Runs `change`, then does all that follows from it. `None` if the queue is deleted.
    #[inline]
    pub(super) fn apply<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Locked<'_>) -> T,
    ) -> Option<T> {
        self.apply_while(|life| life == Life::Alive, change)
    }

    /// Like [`Self::apply`], for the work that goes on while a deleted queue drains.
    pub(super) fn tend<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Locked<'_>) -> T,
    ) -> Option<T> {
        self.apply_while(|life| life != Life::Gone, change)
    }

    #[inline]
    fn apply_while<T>(
        self: &Arc<Self>,
        may_run: impl FnOnce(Life) -> bool,
        change: impl FnOnce(&mut Locked<'_>) -> T,
    ) -> Option<T> {
        let mut state = self.state.lock();
        if !may_run(state.life) {
            return None;
        }
        let memory_before = state.backlog.memory_bytes();
        let wakeups = Wakeups::default();
        let mut locked =
            Locked { queue: self, state: &mut state, wakeups, now_ms: None, arrival_ms: None };
        let result = change(&mut locked);
        locked.advance();
        let Locked { wakeups, .. } = locked;
        let (cache, memory_after) = (&self.storage.services.cache, state.backlog.memory_bytes());
        cache.account(memory_before, memory_after);
        drop(state);
        wakeups.wake();
        if memory_after > memory_before {
            cache.enforce_limit();
        }
        Some(result)
    }
}

impl Locked<'_> {
    /// The clock is read at most once a change, and not at all for a plain queue.
    #[inline]
    pub(super) fn now_ms(&mut self) -> u64 {
        *self.now_ms.get_or_insert_with(|| self.queue.storage.services.clock.now_ms())
    }

    #[inline]
    pub(super) fn extras(&mut self) -> &mut Extras {
        self.state.extras.get_or_insert_default()
    }

    pub(super) fn count_drops(&self, reason: DropReason, messages: u64) {
        self.queue.storage.services.drops.count(reason, messages);
    }

    fn advance(&mut self) {
        self.deal();
        if self.queue.spec.kind == QueueKind::Sink && self.state.backlog.ready().0 > 0 {
            let stalled = self.purge(&mut Removal::default());
            self.count_drops(DropReason::StalledSubscriber, stalled);
        }
        if self.is_over_limit() {
            self.drop_head();
        }
        self.note_deadlines();
        self.page();
        self.finish_drains(self.queue.spec.kind != QueueKind::Feed);
        if self.state.extras.is_some() {
            self.forget_earlier_ttls();
            self.set_timer();
        }
    }

    #[inline]
    pub(super) fn finish_drains(&mut self, is_all_in_sight: bool) {
        if self.state.dispatch.has_drains() {
            let available = self.state.backlog.ready().0;
            let is_dry = is_all_in_sight && available == 0;
            self.state.dispatch.finish_drains(available, is_dry, &mut self.wakeups);
        }
    }

    /// Hands consumers all that they have room for.
    #[inline]
    pub(super) fn deal(&mut self) {
        let waiting =
            if self.state.dispatch.is_hungry() { self.state.backlog.ready().0 } else { 0 };
        if waiting == 0 || self.is_handing_over() {
            return;
        }
        let State { settings, backlog, dispatch, extras, .. } = &mut *self.state;
        dispatch.may_overdraw =
            settings.has_length_limit() || Timing::may_apply(settings, extras.as_deref());
        // A plain queue has no reason to look at each message.
        let is_plain =
            extras.is_none() && settings.message_ttl_ms.is_none() && !settings.counts_returns;
        let whole = match &mut backlog.lanes[..] {
            [lane] if is_plain => dispatch.deal_whole(lane),
            _ => None,
        };
        let mut round = whole.unwrap_or_else(|| {
            self.with_live_entries(|dispatch, next| dispatch.deal(waiting, || next.take()))
        });
        self.state.leased += round.count;
        if let Some(entry) = round.leftover.take() {
            self.put_back(entry.into());
        }
        let visible_at = self.visible_at();
        self.state.dispatch.send(round, visible_at, &mut self.wakeups);
    }

    /// Most clients cancel a consumer just before they close its channel, which returns what it
    /// holds. Those messages must reach the next consumer first.
    pub(super) fn start_handover(&mut self) {
        self.extras().handover_until_ms = Some(self.now_ms() + HANDOVER_MS);
    }

    #[inline]
    pub(super) fn is_handing_over(&mut self) -> bool {
        let Some(until_ms) = self.state.extras.as_ref().and_then(|it| it.handover_until_ms) else {
            return false;
        };
        let is_over = self.state.leased == 0 || until_ms <= self.now_ms();
        self.extras().handover_until_ms.take_if(|_| is_over).is_none()
    }

    pub(super) fn lease_first(&mut self) -> Option<Entry> {
        let entry = self.with_live_entries(|_, next| next.take())?;
        self.state.leased += 1;
        Some(entry)
    }

    /// The position that must be committed before all that was taken may be shown.
    #[inline]
    pub(super) fn visible_at(&mut self) -> Position {
        let State { backlog, extras: Some(extras), .. } = &mut *self.state else {
            return Position::default();
        };
        let is_taken = |seq| backlog.find(Part::of(seq)).is_some_and(|lane| seq < lane.taken_below);
        let last = extras.uncommitted.iter().rfind(|(_, seq)| is_taken(*seq));
        last.map(|(position, _)| *position).unwrap_or_default()
    }

    #[inline]
    pub(super) fn is_over_limit(&self) -> bool {
        let State { settings, backlog, .. } = &*self.state;
        settings.has_length_limit() && settings.overflow == Overflow::DropHead && {
            let (len, bytes) = backlog.ready();
            !settings.allows(len, bytes)
        }
    }

    /// Takes out all that waits for a consumer, and returns how many were ready.
    pub(super) fn purge(&mut self, removal: &mut Removal) -> u64 {
        let ready = self.state.backlog.ready().0;
        let lanes = self.state.backlog.lanes.iter_mut();
        lanes.filter(|lane| lane.part != Part::OUTBOUND).for_each(|lane| lane.purge(removal));
        self.discard_loads();
        ready
    }

    fn drop_head(&mut self) {
        let mut departures = Departures::default();
        while self.is_over_limit()
            && let Some(entry) = self.with_live_entries(|_, next| next.take())
        {
            // Expiry may have made the room.
            let (len, bytes) = self.state.backlog.ready();
            if self.state.settings.allows(len + 1, bytes + entry.message.body().len() as u64) {
                self.put_back(entry.into());
            } else {
                self.depart(entry.into(), Fate::Dead(Death::Overflow), &mut departures);
            }
        }
        self.complete(departures);
    }

    #[inline]
    fn with_live_entries<T>(
        &mut self,
        work: impl FnOnce(&mut Dispatch, &mut LiveEntries<'_>) -> T,
    ) -> T {
        let State { settings, backlog, dispatch, extras, .. } = &mut *self.state;
        let extras = extras.as_deref();
        let mut live = LiveEntries {
            queue: self.queue,
            timing: Timing::new(settings, extras),
            settings,
            backlog,
            extras,
            expired_below_ms: self.arrival_ms.or(self.now_ms.map(|now| now + 1)),
            expired: Vec::new(),
        };
        let result = work(dispatch, &mut live);
        let LiveEntries { expired, .. } = live;
        if !expired.is_empty() {
            self.dispose_of(expired, Fate::Dead(Death::Expired));
        }
        result
    }
}

/// The ready messages in order, less those that have expired since the last search.
struct LiveEntries<'a> {
    queue: &'a Queue,
    settings: &'a Settings,
    backlog: &'a mut Backlog,
    extras: Option<&'a Extras>,
    timing: Timing<'a>,
    expired_below_ms: Option<u64>,
    expired: Vec<Entry>,
}

impl LiveEntries<'_> {
    #[inline(always)]
    fn take(&mut self) -> Option<Entry> {
        loop {
            let mut entry = self.backlog.pop(self.settings.priorities)?;
            let now = || self.queue.storage.services.clock.now_ms() + 1;
            let expiry = self.timing.expiry_ms(&entry.message);
            if expiry.is_some_and(|at| at < *self.expired_below_ms.get_or_insert_with(now)) {
                self.expired.push(entry);
                continue;
            }
            self.extras.inspect(|it| it.remarks.apply(entry.seq, &mut entry.message));
            if self.settings.counts_returns {
                let counted = self.extras.and_then(|it| it.returns.get(&entry.seq).copied());
                let carried =
                    || entry.message.annotations().get(RETURNS)?.as_integer()?.try_into().ok();
                entry.returns = counted.or_else(carried).unwrap_or(0);
            }
            return Some(entry);
        }
    }
}
