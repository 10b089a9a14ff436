//! Subscriptions, their MESSAGE frames, and the ACK and NACK that settle those.
//!
//! Each subscription has a channel of the session to itself, so that a cumulative ACK stays within
//! it, and ending it returns what it has not acknowledged.

use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use warren_broker::{self as broker, BindingSpec, ChannelId, ConsumerSpec, Credit};
use warren_broker::{Delivery, Outcome, Session};
use warren_config::Stomp;
use warren_message::table::{Table, TableBuf};
use warren_net::Output;

use crate::codec::{Command, Frame, FrameWriter, Headers, parse_number};
use crate::codec::{put_escaped, put_header, put_number};
use crate::destination::{self, Destination, Kind, TEMP_QUEUE};
use crate::fault::Fault;
use crate::handshake::{Terms, Version};
use crate::queues::{self, Declared};
use crate::transactions::Transactions;
use crate::{arguments, metadata, receipts};

const FIRST_CHANNEL: ChannelId = receipts::CHANNEL + 1;

#[derive(Default)]
pub(crate) struct Subscriptions {
    by_slot: Slab<Subscription>,
    channels: HashMap<Arc<str>, ChannelId>,
    /// How many were ever started.
    started: u64,
}

struct Subscription {
    id: Option<Box<[u8]>>,
    consumer_tag: Arc<str>,
    ack: AckMode,
    queue: Arc<str>,
    /// Whether a durable UNSUBSCRIBE deletes the queue.
    is_topic: bool,
    /// Each message's id is this and its delivery tag, in RabbitMQ's shape:
    /// `CONSUMER@@SESSION-SERIAL-CHANNEL@@`. The serial keeps a late ACK away from the channel's
    /// next subscription.
    id_prefix: Box<[u8]>,
    /// Where the session starts in it. What is before may have escapes, and is not compared.
    session_at: usize,
    /// The `subscription` header, as it is sent.
    id_line: Box<[u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AckMode {
    Auto,
    Cumulative,
    Individual,
}

impl Subscriptions {
    pub(crate) async fn subscribe(
        &mut self,
        headers: Headers<'_>,
        terms: &Terms,
        config: &Stomp,
        declared: &mut Declared,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let destination = headers.get("destination");
        let destination =
            Destination::parse(destination.as_deref(), "SUBSCRIBE", &config.topic_exchange)?;
        let (tag, ack) = (consumer_tag(headers)?, AckMode::of(headers)?);
        let (credit, arguments) = (credit(headers)?, arguments::of_consumer(headers)?);
        let channel = self.vacant_channel(&tag)?;

        let Destination { kind, exchange, key } = &destination;
        let queue = match kind {
            Kind::Queue => declared.ensure(key, headers, session).await?,
            Kind::ExistingQueue => Arc::from(&**key),
            Kind::Topic | Kind::Exchange => {
                queues::declare_for_subscription(&destination, headers, session).await?
            }
        };
        let consumer = ConsumerSpec {
            channel,
            tag: &tag,
            queue: &queue,
            settles_itself: ack == AckMode::Auto,
            credit,
            exclusive: false,
            arguments: arguments.as_table(),
        };
        // The consumer comes first, so that an auto-delete queue goes if its binding is refused.
        session.consume(consumer).await?;
        if let Kind::Topic | Kind::Exchange = kind {
            let binding = BindingSpec {
                source: Arc::from(&**exchange),
                destination: broker::Destination::Queue(queue.clone()),
                key: key.as_bytes().into(),
                levels: None,
                arguments: TableBuf::default(),
            };
            session.bind(binding).await?;
        }

        self.add(&consumer, headers.get("id").as_deref(), ack, *kind == Kind::Topic, terms);
        Ok(())
    }

    /// The queue behind a `/temp-queue` destination, once it is open.
    pub(crate) fn reply_queue(&self, destination: &[u8]) -> Option<&str> {
        let channel = self.channels.get(&*String::from_utf8_lossy(destination))?;
        Some(&self.by_slot[slot(*channel)].queue)
    }

    /// Gives a `/temp-queue` destination a queue, and a subscription that has it as its id.
    pub(crate) async fn open_reply_queue(
        &mut self,
        destination: &[u8],
        terms: &Terms,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let tag = String::from_utf8_lossy(destination);
        let consumer = ConsumerSpec {
            channel: self.vacant_channel(&tag)?,
            tag: &tag,
            queue: &queues::declare_for_replies(session).await?,
            settles_itself: true,
            credit: Credit::Unlimited,
            exclusive: false,
            arguments: Table::default(),
        };
        session.consume(consumer).await?;
        self.add(&consumer, Some(destination), AckMode::Auto, false, terms);
        Ok(())
    }

    pub(crate) async fn unsubscribe(
        &mut self,
        headers: Headers<'_>,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let channel = *self.channels.get(&*consumer_tag(headers)?).ok_or_else(|| {
            let detail = "UNSUBSCRIBE must refer to an existing subscription.\n";
            Fault::mistake("No subscription found", detail)
        })?;
        let Subscription { queue, is_topic, .. } = self.end(channel, session);
        if is_topic && queues::is_durable(headers) {
            session.delete_queue(&queue, false, false).await?;
        }
        Ok(())
    }

