//! What a queue's arguments and policies come to.

use std::sync::{Arc, LazyLock};

use warren_config::Queues;
use warren_message::table::Value;

use super::entry::Return;
use super::outbound::OVERHEAD_BYTES;
use super::{QueueKind, QueueSpec};
use crate::arguments::{self, *};
use crate::dead_letter::Address;
use crate::deduplication::Deduplication;
use crate::policy::Effective;

const IMPLICIT_DELIVERY_LIMIT: u32 = 20;

/// Most queues have no settings, and share these.
static PLAIN: LazyLock<Arc<Settings>> = LazyLock::new(Arc::default);

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Settings {
    pub(crate) policies: Effective,
    pub(crate) consumer_timeout_ms: Option<u64>,
    pub(super) expires_ms: Option<u64>,
    pub(super) message_ttl_ms: Option<u64>,
    pub(super) ignores_ttls: bool,
    pub(super) max_length: Option<u64>,
    pub(super) max_bytes: Option<u64>,
    pub(super) overflow: Overflow,
    pub(super) dead_letters: Option<Address>,
    pub(super) guarantee: Guarantee,
    pub(super) priorities: Priorities,
    pub(super) single_active: bool,
    /// Whether returns are counted, and shown to consumers.
    pub(super) counts_returns: bool,
    pub(super) delivery_limit: Option<u32>,
    /// Nobody chose the delivery limit, so it must not lose a message.
    pub(super) is_limit_implicit: bool,
    pub(super) retry: Option<Retry>,
    pub(super) deduplication: Option<Deduplication>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Overflow {
    #[default]
    DropHead,
    Refuse,
    RefuseAndDeadLetter,
}

/// What becomes of a dead letter that no queue takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Guarantee {
    AtMostOnce,
    /// It waits for a full queue, and is parked if it has no route.
    #[default]
    WaitOrPark,
    /// It waits for a route too.
    AtLeastOnce,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Priorities {
    #[default]
    Ignored,
    /// The highest first, up to this one.
    Strict(u8),
    /// Two high for each normal one, as in a quorum queue.
    Weighted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Retry {
    /// `None` for every kind of return.
    only: Option<Return>,
    step_ms: u64,
    max_ms: u64,
}

impl Retry {
    /// How long a message waits after its `count`th return, if it does.
    pub(super) fn delay_ms(self, kind: Return, count: u32) -> Option<u64> {
        let delay = self.step_ms.saturating_mul(count.into()).min(self.max_ms);
        self.only.is_none_or(|only| only == kind).then_some(delay)
    }
}

impl Settings {
    pub(crate) fn new(spec: &QueueSpec, policies: Effective, config: &Queues) -> Arc<Self> {
        let settings = match spec.kind.scope() {
            Some(scope) => Self::read(scope, spec, policies),
            None if spec.kind == QueueKind::Parked => {
                // The length keeps messages with little or no body under the cap too.
                let max_length = Some(config.parked_max_bytes.div_ceil(OVERHEAD_BYTES));
                Self { max_bytes: Some(config.parked_max_bytes), max_length, ..Self::default() }
            }
            None => Self::default(),
        };
        if settings == **PLAIN { PLAIN.clone() } else { Arc::new(settings) }
    }

    /// A stream's limits are for its log, and what is read from it never expires.
    pub(crate) fn of_feed(stream: &Self) -> Arc<Self> {
        let consumer_timeout_ms = stream.consumer_timeout_ms;
        Arc::new(Self { consumer_timeout_ms, ignores_ttls: true, ..Self::default() })
    }

    fn read(scope: Scope, spec: &QueueSpec, policies: Effective) -> Self {
        let all =
            arguments::combine(scope, spec.arguments.as_table(), policies.definition.as_table());
        let (all, is_quorum) = (all.as_table(), scope == QUORUM);
        let number = |name| all.get(name)?.as_integer()?.try_into().ok();
        let text = |name| all.get(name).and_then(Value::as_str);
        let flag = |name| all.get(name) == Some(Value::Bool(true));
        let retry = |only| {
            let step_ms = number(RETRY_MIN)?;
            Some(Retry { only, step_ms, max_ms: number(RETRY_MAX).unwrap_or(step_ms) })
        };
        let retry = match text(RETRY_TYPE) {
            Some("all") => retry(None),
            Some("failed") => retry(Some(Return::Failed)),
            Some("returned") => retry(Some(Return::Released)),
            _ => None,
        };
        let is_limit_implicit = is_quorum && all.get(DELIVERY_LIMIT).is_none();
        let delivery_limit = number(DELIVERY_LIMIT).and_then(|limit: u64| limit.try_into().ok());
        Self {
            consumer_timeout_ms: number(CONSUMER_TIMEOUT),
            expires_ms: number(EXPIRES),
            message_ttl_ms: number(MESSAGE_TTL),
            ignores_ttls: false,
            max_length: number(MAX_LENGTH),
            max_bytes: number(MAX_BYTES),
            overflow: match text(OVERFLOW) {
                Some("reject-publish") => Overflow::Refuse,
                Some("reject-publish-dlx") if !is_quorum => Overflow::RefuseAndDeadLetter,
                _ => Overflow::DropHead,
            },
            dead_letters: text(DEAD_LETTER_EXCHANGE).map(|exchange| Address {
                exchange: exchange.into(),
                key: text(DEAD_LETTER_KEY).map(|key| key.as_bytes().into()),
            }),
            guarantee: match text(DEAD_LETTER_STRATEGY) {
                Some("at-most-once") => Guarantee::AtMostOnce,
                Some("at-least-once") => Guarantee::AtLeastOnce,
                _ => Guarantee::WaitOrPark,
            },
            priorities: match number(MAX_PRIORITY) {
                _ if is_quorum => Priorities::Weighted,
                Some(max) => Priorities::Strict(max.clamp(1, 255) as u8),
                None => Priorities::Ignored,
            },
            single_active: flag(SINGLE_ACTIVE),
            counts_returns: is_quorum || retry.is_some() || delivery_limit.is_some(),
            delivery_limit: delivery_limit.or(is_limit_implicit.then_some(IMPLICIT_DELIVERY_LIMIT)),
            is_limit_implicit,
            retry,
            deduplication: flag(DEDUPLICATION).then(|| Deduplication::read(all)),
            policies,
        }
    }

    /// The plugin refuses a duplicate. Within a window it is a publisher's retry, which a refusal
    /// would only repeat.
    pub(crate) fn refuses_duplicates(&self) -> bool {
        self.deduplication.is_some_and(|rules| rules.ttl_ms.is_none())
    }

    /// Whether a publish may be turned away.
    pub(super) fn screens_publishes(&self) -> bool {
        self.overflow != Overflow::DropHead || self.deduplication.is_some()
    }

    pub(super) fn has_length_limit(&self) -> bool {
        self.max_length.is_some() || self.max_bytes.is_some()
    }

    pub(super) fn allows(&self, length: u64, bytes: u64) -> bool {
        self.max_length.is_none_or(|max| length <= max)
            && self.max_bytes.is_none_or(|max| bytes <= max)
    }
}
