//! Releases messages at a steady rate, and times each one.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use mio::unix::SourceFd;
use mio::{Interest, Registry};
use nix::errno::Errno;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::peers::WAKE_UP;

/// The schedule does not wait for the broker, so a pause shows in every message sent during it.
pub struct Pacer {
    /// The event loop's own timeout counts whole milliseconds, which is too coarse.
    timer: TimerFd,
    interval: Duration,
    next_due: Instant,
    sent_at: VecDeque<Instant>,
    latencies: Vec<Duration>,
}

impl Pacer {
    pub fn start(interval: Duration, registry: &Registry) -> Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK)?;
        registry.register(
            &mut SourceFd(&timer.as_fd().as_raw_fd()),
            WAKE_UP,
            Interest::READABLE,
        )?;
        // Taken before the timer starts, so that each tick finds its message due.
        let next_due = Instant::now();
        timer.set(Expiration::Interval(interval.into()), TimerSetTimeFlags::empty())?;
        Ok(Self { timer, interval, next_due, sent_at: VecDeque::new(), latencies: Vec::new() })
    }

    /// Whether a message is due. If so, the caller sends it at once, and its clock is running.
    pub fn release(&mut self) -> Result<bool> {
        // The timer ticks again only after it has been read.
        match self.timer.wait() {
            Ok(()) | Err(Errno::EAGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        let now = Instant::now();
        let is_due = now >= self.next_due;
        if is_due {
            self.next_due += self.interval;
            self.sent_at.push_back(now);
        }
        Ok(is_due)
    }

    /// Stops the clocks of all but the last `undelivered` messages.
    pub fn record_deliveries(&mut self, undelivered: u64, now: Instant) {
        let delivered = self.sent_at.len().saturating_sub(undelivered as usize);
        self.latencies.extend(self.sent_at.drain(..delivered).map(|sent_at| now - sent_at));
    }

    pub fn into_latencies(self) -> Vec<Duration> {
        self.latencies
    }
}
