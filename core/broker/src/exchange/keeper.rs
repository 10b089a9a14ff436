//! The exchanges that keep durable state: delayed messages, recent ones, or the keys seen.

use std::sync::Arc;

use parking_lot::Mutex;
use warren_message::table::{Table, Value};
use warren_message::{MAX_TIME_TO_LIVE_MS, Message, convert};
use warren_store::{AtomicSection, Position};

use super::ExchangeSpec;
use super::history::History;
use super::kinds::{DEDUPLICATING, DELAYED, RECENT_HISTORY};
use crate::arguments::CACHE_PERSISTENCE;
use crate::broker::Services;
use crate::deduplication::{Deduplication, Fingerprint, Window};
use crate::journal::{Journal, Note};
use crate::queue::{Queue, Remnants, Settings, due_at};
use crate::{QueueKind, QueueSpec};

const DELAY: &str = "x-delay";

pub(crate) enum Keeper {
    /// A queue that no client sees.
    Delays(Arc<Queue>),
    Keys(Keys),
    History(History),
}

pub(crate) struct Keys {
    services: Arc<Services>,
    journal: Journal,
    state: Mutex<KeysState>,
}

struct KeysState {
    window: Window,
    rules: Deduplication,
    is_stored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sighting {
    NoKey,
    First(Fingerprint),
    Repeated,
}

impl Keeper {
    pub(crate) fn is_needed(spec: &ExchangeSpec) -> bool {
        matches!(&*spec.kind, DELAYED | DEDUPLICATING | RECENT_HISTORY)
    }

    pub(crate) fn open(
        services: Arc<Services>,
        vhost: Arc<str>,
        spec: &ExchangeSpec,
        stored: (u64, Remnants),
    ) -> Self {
        if &*spec.kind == DELAYED {
            let (name, durable) = (spec.name.clone(), spec.durable);
            let spec = QueueSpec { name, kind: QueueKind::Delay, durable, ..QueueSpec::default() };
            return Self::Delays(Queue::open(
                services,
                vhost,
                spec,
                None,
                Arc::<Settings>::default(),
                stored,
            ));
        }
        let (incarnation, Remnants { notes, .. }) = stored;
        let journal = services.journal(incarnation, spec.durable);
        if &*spec.kind == RECENT_HISTORY {
            return Self::History(History::open(spec.arguments.as_table(), journal, notes));
        }
        let mut window = Window::default();
        for note in notes {
            if let Note::Seen { fingerprint, hold } = note {
                window.restore(fingerprint, hold);
            }
        }
        let state =
            KeysState { window, rules: Deduplication::read(Table::default()), is_stored: true };
        Self::Keys(Keys { journal, services, state: Mutex::new(state) })
    }

    pub(super) fn configure(&self, settings: Table<'_>) {
        if let Self::Keys(keys) = self {
            let mut state = keys.state.lock();
            state.rules = Deduplication::read(settings);
            state.is_stored = settings.get(CACHE_PERSISTENCE) != Some("memory".into());
        }
    }

    pub(crate) fn destroy(&self) {
        match self {
            Self::Delays(queue) => queue.destroy(),
            Self::History(history) => history.destroy(),
            Self::Keys(keys) => {
                // A publish that is under way must not note a key after this.
                keys.state.lock().is_stored = false;
                keys.journal.forget_all();
            }
        }
    }

    /// The message as it waits, unless it need not. Its delay is negated, as in RabbitMQ's plugin,
    /// so it passes the exchange when it comes again.
    pub(crate) fn delayed(message: &Message) -> Option<Message> {
        let delay_ms = match convert::header(message, DELAY)? {
            Value::F32(millis) => millis as i64,
            Value::F64(millis) => millis as i64,
            other => other.as_integer().or_else(|| other.as_str()?.parse().ok())?,
        };
        let wait_ms = u64::try_from(delay_ms).ok().filter(|millis| *millis > 0)?;
        let due = due_at(message.received_at_ms() + wait_ms.min(10 * MAX_TIME_TO_LIVE_MS));
        Some(message.annotated(due.with(DELAY, Value::I64(-delay_ms)).as_table()))
    }
}

impl Keys {
    pub(crate) fn atomically(&self) -> AtomicSection {
        self.services.store.atomically()
    }

    /// Takes the message's key if it is free. The position is what its confirm must wait for.
    pub(crate) fn claim(&self, message: &Message) -> (Sighting, Position) {
        let (KeysState { window, rules, is_stored }, now_ms) =
            (&mut *self.state.lock(), message.received_at_ms());
        let Some(key) = rules.fingerprint(message) else {
            return (Sighting::NoKey, Position::default());
        };
        if window.has_seen(key, now_ms, &self.journal) {
            return (Sighting::Repeated, window.logged_at);
        }
        window.hold(key, rules.hold(message, now_ms), *is_stored, *rules, &self.journal);
        (Sighting::First(key), window.logged_at)
    }

    pub(crate) fn release(&self, key: Fingerprint) {
        self.state.lock().window.release(key, &self.journal);
    }
}
