//! What a stream has accepted and not yet written.

use std::mem;
use std::sync::Arc;

use super::chunk::{Draft, ENTRIES};
use super::tracking::Tracking;
use super::{Entry, Limits, StreamLog};
use crate::Position;

#[derive(Default)]
pub(super) struct Intake {
    pub(super) limits: Limits,
    pub(super) next_offset: u64,
    pub(super) timestamp_ms: u64,
    /// As it will be once the drafts are committed.
    pub(super) tracking: Tracking,
    /// The stream is enlisted in a batch while there are any.
    pub(super) drafts: Vec<Draft>,
    /// The batch that commits all that was accepted.
    pub(super) position: Position,
}

/// Adds entries to a stream, which stays locked meanwhile.
pub struct Appender<'a> {
    intake: &'a mut Intake,
    /// A named publisher and its highest publishing id.
    publisher: Option<(&'a Arc<str>, Option<u64>)>,
    likely_bytes: usize,
    added_bytes: usize,
}

impl StreamLog {
    /// Lets `fill` add about `likely_bytes` of entries, and returns the position that commits them.
    /// A deleted stream drops them.
    pub fn append(
        self: &Arc<Self>,
        now_ms: u64,
        publisher: Option<&Arc<str>>,
        likely_bytes: usize,
        fill: impl FnOnce(&mut Appender<'_>),
    ) -> Position {
        self.accept(now_ms, |intake| {
            let publisher = publisher.map(|name| (name, intake.tracking.sequences.get(name)));
            let mut appender = Appender { intake, publisher, likely_bytes, added_bytes: 0 };
            fill(&mut appender);
            appender.note_sequence();
            appender.added_bytes
        })
    }

    /// Stores an offset under a consumer's name.
    pub fn store_offset(self: &Arc<Self>, now_ms: u64, name: &Arc<str>, offset: u64) -> Position {
        self.accept(now_ms, |intake| {
            intake.tracking.offsets.set(name, offset, now_ms);
            if intake.drafts.is_empty() {
                intake.start_draft(0);
            }
            intake.last_draft().tracking.offsets.set(name, offset, now_ms);
            ENTRIES + name.len()
        })
    }

    /// A consumer's stored offset, which holds once the position is committed.
    pub fn stored_offset(&self, name: &str) -> (Option<u64>, Position) {
        let intake = self.intake.lock();
        (intake.tracking.offsets.get(name), intake.position)
    }

    /// A named publisher's highest publishing id, which holds once the position is committed.
    pub fn sequence(&self, publisher: &str) -> (Option<u64>, Position) {
        let intake = self.intake.lock();
        (intake.tracking.sequences.get(publisher), intake.position)
    }

    /// `change` tells how many bytes it has added.
    fn accept(
        self: &Arc<Self>,
        now_ms: u64,
        change: impl FnOnce(&mut Intake) -> usize,
    ) -> Position {
        let mut intake = self.intake.lock();
        if self.is_deleted() {
            return self.context.log.enlist(None, 0);
        }
        let was_enlisted = !intake.drafts.is_empty();
        intake.timestamp_ms = intake.timestamp_ms.max(now_ms);
        let added_bytes = change(&mut intake);
        if added_bytes > 0 {
            intake.position = self.context.log.enlist((!was_enlisted).then_some(self), added_bytes);
        }
        intake.position
    }
}

impl Intake {
    fn start_draft(&mut self, likely_bytes: usize) {
        self.drafts.push(Draft::new(self.next_offset, self.timestamp_ms, likely_bytes));
    }

    #[inline]
    fn last_draft(&mut self) -> &mut Draft {
        self.drafts.last_mut().expect("a draft was started")
    }

    pub(super) fn take_drafts(&mut self) -> (Vec<Draft>, Limits) {
        (mem::take(&mut self.drafts), self.limits)
    }
}

impl Appender<'_> {
    /// Adds an entry, unless a named publisher has sent this or a higher `publishing_id` before.
    #[inline]
    pub fn push(&mut self, publishing_id: u64, entry: Entry<'_>, filter_value: Option<&[u8]>) {
        let is_duplicate = self.publisher.is_some_and(|(_, last)| Some(publishing_id) <= last);
        if is_duplicate || entry.record_count() == 0 {
            return;
        }
        if !self.intake.drafts.last().is_some_and(|draft| draft.has_room_for(entry)) {
            self.note_sequence();
            self.intake.start_draft(self.likely_bytes.saturating_sub(self.added_bytes));
        }
        if let Some((_, last)) = &mut self.publisher {
            *last = Some(publishing_id);
        }
        let Intake { timestamp_ms, limits, .. } = *self.intake;
        let draft = self.intake.last_draft();
        draft.push(entry, filter_value, limits.filter_bytes);
        draft.timestamp_ms = timestamp_ms;
        self.intake.next_offset += u64::from(entry.record_count());
        self.added_bytes += size_of::<u32>() + entry.payload().len();
    }

    /// Records the publisher's progress in the draft that holds its last entry.
    fn note_sequence(&mut self) {
        if let Some((name, Some(last))) = self.publisher.filter(|_| self.added_bytes > 0) {
            let now_ms = self.intake.timestamp_ms;
            self.intake.tracking.sequences.set(name, last, now_ms);
            self.intake.last_draft().tracking.sequences.set(name, last, now_ms);
        }
    }
}
