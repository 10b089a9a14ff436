//! Starting and ending consumers, fetching one message, and closing channels.

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;

use warren_message::table::Table;

use super::channel::Channel;
use super::control::without_line_breaks;
use super::deliveries::Link;
use super::inbox::Notice;
use super::{ChannelId, DIRECT_REPLY_TO, Delivery, LinkId, Session, unique_name};
use crate::access::Right;
use crate::queue::{Consumer, DeleteIf, Queue, Taken};
use crate::stream::{Feed, Filter};
use crate::{Credit, ErrorKind, Outcome, QueueKind, Result, arguments};

const PRIORITY: &str = "x-priority";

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
        self.consume_filtered(spec, Vec::new()).await
    }

    /// Like [`Self::consume`]. If the queue is a stream, each message must pass all `filters`.
    pub async fn consume_filtered(
        &mut self,
        spec: ConsumerSpec<'_>,
        filters: Vec<Filter>,
    ) -> Result<Arc<str>> {
        let ConsumerSpec { channel, settles_itself, .. } = spec;
        let tag: Arc<str> =
            if spec.tag.is_empty() { unique_name("amq.ctag").into() } else { spec.tag.into() };
        self.check_may_add_consumer(channel, &tag)?;
        let queue = match spec.queue {
            DIRECT_REPLY_TO => self.open_reply_queue(&spec).await?,
            name => self.readable_queue(name)?,
        };
        let feed =
            queue.stream.as_ref().map(|it| Feed::open(&queue, it, &spec, filters)).transpose()?;
        let (queue, priority) = match &feed {
            Some(feed) => (feed.queue.clone(), 0),
            None => consumer_priority(&queue, spec.arguments).map(|it| (queue, it))?,
        };
        let shared = self.deliveries.channel(channel).shared_prefetch().cloned();
        if matches!(queue.spec.kind, QueueKind::Quorum | QueueKind::Feed)
            && shared.as_ref().is_some_and(|it| it.is_limited())
        {
            let text = format!("{} does not support global qos", queue.resource());
            return Err(ErrorKind::NotImplemented.because(text));
        }
        let window =
            if queue.spec.kind == QueueKind::Sink { SINK_WINDOW_BYTES } else { WINDOW_BYTES };
        let credit = match spec.credit {
            Credit::Prefetch(0) => Credit::Unlimited,
            Credit::Prefetch(_) if settles_itself => Credit::Unlimited,
            other => other,
        };
        let id = self.add_link(&queue, channel, tag.clone(), settles_itself);
        let mut consumer = Consumer::new(self.inbox.clone(), id, credit, window, priority);
        let shares_prefetch =
            shared.filter(|_| !settles_itself).map(|it| consumer.share(it)).is_some();
        let subscribed = queue.subscribe(consumer, spec.exclusive);
        let key = subscribed.inspect_err(|_| drop(self.deliveries.links.remove(id.0 as usize)))?;
        let link = &mut self.deliveries.links[id.0 as usize];
        (link.consumer, link.shares_prefetch) = (Some(key), shares_prefetch);
        feed.into_iter().for_each(|feed| self.feeds.get_or_insert_default().add(feed));
        self.deliveries.consumers.insert((channel, tag.clone()), id);
        let channel = self.deliveries.channel(channel);
        channel.consumers.push(id);
        if shares_prefetch {
            channel.options().sharers.push_back(id);
        }
        self.announce_consumer(id, &spec);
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
        queue.check_is_no_stream("basic.get")?;
        let fetched = std::future::poll_fn(|context| queue.poll_fetch(context.waker())).await?;
        let Some(Taken { entry, remaining, visible_at }) = fetched else { return Ok(None) };
        self.broker.services.store.committed(visible_at).await?;
        let link = self.add_link(&queue, channel, Arc::default(), settles_itself);
        Ok(Some(Fetched { delivery: self.deliveries.hand_over(link, entry), remaining }))
    }

    /// Ends a channel's consumers, requeues its unsettled deliveries, and forgets its confirms.
    /// Its number can then be used anew.
    pub fn close_channel(&mut self, channel: ChannelId) {
        self.flush();
        self.confirms.discard(channel);
        self.release_channels(channel..=channel);
    }

    pub(super) fn release_channels(&mut self, channels: RangeInclusive<ChannelId>) {
        let known = self.deliveries.channels.len();
        let used = channels.clone().take_while(|channel| usize::from(*channel) < known);
        for channel in used.clone() {
            if let Some(id) = self.deliveries.channel(channel).transaction() {
                self.abort_transaction(id).ok();
            }
            self.recover(channel, Outcome::Failed);
            if let Channel { is_announced: true, consumers, .. } = self.deliveries.channel(channel)
            {
                let consumers = consumers.len();
                self.announce_channel_closed(channel, consumers);
            }
        }
        for channel in used.clone() {
            while let Some(&link) = self.deliveries.channel(channel).consumers.last() {
                self.unsubscribe(link);
            }
        }
        self.flush();
        for channel in used {
            let channel = self.deliveries.channel(channel);
            *channel = Channel { epoch: channel.epoch.wrapping_add(1), ..Channel::default() };
        }
    }

    fn check_may_add_consumer(&mut self, channel: ChannelId, tag: &Arc<str>) -> Result<()> {
        let count = self.deliveries.channel(channel).consumers.len() as u64;
        let text = match self.broker.config.limits.consumers_per_channel {
            _ if self.deliveries.consumers.get(&(channel, tag.clone())).is_some() => {
                format!("attempt to reuse consumer tag '{tag}'")
            }
            Some(limit) if limit <= count => {
                format!("reached maximum ({limit}) of consumers per channel")
            }
            _ => return Ok(()),
        };
        Err(ErrorKind::NotAllowed.because(text))
    }

    /// Takes a consumer off its queue, with all that is staged for it or still in the inbox.
    pub(super) fn unsubscribe(&mut self, id: LinkId) {
        let Link { queue, consumer: Some(key), .. } = &self.deliveries.links[id.0 as usize] else {
            return;
        };
        let (queue, key, mut given_back) = (queue.clone(), *key, 0);
        let was_last = queue.unsubscribe(key, || {
            let mut settlement = mem::take(self.deliveries.staged_for(id));
            self.inbox.take(&mut self.deliveries.notices, None);
            self.deliveries.notices.retain_mut(|(link, notice)| {
                if let (true, Notice::Deliveries { entries, .. }) = (*link == id, notice) {
                    entries.for_each(|entry| settlement.add_unsent(entry));
                }
                *link != id
            });
            given_back = settlement.leases;
            settlement
        });
        self.announce_consumer_deleted(id);
        let (channel, _) = self.deliveries.end_consumer(id);
        if self.deliveries.links[id.0 as usize].shares_prefetch {
            self.deliveries.free_shared_prefetch(channel, given_back);
        }
        if was_last && queue.spec.auto_delete {
            self.exclusive_queues.remove(&queue.spec.name);
            self.broker.discard_queue(&queue, DeleteIf { unused: true, ..DeleteIf::default() });
        }
    }

    fn add_link(
        &mut self,
        queue: &Arc<Queue>,
        channel: ChannelId,
        consumer_tag: Arc<str>,
        settles_itself: bool,
    ) -> LinkId {
        if !settles_itself {
            self.watch(queue);
        }
        let queue = queue.clone();
        let link = Link {
            queue,
            channel,
            consumer_tag,
            consumer: None,
            settles_itself,
            shares_prefetch: false,
            unsettled: 0,
            staged_at: None,
        };
        self.deliveries.add_link(link)
    }

    pub(super) fn readable_queue(&mut self, name: &str) -> Result<Arc<Queue>> {
        self.flush();
        let name = without_line_breaks(name);
        self.check_queue(Right::Read, &name)?;
        let queue = self.vhost.queue(&name)?;
        queue.check_usable_by(self.id).map(|()| queue)
    }
}

fn consumer_priority(queue: &Queue, given: Table<'_>) -> Result<i32> {
    let it = queue.resource();
    if let Some((name, _)) = given.iter().find(|(name, _)| name.starts_with(b"x-stream-")) {
        let (name, module) = (String::from_utf8_lossy(name), queue.spec.kind.module());
        let text = format!("invalid arg '{name}' for {it} of queue type {module}");
        return Err(ErrorKind::PreconditionFailed.because(text));
    }
    let priority = given.get(PRIORITY).map_or(Ok(0), arguments::integer);
    let priority = priority.map_err(|reason| it.invalid_argument(PRIORITY, reason))?;
    Ok(priority.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
}
