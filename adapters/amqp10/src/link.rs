//! A link, in either direction. Its index is its channel in the core.

use std::collections::VecDeque;
use std::sync::Arc;

use warren_broker::CreditRecall;

use crate::address::Route;
use crate::codec::{LinkFlow, Outcome};

/// How many messages a publisher may send ahead. It is topped up when half are used.
const CREDIT: u32 = 4096;

pub(crate) struct Link {
    /// The channel of its session.
    pub(crate) channel: u16,
    pub(crate) handle: u32,
    pub(crate) name: Arc<str>,
    /// A queue that was made for it, and ends with it.
    pub(crate) own_queue: Option<Arc<str>>,
    pub(crate) role: Role,
}

pub(crate) enum Role {
    Inbound(Inbound),
    Outbound(Outbound),
    /// The broker has detached it, and discards all until the client agrees.
    Detached,
}

/// A link on which the client sends.
pub(crate) struct Inbound {
    pub(crate) node: Node,
    delivery_count: u32,
    credit: u32,
    pub(crate) partial: Option<Box<Partial>>,
    /// The deliveries that reached no queue. The core confirms them like any other.
    pub(crate) unroutable: VecDeque<u64>,
}

/// What takes an inbound link's messages.
pub(crate) enum Node {
    Route(Route<'static>),
    /// Each message names its own target.
    Relay,
    Management,
    Coordinator,
}

/// What the frames of a delivery say about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    /// As [`crate::session::Session::widen`] gives it.
    pub(crate) id: u64,
    pub(crate) settled: bool,
    pub(crate) transaction: Option<u32>,
}

/// A delivery whose last frame has yet to come.
pub(crate) struct Partial {
    pub(crate) arrival: Arrival,
    pub(crate) payload: Vec<u8>,
}

impl Inbound {
    pub(crate) fn new(node: Node, delivery_count: u32) -> Self {
        Self { node, delivery_count, credit: CREDIT, partial: None, unroutable: VecDeque::new() }
    }

    /// Counts a delivery, and tells whether it is time for [`Self::renew_credit`].
    #[inline]
    pub(crate) fn count_delivery(&mut self) -> bool {
        self.delivery_count = self.delivery_count.wrapping_add(1);
        self.credit -= 1;
        self.credit <= CREDIT / 2
    }

    pub(crate) fn renew_credit(&mut self, handle: u32) -> LinkFlow {
        self.credit = CREDIT;
        let delivery_count = self.delivery_count;
        LinkFlow { handle, delivery_count, credit: Some(CREDIT), ..LinkFlow::default() }
    }
}

/// A link on which the broker sends.
pub(crate) struct Outbound {
    /// Absent on the management node's link, which has no consumer behind it.
    pub(crate) consumer_tag: Option<Arc<str>>,
    pub(crate) sends_settled: bool,
    pub(crate) default_outcome: Outcome,
    pub(crate) max_message_bytes: usize,
    pub(crate) delivery_count: u32,
    /// What the client allows.
    pub(crate) credit: u32,
    /// What the core has been granted, and has not yet delivered on.
    pub(crate) granted: u32,
    /// Present while the core has yet to answer a recall.
    pub(crate) recall: Option<CreditRecall>,
    pub(crate) wants_drain: bool,
    pub(crate) wants_echo: bool,
}

impl Outbound {
    pub(crate) fn new(sends_settled: bool, max_message_bytes: Option<u64>) -> Self {
        let limit = max_message_bytes.filter(|bytes| *bytes > 0).and_then(|it| it.try_into().ok());
        Self {
            consumer_tag: None,
            sends_settled,
            default_outcome: Outcome::Released,
            max_message_bytes: limit.unwrap_or(usize::MAX),
            delivery_count: 0,
            credit: 0,
            granted: 0,
            recall: None,
            wants_drain: false,
            wants_echo: false,
        }
    }

    #[inline]
    pub(crate) fn count_delivery(&mut self) {
        self.delivery_count = self.delivery_count.wrapping_add(1);
        self.credit = self.credit.saturating_sub(1);
        self.granted = self.granted.saturating_sub(1);
    }
}
