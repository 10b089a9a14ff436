//! What a client is told in an ERROR frame, with RabbitMQ's `message` headers.

use std::fmt::{self, Display};

use warren_broker::{Error, ErrorKind};
use warren_net::Output;

use crate::codec::{FrameWriter, Malformed};
use crate::destination::MAX_NAME_BYTES;
use crate::handshake::VERSIONS;

/// Boxed, so that the result of each frame stays small.
#[derive(Debug)]
pub(crate) struct Fault(Box<Parts>);

#[derive(Debug)]
struct Parts {
    message: &'static str,
    detail: String,
    is_fatal: bool,
    /// Says which frame or subscription is meant.
    about: Option<(&'static str, Vec<u8>)>,
}

impl Fault {
    /// A frame that had no effect. As in RabbitMQ, the connection goes on.
    #[cold]
    pub(crate) fn mistake(message: &'static str, detail: impl Display) -> Self {
        Self(Box::new(Parts { message, detail: detail.to_string(), is_fatal: false, about: None }))
    }

    /// A fault that ends the connection.
    #[cold]
    pub(crate) fn fatal(message: &'static str, detail: impl Display) -> Self {
        let mut fault = Self::mistake(message, detail);
        fault.0.is_fatal = true;
        fault
    }

    pub(crate) fn bad_connect(detail: impl Display) -> Self {
        Self::fatal("Bad CONNECT", detail)
    }

    pub(crate) fn invalid_header(name: &str, expected: &str) -> Self {
        Self::mistake("Invalid header", format_args!("'{name}' must be {expected}"))
    }

    pub(crate) fn header_too_long(name: &str) -> Self {
        Self::invalid_header(name, &format!("at most {MAX_NAME_BYTES} bytes long"))
    }

    /// Adds a header, if there is a value for it.
    pub(crate) fn about(mut self, name: &'static str, value: Option<impl Into<Vec<u8>>>) -> Self {
        self.0.about = value.map(|value| (name, value.into()));
        self
    }

    pub(crate) fn is_fatal(&self) -> bool {
        self.0.is_fatal
    }

    pub(crate) fn put(&self, output: &mut Output) {
        let Parts { message, detail, about, .. } = &*self.0;
        let frame = FrameWriter::start(output, "ERROR")
            .header("message", message)
            .header("content-type", "text/plain")
            .header("version", VERSIONS);
        about
            .iter()
            .fold(frame, |frame, (name, value)| frame.header(name, value))
            .finish_with_text(detail);
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.message, self.0.detail.trim_end())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let message = match error.kind {
            ErrorKind::AccessRefused | ErrorKind::NoSuchUser => "access_refused",
            ErrorKind::NotFound => "not_found",
            ErrorKind::ResourceLocked => "resource_locked",
            ErrorKind::PreconditionFailed | ErrorKind::Invalid => "precondition_failed",
            ErrorKind::NotAllowed => "not_allowed",
            ErrorKind::NotImplemented => "not_implemented",
            ErrorKind::Internal => "internal_error",
        };
        Self::fatal(message, format_args!("{} - {error}", message.to_ascii_uppercase()))
    }
}

impl From<Malformed> for Fault {
    fn from(malformed: Malformed) -> Self {
        Self::fatal("Bad frame", malformed)
    }
}
