//! The store's handle, and the state that its threads share.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use warren_message::Message;

use crate::checkpoint::keeper::Keeper;
use crate::disk::Disk;
use crate::error::AtPath;
use crate::files::{Files, Kind};
use crate::gate::Wakers;
use crate::index::Index;
use crate::log::Log;
use crate::log::record::{FactChange, Record};
use crate::log::writer::Writer;
use crate::pager::{self, Job, Pager};
use crate::recovery::{Recovery, recover};
use crate::stream::{Streams, run_librarian};
use crate::{AtomicSection, Gate, Lane, LoadRequest, Loaded, Position, Recovered, StoreError};

/// How the store trades safety and space for speed.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether a batch is synced before it counts as committed. If not, it survives a crash of the
    /// process but not of the machine.
    pub sync: bool,
    /// The size of each of the two log files.
    pub log_file_bytes: u64,
}

/// An open store.
#[derive(Debug)]
pub struct Store {
    shared: Arc<Shared>,
    pager: Sender<Job>,
    streams: Streams,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) files: Files,
    pub(crate) options: Options,
    pub(crate) log: Arc<Log>,
    /// Every logged block that is synced and not settled.
    pub(crate) index: Mutex<Index>,
    pub(crate) low_disk: AtomicBool,
    pub(crate) spill_congestion: Gate,
    pub(crate) spilling_bytes: Mutex<usize>,
    pub(crate) closing: AtomicBool,
    failure: Mutex<(Option<Arc<StoreError>>, Wakers)>,
}

impl Store {
    /// Recovers the store under `root`, or starts an empty one.
    pub fn open(
        disk: Arc<dyn Disk>,
        root: &Path,
        options: Options,
    ) -> Result<(Self, Recovered), StoreError> {
        let shared = Arc::new(Shared {
            files: Files { disk, root: root.to_owned() },
            options,
            log: Arc::default(),
            index: Mutex::default(),
            low_disk: AtomicBool::new(false),
            spill_congestion: Gate::default(),
            spilling_bytes: Mutex::default(),
            closing: AtomicBool::new(false),
            failure: Mutex::default(),
        });
        let Recovery { checkpoint, salt, old_logs, recovered } = recover(&shared)?;

        let (streams, desk) = Streams::recover(shared.files.clone(), shared.log.clone())?;
        let (to_keeper, reports) = mpsc::channel();
        let (to_writer, spares) = mpsc::channel();
        let (to_pager, jobs) = mpsc::channel();
        let writer = Writer { shared: shared.clone(), salt, spares, keeper: to_keeper };
        let keeper = Keeper {
            shared: shared.clone(),
            next_generation: checkpoint.generation + 1,
            checkpoint,
            reports,
            spares: to_writer,
            reusable: old_logs,
        };
        let pager = Pager::new(shared.clone());
        let threads = vec![
            shared.spawn("log-writer", move || writer.run())?,
            shared.spawn("log-keeper", move || keeper.run())?,
            shared.spawn("pager", move || pager.run(&jobs))?,
            shared.spawn("librarian", move || run_librarian(desk))?,
        ];
        Ok((Self { shared, pager: to_pager, streams, threads: Mutex::new(threads) }, recovered))
    }

    /// The streams.
    pub fn streams(&self) -> &Streams {
        &self.streams
    }

    /// Logs consecutive messages of a lane, whose sequence numbers only ever grow. Messages that
    /// are `fanned_out` to other lanes too are stored once.
    pub fn enqueue(
        &self,
        lane: Lane,
        first_seq: u64,
        messages: &[Message],
        fanned_out: bool,
    ) -> Position {
        self.shared.log.append(|batch| batch.enqueue(lane, first_seq, messages, fanned_out))
    }

    /// Logs that messages are gone. The ranges may cover others that were never logged.
    pub fn settle(&self, lane: Lane, ranges: impl IntoIterator<Item = Range<u64>>) -> Position {
        let records = ranges.into_iter().map(|seqs| Record::Settle { lane, seqs });
        self.shared.log.append(|batch| records.for_each(|record| batch.push(&record)))
    }

    /// Logs that all lanes of a queue are gone.
    pub fn drop_queue(&self, queue: u64) -> Position {
        self.append(&Record::DropQueue(queue))
    }

    /// Logs a fact, in place of any with that key.
    pub fn put_fact(&self, key: &[u8], value: &[u8]) -> Position {
        self.append(&Record::Fact(FactChange::Put { key, value }))
    }

    /// Logs that a fact is gone.
    pub fn remove_fact(&self, key: &[u8]) -> Position {
        self.append(&Record::Fact(FactChange::Remove { key }))
    }

    /// Logs that all facts whose keys start with `prefix` are gone.
    pub fn remove_facts(&self, prefix: &[u8]) -> Position {
        self.append(&Record::Fact(FactChange::RemovePrefix { prefix }))
    }

