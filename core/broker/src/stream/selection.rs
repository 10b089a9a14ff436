//! What a consumer wants of a stream.

use warren_message::table::{Table, Value};

use super::{Filter, Selector, Start, parse_age};
use crate::error::Resource;
use crate::{ErrorKind, Result};

pub(super) const OFFSET: &str = "x-stream-offset";
const FILTER: &str = "x-stream-filter";
const MATCH_UNFILTERED: &str = "x-stream-match-unfiltered";

/// What a consumer wants of a stream.
#[derive(Debug, Default)]
pub struct Selection {
    /// Where it starts.
    pub start: Start,
    /// Which chunks it may want. It gets all of their messages.
    pub selector: Selector,
    /// What each message must pass.
    pub filters: Vec<Filter>,
}

impl Selection {
    /// Reads the arguments of a consumer.
    pub(super) fn read(stream: Resource<'_>, given: Table<'_>, now_ms: u64) -> Result<Self> {
        if given.get("x-priority").is_some() {
            return Err(ErrorKind::PreconditionFailed.because(format!(
                "invalid arg 'x-priority' for {stream} of queue type rabbit_stream_queue"
            )));
        }
        let start = given.get(OFFSET).map_or(Some(Start::Next), |it| start_from(it, now_ms));
        let start = start.ok_or_else(|| {
            let reason = "expected first, last, next, an offset, a timestamp or a span such as 7D";
            stream.invalid_argument(OFFSET, reason)
        })?;
        let values: Vec<_> = match given.get(FILTER) {
            Some(Value::Array(values)) => values.iter().collect(),
            single => single.into_iter().collect(),
        };
        let values = values.into_iter().map(|value| match value {
            Value::Text(text) => Ok(text),
            _ => Err(stream.invalid_argument(FILTER, "expected a string or an array of them")),
        });
        let match_unfiltered = given.get(MATCH_UNFILTERED) == Some(Value::Bool(true));
        let selector = Selector::new(values.collect::<Result<Vec<_>>>()?, match_unfiltered);
        Ok(Self { start, selector, filters: Vec::new() })
    }
}

/// Reads `first`, `last`, `next`, an offset, a timestamp, or a span such as `7D` before `now_ms`.
pub fn start_from(value: Value<'_>, now_ms: u64) -> Option<Start> {
    Some(match value {
        Value::Text(b"first") => Start::First,
        Value::Text(b"last") => Start::Last,
        Value::Text(b"next") => Start::Next,
        Value::Text(_) => Start::Time(now_ms.saturating_sub(parse_age(value.as_str()?)?)),
        Value::Timestamp(seconds) => Start::Time(seconds.saturating_mul(1_000)),
        _ => Start::Offset(value.as_integer()?.max(0).cast_unsigned()),
    })
}
