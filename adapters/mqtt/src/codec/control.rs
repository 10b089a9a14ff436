//! The client's packets off the hot path.

use warren_message::mqtt::id;
use warren_message::wire::Reader;

use super::ack::read_outcome;
use super::connect::session_expiry;
use super::header::{
    AUTH, DISCONNECT, DUPLICATE, PINGREQ, PUBCOMP, PUBREC, PUBREL, SUBSCRIBE, UNSUBSCRIBE,
};
use super::properties::{Properties, set};
use super::{Ack, AckKind, Packet, QoS, Reason, Version, Violation, fields};

const QOS: u8 = 0x03;
const NO_LOCAL: u8 = 0x04;
const RETAIN_AS_PUBLISHED: u8 = 0x08;

#[derive(Debug, PartialEq)]
pub(crate) struct Subscribe {
    pub(crate) packet_id: u16,
    pub(crate) filters: Vec<(String, Options, RetainHandling)>,
}

/// How a subscription's messages are sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Options {
    pub(crate) qos: QoS,
    pub(crate) no_local: bool,
    pub(crate) retain_as_published: bool,
    pub(crate) id: Option<u32>,
}

/// When a subscription gets the retained messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RetainHandling {
    Always,
    IfNew,
    Never,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Unsubscribe {
    pub(crate) packet_id: u16,
    pub(crate) filters: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Disconnect {
    /// Any but success leaves the will in force.
    pub(crate) reason: Reason,
    /// A new expiry, in which `None` is for ever.
    pub(crate) session_expiry_seconds: Option<Option<u32>>,
}

/// A step of a login by challenge and response.
#[derive(Debug, PartialEq)]
pub(crate) struct Auth {
    pub(crate) reason: Reason,
    pub(crate) method: Vec<u8>,
    pub(crate) data: Vec<u8>,
}

#[inline(never)]
pub(super) fn decode(
    first_byte: u8,
    body: &[u8],
    version: Version,
) -> Result<Packet<'static>, Violation> {
    let ack = |kind| Ack::decode(kind, body, version).map(Packet::Ack);
    // Version 3.1 marks these when it repeats them.
    let is_repeat = version == Version::V3_1
        && matches!(first_byte & !DUPLICATE, PUBREL | SUBSCRIBE | UNSUBSCRIBE);
    match if is_repeat { first_byte & !DUPLICATE } else { first_byte } {
        PUBREC => ack(AckKind::PubRec),
        PUBREL => ack(AckKind::PubRel),
        PUBCOMP => ack(AckKind::PubComp),
        SUBSCRIBE => {
            let read_filter = |body: &mut Reader<'_>, id| {
                let filter = fields::text(body)?.into();
                let (options, handling) = read_options(body.u8()?, version)?;
                Ok((filter, Options { id, ..options }, handling))
            };
            let (packet_id, filters) =
                read_list(body, version, set(&[id::SUBSCRIPTION_ID]), read_filter)?;
            Ok(Packet::Subscribe(Subscribe { packet_id, filters }))
        }
        UNSUBSCRIBE => {
            let (packet_id, filters) =
                read_list(body, version, 0, |body, _| Ok(fields::text(body)?.into()))?;
            Ok(Packet::Unsubscribe(Unsubscribe { packet_id, filters }))
        }
        PINGREQ => Ok(Reader(body).finish().map(|()| Packet::PingReq)?),
        DISCONNECT => {
            let allowed = set(&[id::SESSION_EXPIRY, id::SERVER_REFERENCE]);
            let (reason, properties) = read_outcome(Reader(body), version, allowed)?;
            Ok(Packet::Disconnect(Disconnect {
                reason,
                session_expiry_seconds: session_expiry(&properties),
            }))
        }
        AUTH if version == Version::V5 => {
            let (reason, properties) =
                read_outcome(Reader(body), version, set(&[id::AUTH_METHOD, id::AUTH_DATA]))?;
            Ok(Packet::Auth(Auth::new(reason, &properties)?.into()))
        }
        _ => Err(Violation::Unexpected(first_byte)),
    }
}

impl Options {
    pub(crate) fn plain(qos: QoS) -> Self {
        Self { qos, no_local: false, retain_as_published: false, id: None }
    }
}

impl Auth {
    pub(super) fn new(reason: Reason, properties: &Properties<'_>) -> Result<Self, Violation> {
        let method =
            properties.bytes(id::AUTH_METHOD).ok_or(Violation::Property(id::AUTH_METHOD))?.into();
        Ok(Self {
            reason,
            method,
            data: properties.bytes(id::AUTH_DATA).unwrap_or_default().into(),
        })
    }
}

fn read_list<T>(
    body: &[u8],
    version: Version,
    allowed: u64,
    read_item: impl Fn(&mut Reader<'_>, Option<u32>) -> Result<T, Violation>,
) -> Result<(u16, Vec<T>), Violation> {
    let (mut body, mut items) = (Reader(body), Vec::new());
    let packet_id = fields::packet_id(&mut body)?;
    let subscription_id =
        Properties::read(&mut body, version, allowed)?.number(id::SUBSCRIPTION_ID);
    while !body.0.is_empty() {
        items.push(read_item(&mut body, subscription_id)?);
    }
    if items.is_empty() { Err(Violation::Filters) } else { Ok((packet_id, items)) }
}

fn read_options(flags: u8, version: Version) -> Result<(Options, RetainHandling), Violation> {
    let handling = match flags >> 4 {
        _ if version != Version::V5 && flags > QOS => return Err(Violation::Flags(flags)),
        0 => RetainHandling::Always,
        1 => RetainHandling::IfNew,
        2 => RetainHandling::Never,
        _ => return Err(Violation::Flags(flags)),
    };
    let (no_local, retain_as_published) = (flags & NO_LOCAL != 0, flags & RETAIN_AS_PUBLISHED != 0);
    Ok((
        Options { qos: fields::qos(flags, QOS)?, no_local, retain_as_published, id: None },
        handling,
    ))
}
