//! A vhost: a namespace of exchanges and queues.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::Result;
use crate::error::Resource;
use crate::exchange::Exchange;
use crate::queue::Queue;
use crate::session::Inbox;

/// The maps change only under the metadata lock.
pub(crate) struct Vhost {
    pub(crate) name: Arc<str>,
    pub(crate) exchanges: RwLock<HashMap<Arc<str>, Arc<Exchange>>>,
    pub(crate) queues: RwLock<HashMap<Arc<str>, Arc<Queue>>>,
    /// Names that one session at a time may hold, such as a device's client id.
    pub(crate) claims: Mutex<HashMap<Arc<str>, Arc<Inbox>>>,
}

impl Vhost {
    pub(crate) fn new(name: Arc<str>) -> Self {
        let exchanges = Exchange::built_in().map(|it| (it.spec.name.clone(), Arc::new(it)));
        let exchanges = RwLock::new(exchanges.collect());
        Self { name, exchanges, queues: RwLock::default(), claims: Mutex::default() }
    }

    pub(crate) fn find_exchange(&self, name: &str) -> Option<Arc<Exchange>> {
        self.exchanges.read().get(name).cloned()
    }

    pub(crate) fn find_queue(&self, name: &str) -> Option<Arc<Queue>> {
        self.queues.read().get(name).cloned()
    }

    pub(crate) fn exchange(&self, name: &str) -> Result<Arc<Exchange>> {
        self.find_exchange(name).ok_or_else(|| Resource::exchange(&self.name, name).not_found())
    }

    pub(crate) fn queue(&self, name: &str) -> Result<Arc<Queue>> {
        self.find_queue(name).ok_or_else(|| Resource::queue(&self.name, name).not_found())
    }
}
