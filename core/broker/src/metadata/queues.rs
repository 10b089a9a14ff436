//! Commands on queues.

use std::sync::Arc;

use super::{Change, Command, FactKey, check_name_length};
use crate::queue::{DeleteIf, Queue};
use crate::session::SessionId;
use crate::vhost::Vhost;
use crate::{ErrorKind, QueueKind, QueueSpec, Result};

impl Change<'_> {
    pub(super) fn declare_queue(
        &mut self,
        vhost: &Vhost,
        spec: QueueSpec,
        by: Option<SessionId>,
        incarnation: Option<u64>,
    ) -> Result<Arc<Queue>> {
        check_name_length("queue", &spec.name)?;
        let config = &self.broker.config.queues;
        let spec = spec.with_type(vhost.default_queue_type(config));
        if spec.is_stored() {
            self.touch_durable();
        }
        let owner = by.filter(|_| spec.exclusive);
        if let Some(existing) = vhost.find_queue(&spec.name) {
            existing.check_owned_by(owner)?;
            existing.spec.check_equivalent(&vhost.name, &spec, config)?;
            existing.renew();
            return Ok(existing);
        }
        if !self.is_recovering() && !spec.is_the_brokers_own() {
            spec.validate(&vhost.name, config)?;
            self.check_queue_limits(vhost, &spec.name)?;
        }

        let stored = self.take_remnants(incarnation);
        if spec.is_stored() {
            let (name, incarnation) = (vhost.name.clone(), Some(stored.0));
            let command =
                Command::DeclareQueue { vhost: name, spec: spec.clone(), by: None, incarnation };
            self.put(&FactKey::Queue { vhost: &vhost.name, name: &spec.name }, &command);
        }
        let (services, settings) =
            (self.broker.services.clone(), vhost.settings_for(&spec, config));
        let queue = Queue::open(services, vhost.name.clone(), spec, owner, settings, stored);
        if queue.spec.is_the_brokers_own() {
            vhost.own_queues.add();
        }
        vhost.queues.write().insert(queue.spec.name.clone(), queue.clone());
        self.announce_queue_created(&queue);
        Ok(queue)
    }

    pub(super) fn delete_queue(
        &mut self,
        vhost: &Vhost,
        name: &str,
        by: Option<SessionId>,
        incarnation: Option<u64>,
        only_if: DeleteIf,
    ) -> Result<u64> {
        let is_meant = |queue: &Arc<Queue>| incarnation.is_none_or(|it| it == queue.incarnation());
        let Some(queue) = vhost.find_queue(name).filter(is_meant) else {
            self.touch_durable();
            return Ok(0);
        };
        by.map_or(Ok(()), |session| queue.check_usable_by(session))?;
        if queue.spec.kind == QueueKind::Quorum && (only_if.unused || only_if.empty) {
            return Err(ErrorKind::NotImplemented.because(format!(
                "cannot delete {}. queue.delete operations with if-{} flag set are not supported by quorum queues",
                queue.resource(),
                if only_if.unused { "unused" } else { "empty" },
            )));
        }
        if queue.spec.is_stored() {
            self.touch_durable();
        }
        let messages = queue.delete(only_if)?;
        vhost.queues.write().remove(name);
        if queue.spec.is_the_brokers_own() {
            vhost.own_queues.release();
        }
        if queue.spec.is_stored() {
            self.remove(&FactKey::Queue { vhost: &vhost.name, name });
        }
        if !queue.has_dead_letters() {
            queue.destroy();
        } else if queue.spec.is_stored() {
            let (vhost, spec, incarnation) =
                (vhost.name.clone(), queue.spec.clone(), queue.incarnation());
            self.put(
                &FactKey::Remains { incarnation },
                &Command::KeepRemains { vhost, spec, incarnation },
            );
        }
        let bindings = queue.inbound.lock().to_vec();
        self.remove_bindings(vhost, bindings);
        self.announce_queue("queue.deleted", &queue, |it| it);
        Ok(messages)
    }

    /// Brings back a deleted queue that had not handed over all its dead letters.
    pub(super) fn restore_remains(
        &mut self,
        vhost: &Vhost,
        spec: QueueSpec,
        incarnation: u64,
    ) -> Result<()> {
        let (services, stored) =
            (self.broker.services.clone(), self.take_remnants(Some(incarnation)));
        let settings = vhost.settings_for(&spec, &self.broker.config.queues);
        let queue = Queue::open(services, vhost.name.clone(), spec, None, settings, stored);
        queue.delete(DeleteIf::default())?;
        queue.drain();
        Ok(())
    }

    fn check_queue_limits(&self, vhost: &Vhost, name: &str) -> Result<()> {
        let count = |vhost: &Vhost| vhost.queues.read().len() - vhost.own_queues.get() as usize;
        let refusal = |place: &str, limit| {
            format!("cannot declare queue '{name}': queue limit in {place} ({limit}) is reached")
        };
        self.check_limit(
            vhost.limits().queues,
            || count(vhost),
            |limit| refusal(&format!("vhost '{}'", vhost.name), limit),
        )?;
        let total = || self.broker.all_vhosts().iter().map(|it| count(it)).sum();
        self.check_limit(self.broker.config.limits.queues, total, |limit| refusal("cluster", limit))
    }
}
