//! Following a stream. Nothing here waits for the disk: the librarian reads, and wakes the task.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use parking_lot::Mutex;

use super::chunk::Kind;
use super::librarian::Job;
use super::{Chunk, Selector, StreamLog};
use crate::StoreError;

/// Where reading starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// At the oldest record.
    First,
    /// At the last chunk.
    Last,
    /// With what comes from now on.
    #[default]
    Next,
    /// At the chunk with this offset, or as near as there are records.
    Offset(u64),
    /// At the first chunk that is no older, in milliseconds since the Unix epoch.
    Time(u64),
}

/// The stream was deleted, or cannot be read any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ended;

/// Tells a task when a stream is deleted.
pub struct Watch {
    stream: Arc<StreamLog>,
    key: u64,
    waker: Option<Waker>,
}

/// Gives a stream's committed chunks in order.
pub struct Reader {
    watch: Watch,
    selector: Selector,
    cursor: Cursor,
    loaded: VecDeque<Chunk>,
    load: Option<Arc<Load>>,
}

/// What a reader wants next.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub(super) offset: u64,
    pub(super) since_ms: u64,
    /// Where the last load ended.
    pub(super) place: Option<Place>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) segment: u64,
    pub(super) position: u64,
}

type Loaded = Result<(VecDeque<Chunk>, Option<Place>), StoreError>;

/// A read that is under way.
pub(super) struct Load(Mutex<(Option<Loaded>, Waker)>);

impl Load {
    pub(super) fn finish(&self, loaded: Loaded) {
        let (result, waker) = &mut *self.0.lock();
        *result = Some(loaded);
        waker.wake_by_ref();
    }

    fn poll(&self, waker: &Waker) -> Poll<Loaded> {
        let (result, known) = &mut *self.0.lock();
        known.clone_from(waker);
        result.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl StreamLog {
    /// Starts to watch for the stream's deletion.
    pub fn watch(self: &Arc<Self>) -> Watch {
        let mut shelf = self.shelf.lock();
        shelf.last_key += 1;
        Watch { stream: self.clone(), key: shelf.last_key, waker: None }
    }

    /// Starts a reader of the chunks that `selector` may want.
    pub fn read(self: &Arc<Self>, start: Start, selector: Selector) -> Reader {
        let watch = self.watch();
        let mut shelf = self.shelf.lock();
        shelf.readers += 1;
        let (first, next) = (shelf.extent().first_offset, shelf.next_offset);
        let (offset, since_ms) = match start {
            Start::First => (first, 0),
            Start::Last => (shelf.last_chunk.unwrap_or(next), 0),
            Start::Offset(offset) => (offset.clamp(first, next), 0),
            Start::Time(at_ms) if at_ms <= shelf.timestamp_ms => (first, at_ms),
            Start::Next | Start::Time(_) => (next, 0),
        };
        let cursor = Cursor { offset, since_ms, place: None };
        Reader { watch, selector, cursor, loaded: VecDeque::new(), load: None }
    }
}

impl Watch {
    /// Ready once the stream is deleted.
    #[inline]
    pub fn poll_deleted(&mut self, waker: &Waker) -> Poll<()> {
        if !self.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            self.waker = Some(waker.clone());
            self.stream.shelf.lock().waiting_for_deletion.insert(self.key, waker.clone());
        }
        if self.stream.is_deleted() { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut shelf = self.stream.shelf.lock();
        shelf.waiting_for_chunks.remove(&self.key);
        shelf.waiting_for_deletion.remove(&self.key);
    }
}

impl Reader {
    /// Whether it waits for the disk, rather than for a publisher.
    pub fn is_loading(&self) -> bool {
        self.load.is_some()
    }

    /// Ready once the stream is deleted.
    pub fn poll_deleted(&mut self, waker: &Waker) -> Poll<()> {
        self.watch.poll_deleted(waker)
    }

    /// The next chunk. If retention overtakes a reader, it goes on from the oldest that is left.
    pub fn poll_chunk(&mut self, waker: &Waker) -> Poll<Result<Chunk, Ended>> {
        loop {
            if self.poll_deleted(waker).is_ready() {
                return Poll::Ready(Err(Ended));
            }
            let Some(chunk) = self.loaded.pop_front() else {
                ready!(self.poll_more(waker))?;
                continue;
            };
            if chunk.is(Kind::Records) && chunk.offsets().end > self.cursor.offset {
                self.cursor.offset = chunk.offsets().end;
                if chunk.timestamp_ms() >= self.cursor.since_ms && self.selector.may_match(&chunk) {
                    return Poll::Ready(Ok(chunk));
                }
            }
        }
    }

    fn poll_more(&mut self, waker: &Waker) -> Poll<Result<(), Ended>> {
        let Watch { stream, key, .. } = &self.watch;
        if let Some(load) = &self.load {
            let loaded = ready!(load.poll(waker));
            self.load = None;
            (self.loaded, self.cursor.place) = loaded.map_err(|error| {
                tracing::error!("a stream cannot be read: {error}");
                Ended
            })?;
            return Poll::Ready(Ok(()));
        }
        let mut shelf = stream.shelf.lock();
        if self.cursor.offset >= shelf.next_offset {
            shelf.waiting_for_chunks.entry(*key).or_insert_with(|| waker.clone()).clone_from(waker);
            self.loaded.shrink_to(1);
            return Poll::Pending;
        } else if let Some(chunk) = shelf.find_recent(self.cursor.offset) {
            self.loaded.push_back(chunk.clone());
            self.cursor.place = None;
        } else {
            let load = self.load.insert(Arc::new(Load(Mutex::new((None, waker.clone())))));
            stream.context.send(Job::Load(stream.clone(), self.cursor, load.clone()));
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.watch.stream.shelf.lock().readers -= 1;
    }
}
