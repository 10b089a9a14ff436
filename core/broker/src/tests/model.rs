//! What a queue should hold, in plain lists. Time is counted in ticks.

use std::cmp::Reverse;
use std::mem;

use crate::Outcome;

#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
    pub(super) is_quorum: bool,
    pub(super) max_priority: u8,
    pub(super) ttl: Option<u64>,
    pub(super) max_length: Option<u64>,
    pub(super) max_bytes: Option<u64>,
    pub(super) overflow: &'static str,
    pub(super) dead_letters: bool,
    pub(super) delivery_limit: Option<u64>,
    /// Which returns wait: a tick for each return so far, up to [`MAX_RETRY_TICKS`].
    pub(super) retry: Option<&'static str>,
}

pub(super) const MAX_RETRY_TICKS: u64 = 2;

impl Rules {
    pub(super) fn drops_head(&self) -> bool {
        self.overflow == "drop-head" && self.max_length.or(self.max_bytes).is_some()
    }

    pub(super) fn counts_returns(&self) -> bool {
        self.is_quorum || self.retry.is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Item {
    pub(super) id: u32,
    pub(super) len: u64,
    pub(super) durable: bool,
    pub(super) priority: u8,
    pub(super) ttl: Option<u64>,
    pub(super) history: History,
}

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    pub(super) expires_at: Option<u64>,
    retried_at: Option<u64>,
    pub(super) returns: u64,
    pub(super) was_delivered: bool,
}

#[derive(Debug, Default)]
pub(super) struct Model {
    pub(super) rules: Rules,
    pub(super) now: u64,
    pub(super) ready: Vec<Item>,
    pub(super) unsettled: Vec<Item>,
    pub(super) waiting: Vec<Item>,
    /// Each with its reason.
    pub(super) dead: Vec<(Item, &'static str)>,
}

impl Model {
    pub(super) fn ready_bytes(&self) -> u64 {
        self.ready.iter().map(|item| item.len).sum()
    }

    pub(super) fn refuses(&self, items: &[Item]) -> bool {
        let bytes = items.iter().map(|item| item.len).sum();
        self.rules.overflow != "drop-head" && !self.fits(items.len() as u64, bytes)
    }

    /// Tells whether it is accepted.
    pub(super) fn publish(&mut self, mut item: Item) -> bool {
        if self.refuses(std::slice::from_ref(&item)) {
            if self.rules.overflow == "reject-publish-dlx" {
                self.kill(item, "maxlen");
            }
            return false;
        }
        let ttl = item.ttl.into_iter().chain(self.rules.ttl).min();
        item.history.expires_at = ttl.map(|ttl| self.now + ttl);
        self.ready.push(item);
        true
    }

    /// Checks that nothing should have come before this message, and returns it.
    pub(super) fn deliver(&mut self, id: u32) -> Item {
        let at = self.ready.iter().position(|item| item.id == id);
        let item = self.ready.remove(at.unwrap_or_else(|| panic!("{id} is not ready")));
        let ahead = self.ready.iter().find(|other| self.rank(other) < self.rank(&item));
        assert!(ahead.is_none(), "{item:?} has overtaken {ahead:?}");
        let history = History { was_delivered: true, ..item.history };
        self.unsettled.push(Item { history, ..item });
        item
    }

    pub(super) fn settle(&mut self, id: u32, outcome: Outcome) {
        let at = self.unsettled.iter().position(|item| item.id == id).unwrap();
        let mut item = self.unsettled.remove(at);
        let kind = match outcome {
            Outcome::Accepted => return,
            Outcome::Rejected => return self.kill(item, "rejected"),
            Outcome::Requeued => "returned",
            Outcome::Failed => "failed",
        };
        item.history.returns += u64::from(self.rules.counts_returns());
        if self.rules.delivery_limit.is_some_and(|limit| item.history.returns > limit) {
            self.kill(item, "delivery_limit");
        } else if self.rules.retry.is_some_and(|retry| retry == "all" || retry == kind) {
            item.history.retried_at = Some(self.now + item.history.returns.min(MAX_RETRY_TICKS));
            self.waiting.push(item);
        } else {
            self.ready.push(item);
        }
    }

    pub(super) fn purge(&mut self) -> u64 {
        self.waiting.clear();
        mem::take(&mut self.ready).len() as u64
    }

    /// What is still unsettled goes back uncounted, and what was not stored is lost.
    pub(super) fn restart(&mut self) {
        self.ready.append(&mut self.unsettled);
        for items in [&mut self.ready, &mut self.waiting] {
            items.retain(|item| item.durable || self.rules.is_quorum);
        }
        self.dead.retain(|(item, _)| item.durable);
    }

    pub(super) fn act_on_deadlines(&mut self) {
        let now = self.now;
        let has_come = |at: Option<u64>| at.is_some_and(|at| at <= now);
        self.ready.extend(self.waiting.extract_if(.., |item| has_come(item.history.retried_at)));
        let expired = self.ready.extract_if(.., |item| has_come(item.history.expires_at));
        expired.collect::<Vec<_>>().into_iter().for_each(|item| self.kill(item, "expired"));
    }

    pub(super) fn drop_head(&mut self) {
        while self.rules.drops_head() && !self.fits(0, 0) {
            let head = (0..self.ready.len()).min_by_key(|at| self.rank(&self.ready[*at]));
            let item = self.ready.remove(head.unwrap());
            self.kill(item, "maxlen");
        }
    }

    /// The lowest goes first. Retries that fall due in one tick have no order among themselves.
    fn rank(&self, item: &Item) -> (Reverse<u16>, u64) {
        match item.history.retried_at {
            Some(at) => (Reverse(u16::MAX), at),
            None => (Reverse(item.priority.min(self.rules.max_priority).into()), item.id.into()),
        }
    }

    fn fits(&self, more: u64, more_bytes: u64) -> bool {
        self.rules.max_length.is_none_or(|max| self.ready.len() as u64 + more <= max)
            && self.rules.max_bytes.is_none_or(|max| self.ready_bytes() + more_bytes <= max)
    }

    fn kill(&mut self, item: Item, reason: &'static str) {
        if self.rules.dead_letters {
            self.dead.push((item, reason));
        }
    }
}
