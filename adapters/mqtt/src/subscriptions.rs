//! A client's subscriptions. As in RabbitMQ, it has a queue for each QoS, and a subscription is a
//! binding to one of them. The broker's bindings are the record, so the connection keeps no copy.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::task::coop::consume_budget;
use warren_broker::{
    BindingSpec, ChannelId, ConsumerSpec, Credit, Destination, ErrorKind, QueueKind, QueueSpec,
    Result, Session, unique_name,
};
use warren_config::Mqtt;
use warren_message::table::{Table, TableBuf};
use warren_message::topic::levels_to_key;
use warren_net::Output;

use crate::codec::{QoS, Reply, Subscribe, SubscribeReasonCode, Unsubscribe, topic};

const QUEUE_PREFIX: &str = "mqtt-subscription-";
const MAX_NAME_BYTES: usize = u8::MAX as usize - QUEUE_PREFIX.len() - "qos0".len();

/// Read as an ordinary filter, a shared subscription would be granted and get nothing.
const SHARED_PREFIX: &str = "$share/";

/// One of a client's two queues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    Qos0,
    Qos1,
}

impl Queue {
    const BOTH: [Self; 2] = [Self::Qos0, Self::Qos1];

    /// The channel on which its deliveries arrive.
    pub(crate) fn channel(self) -> ChannelId {
        self as ChannelId
    }
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    /// The client id, as queue names hold it.
    name: Box<str>,
    is_clean: bool,
    /// By [`Queue`]. A queue is made for its first subscription.
    is_consuming: [bool; 2],
    /// The bindings of a resumed session that have a key and no levels, as RabbitMQ exports them.
    imported: Vec<BindingSpec>,
}

