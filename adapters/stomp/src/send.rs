//! SEND: makes a message of a frame, in the AMQP 0-9-1 encoding, and publishes it.

use std::cell::RefCell;

use warren_broker::{Routing, Session};
use warren_config::Stomp;
use warren_message::table::TableBuf;
use warren_message::{Envelope, Message};

use crate::codec::Frame;
use crate::connection::Client;
use crate::destination::{Destination, Kind, TEMP_QUEUE};
use crate::fault::Fault;
use crate::metadata::SendHeaders;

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
    /// Nothing happened. The frame's queue, or its `/temp-queue`, must be declared first.
    NeedsQueue,
}

impl Client {
    #[inline]
    pub(crate) fn send(
        &mut self,
        frame: &Frame<'_>,
        now_ms: u64,
        config: &Stomp,
        session: &mut Session,
    ) -> Result<Sent, Fault> {
        let Self { declared, receipts, subscriptions, transactions, .. } = self;
        SCRATCH.with_borrow_mut(|Scratch { unescaped, table, metadata }| {
            let SendHeaders { destination, receipt, transaction, properties } =
                &mut SendHeaders::sort(frame.headers.iter(unescaped), table)?;
            let Destination { kind, exchange, key } =
                &Destination::parse(*destination, "SEND", &config.topic_exchange)?;
            if *kind == Kind::Queue && !declared.contains(key) {
                return Ok(Sent::NeedsQueue);
            }
            if let Some(reply_to) = properties.reply_to.as_mut().filter(|it| is_temporary(it)) {
                let Some(queue) = subscriptions.reply_queue(reply_to) else {
                    return Ok(Sent::NeedsQueue);
                };
                *reply_to = queue.as_bytes();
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
            let message = Message::new(&envelope, frame.body);
            let token = receipt.filter(|_| transaction.is_none()).map(|_| receipts.next_token());
            let is_routed = match transaction {
                None => matches!(session.publish(message, token)?, Routing::Routed),
                Some(name) => session.publish_in(transactions.id(name)?, message, false)?,
            };
            if *kind == Kind::Queue && !is_routed {
                // The queue was deleted since this connection declared it.
                return Ok(Sent::NeedsQueue);
            }
            match (*receipt, token, *transaction) {
                (Some(id), Some(token), _) => receipts.owe(token, id),
                (Some(id), None, Some(name)) => transactions.hold_receipt(name, id)?,
                _ => receipts.note_unreceipted_send(),
            }
            Ok(Sent::Published)
        })
    }

    pub(crate) async fn declare_and_send(
        &mut self,
        frame: &Frame<'_>,
        now_ms: u64,
        config: &Stomp,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let destination = frame.headers.get("destination");
        let Destination { kind, key, .. } =
            Destination::parse(destination.as_deref(), "SEND", &config.topic_exchange)?;
        if kind == Kind::Queue {
            self.declared.ensure(&key, frame.headers, session).await?;
        }
        if let Some(reply_to) = frame.headers.get("reply-to").filter(|it| is_temporary(it))
            && self.subscriptions.reply_queue(&reply_to).is_none()
        {
            self.subscriptions.open_reply_queue(&reply_to, &self.terms, session).await?;
        }
        match self.send(frame, now_ms, config, session)? {
            Sent::Published => self.receipts.end_batch(session),
            Sent::NeedsQueue => Err(Fault::fatal("not_found", format_args!("no queue '{key}'"))),
        }
    }
}

#[inline]
fn is_temporary(reply_to: &[u8]) -> bool {
    reply_to.starts_with(TEMP_QUEUE.as_bytes())
}
