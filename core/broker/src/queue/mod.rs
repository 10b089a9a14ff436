//! A queue: a state machine behind a mutex, with no task of its own. Whoever has work for it locks
//! it, applies a batch, and wakes the consumers after unlocking. Nothing under the lock waits.

mod dispatch;
mod entry;
mod lane;
mod paging;
mod ranges;
mod spec;

use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use warren_message::Message;
use warren_store::{Position, RecoveredLane};

use crate::broker::Services;
use crate::drops::DropReason;
use crate::error::Resource;
use crate::exchange::BindingSet;
use crate::session::SessionId;
use crate::{ErrorKind, Result};
pub use dispatch::Credit;
pub(crate) use dispatch::{Consumer, ConsumerKey};
use dispatch::{Dispatch, Wakeups};
pub use entry::Outcome;
pub(crate) use entry::{Entry, Lease, Settlement, Stored, memory_bytes};
use lane::Lane;
use paging::Paging;
pub use spec::{QueueKind, QueueSpec};

pub(crate) struct Queue {
    /// Tells this queue from all others, also from an earlier one of its name.
    pub(crate) incarnation: u64,
    pub(crate) vhost: Arc<str>,
    pub(crate) spec: QueueSpec,
    /// The session that an exclusive queue belongs to.
    pub(crate) owner: Option<SessionId>,
    pub(crate) inbound: Mutex<BindingSet>,
    services: Arc<Services>,
    state: Mutex<State>,
}

struct State {
    lane: Lane,
    paging: Paging,
    dispatch: Dispatch,
    /// Messages that were assigned or fetched, and are not settled.
    leased: u64,
    has_exclusive_consumer: bool,
    is_deleted: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Counts {
    pub(crate) ready: u64,
    pub(crate) ready_body_bytes: u64,
    pub(crate) unsettled: u64,
    pub(crate) consumers: usize,
    pub(crate) memory_bytes: usize,
}

/// When a queue may be deleted.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct DeleteIf {
    pub(crate) unused: bool,
    pub(crate) empty: bool,
}

impl Queue {
    pub(crate) fn new(
        services: Arc<Services>,
        vhost: Arc<str>,
        spec: QueueSpec,
        owner: Option<SessionId>,
        incarnation: u64,
        recovered: RecoveredLane,
    ) -> Self {
        let lane = warren_store::Lane { queue: incarnation, part: 0 };
        let state = Mutex::new(State {
            lane: Lane::new(lane, spec.is_stored(), recovered),
            paging: Paging::default(),
            dispatch: Dispatch::default(),
            leased: 0,
            has_exclusive_consumer: false,
            is_deleted: false,
        });
        Self { incarnation, vhost, spec, owner, inbound: Mutex::default(), services, state }
    }