    /// Ends a subscription whose queue was deleted, and gives what to tell the client.
    pub(crate) fn cancel(&mut self, channel: ChannelId, session: &mut Session) -> Fault {
        let detail = "The server has canceled a subscription.\nIts queue was deleted.\n";
        Fault::mistake("Server cancelled subscription", detail)
            .about("subscription", self.end(channel, session).id)
    }

    pub(crate) fn id(&self, channel: ChannelId) -> Option<&[u8]> {
        self.by_slot.get(slot(channel))?.id.as_deref()
    }

    /// Acts on an ACK or a NACK.
    #[inline]
    pub(crate) fn settle(
        &self,
        Frame { command, headers, .. }: Frame<'_>,
        version: Version,
        config: &Stomp,
        transactions: &Transactions,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let name = if version == Version::V1_2 { "id" } else { "message-id" };
        let id = headers.get(name).ok_or_else(|| {
            let detail = format_args!("ACK and NACK must include the '{name}' header\n");
            Fault::mistake("Missing header", detail)
        })?;
        let (prefix, channel, tag) = split_message_id(&id)
            .ok_or_else(|| Fault::invalid_header(name, "the id of a message"))?;
        let subscription = self
            .by_slot
            .get(slot(channel))
            .filter(|it| prefix.ends_with(&it.id_prefix[it.session_at..]));
        let subscription = subscription.ok_or_else(|| {
            let id = String::from_utf8_lossy(&id);
            let detail = format_args!("Message with id \"{id}\" has no subscription");
            Fault::mistake("Subscription not found", detail)
        })?;
        let outcome = match command {
            Command::Ack => Outcome::Accepted,
            _ if headers.flag("requeue").unwrap_or(config.nack_requeues) => Outcome::Requeued,
            _ => Outcome::Rejected,
        };
        let multiple = subscription.ack == AckMode::Cumulative;
        Ok(match headers.get("transaction") {
            None => session.settle(channel, tag, multiple, outcome),
            Some(name) => {
                session.settle_in(transactions.id(&name)?, channel, tag, multiple, outcome)
            }
        }?)
    }

    #[inline]
    pub(crate) fn deliver(&self, delivery: &Delivery<'_>, version: Version, output: &mut Output) {
        let Subscription { ack, id_prefix, id_line, .. } = &self.by_slot[slot(delivery.channel)];
        let put_lines = |out: &mut Vec<u8>| {
            out.extend_from_slice(id_line);
            out.extend_from_slice(b"destination:");
            destination::put_origin(out, delivery.message);
            out.extend_from_slice(b"\nmessage-id:");
            let id_start = out.len();
            out.extend_from_slice(id_prefix);
            put_number(out, delivery.tag);
            let id = id_start..out.len();
            if delivery.redelivered {
                out.extend_from_slice(b"\nredelivered:true\n");
            } else {
                out.extend_from_slice(b"\nredelivered:false\n");
            }
            if *ack != AckMode::Auto && version == Version::V1_2 {
                out.extend_from_slice(b"ack:");
                out.extend_from_within(id);
                out.push(b'\n');
            }
            metadata::put_properties(out, delivery.message);
        };
        FrameWriter::start(output, "MESSAGE")
            .lines(put_lines)
            .finish_with_body_of(delivery.message);
    }

