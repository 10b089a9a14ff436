//! Each protocol's settings.

use std::fmt;
use std::time::Duration;

use crate::access::HIDDEN;
use crate::{CertificateField, KIB, Listen, MIB, QueueType};

/// AMQP settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Amqp {
    /// Where and how to listen.
    pub listen: Listen,
    /// The heartbeat timeout offered to clients; 0 offers none.
    pub heartbeat_seconds: u16,
    /// The largest frame offered to clients, in bytes; 0 means no limit.
    pub frame_max: u32,
    /// The most channels on one connection; 0 means no limit.
    pub channel_max: u16,
    /// The most AMQP 1.0 sessions on one connection, from 1 to 65,536.
    pub session_max: u32,
    /// The most links in one of those sessions, at least 1.
    pub link_max: u32,
}

/// MQTT settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mqtt {
    /// Where and how to listen.
    pub listen: Listen,
    /// The vhost of a client that names none.
    pub vhost: String,
    /// The topic exchange that MQTT topics map onto.
    pub exchange: String,
    /// The most unacknowledged QoS 1 and 2 messages sent to one client.
    pub prefetch: u16,
    /// Whether a client may connect with no credentials.
    pub allow_anonymous: bool,
    /// Whether a client with no credentials is the user that its certificate names.
    pub certificate_login: bool,
    /// Where a certificate names the only client id that its holder may use, if anywhere.
    pub certificate_client_id: Option<CertificateField>,
    /// The largest packet before login, in bytes.
    pub max_packet_size_unauthenticated: usize,
    /// The largest packet after login, in bytes.
    pub max_packet_size_authenticated: usize,
    /// The longest that a session outlasts its connection, if there is a limit.
    pub max_session_expiry_seconds: Option<u32>,
    /// The longest keep-alive of an MQTT 5 client, if there is a limit.
    pub max_keep_alive_seconds: Option<u16>,
    /// How many topic aliases a connection may have in each direction.
    pub topic_alias_maximum: u16,
    /// The type of the queues that hold QoS 1 and 2 messages beyond a connection.
    pub durable_queue_type: QueueType,
    /// Whether a client is disconnected when it publishes or subscribes without permission.
    pub disconnect_on_unauthorized: bool,
    /// Whether the retain flag takes effect.
    pub retains: bool,
    /// Whether the dot in a Sparkplug namespace is written `___` in routing keys.
    pub sparkplug: bool,
}

/// Settings of MQTT or AMQP 1.0 over WebSocket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebTunnel {
    /// Where and how to listen.
    pub listen: Listen,
    /// The HTTP path of the WebSocket.
    pub path: String,
    /// The allow-list of web origins; empty if none was configured.
    pub allow_origins: Vec<String>,
}

/// STOMP settings.
#[derive(Clone, PartialEq, Eq)]
pub struct Stomp {
    /// Where and how to listen.
    pub listen: Listen,
    /// The vhost of a client that names none.
    pub default_vhost: String,
    /// The user and password of a client that gives none, if configured.
    pub default_login: Option<(String, String)>,
    /// Whether a client with no login is the user that its certificate names.
    pub certificate_login: bool,
    /// The largest frame, in bytes.
    pub max_frame_size: usize,
    /// The exchange behind `/topic`.
    pub topic_exchange: String,
    /// Whether a NACK requeues unless it says otherwise.
    pub nack_requeues: bool,
    /// Whether a client over TCP may leave out CONNECT.
    pub implicit_connect: bool,
    /// Whether CONNECTED leaves out the server's name and version.
    pub hide_server_info: bool,
    /// The time to log in, if it is not `handshake_timeout`.
    pub login_timeout: Option<Duration>,
}

/// Settings of STOMP over WebSocket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebStomp {
    /// Where and how to listen.
    pub listen: Listen,
    /// The HTTP path of the WebSocket.
    pub path: String,
    /// Whether frames go out as binary messages, rather than text.
    pub binary_frames: bool,
    /// Whether the login is that of the HTTP request, rather than that of CONNECT.
    pub use_http_auth: bool,
    /// How many clients may be logged in.
    pub max_connections: Option<u64>,
    /// The largest WebSocket message in bytes, if it is not derived from the largest STOMP frame.
    pub max_message_size: Option<usize>,
    /// How long a client may be silent, whatever its heart-beats.
    pub idle_timeout: Option<Duration>,
    /// The allow-list of web origins; empty if none was configured.
    pub allow_origins: Vec<String>,
}

/// Settings of the stream protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    /// Where and how to listen.
    pub listen: Listen,
    /// The heartbeat timeout offered to clients; 0 offers none.
    pub heartbeat_seconds: u16,
    /// The largest frame offered to clients, in bytes; 0 means no limit.
    pub frame_max: u32,
    /// Where clients are told to connect.
    pub advertised: Advertised,
    /// The same, for clients with TLS.
    pub advertised_tls: Advertised,
}

/// An address that clients are told, as far as it is configured.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Advertised {
    pub host: Option<String>,
    pub port: Option<u16>,
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            listen: Listen::default(),
            heartbeat_seconds: 60,
            frame_max: MIB as u32,
            advertised: Advertised::default(),
            advertised_tls: Advertised::default(),
        }
    }
}

impl Default for Amqp {
    fn default() -> Self {
        Self {
            listen: Listen::default(),
            heartbeat_seconds: 60,
            frame_max: 131_072,
            channel_max: 2047,
            session_max: 64,
            link_max: 256,
        }
    }
}

impl Default for Mqtt {
    fn default() -> Self {
        Self {
            listen: Listen::default(),
            vhost: "/".into(),
            exchange: "amq.topic".into(),
            prefetch: 10,
            allow_anonymous: true,
            certificate_login: false,
            certificate_client_id: None,
            max_packet_size_unauthenticated: 64 * KIB,
            max_packet_size_authenticated: 16 * MIB,
            max_session_expiry_seconds: None,
            max_keep_alive_seconds: None,
            topic_alias_maximum: 16,
            durable_queue_type: QueueType::Classic,
            disconnect_on_unauthorized: true,
            retains: true,
            sparkplug: false,
        }
    }
}

impl Default for WebTunnel {
    fn default() -> Self {
        Self { listen: Listen::default(), path: "/ws".into(), allow_origins: Vec::new() }
    }
}

impl Default for Stomp {
    fn default() -> Self {
        Self {
            listen: Listen::default(),
            default_vhost: "/".into(),
            default_login: None,
            certificate_login: false,
            max_frame_size: 4 * MIB,
            topic_exchange: "amq.topic".into(),
            nack_requeues: true,
            implicit_connect: false,
            hide_server_info: false,
            login_timeout: None,
        }
    }
}

impl Default for WebStomp {
    fn default() -> Self {
        Self {
            listen: Listen::default(),
            path: "/ws".into(),
            binary_frames: false,
            use_http_auth: false,
            max_connections: None,
            max_message_size: None,
            idle_timeout: None,
            allow_origins: Vec::new(),
        }
    }
}

impl fmt::Debug for Stomp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stomp")
            .field("listen", &self.listen)
            .field("default_vhost", &self.default_vhost)
            .field("default_login", &self.default_login.as_ref().map(|(user, _)| (user, HIDDEN)))
            .field("certificate_login", &self.certificate_login)
            .field("max_frame_size", &self.max_frame_size)
            .field("topic_exchange", &self.topic_exchange)
            .field("nack_requeues", &self.nack_requeues)
            .field("implicit_connect", &self.implicit_connect)
            .field("hide_server_info", &self.hide_server_info)
            .field("login_timeout", &self.login_timeout)
            .finish()
    }
}
