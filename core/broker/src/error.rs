//! Refusals, in RabbitMQ's words. An adapter only translates the kind into its protocol's code.

use std::fmt;

use serde::{Deserialize, Serialize};
use warren_message::table::{Table, Value};
use warren_store::StoreError;

/// The result of a call on the broker.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the broker refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    /// The class of the refusal.
    pub kind: ErrorKind,
    /// The cause, for people. It may hold names that a client chose.
    pub text: String,
}

/// The classes of refusal, named as AMQP 0-9-1 names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The login failed, or the user lacks a permission.
    AccessRefused,
    /// The object does not exist.
    NotFound,
    /// The user whom an administrator named does not exist.
    NoSuchUser,
    /// The queue belongs to another connection.
    ResourceLocked,
    /// The request is wrong, or contradicts what exists.
    PreconditionFailed,
    /// An administrator's policy or limit makes no sense.
    Invalid,
    /// The request breaks a rule for the whole connection.
    NotAllowed,
    /// warren does not do that.
    NotImplemented,
    /// The broker has a fault of its own.
    Internal,
}

impl ErrorKind {
    pub(crate) fn because(self, text: impl Into<String>) -> Error {
        Error { kind: self, text: text.into() }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        ErrorKind::Internal.because(error.to_string())
    }
}

/// An object as error texts name it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resource<'a> {
    pub(crate) kind: ResourceKind,
    pub(crate) vhost: &'a str,
    pub(crate) name: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResourceKind {
    Exchange,
    Queue,
}

impl<'a> Resource<'a> {
    pub(crate) fn exchange(vhost: &'a str, name: &'a str) -> Self {
        Self { kind: ResourceKind::Exchange, vhost, name }
    }

    pub(crate) fn queue(vhost: &'a str, name: &'a str) -> Self {
        Self { kind: ResourceKind::Queue, vhost, name }
    }

    pub(crate) fn not_found(self) -> Error {
        ErrorKind::NotFound.because(format!("no {self}"))
    }

    /// The exchange that an argument names.
    pub(crate) fn exchange_argument<'t>(
        self,
        arguments: Table<'t>,
        name: &str,
    ) -> Result<Option<&'t str>> {
        let text = |value: Value<'t>| {
            value.as_str().ok_or_else(|| {
                let kind = value.type_name();
                ErrorKind::PreconditionFailed
                    .because(format!("invalid type '{kind}' for arg '{name}' in {self}"))
            })
        };
        arguments.get(name).map(text).transpose()
    }

    pub(crate) fn invalid_argument(self, name: &str, reason: impl fmt::Display) -> Error {
        ErrorKind::PreconditionFailed.because(format!("invalid arg '{name}' for {self}: {reason}"))
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            ResourceKind::Exchange => "exchange",
            ResourceKind::Queue => "queue",
        };
        write!(f, "{kind} '{}' in vhost '{}'", self.name, self.vhost)
    }
}
