//! Frames and performatives. Those that come with every message are read in place by `hot`. The
//! others go through fe2o3-amqp-types, which `decode` shields from hostile bytes.

mod frame;
mod hot;
mod state;
#[cfg(test)]
mod tests;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warren_message::amqp10::{self, Items, Value};
use warren_message::wire::Reader;

pub(crate) use frame::{Frame, Kind, finish_frame, put_frame, start_frame};
pub(crate) use hot::{Disposition, Flow, LinkFlow, Transfer};
pub(crate) use state::{Outcome, State};

use crate::fault::{DECODE_ERROR, Fault};

pub(crate) const AMQP_HEADER: &[u8; 8] = b"AMQP\0\x01\0\0";
pub(crate) const SASL_HEADER: &[u8; 8] = b"AMQP\x03\x01\0\0";

macro_rules! descriptors {
    ($($constant:ident = $code:literal $name:literal,)*) => {
        /// The codes of descriptors.
        pub(crate) mod code {
            $(pub(crate) const $constant: u8 = $code;)*
        }

        /// A client may write a descriptor's name in place of its code.
        const NAMES: &[(&str, u8)] = &[$((concat!("amqp:", $name, ":list"), code::$constant),)*];
    };
}

descriptors! {
    OPEN = 0x10 "open",
    BEGIN = 0x11 "begin",
    ATTACH = 0x12 "attach",
    FLOW = 0x13 "flow",
    TRANSFER = 0x14 "transfer",
    DISPOSITION = 0x15 "disposition",
    DETACH = 0x16 "detach",
    END = 0x17 "end",
    CLOSE = 0x18 "close",
    ERROR = 0x1d "error",
    RECEIVED = 0x23 "received",
    ACCEPTED = 0x24 "accepted",
    REJECTED = 0x25 "rejected",
    RELEASED = 0x26 "released",
    MODIFIED = 0x27 "modified",
    DECLARE = 0x31 "declare",
    DISCHARGE = 0x32 "discharge",
    DECLARED = 0x33 "declared",
    TRANSACTIONAL_STATE = 0x34 "transactional-state",
    SASL_MECHANISMS = 0x40 "sasl-mechanisms",
    SASL_INIT = 0x41 "sasl-init",
    SASL_CHALLENGE = 0x42 "sasl-challenge",
    SASL_RESPONSE = 0x43 "sasl-response",
    SASL_OUTCOME = 0x44 "sasl-outcome",
}

/// The code and fields of a described list.
#[inline(always)]
pub(crate) fn composite(value: Value<'_>) -> Option<(u8, Items<'_>)> {
    let Value::Described(described) = value else { return None };
    let Value::List(fields) = described.value() else { return None };
    let code = match described.descriptor() {
        Value::U64(code) => code.try_into().ok()?,
        Value::Symbol(name) => NAMES.iter().find(|(known, _)| known.as_bytes() == name)?.1,
        _ => return None,
    };
    Some((code, fields))
}

/// Takes the performative off the front of a frame's body, without looking into its fields.
#[inline]
pub(crate) fn performative<'a>(body: &mut &'a [u8]) -> Result<(u8, Items<'a>), Fault> {
    let mut reader = Reader(body);
    let found = composite(Value::read(&mut reader)?);
    *body = reader.0;
    found.ok_or_else(|| DECODE_ERROR.because("a frame does not start with a performative"))
}

/// The library recurses without limit and allocates what a length claims, so the check comes first.
pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Fault> {
    amqp10::check(&mut Reader(body))?;
    serde_amqp::from_slice(body).map_err(|error| DECODE_ERROR.because(error))
}

/// Writes a frame with one of the library's performatives.
pub(crate) fn put_performative(
    out: &mut Vec<u8>,
    kind: Kind,
    channel: u16,
    performative: &impl Serialize,
) {
    let encoded = serde_amqp::to_vec(performative).expect("a performative is plain data");
    put_frame(out, kind, channel, |body| body.encoded(&encoded));
}

/// Writes a detach, end or close: its first fields, and then the error if there is one.
pub(crate) fn put_ending(
    out: &mut Vec<u8>,
    channel: u16,
    (code, fields): (u8, &[Value<'_>]),
    fault: Option<&Fault>,
) {
    put_frame(out, Kind::Amqp, channel, |body| {
        body.described(code).list(|list| {
            fields.iter().for_each(|field| list.value(*field));
            fault.inspect(|fault| fault.put(list));
        });
    });
}

/// The field at `index`, or an empty map if that is none.
pub(crate) fn map_at(mut fields: Items<'_>, index: usize) -> Items<'_> {
    if let Some(Value::Map(map)) = fields.nth(index) { map } else { Items::default() }
}

/// Reads the fields of a composite in turn, each as the type that it must have.
pub(crate) struct Fields<'a>(pub(crate) Items<'a>);

impl<'a> Fields<'a> {
    #[inline(always)]
    pub(crate) fn any(&mut self) -> Result<Value<'a>, Fault> {
        Ok(self.0.field()?)
    }

    #[inline(always)]
    pub(crate) fn optional_number(&mut self, name: &str) -> Result<Option<u32>, Fault> {
        match self.any()? {
            Value::U32(number) => Ok(Some(number)),
            Value::Null => Ok(None),
            _ => Err(mistyped(name, "a uint")),
        }
    }

    #[inline(always)]
    pub(crate) fn number(&mut self, name: &str) -> Result<u32, Fault> {
        self.optional_number(name)?.ok_or_else(|| mistyped(name, "a uint"))
    }

    /// Null is false.
    #[inline(always)]
    pub(crate) fn flag(&mut self, name: &str) -> Result<bool, Fault> {
        match self.any()? {
            Value::Bool(flag) => Ok(flag),
            Value::Null => Ok(false),
            _ => Err(mistyped(name, "a boolean")),
        }
    }

    pub(crate) fn binary(&mut self, name: &str) -> Result<&'a [u8], Fault> {
        match self.any()? {
            Value::Binary(bytes) => Ok(bytes),
            _ => Err(mistyped(name, "binary")),
        }
    }
}

#[cold]
fn mistyped(name: &str, expected: &str) -> Fault {
    DECODE_ERROR.because(format_args!("the field '{name}' must be {expected}"))
}
