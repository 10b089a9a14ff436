//! The last retained message of each topic in a vhost. Memory holds only the topics: the messages
//! are a lane of the store.

mod filter;
mod replay;

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use warren_message::Message;
use warren_store::{Lane, LoadRequest, Loaded, Position, StoreError};

use crate::broker::Services;
use crate::journal::{Change, Journal};
use crate::metadata::Command;
use crate::queue::{Remnants, push_seq};
use crate::vhost::Vhost;
use crate::{Broker, ErrorKind, Result};
pub(crate) use replay::Replays;

const LOAD_BYTES: usize = 256 << 10;

pub(crate) struct Retained {
    services: Arc<Services>,
    journal: Journal,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The sequence number of each topic's message.
    topics: BTreeMap<Box<[u8]>, u64>,
    next_seq: u64,
    /// The newest messages. The store indexes a run of them far more cheaply than each alone.
    unlogged: Vec<Message>,
    replaced: Vec<Range<u64>>,
    logged_at: Position,
}

impl Broker {
    /// A vhost that never retains a message stores nothing for it.
    pub(crate) fn retained<'a>(&self, vhost: &'a Vhost) -> Result<&'a Arc<Retained>> {
        if vhost.retained.get().is_none() {
            self.submit([Command::OpenRetained { vhost: vhost.name.clone(), incarnation: None }])?;
        }
        vhost.retained.get().ok_or_else(|| ErrorKind::NotFound.because("the vhost is gone"))
    }
}

impl Retained {
    /// Reads all that is stored, to learn its topics. Blocks until that is done.
    pub(crate) fn open(services: Arc<Services>, (owner, stored): (u64, Remnants)) -> Result<Self> {
        let this =
            Self { journal: services.journal(owner, true), services, state: Mutex::default() };
        let mut unread = stored.lanes.first().map_or(0..0, |(_, lane)| lane.seqs.clone());
        let mut state = this.state.lock();
        state.next_seq = unread.end;
        while !unread.is_empty() {
            let (sender, answer) = mpsc::channel();
            let request = this.request(vec![unread.clone()], Position::default());
            this.services.store.load(request, move |_, loaded| drop(sender.send(loaded)));
            let Loaded { messages, complete_below } =
                answer.recv().unwrap_or(Err(StoreError::Stopped))?;
            let now_ms = this.services.clock.now_ms();
            for (seq, message) in messages {
                match time_left_ms(&message, now_ms) {
                    Some(0) => push_seq(&mut state.replaced, seq),
                    _ => drop(state.topics.insert(topic_of(&message).into(), seq)),
                }
            }
            unread.start = complete_below;
        }
        drop(state);
        this.log();
        Ok(this)
    }

    /// Makes `message` its topic's, or leaves the topic with none if the body is empty. The caller
    /// must [`Self::log`] before long.
    pub(crate) fn put(&self, message: &Message) {
        let (state, topic) = (&mut *self.state.lock(), topic_of(message));
        let old = if message.body().is_empty() {
            state.topics.remove(topic)
        } else {
            let seq = state.next_seq;
            state.next_seq += 1;
            state.unlogged.push(message.clone());
            state.topics.insert(topic.into(), seq)
        };
        old.inspect(|seq| push_seq(&mut state.replaced, *seq));
    }

    /// Logs all that was put, and returns the position of the last change.
    pub(crate) fn log(&self) -> Position {
        let (state, lane) = (&mut *self.state.lock(), self.lane());
        let (messages, seqs) = (&mem::take(&mut state.unlogged), &mem::take(&mut state.replaced));
        let _one_message_a_topic = self.services.store.atomically();
        if !messages.is_empty() {
            let first_seq = state.next_seq - messages.len() as u64;
            let change = Change::Enqueue { lane, first_seq, messages, fanned_out: false };
            state.logged_at = self.journal.record(change);
        }
        if !seqs.is_empty() {
            state.logged_at = self.journal.record(Change::Settle { lane, seqs });
        }
        state.logged_at
    }

    /// A read of messages, which waits until the store has taken in all up to `after`.
    fn request(&self, wanted: Vec<Range<u64>>, after: Position) -> LoadRequest {
        let (lane, logged_at, settled_at) = (self.lane(), after, after);
        LoadRequest { lane, wanted, budget_bytes: LOAD_BYTES, logged_at, settled_at }
    }

    fn lane(&self) -> Lane {
        Lane { queue: self.journal.owner, part: 0 }
    }
}

fn topic_of(message: &Message) -> &[u8] {
    message.levels().unwrap_or(message.routing_key())
}

fn time_left_ms(message: &Message, now_ms: u64) -> Option<u64> {
    Some(message.time_to_live_ms()?.saturating_sub(now_ms.saturating_sub(message.received_at_ms())))
}
