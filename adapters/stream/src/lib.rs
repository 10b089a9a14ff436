//! The adapter for RabbitMQ's stream protocol.
//!
//! `codec` knows the bytes. `connection` takes frames apart and hands each to `handshake`,
//! `publishers`, `subscriptions` or `topology`.

mod codec;
mod connection;
mod handshake;
mod publishers;
mod subscriptions;
mod topology;

use std::sync::Arc;

use warren_net::{Accepted, Adapter, Endpoint, Plugin};

/// The plugins of this crate.
pub const PLUGINS: [Plugin; 1] = [Plugin {
    name: "rabbitmq_stream",
    requires: &[],
    is_core: false,
    endpoint: |config| Endpoint {
        protocol: "stream",
        tls_protocol: "stream/ssl",
        default_port: 5552,
        listen: config.stream.listen.clone(),
        websocket: None,
    },
    adapter: |_| Arc::new(Stream),
}];

struct Stream;

impl Adapter for Stream {
    fn serve(&self, accepted: Accepted) {
        warren_net::drive(accepted, connection::Client::default());
    }
}
