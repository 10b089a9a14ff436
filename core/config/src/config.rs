//! The settings of one node.

use std::path::PathBuf;
use std::time::Duration;

use crate::environment::node_name;
use crate::{
    Access, Alarms, Amqp, DefaultPolicy, MIB, Mqtt, NodeLimits, Queues, Stomp, Stream, Tls,
    VhostDefault, WebStomp, WebTunnel,
};

/// Every setting of a node. Its `Debug` output holds no password.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// One line for each setting that was read and has no effect, for the caller to log.
    pub warnings: Vec<String>,
    /// The `rabbitmq.conf` files that were read, in order.
    pub files: Vec<PathBuf>,
    /// The node's name, as `name@host`.
    pub node_name: String,
    /// The cluster's name, if configured.
    pub cluster_name: Option<String>,
    /// The descriptor limit to ask for, if configured.
    pub max_open_files: Option<u64>,
    /// How many threads serve connections, if configured.
    pub worker_threads: Option<usize>,
    /// The names in the `enabled_plugins` file, if there is one.
    pub enabled_plugins: Option<Vec<String>>,
    /// The least severe level that is logged.
    pub log_level: LogLevel,
    /// The definitions file or directory to load at boot.
    pub definitions: Option<PathBuf>,
    /// How long a new connection has to log in.
    pub handshake_timeout: Duration,
    /// The largest message body, in bytes.
    pub max_message_size: usize,
    /// How long a delivery may stay unacknowledged; `None` is for ever.
    pub consumer_timeout: Option<Duration>,
    /// The settings that hold for every queue.
    pub queues: Queues,
    /// How many of each thing the node may have.
    pub limits: NodeLimits,
    /// When the memory and disk alarms go off.
    pub alarms: Alarms,
    /// Whether exchanges of type `x-local-random` may be declared.
    pub local_random_enabled: bool,
    /// The vhost of the event exchange, if not the default vhost.
    pub event_vhost: Option<String>,
    /// Limits for new vhosts, in order of id. The first that matches applies.
    pub vhost_defaults: Vec<VhostDefault>,
    /// Operator policies for new vhosts, in order of id. All that match apply.
    pub default_policies: Vec<DefaultPolicy>,
    /// Login rules and the first user.
    pub access: Access,
    /// TLS, for every listener that has no settings of its own.
    pub tls: Tls,
    /// The message store.
    pub storage: Storage,
    /// AMQP.
    pub amqp: Amqp,
    /// MQTT.
    pub mqtt: Mqtt,
    /// AMQP 1.0 over WebSocket.
    pub web_amqp: WebTunnel,
    /// MQTT over WebSocket.
    pub web_mqtt: WebTunnel,
    /// STOMP.
    pub stomp: Stomp,
    /// STOMP over WebSocket.
    pub web_stomp: WebStomp,
    /// The stream protocol.
    pub stream: Stream,
}

/// The least severe level that is logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    /// Everything.
    Debug,
    /// Normal events.
    Info,
    /// Trouble that the broker works around.
    Warning,
    /// Failures.
    Error,
    /// Nothing.
    None,
}

/// Settings of the message store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    /// Whether a confirm waits for the message's `fdatasync`.
    pub sync_before_confirm: bool,
    /// The size at which the write-ahead log rolls over.
    pub log_file_bytes: u64,
    /// Memory for queued messages before they spill to disk.
    pub message_cache_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            warnings: Vec::new(),
            files: Vec::new(),
            node_name: node_name("rabbit"),
            cluster_name: None,
            max_open_files: None,
            worker_threads: None,
            enabled_plugins: None,
            log_level: LogLevel::Info,
            definitions: None,
            handshake_timeout: Duration::from_secs(10),
            max_message_size: 16 * MIB,
            consumer_timeout: Some(Duration::from_secs(30 * 60)),
            queues: Queues::default(),
            limits: NodeLimits::default(),
            alarms: Alarms::default(),
            local_random_enabled: true,
            event_vhost: None,
            vhost_defaults: Vec::new(),
            default_policies: Vec::new(),
            access: Access::default(),
            tls: Tls::default(),
            storage: Storage::default(),
            amqp: Amqp::default(),
            mqtt: Mqtt::default(),
            web_amqp: WebTunnel::default(),
            web_mqtt: WebTunnel::default(),
            stomp: Stomp::default(),
            web_stomp: WebStomp::default(),
            stream: Stream::default(),
        }
    }
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            sync_before_confirm: true,
            log_file_bytes: 16 * MIB as u64,
            message_cache_bytes: 24 * MIB,
        }
    }
}
