//! The exchange types, and the plugins of RabbitMQ's that they go by.

use warren_config::Config;
use warren_message::table::{Table, Value};

use super::consistent_hash::ConsistentHash;
use super::random::Random;
use super::{ExchangeSpec, Router, direct, fanout, headers, history, topic};
use crate::arguments::{CACHE_PERSISTENCE, CACHE_SIZE, CACHE_TTL, KEY_PROPERTY};
use crate::deduplication::positive;
use crate::events::EVENT_PLUGIN;

pub(super) const DELAYED: &str = "x-delayed-message";
pub(super) const DEDUPLICATING: &str = "x-message-deduplication";
pub(super) const RECENT_HISTORY: &str = "x-recent-history";
const LOCAL_RANDOM: &str = "x-local-random";
const DELAYED_TYPE: &str = "x-delayed-type";

struct Kind {
    name: &'static str,
    plugin: Option<&'static str>,
    /// Makes a router, or says why the exchange's arguments are wrong.
    router: fn(Table<'_>) -> Result<Box<dyn Router>, String>,
}

const KINDS: &[Kind] = &[
    Kind { name: "direct", plugin: None, router: |_| Ok(Box::<direct::Direct>::default()) },
    Kind { name: "fanout", plugin: None, router: |_| Ok(Box::new(fanout::Fanout)) },
    Kind { name: "headers", plugin: None, router: |_| Ok(Box::<headers::Headers>::default()) },
    Kind { name: "topic", plugin: None, router: |_| Ok(Box::<topic::Topic>::default()) },
    Kind { name: LOCAL_RANDOM, plugin: None, router: |_| Ok(Box::new(Random::local())) },
    Kind {
        name: "x-random",
        plugin: Some("rabbitmq_random_exchange"),
        router: |_| Ok(Box::<Random>::default()),
    },
    Kind {
        name: "x-consistent-hash",
        plugin: Some("rabbitmq_consistent_hash_exchange"),
        router: |arguments| Ok(Box::new(ConsistentHash::new(arguments)?)),
    },
    Kind {
        name: RECENT_HISTORY,
        plugin: Some("rabbitmq_recent_history_exchange"),
        router: |arguments| history::length(arguments).map(|_| Box::new(fanout::Fanout) as _),
    },
    Kind { name: DELAYED, plugin: Some("rabbitmq_delayed_message_exchange"), router: delayed },
    Kind {
        name: DEDUPLICATING,
        plugin: Some("rabbitmq_message_deduplication"),
        router: deduplicating,
    },
];

/// The names of the plugins that are part of the core.
pub fn exchange_plugins() -> impl Iterator<Item = &'static str> {
    KINDS.iter().filter_map(|kind| kind.plugin).chain([EVENT_PLUGIN])
}

pub(super) fn router(kind: &str, arguments: Table<'_>) -> Result<Box<dyn Router>, String> {
    (find(kind)?.router)(arguments)
}

/// Refuses a type that is switched off. Exchanges that exist keep working.
pub(crate) fn check_enabled(spec: &ExchangeSpec, config: &Config) -> Result<(), String> {
    let inner = spec.arguments.as_table().get(DELAYED_TYPE).filter(|_| &*spec.kind == DELAYED);
    [&*spec.kind].into_iter().chain(inner.and_then(Value::as_str)).try_for_each(|kind| {
        match (find(kind)?.plugin, &config.enabled_plugins) {
            (Some(plugin), Some(enabled)) if !enabled.iter().any(|name| name == plugin) => {
                Err(unknown(kind))
            }
            _ if kind == LOCAL_RANDOM && !config.local_random_enabled => {
                Err(format!("{kind} exchange is disabled by configuration"))
            }
            _ => Ok(()),
        }
    })
}

fn find(name: &str) -> Result<&'static Kind, String> {
    KINDS.iter().find(|kind| kind.name == name).ok_or_else(|| unknown(name))
}

fn unknown(name: &str) -> String {
    format!("unknown exchange type '{name}'")
}

fn delayed(arguments: Table<'_>) -> Result<Box<dyn Router>, String> {
    match arguments.get(DELAYED_TYPE).and_then(Value::as_str) {
        None => {
            Err(format!("Invalid argument, '{DELAYED_TYPE}' must be an existing exchange type"))
        }
        Some(kind @ (DELAYED | DEDUPLICATING | RECENT_HISTORY)) => {
            Err(format!("Invalid argument, '{kind}' can't be used for '{DELAYED_TYPE}'"))
        }
        Some(kind) => router(kind, arguments),
    }
}

fn deduplicating(arguments: Table<'_>) -> Result<Box<dyn Router>, String> {
    let is_one_of = |name, choices: &[&str]| {
        arguments
            .get(name)
            .is_none_or(|value| value.as_str().is_some_and(|it| choices.contains(&it)))
    };
    Err(if arguments.get(CACHE_SIZE).and_then(positive).is_none() {
        format!("Missing or invalid argument, '{CACHE_SIZE}' must be an integer greater than 0")
    } else if arguments.get(CACHE_TTL).is_some_and(|ttl| positive(ttl).is_none()) {
        format!("Invalid argument, '{CACHE_TTL}' must be an integer greater than 0")
    } else if !is_one_of(CACHE_PERSISTENCE, &["disk", "memory"]) {
        format!("Invalid argument, '{CACHE_PERSISTENCE}' must be either 'disk' or 'memory'")
    } else if !is_one_of(KEY_PROPERTY, &["message_id"]) {
        format!("Invalid argument, '{KEY_PROPERTY}' must be 'message_id'")
    } else {
        return Ok(Box::new(fanout::Fanout));
    })
}
