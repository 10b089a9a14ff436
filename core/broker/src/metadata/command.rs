//! Every change to users, vhosts and topology, as data.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_config::Permissions;

use crate::access::UserSpec;
use crate::queue::DeleteIf;
use crate::session::SessionId;
use crate::{BindingSpec, ExchangeSpec, QueueSpec};

/// A durable object is stored as the command that makes it, encoded by postcard. So variants are
/// only ever added, at the end, and their fields never change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Stored so that a node whose objects were all deleted is not taken for a new one.
    MarkInitialised,
    AddVhost {
        name: Arc<str>,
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
    DeclareExchange {
        vhost: Arc<str>,
        spec: ExchangeSpec,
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
}

/// Where a command is stored. Keys sort by variant, which puts each object after those it needs.
#[derive(Serialize)]
pub(super) enum FactKey<'a> {
    Initialised,
    Vhost { name: &'a str },
    User { name: &'a str },
    Permissions { user: &'a str, vhost: &'a str },
    Exchange { vhost: &'a str, name: &'a str },
    Queue { vhost: &'a str, name: &'a str },
    Binding { vhost: &'a str, spec: &'a BindingSpec },
}
