//! The MQTT 3.1.1 adapter.
//!
//! `codec` knows the bytes. `connection` hands each packet to `login`, to `publish`, or to
//! `subscriptions`, which keeps a client's filters as bindings of its queues. `deliver` sends what
//! those queues hold.

mod codec;
mod connection;
mod deliver;
mod fault;
mod login;
mod publish;
mod subscriptions;

use std::sync::Arc;

use warren_net::{Accepted, Adapter, Endpoint, Plugin, Serving};

/// The plugins of this crate.
pub const PLUGINS: [Plugin; 1] = [Plugin {
    name: "rabbitmq_mqtt",
    requires: &[],
    is_core: false,
    endpoint: |config| Endpoint {
        protocol: "mqtt",
        tls_protocol: "mqtt/ssl",
        default_port: 1883,
        listen: config.mqtt.listen.clone(),
        websocket: None,
    },
    adapter: |_| Arc::new(Mqtt),
}];

struct Mqtt;

impl Adapter for Mqtt {
    fn serve(&self, accepted: Accepted) -> Serving {
        warren_net::drive(accepted, connection::Client::default())
    }
}
