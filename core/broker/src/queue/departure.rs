//! Messages that leave their lane other than to a consumer: they are dropped, or move to another
//! lane of the same queue in one atomic change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warren_message::Message;
use warren_message::table::{TableBuf, Value};
use warren_store::Position;

use super::QueueKind;
use super::entry::{Entry, Lease, RETURNS, Removal, Stored};
use super::expiry::due_at;
use super::outbound::PARKED_FROM;
use super::state::{Extras, Locked};
use super::storage::Part;
use crate::dead_letter::{self, Death};
use crate::drops::DropReason;
use crate::journal::Note;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Fate {
    Dead(Death),
    /// For a retry.
    Wait {
        until_ms: u64,
        returns: u32,
    },
    /// It has waited long enough.
    Due,
}

/// A departure that waits for its message to be read back.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Recall {
    fate: Fate,
    pub(super) body_len: u32,
    /// Whether the journal has it, as it has the message.
    pub(super) is_noted: bool,
}

#[derive(Default)]
#[must_use]
pub(super) struct Departures {
    pub(super) removal: Removal,
    moved: BTreeMap<Part, Vec<Message>>,
    /// Where the last recall was noted.
    noted_at: Position,
}

impl From<Removal> for Departures {
    #[inline]
    fn from(removal: Removal) -> Self {
        Self { removal, moved: BTreeMap::new(), noted_at: Position::default() }
    }
}

impl Locked<'_> {
    pub(super) fn dispose_of(&mut self, entries: Vec<Entry>, fate: Fate) -> Position {
        let mut departures = Departures::default();
        entries.into_iter().for_each(|entry| self.depart(entry.into(), fate, &mut departures));
        self.complete(departures)
    }

    pub(super) fn depart(&mut self, mut lease: Lease, fate: Fate, departures: &mut Departures) {
        if let (Some(extras), Some(message)) = (&self.state.extras, &mut lease.message) {
            extras.remarks.apply(lease.seq, message);
        }
        let moved = match (lease.message, fate) {
            (_, Fate::Dead(death)) if !self.keeps(death) => {
                self.count_death(death);
                None
            }
            (None, _) => {
                let (seq, is_noted) = (lease.seq, lease.stored == Stored::Logged);
                let recall = Recall { fate, body_len: lease.body_len, is_noted };
                self.extras().recalls.insert(seq, recall);
                if is_noted {
                    let note = Note::Recall { seq, recall };
                    departures.noted_at = self.queue.storage.journal.remember(&note);
                }
                return;
            }
            (Some(message), Fate::Dead(death)) => {
                self.dead_letter(&message, death).map(|letter| (Part::OUTBOUND, letter))
            }
            (Some(message), Fate::Wait { until_ms, returns }) => {
                let added = due_at(until_ms).with(RETURNS, Value::U32(returns));
                Some((Part::WAITING, message.annotated(added.as_table())))
            }
            (Some(message), Fate::Due) if self.queue.spec.kind == QueueKind::Delay => {
                Some((Part::OUTBOUND, message))
            }
            (Some(message), Fate::Due) => Some((Part::RETRIED, message)),
        };
        departures.removal.push(lease.seq, lease.stored);
        if let Some((part, message)) = moved {
            departures.moved.entry(part).or_default().push(message);
        }
    }

    /// Completes the departures that waited for these messages.
    pub(super) fn finish_recalls(&mut self, entries: Vec<Entry>) {
        let (storage, mut departures) = (&self.queue.storage, Departures::default());
        let _with_their_notes = storage.atomically();
        for entry in entries {
            let Some(recall) = self.extras().recalls.remove(&entry.seq) else { continue };
            if recall.is_noted {
                storage.journal.forget(&Note::Recall { seq: entry.seq, recall });
            }
            self.depart(entry.into(), recall.fate, &mut departures);
        }
        self.complete(departures);
    }

    /// Returns the position of the change.
    #[inline]
    pub(super) fn complete(&mut self, departures: Departures) -> Position {
        let Departures { removal, moved, noted_at } = departures;
        if moved.is_empty() {
            return self.remove(removal).max(noted_at);
        }
        let _whole = self.queue.storage.atomically();
        for (part, mut messages) in moved {
            let first_seq = self.state.backlog.lane(part).next_seq;
            if part != Part::OUTBOUND {
                (first_seq..).zip(&messages).for_each(|(seq, it)| self.hold_key_again(seq, it));
            }
            self.append(part, &mut messages, false);
        }
        self.remove(removal).max(noted_at)
    }

    /// Forgets messages that have left their lanes, with all that was noted about them.
    #[inline]
    pub(super) fn remove(&mut self, removal: Removal) -> Position {
        let storage = &self.queue.storage;
        let extras = self.state.extras.as_deref_mut();
        let Some(Extras { returns, window, remarks, .. }) = extras.filter(|it| {
            !removal.seqs.is_empty()
                && (!it.returns.is_empty() || !it.window.is_empty() || !it.remarks.is_empty())
        }) else {
            return storage.remove(removal);
        };
        // Sequence numbers start anew after a restart, so no note may outlive its message.
        let _whole = storage.atomically();
        for seqs in &removal.seqs {
            for (seq, count) in returns.extract_if(seqs.clone(), |_, _| true) {
                storage.journal.forget(&Note::Returns { seq, count });
            }
            remarks.forget(seqs.clone(), &storage.journal);
            window.release_departed(seqs, &storage.journal);
        }
        storage.remove(removal)
    }

    /// What goes on of a message that dies, unless it is just dropped.
    pub(super) fn dead_letter(&mut self, message: &Message, death: Death) -> Option<Message> {
        if !self.keeps(death) {
            self.count_death(death);
            return None;
        }
        let (now_ms, queue) = (self.now_ms(), &*self.queue.spec.name);
        let address = self.state.settings.dead_letters.as_ref();
        let letter = dead_letter::make(message, queue, death, address, now_ms);
        Some(match address {
            Some(_) => letter,
            None => letter.annotated(TableBuf::default().with(PARKED_FROM, queue).as_table()),
        })
    }

    fn keeps(&self, death: Death) -> bool {
        let (settings, parks) = (&self.state.settings, self.queue.storage.services.queues.parking);
        settings.dead_letters.is_some()
            || (death == Death::DeliveryLimit && settings.is_limit_implicit && parks)
    }

    fn count_death(&self, death: Death) {
        let is_parked = self.queue.spec.kind == QueueKind::Parked && death == Death::Overflow;
        self.count_drops(
            if is_parked { DropReason::ParkedOverflow } else { death.drop_reason() },
            1,
        );
    }
}
