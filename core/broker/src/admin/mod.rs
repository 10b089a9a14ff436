//! The one set of administrative operations, which every tool calls. They need no login: the
//! caller's transport has already decided who may ask.

mod definitions;
mod json;

use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use warren_config::Permissions;

use crate::access::{PasswordHash, UserSpec};
use crate::metadata::Command;
use crate::queue::Queue;
use crate::{Broker, QueueKind, RABBITMQ_VERSION, Result, VERSION};

/// A node at a glance.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Status {
    pub node: String,
    pub version: String,
    pub rabbitmq_version: String,
    pub uptime_seconds: u64,
    pub config_files: Vec<String>,
    pub connections: u64,
    pub vhosts: usize,
    pub queues: usize,
    pub message_cache_bytes: usize,
    pub message_cache_limit_bytes: usize,
    pub sync_before_confirm: bool,
    /// Messages that were let go undelivered, by reason.
    pub dropped: Vec<(String, u64)>,
}

/// A queue as listings show it, with RabbitMQ's names for the columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct QueueInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub exclusive: bool,
    pub arguments: serde_json::Map<String, serde_json::Value>,
    pub messages: u64,
    pub messages_ready: u64,
    pub messages_unacknowledged: u64,
    pub message_bytes_ready: u64,
    pub consumers: usize,
    pub memory: usize,
}

/// The operations, on one broker.
#[derive(Clone, Copy)]
pub struct Admin<'a>(&'a Broker);

impl Broker {
    /// The administrative operations.
    pub fn admin(&self) -> Admin<'_> {
        Admin(self)
    }
}

impl Admin<'_> {
    /// Describes the node.
    pub fn status(self) -> Status {
        let Broker { config, services, .. } = self.0;
        let closed = self.0.sessions_closed.load(Ordering::Relaxed);
        let vhosts: Vec<_> = self.0.vhosts.read().values().cloned().collect();
        Status {
            node: config.node_name.clone(),
            version: VERSION.into(),
            rabbitmq_version: RABBITMQ_VERSION.into(),
            uptime_seconds: self.0.now_ms().saturating_sub(self.0.started_at_ms) / 1000,
            config_files: config.files.iter().map(|path| path.display().to_string()).collect(),
            connections: self.0.sessions_opened.load(Ordering::Relaxed).saturating_sub(closed),
            vhosts: vhosts.len(),
            queues: vhosts.iter().map(|vhost| vhost.queues.read().len()).sum(),
            message_cache_bytes: services.cache.used_bytes(),
            message_cache_limit_bytes: config.storage.message_cache_bytes,
            sync_before_confirm: config.storage.sync_before_confirm,
            dropped: services
                .drops
                .totals()
                .map(|(reason, count)| (reason.into(), count))
                .collect(),
        }
    }

    /// Creates a vhost, unless it exists.
    pub async fn add_vhost(self, name: &str) -> Result<()> {
        self.0.execute(Command::AddVhost { name: name.into() }).await.map(drop)
    }

    /// Creates a user with no permissions, and fails if it exists.
    pub async fn add_user(self, name: &str, password: &str) -> Result<()> {
        let password = Some(PasswordHash::new(self.0.config.access.password_hashing, password));
        let user = UserSpec { name: name.into(), password, tags: Vec::new() };
        self.0.execute(Command::PutUser { user, replace: false }).await.map(drop)
    }

    /// Replaces a user's permissions in a vhost. Open connections are held to them at once.
    pub async fn set_permissions(
        self,
        user: &str,
        vhost: &str,
        permissions: Permissions,
    ) -> Result<()> {
        let command =
            Command::SetPermissions { user: user.into(), vhost: vhost.into(), permissions };
        self.0.execute(command).await.map(drop)
    }

    /// The queues of a vhost, by name. Each is locked only for as long as it takes to count.
    pub fn list_queues(self, vhost: &str) -> Result<Vec<QueueInfo>> {
        let queues: Vec<_> = self.0.vhost(vhost)?.queues.read().values().cloned().collect();
        let mut rows: Vec<_> = queues.iter().map(|queue| describe(queue)).collect();
        rows.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }
}

fn describe(queue: &Queue) -> QueueInfo {
    let (spec, counts) = (&queue.spec, queue.counts());
    let kind = match spec.kind {
        QueueKind::Classic => "classic",
        QueueKind::Sink => "rabbit_mqtt_qos0_queue",
    };
    QueueInfo {
        name: spec.name.to_string(),
        kind: kind.into(),
        state: "running".into(),
        durable: spec.durable && !spec.exclusive,
        auto_delete: spec.auto_delete,
        exclusive: spec.exclusive,
        arguments: json::from_table(spec.arguments.as_table()),
        messages: counts.ready + counts.unsettled,
        messages_ready: counts.ready,
        messages_unacknowledged: counts.unsettled,
        message_bytes_ready: counts.ready_body_bytes,
        consumers: counts.consumers,
        memory: counts.memory_bytes,
    }
}
