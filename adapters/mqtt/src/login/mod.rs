//! From CONNECT to CONNACK.

mod challenge;
mod identify;

use std::time::Duration;

use warren_broker::{Identity, unique_name};
use warren_config::Mqtt;
use warren_message::mqtt::{MAX_VARINT, Property, id};
use warren_net::{Connection, Heartbeat};

use crate::codec::{Auth, Connect, Greeting, Reason, Reply, Version};
use crate::connection::Client;
use crate::deliver::{Encoder, Outbox};
use crate::fault::Fault;
use crate::publish::{self, RECEIVE_MAXIMUM, millis};
use crate::subscriptions::Subscriptions;
pub(crate) use challenge::Challenge;
use challenge::Proven;

impl Client {
    pub(crate) async fn greet(
        &mut self,
        greeting: Greeting,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let mut connect = match greeting {
            Greeting::Connect(connect) => connect,
            Greeting::UnknownLevel(level) => {
                self.stage = Stage::LoggingIn;
                return Err(Fault::new(
                    Reason::UNSUPPORTED_PROTOCOL_VERSION,
                    format_args!("unknown protocol level {level}"),
                ));
            }
            Greeting::Broken(violation) => {
                (self.stage, self.outbox.encoder.version) = (Stage::LoggingIn, Version::V5);
                return Err(violation.into());
            }
        };
        (self.stage, self.outbox.encoder.version) = (Stage::LoggingIn, connect.version);
        let protocol = match connect.version {
            Version::V3_1 => "{'MQTT',{3,1,0}}",
            Version::V3_1_1 => "{'MQTT',{3,1,1}}",
            Version::V5 => "{'MQTT',{5,0}}",
        };
        connection.chronicle.note_protocol(protocol, None);
        check_client_id(&connect, connection)?;
        if let Some(auth) = connect.auth.take() {
            self.challenge = Some(Challenge::new(Some(connect)));
            return self.take_auth(&auth, connection).await;
        }
        let (identity, vhost) = identify::identify(&connect, connection).await?;
        self.admit(&connect, (identity, &vhost), None, connection).await
    }

    pub(crate) async fn take_auth(
        &mut self,
        auth: &Auth,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let mut challenge = match (self.challenge.take(), auth.reason) {
            (Some(challenge), Reason::CONTINUE_AUTHENTICATION) => challenge,
            (None, Reason::REAUTHENTICATE)
                if self.stage == (Stage::Connected { by_challenge: true }) =>
            {
                Challenge::new(None)
            }
            _ => return Err(Fault::new(Reason::PROTOCOL_ERROR, "an AUTH packet is out of place")),
        };
        let Some(Proven { identity, vhost, user, server_proof }) =
            challenge.step(auth, connection).await?
        else {
            self.challenge = Some(challenge);
            return Ok(());
        };
        if let Some(connect) = &challenge.connect {
            return self.admit(connect, (identity, &vhost), Some(&server_proof), connection).await;
        } else if connection.session.as_ref().is_none_or(|it| it.user() != user) {
            return Err(Fault::new(Reason::NOT_AUTHORIZED, "a connection cannot change its user"));
        }
        challenge::put_auth(Reason::SUCCESS, &server_proof, connection);
        Ok(())
    }

