//! Exchanges: a set of bindings, and the router that picks among them.

mod binding;
mod consistent_hash;
mod direct;
mod fanout;
mod headers;
mod history;
mod keeper;
mod kinds;
mod random;
mod rendezvous;
mod roster;
mod topic;
mod trie;

use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use warren_message::Message;
use warren_message::table::{TableBuf, Value};

use crate::arguments::{self, ALTERNATE_EXCHANGE, EXCHANGE};
use crate::error::Resource;
use crate::events::EVENT_EXCHANGE;
use crate::policy::Effective;
use crate::{ErrorKind, Result, equivalence};
pub(crate) use binding::{Binding, BindingSet, Target};
pub use binding::{BindingSpec, Destination};
use history::History;
pub(crate) use keeper::{Keeper, Sighting};
pub(crate) use kinds::check_enabled;
pub use kinds::exchange_plugins;

/// The exchanges that every vhost has: name, type, and whether it is internal.
const BUILT_IN: [(&str, &str, bool); 7] = [
    ("", "direct", false),
    ("amq.direct", "direct", false),
    ("amq.fanout", "fanout", false),
    ("amq.headers", "headers", false),
    ("amq.match", "headers", false),
    ("amq.topic", "topic", false),
    ("amq.rabbitmq.trace", "topic", true),
];

/// An exchange as it is declared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExchangeSpec {
    /// Unique in its vhost.
    pub name: Arc<str>,
    /// Its type, such as `topic`.
    pub kind: Arc<str>,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it is deleted with the last binding that leads from it.
    pub auto_delete: bool,
    /// Whether only other exchanges may publish to it.
    pub internal: bool,
    /// Optional features.
    pub arguments: TableBuf,
}

/// An exchange type. It is told of each binding once, and changes its index in place.
pub(crate) trait Router: Send + Sync {
    /// Adds a binding, or says why its key or arguments are wrong.
    fn bind(&mut self, binding: &Arc<Binding>) -> Result<(), String>;

    fn unbind(&mut self, binding: &Binding);

    /// Visits the bindings that match, out of `all`. It may visit one twice.
    fn route(&self, all: &BindingSet, route: &Route<'_>, visit: &mut dyn FnMut(&Binding));

    fn looks_at(&self) -> LooksAt;
}

/// What a router is asked about.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) levels: Option<&'a [u8]>,
    pub(crate) message: &'a Message,
}

/// The part of a message that decides its route, and so when a route may be used again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LooksAt {
    #[default]
    Nothing,
    Key,
    Message,
}

pub(crate) struct Exchange {
    pub(crate) spec: ExchangeSpec,
    pub(crate) keeper: Option<Box<Keeper>>,
    pub(crate) inbound: Mutex<BindingSet>,
    outbound: RwLock<Outbound>,
}

/// Where an exchange sends messages.
pub(crate) struct Outbound {
    all: BindingSet,
    router: Box<dyn Router>,
    /// Takes the messages that match no binding.
    pub(crate) alternate: Option<Arc<str>>,
}

impl Outbound {
    #[inline]
    pub(crate) fn route(&self, route: &Route<'_>, visit: &mut dyn FnMut(&Binding)) {
        self.router.route(&self.all, route, visit);
    }

    #[inline]
    pub(crate) fn looks_at(&self) -> LooksAt {
        self.router.looks_at()
    }
}

impl Exchange {
    /// Checks the type and arguments. The caller adds the keeper, if the type needs one.
    pub(crate) fn new(vhost: &str, spec: ExchangeSpec) -> Result<Self> {
        let arguments = spec.arguments.as_table();
        let router = kinds::router(&spec.kind, arguments)
            .map_err(|text| ErrorKind::PreconditionFailed.because(text))?;
        let alternate = Resource::exchange(vhost, &spec.name)
            .exchange_argument(arguments, ALTERNATE_EXCHANGE)?;
        let outbound =
            Outbound { all: BindingSet::default(), router, alternate: alternate.map(Arc::from) };
        Ok(Self { spec, keeper: None, inbound: Mutex::default(), outbound: RwLock::new(outbound) })
    }

    pub(crate) fn configure(&self, policies: &Effective) {
        let settings = arguments::combine(
            EXCHANGE,
            self.spec.arguments.as_table(),
            policies.definition.as_table(),
        );
        let alternate = settings.as_table().get(ALTERNATE_EXCHANGE).and_then(Value::as_str);
        self.outbound.write().alternate = alternate.map(Arc::from);
        self.keeper.iter().for_each(|keeper| keeper.configure(settings.as_table()));
    }

    pub(crate) fn built_in(has_events: bool) -> impl Iterator<Item = Self> {
        let events = has_events.then_some((EVENT_EXCHANGE, "topic", true));
        BUILT_IN.into_iter().chain(events).map(|(name, kind, internal)| {
            let (name, kind) = (name.into(), kind.into());
            let spec =
                ExchangeSpec { name, kind, durable: true, internal, ..ExchangeSpec::default() };
            Self::new("", spec).expect("the built-in exchanges are valid")
        })
    }

    /// The default exchange has no bindings: it routes to the queue that the key names.
    pub(crate) fn is_default(&self) -> bool {
        self.spec.name.is_empty()
    }

    pub(crate) fn history(&self) -> Option<&History> {
        if let Keeper::History(history) = self.keeper.as_deref()? { Some(history) } else { None }
    }

    pub(crate) fn check_equivalent(&self, vhost: &str, received: &ExchangeSpec) -> Result<()> {
        let (current, it) = (&self.spec, Resource::exchange(vhost, &self.spec.name));
        equivalence::check_field(it, "type", &received.kind, &current.kind)?;
        equivalence::check_field(it, "durable", received.durable, current.durable)?;
        equivalence::check_field(it, "auto_delete", received.auto_delete, current.auto_delete)?;
        equivalence::check_field(it, "internal", received.internal, current.internal)?;
        let (received, current) = (received.arguments.as_table(), current.arguments.as_table());
        equivalence::check_argument(it, ALTERNATE_EXCHANGE, received, current)
    }

    /// Adds a binding, and tells whether it is new.
    pub(crate) fn bind(&self, binding: &Arc<Binding>) -> Result<bool> {
        let Outbound { all, router, .. } = &mut *self.outbound.write();
        if all.contains(binding) {
            return Ok(false);
        }
        router.bind(binding).map_err(|text| ErrorKind::PreconditionFailed.because(text))?;
        all.insert(binding.clone());
        Ok(true)
    }

    /// Removes a binding, and tells whether it was there.
    pub(crate) fn unbind(&self, binding: &Binding) -> bool {
        let Outbound { all, router, .. } = &mut *self.outbound.write();
        let found = all.contains(binding);
        if found {
            router.unbind(binding);
            all.remove(binding);
        }
        found
    }

    pub(crate) fn bindings(&self) -> Vec<Arc<Binding>> {
        self.outbound.read().all.to_vec()
    }

    pub(crate) fn has_bindings(&self) -> bool {
        !self.outbound.read().all.is_empty()
    }

    #[inline]
    pub(crate) fn outbound(&self) -> RwLockReadGuard<'_, Outbound> {
        self.outbound.read()
    }
}
