//! Channel zero: opening the connection, and closing it.

use std::time::Duration;

use warren_broker::{Broker, Identity, RABBITMQ_VERSION, VERSION};
use warren_message::table::{Table, TableBuf, Value};
use warren_net::sasl::{self, Claim, Mechanism, SaslError};
use warren_net::{Connection, Heartbeat};

use crate::codec::{Method, PROTOCOL_HEADER, Reply};
use crate::connection::Client;
use crate::fault::{ACCESS_REFUSED, COMMAND_INVALID, Fault, NOT_ALLOWED, SYNTAX_ERROR};

/// The specification's least `frame_max`. RabbitMQ wants twice this, which old clients do not offer.
const MIN_FRAME_MAX: u32 = 4096;

/// Enough for a login with a long token.
const HANDSHAKE_FRAME_MAX: usize = 64 << 10;

/// What a frame may hold beyond the largest message, if `frame_max` is unlimited.
const UNLIMITED_FRAME_SLACK: usize = 128 << 10;

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

/// What the connection waits for.
#[derive(Default)]
pub(crate) enum Phase {
    #[default]
    ProtocolHeader,
    StartOk,
    TuneOk(Identity),
    Open(Identity),
    Running,
    /// The server has closed it, and discards all until the client agrees.
    CloseOk,
}

/// What the two sides have agreed on.
pub(crate) struct Terms {
    pub(crate) frame_max: usize,
    pub(crate) channel_max: u16,
    pub(crate) wants_cancel_notices: bool,
    pub(crate) wants_blocked_notices: bool,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            frame_max: HANDSHAKE_FRAME_MAX,
            channel_max: 0,
            wants_cancel_notices: false,
            wants_blocked_notices: false,
        }
    }
}

impl Client {
    pub(crate) fn take_protocol_header(&mut self, header: &[u8; 8], connection: &mut Connection) {
        // As RabbitMQ does, this takes the headers of 0-9 and 0-8 for 0-9-1's.
        if header == PROTOCOL_HEADER
            || matches!(
                header,
                b"AMQP\x01\x01\0\x09" | b"AMQP\x01\x01\x08\0" | b"AMQP\x01\x01\x09\x01"
            )
        {
            let properties = server_properties(&connection.broker);
            let mechanisms: Vec<_> = sasl::offered(connection).map(Mechanism::name).collect();
            Reply::Start { properties: properties.as_table(), mechanisms: &mechanisms.join(" ") }
                .put(&mut connection.output, 0);
            self.phase = Phase::StartOk;
        } else {
            connection.log_fault(format_args!("not AMQP 0-9-1: \"{}\"", header.escape_ascii()));
            connection.output.bytes().extend_from_slice(PROTOCOL_HEADER);
            connection.close();
        }
    }

