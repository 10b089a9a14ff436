//! What a node holds from its boot: its definitions, or else the default user and vhost.

use std::sync::Arc;

use warren_config::{Definitions, DestinationType, Permissions, Secret, VhostMetadata};

use super::json;
use super::rules::set_policy;
use crate::access::{PasswordHash, Pattern, UserSpec};
use crate::forwarder::PARKED_QUEUE;
use crate::metadata::Command;
use crate::{BindingSpec, Broker, Destination, ExchangeSpec, QueueSpec, Result};

impl Broker {
    pub(crate) fn create_defaults(&self) -> Result<()> {
        let access = &self.config.access;
        let (name, vhost): (Arc<str>, Arc<str>) =
            ((*access.default_user).into(), (*access.default_vhost).into());
        let password = Some(PasswordHash::new(access.password_hashing, &access.default_pass));
        let user =
            UserSpec { name: name.clone(), password, tags: access.default_user_tags.clone() };
        let mut commands = self.put_vhost(&vhost, VhostMetadata::default());
        let permissions = access.default_permissions.clone();
        commands.extend([
            Command::MarkInitialised,
            Command::PutUser { user, replace: true },
            Command::SetPermissions { user: name, vhost, permissions },
        ]);
        self.submit(commands)
    }

    /// As in RabbitMQ, the vhost that is configured for events is made if it is missing.
    pub(crate) fn create_event_vhost(&self) -> Result<()> {
        match &self.config.event_vhost {
            Some(name) if self.events.are_in(name) && self.vhost(name).is_err() => {
                self.submit(self.put_vhost(name, VhostMetadata::default()))
            }
            _ => Ok(()),
        }
    }

    /// A new vhost gets the limits and operator policies that are configured for its name.
    pub(super) fn put_vhost(&self, name: &str, metadata: VhostMetadata) -> Vec<Command> {
        let mut commands = vec![Command::PutVhost { name: name.into(), metadata }];
        if self.vhost(name).is_err() {
            let matches =
                |pattern: &str| Pattern::compile(pattern).is_ok_and(|it| it.matches(name));
            let limits = self.config.vhost_defaults.iter().find(|it| matches(&it.pattern));
            commands.extend(
                limits.map(|it| Command::SetVhostLimits { vhost: name.into(), limits: it.limits }),
            );
            let policies =
                self.config.default_policies.iter().filter(|it| matches(&it.vhost_pattern));
            commands.extend(policies.map(|it| set_policy(name, true, &it.policy)));
        }
        commands
    }

    /// As in RabbitMQ, users and permissions are replaced, and a queue or exchange that exists
    /// stays as it is.
    pub(crate) fn import(&self, definitions: &Definitions) -> Result<()> {
        definitions.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let Definitions { vhosts, users, permissions, exchanges, queues, bindings, .. } =
            definitions;
        let mut commands = vec![Command::MarkInitialised];
        commands.extend(vhosts.iter().flat_map(|it| self.put_vhost(&it.name, it.metadata.clone())));
        commands.extend(users.iter().map(|it| self.put_user(it)));
        commands.extend(permissions.iter().map(set_permissions));
        commands.extend(
            users
                .iter()
                .map(|it| Command::SetUserLimits { user: (*it.name).into(), limits: it.limits }),
        );
        commands.extend(
            definitions.topic_permissions.iter().cloned().map(Command::SetTopicPermissions),
        );
        commands.extend(
            definitions.policies.iter().map(|it| set_policy(&it.vhost, it.is_operator, &it.policy)),
        );
        for (vhost, limits) in &definitions.vhost_limits {
            commands.push(Command::SetVhostLimits { vhost: (**vhost).into(), limits: *limits });
        }
        commands.extend(definitions.global_parameters.iter().map(|(name, value)| {
            Command::SetGlobalParameter { name: (**name).into(), json: value.to_string() }
        }));
        let exists = |vhost: &str, find: &dyn Fn(&crate::vhost::Vhost) -> bool| {
            self.vhost(vhost).is_ok_and(|vhost| find(&vhost))
        };
        let exchanges = exchanges
            .iter()
            .filter(|it| !exists(&it.vhost, &|v| v.find_exchange(&it.name).is_some()));
        commands.extend(exchanges.map(declare_exchange));
        let queues = queues.iter().filter(|it| {
            it.name != PARKED_QUEUE && !exists(&it.vhost, &|v| v.find_queue(&it.name).is_some())
        });
        commands.extend(queues.map(declare_queue));
        // Every queue is bound to the default exchange already.
        commands.extend(bindings.iter().filter(|it| !it.source.is_empty()).map(bind));
        self.submit(commands)
    }

    fn put_user(&self, user: &warren_config::User) -> Command {
        let password = match &user.secret {
            Secret::Hash { bytes, algorithm } => {
                Some(PasswordHash { algorithm: *algorithm, bytes: bytes.clone(), verifier: None })
            }
            Secret::Password(text) => {
                Some(PasswordHash::new(self.config.access.password_hashing, text))
            }
            Secret::None => None,
        };
        let user = UserSpec { name: (*user.name).into(), password, tags: user.tags.clone() };
        Command::PutUser { user, replace: true }
    }
}

fn set_permissions(permission: &warren_config::Permission) -> Command {
    let warren_config::Permission { user, vhost, configure, write, read } = permission.clone();
    let permissions = Permissions { configure, write, read };
    Command::SetPermissions { user: user.into(), vhost: vhost.into(), permissions }
}

fn declare_exchange(exchange: &warren_config::Exchange) -> Command {
    let spec = ExchangeSpec {
        name: (*exchange.name).into(),
        kind: (*exchange.kind).into(),
        durable: exchange.durable,
        auto_delete: exchange.auto_delete,
        internal: exchange.internal,
        arguments: json::to_table(&exchange.arguments),
    };
    Command::DeclareExchange { vhost: (*exchange.vhost).into(), spec, incarnation: None }
}

fn declare_queue(queue: &warren_config::Queue) -> Command {
    let spec = QueueSpec {
        name: (*queue.name).into(),
        durable: queue.durable,
        auto_delete: queue.auto_delete,
        arguments: json::to_table(&queue.arguments),
        ..QueueSpec::default()
    };
    Command::DeclareQueue { vhost: (*queue.vhost).into(), spec, by: None, incarnation: None }
}

fn bind(binding: &warren_config::Binding) -> Command {
    let spec = BindingSpec {
        source: (*binding.source).into(),
        destination: match binding.destination_type {
            DestinationType::Queue => Destination::Queue((*binding.destination).into()),
            DestinationType::Exchange => Destination::Exchange((*binding.destination).into()),
        },
        key: binding.routing_key.as_bytes().into(),
        levels: None,
        arguments: json::to_table(&binding.arguments),
    };
    Command::Bind { vhost: (*binding.vhost).into(), spec, by: None }
}
