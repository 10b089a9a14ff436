//! Publishing: check, route and stage each message; then flush the batch.

use std::task::{Poll, Waker, ready};

use warren_message::wire::same_bytes;
use warren_message::{Message, convert};

use super::{Session, Token};
use crate::access::Right;
use crate::error::Resource;
use crate::queue::Admission;
use crate::routing::{Refused, Stage};
use crate::{Error, ErrorKind, Result};

/// Where a published message went.
#[derive(Debug)]
pub enum Routing {
    /// To at least one queue.
    Routed,
    /// To none. It is given back, for protocols that return it, and is still confirmed.
    Unroutable(Message),
}

/// Why a queue turned a publish away.
#[derive(Debug)]
pub struct Refusal {
    /// Names the queue.
    pub cause: Error,
    /// Whether the publish had a token, so that a confirm tells of it too.
    pub has_token: bool,
}

impl Session {
    /// Routes a message through the exchange that it names. It reaches its queues at the next
    /// flush, and then `token` is confirmed, unless this fails.
    #[inline]
    pub fn publish(&mut self, message: Message, token: Option<Token>) -> Result<Routing> {
        if self.deliveries.must_go_first {
            self.flush();
        }
        self.check_publish(&message)?;
        let stage = self.stage.get_or_insert_with(Stage::borrow);
        Ok(match stage.push(&self.vhost, message, token) {
            Ok(()) => Routing::Routed,
            Err(message) => {
                stage.unroutable += 1;
                Routing::Unroutable(message)
            }
        })
    }

    /// A refusal among the publishes that were flushed since the last call, of one without a token
    /// if there was any. It does not wait for the disk.
    #[inline]
    pub fn take_refusal(&mut self) -> Option<Refusal> {
        let Refused { queue, may_be_duplicate, has_token } = *self.refused.take()?;
        let it = Resource::queue(&self.vhost.name, &queue);
        let or_else = if may_be_duplicate { ", or already holds its duplicate" } else { "" };
        let text = format!("the message was rejected: {it} is full{or_else}");
        Some(Refusal { cause: ErrorKind::PreconditionFailed.because(text), has_token })
    }

    /// Whether an alarm is raised, in which case the connection is blocked until it clears. A
    /// protocol that asks before it takes a publish off its input keeps even that one back.
    #[inline]
    pub fn must_wait_to_publish(&mut self) -> bool {
        self.is_blocked |= self.broker.alarms.is_raised() && !self.is_holding_up_alarm();
        self.is_blocked
    }

    /// Why the connection is blocked, if it is.
    #[inline]
    pub fn blocked_by(&self) -> Option<&'static str> {
        self.is_blocked.then(|| self.broker.alarms.reason())
    }

    /// Refuses a body that is too large. A protocol that declares the length asks before reading.
    #[inline]
    pub fn check_message_size(&self, body_len: u64) -> Result<()> {
        let limit = self.broker.config.max_message_size;
        if body_len <= limit as u64 {
            return Ok(());
        }
        let text = format!("message size {body_len} is larger than configured max size {limit}");
        Err(ErrorKind::PreconditionFailed.because(text))
    }

    /// Refuses a message that claims to be from another user.
    pub fn check_user_id(&self, claimed: &[u8]) -> Result<()> {
        if claimed == self.user().as_bytes()
            || self.broker.access.has_tag(self.user(), "impersonator")
        {
            return Ok(());
        }
        let (claimed, user) = (String::from_utf8_lossy(claimed), self.user());
        let text =
            format!("user_id property set to '{claimed}' but authenticated user was '{user}'");
        Err(ErrorKind::PreconditionFailed.because(text))
    }

    /// Pending while the connection should read no more. Relief comes from the disk alone, never
    /// from a consumer, and a session that does not publish is never held back.
    #[inline]
    pub fn poll_may_publish(&mut self, waker: &Waker) -> Poll<()> {
        if self.is_blocked {
            ready!(self.broker.alarms.poll_clear(waker));
            self.is_blocked = false;
        }
        let store = &self.broker.services.store;
        if !store.is_committed(self.confirms.logged_at) {
            ready!(store.poll_log_has_room(waker));
        }
        if self.has_published { store.poll_spill_has_room(waker) } else { Poll::Ready(()) }
    }

    #[inline]
    pub(super) fn flush_publishes(&mut self) {
        self.deliver_stage(Admission::Publish);
    }

    #[inline]
    pub(super) fn deliver_stage(&mut self, admission: Admission) {
        let Some(mut stage) = self.stage.take() else { return };
        let position = match std::mem::take(&mut self.has_records) {
            true => self.deliver_with_records(&mut stage, admission),
            false => stage.deliver(&self.broker.services, admission),
        };
        self.confirms.logged_at = self.confirms.logged_at.max(position);
        stage.confirms.drain(..).for_each(|confirm| self.confirms.push(position, confirm));
        if let Some(refused) = stage.refused.take() {
            refused.note_in(&mut self.refused);
        }
        self.has_published = true;
        stage.give_back();
    }

    /// Leaves the stage at the message's exchange.
    #[inline]
    pub(super) fn check_publish(&mut self, message: &Message) -> Result<()> {
        self.check_message_size(message.body().len() as u64)?;
        self.must_wait_to_publish();
        let exchange = self.stage.as_ref().and_then(|stage| stage.exchange.as_ref());
        if exchange.is_none_or(|it| !same_bytes(it.spec.name.as_bytes(), message.exchange())) {
            self.switch_exchange(message.envelope().exchange)?;
        }
        let Some(rule) = self.stage.as_ref().and_then(|it| it.topic_rule.as_ref()) else {
            return Ok(());
        };
        let mut keys =
            [message.routing_key()].into_iter().chain(convert::extra_keys(message, true));
        keys.try_for_each(|key| rule.check(Right::Write, key))
    }

    /// Checks that an exchange exists, and that this session may publish to it.
    pub fn check_may_publish_to(&mut self, exchange: &str) -> Result<()> {
        self.switch_exchange(exchange)
    }

    fn switch_exchange(&mut self, name: &str) -> Result<()> {
        self.check_exchange(Right::Write, name)?;
        let exchange = self.vhost.exchange(name)?;
        if exchange.spec.internal {
            let text = format!(
                "cannot publish to internal {}",
                Resource::exchange(&self.vhost.name, name)
            );
            return Err(ErrorKind::AccessRefused.because(text));
        }
        let stage = self.stage.get_or_insert_with(Stage::borrow);
        stage.topic_rule = self.grant.topic_rule(&exchange).cloned();
        stage.switch_to(exchange);
        Ok(())
    }
}
