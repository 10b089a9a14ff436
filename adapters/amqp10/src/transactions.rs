//! Local transactions, and the coordinator that declares and discharges them.

use foldhash::HashMap;
use warren_broker::{ChannelId, TransactionId};
use warren_message::amqp10::{Items, Sections, Value};
use warren_net::Connection;

use crate::codec::{self, Disposition, Fields, Outcome, code};
use crate::connection::{Client, core};
use crate::fault::{
    DECODE_ERROR, Failure, Fault, INVALID_FIELD, LIMIT_EXCEEDED, NOT_IMPLEMENTED, ROLLED_BACK,
    UNKNOWN_TRANSACTION,
};
use crate::link::{Arrival, Partial};
use crate::publish::put_rejected;
use crate::settle::default_outcome;

/// The open ones, by the number that is their id on the wire.
#[derive(Default)]
pub(crate) struct Transactions {
    open: HashMap<u32, Transaction>,
    declared: u32,
}

pub(crate) struct Transaction {
    pub(crate) id: TransactionId,
    /// It is rolled back if this link ends.
    coordinator: ChannelId,
    /// The channel and id of each delivery that has an outcome in it.
    pub(crate) deliveries: Vec<(u16, u32)>,
    /// Some of its work was refused, so the rest must not be committed.
    is_doomed: bool,
}

#[inline]
pub(crate) fn number(id: &[u8]) -> Result<u32, Fault> {
    id.try_into().map(u32::from_be_bytes).map_err(|_| unknown())
}

fn unknown() -> Fault {
    UNKNOWN_TRANSACTION.because("no such transaction is open")
}

impl Transactions {
    pub(crate) fn get(&mut self, number: u32) -> Result<&mut Transaction, Fault> {
        self.open.get_mut(&number).ok_or_else(unknown)
    }

    /// Notes that a message was refused, if it was sent in a transaction.
    pub(crate) fn doom(&mut self, number: Option<u32>) {
        if let Some(transaction) = number.and_then(|it| self.open.get_mut(&it)) {
            transaction.is_doomed = true;
        }
    }
}

impl Client {
    /// Answers a declare or a discharge.
    pub(crate) async fn coordinate(
        &mut self,
        link: ChannelId,
        request: &Partial,
        connection: &mut Connection,
    ) -> Result<(), Failure> {
        let arrival = Arrival { transaction: None, ..request.arrival };
        let channel = self.links[link.into()].channel;
        if arrival.settled {
            return Err(Failure::Link(
                link,
                INVALID_FIELD.because("a coordinator must be able to answer"),
            ));
        }
        let result = self.obey(link, &request.payload, connection).await;
        arrival.answer(channel, connection, |state| match &result {
            Ok(Some(number)) => {
                state.described(code::DECLARED).fields(&[Value::Binary(&number.to_be_bytes())])
            }
            Ok(None) => Outcome::Accepted.put(state),
            Err(fault) => put_rejected(fault, state),
        });
        Ok(())
    }

    /// Rolls back what a link has declared.
    pub(crate) fn abandon_transactions(&mut self, link: ChannelId, connection: &mut Connection) {
        let abandoned: Vec<_> =
            self.transactions.open.extract_if(|_, it| it.coordinator == link).collect();
        for (number, transaction) in abandoned {
            core(connection).abort_transaction(transaction.id).ok();
            self.conclude(number, &transaction, false, connection);
        }
    }

    /// Returns the number of a transaction that it has declared.
    async fn obey(
        &mut self,
        link: ChannelId,
        payload: &[u8],
        connection: &mut Connection,
    ) -> Result<Option<u32>, Fault> {
        match Sections::parse(payload)?.value().and_then(codec::composite) {
            Some((code::DECLARE, fields)) => self.declare(link, fields, connection).map(Some),
            Some((code::DISCHARGE, fields)) => {
                self.discharge(fields, connection).await.map(|()| None)
            }
            _ => Err(DECODE_ERROR.because("a coordinator takes only declare and discharge")),
        }
    }

    fn declare(
        &mut self,
        coordinator: ChannelId,
        fields: Items<'_>,
        connection: &mut Connection,
    ) -> Result<u32, Fault> {
        if Fields(fields).any()? != Value::Null {
            return Err(NOT_IMPLEMENTED.because("distributed transactions are not supported"));
        }
        let Transactions { open, declared } = &mut self.transactions;
        let id =
            core(connection).begin_transaction().map_err(|error| LIMIT_EXCEEDED.because(error))?;
        *declared = declared.wrapping_add(1);
        while open.contains_key(declared) {
            *declared = declared.wrapping_add(1);
        }
        open.insert(
            *declared,
            Transaction { id, coordinator, deliveries: Vec::new(), is_doomed: false },
        );
        Ok(*declared)
    }

    async fn discharge(
        &mut self,
        fields: Items<'_>,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let mut fields = Fields(fields);
        let (number, fail) = (number(fields.binary("txn-id")?)?, fields.flag("fail")?);
        let transaction = self.transactions.open.remove(&number).ok_or_else(unknown)?;
        let core = core(connection);
        let result = if fail || transaction.is_doomed {
            core.abort_transaction(transaction.id)?;
            fail.then_some(()).ok_or_else(|| ROLLED_BACK.because("one of its messages was refused"))
        } else {
            let committed = core.commit_transaction(transaction.id).await;
            committed.map(drop).map_err(|error| ROLLED_BACK.because(error))
        };
        self.conclude(number, &transaction, !fail && result.is_ok(), connection);
        result
    }

    /// A commit settles the transaction's deliveries. After a rollback the client still holds those
    /// that it has not settled, and the others get their link's default outcome.
    fn conclude(
        &mut self,
        number: u32,
        transaction: &Transaction,
        committed: bool,
        connection: &mut Connection,
    ) {
        for &(channel, id) in &transaction.deliveries {
            let Some(session) = self.sessions.get(channel) else { continue };
            let is_ending = session.is_ending;
            session.unsettled.retain_range((id, id), |_, sent| {
                let Some(enlisted) = sent.enlisted.take_if(|it| it.transaction == number) else {
                    return true;
                };
                if committed && !enlisted.is_settled && !is_ending {
                    let out = connection.output.bytes();
                    Disposition::put(out, (channel, false), (id, id), |it| {
                        enlisted.outcome.put(it)
                    });
                } else if !committed && enlisted.is_settled {
                    let outcome = default_outcome(&self.links[sent.link.into()]);
                    sent.settle(outcome, Items::default(), core(connection));
                }
                !committed && !enlisted.is_settled
            });
        }
    }
}
