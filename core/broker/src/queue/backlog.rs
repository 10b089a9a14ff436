//! All of a queue's lanes, and which of them gives the next message.

use warren_message::Message;

use super::entry::Entry;
use super::lane::Lane;
use super::settings::Priorities;
use super::storage::Part;

/// With weighted priorities, those above this are high.
const HIGHEST_NORMAL: u8 = 4;
const HIGH_PER_NORMAL: u8 = 2;

#[derive(Default)]
pub(super) struct Backlog {
    /// Ascending by part. A lane is made for its first message.
    pub(super) lanes: Vec<Lane>,
    high_in_a_row: u8,
    /// Orders a high and a normal message that came in the same millisecond.
    pub(super) last_appended: Part,
}

impl Priorities {
    #[inline]
    pub(super) fn part(self, message: &Message) -> Part {
        let priority = || message.priority().unwrap_or(0);
        Part(match self {
            Self::Ignored => 0,
            Self::Strict(max) => priority().min(max).into(),
            Self::Weighted => (priority() > HIGHEST_NORMAL).into(),
        })
    }
}

impl Backlog {
    #[inline]
    pub(super) fn lane(&mut self, part: Part) -> &mut Lane {
        let at = self.lanes.binary_search_by_key(&part, |lane| lane.part).unwrap_or_else(|at| {
            self.lanes.reserve_exact(1);
            self.lanes.insert(at, Lane::new(part));
            at
        });
        &mut self.lanes[at]
    }

    pub(super) fn find(&self, part: Part) -> Option<&Lane> {
        self.lanes.iter().rfind(|lane| lane.part == part)
    }

    pub(super) fn len_of(&self, part: Part) -> u64 {
        self.find(part).map_or(0, |lane| lane.len)
    }

    /// How many messages consumers could take, and the size of their bodies.
    #[inline]
    pub(super) fn ready(&self) -> (u64, u64) {
        let ready = self.lanes.iter().filter(|lane| lane.part.is_ready());
        ready.fold((0, 0), |(len, bytes), lane| (len + lane.len, bytes + lane.body_bytes))
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.memory_bytes).sum()
    }

    /// The next message for a consumer, unless there is none or it has to be loaded.
    #[inline(always)]
    pub(super) fn pop(&mut self, priorities: Priorities) -> Option<Entry> {
        let at = self.next_lane(priorities)?;
        let entry = self.lanes[at].pop()?;
        self.high_in_a_row = if at == 0 { 0 } else { self.high_in_a_row.saturating_add(1) };
        Some(entry)
    }

    /// The index of the lane whose turn it is.
    #[inline]
    pub(super) fn next_lane(&self, priorities: Priorities) -> Option<usize> {
        let first = self.lanes.iter().rposition(|lane| lane.len > 0 && lane.part.is_ready())?;
        if let (Priorities::Weighted, 1, [normal, high, ..]) = (priorities, first, &self.lanes[..])
            && high.part == Part(1)
            && self.high_in_a_row >= HIGH_PER_NORMAL
            && normal.len > 0
            && (normal.head_received_at_ms(), self.last_appended == normal.part)
                < (high.head_received_at_ms().or(Some(u64::MAX)), true)
        {
            return Some(0);
        }
        Some(first)
    }
}
