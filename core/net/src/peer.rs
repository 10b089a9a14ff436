//! Who is at the other end of a connection.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use warren_broker::Locality;

use crate::proxy::Origin;
use crate::{ClientCertificate, locality};

/// The client's end.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Its address.
    pub address: Address,
    /// The port that it connected to.
    pub server_port: u16,
    /// Whether it, and the page that it acts for, is on this machine.
    pub locality: Locality,
    /// Its TLS certificate, if it showed one and that was verified.
    pub certificate: Option<Arc<ClientCertificate>>,
}

/// A socket address in 20 bytes, where [`SocketAddr`] takes 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Address {
    pub ip: IpAddr,
    pub port: u16,
}

impl Peer {
    pub(crate) fn new(address: SocketAddr, server_port: u16) -> Self {
        let address = Address { ip: address.ip().to_canonical(), port: address.port() };
        let is_local = locality::is_loopback(address.ip);
        let locality = if is_local { Locality::Local } else { Locality::Remote };
        Self { address, server_port, locality, certificate: None }
    }

    /// Takes a proxy's word for who the client is. It is local only if both are on loopback.
    pub(crate) fn set_proxied(&mut self, origin: Option<Origin>) {
        let is_proxy_local = self.locality == Locality::Local;
        if let Some(Origin { client, server_port }) = origin {
            *self = Self::new(client, server_port);
        }
        if !is_proxy_local || origin.is_none() {
            self.locality = Locality::Remote;
        }
    }
}

impl From<Address> for SocketAddr {
    fn from(address: Address) -> Self {
        Self::new(address.ip, address.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SocketAddr::from(*self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behind_a_proxy_both_addresses_must_be_loopback() {
        let locality = |proxy: &str, client: Option<&str>| {
            let mut peer = Peer::new(proxy.parse().unwrap(), 1);
            peer.set_proxied(
                client.map(|it| Origin { client: it.parse().unwrap(), server_port: 1 }),
            );
            peer.locality
        };
        assert_eq!(locality("[::ffff:127.0.0.1]:1", Some("[::1]:1")), Locality::Local);
        assert_eq!(locality("127.0.0.1:1", Some("192.0.2.1:1")), Locality::Remote);
        assert_eq!(locality("192.0.2.1:1", Some("127.0.0.1:1")), Locality::Remote);
        assert_eq!(locality("127.0.0.1:1", None), Locality::Remote);
    }
}
