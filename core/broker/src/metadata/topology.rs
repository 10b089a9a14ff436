//! Commands on exchanges, queues and bindings.

use std::sync::Arc;

use warren_store::Lane;

use super::{Change, Command, FactKey, check_name_length};
use crate::error::Resource;
use crate::exchange::{Binding, Exchange, Target};
use crate::queue::{DeleteIf, Queue};
use crate::session::SessionId;
use crate::vhost::Vhost;
use crate::{BindingSpec, Destination, ErrorKind, ExchangeSpec, QueueSpec, Result};

impl Change<'_> {
    pub(super) fn declare_exchange(&mut self, vhost: &Vhost, spec: ExchangeSpec) -> Result<()> {
        check_name_length("exchange", &spec.name)?;
        let exchange = Exchange::new(&vhost.name, spec)?;
        let spec = &exchange.spec;
        if spec.durable {
            self.touch_durable();
        }
        if let Some(existing) = vhost.find_exchange(&spec.name) {
            return existing.check_equivalent(&vhost.name, spec);
        }
        if spec.durable {
            let command =
                Command::DeclareExchange { vhost: vhost.name.clone(), spec: spec.clone() };
            self.put(&FactKey::Exchange { vhost: &vhost.name, name: &spec.name }, &command);
        }
        vhost.exchanges.write().insert(spec.name.clone(), Arc::new(exchange));
        Ok(())
    }

    pub(super) fn delete_exchange(
        &mut self,
        vhost: &Vhost,
        name: &str,
        if_unused: bool,
    ) -> Result<()> {
        match vhost.find_exchange(name) {
            Some(exchange) if if_unused && exchange.has_bindings() => {
                let text = format!("{} in use", Resource::exchange(&vhost.name, name));
                return Err(ErrorKind::PreconditionFailed.because(text));
            }
            Some(exchange) => {
                let bindings = self.remove_exchange(vhost, &exchange);
                self.remove_bindings(vhost, bindings);
            }
            None => self.touch_durable(),
        }
        Ok(())
    }

    pub(super) fn declare_queue(
        &mut self,
        vhost: &Vhost,
        spec: QueueSpec,
        by: Option<SessionId>,
        incarnation: Option<u64>,
    ) -> Result<Arc<Queue>> {
        check_name_length("queue", &spec.name)?;
        spec.validate(&vhost.name)?;
        if spec.is_stored() {
            self.touch_durable();
        }
        let owner = by.filter(|_| spec.exclusive);
        if let Some(existing) = vhost.find_queue(&spec.name) {
            existing.check_owned_by(owner)?;
            return existing.spec.check_equivalent(&vhost.name, &spec).map(|()| existing);
        }

        let number = incarnation.unwrap_or(self.metadata.last_incarnation + 1);
        self.metadata.last_incarnation = self.metadata.last_incarnation.max(number);
        if spec.is_stored() {
            let (name, incarnation) = (vhost.name.clone(), Some(number));
            let command =
                Command::DeclareQueue { vhost: name, spec: spec.clone(), by: None, incarnation };
            self.put(&FactKey::Queue { vhost: &vhost.name, name: &spec.name }, &command);
        }
        let lanes = self.metadata.recovered.as_mut();
        let recovered = lanes.and_then(|lanes| lanes.remove(&Lane { queue: number, part: 0 }));
        let services = self.broker.services.clone();
        let queue = Queue::new(
            services,
            vhost.name.clone(),
            spec,
            owner,
            number,
            recovered.unwrap_or_default(),
        );
        let queue = Arc::new(queue);
        vhost.queues.write().insert(queue.spec.name.clone(), queue.clone());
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
        let is_meant = |queue: &Arc<Queue>| incarnation.is_none_or(|it| it == queue.incarnation);
        let Some(queue) = vhost.find_queue(name).filter(is_meant) else {
            self.touch_durable();
            return Ok(0);
        };
        by.map_or(Ok(()), |session| queue.check_usable_by(session))?;
        if queue.spec.is_stored() {
            self.touch_durable();
        }
        let messages = queue.delete(only_if)?;
        vhost.queues.write().remove(name);
        if queue.spec.is_stored() {
            self.remove(&FactKey::Queue { vhost: &vhost.name, name });
        }
        let bindings = queue.inbound.lock().to_vec();
        self.remove_bindings(vhost, bindings);
        Ok(messages)
    }

    pub(super) fn bind(
        &mut self,
        vhost: &Vhost,
        spec: BindingSpec,
        by: Option<SessionId>,
    ) -> Result<()> {
        let binding = Arc::new(resolve(vhost, spec, by)?);
        if binding.is_stored() {
            self.touch_durable();
        }
        if binding.source.bind(&binding)? {
            binding.target.inbound().lock().insert(binding.clone());
            if binding.is_stored() {
                let spec = binding.spec();
                let command =
                    Command::Bind { vhost: vhost.name.clone(), spec: spec.clone(), by: None };
                self.put(&FactKey::Binding { vhost: &vhost.name, spec: &spec }, &command);
            }
        }
        Ok(())
    }

    /// As in RabbitMQ, it is no error if the binding or either of its ends is missing.
    pub(super) fn unbind(
        &mut self,
        vhost: &Vhost,
        spec: BindingSpec,
        by: Option<SessionId>,
    ) -> Result<()> {
        match resolve(vhost, spec, by) {
            Ok(binding) => self.remove_bindings(vhost, vec![Arc::new(binding)]),
            Err(error) if error.kind == ErrorKind::NotFound => self.touch_durable(),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Also removes the auto-delete exchanges that this leaves unbound, and so on up the chain.
    fn remove_bindings(&mut self, vhost: &Vhost, mut bindings: Vec<Arc<Binding>>) {
        while let Some(binding) = bindings.pop() {
            let source = &binding.source;
            if binding.is_stored() {
                self.touch_durable();
            }
            if !source.unbind(&binding) {
                continue;
            }
            binding.target.inbound().lock().remove(&binding);
            if binding.is_stored() {
                self.remove(&FactKey::Binding { vhost: &vhost.name, spec: &binding.spec() });
            }
            if source.spec.auto_delete && !source.has_bindings() {
                bindings.extend(self.remove_exchange(vhost, source));
            }
        }
    }

    /// Returns the bindings from and to it, which the caller removes.
    fn remove_exchange(&mut self, vhost: &Vhost, exchange: &Exchange) -> Vec<Arc<Binding>> {
        let name = &exchange.spec.name;
        if vhost.exchanges.write().remove(name).is_some() && exchange.spec.durable {
            self.remove(&FactKey::Exchange { vhost: &vhost.name, name });
        }
        let inbound = exchange.inbound.lock().to_vec();
        [inbound, exchange.bindings()].concat()
    }
}

fn resolve(vhost: &Vhost, spec: BindingSpec, by: Option<SessionId>) -> Result<Binding> {
    let BindingSpec { source, destination, key, levels, arguments } = spec;
    let source = vhost.exchange(&source)?;
    let target = match &destination {
        Destination::Exchange(name) => Target::Exchange(vhost.exchange(name)?),
        Destination::Queue(name) => {
            let queue = vhost.queue(name)?;
            by.map_or(Ok(()), |session| queue.check_usable_by(session))?;
            Target::Queue(queue)
        }
    };
    Ok(Binding { source, target, key, levels, arguments: arguments.sorted() })
}