    /// Makes all that is logged while the result lives one atomic change.
    pub fn atomically(&self) -> AtomicSection {
        self.shared.log.atomically()
    }

    /// Whether all that was logged up to `position` is on disk.
    #[inline]
    pub fn is_committed(&self, position: Position) -> bool {
        self.shared.log.is_committed(position)
    }

    /// Has the log written at once, and is ready when `position` is on disk or never will be.
    pub fn poll_committed(
        &self,
        position: Position,
        waker: &Waker,
    ) -> Poll<Result<(), StoreError>> {
        self.shared.log.poll_committed(position, waker)
    }

    /// Waits for [`Self::poll_committed`].
    pub async fn committed(&self, position: Position) -> Result<(), StoreError> {
        std::future::poll_fn(|context| self.poll_committed(position, context.waker())).await
    }

    /// Takes over ascending messages that were not logged, so that the caller can forget them.
    pub fn spill(&self, lane: Lane, messages: Vec<(u64, Message)>) {
        self.shared.start_spilling(pager::stored_bytes(&messages));
        self.send(Job::Spill(lane, messages));
    }

    /// Frees spilled messages. The ranges may cover others.
    pub fn settle_spilled(&self, lane: Lane, ranges: Vec<Range<u64>>) {
        self.send(Job::Settle(lane, ranges));
    }

    /// Frees all that a queue has spilled.
    pub fn drop_spilled(&self, queue: u64) {
        self.send(Job::DropQueue(queue));
    }

    /// Reads logged and spilled messages, and calls `on_loaded` on a thread of the store.
    pub fn load(
        &self,
        request: LoadRequest,
        on_loaded: impl FnOnce(LoadRequest, Result<Loaded, StoreError>) + Send + 'static,
    ) {
        self.send(Job::Load(request, Box::new(on_loaded)));
    }

    /// Ready unless the log is behind, so that those who write to it should pause.
    #[inline]
    pub fn poll_log_has_room(&self, waker: &Waker) -> Poll<()> {
        self.shared.log.congestion.poll_open(waker)
    }

    /// Ready unless spilling is behind, so that all publishers should pause.
    #[inline]
    pub fn poll_spill_has_room(&self, waker: &Waker) -> Poll<()> {
        self.shared.spill_congestion.poll_open(waker)
    }

    /// Whether the disk has too little space left for the store to work.
    pub fn is_low_on_disk(&self) -> bool {
        self.shared.low_disk.load(Ordering::Relaxed)
    }

    /// The space that is left on the store's disk.
    pub fn free_bytes(&self) -> Result<u64, StoreError> {
        self.shared.files.free_bytes()
    }

    /// Waits for a fault after which nothing more can be committed.
    pub async fn failure(&self) -> Arc<StoreError> {
        std::future::poll_fn(|context| {
            let (error, waiting) = &mut *self.shared.failure.lock();
            waiting.add(context.waker());
            error.clone().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Commits what was logged, takes a checkpoint, and ends the threads.
    pub fn close(&self) -> Result<(), Arc<StoreError>> {
        self.shared.closing.store(true, Ordering::Relaxed);
        self.send(Job::Stop);
        self.streams.stop();
        self.shared.log.close();
        let threads = std::mem::take(&mut *self.threads.lock());
        // The last handle may be dropped by a callback, on the pager's own thread.
        for handle in threads.into_iter().filter(|it| it.thread().id() != thread::current().id()) {
            handle.join().ok();
        }
        self.shared.failure.lock().0.clone().map_or(Ok(()), Err)
    }

    fn append(&self, record: &Record<'_>) -> Position {
        self.shared.log.append(|batch| batch.push(record))
    }

    fn send(&self, job: Job) {
        self.pager.send(job).ok();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close().ok();
    }
}

impl Shared {
    /// Keeps the first fault, and stops the log.
    pub(crate) fn fail(&self, error: StoreError) {
        let (failure, waiting) = &mut *self.failure.lock();
        failure.get_or_insert(Arc::new(error));
        waiting.take().for_each(Waker::wake);
        self.log.close();
    }

    /// Without syncs the index runs ahead of the disk, and nothing may be deleted on its word
    /// until the logs after `replaced` have caught up.
    pub(crate) fn sync_what_was_indexed(&self, replaced: u64) -> Result<(), StoreError> {
        if !self.options.sync {
            for log in self.files.list(Kind::Log)?.into_iter().filter(|log| *log > replaced) {
                self.files.open(Kind::Log, log)?.sync().at(&self.files.path(Kind::Log, log))?;
            }
        }
        Ok(())
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<JoinHandle<()>, StoreError> {
        let shared = self.clone();
        let guarded = move || {
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
                shared.fail(StoreError::Stopped);
            }
        };
        thread::Builder::new().name(name.into()).spawn(guarded).at(&self.files.root)
    }
}
