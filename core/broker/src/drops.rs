//! A count, by reason, of every message that the broker lets go undelivered.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DropReason {
    Unroutable,
    StalledSubscriber,
    Overflow,
    Refused,
    Expired,
    Rejected,
    DeliveryLimit,
    Duplicate,
    TooLarge,
    DeadLetterCycle,
    DeadLetterUnroutable,
    DeadLetterOverflow,
    ParkedOverflow,
}

const NAMES: [&str; DropReason::ParkedOverflow as usize + 1] = [
    "unroutable",
    "stalled_subscriber",
    "maxlen",
    "refused",
    "expired",
    "rejected",
    "delivery_limit",
    "duplicate",
    "too_large",
    "dead_letter_cycle",
    "dead_letter_unroutable",
    "dead_letter_overflow",
    "parked_overflow",
];

#[derive(Debug, Default)]
pub(crate) struct Drops([AtomicU64; NAMES.len()]);

impl Drops {
    pub(crate) fn count(&self, reason: DropReason, messages: u64) {
        if messages == 0 {
            return;
        }
        let before = self.0[reason as usize].fetch_add(messages, Ordering::Relaxed);
        let total = before + messages;
        // Nobody chose these drops, so they are logged too, ever more rarely.
        if matches!(reason, DropReason::DeadLetterOverflow | DropReason::ParkedOverflow)
            && before.checked_ilog2() != total.checked_ilog2()
        {
            let reason = NAMES[reason as usize];
            tracing::warn!(reason, total, "a size cap is reached: dropping the oldest messages");
        }
    }

    pub(crate) fn totals(&self) -> impl Iterator<Item = (&'static str, u64)> {
        NAMES.into_iter().zip(self.0.iter().map(|count| count.load(Ordering::Relaxed)))
    }
}