    pub(crate) async fn handle_on_connection(
        &mut self,
        method: Method<'_>,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        match (method, &self.phase) {
            (Method::StartOk { properties, mechanism, response }, Phase::StartOk) => {
                self.terms.wants_cancel_notices =
                    has_capability(properties, "consumer_cancel_notify");
                self.terms.wants_blocked_notices = has_capability(properties, "connection.blocked");
                connection.chronicle.note_protocol("{0,9,1}", Some(mechanism));
                connection.chronicle.note_client(properties);
                self.phase = Phase::TuneOk(log_in(mechanism, response, connection).await?);
                let offer = &connection.broker.config().amqp;
                let (channel_max, frame_max, heartbeat_seconds) =
                    (offer.channel_max, offer.frame_max, offer.heartbeat_seconds);
                Reply::Tune { channel_max, frame_max, heartbeat_seconds }
                    .put(&mut connection.output, 0);
            }
            (
                Method::TuneOk { channel_max, frame_max, heartbeat_seconds },
                Phase::TuneOk(identity),
            ) => {
                let config = connection.broker.config();
                let channel_max =
                    agree("channel_max", channel_max.into(), 1, config.amqp.channel_max.into())?;
                let frame_max =
                    agree("frame_max", frame_max, MIN_FRAME_MAX, config.amqp.frame_max)?;
                let largest_frame = config.max_message_size + UNLIMITED_FRAME_SLACK;
                self.terms.channel_max = channel_max.try_into().unwrap_or(u16::MAX);
                self.terms.frame_max = largest_frame.min(frame_max as usize);
                self.phase = Phase::Open(identity.clone());
                connection.chronicle.note_term("channel_max", self.terms.channel_max.into());
                connection.chronicle.note_term("frame_max", frame_max);
                connection.chronicle.note_term("timeout", heartbeat_seconds.into());
                connection.set_heartbeat(heartbeat(heartbeat_seconds));
            }
            (Method::ConnectionOpen { vhost }, Phase::Open(identity)) => {
                connection.open_session(identity.clone(), vhost).await?.enforce_consumer_timeout();
                self.phase = Phase::Running;
                Reply::ConnectionOpenOk.put(&mut connection.output, 0);
            }
            // A password is checked only at login, so there is nothing to renew.
            (Method::UpdateSecret, Phase::Running) => {
                Reply::UpdateSecretOk.put(&mut connection.output, 0)
            }
            (Method::ConnectionClose, _) => {
                Reply::ConnectionCloseOk.put(&mut connection.output, 0);
                // The client hangs up first, or it may report our end of file as a fault.
                let is_mutual = matches!(self.phase, Phase::CloseOk);
                if is_mutual { connection.close() } else { self.stop_serving(connection) }
            }
            _ => return Err(COMMAND_INVALID.because("unexpected method on channel 0")),
        }
        Ok(())
    }
}

fn server_properties(broker: &Broker) -> TableBuf {
    let capabilities = CAPABILITIES
        .iter()
        .fold(TableBuf::default(), |table, name| table.with(name, Value::Bool(true)));
    TableBuf::default()
        .with("capabilities", Value::Table(capabilities.as_table()))
        .with("cluster_name", broker.cluster_name())
        .with("copyright", "Copyright (c) the warren authors")
        .with(
            "information",
            "warren, a broker that stands in for RabbitMQ. Licensed under the MIT licence.",
        )
        .with("platform", "Rust")
        .with("product", "RabbitMQ")
        .with("version", RABBITMQ_VERSION)
        .with("warren_product", "warren")
        .with("warren_version", VERSION)
}

fn has_capability(properties: Table<'_>, name: &str) -> bool {
    matches!(properties.get("capabilities"), Some(Value::Table(all)) if all.get(name) == Some(Value::Bool(true)))
}

async fn log_in(
    mechanism: &[u8],
    response: &[u8],
    connection: &Connection,
) -> Result<Identity, Fault> {
    let name = Value::Text(mechanism);
    let claim = Claim::parse(mechanism, response, connection).map_err(|error| match error {
        SaslError::UnknownMechanism => {
            COMMAND_INVALID.because(format_args!("unknown authentication mechanism '{name}'"))
        }
        SaslError::Malformed => {
            SYNTAX_ERROR.because(format_args!("the {name} response is invalid"))
        }
    })?;
    connection.authenticate(claim.credentials()).await.map_err(|_| {
        ACCESS_REFUSED.because(format_args!(
            "Login was refused using authentication mechanism {name}. For details see the broker logfile."
        ))
    })
}

/// Zero is no limit from the server, and no preference from the client.
fn agree(name: &str, asked: u32, least: u32, offered: u32) -> Result<u32, Fault> {
    let most = if offered == 0 { u32::MAX } else { offered };
    let refuse = |than, bound| {
        Err(NOT_ALLOWED
            .because(format_args!("negotiated {name} = {asked} is {than} allowed value ({bound})")))
    };
    match asked {
        0 => Ok(most),
        _ if asked < least => refuse("lower than the minimum", least),
        _ if asked > most => refuse("higher than the maximum", most),
        _ => Ok(asked),
    }
}

/// RabbitMQ gives up after between two and three intervals of silence.
fn heartbeat(seconds: u16) -> Heartbeat {
    let half = (seconds > 0).then(|| Duration::from_secs(seconds.into()) / 2);
    Heartbeat { send_after: half, expect_within: half.map(|half| half * 5), ping_after: None }
}
