//! The packets off the hot path, through mqttbytes.

use bytes::{Bytes, BytesMut};
use mqttbytes::FixedHeader;
use mqttbytes::v4::{ConnAck, PingResp, SubAck, UnsubAck};
use warren_message::wire::Reader;

use super::header::{DISCONNECT, PINGREQ, SUBSCRIBE, UNSUBSCRIBE};
use super::{
    ConnectReturnCode, Packet, QoS, Subscribe, SubscribeReasonCode, Unsubscribe, Violation, fields,
};

#[inline(never)]
pub(super) fn decode(first_byte: u8, body: &[u8]) -> Result<Packet<'static>, Violation> {
    match first_byte {
        SUBSCRIBE => decode_filters(first_byte, body, Subscribe::read).map(Packet::Subscribe),
        UNSUBSCRIBE => decode_filters(first_byte, body, Unsubscribe::read).map(Packet::Unsubscribe),
        PINGREQ => Ok(Reader(body).finish().map(|()| Packet::PingReq)?),
        DISCONNECT => Ok(Reader(body).finish().map(|()| Packet::Disconnect)?),
        _ => Err(Violation::Unexpected(first_byte)),
    }
}

fn decode_filters<T>(
    first_byte: u8,
    body: &[u8],
    read: fn(FixedHeader, Bytes) -> Result<T, mqttbytes::Error>,
) -> Result<T, Violation> {
    check_filters(first_byte, Reader(body))?;
    // mqttbytes skips a header of the size that it is told, so the length can be left out.
    let header = FixedHeader::new(first_byte, 0, body.len());
    read(header, [&[first_byte], body].concat().into()).map_err(|_| Violation::Filters)
}

/// Refuses what mqttbytes lets through: a packet id of zero, no filter, NUL and reserved bits.
fn check_filters(first_byte: u8, mut body: Reader<'_>) -> Result<(), Violation> {
    fields::packet_id(&mut body)?;
    if body.0.is_empty() {
        return Err(Violation::Filters);
    }
    while !body.0.is_empty() {
        fields::text(&mut body)?;
        if first_byte == SUBSCRIBE
            && let options = body.u8()?
            && options > QoS::ExactlyOnce as u8
        {
            return Err(Violation::Flags(options));
        }
    }
    Ok(())
}

/// The answer to a control packet.
pub(crate) enum Reply {
    ConnAck { code: ConnectReturnCode, session_present: bool },
    SubAck { packet_id: u16, codes: Vec<SubscribeReasonCode> },
    UnsubAck { packet_id: u16 },
    PingResp,
}

impl Reply {
    pub(crate) fn put(self, out: &mut Vec<u8>) {
        let mut packet = BytesMut::new();
        match self {
            Self::ConnAck { code, session_present } => {
                ConnAck::new(code, session_present).write(&mut packet)
            }
            Self::SubAck { packet_id, codes } => SubAck::new(packet_id, codes).write(&mut packet),
            Self::UnsubAck { packet_id } => UnsubAck::new(packet_id).write(&mut packet),
            Self::PingResp => PingResp.write(&mut packet),
        }
        .expect("only a length can fail, and a SUBACK is shorter than its SUBSCRIBE");
        out.extend_from_slice(&packet);
    }
}
