//! The shared log as its users see it: append to the open batch, and wait for a position.
//!
//! There is no commit timer for those who wait. The writer takes the open batch as soon as anyone
//! asks for it, and the next batch forms during the sync.

pub(crate) mod batch;
pub(crate) mod record;
pub(crate) mod writer;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::disk::AlignedBuf;
use crate::gate::Wakers;
use crate::stream::StreamLog;
use crate::{Gate, StoreError};
use batch::Batch;

/// Records that nobody waits for, such as acks, are written after this long or at this size.
const LINGER: Duration = Duration::from_millis(25);
const LINGER_BYTES: usize = 1 << 20;

/// Publishers pause while the open batch is larger than this.
const CONGESTED_BYTES: usize = 3 << 20;

/// An idle log gives back its buffers.
const IDLE: Duration = Duration::from_secs(2);

/// The number of a batch. The default is before every batch, and so always committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

#[derive(Debug, Default)]
pub(crate) struct Log {
    state: Mutex<State>,
    has_work: Condvar,
    has_indexed: Condvar,
    committed: AtomicU64,
    pub(crate) congestion: Gate,
}

#[derive(Debug, Default)]
struct State {
    open: Batch,
    /// The streams that are committed with the open batch, and about how much they have to write.
    streams: Vec<Arc<StreamLog>>,
    stream_bytes: usize,
    /// The last batch that the writer took; the open one is the next.
    taken: u64,
    indexed: u64,
    /// Someone waits for the open batch.
    urgent: bool,
    /// The writer has stopped looking for records that nobody waits for.
    is_asleep: bool,
    atomic_sections: usize,
    waiting_for_taken: Wakers,
    waiting_for_open: Wakers,
    closing: bool,
    stopped: bool,
}

impl State {
    fn is_empty(&self) -> bool {
        self.open.is_empty() && self.stream_bytes == 0
    }

    fn is_due(&self) -> bool {
        self.urgent || self.closing || self.open.len() >= LINGER_BYTES
    }
}

/// The streams of the batch that the writer took, and the buffer that it writes them from.
#[derive(Default)]
struct Enlisted {
    logs: Vec<Arc<StreamLog>>,
    pages: AlignedBuf,
}

/// While this lives, the open batch is not written, so all that is appended meanwhile survives a
/// crash together or not at all. Hold it briefly, and never while waiting.
#[derive(Debug)]
pub struct AtomicSection(Arc<Log>);

impl Drop for AtomicSection {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.atomic_sections -= 1;
        if state.atomic_sections == 0 && state.is_due() {
            self.0.has_work.notify_one();
        }
    }
}

impl Log {
    /// Lets `write` add at least one record to the open batch.
    pub(crate) fn append(&self, write: impl FnOnce(&mut Batch)) -> Position {
        let mut state = self.state.lock();
        let before = state.open.len();
        write(&mut state.open);
        let after = state.open.len();
        if mem::take(&mut state.is_asleep) || (before < LINGER_BYTES && after >= LINGER_BYTES) {
            self.has_work.notify_one();
        }
        if after + state.stream_bytes > CONGESTED_BYTES {
            self.congestion.set_closed(true);
        }
        Position(state.taken + u64::from(after > 0))
    }

    /// Has a stream committed with the open batch, at once since its readers wait. `stream` is
    /// `None` if it is enlisted already.
    pub(crate) fn enlist(&self, stream: Option<&Arc<StreamLog>>, bytes: usize) -> Position {
        let mut state = self.state.lock();
        if !state.stopped {
            state.streams.extend(stream.cloned());
        }
        state.stream_bytes += bytes.max(1);
        if state.open.len() + state.stream_bytes > CONGESTED_BYTES {
            self.congestion.set_closed(true);
        }
        state.is_asleep = false;
        self.hurry(&mut state);
        Position(state.taken + 1)
    }

    pub(crate) fn atomically(self: &Arc<Self>) -> AtomicSection {
        self.state.lock().atomic_sections += 1;
        AtomicSection(self.clone())
    }

