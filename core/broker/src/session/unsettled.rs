//! A channel's unsettled deliveries, by tag.

use std::collections::VecDeque;

use super::LinkId;
use crate::queue::Lease;

/// A delivery that is out of the list and not yet settled.
pub(super) struct Held {
    tag: u64,
    pub(super) link: LinkId,
    pub(super) lease: Lease,
}

#[derive(Default)]
pub(super) struct Unsettled {
    last_tag: u64,
    /// Ascending by tag. One that is settled out of order leaves a hole, and the first is no hole.
    slots: VecDeque<(u64, Option<(LinkId, Lease)>)>,
    holes: usize,
}

impl Unsettled {
    #[inline]
    pub(super) fn next_tag(&mut self) -> u64 {
        self.last_tag += 1;
        self.last_tag
    }

    pub(super) fn last_tag(&self) -> u64 {
        self.last_tag
    }

    pub(super) fn first(&self) -> Option<(u64, LinkId)> {
        self.slots.front().and_then(|(tag, slot)| Some((*tag, slot.as_ref()?.0)))
    }

    #[inline]
    pub(super) fn push(&mut self, tag: u64, link: LinkId, lease: Lease) -> &mut Lease {
        &mut self.slots.push_back_mut((tag, None)).1.insert((link, lease)).1
    }

    /// Takes back deliveries that were taken out.
    pub(super) fn restore(&mut self, held: impl Iterator<Item = Held>) {
        self.slots.retain(|(_, slot)| slot.is_some());
        self.holes = 0;
        self.slots.extend(held.map(|Held { tag, link, lease }| (tag, Some((link, lease)))));
        self.slots.make_contiguous().sort_by_key(|(tag, _)| *tag);
    }

    #[inline]
    pub(super) fn contains(&self, tag: u64) -> bool {
        self.get(tag).is_some()
    }

    #[inline]
    pub(super) fn get(&self, tag: u64) -> Option<&(LinkId, Lease)> {
        self.slots[self.find(tag)?].1.as_ref()
    }

    #[inline]
    pub(super) fn take(&mut self, tag: u64) -> Option<Held> {
        let at = self.find(tag)?;
        let (link, lease) = self.slots[at].1.take()?;
        self.holes += 1;
        self.close_holes();
        Some(Held { tag, link, lease })
    }

    /// Takes the first delivery, unless its tag is above `last`.
    #[inline]
    pub(super) fn take_first_up_to(&mut self, last: u64) -> Option<Held> {
        self.take(self.slots.front().map(|(tag, _)| *tag).filter(|tag| *tag <= last)?)
    }

    /// An idle connection holds no buffer.
    pub(super) fn release_buffer(&mut self) {
        if self.slots.is_empty() {
            self.slots = VecDeque::new();
        }
    }

    #[inline]
    fn find(&self, tag: u64) -> Option<usize> {
        if self.slots.front()?.0 == tag {
            return Some(0);
        }
        self.slots.binary_search_by_key(&tag, |(tag, _)| *tag).ok()
    }

    #[inline]
    fn close_holes(&mut self) {
        while self.slots.pop_front_if(|(_, slot)| slot.is_none()).is_some() {
            self.holes -= 1;
        }
        // One delivery that is never settled must not keep the holes behind it for ever.
        if self.holes > self.slots.len() / 2 {
            self.slots.retain(|(_, slot)| slot.is_some());
            self.holes = 0;
        }
    }
}
