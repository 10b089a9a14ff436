//! Deliveries on their way from the inbox to the adapter, and settlements on their way back.

use std::sync::Arc;
use std::task::Waker;

use slab::Slab;
use warren_message::Message;
use warren_message::table::{TableBuf, Value};
use warren_store::{Position, Store};

use super::channel::Channel;
use super::inbox::{Notice, Notices};
use super::small_map::SmallMap;
use super::transaction::Transactions;
use super::unsettled::Held;
use super::{ChannelId, Session};
use crate::drops::DropReason;
use crate::queue::{
    ConsumerKey, Entry, Lease, Outcome, Queue, Remark, Settlement, Stored, memory_bytes,
};
use crate::{Broker, ErrorKind, Result};

/// A session keeps the bodies of its unsettled messages for a quick requeue. Past the first limit
/// it lets go of those that are on disk, and past the second it spills the others.
const HELD_STORED_BYTES: usize = 4 << 20;
const HELD_BYTES: usize = 32 << 20;

/// Something that a consumer must be told.
#[derive(Debug)]
pub enum Event<'a> {
    /// A message for a consumer.
    Delivery(Delivery<'a>),
    /// A consumer has ended because its queue was deleted, or may no longer be read.
    #[allow(missing_docs)]
    Cancelled { channel: ChannelId, consumer_tag: Arc<str> },
    /// A consumer of the channel has no credit left, as [`Session::recall_credit`] asked.
    CreditRecalled {
        /// The consumer's channel.
        channel: ChannelId,
        /// How many messages wait for it.
        available: u64,
    },
}

/// A message, as it is handed to a client.
#[derive(Debug)]
pub struct Delivery<'a> {
    /// The consumer's channel.
    pub channel: ChannelId,
    /// Empty for a fetch.
    pub consumer_tag: &'a str,
    /// Counts the channel's deliveries, and names this one when it is settled.
    pub tag: u64,
    /// Whether a client may have seen it before.
    pub redelivered: bool,
    /// The message.
    pub message: &'a Message,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LinkId(pub(super) u32);

/// A session's tie to one queue, for one consumer or one fetch. It lasts until the consumer has
/// ended and all that it was given is settled.
pub(super) struct Link {
    pub(super) queue: Arc<Queue>,
    pub(super) channel: ChannelId,
    pub(super) consumer_tag: Arc<str>,
    pub(super) consumer: Option<ConsumerKey>,
    pub(super) settles_itself: bool,
    /// Whether what it holds counts against its channel's shared limit.
    pub(super) shares_prefetch: bool,
    pub(super) unsettled: u32,
    /// Its place in `staged`, while it has one.
    pub(super) staged_at: Option<u32>,
}

#[derive(Default)]
pub(super) struct Deliveries {
    pub(super) notices: Notices,
    pub(super) links: Slab<Link>,
    pub(super) consumers: SmallMap<(ChannelId, Arc<str>), LinkId>,
    pub(super) channels: Vec<Channel>,
    pub(super) transactions: Option<Box<Transactions>>,
    /// What each link has to tell its queue at the next flush.
    staged: Vec<(LinkId, Settlement)>,
    held_bytes: usize,
    /// What is staged may decide whether a queue takes a later publish, so it must not be overtaken.
    pub(super) must_go_first: bool,
    /// The message of the last delivery, if nothing else holds it.
    lent: Option<Message>,
}

