//! What ends a connection. Only MQTT 5 can tell the client why, so the cause also goes to the log.

use std::fmt::Display;

use warren_broker::{Error, ErrorKind};

use crate::codec::{Reason, Violation};

/// Boxed, to keep the results on the hot path small.
#[derive(Debug)]
pub(crate) struct Fault(Box<(Reason, String)>);

impl Fault {
    #[cold]
    pub(crate) fn new(reason: Reason, cause: impl Display) -> Self {
        Self(Box::new((reason, cause.to_string())))
    }

    pub(crate) fn reason(&self) -> Reason {
        self.0.0
    }

    pub(crate) fn cause(&self) -> &str {
        &self.0.1
    }
}

impl From<Violation> for Fault {
    fn from(violation: Violation) -> Self {
        Self::new(violation.reason(), violation)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let reason = match error.kind {
            ErrorKind::AccessRefused => Reason::NOT_AUTHORIZED,
            _ => Reason::IMPLEMENTATION_SPECIFIC_ERROR,
        };
        Self::new(reason, error)
    }
}
