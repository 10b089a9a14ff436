//! Every argument and policy key of a queue or exchange: its values, where it is valid, and how an
//! argument, a policy and an operator policy combine.

use warren_message::MAX_TIME_TO_LIVE_MS;
use warren_message::table::{Table, TableBuf, Value};

use crate::{deduplication, stream};

pub(crate) const ALTERNATE_EXCHANGE: &str = "alternate-exchange";
pub(crate) const CACHE_PERSISTENCE: &str = "x-cache-persistence";
pub(crate) const CACHE_SIZE: &str = "x-cache-size";
pub(crate) const CACHE_TTL: &str = "x-cache-ttl";
pub(crate) const CONSUMER_TIMEOUT: &str = "x-consumer-timeout";
pub(crate) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
pub(crate) const DEAD_LETTER_KEY: &str = "x-dead-letter-routing-key";
pub(crate) const DEAD_LETTER_STRATEGY: &str = "x-dead-letter-strategy";
pub(crate) const DEDUPLICATION: &str = "x-message-deduplication";
pub(crate) const DELIVERY_LIMIT: &str = "x-delivery-limit";
pub(crate) const EXPIRES: &str = "x-expires";
pub(crate) const FILTER_BYTES: &str = "x-stream-filter-size-bytes";
pub(crate) const KEY_PROPERTY: &str = "x-deduplication-property";
pub(crate) const MAX_AGE: &str = "x-max-age";
pub(crate) const MAX_BYTES: &str = "x-max-length-bytes";
pub(crate) const MAX_LENGTH: &str = "x-max-length";
pub(crate) const MAX_PRIORITY: &str = "x-max-priority";
pub(crate) const MESSAGE_TTL: &str = "x-message-ttl";
pub(crate) const OVERFLOW: &str = "x-overflow";
pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
pub(crate) const RETRY_MAX: &str = "x-delayed-retry-max";
pub(crate) const RETRY_MIN: &str = "x-delayed-retry-min";
pub(crate) const RETRY_TYPE: &str = "x-delayed-retry-type";
pub(crate) const SEGMENT_BYTES: &str = "x-stream-max-segment-size-bytes";
pub(crate) const SINGLE_ACTIVE: &str = "x-single-active-consumer";

/// The kinds of object that a setting is for, as bits.
pub(crate) type Scope = u8;
pub(crate) const CLASSIC: Scope = 1;
pub(crate) const QUORUM: Scope = 2;
pub(crate) const STREAM: Scope = 4;
pub(crate) const EXCHANGE: Scope = 8;
const QUEUES: Scope = CLASSIC | QUORUM;

pub(crate) struct Setting {
    pub(crate) argument: &'static str,
    pub(crate) scope: Scope,
    values: Values,
    /// What an error calls it in a policy, and how a policy's value meets the argument.
    pub(crate) policy: Option<(&'static str, Pick)>,
    /// How an operator policy's value meets the policy's.
    pub(crate) operator: Option<Pick>,
}

#[derive(Clone, Copy)]
enum Values {
    Integer(i64, i64),
    /// A positive number, which may come as text.
    Count,
    /// A span of time, such as `7D`.
    Age,
    Flag,
    Name,
    /// The choices, and RabbitMQ's reason for refusing another.
    OneOf(&'static [&'static str], &'static str),
}

/// What an argument's value is, for a protocol that has only text to give it in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ArgumentType {
    Integer,
    Flag,
    Text,
}

/// Every argument that some type of queue takes.
pub fn queue_arguments() -> impl Iterator<Item = (&'static str, ArgumentType)> {
    SETTINGS.iter().filter(|it| it.scope != EXCHANGE).map(|it| match it.values {
        Integer(..) | Count => (it.argument, ArgumentType::Integer),
        Flag => (it.argument, ArgumentType::Flag),
        _ => (it.argument, ArgumentType::Text),
    })
}

/// Which of two values holds. The second is the one that is set with more authority.
#[derive(Clone, Copy)]
pub(crate) enum Pick {
    First,
    Second,
    /// A negative number is no limit.
    Lower,
    Higher,
}

const TEN_YEARS: i64 = MAX_TIME_TO_LIVE_MS as i64;
const NATURAL: Values = Integer(0, i64::MAX);
const OVERFLOWS: &[&str] = &["drop-head", "reject-publish", "reject-publish-dlx"];
const LOCATORS: Values = OneOf(
    &["client-local", "balanced", "random", "least-leaders", "min-masters"],
    "invalid_queue_locator_arg",
);

use Pick::{First, Higher, Lower, Second};
use Values::{Age, Count, Flag, Integer, Name, OneOf};

