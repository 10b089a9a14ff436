//! Turns a PUBLISH into a message, and its confirm into a PUBACK.
//!
//! A publish's token is its packet id, so nothing is remembered between the two.

use std::cell::RefCell;

use warren_broker::{Confirm, Result, Session, Token};
use warren_message::topic::levels_to_key;
use warren_message::{Envelope, Format, Message, MessageBuilder};
use warren_net::Output;

use crate::codec::{Publish, put_puback};
use crate::fault::Fault;

thread_local! {
    static KEY: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(crate) struct Publisher {
    unfinished: Option<Box<Unfinished>>,
}

/// A message whose payload is copied as it arrives.
struct Unfinished {
    message: MessageBuilder,
    packet_id: Option<u16>,
}

impl Publisher {
    /// Publishes the message, or starts it if part of its payload is missing.
    #[inline]
    pub(crate) fn take(
        &mut self,
        packet: &Publish<'_>,
        session: &mut Session,
        exchange: &str,
        now_ms: u64,
    ) -> Result<()> {
        let Publish { topic, packet_id, payload, missing } = *packet;
        with_envelope(topic, packet_id.is_some(), exchange, now_ms, |envelope| {
            if missing == 0 {
                return publish(Message::new(envelope, payload), packet_id, session);
            }
            let len = payload.len() + missing;
            session.check_message_size(len as u64)?;
            let mut message = MessageBuilder::new(envelope, len, payload.len());
            message.extend(payload);
            self.unfinished = Some(Box::new(Unfinished { message, packet_id }));
            Ok(())
        })
    }

    /// Takes what an unfinished message lacks off the front of `input`, and publishes it if that
    /// completes it.
    #[inline]
    pub(crate) fn take_rest_of_payload(
        &mut self,
        input: &mut &[u8],
        session: &mut Session,
    ) -> Result<()> {
        if let Some(unfinished) = &mut self.unfinished {
            let part;
            (part, *input) = input.split_at(unfinished.message.missing().min(input.len()));
            unfinished.message.extend(part);
        }
        match self.unfinished.take_if(|it| it.message.missing() == 0) {
            Some(whole) => publish(whole.message.finish(), whole.packet_id, session),
            None => Ok(()),
        }
    }
}

/// Answers the publishes of a confirm. MQTT 3.1.1 has no way to refuse one but to hang up.
#[inline]
pub(crate) fn acknowledge(confirm: Confirm, output: &mut Output) -> Result<(), Fault> {
    if !confirm.accepted {
        return Err(Fault::NotConfirmed);
    }
    let out = output.bytes();
    confirm.seqs.for_each(|packet_id| put_puback(out, packet_id as u16));
    Ok(())
}

/// Publishes a will as if it had only just arrived.
pub(crate) fn will(will: &Message, session: &mut Session, now_ms: u64) -> Result<()> {
    let envelope = Envelope { received_at_ms: now_ms, ..will.envelope() };
    publish(Message::new(&envelope, will.body()), None, session)
}

/// Lends the envelope of a message to `topic`, with its routing key in the thread's buffer.
#[inline]
pub(crate) fn with_envelope<T>(
    topic: &[u8],
    durable: bool,
    exchange: &str,
    received_at_ms: u64,
    borrower: impl FnOnce(&Envelope<'_>) -> T,
) -> T {
    KEY.with_borrow_mut(|key| {
        key.clear();
        levels_to_key(topic, key);
        borrower(&Envelope {
            format: Format::Mqtt,
            durable,
            received_at_ms,
            exchange,
            routing_key: key,
            levels: Some(topic),
            ..Envelope::default()
        })
    })
}

#[inline]
fn publish(message: Message, packet_id: Option<u16>, session: &mut Session) -> Result<()> {
    let token = packet_id.map(|id| Token { channel: 0, seq: id.into() });
    session.publish(message, token).map(drop)
}
