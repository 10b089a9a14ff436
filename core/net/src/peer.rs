//! Who is at the other end of a connection.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use warren_broker::Locality;

use crate::locality;

/// The client's end.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Its address.
    pub address: Address,
    /// The port that it connected to.
    pub server_port: u16,
    /// Whether it, and the page that it acts for, is on this machine.
    pub locality: Locality,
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
        Self { address, server_port, locality }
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
