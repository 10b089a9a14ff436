//! Handing messages over exactly once, in both directions. Each step is stored in one atomic change
//! with the message, and its token is confirmed when that is on disk. Only a session whose residence
//! outlasts it stores anything.

use warren_message::Message;
use warren_store::Position;

use super::{ChannelId, Routing, Session, Token};
use crate::queue::Admission;
use crate::residence::Ledger;
use crate::routing::Stage;
use crate::{KeptDelivery, Outcome, Result};

impl Session {
    /// Whether a publish with this number was taken, and has not been released.
    pub fn has_received(&mut self, number: u16) -> bool {
        if self.ledger().received.contains(&number) {
            // Its queues may yet refuse it.
            self.flush_publishes();
        }
        self.ledger().received.contains(&number)
    }

    /// How many publishes were taken and have not been released.
    pub fn received_count(&mut self) -> usize {
        self.ledger().received.len()
    }

    /// Like [`Self::publish`], and remembers `number` if the message is taken. All of its queues
    /// take it or none does, since the client repeats a publish that was refused.
    pub fn publish_once(&mut self, message: Message, number: u16, token: Token) -> Result<Routing> {
        let goes_alone = self.may_be_refused_in_part(&message)?;
        if goes_alone {
            self.flush();
        }
        let routing = self.publish(message, Some(token))?;
        self.ledger().stage(number, token);
        self.has_records = true;
        if goes_alone {
            if let Some(stage) = self.stage.as_mut().filter(|it| it.would_be_refused(true)) {
                stage.withdraw();
                stage.confirms.iter_mut().for_each(|confirm| confirm.accepted = false);
            }
            self.deliver_stage(Admission::Checked);
        }
        Ok(routing)
    }

    /// Frees a number for another publish.
    pub fn release_received(&mut self, number: u16, token: Token) {
        self.flush_publishes();
        self.ledger().forget_received(number);
        self.confirm_with_ledger(token);
    }

    /// Moves an unsettled delivery from its queue to the ledger.
    pub fn keep_delivery(
        &mut self,
        (channel, tag): (ChannelId, u64),
        delivery: KeptDelivery,
        token: Token,
    ) -> Result<()> {
        let _whole = self.broker.services.store.atomically();
        self.settle(channel, tag, false, Outcome::Accepted)?;
        self.deliveries.flush(&self.broker);
        self.ledger().keep(delivery);
        self.confirm_with_ledger(token);
        Ok(())
    }

    /// Notes that the client has a kept delivery, so that only its number is left.
    pub fn note_delivered(&mut self, number: u16, token: Token) {
        self.ledger().keep(KeptDelivery { number, consumer_tag: "".into(), message: None });
        self.confirm_with_ledger(token);
    }

    /// Forgets a kept delivery.
    pub fn forget_delivery(&mut self, number: u16) {
        self.ledger().forget_kept(number);
    }

    /// The deliveries that earlier sessions have left unfinished, oldest first.
    pub fn kept_deliveries(&mut self) -> Vec<KeptDelivery> {
        let has_any = self.residence().is_some_and(|it| it.has_ledger());
        if has_any { self.ledger().kept_in_order() } else { Vec::new() }
    }

    /// Delivers a batch in one atomic change with the retained messages and numbers that go with it.
    #[cold]
    pub(super) fn deliver_with_records(
        &mut self,
        stage: &mut Stage,
        admission: Admission,
    ) -> Position {
        let services = &self.broker.services;
        let is_noted = self.ledger.as_ref().is_some_and(|it| it.journal.is_kept());
        let _whole = is_noted.then(|| services.store.atomically());
        let mut position = stage.deliver(services, admission);
        if let Some(retained) =
            self.vhost.retained.get().filter(|_| std::mem::take(&mut stage.has_retained))
        {
            position = position.max(retained.log());
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.note_staged(&stage.confirms);
            position = position.max(ledger.logged_at);
        }
        position
    }

    fn may_be_refused_in_part(&mut self, message: &Message) -> Result<bool> {
        self.check_publish(message)?;
        let queues = self.stage.as_mut().and_then(|stage| stage.plan(&self.vhost, message));
        Ok(queues.is_none_or(|all| all.len() > 1 && all.iter().any(|it| it.screens_publishes())))
    }

    fn confirm_with_ledger(&mut self, token: Token) {
        self.confirms.logged_at = self.confirms.logged_at.max(self.ledger().logged_at);
        self.confirm_when_stored(token);
    }

    fn ledger(&mut self) -> &mut Ledger {
        if self.ledger.is_none() {
            self.ledger = self.residence().and_then(|it| it.take_ledger());
        }
        self.ledger.get_or_insert_with(|| Ledger::new(self.broker.services.journal(0, false)))
    }
}
