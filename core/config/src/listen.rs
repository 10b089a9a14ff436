//! Where and how a protocol listens. Every protocol has the same settings for this.

use std::net::IpAddr;

use crate::Tls;

/// A protocol's listeners.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listen {
    /// Where to listen without TLS.
    pub plain: Listeners,
    /// Where to listen with TLS.
    pub secure: Vec<ListenAddress>,
    /// The protocol's own TLS settings, if it does not use the node's.
    pub tls: Option<Tls>,
    /// Whether each connection starts with a PROXY header.
    pub proxy_protocol: bool,
    /// Socket options.
    pub tcp: TcpOptions,
}

/// Where a protocol listens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Listeners {
    /// Nothing was configured: the protocol's usual port, on interfaces that the caller chooses.
    #[default]
    Default,
    /// Exactly these addresses, which may be none.
    Configured(Vec<ListenAddress>),
}

/// An address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    /// The interface, or `None` for every one.
    pub ip: Option<IpAddr>,
    /// The port, or 0 for any free one.
    pub port: u16,
}

/// Socket options for a protocol's listeners and connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcpOptions {
    /// How many connections may wait to be accepted.
    pub backlog: Option<u32>,
    /// `TCP_NODELAY`.
    pub nodelay: bool,
    /// `SO_KEEPALIVE`.
    pub keepalive: bool,
    /// `SO_SNDBUF`, in bytes.
    pub send_buffer: Option<usize>,
    /// `SO_RCVBUF`, in bytes.
    pub receive_buffer: Option<usize>,
}

impl Default for TcpOptions {
    fn default() -> Self {
        Self {
            backlog: None,
            nodelay: true,
            keepalive: false,
            send_buffer: None,
            receive_buffer: None,
        }
    }
}
