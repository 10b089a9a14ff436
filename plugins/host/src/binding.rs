//! From a plugin's endpoint to its bound sockets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use warren_config::{Config, ListenAddress, Listeners};
use warren_net::{Endpoint, Layers, Listener, TlsAcceptor, TlsError};

use crate::selection::Reason;

/// A listener that was asked for and cannot be had.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ListenError {
    #[error("cannot listen for {protocol} on {}: {source}", describe(*address))]
    Socket { protocol: &'static str, address: ListenAddress, source: io::Error },
    #[error("cannot listen for {protocol}: {source}")]
    Tls { protocol: &'static str, source: TlsError },
}

/// A socket that does not accept yet, and what its connections will go through.
pub(crate) struct Bound {
    pub(crate) listener: Listener,
    pub(crate) layers: Layers,
    pub(crate) protocol: &'static str,
    pub(crate) address: SocketAddr,
}

pub(crate) fn bind(
    endpoint: &Endpoint,
    reason: Reason,
    config: &Config,
) -> Result<Vec<Bound>, ListenError> {
    let mut bound = bind_plain(endpoint, reason)?;
    if !endpoint.listen.secure.is_empty() {
        let acceptor = TlsAcceptor::new(endpoint.listen.tls.as_ref().unwrap_or(&config.tls))
            .map(Arc::new)
            .map_err(|source| ListenError::Tls { protocol: endpoint.tls_protocol, source })?;
        for address in &endpoint.listen.secure {
            bound.push(bind_one(endpoint, *address, Some(acceptor.clone()))?);
        }
    }
    Ok(bound)
}

fn bind_plain(endpoint: &Endpoint, reason: Reason) -> Result<Vec<Bound>, ListenError> {
    let (bind, port) = (|address| bind_one(endpoint, address, None), endpoint.default_port);
    match (&endpoint.listen.plain, reason) {
        (Listeners::Configured(addresses), _) => addresses.iter().copied().map(bind).collect(),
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

fn bind_one(
    endpoint: &Endpoint,
    address: ListenAddress,
    tls: Option<Arc<TlsAcceptor>>,
) -> Result<Bound, ListenError> {
    let Endpoint { listen, websocket, .. } = endpoint;
    let protocol = if tls.is_some() { endpoint.tls_protocol } else { endpoint.protocol };
    let layers =
        Layers { proxy_protocol: listen.proxy_protocol, tls, websocket: websocket.clone() };
    let bound = Listener::bind(address, &listen.tcp).and_then(|listener| {
        Ok(Bound { address: listener.address()?, listener, layers, protocol })
    });
    bound.map_err(|source| ListenError::Socket { protocol, address, source })
}

fn describe(ListenAddress { ip, port }: ListenAddress) -> String {
    ip.map_or_else(|| format!("port {port}"), |ip| SocketAddr::new(ip, port).to_string())
}