impl Subscriptions {
    /// Takes the client id over, then discards or resumes what its last holder left.
    pub(crate) async fn open(
        client_id: &str,
        is_clean: bool,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<Self> {
        let mut this = Self { name: session_name(client_id), is_clean, ..Self::default() };
        session.claim(&this.name).await;
        for queue in Queue::BOTH {
            let name = this.queue_name(queue);
            // Looking needs no permission, so a client that only publishes needs none on queues.
            match session.inspect_queue(&name).await {
                Err(error) if error.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
                Ok(_) if is_clean => session.delete_queue(&name, false, false).await.map(drop)?,
                Ok(_) => {
                    let is_imported =
                        |it: &BindingSpec| it.levels.is_none() && *it.source == settings.exchange;
                    let bindings = session.bindings_of(&name).await?;
                    this.imported.extend(bindings.into_iter().filter(is_imported));
                    this.consume(queue, session, settings).await?;
                }
            }
        }
        Ok(this)
    }

    pub(crate) fn has_queue(&self) -> bool {
        self.is_consuming.contains(&true)
    }

    /// Answers with a SUBACK even if the broker refuses a filter, which fails the later ones too.
    pub(crate) async fn subscribe(
        &mut self,
        packet: Subscribe,
        session: &mut Session,
        settings: &Mqtt,
        output: &mut Output,
    ) -> Result<()> {
        let mut codes = vec![SubscribeReasonCode::Failure; packet.filters.len()];
        let mut outcome = Ok(());
        for (filter, code) in packet.filters.iter().zip(&mut codes) {
            if !topic::is_valid_filter(&filter.path) || filter.path.starts_with(SHARED_PREFIX) {
                continue;
            }
            let (queue, granted) = match filter.qos {
                QoS::AtMostOnce => (Queue::Qos0, QoS::AtMostOnce),
                QoS::AtLeastOnce | QoS::ExactlyOnce => (Queue::Qos1, QoS::AtLeastOnce),
            };
            outcome = self.add(&filter.path, queue, session, settings).await;
            match outcome {
                Ok(()) => *code = SubscribeReasonCode::Success(granted),
                Err(_) => break,
            }
        }
        Reply::SubAck { packet_id: packet.pkid, codes }.put(output.bytes());
        outcome
    }

    pub(crate) async fn unsubscribe(
        &mut self,
        packet: Unsubscribe,
        session: &mut Session,
        settings: &Mqtt,
        output: &mut Output,
    ) -> Result<()> {
        for filter in &packet.topics {
            self.remove(filter, None, session, settings).await?;
        }
        Reply::UnsubAck { packet_id: packet.pkid }.put(output.bytes());
        Ok(())
    }

    /// The new binding comes before the old one goes, so that a change of QoS loses no message.
    async fn add(
        &mut self,
        filter: &str,
        queue: Queue,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<()> {
        if !self.is_consuming[queue as usize] {
            session.declare_queue(self.queue_spec(queue)).await?;
            self.consume(queue, session, settings).await?;
        }
        session.bind(self.binding(filter, queue, settings)).await?;
        self.remove(filter, Some(queue), session, settings).await
    }

    /// Removes every binding that stands for `filter`, but for its own to the queue `except`.
    async fn remove(
        &mut self,
        filter: &str,
        except: Option<Queue>,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<()> {
        // One packet can hold millions of filters, and a clean session never waits for the disk.
        consume_budget().await;
        for queue in Queue::BOTH {
            if self.is_consuming[queue as usize] && Some(queue) != except {
                session.unbind(self.binding(filter, queue, settings)).await?;
            }
        }
        for binding in self.imported.extract_if(.., |it| it.key == key_of(filter)) {
            session.unbind(binding).await?;
        }
        Ok(())
    }

    async fn consume(
        &mut self,
        queue: Queue,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<()> {
        // Even with no limit set, the packet ids run out.
        let prefetch = if settings.prefetch == 0 { u16::MAX } else { settings.prefetch };
        let spec = ConsumerSpec {
            channel: queue.channel(),
            tag: "mqtt",
            queue: &self.queue_name(queue),
            settles_itself: queue == Queue::Qos0,
            credit: Credit::Prefetch(prefetch.into()),
            exclusive: false,
            arguments: Table::default(),
        };
        session.consume(spec).await?;
        self.is_consuming[queue as usize] = true;
        Ok(())
    }

    /// A sink is never stored and holds nothing for an absent client, so only a clean session can
    /// do with one.
    fn queue_spec(&self, queue: Queue) -> QueueSpec {
        let is_sink = self.is_clean && queue == Queue::Qos0;
        QueueSpec {
            name: self.queue_name(queue),
            kind: if is_sink { QueueKind::Sink } else { QueueKind::Classic },
            durable: true,
            exclusive: self.is_clean,
            // Only a stored queue could be given another type by default.
            arguments: match self.is_clean {
                true => TableBuf::default(),
                false => TableBuf::default().with("x-queue-type", "classic"),
            },
            ..QueueSpec::default()
        }
    }

    fn binding(&self, filter: &str, queue: Queue, settings: &Mqtt) -> BindingSpec {
        BindingSpec {
            source: settings.exchange.as_str().into(),
            destination: Destination::Queue(self.queue_name(queue)),
            key: key_of(filter),
            levels: Some(filter.as_bytes().into()),
            arguments: TableBuf::default(),
        }
    }

    fn queue_name(&self, queue: Queue) -> Arc<str> {
        format!("{QUEUE_PREFIX}{}qos{}", self.name, queue as u8).into()
    }
}

fn key_of(filter: &str) -> Box<[u8]> {
    let mut key = Vec::with_capacity(filter.len());
    levels_to_key(filter.as_bytes(), &mut key);
    key.into()
}

/// The client id, or a stand-in if there is none or a queue's name cannot hold it.
fn session_name(client_id: &str) -> Box<str> {
    if client_id.is_empty() {
        unique_name("gen").into()
    } else if client_id.len() > MAX_NAME_BYTES || client_id.contains(['\r', '\n']) {
        Sha256::digest(client_id).iter().map(|byte| format!("{byte:02x}")).collect()
    } else {
        client_id.into()
    }
}
