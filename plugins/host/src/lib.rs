//! The plugin registry: which adapters run, and where each listens.

mod binding;
mod selection;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warren_broker::Broker;
use warren_net::{Plugin, Shutdown};

pub use binding::ListenError;
use binding::{Bound, bind};

/// How long stopping waits for connections to say goodbye.
const GRACE: Duration = Duration::from_secs(3);

/// A socket that a plugin listens on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listening {
    /// RabbitMQ's name for the protocol.
    pub protocol: String,
    /// Where.
    pub address: SocketAddr,
}

/// The plugins that run.
pub struct Host {
    running: Vec<Running>,
}

struct Running {
    name: &'static str,
    listening: Vec<Listening>,
    shutdown: Arc<Shutdown>,
}

impl Host {
    /// Starts those of `available` that the configuration turns on. No port accepts a connection
    /// unless all could be bound.
    pub fn start(broker: &Arc<Broker>, available: &[Plugin]) -> Result<Self, ListenError> {
        let config = broker.config();
        let selected = selection::select(available, config.enabled_plugins.as_deref());
        let bound = selected.into_iter().map(|(plugin, reason)| {
            Ok((plugin, bind(&(plugin.endpoint)(config), reason, config)?))
        });
        let bound: Vec<_> = bound.collect::<Result<_, _>>()?;

        let mut running = Vec::new();
        for (plugin, listeners) in bound {
            let (adapter, shutdown) = ((plugin.adapter)(broker), Arc::<Shutdown>::default());
            let mut listening = Vec::new();
            for Bound { listener, layers, protocol, address } in listeners {
                listening.push(Listening { protocol: protocol.into(), address });
                listener.spawn(broker.clone(), adapter.clone(), layers, shutdown.clone());
            }
            running.push(Running { name: plugin.name, listening, shutdown });
        }
        Ok(Self { running })
    }

    /// The names of the plugins that run.
    pub fn enabled(&self) -> impl Iterator<Item = &'static str> {
        self.running.iter().map(|plugin| plugin.name)
    }

    /// Every socket that is listened on.
    pub fn listening(&self) -> impl Iterator<Item = &Listening> {
        self.running.iter().flat_map(|plugin| &plugin.listening)
    }

    /// Closes the listeners, and each connection in its protocol's own way.
    pub async fn stop(&self) {
        self.running.iter().for_each(|plugin| plugin.shutdown.begin());
        let all_finished = async {
            for plugin in &self.running {
                plugin.shutdown.finished().await;
            }
        };
        tokio::time::timeout(GRACE, all_finished).await.ok();
    }
}
