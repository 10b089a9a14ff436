//! The protocol's errors, and how much each of them ends.

use std::fmt::{self, Display};

use warren_broker::{ChannelId, Error, ErrorKind};
use warren_message::amqp10::{Encoder, Invalid, Value};

use crate::codec::code;

/// With its performative, an error must fit the smallest frame that a client may ask for.
const MAX_TEXT_BYTES: usize = 400;

/// The symbol that tells a program what went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Condition(&'static str);

pub(crate) const INTERNAL_ERROR: Condition = Condition("amqp:internal-error");
pub(crate) const NOT_FOUND: Condition = Condition("amqp:not-found");
pub(crate) const UNAUTHORIZED: Condition = Condition("amqp:unauthorized-access");
pub(crate) const DECODE_ERROR: Condition = Condition("amqp:decode-error");
pub(crate) const LIMIT_EXCEEDED: Condition = Condition("amqp:resource-limit-exceeded");
pub(crate) const NOT_ALLOWED: Condition = Condition("amqp:not-allowed");
pub(crate) const INVALID_FIELD: Condition = Condition("amqp:invalid-field");
pub(crate) const NOT_IMPLEMENTED: Condition = Condition("amqp:not-implemented");
pub(crate) const LOCKED: Condition = Condition("amqp:resource-locked");
pub(crate) const PRECONDITION_FAILED: Condition = Condition("amqp:precondition-failed");
pub(crate) const DELETED: Condition = Condition("amqp:resource-deleted");
pub(crate) const ILLEGAL_STATE: Condition = Condition("amqp:illegal-state");
pub(crate) const FRAME_TOO_SMALL: Condition = Condition("amqp:frame-size-too-small");
pub(crate) const FORCED: Condition = Condition("amqp:connection:forced");
pub(crate) const FRAMING_ERROR: Condition = Condition("amqp:connection:framing-error");
pub(crate) const HANDLE_IN_USE: Condition = Condition("amqp:session:handle-in-use");
pub(crate) const UNATTACHED_HANDLE: Condition = Condition("amqp:session:unattached-handle");
pub(crate) const MESSAGE_TOO_LARGE: Condition = Condition("amqp:link:message-size-exceeded");
pub(crate) const UNKNOWN_TRANSACTION: Condition = Condition("amqp:transaction:unknown-id");
pub(crate) const ROLLED_BACK: Condition = Condition("amqp:transaction:rollback");

impl Condition {
    #[cold]
    pub(crate) fn because(self, text: impl Display) -> Fault {
        Fault(Box::new((self, text.to_string())))
    }
}

/// An error as the client is told it. It is boxed to keep the hot path's results small.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Fault(Box<(Condition, String)>);

impl Fault {
    pub(crate) fn condition(&self) -> Condition {
        self.0.0
    }

    pub(crate) fn put(&self, encoder: &mut Encoder<'_>) {
        let (Condition(condition), text) = &*self.0;
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        encoder.described(code::ERROR).fields(&[Value::Symbol(condition.as_bytes()), text.into()]);
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.0.0, self.0.1)
    }
}

impl From<Invalid> for Fault {
    fn from(invalid: Invalid) -> Self {
        DECODE_ERROR.because(invalid)
    }
}

impl From<Error> for Fault {
    fn from(Error { kind, text }: Error) -> Self {
        let condition = match kind {
            ErrorKind::AccessRefused => UNAUTHORIZED,
            ErrorKind::NotFound | ErrorKind::NoSuchUser => NOT_FOUND,
            ErrorKind::ResourceLocked => LOCKED,
            ErrorKind::PreconditionFailed => PRECONDITION_FAILED,
            ErrorKind::Invalid => INVALID_FIELD,
            ErrorKind::NotAllowed => NOT_ALLOWED,
            ErrorKind::NotImplemented => NOT_IMPLEMENTED,
            ErrorKind::Internal => INTERNAL_ERROR,
        };
        condition.because(text)
    }
}

/// A fault, with what it ends.
#[derive(Debug)]
pub(crate) enum Failure {
    Link(ChannelId, Fault),
    Session(u16, Fault),
    Connection(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Connection(fault)
    }
}
