//! The client's transfers, and the dispositions that answer them.

use warren_broker::{ChannelId, Confirm, Routing, Token};
use warren_message::amqp10::{Encoder, Head, Property, Sections, Value};
use warren_message::{Envelope, Message};
use warren_net::Connection;

use crate::address::{Address, MAX_NAME_BYTES, Route};
use crate::codec::{Disposition, Outcome, Transfer, code};
use crate::connection::{Client, Next, Request, core};
use crate::fault::{
    DELETED, Failure, Fault, ILLEGAL_STATE, INVALID_FIELD, LIMIT_EXCEEDED, MESSAGE_TOO_LARGE,
    NOT_FOUND, NOT_IMPLEMENTED, PRECONDITION_FAILED, UNAUTHORIZED,
};
use crate::link::{Arrival, Inbound, Node, Partial, Role};
use crate::transactions::{self, Transactions};

impl Client {
    #[inline]
    pub(crate) fn take_transfer(
        &mut self,
        channel: u16,
        transfer: &Transfer<'_>,
        part: &[u8],
        connection: &mut Connection,
    ) -> Result<Next, Failure> {
        let session = self.sessions.known(channel);
        let id = session.link(transfer.handle)?;
        let fail = |fault| Failure::Link(id, fault);
        let role = &mut self.links[id.into()].role;
        // An unfinished request takes memory as a message does.
        if (transfer.more
            || matches!(role, Role::Inbound(Inbound { node: Node::Route(_) | Node::Relay, .. })))
            && core(connection).must_wait_to_publish()
        {
            return Ok(Next::Wait);
        }
        session.count_transfer(&mut connection.output);
        let inbound = match role {
            Role::Inbound(inbound) => inbound,
            Role::Outbound(_) => return Err(fail(ILLEGAL_STATE.because("a receiver cannot send"))),
            Role::Detached => {
                self.transactions
                    .doom(transfer.transaction.and_then(|id| transactions::number(id).ok()));
                return Ok(Next::Frame);
            }
        };
        let (mut arrival, mut payload) = match inbound.partial.take() {
            Some(partial) => (partial.arrival, partial.payload),
            None => {
                if inbound.count_delivery() {
                    let flow = inbound.renew_credit(transfer.handle);
                    session.put_flow(Some(flow), &mut connection.output);
                }
                let number = transfer.transaction.and_then(|id| transactions::number(id).ok());
                let id = first_id(transfer).inspect_err(|_| self.transactions.doom(number));
                let id = session.widen(id.map_err(fail)?);
                (Arrival { id, settled: false, transaction: None }, Vec::new())
            }
        };
        if transfer.aborted {
            return Ok(Next::Frame);
        }
        arrival.update(transfer).map_err(fail)?;
        let size = check_size(payload.len() + part.len(), connection);
        size.inspect_err(|_| self.transactions.doom(arrival.transaction)).map_err(fail)?;
        let is_published = matches!(inbound.node, Node::Route(_) | Node::Relay);
        if is_published && !transfer.more && payload.is_empty() {
            publish((id, channel), inbound, arrival, part, &mut self.transactions, connection)
                .map_err(fail)?;
            return Ok(Next::Frame);
        }
        payload.extend_from_slice(part);
        match inbound.node {
            _ if transfer.more => inbound.partial = Some(Box::new(Partial { arrival, payload })),
            Node::Management => {
                return Ok(Request::Management(id, Partial { arrival, payload }).into());
            }
            Node::Coordinator => {
                return Ok(Request::Coordinator(id, Partial { arrival, payload }).into());
            }
            Node::Route(_) | Node::Relay => {
                publish(
                    (id, channel),
                    inbound,
                    arrival,
                    &payload,
                    &mut self.transactions,
                    connection,
                )
                .map_err(fail)?;
            }
        }
        Ok(Next::Frame)
    }

    #[inline]
    pub(crate) fn put_confirm(&mut self, confirm: &Confirm, connection: &mut Connection) {
        let link = &mut self.links[confirm.channel.into()];
        let Role::Inbound(Inbound { unroutable, .. }) = &mut link.role else { return };
        let (out, role) = (connection.output.bytes(), (link.channel, true));
        let put = |out: &mut Vec<u8>, from: u64, to: u64| {
            if from < to {
                Disposition::put(out, role, (from as u32, (to - 1) as u32), |state| {
                    if confirm.accepted {
                        Outcome::Accepted.put(state);
                    } else {
                        put_rejected(
                            &LIMIT_EXCEEDED.because("a queue did not take the message"),
                            state,
                        );
                    }
                });
            }
        };
        let mut from = confirm.seqs.start;
        while let Some(id) = unroutable.pop_front_if(|id| *id < confirm.seqs.end) {
            put(out, from, id);
            Disposition::put(out, role, (id as u32, id as u32), |state| {
                Outcome::Released.put(state)
            });
            from = id + 1;
        }
        put(out, from, confirm.seqs.end);
    }
}

