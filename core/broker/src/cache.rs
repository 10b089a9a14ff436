//! The memory that all queues share for messages that wait. Past the limit, the queues that hold
//! most give theirs up: logged messages are forgotten, and the others are spilled.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::queue::Queue;

pub(crate) struct Cache {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
    /// The queues that may hold something, by incarnation.
    holders: Mutex<HashMap<u64, Weak<Queue>>>,
    sweeping: Mutex<()>,
}

impl Cache {
    pub(crate) fn new(limit_bytes: usize) -> Self {
        Self {
            limit_bytes,
            used_bytes: 0.into(),
            holders: Mutex::default(),
            sweeping: Mutex::new(()),
        }
    }

    pub(crate) fn used_bytes(&self) -> usize {
        self.used_bytes.load(Ordering::Relaxed)
    }

    /// One queue keeps no more than this of messages that are on disk anyway.
    pub(crate) fn share_bytes(&self) -> usize {
        self.limit_bytes / 4
    }

    /// Whether reading ahead would only bring the next sweep forward.
    pub(crate) fn is_tight(&self) -> bool {
        self.used_bytes() > self.limit_bytes / 4 * 3
    }

    /// Notes that a queue's holding went from `before` to `after`.
    pub(crate) fn account(&self, before: usize, after: usize) {
        if before != after {
            self.used_bytes.fetch_add(after.wrapping_sub(before), Ordering::Relaxed);
        }
    }

    pub(crate) fn add_holder(&self, queue: &Arc<Queue>) {
        self.holders.lock().insert(queue.incarnation(), Arc::downgrade(queue));
    }

    pub(crate) fn remove_holder(&self, queue: &Queue) {
        self.holders.lock().remove(&queue.incarnation());
    }

    /// Frees half of the cache if it is over its limit. The caller holds no queue's lock.
    #[inline]
    pub(crate) fn enforce_limit(&self) {
        if self.used_bytes() > self.limit_bytes {
            self.shrink_to(self.limit_bytes / 2);
        }
    }

    #[cold]
    pub(crate) fn shrink_to(&self, target_bytes: usize) {
        let Some(_alone) = self.sweeping.try_lock() else { return };
        let holders: Vec<_> = self.holders.lock().values().filter_map(Weak::upgrade).collect();
        let mut holders: Vec<_> = holders.iter().map(|it| (it.report_to_sweep(), it)).collect();
        holders.sort_unstable_by_key(|(bytes, _)| Reverse(*bytes));
        let still_needed = |_: &_| self.used_bytes() > target_bytes;
        holders.into_iter().take_while(still_needed).for_each(|(_, queue)| queue.evict());
    }
}
