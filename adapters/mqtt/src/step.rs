//! What is to be sent once the broker has stored something. It is packed into the token that asks
//! for the confirm, so nothing is remembered in between.

use warren_broker::{ChannelId, Token};

use crate::codec::{AckKind, Reason};

const KINDS: [AckKind; 4] = [AckKind::PubAck, AckKind::PubRec, AckKind::PubRel, AckKind::PubComp];

#[derive(Clone, Copy)]
pub(crate) enum Step {
    Ack(AckKind, Reason),
    /// The next PUBLISH at QoS 2.
    Publish,
}

impl Step {
    #[inline]
    pub(crate) fn token(self, packet_id: u16) -> Token {
        let channel = match self {
            Self::Ack(kind, reason) => ChannelId::from_be_bytes([kind as u8, reason.0]),
            Self::Publish => 0,
        };
        Token { channel, seq: packet_id.into() }
    }

    #[inline]
    pub(crate) fn of(channel: ChannelId) -> Self {
        let [kind, reason] = channel.to_be_bytes();
        KINDS
            .into_iter()
            .find(|it| *it as u8 == kind)
            .map_or(Self::Publish, |it| Self::Ack(it, Reason(reason)))
    }
}
