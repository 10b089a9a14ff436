//! What a message becomes when it dies in a queue, and the history that it carries.
//!
//! The history is an annotation, so no client can forge it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_message::table::{ArrayBuf, Table, TableBuf, Value};
use warren_message::{Envelope, Message, convert};

use crate::drops::DropReason;

const HISTORY: &str = "x-death";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Death {
    Rejected,
    Expired,
    Overflow,
    DeliveryLimit,
}

impl Death {
    fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Overflow => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }

    pub(crate) fn drop_reason(self) -> DropReason {
        match self {
            Self::Rejected => DropReason::Rejected,
            Self::Expired => DropReason::Expired,
            Self::Overflow => DropReason::Overflow,
            Self::DeliveryLimit => DropReason::DeliveryLimit,
        }
    }
}

/// Where a queue's dead letters go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) exchange: Arc<str>,
    pub(crate) key: Option<Box<[u8]>>,
}

/// The message with this death in its history, sent to `address` if there is one.
pub(crate) fn make(
    message: &Message,
    queue: &str,
    death: Death,
    address: Option<&Address>,
    now_ms: u64,
) -> Message {
    let history = extended_history(message, queue, death, now_ms);
    let mut added = TableBuf::default().with(HISTORY, Value::Array(history.as_array()));
    for which in ["first", "last"].into_iter().skip(has_died(message).into()) {
        added.push(format!("x-{which}-death-exchange"), Value::Text(message.exchange()));
        added.push(format!("x-{which}-death-queue"), queue);
        added.push(format!("x-{which}-death-reason"), death.name());
    }
    // The other annotations describe its stay in the queue that it leaves.
    let kept = message.annotations().filtered(|name| name.starts_with(b"x-"));
    let annotations = kept.as_table().overlaid(added.as_table());
    let mut envelope = Envelope {
        received_at_ms: now_ms,
        time_to_live_ms: None,
        annotations: annotations.as_table(),
        ..message.envelope()
    };
    if let Some(Address { exchange, key }) = address {
        envelope.exchange = exchange;
        if let Some(key) = key {
            (envelope.routing_key, envelope.levels, envelope.has_extra_keys) = (key, None, false);
        }
    }
    Message::new(&envelope, message.body())
}

pub(crate) fn has_died(message: &Message) -> bool {
    message.annotations().get(HISTORY).is_some()
}

/// Whether the message has been in `queue`, and no consumer has rejected it since. Such a cycle
/// would turn for ever by itself.
pub(crate) fn would_cycle(message: &Message, queue: &str) -> bool {
    history(message)
        .take_while(|entry| entry.get("reason") != Some(Death::Rejected.name().into()))
        .any(|entry| entry.get("queue") == Some(queue.into()))
}

/// One entry for each queue and reason, the latest first.
fn history(message: &Message) -> impl Iterator<Item = Table<'_>> {
    let entries = match message.annotations().get(HISTORY) {
        Some(Value::Array(entries)) => Some(entries.iter()),
        _ => None,
    };
    let table = |entry| if let Value::Table(entry) = entry { Some(entry) } else { None };
    entries.into_iter().flatten().filter_map(table)
}

fn extended_history(message: &Message, queue: &str, death: Death, now_ms: u64) -> ArrayBuf {
    let is_repeated = |entry: &Table<'_>| {
        entry.get("queue") == Some(queue.into()) && entry.get("reason") == Some(death.name().into())
    };
    let latest = match history(message).find(is_repeated) {
        Some(entry) => entry.iter().fold(TableBuf::default(), |table, field| match field {
            (b"count", Value::I64(count)) => table.with("count", Value::I64(count + 1)),
            (name, value) => table.with(name, value),
        }),
        None => first_entry(message, queue, death, now_ms),
    };
    let mut entries = ArrayBuf::default();
    entries.push(Value::Table(latest.as_table()));
    history(message).filter(|it| !is_repeated(it)).for_each(|it| entries.push(Value::Table(it)));
    entries
}

fn first_entry(message: &Message, queue: &str, death: Death, now_ms: u64) -> TableBuf {
    let mut keys = ArrayBuf::default();
    keys.push(Value::Text(message.routing_key()));
    convert::extra_keys(message, false).for_each(|key| keys.push(Value::Text(key)));
    let mut entry = TableBuf::default();
    if let Some(ttl_ms) = message.time_to_live_ms() {
        entry.push("original-expiration", &*ttl_ms.to_string());
    }
    entry
        .with("count", Value::I64(1))
        .with("reason", death.name())
        .with("queue", queue)
        .with("time", Value::Timestamp(now_ms / 1000))
        .with("exchange", Value::Text(message.exchange()))
        .with("routing-keys", Value::Array(keys.as_array()))
}
