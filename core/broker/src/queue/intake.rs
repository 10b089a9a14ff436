//! Taking in published messages: priorities, room and duplicates.

use std::collections::BTreeMap;

use warren_message::Message;
use warren_store::Position;

use super::QueueKind;
use super::entry::memory_bytes;
use super::settings::{Overflow, Priorities};
use super::state::Locked;
use super::storage::Part;
use crate::dead_letter::Death;
use crate::deduplication::{Fingerprint, Hold};
use crate::drops::DropReason;
use crate::journal::Note;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// The publisher can be told of a refusal.
    Publish,
    /// Nobody can be told, so the caller has asked whether there is room.
    Checked,
}

#[derive(Debug, Default)]
pub(crate) struct Enqueued {
    /// What the confirms must wait for.
    pub(crate) position: Position,
    /// The places in the batch of the messages that were turned away, ascending.
    pub(crate) refused: Vec<usize>,
}

/// Messages that are admitted and not yet in their lanes.
#[derive(Default)]
struct Admitted {
    by_part: BTreeMap<Part, Vec<Message>>,
    len: u64,
    body_bytes: u64,
    position: Position,
}

impl Locked<'_> {
    #[inline]
    pub(super) fn admit(
        &mut self,
        messages: &mut Vec<Message>,
        fanned_out: bool,
        admission: Admission,
    ) -> Enqueued {
        let Some(first) = messages.first() else { return Enqueued::default() };
        self.arrival_ms = Some(first.received_at_ms());
        self.note_own_ttls(messages);
        let settings = &self.state.settings;
        let part = match self.queue.spec.kind {
            QueueKind::Delay => Part::WAITING,
            _ => settings.priorities.part(first),
        };
        let is_one_part = settings.priorities == Priorities::Ignored
            || messages.iter().all(|message| settings.priorities.part(message) == part);
        if is_one_part && !settings.screens_publishes() {
            return Enqueued {
                position: self.append(part, messages, fanned_out),
                refused: Vec::new(),
            };
        }
        self.admit_one_by_one(messages, fanned_out, admission)
    }

    pub(super) fn would_refuse(&mut self, messages: &[Message], or_dead_letter: bool) -> bool {
        // What consumers take at once does not count against the limit.
        let largest = messages.iter().map(memory_bytes).max().unwrap_or(1);
        let is_flowing = self.state.backlog.ready().0 == 0 && !self.is_handing_over();
        let taken = if is_flowing {
            self.state.dispatch.appetite(largest, messages.len().saturating_sub(1))
        } else {
            0
        };
        let messages = &messages[taken..];
        let bytes = messages.iter().map(|message| message.body().len() as u64).sum();
        (self.state.settings.overflow == Overflow::Refuse || or_dead_letter)
            && !self.has_room(messages.len() as u64, bytes)
    }

    #[inline]
    pub(super) fn append(
        &mut self,
        part: Part,
        messages: &mut Vec<Message>,
        fanned_out: bool,
    ) -> Position {
        let (lane, storage) = (self.state.backlog.lane(part), &self.queue.storage);
        let first_seq = lane.next_seq;
        let position = lane.enqueue(messages, fanned_out, storage);
        if self.queue.spec.kind == QueueKind::Quorum && part.is_ready() {
            self.state.backlog.last_appended = part;
            let uncommitted = &mut self.extras().uncommitted;
            while uncommitted.pop_front_if(|(at, _)| storage.store().is_committed(*at)).is_some() {}
            let mut same_batch = uncommitted.iter().rev().take_while(|(at, _)| *at == position);
            if !same_batch.any(|(_, seq)| Part::of(*seq) == part) {
                uncommitted.push_back((position, first_seq));
            }
        }
        position
    }

    /// Has a message's key held for as long as the message stays, under its new number.
    pub(super) fn hold_key_again(&mut self, seq: u64, message: &Message) {
        let rules = self.state.settings.deduplication.filter(|rules| rules.ttl_ms.is_none());
        if let Some(fingerprint) = rules.and_then(|rules| rules.fingerprint(message)) {
            self.hold_key(fingerprint, seq, message);
        }
    }

    fn admit_one_by_one(
        &mut self,
        messages: &mut Vec<Message>,
        fanned_out: bool,
        admission: Admission,
    ) -> Enqueued {
        let (settings, storage) = (self.state.settings.clone(), &self.queue.storage);
        let _with_their_keys = settings.deduplication.and_then(|_| storage.atomically());
        let may_refuse = admission == Admission::Publish || settings.overflow != Overflow::Refuse;
        let (mut admitted, mut refused, mut dead) = (Admitted::default(), Vec::new(), Vec::new());
        for (place, message) in messages.drain(..).enumerate() {
            let fingerprint = settings.deduplication.and_then(|rules| rules.fingerprint(&message));
            if let Some(fingerprint) = fingerprint {
                let now_ms = self.now_ms();
                let window = &mut self.extras().window;
                if window.has_seen(fingerprint, now_ms, &storage.journal) {
                    admitted.position = admitted.position.max(window.logged_at);
                    refused.extend(settings.refuses_duplicates().then_some(place));
                    self.count_drops(DropReason::Duplicate, 1);
                    continue;
                }
            }
            let bytes = message.body().len() as u64;
            if may_refuse && !self.make_room(bytes, &mut admitted, fanned_out) {
                refused.push(place);
                match settings.overflow {
                    Overflow::RefuseAndDeadLetter => {
                        dead.extend(self.dead_letter(&message, Death::Overflow))
                    }
                    _ => self.count_drops(DropReason::Refused, 1),
                }
                continue;
            }
            let part = settings.priorities.part(&message);
            let pending = admitted.by_part.entry(part).or_default();
            if let Some(fingerprint) = fingerprint {
                let seq = self.state.backlog.lane(part).next_seq + pending.len() as u64;
                let logged_at = self.hold_key(fingerprint, seq, &message);
                admitted.position = admitted.position.max(logged_at);
            }
            pending.push(message);
            (admitted.len, admitted.body_bytes) = (admitted.len + 1, admitted.body_bytes + bytes);
        }
        self.append_admitted(&mut admitted, fanned_out);
        if !dead.is_empty() {
            self.append(Part::OUTBOUND, &mut dead, false);
        }
        Enqueued { position: admitted.position, refused }
    }

    /// What consumers take at once does not count against the limit.
    fn make_room(&mut self, bytes: u64, admitted: &mut Admitted, fanned_out: bool) -> bool {
        if self.has_room(admitted.len + 1, admitted.body_bytes + bytes) {
            return true;
        }
        self.append_admitted(admitted, fanned_out);
        self.deal();
        self.has_room(1, bytes)
    }

    fn has_room(&self, more: u64, more_bytes: u64) -> bool {
        let (settings, (len, bytes)) = (&self.state.settings, self.state.backlog.ready());
        let fits = settings.allows(len + more, bytes + more_bytes);
        match settings.overflow {
            Overflow::DropHead => true,
            Overflow::Refuse => fits && !self.has_too_many_dead_letters(),
            Overflow::RefuseAndDeadLetter => fits,
        }
    }

    fn append_admitted(&mut self, admitted: &mut Admitted, fanned_out: bool) {
        (admitted.len, admitted.body_bytes) = (0, 0);
        while let Some((part, mut messages)) = admitted.by_part.pop_first() {
            admitted.position = admitted.position.max(self.append(part, &mut messages, fanned_out));
        }
    }

    fn hold_key(&mut self, fingerprint: Fingerprint, seq: u64, message: &Message) -> Position {
        let Some(rules) = self.state.settings.deduplication else { return Position::default() };
        let storage = &self.queue.storage;
        let (hold, is_stored) = match rules.ttl_ms {
            Some(_) => (rules.hold(message, self.now_ms()), true),
            None => (Hold::While(seq), storage.logs(message)),
        };
        let window = &mut self.extras().window;
        window.hold(fingerprint, hold, is_stored, rules, &storage.journal);
        window.logged_at
    }

    /// Only a queue with this note is searched for deadlines after a restart.
    #[inline]
    fn note_own_ttls(&mut self, messages: &[Message]) {
        if !self.state.extras.as_ref().is_some_and(|it| it.has_noted_deadlines)
            && messages.iter().any(|message| message.time_to_live_ms().is_some())
        {
            self.extras().has_noted_deadlines = true;
            self.queue.storage.journal.remember(&Note::HasDeadlines);
        }
    }
}
