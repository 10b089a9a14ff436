//! What lies between a socket and its protocol: a PROXY header, then TLS, then WebSocket.

use std::io;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite;

use crate::connection::escape_controls;
use crate::stream::Stream;
use crate::transport::Transport;
use crate::{Peer, TlsAcceptor, WebSocketOptions, proxy, websocket};

/// The layers of one listener's connections.
pub struct Layers {
    /// Whether each connection starts with a PROXY header.
    pub proxy_protocol: bool,
    /// Present if connections use TLS.
    pub tls: Option<Arc<TlsAcceptor>>,
    /// Present if the protocol is carried in WebSocket.
    pub websocket: Option<WebSocketOptions>,
}

/// Why a connection never reached its protocol.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error("the connection broke before it was open: {0}")]
    Broken(#[from] io::Error),
    #[error("the connection was not open in time")]
    TimedOut,
    #[error("bad PROXY header: {0}")]
    Proxy(String),
    #[error("TLS handshake failed: {0}")]
    Tls(#[from] rustls::Error),
    #[error("no WebSocket was opened: {0}")]
    WebSocket(#[from] tungstenite::Error),
}

impl Layers {
    pub(crate) fn is_empty(&self) -> bool {
        !self.proxy_protocol && self.tls.is_none() && self.websocket.is_none()
    }

    /// Goes through each layer's handshake, and adds to `peer` what it learns.
    pub(crate) async fn open(
        &self,
        mut socket: TcpStream,
        peer: &mut Peer,
    ) -> Result<Transport, OpenError> {
        if self.proxy_protocol {
            peer.set_proxied(proxy::read_header(&mut socket).await?);
        }
        let stream = match &self.tls {
            None => Stream::Tcp(socket),
            Some(acceptor) => {
                let tls = acceptor.accept(socket).await?;
                peer.certificate = tls.client_certificate().map(Arc::new);
                Stream::Tls(tls)
            }
        };
        Ok(match &self.websocket {
            None => Transport::Stream(stream),
            Some(options) => {
                Transport::WebSocket(Box::new(websocket::accept(stream, options, peer).await?))
            }
        })
    }
}

impl OpenError {
    /// Health checks hang up and stray requests miss, all day long. The rest needs an operator.
    pub(crate) fn log(&self, peer: &Peer) {
        let text = escape_controls(&self.to_string());
        match self {
            Self::Proxy(_) | Self::Tls(_) => tracing::warn!(peer = %peer.address, "{text:.1000}"),
            _ => tracing::debug!(peer = %peer.address, "{text:.1000}"),
        }
    }
}