    fn vacant_channel(&self, consumer_tag: &str) -> Result<ChannelId, Fault> {
        if self.channels.contains_key(consumer_tag) {
            let detail =
                format_args!("A subscription identified by '{consumer_tag}' already exists.");
            return Err(Fault::fatal("Duplicated subscription identifier", detail));
        }
        ChannelId::try_from(self.by_slot.vacant_key() + usize::from(FIRST_CHANNEL)).map_err(|_| {
            let detail = format_args!("A connection has at most {} subscriptions", ChannelId::MAX);
            Fault::fatal("not_allowed", detail)
        })
    }

    fn add(
        &mut self,
        &ConsumerSpec { channel, tag, queue, .. }: &ConsumerSpec<'_>,
        id: Option<&[u8]>,
        ack: AckMode,
        is_topic: bool,
        terms: &Terms,
    ) {
        self.started += 1;
        let (consumer_tag, mut id_line) = (Arc::<str>::from(tag), Vec::new());
        id.inspect(|id| put_header(&mut id_line, b"subscription", id));
        let mut id_prefix = Vec::new();
        put_escaped(&mut id_prefix, tag.as_bytes());
        let session_at = id_prefix.len();
        id_prefix.extend(format!("@@{}-{}-{channel}@@", terms.session_id, self.started).bytes());
        self.channels.insert(consumer_tag.clone(), channel);
        self.by_slot.insert(Subscription {
            id: id.map(Box::from),
            consumer_tag,
            ack,
            queue: queue.into(),
            is_topic,
            id_prefix: id_prefix.into(),
            session_at,
            id_line: id_line.into(),
        });
    }

    fn end(&mut self, channel: ChannelId, session: &mut Session) -> Subscription {
        session.close_channel(channel);
        let subscription = self.by_slot.remove(slot(channel));
        self.channels.remove(&subscription.consumer_tag);
        subscription
    }
}

impl AckMode {
    fn of(headers: Headers<'_>) -> Result<Self, Fault> {
        match headers.get("ack").as_deref() {
            None | Some(b"auto") => Ok(Self::Auto),
            Some(b"client") => Ok(Self::Cumulative),
            Some(b"client-individual") => Ok(Self::Individual),
            Some(_) => Err(Fault::invalid_header("ack", "auto, client or client-individual")),
        }
    }
}

#[inline]
fn slot(channel: ChannelId) -> usize {
    channel.wrapping_sub(FIRST_CHANNEL).into()
}

/// RabbitMQ's tags. A subscription without an id goes by its destination.
fn consumer_tag(headers: Headers<'_>) -> Result<String, Fault> {
    if headers.get("id").is_some_and(|id| id.starts_with(TEMP_QUEUE.as_bytes())) {
        let detail = format_args!("An 'id' may not start with {TEMP_QUEUE}\n");
        return Err(Fault::mistake("Invalid id", detail));
    }
    let tag = |prefix, name| Some(format!("{prefix}{}", headers.text(name)?));
    tag("T_", "id").or_else(|| tag("Q_", "destination")).ok_or_else(|| {
        let detail = "UNSUBSCRIBE must include a 'destination' or 'id' header";
        Fault::mistake("Missing destination or id", detail)
    })
}

fn credit(headers: Headers<'_>) -> Result<Credit, Fault> {
    let Some(text) = headers.get("prefetch-count") else { return Ok(Credit::Unlimited) };
    let count = parse_number(&text).and_then(|count| count.try_into().ok());
    count.map(Credit::Prefetch).ok_or_else(|| Fault::invalid_header("prefetch-count", "a count"))
}

/// The prefix, the channel and the delivery tag.
#[inline]
fn split_message_id(id: &[u8]) -> Option<(&[u8], ChannelId, u64)> {
    let (prefix, tag) = id.split_at(id.iter().rposition(|byte| *byte == b'@')? + 1);
    let channel = prefix.strip_suffix(b"@@")?.rsplit(|byte| *byte == b'-').next()?;
    let channel = parse_number(channel)?.try_into().ok()?;
    Some((prefix, channel, parse_number(tag).filter(|tag| *tag > 0)?))
}
