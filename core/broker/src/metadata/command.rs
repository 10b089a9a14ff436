//! Every change to users, vhosts and topology, as data.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_config::{Limits, Permissions, TopicPermission, VhostMetadata};

use crate::access::UserSpec;
use crate::policy::PolicySpec;
use crate::queue::DeleteIf;
use crate::session::SessionId;
use crate::{BindingSpec, ExchangeSpec, QueueSpec, Share};

/// A durable object is stored as the command that makes it, encoded by postcard. So variants are
/// only ever added, at the end, and their fields never change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Stored so that a node whose objects were all deleted is not taken for a new one.
    MarkInitialised,
    PutVhost {
        name: Arc<str>,
        metadata: VhostMetadata,
    },
    PutUser {
        user: UserSpec,
        replace: bool,
    },
    SetPermissions {
        user: Arc<str>,
        vhost: Arc<str>,
        permissions: Permissions,
    },
    /// An exchange that keeps state has an incarnation, as a queue does.
    DeclareExchange {
        vhost: Arc<str>,
        spec: ExchangeSpec,
        incarnation: Option<u64>,
    },
    DeleteExchange {
        vhost: Arc<str>,
        name: Arc<str>,
        if_unused: bool,
    },
    /// The incarnation is assigned when the command is first applied.
    DeclareQueue {
        vhost: Arc<str>,
        spec: QueueSpec,
        by: Option<SessionId>,
        incarnation: Option<u64>,
    },
    /// With an incarnation, a later queue of that name is left alone.
    DeleteQueue {
        vhost: Arc<str>,
        name: Arc<str>,
        by: Option<SessionId>,
        incarnation: Option<u64>,
        only_if: DeleteIf,
    },
    Bind {
        vhost: Arc<str>,
        spec: BindingSpec,
        by: Option<SessionId>,
    },
    Unbind {
        vhost: Arc<str>,
        spec: BindingSpec,
        by: Option<SessionId>,
    },
    /// A deleted queue that still holds dead letters.
    KeepRemains {
        vhost: Arc<str>,
        spec: QueueSpec,
        incarnation: u64,
    },
    ForgetRemains {
        incarnation: u64,
    },
    SetPolicy {
        vhost: Arc<str>,
        spec: PolicySpec,
    },
    ClearPolicy {
        vhost: Arc<str>,
        name: Arc<str>,
        is_operator: bool,
    },
    SetVhostLimits {
        vhost: Arc<str>,
        limits: Limits,
    },
    SetUserLimits {
        user: Arc<str>,
        limits: Limits,
    },
    SetUserTags {
        user: Arc<str>,
        tags: Vec<String>,
    },
    SetTopicPermissions(TopicPermission),
    /// For one exchange, or for all.
    ClearTopicPermissions {
        user: Arc<str>,
        vhost: Arc<str>,
        exchange: Option<Arc<str>>,
    },
    SetGlobalParameter {
        name: Arc<str>,
        json: String,
    },
    OpenRetained {
        vhost: Arc<str>,
        incarnation: Option<u64>,
    },
    OpenResidence {
        vhost: Arc<str>,
        name: Arc<str>,
        incarnation: Option<u64>,
    },
    EndResidence {
        vhost: Arc<str>,
        name: Arc<str>,
        incarnation: u64,
    },
    TakeShare {
        vhost: Arc<str>,
        name: Arc<str>,
        share: Share,
    },
    GiveUpShare {
        vhost: Arc<str>,
        name: Arc<str>,
        queue: Arc<str>,
    },
}

/// Where a command is stored. Keys sort by variant, which puts each object after those it needs.
#[derive(Serialize)]
pub(super) enum FactKey<'a> {
    Initialised,
    Vhost { name: &'a str },
    VhostLimits { vhost: &'a str },
    Policy { vhost: &'a str, name: &'a str, is_operator: bool },
    User { name: &'a str },
    UserLimits { user: &'a str },
    Permissions { user: &'a str, vhost: &'a str },
    TopicPermissions { user: &'a str, vhost: &'a str, exchange: &'a str },
    Exchange { vhost: &'a str, name: &'a str },
    Queue { vhost: &'a str, name: &'a str },
    Binding { vhost: &'a str, spec: &'a BindingSpec },
    Remains { incarnation: u64 },
    GlobalParameter { name: &'a str },
    Retained { vhost: &'a str },
    Residence { vhost: &'a str, name: &'a str },
    Share { vhost: &'a str, name: &'a str, queue: &'a str },
}