impl Session {
    /// The next of the events that [`Self::check_inbox`] collected. Ask only when there is room to
    /// send it: the queues assign more only as this is drained.
    #[inline]
    pub fn next_event(&mut self) -> Option<Event<'_>> {
        let store = &self.broker.services.store;
        loop {
            let (link, notice) = self.deliveries.notices.front_mut()?;
            let link = *link;
            match notice {
                Notice::Deliveries { visible_at, .. } if !store.is_committed(*visible_at) => {
                    return None;
                }
                Notice::Deliveries { entries, .. } => match entries.next() {
                    Some(entry) => {
                        return Some(Event::Delivery(self.deliveries.hand_over(link, entry)));
                    }
                    None => drop(self.deliveries.notices.pop_front()),
                },
                Notice::Revoked => {
                    self.deliveries.notices.pop_front();
                    let Link { channel, consumer_tag, .. } =
                        &self.deliveries.links[link.0 as usize];
                    let cancelled =
                        Event::Cancelled { channel: *channel, consumer_tag: consumer_tag.clone() };
                    self.unsubscribe(link);
                    return Some(cancelled);
                }
                &mut Notice::CreditRecalled { available } => {
                    self.deliveries.notices.pop_front();
                    let channel = self.deliveries.links[link.0 as usize].channel;
                    return Some(Event::CreditRecalled { channel, available });
                }
                Notice::Cancelled => {
                    self.deliveries.notices.pop_front();
                    self.announce_consumer_deleted(link);
                    let (channel, consumer_tag) = self.deliveries.end_consumer(link);
                    return Some(Event::Cancelled { channel, consumer_tag });
                }
            }
        }
    }

    /// Settles the delivery with that tag. With `multiple`, it settles all earlier ones too, or
    /// every one if the tag is zero.
    #[inline]
    pub fn settle(
        &mut self,
        channel: ChannelId,
        tag: u64,
        multiple: bool,
        outcome: Outcome,
    ) -> Result<()> {
        if let Some(id) = self.deliveries.channel(channel).transaction() {
            return self.settle_in(id, channel, tag, multiple, outcome);
        }
        self.deliveries.take_unsettled(channel, tag, multiple, |deliveries, held| {
            deliveries.settle(held, outcome);
        })
    }

    /// Counts deliveries that settled themselves, and then were too large for the client.
    pub fn count_too_large(&self, messages: u64) {
        self.broker.services.drops.count(DropReason::TooLarge, messages);
    }

    /// Requeues all that a channel has not settled, at once even in a transaction.
    pub fn recover(&mut self, channel: ChannelId, outcome: Outcome) {
        while let Some(held) = self.deliveries.channel(channel).unsettled.take_first_up_to(u64::MAX)
        {
            self.deliveries.settle(held, outcome);
        }
    }

    /// Adds annotations to an unsettled delivery, which it keeps if it is requeued or rejected.
    pub fn annotate(&mut self, channel: ChannelId, tag: u64, annotations: TableBuf) {
        if let Some((link, lease)) = self.deliveries.channel(channel).unsettled.get(tag) {
            let (link, remark) =
                (*link, Remark { seq: lease.seq, stored: lease.stored, annotations });
            self.deliveries.staged_for(link).remarks.push(remark);
        }
    }
}

impl Deliveries {
    pub(super) fn add_link(&mut self, link: Link) -> LinkId {
        if self.links.capacity() == 0 {
            self.links.reserve_exact(1);
        }
        LinkId(self.links.insert(link) as u32)
    }

    #[inline]
    pub(super) fn hand_over(&mut self, id: LinkId, entry: Entry) -> Delivery<'_> {
        let (bytes, redelivered) = (entry.memory_bytes(), entry.redelivered);
        let Link { channel, settles_itself, .. } = self.links[id.0 as usize];
        let tag = self.channel(channel).unsettled.next_tag();
        let counted = (entry.returns > 0).then(|| with_delivery_count(&entry));
        let limit = if entry.stored == Stored::No { HELD_BYTES } else { HELD_STORED_BYTES };
        let is_held = !settles_itself && self.held_bytes + bytes <= limit;

