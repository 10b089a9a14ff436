//! Transactions: a channel's publishes and settlements, held back and then applied as one change.

use std::mem;
use std::sync::Arc;

use warren_message::Message;

use super::unsettled::Held;
use super::{ChannelId, Session};
use crate::queue::{Admission, Queue, memory_bytes};
use crate::routing::Stage;
use crate::{ErrorKind, Outcome, Result};

/// A transaction is held in memory until its commit.
const MAX_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(super) struct Transaction {
    publishes: Vec<Publish>,
    bytes: usize,
    pub(super) settlements: Vec<(Held, Outcome)>,
}

struct Publish {
    message: Message,
    mandatory: bool,
    /// As in RabbitMQ, the bindings of the moment of the publish count, wherever they can.
    queues: Option<Vec<Arc<Queue>>>,
}

impl Session {
    /// Makes a channel transactional, for good.
    pub fn select_transactions(&mut self, channel: ChannelId) {
        self.deliveries.channel(channel).options().transaction.get_or_insert_default();
    }

    /// Checks and routes a message now, and publishes it at the commit.
    pub fn publish_at_commit(
        &mut self,
        channel: ChannelId,
        message: Message,
        mandatory: bool,
    ) -> Result<()> {
        self.check_publish(&message)?;
        let queues = self.stage.as_mut().and_then(|stage| stage.plan(&self.vhost, &message));
        let transaction = self.transaction(channel)?;
        transaction.bytes += memory_bytes(&message) + queues.as_deref().map_or(0, size_of_val);
        if transaction.bytes > MAX_BYTES {
            let text = format!("the transaction is larger than {MAX_BYTES} bytes");
            return Err(ErrorKind::PreconditionFailed.because(text));
        }
        transaction.publishes.push(Publish { message, mandatory, queues });
        Ok(())
    }

    /// Applies all of the transaction or, if a queue has no room, none. Returns once it is on
    /// disk, with the mandatory messages that had no route.
    pub async fn commit(&mut self, channel: ChannelId) -> Result<Vec<Message>> {
        self.flush();
        let Transaction { publishes, settlements, .. } = mem::take(self.transaction(channel)?);
        let (broker, mut stage) = (self.broker.clone(), Stage::borrow());
        let whole = broker.services.store.atomically();
        let returned = self.route_all(publishes, &mut stage);
        if stage.would_be_refused(true) {
            stage.withdraw();
            self.transaction(channel)?.settlements = settlements;
            return Err(ErrorKind::PreconditionFailed.because("partial tx completion"));
        }
        let published_at = stage.deliver(&broker.services, Admission::Checked);
        stage.give_back();
        settlements.into_iter().for_each(|(held, outcome)| self.deliveries.settle(held, outcome));
        let settled_at = self.deliveries.flush();
        drop(whole);
        broker.services.store.committed(published_at.max(settled_at)).await?;
        Ok(returned)
    }

    /// Forgets the transaction. What it settled is unsettled again.
    pub fn roll_back(&mut self, channel: ChannelId) -> Result<()> {
        let Transaction { settlements, .. } = mem::take(self.transaction(channel)?);
        self.deliveries
            .channel(channel)
            .unsettled
            .restore(settlements.into_iter().map(|(held, _)| held));
        Ok(())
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

    fn transaction(&mut self, channel: ChannelId) -> Result<&mut Transaction> {
        let transaction = self.deliveries.channel(channel).transaction();
        transaction
            .ok_or_else(|| ErrorKind::PreconditionFailed.because("channel is not transactional"))
    }
}
