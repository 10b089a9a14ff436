//! Puts a message together from its method, header and body frames, and publishes it.

use std::mem;

use warren_broker::{ChannelId, Confirm, DIRECT_REPLY_TO, Routing, Session, Token};
use warren_message::wire::{Malformed, same_bytes};
use warren_message::{Envelope, Message, MessageBuilder, Properties};

use crate::codec::{ContentHeader, MethodId, Publish, Reply};
use crate::fault::{FRAME_ERROR, Fault, NOT_IMPLEMENTED, PRECONDITION_FAILED, UNEXPECTED_FRAME};

/// One channel's publishing.
#[derive(Default)]
pub(crate) struct Publisher {
    awaits: Awaits,
    exchange: String,
    key: Vec<u8>,
    mandatory: bool,
    mode: Mode,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Plain,
    Confirms {
        last_seq: u64,
    },
    Transactions,
}

#[derive(Default)]
enum Awaits {
    #[default]
    Method,
    Header,
    Body(MessageBuilder),
}

impl Publisher {
    pub(crate) fn select_confirms(&mut self) -> Result<(), Fault> {
        match self.mode {
            Mode::Plain => self.mode = Mode::Confirms { last_seq: 0 },
            Mode::Confirms { .. } => {}
            Mode::Transactions => {
                return Err(PRECONDITION_FAILED.because("cannot switch from tx to confirm mode"));
            }
        }
        Ok(())
    }

    pub(crate) fn select_transactions(&mut self) -> Result<(), Fault> {
        if let Mode::Confirms { .. } = self.mode {
            return Err(PRECONDITION_FAILED.because("cannot switch from confirm to tx mode"));
        }
        self.mode = Mode::Transactions;
        Ok(())
    }

    /// Refuses a method in the middle of a message.
    #[inline]
    pub(crate) fn check_awaits_method(&self) -> Result<(), Fault> {
        match self.awaits {
            Awaits::Method => Ok(()),
            _ => Err(self.unexpected()),
        }
    }

    #[inline]
    pub(crate) fn start(&mut self, publish: Publish<'_>) -> Result<(), Fault> {
        if publish.immediate {
            return Err(NOT_IMPLEMENTED.because("immediate=true"));
        }
        if !same_bytes(self.exchange.as_bytes(), publish.exchange) {
            str::from_utf8(publish.exchange)
                .map_err(|_| Malformed::NotUtf8)?
                .clone_into(&mut self.exchange);
        }
        self.key.clear();
        self.key.extend_from_slice(publish.key);
        (self.mandatory, self.awaits) = (publish.mandatory, Awaits::Header);
        Ok(())
    }

    /// Takes the header, behind which `arrived` bytes of input are at hand.
    #[inline]
    pub(crate) fn take_header(
        &mut self,
        payload: &[u8],
        arrived: usize,
        channel: ChannelId,
        session: &mut Session,
        now_ms: u64,
    ) -> Result<(), Fault> {
        let header = ContentHeader::decode(payload)?;
        if !matches!(self.awaits, Awaits::Header) || header.class != MethodId::BASIC_CLASS {
            return Err(self.unexpected());
        }
        let properties = Properties::parse(header.properties)?;
        session.check_message_size(header.body_len)?;
        properties.user_id.map_or(Ok(()), |claimed| session.check_user_id(claimed))?;
        let mut readdressed = None;
        if properties.reply_to == Some(DIRECT_REPLY_TO.as_bytes()) {
            let address = session.reply_address(channel)?;
            Properties { reply_to: Some(address.as_bytes()), ..properties }
                .write(readdressed.insert(Vec::new()));
        }
        let envelope = Envelope {
            exchange: &self.exchange,
            routing_key: &self.key,
            received_at_ms: now_ms,
            ..properties
                .envelope(readdressed.as_deref().unwrap_or(header.properties))
                .map_err(|error| PRECONDITION_FAILED.because(error))?
        };
        self.awaits =
            Awaits::Body(MessageBuilder::new(&envelope, header.body_len as usize, arrived));
        Ok(())
    }

    /// Takes a body frame, or as much of it as has arrived.
    #[inline]
    pub(crate) fn take_body(&mut self, part: &[u8]) -> Result<(), Fault> {
        match &mut self.awaits {
            Awaits::Body(builder) if part.len() <= builder.missing() => builder.extend(part),
            Awaits::Body(_) => {
                return Err(FRAME_ERROR.because("the body is longer than its header says"));
            }
            _ => return Err(self.unexpected()),
        }
        Ok(())
    }

    /// Publishes the message if it is whole, and gives it back if it must be returned.
    #[inline]
    pub(crate) fn finish(
        &mut self,
        channel: ChannelId,
        session: &mut Session,
    ) -> Result<Option<Message>, Fault> {
        if !matches!(&self.awaits, Awaits::Body(builder) if builder.missing() == 0) {
            return Ok(None);
        }
        let Awaits::Body(builder) = mem::take(&mut self.awaits) else { return Ok(None) };
        let token = match &mut self.mode {
            Mode::Plain => None,
            Mode::Confirms { last_seq } => {
                *last_seq += 1;
                Some(Token { channel, seq: *last_seq })
            }
            Mode::Transactions => {
                session.publish_at_commit(channel, builder.finish(), self.mandatory)?;
                return Ok(None);
            }
        };
        Ok(match session.publish(builder.finish(), token)? {
            Routing::Unroutable(message) if self.mandatory => Some(message),
            _ => None,
        })
    }

    fn unexpected(&self) -> Fault {
        UNEXPECTED_FRAME.because(match self.awaits {
            Awaits::Method => "expected method frame, got non method frame instead",
            Awaits::Header => {
                "expected content header for class 60, got non content header frame instead"
            }
            Awaits::Body(_) => "expected content body, got non content body frame instead",
        })
    }
}

/// Confirms come in order, so one frame can answer a whole range.
pub(crate) fn confirm_reply(confirm: &Confirm) -> Reply<'static> {
    let (tag, multiple) = (confirm.seqs.end - 1, confirm.seqs.end - confirm.seqs.start > 1);
    if confirm.accepted { Reply::Ack { tag, multiple } } else { Reply::Nack { tag, multiple } }
}
