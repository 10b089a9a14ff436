//! Listening sockets, and the task that each accepted connection gets.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::time::Instant;
use warren_broker::Broker;
use warren_config::{ListenAddress, TcpOptions};

use crate::connection::escape_controls;
use crate::shutdown::Member;
use crate::transport::Transport;
use crate::{Adapter, Peer, Shutdown, WebSocketOptions, websocket};

/// The kernel cuts this down to its own limit.
const DEFAULT_BACKLOG: u32 = 4096;

/// How long to rest after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A connection whose transport is ready, on its way to an adapter.
pub struct Accepted {
    pub(crate) broker: Arc<Broker>,
    pub(crate) transport: Transport,
    pub(crate) peer: Peer,
    pub(crate) at: Instant,
    pub(crate) member: Member,
}

/// A bound socket that does not accept yet.
#[derive(Debug)]
pub struct Listener(TcpListener);

impl Listener {
    /// Binds an address. One without an IP means every interface, of both families if IPv6 is there.
    pub fn bind(address: ListenAddress, options: &TcpOptions) -> io::Result<Self> {
        let bind = |ip: IpAddr, v6_only| Self::bind_ip((ip, address.port).into(), v6_only, options);
        match address.ip {
            Some(ip) => bind(ip, !ip.is_unspecified()),
            None => match bind(Ipv6Addr::UNSPECIFIED.into(), false) {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    bind(Ipv4Addr::UNSPECIFIED.into(), false)
                }
                bound => bound,
            },
        }
    }

    /// The address, with the port that the system chose if zero was asked for.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Accepts connections for `adapter` until `shutdown` begins.
    pub fn spawn(
        self,
        broker: Arc<Broker>,
        adapter: Arc<dyn Adapter>,
        websocket: Option<WebSocketOptions>,
        shutdown: Arc<Shutdown>,
    ) {
        let (websocket, mut member) = (websocket.map(Arc::new), shutdown.join());
        let port = self.address().map_or(0, |address| address.port());
        tokio::spawn(async move {
            let mut is_failing = false;
            loop {
                let accepted = tokio::select! {
                    () = poll_fn(|context| member.poll_shutdown(context.waker())) => return,
                    accepted = self.0.accept() => accepted,
                };
                let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
                let (stream, address) = match accepted {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        if !was_failing {
                            tracing::warn!("cannot accept connections: {error}");
                        }
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                        continue;
                    }
                };
                let (broker, at, member) = (broker.clone(), Instant::now(), shutdown.join());
                let mut peer = Peer::new(address, port);
                let Some(options) = websocket.clone() else {
                    let transport = Transport::Tcp(stream);
                    tokio::spawn(adapter.serve(Accepted { broker, transport, peer, at, member }));
                    continue;
                };
                let adapter = adapter.clone();
                tokio::spawn(async move {
                    let deadline = at + broker.config().handshake_timeout;
                    match tokio::time::timeout_at(
                        deadline,
                        websocket::accept(stream, &options, &mut peer),
                    )
                    .await
                    {
                        Ok(Ok(socket)) => {
                            let transport = Transport::WebSocket(Box::new(socket));
                            tokio::spawn(adapter.serve(Accepted {
                                broker,
                                transport,
                                peer,
                                at,
                                member,
                            }));
                        }
                        Ok(Err(error)) => {
                            let error = escape_controls(&error.to_string());
                            tracing::debug!(peer = %address, "no WebSocket was opened: {error:.1000}");
                        }
                        Err(_) => {
                            tracing::debug!(peer = %address, "no WebSocket was opened in time")
                        }
                    }
                });
            }
        });
    }

    /// Accepted sockets inherit the options, which saves calls for each.
    fn bind_ip(address: SocketAddr, v6_only: bool, options: &TcpOptions) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(v6_only)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(options.nodelay)?;
        socket.set_keepalive(options.keepalive)?;
        options.send_buffer.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
        options.receive_buffer.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
        socket.bind(&address.into())?;
        socket.listen(options.backlog.unwrap_or(DEFAULT_BACKLOG).try_into().unwrap_or(i32::MAX))?;
        TcpListener::from_std(socket.into()).map(Self)
    }
}
