//! A queue as it is declared, and the rules for its arguments.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_message::table::{TableBuf, Value};

use crate::error::Resource;
use crate::{Result, equivalence};

const QUEUE_TYPE: &str = "x-queue-type";

/// Arguments that change nothing about a classic queue on one node, here or in RabbitMQ 4.2.
const WITHOUT_EFFECT: [&str; 4] =
    ["x-queue-mode", "x-queue-version", "x-queue-leader-locator", "x-queue-master-locator"];

/// Refused, since a queue that ignored one would break its user's expectations.
const UNSUPPORTED: [&str; 12] = [
    "x-expires",
    "x-message-ttl",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-overflow",
    "x-single-active-consumer",
    "x-delivery-limit",
    "x-max-age",
];

/// A queue as it is declared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueSpec {
    /// Unique in its vhost. If empty, the broker picks one.
    pub name: Arc<str>,
    /// How it holds messages.
    pub kind: QueueKind,
    /// Whether it and its durable messages survive a restart.
    pub durable: bool,
    /// Whether it belongs to the session that declared it, and ends with it.
    pub exclusive: bool,
    /// Whether it is deleted when its last consumer leaves.
    pub auto_delete: bool,
    /// Optional features.
    pub arguments: TableBuf,
}

/// How a queue holds messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueKind {
    /// Until they are consumed.
    #[default]
    Classic,
    /// Not at all: what its consumer has no room for is dropped, and counted.
    Sink,
}

impl QueueSpec {
    /// An exclusive queue ends with its session, so it never touches the disk.
    pub(crate) fn is_stored(&self) -> bool {
        self.durable && !self.exclusive && self.kind != QueueKind::Sink
    }

    pub(crate) fn validate(&self, vhost: &str) -> Result<()> {
        let (it, arguments) = (Resource::queue(vhost, &self.name), self.arguments.as_table());
        if let Some(name) = UNSUPPORTED.iter().find(|name| arguments.get(name).is_some()) {
            return Err(it.invalid_argument(name, "not supported by this version of warren"));
        }
        match arguments.get(QUEUE_TYPE) {
            None | Some(Value::Text(b"classic")) => Ok(()),
            Some(other) => {
                Err(it.invalid_argument(QUEUE_TYPE, format!("unsupported queue type '{other}'")))
            }
        }
    }

    pub(crate) fn check_equivalent(&self, vhost: &str, received: &Self) -> Result<()> {
        let it = Resource::queue(vhost, &self.name);
        let is_durable = |spec: &Self| spec.durable && !spec.exclusive;
        equivalence::check_field(it, "durable", is_durable(received), is_durable(self))?;
        equivalence::check_field(it, "auto_delete", received.auto_delete, self.auto_delete)?;
        let (received, current) = (received.arguments.as_table(), self.arguments.as_table());
        WITHOUT_EFFECT
            .iter()
            .try_for_each(|name| equivalence::check_argument(it, name, received, current))
    }
}
