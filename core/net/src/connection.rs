//! The part of a connection that its protocol may touch.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use warren_broker::{Broker, Chronicle, Credentials, Identity, Result, Session};

use crate::timers::Timers;
use crate::{Heartbeat, Output, Peer};

/// A connection, as its protocol sees it.
pub struct Connection {
    /// The broker.
    pub broker: Arc<Broker>,
    /// The client's end.
    pub peer: Peer,
    /// Present from [`Self::open_session`] until the connection closes, or the protocol takes it.
    /// The driver flushes it after each batch.
    pub session: Option<Session>,
    /// What waits to be sent.
    pub output: Output,
    /// What the event exchange is told of it.
    pub chronicle: Chronicle,
    /// Whether the transport is encrypted.
    pub has_tls: bool,
    pub(crate) timers: Timers,
    pub(crate) is_closed: bool,
}

impl Connection {
    /// Checks a login, and logs a refusal.
    pub async fn authenticate(&self, credentials: Credentials<'_>) -> Result<Identity> {
        let identity = self.broker.authenticate(credentials, self.peer.locality).await;
        self.chronicle.logged_in(credentials, &identity);
        identity.inspect_err(|error| self.log_fault(format_args!("login refused: {error}")))
    }

    /// The user that the client's certificate names, if it has one that does.
    pub fn certificate_user(&self) -> Option<&str> {
        self.peer.certificate.as_ref()?.name(self.broker.config().access.certificate_user)
    }

    /// Opens a vhost, which ends the time limit on the handshake.
    pub async fn open_session(&mut self, identity: Identity, vhost: &str) -> Result<&mut Session> {
        let session = self.broker.open_session(identity, vhost).await?;
        tracing::debug!(peer = %self.peer.address, user = ?session.user(), ?vhost, "logged in");
        self.chronicle.opened(&session);
        self.timers.set_deadline(None);
        Ok(self.session.insert(session))
    }

    /// Starts heartbeats, or changes them.
    pub fn set_heartbeat(&mut self, heartbeat: Heartbeat) {
        self.timers.set_heartbeat(heartbeat);
    }

    /// Ends the connection after this long, unless it closes before.
    pub fn close_within(&mut self, limit: Duration) {
        self.timers.set_deadline(Some(limit));
    }

    /// Takes back [`Self::close_within`].
    pub fn stay_open(&mut self) {
        self.timers.set_deadline(None);
    }

    /// Ends the session, sends what is in the output, and closes. The protocol is not called again.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Whether [`Self::close`] was called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Logs what the client did wrong. The text is escaped, since the client chose parts of it.
    pub fn log_fault(&self, fault: impl Display) {
        tracing::warn!(peer = %self.peer.address, "{:.1000}", escape_controls(&fault.to_string()));
    }
}

/// Makes a client's text safe to show in a log or a terminal.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_clients_text_cannot_forge_a_log_line() {
        assert_eq!(super::escape_controls("q'é\nINFO \x1b[0m"), "q'é\\nINFO \\u{1b}[0m");
    }
}
