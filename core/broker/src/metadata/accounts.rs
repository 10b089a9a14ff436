//! Commands on vhosts, users and permissions.

use std::sync::Arc;

use warren_config::{Permissions, TopicPermission, VhostMetadata};

use super::{Change, Command, FactKey, check_name_length};
use crate::access::{Grant, TopicRule, User, UserSpec};
use crate::vhost::Vhost;
use crate::{ErrorKind, Result};

impl Change<'_> {
    pub(super) fn put_vhost(&mut self, name: Arc<str>, metadata: VhostMetadata) -> Result<()> {
        check_name_length("vhost", &name)?;
        let vhosts = &self.broker.vhosts;
        if !vhosts.read().contains_key(&name) {
            self.check_limit(
                self.broker.config.limits.vhosts,
                || vhosts.read().len(),
                |limit| format!("cannot create vhost '{name}': vhost limit of {limit} is reached"),
            )?;
            let vhost = Vhost::new(name.clone(), self.broker.events.are_in(&name));
            if *name == *self.broker.config.access.default_vhost {
                vhost.add_log_exchange();
            }
            vhosts.write().insert(name.clone(), Arc::new(vhost));
            self.announce_vhost_created(&name, &metadata);
        }
        let command = Command::PutVhost { name: name.clone(), metadata: metadata.clone() };
        self.put(&FactKey::Vhost { name: &name }, &command);
        self.broker.vhost(&name)?.rules.write().metadata = metadata;
        Ok(())
    }

    pub(super) fn put_user(&mut self, spec: UserSpec, replace: bool) -> Result<()> {
        let name = spec.name.clone();
        let before = self.broker.access.read_user(&name, |user| user.spec.clone()).ok();
        if !replace && before.is_some() {
            return Err(
                ErrorKind::PreconditionFailed.because(format!("User \"{name}\" already exists"))
            );
        }
        self.put(&FactKey::User { name: &name }, &Command::PutUser { user: spec.clone(), replace });
        self.broker.access.change(|users| {
            let user = users.entry(name).or_insert_with(|| User::new(spec.clone()));
            user.spec = spec.clone();
        });
        self.announce_user(before.as_ref(), &spec);
        Ok(())
    }

    pub(super) fn set_user_tags(&mut self, user: &str, tags: Vec<String>) -> Result<()> {
        let spec = self.broker.access.read_user(user, |user| user.spec.clone())?;
        self.put_user(UserSpec { tags, ..spec }, true)
    }

    pub(super) fn set_permissions(
        &mut self,
        user: Arc<str>,
        vhost: Arc<str>,
        permissions: Permissions,
    ) -> Result<()> {
        let patterns = Grant::compile(&permissions)?;
        self.change_grant(&user, &vhost, |grant| grant.patterns = Some(patterns))?;
        self.announce_permissions(&user, &vhost, &permissions);
        let command =
            Command::SetPermissions { user: user.clone(), vhost: vhost.clone(), permissions };
        self.put(&FactKey::Permissions { user: &user, vhost: &vhost }, &command);
        Ok(())
    }

    pub(super) fn set_topic_permissions(&mut self, spec: TopicPermission) -> Result<()> {
        let (rule, TopicPermission { user, vhost, exchange, .. }) =
            (Arc::new(TopicRule::compile(spec.clone())?), &spec);
        self.change_grant(user, vhost, |grant| {
            grant.topics.insert(exchange.as_str().into(), rule)
        })?;
        self.put(
            &FactKey::TopicPermissions { user, vhost, exchange },
            &Command::SetTopicPermissions(spec.clone()),
        );
        self.announce_topic_permissions(&spec);
        Ok(())
    }

    pub(super) fn clear_topic_permissions(
        &mut self,
        user: &str,
        vhost: &str,
        only: Option<&str>,
    ) -> Result<()> {
        let is_meant = |exchange: &Arc<str>, _: &mut _| only.is_none_or(|only| **exchange == *only);
        let cleared: Vec<_> = self
            .change_grant(user, vhost, |grant| grant.topics.extract_if(.., is_meant).collect())?;
        self.touch_durable();
        for (exchange, _) in &cleared {
            self.remove(&FactKey::TopicPermissions { user, vhost, exchange });
            self.announce("topic.permission.deleted", |it| {
                it.text("user", user).text("vhost", vhost).text("exchange", exchange)
            });
        }
        Ok(())
    }

    fn change_grant<T>(
        &self,
        user: &str,
        vhost: &str,
        change: impl FnOnce(&mut Grant) -> T,
    ) -> Result<T> {
        self.broker.access.read_user(user, |_| ())?;
        let vhost = self.broker.vhost(vhost)?.name.clone();
        self.broker
            .access
            .change_user(user, |user| change(Arc::make_mut(user.grants.entry(vhost).or_default())))
    }
}
