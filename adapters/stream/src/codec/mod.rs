//! The stream protocol's frames: a length, a key, a version, and the command's fields.

mod command;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use command::{Command, Invalid, Publish, Published, Query, Subscribe, split_frame};
pub(crate) use writer::{FrameWriter, Reply};

use warren_broker::{Error, ErrorKind};

/// The keys of the commands.
pub(crate) mod key {
    pub(crate) const DECLARE_PUBLISHER: u16 = 0x01;
    pub(crate) const PUBLISH: u16 = 0x02;
    pub(crate) const PUBLISH_CONFIRM: u16 = 0x03;
    pub(crate) const PUBLISH_ERROR: u16 = 0x04;
    pub(crate) const QUERY_SEQUENCE: u16 = 0x05;
    pub(crate) const DELETE_PUBLISHER: u16 = 0x06;
    pub(crate) const SUBSCRIBE: u16 = 0x07;
    pub(crate) const DELIVER: u16 = 0x08;
    pub(crate) const CREDIT: u16 = 0x09;
    pub(crate) const STORE_OFFSET: u16 = 0x0a;
    pub(crate) const QUERY_OFFSET: u16 = 0x0b;
    pub(crate) const UNSUBSCRIBE: u16 = 0x0c;
    pub(crate) const CREATE: u16 = 0x0d;
    pub(crate) const DELETE: u16 = 0x0e;
    pub(crate) const METADATA: u16 = 0x0f;
    pub(crate) const METADATA_UPDATE: u16 = 0x10;
    pub(crate) const PEER_PROPERTIES: u16 = 0x11;
    pub(crate) const SASL_HANDSHAKE: u16 = 0x12;
    pub(crate) const SASL_AUTHENTICATE: u16 = 0x13;
    pub(crate) const TUNE: u16 = 0x14;
    pub(crate) const OPEN: u16 = 0x15;
    pub(crate) const CLOSE: u16 = 0x16;
    pub(crate) const HEARTBEAT: u16 = 0x17;
    pub(crate) const ROUTE: u16 = 0x18;
    pub(crate) const PARTITIONS: u16 = 0x19;
    pub(crate) const CONSUMER_UPDATE: u16 = 0x1a;
    pub(crate) const COMMAND_VERSIONS: u16 = 0x1b;
    pub(crate) const STATS: u16 = 0x1c;
    pub(crate) const CREATE_SUPER_STREAM: u16 = 0x1d;
    pub(crate) const DELETE_SUPER_STREAM: u16 = 0x1e;
    /// Set in the key of a response.
    pub(crate) const RESPONSE: u16 = 0x8000;

    /// The second versions add a filter value, and the last committed chunk.
    pub(crate) fn max_version(key: u16) -> u16 {
        if matches!(key, PUBLISH | DELIVER) { 2 } else { 1 }
    }
}

/// The outcome of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Ok = 0x01,
    NoSuchStream = 0x02,
    SubscriptionExists = 0x03,
    NoSuchSubscription = 0x04,
    StreamExists = 0x05,
    StreamNotAvailable = 0x06,
    UnknownMechanism = 0x07,
    AuthenticationFailed = 0x08,
    SaslError = 0x09,
    VhostRefused = 0x0c,
    UnknownFrame = 0x0d,
    FrameTooLarge = 0x0e,
    InternalError = 0x0f,
    AccessRefused = 0x10,
    PreconditionFailed = 0x11,
    NoSuchPublisher = 0x12,
    NoOffset = 0x13,
    CannotChangeMechanism = 0x14,
    CannotChangeUser = 0x15,
}

/// Why a request failed. A response has room only for the code, so the cause goes to the log.
pub(crate) struct Refusal {
    pub(crate) code: Code,
    pub(crate) cause: Option<String>,
}

impl From<Code> for Refusal {
    fn from(code: Code) -> Self {
        Self { code, cause: None }
    }
}

impl From<Error> for Refusal {
    fn from(Error { kind, text }: Error) -> Self {
        let code = match kind {
            ErrorKind::NotFound => return Code::NoSuchStream.into(),
            ErrorKind::AccessRefused => Code::AccessRefused,
            ErrorKind::Internal => Code::InternalError,
            _ => Code::PreconditionFailed,
        };
        Self { code, cause: Some(text) }
    }
}
