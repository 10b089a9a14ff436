//! CONNECT, the first packet of every connection.

use warren_message::wire::Reader;

use super::header::{CONNECT, Header};
use super::{QoS, Violation, fields, topic};

const LEVEL_3_1_1: u8 = 4;

const RESERVED: u8 = 0x01;
const CLEAN_SESSION: u8 = 0x02;
const HAS_WILL: u8 = 0x04;
const WILL_QOS: u8 = 0x18;
const WILL_RETAIN: u8 = 0x20;
const HAS_PASSWORD: u8 = 0x40;
const HAS_USER: u8 = 0x80;

/// A first packet that deserves a CONNACK.
#[derive(Debug, PartialEq)]
pub(crate) enum Greeting {
    Connect(Box<Connect>),
    /// The rest of the packet may be laid out differently, so it is not read.
    UnknownLevel(u8),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Connect {
    pub(crate) client_id: String,
    pub(crate) clean_session: bool,
    pub(crate) keep_alive_seconds: u16,
    pub(crate) will: Option<Will>,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<Vec<u8>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Will {
    pub(crate) topic: Vec<u8>,
    pub(crate) payload: Vec<u8>,
    pub(crate) qos: QoS,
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
        match (fields::binary(&mut body)?, body.u8()?) {
            (b"MQTT", LEVEL_3_1_1) => Ok(Some(Self::Connect(Connect::decode(body)?.into()))),
            (b"MQTT" | b"MQIsdp", level) => Ok(Some(Self::UnknownLevel(level))),
            _ => Err(Violation::NotMqtt),
        }
    }
}

impl Connect {
    fn decode(mut body: Reader<'_>) -> Result<Self, Violation> {
        let flags = body.u8()?;
        let has = |flag| flags & flag != 0;
        if has(RESERVED) || (has(WILL_QOS | WILL_RETAIN) && !has(HAS_WILL)) {
            return Err(Violation::Flags(flags));
        }
        let keep_alive_seconds = body.u16()?;
        let client_id = fields::text(&mut body)?.into();
        let will = has(HAS_WILL).then(|| Will::decode(flags, &mut body)).transpose()?;
        let user = has(HAS_USER).then(|| fields::text(&mut body)).transpose()?;
        let password = has(HAS_PASSWORD).then(|| fields::binary(&mut body)).transpose()?;
        body.finish()?;
        Ok(Self {
            client_id,
            clean_session: has(CLEAN_SESSION),
            keep_alive_seconds,
            will,
            user: user.map(Into::into),
            password: password.map(Into::into),
        })
    }
}

impl Will {
    fn decode(flags: u8, body: &mut Reader<'_>) -> Result<Self, Violation> {
        let qos = mqttbytes::qos((flags & WILL_QOS) >> WILL_QOS.trailing_zeros());
        Ok(Self {
            qos: qos.map_err(|_| Violation::Flags(flags))?,
            topic: topic::read(body)?.into(),
            payload: fields::binary(body)?.into(),
        })
    }
}
