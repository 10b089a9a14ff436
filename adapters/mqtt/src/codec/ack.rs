//! The four packets that acknowledge a PUBLISH. They are alike in both directions.

use warren_message::mqtt::id;
use warren_message::wire::Reader;

use super::properties::{Properties, set};
use super::{Reason, Version, Violation, fields, header};

/// The values are their first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(clippy::enum_variant_names, reason = "the specification's names")]
pub(crate) enum AckKind {
    PubAck = header::PUBACK,
    PubRec = header::PUBREC,
    PubRel = header::PUBREL,
    PubComp = header::PUBCOMP,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ack {
    pub(crate) kind: AckKind,
    pub(crate) packet_id: u16,
    pub(crate) reason: Reason,
}

impl Ack {
    #[inline]
    pub(super) fn decode(kind: AckKind, body: &[u8], version: Version) -> Result<Self, Violation> {
        let mut body = Reader(body);
        let packet_id = fields::packet_id(&mut body)?;
        let reason = match body.0 {
            [] => Reason::SUCCESS,
            _ => read_outcome(body, version, 0)?.0,
        };
        Ok(Self { kind, packet_id, reason })
    }

    #[inline]
    pub(crate) fn put(self, version: Version, out: &mut Vec<u8>) {
        let [high, low] = self.packet_id.to_be_bytes();
        if self.reason == Reason::SUCCESS || version != Version::V5 {
            out.extend_from_slice(&[self.kind as u8, 2, high, low]);
        } else {
            out.extend_from_slice(&[self.kind as u8, 3, high, low, self.reason.0]);
        }
    }
}

/// The reason and properties that end a packet in version 5. Either may be left out.
pub(super) fn read_outcome(
    mut rest: Reader<'_>,
    version: Version,
    allowed: u64,
) -> Result<(Reason, Properties<'_>), Violation> {
    let (mut reason, mut properties) = (Reason::SUCCESS, Properties::default());
    if version == Version::V5 && !rest.0.is_empty() {
        reason = Reason(rest.u8()?);
        if !rest.0.is_empty() {
            properties = Properties::read(&mut rest, version, allowed | set(&[id::REASON_STRING]))?;
        }
    }
    Ok(rest.finish().map(|()| (reason, properties))?)
}
