//! A session's one inbox: all that its queues and the broker have for it, in order.

use std::collections::VecDeque;
use std::task::Waker;
use std::{mem, vec};

use parking_lot::Mutex;
use warren_store::Position;

use super::LinkId;
use crate::queue::Entry;

/// Why the broker ends a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// Another session claimed its name.
    TakenOver,
}

pub(crate) enum Notice {
    /// They may be shown once `visible_at` is committed.
    Deliveries { entries: vec::IntoIter<Entry>, visible_at: Position },
    /// The consumer has lost its credit, with this many messages waiting.
    CreditRecalled { available: u64 },
    /// The queue was deleted. Nothing follows for this link.
    Cancelled,
    /// The user may no longer read the queue.
    Revoked,
}

pub(super) type Notices = VecDeque<(LinkId, Notice)>;

#[derive(Default)]
pub(crate) struct Inbox(Mutex<State>);

#[derive(Default)]
struct State {
    notices: Notices,
    waker: Option<Waker>,
    signals: Signals,
    /// Sessions that wait for this one to end.
    successors: Box<[Waker]>,
}

/// What an inbox holds besides its notices.
#[derive(Clone, Copy, Default)]
pub(super) struct Signals {
    pub(super) eviction: Option<Eviction>,
    /// The session's timer was due.
    pub(super) has_rung: bool,
    /// The latest position that any notice waits for.
    pub(super) visible_at: Position,
}

impl Inbox {
    /// Returns the task to wake, unless it has been woken since it last looked.
    #[inline]
    #[must_use]
    pub(crate) fn push(&self, link: LinkId, notice: Notice) -> Option<Waker> {
        let mut state = self.0.lock();
        if let Notice::Deliveries { visible_at, .. } = notice {
            state.signals.visible_at = state.signals.visible_at.max(visible_at);
        }
        state.notices.push_back((link, notice));
        state.waker.take()
    }

    /// Moves the notices to `taken`, and has `waker` woken by the next.
    #[inline]
    pub(super) fn take(&self, taken: &mut Notices, waker: Option<&Waker>) -> Signals {
        let mut state = self.0.lock();
        if taken.is_empty() {
            *taken = mem::take(&mut state.notices);
        } else {
            taken.append(&mut state.notices);
        }
        if let Some(waker) = waker
            && !state.waker.as_ref().is_some_and(|known| known.will_wake(waker))
        {
            state.waker = Some(waker.clone());
        }
        let signals = state.signals;
        state.signals.has_rung &= waker.is_none();
        signals
    }

    pub(crate) fn ring(&self) {
        let mut state = self.0.lock();
        state.signals.has_rung = true;
        state.waker.take().into_iter().for_each(Waker::wake);
    }

    pub(crate) fn wake(&self) {
        self.0.lock().waker.take().into_iter().for_each(Waker::wake);
    }

    /// Asks the session to end, and has `successor` woken when it has.
    pub(super) fn evict(&self, eviction: Eviction, successor: &Waker) {
        let mut state = self.0.lock();
        state.signals.eviction = Some(eviction);
        if !state.successors.iter().any(|known| known.will_wake(successor)) {
            state.successors = state.successors.iter().chain([successor]).cloned().collect();
        }
        state.waker.take().into_iter().for_each(Waker::wake);
    }

    pub(super) fn wake_successors(&self) {
        let successors = mem::take(&mut self.0.lock().successors);
        successors.into_iter().for_each(Waker::wake);
    }
}
