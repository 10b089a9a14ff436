//! The verbs, as they are typed and as they travel to the node.

use serde::{Deserialize, Serialize};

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
    AddVhost { name: String },
    /// Lists the queues of a vhost
    ListQueues {
        #[command(flatten)]
        scope: Scope,
        #[arg(default_values = ["name", "messages"], value_delimiter = ',')]
        columns: Vec<String>,
    },
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct Scope {
    /// The vhost
    #[arg(short = 'p', long, default_value = "/")]
    pub vhost: String,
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
            Self::AddVhost { name } => format!("Adding vhost \"{name}\""),
            Self::ListQueues { scope, .. } => format!("Listing queues for vhost {}", scope.vhost),
        })
    }
}
