//! The STOMP adapter, over TCP and over WebSocket.
//!
//! `codec` knows the bytes. `connection` hands each frame to `handshake`, `send`, `subscriptions`
//! or `transactions`. `destination`, `queues`, `arguments` and `metadata` hold RabbitMQ's mapping of
//! STOMP onto exchanges, queues and AMQP 0-9-1 properties.

mod arguments;
mod codec;
mod connection;
mod destination;
mod entrance;
mod fault;
mod handshake;
mod metadata;
mod queues;
mod receipts;
mod send;
mod subscriptions;
mod transactions;

use std::sync::Arc;

use warren_config::Config;
use warren_net::{Accepted, Adapter, Endpoint, Plugin, WebSocketOptions};

use connection::Client;
use entrance::{Entrance, Seat};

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
        adapter: |_| Arc::new(WebStomp(Arc::new(Seat))),
    },
];

struct Stomp;

impl Adapter for Stomp {
    fn serve(&self, accepted: Accepted) {
        warren_net::drive(accepted, Client::new(Entrance::Tcp));
    }
}

struct WebStomp(Arc<Seat>);

impl Adapter for WebStomp {
    fn serve(&self, mut accepted: Accepted) {
        let (authorization, seats) = (accepted.take_authorization(), Arc::downgrade(&self.0));
        warren_net::drive(accepted, Client::new(Entrance::Web { authorization, seats }));
    }
}

fn websocket_options(config: &Config) -> WebSocketOptions {
    // The slack lets a frame that is a little too large get an ERROR that says so.
    let past_any_frame = config.stomp.max_frame_size.saturating_add(codec::MAX_HEAD_BYTES);
    WebSocketOptions {
        path: config.web_stomp.path.clone(),
        subprotocols: &["v12.stomp", "v11.stomp", "v10.stomp"],
        prefer_text: !config.web_stomp.binary_frames,
        allow_origins: config.web_stomp.allow_origins.clone(),
        max_message_bytes: config.web_stomp.max_message_size.unwrap_or(past_any_frame),
    }
}
