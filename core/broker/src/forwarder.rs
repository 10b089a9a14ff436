//! Hands dead letters, and delayed messages that are due, to their queues. A message leaves its
//! source in the same atomic change that gives it to its targets, or parks it.

use std::sync::Arc;

use warren_message::Message;
use warren_message::table::TableBuf;

use crate::drops::DropReason;
use crate::metadata::Command;
use crate::queue::{Admission, Guarantee, Outbound, PARKED_FROM, Queue};
use crate::routing::Stage;
use crate::vhost::Vhost;
use crate::{Broker, QueueKind, QueueSpec};

pub(crate) const PARKED_QUEUE: &str = "warren.parked";

struct Forwarder<'a> {
    broker: &'a Broker,
    vhost: &'a Vhost,
    source: &'a Queue,
    guarantee: Guarantee,
    may_wait: bool,
    now_ms: u64,
    stage: Box<Stage>,
    /// What the messages in the stage come to besides, if it is delivered.
    to_park: Vec<Message>,
    dropped: Vec<DropReason>,
}

impl Broker {
    pub(crate) fn forward(&self, source: &Arc<Queue>, outbound: Outbound) {
        let Outbound { entries, guarantee, may_wait } = outbound;
        let _whole = self.services.store.atomically();
        let done = self.vhost(&source.vhost).map_or(entries.len(), |vhost| {
            let mut forwarder = Forwarder {
                broker: self,
                vhost: &vhost,
                source,
                guarantee,
                may_wait,
                now_ms: self.now_ms(),
                stage: Stage::borrow(),
                to_park: Vec::new(),
                dropped: Vec::new(),
            };
            let messages: Vec<&Message> = entries.iter().map(|entry| &entry.message).collect();
            let done = forwarder.forward(&messages);
            forwarder.stage.give_back();
            done
        });
        source.finish_forwarding(entries, done);
    }
}

impl Forwarder<'_> {
    /// Returns how many of the first messages have gone.
    fn forward(&mut self, messages: &[&Message]) -> usize {
        if messages.iter().all(|message| self.route(message)) && !self.stage.would_be_refused(false)
        {
            self.deliver();
            return messages.len();
        }
        self.withdraw();
        messages.iter().take_while(|message| self.forward_one(message)).count()
    }

    fn forward_one(&mut self, message: &Message) -> bool {
        let may_wait = self.may_wait && self.guarantee != Guarantee::AtMostOnce;
        if !self.route(message) || (may_wait && self.stage.would_be_refused(false)) {
            self.withdraw();
            return false;
        }
        if self.stage.skip_full_queues() {
            self.give_up(message.clone(), DropReason::Refused);
        }
        self.deliver();
        true
    }

    /// Stages a message, unless it must wait for a route.
    fn route(&mut self, message: &Message) -> bool {
        if message.annotations().get(PARKED_FROM).is_some() {
            self.give_up(message.clone(), DropReason::DeliveryLimit);
            return true;
        }
        let is_delayed = self.source.spec.kind == QueueKind::Delay;
        let name = if is_delayed { &self.source.spec.name } else { message.envelope().exchange };
        // Its time to live in the next queue starts now.
        let message = message.restamped(self.now_ms);
        let routed = match self.vhost.find_exchange(name) {
            Some(exchange) => self.stage.forward(self.vhost, exchange, message),
            None => Err(message),
        };
        match routed {
            Ok(cycles) => self.dropped.extend((0..cycles).map(|_| DropReason::DeadLetterCycle)),
            Err(_) if is_delayed => self.dropped.push(DropReason::Unroutable),
            Err(_) if self.guarantee == Guarantee::AtLeastOnce && self.may_wait => return false,
            Err(message) => self.give_up(message, DropReason::DeadLetterUnroutable),
        }
        true
    }

    fn give_up(&mut self, message: Message, reason: DropReason) {
        let is_wanted =
            self.guarantee != Guarantee::AtMostOnce || reason == DropReason::DeliveryLimit;
        if is_wanted && self.broker.config.queues.parking {
            let origin = TableBuf::default().with(PARKED_FROM, &*self.source.spec.name);
            self.to_park.push(message.annotated(origin.as_table()));
        } else {
            self.dropped.push(reason);
        }
    }

    fn withdraw(&mut self) {
        self.stage.withdraw();
        self.to_park.clear();
        self.dropped.clear();
    }

    fn deliver(&mut self) {
        let services = &self.broker.services;
        self.stage.deliver(services, Admission::Checked);
        self.dropped.drain(..).for_each(|reason| services.drops.count(reason, 1));
        if !self.to_park.is_empty() {
            match self.parked_queue() {
                Some(parked) => drop(parked.enqueue(&mut self.to_park, false, Admission::Checked)),
                None => services
                    .drops
                    .count(DropReason::DeadLetterUnroutable, self.to_park.drain(..).len() as u64),
            }
        }
    }

    fn parked_queue(&self) -> Option<Arc<Queue>> {
        self.vhost.find_queue(PARKED_QUEUE).or_else(|| {
            let (vhost, name) = (self.vhost.name.clone(), PARKED_QUEUE.into());
            tracing::warn!(?vhost, "messages that have nowhere to go are kept in {PARKED_QUEUE}");
            let spec =
                QueueSpec { name, kind: QueueKind::Parked, durable: true, ..QueueSpec::default() };
            self.broker
                .submit([Command::DeclareQueue { vhost, spec, by: None, incarnation: None }])
                .ok();
            self.vhost.find_queue(PARKED_QUEUE)
        })
    }
}
