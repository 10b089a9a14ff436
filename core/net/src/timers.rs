//! A connection's deadlines. Traffic only notes the time; the one timer is set again when it fires.

use std::time::Duration;

use tokio::time::Instant;

const PROBE_AFTER_MS: u64 = 1000;

/// What keeps a connection alive. `None` switches a part off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heartbeat {
    /// Have the protocol write a heartbeat when nothing was sent for this long.
    pub send_after: Option<Duration>,
    /// Close when nothing was received for this long.
    pub expect_within: Option<Duration>,
    /// Over WebSocket, ping when nothing was received for this long, and count the answer as life.
    /// A browser answers even while it holds back the page's timers.
    pub ping_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Deadline,
    Silence,
    Ping,
    Heartbeat,
}

/// Times are milliseconds since `start`, which keeps an idle connection small. Zero is off.
pub(crate) struct Timers {
    start: Instant,
    deadline_at: u64,
    received_at: u64,
    pinged_at: u64,
    sent_at: u64,
    send_after: u32,
    expect_within: u32,
    ping_after: u32,
    is_probing: bool,
    /// Whether the next deadline may be earlier than the timer is set for.
    pub(crate) changed: bool,
}

impl Timers {
    pub(crate) fn new(start: Instant, handshake_limit: Duration) -> Self {
        Self {
            start,
            deadline_at: millis(Some(handshake_limit)).into(),
            received_at: 0,
            pinged_at: 0,
            sent_at: 0,
            send_after: 0,
            expect_within: 0,
            ping_after: 0,
            is_probing: false,
            changed: true,
        }
    }

    pub(crate) fn set_deadline(&mut self, limit: Option<Duration>) {
        self.deadline_at = limit.map_or(0, |_| self.now() + u64::from(millis(limit)));
        self.changed = true;
    }

    pub(crate) fn set_heartbeat(&mut self, heartbeat: Heartbeat) {
        self.send_after = millis(heartbeat.send_after);
        self.expect_within = millis(heartbeat.expect_within);
        self.ping_after = millis(heartbeat.ping_after);
        (self.received_at, self.sent_at, self.changed) = (self.now(), self.now(), true);
    }

    /// A connection that is not read learns only from a failed write that its client is gone.
    pub(crate) fn set_probing(&mut self, is_probing: bool) {
        (self.is_probing, self.sent_at, self.changed) = (is_probing, self.now(), true);
    }

    pub(crate) fn counts_pongs(&self) -> bool {
        self.ping_after > 0
    }

    #[inline]
    pub(crate) fn note_received(&mut self) {
        if self.expect_within > 0 {
            self.received_at = self.now();
        }
    }

    #[inline]
    pub(crate) fn note_sent(&mut self) {
        if self.send_after > 0 {
            self.sent_at = self.now();
        }
    }

    /// When the timer should next fire.
    pub(crate) fn next(&self) -> Option<Instant> {
        self.earliest().map(|(at, _)| self.start + Duration::from_millis(at))
    }

    /// What has fallen due. A ping or heartbeat is counted as sent.
    pub(crate) fn take_due(&mut self) -> Option<Due> {
        let now = self.now();
        let (_, due) = self.earliest().filter(|(at, _)| *at <= now)?;
        match due {
            Due::Ping => self.pinged_at = now,
            Due::Heartbeat => self.sent_at = now,
            Due::Deadline | Due::Silence => {}
        }
        Some(due)
    }

    fn earliest(&self) -> Option<(u64, Due)> {
        let timers = [
            (0, self.deadline_at, Due::Deadline),
            (self.received_at, self.expect_within.into(), Due::Silence),
            (self.received_at.max(self.pinged_at), self.ping_after.into(), Due::Ping),
            (self.sent_at, self.send_after.into(), Due::Heartbeat),
            (self.sent_at, u64::from(self.is_probing) * PROBE_AFTER_MS, Due::Heartbeat),
        ];
        let running = timers.into_iter().filter(|(_, after, _)| *after > 0);
        running.map(|(since, after, due)| (since + after, due)).min_by_key(|(at, _)| *at)
    }

    fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }
}

fn millis(duration: Option<Duration>) -> u32 {
    duration.map_or(0, |duration| duration.as_millis().clamp(1, u32::MAX.into()) as u32)
}