        let settlement = self.staged_for(id);
        settlement.drained += 1;
        settlement.drained_bytes += bytes;
        let mut lease = Lease::from(entry);
        let lent = if is_held { None } else { lease.message.take() };
        let held = if settles_itself {
            settlement.add(lease, Outcome::Accepted);
            None
        } else {
            if let (Some(message), Stored::No) = (&lent, lease.stored) {
                settlement.to_spill.push((lease.seq, message.clone()));
                lease.stored = Stored::Spilled;
            }
            self.links[id.0 as usize].unsettled += 1;
            self.held_bytes += if is_held { bytes } else { 0 };
            self.channels[usize::from(channel)].unsettled.push(tag, id, lease).message.as_ref()
        };
        self.lent = counted.or(lent);
        let message = self.lent.as_ref().or(held).expect("the message is either held or lent");
        let consumer_tag = &self.links[id.0 as usize].consumer_tag;
        Delivery { channel, consumer_tag, tag, redelivered, message }
    }

    /// Has `waker` woken when the first of the notices that may not be shown yet may be.
    #[inline]
    pub(super) fn await_commit(&self, latest: Position, store: &Store, waker: &Waker) {
        if !store.is_committed(latest) {
            let mut positions = self.notices.iter().filter_map(|(_, notice)| match notice {
                Notice::Deliveries { visible_at, .. } => Some(*visible_at),
                Notice::CreditRecalled { .. } | Notice::Cancelled | Notice::Revoked => None,
            });
            positions.find(|position| store.poll_committed(*position, waker).is_pending());
        }
    }

    /// Forgets a consumer that its queue no longer knows.
    pub(super) fn end_consumer(&mut self, id: LinkId) -> (ChannelId, Arc<str>) {
        // The flush removes the link once nothing on it is unsettled.
        self.staged_for(id);
        let link = &mut self.links[id.0 as usize];
        link.consumer = None;
        let name = (link.channel, link.consumer_tag.clone());
        let channel = &mut self.channels[usize::from(link.channel)];
        let at = channel.consumers.iter().rposition(|other| *other == id);
        channel.consumers.swap_remove(at.expect("a consumer is in its channel's list"));
        if let Some(options) = &mut channel.options {
            options.sharers.retain(|other| *other != id);
            options.reply_queue.take_if(|queue| Arc::ptr_eq(queue, &link.queue));
        }
        self.consumers.remove(&name);
        name
    }

    /// Returns the position of the changes.
    #[inline]
    pub(super) fn flush(&mut self, broker: &Broker) -> Position {
        (self.lent, self.must_go_first) = (None, false);
        let (mut position, mut freed) = (Position::default(), Vec::new());
        for (id, settlement) in std::mem::take(&mut self.staged) {
            let link = &mut self.links[id.0 as usize];
            link.staged_at = None;
            freed.extend(link.shares_prefetch.then_some((link.channel, settlement.leases)));
            let has_rejections = settlement.has_rejections();
            position = position.max(link.queue.settle(link.consumer, settlement));
            // A client may look for its dead letter sooner than the housekeeper wakes.
            if has_rejections && link.queue.has_dead_letters() {
                broker.look_after(&link.queue);
            }
            if link.unsettled == 0 {
                self.channels[usize::from(link.channel)].unsettled.release_buffer();
                if link.consumer.is_none() {
                    self.links.remove(id.0 as usize);
                }
            }
        }
        freed.into_iter().for_each(|(channel, count)| self.free_shared_prefetch(channel, count));
        position
    }

    pub(super) fn free_shared_prefetch(&mut self, channel: ChannelId, count: u32) {
        if count > 0 && self.channel(channel).shared_prefetch().is_some_and(|it| it.release(count))
        {
            self.offer_shared_prefetch(channel);
        }
    }

    /// Starts with another consumer each time, so that a busy queue does not starve the others.
    pub(super) fn offer_shared_prefetch(&mut self, channel: ChannelId) {
        let sharers = &mut self.channels[usize::from(channel)].options().sharers;
        sharers.rotate_left(sharers.len().min(1));
        for link in sharers.iter().map(|id| &self.links[id.0 as usize]) {
            link.queue.settle(link.consumer, Settlement::default());
        }
    }

    #[inline]
    pub(super) fn staged_for(&mut self, id: LinkId) -> &mut Settlement {
        let at = *self.links[id.0 as usize].staged_at.get_or_insert_with(|| {
            self.staged.push((id, Settlement::default()));
            self.staged.len() as u32 - 1
        });
        &mut self.staged[at as usize].1
    }

    /// Hands `each` the deliveries that a settlement names.
    #[inline]
    pub(super) fn take_unsettled(
        &mut self,
        channel: ChannelId,
        tag: u64,
        multiple: bool,
        mut each: impl FnMut(&mut Self, Held),
    ) -> Result<()> {
        let unsettled = &mut self.channel(channel).unsettled;
        if multiple && (tag == 0 || unsettled.contains(tag)) {
            let last_tag = if tag == 0 { u64::MAX } else { tag };
            while let Some(held) = self.channel(channel).unsettled.take_first_up_to(last_tag) {
                each(self, held);
            }
        } else if let Some(held) = unsettled.take(tag) {
            each(self, held);
        } else {
            return Err(
                ErrorKind::PreconditionFailed.because(format!("unknown delivery tag {tag}"))
            );
        }
        Ok(())
    }

    #[inline]
    pub(super) fn settle(&mut self, Held { link, lease, .. }: Held, outcome: Outcome) {
        self.held_bytes -= lease.message.as_ref().map_or(0, memory_bytes);
        let Link { unsettled, queue, .. } = &mut self.links[link.0 as usize];
        *unsettled -= 1;
        self.must_go_first |= queue.screens_publishes();
        self.staged_for(link).add(lease, outcome);
    }

    #[inline]
    pub(super) fn channel(&mut self, channel: ChannelId) -> &mut Channel {
        let at = usize::from(channel);
        if at >= self.channels.len() {
            self.channels.reserve_exact((at + 1).next_power_of_two() - self.channels.len());
            self.channels.resize_with(at + 1, Channel::default);
        }
        &mut self.channels[at]
    }
}

#[cold]
fn with_delivery_count(entry: &Entry) -> Message {
    let count = TableBuf::default().with("x-delivery-count", Value::I64(entry.returns.into()));
    entry.message.annotated(count.as_table())
}
