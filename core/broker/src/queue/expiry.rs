//! Time in a queue: messages that expire or fall due anywhere in it, and the queue's own expiry.

use warren_message::Message;
use warren_message::table::{TableBuf, Value};

use super::deadlines::Span;
use super::departure::Fate;
use super::entry::Entry;
use super::paging::Purpose;
use super::settings::Settings;
use super::state::{Extras, Life, Locked, State};
use super::storage::Part;
use crate::dead_letter::Death;
use crate::journal::Note;
use crate::timers::Sleeper;

const DUE_AT: &str = "due-at";

/// A lane has this many spans searched in one millisecond, so that the lock is never held for long.
const SPANS_PER_SEARCH: usize = 8;

/// The annotation of a message that must wait.
pub(crate) fn due_at(at_ms: u64) -> TableBuf {
    TableBuf::default().with(DUE_AT, Value::Timestamp(at_ms))
}

/// Works out when a message expires.
#[derive(Clone, Copy)]
pub(super) struct Timing<'a> {
    ttl_ms: Option<u64>,
    earlier_ttls: &'a [(u64, Option<u64>)],
    ignores_ttls: bool,
}

impl<'a> Timing<'a> {
    #[inline]
    pub(super) fn new(settings: &Settings, extras: Option<&'a Extras>) -> Self {
        let earlier_ttls = extras.map_or(&[][..], |it| &it.earlier_ttls);
        Self { ttl_ms: settings.message_ttl_ms, earlier_ttls, ignores_ttls: settings.ignores_ttls }
    }

    /// Whether any message of the queue can have a time to live.
    #[inline]
    pub(super) fn may_apply(settings: &Settings, extras: Option<&Extras>) -> bool {
        settings.message_ttl_ms.is_some()
            || extras.is_some_and(|it| it.has_noted_deadlines || !it.earlier_ttls.is_empty())
    }

    /// As in RabbitMQ, a message keeps the queue's time to live of the moment when it came.
    #[inline]
    pub(super) fn expiry_ms(self, message: &Message) -> Option<u64> {
        let earlier = self.earlier_ttls.iter().find(|(until, _)| message.received_at_ms() < *until);
        let ttl_ms = match (earlier.map_or(self.ttl_ms, |(_, ttl)| *ttl), message.time_to_live_ms())
        {
            (Some(queue), Some(own)) => queue.min(own),
            (queue, own) => queue.or(own)?,
        };
        (!self.ignores_ttls).then(|| message.received_at_ms().saturating_add(ttl_ms))
    }

    #[inline]
    pub(super) fn due_ms(self, part: Part, message: &Message) -> Option<u64> {
        match part {
            Part::OUTBOUND => None,
            Part::WAITING => match message.annotations().get(DUE_AT) {
                Some(Value::Timestamp(at_ms)) => Some(at_ms),
                _ => Some(0),
            },
            _ => self.expiry_ms(message),
        }
    }
}

