//! The credit of consumers that are sent only what they are granted.

use super::{ChannelId, Session};

/// When a consumer's unused credit is taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreditRecall {
    /// At once.
    Now,
    /// Once its queue has nothing more to spend it on.
    Drained,
    /// At once, if it is still being drained. This adds no event to that of the drain.
    CutShort,
}

impl Session {
    /// Lets a consumer with [`crate::Credit::Granted`] be sent `count` more messages.
    pub fn grant_credit(&mut self, channel: ChannelId, consumer_tag: &str, count: u32) {
        if let Some(&link) = self.deliveries.consumers.get(&(channel, consumer_tag.into())) {
            let granted = &mut self.deliveries.staged_for(link).granted_credit;
            *granted = granted.saturating_add(count);
        }
    }

    /// Takes back all the credit that a consumer has not used. [`crate::Event::CreditRecalled`]
    /// follows the last delivery that the credit paid for. Until then, grant none and do not ask
    /// again.
    pub fn recall_credit(&mut self, channel: ChannelId, consumer_tag: &str, when: CreditRecall) {
        self.flush();
        let link = self.deliveries.consumers.get(&(channel, consumer_tag.into()));
        if let Some(link) = link.map(|id| &self.deliveries.links[id.0 as usize])
            && let Some(key) = link.consumer
        {
            link.queue.recall_credit(key, when);
            // Only a feed knows when its stream has no more, and it runs when the session wakes.
            if self.feeds.is_some() {
                self.inbox.ring();
            }
        }
    }
}
