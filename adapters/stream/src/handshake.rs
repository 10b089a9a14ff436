//! Opening a connection.

use std::time::Duration;

use warren_broker::{Identity, Locality, RABBITMQ_VERSION, VERSION};
use warren_net::sasl::{self, Claim, SaslError};
use warren_net::{Connection, Heartbeat, Output};

use crate::codec::{Code, FrameWriter, Refusal, Reply, key};

#[derive(Default)]
pub(crate) struct Handshake {
    /// The mechanism of the login, and who has logged in.
    login: Option<(String, Identity)>,
}

impl Handshake {
    pub(crate) fn introduce(reply: Reply, connection: &mut Connection) {
        reply.ok(connection.output.bytes()).pairs(&[
            ("cluster_name", connection.broker.cluster_name()),
            ("platform", "Rust"),
            ("product", "RabbitMQ"),
            ("version", RABBITMQ_VERSION),
            ("warren_product", "warren"),
            ("warren_version", VERSION),
        ]);
    }

    pub(crate) fn offer_mechanisms(reply: Reply, connection: &mut Connection) {
        let offered: Vec<_> = sasl::offered(connection).collect();
        reply.ok(connection.output.bytes()).list(&offered, |frame, it| frame.text(it.name()));
    }

    /// On an open connection, this is a client renewing its secret.
    pub(crate) async fn log_in(
        &mut self,
        mechanism: &str,
        response: &[u8],
        reply: Reply,
        connection: &mut Connection,
    ) -> Result<(), Refusal> {
        if self.login.as_ref().is_some_and(|(first, _)| first != mechanism) {
            return Err(Code::CannotChangeMechanism.into());
        }
        let claim = Claim::parse(mechanism.as_bytes(), response, connection);
        let claim = claim.map_err(|error| match error {
            SaslError::UnknownMechanism => Code::UnknownMechanism,
            SaslError::Malformed => Code::SaslError,
        })?;
        let identity = connection.authenticate(claim.credentials()).await;
        let identity = identity.map_err(|_| Code::AuthenticationFailed)?;
        if connection.session.as_ref().is_some_and(|session| session.user() != identity.user()) {
            return Err(Code::CannotChangeUser.into());
        }
        self.login = Some((mechanism.into(), identity));
        reply.ok(connection.output.bytes());
        if connection.session.is_none() {
            let offer = &connection.broker.config().stream;
            let mut tune = FrameWriter::new(connection.output.bytes(), key::TUNE);
            tune.u32(offer.frame_max).u32(offer.heartbeat_seconds.into());
        }
        Ok(())
    }

    /// RabbitMQ gives up after between two and three intervals of silence.
    pub(crate) fn tune(heartbeat_seconds: u32, connection: &mut Connection) {
        let half =
            (heartbeat_seconds > 0).then(|| Duration::from_secs(heartbeat_seconds.into()) / 2);
        let expect_within = half.map(|half| half * 5);
        connection.set_heartbeat(Heartbeat { send_after: half, expect_within, ping_after: None });
    }

    pub(crate) async fn open(
        &self,
        vhost: &str,
        reply: Reply,
        connection: &mut Connection,
    ) -> Result<(), Refusal> {
        let (_, identity) = self.login.clone().ok_or(Code::AccessRefused)?;
        let opened = connection.open_session(identity, vhost).await;
        opened.map_err(|error| Refusal { code: Code::VhostRefused, cause: Some(error.text) })?;
        let (host, port) = advertised_address(connection);
        let properties = [("advertised_host", &*host), ("advertised_port", &port.to_string())];
        reply.ok(connection.output.bytes()).pairs(&properties);
        Ok(())
    }

    pub(crate) fn list_commands(reply: Reply, output: &mut Output) {
        let keys: Vec<_> = (key::DECLARE_PUBLISHER..=key::DELETE_SUPER_STREAM).collect();
        reply
            .ok(output.bytes())
            .list(&keys, |frame, it| frame.u16(*it).u16(1).u16(key::max_version(*it)));
    }
}

/// Where this client should connect to reach this node. The listener may be on loopback alone, so a
/// local client is not sent to the machine's name.
pub(crate) fn advertised_address(connection: &Connection) -> (String, u16) {
    let (config, peer) = (connection.broker.config(), &connection.peer);
    let (plain, tls) = (&config.stream.advertised, &config.stream.advertised_tls);
    let own = if connection.has_tls { tls } else { plain };
    let host = own.host.as_deref().or(plain.host.as_deref()).unwrap_or(match peer.locality {
        Locality::Local => "localhost",
        Locality::Remote => config.node_name.rsplit('@').next().unwrap_or_default(),
    });
    (host.into(), own.port.unwrap_or(peer.server_port))
}
