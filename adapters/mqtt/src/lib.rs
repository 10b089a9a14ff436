//! The MQTT adapter: versions 3.1, 3.1.1 and 5, over TCP and over WebSocket.
//!
//! `codec` knows the bytes. `connection` hands each packet to `login`, to `publish`, or to
//! `subscriptions`, which keeps a client's filters as bindings of its queues. `deliver` sends what
//! those queues hold.

mod codec;
mod connection;
mod deliver;
mod fault;
mod login;
mod mapping;
mod publish;
mod step;
mod subscriptions;

use std::sync::Arc;

use warren_config::Config;
use warren_net::{Accepted, Adapter, Endpoint, Plugin, WebSocketOptions};

/// The plugins of this crate.
pub const PLUGINS: [Plugin; 2] = [
    Plugin {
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
    },
    Plugin {
        name: "rabbitmq_web_mqtt",
        requires: &["rabbitmq_mqtt"],
        is_core: false,
        endpoint: |config| Endpoint {
            protocol: "http/web-mqtt",
            tls_protocol: "https/web-mqtt",
            default_port: 15675,
            listen: config.web_mqtt.listen.clone(),
            websocket: Some(websocket_options(config)),
        },
        adapter: |_| Arc::new(Mqtt),
    },
];

struct Mqtt;

impl Adapter for Mqtt {
    fn serve(&self, accepted: Accepted) {
        warren_net::drive(accepted, connection::Client::default());
    }
}

fn websocket_options(config: &Config) -> WebSocketOptions {
    // A message may hold the largest packet with its header, and small ones beside it.
    const SLACK_BYTES: usize = 64 << 10;
    WebSocketOptions {
        path: config.web_mqtt.path.clone(),
        subprotocols: &["mqtt", "mqttv3.1"],
        prefer_text: false,
        allow_origins: config.web_mqtt.allow_origins.clone(),
        max_message_bytes: config.mqtt.max_packet_size_authenticated.saturating_add(SLACK_BYTES),
    }
}
