//! The client's dispositions: what becomes of the messages that it was sent.

use warren_broker::Session;
use warren_message::Message;
use warren_message::amqp10::Items;
use warren_message::convert::amqp10::annotations_as_table;
use warren_message::table::Value;
use warren_net::Connection;

use crate::codec::{Disposition, Outcome};
use crate::connection::{Client, core};
use crate::fault::Failure;
use crate::link::{Link, Role};
use crate::transactions;
use crate::unsettled::{Enlisted, Sent};

/// The annotation that counts a message's failed deliveries. Consumers see it as `delivery-count`.
const FAILURES: &str = "failures";

#[inline]
pub(crate) fn failures(message: &Message) -> u32 {
    let count = message.annotations().get(FAILURES);
    if let Some(Value::U32(count)) = count { count } else { 0 }
}

impl Client {
    #[inline]
    pub(crate) fn take_disposition(
        &mut self,
        channel: u16,
        disposition: &Disposition<'_>,
        connection: &mut Connection,
    ) -> Result<(), Failure> {
        let &Disposition { is_receivers, first, last, settled, state } = disposition;
        // The broker settles first as a receiver, so a sender has nothing to tell it.
        if !is_receivers || (state.outcome.is_none() && !settled) {
            return Ok(());
        }
        let fail = |fault| Failure::Session(channel, fault);
        let number = state.transaction.map(transactions::number).transpose().map_err(fail)?;
        let mut transaction =
            number.map(|it| self.transactions.get(it)).transpose().map_err(fail)?;
        let core = core(connection);
        self.sessions.known(channel).unsettled.retain_range((first, last), |id, sent| {
            if let Some(enlisted) = &mut sent.enlisted {
                enlisted.is_settled |= settled;
                return true;
            }
            let outcome =
                state.outcome.unwrap_or_else(|| default_outcome(&self.links[sent.link.into()]));
            let Some((transaction, number)) = transaction.as_mut().zip(number) else {
                sent.settle(outcome, state.annotations, core);
                return false;
            };
            let decided = sent.decide(outcome, state.annotations, core);
            // It fails only for a delivery that the core does not have.
            core.settle_in(transaction.id, sent.link, sent.tag, false, decided).ok();
            transaction.deliveries.push((channel, id));
            sent.enlisted = Some(Enlisted { transaction: number, outcome, is_settled: settled });
            true
        });
        if let (false, None, Some(outcome)) = (settled, number, state.outcome) {
            let out = connection.output.bytes();
            Disposition::put(out, (channel, false), (first, last), |state| outcome.put(state));
        }
        Ok(())
    }
}

pub(crate) fn default_outcome(link: &Link) -> Outcome {
    if let Role::Outbound(outbound) = &link.role {
        outbound.default_outcome
    } else {
        Outcome::Released
    }
}

impl Sent {
    #[inline]
    pub(crate) fn settle(&self, outcome: Outcome, annotations: Items<'_>, core: &mut Session) {
        let decided = self.decide(outcome, annotations, core);
        // It fails only for a delivery that the core does not have.
        core.settle(self.link, self.tag, false, decided).ok();
    }

    /// Annotates the message as the outcome asks, and returns the core's name for the rest.
    #[inline]
    fn decide(
        &self,
        outcome: Outcome,
        annotations: Items<'_>,
        core: &mut Session,
    ) -> warren_broker::Outcome {
        use warren_broker::Outcome::{Accepted, Failed, Rejected, Requeued};
        let (failed, undeliverable) = match outcome {
            Outcome::Accepted => return Accepted,
            Outcome::Rejected => return Rejected,
            Outcome::Released => return Requeued,
            Outcome::Modified { failed, undeliverable } => (failed, undeliverable),
        };
        let mut added = annotations_as_table(annotations);
        if failed {
            added.push(FAILURES, Value::U32(self.failures.saturating_add(1)));
        }
        if !added.as_table().is_empty() {
            core.annotate(self.link, self.tag, added);
        }
        match (undeliverable, failed) {
            (true, _) => Rejected,
            (false, true) => Failed,
            (false, false) => Requeued,
        }
    }
}
