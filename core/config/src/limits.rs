//! How many of each thing a node, a vhost or a user may have. `None` is no limit.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const CONNECTIONS: &str = "max-connections";
const QUEUES: &str = "max-queues";
const CHANNELS: &str = "max-channels";

/// The limits of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeLimits {
    /// Connections.
    pub connections: Option<u64>,
    /// Channels, over all connections.
    pub channels: Option<u64>,
    /// Consumers on one channel.
    pub consumers_per_channel: Option<u64>,
    /// Queues, over all vhosts.
    pub queues: Option<u64>,
    /// Exchanges, over all vhosts.
    pub exchanges: Option<u64>,
    /// Vhosts.
    pub vhosts: Option<u64>,
}

/// The limits of a vhost or of a user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Connections.
    pub connections: Option<u64>,
    /// A vhost's queues.
    pub queues: Option<u64>,
    /// A user's channels, over all connections.
    pub channels: Option<u64>,
}

/// The limits that a new vhost starts with, if this is the first pattern to match its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VhostDefault {
    /// A regular expression for the vhost's name.
    pub pattern: String,
    /// Its limits.
    pub limits: Limits,
}

impl Limits {
    /// Reads `max-connections` and `max-queues`. A negative number is no limit.
    pub fn of_vhost(json: &Map<String, Value>) -> Result<Self, String> {
        let [connections, queues] = read(json, [CONNECTIONS, QUEUES])?;
        Ok(Self { connections, queues, channels: None })
    }

    /// Reads `max-connections` and `max-channels`. A negative number is no limit.
    pub fn of_user(json: &Map<String, Value>) -> Result<Self, String> {
        let [connections, channels] = read(json, [CONNECTIONS, CHANNELS])?;
        Ok(Self { connections, queues: None, channels })
    }

    /// The limits that are set, under RabbitMQ's names.
    pub fn to_json(&self) -> Map<String, Value> {
        [(CHANNELS, self.channels), (CONNECTIONS, self.connections), (QUEUES, self.queues)]
            .into_iter()
            .filter_map(|(key, limit)| Some((key.into(), limit?.into())))
            .collect()
    }
}

fn read(json: &Map<String, Value>, keys: [&str; 2]) -> Result<[Option<u64>; 2], String> {
    let mut limits = [None; 2];
    for (key, value) in json {
        let index = keys
            .iter()
            .position(|known| known == key)
            .ok_or_else(|| format!("unknown limit {key:?}; expected {}", keys.join(" or ")))?;
        if !(value.is_u64() || value.is_i64()) {
            return Err(format!("{key} should be a number, and a whole one"));
        }
        limits[index] = value.as_u64();
    }
    Ok(limits)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn zero_is_a_limit_and_a_negative_number_is_none() {
        let json = json!({"max-connections": -1, "max-channels": 0});
        let limits = Limits::of_user(json.as_object().unwrap()).unwrap();
        assert_eq!(limits, Limits { channels: Some(0), ..Limits::default() });
        assert_eq!(Value::from(limits.to_json()), json!({"max-channels": 0}));
    }

    #[test]
    fn an_unknown_key_or_a_wrong_type_is_named() {
        for (key, value) in [(CHANNELS, json!(1)), (QUEUES, json!("1")), (QUEUES, json!(1.5))] {
            let problem = Limits::of_vhost(&Map::from_iter([(key.into(), value)])).unwrap_err();
            assert!(problem.contains(key), "{problem}");
        }
    }
}
