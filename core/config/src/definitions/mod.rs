//! RabbitMQ's definitions files: vhosts, users, permissions, policies and topology, as JSON.
//!
//! The serde derives here are warren's own form, which carries definitions between its
//! processes. RabbitMQ's form is read by [`Definitions::load`] and [`Definitions::parse`].

mod object;
mod read;
mod rules;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::access::HIDDEN;
use crate::{HashAlgorithm, Limits, Policy, QueueType};

/// Objects to create. They may refer to objects that exist already, so references are unchecked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definitions {
    /// Virtual hosts.
    pub vhosts: Vec<Vhost>,
    /// Users.
    pub users: Vec<User>,
    /// Users' rights in vhosts.
    pub permissions: Vec<Permission>,
    /// Users' rights to routing keys on topic exchanges.
    pub topic_permissions: Vec<TopicPermission>,
    /// Policies and operator policies.
    pub policies: Vec<VhostPolicy>,
    /// Limits by vhost, with no vhost twice.
    pub vhost_limits: Vec<(String, Limits)>,
    /// The global parameters that take effect, by name.
    pub global_parameters: Vec<(String, Value)>,
    /// Exchanges.
    pub exchanges: Vec<Exchange>,
    /// Queues.
    pub queues: Vec<Queue>,
    /// Bindings.
    pub bindings: Vec<Binding>,
    /// One line for each thing that was read and has no effect, for the caller to log.
    pub warnings: Vec<String>,
}

/// A virtual host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vhost {
    /// Its name.
    pub name: String,
    /// Its labels and defaults.
    pub metadata: VhostMetadata,
}

/// A vhost's labels and defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostMetadata {
    /// What it is for.
    pub description: String,
    /// Free-form tags.
    pub tags: Vec<String>,
    /// The type of a queue that names none; `None` leaves it to the node.
    pub default_queue_type: Option<QueueType>,
}

/// A policy, and where it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostPolicy {
    /// Its vhost.
    pub vhost: String,
    /// Whether it is an operator policy.
    pub is_operator: bool,
    /// The policy.
    pub policy: Policy,
}

/// A user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// The login name.
    pub name: String,
    /// What the user logs in with.
    pub secret: Secret,
    /// Tags, such as `administrator`.
    pub tags: Vec<String>,
    /// How many connections and channels the user may have.
    pub limits: Limits,
}

/// What a user logs in with. Its `Debug` output holds neither password nor hash.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Secret {
    /// A salted hash.
    Hash {
        /// Four bytes of salt, then the digest of salt and password.
        bytes: Vec<u8>,
        /// The digest.
        algorithm: HashAlgorithm,
    },
    /// A password in the clear.
    Password(String),
    /// The user cannot log in with a password.
    None,
}

/// A user's rights in one vhost, as regular expressions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    /// Whose rights they are.
    pub user: String,
    /// Where they hold.
    pub vhost: String,
    /// The names that the user may configure.
    pub configure: String,
    /// The names that the user may write to.
    pub write: String,
    /// The names that the user may read from.
    pub read: String,
}

/// A user's rights on one topic exchange, as regular expressions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicPermission {
    /// Whose rights they are.
    pub user: String,
    /// The exchange's vhost.
    pub vhost: String,
    /// The exchange.
    pub exchange: String,
    /// The routing keys that the user may publish with.
    pub write: String,
    /// The routing keys that the user may bind with.
    pub read: String,
}

/// An exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    /// Its vhost.
    pub vhost: String,
    /// Its name.
    pub name: String,
    /// Its type, such as `topic`.
    pub kind: String,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes with its last binding.
    pub auto_delete: bool,
    /// Whether clients are barred from publishing to it.
    pub internal: bool,
    /// Its optional arguments.
    pub arguments: Map<String, Value>,
}

/// A queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    /// Its vhost.
    pub vhost: String,
    /// Its name.
    pub name: String,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes with its last consumer.
    pub auto_delete: bool,
    /// Its optional arguments.
    pub arguments: Map<String, Value>,
}

/// A binding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// Its vhost.
    pub vhost: String,
    /// The exchange that messages come from.
    pub source: String,
    /// The queue or exchange that they go to.
    pub destination: String,
    /// Which of the two the destination is.
    pub destination_type: DestinationType,
    /// The binding key.
    pub routing_key: String,
    /// Its optional arguments.
    pub arguments: Map<String, Value>,
}

/// What a binding leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DestinationType {
    /// A queue.
    Queue,
    /// Another exchange.
    Exchange,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hash { algorithm, .. } => {
                f.debug_struct("Hash").field("algorithm", algorithm).finish_non_exhaustive()
            }
            Self::Password(_) => f.debug_tuple("Password").field(&HIDDEN).finish(),
            Self::None => f.write_str("None"),
        }
    }
}