impl Locked<'_> {
    #[inline]
    pub(super) fn note_deadlines(&mut self) {
        let State { settings, backlog, extras, .. } = &mut *self.state;
        let timing = Timing::new(settings, extras.as_deref());
        let may_expire = Timing::may_apply(settings, extras.as_deref());
        let mut needs_timer = false;
        for lane in &mut backlog.lanes {
            let part = lane.part;
            lane.note_deadlines(may_expire || part == Part::WAITING, |it| timing.due_ms(part, it));
            needs_timer |= lane.deadlines.is_some() || !part.is_ready();
        }
        if needs_timer {
            self.extras();
        }
    }

    /// Acts on the deadlines that have passed, as far as their messages are in memory, and starts
    /// reading the others.
    pub(super) fn search_due(&mut self) {
        let lanes = self.state.backlog.lanes.iter().filter(|lane| lane.deadlines.is_some());
        for part in lanes.map(|lane| lane.part).collect::<Vec<_>>() {
            let now_ms = self.now_ms();
            for _ in 0..SPANS_PER_SEARCH {
                let lane = self.state.backlog.lane(part);
                let deadlines = lane.deadlines.as_mut().filter(|_| !lane.is_loading);
                let Some(span) = deadlines.and_then(|it| it.take_due(now_ms)) else { break };
                match lane.paged_within(span.seqs()) {
                    paged if paged.is_empty() => self.finish_search(span, span.end, Vec::new()),
                    paged => self.load(part, paged, Purpose::Search(span)),
                }
            }
        }
    }

    /// Searches a span up to `end`, given those of its messages that are paged.
    pub(super) fn finish_search(&mut self, span: Span, end: u64, loaded: Vec<Entry>) {
        let (part, now_ms) = (Part::of(span.start), self.now_ms());
        let State { settings, backlog, extras, .. } = &mut *self.state;
        let (timing, lane) = (Timing::new(settings, extras.as_deref()), backlog.lane(part));
        let due = lane.take_due(span.start..end, loaded, now_ms, |it| timing.due_ms(part, it));
        lane.search_soon(Span { start: end, ..span });
        let fate = if part == Part::WAITING { Fate::Due } else { Fate::Dead(Death::Expired) };
        let position = self.dispose_of(due, fate);
        let lane = self.state.backlog.lane(part);
        lane.settled_at = lane.settled_at.max(position);
    }

    /// Keeps the time to live that is ending for the messages that came under it.
    pub(super) fn end_ttl(&mut self) {
        let (until_ms, ttl_ms) = (self.now_ms(), self.state.settings.message_ttl_ms);
        let is_new = self.extras().earlier_ttls.last().is_none_or(|(last, _)| *last < until_ms);
        if is_new && self.holds_messages() {
            self.extras().earlier_ttls.push((until_ms, ttl_ms));
            self.queue.storage.journal.remember(&Note::EarlierTtl { until_ms, ttl_ms });
        }
    }

    #[inline]
    pub(super) fn forget_earlier_ttls(&mut self) {
        if !self.extras().earlier_ttls.is_empty() && !self.holds_messages() {
            for (until_ms, ttl_ms) in std::mem::take(&mut self.extras().earlier_ttls) {
                self.queue.storage.journal.forget(&Note::EarlierTtl { until_ms, ttl_ms });
            }
        }
    }

    /// Counts as a use of the queue.
    #[inline]
    pub(super) fn renew(&mut self) {
        if self.state.settings.expires_ms.is_some() {
            self.extras().last_used_ms = self.now_ms();
        }
    }

    /// Whether it has been unused for too long. Messages that expired before it go first, so that
    /// they are dead-lettered.
    pub(super) fn has_expired(&mut self) -> bool {
        let now_ms = self.now_ms();
        self.expires_at_ms().is_some_and(|at| at <= now_ms)
            && self.next_deadline_ms().is_none_or(|at| at > now_ms)
            && !self.state.backlog.lanes.iter().any(|lane| lane.is_loading)
    }

    /// Asks for a call at the next time that something is due. One that comes too early only asks
    /// again, so the timer never has to move back.
    pub(super) fn set_timer(&mut self) {
        let draining = (self.state.life == Life::Draining).then_some(0);
        let handover = self.is_handing_over().then(|| self.extras().handover_until_ms).flatten();
        let waits = [self.next_deadline_ms(), self.expires_at_ms(), draining, handover];
        let (rested_at_ms, forward_at_ms) =
            (self.extras().searched_at_ms + 1, self.forward_at_ms());
        let wait = waits.into_iter().flatten().min().map(|at| at.max(rested_at_ms));
        if let Some(at_ms) = wait.into_iter().chain(forward_at_ms).min()
            && self.state.life != Life::Gone
            && !self.extras().timer.is_due_by(at_ms)
        {
            self.move_timer(Some(at_ms));
        }
    }

    pub(super) fn move_timer(&mut self, at_ms: Option<u64>) {
        let (timers, sleeper) =
            (&self.queue.storage.services.timers, Sleeper::Queue(self.queue.clone()));
        timers.set(&mut self.extras().timer, at_ms, sleeper);
    }

    fn next_deadline_ms(&self) -> Option<u64> {
        let lanes = self.state.backlog.lanes.iter();
        lanes.filter_map(|lane| Some(lane.deadlines.as_ref()?.earliest()?.due_ms)).min()
    }

    fn expires_at_ms(&self) -> Option<u64> {
        let State { settings, dispatch, extras, life, .. } = &*self.state;
        let expires_ms =
            settings.expires_ms.filter(|_| dispatch.len() == 0 && *life == Life::Alive)?;
        Some(extras.as_ref()?.last_used_ms + expires_ms)
    }

    fn holds_messages(&self) -> bool {
        let State { leased, backlog, extras, .. } = &*self.state;
        *leased > 0
            || backlog.lanes.iter().any(|lane| lane.len > 0)
            || extras.as_ref().is_some_and(|it| !it.recalls.is_empty())
    }
}
