//! Memory and disk alarms. While one is raised, a session that publishes is blocked.

use std::sync::LazyLock;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use warren_config::Threshold;
use warren_store::Gate;

use crate::Broker;

/// What RabbitMQ assumes when it cannot tell.
const ASSUMED_MEMORY_BYTES: u64 = 1 << 30;

/// The machine's memory, or the container's if that is less.
static TOTAL_MEMORY_BYTES: LazyLock<u64> = LazyLock::new(|| {
    let total = sysinfo::System::new().ok().and_then(|mut system| {
        system.refresh_memory();
        let limit = system.cgroup_limits().map(|limits| limits.total_memory);
        Some(limit.unwrap_or(system.total_memory())).filter(|bytes| *bytes > 0)
    });
    total.unwrap_or_else(|| {
        tracing::warn!("cannot tell the size of memory: set total_memory_available_override_value");
        ASSUMED_MEMORY_BYTES
    })
});

pub(crate) struct Alarms {
    gate: Gate,
    pub(crate) state: Mutex<State>,
}

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) thresholds: warren_config::Alarms,
    pub(crate) is_low_on_memory: bool,
    pub(crate) is_low_on_disk: bool,
}

impl State {
    pub(crate) fn bytes(&self, threshold: Threshold) -> u64 {
        match threshold {
            Threshold::Bytes(bytes) => bytes,
            Threshold::ShareOfMemory(share) => {
                let total =
                    self.thresholds.total_memory_bytes.unwrap_or_else(|| *TOTAL_MEMORY_BYTES);
                (total as f64 * share) as u64
            }
        }
    }
}

impl Alarms {
    pub(crate) fn new(thresholds: warren_config::Alarms) -> Self {
        let state = State { thresholds, is_low_on_memory: false, is_low_on_disk: false };
        Self { gate: Gate::default(), state: Mutex::new(state) }
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.gate.is_closed()
    }

    pub(crate) fn poll_clear(&self, waker: &Waker) -> Poll<()> {
        self.gate.poll_open(waker)
    }

    /// What clients are told.
    pub(crate) fn reason(&self) -> &'static str {
        match *self.state.lock() {
            State { is_low_on_memory: true, is_low_on_disk: true, .. } => "low on disk & memory",
            State { is_low_on_disk: true, .. } => "low on disk",
            State { .. } => "low on memory",
        }
    }
}

pub(crate) fn resident_bytes() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

impl Broker {
    /// Raises or clears each alarm.
    pub(crate) fn check_alarms(&self) {
        let (store, mut state) = (&self.services.store, self.alarms.state.lock());
        let (used, watermark) = (resident_bytes(), state.bytes(state.thresholds.memory_watermark));
        let (free, least) =
            (store.free_bytes().unwrap_or(u64::MAX), state.bytes(state.thresholds.disk_free_limit));
        let State { is_low_on_memory, is_low_on_disk, .. } = &mut *state;
        let checks = [
            ("memory", &mut *is_low_on_memory, used > watermark, used, watermark),
            ("disk", &mut *is_low_on_disk, free < least || store.is_low_on_disk(), free, least),
        ];
        let mut changes = Vec::new();
        for (resource, was_low, is_low, bytes, limit) in checks {
            changes.extend((*was_low != is_low).then_some((resource, is_low)));
            match (std::mem::replace(was_low, is_low), is_low) {
                (false, true) => {
                    tracing::warn!(bytes, limit, "{resource} alarm: publishers are blocked")
                }
                (true, false) => tracing::info!(bytes, limit, "the {resource} alarm has cleared"),
                _ => {}
            }
        }
        self.alarms.gate.set_closed(*is_low_on_memory || *is_low_on_disk);
        drop(state);
        for (source, is_low) in changes {
            let key = if is_low { "alarm.set" } else { "alarm.cleared" };
            self.announce(key, |it| it.text("source", source).text("node", &self.config.node_name));
        }
        if used > watermark {
            self.services.cache.shrink_to(0);
        }
    }
}
