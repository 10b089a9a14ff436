//! Back-pressure that any thread can raise and any task can wait on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

use foldhash::HashMap;
use parking_lot::Mutex;

/// Open unless something is overloaded.
#[derive(Debug, Default)]
pub struct Gate {
    closed: AtomicBool,
    waiting: Mutex<Wakers>,
}

impl Gate {
    /// Whether work should wait.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    /// Closes or opens the gate, and tells whether that changed it.
    pub fn set_closed(&self, closed: bool) -> bool {
        if self.is_closed() == closed {
            return false;
        }
        let mut waiting = self.waiting.lock();
        let changed = self.closed.swap(closed, Ordering::AcqRel) != closed;
        if !closed {
            waiting.take().for_each(Waker::wake);
        }
        changed
    }

    /// Ready when the gate is open.
    #[inline]
    pub fn poll_open(&self, waker: &Waker) -> Poll<()> {
        if self.is_closed() {
            let mut waiting = self.waiting.lock();
            if self.is_closed() {
                waiting.add(waker);
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }
}

/// One waker a task, however often it asks.
#[derive(Debug, Default)]
pub(crate) struct Wakers(HashMap<usize, Waker>);

impl Wakers {
    pub(crate) fn add(&mut self, waker: &Waker) {
        let kept = self.0.entry(waker.data().addr()).or_insert_with(|| waker.clone());
        if !kept.will_wake(waker) {
            std::mem::replace(kept, waker.clone()).wake();
        }
    }

    pub(crate) fn take(&mut self) -> impl Iterator<Item = Waker> + use<> {
        std::mem::take(&mut self.0).into_values()
    }
}