/// In the order in which RabbitMQ compares them. Those about memory, versions and placement
/// change nothing on one node, here or in RabbitMQ 4.2.
#[rustfmt::skip]
pub(crate) const SETTINGS: &[Setting] = &[
    row(EXPIRES, QUEUES, Integer(1, TEN_YEARS), Some(("queue expiry", Lower)), Some(Lower)),
    row(MESSAGE_TTL, QUEUES, Integer(0, TEN_YEARS), Some(("message TTL", Lower)), Some(Lower)),
    row(DEAD_LETTER_EXCHANGE, QUEUES, Name, Some(("dead letter exchange name", First)), None),
    row(DEAD_LETTER_KEY, QUEUES, Name, Some(("dead letter routing key", First)), None),
    row(DEAD_LETTER_STRATEGY, QUORUM, OneOf(&["at-most-once", "at-least-once"], "invalid_dlx_strategy"), Some(("dead letter strategy", First)), None),
    row(MAX_LENGTH, QUEUES, NATURAL, Some(("maximum length", Lower)), Some(Lower)),
    row(MAX_BYTES, QUEUES | STREAM, NATURAL, Some(("maximum length in bytes", Lower)), Some(Lower)),
    row("x-max-in-memory-length", QUORUM, NATURAL, Some(("maximum memory in bytes", Lower)), Some(Lower)),
    row("x-max-in-memory-bytes", QUORUM, NATURAL, Some(("maximum memory in bytes", Lower)), Some(Lower)),
    row(MAX_PRIORITY, CLASSIC, Integer(0, 255), None, None),
    row(OVERFLOW, QUEUES, OneOf(OVERFLOWS, "invalid_overflow"), Some(("overflow value", First)), Some(Second)),
    row("x-queue-mode", CLASSIC, OneOf(&["default", "lazy"], "\"unsupported queue mode '{}'\""), Some(("queue-mode value", First)), None),
    row("x-queue-version", CLASSIC, Integer(1, 2), Some(("queue-version value", First)), Some(Second)),
    row(SINGLE_ACTIVE, QUEUES, Flag, None, None),
    row(QUEUE_TYPE, QUEUES | STREAM, OneOf(&["classic", "quorum", "stream"], "\"unsupported queue type '{}'\""), None, None),
    row("x-quorum-initial-group-size", QUORUM, Integer(1, i64::MAX), None, None),
    row("x-target-group-size", QUORUM, Integer(1, i64::MAX), Some(("target group size", Higher)), Some(Higher)),
    row(DELIVERY_LIMIT, QUORUM, Integer(i64::MIN, i64::MAX), Some(("delivery limit", Lower)), Some(Lower)),
    row("x-queue-master-locator", CLASSIC, LOCATORS, Some(("master locator", First)), Some(Second)),
    row("x-queue-leader-locator", QUEUES | STREAM, LOCATORS, Some(("queue leader locator value", First)), None),
    row(CONSUMER_TIMEOUT, QUEUES | STREAM, NATURAL, Some(("consumer timeout", Lower)), None),
    row(RETRY_TYPE, QUEUES, OneOf(&["disabled", "all", "failed", "returned"], "expected all, failed, returned or disabled"), Some(("delayed retry type", Second)), Some(Second)),
    row(RETRY_MIN, QUEUES, Integer(1, TEN_YEARS), Some(("delayed retry minimum delay", Lower)), Some(Higher)),
    row(RETRY_MAX, QUEUES, Integer(1, TEN_YEARS), Some(("delayed retry maximum delay", Lower)), Some(Lower)),
    row(DEDUPLICATION, QUEUES, Flag, Some(("deduplication flag", Second)), None),
    row(CACHE_SIZE, QUEUES | EXCHANGE, Count, Some(("cache size", Second)), None),
    row(CACHE_TTL, QUEUES | EXCHANGE, Count, Some(("cache TTL", Second)), None),
    row(CACHE_PERSISTENCE, EXCHANGE, OneOf(&["disk", "memory"], "expected disk or memory"), Some(("cache persistence", Second)), None),
    row(KEY_PROPERTY, QUEUES | EXCHANGE, OneOf(&["message_id"], "expected message_id"), Some(("deduplication property", Second)), None),
    row(ALTERNATE_EXCHANGE, EXCHANGE, Name, Some(("alternate exchange name", First)), None),
    row(MAX_AGE, STREAM, Age, Some(("max age", First)), None),
    row(SEGMENT_BYTES, STREAM, Integer(0, 3_000_000_000), Some(("segment size", First)), None),
    row(FILTER_BYTES, STREAM, Integer(16, 255), Some(("filter size", First)), None),
    row("x-initial-cluster-size", STREAM, Integer(1, i64::MAX), Some(("cluster size", First)), None),
];

