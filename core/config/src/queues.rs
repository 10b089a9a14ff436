//! Queue types, and the settings that hold for every queue.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::GIB;

/// The settings that hold for every queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queues {
    /// The type of a queue that names none, in a vhost that names none.
    pub default_type: QueueType,
    /// Whether a quorum queue may be redeclared as classic.
    pub relaxed_quorum_checks: bool,
    /// Whether classic queues may be declared.
    pub classic_enabled: bool,
    /// Whether quorum queues may be declared.
    pub quorum_enabled: bool,
    /// Whether streams may be declared.
    pub stream_enabled: bool,
    /// Whether a dead letter with nowhere to go is parked, rather than dropped.
    pub parking: bool,
    /// The most that one vhost parks.
    pub parked_max_bytes: u64,
    /// The most that one queue holds of dead letters that their target has not taken.
    pub dead_letter_max_bytes: u64,
}

/// A type of queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueType {
    /// Kept on one node.
    #[default]
    Classic,
    /// Kept by a group of replicas.
    Quorum,
    /// A log, which reading leaves as it is.
    Stream,
}

impl QueueType {
    /// Its name in `x-queue-type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }
}

impl FromStr for QueueType {
    type Err = String;

    /// Reads a type's name, or that of its module in RabbitMQ.
    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "classic" | "rabbit_classic_queue" => Ok(Self::Classic),
            "quorum" | "rabbit_quorum_queue" => Ok(Self::Quorum),
            "stream" | "rabbit_stream_queue" => Ok(Self::Stream),
            _ => Err("expected classic, quorum or stream".into()),
        }
    }
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            default_type: QueueType::default(),
            relaxed_quorum_checks: false,
            classic_enabled: true,
            quorum_enabled: true,
            stream_enabled: true,
            parking: true,
            parked_max_bytes: GIB as u64,
            dead_letter_max_bytes: GIB as u64,
        }
    }
}
