//! What a claimed name, such as a device's client id, keeps from one session to the next: its
//! queues, its ledger and its will. A sleeping residence has no task, and a timer only if it expires.

mod ledger;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use warren_message::Message;
use warren_message::table::TableBuf;
use warren_store::Position;

use crate::Broker;
use crate::broker::Services;
use crate::exchange::Target;
use crate::journal::{Journal, Note};
use crate::metadata::Command;
use crate::queue::Remnants;
use crate::routing::Stage;
use crate::timers::{Sleeper, Timer};
use crate::vhost::Vhost;
pub use ledger::KeptDelivery;
pub(crate) use ledger::Ledger;

/// How soon the housekeeper comes back to a residence whose name a session is just taking or leaving.
const RETRY_MS: u64 = 100;

/// A residence's share in a queue. The queue is deleted with the last share in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// The queue's name.
    pub queue: Arc<str>,
    /// What the adapter needs to consume from it again.
    pub terms: TableBuf,
}

/// A vhost's residences. They change only under the metadata lock.
#[derive(Default)]
pub(crate) struct Residences {
    pub(crate) by_name: HashMap<Arc<str>, Arc<Residence>>,
    /// How many have a share in each queue.
    pub(crate) sharers: HashMap<Arc<str>, u32>,
}

pub(crate) struct Residence {
    vhost: Arc<str>,
    pub(crate) name: Arc<str>,
    pub(crate) journal: Journal,
    pub(crate) shares: Mutex<Vec<Share>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How long it outlasts its session. `None` is for ever.
    expiry_ms: Option<u64>,
    /// `None` while a session is in it.
    left_at_ms: Option<u64>,
    /// With the time when it is due.
    will: Option<(u64, Message)>,
    /// The session takes it when it needs it.
    ledger: Option<Box<Ledger>>,
    timer: Timer,
    logged_at: Position,
}

impl Residence {
    pub(crate) fn open(
        services: &Services,
        vhost: Arc<str>,
        name: Arc<str>,
        (incarnation, Remnants { notes, .. }): (u64, Remnants),
    ) -> Arc<Self> {
        let (journal, mut state) = (services.journal(incarnation, true), State::default());
        for note in notes {
            match note {
                Note::Stay { expiry_ms, left_at_ms } => {
                    (state.expiry_ms, state.left_at_ms) = (expiry_ms, left_at_ms);
                }
                Note::Will { due_at_ms, message } => {
                    state.will = Message::from_bytes(&message).map(|it| (due_at_ms, it));
                }
                other => {
                    state.ledger.get_or_insert_with(|| Ledger::new(journal.clone())).restore(other);
                }
            }
        }
        let this =
            Arc::new(Self { vhost, name, journal, shares: Mutex::default(), state: state.into() });
        // A session that a crash has ended counts as having left now.
        this.leave(services, None);
        this
    }

    /// Lets a session in, which cancels the will. Returns the position of all its changes.
    pub(crate) fn enter(self: &Arc<Self>, services: &Services, expiry_ms: Option<u64>) -> Position {
        let state = &mut *self.state.lock();
        let must_note = state.expiry_ms.or(expiry_ms).is_some();
        (state.expiry_ms, state.left_at_ms) = (expiry_ms, None);
        if must_note {
            self.note_stay(state);
        }
        self.take_will(state);
        self.set_timer(services, state, None);
        state.logged_at.max(state.ledger.as_ref().map(|it| it.logged_at).unwrap_or_default())
    }

    /// Starts the time to its expiry, unless that runs already.
    pub(crate) fn leave(self: &Arc<Self>, services: &Services, ledger: Option<Box<Ledger>>) {
        let state = &mut *self.state.lock();
        state.ledger = ledger
            .or(state.ledger.take())
            .filter(|it| !it.is_empty() || !services.store.is_committed(it.logged_at));
        if state.left_at_ms.is_none() {
            state.left_at_ms = Some(services.clock.now_ms());
            if state.expiry_ms.is_some() {
                self.note_stay(state);
            }
        }
        self.set_timer(services, state, state.next_due_ms());
    }

    pub(crate) fn expiry_ms(&self) -> Option<u64> {
        self.state.lock().expiry_ms
    }

    pub(crate) fn change_expiry(&self, expiry_ms: Option<u64>) {
        let state = &mut *self.state.lock();
        state.expiry_ms = expiry_ms;
        self.note_stay(state);
    }

