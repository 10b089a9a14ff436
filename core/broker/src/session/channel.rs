//! What a session keeps for each channel, and the prefetch limit that its consumers share.

use std::collections::VecDeque;
use std::sync::Arc;

use super::unsettled::Unsettled;
use super::{ChannelId, LinkId, Session, TransactionId};
use crate::queue::{Queue, SharedPrefetch};
use crate::{ChannelPermit, Result};

#[derive(Default)]
pub(super) struct Channel {
    pub(super) unsettled: Unsettled,
    pub(super) consumers: Vec<LinkId>,
    /// How often its number has been closed.
    pub(super) epoch: u32,
    /// An event has told of its opening, so one tells of its end.
    pub(super) is_announced: bool,
    pub(super) options: Option<Box<Options>>,
}

/// What few channels use.
#[derive(Default)]
pub(super) struct Options {
    pub(super) shared_prefetch: Option<Arc<SharedPrefetch>>,
    /// The consumers under the shared limit, in the order in which they are offered what it frees.
    pub(super) sharers: VecDeque<LinkId>,
    pub(super) transaction: Option<TransactionId>,
    pub(super) reply_queue: Option<Arc<Queue>>,
    /// The last tag at each check for timeouts, with its time.
    pub(super) checks: VecDeque<(u64, u64)>,
}

impl Channel {
    pub(super) fn options(&mut self) -> &mut Options {
        self.options.get_or_insert_default()
    }

    #[inline]
    pub(super) fn transaction(&self) -> Option<TransactionId> {
        self.options.as_ref()?.transaction
    }

    pub(super) fn shared_prefetch(&self) -> Option<&Arc<SharedPrefetch>> {
        self.options.as_ref()?.shared_prefetch.as_ref()
    }
}

impl Session {
    /// Counts a channel against the limits of the user and the node.
    pub fn admit_channel(&self) -> Result<ChannelPermit> {
        self.broker.count_channel(&self.account)
    }

    /// Limits what all of a channel's consumers hold unsettled together, from now on. Zero is no
    /// limit.
    pub fn set_shared_prefetch(&mut self, channel: ChannelId, limit: u32) {
        if limit == 0 && self.deliveries.channel(channel).shared_prefetch().is_none() {
            return;
        }
        self.flush();
        let shared = self
            .deliveries
            .channel(channel)
            .options()
            .shared_prefetch
            .get_or_insert_default()
            .clone();
        shared.set_limit(limit);
        for (id, link) in &mut self.deliveries.links {
            if link.channel == channel
                && !link.settles_itself
                && !link.shares_prefetch
                && link.consumer.is_some_and(|key| link.queue.share_prefetch(key, shared.clone()))
            {
                link.shares_prefetch = true;
                self.deliveries.channels[usize::from(channel)]
                    .options()
                    .sharers
                    .push_back(LinkId(id as u32));
            }
        }
        self.deliveries.offer_shared_prefetch(channel);
    }
}
