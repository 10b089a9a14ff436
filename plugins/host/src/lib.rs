//! The plugin registry: which adapters run, and where each listens.

mod selection;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warren_broker::Broker;
use warren_config::{Config, ListenAddress, Listeners};
use warren_net::{Endpoint, Listener, Plugin, Shutdown};

use selection::Reason;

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

/// A listener that was asked for and cannot be had.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen for {protocol} on {}: {source}", describe(*address))]
pub struct ListenError {
    protocol: &'static str,
    address: ListenAddress,
    source: io::Error,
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
        let bound = selected
            .into_iter()
            .map(|(plugin, reason)| Ok((plugin, bind(plugin, reason, config)?)));
        let bound: Vec<_> = bound.collect::<Result<_, _>>()?;

        let mut running = Vec::new();
        for (plugin, listeners) in bound {
            let Endpoint { protocol, websocket, .. } = (plugin.endpoint)(config);
            let (adapter, shutdown) = ((plugin.adapter)(broker), Arc::<Shutdown>::default());
            let mut listening = Vec::new();
            for (listener, address) in listeners {
                listening.push(Listening { protocol: protocol.into(), address });
                listener.spawn(
                    broker.clone(),
                    adapter.clone(),
                    websocket.clone(),
                    shutdown.clone(),
                );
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

fn bind(
    plugin: &Plugin,
    reason: Reason,
    config: &Config,
) -> Result<Vec<(Listener, SocketAddr)>, ListenError> {
    let Endpoint { protocol, default_port: port, listen, .. } = (plugin.endpoint)(config);
    let bind = |address| {
        let bound =
            Listener::bind(address, &listen.tcp).and_then(|it| it.address().map(|at| (it, at)));
        bound.map_err(|source| ListenError { protocol, address, source })
    };
    match (listen.plain, reason) {
        (Listeners::Configured(addresses), _) => addresses.into_iter().map(bind).collect(),
        (Listeners::Default, Reason::Enabled) => Ok(vec![bind(ListenAddress { ip: None, port })?]),
        // Nobody asked for this listener, so a port that another program has must not stop the boot.
        (Listeners::Default, Reason::OnByDefault) => {
            let loopback = |ip: IpAddr| bind(ListenAddress { ip: Some(ip), port });
            let v4 =
                loopback(Ipv4Addr::LOCALHOST.into()).inspect_err(|error| tracing::warn!("{error}"));
            let v6 = v4.is_ok().then(|| loopback(Ipv6Addr::LOCALHOST.into()).ok()).flatten();
            Ok(v4.into_iter().chain(v6).collect())
        }
    }
}

fn describe(ListenAddress { ip, port }: ListenAddress) -> String {
    ip.map_or_else(|| format!("port {port}"), |ip| SocketAddr::new(ip, port).to_string())
}