    #[inline]
    pub(crate) fn is_committed(&self, position: Position) -> bool {
        position.0 <= self.committed.load(Ordering::Acquire)
    }

    pub(crate) fn poll_committed(
        &self,
        position: Position,
        waker: &Waker,
    ) -> Poll<Result<(), StoreError>> {
        if self.is_committed(position) {
            return Poll::Ready(Ok(()));
        }
        let mut state = self.state.lock();
        if self.is_committed(position) {
            return Poll::Ready(Ok(()));
        } else if state.stopped {
            return Poll::Ready(Err(StoreError::Stopped));
        } else if position.0 <= state.taken {
            state.waiting_for_taken.add(waker);
        } else {
            state.waiting_for_open.add(waker);
            self.hurry(&mut state);
        }
        Poll::Pending
    }

    pub(crate) fn is_indexed(&self, position: Position) -> bool {
        position.0 <= self.state.lock().indexed
    }

    /// Blocks until the index knows all that was appended up to `position`.
    pub(crate) fn wait_indexed(&self, position: Position) -> Result<(), StoreError> {
        let mut state = self.state.lock();
        if position.0 > state.taken {
            self.hurry(&mut state);
        }
        self.has_indexed
            .wait_while(&mut state, |state| position.0 > state.indexed && !state.stopped);
        if position.0 > state.indexed { Err(StoreError::Stopped) } else { Ok(()) }
    }

    /// Asks the writer to commit what is left, and end.
    pub(crate) fn close(&self) {
        self.state.lock().closing = true;
        self.has_work.notify_one();
    }

    fn hurry(&self, state: &mut State) {
        if !mem::replace(&mut state.urgent, true) {
            self.has_work.notify_one();
        }
    }

    /// Waits until the open batch is due, and swaps it for the writer's `spent` one. Returns
    /// `false` when the log is closed and empty.
    fn take(&self, spent: &mut Batch, streams: &mut Enlisted) -> bool {
        spent.clear(4 * CONGESTED_BYTES);
        let mut state = self.state.lock();
        loop {
            // A busy writer looks by itself, so that a batch costs one wake and not two.
            let deadline = Instant::now() + LINGER;
            self.has_work.wait_while_until(&mut state, |state| !state.is_due(), deadline);
            if !state.is_empty() {
                break;
            } else if state.closing {
                return false;
            }
            state.is_asleep = true;
            while state.is_asleep && !state.closing {
                if self.has_work.wait_for(&mut state, IDLE).timed_out() && state.is_empty() {
                    streams.pages = AlignedBuf::default();
                    state.open.clear(0);
                    spent.clear(0);
                }
            }
        }
        state.urgent = true;
        self.has_work.wait_while(&mut state, |state| state.atomic_sections > 0);

        mem::swap(&mut state.open, spent);
        (streams.logs, state.stream_bytes) = (mem::take(&mut state.streams), 0);
        state.waiting_for_taken = mem::take(&mut state.waiting_for_open);
        state.taken += 1;
        state.urgent = false;
        self.congestion.set_closed(false);
        true
    }

    /// The batch that was taken is on disk.
    fn mark_committed(&self) {
        let mut state = self.state.lock();
        self.committed.store(state.taken, Ordering::Release);
        let waiting = state.waiting_for_taken.take();
        drop(state);
        waiting.for_each(Waker::wake);
    }

    fn mark_indexed(&self) {
        let mut state = self.state.lock();
        state.indexed = state.taken;
        self.has_indexed.notify_all();
    }

    /// Nothing more will be committed.
    fn mark_stopped(&self) {
        let mut state = self.state.lock();
        state.stopped = true;
        state.streams.clear();
        let waiting = state.waiting_for_taken.take().chain(state.waiting_for_open.take());
        self.has_indexed.notify_all();
        drop(state);
        waiting.for_each(Waker::wake);
    }
}
