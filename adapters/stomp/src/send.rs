//! SEND: makes a message of a frame, in the AMQP 0-9-1 encoding, and publishes it.

use std::cell::RefCell;

use warren_broker::{Routing, Session};
use warren_message::table::TableBuf;
use warren_message::{Envelope, Message};

use crate::codec::Frame;
use crate::destination::{Destination, Kind};
use crate::fault::Fault;
use crate::metadata::SendHeaders;
use crate::queues::Declared;
use crate::receipts::Receipts;

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Where the metadata is put together, so that the message is the only allocation.
#[derive(Default)]
struct Scratch {
    unescaped: Vec<u8>,
    table: TableBuf,
    metadata: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sent {
    Published,
    /// Nothing happened. The frame's queue must be declared first.
    NeedsQueue,
}

#[inline]
pub(crate) fn send(
    frame: &Frame<'_>,
    now_ms: u64,
    declared: &Declared,
    receipts: &mut Receipts,
    session: &mut Session,
) -> Result<Sent, Fault> {
    SCRATCH.with_borrow_mut(|Scratch { unescaped, table, metadata }| {
        let SendHeaders { destination, receipt, properties } =
            &SendHeaders::sort(frame.headers.iter(unescaped), table)?;
        let Destination { kind, exchange, key } = &Destination::parse(*destination, "SEND")?;
        if *kind == Kind::Queue && !declared.contains(key) {
            return Ok(Sent::NeedsQueue);
        }
        properties.user_id.map_or(Ok(()), |claimed| session.check_user_id(claimed))?;
        metadata.clear();
        properties.write(metadata);
        let envelope = Envelope {
            exchange,
            routing_key: key.as_bytes(),
            received_at_ms: now_ms,
            ..properties
                .envelope(metadata)
                .map_err(|error| Fault::fatal("precondition_failed", error))?
        };
        let token = receipt.map(|_| receipts.next_token());
        let routing = session.publish(Message::new(&envelope, frame.body), token)?;
        if *kind == Kind::Queue && matches!(routing, Routing::Unroutable(_)) {
            // The queue was deleted since this connection declared it.
            return Ok(Sent::NeedsQueue);
        }
        token.zip(*receipt).inspect(|(token, id)| receipts.owe(*token, id));
        Ok(Sent::Published)
    })
}
