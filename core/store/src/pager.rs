//! The thread that reads messages back and spills them. It works in the order of the requests, so
//! a read finds whatever was spilled before it was asked for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use warren_message::Message;

use crate::index::Key;
use crate::spill::Spill;
use crate::store::Shared;
use crate::{Lane, Position, StoreError, payload};

const TICK: Duration = Duration::from_secs(1);

/// Asks for the first of a lane's messages that are not in memory.
#[derive(Clone, Debug)]
pub struct LoadRequest {
    /// Whose messages.
    pub lane: Lane,
    /// Ascending ranges of sequence numbers. They may cover messages that are gone.
    pub wanted: Vec<Range<u64>>,
    /// About how much to read. At least one message comes back if any is there.
    pub budget_bytes: usize,
    /// Where the last of them was logged.
    pub logged_at: Position,
    /// Where the last of the messages that `wanted` covers was logged as gone.
    pub settled_at: Position,
}

/// The answer to a [`LoadRequest`].
#[derive(Debug)]
pub struct Loaded {
    /// Every wanted message below `complete_below`, ascending.
    pub messages: Vec<(u64, Message)>,
    /// Where the next request should start.
    pub complete_below: u64,
}

pub(crate) type OnLoaded = Box<dyn FnOnce(LoadRequest, Result<Loaded, StoreError>) + Send>;

pub(crate) enum Job {
    Load(LoadRequest, OnLoaded),
    Spill(Lane, Vec<(u64, Message)>),
    Settle(Lane, Vec<Range<u64>>),
    DropQueue(u64),
    Stop,
}

pub(crate) struct Pager {
    shared: Arc<Shared>,
    spill: Spill,
    /// What the disk would not take. It stays readable, and keeps publishers paused.
    unwritten: BTreeMap<Key, Message>,
}

impl Pager {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let spill = Spill::new(shared.files.clone(), shared.options.log_file_bytes);
        Self { shared, spill, unwritten: BTreeMap::new() }
    }

    pub(crate) fn run(mut self, jobs: &Receiver<Job>) {
        loop {
            match jobs.recv_timeout(TICK) {
                Ok(Job::Load(request, on_loaded)) => {
                    let loaded = self.load(&request);
                    on_loaded(request, loaded);
                }
                Ok(Job::Spill(lane, messages)) => self.write(lane, messages),
                Ok(Job::Settle(lane, ranges)) => {
                    self.spill.settle(lane, &ranges);
                    for seqs in ranges {
                        self.forget_unwritten((lane, seqs.start)..(lane, seqs.end));
                    }
                }
                Ok(Job::DropQueue(queue)) => {
                    self.spill.index.drop_queue(queue);
                    let start = |queue| (Lane { queue, part: 0 }, 0);
                    self.forget_unwritten(start(queue)..start(queue + 1));
                }
                Err(RecvTimeoutError::Timeout) => {
                    self.spill.close_file();
                    self.retry_unwritten();
                }
                Ok(Job::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
            if let Err(error) = self.spill.reclaim() {
                tracing::warn!("could not compact spilled messages: {error}");
            }
        }
    }

    fn write(&mut self, lane: Lane, mut messages: Vec<(u64, Message)>) {
        let before = stored_bytes(&messages);
        if let Err(error) = self.spill.write(lane, &mut messages)
            && self.unwritten.is_empty()
        {
            tracing::error!("could not spill messages, so they stay in memory: {error}");
        }
        self.shared.finish_spilling(before - stored_bytes(&messages));
        self.unwritten.extend(messages.into_iter().map(|(seq, message)| ((lane, seq), message)));
    }

    fn retry_unwritten(&mut self) {
        let unwritten: Vec<_> = std::mem::take(&mut self.unwritten).into_iter().collect();
        for same_lane in unwritten.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            let messages = same_lane.iter().map(|((_, seq), message)| (*seq, message.clone()));
            self.write(same_lane[0].0.0, messages.collect());
        }
    }

    fn forget_unwritten(&mut self, keys: Range<Key>) {
        for (_, message) in self.unwritten.extract_if(keys, |_, _| true) {
            self.shared.finish_spilling(message.as_bytes().len());
        }
    }

    fn load(&self, request: &LoadRequest) -> Result<Loaded, StoreError> {
        let LoadRequest { lane, ref wanted, budget_bytes, logged_at, settled_at } = *request;
        self.shared.log.wait_indexed(settled_at)?;
        let select_logged = || self.shared.index.lock().select(lane, wanted, budget_bytes);
        let caught_up = self.shared.log.is_indexed(logged_at);
        let mut logged = select_logged();
        // A lane is indexed in order, so only a read that reaches its end has to wait for the log.
        if logged.complete_below.is_none() && !caught_up {
            self.shared.log.wait_indexed(logged_at)?;
            logged = select_logged();
        }
        let spilled = self.spill.index.select(lane, wanted, budget_bytes);
        let limits =
            [logged.complete_below, spilled.complete_below, wanted.last().map(|seqs| seqs.end)];
        let mut complete_below = limits.into_iter().flatten().min().unwrap_or(0);

        let blocks = logged.blocks.iter().chain(&spilled.blocks);
        let blocks: Vec<_> = blocks.filter(|(base, _)| *base < complete_below).collect();
        let extents: Vec<_> = blocks.iter().map(|(_, block)| &*block.extent).collect();
        let mut messages = Vec::new();
        self.shared.files.read(&extents, |at, bytes| {
            let (base, block) = blocks[at];
            for (place, stored) in
                payload::entries(bytes).filter(|(place, _)| block.live.contains(*place))
            {
                messages.push((base + u64::from(place), Message::from_bytes(stored)?));
            }
            Some(())
        })?;
        for seqs in wanted {
            let unwritten = self.unwritten.range((lane, seqs.start)..(lane, seqs.end));
            messages.extend(unwritten.map(|((_, seq), message)| (*seq, message.clone())));
        }
        messages.sort_by_key(|(seq, _)| *seq);

        // Cutting a block short means reading it again, so only a large excess is cut.
        let mut bytes = 0;
        let excess = messages.iter().find(|(_, message)| {
            bytes += message.as_bytes().len();
            bytes - message.as_bytes().len() > 2 * budget_bytes
        });
        complete_below = excess.map_or(complete_below, |(seq, _)| complete_below.min(*seq));
        messages.truncate(messages.partition_point(|(seq, _)| *seq < complete_below));
        Ok(Loaded { messages, complete_below })
    }
}

pub(crate) fn stored_bytes(messages: &[(u64, Message)]) -> usize {
    messages.iter().map(|(_, message)| message.as_bytes().len()).sum()
}

impl Shared {
    /// More than this on its way to a spill file pauses publishers.
    const MAX_SPILLING_BYTES: usize = 4 << 20;

    pub(crate) fn start_spilling(&self, bytes: usize) {
        let mut spilling = self.spilling_bytes.lock();
        *spilling += bytes;
        self.spill_congestion.set_closed(*spilling > Self::MAX_SPILLING_BYTES);
    }

    fn finish_spilling(&self, bytes: usize) {
        let mut spilling = self.spilling_bytes.lock();
        *spilling -= bytes;
        self.spill_congestion.set_closed(*spilling > Self::MAX_SPILLING_BYTES);
    }
}
