//! The STOMP adapter, over TCP and over WebSocket.
//!
//! `codec` knows the bytes. `connection` hands each frame to `handshake`, `send` or
//! `subscriptions`. `destination`, `queues` and `metadata` hold RabbitMQ's mapping of STOMP onto
//! exchanges, queues and AMQP 0-9-1 properties.

mod codec;
mod connection;
mod destination;
mod fault;
mod handshake;
mod metadata;
mod queues;
mod receipts;
mod send;
mod subscriptions;

use std::sync::Arc;

use warren_config::Config;
use warren_net::{Accepted, Adapter, Endpoint, Plugin, Serving, WebSocketOptions};

/// The plugins of this crate.
pub const PLUGINS: [Plugin; 2] = [
    Plugin {
        name: "rabbitmq_stomp",
        requires: &[],
        is_core: false,
        endpoint: |config| Endpoint {
            protocol: "stomp",
            tls_protocol: "stomp/ssl",
            default_port: 61613,
            listen: config.stomp.listen.clone(),
            websocket: None,
        },
        adapter: |_| Arc::new(Stomp),
    },
    Plugin {
        name: "rabbitmq_web_stomp",
        requires: &["rabbitmq_stomp"],
        is_core: false,
        endpoint: |config| Endpoint {
            protocol: "http/web-stomp",
            tls_protocol: "https/web-stomp",
            default_port: 15674,
            listen: config.web_stomp.listen.clone(),
            websocket: Some(websocket_options(config)),
        },
        adapter: |_| Arc::new(Stomp),
    },
];

struct Stomp;

impl Adapter for Stomp {
    fn serve(&self, accepted: Accepted) -> Serving {
        warren_net::drive(accepted, connection::Client::default())
    }
}

fn websocket_options(config: &Config) -> WebSocketOptions {
    WebSocketOptions {
        path: config.web_stomp.path.clone(),
        subprotocols: &["v12.stomp", "v11.stomp", "v10.stomp"],
        prefer_text: !config.web_stomp.binary_frames,
        allow_origins: config.web_stomp.allow_origins.clone(),
        // The slack lets a frame that is a little too large get an ERROR that says so.
        max_message_bytes: config.stomp.max_frame_size.saturating_add(codec::MAX_HEAD_BYTES),
    }
}
