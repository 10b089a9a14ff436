//! Commands on policies and limits.

use std::mem;
use std::sync::Arc;

use warren_config::Limits;

use super::{Change, Command, FactKey, check_name_length};
use crate::arguments::EXCHANGE;
use crate::exchange::Exchange;
use crate::policy::{Policy, PolicySpec};
use crate::vhost::Vhost;
use crate::{ErrorKind, Result};

impl Change<'_> {
    pub(super) fn set_global_parameter(&mut self, name: Arc<str>, json: String) -> Result<()> {
        let value = serde_json::from_str(&json);
        let value = value.map_err(|error| ErrorKind::Invalid.because(error.to_string()))?;
        let command = Command::SetGlobalParameter { name: name.clone(), json };
        self.put(&FactKey::GlobalParameter { name: &name }, &command);
        self.broker.global_parameters.write().insert(name, value);
        Ok(())
    }

    pub(super) fn set_policy(&mut self, vhost: &Vhost, spec: PolicySpec) -> Result<()> {
        check_name_length("policy", &spec.name)?;
        let policy = Policy::new(spec.clone())?;
        let key = FactKey::Policy {
            vhost: &vhost.name,
            name: &policy.spec.name,
            is_operator: spec.is_operator,
        };
        self.put(&key, &Command::SetPolicy { vhost: vhost.name.clone(), spec: spec.clone() });
        vhost.rules.write().policies.put(policy);
        self.apply_policies(vhost, Some(&spec));
        self.announce_policy_set(vhost, &spec);
        Ok(())
    }

    pub(super) fn clear_policy(
        &mut self,
        vhost: &Vhost,
        name: &str,
        is_operator: bool,
    ) -> Result<()> {
        if !vhost.rules.write().policies.remove(name, is_operator) {
            return Err(ErrorKind::Invalid.because("Policy does not exist"));
        }
        self.remove(&FactKey::Policy { vhost: &vhost.name, name, is_operator });
        self.apply_policies(vhost, None);
        self.announce_policy_cleared(vhost, name, is_operator);
        Ok(())
    }

    pub(super) fn set_vhost_limits(&mut self, vhost: &Vhost, limits: Limits) {
        let command = Command::SetVhostLimits { vhost: vhost.name.clone(), limits };
        self.put(&FactKey::VhostLimits { vhost: &vhost.name }, &command);
        if mem::replace(&mut vhost.rules.write().limits, limits) != limits {
            self.announce_vhost_limits(vhost, limits);
        }
    }

    pub(super) fn set_user_limits(&mut self, user: Arc<str>, limits: Limits) -> Result<()> {
        if self.broker.access.change_user(&user, |it| mem::replace(&mut it.limits, limits))?
            != limits
        {
            self.announce_limits("user", ("username", &user), limits);
        }
        self.put(
            &FactKey::UserLimits { user: &user },
            &Command::SetUserLimits { user: user.clone(), limits },
        );
        Ok(())
    }

    /// Refuses one more of something that is at its limit. What is stored always comes back.
    pub(super) fn check_limit(
        &self,
        limit: Option<u64>,
        count: impl FnOnce() -> usize,
        refusal: impl FnOnce(u64) -> String,
    ) -> Result<()> {
        match limit.filter(|limit| !self.is_recovering() && count() as u64 >= *limit) {
            Some(limit) => Err(ErrorKind::PreconditionFailed.because(refusal(limit))),
            None => Ok(()),
        }
    }

    fn apply_policies(&self, vhost: &Vhost, cause: Option<&PolicySpec>) {
        let queues: Vec<_> = vhost.queues.read().values().cloned().collect();
        for queue in queues {
            let settings = vhost.settings_for(&queue.spec, &self.broker.config.queues);
            let has_changed = settings.policies != queue.settings().policies;
            queue.configure(settings);
            if has_changed {
                self.announce_queue_policy(&queue, cause);
            }
        }
        let exchanges: Vec<_> = vhost.exchanges.read().values().cloned().collect();
        // An alternate exchange would show events to those who may not bind for them.
        let is_ordinary =
            |it: &&Arc<Exchange>| !self.broker.events.come_from(&vhost.name, &it.spec.name);
        exchanges
            .iter()
            .filter(is_ordinary)
            .for_each(|it| it.configure(&vhost.policies_for(EXCHANGE, &it.spec.name)));
    }
}
