//! Logging in by AUTH packets, with SCRAM-SHA-256.

use warren_broker::{Credentials, Identity, Scram};
use warren_message::mqtt::{Property, id};
use warren_net::Connection;

use super::identify::split_login;
use crate::codec::{Auth, Connect, Reason, Reply, Version};
use crate::fault::Fault;

/// An exchange that is under way.
pub(crate) struct Challenge {
    /// What waits for its outcome, unless a connected client is proving itself again.
    pub(super) connect: Option<Box<Connect>>,
    scram: Option<Scram>,
}

pub(super) struct Proven {
    pub(super) identity: Identity,
    pub(super) vhost: String,
    pub(super) user: String,
    pub(super) server_proof: String,
}

impl Challenge {
    pub(super) fn new(connect: Option<Box<Connect>>) -> Box<Self> {
        Box::new(Self { connect, scram: None })
    }

    /// Takes the client's next message. If that is not its last, this writes the answer.
    pub(super) async fn step(
        &mut self,
        auth: &Auth,
        connection: &mut Connection,
    ) -> Result<Option<Proven>, Fault> {
        if auth.method != Scram::NAME.as_bytes() {
            return Err(Fault::new(
                Reason::BAD_AUTHENTICATION_METHOD,
                "the only method is SCRAM-SHA-256",
            ));
        }
        let broker = &connection.broker;
        if let Some(scram) = &self.scram {
            let (vhost, user) = split_login(scram.login(), connection);
            let proven =
                broker.authenticate_proof(scram, &auth.data, connection.peer.locality).await;
            let identity = proven.clone().map(|(identity, _)| identity);
            connection
                .chronicle
                .logged_in(Credentials::Password { user, password: &[] }, &identity);
            let (identity, server_proof) =
                proven.map_err(|_| Fault::new(Reason::NOT_AUTHORIZED, "the login was refused"))?;
            return Ok(Some(Proven { identity, vhost, user: user.into(), server_proof }));
        }
        // A client may leave its first message until it is asked.
        let mut challenge = String::new();
        if !auth.data.is_empty() {
            let scram = self.scram.insert(Scram::begin(&auth.data)?);
            let user = split_login(scram.login(), connection).1.to_owned();
            challenge = broker.challenge(scram, &user).await;
        }
        put_auth(Reason::CONTINUE_AUTHENTICATION, &challenge, connection);
        Ok(None)
    }
}

pub(super) fn properties(data: &str) -> [Property<'_>; 2] {
    [
        Property::bytes(id::AUTH_METHOD, Scram::NAME.as_bytes()),
        Property::bytes(id::AUTH_DATA, data.as_bytes()),
    ]
}

pub(super) fn put_auth(reason: Reason, data: &str, connection: &mut Connection) {
    Reply::Auth { reason, properties: &properties(data) }
        .put(Version::V5, connection.output.bytes());
}
