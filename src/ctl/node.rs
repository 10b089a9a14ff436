//! The node's side of `warren ctl`: each verb is one of the broker's administrative operations.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use warren_broker::admin::{Admin, PolicyKind};
use warren_broker::{Broker, Error, ErrorKind};
use warren_config::{
    Limits, Permissions, Policy, Threshold, TopicPermission, VhostMetadata, parse_bytes,
};
use warren_plugin_host::Host;

use super::verb::{PolicyChange, VhostChange};
use super::{Answer, Failure, NO_USER, Reply, SOFTWARE, Table, UNAVAILABLE, USAGE, Verb};

pub struct Node {
    pub broker: Arc<Broker>,
    pub host: Host,
    pub data_dir: PathBuf,
}

impl Node {
    pub async fn execute(&self, verb: Verb) -> Answer {
        let admin = self.broker.admin();
        match verb {
            Verb::Status => return Ok(Reply::Text(self.status())),
            Verb::AddUser { username, password } => admin.add_user(&username, &password).await?,
            Verb::SetPermissions { scope, username, configure, write, read } => {
                let permissions = Permissions { configure, write, read };
                admin.set_permissions(&username, &scope.vhost, permissions).await?;
            }
            Verb::SetUserTags { username, tags } => admin.set_user_tags(&username, tags).await?,
            Verb::AddVhost(change) => {
                let before = admin.vhost_metadata(&change.name).unwrap_or_default();
                put_vhost(admin, change, before).await?;
            }
            Verb::UpdateVhostMetadata(change) => {
                let before = admin.vhost_metadata(&change.name)?;
                put_vhost(admin, change, before).await?;
            }
            Verb::ListVhosts { columns } => return self.list_vhosts(&columns),
            Verb::ListQueues { scope, columns } => {
                return Table::select(&admin.list_queues(&scope.vhost)?, &columns)
                    .map(Reply::Table);
            }
            Verb::PurgeQueue { scope, queue } => {
                admin.purge_queue(&scope.vhost, &queue).await?;
            }

            Verb::SetPolicy(change) => set_policy(admin, PolicyKind::User, change).await?,
            Verb::SetOperatorPolicy(change) => {
                set_policy(admin, PolicyKind::Operator, change).await?
            }
            Verb::ClearPolicy(it) => {
                admin.clear_policy(&it.scope.vhost, PolicyKind::User, &it.name).await?
            }
            Verb::ClearOperatorPolicy(it) => {
                admin.clear_policy(&it.scope.vhost, PolicyKind::Operator, &it.name).await?
            }
            Verb::ListPolicies(scope) => {
                return list_policies(admin, &scope.vhost, PolicyKind::User);
            }
            Verb::ListOperatorPolicies(scope) => {
                return list_policies(admin, &scope.vhost, PolicyKind::Operator);
            }

            Verb::SetVhostLimits { scope, definition } => {
                admin.set_vhost_limits(&scope.vhost, &parse_object(&definition)?).await?
            }
            Verb::ClearVhostLimits(scope) => {
                admin.set_vhost_limits(&scope.vhost, &Map::new()).await?
            }
            Verb::ListVhostLimits { global: true, .. } => {
                return list_limits("vhost", admin.list_vhosts(), |name| admin.vhost_limits(name));
            }
            Verb::ListVhostLimits { scope, .. } => {
                return Ok(show_limits(admin.vhost_limits(&scope.vhost)?));
            }
            Verb::SetUserLimits { username, definition } => {
                admin.set_user_limits(&username, &parse_object(&definition)?).await?
            }
            Verb::ClearUserLimits { username, limit } => {
                let set = admin.user_limits(&username)?.to_json().into_iter().map(|(name, _)| name);
                let lifted = set
                    .filter(|name| limit == "all" || *name == limit)
                    .map(|name| (name, json!(-1)));
                admin.set_user_limits(&username, &lifted.collect()).await?;
            }
            Verb::ListUserLimits { global: true, .. } => {
                return list_limits("user", admin.list_users(), |name| admin.user_limits(name));
            }
            Verb::ListUserLimits { user, .. } => return Ok(show_limits(admin.user_limits(&user)?)),

            Verb::SetTopicPermissions { scope, username: user, exchange, write, read } => {
                admin
                    .set_topic_permissions(TopicPermission {
                        user,
                        vhost: scope.vhost,
                        exchange,
                        write,
                        read,
                    })
                    .await?;
            }
            Verb::ClearTopicPermissions { scope, username, exchange } => {
                admin.clear_topic_permissions(&username, &scope.vhost, exchange.as_deref()).await?;
            }
            Verb::ListTopicPermissions(scope) => {
                let rows = admin.list_topic_permissions(None, Some(&scope.vhost))?;
                return Ok(Reply::Table(Table::of(&rows, &["user", "exchange", "write", "read"])));
            }
            Verb::ListUserTopicPermissions { username } => {
                let rows = admin.list_topic_permissions(Some(&username), None)?;
                return Ok(Reply::Table(Table::of(&rows, &["vhost", "exchange", "write", "read"])));
            }

            Verb::SetVmMemoryHighWatermark { threshold } => {
                admin.set_memory_watermark(match &threshold[..] {
                    [fraction] => share(fraction, 1.0)?,
                    [word, bytes] if word == "absolute" => size(bytes)?,
                    _ => return Err(usage("expected FRACTION, or absolute SIZE")),
                })
            }
            Verb::SetDiskFreeLimit { threshold } => {
                admin.set_disk_free_limit(match &threshold[..] {
                    [bytes] => size(bytes)?,
                    [word, fraction] if word == "mem_relative" => share(fraction, f64::MAX)?,
                    _ => return Err(usage("expected SIZE, or mem_relative FRACTION")),
                })
            }
        }
        Ok(Reply::Done)
    }

