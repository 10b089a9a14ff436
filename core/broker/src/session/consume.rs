//! Starting and ending consumers, fetching one message, and closing channels.

use std::mem;
use std::sync::Arc;

use warren_message::table::Table;

use super::deliveries::Link;
use super::inbox::Notice;
use super::unsettled::Unsettled;
use super::{ChannelId, Delivery, LinkId, Session, unique_name};
use crate::access::Right;
use crate::queue::{Consumer, DeleteIf, Queue};
use crate::{Credit, ErrorKind, Outcome, QueueKind, Result};

/// How much a queue assigns to a consumer ahead of what its connection has sent.
const WINDOW_BYTES: usize = 512 << 10;

/// A sink has no backlog, so its window is all that absorbs a burst.
const SINK_WINDOW_BYTES: usize = 16 << 20;

/// A consumer as it is started.
#[derive(Clone, Copy, Debug)]
pub struct ConsumerSpec<'a> {
    /// The channel that numbers its deliveries.
    pub channel: ChannelId,
    /// Unique in the channel. If empty, the broker picks one.
    pub tag: &'a str,
    /// The queue's name.
    pub queue: &'a str,
    /// Whether a message counts as accepted once it is handed to the adapter.
    pub settles_itself: bool,
    /// How many deliveries it may be sent.
    pub credit: Credit,
    /// Whether it must be the queue's only consumer.
    pub exclusive: bool,
    /// Optional features.
    pub arguments: Table<'a>,
}

/// A message that was asked for by name of queue.
#[derive(Debug)]
pub struct Fetched<'a> {
    /// The message.
    pub delivery: Delivery<'a>,
    /// How many more wait in the queue.
    pub remaining: u64,
}

impl Session {
    /// Starts a consumer, and returns its tag.
    pub async fn consume(&mut self, spec: ConsumerSpec<'_>) -> Result<Arc<str>> {
        let ConsumerSpec { channel, tag, queue, settles_itself, credit, exclusive, arguments } =
            spec;
        let tag: Arc<str> =
            if tag.is_empty() { unique_name("amq.ctag").into() } else { tag.into() };
        if self.deliveries.consumers.contains_key(&(channel, tag.clone())) {
            return Err(
                ErrorKind::NotAllowed.because(format!("attempt to reuse consumer tag '{tag}'"))
            );
        }
        let queue = self.readable_queue(queue)?;
        if arguments.get("x-priority").is_some_and(|priority| priority.as_integer() != Some(0)) {
            return Err(queue
                .resource()
                .invalid_argument("x-priority", "not supported by this version of warren"));
        }
        let link = self.add_link(&queue, channel, tag.clone(), settles_itself);
        let window =
            if queue.spec.kind == QueueKind::Sink { SINK_WINDOW_BYTES } else { WINDOW_BYTES };
        let credit = match credit {
            Credit::Prefetch(0) => Credit::Unlimited,
            Credit::Prefetch(_) if settles_itself => Credit::Unlimited,
            other => other,
        };
        let subscribed =
            queue.subscribe(Consumer::new(self.inbox.clone(), link, credit, window), exclusive);
        let key =
            subscribed.inspect_err(|_| drop(self.deliveries.links.remove(link.0 as usize)))?;
        self.deliveries.links[link.0 as usize].consumer = Some(key);
        self.deliveries.consumers.insert((channel, tag.clone()), link);
        Ok(tag)
    }

    /// Ends a consumer, if there is one. What it was already handed can still be settled.
    pub async fn cancel(&mut self, channel: ChannelId, tag: &str) {
        self.flush();
        if let Some(&link) = self.deliveries.consumers.get(&(channel, tag.into())) {
            self.unsubscribe(link);
        }
        self.flush();
    }

    /// Takes the first message of a queue, if there is one.
    pub async fn fetch(
        &mut self,
        channel: ChannelId,
        queue: &str,
        settles_itself: bool,
    ) -> Result<Option<Fetched<'_>>> {
        let queue = self.readable_queue(queue)?;
        let fetched = std::future::poll_fn(|context| queue.poll_fetch(context.waker())).await?;
        Ok(fetched.map(|(entry, remaining)| {
            let link = self.add_link(&queue, channel, Arc::default(), settles_itself);
            Fetched { delivery: self.deliveries.hand_over(link, entry), remaining }
        }))
    }

    /// Ends a channel's consumers, requeues its unsettled deliveries, and forgets its confirms.
    /// Its number can then be used anew.
    pub fn close_channel(&mut self, channel: ChannelId) {
        self.flush();
        self.confirms.discard(channel);
        self.release_channels(|other| other == channel);
    }

    pub(super) fn release_channels(&mut self, is_closing: impl Fn(ChannelId) -> bool) {
        let channels = (0..=ChannelId::MAX).take(self.deliveries.channels.len());
        for channel in channels.filter(|channel| is_closing(*channel)) {
            self.deliveries.settle_up_to(channel, u64::MAX, Outcome::Requeued);
            self.deliveries.channels[usize::from(channel)] = Unsettled::default();
        }
        let consumers =
            self.deliveries.consumers.iter().filter(|((channel, _), _)| is_closing(*channel));
        let links: Vec<LinkId> = consumers.map(|(_, link)| *link).collect();
        links.into_iter().for_each(|link| self.unsubscribe(link));
        self.flush();
    }

    /// Takes a consumer off its queue, with all that is staged for it or still in the inbox.
    fn unsubscribe(&mut self, id: LinkId) {
        let Link { queue, consumer: Some(key), .. } = &self.deliveries.links[id.0 as usize] else {
            return;
        };
        let (queue, key) = (queue.clone(), *key);
        let was_last = queue.unsubscribe(key, || {
            let mut settlement = mem::take(self.deliveries.staged_for(id));
            self.inbox.take(&mut self.deliveries.notices, None);
            self.deliveries.notices.retain_mut(|(link, notice)| {
                if let (true, Notice::Deliveries(entries)) = (*link == id, notice) {
                    entries.for_each(|entry| settlement.add_unsent(entry));
                }
                *link != id
            });
            settlement
        });
        self.deliveries.end_consumer(id);
        if was_last && queue.spec.auto_delete {
            self.exclusive_queues.remove(&queue.spec.name);
            self.discard_queue(
                queue.spec.name.clone(),
                queue.incarnation,
                DeleteIf { unused: true, empty: false },
            );
        }
    }

    fn add_link(
        &mut self,
        queue: &Arc<Queue>,
        channel: ChannelId,
        consumer_tag: Arc<str>,
        settles_itself: bool,
    ) -> LinkId {
        let queue = queue.clone();
        let link = Link {
            queue,
            channel,
            consumer_tag,
            consumer: None,
            settles_itself,
            unsettled: 0,
            staged_at: None,
        };
        self.deliveries.add_link(link)
    }

    pub(super) fn readable_queue(&mut self, name: &str) -> Result<Arc<Queue>> {
        self.flush();
        self.check_queue(Right::Read, name)?;
        let queue = self.vhost.queue(name)?;
        queue.check_usable_by(self.id).map(|()| queue)
    }
}
