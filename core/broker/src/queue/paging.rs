//! When a queue lets messages go from memory, and when it reads them back.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

use warren_store::{LoadRequest, Loaded, StoreError};

use super::Queue;
use super::deadlines::Span;
use super::ranges::push_seq;
use super::state::{Locked, State};
use super::storage::Part;
use crate::Error;

const LOAD_BYTES: usize = 512 << 10;
const TIGHT_LOAD_BYTES: usize = 32 << 10;
const RECALLS_PER_LOAD: usize = 1024;

/// How soon the housekeeper repeats a read that failed.
const RETRY_MS: u64 = 5000;

#[derive(Default)]
pub(super) struct Paging {
    /// Counts purges, which make the answer to an earlier read worthless.
    epoch: u32,
    is_in_cache: bool,
    /// What the last trim could not free.
    untrimmable_bytes: usize,
    /// Present only while fetches wait or a read has failed.
    stall: Option<Box<Stall>>,
}

#[derive(Default)]
struct Stall {
    fetchers: Vec<Waker>,
    failure: Option<Error>,
}

/// Why a lane reads. It has one read at a time.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Head,
    Search(Span),
    Recall,
}

impl Paging {
    /// Waits for the next read, or gives the reason why the last one failed.
    pub(super) fn wait(&mut self, waker: &Waker) -> Poll<Error> {
        let stall = self.stall.get_or_insert_default();
        if let Some(failure) = stall.failure.take() {
            return Poll::Ready(failure);
        }
        if !stall.fetchers.iter().any(|fetcher| fetcher.will_wake(waker)) {
            stall.fetchers.push(waker.clone());
        }
        Poll::Pending
    }

    #[inline]
    fn has_fetchers(&self) -> bool {
        self.stall.as_ref().is_some_and(|stall| !stall.fetchers.is_empty())
    }

    /// A failed read is not repeated until someone asks anew.
    pub(super) fn retry(&mut self) {
        self.stall.iter_mut().for_each(|stall| stall.failure = None);
    }
}

impl Queue {
    /// How much memory the queue could give up. One that holds none leaves the cache's list.
    pub(crate) fn report_to_sweep(&self) -> usize {
        let State { backlog, paging, .. } = &mut *self.state.lock();
        if backlog.memory_bytes() == 0 && mem::take(&mut paging.is_in_cache) {
            self.storage.services.cache.remove_holder(self);
        }
        backlog.memory_bytes()
    }

    pub(crate) fn evict(self: &Arc<Self>) {
        self.tend(|it| {
            it.state.backlog.lanes.iter_mut().for_each(|lane| self.storage.spill(lane.evict()))
        });
    }
}