    pub(crate) fn keep_will(&self, due_at_ms: u64, message: Message) {
        self.journal.remember(&Note::Will { due_at_ms, message: message.as_bytes().into() });
        self.state.lock().will = Some((due_at_ms, message));
    }

    pub(crate) fn has_ledger(&self) -> bool {
        self.state.lock().ledger.is_some()
    }

    /// `None` if it is empty, and would not outlast the session anyway.
    pub(crate) fn take_ledger(&self) -> Option<Box<Ledger>> {
        let mut state = self.state.lock();
        let lasts = state.expiry_ms != Some(0);
        state.ledger.take().or_else(|| lasts.then(|| Ledger::new(self.journal.clone())))
    }

    pub(crate) fn destroy(self: &Arc<Self>, services: &Services) {
        self.set_timer(services, &mut self.state.lock(), None);
        self.journal.forget_all();
    }

    fn note_stay(&self, state: &mut State) {
        let State { expiry_ms, left_at_ms, .. } = *state;
        state.logged_at = self.journal.remember(&Note::Stay { expiry_ms, left_at_ms });
    }

    fn take_will(&self, state: &mut State) -> Option<Message> {
        let (due_at_ms, message) = state.will.take()?;
        state.logged_at = self.journal.forget(&Note::Will { due_at_ms, message: Vec::new() });
        Some(message)
    }

    fn set_timer(self: &Arc<Self>, services: &Services, state: &mut State, at_ms: Option<u64>) {
        services.timers.set(&mut state.timer, at_ms, Sleeper::Residence(self.clone()));
    }
}

impl State {
    fn ends_at_ms(&self) -> Option<u64> {
        Some(self.left_at_ms? + self.expiry_ms?)
    }

    fn next_due_ms(&self) -> Option<u64> {
        self.will
            .as_ref()
            .map(|(due_at_ms, _)| *due_at_ms)
            .into_iter()
            .chain(self.ends_at_ms())
            .min()
    }
}

impl Broker {
    /// The housekeeper's call. While its name is claimed, a residence is the session's business.
    pub(crate) fn visit_residence(&self, residence: &Arc<Residence>) {
        let Ok(vhost) = self.vhost(&residence.vhost) else { return };
        let is_claimed = vhost.claims.lock().contains_key(&residence.name);
        let is_there =
            vhost.find_residence(&residence.name).is_some_and(|it| Arc::ptr_eq(&it, residence));
        if !is_there || (!is_claimed && !self.tend_residence(&vhost, residence)) {
            return;
        }
        let state = &mut *residence.state.lock();
        let at_ms = state.next_due_ms().map(|at_ms| at_ms.max(self.now_ms() + RETRY_MS));
        residence.set_timer(&self.services, state, at_ms);
    }

    /// Does what is due, and tells whether the residence is still there.
    pub(crate) fn tend_residence(&self, vhost: &Vhost, residence: &Residence) -> bool {
        let (state, now_ms) = (residence.state.lock(), self.now_ms());
        let [is_due, has_expired] =
            [state.next_due_ms(), state.ends_at_ms()].map(|at| at.is_some_and(|at| at <= now_ms));
        drop(state);
        if has_expired {
            self.end_residence(vhost, residence);
        } else if is_due {
            self.publish_will(vhost, residence);
        }
        !has_expired
    }

    /// A will that still waits is published now.
    pub(crate) fn end_residence(&self, vhost: &Vhost, residence: &Residence) {
        self.publish_will(vhost, residence);
        let (vhost, name) = (vhost.name.clone(), residence.name.clone());
        self.submit([Command::EndResidence { vhost, name, incarnation: residence.journal.owner }])
            .ok();
    }

    fn publish_will(&self, vhost: &Vhost, residence: &Residence) {
        let _just_once = self.services.store.atomically();
        let Some(will) = residence.take_will(&mut residence.state.lock()) else { return };
        let will = will.restamped(self.now_ms());
        if will.is_retained()
            && let Ok(retained) = self.retained(vhost)
        {
            retained.put(&will);
            retained.log();
        }
        if let Some(exchange) = vhost.find_exchange(will.envelope().exchange) {
            Stage::send(&self.services, vhost, &Target::Exchange(exchange), [will]);
        }
    }
}
