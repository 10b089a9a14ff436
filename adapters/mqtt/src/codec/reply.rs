//! The server's packets off the hot path.

use bytes::BytesMut;
use mqttbytes::v4::{ConnAck, ConnectReturnCode, PingResp, SubAck, SubscribeReasonCode, UnsubAck};
use warren_message::mqtt::{Property, put_varint};

use super::header::{AUTH, CONNACK, DISCONNECT, Header, SUBACK, UNSUBACK};
use super::{Reason, Version};

/// Before version 5, the properties are left out, and DISCONNECT and AUTH are not sent at all.
pub(crate) enum Reply<'a> {
    ConnAck { reason: Reason, session_present: bool, properties: &'a [Property<'a>] },
    SubAck { packet_id: u16, reasons: &'a [Reason] },
    UnsubAck { packet_id: u16, reasons: &'a [Reason] },
    PingResp,
    Disconnect { reason: Reason, properties: &'a [Property<'a>] },
    Auth { reason: Reason, properties: &'a [Property<'a>] },
}

impl Reply<'_> {
    pub(crate) fn put(self, version: Version, out: &mut Vec<u8>) {
        match self {
            _ if version != Version::V5 => self.put_before_5(version, out),
            Self::ConnAck { reason, session_present, properties } => {
                put(CONNACK, &[session_present.into(), reason.0], properties, &[], out);
            }
            Self::SubAck { packet_id, reasons } => {
                put(SUBACK, &packet_id.to_be_bytes(), &[], reasons, out)
            }
            Self::UnsubAck { packet_id, reasons } => {
                put(UNSUBACK, &packet_id.to_be_bytes(), &[], reasons, out)
            }
            Self::PingResp => self.put_before_5(version, out),
            Self::Disconnect { reason, properties } => {
                put(DISCONNECT, &[reason.0], properties, &[], out)
            }
            Self::Auth { reason, properties } => put(AUTH, &[reason.0], properties, &[], out),
        }
    }

    fn put_before_5(self, version: Version, out: &mut Vec<u8>) {
        let mut packet = BytesMut::new();
        let granted = |reason: &Reason| {
            mqttbytes::qos(reason.0)
                .map_or(SubscribeReasonCode::Failure, SubscribeReasonCode::Success)
        };
        match self {
            Self::ConnAck { reason, session_present, .. } => {
                ConnAck::new(return_code(reason), session_present && version != Version::V3_1)
                    .write(&mut packet)
            }
            Self::SubAck { packet_id, reasons } => {
                SubAck::new(packet_id, reasons.iter().map(granted).collect()).write(&mut packet)
            }
            Self::UnsubAck { packet_id, .. } => UnsubAck::new(packet_id).write(&mut packet),
            Self::PingResp => PingResp.write(&mut packet),
            Self::Disconnect { .. } | Self::Auth { .. } => return,
        }
        .expect("only a length can fail, and a SUBACK is shorter than its SUBSCRIBE");
        out.extend_from_slice(&packet);
    }
}

fn put(
    first_byte: u8,
    head: &[u8],
    properties: &[Property<'_>],
    reasons: &[Reason],
    out: &mut Vec<u8>,
) {
    let (mut body, mut list) = (head.to_vec(), Vec::new());
    properties.iter().for_each(|property| property.put(&mut list));
    put_varint(&mut body, list.len());
    body.extend(list.into_iter().chain(reasons.iter().map(|reason| reason.0)));
    Header { first_byte, body_len: body.len() }.put(out);
    out.extend_from_slice(&body);
}

fn return_code(reason: Reason) -> ConnectReturnCode {
    match reason {
        Reason::SUCCESS => ConnectReturnCode::Success,
        Reason::UNSUPPORTED_PROTOCOL_VERSION => ConnectReturnCode::RefusedProtocolVersion,
        Reason::CLIENT_ID_NOT_VALID => ConnectReturnCode::BadClientId,
        Reason::BAD_USER_NAME_OR_PASSWORD => ConnectReturnCode::BadUserNamePassword,
        Reason::NOT_AUTHORIZED | Reason::QUOTA_EXCEEDED => ConnectReturnCode::NotAuthorized,
        _ => ConnectReturnCode::ServiceUnavailable,
    }
}
