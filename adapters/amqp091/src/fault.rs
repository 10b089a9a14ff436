//! What closes a channel or a connection, with RabbitMQ's reply codes.

use std::fmt::Display;

use warren_broker::{Error, ErrorKind};
use warren_message::wire::Malformed;

use crate::codec::{MethodId, Undecodable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(pub(crate) u16, &'static str);

pub(crate) const CONNECTION_FORCED: Code = Code(320, "CONNECTION_FORCED");
pub(crate) const ACCESS_REFUSED: Code = Code(403, "ACCESS_REFUSED");
pub(crate) const NOT_FOUND: Code = Code(404, "NOT_FOUND");
pub(crate) const RESOURCE_LOCKED: Code = Code(405, "RESOURCE_LOCKED");
pub(crate) const PRECONDITION_FAILED: Code = Code(406, "PRECONDITION_FAILED");
pub(crate) const FRAME_ERROR: Code = Code(501, "FRAME_ERROR");
pub(crate) const SYNTAX_ERROR: Code = Code(502, "SYNTAX_ERROR");
pub(crate) const COMMAND_INVALID: Code = Code(503, "COMMAND_INVALID");
pub(crate) const CHANNEL_ERROR: Code = Code(504, "CHANNEL_ERROR");
pub(crate) const UNEXPECTED_FRAME: Code = Code(505, "UNEXPECTED_FRAME");
pub(crate) const NOT_ALLOWED: Code = Code(530, "NOT_ALLOWED");
pub(crate) const NOT_IMPLEMENTED: Code = Code(540, "NOT_IMPLEMENTED");
pub(crate) const INTERNAL_ERROR: Code = Code(541, "INTERNAL_ERROR");

impl Code {
    #[cold]
    pub(crate) fn because(self, reason: impl Display) -> Fault {
        Fault(Box::new((self, format!("{} - {reason}", self.1))))
    }

    pub(crate) fn closes_only_the_channel(self) -> bool {
        (400..500).contains(&self.0)
    }
}

/// Boxed, so that the result of each frame fits a register.
#[derive(Debug)]
pub(crate) struct Fault(Box<(Code, String)>);

impl Fault {
    pub(crate) fn code(&self) -> Code {
        self.0.0
    }

    pub(crate) fn text(&self) -> &str {
        &self.0.1
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::AccessRefused | ErrorKind::NoSuchUser => ACCESS_REFUSED,
            ErrorKind::NotFound => NOT_FOUND,
            ErrorKind::ResourceLocked => RESOURCE_LOCKED,
            ErrorKind::PreconditionFailed | ErrorKind::Invalid => PRECONDITION_FAILED,
            ErrorKind::NotAllowed => NOT_ALLOWED,
            ErrorKind::NotImplemented => NOT_IMPLEMENTED,
            ErrorKind::Internal => INTERNAL_ERROR,
        };
        code.because(error)
    }
}

impl From<Malformed> for Fault {
    fn from(malformed: Malformed) -> Self {
        match malformed {
            Malformed::NotUtf8 | Malformed::TooDeep => SYNTAX_ERROR.because(malformed),
            _ => FRAME_ERROR.because(malformed),
        }
    }
}

impl From<Undecodable> for Fault {
    fn from(undecodable: Undecodable) -> Self {
        match undecodable {
            Undecodable::Malformed(malformed) => malformed.into(),
            Undecodable::Unknown(MethodId(class, method)) => COMMAND_INVALID
                .because(format_args!("unimplemented method {method} of class {class}")),
        }
    }
}
