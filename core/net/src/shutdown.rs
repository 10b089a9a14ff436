//! Stops a group of listeners and connections, and waits for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::Notify;

/// The signal that one plugin's tasks watch.
#[derive(Default)]
pub struct Shutdown {
    has_begun: AtomicBool,
    members: Mutex<Slab<Waker>>,
    emptied: Notify,
}

impl Shutdown {
    /// Asks every task to end.
    pub fn begin(&self) {
        let members = self.members.lock();
        self.has_begun.store(true, Ordering::Release);
        members.iter().for_each(|(_, waker)| waker.wake_by_ref());
    }

    /// Waits until every task has ended.
    pub async fn finished(&self) {
        while !self.members.lock().is_empty() {
            self.emptied.notified().await;
        }
    }

    pub(crate) fn join(self: &Arc<Self>) -> Member {
        let key = self.members.lock().insert(Waker::noop().clone()) as u32;
        Member { shutdown: self.clone(), key, has_waker: false }
    }
}

/// One task's place in the group. It costs two words, where a channel's receiver costs a dozen.
pub(crate) struct Member {
    shutdown: Arc<Shutdown>,
    key: u32,
    has_waker: bool,
}

impl Member {
    pub(crate) fn move_to_another_task(&mut self) {
        self.has_waker = false;
    }

    /// Ready once the shutdown has begun. Only one task at a time polls a member.
    #[inline]
    pub(crate) fn poll_shutdown(&mut self, waker: &Waker) -> Poll<()> {
        if !std::mem::replace(&mut self.has_waker, true) {
            self.shutdown.members.lock()[self.key as usize] = waker.clone();
        }
        if self.shutdown.has_begun.load(Ordering::Acquire) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut members = self.shutdown.members.lock();
        members.remove(self.key as usize);
        if members.is_empty() {
            self.shutdown.emptied.notify_one();
        }
    }
}