impl Locked<'_> {
    pub(super) fn leave_cache(&mut self) {
        if mem::take(&mut self.state.paging.is_in_cache) {
            self.queue.storage.services.cache.remove_holder(self.queue);
        }
    }

    pub(super) fn discard_loads(&mut self) {
        self.state.paging.epoch = self.state.paging.epoch.wrapping_add(1);
        self.state.backlog.lanes.iter_mut().for_each(|lane| lane.is_loading = false);
        self.wake_fetchers();
    }

    /// Keeps the queue within its share of the cache, and reads ahead of its consumers.
    #[inline]
    pub(super) fn page(&mut self) {
        let memory_bytes = self.state.backlog.memory_bytes();
        if memory_bytes > 0 {
            self.keep_to_share(memory_bytes);
        }
        let stall = self.state.paging.stall.as_deref();
        if stall.is_some_and(|stall| stall.failure.is_some()) {
            return;
        }
        let has_fetchers = self.state.paging.has_fetchers();
        if self.state.extras.as_ref().is_some_and(|extras| !extras.recalls.is_empty()) {
            self.load_recalls();
        }
        let State { backlog, dispatch, settings, .. } = &*self.state;
        let lane = backlog.next_lane(settings.priorities).map(|at| &backlog.lanes[at]);
        let Some((lane, ahead)) = lane.and_then(|it| Some((it, it.ahead_of_paged()?))) else {
            // Whatever fetches waited for has come, or has expired.
            return if has_fetchers {
                self.wake_fetchers()
            };
        };
        let is_starving =
            has_fetchers || (ahead == 0 && (dispatch.is_hungry() || self.is_over_limit()));
        let is_tight = self.queue.storage.services.cache.is_tight();
        if is_starving || (ahead < lane.read_ahead_at as usize && !is_tight) {
            self.load_head(lane.part);
        }
    }

    pub(super) fn load_head(&mut self, part: Part) {
        let lane = self.state.backlog.lane(part);
        let wanted = lane.paged_within(part.seqs());
        if !lane.is_loading && !wanted.is_empty() {
            self.load(part, wanted, Purpose::Head);
        }
    }

    pub(super) fn load(&mut self, part: Part, wanted: Vec<Range<u64>>, purpose: Purpose) {
        let (storage, lane) = (&self.queue.storage, self.state.backlog.lane(part));
        let cache = &storage.services.cache;
        let is_kept = matches!(purpose, Purpose::Head);
        let budget = if is_kept && cache.is_tight() { TIGHT_LOAD_BYTES } else { LOAD_BYTES };
        lane.is_loading = true;
        let request = lane.load_request(wanted, budget.min(cache.share_bytes() / 8), storage);
        let (queue, epoch) = (self.queue.clone(), self.state.paging.epoch);
        storage.store().load(request, move |request, loaded| {
            queue.tend(|it| {
                if it.state.paging.epoch == epoch {
                    it.on_loaded(part, purpose, &request, loaded);
                }
            });
        });
    }

    fn keep_to_share(&mut self, memory_bytes: usize) {
        let State { backlog, paging, .. } = &mut *self.state;
        let cache = &self.queue.storage.services.cache;
        if !mem::replace(&mut paging.is_in_cache, true) {
            cache.add_holder(self.queue);
        }
        paging.untrimmable_bytes = paging.untrimmable_bytes.min(memory_bytes);
        if memory_bytes > paging.untrimmable_bytes + cache.share_bytes() {
            let head_bytes = cache.share_bytes() / 4 / backlog.lanes.len();
            backlog.lanes.iter_mut().for_each(|lane| lane.trim(head_bytes));
            paging.untrimmable_bytes = backlog.memory_bytes();
        }
    }

    fn load_recalls(&mut self) {
        let recalls = &self.extras().recalls;
        let Some(part) = recalls.keys().next().map(|seq| Part::of(*seq)) else { return };
        if !self.state.backlog.lane(part).is_loading {
            let mut wanted = Vec::new();
            let recalls = self.extras().recalls.range(part.seqs()).take(RECALLS_PER_LOAD);
            recalls.for_each(|(seq, _)| push_seq(&mut wanted, *seq));
            self.load(part, wanted, Purpose::Recall);
        }
    }

    fn on_loaded(
        &mut self,
        part: Part,
        purpose: Purpose,
        request: &LoadRequest,
        loaded: Result<Loaded, StoreError>,
    ) {
        let is_awaited = part == Part::OUTBOUND || self.state.paging.has_fetchers();
        self.wake_fetchers();
        let (storage, lane) = (&self.queue.storage, self.state.backlog.lane(part));
        lane.is_loading = false;
        match (loaded, purpose) {
            (Ok(loaded), Purpose::Head) => lane.accept(request, loaded, is_awaited, storage),
            // More of the span was paged meanwhile, and the search would miss it.
            (Ok(_), Purpose::Search(span)) if lane.paged_within(span.seqs()) != request.wanted => {
                lane.search_soon(span)
            }
            (Ok(Loaded { messages, complete_below }), Purpose::Search(span)) => {
                let entries = lane.entries(messages, storage);
                self.finish_search(span, complete_below, entries);
            }
            (Ok(Loaded { messages, .. }), Purpose::Recall) => {
                let entries = lane.entries(messages, storage);
                self.finish_recalls(entries);
            }
            (Err(error), _) => {
                tracing::error!(queue = ?self.queue.spec.name, "cannot read messages back: {error}");
                self.state.paging.stall.get_or_insert_default().failure = Some(error.into());
                if part == Part::OUTBOUND {
                    self.postpone_forwarding(RETRY_MS);
                } else if let Purpose::Search(span) = purpose {
                    let due_ms = self.now_ms() + RETRY_MS;
                    self.state.backlog.lane(part).search_soon(Span { due_ms, ..span });
                }
            }
        }
    }

    fn wake_fetchers(&mut self) {
        let fetchers = self.state.paging.stall.take().into_iter().flat_map(|stall| stall.fetchers);
        fetchers.for_each(|fetcher| self.wakeups.add(Some(fetcher)));
    }
}
