//! Random queues and messages for a scenario, and how they are put to the broker.

use rand::RngExt;
use rand::rngs::StdRng;
use warren_message::table::TableBuf;
use warren_message::{Envelope, Message};

use super::model::{Item, MAX_RETRY_TICKS, Rules};
use super::node::{body, dead_letters_to, envelope, number};

pub(super) const QUEUE: &str = "queue";
pub(super) const DEAD: &str = "dead";

/// The clock creeps while a test waits for the store. A tick is so long that this never matters.
pub(super) const TICK_MS: u64 = 1 << 30;

/// A span that starts early in one tick, and ends just before another begins.
pub(super) fn millis(ticks: u64) -> u64 {
    ticks * (TICK_MS - TICK_MS / 16)
}

pub(super) fn pick<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())]
}

/// One time in three, a number from one to `most`.
pub(super) fn sometimes(random: &mut StdRng, most: u64) -> Option<u64> {
    random.random_ratio(1, 3).then(|| random.random_range(1..=most))
}

impl Rules {
    pub(super) fn generate(random: &mut StdRng) -> Self {
        let is_quorum = random.random_ratio(1, 3);
        let overflows = ["drop-head", "reject-publish", "drop-head", "reject-publish-dlx"];
        let retry = random.random_ratio(1, 3).then(|| pick(random, &["all", "failed", "returned"]));
        let mut rules = Self {
            is_quorum,
            max_priority: if is_quorum { 0 } else { pick(random, &[0, 0, 3]) },
            ttl: sometimes(random, 4),
            overflow: pick(random, &overflows[..if is_quorum { 2 } else { 4 }]),
            dead_letters: random.random_ratio(3, 4),
            retry,
            ..Self::default()
        };
        if rules.counts_returns() {
            rules.delivery_limit = sometimes(random, 3).map(|limit| limit - 1);
        }
        if rules.may_have_limits() {
            (rules.max_length, rules.max_bytes) = (sometimes(random, 20), sometimes(random, 9000));
        }
        rules
    }

    /// Retries that fall due together have no order, so none of them is known to be the head.
    pub(super) fn may_have_limits(&self) -> bool {
        self.retry.is_none() || self.overflow != "drop-head"
    }

    pub(super) fn arguments(&self) -> TableBuf {
        let mut all = if self.dead_letters { dead_letters_to(DEAD) } else { TableBuf::default() };
        all.push("x-queue-type", if self.is_quorum { "quorum" } else { "classic" });
        all.push("x-overflow", self.overflow);
        self.retry.inspect(|retry| all.push("x-delayed-retry-type", *retry));
        let numbers = [
            ("x-max-priority", Some(self.max_priority.into()).filter(|max| *max > 0)),
            ("x-message-ttl", self.ttl.map(millis)),
            ("x-max-length", self.max_length),
            ("x-max-length-bytes", self.max_bytes),
            ("x-delivery-limit", self.delivery_limit.or(self.is_quorum.then_some(1000))),
            ("x-delayed-retry-min", self.retry.map(|_| millis(1))),
            ("x-delayed-retry-max", self.retry.map(|_| millis(MAX_RETRY_TICKS))),
        ];
        for (name, value) in numbers {
            value.inspect(|value| all.push(name, number(*value)));
        }
        all
    }
}

impl Item {
    /// Its priority is one that a quorum queue takes for normal.
    pub(super) fn generate(random: &mut StdRng, id: u32) -> Self {
        Self {
            id,
            len: pick(random, &[4, 4, 30, 30, 200, 200, 700, 3000]),
            durable: random.random_ratio(2, 3),
            priority: random.random_range(0..=4),
            ttl: sometimes(random, 4),
            ..Self::default()
        }
    }

    pub(super) fn message(&self, now_ms: u64) -> Message {
        let envelope = Envelope {
            priority: Some(self.priority),
            time_to_live_ms: self.ttl.map(millis),
            ..envelope(QUEUE, self.durable, now_ms)
        };
        Message::new(&envelope, &body(self.id, self.len as usize))
    }
}
