//! Keeps a window of messages in flight from publishers to consumers, whatever their protocols.

mod pacer;
mod peers;
mod script;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::PATIENCE;
use crate::client::{Client, Encoded, Tally};
use crate::message::blank_body;
use pacer::Pacer;
use peers::Peers;
use script::Script;

/// How a flow sends.
#[derive(Clone, Copy)]
pub struct Load {
    pub body_size: usize,
    /// Messages a write.
    pub batch: usize,
    /// The most messages that the slowest consumer may be behind by.
    pub undelivered: u64,
    /// The most messages that may await a confirm, if the broker sends confirms.
    pub unconfirmed: Option<u64>,
}

/// The messages that a publisher cycles through.
#[derive(Clone, Copy)]
pub struct Cycle {
    /// How many different messages there are.
    pub variants: usize,
    /// How many queues they take turns at.
    pub lanes: usize,
}

impl Cycle {
    /// One message, over and over.
    pub const UNIFORM: Self = Self { variants: 1, lanes: 1 };
}

/// Publishers and consumers, of which every consumer is to get every message.
///
/// Each run ends with nothing in flight, so all the work for its messages falls within it.
pub struct Flow {
    load: Load,
    peers: Peers,
    publishers: Vec<Publisher>,
    consumers: Vec<usize>,
    lanes: usize,
    /// The publisher that wrote last.
    turn: usize,
    sent: u64,
    pacer: Option<Pacer>,
    /// The peer whose credit limits what is sent.
    creditor: Option<usize>,
}

struct Publisher {
    peer: usize,
    script: Script,
}

/// How far the broker has come.
#[derive(Clone, Copy, PartialEq)]
struct Progress {
    undelivered: u64,
    unconfirmed: u64,
}

impl Flow {
    pub fn new(load: Load) -> Result<Self> {
        Ok(Self {
            load,
            peers: Peers::new()?,
            publishers: Vec::new(),
            consumers: Vec::new(),
            lanes: 0,
            turn: 0,
            sent: 0,
            pacer: None,
            creditor: None,
        })
    }

    /// Adds a publisher. `encode` gets the number of a variant, and the body to put in it.
    pub fn add_publisher(
        &mut self,
        client: Client,
        cycle: Cycle,
        encode: impl Fn(usize, &[u8]) -> Encoded,
    ) -> Result<()> {
        assert!(self.consumers.is_empty(), "a consumer needs to know every lane");
        let body = blank_body(self.load.body_size);
        let slots = 0..self.load.batch.next_multiple_of(cycle.variants);
        let messages = slots.map(|slot| client.link.frame(encode(slot % cycle.variants, &body)));
        let script = Script::new(messages, self.lanes..self.lanes + cycle.lanes);
        self.lanes += cycle.lanes;
        let peer = self.peers.add(client, Tally::new(self.load.body_size, 0))?;
        self.publishers.push(Publisher { peer, script });
        Ok(())
    }

    /// Has the only publisher number its messages this far before each body, and await credit.
    pub fn number_and_await_credit(&mut self, distances: &'static [usize]) {
        let [publisher] = &mut self.publishers[..] else { panic!("credit is for one publisher") };
        (publisher.script.numbers_before_body, self.creditor) = (distances, Some(publisher.peer));
    }

    /// Adds a consumer, which is owed every message since the flow began.
    pub fn add_consumer(&mut self, client: Client) -> Result<()> {
        let peer = self.peers.add(client, Tally::new(self.load.body_size, self.lanes))?;
        self.consumers.push(peer);
        Ok(())
    }

    /// Closes every connection, and keeps count of what was sent for the consumers still to come.
    pub fn disconnect(&mut self) -> Result<()> {
        self.publishers.clear();
        self.consumers.clear();
        self.peers = Peers::new()?;
        Ok(())
    }

