//! An ordinary consumer of a stream. It gets a small queue of its own, which its session fills from
//! the log whenever it runs empty. So credit, settling and timeouts are those of any queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

use warren_message::{Message, wire};

use super::record::{self, Origin};
use super::unpack::{holds_records, unpack};
use super::{Chunk, Ended, Entry, Filter, Reader, Selection, Start, Stream};
use crate::queue::{Admission, DeleteIf, Queue, Remnants, Settings};
use crate::{ConsumerSpec, Credit, ErrorKind, QueueKind, QueueSpec, Result};

/// How much of the log one turn looks at, counting this much for each record besides its bytes.
const TURN_BYTES: usize = 256 << 10;
const FILTERED_TURN: Duration = Duration::from_millis(2);
const RECORD_BYTES: usize = 128;

/// Feeds are not in the metadata, so they count their incarnations far from those that are.
static NEXT_INCARNATION: AtomicU64 = AtomicU64::new(1 << 63);

/// A session's feeds.
#[derive(Default)]
pub(crate) struct Feeds(Vec<Feed>);

pub(crate) struct Feed {
    pub(crate) queue: Arc<Queue>,
    stream: Arc<Stream>,
    selection: Selection,
    records: Records,
}

/// Takes chunks apart.
struct Records {
    reader: Reader,
    /// That of the next record.
    offset: u64,
    /// The first chunk may begin before what was asked for, which may also be yet to come.
    from_offset: u64,
    /// The chunk at hand, and how much of its entries is used.
    chunk: Option<(Chunk, usize)>,
    /// The batch at hand, how much of it is used, and the offset at which it ends.
    batch: (Vec<u8>, usize, u64),
}

impl Feeds {
    pub(crate) fn add(&mut self, feed: Feed) {
        self.0.push(feed);
    }

    /// Fills the queues that are empty, and drops the feeds that have ended.
    pub(crate) fn top_up(&mut self, waker: &Waker) {
        self.0.retain_mut(|feed| feed.top_up(waker).is_ok());
    }
}

impl Feed {
    /// The consumer's arguments say the rest of what it wants.
    pub(crate) fn open(
        source: &Queue,
        stream: &Arc<Stream>,
        consumer: &ConsumerSpec<'_>,
        filters: Vec<Filter>,
    ) -> Result<Self> {
        let it = source.resource();
        if matches!(consumer.credit, Credit::Unlimited | Credit::Prefetch(0)) {
            let text = format!("consumer prefetch count is not set for stream {it}");
            return Err(ErrorKind::PreconditionFailed.because(text));
        } else if consumer.settles_itself && consumer.credit != Credit::Granted {
            let text = format!("automatic acknowledgement not supported by stream {it}");
            return Err(ErrorKind::NotImplemented.because(text));
        }
        let mut selection =
            Selection { filters, ..Selection::read(it, consumer.arguments, stream.now_ms())? };
        let reader = stream.log.read(selection.start, std::mem::take(&mut selection.selector));
        let from_offset = if let Start::Offset(offset) = selection.start { offset } else { 0 };
        let records =
            Records { reader, offset: 0, from_offset, chunk: None, batch: Default::default() };

        let name = source.spec.name.clone();
        let spec = QueueSpec { name, kind: QueueKind::Feed, ..QueueSpec::default() };
        let settings = Settings::of_feed(&source.settings());
        let stored = (NEXT_INCARNATION.fetch_add(1, Ordering::Relaxed), Remnants::default());
        let (services, vhost) = (stream.services.clone(), source.vhost.clone());
        let queue = Queue::open(services, vhost, spec, None, settings, stored);
        Ok(Self { queue, stream: stream.clone(), selection, records })
    }

    /// Whatever takes from the queue wakes the session, which then comes here again.
    fn top_up(&mut self, waker: &Waker) -> Result<(), Ended> {
        let counts = self.queue.counts();
        if counts.consumers == 0 || self.records.reader.poll_deleted(waker).is_ready() {
            return Err(Ended);
        } else if counts.ready > 0 {
            return Ok(());
        }
        let mut messages = Vec::new();
        let turn = self.take_turn(&mut messages, waker);
        if !messages.is_empty() {
            self.queue.enqueue(&mut messages, false, Admission::Checked);
        }
        if turn.is_pending() && !self.records.reader.is_loading() {
            self.queue.run_dry();
        }
        if let Poll::Ready(outcome) = turn {
            outcome?;
            waker.wake_by_ref();
        }
        Ok(())
    }

    /// Ready if there may be more.
    fn take_turn(&mut self, messages: &mut Vec<Message>, waker: &Waker) -> Poll<Result<(), Ended>> {
        let (stream, now_ms, mut bytes) = (&*self.queue.spec.name, self.stream.now_ms(), 0);
        // What a filter costs does not follow from the size of the records.
        let began = (!self.selection.filters.is_empty()).then(Instant::now);
        while bytes < TURN_BYTES && began.is_none_or(|began| began.elapsed() < FILTERED_TURN) {
            let mut visit = |offset, record: &[u8]| {
                let origin = Origin { stream, offset, now_ms };
                messages.extend(record::to_message(record, &origin, &self.selection));
            };
            bytes += RECORD_BYTES + ready!(self.records.poll_step(waker, &mut visit))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.queue.delete(DeleteIf::default()).ok();
        self.queue.destroy();
    }
}

impl Records {
    /// Visits a record, or opens a batch or a chunk, and tells how many bytes that took.
    fn poll_step(
        &mut self,
        waker: &Waker,
        visit: &mut impl FnMut(u64, &[u8]),
    ) -> Poll<Result<usize, Ended>> {
        let (offset, from_offset) = (self.offset, self.from_offset);
        let mut visit = |record: &[u8]| {
            if offset >= from_offset {
                visit(offset, record);
            }
            Poll::Ready(Ok(record.len()))
        };
        if let (batch, used, end) = &mut self.batch
            && offset < *end
        {
            let mut rest = wire::Reader(&batch[*used..]);
            let record = rest.long_bytes().unwrap_or_default();
            (self.offset, *used) = (offset + 1, batch.len() - rest.0.len());
            return visit(record);
        }
        self.batch = Default::default();
        let Some((chunk, used)) = &mut self.chunk else {
            let chunk = ready!(self.reader.poll_chunk(waker))?;
            (self.offset, self.chunk) = (chunk.offsets().start, Some((chunk, 0)));
            return Poll::Ready(Ok(0));
        };
        let mut rest = wire::Reader(&chunk.entries()[*used..]);
        let Ok(entry) = Entry::read(&mut rest) else {
            self.chunk = None;
            return Poll::Ready(Ok(0));
        };
        *used = chunk.entries().len() - rest.0.len();
        let end = offset + u64::from(entry.record_count());
        if let Entry::Batch { compression, unpacked_len, packed, .. } = entry
            && end > from_offset
            && let Some(batch) = unpack(compression, packed, unpacked_len)
            && holds_records(&batch, end - offset)
        {
            self.batch = (batch, 0, end);
            return Poll::Ready(Ok(self.batch.0.len()));
        }
        self.offset = end;
        visit(entry.payload())
    }
}
