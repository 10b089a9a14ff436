//! MQTT's bytes, with no knowledge of the broker.
//!
//! PUBLISH and PUBACK are read by borrowing and written in place. CONNECT is read here too, since
//! mqttbytes refuses binary passwords. It does the other control packets, behind a strict check.

mod connect;
mod control;
mod fields;
mod header;
mod publish;
#[cfg(test)]
mod tests;
pub(crate) mod topic;

pub(crate) use mqttbytes::QoS;
pub(crate) use mqttbytes::v4::{ConnectReturnCode, Subscribe, SubscribeReasonCode, Unsubscribe};
use warren_message::wire::{Malformed, Reader};

pub(crate) use connect::{Connect, Greeting};
pub(crate) use control::Reply;
use header::Header;
pub(crate) use publish::{Publish, PublishHead, put_puback};

/// How a client broke the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Violation {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("a packet that starts with {0:#04x} is not allowed here")]
    Unexpected(u8),
    #[error("a packet's length takes more than four bytes")]
    EndlessLength,
    #[error("a packet of {len} bytes is larger than the limit of {limit}")]
    TooLarge { len: usize, limit: usize },
    #[error("the protocol's name is not MQTT")]
    NotMqtt,
    #[error("{0:#010b} is not a valid set of flags")]
    Flags(u8),
    #[error("a string holds a NUL character")]
    Nul,
    #[error("a topic is empty or holds a wildcard")]
    Topic,
    #[error("a packet id is zero")]
    PacketIdZero,
    #[error("a list of topic filters is empty or malformed")]
    Filters,
}

/// What a client may send once it is connected.
#[derive(Debug, PartialEq)]
pub(crate) enum Packet<'a> {
    Publish(Publish<'a>),
    PubAck(u16),
    Subscribe(Subscribe),
    Unsubscribe(Unsubscribe),
    PingReq,
    Disconnect,
}

impl<'a> Packet<'a> {
    /// Takes a packet off the front of `input`, or nothing if it is incomplete. A PUBLISH is taken
    /// as soon as its payload begins.
    #[inline]
    pub(crate) fn take(input: &mut &'a [u8], limit: usize) -> Result<Option<Self>, Violation> {
        let Some((header, rest)) = Header::split(input, limit)? else { return Ok(None) };
        let (body, rest) = rest.split_at(header.body_len.min(rest.len()));
        let missing = header.body_len - body.len();
        let packet = match header.first_byte {
            header::PUBLISH..header::PUBACK => {
                match Publish::decode(header.first_byte, body, missing) {
                    Err(Violation::Malformed(Malformed::Truncated)) if missing > 0 => {
                        return Ok(None);
                    }
                    publish => Self::Publish(publish?),
                }
            }
            _ if missing > 0 => return Ok(None),
            header::PUBACK => {
                let mut body = Reader(body);
                let packet_id = fields::packet_id(&mut body)?;
                body.finish().map(|()| Self::PubAck(packet_id))?
            }
            first_byte => control::decode(first_byte, body)?,
        };
        *input = rest;
        Ok(Some(packet))
    }
}
