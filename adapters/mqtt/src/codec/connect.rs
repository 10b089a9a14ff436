//! CONNECT, the first packet of every connection.

use warren_message::mqtt::id;
use warren_message::wire::Reader;

use super::header::{CONNECT, Header};
use super::properties::{FORWARDED, Properties, set};
use super::{Auth, QoS, Reason, Version, Violation, fields, topic};

const RESERVED: u8 = 0x01;
const CLEAN_START: u8 = 0x02;
const HAS_WILL: u8 = 0x04;
const WILL_QOS: u8 = 0x18;
const WILL_RETAIN: u8 = 0x20;
const HAS_PASSWORD: u8 = 0x40;
const HAS_USER: u8 = 0x80;

const ALLOWED: u64 = set(&[
    id::SESSION_EXPIRY,
    id::RECEIVE_MAXIMUM,
    id::MAXIMUM_PACKET_SIZE,
    id::TOPIC_ALIAS_MAXIMUM,
    id::REQUEST_RESPONSE_INFO,
    id::REQUEST_PROBLEM_INFO,
    id::AUTH_METHOD,
    id::AUTH_DATA,
]);
const ALLOWED_IN_WILL: u64 = FORWARDED | set(&[id::WILL_DELAY, id::MESSAGE_EXPIRY]);

/// A first packet that deserves a CONNACK.
#[derive(Debug, PartialEq)]
pub(crate) enum Greeting {
    Connect(Box<Connect>),
    /// The rest of the packet may be laid out differently, so it is not read.
    UnknownLevel(u8),
    /// Only version 5 has a code for this.
    Broken(Violation),
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Connect {
    pub(crate) version: Version,
    pub(crate) client_id: String,
    pub(crate) clean_start: bool,
    /// `None` is for ever, which is what a persistent session means before version 5.
    pub(crate) session_expiry_seconds: Option<u32>,
    pub(crate) keep_alive_seconds: u16,
    pub(crate) receive_maximum: Option<u16>,
    pub(crate) maximum_packet_size: Option<u32>,
    pub(crate) topic_alias_maximum: u16,
    pub(crate) will: Option<Will>,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<Vec<u8>>,
    pub(crate) auth: Option<Auth>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Will {
    pub(crate) topic: Vec<u8>,
    pub(crate) payload: Vec<u8>,
    pub(crate) qos: QoS,
    pub(crate) retain: bool,
    pub(crate) delay_seconds: u32,
    pub(crate) expiry_seconds: Option<u32>,
    /// Those that are handed on.
    pub(crate) properties: Vec<u8>,
}

impl Greeting {
    /// Takes the first packet off the front of `input`, or nothing if it is incomplete.
    pub(crate) fn take(input: &mut &[u8], limit: usize) -> Result<Option<Self>, Violation> {
        if let Some(&other) = input.first().filter(|byte| **byte != CONNECT) {
            return Err(Violation::Unexpected(other));
        }
        let Some((header, rest)) = Header::split(input, limit)? else { return Ok(None) };
        let Some((body, rest)) = rest.split_at_checked(header.body_len) else { return Ok(None) };
        *input = rest;
        let mut body = Reader(body);
        let version = match (fields::binary(&mut body)?, body.u8()?) {
            (b"MQIsdp", 3) => Version::V3_1,
            (b"MQTT", 4) => Version::V3_1_1,
            (b"MQTT", 5) => Version::V5,
            (b"MQTT" | b"MQIsdp", level) => return Ok(Some(Self::UnknownLevel(level))),
            _ => return Err(Violation::NotMqtt),
        };
        match Connect::decode(body, version) {
            Err(violation) if version == Version::V5 => Ok(Some(Self::Broken(violation))),
            connect => Ok(Some(Self::Connect(connect?.into()))),
        }
    }
}

impl Connect {
    fn decode(mut body: Reader<'_>, version: Version) -> Result<Self, Violation> {
        let flags = body.u8()?;
        let has = |flag| flags & flag != 0;
        if has(RESERVED) || (has(WILL_QOS | WILL_RETAIN) && !has(HAS_WILL)) {
            return Err(Violation::Flags(flags));
        }
        let keep_alive_seconds = body.u16()?;
        let properties = Properties::read(&mut body, version, ALLOWED)?;
        let client_id = fields::text(&mut body)?.into();
        let will = has(HAS_WILL).then(|| Will::decode(flags, &mut body, version)).transpose()?;
        let user = has(HAS_USER).then(|| fields::text(&mut body)).transpose()?;
        let password = has(HAS_PASSWORD).then(|| fields::binary(&mut body)).transpose()?;
        body.finish()?;
        let has_auth =
            properties.bytes(id::AUTH_METHOD).or(properties.bytes(id::AUTH_DATA)).is_some();
        Ok(Self {
            version,
            client_id,
            clean_start: has(CLEAN_START),
            session_expiry_seconds: match version {
                Version::V5 => session_expiry(&properties).unwrap_or(Some(0)),
                _ => has(CLEAN_START).then_some(0),
            },
            keep_alive_seconds,
            receive_maximum: properties.number(id::RECEIVE_MAXIMUM).map(|it| it as u16),
            maximum_packet_size: properties.number(id::MAXIMUM_PACKET_SIZE),
            topic_alias_maximum: properties.number(id::TOPIC_ALIAS_MAXIMUM).unwrap_or(0) as u16,
            will,
            user: user.map(Into::into),
            password: password.map(Into::into),
            auth: has_auth
                .then(|| Auth::new(Reason::CONTINUE_AUTHENTICATION, &properties))
                .transpose()?,
        })
    }
}

impl Will {
    fn decode(flags: u8, body: &mut Reader<'_>, version: Version) -> Result<Self, Violation> {
        let qos = fields::qos(flags, WILL_QOS)?;
        let properties = Properties::read(body, version, ALLOWED_IN_WILL)?;
        let topic = Some(topic::check(fields::binary(body)?)?).filter(|it| !it.is_empty());
        Ok(Self {
            topic: topic.ok_or(Violation::Topic)?.into(),
            payload: fields::binary(body)?.into(),
            qos,
            retain: flags & WILL_RETAIN != 0,
            delay_seconds: properties.number(id::WILL_DELAY).unwrap_or(0),
            expiry_seconds: properties.number(id::MESSAGE_EXPIRY),
            properties: properties.forwarded(&mut Vec::new()).into(),
        })
    }
}

/// The expiry, if one is given. The largest number means never.
pub(super) fn session_expiry(properties: &Properties<'_>) -> Option<Option<u32>> {
    properties.number(id::SESSION_EXPIRY).map(|seconds| (seconds < u32::MAX).then_some(seconds))
}
