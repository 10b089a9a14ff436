//! The connections of a flow, on one event loop.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::Result;
use mio::{Events, Poll, Registry, Token};

use crate::client::{Arrival, Client, Link, Tally};

/// For an event source that only has to end the wait.
pub const WAKE_UP: Token = Token(usize::MAX);

pub struct Peers {
    poll: Poll,
    events: Events,
    peers: Vec<Peer>,
    /// Peers whose sockets may hold more. Events come on edges, so none will say so again.
    ready: Vec<usize>,
    replies: Vec<u8>,
}

struct Peer {
    client: Client,
    tally: Tally,
    is_ready: bool,
    /// The end of the stream is behind the data, and raises no event of its own.
    is_closing: bool,
}

impl Peers {
    pub fn new() -> Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(1024),
            peers: Vec::new(),
            ready: Vec::new(),
            replies: Vec::new(),
        })
    }

    /// Adds a connection, and returns its index.
    pub fn add(&mut self, client: Client, tally: Tally) -> Result<usize> {
        let index = self.peers.len();
        client.link.register(self.registry(), Token(index))?;
        // Ready from the start: deliveries may have come in with the last reply of the set-up.
        self.peers.push(Peer { client, tally, is_ready: true, is_closing: false });
        self.ready.push(index);
        Ok(index)
    }

    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    pub fn link(&mut self, index: usize) -> &mut Link {
        &mut self.peers[index].client.link
    }

    pub fn tally(&self, index: usize) -> &Tally {
        &self.peers[index].tally
    }

    /// Waits for events, then gives each ready connection one read. No more than one, so that the
    /// caller tops up its window while the broker still has work.
    pub fn serve(&mut self, timeout: Duration) -> Result<()> {
        self.wait(if self.ready.is_empty() { timeout } else { Duration::ZERO })?;
        for &index in &self.ready {
            self.peers[index].serve(&mut self.replies)?;
        }
        self.ready.retain(|&index| self.peers[index].is_ready);
        Ok(())
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        for event in self.events.iter().filter(|event| event.token() != WAKE_UP) {
            let Token(index) = event.token();
            let peer = &mut self.peers[index];
            peer.is_closing |= event.is_read_closed();
            if !std::mem::replace(&mut peer.is_ready, true) {
                self.ready.push(index);
            }
        }
        Ok(())
    }
}

impl Peer {
    fn serve(&mut self, replies: &mut Vec<u8>) -> Result<()> {
        let Client { link, decoder } = &mut self.client;
        self.is_ready = link.read()? == Arrival::Part || self.is_closing;
        replies.clear();
        let used = decoder.decode(link.unread(), &mut self.tally, replies)?;
        link.consume(used);
        if replies.is_empty() { link.flush() } else { link.send(replies) }
    }
}
