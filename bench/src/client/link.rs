//! A buffered connection, over plain TCP, TLS or WebSocket.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, bail};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use super::tls::{Session, Trust};
use super::{Encoded, Parsed, websocket};
use crate::PATIENCE;

/// A connection that blocks, for [`PATIENCE`] at most, until it joins an event loop.
pub struct Link {
    socket: TcpStream,
    inbox: Inbox,
    outbox: Vec<u8>,
    wrapping: Option<Wrapping>,
    /// With a wrapping, the payloads taken out of the inbox.
    unwrapped: Vec<u8>,
}

enum Wrapping {
    WebSocket,
    Tls(Box<Session>),
}

/// What a read found.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    Nothing,
    Everything,
    /// The buffer filled, so the socket may hold more.
    Part,
}

impl Link {
    pub fn tcp(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect_timeout(&address, PATIENCE)
            .with_context(|| format!("cannot connect to {address}"))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self {
            socket,
            inbox: Inbox::new(),
            outbox: Vec::new(),
            wrapping: None,
            unwrapped: Vec::new(),
        })
    }

    pub fn tls(address: SocketAddr, trust: &Trust) -> Result<Self> {
        let mut link = Self::tcp(address)?;
        link.wrapping = Some(Wrapping::Tls(Box::new(Session::open(&mut link.socket, trust)?)));
        Ok(link)
    }

    pub fn websocket(address: SocketAddr, path: &str, subprotocol: &str) -> Result<Self> {
        let mut link = Self::tcp(address)?;
        link.send(websocket::upgrade_request(address, path, subprotocol).as_bytes())?;
        link.wait_for(websocket::parse_upgrade_response)?;
        link.wrapping = Some(Wrapping::WebSocket);
        Ok(link)
    }

    /// Adds the transport's own framing to a message that will go through [`Self::write_some`].
    pub fn frame(&self, message: Encoded) -> Encoded {
        if !matches!(self.wrapping, Some(Wrapping::WebSocket)) {
            return message;
        }
        let bytes = websocket::wrap(&message.bytes);
        let header = bytes.len() - message.bytes.len();
        Encoded { bytes, body: message.body.start + header..message.body.end + header }
    }

    /// Sends `bytes`, and keeps for [`Self::flush`] whatever the socket does not take.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        match self.wrapping {
            Some(Wrapping::WebSocket) => self.outbox.extend(websocket::wrap(bytes)),
            _ => self.outbox.extend_from_slice(bytes),
        }
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut outbox = std::mem::take(&mut self.outbox);
        outbox.drain(..self.write_some(&outbox)?);
        self.outbox = outbox;
        Ok(())
    }

    /// Writes as much of `bytes` as the socket takes, without copying them first. TLS takes all
    /// or nothing, and [`Self::flush`] sends what it then holds.
    pub fn write_some(&mut self, bytes: &[u8]) -> Result<usize> {
        let Some(Wrapping::Tls(session)) = &mut self.wrapping else {
            return write(&self.socket, bytes);
        };
        session.unsent.drain(..write(&self.socket, &session.unsent)?);
        if !session.unsent.is_empty() {
            return Ok(0);
        }
        session.wrap(bytes)?;
        session.unsent.drain(..write(&self.socket, &session.unsent)?);
        Ok(bytes.len())
    }

    /// Reads once.
    pub fn read(&mut self) -> Result<Arrival> {
        let arrival = self.inbox.fill_from(&self.socket)?;
        let (wrapped, unwrapped) = (self.inbox.unread(), &mut self.unwrapped);
        self.inbox.start += match &mut self.wrapping {
            None => 0,
            Some(Wrapping::WebSocket) => websocket::unwrap(wrapped, unwrapped)?,
            Some(Wrapping::Tls(session)) => session.unwrap(wrapped, unwrapped)?,
        };
        Ok(arrival)
    }

    pub fn unread(&self) -> &[u8] {
        if self.wrapping.is_some() { &self.unwrapped } else { self.inbox.unread() }
    }

    pub fn consume(&mut self, size: usize) {
        match self.wrapping {
            Some(_) => drop(self.unwrapped.drain(..size)),
            None => self.inbox.start += size,
        }
    }

    /// Blocks until `parse` finds what it is looking for.
    pub(super) fn wait_for<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> Result<Parsed<T>>,
    ) -> Result<T> {
        loop {
            if let Some((found, size)) = parse(self.unread())? {
                self.consume(size);
                return Ok(found);
            }
            if self.read()? == Arrival::Nothing {
                bail!("stalled: no reply in {PATIENCE:?}");
            }
        }
    }

    /// Joins an event loop. No call blocks after this.
    pub fn register(&self, registry: &Registry, token: Token) -> Result<()> {
        self.socket.set_nonblocking(true)?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        Ok(registry.register(&mut SourceFd(&self.socket.as_raw_fd()), token, interest)?)
    }
}

/// A read buffer that starts small, for there may be thousands, and grows with the traffic.
struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Inbox {
    const FIRST_SIZE: usize = 1024;
    /// Large enough to make the system call cheap, small enough to stay in the cache.
    const AMPLE_SIZE: usize = 256 * 1024;

    fn new() -> Self {
        Self { buffer: vec![0; Self::FIRST_SIZE], start: 0, end: 0 }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn fill_from(&mut self, mut socket: &TcpStream) -> Result<Arrival> {
        self.make_room();
        match unless_blocked(|| socket.read(&mut self.buffer[self.end..]))? {
            None => Ok(Arrival::Nothing),
            Some(0) => bail!("the broker closed the connection"),
            Some(size) => {
                self.end += size;
                Ok(if self.is_full() { Arrival::Part } else { Arrival::Everything })
            }
        }
    }

    fn is_full(&self) -> bool {
        self.end == self.buffer.len()
    }

    fn make_room(&mut self) {
        let (size, unread) = (self.buffer.len(), self.end - self.start);
        if self.is_full() && (size < Self::AMPLE_SIZE || unread > size / 2) {
            self.buffer.resize(size * 2, 0);
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, unread);
        }
    }
}

fn write(mut socket: &TcpStream, bytes: &[u8]) -> Result<usize> {
    if bytes.is_empty() {
        return Ok(0);
    }
    Ok(unless_blocked(|| socket.write(bytes))?.unwrap_or(0))
}

fn unless_blocked(mut call: impl FnMut() -> std::io::Result<usize>) -> Result<Option<usize>> {
    loop {
        match call() {
            Ok(size) => return Ok(Some(size)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error).context("the connection to the broker broke"),
        }
    }
}