    async fn admit(
        &mut self,
        connect: &Connect,
        (identity, vhost): (Identity, &str),
        server_proof: Option<&str>,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let broker = connection.broker.clone();
        let settings = &broker.config().mqtt;
        let refusal = match (broker.has_vhost(vhost), broker.may_enter(&identity, vhost)) {
            (false, _) => Reason::BAD_USER_NAME_OR_PASSWORD,
            (true, false) => Reason::NOT_AUTHORIZED,
            (true, true) => Reason::QUOTA_EXCEEDED,
        };
        let session = connection
            .open_session(identity, vhost)
            .await
            .map_err(|error| Fault::new(refusal, error))?;

        let assigned_id = connect.client_id.is_empty().then(|| unique_name("gen"));
        let client = (assigned_id.as_deref().unwrap_or(&connect.client_id), connect.clean_start);
        let expiry = capped_expiry(connect.session_expiry_seconds, settings);
        // Even with no limit set, the packet ids run out.
        let prefetch = Some(settings.prefetch).filter(|it| *it > 0);
        let window = prefetch.into_iter().chain(connect.receive_maximum).min().unwrap_or(u16::MAX);
        self.subscriptions = Subscriptions::new(window);
        let session_present =
            self.subscriptions.open(client, expiry.map(millis), session, settings).await?;
        self.outbox = Outbox::new(
            Encoder::new(connect, settings),
            window,
            self.subscriptions.lasts || session_present,
        );

        let keep_alive = capped_keep_alive(connect, settings);
        let mut properties = Vec::new();
        if connect.version == Version::V5 {
            let numbers = [
                (id::RECEIVE_MAXIMUM, Some(RECEIVE_MAXIMUM.into())),
                (
                    id::MAXIMUM_PACKET_SIZE,
                    Some(settings.max_packet_size_authenticated.min(MAX_VARINT) as u32),
                ),
                (id::TOPIC_ALIAS_MAXIMUM, Some(settings.topic_alias_maximum.into())),
                (id::SESSION_EXPIRY, expiry.filter(|_| expiry != connect.session_expiry_seconds)),
                (
                    id::SERVER_KEEP_ALIVE,
                    (keep_alive != connect.keep_alive_seconds).then_some(keep_alive.into()),
                ),
            ];
            properties.extend(
                numbers.into_iter().filter_map(|(id, number)| Some(Property::number(id, number?))),
            );
            properties.extend(
                assigned_id.iter().map(|it| Property::bytes(id::ASSIGNED_CLIENT_ID, it.as_bytes())),
            );
            properties.extend(server_proof.into_iter().flat_map(challenge::properties));
        }
        let Connection { session, output, .. } = connection;
        Reply::ConnAck { reason: Reason::SUCCESS, session_present, properties: &properties }
            .put(connect.version, output.bytes());
        if let Some(session) = session.as_mut().filter(|_| session_present) {
            self.outbox.resume(&self.subscriptions, session, output);
        }

        let expect_within =
            Some(Duration::from_secs(keep_alive.into()) * 3 / 2).filter(|it| !it.is_zero());
        connection.set_heartbeat(Heartbeat { expect_within, ..Heartbeat::default() });
        self.will = connect.will.as_ref().map(|will| publish::will(will, settings));
        self.will_delay_seconds = connect.will.as_ref().map_or(0, |will| will.delay_seconds);
        self.stage = Stage::Connected { by_challenge: server_proof.is_some() };
        Ok(())
    }
}

/// How far a connection has come, which decides how it is told of a fault.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    New,
    LoggingIn,
    Connected {
        by_challenge: bool,
    },
}

pub(crate) fn capped_expiry(seconds: Option<u32>, settings: &Mqtt) -> Option<u32> {
    seconds.into_iter().chain(settings.max_session_expiry_seconds).min()
}

/// Only version 5 can tell a client that it must keep to a shorter time.
fn capped_keep_alive(connect: &Connect, settings: &Mqtt) -> u16 {
    match settings.max_keep_alive_seconds.filter(|_| connect.version == Version::V5) {
        Some(limit) if !(1..=limit).contains(&connect.keep_alive_seconds) => limit,
        _ => connect.keep_alive_seconds,
    }
}

fn check_client_id(connect: &Connect, connection: &Connection) -> Result<(), Fault> {
    let field = connection.broker.config().mqtt.certificate_client_id;
    let certified =
        field.zip(connection.peer.certificate.as_ref()).and_then(|(field, it)| it.name(field));
    let why = match &*connect.client_id {
        id if certified.is_some_and(|certified| certified != id) => {
            "the client id is not the certificate's"
        }
        "" if !connect.clean_start && connect.version != Version::V5 => {
            "a persistent session needs a client id"
        }
        _ => return Ok(()),
    };
    Err(Fault::new(Reason::CLIENT_ID_NOT_VALID, why))
}
