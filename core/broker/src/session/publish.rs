//! Publishing: check, route and stage each message; then flush the batch.

use std::task::{Poll, Waker, ready};

use warren_message::Message;
use warren_message::wire::same_bytes;

use super::stage::Stage;
use super::{Session, Token};
use crate::access::Right;
use crate::drops::DropReason;
use crate::error::Resource;
use crate::{Confirm, ErrorKind, Result};

/// Where a published message went.
#[derive(Debug)]
pub enum Routing {
    /// To at least one queue.
    Routed,
    /// To none. It is given back, for protocols that return it, and is still confirmed.
    Unroutable(Message),
}

impl Session {
    /// Routes a message through the exchange that it names. It reaches its queues at the next
    /// flush, and then `token` is confirmed, unless this fails.
    #[inline]
    pub fn publish(&mut self, message: Message, token: Option<Token>) -> Result<Routing> {
        self.check_message_size(message.body().len() as u64)?;
        let stage = self.stage.get_or_insert_with(Stage::borrow);
        if stage
            .exchange
            .as_ref()
            .is_none_or(|it| !same_bytes(it.spec.name.as_bytes(), message.exchange()))
        {
            self.switch_exchange(&message)?;
        }
        let stage = self.stage.get_or_insert_with(Stage::borrow);
        if let Some(confirm) = token.map(Confirm::from)
            && !stage.confirms.last_mut().is_some_and(|last| last.absorb(&confirm))
        {
            stage.confirms.push(confirm);
        }
        Ok(match stage.push(&self.vhost, message) {
            Ok(()) => Routing::Routed,
            Err(message) => {
                stage.unroutable += 1;
                Routing::Unroutable(message)
            }
        })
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
        if claimed == self.user.as_bytes() {
            return Ok(());
        }
        let (claimed, user) = (String::from_utf8_lossy(claimed), &self.user);
        let text =
            format!("user_id property set to '{claimed}' but authenticated user was '{user}'");
        Err(ErrorKind::PreconditionFailed.because(text))
    }

    /// Pending while the connection should read no more. Relief comes from the disk alone, never
    /// from a consumer, and a session that does not publish is never held back.
    #[inline]
    pub fn poll_may_publish(&self, waker: &Waker) -> Poll<()> {
        let store = &self.broker.services.store;
        if !store.is_committed(self.confirms.logged_at) {
            ready!(store.poll_log_has_room(waker));
        }
        if self.has_published { store.poll_has_room(waker) } else { Poll::Ready(()) }
    }

    #[inline]
    pub(super) fn flush_publishes(&mut self) {
        let Some(mut stage) = self.stage.take() else { return };
        let services = &self.broker.services;
        let position = stage.deliver(&services.store);
        self.confirms.logged_at = self.confirms.logged_at.max(position);
        stage.confirms.drain(..).for_each(|confirm| self.confirms.push(position, confirm));
        services.drops.count(DropReason::Unroutable, stage.unroutable);
        self.has_published = true;
        stage.give_back();
    }

    fn switch_exchange(&mut self, message: &Message) -> Result<()> {
        let name = message.envelope().exchange;
        self.check_exchange(Right::Write, name)?;
        let exchange = self.vhost.exchange(name)?;
        if exchange.spec.internal {
            let text = format!(
                "cannot publish to internal {}",
                Resource::exchange(&self.vhost.name, name)
            );
            return Err(ErrorKind::AccessRefused.because(text));
        }
        self.stage.get_or_insert_with(Stage::borrow).switch_to(exchange);
        Ok(())
    }
}
