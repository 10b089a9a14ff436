//! Policies as they are written. What their keys mean is the broker's business.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text;

/// Settings for the queues or exchanges whose names match a pattern.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Its name.
    pub name: String,
    /// A regular expression for the names that it applies to.
    pub pattern: String,
    /// The kind of object that it applies to.
    pub apply_to: ApplyTo,
    /// Of the policies that match, the one with the highest priority applies.
    pub priority: i64,
    /// Its keys and values, unchecked.
    pub definition: Map<String, Value>,
}

/// The kind of object that a policy applies to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplyTo {
    /// Exchanges and queues.
    #[default]
    All,
    /// Exchanges.
    Exchanges,
    /// Queues of every type.
    Queues,
    /// Classic queues.
    ClassicQueues,
    /// Quorum queues.
    QuorumQueues,
    /// Streams.
    Streams,
}

/// An operator policy that a new vhost starts with, if its name matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultPolicy {
    /// A regular expression for the vhost's name.
    pub vhost_pattern: String,
    /// The policy.
    pub policy: Policy,
}

impl ApplyTo {
    /// Its name in `apply-to`.
    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Exchanges => "exchanges",
            Self::Queues => "queues",
            Self::ClassicQueues => "classic_queues",
            Self::QuorumQueues => "quorum_queues",
            Self::Streams => "streams",
        }
    }
}

impl FromStr for ApplyTo {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        use ApplyTo::{All, ClassicQueues, Exchanges, Queues, QuorumQueues, Streams};
        let kinds = [All, Exchanges, Queues, ClassicQueues, QuorumQueues, Streams];
        text::choose(name, &kinds.map(|kind| (kind.name(), kind)))
    }
}
