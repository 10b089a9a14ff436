//! Streams: append-only logs of chunks, each in files of its own.
//!
//! An append enlists its stream in the shared log's open batch, and the log's writer commits the
//! enlisted streams before that batch. So one position covers queues and streams alike, and a
//! message that moves from a queue to a stream arrives before it leaves. One more thread, the
//! **librarian**, reads chunks back and deletes files. A file is open only while it is in use.

mod bloom;
mod chunk;
mod commit;
mod intake;
mod librarian;
mod reader;
mod recovery;
mod segment;
mod shelf;
#[cfg(test)]
mod tests;
mod tracking;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::StoreError;
use crate::files::Files;
use crate::log::Log;
pub use bloom::Selector;
pub use chunk::{Chunk, Entry};
use commit::Scribe;
pub(crate) use commit::commit_all;
pub use intake::Appender;
use intake::Intake;
use librarian::Job;
pub(crate) use librarian::run as run_librarian;
pub use reader::{Ended, Reader, Start, Watch};
pub use shelf::Extent;
use shelf::Shelf;

/// How a stream is cut into files, and how much of it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// A segment takes no more chunks once it is this large.
    pub segment_bytes: u64,
    /// The oldest segments go while the stream is larger.
    pub max_bytes: Option<u64>,
    /// A segment goes once all of it is older.
    pub max_age_ms: Option<u64>,
    /// The size of each chunk's Bloom filter.
    pub filter_bytes: u8,
}

impl Default for Limits {
    fn default() -> Self {
        Self { segment_bytes: 500_000_000, max_bytes: None, max_age_ms: None, filter_bytes: 16 }
    }
}

/// One stream. Its locks are taken in the order of its fields, and none but the scribe's, which
/// only the log's writer takes, is held during I/O.
pub struct StreamLog {
    id: u64,
    context: Arc<Context>,
    scribe: Mutex<Scribe>,
    intake: Mutex<Intake>,
    shelf: Mutex<Shelf>,
    is_deleted: AtomicBool,
}

/// What all streams share.
pub(crate) struct Context {
    files: Files,
    log: Arc<Log>,
    librarian: Sender<Job>,
    /// The memory that recent chunks take.
    cached_bytes: AtomicUsize,
    streams: Mutex<Vec<Weak<StreamLog>>>,
}

/// The store's streams.
pub struct Streams {
    context: Arc<Context>,
    /// What was found at boot, until it is asked for.
    unclaimed: Mutex<BTreeMap<u64, Arc<StreamLog>>>,
}

/// What the librarian's thread needs.
pub(crate) struct Desk(Arc<Context>, Receiver<Job>);

impl Streams {
    pub(crate) fn recover(files: Files, log: Arc<Log>) -> Result<(Self, Desk), StoreError> {
        let (librarian, jobs) = mpsc::channel();
        let (cached_bytes, streams) = Default::default();
        let context = Arc::new(Context { files, log, librarian, cached_bytes, streams });
        let unclaimed = Mutex::new(recovery::recover_all(&context)?);
        Ok((Self { context: context.clone(), unclaimed }, Desk(context, jobs)))
    }

    /// The stream that was stored under this number, or else an empty one. Ask once for each.
    pub fn claim(&self, id: u64, limits: Limits) -> Arc<StreamLog> {
        let found = self.unclaimed.lock().remove(&id);
        let stream = found.unwrap_or_else(|| StreamLog::new(id, &self.context, Default::default()));
        stream.set_limits(limits);
        self.context.streams.lock().push(Arc::downgrade(&stream));
        stream
    }

    /// Ends the boot by deleting what nobody has claimed, so that those numbers can be used anew.
    /// Waits for the disk.
    pub fn remove_unclaimed(&self) -> Result<(), StoreError> {
        let unclaimed = std::mem::take(&mut *self.unclaimed.lock());
        unclaimed.values().try_for_each(|stream| stream.remove_files())
    }

    /// Has segments dropped that are too old, and the memory of idle streams freed. Call it about
    /// once a second.
    pub fn sweep(&self, now_ms: u64) {
        if !self.context.streams.lock().is_empty() {
            self.context.send(Job::Sweep { now_ms });
        }
    }

    pub(crate) fn stop(&self) {
        self.context.send(Job::Stop);
    }
}

impl Context {
    fn send(&self, job: Job) {
        self.librarian.send(job).ok();
    }
}

impl StreamLog {
    fn new(id: u64, context: &Arc<Context>, parts: (Scribe, Intake, Shelf)) -> Arc<Self> {
        let (scribe, intake, shelf) = (parts.0.into(), parts.1.into(), parts.2.into());
        let (context, is_deleted) = (context.clone(), false.into());
        Arc::new(Self { id, context, scribe, intake, shelf, is_deleted })
    }

    /// Takes effect with the next chunk, or the next sweep.
    pub fn set_limits(&self, limits: Limits) {
        self.intake.lock().limits = limits;
    }

    /// What readers can see.
    pub fn extent(&self) -> Extent {
        self.shelf.lock().extent()
    }

    /// Ends the stream. Its files go once the log's open batch, which should hold the reason, is
    /// committed.
    pub fn delete(self: &Arc<Self>) {
        let intake = self.intake.lock();
        self.is_deleted.store(true, Ordering::Release);
        let position = self.context.log.enlist(None, 0);
        drop(intake);
        self.context.send(Job::Delete(self.clone(), position));
        let mut shelf = self.shelf.lock();
        shelf.forget_recent(&self.context);
        let waiting = shelf.take_all_wakers();
        drop(shelf);
        waiting.for_each(std::task::Waker::wake);
    }

    fn is_deleted(&self) -> bool {
        self.is_deleted.load(Ordering::Acquire)
    }
}

impl std::fmt::Debug for StreamLog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StreamLog").field("id", &self.id).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Streams {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Streams").finish_non_exhaustive()
    }
}
