//! Transactions: publishes and settlements, held back and then applied as one change.
//!
//! A session may have many at once, each across any of its channels. A transactional channel is
//! one that always has a transaction of its own.

use std::sync::Arc;

use foldhash::HashMap;
use warren_message::Message;

use super::deliveries::Deliveries;
use super::unsettled::Held;
use super::{ChannelId, Session};
use crate::queue::{Admission, Queue, memory_bytes};
use crate::routing::Stage;
use crate::{Error, ErrorKind, Outcome, Result};

/// A session's transactions are held in memory until their commit.
const MAX_BYTES: usize = 1 << 30;

/// A blocked session cannot commit, so one that holds more than this could keep up for ever the
/// alarm that blocks it. It is refused instead.
const MAX_BYTES_IN_MEMORY_ALARM: usize = 4 << 20;

/// One for each channel.
const MAX_OPEN: usize = 1 << ChannelId::BITS;

/// Names a transaction of a session. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TransactionId(u64);

#[derive(Default)]
pub(super) struct Transactions {
    open: HashMap<TransactionId, Transaction>,
    begun: u64,
    bytes: usize,
}

#[derive(Default)]
struct Transaction {
    publishes: Vec<Publish>,
    bytes: usize,
    settlements: Vec<Deferred>,
}

struct Publish {
    message: Message,
    mandatory: bool,
    /// As in RabbitMQ, the bindings of the moment of the publish count, wherever they can.
    queues: Option<Vec<Arc<Queue>>>,
}

struct Deferred {
    /// The channel that it came from, and the epoch that the channel was in.
    origin: (ChannelId, u32),
    held: Held,
    outcome: Outcome,
}

impl Session {
    /// Starts a transaction. It lasts until its commit or abort, or the end of the session.
    pub fn begin_transaction(&mut self) -> Result<TransactionId> {
        let transactions = self.deliveries.transactions();
        if transactions.open.len() >= MAX_OPEN {
            let text = format!("reached maximum ({MAX_OPEN}) of open transactions");
            return Err(ErrorKind::NotAllowed.because(text));
        }
        Ok(transactions.begin())
    }

    /// Checks and routes a message now, and publishes it at the commit. Returns false if it is
    /// known already that it will reach no queue.
    pub fn publish_in(
        &mut self,
        id: TransactionId,
        message: Message,
        mandatory: bool,
    ) -> Result<bool> {
        self.check_publish(&message)?;
        if self.broker.alarms.is_raised() && self.is_holding_up_alarm() {
            let text = "the node is low on memory, and the open transactions are too large to wait";
            return Err(ErrorKind::PreconditionFailed.because(text));
        }
        let queues = self.stage.as_mut().and_then(|stage| stage.plan(&self.vhost, &message));
        let bytes = memory_bytes(&message) + queues.as_deref().map_or(0, size_of_val);
        let transactions = self.deliveries.transactions();
        let transaction = transactions.open.get_mut(&id).ok_or_else(not_open)?;
        if transactions.bytes + bytes > MAX_BYTES {
            let text = format!("the open transactions are larger than {MAX_BYTES} bytes");
            return Err(ErrorKind::PreconditionFailed.because(text));
        }
        transactions.bytes += bytes;
        transaction.bytes += bytes;
        let may_route = queues.as_ref().is_none_or(|queues| !queues.is_empty());
        transaction.publishes.push(Publish { message, mandatory, queues });
        Ok(may_route)
    }

    #[cold]
    pub(super) fn is_holding_up_alarm(&self) -> bool {
        self.deliveries.transactions.as_ref().is_some_and(|it| it.bytes > MAX_BYTES_IN_MEMORY_ALARM)
            && self.broker.alarms.state.lock().is_low_on_memory
    }

    /// [`Self::settle`] at the commit. The deliveries stay with the transaction even if their
    /// channel closes first.
    pub fn settle_in(
        &mut self,
        id: TransactionId,
        channel: ChannelId,
        tag: u64,
        multiple: bool,
        outcome: Outcome,
    ) -> Result<()> {
        let mut transaction =
            self.deliveries.transactions().open.remove(&id).ok_or_else(not_open)?;
        let origin = (channel, self.deliveries.channel(channel).epoch);
        let taken = self.deliveries.take_unsettled(channel, tag, multiple, |_, held| {
            transaction.settlements.push(Deferred { origin, held, outcome });
        });
        self.deliveries.transactions().open.insert(id, transaction);
        taken
    }

