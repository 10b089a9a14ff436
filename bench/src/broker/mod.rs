//! The broker under load: one that was already running, or a warren started for the purpose.

mod process;
mod warren;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

pub use process::Process;
use warren::{Home, Server};

/// Where a broker listens.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Listeners {
    /// Its AMQP 0-9-1 listener, such as 127.0.0.1:5672
    #[arg(long, value_name = "ADDRESS", requires = "pid")]
    amqp: Option<SocketAddr>,
    /// Its MQTT listener
    #[arg(long, value_name = "ADDRESS", requires = "pid")]
    mqtt: Option<SocketAddr>,
    /// Its AMQP listener with TLS
    #[arg(long, value_name = "ADDRESS", requires = "ca_file")]
    amqps: Option<SocketAddr>,
    /// Its MQTT listener with TLS
    #[arg(long, value_name = "ADDRESS", requires = "ca_file")]
    mqtts: Option<SocketAddr>,
    /// Its STOMP listener
    #[arg(long, value_name = "ADDRESS", requires = "pid")]
    stomp: Option<SocketAddr>,
    /// Its listener for STOMP over WebSocket
    #[arg(long, value_name = "ADDRESS", requires = "pid")]
    web_stomp: Option<SocketAddr>,
    /// Its listener for MQTT over WebSocket
    #[arg(long, value_name = "ADDRESS", requires = "pid")]
    web_mqtt: Option<SocketAddr>,
    /// Its listener for AMQP 1.0 over WebSocket; without one, TCP stands in
    #[arg(long, value_name = "ADDRESS", requires = "pid")]
    pub web_amqp: Option<SocketAddr>,
    /// Its listener for the stream protocol
    #[arg(long, value_name = "ADDRESS", requires = "pid")]
    stream: Option<SocketAddr>,
}

impl Listeners {
    pub fn amqp(&self) -> Result<SocketAddr> {
        self.amqp.context("no address for amqp")
    }

    pub fn mqtt(&self) -> Result<SocketAddr> {
        self.mqtt.context("no address for mqtt")
    }

    pub fn amqps(&self) -> Result<SocketAddr> {
        self.amqps.context("no address for amqps")
    }

    pub fn mqtts(&self) -> Result<SocketAddr> {
        self.mqtts.context("no address for mqtts")
    }

    pub fn stomp(&self) -> Result<SocketAddr> {
        self.stomp.context("no address for stomp")
    }

    pub fn stream(&self) -> Result<SocketAddr> {
        self.stream.context("no address for stream")
    }

    pub fn web_mqtt(&self) -> Result<SocketAddr> {
        self.web_mqtt.context("no address for web-mqtt")
    }

    pub fn web_stomp(&self) -> Result<SocketAddr> {
        self.web_stomp.context("no address for web-stomp")
    }
}

/// A broker that is ready for clients.
#[derive(Clone, Copy)]
pub struct Node {
    pub process: Process,
    pub listeners: Listeners,
    pub start_time: Option<Duration>,
}

pub enum Broker {
    Running { node: Node, ca_file: Option<PathBuf> },
    // The server comes first so that it is dropped before its files are.
    Started { server: Server, home: Home },
}

impl Broker {
    /// Starts warren on a new data directory under `data_root`.
    pub fn start(binary: &Path, data_root: &Path) -> Result<Self> {
        let home = Home::create(binary, data_root)?;
        Ok(Self::Started { server: home.serve()?, home })
    }

    pub fn node(&self) -> Node {
        match self {
            Self::Running { node, .. } => *node,
            Self::Started { server, .. } => server.node,
        }
    }

    /// Stops the broker and starts it on the same data, if it is ours to stop. Says whether it was.
    pub fn restart(&mut self) -> Result<bool> {
        let Self::Started { server, home } = self else { return Ok(false) };
        server.stop()?;
        *server = home.serve()?;
        Ok(true)
    }

    /// Returns the file of the broker's CA. Ours gets TLS only now, so that no other figure has it.
    pub fn enable_tls(&mut self) -> Result<PathBuf> {
        let ca_file = match self {
            Self::Running { ca_file, .. } => ca_file.clone().context("no CA file")?,
            Self::Started { home, .. } => home.configure_tls()?,
        };
        self.restart()?;
        Ok(ca_file)
    }

    /// Stops the broker, if it is ours to stop.
    pub fn stop(&mut self) -> Result<()> {
        match self {
            Self::Running { .. } => Ok(()),
            Self::Started { server, .. } => server.stop(),
        }
    }

    /// Shows the end of the broker's log, where we have it, to explain a failure.
    pub fn print_log_tail(&self) {
        if let Self::Started { home, .. } = self {
            home.print_log_tail();
        }
    }
}
