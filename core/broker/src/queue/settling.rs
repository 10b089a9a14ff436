//! What consumers give back: acknowledged, rejected and returned messages.

use warren_store::Position;

use super::QueueKind;
use super::departure::{Departures, Fate};
use super::entry::{Lease, Return, Settlement};
use super::expiry::Timing;
use super::state::{Locked, State};
use super::storage::Part;
use crate::dead_letter::Death;
use crate::journal::Note;

impl Locked<'_> {
    /// Returns the position of the change.
    #[inline]
    pub(super) fn take_back(&mut self, settlement: Settlement) -> Position {
        let Settlement { leases, removal, returned, rejected, to_spill, remarks, .. } = settlement;
        self.state.leased -= u64::from(leases);
        // Spilling comes first: the same settlement may remove or return those messages.
        if !to_spill.is_empty() {
            self.queue.storage.spill(to_spill);
        }
        for remark in remarks {
            let journal = &self.queue.storage.journal;
            self.extras().remarks.add(remark, journal);
        }
        let mut departures = Departures::from(removal);
        for lease in rejected {
            self.depart(lease, Fate::Dead(Death::Rejected), &mut departures);
        }
        for (lease, kind) in returned {
            self.take_return(lease, kind, &mut departures);
        }
        self.complete(departures)
    }

    /// Puts a message back in its old place, where it may expire again.
    pub(super) fn put_back(&mut self, lease: Lease) {
        let State { settings, backlog, extras, .. } = &mut *self.state;
        let (timing, part) = (Timing::new(settings, extras.as_deref()), Part::of(lease.seq));
        let due_ms = match &lease.message {
            Some(message) => timing.due_ms(part, message),
            None => Timing::may_apply(settings, extras.as_deref()).then_some(0),
        };
        let lane = backlog.lane(part);
        if let Some(due_ms) = due_ms {
            // Neighbours share a span, or a large requeue would take a search for each message.
            let deadlines = lane.deadlines.get_or_insert_default();
            deadlines.note(lease.seq, lease.body_len as usize, due_ms);
        }
        lane.put_back(lease);
    }

    fn take_return(&mut self, mut lease: Lease, kind: Return, departures: &mut Departures) {
        if self.queue.spec.kind == QueueKind::Feed {
            // It is still in its stream, for whoever wants it again.
            return departures.removal.push(lease.seq, lease.stored);
        }
        let settings = &self.state.settings;
        lease.redelivered |= kind != Return::Unsent;
        if kind == Return::Unsent || !settings.counts_returns {
            return self.put_back(lease);
        }
        let returns = lease.returns.saturating_add(1);
        if settings.delivery_limit.is_some_and(|limit| returns > limit) {
            self.depart(lease, Fate::Dead(Death::DeliveryLimit), departures);
        } else if let Some(delay_ms) = settings.retry.and_then(|it| it.delay_ms(kind, returns)) {
            let until_ms = self.now_ms() + delay_ms;
            self.depart(lease, Fate::Wait { until_ms, returns }, departures);
        } else {
            self.extras().returns.insert(lease.seq, returns);
            if lease.stored == super::Stored::Logged {
                self.queue
                    .storage
                    .journal
                    .remember(&Note::Returns { seq: lease.seq, count: returns });
            }
            self.put_back(lease);
        }
    }
}
