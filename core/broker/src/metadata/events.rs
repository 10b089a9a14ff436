//! The events that tell of changes to the metadata.

use warren_config::{Limits, Permissions, TopicPermission, VhostMetadata};
use warren_message::table::Table;

use super::Change;
use crate::access::UserSpec;
use crate::events::Fields;
use crate::exchange::Binding;
use crate::policy::{Effective, PolicySpec};
use crate::queue::Queue;
use crate::session::is_reply_name;
use crate::vhost::Vhost;
use crate::{Destination, ExchangeSpec};

impl Change<'_> {
    /// What is restored has been told of before.
    pub(super) fn announce(&self, key: &str, describe: impl FnOnce(Fields) -> Fields) {
        if !self.is_recovering() {
            self.broker.announce(key, |it| describe(it).by(self.actor));
        }
    }

    pub(super) fn announce_queue_created(&self, queue: &Queue) {
        self.announce_queue("queue.created", queue, |it| {
            it.flag("durable", queue.spec.durable)
                .flag("auto_delete", queue.spec.auto_delete)
                .flag("exclusive", queue.spec.exclusive)
                .terms("arguments", queue.spec.arguments.as_table())
        });
    }

    /// The name of a reply queue is its owner's secret.
    pub(super) fn announce_queue(
        &self,
        key: &str,
        queue: &Queue,
        describe: impl FnOnce(Fields) -> Fields,
    ) {
        if !is_reply_name(&queue.spec.name) {
            self.announce(key, |it| describe(it.queue(queue)));
        }
    }

    pub(super) fn announce_exchange_created(
        &self,
        vhost: &Vhost,
        spec: &ExchangeSpec,
        policies: &Effective,
    ) {
        self.announce("exchange.created", |it| {
            it.object(&vhost.name, &spec.name)
                .text("type", &spec.kind)
                .flag("durable", spec.durable)
                .flag("auto_delete", spec.auto_delete)
                .flag("internal", spec.internal)
                .terms("arguments", spec.arguments.as_table())
                .text("policy", policies.policy.as_deref().unwrap_or_default())
        });
    }

    pub(super) fn announce_binding(&self, key: &str, vhost: &Vhost, binding: &Binding) {
        self.announce(key, |it| {
            let spec = binding.spec();
            let (kind, name) = match &spec.destination {
                Destination::Queue(name) => ("queue", name),
                Destination::Exchange(name) => ("exchange", name),
            };
            it.text("vhost", &vhost.name)
                .text("source_name", &spec.source)
                .text("source_kind", "exchange")
                .text("destination_name", name)
                .text("destination_kind", kind)
                .text("routing_key", &String::from_utf8_lossy(&spec.key))
                .terms("arguments", spec.arguments.as_table())
        });
    }

    pub(super) fn announce_vhost_created(&self, name: &str, metadata: &VhostMetadata) {
        self.announce("vhost.created", |it| {
            let queue_type = metadata.default_queue_type.map_or("undefined", |it| it.name());
            it.text("name", name)
                .text("description", &metadata.description)
                .list("tags", &metadata.tags)
                .text("default_queue_type", queue_type)
                .flag("tracing", false)
                .flag("protected_from_deletion", false)
        });
    }

    pub(super) fn announce_user(&self, before: Option<&UserSpec>, after: &UserSpec) {
        let named = |it: Fields| it.text("name", &after.name);
        match (before, &after.password) {
            (None, _) => self.announce("user.created", named),
            (Some(before), password) if before.password == *password => {}
            (_, Some(_)) => self.announce("user.password.changed", named),
            (_, None) => self.announce("user.password.cleared", named),
        }
        if before.map_or(&[][..], |it| &it.tags) != after.tags {
            self.announce("user.tags.set", |it| named(it).list("tags", &after.tags));
        }
    }

    pub(super) fn announce_permissions(&self, user: &str, vhost: &str, rights: &Permissions) {
        self.announce("permission.created", |it| {
            it.text("user", user)
                .text("vhost", vhost)
                .text("configure", &rights.configure)
                .text("write", &rights.write)
                .text("read", &rights.read)
        });
    }

    pub(super) fn announce_topic_permissions(&self, spec: &TopicPermission) {
        self.announce("topic.permission.created", |it| {
            it.text("user", &spec.user)
                .text("vhost", &spec.vhost)
                .text("exchange", &spec.exchange)
                .text("write", &spec.write)
                .text("read", &spec.read)
        });
    }

    /// To RabbitMQ an operator policy is a parameter too.
    pub(super) fn announce_policy_set(&self, vhost: &Vhost, spec: &PolicySpec) {
        self.announce("policy.set", |it| policy(it, spec).object(&vhost.name, &spec.name));
        if spec.is_operator {
            let value = policy(Fields::default(), spec);
            self.announce_parameter(vhost, "operator_policy", &spec.name, Some(value.as_table()));
        }
    }

    pub(super) fn announce_policy_cleared(&self, vhost: &Vhost, name: &str, is_operator: bool) {
        let key = if is_operator { "operator.policy.cleared" } else { "policy.cleared" };
        self.announce(key, |it| it.object(&vhost.name, name));
        if is_operator {
            self.announce_parameter(vhost, "operator_policy", name, None);
        }
    }

    /// `cause` is the policy that was set, or else one was cleared.
    pub(super) fn announce_queue_policy(&self, queue: &Queue, cause: Option<&PolicySpec>) {
        match cause {
            Some(spec) => self.announce_queue("queue.policy.updated", queue, |it| policy(it, spec)),
            None => self.announce_queue("queue.policy.cleared", queue, |it| it),
        }
    }

    /// These are a parameter too.
    pub(super) fn announce_vhost_limits(&self, vhost: &Vhost, limits: Limits) {
        let value = self.announce_limits("vhost", ("vhost", &vhost.name), limits);
        self.announce_parameter(
            vhost,
            "vhost-limits",
            "limits",
            value.as_ref().map(Fields::as_table),
        );
    }

    /// Returns the limits, if any are left.
    pub(super) fn announce_limits(
        &self,
        kind: &str,
        (field, owner): (&str, &str),
        limits: Limits,
    ) -> Option<Fields> {
        let each = limits.to_json();
        let values = each.iter().fold(Fields::default(), |it, (name, limit)| {
            it.number(name, limit.as_u64().unwrap_or_default())
        });
        let key = format!("{kind}.limits.{}", if each.is_empty() { "cleared" } else { "set" });
        self.announce(&key, |it| it.text("name", "limits").text(field, owner).and(&values));
        (!each.is_empty()).then_some(values)
    }

    fn announce_parameter(
        &self,
        vhost: &Vhost,
        component: &str,
        name: &str,
        value: Option<Table<'_>>,
    ) {
        let named = |it: Fields| it.object(&vhost.name, name).text("component", component);
        match value {
            Some(value) => self.announce("parameter.set", |it| named(it).table("value", value)),
            None => self.announce("parameter.cleared", named),
        }
    }
}

fn policy(fields: Fields, spec: &PolicySpec) -> Fields {
    fields
        .text("pattern", &spec.pattern)
        .table("definition", spec.definition.as_table())
        .number("priority", spec.priority)
        .text("apply-to", spec.apply_to.name())
}
