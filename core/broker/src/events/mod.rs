//! The event exchange, on which the broker tells of what happens in all its vhosts. While nothing
//! is bound to it, an event costs one atomic load.

mod chronicle;
mod fields;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use warren_config::Config;
use warren_message::{Envelope, Message, Properties};

use crate::error::Resource;
use crate::exchange::{Exchange, Target};
use crate::routing::Stage;
use crate::vhost::Vhost;
use crate::{Broker, ErrorKind, Result};
pub use chronicle::Chronicle;
pub(crate) use fields::Fields;

pub(crate) const EVENT_EXCHANGE: &str = "amq.rabbitmq.event";
pub(crate) const EVENT_PLUGIN: &str = "rabbitmq_event_exchange";

/// RabbitMQ's names for those who act without a login.
pub(crate) const THE_BROKER: &str = "rmq-internal";
pub(crate) const AN_OPERATOR: &str = "rmq-cli";

pub(crate) struct Events {
    /// Where the exchange is, if the plugin is on.
    vhost: Option<Arc<str>>,
    is_bound: AtomicBool,
}

impl Events {
    pub(crate) fn new(config: &Config) -> Self {
        let vhost = config.event_vhost.as_deref().unwrap_or(&config.access.default_vhost);
        let plugins = config.enabled_plugins.as_ref();
        let is_on = plugins.is_none_or(|all| all.iter().any(|it| it == EVENT_PLUGIN));
        Self { vhost: is_on.then(|| vhost.into()), is_bound: AtomicBool::new(false) }
    }

    pub(crate) fn are_in(&self, vhost: &str) -> bool {
        self.vhost.as_deref() == Some(vhost)
    }

    pub(crate) fn come_from(&self, vhost: &str, exchange: &str) -> bool {
        exchange == EVENT_EXCHANGE && self.are_in(vhost)
    }

    #[inline]
    pub(crate) fn are_wanted(&self) -> bool {
        self.is_bound.load(Ordering::Relaxed)
    }

    /// To be called, under the metadata lock, when the bindings of any exchange have changed.
    pub(crate) fn note_bindings(&self, vhost: &Vhost, source: &Exchange) {
        if self.come_from(&vhost.name, &source.spec.name) {
            self.is_bound.store(source.has_bindings(), Ordering::Relaxed);
        }
    }
}

impl Broker {
    /// Publishes an event, if anything is bound. The caller holds no lock but the metadata's.
    #[inline]
    pub(crate) fn announce(&self, key: &str, describe: impl FnOnce(Fields) -> Fields) {
        if self.events.are_wanted() {
            self.publish_event(key, describe(Fields::default()));
        }
    }

    /// Nobody has chosen to show every vhost to the users of one, unless the plugin was enabled.
    pub(crate) fn check_may_bind(&self, user: &str, vhost: &str, source: &str) -> Result<()> {
        if self.events.come_from(vhost, source)
            && self.config.enabled_plugins.is_none()
            && !self.access.has_tag(user, "administrator")
        {
            return Err(ErrorKind::AccessRefused.because(format!(
                "read access to {} refused for user '{user}': it is for administrators \
                 unless enabled_plugins lists {EVENT_PLUGIN}",
                Resource::exchange(vhost, source)
            )));
        }
        Ok(())
    }

    #[cold]
    fn publish_event(&self, key: &str, fields: Fields) {
        let Some(Ok(vhost)) = self.events.vhost.as_ref().map(|it| self.vhost(it)) else { return };
        let Some(exchange) = vhost.find_exchange(EVENT_EXCHANGE) else { return };
        let (now_ms, mut metadata) = (self.now_ms(), Vec::new());
        let fields = fields.number("timestamp_in_ms", now_ms);
        let properties = Properties {
            headers: Some(fields.as_table()),
            delivery_mode: Some(Properties::PERSISTENT),
            timestamp: Some(now_ms / 1000),
            ..Properties::default()
        };
        properties.write(&mut metadata);
        let envelope = Envelope {
            durable: true,
            received_at_ms: now_ms,
            exchange: EVENT_EXCHANGE,
            routing_key: key.as_bytes(),
            metadata: &metadata,
            ..Envelope::default()
        };
        let message = Message::new(&envelope, b"");
        Stage::send(&self.services, &vhost, &Target::Exchange(exchange), [message]);
    }
}