const fn row(
    argument: &'static str,
    scope: Scope,
    values: Values,
    policy: Option<(&'static str, Pick)>,
    operator: Option<Pick>,
) -> Setting {
    Setting { argument, scope, values, policy, operator }
}

impl Setting {
    pub(crate) fn of_policy_key(key: &[u8]) -> Option<&'static Self> {
        SETTINGS.iter().find(|it| it.policy.is_some() && it.policy_key().as_bytes() == key)
    }

    /// The de-duplication plugin's keys keep their `x-`.
    pub(crate) fn policy_key(&self) -> &'static str {
        match self.argument {
            DEDUPLICATION | CACHE_SIZE | CACHE_TTL | CACHE_PERSISTENCE | KEY_PROPERTY => {
                self.argument
            }
            other => other.trim_start_matches("x-"),
        }
    }

    /// Whether an object that is configured by `all` may have this setting. RabbitMQ's classic
    /// queues have no delivery limit, but one that retries needs an end.
    pub(crate) fn fits(&self, scope: Scope, all: Table<'_>) -> bool {
        let retries = || all.get(RETRY_TYPE).or(all.get(&RETRY_TYPE[2..])).is_some();
        self.scope & scope != 0
            || (self.argument == DELIVERY_LIMIT && scope == CLASSIC && retries())
    }

    /// Gives RabbitMQ's reason if the value is wrong.
    pub(crate) fn check(&self, value: Value<'_>) -> Result<(), String> {
        match (self.values, value) {
            (Integer(least, most), _) => Err(match integer(value)? {
                number if (least..=most).contains(&number) => return Ok(()),
                number if self.argument == "x-queue-version" => {
                    format!("\"unsupported queue version '{number}'\"")
                }
                0 => "{value_zero,0}".into(),
                number if number < 0 => format!("{{value_negative,{number}}}"),
                number if number < least => format!("{{value_too_small,{number}}}"),
                number if most == 255 => format!("{{max_value_exceeded,{number}}}"),
                number => format!("{{value_too_large,{number}}}"),
            }),
            (Count, _) if deduplication::positive(value).is_some() => Ok(()),
            (Count, _) => Err("expected an integer greater than 0".into()),
            (Age, _) if value.as_str().and_then(stream::parse_age).is_some() => Ok(()),
            (Age, Value::Text(_)) => Err("invalid_max_age".into()),
            (Flag, Value::Bool(_)) => Ok(()),
            (Name, Value::Text(name)) if name.len() <= 255 && value.as_str().is_some() => Ok(()),
            (Name, Value::Text(_)) => Err("expected at most 255 bytes of UTF-8".into()),
            (OneOf(choices, _), _) if value.as_str().is_some_and(|it| choices.contains(&it)) => {
                Ok(())
            }
            (OneOf(_, reason), Value::Text(_)) => Err(reason.replace("{}", &value.to_string())),
            _ => Err(format!("{{unacceptable_type,{}}}", value.type_name())),
        }
    }
}

pub(crate) fn integer(value: Value<'_>) -> Result<i64, String> {
    value.as_integer().ok_or_else(|| format!("\"expected integer, got {}\"", value.type_name()))
}

impl Pick {
    pub(crate) fn of<'a>(
        self,
        first: Option<Value<'a>>,
        second: Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        let (Some(first), Some(second)) = (first, second) else { return first.or(second) };
        let rank = |value: Value<'_>| value.as_integer().map(i64::cast_unsigned);
        Some(match self {
            First => first,
            Lower if rank(first) <= rank(second) => first,
            Higher if rank(first) >= rank(second) => first,
            _ => second,
        })
    }
}

/// The settings that hold for an object, under the names of their arguments.
pub(crate) fn combine(scope: Scope, arguments: Table<'_>, policy: Table<'_>) -> TableBuf {
    let mut combined = TableBuf::default();
    for setting in SETTINGS {
        let pick = match setting.policy {
            Some(_) if setting.argument == OVERFLOW && scope == QUORUM => Second,
            Some(_) if scope == STREAM && setting.argument != CONSUMER_TIMEOUT => Second,
            Some((_, pick)) => pick,
            None => First,
        };
        if let Some(value) =
            pick.of(arguments.get(setting.argument), policy.get(setting.policy_key()))
        {
            combined.push(setting.argument, value);
        }
    }
    combined
}

/// Checks that the settings for retries agree, and names the one at fault.
pub(crate) fn check_retry(settings: Table<'_>) -> Result<(), (&'static str, String)> {
    let number = |name| settings.get(name).and_then(Value::as_integer);
    let kind = settings.get(RETRY_TYPE).filter(|kind| *kind != "disabled".into());
    match (kind, number(RETRY_MIN), number(RETRY_MAX)) {
        (Some(kind), None, _) => Err((
            RETRY_MIN,
            format!("delayed-retry-min is required when delayed-retry-type is {kind}"),
        )),
        (_, Some(min), Some(max)) if max < min => Err((
            RETRY_MAX,
            format!("delayed-retry-max ({max}) must not be smaller than delayed-retry-min ({min})"),
        )),
        _ => Ok(()),
    }
}
