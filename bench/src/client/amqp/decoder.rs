//! Decodes AMQP 0-9-1 deliveries and confirms.

use anyhow::{Result, bail};
use bytes::Buf;

use super::frame::{self, Frame, method};
use super::{CHANNEL, NO_FLAGS};
use crate::client::{Decoder, Tally, for_each_frame};

/// What a client sends after each message.
pub enum Reply {
    Nothing,
    Ack,
    /// The next `basic.get`, encoded.
    Get(Vec<u8>),
}

pub struct AmqpDecoder {
    reply: Reply,
    pub messages_per_commit: u64,
    delivery_tag: u64,
    body_size: usize,
    /// The start of a body that spans frames. Any other body is checked where it lies.
    partial_body: Vec<u8>,
}

impl AmqpDecoder {
    pub fn new(reply: Reply) -> Self {
        Self {
            reply,
            messages_per_commit: 0,
            delivery_tag: 0,
            body_size: 0,
            partial_body: Vec::new(),
        }
    }

    #[inline]
    fn method(&mut self, mut fields: &[u8], tally: &mut Tally, out: &mut Vec<u8>) -> Result<()> {
        match fields.try_get_u32()? {
            method::BASIC_DELIVER => {
                let _consumer_tag = frame::take_short_string(&mut fields)?;
                self.delivery_tag = fields.try_get_u64()?;
            }
            method::BASIC_ACK => {
                let (tag, multiple) = (fields.try_get_u64()?, fields.try_get_u8()? != 0);
                tally.confirms = if multiple { tag } else { tally.confirms + 1 };
            }
            method::TX_COMMIT_OK => tally.confirms += self.messages_per_commit,
            method::BASIC_GET_OK => {}
            method::BASIC_GET_EMPTY => self.write_reply(out),
            method => return Err(frame::unexpected(method, fields)),
        }
        Ok(())
    }

    #[inline]
    fn header(&mut self, mut fields: &[u8]) -> Result<()> {
        let _class_and_weight = fields.try_get_u32()?;
        self.body_size = fields.try_get_u64()? as usize;
        Ok(())
    }

    #[inline]
    fn body(&mut self, part: &[u8], tally: &mut Tally, out: &mut Vec<u8>) -> Result<()> {
        if self.partial_body.is_empty() && part.len() == self.body_size {
            tally.deliveries.check(part)?;
        } else {
            self.partial_body.extend_from_slice(part);
            if self.partial_body.len() < self.body_size {
                return Ok(());
            }
            tally.deliveries.check(&self.partial_body)?;
            self.partial_body.clear();
        }
        self.write_reply(out);
        Ok(())
    }

    #[inline]
    fn write_reply(&self, out: &mut Vec<u8>) {
        match &self.reply {
            Reply::Nothing => {}
            Reply::Ack => write_ack(out, self.delivery_tag),
            Reply::Get(request) => out.extend_from_slice(request),
        }
    }
}

impl Decoder for AmqpDecoder {
    fn decode(&mut self, input: &[u8], tally: &mut Tally, replies: &mut Vec<u8>) -> Result<usize> {
        for_each_frame(input, Frame::parse, |frame| match frame.kind {
            frame::METHOD => self.method(frame.payload, tally, replies),
            frame::HEADER => self.header(frame.payload),
            frame::BODY => self.body(frame.payload, tally, replies),
            kind => bail!("unexpected AMQP frame of type {kind}"),
        })
    }
}

#[inline]
fn write_ack(out: &mut Vec<u8>, tag: u64) {
    let fields: [&[u8]; _] = [&method::BASIC_ACK.to_be_bytes(), &tag.to_be_bytes(), &[NO_FLAGS]];
    frame::write(out, frame::METHOD, CHANNEL, &fields);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::amqp::{Publish, frame::Fields};
    use crate::client::decode_bytewise;
    use crate::message::{Stamp, stamped_body};

    fn ack(tag: u64, multiple: bool) -> Vec<u8> {
        Fields::default().long_long(tag).octet(multiple.into()).into_method(method::BASIC_ACK)
    }

    #[test]
    fn a_delivery_is_checked_and_acknowledged_however_it_is_split() {
        for size in [16, frame::MAX_PAYLOAD_SIZE + 100] {
            let deliver = Fields::default().short_string("c0").long_long(7);
            let body = stamped_body(size, Stamp::new(0, 0));
            let wire = Publish::default()
                .append_content(deliver.into_method(method::BASIC_DELIVER), &body);
            let (tally, replies) = decode_bytewise(AmqpDecoder::new(Reply::Ack), size, &wire.bytes);
            assert_eq!((tally.deliveries.delivered(), replies), (1, ack(7, false)));
        }
    }

    #[test]
    fn a_multiple_confirm_covers_every_earlier_message() {
        let wire = [ack(1, false), ack(9, true), ack(10, false)].concat();
        assert_eq!(decode_bytewise(AmqpDecoder::new(Reply::Nothing), 16, &wire).0.confirms, 10);
    }
}
