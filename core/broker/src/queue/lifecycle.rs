//! Making, reconfiguring and deleting a queue. The caller holds the metadata lock.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use warren_store::RecoveredLane;

use super::dispatch::Dispatch;
use super::entry::Removal;
use super::expiry::Timing;
use super::lane::Lane;
use super::state::{Life, State};
use super::storage::{Part, Storage};
use super::{Queue, QueueKind, QueueSpec, Settings};
use crate::broker::Services;
use crate::journal::Note;
use crate::session::SessionId;
use crate::stream::Stream;
use crate::{ErrorKind, Result};

/// When a queue may be deleted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DeleteIf {
    pub(crate) unused: bool,
    pub(crate) empty: bool,
    pub(crate) expired: bool,
}

/// What the store holds of one queue or exchange at boot.
#[derive(Debug, Default)]
pub(crate) struct Remnants {
    /// Ascending by part.
    pub(crate) lanes: Vec<(u64, RecoveredLane)>,
    pub(crate) notes: Vec<Note>,
}

impl Queue {
    pub(crate) fn open(
        services: Arc<Services>,
        vhost: Arc<str>,
        spec: QueueSpec,
        owner: Option<SessionId>,
        settings: Arc<Settings>,
        (incarnation, remnants): (u64, Remnants),
    ) -> Arc<Self> {
        let mut state = State::new(settings.clone());
        if settings.single_active {
            state.dispatch = Dispatch::single_active(spec.kind == QueueKind::Quorum);
        }
        state.restore(remnants);
        let queue = Arc::new(Self {
            stream: (spec.kind == QueueKind::Stream)
                .then(|| Stream::open(&services, incarnation, &spec, &settings)),
            storage: Storage::new(services, &spec, incarnation),
            vhost,
            spec,
            owner,
            inbound: Mutex::default(),
            screens_publishes: settings.screens_publishes().into(),
            state: Mutex::new(state),
        });
        queue.apply(|it| it.renew());
        queue
    }

    pub(crate) fn configure(self: &Arc<Self>, settings: Arc<Settings>) {
        self.stream.iter().for_each(|stream| stream.configure(&self.spec, &settings));
        self.apply(|it| {
            if settings.message_ttl_ms != it.state.settings.message_ttl_ms {
                it.end_ttl();
            }
            self.screens_publishes.store(settings.screens_publishes(), Ordering::Relaxed);
            let before = std::mem::replace(&mut it.state.settings, settings);
            if before.expires_ms != it.state.settings.expires_ms {
                it.renew();
            }
        });
    }

    /// Ends the queue for its clients, and returns how many messages were waiting.
    pub(crate) fn delete(self: &Arc<Self>, only_if: DeleteIf) -> Result<u64> {
        let refuse =
            |why| ErrorKind::PreconditionFailed.because(format!("{} {why}", self.resource()));
        let deleted = self.apply(|it| {
            if only_if.empty && it.state.backlog.ready().0 > 0 {
                return Err(refuse("not empty"));
            } else if (only_if.unused && it.state.dispatch.len() > 0)
                || (only_if.expired && !it.has_expired())
            {
                return Err(refuse("in use"));
            }
            it.state.life = Life::Draining;
            it.state.dispatch.cancel_all(&mut it.wakeups);
            if let Some(extras) = &it.state.extras {
                let (journal, _whole) = (&self.storage.journal, self.storage.atomically());
                journal.forget_all();
                for (&seq, &recall) in extras.recalls.iter().filter(|(_, it)| it.is_noted) {
                    journal.remember(&Note::Recall { seq, recall });
                }
            }
            // The store's copies all go at once, when the queue is destroyed.
            Ok(it.purge(&mut Removal::default()))
        });
        deleted.unwrap_or(Ok(0))
    }

    /// Whether a deleted queue must drain before it is destroyed. The housekeeper then sees to both.
    pub(crate) fn has_dead_letters(self: &Arc<Self>) -> bool {
        self.tend(|it| it.has_dead_letters()).unwrap_or(false)
    }

    /// Has the housekeeper destroy a deleted queue once it has drained.
    pub(crate) fn drain(self: &Arc<Self>) {
        self.tend(|it| it.move_timer(Some(0)));
    }

    /// Frees all that the queue holds.
    pub(crate) fn destroy(self: &Arc<Self>) {
        self.tend(|it| {
            if it.state.extras.is_some() {
                it.move_timer(None);
            }
            it.leave_cache();
            *it.state = State { life: Life::Gone, ..State::new(it.state.settings.clone()) };
            self.storage.destroy();
            self.stream.iter().for_each(|stream| stream.log.delete());
        });
    }
}

impl State {
    fn restore(&mut self, Remnants { lanes, notes }: Remnants) {
        for note in notes {
            let extras = self.extras.get_or_insert_default();
            match note {
                Note::Returns { seq, count } => drop(extras.returns.insert(seq, count)),
                Note::HasDeadlines => extras.has_noted_deadlines = true,
                Note::EarlierTtl { until_ms, ttl_ms } => {
                    extras.earlier_ttls.push((until_ms, ttl_ms))
                }
                Note::Seen { fingerprint, hold } => extras.window.restore(fingerprint, hold),
                Note::Recall { seq, recall } => drop(extras.recalls.insert(seq, recall)),
                Note::Remarks { seq, annotations } => extras.remarks.restore(seq, annotations),
                _ => {}
            }
        }
        let may_expire = Timing::may_apply(&self.settings, self.extras.as_deref());
        self.backlog.lanes.extend(lanes.into_iter().map(|(part, recovered)| {
            let part = Part(part as u16);
            Lane::recovered(
                part,
                recovered,
                part == Part::WAITING || (may_expire && part.is_ready()),
            )
        }));
        for (seq, recall) in self.extras.iter().flat_map(|extras| &extras.recalls) {
            self.backlog.lane(Part::of(*seq)).exclude(*seq, recall.body_len);
        }
    }
}
