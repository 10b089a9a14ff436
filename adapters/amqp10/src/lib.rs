//! The AMQP 1.0 adapter, over TCP and over WebSocket.
//!
//! `codec` knows the bytes. `connection` hands each frame to `handshake`, `attach`, `publish`,
//! `consume` or `settle`. A link is a channel of the core, so ending one returns what it holds.
//! `management` and `transactions` are the two nodes that the broker itself answers for.

mod address;
mod attach;
mod codec;
mod connection;
mod consume;
mod detach;
mod fault;
mod filter;
mod handshake;
mod link;
mod management;
mod publish;
mod session;
mod settle;
mod terminus;
mod transactions;
mod unsettled;

use std::sync::Arc;

use warren_net::{Accepted, Adapter, Endpoint, Plugin, ProtocolHeader, WebSocketOptions};

/// The plugins of this crate. Over TCP it has none: it shares the ports of AMQP 0-9-1.
pub const PLUGINS: [Plugin; 1] = [Plugin {
    name: "rabbitmq_web_amqp",
    requires: &[],
    is_core: false,
    endpoint: |config| Endpoint {
        protocol: "http/web-amqp",
        tls_protocol: "https/web-amqp",
        default_port: 15678,
        listen: config.web_amqp.listen.clone(),
        websocket: Some(WebSocketOptions {
            path: config.web_amqp.path.clone(),
            subprotocols: &["amqp", "AMQPWSB10"],
            prefer_text: false,
            allow_origins: config.web_amqp.allow_origins.clone(),
            max_message_bytes: handshake::largest_frame(config),
        }),
    },
    adapter: |_| Arc::new(Amqp10),
}];

/// The adapter.
pub struct Amqp10;

impl Amqp10 {
    /// Whether a client that starts with this header speaks AMQP 1.0, in any of its layers.
    pub fn recognises(header: &ProtocolHeader) -> bool {
        matches!(header, [b'A', b'M', b'Q', b'P', _, 1, 0, 0])
    }
}

impl Adapter for Amqp10 {
    fn serve(&self, accepted: Accepted) {
        warren_net::drive(accepted, connection::Client::default());
    }
}
