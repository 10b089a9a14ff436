//! Operations on policies, limits, topic permissions and alarms.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use warren_config::{Limits, Policy, Threshold, TopicPermission};

use super::{Admin, json};
use crate::metadata::Command;
use crate::policy::PolicySpec;
use crate::{ErrorKind, Result};

/// Whose policy it is. An operator's bounds what a user's may set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum PolicyKind {
    User,
    Operator,
}

impl Admin<'_> {
    /// Creates or replaces a policy. It reaches the queues and exchanges that exist at once.
    pub async fn set_policy(self, vhost: &str, kind: PolicyKind, policy: &Policy) -> Result<()> {
        self.execute(set_policy(vhost, kind == PolicyKind::Operator, policy)).await
    }

    /// Removes a policy, and fails if there is none.
    pub async fn clear_policy(self, vhost: &str, kind: PolicyKind, name: &str) -> Result<()> {
        let is_operator = kind == PolicyKind::Operator;
        self.execute(Command::ClearPolicy { vhost: vhost.into(), name: name.into(), is_operator })
            .await
    }

    /// A vhost's policies, the highest priority first.
    pub fn list_policies(self, vhost: &str, kind: PolicyKind) -> Result<Vec<Policy>> {
        let vhost = self.0.vhost(vhost)?;
        let rules = vhost.rules.read();
        let specs =
            rules.policies.iter().filter(|it| it.is_operator == (kind == PolicyKind::Operator));
        let policies = specs.map(|spec| Policy {
            name: spec.name.to_string(),
            pattern: spec.pattern.clone(),
            apply_to: spec.apply_to,
            priority: spec.priority,
            definition: json::from_table(spec.definition.as_table()),
        });
        Ok(policies.collect())
    }

    /// Replaces all of a vhost's limits. What exists beyond them stays.
    pub async fn set_vhost_limits(self, vhost: &str, limits: &Map<String, Value>) -> Result<()> {
        let limits = Limits::of_vhost(limits).map_err(|text| ErrorKind::Invalid.because(text))?;
        self.execute(Command::SetVhostLimits { vhost: vhost.into(), limits }).await
    }

    /// One vhost's limits.
    pub fn vhost_limits(self, vhost: &str) -> Result<Limits> {
        Ok(self.0.vhost(vhost)?.limits())
    }

    /// Changes those of a user's limits that are named. A negative one is lifted.
    pub async fn set_user_limits(self, user: &str, changes: &Map<String, Value>) -> Result<()> {
        let mut all = self.user_limits(user)?.to_json();
        all.extend(changes.clone());
        let limits = Limits::of_user(&all).map_err(|text| ErrorKind::Invalid.because(text))?;
        self.execute(Command::SetUserLimits { user: user.into(), limits }).await
    }

    /// One user's limits.
    pub fn user_limits(self, user: &str) -> Result<Limits> {
        self.0.access.read_user(user, |user| user.limits)
    }

    /// Sets the keys that a user may use on one topic exchange.
    pub async fn set_topic_permissions(self, permission: TopicPermission) -> Result<()> {
        self.execute(Command::SetTopicPermissions(permission)).await
    }

    /// Lifts a user's topic permissions on one exchange of a vhost, or on all.
    pub async fn clear_topic_permissions(
        self,
        user: &str,
        vhost: &str,
        exchange: Option<&str>,
    ) -> Result<()> {
        let (user, vhost, exchange) = (user.into(), vhost.into(), exchange.map(Into::into));
        self.execute(Command::ClearTopicPermissions { user, vhost, exchange }).await
    }

    /// The topic permissions of one user, in one vhost, or both or neither.
    pub fn list_topic_permissions(
        self,
        user: Option<&str>,
        vhost: Option<&str>,
    ) -> Result<Vec<TopicPermission>> {
        user.map(|user| self.user_limits(user)).transpose()?;
        vhost.map(|vhost| self.0.vhost(vhost)).transpose()?;
        let by_user = self.0.access.read_all(|user| {
            let rules = user.grants.values().flat_map(|grant| grant.topics.values());
            rules.map(|rule| rule.spec.clone()).collect::<Vec<_>>()
        });
        let mut all = by_user.concat();
        all.retain(|it| {
            user.is_none_or(|user| it.user == user) && vhost.is_none_or(|vhost| it.vhost == vhost)
        });
        all.sort_by(|a, b| (&a.user, &a.vhost, &a.exchange).cmp(&(&b.user, &b.vhost, &b.exchange)));
        Ok(all)
    }

    /// Sets the resident memory above which publishers are blocked, until the next restart.
    pub fn set_memory_watermark(self, threshold: Threshold) {
        self.0.alarms.state.lock().thresholds.memory_watermark = threshold;
        self.0.check_alarms();
    }

    /// Sets the free space below which publishers are blocked, until the next restart.
    pub fn set_disk_free_limit(self, threshold: Threshold) {
        self.0.alarms.state.lock().thresholds.disk_free_limit = threshold;
        self.0.check_alarms();
    }
}

pub(super) fn set_policy(vhost: &str, is_operator: bool, policy: &Policy) -> Command {
    let Policy { name, pattern, apply_to, priority, definition } = policy.clone();
    let definition = json::to_table(&definition);
    let spec =
        PolicySpec { name: name.into(), is_operator, pattern, apply_to, priority, definition };
    Command::SetPolicy { vhost: vhost.into(), spec }
}
