//! Streams: queues that are logs, which reading leaves as they are.
//!
//! A stream is a [`Queue`] as far as names, bindings and policies go, but hands what it is sent to
//! the store's [`StreamLog`]. It can be read in two ways. A [`Feed`] turns chunks into messages
//! for an ordinary consumer, and a [`StreamHandle`] gives whole chunks.

mod feed;
mod filter;
mod groups;
mod handle;
mod record;
mod selection;
mod unpack;

use std::sync::Arc;

use warren_message::table::Value;
use warren_message::{Message, convert};
use warren_store::Position;
use warren_store::stream::StreamLog;
pub use warren_store::stream::{
    Appender, Chunk, Ended, Entry, Extent, Reader, Selector, Start, Watch,
};

use crate::arguments::{self, FILTER_BYTES, MAX_AGE, MAX_BYTES, SEGMENT_BYTES, STREAM};
use crate::broker::Services;
use crate::queue::{Queue, Settings};
use crate::{ErrorKind, QueueSpec, Result};
pub(crate) use feed::{Feed, Feeds};
pub use filter::Filter;
use groups::Groups;
pub use groups::Member;
pub use handle::{MAX_REFERENCE_BYTES, Publisher, StreamHandle};
pub use selection::{Selection, start_from};
use warren_store::stream::Limits;

/// The header whose value goes into a chunk's Bloom filter.
const FILTER_VALUE: &str = "x-stream-filter-value";

pub(crate) struct Stream {
    pub(crate) log: Arc<StreamLog>,
    services: Arc<Services>,
    groups: Groups,
}

impl Stream {
    pub(crate) fn open(
        services: &Arc<Services>,
        incarnation: u64,
        spec: &QueueSpec,
        settings: &Settings,
    ) -> Arc<Self> {
        let log = services.store.streams().claim(incarnation, limits(spec, settings));
        Arc::new(Self { log, services: services.clone(), groups: Groups::default() })
    }

    pub(crate) fn configure(&self, spec: &QueueSpec, settings: &Settings) {
        self.log.set_limits(limits(spec, settings));
    }

    /// Empties `messages` into the log, and returns the position that commits them.
    pub(crate) fn append(&self, messages: &mut Vec<Message>) -> Position {
        let mut records = Vec::new();
        let encode = |message| {
            let start = records.len();
            convert::amqp10::write(message, &mut records);
            let value = convert::header(message, FILTER_VALUE).and_then(Value::as_str);
            (start..records.len(), value.map(str::as_bytes))
        };
        let entries: Vec<_> = messages.iter().map(encode).collect();
        let likely_bytes = records.len() + entries.len() * size_of::<u32>();
        let position = self.log.append(self.now_ms(), None, likely_bytes, |appender| {
            for (range, filter_value) in entries {
                appender.push(0, Entry::Record(&records[range]), filter_value);
            }
        });
        messages.clear();
        position
    }

    fn now_ms(&self) -> u64 {
        self.services.clock.now_ms()
    }
}

impl Queue {
    /// Refuses what only makes sense where reading takes messages away.
    pub(crate) fn check_is_no_stream(&self, operation: &str) -> Result<()> {
        if self.stream.is_none() {
            return Ok(());
        }
        let text = format!("{operation} not supported by stream queues {}", self.resource());
        Err(ErrorKind::NotImplemented.because(text))
    }
}

fn limits(spec: &QueueSpec, settings: &Settings) -> Limits {
    let policy = settings.policies.definition.as_table();
    let all = arguments::combine(STREAM, spec.arguments.as_table(), policy);
    let (all, default) = (all.as_table(), Limits::default());
    let number = |name| u64::try_from(all.get(name)?.as_integer()?).ok();
    Limits {
        segment_bytes: number(SEGMENT_BYTES).unwrap_or(default.segment_bytes),
        max_bytes: number(MAX_BYTES),
        max_age_ms: all.get(MAX_AGE).and_then(Value::as_str).and_then(parse_age),
        filter_bytes: number(FILTER_BYTES).map_or(default.filter_bytes, |bytes| bytes as u8),
    }
}

/// The milliseconds in a span such as `7D`.
pub(crate) fn parse_age(text: &str) -> Option<u64> {
    const DAY: u64 = 86_400;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let units = [("Y", 365 * DAY), ("M", 30 * DAY), ("D", DAY), ("h", 3_600), ("m", 60), ("s", 1)];
    let (_, seconds) = units.into_iter().find(|(name, _)| *name == unit)?;
    count.parse::<u64>().ok().filter(|count| *count > 0)?.checked_mul(seconds * 1_000)
}
