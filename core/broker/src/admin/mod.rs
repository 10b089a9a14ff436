//! The one set of administrative operations, which every tool calls. They need no login: the
//! caller's transport has already decided who may ask.

mod definitions;
mod json;
mod rules;

use serde::{Deserialize, Serialize};
use warren_config::{Permissions, VhostMetadata};

use crate::access::{PasswordHash, UserSpec};
use crate::metadata::Command;
use crate::queue::Queue;
use crate::session::is_reply_name;
use crate::{Broker, QueueKind, RABBITMQ_VERSION, Result, VERSION, alarms};
pub use rules::PolicyKind;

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
    pub memory_bytes: u64,
    pub memory_watermark_bytes: u64,
    pub has_memory_alarm: bool,
    pub disk_free_bytes: Option<u64>,
    pub disk_free_limit_bytes: u64,
    pub has_disk_alarm: bool,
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
    pub policy: Option<String>,
    pub operator_policy: Option<String>,
    pub effective_policy_definition: serde_json::Map<String, serde_json::Value>,
    pub messages: u64,
    pub messages_ready: u64,
    pub messages_unacknowledged: u64,
    /// Waiting for a retry.
    pub messages_delayed: u64,
    /// Dead letters that no queue has taken yet.
    pub messages_dlx: u64,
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
        let (vhosts, alarms) = (self.0.all_vhosts(), self.0.alarms.state.lock().clone());
        Status {
            node: config.node_name.clone(),
            version: VERSION.into(),
            rabbitmq_version: RABBITMQ_VERSION.into(),
            uptime_seconds: self.0.now_ms().saturating_sub(self.0.started_at_ms) / 1000,
            config_files: config.files.iter().map(|path| path.display().to_string()).collect(),
            connections: self.0.connections.get(),
            vhosts: vhosts.len(),
            queues: vhosts.iter().map(|vhost| vhost.queues.read().len()).sum(),
            message_cache_bytes: services.cache.used_bytes(),
            message_cache_limit_bytes: config.storage.message_cache_bytes,
            sync_before_confirm: config.storage.sync_before_confirm,
            memory_bytes: alarms::resident_bytes(),
            memory_watermark_bytes: alarms.bytes(alarms.thresholds.memory_watermark),
            has_memory_alarm: alarms.is_low_on_memory,
            disk_free_bytes: services.store.free_bytes().ok(),
            disk_free_limit_bytes: alarms.bytes(alarms.thresholds.disk_free_limit),
            has_disk_alarm: alarms.is_low_on_disk,
            dropped: services
                .drops
                .totals()
                .map(|(reason, count)| (reason.into(), count))
                .collect(),
        }
    }

    /// Creates a vhost, or replaces its metadata.
    pub async fn put_vhost(self, name: &str, metadata: VhostMetadata) -> Result<()> {
        self.0.execute_all(self.0.put_vhost(name, metadata)).await
    }

    /// One vhost's metadata.
    pub fn vhost_metadata(self, name: &str) -> Result<VhostMetadata> {
        Ok(self.0.vhost(name)?.rules.read().metadata.clone())
    }

    /// The names of the vhosts, in order.
    pub fn list_vhosts(self) -> Vec<String> {
        let mut names: Vec<_> = self.0.all_vhosts().iter().map(|it| it.name.to_string()).collect();
        names.sort_unstable();
        names
    }

    /// The names of the users, in order.
    pub fn list_users(self) -> Vec<String> {
        let mut names = self.0.access.read_all(|user| user.spec.name.to_string());
        names.sort_unstable();
        names
    }

    /// Replaces a user's tags.
    pub async fn set_user_tags(self, user: &str, tags: Vec<String>) -> Result<()> {
        self.execute(Command::SetUserTags { user: user.into(), tags }).await
    }

    /// Creates a user with no permissions, and fails if it exists.
    pub async fn add_user(self, name: &str, password: &str) -> Result<()> {
        let password = Some(PasswordHash::new(self.0.config.access.password_hashing, password));
        let user = UserSpec { name: name.into(), password, tags: Vec::new() };
        self.execute(Command::PutUser { user, replace: false }).await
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
        self.execute(command).await
    }

    /// The queues of a vhost, by name. Each is locked only for as long as it takes to count.
    pub fn list_queues(self, vhost: &str) -> Result<Vec<QueueInfo>> {
        let queues: Vec<_> = self.0.vhost(vhost)?.queues.read().values().cloned().collect();
        let mut rows: Vec<_> = queues
            .iter()
            .filter(|it| !is_reply_name(&it.spec.name))
            .map(|it| describe(it))
            .collect();
        rows.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }

    /// Removes the messages that wait in any queue, the parked ones too, and returns their number.
    pub async fn purge_queue(self, vhost: &str, name: &str) -> Result<u64> {
        let (messages, position) = self.0.vhost(vhost)?.queue(name)?.purge();
        self.0.services.store.committed(position).await?;
        Ok(messages)
    }

    async fn execute(self, command: Command) -> Result<()> {
        self.0.execute_all(vec![command]).await
    }
}

fn describe(queue: &Queue) -> QueueInfo {
    let (spec, counts, policies) = (&queue.spec, queue.counts(), &queue.settings().policies);
    let kind = match spec.kind {
        QueueKind::Classic | QueueKind::Parked | QueueKind::Delay => "classic",
        QueueKind::Quorum => "quorum",
        QueueKind::Stream | QueueKind::Feed => "stream",
        QueueKind::Sink => spec.kind.module(),
    };
    QueueInfo {
        name: spec.name.to_string(),
        kind: kind.into(),
        state: "running".into(),
        durable: spec.durable && !spec.exclusive,
        auto_delete: spec.auto_delete,
        exclusive: spec.exclusive,
        arguments: json::from_table(spec.arguments.as_table()),
        policy: policies.policy.as_deref().map(Into::into),
        operator_policy: policies.operator_policy.as_deref().map(Into::into),
        effective_policy_definition: json::from_table(policies.definition.as_table()),
        messages: counts.ready + counts.unsettled + counts.delayed + counts.dead_letters,
        messages_delayed: counts.delayed,
        messages_dlx: counts.dead_letters,
        messages_ready: counts.ready,
        messages_unacknowledged: counts.unsettled,
        message_bytes_ready: counts.ready_body_bytes,
        consumers: counts.consumers,
        memory: counts.memory_bytes,
    }
}
