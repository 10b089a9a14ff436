//! A queue: a state machine behind a mutex, with no task of its own. Whoever has work for it locks
//! it, applies a batch, and wakes the consumers after unlocking. Nothing under the lock waits.
//!
//! This file holds what sessions ask of a queue. `state` says what follows from any change.

mod backlog;
mod consumer;
mod deadlines;
mod departure;
mod dispatch;
mod entry;
mod expiry;
mod intake;
mod lane;
mod lifecycle;
mod outbound;
mod paging;
mod ranges;
mod remarks;
mod settings;
mod settling;
mod spec;
mod state;
mod storage;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use warren_message::Message;
use warren_store::Position;

use crate::error::Resource;
use crate::exchange::BindingSet;
use crate::session::SessionId;
use crate::stream::Stream;
use crate::{CreditRecall, ErrorKind, Result};
pub use consumer::Credit;
pub(crate) use consumer::{Consumer, SharedPrefetch};
pub(crate) use departure::Recall;
pub(crate) use dispatch::ConsumerKey;
pub use entry::Outcome;
use entry::Removal;
pub(crate) use entry::{Entry, Lease, Settlement, Stored, memory_bytes};
pub(crate) use expiry::due_at;
pub(crate) use intake::{Admission, Enqueued};
pub(crate) use lifecycle::{DeleteIf, Remnants};
pub(crate) use outbound::{Chore, Outbound, PARKED_FROM};
pub(crate) use ranges::push_seq;
pub(crate) use remarks::Remark;
pub(crate) use settings::{Guarantee, Settings};
pub use spec::{QueueKind, QueueSpec};
use state::State;
use storage::{Part, Storage};

pub(crate) struct Queue {
    pub(crate) vhost: Arc<str>,
    pub(crate) spec: QueueSpec,
    /// The session that an exclusive queue belongs to.
    pub(crate) owner: Option<SessionId>,
    pub(crate) inbound: Mutex<BindingSet>,
    /// Present in a stream, where it holds the messages.
    pub(crate) stream: Option<Arc<Stream>>,
    storage: Storage,
    screens_publishes: AtomicBool,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Counts {
    pub(crate) ready: u64,
    pub(crate) ready_body_bytes: u64,
    pub(crate) unsettled: u64,
    pub(crate) delayed: u64,
    pub(crate) dead_letters: u64,
    pub(crate) consumers: usize,
    pub(crate) memory_bytes: usize,
}

/// A message that was fetched.
pub(crate) struct Taken {
    pub(crate) entry: Entry,
    pub(crate) remaining: u64,
    /// It may be shown once this is committed.
    pub(crate) visible_at: Position,
}

impl Queue {
    /// Tells this queue from all others, also from an earlier one of its name.
    pub(crate) fn incarnation(&self) -> u64 {
        self.storage.journal.owner
    }

    pub(crate) fn resource(&self) -> Resource<'_> {
        Resource::queue(&self.vhost, &self.spec.name)
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.state.lock().settings.clone()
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
        let State { backlog, dispatch, leased, .. } = &*self.state.lock();
        let (ready, ready_body_bytes) = backlog.ready();
        let log = self.stream.as_ref().map(|stream| stream.log.extent()).unwrap_or_default();
        Counts {
            ready: ready + log.next_offset - log.first_offset,
            ready_body_bytes,
            unsettled: *leased,
            delayed: backlog.len_of(Part::WAITING),
            dead_letters: backlog.len_of(Part::OUTBOUND),
            consumers: dispatch.len() + log.readers,
            memory_bytes: backlog.memory_bytes(),
        }
    }

    /// Whether its settings may have it turn a publish away.
    #[inline]
    pub(crate) fn screens_publishes(&self) -> bool {
        self.screens_publishes.load(Ordering::Relaxed)
    }

    /// Whether [`Admission::Publish`] would refuse any of `messages` for lack of room.
    pub(crate) fn would_refuse(
        self: &Arc<Self>,
        messages: &[Message],
        or_dead_letter: bool,
    ) -> bool {
        self.apply(|it| it.would_refuse(messages, or_dead_letter)).unwrap_or(false)
    }

