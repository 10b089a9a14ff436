//! Listeners, transports and the adapter trait.
//!
//! Transport and protocol are independent. A [`Listener`] turns sockets into [`Accepted`]
//! connections, and an [`Adapter`] serves each, usually by handing its [`Protocol`] to [`drive`].
//! The driver does what is the same for every protocol: buffers, batching, back-pressure, timers
//! and closing.

mod connection;
mod driver;
mod input;
mod layers;
mod listener;
mod locality;
mod output;
mod peer;
mod protocol;
mod proxy;
pub mod sasl;
mod sharing;
mod shutdown;
mod stream;
mod timers;
mod tls;
mod transport;
mod websocket;

use std::sync::Arc;

use warren_broker::Broker;
use warren_config::{Config, Listen};

pub use connection::{Connection, escape_controls};
pub use driver::drive;
pub use layers::Layers;
pub use listener::{Accepted, Listener};
pub use output::Output;
pub use peer::{Address, Peer};
pub use protocol::{CloseReason, Handover, Protocol};
pub use sharing::{ProtocolHeader, SharedPort};
pub use shutdown::Shutdown;
pub use timers::Heartbeat;
pub use tls::{ClientCertificate, TlsAcceptor, TlsError};
pub use websocket::WebSocketOptions;

/// A protocol in front of the broker.
pub trait Adapter: Send + Sync + 'static {
    /// Starts the task that serves one connection.
    fn serve(&self, accepted: Accepted);
}

/// An adapter as the plugin host knows it.
#[derive(Clone, Copy)]
pub struct Plugin {
    /// RabbitMQ's name for it, as in `enabled_plugins`.
    pub name: &'static str,
    /// The plugins that enabling this one enables.
    pub requires: &'static [&'static str],
    /// Whether it is on whatever `enabled_plugins` says, and open to the network by default.
    pub is_core: bool,
    /// Where it listens.
    pub endpoint: fn(&Config) -> Endpoint,
    /// Makes the adapter.
    pub adapter: fn(&Arc<Broker>) -> Arc<dyn Adapter>,
}

/// Where and how a plugin listens. Declaring one gives it TLS, PROXY and WebSocket.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// RabbitMQ's name for the protocol, as listings show it.
    pub protocol: &'static str,
    /// Its name for the protocol over TLS.
    pub tls_protocol: &'static str,
    /// The port unless `listen` names others.
    pub default_port: u16,
    /// What the configuration says.
    pub listen: Listen,
    /// Present if the protocol is carried in WebSocket.
    pub websocket: Option<WebSocketOptions>,
}
