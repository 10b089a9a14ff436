//! The verbs, as they are typed and as they travel to the node.

use clap::builder::PossibleValuesParser;
use serde::{Deserialize, Serialize};
use warren_config::QueueType;

#[derive(clap::Subcommand, Serialize, Deserialize)]
#[command(rename_all = "snake_case")]
pub enum Verb {
    /// Describes the node
    Status,
    /// Creates a user with no permissions
    AddUser {
        username: String,
        #[arg(allow_hyphen_values = true)]
        password: String,
    },
    /// Replaces a user's tags
    SetUserTags { username: String, tags: Vec<String> },
    /// Sets the names that a user may configure, write to and read from, as regular expressions
    SetPermissions {
        #[command(flatten)]
        scope: Scope,
        username: String,
        configure: String,
        write: String,
        read: String,
    },
    /// Creates a vhost, unless it exists
    AddVhost(VhostChange),
    /// Changes a vhost's description, tags or default queue type
    UpdateVhostMetadata(VhostChange),
    /// Lists the vhosts
    ListVhosts {
        #[arg(default_value = "name", value_delimiter = ',')]
        columns: Vec<String>,
    },
    /// Lists the queues of a vhost
    ListQueues {
        #[command(flatten)]
        scope: Scope,
        #[arg(default_values = ["name", "messages"], value_delimiter = ',')]
        columns: Vec<String>,
    },
    /// Removes the messages that wait in a queue
    PurgeQueue {
        #[command(flatten)]
        scope: Scope,
        queue: String,
    },
    /// Creates or replaces a policy
    SetPolicy(PolicyChange),
    /// Creates or replaces an operator policy, which bounds what policies and arguments may set
    SetOperatorPolicy(PolicyChange),
    /// Removes a policy
    ClearPolicy(PolicyName),
    /// Removes an operator policy
    ClearOperatorPolicy(PolicyName),
    /// Lists a vhost's policies
    ListPolicies(Scope),
    /// Lists a vhost's operator policies
    ListOperatorPolicies(Scope),
    /// Replaces a vhost's limits, given as JSON: max-connections, max-queues
    SetVhostLimits {
        #[command(flatten)]
        scope: Scope,
        definition: String,
    },
    /// Lifts a vhost's limits
    ClearVhostLimits(Scope),
    /// Lists the limits of one vhost, or of all
    ListVhostLimits {
        #[command(flatten)]
        scope: Scope,
        #[arg(long)]
        global: bool,
    },
    /// Changes a user's limits, given as JSON: max-connections, max-channels
    SetUserLimits { username: String, definition: String },
    /// Lifts one of a user's limits, or all
    ClearUserLimits {
        username: String,
        #[arg(value_parser = PossibleValuesParser::new(["max-connections", "max-channels", "all"]))]
        limit: String,
    },
    /// Lists the limits of one user, or of all
    ListUserLimits {
        #[arg(long, default_value = "guest")]
        user: String,
        #[arg(long)]
        global: bool,
    },
    /// Sets the keys that a user may publish with and bind by on a topic exchange
    SetTopicPermissions {
        #[command(flatten)]
        scope: Scope,
        username: String,
        exchange: String,
        write: String,
        read: String,
    },
    /// Lifts a user's topic permissions on one exchange, or on all
    ClearTopicPermissions {
        #[command(flatten)]
        scope: Scope,
        username: String,
        exchange: Option<String>,
    },
    /// Lists the topic permissions in a vhost
    ListTopicPermissions(Scope),
    /// Lists a user's topic permissions
    ListUserTopicPermissions { username: String },
    /// Sets the memory alarm's threshold until the next restart: FRACTION, or absolute SIZE
    SetVmMemoryHighWatermark {
        #[arg(required = true, num_args = 1..=2)]
        threshold: Vec<String>,
    },
    /// Sets the disk alarm's threshold until the next restart: SIZE, or mem_relative FRACTION
    SetDiskFreeLimit {
        #[arg(required = true, num_args = 1..=2)]
        threshold: Vec<String>,
    },
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct Scope {
    /// The vhost
    #[arg(short = 'p', long, default_value = "/")]
    pub vhost: String,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct VhostChange {
    pub name: String,
    #[arg(long)]
    pub description: Option<String>,
    #[arg(long, value_delimiter = ',')]
    pub tags: Option<Vec<String>>,
    /// classic or quorum
    #[arg(long)]
    pub default_queue_type: Option<QueueType>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct PolicyName {
    #[command(flatten)]
    pub scope: Scope,
    pub name: String,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct PolicyChange {
    #[command(flatten)]
    pub of: PolicyName,
    /// A regular expression for the names that it applies to
    pub pattern: String,
    /// Its settings, as JSON
    pub definition: String,
    /// Of the policies that match, the highest applies
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    pub priority: i64,
    /// all, exchanges, queues, classic_queues, quorum_queues or streams
    #[arg(long, default_value = "all")]
    pub apply_to: String,
}

impl Verb {
    /// What rabbitmqctl says before it acts.
    pub fn banner(&self) -> Option<String> {
        Some(match self {
            Self::Status => return None,
            Self::AddUser { username, .. } => format!("Adding user \"{username}\""),
            Self::SetPermissions { scope: Scope { vhost }, username, .. } => {
                format!("Setting permissions for user \"{username}\" in vhost \"{vhost}\"")
            }
            Self::SetUserTags { username, tags } => {
                format!("Setting tags for user \"{username}\" to [{}]", tags.join(", "))
            }
            Self::AddVhost(it) => format!("Adding vhost \"{}\"", it.name),
            Self::UpdateVhostMetadata(it) => format!("Updating metadata of vhost \"{}\"", it.name),
            Self::ListVhosts { .. } => "Listing vhosts".into(),
            Self::ListQueues { scope, .. } => format!("Listing queues for vhost {}", scope.vhost),
            Self::PurgeQueue { scope, queue } => {
                format!("Purging queue '{queue}' in vhost '{}'", scope.vhost)
            }
            Self::SetPolicy(it) => it.banner("policy"),
            Self::SetOperatorPolicy(it) => it.banner("operator policy override"),
            Self::ClearPolicy(it) => format!("Clearing policy \"{}\" on {}", it.name, it.scope),
            Self::ClearOperatorPolicy(it) => {
                format!("Clearing operator policy \"{}\" on {}", it.name, it.scope)
            }
            Self::ListPolicies(scope) => format!("Listing policies for {scope}"),
            Self::ListOperatorPolicies(scope) => {
                format!("Listing operator policy overrides for {scope}")
            }
            Self::SetVhostLimits { scope, definition } => {
                format!("Setting vhost limits to \"{definition}\" for {scope}")
            }
            Self::ClearVhostLimits(scope) => format!("Clearing {scope} limits"),
            Self::ListVhostLimits { global: true, .. } => "Listing limits for all vhosts".into(),
            Self::ListVhostLimits { scope, .. } => format!("Listing limits for {scope}"),
            Self::SetUserLimits { username, definition } => {
                format!("Setting user limits to \"{definition}\" for user \"{username}\"")
            }
            Self::ClearUserLimits { username, limit } if limit == "all" => {
                format!("Clearing all limits for user \"{username}\"")
            }
            Self::ClearUserLimits { username, limit } => {
                format!("Clearing \"{limit}\" limit for user \"{username}\"")
            }
            Self::ListUserLimits { global: true, .. } => "Listing limits for all users".into(),
            Self::ListUserLimits { user, .. } => format!("Listing limits for user \"{user}\""),
            Self::SetTopicPermissions { scope, username, exchange, .. } => {
                format!(
                    "Setting topic permissions on \"{exchange}\" for user \"{username}\" in {scope}"
                )
            }
            Self::ClearTopicPermissions { scope, username, exchange } => {
                let on = exchange.as_ref().map(|it| format!("on \"{it}\" ")).unwrap_or_default();
                format!("Clearing topic permissions {on}for user \"{username}\" in {scope}")
            }
            Self::ListTopicPermissions(scope) => format!("Listing topic permissions for {scope}"),
            Self::ListUserTopicPermissions { username } => {
                format!("Listing topic permissions for user \"{username}\"")
            }
            Self::SetVmMemoryHighWatermark { threshold } => {
                format!("Setting memory threshold to {}", threshold.join(" "))
            }
            Self::SetDiskFreeLimit { threshold } => {
                format!("Setting disk free limit to {}", threshold.join(" "))
            }
        })
    }
}

impl PolicyChange {
    fn banner(&self, what: &str) -> String {
        let Self { of: PolicyName { scope, name }, pattern, definition, priority, .. } = self;
        format!(
            "Setting {what} \"{name}\" for pattern \"{pattern}\" to \"{definition}\" with priority \"{priority}\" for {scope}"
        )
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "vhost \"{}\"", self.vhost)
    }
}
