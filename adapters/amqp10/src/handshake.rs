//! From the protocol header through SASL to the open frames.

use std::time::Duration;

use fe2o3_amqp_types::performatives::Open;
use fe2o3_amqp_types::primitives::{Array, Symbol};
use fe2o3_amqp_types::sasl::{SaslInit, SaslMechanisms, SaslResponse};
use warren_broker::{Broker, Identity, RABBITMQ_VERSION, VERSION};
use warren_config::Config;
use warren_message::amqp10::Value;
use warren_message::convert::amqp10::map_as_table;
use warren_message::table::TableBuf;
use warren_net::sasl::{self, Claim, Mechanism};
use warren_net::{Connection, Heartbeat, ProtocolHeader};

use crate::codec::{self, AMQP_HEADER, Kind, SASL_HEADER, code, put_frame};
use crate::connection::Client;
use crate::fault::{FRAME_TOO_SMALL, Fault, NOT_ALLOWED, UNAUTHORIZED};

/// The specification's least `max-frame-size`.
const MIN_FRAME_MAX: usize = 512;

/// Enough for a login with a long token.
const HANDSHAKE_FRAME_MAX: usize = 64 << 10;

/// What a frame may hold beyond the largest message, if `frame_max` is unlimited.
const UNLIMITED_FRAME_SLACK: usize = 128 << 10;

const MIN_IDLE_TIMEOUT_MS: u32 = 100;
const CAPABILITIES: [&str; 2] = ["LINK_PAIR_V1_0", "ANONYMOUS-RELAY"];
const SASL_OK: u8 = 0;
const SASL_REFUSED: u8 = 1;

/// What the connection waits for.
#[derive(Default)]
pub(crate) enum Phase {
    #[default]
    SaslHeader,
    SaslInit,
    /// To the challenge for this mechanism.
    SaslResponse(Symbol),
    AmqpHeader(Identity),
    Open(Identity),
    Running,
    /// The broker has closed it, and discards all until the client agrees.
    Close,
}

/// What the two sides have agreed on.
pub(crate) struct Terms {
    pub(crate) incoming_frame_max: usize,
    pub(crate) outgoing_frame_max: usize,
    pub(crate) channel_max: u16,
}

impl Default for Terms {
    fn default() -> Self {
        let incoming_frame_max = HANDSHAKE_FRAME_MAX;
        Self { incoming_frame_max, outgoing_frame_max: MIN_FRAME_MAX, channel_max: 0 }
    }
}

/// Room for the largest message in one piece.
pub(crate) fn largest_frame(config: &Config) -> usize {
    config.max_message_size + UNLIMITED_FRAME_SLACK
}

impl Client {
    /// A client that sends another header than the one that is due is told which that is.
    pub(crate) fn take_header(&mut self, header: &ProtocolHeader, connection: &mut Connection) {
        let (due, next) = match std::mem::take(&mut self.phase) {
            Phase::AmqpHeader(identity) => (AMQP_HEADER, Phase::Open(identity)),
            _ => (SASL_HEADER, Phase::SaslInit),
        };
        connection.output.bytes().extend_from_slice(due);
        // Clients over WebSocket expect a header in a message of its own.
        connection.output.end_frame();
        if header != due {
            let (header, due) = (header.escape_ascii(), due.escape_ascii());
            connection.log_fault(format_args!("expected the header \"{due}\", not \"{header}\""));
            return connection.close();
        }
        if matches!(next, Phase::SaslInit) {
            let names = sasl::offered(connection).map(|it| it.name().into()).collect();
            let offer = SaslMechanisms { sasl_server_mechanisms: Array(names) };
            codec::put_performative(connection.output.bytes(), Kind::Sasl, 0, &offer);
        }
        self.phase = next;
    }

    pub(crate) async fn shake_hands(
        &mut self,
        body: &[u8],
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let (mechanism, response) = match &self.phase {
            Phase::Open(identity) => {
                return self.open(identity.clone(), body, connection).await;
            }
            Phase::SaslResponse(mechanism) => {
                (mechanism.clone(), Some(codec::decode::<SaslResponse>(body)?.response))
            }
            _ => codec::decode(body).map(|it: SaslInit| (it.mechanism, it.initial_response))?,
        };
        if response.is_none() && mechanism.as_str() == Mechanism::Plain.name() {
            self.phase = Phase::SaslResponse(mechanism);
            put_sasl(connection, code::SASL_CHALLENGE, Value::Binary(&[]));
            return Ok(());
        }
        let claim = Claim::parse(mechanism.as_bytes(), &response.unwrap_or_default(), connection);
        let Ok(claim) = claim else {
            put_sasl(connection, code::SASL_OUTCOME, Value::U8(SASL_REFUSED));
            let text = format_args!("no login by the mechanism '{}'", mechanism.as_str());
            return Err(UNAUTHORIZED.because(text));
        };
        connection.chronicle.note_protocol("{1,0}", Some(mechanism.as_bytes()));
        let identity = connection.authenticate(claim.credentials()).await;
        let outcome = if identity.is_ok() { SASL_OK } else { SASL_REFUSED };
        put_sasl(connection, code::SASL_OUTCOME, Value::U8(outcome));
        match identity {
            Ok(identity) => self.phase = Phase::AmqpHeader(identity),
            Err(_) => connection.close(),
        }
        Ok(())
    }