    pub(crate) fn resource(&self) -> Resource<'_> {
        Resource::queue(&self.vhost, &self.spec.name)
    }

    /// Refuses a session other than an exclusive queue's owner.
    pub(crate) fn check_usable_by(&self, session: SessionId) -> Result<()> {
        self.check_owned_by(self.owner.map(|_| session))
    }

    pub(crate) fn check_owned_by(&self, owner: Option<SessionId>) -> Result<()> {
        if self.owner == owner {
            return Ok(());
        }
        Err(ErrorKind::ResourceLocked.because(format!(
            "cannot obtain exclusive access to locked {}. It could be originally declared on \
             another connection or the exclusive property value does not match that of the \
             original declaration.",
            self.resource()
        )))
    }

    pub(crate) fn counts(&self) -> Counts {
        let state = self.state.lock();
        Counts {
            ready: state.lane.len,
            ready_body_bytes: state.lane.body_bytes,
            unsettled: state.leased,
            consumers: state.dispatch.len(),
            memory_bytes: state.lane.memory_bytes,
        }
    }

    /// Takes all of `messages`, and returns the position that their confirms must wait for.
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        messages: &mut Vec<Message>,
        fanned_out: bool,
    ) -> Position {
        let store = &self.services.store;
        let position = self.apply(|state, _| state.lane.enqueue(messages, fanned_out, store));
        messages.clear();
        position.unwrap_or_default()
    }

    pub(crate) fn subscribe(
        self: &Arc<Self>,
        consumer: Consumer,
        exclusive: bool,
    ) -> Result<ConsumerKey> {
        self.apply(|state, _| {
            if state.has_exclusive_consumer || (exclusive && state.dispatch.len() > 0) {
                let text = format!("{} in exclusive use", self.resource());
                return Err(ErrorKind::AccessRefused.because(text));
            }
            state.has_exclusive_consumer = exclusive;
            state.paging.retry();
            Ok(state.dispatch.add(consumer))
        })
        .ok_or_else(|| self.resource().not_found())?
    }

    /// Removes a consumer, takes back what `collect` gathers once nothing more can be assigned to
    /// it, and tells whether it was the last. One lock covers both, so no other consumer gets a
    /// later message ahead of those.
    pub(crate) fn unsubscribe(
        self: &Arc<Self>,
        key: ConsumerKey,
        collect: impl FnOnce() -> Settlement,
    ) -> bool {
        let mut collect = Some(collect);
        let was_last = self.apply(|state, _| {
            state.dispatch.remove(key);
            state.has_exclusive_consumer = false;
            collect.take().map(|collect| self.take_back(state, collect()));
            state.dispatch.len() == 0
        });
        // A deleted queue wants nothing back, but the consumer's inbox must still be cleared.
        drop(collect.map(|collect| collect()));
        was_last.unwrap_or(false)
    }

    #[inline]
    pub(crate) fn settle(self: &Arc<Self>, consumer: Option<ConsumerKey>, settlement: Settlement) {
        self.apply(|state, _| {
            consumer.inspect(|key| state.dispatch.replenish(*key, &settlement));
            self.take_back(state, settlement);
        });
    }

    /// Leases the first message, and tells how many are left. Pending while it is being loaded.
    pub(crate) fn poll_fetch(
        self: &Arc<Self>,
        waker: &Waker,
    ) -> Poll<Result<Option<(Entry, u64)>>> {
        let fetched = self.apply(|state, _| match state.lane.pop() {
            Some(entry) => {
                state.leased += 1;
                Poll::Ready(Ok(Some((entry, state.lane.len))))
            }
            None if state.lane.len == 0 => Poll::Ready(Ok(None)),
            None => state.paging.wait(waker).map(Err),
        });
        fetched.unwrap_or_else(|| Poll::Ready(Err(self.resource().not_found())))
    }

    /// Removes the messages that wait, and returns their number and the position of the change.
    pub(crate) fn purge(self: &Arc<Self>) -> (u64, Position) {
        let purged = self.apply(|state, wakeups| {
            state.paging.discard_load(wakeups);
            (state.lane.len, state.lane.purge(&self.services.store))
        });
        purged.unwrap_or_default()
    }

    /// Ends the queue and its consumers, and returns how many messages were waiting.
    pub(crate) fn delete(self: &Arc<Self>, only_if: DeleteIf) -> Result<u64> {
        let refuse =
            |why| ErrorKind::PreconditionFailed.because(format!("{} {why}", self.resource()));
        let deleted = self.apply(|state, wakeups| {
            let waiting = state.lane.len;
            if only_if.empty && waiting > 0 {
                return Err(refuse("not empty"));
            } else if only_if.unused && state.dispatch.len() > 0 {
                return Err(refuse("in use"));
            }
            state.is_deleted = true;
            state.lane.destroy(&self.services.store);
            state.paging.discard_load(wakeups);
            state.dispatch.cancel_all(wakeups);
            self.leave_cache(state);
            Ok(waiting)
        });
        deleted.unwrap_or(Ok(0))
    }

    #[inline]
    fn take_back(&self, state: &mut State, settlement: Settlement) {
        let store = &self.services.store;
        state.leased -= u64::from(settlement.leases);
        // Spilling comes first: the same settlement may remove or return those messages.
        state.lane.spill(settlement.to_spill, store);
        state.lane.remove(settlement.removal, store);
        settlement.returned.into_iter().for_each(|lease| state.lane.put_back(lease));
    }

    /// Runs `change`, then does all that follows from any change. `None` if the queue is deleted.
    #[inline]
    fn apply<T>(self: &Arc<Self>, change: impl FnOnce(&mut State, &mut Wakeups) -> T) -> Option<T> {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        if state.is_deleted {
            return None;
        }
        let memory_before = state.lane.memory_bytes;
        let result = change(&mut state, &mut wakeups);
        self.advance(&mut state, &mut wakeups);
        let memory_after = state.lane.memory_bytes;
        self.services.cache.account(memory_before, memory_after);
        drop(state);
        wakeups.wake();
        if memory_after > memory_before {
            self.services.cache.enforce_limit();
        }
        Some(result)
    }

    fn advance(self: &Arc<Self>, state: &mut State, wakeups: &mut Wakeups) {
        let State { lane, dispatch, leased, .. } = state;
        if lane.len > 0 {
            *leased += dispatch.assign(lane.len, || lane.pop(), wakeups);
        }
        if lane.len > 0 && self.spec.kind == QueueKind::Sink {
            self.services.drops.count(DropReason::StalledSubscriber, lane.len);
            lane.purge(&self.services.store);
        }
        lane.release_buffer();
        if lane.len > 0 {
            self.page(state);
        }
    }
}
