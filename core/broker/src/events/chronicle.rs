//! A connection's events, from its login to its end.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use warren_message::table::{Table, Value};

use super::Fields;
use crate::{Broker, ChannelId, Credentials, Identity, Result, Session};

/// What a connection keeps for its events: one word, until it is active while they are wanted.
/// Dropping it tells of the connection's end.
#[derive(Default)]
pub struct Chronicle(Option<Box<Record>>);

struct Record {
    broker: Arc<Broker>,
    name: String,
    /// What both the login and the opening show.
    link: Fields,
    /// What only the opening shows.
    terms: Fields,
    /// What both the opening and the end show.
    identity: Fields,
    is_open: bool,
}

impl Chronicle {
    /// Starts the record once events are wanted, which may be long after the login.
    /// `local` gives the broker's end of the connection, and whether it has TLS.
    #[inline]
    pub fn follow(
        &mut self,
        broker: &Arc<Broker>,
        session: Option<&Session>,
        peer: impl Into<SocketAddr>,
        local: impl FnOnce() -> Option<(SocketAddr, bool)>,
    ) {
        if self.0.is_none() && broker.events.are_wanted() {
            self.0 = local().map(|local| Record::start(broker, session, peer.into(), local));
        }
    }

    /// Notes the protocol, as RabbitMQ prints it, and the login's mechanism if it has a name.
    pub fn note_protocol(&mut self, protocol: &str, mechanism: Option<&[u8]>) {
        let Some(Record { link, .. }) = self.0.as_deref_mut() else { return };
        amend(link, |it| it.text("protocol", protocol));
        if let Some(name) = mechanism {
            amend(link, |it| it.text("auth_mechanism", &String::from_utf8_lossy(name)));
        }
    }

    /// Notes what the client says of itself.
    pub fn note_client(&mut self, properties: Table<'_>) {
        let Some(Record { identity, .. }) = self.0.as_deref_mut() else { return };
        amend(identity, |it| it.terms("client_properties", properties));
        if let Some(name) = properties.get("connection_name").and_then(Value::as_str) {
            amend(identity, |it| it.text("user_provided_name", name));
        }
    }

    /// Notes a number that the two sides have agreed on.
    pub fn note_term(&mut self, name: &str, value: u32) {
        if let Some(record) = &mut self.0 {
            amend(&mut record.terms, |it| it.number(name, value));
        }
    }

    /// Tells how a login went.
    pub fn logged_in(&self, credentials: Credentials<'_>, outcome: &Result<Identity>) {
        let Some(Record { broker, name, link, .. }) = self.0.as_deref() else { return };
        let attempt = |it: Fields, user: &str| {
            let it = it.text("name", user).text("connection_name", name);
            it.text("connection_type", "network").and(link)
        };
        let claimed = match credentials {
            Credentials::Password { user, .. } | Credentials::Certificate { user: Some(user) } => {
                user
            }
            _ => "",
        };
        match outcome {
            Ok(Identity { account }) => {
                broker.announce("user.authentication.success", |it| attempt(it, &account.name))
            }
            Err(error) => broker.announce("user.authentication.failure", |it| {
                attempt(it, claimed).text("error", &error.text)
            }),
        }
    }

    /// Tells that the connection has entered its vhost.
    pub fn opened(&mut self, session: &Session) {
        let Some(record) = self.0.as_deref_mut() else { return };
        record.open(session);
        let Record { broker, link, terms, identity, .. } = record;
        broker.announce("connection.created", |it| {
            let it = it.text("type", "network").number("connected_at", broker.now_ms());
            it.and(identity).and(link).and(terms).by(session.user())
        });
    }

    /// Tells of a channel that the client calls `number`. The session tells of its end.
    pub fn channel_opened(&self, session: &mut Session, channel: ChannelId, number: u16) {
        if let Some(record) = &self.0 {
            session.announce_channel(channel, number, &record.name);
        }
    }
}

impl Record {
    #[cold]
    fn start(
        broker: &Arc<Broker>,
        session: Option<&Session>,
        peer: SocketAddr,
        (local, is_tls): (SocketAddr, bool),
    ) -> Box<Self> {
        let local = SocketAddr::new(local.ip().to_canonical(), local.port());
        let link = Fields::default()
            .text("host", &address_term(local.ip()))
            .number("port", local.port())
            .text("peer_host", &address_term(peer.ip()))
            .number("peer_port", peer.port())
            .flag("ssl", is_tls);
        let (broker, name) = (broker.clone(), format!("{peer} -> {local}"));
        let (terms, identity) = Default::default();
        let mut record = Box::new(Self { broker, name, link, terms, identity, is_open: false });
        session.inspect(|session| record.open(session));
        record
    }

    fn open(&mut self, session: &Session) {
        self.is_open = true;
        amend(&mut self.identity, |it| {
            it.object(session.vhost(), &self.name)
                .text("user", session.user())
                .text("pid", &session.pid(None))
                .text("node", &self.broker.config.node_name)
        });
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.is_open {
            self.broker.announce("connection.closed", |it| it.and(&self.identity));
        }
    }
}

fn amend(fields: &mut Fields, add: impl FnOnce(Fields) -> Fields) {
    *fields = add(std::mem::take(fields));
}

/// RabbitMQ prints an address as the tuple that it is in Erlang.
fn address_term(address: IpAddr) -> String {
    let parts = match address {
        IpAddr::V4(address) => address.octets().map(|it| it.to_string()).join(","),
        IpAddr::V6(address) => address.segments().map(|it| it.to_string()).join(","),
    };
    format!("{{{parts}}}")
}

const _: () = assert!(size_of::<Chronicle>() == size_of::<usize>());