    fn list_vhosts(&self, columns: &[String]) -> Answer {
        #[derive(Default, Serialize)]
        struct Row {
            name: String,
            description: String,
            tags: String,
            default_queue_type: &'static str,
        }
        let (admin, default) = (self.broker.admin(), self.broker.config().queues.default_type);
        let rows = admin.list_vhosts().into_iter().filter_map(|name| {
            let VhostMetadata { description, tags, default_queue_type } =
                admin.vhost_metadata(&name).ok()?;
            let (tags, default_queue_type) =
                (format!("[{}]", tags.join(", ")), default_queue_type.unwrap_or(default).name());
            Some(Row { name, description, tags, default_queue_type })
        });
        Table::select(&rows.collect::<Vec<_>>(), columns).map(Reply::Table)
    }
}

async fn put_vhost(
    admin: Admin<'_>,
    change: VhostChange,
    before: VhostMetadata,
) -> Result<(), Error> {
    let metadata = VhostMetadata {
        description: change.description.unwrap_or(before.description),
        tags: change.tags.unwrap_or(before.tags),
        default_queue_type: change.default_queue_type.or(before.default_queue_type),
    };
    admin.put_vhost(&change.name, metadata).await
}

async fn set_policy(admin: Admin<'_>, kind: PolicyKind, change: PolicyChange) -> Result<(), Error> {
    let PolicyChange { of, pattern, definition, priority, apply_to } = change;
    let apply_to = apply_to
        .parse()
        .map_err(|why| invalid(format!("apply-to '{apply_to}' unrecognised; {why}")))?;
    let policy = Policy {
        name: of.name,
        pattern,
        apply_to,
        priority,
        definition: parse_object(&definition)?,
    };
    admin.set_policy(&of.scope.vhost, kind, &policy).await
}

fn list_policies(admin: Admin<'_>, vhost: &str, kind: PolicyKind) -> Answer {
    let row = |Policy { name, pattern, apply_to, priority, definition }| {
        json!({"vhost": vhost, "name": name, "pattern": pattern, "apply-to": apply_to.name(),
               "definition": definition, "priority": priority})
    };
    let rows: Vec<_> = admin.list_policies(vhost, kind)?.into_iter().map(row).collect();
    Ok(Reply::Table(Table::of(
        &rows,
        &["vhost", "name", "pattern", "apply-to", "definition", "priority"],
    )))
}

fn list_limits(
    of: &str,
    names: Vec<String>,
    limits: impl Fn(&str) -> Result<Limits, Error>,
) -> Answer {
    let rows = names.into_iter().filter_map(|name| {
        let limits = limits(&name).ok().filter(|limits| *limits != Limits::default())?;
        Some(json!({of: name, "limits": limits.to_json()}))
    });
    Ok(Reply::Table(Table::of(&rows.collect::<Vec<_>>(), &[of, "limits"])))
}

fn show_limits(limits: Limits) -> Reply {
    Reply::Text(format!("{}\n", Value::from(limits.to_json())))
}

fn parse_object(json: &str) -> Result<Map<String, Value>, Error> {
    serde_json::from_str(json)
        .map_err(|error| invalid(format!("Could not parse JSON document: {error}")))
}

fn size(text: &str) -> Result<Threshold, Failure> {
    parse_bytes(text).map(Threshold::Bytes).map_err(usage)
}

fn share(text: &str, most: f64) -> Result<Threshold, Failure> {
    let share = text.parse().ok().filter(|share| (0.0..=most).contains(share));
    share
        .map(Threshold::ShareOfMemory)
        .ok_or_else(|| usage(format!("'{text}' is not a fraction of memory")))
}

fn invalid(text: String) -> Error {
    Error { kind: ErrorKind::Invalid, text }
}

fn usage(text: impl Into<String>) -> Failure {
    Failure { status: USAGE, text: text.into() }
}

impl From<Error> for Failure {
    fn from(Error { kind, text }: Error) -> Self {
        let status = match kind {
            ErrorKind::NoSuchUser => NO_USER,
            ErrorKind::NotFound => UNAVAILABLE,
            ErrorKind::Invalid => {
                return Self { status: UNAVAILABLE, text: format!("Validation failed\n\n{text}") };
            }
            _ => SOFTWARE,
        };
        Self { status, text }
    }
}
