//! Listening sockets, and the task that each accepted connection gets.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep_until};
use warren_broker::Broker;
use warren_config::{ListenAddress, TcpOptions};

use crate::input::Input;
use crate::layers::OpenError;
use crate::shutdown::Member;
use crate::stream::Stream;
use crate::transport::Transport;
use crate::{Adapter, Layers, Peer, Shutdown};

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
    /// What was read from it already.
    pub(crate) input: Input,
}

/// A bound socket that does not accept yet.
#[derive(Debug)]
pub struct Listener(TcpListener);

/// What one listener's connections go through.
struct Entrance {
    broker: Arc<Broker>,
    adapter: Arc<dyn Adapter>,
    layers: Layers,
    shutdown: Arc<Shutdown>,
}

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
        layers: Layers,
        shutdown: Arc<Shutdown>,
    ) {
        let mut member = shutdown.join();
        let entrance = Arc::new(Entrance { broker, adapter, layers, shutdown });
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
                entrance.admit(stream, Peer::new(address, port));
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

impl Entrance {
    /// Handshakes get a task of their own, so that the connection's does not keep their size.
    fn admit(self: &Arc<Self>, socket: TcpStream, peer: Peer) {
        let at = Instant::now();
        if self.layers.is_empty() {
            self.serve(Transport::Stream(Stream::Tcp(socket)), peer, at);
        } else {
            tokio::spawn(self.clone().open(socket, peer, at));
        }
    }

    async fn open(self: Arc<Self>, socket: TcpStream, mut peer: Peer, at: Instant) {
        let mut member = self.shutdown.join();
        let opened = tokio::select! {
            () = poll_fn(|context| member.poll_shutdown(context.waker())) => return,
            () = sleep_until(at + self.broker.config().handshake_timeout) => Err(OpenError::TimedOut),
            opened = self.layers.open(socket, &mut peer) => opened,
        };
        match opened {
            Ok(transport) => self.serve(transport, peer, at),
            Err(error) => error.log(&peer),
        }
    }

    fn serve(&self, transport: Transport, peer: Peer, at: Instant) {
        let (broker, member) = (self.broker.clone(), self.shutdown.join());
        let input = Input::default();
        self.adapter.serve(Accepted { broker, transport, peer, at, member, input });
    }
}
