//! The consumer timeout. Deliveries carry no time: now and then each channel notes its last tag,
//! which bounds the age of its oldest unsettled delivery.

use super::{ChannelId, Session};
use crate::queue::Queue;
use crate::timers::{Sleeper, Timer};

const CHECKS_PER_TIMEOUT: u64 = 8;
const INTERVALS_MS: (u64, u64) = (50, 60_000);

/// A channel that has held a delivery for too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Overdue {
    pub channel: ChannelId,
    pub timeout_ms: u64,
}

#[derive(Default)]
pub(super) struct Watch {
    timer: Timer,
    overdue: Vec<Overdue>,
}

impl Session {
    /// Has [`Self::next_overdue`] report the channels that pass the consumer timeout.
    pub fn enforce_consumer_timeout(&mut self) {
        self.watch.get_or_insert_default();
    }

    /// A channel that the adapter must close.
    #[inline]
    pub fn next_overdue(&mut self) -> Option<Overdue> {
        self.watch.as_mut()?.overdue.pop()
    }

    /// Starts the checks for a queue that will deliver to this session.
    pub(super) fn watch(&mut self, queue: &Queue) {
        if self.watch.is_some() {
            self.check_within(self.interval_ms(queue));
        }
    }

    pub(super) fn stop_watching(&mut self) {
        if let Some(watch) = &mut self.watch {
            self.broker.services.timers.set(
                &mut watch.timer,
                None,
                Sleeper::Session(self.inbox.clone()),
            );
        }
    }

    #[cold]
    pub(super) fn check_timeouts(&mut self) {
        self.stop_watching();
        let now_ms = self.broker.now_ms();
        for (channel, at) in (0..=ChannelId::MAX).zip(0..self.deliveries.channels.len()) {
            let state = &mut self.deliveries.channels[at];
            let Some((oldest, link)) = state.unsettled.first() else { continue };
            let last_tag = state.unsettled.last_tag();
            let checks = &mut state.options().checks;
            while checks.pop_front_if(|(tag, _)| *tag < oldest).is_some() {}
            if checks.back().is_none_or(|(tag, _)| *tag < last_tag) {
                checks.push_back((last_tag, now_ms));
            }
            let age_ms = now_ms.saturating_sub(checks[0].1);
            let timeout = self.timeout_ms(&self.deliveries.links[link.0 as usize].queue);
            if let (Some(timeout_ms), Some(watch)) =
                (timeout.filter(|it| age_ms >= *it), &mut self.watch)
            {
                watch.overdue.push(Overdue { channel, timeout_ms });
            }
        }
        let watched = self.deliveries.links.iter().filter(|(_, link)| !link.settles_itself);
        if let Some(interval_ms) = watched.map(|(_, link)| self.interval_ms(&link.queue)).min() {
            self.check_within(interval_ms);
        }
    }

    fn check_within(&mut self, interval_ms: u64) {
        let at_ms = self.broker.now_ms() + interval_ms;
        if let Some(watch) = self.watch.as_mut().filter(|watch| !watch.timer.is_due_by(at_ms)) {
            self.broker.services.timers.set(
                &mut watch.timer,
                Some(at_ms),
                Sleeper::Session(self.inbox.clone()),
            );
        }
    }

    fn timeout_ms(&self, queue: &Queue) -> Option<u64> {
        let configured = self.broker.config.consumer_timeout.map(|it| it.as_millis() as u64);
        queue.settings().consumer_timeout_ms.or(configured)
    }

    /// A policy may yet bring a timeout, so the checks go on without one.
    fn interval_ms(&self, queue: &Queue) -> u64 {
        (self.timeout_ms(queue).unwrap_or(u64::MAX) / CHECKS_PER_TIMEOUT)
            .clamp(INTERVALS_MS.0, INTERVALS_MS.1)
    }
}
