//! When a queue lets messages go from memory, and when it reads them back.

use std::sync::Arc;
use std::task::{Poll, Waker};

use warren_store::{LoadRequest, Loaded, StoreError};

use super::dispatch::Wakeups;
use super::{Queue, State};
use crate::Error;

const LOAD_BYTES: usize = 512 << 10;
const TIGHT_LOAD_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Paging {
    is_loading: bool,
    /// Counts purges, which make the answer to an earlier read worthless.
    epoch: u32,
    /// The next read starts when this few messages are left ahead of it.
    read_ahead_at: u32,
    /// What the last trim could not free.
    untrimmable_bytes: usize,
    is_in_cache: bool,
    /// Present only while fetches wait or a read has failed.
    stall: Option<Box<Stall>>,
}

#[derive(Default)]
struct Stall {
    fetchers: Vec<Waker>,
    failure: Option<Error>,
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

    /// A failed read is not repeated until someone asks anew.
    pub(super) fn retry(&mut self) {
        self.stall.iter_mut().for_each(|stall| stall.failure = None);
    }

    pub(super) fn discard_load(&mut self, wakeups: &mut Wakeups) {
        self.epoch = self.epoch.wrapping_add(1);
        self.finish_load(wakeups);
    }

    fn finish_load(&mut self, wakeups: &mut Wakeups) {
        self.is_loading = false;
        let fetchers = self.stall.take().into_iter().flat_map(|stall| stall.fetchers);
        fetchers.for_each(|fetcher| wakeups.add(Some(fetcher)));
    }
}

impl Queue {
    /// How much memory the queue could give up. One that holds none leaves the cache's list.
    pub(crate) fn report_to_sweep(&self) -> usize {
        let mut state = self.state.lock();
        if state.lane.memory_bytes == 0 {
            self.leave_cache(&mut state);
        }
        state.lane.memory_bytes
    }

    pub(crate) fn evict(self: &Arc<Self>) {
        self.apply(|state, _| {
            state.lane.evict(&self.services.store);
            state.paging.read_ahead_at = 0;
        });
    }

    pub(super) fn leave_cache(&self, state: &mut State) {
        if std::mem::take(&mut state.paging.is_in_cache) {
            self.services.cache.remove_holder(self);
        }
    }

    /// Keeps the queue within its share of the cache, and reads ahead of its consumers.
    pub(super) fn page(self: &Arc<Self>, state: &mut State) {
        let State { lane, paging, dispatch, .. } = state;
        let cache = &self.services.cache;
        if lane.memory_bytes > 0 && !std::mem::replace(&mut paging.is_in_cache, true) {
            cache.add_holder(self);
        }
        paging.untrimmable_bytes = paging.untrimmable_bytes.min(lane.memory_bytes);
        if lane.memory_bytes > paging.untrimmable_bytes + cache.share_bytes() {
            lane.trim(cache.share_bytes() / 4);
            paging.untrimmable_bytes = lane.memory_bytes;
        }

        let stall = paging.stall.as_deref();
        if paging.is_loading || stall.is_some_and(|stall| stall.failure.is_some()) {
            return;
        }
        let Some(ahead) = lane.ahead_of_paged() else { return };
        let has_fetchers = stall.is_some_and(|stall| !stall.fetchers.is_empty());
        let is_starving = has_fetchers || (ahead == 0 && dispatch.is_hungry());
        if is_starving || (ahead < paging.read_ahead_at as usize && !cache.is_tight()) {
            paging.is_loading = true;
            let budget = if cache.is_tight() { TIGHT_LOAD_BYTES } else { LOAD_BYTES };
            let (queue, epoch) = (self.clone(), paging.epoch);
            let on_loaded = move |request, loaded| queue.on_loaded(epoch, &request, loaded);
            self.services
                .store
                .load(lane.load_request(budget.min(cache.share_bytes() / 8)), on_loaded);
        }
    }

    fn on_loaded(
        self: &Arc<Self>,
        epoch: u32,
        request: &LoadRequest,
        loaded: Result<Loaded, StoreError>,
    ) {
        self.apply(|State { lane, paging, .. }, wakeups| {
            if paging.epoch != epoch {
                return;
            }
            paging.finish_load(wakeups);
            match loaded {
                Ok(loaded) => {
                    paging.read_ahead_at = loaded.messages.len() as u32;
                    lane.accept(request, loaded);
                }
                Err(error) => {
                    tracing::error!(queue = ?self.spec.name, "cannot read messages back: {error}");
                    paging.stall.get_or_insert_default().failure = Some(error.into());
                }
            }
        });
    }
}
