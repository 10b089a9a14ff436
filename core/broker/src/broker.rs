//! The broker: its parts, its boot and its end.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::JoinHandle;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use warren_config::{Config, ConfigError, Definitions, Queues};
use warren_store::disk::Disk;
use warren_store::{Options, Store, StoreError};

use crate::access::Access;
use crate::alarms::Alarms;
use crate::cache::Cache;
use crate::drops::Drops;
use crate::events::Events;
use crate::journal::Journal;
use crate::limits::Counter;
use crate::metadata::Metadata;
use crate::timers::Timers;
use crate::vhost::Vhost;
use crate::{Clock, Error, ErrorKind, Identity, Result};

/// One node's vhosts, users and queues, on its store.
pub struct Broker {
    pub(crate) config: Config,
    pub(crate) services: Arc<Services>,
    pub(crate) access: Access,
    pub(crate) vhosts: RwLock<HashMap<Arc<str>, Arc<Vhost>>>,
    pub(crate) global_parameters: RwLock<HashMap<Arc<str>, serde_json::Value>>,
    pub(crate) metadata: Mutex<Metadata>,
    pub(crate) started_at_ms: u64,
    pub(crate) sessions_opened: AtomicU64,
    pub(crate) connections: Counter,
    pub(crate) channels: Counter,
    pub(crate) alarms: Alarms,
    pub(crate) events: Events,
    pub(crate) housekeeper: Mutex<Option<JoinHandle<()>>>,
}

/// What every queue needs.
pub(crate) struct Services {
    pub(crate) store: Arc<Store>,
    pub(crate) cache: Cache,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) drops: Drops,
    pub(crate) timers: Timers,
    pub(crate) queues: Queues,
}

impl Services {
    pub(crate) fn journal(&self, owner: u64, is_kept: bool) -> Journal {
        Journal { owner, group: is_kept.then(|| self.store.clone() as _) }
    }
}

/// Why the broker could not boot.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum OpenError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("the stored metadata cannot be restored: {0}")]
    Metadata(Error),
    #[error("the default user and vhost cannot be created: {0}")]
    Defaults(Error),
    #[error("the definitions cannot be loaded: {0}")]
    Definitions(Error),
}

impl Broker {
    /// Recovers the broker from `data_dir`, and loads the configured definitions.
    pub fn open(
        config: Config,
        data_dir: &Path,
        disk: Arc<dyn Disk>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Self>, OpenError> {
        let definitions = config.definitions.as_deref().map(Definitions::load).transpose()?;
        let storage = &config.storage;
        let options =
            Options { sync: storage.sync_before_confirm, log_file_bytes: storage.log_file_bytes };
        let (store, recovered) = Store::open(disk, data_dir, options)?;
        let cache = Cache::new(storage.message_cache_bytes);
        let broker = Self {
            access: Access::default(),
            vhosts: RwLock::default(),
            global_parameters: RwLock::default(),
            metadata: Mutex::default(),
            started_at_ms: clock.now_ms(),
            services: Arc::new(Services {
                store: Arc::new(store),
                cache,
                clock,
                drops: Drops::default(),
                timers: Timers::default(),
                queues: config.queues.clone(),
            }),
            sessions_opened: AtomicU64::new(0),
            connections: Counter::default(),
            channels: Counter::default(),
            alarms: Alarms::new(config.alarms.clone()),
            events: Events::new(&config),
            housekeeper: Mutex::default(),
            config,
        };
        let is_new = recovered.facts.is_empty();
        broker.restore(recovered).map_err(OpenError::Metadata)?;
        broker.services.store.streams().remove_unclaimed()?;
        // As in RabbitMQ, a node with definitions gets no default user or vhost.
        match definitions {
            Some(definitions) => broker.import(&definitions).map_err(OpenError::Definitions)?,
            None if is_new => broker.create_defaults().map_err(OpenError::Defaults)?,
            None => {}
        }
        broker.create_event_vhost().map_err(OpenError::Defaults)?;
        broker.check_alarms();
        Ok(Arc::new(broker))
    }

    /// The settings that it was started with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The name that clients see.
    pub fn cluster_name(&self) -> &str {
        self.config.cluster_name.as_ref().unwrap_or(&self.config.node_name)
    }

    /// Whether a vhost exists.
    pub fn has_vhost(&self, name: &str) -> bool {
        self.vhosts.read().contains_key(name)
    }

    /// Whether a user has permissions in a vhost.
    pub fn may_enter(&self, identity: &Identity, vhost: &str) -> bool {
        self.access.grant(&identity.account.name, vhost).is_some()
    }

    /// The text under `key` in a global parameter that is a table.
    pub fn look_up(&self, parameter: &str, key: impl ToString) -> Option<String> {
        Some(self.global_parameters.read().get(parameter)?.get(key.to_string())?.as_str()?.into())
    }

    /// The time to stamp on a message, in milliseconds since the Unix epoch.
    pub fn now_ms(&self) -> u64 {
        self.services.clock.now_ms()
    }

    /// Waits for a disk fault after which nothing more can be confirmed.
    pub async fn failure(&self) -> Arc<StoreError> {
        self.services.store.failure().await
    }

    /// Writes out all that is pending, and stops the store. Blocks until that is done.
    pub fn close(&self) -> Result<(), Arc<StoreError>> {
        self.services.timers.stop();
        self.housekeeper.lock().take().map(JoinHandle::join);
        self.services.store.close()
    }

    pub(crate) fn all_vhosts(&self) -> Vec<Arc<Vhost>> {
        self.vhosts.read().values().cloned().collect()
    }

    pub(crate) fn vhost(&self, name: &str) -> Result<Arc<Vhost>> {
        let vhost = self.vhosts.read().get(name).cloned();
        vhost.ok_or_else(|| ErrorKind::NotFound.because(format!("vhost {name} not found")))
    }
}
