//! Commands on policies and limits.

use std::sync::Arc;

use warren_config::Limits;

use super::{Change, Command, FactKey, check_name_length};
use crate::arguments::EXCHANGE;
use crate::policy::{Policy, PolicySpec};
use crate::vhost::Vhost;
use crate::{ErrorKind, Result};

impl Change<'_> {
    pub(super) fn set_policy(&mut self, vhost: &Vhost, spec: PolicySpec) -> Result<()> {
        check_name_length("policy", &spec.name)?;
        let policy = Policy::new(spec.clone())?;
        let key = FactKey::Policy {
            vhost: &vhost.name,
            name: &policy.spec.name,
            is_operator: spec.is_operator,
        };
        self.put(&key, &Command::SetPolicy { vhost: vhost.name.clone(), spec });
        vhost.rules.write().policies.put(policy);
        self.apply_policies(vhost);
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
        self.apply_policies(vhost);
        Ok(())
    }

    pub(super) fn set_vhost_limits(&mut self, vhost: &Vhost, limits: Limits) {
        let command = Command::SetVhostLimits { vhost: vhost.name.clone(), limits };
        self.put(&FactKey::VhostLimits { vhost: &vhost.name }, &command);
        vhost.rules.write().limits = limits;
    }

    pub(super) fn set_user_limits(&mut self, user: Arc<str>, limits: Limits) -> Result<()> {
        self.broker.access.change_user(&user, |user| user.limits = limits)?;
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

    fn apply_policies(&self, vhost: &Vhost) {
        let queues: Vec<_> = vhost.queues.read().values().cloned().collect();
        queues
            .iter()
            .for_each(|it| it.configure(vhost.settings_for(&it.spec, &self.broker.config.queues)));
        let exchanges: Vec<_> = vhost.exchanges.read().values().cloned().collect();
        exchanges.iter().for_each(|it| it.configure(&vhost.policies_for(EXCHANGE, &it.spec.name)));
    }
}
