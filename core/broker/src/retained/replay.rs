//! Feeds a new subscriber's queue the retained messages that it matches, a slice at a time and only
//! as fast as it consumes them, so that a million cost no more memory than a thousand. The first
//! slice does not wait, so that no message published after the subscription can overtake it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use warren_message::table::TableBuf;
use warren_message::{Envelope, Message};
use warren_store::{Loaded, Position, StoreError};

use super::{Retained, State, filter, time_left_ms, topic_of};
use crate::QueueKind;
use crate::queue::{Admission, Queue, push_seq};
use crate::session::Inbox;

/// The matches among this many topics are read in the order in which they are stored.
const TOPICS_PER_SEARCH: usize = 32 << 10;
const RANGES_PER_LOAD: usize = 1024;

/// One session's replays. Its lock comes before that of the retained messages, and that before a
/// queue's.
pub(crate) struct Replays {
    retained: Arc<Retained>,
    inbox: Arc<Inbox>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    waiting: VecDeque<Replay>,
    is_reading: bool,
    /// The replay that the read was for has been stopped.
    is_read_stale: bool,
    /// The session has ended, so nobody sets the pace.
    is_orphaned: bool,
    waker: Option<Waker>,
}

struct Replay {
    queue: Arc<Queue>,
    filter: Box<[u8]>,
    annotations: TableBuf,
    /// Later messages reach the queue by its binding.
    below_seq: u64,
    next_topic: Option<Vec<u8>>,
    wanted: VecDeque<Range<u64>>,
    has_begun: bool,
    /// The next read waits for this, which keeps an orphan from outrunning the log.
    logged_at: Position,
}

impl Replays {
    pub(crate) fn new(retained: Arc<Retained>, inbox: Arc<Inbox>) -> Self {
        Self { retained, inbox, progress: Mutex::default() }
    }

    /// It goes ahead of the others, so no read may be under way.
    pub(crate) fn add(&self, queue: Arc<Queue>, filter: &[u8], annotations: TableBuf) {
        let below_seq = self.retained.state.lock().next_seq;
        self.progress.lock().waiting.push_front(Replay {
            queue,
            filter: filter.into(),
            annotations,
            below_seq,
            next_topic: Some(Vec::new()),
            wanted: VecDeque::new(),
            has_begun: false,
            logged_at: self.retained.log(),
        });
    }

    pub(crate) fn stop(&self, filter: &[u8]) {
        self.progress.lock().keep_only(|replay| *replay.filter != *filter);
    }

    /// Goes on alone with the queues that outlast the session.
    pub(crate) fn orphan(self: &Arc<Self>) {
        let mut progress = self.progress.lock();
        progress.keep_only(|replay| replay.queue.spec.is_stored());
        progress.is_orphaned = true;
        drop(progress);
        self.advance();
    }

    /// Starts the next read if the queue has run dry, and tells whether anything is left to do.
    pub(crate) fn advance(self: &Arc<Self>) -> bool {
        let Progress { waiting, is_reading, is_orphaned, .. } = &mut *self.progress.lock();
        while !*is_reading && let Some(replay) = waiting.front_mut() {
            if replay.wanted.is_empty() {
                replay.search(&self.retained);
            }
            if !replay.wanted.is_empty() {
                *is_reading = !replay.has_begun || *is_orphaned || replay.has_run_dry();
                replay.has_begun = true;
                if *is_reading {
                    let wanted = replay.wanted.iter().take(RANGES_PER_LOAD).cloned().collect();
                    let (request, this) =
                        (self.retained.request(wanted, replay.logged_at), self.clone());
                    self.retained
                        .services
                        .store
                        .load(request, move |_, loaded| this.on_loaded(loaded));
                }
                break;
            } else if replay.next_topic.is_none() {
                waiting.pop_front();
            } else if !*is_orphaned {
                // A long search lets other connections run in between.
                self.inbox.wake();
                break;
            }
        }
        !waiting.is_empty()
    }

    /// Pending while a read is under way.
    pub(crate) fn poll_read(&self, waker: &Waker) -> Poll<()> {
        let mut progress = self.progress.lock();
        progress.waker = progress.is_reading.then(|| waker.clone());
        if progress.is_reading { Poll::Pending } else { Poll::Ready(()) }
    }

    fn on_loaded(self: &Arc<Self>, loaded: Result<Loaded, StoreError>) {
        let mut progress = self.progress.lock();
        progress.is_reading = false;
        match (std::mem::take(&mut progress.is_read_stale), progress.waiting.front_mut(), loaded) {
            (false, Some(replay), Ok(loaded)) => replay.feed(&self.retained, loaded),
            (false, _, Err(error)) => {
                tracing::error!("cannot read retained messages back: {error}");
                progress.waiting.pop_front();
            }
            _ => {}
        }
        let (waker, is_orphaned) = (progress.waker.take(), progress.is_orphaned);
        drop(progress);
        waker.into_iter().for_each(Waker::wake);
        if is_orphaned {
            self.advance();
        } else {
            self.inbox.wake();
        }
    }
}

impl Progress {
    fn keep_only(&mut self, keep: impl Fn(&Replay) -> bool) {
        self.is_read_stale |= self.is_reading && !self.waiting.front().is_some_and(&keep);
        self.waiting.retain(keep);
    }
}

impl Replay {
    /// A sink drops what its consumer has no room for, so it must also have sent all on.
    fn has_run_dry(&self) -> bool {
        let counts = self.queue.counts();
        counts.ready == 0 && (counts.unsettled == 0 || self.queue.spec.kind != QueueKind::Sink)
    }

    fn search(&mut self, retained: &Retained) {
        let Some(from) = self.next_topic.take() else { return };
        let (mut seqs, mut wanted) = (Vec::new(), Vec::new());
        let found = |seq| seqs.extend((seq < self.below_seq).then_some(seq));
        self.next_topic = filter::search(
            &retained.state.lock().topics,
            &self.filter,
            &from,
            TOPICS_PER_SEARCH,
            found,
        );
        seqs.sort_unstable();
        seqs.into_iter().for_each(|seq| push_seq(&mut wanted, seq));
        self.wanted = wanted.into();
    }

    fn feed(&mut self, retained: &Retained, Loaded { messages, complete_below }: Loaded) {
        while self.wanted.pop_front_if(|seqs| seqs.end <= complete_below).is_some() {}
        self.wanted
            .front_mut()
            .into_iter()
            .for_each(|seqs| seqs.start = seqs.start.max(complete_below));
        let now_ms = retained.services.clock.now_ms();
        // The lock is held until they are in the queue, so that none can follow its replacement.
        let mut state = retained.state.lock();
        let State { topics, replaced, .. } = &mut *state;
        let mut copies = Vec::with_capacity(messages.len());
        for (seq, message) in messages {
            match time_left_ms(&message, now_ms) {
                _ if topics.get(topic_of(&message)) != Some(&seq) => {}
                Some(0) => {
                    topics.remove(topic_of(&message));
                    push_seq(replaced, seq);
                }
                time_to_live_ms => {
                    let annotations = self.annotations.as_table();
                    let envelope = Envelope {
                        received_at_ms: now_ms,
                        time_to_live_ms,
                        annotations,
                        ..message.envelope()
                    };
                    copies.push(Message::new(&envelope, message.body()));
                }
            }
        }
        let enqueued = self.queue.enqueue(&mut copies, false, Admission::Publish);
        self.logged_at = self.logged_at.max(enqueued.position);
    }
}
