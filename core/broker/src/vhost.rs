//! A vhost: a namespace of exchanges and queues.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use warren_config::{Limits, QueueType, Queues, VhostMetadata};
use warren_message::table::Table;

use crate::arguments::Scope;
use crate::error::Resource;
use crate::exchange::Exchange;
use crate::limits::Counter;
use crate::policy::{Effective, Policies};
use crate::queue::{Queue, Settings};
use crate::residence::{Residence, Residences};
use crate::retained::Retained;
use crate::session::Inbox;
use crate::{ExchangeSpec, QueueSpec, Result};

/// The maps change only under the metadata lock.
pub(crate) struct Vhost {
    pub(crate) name: Arc<str>,
    pub(crate) exchanges: RwLock<HashMap<Arc<str>, Arc<Exchange>>>,
    pub(crate) queues: RwLock<HashMap<Arc<str>, Arc<Queue>>>,
    /// Names that one session at a time may hold, such as a device's client id.
    pub(crate) claims: Mutex<HashMap<Arc<str>, Arc<Inbox>>>,
    pub(crate) residences: Mutex<Residences>,
    pub(crate) retained: OnceLock<Arc<Retained>>,
    pub(crate) rules: RwLock<Rules>,
    pub(crate) connections: Counter,
    /// How many of the queues the broker has made for its own ends. No limit counts them.
    pub(crate) own_queues: Counter,
}

/// What an administrator has set for a vhost.
#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) metadata: VhostMetadata,
    pub(crate) limits: Limits,
    pub(crate) policies: Policies,
}

impl Vhost {
    pub(crate) fn new(name: Arc<str>, has_events: bool) -> Self {
        let exchanges =
            Exchange::built_in(has_events).map(|it| (it.spec.name.clone(), Arc::new(it)));
        let exchanges = RwLock::new(exchanges.collect());
        Self {
            name,
            exchanges,
            queues: RwLock::default(),
            claims: Mutex::default(),
            residences: Mutex::default(),
            retained: OnceLock::new(),
            rules: RwLock::default(),
            connections: Counter::default(),
            own_queues: Counter::default(),
        }
    }

    /// RabbitMQ's default vhost has it, and definitions may bind to it. Nothing is published there.
    pub(crate) fn add_log_exchange(&self) {
        let (name, kind) = ("amq.rabbitmq.log".into(), "topic".into());
        let spec =
            ExchangeSpec { name, kind, durable: true, internal: true, ..ExchangeSpec::default() };
        let exchange = Exchange::new(&self.name, spec).expect("the built-in exchanges are valid");
        self.exchanges.write().insert(exchange.spec.name.clone(), Arc::new(exchange));
    }

    pub(crate) fn limits(&self) -> Limits {
        self.rules.read().limits
    }

    pub(crate) fn default_queue_type(&self, config: &Queues) -> QueueType {
        self.rules.read().metadata.default_queue_type.unwrap_or(config.default_type)
    }

    pub(crate) fn policies_for(&self, scope: Scope, name: &str) -> Effective {
        self.rules.read().policies.effective(scope, name, Table::default())
    }

    pub(crate) fn settings_for(&self, spec: &QueueSpec, config: &Queues) -> Arc<Settings> {
        let (rules, given) = (self.rules.read(), spec.arguments.as_table());
        let policies =
            spec.kind.scope().map(|scope| rules.policies.effective(scope, &spec.name, given));
        Settings::new(spec, policies.unwrap_or_default(), config)
    }

    pub(crate) fn find_exchange(&self, name: &str) -> Option<Arc<Exchange>> {
        self.exchanges.read().get(name).cloned()
    }

    pub(crate) fn find_queue(&self, name: &str) -> Option<Arc<Queue>> {
        self.queues.read().get(name).cloned()
    }

    pub(crate) fn find_residence(&self, name: &str) -> Option<Arc<Residence>> {
        self.residences.lock().by_name.get(name).cloned()
    }

    pub(crate) fn exchange(&self, name: &str) -> Result<Arc<Exchange>> {
        self.find_exchange(name).ok_or_else(|| Resource::exchange(&self.name, name).not_found())
    }

    pub(crate) fn queue(&self, name: &str) -> Result<Arc<Queue>> {
        self.find_queue(name).ok_or_else(|| Resource::queue(&self.name, name).not_found())
    }
}
