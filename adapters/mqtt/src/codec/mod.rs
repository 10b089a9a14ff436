//! MQTT's bytes, with no knowledge of the broker.
//!
//! PUBLISH and its acknowledgements are read by borrowing and written in place. mqttbytes writes the
//! replies of versions 3.1 and 3.1.1.

mod ack;
mod connect;
mod control;
mod fields;
mod header;
mod properties;
mod publish;
mod reason;
mod reply;
#[cfg(test)]
mod tests;
pub(crate) mod topic;

pub(crate) use mqttbytes::QoS;
use warren_message::wire::Malformed;

pub(crate) use ack::{Ack, AckKind};
pub(crate) use connect::{Connect, Greeting, Will};
pub(crate) use control::{Auth, Disconnect, Options, RetainHandling, Subscribe, Unsubscribe};
use header::Header;
pub(crate) use publish::{Publish, PublishHead};
pub(crate) use reason::Reason;
pub(crate) use reply::Reply;

/// The values are the protocol levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Version {
    V3_1 = 3,
    #[default]
    V3_1_1 = 4,
    V5 = 5,
}

/// How a client broke the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Violation {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("a packet that starts with {0:#04x} is not allowed here")]
    Unexpected(u8),
    #[error("a packet of {len} bytes is larger than the limit of {limit}")]
    TooLarge { len: usize, limit: usize },
    #[error("the protocol's name is not MQTT")]
    NotMqtt,
    #[error("{0:#010b} is not a valid set of flags")]
    Flags(u8),
    #[error("a string holds a NUL character")]
    Nul,
    #[error("a topic is empty, or holds a wildcard or an unprintable character")]
    Topic,
    #[error("a packet id is zero")]
    PacketIdZero,
    #[error("a list of topic filters is empty")]
    Filters,
    #[error("the property {0:#04x} does not belong in this packet")]
    ForeignProperty(u8),
    #[error("the property {0:#04x} is repeated, or has a value that is not allowed")]
    Property(u8),
}

impl Violation {
    pub(crate) fn reason(self) -> Reason {
        match self {
            Self::TooLarge { .. } => Reason::PACKET_TOO_LARGE,
            Self::Topic => Reason::TOPIC_NAME_INVALID,
            Self::Unexpected(first_byte) if header::is_known(first_byte) => Reason::PROTOCOL_ERROR,
            Self::PacketIdZero | Self::Filters | Self::Property(_) => Reason::PROTOCOL_ERROR,
            _ => Reason::MALFORMED_PACKET,
        }
    }
}

/// What a client may send after its CONNECT.
#[derive(Debug, PartialEq)]
pub(crate) enum Packet<'a> {
    Publish(Publish<'a>),
    Ack(Ack),
    Subscribe(Subscribe),
    Unsubscribe(Unsubscribe),
    PingReq,
    Disconnect(Disconnect),
    Auth(Box<Auth>),
}

impl<'a> Packet<'a> {
    /// Takes a packet off the front of `input`, or nothing if it is incomplete. A PUBLISH is taken
    /// as soon as its payload begins.
    #[inline(always)]
    pub(crate) fn take(
        input: &mut &'a [u8],
        version: Version,
        limit: usize,
    ) -> Result<Option<Self>, Violation> {
        let Some((header, rest)) = Header::split(input, limit)? else { return Ok(None) };
        let (body, rest) = rest.split_at(header.body_len.min(rest.len()));
        let missing = header.body_len - body.len();
        let packet = match header.first_byte {
            header::PUBLISH..header::PUBACK => {
                match Publish::decode(header.first_byte, body, missing, version) {
                    Err(Violation::Malformed(Malformed::Truncated)) if missing > 0 => {
                        return Ok(None);
                    }
                    publish => Self::Publish(publish?),
                }
            }
            _ if missing > 0 => return Ok(None),
            header::PUBACK => Self::Ack(Ack::decode(AckKind::PubAck, body, version)?),
            first_byte => control::decode(first_byte, body, version)?,
        };
        *input = rest;
        Ok(Some(packet))
    }
}
