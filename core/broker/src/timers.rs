//! What the housekeeper has to do next, and when.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::queue::Queue;
use crate::residence::Residence;
use crate::session::Inbox;

/// Whoever asked for a call at some time. Each has at most one timer.
pub(crate) enum Sleeper {
    Queue(Arc<Queue>),
    Session(Arc<Inbox>),
    Residence(Arc<Residence>),
}

/// A sleeper's own note of when it is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer(u64);

impl Default for Timer {
    fn default() -> Self {
        Self(u64::MAX)
    }
}

impl Timer {
    pub(crate) fn is_due_by(self, at_ms: u64) -> bool {
        self.0 <= at_ms
    }
}

#[derive(Default)]
pub(crate) struct Timers {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By time and address.
    sleepers: BTreeMap<(Timer, usize), Sleeper>,
    is_stopped: bool,
}

impl Sleeper {
    fn address(&self) -> usize {
        match self {
            Self::Queue(queue) => Arc::as_ptr(queue).addr(),
            Self::Session(inbox) => Arc::as_ptr(inbox).addr(),
            Self::Residence(residence) => Arc::as_ptr(residence).addr(),
        }
    }
}

impl Timers {
    /// Moves a sleeper's timer, or cancels it.
    pub(crate) fn set(&self, timer: &mut Timer, at_ms: Option<u64>, sleeper: Sleeper) {
        let (new, address) = (at_ms.map_or_else(Timer::default, Timer), sleeper.address());
        let old = std::mem::replace(timer, new);
        if old == Timer::default() && at_ms.is_none() {
            return;
        }
        let mut state = self.state.lock();
        state.sleepers.remove(&(old, address));
        if at_ms.is_some() && !state.is_stopped {
            if state.sleepers.first_key_value().is_none_or(|((first, _), _)| new < *first) {
                self.has_changed.notify_one();
            }
            state.sleepers.insert((new, address), sleeper);
        }
    }

    pub(crate) fn take_due(&self, now_ms: u64) -> Vec<Sleeper> {
        let sleepers = &mut self.state.lock().sleepers;
        let due = sleepers.extract_if(..=(Timer(now_ms), usize::MAX), |_, _| true);
        due.map(|(_, sleeper)| sleeper).collect()
    }

    /// Blocks until a timer may be due, or at most until `latest_ms`. `false` once stopped.
    pub(crate) fn wait(&self, now_ms: u64, latest_ms: u64) -> bool {
        let mut state = self.state.lock();
        let first = state.sleepers.first_key_value().map(|((timer, _), _)| timer.0);
        let until = first.unwrap_or(latest_ms).min(latest_ms);
        if until > now_ms && !state.is_stopped {
            self.has_changed.wait_for(&mut state, Duration::from_millis(until - now_ms));
        }
        !state.is_stopped
    }

    pub(crate) fn stop(&self) {
        let stopped = State { is_stopped: true, ..State::default() };
        let _sleepers = std::mem::replace(&mut *self.state.lock(), stopped);
        self.has_changed.notify_all();
    }
}