    /// Empties `messages` into the queue.
    #[inline]
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        messages: &mut Vec<Message>,
        fanned_out: bool,
        admission: Admission,
    ) -> Enqueued {
        if let Some(stream) = &self.stream {
            return Enqueued { position: stream.append(messages), ..Enqueued::default() };
        }
        let enqueued = self.apply(|it| it.admit(messages, fanned_out, admission));
        messages.clear();
        enqueued.unwrap_or_default()
    }

    pub(crate) fn subscribe(
        self: &Arc<Self>,
        consumer: Consumer,
        exclusive: bool,
    ) -> Result<ConsumerKey> {
        // RabbitMQ's quorum queues take the flag and grant nothing.
        let exclusive = exclusive && self.spec.kind != QueueKind::Quorum;
        self.apply(|it| {
            let state = &mut *it.state;
            let is_shared = state.dispatch.len() > 0 || state.settings.single_active;
            if state.has_exclusive_consumer || (exclusive && is_shared) {
                let text = format!("{} in exclusive use", self.resource());
                return Err(ErrorKind::AccessRefused.because(text));
            }
            state.has_exclusive_consumer = exclusive;
            state.paging.retry();
            Ok(state.dispatch.add(consumer))
        })
        .ok_or_else(|| self.resource().not_found())?
    }

    pub(crate) fn share_prefetch(
        self: &Arc<Self>,
        key: ConsumerKey,
        shared: Arc<SharedPrefetch>,
    ) -> bool {
        self.apply(|it| it.state.dispatch.share_prefetch(key, shared)).is_some()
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
        let was_last = self.apply(|it| {
            if it.state.dispatch.is_single_active(key) {
                it.start_handover();
            }
            it.state.dispatch.remove(key);
            it.state.has_exclusive_consumer = false;
            it.renew();
            collect.take().map(|collect| it.take_back(collect()));
            it.state.dispatch.len() == 0
        });
        // A deleted queue wants nothing back, but the consumer's inbox must still be cleared.
        drop(collect.map(|collect| collect()));
        was_last.unwrap_or(false)
    }

    /// Returns the position of the change.
    #[inline]
    pub(crate) fn settle(
        self: &Arc<Self>,
        consumer: Option<ConsumerKey>,
        settlement: Settlement,
    ) -> Position {
        let position = self.apply(|it| {
            consumer.inspect(|key| it.state.dispatch.replenish(*key, &settlement));
            it.take_back(settlement)
        });
        position.unwrap_or_default()
    }

    pub(crate) fn recall_credit(self: &Arc<Self>, key: ConsumerKey, when: CreditRecall) {
        self.apply(|it| {
            let State { backlog, dispatch, .. } = &mut *it.state;
            match when {
                CreditRecall::Drained => dispatch.start_drain(key),
                CreditRecall::CutShort if !dispatch.is_draining(key) => {}
                _ => dispatch.recall_credit(key, backlog.ready().0, &mut it.wakeups),
            }
        });
    }

    /// Tells an empty feed that its stream has no more for now, which ends a drain.
    pub(crate) fn run_dry(self: &Arc<Self>) {
        self.apply(|it| it.finish_drains(true));
    }

    /// Leases the first message. Pending while it is being loaded.
    pub(crate) fn poll_fetch(self: &Arc<Self>, waker: &Waker) -> Poll<Result<Option<Taken>>> {
        let fetched = self.apply(|it| {
            if it.state.settings.single_active && self.spec.kind == QueueKind::Quorum {
                return Poll::Ready(Err(ErrorKind::ResourceLocked.because(format!(
                    "cannot obtain access to locked {}. basic.get operations are not supported by \
                     <<\"quorum\">> queues with single active consumer",
                    self.resource()
                ))));
            }
            it.renew();
            match (it.lease_first(), it.state.backlog.ready().0) {
                (Some(entry), remaining) => {
                    Poll::Ready(Ok(Some(Taken { entry, remaining, visible_at: it.visible_at() })))
                }
                (None, 0) => Poll::Ready(Ok(None)),
                (None, _) => it.state.paging.wait(waker).map(Err),
            }
        });
        fetched.unwrap_or_else(|| Poll::Ready(Err(self.resource().not_found())))
    }

    /// Counts as a use of the queue, and brings its counts up to date.
    pub(crate) fn renew(self: &Arc<Self>) {
        self.apply(|it| {
            it.renew();
            it.search_due();
        });
    }

    /// Removes the messages that wait, and returns their number and the position of the change.
    pub(crate) fn purge(self: &Arc<Self>) -> (u64, Position) {
        let purged = self.apply(|it| {
            let mut removal = Removal::default();
            (it.purge(&mut removal), it.remove(removal))
        });
        purged.unwrap_or_default()
    }
}