    /// The broker's open must come first even if it has only a close to say.
    pub(crate) fn put_open(&mut self, asked_channel_max: u16, connection: &mut Connection) {
        let config = connection.broker.config();
        let frame_max = Some(config.amqp.frame_max as usize).filter(|bytes| *bytes > 0);
        self.terms.incoming_frame_max = frame_max.unwrap_or(largest_frame(config));
        self.terms.channel_max = asked_channel_max.min((config.amqp.session_max - 1) as u16);
        let open = Open {
            container_id: connection.broker.cluster_name().into(),
            hostname: None,
            max_frame_size: (self.terms.incoming_frame_max as u32).into(),
            channel_max: self.terms.channel_max.into(),
            // The specification advises half of the true limit.
            idle_time_out: Some(u32::from(config.amqp.heartbeat_seconds) * 500),
            outgoing_locales: None,
            incoming_locales: None,
            offered_capabilities: Some(Array(CAPABILITIES.map(Symbol::from).into())),
            desired_capabilities: None,
            properties: Some(server_properties(&connection.broker)),
        };
        codec::put_performative(connection.output.bytes(), Kind::Amqp, 0, &open);
        self.phase = Phase::Running;
    }

    async fn open(
        &mut self,
        identity: Identity,
        body: &[u8],
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let open: Open = codec::decode(body)?;
        self.put_open(open.channel_max.0, connection);
        connection.chronicle.note_client(client_properties(body).as_table());
        self.terms.outgoing_frame_max = open.max_frame_size.0 as usize;
        let idle_ms = open.idle_time_out.filter(|it| *it > 0);
        if self.terms.outgoing_frame_max < MIN_FRAME_MAX {
            let text = format_args!("max-frame-size is less than {MIN_FRAME_MAX} bytes");
            return Err(FRAME_TOO_SMALL.because(text));
        } else if idle_ms.is_some_and(|it| it < MIN_IDLE_TIMEOUT_MS) {
            let text = format_args!("idle-time-out is less than {MIN_IDLE_TIMEOUT_MS} ms");
            return Err(NOT_ALLOWED.because(text));
        }
        let broker = connection.broker.clone();
        let vhost = open.hostname.as_deref().and_then(|it| it.strip_prefix("vhost:"));
        let vhost = vhost.unwrap_or(&broker.config().access.default_vhost);
        connection.open_session(identity, vhost).await?;
        let limit = Some(broker.config().amqp.heartbeat_seconds).filter(|it| *it > 0);
        let limit = limit.map(|seconds| Duration::from_secs(seconds.into()));
        connection.set_heartbeat(Heartbeat {
            send_after: idle_ms.map(|it| Duration::from_millis(it.into()) / 2),
            expect_within: limit,
            ping_after: limit.map(|it| it / 2),
        });
        Ok(())
    }
}

fn client_properties(mut open: &[u8]) -> TableBuf {
    const PROPERTIES_FIELD: usize = 9;
    let (_, fields) = codec::performative(&mut open).unwrap_or_default();
    map_as_table(codec::map_at(fields, PROPERTIES_FIELD))
}

fn put_sasl(connection: &mut Connection, code: u8, field: Value<'_>) {
    put_frame(connection.output.bytes(), Kind::Sasl, 0, |body| {
        body.described(code).fields(&[field])
    });
    connection.output.end_frame();
}

fn server_properties(broker: &Broker) -> fe2o3_amqp_types::definitions::Fields {
    let properties = [
        ("node", &*broker.config().node_name),
        ("cluster_name", broker.cluster_name()),
        ("platform", "Rust"),
        ("product", "RabbitMQ"),
        ("version", RABBITMQ_VERSION),
        ("warren_product", "warren"),
        ("warren_version", VERSION),
    ];
    properties.into_iter().map(|(name, text)| (name.into(), text.into())).collect()
}
