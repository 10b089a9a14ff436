//! A consumer as its queue sees it: how much it may be sent.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use super::entry::{Entry, Settlement};
use crate::session::{Inbox, LinkId};

/// A batch for one consumer starts with room for at most this many.
const MAX_RESERVED: usize = 1024;

/// Where waiting can cost a message its life, a consumer with credit may overdraw its window: by
/// as many messages as RabbitMQ sends ahead of a socket, and by this many bytes.
const OVERDRAFT_MESSAGES: u32 = 200;
const OVERDRAFT_BYTES: isize = 64 << 20;

/// How many deliveries a consumer may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credit {
    /// As many as its connection takes.
    Unlimited,
    /// This many at first, and one more for each that it settles.
    Prefetch(u32),
    /// As many as it is granted.
    Granted,
}

/// A limit on what all the consumers of a channel hold together, whichever their queues.
#[derive(Default)]
pub(crate) struct SharedPrefetch {
    /// Zero is no limit.
    limit: AtomicU32,
    held: AtomicU32,
}

impl SharedPrefetch {
    pub(crate) fn set_limit(&self, limit: u32) {
        self.limit.store(limit, SeqCst);
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.limit.load(SeqCst) > 0
    }

    /// Tells whether consumers may have been turned down, and so need a new turn.
    pub(crate) fn release(&self, count: u32) -> bool {
        !self.has_room(self.held.fetch_sub(count, SeqCst))
    }

    fn try_take(&self) -> bool {
        self.held.try_update(SeqCst, SeqCst, |held| self.has_room(held).then(|| held + 1)).is_ok()
    }

    fn has_room(&self, held: u32) -> bool {
        !(1..=held).contains(&self.limit.load(SeqCst))
    }
}

pub(crate) struct Consumer {
    pub(super) inbox: Arc<Inbox>,
    pub(super) link: LinkId,
    pub(super) priority: i32,
    mode: Credit,
    pub(super) credit: u32,
    shared: Option<Arc<SharedPrefetch>>,
    /// Room in its outbox. The last message may overdraw it.
    window_bytes: isize,
    unsent: u32,
    pub(super) unsettled: u32,
    /// It has left, and only its place among the turns remains.
    pub(super) is_gone: bool,
    pub(super) in_turn: bool,
    /// It loses its credit once there is nothing to spend it on.
    pub(super) is_draining: bool,
    /// Assigned in this round, and not yet in the inbox.
    pub(super) assigned: Vec<Entry>,
}

impl Consumer {
    pub(crate) fn new(
        inbox: Arc<Inbox>,
        link: LinkId,
        mode: Credit,
        window_bytes: usize,
        priority: i32,
    ) -> Self {
        Self {
            inbox,
            link,
            priority,
            mode,
            credit: if let Credit::Prefetch(count) = mode { count } else { 0 },
            shared: None,
            window_bytes: window_bytes.cast_signed(),
            unsent: 0,
            unsettled: 0,
            is_gone: false,
            in_turn: false,
            is_draining: false,
            assigned: Vec::new(),
        }
    }

    /// Brings it under a shared limit, with all that it holds already.
    pub(crate) fn share(&mut self, shared: Arc<SharedPrefetch>) {
        shared.held.fetch_add(self.unsettled, SeqCst);
        self.shared = Some(shared);
    }

    #[inline]
    pub(super) fn has_room(&self, may_overdraw: bool) -> bool {
        let has_overdraft =
            || self.unsent < OVERDRAFT_MESSAGES && self.window_bytes > -OVERDRAFT_BYTES;
        (self.window_bytes > 0 || (may_overdraw && has_overdraft()))
            && (self.credit > 0 || self.mode == Credit::Unlimited)
    }

    /// How many messages it is sure to take at once, if none is larger than `bytes`.
    pub(super) fn appetite(&self, bytes: usize) -> usize {
        let credit = if self.mode == Credit::Unlimited { u32::MAX } else { self.credit };
        let fitting = (self.window_bytes + OVERDRAFT_BYTES).max(0).cast_unsigned() / bytes;
        let count = credit.min(OVERDRAFT_MESSAGES.saturating_sub(self.unsent)) as usize;
        if self.shared.is_some() || self.is_gone { 0 } else { count.min(fitting) }
    }

    /// Adds to its batch, of which `likely_share` guesses the size, unless a shared limit is reached.
    #[inline]
    pub(super) fn assign(&mut self, entry: Entry, likely_share: usize) -> Result<(), Entry> {
        if self.shared.as_ref().is_some_and(|shared| !shared.try_take()) {
            return Err(entry);
        }
        if self.assigned.is_empty() {
            let credit = if self.mode == Credit::Unlimited { u32::MAX } else { self.credit };
            self.assigned.reserve_exact(likely_share.min(credit as usize).min(MAX_RESERVED));
        }
        self.charge(1, entry.memory_bytes());
        self.assigned.push(entry);
        Ok(())
    }

    #[inline]
    pub(super) fn has_room_for(&self, count: u64, bytes: usize) -> bool {
        self.shared.is_none()
            && bytes.cast_signed() <= self.window_bytes
            && (self.mode == Credit::Unlimited || count <= self.credit.into())
    }

    #[inline]
    pub(super) fn charge(&mut self, count: u32, bytes: usize) {
        self.credit = self.credit.saturating_sub(count);
        (self.unsent, self.unsettled) = (self.unsent + count, self.unsettled + count);
        self.window_bytes -= bytes.cast_signed();
    }

    #[inline]
    pub(super) fn replenish(&mut self, settlement: &Settlement) {
        self.window_bytes += settlement.drained_bytes.cast_signed();
        self.unsent = self.unsent.saturating_sub(settlement.drained);
        self.unsettled -= settlement.leases;
        self.credit = self.credit.saturating_add(match self.mode {
            Credit::Unlimited => 0,
            Credit::Prefetch(_) => settlement.leases,
            Credit::Granted => settlement.granted_credit,
        });
    }
}