    /// Applies all of a transaction or, if a queue has no room, aborts it. Returns once it is on
    /// disk, with the mandatory messages that had no route.
    pub async fn commit_transaction(&mut self, id: TransactionId) -> Result<Vec<Message>> {
        self.flush();
        let Transaction { publishes, settlements, .. } = self.deliveries.transactions().end(id)?;
        let (broker, mut stage) = (self.broker.clone(), Stage::borrow());
        let whole = broker.services.store.atomically();
        let returned = self.route_all(publishes, &mut stage);
        if stage.would_be_refused(true) {
            stage.withdraw();
            self.deliveries.restore(settlements);
            return Err(ErrorKind::PreconditionFailed.because("partial tx completion"));
        }
        let published_at = stage.deliver(&broker.services, Admission::Checked);
        stage.give_back();
        settlements.into_iter().for_each(|it| self.deliveries.settle(it.held, it.outcome));
        let settled_at = self.deliveries.flush(&self.broker);
        drop(whole);
        broker.services.store.committed(published_at.max(settled_at)).await?;
        Ok(returned)
    }

    /// Forgets a transaction. What it settled is unsettled again, or requeued if its channel has
    /// closed.
    pub fn abort_transaction(&mut self, id: TransactionId) -> Result<()> {
        let Transaction { settlements, .. } = self.deliveries.transactions().end(id)?;
        self.deliveries.restore(settlements);
        Ok(())
    }

    /// Makes a channel transactional, for good.
    pub fn select_transactions(&mut self, channel: ChannelId) {
        if self.deliveries.channel(channel).transaction().is_none() {
            self.renew_transaction(channel);
        }
    }

    /// [`Self::publish_in`] the transaction of a transactional channel.
    pub fn publish_at_commit(
        &mut self,
        channel: ChannelId,
        message: Message,
        mandatory: bool,
    ) -> Result<()> {
        let id = self.transaction_of(channel)?;
        self.publish_in(id, message, mandatory).map(drop)
    }

    /// Commits the transaction of a transactional channel, and starts its next.
    pub async fn commit(&mut self, channel: ChannelId) -> Result<Vec<Message>> {
        let id = self.transaction_of(channel)?;
        self.renew_transaction(channel);
        self.commit_transaction(id).await
    }

    /// Aborts the transaction of a transactional channel, and starts its next.
    pub fn roll_back(&mut self, channel: ChannelId) -> Result<()> {
        let id = self.transaction_of(channel)?;
        self.renew_transaction(channel);
        self.abort_transaction(id)
    }

    pub(super) fn abort_all_transactions(&mut self) {
        let Some(transactions) = &mut self.deliveries.transactions else { return };
        let settlements = transactions.open.drain().flat_map(|(_, it)| it.settlements).collect();
        self.deliveries.restore(settlements);
    }

    fn route_all(&self, publishes: Vec<Publish>, stage: &mut Stage) -> Vec<Message> {
        let (now_ms, mut returned) = (self.broker.now_ms(), Vec::new());
        for Publish { message, mandatory, queues } in publishes {
            // A time to live starts at the commit.
            let message = message.restamped(now_ms);
            let routed = match queues {
                Some(queues) => stage.push_planned(&queues, message),
                None => match self.vhost.find_exchange(message.envelope().exchange) {
                    Some(exchange) => stage.forward(&self.vhost, exchange, message).map(drop),
                    None => Err(message),
                },
            };
            if let Err(message) = routed {
                stage.unroutable += 1;
                returned.extend(mandatory.then_some(message));
            }
        }
        returned
    }

    fn transaction_of(&mut self, channel: ChannelId) -> Result<TransactionId> {
        let id = self.deliveries.channel(channel).transaction();
        id.ok_or_else(|| ErrorKind::PreconditionFailed.because("channel is not transactional"))
    }

    fn renew_transaction(&mut self, channel: ChannelId) {
        let id = self.deliveries.transactions().begin();
        self.deliveries.channel(channel).options().transaction = Some(id);
    }
}

impl Deliveries {
    fn transactions(&mut self) -> &mut Transactions {
        self.transactions.get_or_insert_default()
    }

    fn restore(&mut self, mut settlements: Vec<Deferred>) {
        settlements.sort_by_key(|it| it.origin);
        while let Some(origin @ (channel, epoch)) = settlements.last().map(|it| it.origin) {
            let first = settlements.partition_point(|it| it.origin < origin);
            let held = settlements.drain(first..).map(|it| it.held);
            match self.channel(channel) {
                channel if channel.epoch == epoch => channel.unsettled.restore(held),
                _ => held.for_each(|held| self.settle(held, Outcome::Failed)),
            }
        }
    }
}

impl Transactions {
    fn begin(&mut self) -> TransactionId {
        self.begun += 1;
        self.open.insert(TransactionId(self.begun), Transaction::default());
        TransactionId(self.begun)
    }

    fn end(&mut self, id: TransactionId) -> Result<Transaction> {
        let transaction = self.open.remove(&id).ok_or_else(not_open)?;
        self.bytes -= transaction.bytes;
        Ok(transaction)
    }
}

fn not_open() -> Error {
    ErrorKind::PreconditionFailed.because("the transaction is not open")
}
