//! A session's deliveries that the client has yet to settle, by delivery id.

use std::collections::VecDeque;

use warren_broker::ChannelId;

use crate::codec::Outcome;

/// A delivery, as the core knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sent {
    pub(crate) link: ChannelId,
    pub(crate) tag: u64,
    /// How many earlier deliveries of the message have failed.
    pub(crate) failures: u32,
    pub(crate) enlisted: Option<Enlisted>,
}

/// An outcome that waits for the end of its transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Enlisted {
    pub(crate) transaction: u32,
    pub(crate) outcome: Outcome,
    /// Whether the client has forgotten the delivery.
    pub(crate) is_settled: bool,
}

/// Ids are counted in 64 bits here, so that their order survives the wrapping of those on the wire.
#[derive(Default)]
pub(crate) struct Unsettled {
    next_id: u64,
    /// Ascending. One that is settled out of order leaves a hole, and the first is no hole.
    slots: VecDeque<(u64, Option<Sent>)>,
    holes: usize,
}

impl Unsettled {
    #[inline]
    pub(crate) fn next_id(&self) -> u32 {
        self.next_id as u32
    }

    /// Numbers a delivery, and keeps it unless it is sent settled.
    #[inline]
    pub(crate) fn add(&mut self, sent: Option<Sent>) -> u32 {
        if sent.is_some() {
            self.slots.push_back((self.next_id, sent));
        }
        self.next_id += 1;
        (self.next_id - 1) as u32
    }

    /// Shows `keep` each delivery from `first` to `last`, and forgets those for which it says no.
    #[inline]
    pub(crate) fn retain_range(
        &mut self,
        (first, last): (u32, u32),
        mut keep: impl FnMut(u32, &mut Sent) -> bool,
    ) {
        let Some(&(oldest, _)) = self.slots.front() else { return };
        let offset = i64::from(first.wrapping_sub(oldest as u32).cast_signed());
        let end = oldest.saturating_add_signed(offset + i64::from(last.wrapping_sub(first)) + 1);
        let start = match u64::try_from(offset) {
            Ok(ahead @ 1..) => self.slots.partition_point(|(id, _)| *id < oldest + ahead),
            _ => 0,
        };
        for (id, slot) in self.slots.range_mut(start..).take_while(|(id, _)| *id < end) {
            self.holes += usize::from(slot.take_if(|sent| !keep(*id as u32, sent)).is_some());
        }
        while self.slots.pop_front_if(|(_, slot)| slot.is_none()).is_some() {
            self.holes -= 1;
        }
        // One delivery that is never settled must not keep the holes behind it for ever.
        if self.holes > self.slots.len() / 2 {
            self.retain(|_| true);
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Sent) -> bool) {
        self.slots.retain(|(_, slot)| slot.as_ref().is_some_and(&keep));
        self.holes = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(unsettled: &mut Unsettled, range: (u32, u32)) -> Vec<u64> {
        let mut tags = Vec::new();
        unsettled.retain_range(range, |_, sent| {
            tags.push(sent.tag);
            false
        });
        tags
    }

    #[test]
    fn ranges_settle_each_delivery_once_also_where_ids_wrap() {
        let mut unsettled = Unsettled { next_id: u64::from(u32::MAX) - 1, ..Unsettled::default() };
        for tag in 0..6 {
            unsettled.add(Some(Sent { link: 0, tag, failures: 0, enlisted: None }));
        }
        assert_eq!(settle(&mut unsettled, (u32::MAX, 1)), [1, 2, 3]);
        assert!(settle(&mut unsettled, (0, 0)).is_empty());
        assert_eq!(settle(&mut unsettled, (u32::MAX - 9, 2)), [0, 4]);
        assert_eq!(settle(&mut unsettled, (3, 100)), [5]);
    }
}
