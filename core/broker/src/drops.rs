//! A count, by reason, of every message that the broker lets go undelivered.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, Debug)]
pub(crate) enum DropReason {
    Unroutable,
    StalledSubscriber,
}

const NAMES: [&str; 2] = ["unroutable", "stalled_subscriber"];

#[derive(Debug, Default)]
pub(crate) struct Drops([AtomicU64; NAMES.len()]);

impl Drops {
    pub(crate) fn count(&self, reason: DropReason, messages: u64) {
        if messages > 0 {
            self.0[reason as usize].fetch_add(messages, Ordering::Relaxed);
        }
    }

    pub(crate) fn totals(&self) -> impl Iterator<Item = (&'static str, u64)> {
        NAMES.into_iter().zip(self.0.iter().map(|count| count.load(Ordering::Relaxed)))
    }
}