impl Arrival {
    /// Settles the delivery at once, unless the client has done so.
    pub(crate) fn answer(
        self,
        channel: u16,
        connection: &mut Connection,
        put_outcome: impl FnOnce(&mut Encoder<'_>),
    ) {
        if self.settled {
            return;
        }
        let (out, id) = (connection.output.bytes(), self.id as u32);
        Disposition::put(out, (channel, true), (id, id), |state| match self.transaction {
            None => put_outcome(state),
            Some(number) => state.described(code::TRANSACTIONAL_STATE).list(|fields| {
                fields.value(Value::Binary(&number.to_be_bytes()));
                put_outcome(fields);
            }),
        });
    }

    #[inline]
    fn update(&mut self, transfer: &Transfer<'_>) -> Result<(), Fault> {
        if transfer.delivery_id.is_some_and(|id| id != self.id as u32) {
            return Err(INVALID_FIELD.because("the delivery-id changes within a delivery"));
        }
        self.settled |= transfer.settled;
        if let Some(id) = transfer.transaction {
            self.transaction = Some(transactions::number(id)?);
        }
        Ok(())
    }
}

pub(crate) fn put_rejected(fault: &Fault, encoder: &mut Encoder<'_>) {
    encoder.described(code::REJECTED).list(|fields| fault.put(fields));
}

#[inline]
fn first_id(transfer: &Transfer<'_>) -> Result<u32, Fault> {
    if transfer.message_format != 0 {
        let format = transfer.message_format;
        return Err(
            NOT_IMPLEMENTED.because(format_args!("message-format {format} is not supported"))
        );
    }
    transfer
        .delivery_id
        .ok_or_else(|| INVALID_FIELD.because("a first transfer needs a delivery-id"))
}

#[inline]
fn check_size(bytes: usize, connection: &Connection) -> Result<(), Fault> {
    let max = connection.broker.config().max_message_size;
    if bytes <= max {
        return Ok(());
    }
    let text = format_args!("message size ({bytes} bytes) > maximum message size ({max} bytes)");
    Err(MESSAGE_TOO_LARGE.because(text))
}

/// A fault that it returns ends the link.
#[inline]
fn publish(
    (link, channel): (ChannelId, u16),
    inbound: &mut Inbound,
    arrival: Arrival,
    payload: &[u8],
    transactions: &mut Transactions,
    connection: &mut Connection,
) -> Result<(), Fault> {
    let routed = make_message(payload, &inbound.node, connection).and_then(|message| {
        let core = core(connection);
        let Some(number) = arrival.transaction else {
            let token = (!arrival.settled).then_some(Token { channel: link, seq: arrival.id });
            return Ok(matches!(core.publish(message, token)?, Routing::Routed));
        };
        Ok(core.publish_in(transactions.get(number)?.id, message, false)?)
    });
    if routed.is_err() {
        transactions.doom(arrival.transaction);
    }
    let outcome = match (routed, &inbound.node) {
        (Ok(true), _) if arrival.transaction.is_none() => return Ok(()),
        (Ok(true), _) => Outcome::Accepted,
        (Ok(false), Node::Route(route)) if route.is_to_queue() => {
            transactions.doom(arrival.transaction);
            arrival.answer(channel, connection, |state| Outcome::Released.put(state));
            return Err(DELETED.because("the queue was deleted"));
        }
        (Ok(false), _) if arrival.transaction.is_none() => {
            inbound.unroutable.extend((!arrival.settled).then_some(arrival.id));
            return Ok(());
        }
        (Ok(false), _) => Outcome::Released,
        // One bad address must not cost the relay its other messages.
        (Err(fault), Node::Relay) if !arrival.settled => {
            arrival.answer(channel, connection, |state| put_rejected(&fault, state));
            return Ok(());
        }
        (Err(fault), _) => {
            if fault.condition() == NOT_FOUND {
                arrival.answer(channel, connection, |state| Outcome::Released.put(state));
            }
            return Err(fault);
        }
    };
    arrival.answer(channel, connection, |state| outcome.put(state));
    Ok(())
}

#[inline]
fn make_message(
    payload: &[u8],
    node: &Node,
    connection: &mut Connection,
) -> Result<Message, Fault> {
    let sections = Sections::parse(payload)?;
    let (head, relayed) = (&sections.head, &mut None);
    if let Value::Binary(user) = head.property(Property::UserId) {
        // Some clients write an empty id where they mean none.
        let checked = if user.is_empty() { Ok(()) } else { core(connection).check_user_id(user) };
        checked.map_err(|error| UNAUTHORIZED.because(error))?;
    }
    if head.annotations.remaining() > 0 {
        check_extra_keys(head)?;
    }
    let Route { exchange, key } = match node {
        Node::Route(route) => route,
        _ => relayed.insert(relay_route(head)?),
    };
    let routing_key = match key {
        Some(key) => key.as_bytes(),
        None => head.property(Property::Subject).as_text().unwrap_or_default(),
    };
    if routing_key.len() > MAX_NAME_BYTES {
        return Err(INVALID_FIELD.because("the subject is too long for a routing key"));
    }
    let received_at_ms = connection.broker.now_ms();
    Ok(sections.message(&Envelope { exchange, routing_key, received_at_ms, ..Envelope::default() }))
}

fn relay_route<'a>(head: &Head<'a>) -> Result<Route<'a>, Fault> {
    let to = head.property(Property::To).as_str();
    let to = to.ok_or_else(|| {
        PRECONDITION_FAILED.because("anonymous terminus requires 'to' address to be set")
    })?;
    let bad = |_| PRECONDITION_FAILED.because(format_args!("bad 'to' address string: {to}"));
    Address::parse(to).map(Address::into_route).map_err(bad)
}

fn check_extra_keys(head: &Head<'_>) -> Result<(), Fault> {
    let is_key = |key: Value<'_>| key.as_text().is_some_and(|it| it.len() <= MAX_NAME_BYTES);
    match head.annotations.get("x-cc") {
        None => Ok(()),
        Some(Value::List(keys) | Value::Array(keys)) if { keys }.all(is_key) => Ok(()),
        Some(_) => {
            Err(INVALID_FIELD.because("the annotation 'x-cc' must be a list of routing keys"))
        }
    }
}