    /// Publishes for `duration`, and returns the number of deliveries that this led to.
    pub fn run_for(&mut self, duration: Duration) -> Result<u64> {
        let sent_before = self.sent;
        self.run(u64::MAX, Some(Instant::now() + duration))?;
        Ok((self.sent - sent_before) * self.consumers.len() as u64)
    }

    /// Publishes until `total` messages have been sent since the flow began.
    pub fn run_to(&mut self, total: u64) -> Result<()> {
        self.run(total, None)
    }

    /// Publishes a message every `interval` for `duration`, and returns how long each took.
    pub fn run_paced(&mut self, interval: Duration, duration: Duration) -> Result<Vec<Duration>> {
        assert_eq!(self.load.batch, 1, "a pacer times single messages");
        self.pacer = Some(Pacer::start(interval, self.peers.registry())?);
        self.run_for(duration)?;
        Ok(self.pacer.take().map(Pacer::into_latencies).unwrap_or_default())
    }

    fn run(&mut self, mut total: u64, deadline: Option<Instant>) -> Result<()> {
        let mut progressed_at = Instant::now();
        let mut progress = self.progress();
        loop {
            self.publish(self.room(progress), total)?;
            let before = self.progress();
            if self.sent == total && before.undelivered == 0 && before.unconfirmed == 0 {
                return Ok(());
            }

            self.peers.serve(PATIENCE.saturating_sub(progressed_at.elapsed()))?;

            let now = Instant::now();
            progress = self.progress();
            if progress != before {
                progressed_at = now;
            }
            ensure!(
                now - progressed_at < PATIENCE,
                "stalled for {PATIENCE:?}: of {} messages, {} are undelivered and {} unconfirmed",
                self.sent,
                progress.undelivered,
                progress.unconfirmed
            );
            if let Some(pacer) = &mut self.pacer {
                pacer.record_deliveries(progress.undelivered, now);
            }
            if deadline.is_some_and(|deadline| now >= deadline) {
                total = self.sent;
            }
        }
    }

    fn progress(&self) -> Progress {
        let tally = |peer| self.peers.tally(peer);
        let delivered = self.consumers.iter().map(|&peer| tally(peer).deliveries.delivered()).min();
        let confirmed = (self.load.unconfirmed.is_some() && !self.publishers.is_empty())
            .then(|| self.publishers.iter().map(|publisher| tally(publisher.peer).confirms).sum());
        let behind = |done: Option<u64>| done.map_or(0, |done| self.sent.saturating_sub(done));
        Progress { undelivered: behind(delivered), unconfirmed: behind(confirmed) }
    }

    /// How many more messages the windows allow.
    fn room(&self, progress: Progress) -> u64 {
        let for_deliveries = self.load.undelivered.saturating_sub(progress.undelivered);
        let for_confirms =
            self.load.unconfirmed.unwrap_or(u64::MAX).saturating_sub(progress.unconfirmed);
        for_deliveries.min(for_confirms)
    }

    /// Writes whole batches, a publisher at a time, until the room is used or a socket is full.
    fn publish(&mut self, mut room: u64, total: u64) -> Result<()> {
        let total = self.creditor.map_or(total, |peer| total.min(self.peers.tally(peer).credit));
        while self.finish_batch()? {
            let batch = (self.load.batch as u64).min(total.saturating_sub(self.sent));
            if batch == 0 || batch > room {
                break;
            }
            if !self.pacer.as_mut().map_or(Ok(true), Pacer::release)? {
                break;
            }
            self.turn = (self.turn + 1) % self.publishers.len();
            let stamped = self.publishers[self.turn].script.stamp_batch(batch as usize) as u64;
            self.sent += stamped;
            room -= stamped;
        }
        Ok(())
    }

    /// Writes what is left of the last batch, and says whether all of it has gone.
    fn finish_batch(&mut self) -> Result<bool> {
        let Some(Publisher { peer, script }) = self.publishers.get_mut(self.turn) else {
            return Ok(false);
        };
        script.mark_sent(self.peers.link(*peer).write_some(script.unsent())?);
        Ok(script.unsent().is_empty())
    }
}
