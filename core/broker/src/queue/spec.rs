//! A queue as it is declared, and RabbitMQ's rules for declaring one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_config::{QueueType, Queues};
use warren_message::table::{TableBuf, Value};

use crate::arguments::{
    self, CLASSIC, CONSUMER_TIMEOUT, DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, EXCHANGE, EXPIRES,
    MAX_BYTES, MAX_LENGTH, MESSAGE_TTL, QUEUE_TYPE, QUORUM, SETTINGS, SINGLE_ACTIVE, STREAM, Scope,
};
use crate::error::Resource;
use crate::session::is_reply_name;
use crate::{ErrorKind, Result, equivalence};

/// What is compared when a quorum queue is redeclared as classic, if the checks are relaxed.
const RELAXED: [&str; 7] = [
    DEAD_LETTER_EXCHANGE,
    DEAD_LETTER_KEY,
    EXPIRES,
    MAX_LENGTH,
    MAX_BYTES,
    SINGLE_ACTIVE,
    MESSAGE_TTL,
];

/// A queue as it is declared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueSpec {
    /// Unique in its vhost. If empty, the broker picks one.
    pub name: Arc<str>,
    /// How it holds messages. `x-queue-type` and the default queue type override the default.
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
    /// All on disk, and shown to consumers only once they are.
    Quorum,
    /// For an operator: the vhost's messages that had nowhere to go.
    Parked,
    /// Until they are due at the delayed exchange that it belongs to.
    Delay,
    /// In a log, which reading leaves as it is.
    Stream,
    /// For one consumer of a stream: what has been read ahead for it.
    Feed,
}

impl QueueKind {
    /// RabbitMQ's name for the type, as its error texts show it.
    pub(crate) fn module(self) -> &'static str {
        match self {
            Self::Quorum => "rabbit_quorum_queue",
            Self::Stream | Self::Feed => "rabbit_stream_queue",
            Self::Sink => "rabbit_mqtt_qos0_queue",
            Self::Classic | Self::Parked | Self::Delay => "rabbit_classic_queue",
        }
    }

    /// `None` if arguments and policies do not apply.
    pub(crate) fn scope(self) -> Option<Scope> {
        match self {
            Self::Classic => Some(CLASSIC),
            Self::Quorum => Some(QUORUM),
            Self::Stream => Some(STREAM),
            Self::Sink | Self::Parked | Self::Delay | Self::Feed => None,
        }
    }
}

impl QueueSpec {
    /// An exclusive queue ends with its session, so it never touches the disk.
    pub(crate) fn is_stored(&self) -> bool {
        self.durable && !self.exclusive && self.kind != QueueKind::Sink
    }

    /// Whether the broker makes it for its own ends.
    pub(crate) fn is_the_brokers_own(&self) -> bool {
        self.kind == QueueKind::Parked || is_reply_name(&self.name)
    }

    /// Decides the type. As in RabbitMQ it goes into the arguments, so a later change of the
    /// default does not pass for a redeclaration.
    pub(crate) fn with_type(mut self, default: QueueType) -> Self {
        if self.kind == QueueKind::Classic {
            // RabbitMQ 3.13 wrote this for no type.
            if self.arguments.as_table().get(QUEUE_TYPE) == Some("undefined".into()) {
                self.arguments =
                    self.arguments.as_table().filtered(|it| it != QUEUE_TYPE.as_bytes());
            }
            if self.arguments.as_table().get(QUEUE_TYPE).is_none() {
                let may_replicate = self.is_stored() && !self.auto_delete;
                let chosen = if may_replicate { default } else { QueueType::Classic };
                self.arguments.push(QUEUE_TYPE, chosen.name());
            }
            self.kind = match self.arguments.as_table().get(QUEUE_TYPE).and_then(Value::as_str) {
                Some("quorum") => QueueKind::Quorum,
                Some("stream") => QueueKind::Stream,
                _ => QueueKind::Classic,
            };
        }
        self
    }

    pub(crate) fn validate(&self, vhost: &str, config: &Queues) -> Result<()> {
        let (it, given) = (Resource::queue(vhost, &self.name), self.arguments.as_table());
        let refuse = |text: String| Err(ErrorKind::PreconditionFailed.because(text));
        let Some(scope) = self.kind.scope() else { return Ok(()) };
        it.exchange_argument(given, DEAD_LETTER_EXCHANGE)?;
        for setting in SETTINGS.iter().filter(|setting| setting.scope != EXCHANGE) {
            let (name, module) = (setting.argument, self.kind.module());
            let Some(value) = given.get(name) else { continue };
            setting.check(value).map_err(|reason| it.invalid_argument(name, reason))?;
            if !setting.fits(scope, given) {
                return refuse(format!("invalid arg '{name}' for {it} of queue type {module}"));
            }
        }
        if given.get(DEAD_LETTER_KEY).is_some() && given.get(DEAD_LETTER_EXCHANGE).is_none() {
            return Err(it.invalid_argument(DEAD_LETTER_KEY, "routing_key_but_no_dlx_defined"));
        }
        arguments::check_retry(given)
            .map_err(|(name, reason)| it.invalid_argument(name, reason))?;
        let is_enabled = match scope {
            QUORUM => config.quorum_enabled,
            STREAM => config.stream_enabled,
            _ => config.classic_enabled,
        };
        if !is_enabled {
            return Err(it.invalid_argument(QUEUE_TYPE, "this queue type is disabled"));
        }
        let unfit = [
            ("auto-delete", self.auto_delete),
            ("exclusive-owner", self.exclusive),
            ("non-durable", !self.durable),
        ];
        match unfit.iter().find(|(_, is_set)| *is_set && scope != CLASSIC) {
            Some((property, _)) => refuse(format!("invalid property '{property}' for {it}")),
            None => Ok(()),
        }
    }

    pub(crate) fn check_equivalent(
        &self,
        vhost: &str,
        received: &Self,
        config: &Queues,
    ) -> Result<()> {
        let it = Resource::queue(vhost, &self.name);
        let is_relaxed = config.relaxed_quorum_checks
            && (self.kind, received.kind) == (QueueKind::Quorum, QueueKind::Classic);
        if !is_relaxed {
            let is_durable = |spec: &Self| spec.durable && !spec.exclusive;
            equivalence::check_field(it, "durable", is_durable(received), is_durable(self))?;
            equivalence::check_field(it, "auto_delete", received.auto_delete, self.auto_delete)?;
        }
        let (received, current) = (received.arguments.as_table(), self.arguments.as_table());
        let scope = self.kind.scope().unwrap_or_default();
        let names = SETTINGS.iter().filter(|it| it.fits(scope, current)).map(|it| it.argument);
        names
            .filter(|name| *name != CONSUMER_TIMEOUT && (!is_relaxed || RELAXED.contains(name)))
            .try_for_each(|name| equivalence::check_argument(it, name, received, current))
    }
}
