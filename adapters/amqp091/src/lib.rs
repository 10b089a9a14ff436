//! The AMQP 0-9-1 adapter.
//!
//! `codec` knows the bytes. `connection` takes frames apart and hands each to `handshake`, to
//! `publish` if it is content, or to `requests` if it needs the broker's control plane.

mod channel;
mod codec;
mod connection;
mod fault;
mod handshake;
mod publish;
mod requests;

use std::sync::Arc;

use warren_net::{Accepted, Adapter, Endpoint, Plugin};

/// The plugins of this crate.
pub const PLUGINS: [Plugin; 1] = [Plugin {
    name: "rabbit",
    requires: &[],
    is_core: true,
    endpoint: |config| Endpoint {
        protocol: "amqp",
        tls_protocol: "amqp/ssl",
        default_port: 5672,
        listen: config.amqp.listen.clone(),
        websocket: None,
    },
    adapter: |_| Arc::new(Amqp091),
}];

struct Amqp091;

impl Adapter for Amqp091 {
    fn serve(&self, accepted: Accepted) {
        warren_net::drive(accepted, connection::Client::default());
    }
}
